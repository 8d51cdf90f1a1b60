"""A frame returns, yields or unwinds: from its result to the instruction that waits for it."""

from __future__ import annotations

import inspect
import threading
import types
from typing import TYPE_CHECKING, Any

from ..bytecode import listing, memory, peek
from . import concurrency_models, failures, frame_locals, ghost, iterators, judging, marks, operations, rivals
from .callees import Call
from .labels import Label, any_of
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: What native code asks of a key or an index.
_ASKED = ("__index__", "__hash__", "__eq__", "__lt__", "__gt__")


def left(monitor: Monitor, frame: types.FrameType, how: str, value: object) -> None:
    shadow = monitor.shadows.pop(frame, None)
    if shadow is None:
        return
    monitor.working_in(shadow)
    instead = failures.unwound(monitor, shadow) if how == "unwind" else None
    if monitor.overdue.codes:
        monitor.overdue.ended(frame)
    own, code = shadow.pending, frame.f_code
    result = shadow.result if how != "unwind" else None
    if how == "return" and code.co_flags & inspect.CO_COROUTINE and shadow.touched and not result:
        outer = monitor.caller_of(frame)[0]
        if outer and outer.role == "plumbing" and concurrency_models.asks_for_errors(monitor):
            result = shadow.touched.among(None).joined(rivals.take(shadow, None))
    frame_locals.left(monitor, shadow, how)
    if shadow.role == "summary" and own:
        result = shadow.touched = own.given or own.fed or own.pace
    elif code.co_name in ("__init__", "__del__"):
        result = None
    elif how == "unwind":  # native code may end the error, and give something else instead
        result = any_of(shadow.failure.label.also(shadow.could_give) if shadow.failure else None, instead)
    elif how == "return" and code.co_flags & peek.SUSPENDS and (result or shadow.born or shadow.pace):
        monitor.keep_outcome(memory.generator_of(frame), result or shadow.born, shadow.pace or shadow.born)
    if how == "unwind" and code.co_flags & peek.SUSPENDS and (ended := result or shadow.born or shadow.pace):
        monitor.keep_outcome(memory.generator_of(frame), ended, ended)
    pace = shadow.pace or (shadow.born if not code.co_flags & inspect.CO_COROUTINE else None)
    pace = pace and pace.also(shadow.could_give)
    if how == "yield" and not shadow.is_clean() and shadow.role != "summary":
        monitor.shadows[frame] = shadow
    result = result or (shadow.born if how != "unwind" else None)
    for active in shadow.regions if how != "yield" else ():
        active.is_open[0] = False
    if how == "yield" and result and shadow.born and not marks.is_scalar(value):
        shadow.could_yield([value])
        result = result.also(shadow.could_give)
    if code is threading.Event.wait.__code__ and how == "return":  # it looked at the flag before it waited
        result = result or monitor.marks.attribute(memory.slot(frame, 0), "_flag")
    outer, waiting = monitor.caller_of(frame)
    if outer and waiting and _reads_on(waiting, code, how) and iterators.is_native_iterator(value):
        result, pace = _handed_over(monitor, outer, waiting, value, result, pace)
    if outer and waiting and not waiting.call:
        monitor.working_in(outer)
        is_plain_round = waiting.op.kind == "advance" and not any(source.filters for source in waiting.sources)
        if not is_plain_round and how != "unwind" and not marks.is_scalar(value):
            waiting.could_get([value])
        waiting.last_returned = id(value) if how != "unwind" else 0
        if waiting.inspects and how != "unwind":
            result = result or waiting.inspects([value])
        if code.co_name in ("__next__", "__anext__") or (
            code.co_name == "__getitem__" and waiting.op.kind != "load_item"
        ):
            pace = pace or (shadow.touched if code.co_name == "__getitem__" else shadow.guarded)
            pace = (pace or result).joined(result) if result and how == "unwind" else pace  # what it would have given
        if result and how == "unwind" and any(source.callables for source in waiting.sources):
            pace = pace or result  # a `StopIteration` from a callback ends the iterator quietly
            for source in waiting.sources:
                source.stopped(result.among(None))
    if waiting and how == "return" and shadow.result and operations.checks_result(waiting, code):
        waiting.risk = waiting.risk or shadow.result.among(None)
    if shadow.touched and shadow.role != "plumbing":
        monitor.handing.count += 1
    in_class = not code.co_flags & inspect.CO_OPTIMIZED and monitor.marks.of(memory.namespace_of(frame))
    if result or pace or shadow.touched or in_class:
        _feed(monitor, frame, result, pace, shadow.touched, [memory.namespace_of(frame)] if in_class else [])
    shadow.pending = shadow.failure = shadow.touched = None
    held, shadow = [own and own.release(), shadow], None
    monitor.working_in(None)
    monitor.asides.drop(held)


