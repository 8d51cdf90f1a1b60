"""Mapping the paths of a traceback, perhaps from another machine, onto the files here."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator

from ._tracebacks import PrintedFrame
from .sinks.errors import InputError
from .sinks.text import can_be_path
from .taint.source import disk, files
from .taint.source.finder import Finder

_INSTALLED = re.compile(r"(?:site|dist)-packages/(.*)")
_STDLIB = re.compile(r"/(?:lib(?:64)?/python3\.\d+t?|Lib)/(.*)")


class PathMap:
    def __init__(self, finder: Finder) -> None:
        self.finder = finder

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.finder.project_files():
            found.setdefault(os.path.basename(path), []).append(path)
        return found

    def local(self, frame: PrintedFrame) -> str:
        """The file here, or the path as printed if there is none."""
        finder, printed = self.finder, frame.path.replace("\\", "/")
        if printed.startswith("<") or not can_be_path(printed):
            return frame.path
        for path in _existing(finder.roots, printed):
            if finder.in_roots(path) or finder.in_stdlib(path) or _INSTALLED.search(printed):
                return path
        if library := _INSTALLED.search(printed) or _STDLIB.search(printed):
            folders = finder.folders() if library.re is _INSTALLED else (finder.stdlib,)
            return next(_existing(folders, library[1]), frame.path)
        return self._by_suffix(frame, printed.split("/")) or frame.path

    def _by_suffix(self, frame: PrintedFrame, parts: list[str]) -> str | None:
        def shared(path: str) -> int:
            pairs = zip(reversed(parts), reversed(path.split(os.sep)), strict=False)
            return next((index for index, (first, second) in enumerate(pairs) if first != second), len(parts))

        candidates = self._by_name.get(parts[-1], [])
        longest = max(map(shared, candidates), default=0)
        if parts[-1] == "__init__.py" and longest < 2:
            return None
        best = [path for path in candidates if shared(path) == longest]
        if len(best) > 1:
            best = [path for path in best if frame.source and shows_same_line(frame, path)] or best
        if len(best) > 1:
            options = " or ".join(best[:3])
            raise InputError(
                f"the traceback's {frame.path} is ambiguous: it could be {options}; pass a narrower --root"
            )
        return best[0] if best else None


def _existing(folders: Iterable[str], name: str) -> Iterator[str]:
    """Links are resolved last, because that takes a system call for each part of the path."""
    return map(disk.real, filter(disk.is_file, (os.path.join(folder, name) for folder in folders)))


def shows_same_line(frame: PrintedFrame, path: str) -> bool:
    try:
        lines = files.read(path).lines
    except files.Unreadable:
        return True  # the analysis reports that
    if not 0 < frame.line <= len(lines):
        return False
    here, printed = ("".join(text.split()) for text in (lines[frame.line - 1], frame.source))
    return not printed or (bool(here) and _ascii(here) in _ascii(printed))


def _ascii(text: str) -> str:
    """A log may have spoilt the other characters."""
    return re.sub(r"[^!-~]|\?", "", text)
