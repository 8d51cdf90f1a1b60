"""Trying the static proof again, from the live state.

A heal that cannot be proved deep inside a framework is often easy once the stack has unwound into the user's own code.
"""

from __future__ import annotations

import ast
import os
import threading
import traceback
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..bytecode import listing, peek
from ..source import files, running
from ..static import threads
from ..static.live import handed_back, stacks
from ..static.live.handed_back import Healed, Others, Parts
from . import atoms
from .doors import Unbounded, Walk
from .labels import Label
from .marks import Mark
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor

Frame = types.FrameType


def can_start(monitor: Monitor, shadow: Shadow) -> bool:
    """The frame is the program's own, and its next instruction is the first of a simple statement."""
    code = shadow.frame.f_code
    if code.co_flags & peek.SUSPENDS or monitor.protected.origin(code.co_filename) != "project":
        return False
    if can_start not in shadow.code.derived:
        shadow.code.derived[can_start] = _starts(shadow.code)
    return shadow.op in shadow.code.derived[can_start]


def _starts(code: listing.Listing) -> set[listing.Op]:
    try:
        file = running.source_of(code.code)
    except files.Unreadable:
        return set()
    first: dict[ast.stmt, listing.Op] = {}
    on_line = {line: file.statements_at(line) for line in {op.line for op in code.ops}}
    for op in (each for each in code.ops if each.kind != "nop" and not each.pausing):
        for statement, _ in on_line[op.line]:
            first.setdefault(statement, op)
    simple = (each for each in first if not any(files.child_statements(each)))
    return {first[each] for each in simple if all(len(on_line.get(line, [0])) == 1 for line in _lines(each))}


def _lines(statement: ast.stmt) -> range:
    return range(statement.lineno, files.last_line(statement) + 1)


def proves(
    monitor: Monitor, shadow: Shadow, kept: dict[Frame, dict[int, Label]], marks: list[Mark], walk: Walk
) -> bool:
    """Every other thread is held. `kept` and `marks` are all the labels, and `walk` has found all their holders."""
    frames = list(traceback.walk_stack(shadow.frame))
    while frames and stacks.is_launcher(frames[-1][0]):
        frames.pop()
    if threading._limbo:  # type: ignore[attr-defined]  # such a thread would pass for one of the proof's own
        return False
    if any(line is None for _, line in frames):  # a finalizer has interrupted an instruction of the compiler's own
        return False
    try:
        variables = {
            frame: {listing.of(frame.f_code).variables[slot]: _others([label]) for slot, label in labels.items()}
            for frame, labels in kept.items()
        }
        healed = Healed(variables, {id(mark.thing): _parts(mark) for mark in marks}, walk.holders())
        return threads.on_fresh_stack(lambda: handed_back.is_harmless(frames, healed, monitor.targets))
    except (Unbounded, files.Unreadable):
        return False
    except Exception:  # the monitor goes on, which is safe
        if os.environ.get("GUARDCORE_DEBUG"):
            raise
        return False


def _parts(mark: Mark) -> Parts:
    if mark.named:
        raise Unbounded
    labels = [mark.whole, mark.every, *(label for _, label in mark.elements.values())]
    candidates = _live(each for part in (mark.candidates, mark.former) if part for each in part())
    values = [*_others([*labels, mark.shape]), *candidates] if any(labels) or candidates else None
    named = {key: _others([label]) for key, label in (mark.keys | mark.attributes).items()}
    return Parts(named, values, shape=bool(mark.whole or mark.shape))


def _others(labels: Iterable[Label | None]) -> Others:
    return _live(each for label in labels if label for each in label.alternatives(None))


def _live(things: Iterable[object]) -> Others:
    """An object that only skipped code would have made has no image."""
    found = atoms.references(things)
    if not all(map(atoms.is_live, found)):
        raise Unbounded
    return found