def _reads_on(waiting: Pending, code: types.CodeType, how: str) -> bool:
    """The instruction would take the elements of an iterator that this code gives it."""
    if how != "return":
        return how == "yield" and any(source.filters for source in waiting.sources)
    return bool(waiting.sources) or (code.co_name == "__iter__" and waiting.native not in ("", "builtins.iter"))


def _handed_over(
    monitor: Monitor, outer: Shadow, waiting: Pending, iterator: Any, result: Label | None, pace: Label | None
) -> tuple[Label | None, Label | None]:
    """An `__iter__` has given it to native code, which takes its elements with no further event."""
    monitor.working_in(outer)
    source = iterators.Source(monitor, iterator, result)
    source.advanced(outer.step(outer.writes or waiting.control, "it decides how far this is advanced"))
    waiting.sources.append(source)
    held = (mark.any() for each in source.collections if (mark := monitor.marks.of(each)))
    given = any_of(result, source.extent, *held)
    if source.callables:
        waiting.values.append(iterator)
        waiting.control = waiting.control or source.extent
        monitor.hand_callables(outer, waiting, source.callables)
        monitor.judge_handed(outer, waiting, given)
    return given, pace or source.extent


def _feed(
    monitor: Monitor,
    frame: types.FrameType,
    result: Label | None,
    pace: Label | None,
    touched: Label | None,
    namespace: list[Any],
) -> None:
    caller, pending = monitor.caller_of(frame)
    if caller is None or pending is None:
        return
    if caller.role == "plumbing" and frame.f_code.co_flags & inspect.CO_COROUTINE and pending.op.kind != "send":
        return  # a task keeps the result of its coroutine
    monitor.working_in(caller)
    if (given := result or pace) and any(not each.is_handed for each in caller.context.watches):
        monitor.note_read(None, given)  # a generator may have had it in a variable
    pending.fed, pending.pace = any_of(pending.fed, result), any_of(pending.pace, pace)
    for source in pending.sources if pending.op.kind != "advance" else ():
        if not source.extent and (grown := monitor.marks.extents(source.collections)):  # while it is being read
            source.extent, pending.pace, pending.control = grown, pending.pace or grown, pending.control or grown
    pending.touched = pending.touched or touched
    pending.risk = pending.risk or operations.in_slots(monitor.marks, namespace)
    pending.control = pending.control or (result if result and pending.goes_by_answers else None)
    pending.values += namespace if pending.op.kind in ("call", "call_spread") else []
    if result and pending.call and frame.f_code.co_name == "__new__":  # it decides which `__init__` runs, if any
        pending.control = pending.control or result
        ghost.call_instead(monitor, caller, Call(None, result, pending.call.arguments, {}), [pending.call.function])
    if result and pending.changes and frame.f_code.co_flags & inspect.CO_GENERATOR:
        for each in _named_in(frame, pending.changes):  # it may read them before the instruction has ended
            monitor.mutate(each, result.among(None))
    for each in pending.changes if result and frame.f_code.co_name in _ASKED else ():
        monitor.mutate(
            each, caller.step(result.among(None), "it decides where a container is changed") if result else None
        )
    if result or pace:
        for sink in pending.sinks:
            judging.judge(monitor, caller, sink, result or pace)
        if pending.handed:
            monitor.judge_handed(caller, pending, result or pace)
        if pending.is_blind:
            judging.stop(
                caller, "lost-sight", "native code gets healed state, and its call was not seen", result or pace
            )


def _named_in(frame: types.FrameType, things: list[Any]) -> list[Any]:
    """Those that are its variables, or attributes of them that it spells."""
    names, own = frame.f_code.co_names, memory.slots(frame, 0, len(listing.of(frame.f_code).variables))
    held = [peek.cell_content(each) if type(each) is types.CellType else each for each in own]
    held += [dict.get(frame.f_globals, name) for name in names]
    held += [dict.get(fields, name) for fields in filter(None, map(peek.own_dict, held)) for name in names]
    return [each for each in things if any(each is other for other in held)]
