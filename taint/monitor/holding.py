"""Remembering an object of the program's without changing when it is finalized."""

from __future__ import annotations

import collections
import functools
import sys
import types
import typing
import weakref
from collections.abc import Iterable
from typing import Any

from ..bytecode import peek
from ..bytecode.peek import is_scalar
from .fresh import Fresh, Method

_MAX_FIELDS = 32
_FUNCTIONS = (types.FunctionType, functools.partial, type(functools.cache(id)), classmethod, staticmethod)
#: CPython frees these without clearing their weak references.
_NEVER_CLEARED = (typing.ParamSpecArgs, typing.ParamSpecKwargs)
#: What they hold may matter after the program has dropped them.
_HELD_STRONGLY = (dict, list, set, frozenset, collections.deque, *_FUNCTIONS, *_NEVER_CLEARED)
_MAX_STAND_INS = 24
_NATIVE_METHODS = (types.MethodWrapperType, types.BuiltinFunctionType, *types.BuiltinFunctionType.__subclasses__())
MADE_ANEW = frozenset(map(id, (Fresh, Method, types.MethodType, *_NATIVE_METHODS)))
_OWNERS = (types.ModuleType, type, types.NoneType)


class OwnReference(weakref.ref[Any]):
    """The monitor's, not the program's."""


class _Weak(OwnReference):
    """It does not keep an instance alive. Once that is gone, it gives a copy that leads to what the instance did."""

    image: tuple[type, dict[str, Any]] | None = None
    copy: Any = None

    def get(self) -> Any:
        if (thing := self()) is not None or self.image is None:
            return thing
        if self.copy is not None:
            return self.copy
        fields = {name: value for name, held in self.image[1].items() if (value := got(held)) is not None}
        if not fields:  # its methods may still reach something
            self.copy = Fresh(self.image[0])
            return self.copy
        self.copy = object.__new__(self.image[0])
        dict.update(peek.own_dict(self.copy), fields)  # type: ignore[arg-type]
        return self.copy


class _Method:
    """A bound method is made anew each time, so a weak reference to it would be dead at once."""

    __slots__ = ("function", "receiver")

    def __init__(self, method: Any, depth: int) -> None:
        self.receiver = hold(method.__self__, depth)
        if type(method) is types.MethodType:
            self.function = method.__func__
        else:  # a subclass may have something else under that name
            self.function = peek.class_attribute(peek.native_base(type(method.__self__)), method.__name__)

    def get(self) -> Any:
        if (receiver := got(self.receiver)) is None or not callable(self.function):
            return None
        is_native = type(self.function) is types.MethodDescriptorType
        return (
            self.function.__get__(receiver, type(receiver)) if is_native else types.MethodType(self.function, receiver)
        )


def hold(thing: Any, depth: int) -> Any:
    """`depth` says how many levels of its attributes are remembered. `got` gives the object back, or None."""
    cls = type(thing)
    if cls is types.MethodType or (peek.is_builtin(thing) and not peek.is_a(thing.__self__, _OWNERS)):
        return _Method(thing, depth)
    if not cls.__weakrefoffset__ or peek.is_a(thing, _HELD_STRONGLY):
        return thing
    held = _Weak(thing)
    if peek.native_base(cls) is object:
        can_be_copied = depth and peek.class_attribute(cls, "__del__") is peek.ABSENT
        fields = list(dict.items(peek.own_dict(thing) or {}))[:_MAX_FIELDS] if can_be_copied else []
        parts = {name: hold(each, depth - 1) for name, each in fields if each is not thing and not is_scalar(each)}
        held.image = (cls, parts)
    elif not peek.is_native_class(cls) and not peek.is_a(thing, type):  # its methods may still reach something
        held.image = (cls, {})
    return held


def key_of(thing: Any) -> object:
    """Its identity. A bound method is made anew each time that it is looked up, also as the object of another."""
    kind = type(thing)
    if id(kind) not in MADE_ANEW:
        return id(thing)
    if kind is Fresh:
        return id(thing.whole())
    if kind is Method:
        return None, thing.function if type(thing.function) is str else id(thing.function), key_of(thing.receiver)
    if kind is types.MethodType:
        return key_of(thing.__self__), id(thing.__func__)
    return id(thing) if thing.__self__ is None else (key_of(thing.__self__), thing.__name__)


def distinct(things: Iterable[Any]) -> dict[object, Any]:
    """By `key_of`. Where walks have piled up stand-ins, those of a class become one."""
    things = list(things)
    found: dict[object, Any] = dict(zip(map(id, things), things, strict=True))
    if MADE_ANEW.isdisjoint(map(id, map(type, found.values()))):  # the usual case, with no call for each
        return found
    found = {key if id(type(each)) not in MADE_ANEW else key_of(each): each for key, each in found.items()}
    if len(found) > _MAX_STAND_INS and sum(type(each) is Fresh for each in found.values()) > _MAX_STAND_INS:
        _unite(found.values())
        return {key_of(each): each for each in found.values()}
    return found


def _unite(things: Iterable[Any]) -> None:
    pending, made = list(things), dict[int, Fresh]()
    for thing in pending:
        if type(thing) is Method:
            pending.append(thing.receiver)
        elif type(thing) is Fresh and id(thing := thing.whole()) not in made:
            made[id(thing)] = thing
            pending += [each for value in (thing.held, *thing.fields.values()) for each in value]
    wholes: dict[int, tuple[Fresh, list[Any], dict[Any, list[Any]]]] = {}
    for part in (each for each in made.values() if "__dict__" not in each.fields):  # those share their fields
        whole, held, fields = wholes.setdefault(id(part.cls), (part, [], {}))
        held += part.held
        for name, value in part.fields.items():
            held += () if part.cls and type(name) is str and peek.native_base(part.cls) is object else value
            fields.setdefault(name, []).extend(value) if type(name) is str else None
        part.become_part_of(whole) if part is not whole else None
    for whole, held, fields in wholes.values():
        whole.is_tuple, whole.held = False, _once(held)
        whole.fields.clear()
        whole.fields.update({name: _once(value) for name, value in fields.items()})


def _once(things: list[Any]) -> tuple[Any, ...]:
    return tuple({key_of(each): each for each in things}.values())


def got(held: Any) -> Any:
    return held.get() if type(held) is _Weak or type(held) is _Method else held


def is_alive(table: dict[object, Any], key: object) -> bool:
    """Something other than the table still has the object."""
    if type(table[key]) is _Method:
        return type(receiver := table[key].receiver) is not _Weak or receiver() is not None
    return table[key]() is not None if type(table[key]) is _Weak else sys.getrefcount(table[key]) > 2
