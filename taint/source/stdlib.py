"""The standard library as it really is here: which names exist, and what kind of thing each is.

This is the only importing that the guard does, and it never loads a file from outside the standard library.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
import sysconfig
import types

from ..quiet import quietly

ABSENT = object()
# Importing these prints, opens a window or starts a program.
_NEVER = {"antigravity", "this", "idlelib", "turtle", "turtledemo", "tkinter", "test", "__main__", "readline"}


@functools.cache
def lookup(name: str) -> object:
    """The object with this dotted name, or `ABSENT`."""
    parent, _, last = name.rpartition(".")
    if last in _NEVER:
        return ABSENT
    if not parent:
        return _import(name) if _is_genuine(name) else ABSENT
    owner = lookup(parent)
    if owner is ABSENT:
        return ABSENT
    with quietly():
        found = getattr(owner, last, ABSENT)
    if found is ABSENT and isinstance(owner, types.ModuleType) and hasattr(owner, "__path__"):
        return _import(name)
    return found


def _is_genuine(name: str) -> bool:
    """Whether `import name` here loads the standard module, and not a project file of that name."""
    if name not in sys.stdlib_module_names:
        return False
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return False
    if spec is None or spec.origin is None:
        return False
    homes = (sysconfig.get_path("stdlib"), os.path.join(sys.base_prefix, "DLLs"))
    inside = os.path.realpath(spec.origin).startswith(tuple(os.path.realpath(home) + os.sep for home in homes))
    return spec.origin in ("built-in", "frozen") or (inside and "site-packages" not in spec.origin)


def _import(name: str) -> object:
    try:
        with quietly():
            return importlib.import_module(name)
    except ImportError:
        return ABSENT
