"""What the audit reads: one record for each heal, from whichever format."""

from __future__ import annotations

import difflib
import itertools
from typing import Any

import attrs

from .._tracebacks import PrintedFrame

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "heal": ((str,), "text"),
    "at": ((str,), 'text such as "job.py:12"'),
    "id": ((str, int), "text or a whole number"),
    "traceback": ((str,), "text"),
    "then": ((str,), '"continue" or "retry"'),
    "commit": ((str,), "text"),
    "passed": ((bool,), "true or false"),
    "proceeded": ((bool,), "true or false"),
}
#: Looking for a typo in a key is slow, and a record may have a million.
_KEYS_TO_CORRECT = 200


class BadRecord(Exception):
    pass


@attrs.frozen
class Heal:
    """All that its verdict depends on."""

    text: str
    at: str | None = None
    traceback: str | None = None
    then: str = "continue"
    commit: str | None = None
    stack: tuple[PrintedFrame, ...] = ()
    caught: bool = False
    #: The roots on the machine where it ran, and the hash of each file that was read there.
    roots: tuple[str, ...] = ()
    sources: tuple[tuple[str, str | None], ...] = ()
    #: Its paths are another machine's, and its traceback may be of rewritten source.
    is_foreign: bool = False
    #: A secret was taken out of its text.
    is_redacted: bool = False


@attrs.frozen
class Record:
    id: str | int
    file: str
    line: int
    heal: Heal
    #: None where the record does not say.
    proceeded: bool | None = None
    passed: bool | None = None
    #: The heals that had run in the same process. None if there were too many.
    earlier: tuple[Heal, ...] | None = ()


@attrs.frozen
class Ending:
    """A ledger's later word on a heal."""

    id: str
    proceeded: bool


@attrs.frozen
class Fault:
    """A record that could not be judged."""

    file: str
    line: int
    message: str


def plain(data: dict[str, Any], file: str, line: int) -> Record:
    """Raises `BadRecord`."""
    for key in itertools.islice((each for each in data if each not in _TYPES), _KEYS_TO_CORRECT):
        absent = [each for each in _TYPES if each not in data]
        if meant := difflib.get_close_matches(key.strip().lower(), absent, 1, 0.8):
            raise BadRecord(f"unknown key {key!r}; did you mean {meant[0]!r}?")
    if "heal" not in data:
        raise BadRecord("this is no heal record: it has no 'heal'")
    for key, (kinds, wanted) in _TYPES.items():
        is_absent = data.get(key) is None and key != "heal"
        if not is_absent and (
            type(data[key]) not in kinds or (key == "then" and data[key] not in ("continue", "retry"))
        ):
            raise BadRecord(f"{key!r} must be {wanted}, not {_shown(data[key])}")
    heal = Heal(
        data["heal"],
        data.get("at") or None,
        data.get("traceback") or None,
        data.get("then") or "continue",
        (data.get("commit") or "").strip() or None,
    )
    name = f"{file}:{line}" if data.get("id") is None else data["id"]
    return Record(name, file, line, heal, data.get("passed") or data.get("proceeded"), data.get("passed"))


def _shown(value: object) -> str:
    return {list: "a list", dict: "an object", type(None): "null"}.get(type(value)) or repr(value)[:40]
