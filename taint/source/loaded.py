"""Whether the files that a proof has read still hold the code that runs."""

from __future__ import annotations

import gc
import os
import sys
import types

from ..bytecode import peek
from . import files, running

_WRAPPERS = (property, classmethod, staticmethod)


def source_matches(frames: list[types.CodeType], paths: tuple[str, ...]) -> bool:
    """Whether these files still hold the code of the running frames, and of the functions loaded from them."""
    modules = [vars(each) for each in list(sys.modules.values()) if type(each) is types.ModuleType]
    read = set(map(_identity, paths))
    loaded = [names for names in modules if type(path := names.get("__file__")) is str and _identity(path) in read]
    members = [thing for names in loaded for thing in list(names.values())]
    members += [thing for cls in members if peek.is_a(cls, type) for thing in peek.namespace(cls).values()]
    members += [part for each in members if peek.is_exactly(each, _WRAPPERS) for part in gc.get_referents(each)]
    codes = [each.__code__ for each in members if type(each) is types.FunctionType]
    try:
        for code in (*codes, *frames):
            if _identity(code.co_filename) in read:
                running.source_of(code)
    except files.Unreadable:
        return False
    return True


def _identity(path: str) -> object:
    """Resolving the links of every loaded module would take longer than the proof."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return path
    return found.st_dev, found.st_ino
