"""Code that runs for a `try` which has handed healed state to some of it. If it operates on any, that is a branch.

The handing is noted when the code starts: by its end it may have taken the state out of what it was given.
"""

from __future__ import annotations

from collections.abc import Iterable

from . import control, reading
from .run import Run
from .values import Value, guessed


def hand_over(run: Run, given: Iterable[Value]) -> None:
    around = [each for each in run.frame.catchers if each.handles and not each.handed]
    if around and run.logging and (taint := guessed(reading.holds(run, given))):
        for catcher in around:
            catcher.handed = taint


def catch_up(run: Run, operations: int) -> None:
    """`operations` is how many had been on healed state before that code ran."""
    if run.operations != operations:
        handed = next((each.handed for each in run.frame.catchers if each.handed), None)
        control.operated_on(run, handed, may_raise=False) if handed else None
