"""Reading the guard's own records."""

from __future__ import annotations

from typing import Any

from .._runtime.earlier import MAX_EARLIER
from .._site import MAX_STACK
from .._tracebacks import PrintedFrame
from ..sinks.text import can_be_path
from . import records
from .records import BadRecord, Ending, Heal, Record

_VERSION = 1
_PROCESSES = 256


def is_entry(data: dict[str, Any]) -> bool:
    return "event" in data and "version" in data


class Ledger:
    """Remembers which heals ran in the processes that have written lately."""

    def __init__(self) -> None:
        self._ran: dict[str, dict[Heal, None]] = {}

    def read(self, data: dict[str, Any], file: str, line: int) -> Record | Ending | None:
        """Raises `BadRecord`."""
        if data["version"] != _VERSION:
            raise BadRecord(f"the record has the format {data['version']!r:.20}, and this guardcore reads {_VERSION}")
        if not isinstance(data.get("id"), str):
            raise BadRecord("'id' must be text")
        if data["event"] == "end":
            if not isinstance(data.get("ended"), str):
                raise BadRecord("'ended' must be text")
            return Ending(data["id"], data["ended"] == "applied")
        if data["event"] in ("denied", "crash"):
            return None
        if data["event"] != "heal":
            raise BadRecord(f"unknown event {data['event']!r:.40}")
        heal = _heal(data, file, line)
        ran = self._ran.pop(process := str(data.get("process") or data["id"]), {})
        self._ran[process] = ran
        earlier = tuple(each for each in ran if each != heal) if len(ran) <= MAX_EARLIER else None
        if str(data.get("action")).startswith("runs") and earlier is not None:
            ran[heal] = None
        if len(self._ran) > _PROCESSES:
            del self._ran[next(iter(self._ran))]
        return Record(data["id"], file, line, heal, None, None, earlier)


def _heal(data: dict[str, Any], file: str, line: int) -> Heal:
    basic = records.plain({key: data.get(key) for key in ("heal", "at", "then", "commit")}, file, line).heal
    stack, roots, sources = data.get("stack"), data.get("roots"), data.get("sources")
    shape = {"path": str, "line": int, "function": str}
    if not isinstance(stack, list) or not all(
        isinstance(frame, dict) and all(type(frame.get(key)) is kind for key, kind in shape.items()) for frame in stack
    ):
        raise BadRecord("'stack' must be a list of frames, each with 'path', 'line' and 'function'")
    if not isinstance(roots, list) or not all(isinstance(each, str) for each in roots):
        raise BadRecord("'roots' must be a list of texts")
    if not isinstance(sources, dict) or not all(isinstance(each, str | None) for each in sources.values()):
        raise BadRecord("'sources' must give a hash for each file")
    if max(len(stack), len(roots), len(sources)) > MAX_STACK:
        raise BadRecord(f"'stack', 'roots' and 'sources' may each have at most {MAX_STACK:,} entries")
    if not all(map(can_be_path, [*roots, *sources, *(frame["path"] for frame in stack)])):
        raise BadRecord("a path is too long, or has a character that no path can have")
    frames = tuple(PrintedFrame(frame["path"], frame["line"], frame["function"]) for frame in stack)
    return Heal(
        basic.text, basic.at, None, basic.then, basic.commit, frames, data.get("caught") is True, tuple(roots),
        tuple(sources.items()), is_foreign=not basic.at, is_redacted=data.get("redacted") is True,
    )  # fmt: skip
