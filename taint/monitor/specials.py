"""The code that the interpreter calls without naming it, however the class has wrapped it."""

from __future__ import annotations

import functools
import types
from typing import Any

from ..bytecode import peek
from . import callees, effects, members
from .atoms import Closure, Fresh, Method
from .members import class_of

_RELAYED = ("send", "throw", "close")


def bound(member: Any, thing: Any, cls: type | None = None) -> list[Any]:
    """What is called for a special method that is not the interpreter's own. `cls` is given if it has no instance."""
    if type(member) is types.FunctionType:
        return [Method(member, thing) if cls is None else member]
    if not peek.is_wrapped(member):
        return []
    if peek.is_a(member, staticmethod):
        return [peek.wrapped(member)]
    if peek.is_a(member, classmethod):
        return [Method(peek.wrapped(member), class_of(thing) if cls is None else cls)]
    binds = peek.class_attribute(type(member), "__get__") is not peek.ABSENT and type(member) is not types.MethodType
    # Whether a `partial` binds depends on the version of Python.
    is_unbound = not binds or peek.is_a(member, functools.partial) or (cls is not None and callable(member))
    return [member] * is_unbound + [Method(member, thing if cls is None else cls)] * binds


def of(thing: Any, *names: str) -> list[Any]:
    cls = class_of(thing)
    return [each for name in names for each in bound(peek.class_attribute(cls, name), thing)] if cls else []


def of_class(cls: type, name: str) -> list[Any]:
    """The interpreter reads it from the class itself, as it does `__class_getitem__`."""
    return bound(peek.class_attribute(cls, name), None, cls)


def asked(cls: type, names: frozenset[str], things: list[Any], *, only_wrapped: bool = False) -> list[Any]:
    """The special methods and getters of these instances that native code may run."""
    is_standard = callees.is_standard(peek.class_name(cls))
    named = ((name, peek.class_attribute(cls, name)) for name in ([] if is_standard else sorted(names)))
    wrapped = {name: member for name, member in named if effects.is_wrapped_hook(member, name)}
    plain = [] if only_wrapped else effects.members_named(cls, names.difference(wrapped))
    hooks = [Method(function, thing) for function in plain for thing in things]
    return hooks + [each for member in wrapped.values() for thing in things for each in bound(member, thing)]


def relaying(iterator: Any) -> list[Any]:
    """The code that `yield from` may call. It reads these like any attribute."""
    if peek.is_native_class(class_of(iterator) or object):
        return []
    own = iterator.fields if type(iterator) is Fresh else peek.own_dict(iterator) or {}
    stored = (each for name in _RELAYED if dict.__contains__(own, name) for each in members.read(iterator, name))
    return [*of(iterator, *_RELAYED), *filter(members.may_be_called, stored)]


def setters(member: Any, owner: Any) -> list[Any]:
    """The code that a descriptor runs for a write."""
    parts = (vars(property)[name].__get__(member) for name in ("fset", "fdel") if peek.is_a(member, property))
    return [*(Method(each, owner) for each in parts if callable(each)), *of(member, "__set__", "__delete__")]


def all_setters(thing: Any) -> list[Any]:
    bases = (each for each in peek.mro(class_of(thing) or object) if not peek.is_native_class(each))
    return [hook for base in bases for member in peek.namespace(base).values() for hook in setters(member, thing)]


def getters(member: Any, owner: Any) -> list[Any]:
    """The code that reading the member runs, with its arguments."""
    instance, cls = members.reader(owner)
    if (inner := peek.chained(member)) is not None:
        member, instance, cls = inner, class_of(instance) if cls is None else cls, None
    if peek.is_a(member, property):
        getter = vars(property)["fget"].__get__(member)
        return [Method(getter, instance)] if cls is None and callable(getter) else []
    if (kind := class_of(member)) is None:  # skipped code may have made a property of what it holds
        held = member.held if type(member) is Fresh and cls is None else ()
        return [Method(each, instance) for each in held if peek.is_exactly(each, (types.FunctionType, Closure))]
    getter = peek.class_attribute(kind, "__get__")
    if not peek.is_code(getter) or not callable(getter):  # the interpreter calls this one as it is stored
        return []
    return [functools.partial(getter, member, instance, class_of(instance) if cls is None else cls)]
