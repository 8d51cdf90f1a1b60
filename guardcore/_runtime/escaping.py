"""Whether an error would escape: leave the program, a thread, a task, a scope or a declared boundary."""

from __future__ import annotations

import builtins
import contextlib
import types
from collections.abc import Callable

from ..taint.bytecode import catching, listing, memory, peek
from ..taint.bytecode.catching import Raised
from ..taint.bytecode.listing import Op

#: What leaves the code that one of these runs has left a thread, a task or a process.
_RUNNERS = {
    ("threading", "Thread._bootstrap_inner"),
    ("asyncio.events", "Handle._run"),
    ("concurrent.futures.thread", "_WorkItem.run"),
    ("concurrent.futures.process", "_process_worker"),
    ("multiprocessing.process", "BaseProcess._bootstrap"),
    ("multiprocessing.pool", "worker"),
    ("guardcore._runtime.launcher", "Launch.run"),
}
_UNWINDING = (contextlib.ExitStack.__exit__.__code__, contextlib.AsyncExitStack.__aexit__.__code__)


def escapes(
    frame: types.FrameType, error: Exception, scope: object, is_boundary: Callable[[types.FrameType], bool]
) -> bool:
    errors: set[Raised] = {type(error)}
    # Every frame on an error's way asks again, so in deep recursion a place that has no say must cost next to nothing.
    idle: set[tuple[int, int]] = set()
    while True:
        caller, place = frame.f_back, (id(frame.f_code), frame.f_lasti)
        if place not in idle:
            passed = _passing(frame, errors, scope)
            if not passed:
                return passed is not None
            is_signal = _may_be_signal(frame.f_code.co_name, passed)
            if is_signal and _native_code_catches(frame, caller, passed):
                return False
            if is_boundary(frame):
                return True
            if passed != errors:
                errors, idle = passed, set()
            elif not is_signal and not catching.has_handlers(frame):
                idle.add(place)
        if caller is None or (
            caller.f_code is not frame.f_code
            and (caller.f_globals.get("__name__"), caller.f_code.co_qualname) in _RUNNERS
        ):
            return True
        frame = caller


def _passing(frame: types.FrameType, errors: set[Raised], scope: object) -> set[Raised] | None:
    """An exit stack catches what a callback raises only to hand it to the remaining ones, and then raises it again."""
    if frame.f_globals is not vars(contextlib) or frame.f_code not in _UNWINDING:
        return catching.passing(frame, errors, until=scope)
    return None if catching.can_swallow((memory.function_of(frame), memory.slot(frame, 0)), errors) else errors


def _may_be_signal(function: str, errors: set[Raised]) -> bool:
    """The interpreter's protocols use some errors as signals, in handlers that no frame shows."""
    signals = (StopIteration, StopAsyncIteration, AttributeError)
    return function.startswith("__") or any(each is not None and issubclass(each, signals) for each in errors)


#: They run Python code only through an iterator, which a `StopIteration` ends.
_CONSUMERS = (list, tuple, set, frozenset, dict, sum, any, all)


def _native_code_catches(frame: types.FrameType, caller: types.FrameType | None, errors: set[Raised]) -> bool:
    def may_be(*classes: type[BaseException]) -> bool:
        return any(each is not None and issubclass(each, classes) for each in errors)

    name = frame.f_code.co_name
    if name == "__del__":
        return True
    if caller is None:
        return False
    op = listing.of(caller.f_code).at[max(caller.f_lasti, 0)]
    callee = _callee(caller, op)
    if callee is memory.function_of(frame):
        return False
    if may_be(StopIteration, StopAsyncIteration) and not frame.f_code.co_flags & 0x20:
        if name == "__anext__" or (name == "__next__" and (callee is not builtins.next or op.arg > 1)):
            return True
        if op.kind in ("advance", "unpack", "extend") or any(callee is each for each in _CONSUMERS):
            return True
    if may_be(AttributeError):
        if callee is builtins.hasattr or (callee is builtins.getattr and op.arg != 2):
            return True
        if (
            name in ("__getattr__", "__getattribute__")
            and op.kind != "load_attribute"
            and callee is not builtins.getattr
        ):
            return True
        if name != "__getattr__" and (op.kind == "load_attribute" or callee is builtins.getattr):
            owners = memory.slots(frame, 0, min(frame.f_code.co_argcount, 2))
            return any(peek.class_attribute(type(each), "__getattr__") is not peek.ABSENT for each in owners)
    if name in ("__getitem__", "__missing__") and may_be(LookupError):
        return op.kind != "load_item" and (may_be(IndexError) or op.kind == "load_name")
    return name in ("__len__", "__length_hint__") and may_be(TypeError) and callee is not builtins.len


def _callee(frame: types.FrameType, op: Op) -> object:
    """Of a call in progress. Its arguments may have been moved, but this slot stays valid."""
    if op.kind != "call":
        return None
    found = memory.slot(frame, op.depth - op.pops)
    return memory.slot(frame, op.depth - op.pops + 1) if found is memory.NULL else found
