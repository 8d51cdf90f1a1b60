"""Labelling an instruction's result, at the next event of its frame."""

from __future__ import annotations

import inspect
import sys
from typing import TYPE_CHECKING

from ..bytecode import memory, opcodes, peek
from ..bytecode.listing import Op
from . import atoms, concurrency_models, control, ghost, hooks, judging, lifetimes, marks, operations, pools
from .labels import Label, any_of, first
from .others import merged
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor


def finish(monitor: Monitor, shadow: Shadow, pending: Pending, following: Op) -> None:
    """The instruction has ended well, and `following` is about to run."""
    op, labels = pending.op, shadow.labels
    if pending.labelled and op.kind != "branch":
        if op.pushes and (op.kind != "store_local"):
            labels[op.depth - op.pops + op.pushes - 1] = labels[op.depth - op.pops + op.pushes - 1] or pending.fed
        return
    if op.kind == "branch":
        if label := pending.given or pending.fed:
            if following.depth == op.depth:  # it has kept its operand
                labels[op.depth - 1] = labels[op.depth - 1] or label
            ways, taken = (op.next, op.target), _way_taken(op, following)
            control.branch(monitor, shadow, op, ways, taken, label, waiting=pending.values)
        operations.operated(monitor, shadow, pending, following)
        return
    if fed := pending.fed or pending.pace:
        hooks.could_run(monitor, shadow, pending, fed)
        if monitor.watches_lives and not pending.call:
            lifetimes.handled(monitor, shadow, [each for source in pending.sources for each in source.parts], fed)
        if pending.callbacks and pending.paced:
            pending.control = pending.control or fed  # it has decided how often they ran
            monitor.judge_handed(shadow, pending, fed)
    if op.kind in ("advance", "send"):
        _advanced(monitor, shadow, pending, following)
    elif op.kind == "unpack":
        _unpacked(monitor, shadow, pending)
    elif op.kind == "yield":
        labels[following.depth - 1] = pending.given or pending.fed
    elif op.pushes:
        _result(monitor, shadow, pending)
    elif pending.finish:
        pending.finish(None)
    for source in pending.sources:
        if pending.fed and source.filters:  # what Python code told it has decided how far it went
            source.stopped(pending.fed)
        elif pending.stops_early:
            source.advanced(pending.fed)
    if pending.fed and pending.sources and op.kind != "advance" and pending.goes_by_answers:
        ghost.go_on(
            monitor, shadow, pending.fed, [each for source in pending.sources for each in source.advancing()], []
        )
    elif pending.sources and op.kind not in ("advance", "send"):
        _spare_generators(monitor, shadow, pending)
    operations.operated(monitor, shadow, pending, following)


def _spare_generators(monitor: Monitor, shadow: Shadow, pending: Pending) -> None:
    """One that native code has left unfinished, and perhaps never resumed, could have been advanced further."""
    for source in pending.sources:
        deciding = source.extent or (pending.given if pending.stops_early else None)
        if deciding and (waiting := [each for each in source.iterators if peek.frame_of(each)]):
            ghost.go_on(monitor, shadow, deciding, waiting, [])


def _way_taken(op: Op, following: Op) -> Op | None:
    way = op.next
    while way and way is not following and way.kind == "nop":  # not every instruction makes an event
        way = way.next
    return op.next if way is following else op.target


def _result(monitor: Monitor, shadow: Shadow, pending: Pending) -> None:
    op, labels = pending.op, shadow.labels
    start = op.depth - op.pops
    end = start + op.pushes
    slot = end - 1
    if op.pushes_null:  # a method lies below its `self`, any other callee beside an empty slot
        slot = start if opcodes.CALLEE_FIRST or memory.slot(shadow.frame, start) is not memory.NULL else end - 1
    result = memory.slot(shadow.frame, slot) if pending.finish or shadow.role == "heal" else None
    if shadow.role == "heal":
        judging.heal_reaches(monitor, shadow, result)
    label = pending.finish(result) if pending.finish else any_of(pending.given, pending.fed)
    del result
    if label and op.kind in pools.WIDE and pending.gives != "exact":
        label = _widened(monitor, shadow, pending, slot, label)
    if label and pending.fed and pending.last_returned == id(memory.slot(shadow.frame, slot)):
        label = label.joined(pending.fed)
    if op.pushes > 1:
        labels[start:end] = [pending.labels[-1] if pending.labels else None] * op.pushes
    labels[slot] = label


