"""The guard and the program share one interpreter, but not each other's modules."""

from __future__ import annotations

import contextlib
import os
import sys
import types
from collections.abc import Callable, Iterator


class Apart:
    def __init__(self, first: str, is_wrapped: Callable[[str], object]) -> None:
        """`first` is the folder that `python` would put at the head of the path."""
        self._first, self._is_wrapped = first, is_wrapped
        self._own_path = sys.path[0 if sys.flags.safe_path else 1 :]
        self._hidden: dict[str, types.ModuleType] = {}
        try:
            self._local = {name.removesuffix(".py") for name in os.listdir(first) if _is_module(first, name)}
        except OSError:
            self._local = set()
        self._local -= {"guardcore", "__main__", *sys.builtin_module_names}

    def hand_over(self) -> None:
        sys.path[:] = [*([] if sys.flags.safe_path else [self._first]), *self._own_path]
        self._hide(list(sys.modules))

    def _hide(self, names: list[str]) -> None:
        """The program imports its own module of the same name, or the same one wrapped."""
        for name in names:
            spec = getattr(sys.modules[name], "__spec__", None)
            path = spec.origin if spec and spec.has_location and not name.startswith("guardcore") else None
            is_other = name.partition(".")[0] in self._local and not os.path.dirname(path or self._first).startswith(
                self._first
            )
            if path and (is_other or (self._is_wrapped(os.path.realpath(path)) and name != "__main__")):
                self._hidden[name] = sys.modules.pop(name)

    @contextlib.contextmanager
    def own(self) -> Iterator[bool]:
        """Import the guard's libraries, not the program's files that have their names. Says if there are any."""
        names = self._local & {
            *sys.stdlib_module_names,
            "attr",
            "attrs",
            "libcst",
            "networkx",
            "yaml",
            "typing_extensions",
        }
        if not names:
            yield False
            return
        theirs = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in names}
        sys.modules.update({name: each for name, each in self._hidden.items() if name.partition(".")[0] in names})
        path, sys.path[:] = list(sys.path), self._own_path
        try:
            yield True
        finally:
            sys.path[:] = path
            self._hide([name for name in sys.modules if name.partition(".")[0] in names])
            sys.modules.update(theirs)


def _is_module(folder: str, name: str) -> bool:
    return name.endswith(".py") or os.path.isfile(os.path.join(folder, name, "__init__.py"))
