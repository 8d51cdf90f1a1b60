"""Frames whose start the monitor has not seen, because it was not yet awake or was at rest."""

from __future__ import annotations

import _thread
import queue
import types
from typing import TYPE_CHECKING

from ..bytecode import memory, peek
from ..bytecode.listing import Op
from . import callees, calls, judging, steps
from .callees import Call
from .labels import first
from .shadow import Context, Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_KEEP_OPERANDS = ("advance", "extend", "unpack", "contains", "operate", "load_item", "store_item", "delete_item")
#: The interpreter may have moved the operands into the frames of these.
_TAKE_OPERANDS = ("__getitem__", "__del__")
_WAITED_FOR = (queue.SimpleQueue, _thread.LockType)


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
    is_direct = caller and caller.frame is shadow.frame.f_back and not memory.has_taken_operands(shadow.frame)
    if caller and is_direct and not caller.pending and caller.op.kind.startswith("call"):
        made = _callee_of(monitor, caller)  # the sink may be a class or a partial, whose work this frame does
        if (made.wrappers or made.function is not function) and (names := monitor.protected.declared(made)):
            shadow.context = judging.enter(monitor, caller, made, names)[0]
            return
    if type(function) is types.FunctionType:
        calls.judge_frame(monitor, shadow, caller)


def catch_up(monitor: Monitor, caller: Shadow, callee: types.FrameType) -> None:
    """Native code has called back, in an instruction that began unseen. Its rule runs now, on clean operands."""
    op, unseen = caller.op, caller.pending
    assert unseen
    unseen.is_unseen, unseen.gives = False, "exact"  # unless a rule takes its place, it gives what the callee does
    if caller.role != "traced" or callee.f_code.co_name in _TAKE_OPERANDS:
        return
    monitor.working_in(caller)
    caller.labels[op.depth - op.pops : op.depth] = [None] * op.pops
    if op.kind in _KEEP_OPERANDS:
        steps.RULES[op.kind](monitor, caller, op)
    elif op.kind in ("call", "call_spread") and not memory.has_taken_operands(callee):
        made = _callee_of(monitor, caller)
        is_class = peek.is_a(made.function, type)
        if type(made.function) is types.FunctionType or (is_class and callees.constructors(made.function)):
            if any(type(each) is callees.CACHED for each in made.wrappers):
                calls.invoke(monitor, caller, unseen, Call(made.wrappers[0], None, [], {}))
        elif made.name in ("builtins.exec", "builtins.eval"):
            return  # it had its code before there was healed state, and that code is traced
        elif op.kind == "call" or _is_still_packed(caller, callee):
            steps.RULES[op.kind](monitor, caller, op)
        else:
            unseen.is_blind = True


def _callee_of(monitor: Monitor, caller: Shadow) -> Call:
    """The callee's slot stays valid. The others do only while native code has them."""
    start = caller.op.depth - caller.op.pops
    callee = memory.slot(caller.frame, start)
    made = Call(memory.slot(caller.frame, start + 1) if callee is memory.NULL else callee, None, [], {})
    made.unwrap(monitor.marks)
    return made


def _is_still_packed(caller: Shadow, callee: types.FrameType) -> bool:
    """What `*` is given is dropped once a tuple has been made of it."""
    slot = caller.op.depth - caller.op.pops + 2
    address = memory.addresses(caller.frame, slot + 1)[slot][0]
    is_being_read = callee.f_code.co_flags & peek.SUSPENDS and address == id(memory.generator_of(callee))
    return bool(is_being_read) or memory.holds_tuple(caller.frame, slot)


def label_result(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    """Another thread may have been waiting in native code, for a value that has been healed since."""
    before = shadow.code.ops[op.index - 1]
    if monitor.threaded and before.next is op and before.kind in ("call", "call_spread", "advance"):
        sent = (mark.any() for mark in list(monitor.marks.table.values()) if peek.is_a(mark.thing, _WAITED_FOR))
        shadow.labels[op.depth - 1] = first(sent) or monitor.outside.any_file or first(monitor.outside.files.values())
