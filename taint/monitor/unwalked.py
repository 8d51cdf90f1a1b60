"""Functions and classes that only surveyed code would have defined. The program could have called them later."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from .fresh import Fresh
from .names import Names


class Unwalked(NamedTuple):
    """A walk that calls it gives up, and the survey that follows takes it in with the call's arguments."""

    names: Names
    scope: dict[str, Any]
    cells: dict[str, Any]

    def __call__(self) -> None:
        raise TypeError("it only stands for code")


def stand_in(parts: Iterable[Unwalked]) -> tuple[Fresh, ...]:
    """One object for all that they define, and for each instance and attribute of those."""
    if not (parts := list(parts)):
        return ()
    made = Fresh()
    made.held = (made, *parts)
    made.fields.update((name, (made,)) for each in parts for name in each.names.defined)
    return (made,)
