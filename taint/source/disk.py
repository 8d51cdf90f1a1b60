"""Every look that a check takes at the user's files. A verdict may be used again while all of them find the same."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator
from typing import Any

MAX_BYTES = 4 << 20
_USUAL_BYTES = 64 << 10
#: For each kind of look and path, what was found. None if that changed during the check.
Seen = dict[tuple[str, str], str | None]
#: Checks that run at once also note each other's looks, which can only make them stale sooner.
_noting: dict[int, Seen] = {}


def _content(path: str, limit: int = MAX_BYTES + 1) -> bytes:
    with open(path, "rb") as file:
        start = file.read(_USUAL_BYTES)  # a read sets aside all the memory that it asks for
        return start + file.read(max(limit - len(start), -1)) if len(start) == _USUAL_BYTES else start


def _names(folder: str) -> frozenset[str]:
    return frozenset(os.listdir(folder))


_LOOKS: dict[str, Callable[[str], Any]] = {
    "content": _content,
    "whole": lambda path: _content(path, -1),
    "names": _names,
    "is_file": os.path.isfile,
    "is_folder": os.path.isdir,
    "is_link": os.path.islink,
    "real": os.path.realpath,
}


def _summary(found: object) -> str:
    if isinstance(found, frozenset):
        found = os.fsencode("/".join(sorted(found)))
    return hashlib.sha256(found).hexdigest() if isinstance(found, bytes) else str(found)


def _look(kind: str, path: str) -> Any:
    found: object = "unreadable"
    try:
        return (found := _LOOKS[kind](path))
    finally:
        summary = _summary(found) if _noting else ""
        for seen in list(_noting.values()):
            if seen.setdefault((kind, path), summary) != summary:
                seen[kind, path] = None


def content(path: str, *, whole: bool = False) -> bytes:
    """Unless `whole`, at most one byte more than `MAX_BYTES`. Raises `OSError`."""
    return bytes(_look("whole" if whole else "content", path))


def names(folder: str) -> frozenset[str]:
    """Raises `OSError`."""
    return frozenset(_look("names", folder))


def is_file(path: str) -> bool:
    return bool(_look("is_file", path))


def is_folder(path: str) -> bool:
    return bool(_look("is_folder", path))


def is_link(path: str) -> bool:
    return bool(_look("is_link", path))


def real(path: str) -> str:
    return str(_look("real", path))


@contextlib.contextmanager
def noting() -> Iterator[Seen]:
    seen: Seen = {}
    _noting[id(seen)] = seen
    try:
        yield seen
    finally:
        del _noting[id(seen)]


def is_unchanged(seen: Seen) -> bool:
    """By content, never by a file's time or size."""
    for (kind, path), before in seen.items():
        try:
            found = _LOOKS[kind](path)
        except (OSError, ValueError):
            found = "unreadable"
        if _summary(found) != before:
            return False
    return True
