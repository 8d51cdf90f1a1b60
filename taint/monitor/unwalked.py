"""What stands for all that only surveyed code would have made or handed on. The program could have used it later."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from .fresh import Fresh
from .marks import Mark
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
    """Objects that have marks. It keeps none alive."""

    __slots__ = ("_marks",)

    def __init__(self, marks: list[Mark]) -> None:
        self._marks = marks

    def look_up(self) -> list[Any]:
        return [each.thing for each in self._marks if each.thing is not None]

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


def behind(parts: list[Any]) -> list[Any]:
    """These parts of a stand-in, and the existing objects that they may be."""
    return [*parts, *(each.given for each in parts if type(each) is Unwalked and each.given)]


def is_surveyed(made: Fresh) -> bool:
    """It may be any object that a survey has met."""
    return any(type(each) is Unwalked and each.given for each in made.held)