def _widened(monitor: Monitor, shadow: Shadow, pending: Pending, slot: int, label: Label | None) -> Label | None:
    result = memory.slot(shadow.frame, slot)
    is_plain = marks.is_scalar(result) and result is not None
    if not label or (is_plain and pending.gives == "new"):
        return label and label.among(None)
    # Beside the stack, its mark may hold it, and an iterator that has made a pair.
    is_pair = type(result) is tuple and any(each.pairs for each in pending.sources)
    fresh: list[object] = []
    is_new = sys.getrefcount(result) <= sys.getrefcount(fresh) + 1 + bool(monitor.marks.of(result)) + is_pair
    return pools.widened(monitor.marks, pending, label, result, is_new=is_new)


def _advanced(monitor: Monitor, shadow: Shadow, pending: Pending, following: Op) -> None:
    op, source = pending.op, pending.sources[0] if pending.sources else None
    taken = _way_taken(op, following)
    extent = source.extent if source else pending.given
    if op.kind == "send":
        outcomes = (concurrency_models.outcome(monitor, each) for each in (source.futures if source else ()))
        ended = first(outcomes) if taken is op.target else None
        top = following.depth - 1
        own = source.label_of(memory.slot(shadow.frame, top)) if source and taken is op.next else None
        label = any_of(pending.fed or extent or ended, own)
        shadow.labels[top] = _widened(monitor, shadow, pending, top, label) if extent else label
        loop, deciding = shadow.code.loop_of(op), pending.paced or extent
        pace = deciding if shadow.frame.f_code.co_flags & inspect.CO_GENERATOR else None  # `yield from`
        if pace:
            control.paced(monitor, shadow, pace)
            shadow.could_give = merged(shadow.could_give, pools.of(monitor.marks, pending))
        if loop and deciding and taken is op.target:
            slots = memory.slots(shadow.frame, 0, loop.depth)
            control.branch(monitor, shadow, loop, (loop.next, loop.target), loop.next, deciding, slots=slots)
        if pace and control.may_be_left(monitor, shadow):
            control.branch(monitor, shadow, op, (op.next, op.target), taken, pace, waiting=pending.values[:1])
        return
    deciding = extent or pending.pace or (pending.fed if source is None or source.filters else None)
    if deciding and source and source.filters and pending.returned:
        monitor.marks.add_former(source.iterable, pending.returned())
    if taken is op.next:
        value = memory.slot(shadow.frame, op.depth)
        own = source.label_of(value) if source else None
        if deciding:  # the walk of the loop stands for the other elements
            own = (own or deciding).among(None)
        shadow.labels[op.depth] = any_of(pending.fed, own)
    if deciding:
        # An iterator that has ended no longer leads to what it read from.
        waiting = [*source.collections, *source.iterators] if source else []
        if source and (source.filters or pending.pace):  # it may have passed some over, also in an earlier round
            passed = pools.of(monitor.marks, pending) if source.filters else pending.pace and pending.pace.others
            waiting.append(pools.as_list(monitor.marks, passed or None))
        control.branch(
            monitor,
            shadow,
            op,
            (op.next, op.target),
            taken,
            deciding,
            waiting=[atoms.OneOf((*pending.values[:1], *waiting))],
        )


def _unpacked(monitor: Monitor, shadow: Shadow, pending: Pending) -> None:
    op = pending.op
    start, rest = op.depth - 1, op.arg & 255 if op.name == "UNPACK_EX" else -1
    parts = memory.slots(shadow.frame, start, start + op.pushes)[::-1]
    whole = pending.given or pending.fed or pending.pace
    pool = pools.of(monitor.marks, pending) if whole else None
    if whole and pool and rest >= 0:
        monitor.marks.could_hold(parts[rest], pool, whole)
    for index, part in enumerate(parts):
        label = whole and whole.among(pool if index != rest else None)
        for source in pending.sources if not whole else ():
            if index == rest:
                source.fill(part)
            elif type(pending.values[0]) is tuple and rest < 0:
                label = monitor.marks.element(pending.values[0], part, index)
            else:
                label = source.label_of(part)
        shadow.labels[start + op.pushes - 1 - index] = label
