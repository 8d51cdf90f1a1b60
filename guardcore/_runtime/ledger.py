"""The record of every heal: JSON Lines under `.guardcore/`. `docs/ledger.md` has the format."""

from __future__ import annotations

import contextlib
import datetime
import functools
import hashlib
import json
import os
import sys
import time
import traceback
from typing import TYPE_CHECKING, Any

import attrs

from .._paused import stack
from .._request import Case
from .._secrets import Secrets
from .._verdict import Finding
from ..sinks.policy import Policy
from ..taint.source import files
from . import git

if sys.platform != "win32":
    import fcntl
if TYPE_CHECKING:
    from .story import Story

FORMAT_VERSION = 1
#: A pid comes again, in a container on every run. A forked child keeps this, as it keeps the healed state.
_PROCESS = os.urandom(8).hex()
#: The keys whose values can have a secret. Paths and hashes have to stay as they are, for the audit.
_CODE = ("heal", "source", "feedback", "code", "result")
_WORDS = (*_CODE, "error", "detail", "message", "note", "healer", "text")
_MAX_RESULT = 2000
_REREAD_BYTES = 16 << 20


def _path(folder: str) -> str:
    return os.path.join(folder, ".guardcore", "ledger.jsonl")


def append(folder: str, record: dict[str, Any], secrets: Secrets | None = None) -> None:
    """One write to a file opened for appending, so that records of several processes do not mix."""
    record = _redacted(record, secrets or Secrets())
    os.makedirs(os.path.dirname(_path(folder)), 0o700, exist_ok=True)
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)
    ledger = os.open(_path(folder), flags, 0o600)
    try:
        if sys.platform != "win32":
            fcntl.flock(ledger, fcntl.LOCK_EX)
            if os.fstat(ledger).st_mode & 0o077:
                os.fchmod(ledger, 0o600)
        size = os.fstat(ledger).st_size
        os.lseek(ledger, max(size - 1, 0), os.SEEK_SET)
        is_torn = size and os.read(ledger, 1) != b"\n"  # a writer was killed, or the disk was full
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
        data = b"\n" * is_torn + json.dumps({"version": FORMAT_VERSION, "time": now, **record}).encode() + b"\n"
        if os.write(ledger, data) != len(data):
            raise OSError("the disk is full")
        os.fsync(ledger)
    finally:
        os.close(ledger)


def _redacted(value: Any, secrets: Secrets, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _redacted(each, secrets, name) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return secrets.command(value) if key == "command" else [_redacted(each, secrets, key) for each in value]
    return secrets.redact(value, is_code=key in _CODE) if isinstance(value, str) and key in _WORDS else value


@attrs.frozen
class Occasion:
    """The circumstances in which a heal is to run."""

    folder: str
    mode: str
    error: BaseException
    secrets: Secrets
    dry_run: bool = False
    #: More keys for its record.
    notes: dict[str, object] = attrs.Factory(dict)
    #: Its entry is added here.
    entries: list[Entry] = attrs.Factory(list)


class Entry:
    """Raises `OSError` if the heal cannot be recorded."""

    def __init__(self, case: Case, occasion: Occasion, action: str) -> None:
        verdict, site, folder, error = case.verdict, case.site, occasion.folder, occasion.error
        self.folder, self.id, self._secrets = folder, os.urandom(8).hex(), occasion.secrets
        self.heal, self.then, self.outcome, self.ended = verdict.heal, verdict.scope.then, verdict.outcome, ""
        read = dict.fromkeys([*([site.file.path] if site else []), *verdict.scope.files])
        append(
            folder,
            {
                "event": "heal",
                "id": self.id,
                "heal": verdict.heal,
                "at": verdict.scope.site,
                "then": verdict.scope.then,
                "redacted": bool(self._secrets.spans(verdict.heal, is_code=True)),
                "caught": bool(site and site.frames),
                "stack": [attrs.asdict(each) for each in site.stack] if site else [],
                "error": stack.describe(error, self._secrets),
                "raised": [
                    f"{frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)
                ],
                "mode": occasion.mode,
                "action": action,
                "verdict": json.loads(verdict.to_json()),
                "command": sys.orig_argv,
                "pid": os.getpid(),
                "process": _PROCESS,
                "roots": case.targets.finder.roots if case.targets else [],
                "commit": git.commit_at(case.targets.finder.roots[0] if case.targets else folder),
                "policy": _digest_of_policy(case.targets.policy if case.targets else None),
                "sources": {path: _digest(path) for path in read},
                **occasion.notes,
            },
            self._secrets,
        )
        occasion.entries.append(self)

    def end(self, how: str, finding: Finding | None = None, detail: str = "") -> None:
        """What has happened cannot be taken back for want of a record."""
        more = {"finding": attrs.asdict(finding)} if finding else {"detail": detail} if detail else {}
        self.ended = how
        with contextlib.suppress(Exception):
            append(self.folder, {"event": "end", "id": self.id, "ended": how, **more}, self._secrets)


def tell(folder: str, story: Story, error: str, healer: str, secrets: Secrets) -> None:
    """Record how a healer has fared with a crash."""
    turns = [{**turn, "result": secrets.excerpt(turn["result"], _MAX_RESULT, is_code=True)} for turn in story.turns]
    record = {
        "event": "crash", "id": story.id, "at": story.site, "error": error, "healer": healer, "turns": turns,
        "outcome": story.outcome, "detail": story.why, "seconds": round(time.monotonic() - story.started, 3),
        "tokens": story.tokens, "process": _PROCESS,
    }  # fmt: skip
    with contextlib.suppress(OSError):
        append(folder, record, secrets)


def applied(folder: str, failure: str) -> list[tuple[str, str]]:
    """The heals for this failure that the end of the ledger shows to have passed, latest first."""
    try:
        with open(_path(folder), "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _REREAD_BYTES, 0))
            lines = file.read(_REREAD_BYTES).split(b"\n")
    except OSError:
        return []
    heals, passed, blocked = {}, [], set()
    for line in (each for each in lines if failure.encode() in each or b'"event": "end"' in each):
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            record = json.loads(line)
            if record["event"] == "heal" and record["failure"] == failure and not record["redacted"]:
                heals[record["id"]] = (str(record["heal"]), "retry" if record["then"] == "retry" else "continue")
            elif record["ended"] == "applied":
                passed.append(heals[record["id"]])
            elif record["ended"] == "blocked":
                blocked.add(heals[record["id"]])
    return [heal for heal in dict.fromkeys(reversed(passed)) if heal not in blocked]


@functools.lru_cache(maxsize=8)
def _digest_of_policy(policy: Policy | None) -> str:
    declared = attrs.asdict(attrs.evolve(policy, origin="", files=())) if policy else None
    return hashlib.sha256(json.dumps(declared, sort_keys=True).encode()).hexdigest()


def _digest(path: str) -> str | None:
    try:
        return files.read(path).digest
    except files.Unreadable:
        return None
