"""Native objects of an installed package may share state unseen. So they form a group, with one label."""

from __future__ import annotations

import functools
import gc
import sys
import types
from typing import Any

from ..bytecode import lending, peek
from ..library import catalog

#: The group of the classes that do not name their module.
_NAMELESS = "<nameless>"


def group_of(thing: object) -> str | None:
    base = peek.native_base(type(thing))
    if base is object:
        return None
    name = peek.class_name(base)
    borrower = _borrowers().get(name)
    return borrower if borrower and borrower in sys.modules else _group(name, peek.shows_its_parts(base))


def is_constant(thing: object) -> bool:
    """Not if it has been made from another's function. The collector shows a wrapper's parts only in some releases."""
    if (cls := peek.class_name(type(thing))) not in _listed("constant"):
        return False
    wrapped = (peek.own_dict(thing) or {}).get("__wrapped__")
    if type(wrapped) is types.FunctionType:
        return str(wrapped.__globals__.get("__name__")).partition(".")[0] == cls.partition(".")[0]
    return peek.is_builtin(wrapped) or not _functions(gc.get_referents(thing))


def functions_behind(thing: object) -> list[Any]:
    """What a native callable of an installed package holds or wraps, and so may hand its call to."""
    if peek.class_name(peek.native_base(type(thing))).partition(".")[0] in sys.stdlib_module_names:
        return []
    wrapped = (peek.own_dict(thing) or {}).get("__wrapped__")
    if is_constant(thing):
        is_outward = type(wrapped) is types.FunctionType and wrapped.__globals__.get("__name__") in _listed("outward")
        return [wrapped] * is_outward
    return _functions([wrapped, *gc.get_referents(thing)])


def _functions(things: list[Any]) -> list[Any]:
    return [each for each in things if callable(each) and not peek.is_a(each, type)]


def gives_views(thing: object) -> bool:
    """An item or an attribute of it may be a new object through which it can be changed."""
    name = peek.class_name(peek.native_base(type(thing)))
    return name in lending.LINKS or name.startswith("_ctypes.") or bool(group_of(thing))


def may_be_a_view(thing: object, attribute: str) -> bool:
    member = peek.class_attribute(type(thing), attribute)
    is_computed = type(member) is not property and peek.class_attribute(type(member), "__set__") is not peek.ABSENT
    return is_computed and attribute[:2] != "__" and gives_views(thing)


@functools.cache
def _group(cls: str, shows_its_parts: bool) -> str | None:
    package, _, name = cls.partition(".")
    if package == "builtins":
        is_foreign = name[:1].isupper() and not shows_its_parts and name not in _listed("interpreter")
        return _NAMELESS if is_foreign else None
    is_apart = package in sys.stdlib_module_names or package.startswith("_cython") or package in _listed("separate")
    return None if is_apart else package


@functools.cache
def _listed(key: str) -> list[str]:
    return str(catalog.read_table("sharing")[key]).split()


@functools.cache
def _borrowers() -> dict[str, str]:
    return dict(catalog.read_table("sharing")["borrowed"])
