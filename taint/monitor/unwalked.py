"""What stands for all that only surveyed code would have made or handed on. The program could have used it later."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from ..bytecode import peek
from .fresh import Fresh
from .marks import COLLECTIONS, Mark, objects_in
from .names import Names
from .others import Others, PutOff


@dataclasses.dataclass(eq=False, slots=True)
class Unwalked:
    """A walk that calls it gives up, and the survey that follows takes it in with the call's arguments."""

    names: Names
    scope: dict[str, Any]
    cells: dict[str, Any]
    #: If it stands for any code that a survey has met: that code, and the objects that it could have given.
    met: Others | None = None
    given: Others | None = None

    def __call__(self) -> None:
        raise TypeError("it only stands for code")


class Marked(PutOff):
    """Containers that have marks, and what lies in them by now. It keeps none alive."""

    __slots__ = ("_marks",)

    def __init__(self, marks: list[Mark]) -> None:
        self._marks = marks

    def look_up(self) -> list[Any]:
        things = [each.thing for each in self._marks if each.thing is not None]
        return [*things, *(part for each in things if peek.is_a(each, COLLECTIONS) for part in objects_in(each))]

    def identity(self) -> tuple[object, ...]:
        return tuple(each.serial for each in self._marks)


def stand_in(parts: Iterable[Unwalked]) -> tuple[Fresh, ...]:
    """One object for all that they define, and for each instance and attribute of those."""
    if not (parts := list(parts)):
        return ()
    made = Fresh()
    made.held = (made, *parts)
    made.fields.update((name, (made,)) for each in parts for name in each.names.defined)
    return (made,)


def is_surveyed(made: Fresh) -> bool:
    """It may be any object that a survey has met."""
    return any(type(each) is Unwalked and each.given for each in made.held)


def given(thing: Any) -> tuple[Any, ...]:
    """Those objects, if it is such a stand-in. They are listed only where it is changed or a method is called."""
    parts = thing.held if type(thing) is Fresh and thing.cls is None else ()
    things = (found for each in parts if type(each) is Unwalked and each.given for found in each.given())
    return tuple(each for each in things if type(each) is not Fresh or each.cls)


def spelled_out(things: list[Any]) -> list[Any]:
    return [*things, *(found for each in things for found in given(each))]
