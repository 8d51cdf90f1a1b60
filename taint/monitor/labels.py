"""A label says that a place holds healed state, and how it got there. `None` is clean."""

from __future__ import annotations

import itertools
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

HEAL = "<heal>"
_MAX_STEPS = 40
_MAX_DERIVED = 6
_FEW = 16
_serials = itertools.count()
#: The objects that a reference could have led to, had healed state been different.
Others = Callable[[], Iterable[Any]]


class Label:
    __slots__ = ("derived", "file", "length", "line", "note", "others", "parent", "serial")

    file: str
    line: int

    def __init__(self, parent: Label | None, file: str, line: int, note: str) -> None:
        if parent and parent.parent and (parent.length >= _MAX_STEPS or (parent.line == line and parent.file == file)):
            self.parent: Label | None = parent.parent
        else:
            self.parent = parent
        self.file, self.line, self.note = file, line, note
        self.length: int = self.parent.length + 1 if self.parent else 1
        self.serial = now()
        self.others: Others | None = parent.others if parent else None
        self.derived: int = parent.derived if parent else 0

    def among(self, others: Others | None) -> Label:
        """The same label on a reference that could have led to these instead."""
        if self.derived >= _MAX_DERIVED and others:  # each step of a walk along links would add a level
            return self
        twin = Label(None, self.file, self.line, self.note)
        twin.parent, twin.length, twin.serial = self.parent, self.length, self.serial
        twin.others, twin.derived = others, self.derived + 1 if others else 0
        return twin

    def joined(self, other: Label | None) -> Label:
        """The same label on a reference that could also have led to the other's objects."""
        if other is None or other is self or not (more := other.others):
            return self
        own = self.others
        return self.among(lambda: [*more(), *(own() if own else ())])

    def alternatives(self, chosen: object) -> list[Any]:
        return [each for each in self.others() if each is not chosen] if self.others else []

    def path(self) -> list[tuple[str, int, str]]:
        steps: dict[tuple[str, int], str] = {}
        label: Label | None = self
        while label:
            steps.setdefault((label.file, label.line), label.note)
            label = label.parent
        return [(*place, note) for place, note in reversed(steps.items())]


class OwnReference(weakref.ref[Any]):
    """The monitor's, not the program's."""


def weakly(things: Iterable[Any]) -> Others:
    """As far as it can, without keeping them alive."""
    held = [(OwnReference(each), None) if type(each).__weakrefoffset__ else (None, each) for each in things]
    return lambda: [found for reference, each in held if (found := reference() if reference else each) is not None]


class Former:
    """Objects that a collection would still hold. One that nothing else holds any more is forgotten."""

    def __init__(self) -> None:
        self._held: dict[int, Any] = {}
        self._limit = _FEW

    def add(self, thing: object) -> None:
        if len(self._held) >= self._limit:
            self._held = {key: self._held[key] for key in list(self._held) if self._is_alive(key)}
            self._limit = _FEW + 2 * len(self._held)
        self._held[id(thing)] = OwnReference(thing) if type(thing).__weakrefoffset__ else thing

    def _is_alive(self, key: int) -> bool:
        if type(self._held[key]) is OwnReference:
            return self._held[key]() is not None
        return sys.getrefcount(self._held[key]) > 2

    def __call__(self) -> list[Any]:
        found = (each() if type(each) is OwnReference else each for each in list(self._held.values()))
        return [each for each in found if each is not None]


def now() -> int:
    """Labels made after this have a higher serial."""
    return next(_serials)


def first(labels: Iterable[Label | None]) -> Label | None:
    return next(filter(None, labels), None)


class Violation(NamedTuple):
    """Why the program is stopped."""

    rule: str
    message: str
    path: list[tuple[str, int, str]]
    sink: str | None = None


class Stop(BaseException):
    """Raised inside the monitor, to leave the rule that found the violation."""

    def __init__(self, violation: Violation) -> None:
        self.violation = violation
