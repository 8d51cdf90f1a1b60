"""The values of the ghost walk: sets of live objects, and stand-ins for what does not exist."""

from __future__ import annotations

import pathlib
import types
from collections.abc import Iterable
from typing import Any

from ..bytecode import memory, peek
from . import iterators, marks

_MAX_CONSTANTS = 6
_PATH = type(pathlib.Path())


class _Data:
    def __repr__(self) -> str:
        return "DATA"


#: Some value that no one else holds, or that cannot be changed.
DATA = _Data()
Value = tuple[Any, ...]
UNKNOWN: Value = (DATA,)


class Fresh:
    """An object that the skipped code would have made. It may hold live ones."""

    def __init__(self, cls: type | None = None) -> None:
        self.cls = cls
        self.held: Value = ()
        #: Attributes, constant keys, or a tuple's indexes.
        self.fields: dict[Any, Value] = {}
        self.is_tuple = False


class Method:
    """`function` is a name if the receiver's class is not known."""

    def __init__(self, function: Any, receiver: Any) -> None:
        self.function, self.receiver = function, receiver


class Super(Method):
    """`function` is the class after which the search begins."""


class Closure:
    def __init__(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        self.code, self.scope = code, scope
        self.cells: list[Value] = [()] * len(code.co_freevars)
        self.defaults: Value = ()


def is_live(atom: object) -> bool:
    return atom is not DATA and atom is not memory.NULL and not peek.is_exactly(atom, (Fresh, Method, Super, Closure))


def is_constant(atom: object) -> bool:
    if type(atom) is tuple:
        return len(atom) < 32 and all(map(is_constant, atom))
    return marks.is_scalar(atom) or type(atom) is _PATH


def known(value: Value) -> Any:
    """The one constant that it is, or `ABSENT`."""
    return value[0] if len(value) == 1 and is_constant(value[0]) else peek.ABSENT


def _key(atom: Any) -> object:
    if type(atom) is Method or type(atom) is Super:
        return (id(atom.function) if type(atom.function) is not str else atom.function, _key(atom.receiver))
    return (type(atom).__name__, repr(atom) if type(atom) is not str else atom) if _is_small(atom) else id(atom)


def _is_small(atom: Any) -> bool:
    return is_constant(atom) and (type(atom) is not int or atom.bit_length() < 4096)


def union(values: Iterable[Value]) -> Value:
    found = {_key(atom): atom for value in values for atom in value}
    constants = [key for key, atom in found.items() if is_constant(atom)]
    if len(constants) > _MAX_CONSTANTS or (constants and id(DATA) in found):
        for key in constants:
            del found[key]
        found[id(DATA)] = DATA
    return tuple(found.values())


def identity(value: Value) -> object:
    return frozenset(map(_key, value))


def grows(old: Value, new: Value) -> bool:
    return len(old) != len(new) or identity(old) != identity(new)


def elements(value: Value) -> Value:
    """What iterating over it or picking from it may give."""
    found: list[Value] = [UNKNOWN]
    for atom in value:
        if type(atom) is Fresh:
            found += [atom.held, *atom.fields.values()]
        elif is_live(atom):
            found.append(tuple(each for each in iterators.elements(atom) if not marks.is_scalar(each)))
    return union(found)
