"""`getattr`, `setattr` and their like as callbacks of native code, which calls them where no instruction shows it."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import atoms, ghost, marks
from .callees import Call
from .labels import Label
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_READING = ("getattr", "hasattr", "vars", "dir", "__getattribute__", "__get__", "__dir__")
_WRITING = ("setattr", "delattr", "__setattr__", "__delattr__", "__set__", "__delete__")


def read(heap: marks.Marks, pending: Pending) -> Label | None:
    """The healed state in any attribute that the instruction's callbacks could read."""
    if not (readers := [made for made in pending.handed if _verb(made) in _READING]):
        return None
    pending.inspects, pending.reads_attributes = functools.partial(_in_any_attribute, heap), 2
    owners = [*pending.values, *(each for made in readers for each in made.values())]
    if label := _in_any_attribute(heap, owners):
        shared = marks.namespaces(list(marks.reachable(owners, deep=True)))
        pending.could_get(atoms.references(each for own in shared if own for each in own.values()))
        pending.fed, pending.control = pending.fed or label.among(None), pending.control or label.among(None)
    return label


def _in_any_attribute(heap: marks.Marks, things: Iterable[Any]) -> Label | None:
    """One attribute may lead to the next, as in `reduce(getattr, path, root)`."""
    found = list(marks.reachable(things, deep=True))
    return heap.holds([*found, *marks.namespaces(found)])


def writes(made: Call) -> bool:
    return _verb(made) in _WRITING


def write(monitor: Monitor, shadow: Shadow, made: Call, operands: Iterable[Any], label: Label) -> None:
    """Any object among the operands may get any of them, under any name."""
    found = [*made.values(), *marks.reachable(filter(atoms.is_live, operands), deep=False)]
    things = (each for each in found if not _is_native_code(each))
    ghost.go_on(monitor, shadow, label, [], [setattr], arguments=atoms.references(things))


def _is_native_code(thing: Any) -> bool:
    return peek.is_builtin(thing) or (peek.is_a(thing, type) and peek.is_native_class(thing))


def _verb(made: Call) -> str:
    return made.name.rpartition(".")[2]
