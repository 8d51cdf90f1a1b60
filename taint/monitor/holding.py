"""Remembering an object of the program's without changing when it is finalized."""

from __future__ import annotations

import collections
import functools
import sys
import types
import weakref
from typing import Any

from ..bytecode import peek
from ..bytecode.peek import is_scalar
from .fresh import Fresh

_MAX_FIELDS = 32
_FUNCTIONS = (types.FunctionType, functools.partial, type(functools.cache(id)), classmethod, staticmethod)
#: What they hold may matter after the program has dropped them.
_HELD_STRONGLY = (dict, list, set, frozenset, collections.deque, *_FUNCTIONS)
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
        is_python = type(method) is types.MethodType
        self.function = method.__func__ if is_python else peek.class_attribute(type(method.__self__), method.__name__)

    def get(self) -> Any:
        if (receiver := got(self.receiver)) is None or self.function is peek.ABSENT:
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
    return held


def key_of(thing: Any) -> object:
    """Its identity. A bound method is made anew each time that it is looked up."""
    if type(thing) is types.MethodType:
        return id(thing.__self__), id(thing.__func__)
    is_native_method = type(thing) is types.MethodWrapperType or peek.is_builtin(thing)
    return (id(thing.__self__), thing.__name__) if is_native_method and thing.__self__ is not None else id(thing)


def got(held: Any) -> Any:
    return held.get() if type(held) is _Weak or type(held) is _Method else held


def is_alive(table: dict[object, Any], key: object) -> bool:
    """Something other than the table still has the object."""
    if type(table[key]) is _Method:
        return type(receiver := table[key].receiver) is not _Weak or receiver() is not None
    return table[key]() is not None if type(table[key]) is _Weak else sys.getrefcount(table[key]) > 2
