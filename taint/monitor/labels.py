"""A label says that a place holds healed state, and how it got there. `None` is clean."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from . import samples
from .holding import distinct
from .others import Others, merged

HEAL = "<heal>"
_MAX_STEPS = 40
_serials = itertools.count()


class Label:
    __slots__ = ("file", "length", "line", "note", "others", "parent", "serial")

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

    def among(self, others: Others | None) -> Label:
        """The same label on a reference that could have led to these instead."""
        if others is self.others:
            return self
        twin = Label(None, self.file, self.line, self.note)
        twin.parent, twin.length, twin.serial = self.parent, self.length, self.serial
        twin.others = others
        return twin

    def joined(self, other: Label | None) -> Label:
        """The same label on a reference that could also have led to the other's objects."""
        if other is None or other.others is None or other.others is self.others:
            return self
        return self.among(merged(self.others, other.others))

    def also(self, *more: Others | None) -> Label:
        return self.among(merged(self.others, *more))

    def alternatives(self, chosen: object) -> list[Any]:
        return list(distinct(each for each in self.others() if each is not chosen).values()) if self.others else []

    def of_classes(self, chosen: object, test: Callable[[Any], object]) -> list[Any]:
        """The alternatives that pass a test which goes by their class."""
        return [each for each in samples.where(self.others, test) if each is not chosen] if self.others else []

    def path(self) -> list[tuple[str, int, str]]:
        steps: dict[tuple[str, int], str] = {}
        label: Label | None = self
        while label:
            steps.setdefault((label.file, label.line), label.note)
            label = label.parent
        return [(*place, note) for place, note in reversed(steps.items())]


def now() -> int:
    """Labels made after this have a higher serial."""
    return next(_serials)


def first(labels: Iterable[Label | None]) -> Label | None:
    return next(filter(None, labels), None)


def any_of(*labels: Label | None) -> Label | None:
    """The first, on a reference that could have led to the objects of all."""
    found = None
    for label in labels:
        found = found.joined(label) if found else label
    return found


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
