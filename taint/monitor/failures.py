"""Errors that healed state causes: their labels, the code that they skip, and the handlers that they reach."""

from __future__ import annotations

import sys
import traceback
from typing import TYPE_CHECKING, Any

from ..bytecode import memory, peek, regions
from ..bytecode.listing import Handler, Op
from . import atoms, control, ghost, operations, pools, rivals, specials, unlike
from .labels import Label, any_of
from .others import merged
from .shadow import Failure, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_CAUSE, _UNDER, _INSTEAD = "<cause>", "<control>", "<instead>"


def label_of(monitor: Monitor, error: object) -> Label | None:
    mark = monitor.marks.of(error)
    known = mark.attributes if mark else {}
    return any_of(known.get(_CAUSE) or known.get(_UNDER), known.get(_INSTEAD))


def of_current_error(monitor: Monitor, shadow: Shadow) -> Label | None:
    """Cleanup runs whichever way a branch has gone, but it can ask whether an error is under way."""
    running = filter(None, (monitor.shadows.get(frame) for frame, _ in traceback.walk_stack(shadow.frame)))
    cleaning = (active.label for each in running for active in each.regions if each.op in active.region.free)
    return any_of(label_of(monitor, sys.exception()), *cleaning)


def raised(monitor: Monitor, shadow: Shadow, error: BaseException) -> None:
    op, pending, mark = shadow.op, shadow.pending, monitor.marks.of(error)
    known = mark.attributes if mark else {}
    if pending and op.kind == "send" and peek.is_a(error, StopIteration):  # `yield from` gives what it holds
        pending.fed = any_of(pending.fed, _in_a_stop(monitor, error))
    cause = known.get(_CAUSE) or (
        pending and (pending.given or pending.pace or (pending.fed if not pending.call else None))
    )
    if pending and pending.call and type(error) is TypeError:  # the arguments may not have fitted
        cause = cause or pending.call.spread
    instead = unlike.could_work(monitor, shadow, pending) if pending else None
    if op.kind == "load_local" and type(error) is UnboundLocalError:  # the label lists what it could have held
        instead = shadow.labels[op.slots[-1]] or instead
    cause = cause or instead or operations.cause_of(shadow, error)
    cause = cause or shadow.own or (None if shadow.base else known.get(_UNDER))
    could_work = bool(cause)
    if not cause and pending and shadow.role != "plumbing" and not rivals.is_in_pool(shadow):
        # Another error could have come first.
        is_tried = (pending.touched or shadow.handed) and control.catcher_of(shadow, op)
        cause = operations.in_callee(monitor, shadow, pending) if is_tried else None
    shadow.failure = None
    _note_rivals(monitor, shadow, error, cause)
    if pending and (cut := cause or pending.fed or pending.pace):
        operations.cut_short(monitor, pending, cut)
        if op.kind not in ("advance", "send") and not pending.takes_one:  # it would have read on
            unread = [each for source in pending.sources for each in source.advancing()]
            ghost.go_on(monitor, shadow, cut, unread, []) if unread else None
    if not cause:
        if shadow.base:
            monitor.marks.make(error).attributes[_UNDER] = shadow.base
        return
    label = known.get(_CAUSE) or shadow.step(cause.among(None), "it decides that an error is raised")
    assert label
    pool = pools.of(monitor.marks, pending) if pending and op.kind != "raise" else None
    if not known.get(_CAUSE):  # it may hold what the operation had
        monitor.marks.add_candidates(error, pool)
    monitor.marks.add_candidates(error, shadow.own.others if shadow.own and op.kind == "raise" else None)
    monitor.marks.make(error).attributes[_CAUSE] = label
    shadow.touched = shadow.touched or label
    if pending and op.kind in ("advance", "send") and type(error) is StopIteration:
        pending.pace = pending.pace or label
    if pending and op.kind == "load_attribute" and pending.fed:  # after another error, the fallback would have run
        fallbacks = specials.of(pending.values[0], "__getattr__") if pending.values else []
        ghost.go_on(monitor, shadow, label, [], fallbacks) if fallbacks else None
    kept = op.depth - op.pops if op.kind != "yield" else op.depth - 1
    could_give = merged(pool, instead.others if instead else None)
    shadow.failure = Failure(op, label, memory.slots(shadow.frame, 0, kept), could_give)
    shadow.failure.could_work, shadow.failure.joins = could_work, _joins_left(shadow)
    shadow.failure.labels = {slot: shadow.labels[slot] for slot in range(len(shadow.code.variables), kept)}


def _joins_left(shadow: Shadow) -> tuple[Op, ...]:
    """Where the open branches would have joined, unless the instruction leads there when it works."""
    op, open_ = shadow.op, (each.region for each in shadow.regions if each.strong)
    joins = dict.fromkeys(each.join for each in open_ if each.join and op in each.ops and op not in each.free)
    ahead = regions.graph_of(shadow.code).region(op, (op.next, None)).ops if op.next and joins else ()
    return tuple(each for each in joins if each not in ahead)


