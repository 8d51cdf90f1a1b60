"""What the static pass is asked, and what it answers."""

from __future__ import annotations

import types
from typing import Literal

import attrs

from ..ir import nodes as ir
from ..source import files
from ..source.files import SourceFile

Gate = Literal["input", "subset", "acts", "taint"]
HEAL = files.HEAL


@attrs.frozen
class StackEntry:
    path: str
    line: int
    function: str


@attrs.frozen
class Question:
    heal: ir.Code
    file: SourceFile
    line: int
    #: Each statement that may be the failed one, as its first line and column.
    statements: frozenset[tuple[int, int]]
    retry: bool = False
    #: Outermost first, ending at the site. Empty when the heal is judged for every caller.
    stack: tuple[StackEntry, ...] = ()
    #: The program has caught the error, and asks from its handler.
    caught: bool = False
    #: The running frames, from the one that caught it outwards, each with the line that it is at.
    frames: tuple[tuple[types.FrameType, int], ...] = ()
    #: The heals that have run in this process, which may have joined objects that the source keeps apart.
    earlier: tuple[Question, ...] = ()
    #: For an edit, which has no `heal` or `statements`: the file and line of each change.
    changes: tuple[tuple[str, int], ...] = ()
    #: For advice, never for a verdict: follow what the heal writes, as if the statement had not failed.
    supposed: bool = False
    #: Later heals may get the program past any failure.
    goes_on: bool = False

    def alone(self) -> Question:
        return attrs.evolve(self, frames=(), earlier=())

    def going_on(self) -> Question:
        return attrs.evolve(self, frames=(), goes_on=True)


@attrs.frozen
class Step:
    """One step of the way from the heal to a sink."""

    file: str
    line: int
    note: str


@attrs.frozen
class Flow:
    """A reason not to allow the heal."""

    rule: str
    gate: Gate
    message: str
    path: tuple[Step, ...]
    sink: str = ""
    sure: bool = False


@attrs.frozen
class Answer:
    flows: tuple[Flow, ...]
    files: tuple[str, ...] = ()
    #: Each body that was followed, by file and qualified name.
    entered: frozenset[tuple[str, str]] = frozenset()
    assumptions: tuple[str, ...] = ()
    exemptions: tuple[str, ...] = ()
    #: Unread packages that stood in the way of a proof.
    wanted: tuple[str, ...] = ()
    #: The heal was run.
    reached: bool = False
    #: Those changes of an edit that were run.
    changes: frozenset[tuple[str, int]] = frozenset()
    steps: int = 0


class OutOfBudget(Exception):
    """The analysis has done as much work as it may."""
