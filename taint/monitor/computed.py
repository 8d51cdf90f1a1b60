"""Code that native code runs for an object, and that is no special method of its class: getters, and kept functions."""

from __future__ import annotations

import collections
import functools
import gc
import sys
import types
import weakref
from collections.abc import Iterable
from typing import Any

from ..bytecode import peek
from . import callees
from .effects import ANY_PROPERTY, fallback_of, has_own_getter, is_unusual
from .members import class_of

_KEY: type = type(functools.cmp_to_key(max))
FACTORY = vars(collections.defaultdict)["default_factory"]
MISSING = frozenset(["__missing__"])
#: For what native code may ask, the classes whose objects each have their own code for it.
_EACH_ITS_OWN: dict[str, tuple[type, ...]] = {
    ANY_PROPERTY: (type, types.ModuleType, *weakref.ProxyTypes),
    "__missing__": (types.MappingProxyType, collections.defaultdict),
    "__lt__": (_KEY,),
}


def differing(names: frozenset[str]) -> tuple[type, ...]:
    return tuple(cls for name, classes in _EACH_ITS_OWN.items() if name in names for cls in classes)


def readings(things: Iterable[Any]) -> list[Any]:
    """A call for each of their attributes that is computed, other than by a plain property or a class's fallback."""
    found: list[Any] = []
    known: dict[int, list[str]] = {}
    for thing in map(peek.behind_proxy, things):
        if (cls := class_of(thing)) is None:
            continue
        if id(cls) not in known:
            known[id(cls)] = _names(cls, of_instance=True)
        names = known[id(cls)] + (_names(thing, of_instance=False) if peek.is_a(thing, type) else [])
        found += [functools.partial(getattr, thing, name) for name in names]
        found += filter(None, [fallback_of(thing)])
    return found


def kept_hooks(things: Iterable[Any], names: frozenset[str]) -> list[Any]:
    """The functions to which native objects leave these special methods."""
    found: list[Any] = []
    for thing in map(behind_view, things):
        if "__missing__" in names and peek.is_a(thing, collections.defaultdict):
            found.append(FACTORY.__get__(thing))
        elif "__lt__" in names and type(thing) is _KEY:
            found += gc.get_referents(thing)
    return [each for each in found if callable(each) and not (peek.is_a(each, type) and peek.is_native_class(each))]


def behind_view(thing: Any) -> Any:
    return gc.get_referents(thing)[0] if type(thing) is types.MappingProxyType else thing


def asks_for_members(cls: Any) -> bool:
    """Before Python 3.12, `isinstance` reads the attributes that a protocol lists."""
    if sys.version_info >= (3, 12):
        return False
    classes = cls if type(cls) is tuple else (cls,)
    return any(peek.is_a(each, type) and peek.stored(each, "_is_runtime_protocol") is True for each in classes)


def _names(cls: type, *, of_instance: bool) -> list[str]:
    bases = (each for each in peek.mro(cls) if not callees.is_standard(peek.class_name(each)))
    members = (each for base in bases for each in peek.namespace(base).items() if type(each[0]) is str)
    runs = is_unusual if of_instance else has_own_getter
    return sorted({name for name, member in members if not name.startswith("__") and runs(member)})