def _in_a_stop(monitor: Monitor, error: BaseException) -> Label | None:
    """The label of the reference alone. What its value holds has labels of its own."""
    label = any_of(monitor.marks.attribute(error, "value"), monitor.marks.extent(error))
    return label and label.also(pools.within(monitor.marks, [error], []))


def _note_rivals(monitor: Monitor, shadow: Shadow, error: BaseException, cause: Label | None) -> None:
    """The error that it was raised in handling could have been another. So could it, if a scheduler keeps it."""
    is_own = shadow.op.kind == "raise" and shadow.op.pops > 0 and shadow.role == "traced"
    label = of_current_error(monitor, shadow) if is_own else label_of(monitor, peek.native_field(error, "__context__"))
    if label and (is_own or label.others):
        monitor.marks.make(error).attributes["__context__"] = label
    is_open = (cause or shadow.touched or shadow.rivals) and rivals.ends_a_task(monitor, shadow)
    shadow.leaving = monitor.marks.make(error) if is_open else None


def _had_it_worked(monitor: Monitor, failure: Failure) -> list[Any]:
    """The frame's slots, with what the operation could have given."""
    found = failure.could_give() if failure.could_give else []
    result = atoms.OneOf((*found, pools.as_list(monitor.marks, failure.could_give)) if found else ())
    slots = list(failure.slots)
    for slot, label in failure.labels.items():
        if label and label.others and slots[slot] is not memory.NULL:
            slots[slot] = atoms.OneOf((slots[slot], *label.alternatives(slots[slot])))
    return [*slots, *[result] * failure.op.pushes]


def enter_handler(monitor: Monitor, shadow: Shadow, handler: Handler) -> None:
    error = memory.slot(shadow.frame, handler.entry_depth - 1)
    count = handler.entry_depth - handler.depth
    shadow.labels[handler.depth : handler.entry_depth] = [*[None] * (count - 1), label_of(monitor, error)]
    _walk_past(monitor, shadow, handler, error)
    if (instead := rivals.take(shadow, handler)) and (shadow.weak or label_of(monitor, error)):
        known = monitor.marks.make(error).attributes
        known[_INSTEAD] = instead.joined(known.get(_INSTEAD))
        shadow.labels[handler.entry_depth - 1] = label_of(monitor, error)


def _walk_past(monitor: Monitor, shadow: Shadow, handler: Handler, error: object) -> None:
    """The code that the error has skipped, if healed state has caused it."""
    failure = shadow.failure
    if failure and handler.op.name == "END_ASYNC_FOR" and peek.is_a(error, StopAsyncIteration):
        loop = next(each for each in shadow.code.ops if each.is_loop and each.target is handler.op)
        shadow.failure, slots = None, failure.slots[: loop.depth]
        slots[-1] = atoms.OneOf((slots[-1], pools.as_list(monitor.marks, failure.could_give)))
        control.branch(monitor, shadow, loop, (loop.next, loop.target), loop.target, failure.label, slots=slots)
        return
    if failure is None or handler.kind in ("pause", "cleanup") or failure.entered:
        return
    failure.entered = True
    op = failure.op
    catcher = control.catcher_of(shadow, op, failure.slots)
    way = catcher.op if catcher else None
    if op.next:
        slots, ruled_out = _had_it_worked(monitor, failure), None if failure.could_work else op.next
        control.branch(monitor, shadow, op, (op.next, way), way, failure.label, slots=slots, ruled_out=ruled_out)
    # If the rest would have raised too, the paths meet at the handler, but with different errors.
    if (way or not op.next) and not any(each.strong and way in each.region.ops for each in shadow.regions):
        control.branch(monitor, shadow, op, (None, way), way, failure.label, slots=_had_it_worked(monitor, failure))
    if catcher and catcher is not handler and shadow.regions:  # cleanup comes first; the region waits for it
        waiting = (each for each in op.handlers() if each.kind != "pause")
        passed = [
            each
            for entry in waiting
            for each in (entry.op, *shadow.code.body(entry))
            if each not in shadow.regions[-1].region.ops
        ]
        shadow.regions[-1].region.free |= frozenset(passed)


def unwound(monitor: Monitor, shadow: Shadow) -> Label | None:
    """The error leaves the frame, so all the rest of the function is skipped. Gives the label of a task's error."""
    if failure := shadow.failure:
        for start in filter(None, (failure.op.next, *failure.joins)):
            slots = _had_it_worked(monitor, failure)
            control.branch(monitor, shadow, failure.op, (start, None), None, failure.label, slots=slots)
    instead = rivals.take(shadow, None) or (shadow.touched and shadow.touched.among(None))
    if not instead or not shadow.leaving:
        return None
    shadow.leaving.attributes[_INSTEAD] = instead
    return instead
