"""The record of every heal: JSON Lines under `.guardcore/`. `docs/ledger.md` has the format."""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import json
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any

import attrs

from .._checking import Case
from .._verdict import Finding
from ..taint.source import files

if sys.platform != "win32":
    import fcntl

FORMAT_VERSION = 1
#: A pid comes again, in a container on every run. A forked child keeps this, as it keeps the healed state.
_PROCESS = os.urandom(8).hex()
_COMMIT = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")


def append(folder: str, record: dict[str, Any]) -> None:
    """One write to a file opened for appending, so that records of several processes do not mix."""
    directory = os.path.join(folder, ".guardcore")
    os.makedirs(directory, 0o700, exist_ok=True)
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)
    ledger = os.open(os.path.join(directory, "ledger.jsonl"), flags, 0o600)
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


class Entry:
    """Raises `OSError` if the heal cannot be recorded."""

    def __init__(self, folder: str, case: Case, error: BaseException, summary: str, mode: str, action: str) -> None:
        """`action` is `refused`, `runs` or `runs monitored`."""
        verdict, site = case.verdict, case.site
        self.folder, self.id, self.heal = folder, os.urandom(8).hex(), verdict.heal
        read = dict.fromkeys([*([site.file.path] if site else []), *verdict.scope.files])
        policy = attrs.asdict(attrs.evolve(case.targets.policy, origin="", files=())) if case.targets else None
        append(
            folder,
            {
                "event": "heal",
                "id": self.id,
                "heal": verdict.heal,
                "at": verdict.scope.site,
                "then": verdict.scope.then,
                "caught": bool(site and site.frames),
                "stack": [attrs.asdict(each) for each in site.stack] if site else [],
                "error": summary,
                "raised": [
                    f"{frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)
                ],
                "mode": mode,
                "action": action,
                "verdict": json.loads(verdict.to_json()),
                "command": sys.orig_argv,
                "pid": os.getpid(),
                "process": _PROCESS,
                "roots": case.targets.finder.roots if case.targets else [],
                "commit": commit_at(case.targets.finder.roots[0] if case.targets else folder),
                "policy": hashlib.sha256(json.dumps(policy, sort_keys=True).encode()).hexdigest(),
                "sources": {path: _digest(path) for path in read},
            },
        )

    def end(self, how: str, finding: Finding | None = None, detail: str = "") -> None:
        """What has happened cannot be taken back for want of a record."""
        more = {"finding": attrs.asdict(finding)} if finding else {"detail": detail} if detail else {}
        with contextlib.suppress(Exception):
            append(self.folder, {"event": "end", "id": self.id, "ended": how, **more})


def _digest(path: str) -> str | None:
    try:
        return files.read(path).digest
    except files.Unreadable:
        return None


def commit_at(folder: str) -> str | None:
    """Read from git's files: the program would see a child process."""
    git = next((each / ".git" for each in (Path(folder), *Path(folder).parents) if os.path.exists(each / ".git")), None)
    try:
        if git and git.is_file():  # a linked worktree, or a submodule
            git = git.parent / git.read_text("utf-8").removeprefix("gitdir:").strip()
        head = (git / "HEAD").read_text("utf-8").strip() if git else ""
        if git and head.startswith("ref: "):
            name = head.removeprefix("ref: ")
            git = git / (git / "commondir").read_text("utf-8").strip() if (git / "commondir").exists() else git
            if (git / name).is_file():
                head = (git / name).read_text("utf-8").strip()
            else:
                packed = (line.split() for line in (git / "packed-refs").read_text("utf-8").splitlines())
                head = next((line[0] for line in packed if line[1:] == [name]), "")
    except (OSError, ValueError):
        return None
    return head if _COMMIT.fullmatch(head) else None
