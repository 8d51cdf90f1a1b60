"""The values of the ghost walk: sets of live objects, and stand-ins for what does not exist."""

from __future__ import annotations

import itertools
import operator
import pathlib
import threading
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..bytecode import memory, peek
from . import holding, iterators, marks
from .fresh import Fresh as Fresh
from .fresh import Method as Method
from .fresh import Super as Super

_MAX_CONSTANTS = 6
work = threading.local()
_PATH = type(pathlib.Path())


class _Data:
    def __repr__(self) -> str:
        return "DATA"


#: Some value that no one else holds, or that cannot be changed.
DATA = _Data()
Value = tuple[Any, ...]
UNKNOWN: Value = (DATA,)


class OneOf(tuple[Any, ...]):
    """Given to the walk in place of a live value: the slot may hold any of these."""


class Closure:
    __slots__ = ("cells", "code", "defaults", "own", "scope")

    def __init__(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        self.code, self.scope = code, scope
        self.cells: list[Value] = [()] * len(code.co_freevars)
        self.defaults: Value = ()
        #: Its attributes.
        self.own = Fresh()


class Args(NamedTuple):
    positional: list[Value]
    keywords: dict[str, Value]
    #: From `*` and `**`: it may go to any parameter.
    more: Value = ()
    #: There is no `**`.
    is_by_position: bool = False

    def after(self, *first: Value) -> Args:
        return self._replace(positional=[*first, *self.positional])

    def all(self) -> list[Value]:
        return [*self.positional, *self.keywords.values(), self.more]

    def rest(self) -> Value:
        """All but the first."""
        return union([*self.all()[1:], self.more])

    def get(self, index: int, name: str = "") -> Value:
        return self.positional[index] if index < len(self.positional) else self.keywords.get(name, self.more)


_STAND_INS = frozenset(map(id, (_Data, type(memory.NULL), Fresh, Method, Super, Closure)))
_CONSTANTS = frozenset(map(id, (*peek.SCALARS, _PATH)))
_KEYED = _CONSTANTS | holding.MADE_ANEW | {id(Super), id(tuple)}


def is_live(atom: object) -> bool:
    return id(type(atom)) not in _STAND_INS


def is_constant(atom: object) -> bool:
    if type(atom) is tuple:
        return len(atom) < 32 and all(map(is_constant, atom))
    return id(type(atom)) in _CONSTANTS


def known(value: Value) -> Any:
    """The one constant that it is, or `ABSENT`."""
    return value[0] if len(value) == 1 and is_constant(value[0]) else peek.ABSENT


def _key(atom: Any) -> object:
    """A constant's is a pair, a method's a triple."""
    kind = type(atom)
    if kind is Method or kind is Super:
        return (None, atom.function if type(atom.function) is str else id(atom.function), _key(atom.receiver))
    if kind is Fresh:
        return id(atom.whole())
    if id(kind) not in _KEYED:
        return id(atom)
    if kind is types.MethodType:  # it is made anew each time
        return (None, id(atom.__func__), holding.key_of(atom.__self__))
    if peek.is_builtin(atom):
        return (None, atom.__name__, holding.key_of(atom.__self__))
    if id(kind) in _CONSTANTS or (kind is tuple and is_constant(atom)):
        return (kind, atom)
    return id(atom)


def merged() -> int:
    """The atoms that this thread has put into unions: most of the walk's work."""
    count: int = getattr(work, "atoms", 0)
    return count


def union(values: Iterable[Value]) -> Value:
    parts = [value for value in values if value]
    if len(parts) == 1 and len(parts[0]) == 1:
        return tuple(parts[0])
    work.atoms = merged() + sum(map(len, parts))
    given = list(itertools.chain.from_iterable(parts))
    by_id = dict(zip(map(id, given), given, strict=True))
    if _KEYED.isdisjoint(map(id, map(type, by_id.values()))):
        return tuple(by_id.values())
    found = {_key(atom) if id(type(atom)) in _KEYED else key: atom for key, atom in by_id.items()}
    constants = [key for key in found if type(key) is tuple and len(key) == 2]
    if len(constants) > _MAX_CONSTANTS or (constants and id(DATA) in found):
        for key in constants:
            del found[key]
        found[id(DATA)] = DATA
    return tuple(found.values())


def identity(value: Value) -> object:
    return frozenset(map(_key, value))


def grows(old: Value, new: Value) -> bool:
    """`new` is the union of `old` and more."""
    return len(old) != len(new) or (any(map(operator.is_not, old, new)) and identity(old) != identity(new))


def references(value: Iterable[Any]) -> list[Any]:
    """Those through which something could be changed or called."""
    return [each for each in value if each is not DATA and each is not memory.NULL and not marks.is_scalar(each)]


def part_of(made: Fresh, name: Any) -> list[Any]:
    """What its own attribute or item may be."""
    return [*made.fields.get(name, ()), *made.held]


def elements(value: Value, heap: marks.Marks, afford: Callable[[int], None] | None = None) -> Value:
    """What iterating over it or picking from it may give. `afford` hears of the atoms first, and may raise."""
    found: list[Value] = [UNKNOWN]
    for atom in value:
        if type(atom) is Fresh:
            found += [atom.held, *atom.fields.values()]
        elif is_live(atom):
            found.append(tuple(each for each in iterators.elements(atom, heap) if not marks.is_scalar(each)))
    if afford:
        afford(sum(map(len, found)))
    return union(found)
