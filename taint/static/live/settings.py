"""Where the live state of a library differs from its model, which starts as in a fresh process."""

from __future__ import annotations

import collections
import functools
import gc
import itertools
import sys
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ...bytecode import peek
from ...library import catalog
from .. import modules, unread
from ..heap import Module
from ..values import Value
from . import library

if TYPE_CHECKING:
    from .mirror import Mirror

#: By id: each object, with the globals of a module that has it and its name there.
Globals = dict[int, list[tuple[object, dict[str, Any], str]]]
TABLES = (list, dict, set, collections.deque, collections.defaultdict, collections.OrderedDict)
_WRAPPERS = (types.MethodType, functools.partial, classmethod, staticmethod, property)
_STREAMS = ("sys.stdin", "sys.stdout", "sys.stderr")
#: The library only lists the program's objects here.
_RECORDS = ("threading._active", "threading._limbo", "sys.last_value", "sys.last_exc")


def adopt(mirror: Mirror, module: Module) -> None:
    """Give the model what the program has put into the real module."""
    run, real = mirror.run, sys.modules.get(module.name)
    with modules.all_along(run):
        for name, thing in list((peek.own_dict(real) or {}).items()):
            dotted = f"{module.name}.{name}"
            if name == "__builtins__" or dotted in _RECORDS:
                continue
            is_added = module.name == "builtins" and not modules.is_builtin(name)
            if is_added or is_own(mirror, thing) or (dotted in _STREAMS and not library.is_console(thing)):
                modules.patch(run, module, name, mirror.value(thing))
                run.heap.put(module, name, mirror.value(thing))
            elif hooks := [each for each in _members(thing) if is_own(mirror, each)]:
                unread.patched_library(run, dotted, mirror.any_of(hooks))
        if module.name == "logging":
            library.copy_log_handlers(mirror)


def _members(thing: Any) -> Iterable[object]:
    if peek.is_a(thing, type):
        return () if peek.is_native_class(thing) else list(peek.namespace(thing).values())
    return gc.get_referents(thing) if peek.is_exactly(thing, TABLES) else ()


def is_own(mirror: Mirror, thing: Any) -> bool:
    """It is code of the program's, an object with such code, or a stand-in for a test."""
    if type(thing) is types.FunctionType:
        return mirror.is_own(thing.__code__.co_filename)
    if peek.is_exactly(thing, _WRAPPERS):
        return any(is_own(mirror, each) for each in gc.get_referents(thing))
    if type(thing) is types.BuiltinMethodType:  # `catch_warnings` records with one
        return type(thing.__self__) is list
    home = peek.type_slot(thing if peek.is_a(thing, type) else type(thing), "__module__")
    module = sys.modules.get(home) if type(home) is str else None
    return type(module) is types.ModuleType and (home == "unittest.mock" or mirror.is_own(vars(module).get("__file__")))


def changeable_globals() -> Globals:
    found: Globals = {}
    kinds = {*map(id, TABLES), id(getattr(sys.modules.get("random"), "Random", None))}
    for names in [vars(each) for each in list(sys.modules.values()) if type(each) is types.ModuleType]:
        own = names.copy()
        for name, thing in itertools.compress(own.items(), map(kinds.__contains__, map(id, map(type, own.values())))):
            if name != "__builtins__":
                found.setdefault(id(thing), []).append((thing, names, name))
    return found


def shared(mirror: Mirror, thing: object) -> Value | None:
    """An object that a library has among its globals is that one, and no copy of it."""
    holders = mirror.library_globals.get(id(thing), ())
    homes = [
        (str(names.get("__name__")), name) for _, names, name in holders if not mirror.is_read(names.get("__file__"))
    ]
    for module, name in homes:
        if catalog.definition(module, name):
            return modules.external(mirror.run, f"{module}.{name}")
    return mirror.unknown(thing, ".".join(homes[0])) if homes else None
