"""Frames whose start the monitor has not seen, because it was not yet awake or was at rest."""

from __future__ import annotations

import queue
import types
from typing import TYPE_CHECKING

from ..bytecode import memory, peek
from ..bytecode.listing import Op
from . import calls, judging
from .callees import Call
from .labels import first
from .shadow import Context, Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor


def adopt(monitor: Monitor, frame: types.FrameType) -> Shadow:
    """After a rest it may be inside a sink, which only its callers show. So they get their shadows first."""
    has_rested = any(monitor.rest.counts.values())
    unseen, outer = [frame], frame.f_back if has_rested else None
    while outer and outer not in monitor.shadows:
        unseen += [outer] * (monitor.protected.role(outer.f_code, outer.f_globals) != "guard")
        outer = outer.f_back
    caller = monitor.shadows.get(outer) if outer else None
    for each in reversed(unseen):
        shadow = monitor.shadows[each] = monitor.new_shadow(each, caller.context if caller else Context())
        shadow.depth = caller.depth + 1 if caller else monitor.asides.depth_of(each)
        if shadow.role == "summary":
            shadow.pending = Pending(shadow.op, [], [])
        if has_rested:
            _enter_again(monitor, shadow, caller)
        for slot, label in monitor.rest.kept.pop(each, {}).items():
            shadow.labels[slot] = label
        caller = shadow
    return monitor.shadows[frame]


def _enter_again(monitor: Monitor, shadow: Shadow, caller: Shadow | None) -> None:
    function = memory.function_of(shadow.frame)
    if caller and caller.frame is shadow.frame.f_back and not caller.pending and caller.op.kind.startswith("call"):
        # The sink may be a class or a partial, whose work this frame does. The callee's slot stays valid.
        start = caller.op.depth - caller.op.pops
        callee = memory.slot(caller.frame, start)
        made = Call(memory.slot(caller.frame, start + 1) if callee is memory.NULL else callee, None, [], {})
        made.unwrap(monitor.marks)
        if (made.wrappers or made.function is not function) and (names := monitor.protected.declared(made)):
            shadow.context = judging.enter(monitor, caller, made, names)[0]
            return
    if type(function) is types.FunctionType:
        calls.judge_frame(monitor, shadow, caller)


def label_result(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    """Another thread may have been waiting in native code, for a value that has been healed since."""
    before = shadow.code.ops[op.index - 1]
    if monitor.threaded and before.next is op and before.kind in ("call", "call_spread", "advance"):
        sent = (mark.any() for mark in list(monitor.marks.table.values()) if peek.is_a(mark.thing, queue.SimpleQueue))
        shadow.labels[op.depth - 1] = first(sent) or monitor.outside.any_file or first(monitor.outside.files.values())
