"""The source of the program as a whole: the project, and the installed packages that it has loaded."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Callable, Iterable

from ..bytecode import peek
from ..source import disk
from ..source.finder import Finder

#: The guard loads these for itself. They are the program's too if it imports them.
_HELPERS = frozenset("astroid attr attrs libcst markdown_it mdurl networkx pygments rich".split())
#: They report on the program, with its variables, and take no part in its work.
_RUNNERS = ("_pytest.", "pluggy.", "coverage.")
#: A call with a text, such as a logger's `exception("...")`, asks for no state.
_ATTRIBUTE = rb"""[.'"][\s\\]*%s\b(?!\(\s*[fr]?['"])"""
_IMPORT = re.compile(rb"\b(?:import|from)\s+(\w+)")


class Packages:
    def __init__(self, finder: Finder, origin: Callable[[str], str]) -> None:
        self._finder, self._origin = finder, origin
        self._files: dict[str, None] = {}
        self._modules = 0
        self._helpers = set(_HELPERS)
        #: For each text: whether it is there, and in how many files it has been looked for.
        self._mentions: dict[str, tuple[bool, int]] = {}
        self._in_project: dict[str, bool] = {}

    def mention(self, text: str) -> bool:
        """With a leading dot it is an attribute, however the line is broken, or its name in quotes."""
        self._refresh()
        is_there, searched = self._mentions.get(text, (False, 0))
        if not is_there and searched < len(self._files):
            files, name = list(self._files), text.removeprefix(".").encode()
            pattern = re.compile(_ATTRIBUTE % name if text.startswith(".") else name)
            is_there = any(name in each and pattern.search(each) for each in _contents(files[searched:]))
            self._mentions[text] = is_there, len(files)
        return is_there

    def project_has(self, pattern: str) -> bool:
        if pattern not in self._in_project:
            contents = _contents(self._finder.project_files())
            self._in_project[pattern] = any(map(re.compile(pattern.encode()).search, contents))
        return self._in_project[pattern]

    def is_the_guards(self, name: str) -> bool:
        """Of a module, or of something in one."""
        if (top := name.partition(".")[0]) in self._helpers:
            self._refresh()
        return top == "guardcore" or top in self._helpers

    def _refresh(self) -> None:
        if self._modules == len(sys.modules):
            return
        loaded = {name: peek.stored(module, "__file__") for name, module in list(sys.modules.items())}
        sources = {name: path for name, path in loaded.items() if type(path) is str and path.endswith(".py")}
        sources = {name: path for name, path in sources.items() if not name.startswith(_RUNNERS)}
        installed = {name: path for name, path in sources.items() if self._origin(path) == "installed"}
        new = [] if self._modules else list(self._finder.project_files())
        while True:
            used = (path for name, path in installed.items() if name.partition(".")[0] not in self._helpers)
            if not (new := [*new, *(each for each in used if each not in self._files)]):
                break
            self._helpers -= {name.decode() for each in _contents(new) for name in _IMPORT.findall(each)}
            self._files, new = self._files | dict.fromkeys(new), []
        self._modules = len(loaded)


def _contents(paths: Iterable[str]) -> Iterable[bytes]:
    for path in paths:
        with contextlib.suppress(OSError):
            yield disk.content(path, whole=True)
