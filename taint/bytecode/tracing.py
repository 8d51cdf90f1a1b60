"""Instruction events from every thread: `sys.monitoring`, or `sys.settrace` on Python 3.11."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from . import memory, opcodes
from .listing import Unsupported

Frame = types.FrameType
NOT_AGAIN = getattr(vars(sys).get("monitoring"), "DISABLE", None)


class Listener(Protocol):
    def entered(self, frame: Frame) -> None:
        """The frame starts, or a generator's goes on."""

    def step(self, frame: Frame, offset: int) -> object:
        """The instruction is about to run. With `NOT_AGAIN`, it makes no more events until the source resumes."""

    def raised(self, frame: Frame, error: BaseException) -> None:
        """An error comes up in the frame, or arrives from a callee."""

    def left(self, frame: Frame, how: str, value: object) -> None:
        """`how` is "return", "yield" or "unwind"."""

    def lost(self, why: str) -> None:
        """Events are about to stop for the rest of the current frame. Raises to prevent that."""


class _Audit:
    """Audit events come by the thousand, one for each `id()`. The hook is `getattr` on this, so that only an event
    that someone listens to runs Python code."""

    hook: object = None


def listen(event: str, action: Callable[[], None] | None) -> None:
    """With no action, stop listening. The hook itself cannot be taken out again."""
    if _Audit.hook is None:
        _Audit.hook = hook = functools.partial(getattr, _Audit())
        sys.addaudithook(hook)
    setattr(_Audit, event, property(lambda _: action()) if action else None)


def is_own_hook(thing: object) -> bool:
    return thing is _Audit.hook


class _Source:
    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.on = False

    def start(self) -> None:
        self.on = True

    def stop(self) -> None:
        self.on = False

    def suspend(self, *, listening: bool) -> None:
        """No more events, or only those of instructions and of unwinding."""
        raise NotImplementedError

    def resume(self) -> None:
        raise NotImplementedError

    def is_alone(self) -> bool:
        """No other tool traces. Switching an instruction off could lose the next event of either."""
        return False

    def is_named_by(self, tool: object) -> bool:
        """It is the one that a function of `sys.monitoring` acts on."""
        return tool == getattr(self, "tool", -1)

    def before_raising(self, frame: Frame) -> None:
        """The listener is about to raise an error into the program."""


class _Monitoring(_Source):
    def start(self) -> None:
        api: Any = vars(sys)["monitoring"]
        self.tool = next((each for each in (4, 3, 2, 5, 0) if api.get_tool(each) is None), None)
        if self.tool is None:
            raise Unsupported("other tools have taken every place in sys.monitoring")
        api.use_tool_id(self.tool, "guardcore")
        frame, listener, events = sys._getframe, self.listener, api.events
        entered, step, raised, left = listener.entered, listener.step, listener.raised, listener.left
        self.callbacks = {
            events.PY_START: lambda code, offset: entered(frame(1)),
            events.PY_RESUME: lambda code, offset: entered(frame(1)),
            events.PY_THROW: lambda code, offset, error: entered(frame(1)),
            events.INSTRUCTION: lambda code, offset: step(frame(1), offset),
            events.RAISE: lambda code, offset, error: raised(frame(1), error),
            events.PY_RETURN: lambda code, offset, value: left(frame(1), "return", value),
            events.PY_YIELD: lambda code, offset, value: left(frame(1), "yield", value),
            events.PY_UNWIND: lambda code, offset, error: left(frame(1), "unwind", error),
            # If only another tool listens to lines, and switches one off, our instruction there is lost with it.
            events.LINE: lambda code, line: None,
        }
        for event, callback in self.callbacks.items():
            api.register_callback(self.tool, event, callback)
        api.set_events(self.tool, sum(self.callbacks))
        super().start()

    def stop(self) -> None:
        super().stop()
        api: Any = vars(sys)["monitoring"]
        api.set_events(self.tool, 0)
        for event in self.callbacks:
            api.register_callback(self.tool, event, None)
        api.free_tool_id(self.tool)

    def suspend(self, *, listening: bool) -> None:
        api: Any = vars(sys)["monitoring"]
        api.set_events(self.tool, 0)
        api.set_events(self.tool, api.events.INSTRUCTION | api.events.PY_UNWIND if listening else 0)

    def resume(self) -> None:
        api: Any = vars(sys)["monitoring"]
        api.set_events(self.tool, sum(self.callbacks))
        api.restart_events()

    def is_alone(self) -> bool:
        tools = [each for each in range(6) if vars(sys)["monitoring"].get_tool(each) is not None]
        return tools == [self.tool] and not (sys.gettrace() or sys.getprofile() or threading.gettrace())


class _WhenDropped:
    def __init__(self, action: Callable[[], None]) -> None:
        self.action = action

    def __del__(self) -> None:
        self.action()


class _SetTrace(_Source):
    """A thread has one tracer, so the one that was there (coverage.py, a debugger) is called from ours."""

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self._own = threading.local()
        self._global, self._local = self._call, self._event
        self._chained: dict[Frame, Any] = {}
        self._unwinding: set[Frame] = set()

    def start(self) -> None:
        super().start()
        self._for_new_threads = threading.gettrace()
        threading.settrace(self._new_thread)
        self._take()
        if self.all_threads:
            self._adopt(list(sys._current_frames().values()))
            _trace_other_threads(self._global)
            listen("sys.settrace", self._on_replacement)

    all_threads = True

    def stop(self) -> None:
        super().stop()
        threading.settrace(self._for_new_threads)
        self._give_back(sys._getframe())

    def suspend(self, *, listening: bool) -> None:
        """Each thread gives its tracer back at its next event."""
        self.on = False
        threading.settrace(self._for_new_threads)

    def resume(self) -> None:
        self.on, self._for_new_threads = True, threading.gettrace()
        threading.settrace(self._new_thread)
        self._take(chain=not self._is_ours(sys.gettrace()))
        self._adopt(list(sys._current_frames().values()))
        busy, self._own.busy = getattr(self._own, "busy", False), True  # this is no replacement by the program
        _trace_other_threads(self._global)
        self._own.busy = busy

    def _give_back(self, frame: Frame) -> None:
        if self._is_ours(sys.gettrace()):
            sys.settrace(getattr(self._own, "previous", None))
        for each, _ in traceback.walk_stack(frame):
            if each.f_trace is self._local:
                each.f_trace, each.f_trace_opcodes = self._chained.pop(each, None), False
            self._unwinding.discard(each)

    def _adopt(self, innermost: list[Frame]) -> None:
        for frame in (each for top in innermost for each, _ in traceback.walk_stack(top)):
            if frame.f_trace is not None and frame.f_trace is not self._local:
                self._chained[frame] = frame.f_trace
            frame.f_trace, frame.f_trace_opcodes = self._local, True

    def _new_thread(self, frame: Frame, event: str, argument: Any) -> Any:
        self._own.previous = self._for_new_threads
        self._take(chain=False)
        return self._call(frame, event, argument)

    def _take(self, *, chain: bool = True) -> None:
        if chain:
            self._own.previous = sys.gettrace()
        busy, self._own.busy = getattr(self._own, "busy", False), True
        sys.settrace(self._global)
        self._own.busy = busy

    def _is_ours(self, tracer: object) -> bool:
        return tracer is self._global

    def _on_replacement(self) -> None:
        """Something is about to replace the tracer. If the listener lets it, take over again at the next call."""
        if (
            not self.on
            or getattr(self._own, "busy", False)
            or not self._is_ours(sys.gettrace())
            or vars(self._own).pop("raising", False)
        ):
            return
        self.listener.lost("the tracing function is replaced")
        usual = sys.getprofile()

        def take_over(frame: Frame, event: str, argument: Any) -> None:
            if frame.f_code is self._on_replacement.__code__ or self._is_ours(sys.gettrace()):
                return
            sys.setprofile(usual)
            self._take()
            self._adopt([frame])
            if event == "call":
                self.listener.entered(frame)

        sys.setprofile(take_over)

    def before_raising(self, frame: Frame) -> None:
        def restore() -> None:  # Python removes a tracer that raises, and then drops this frame's
            if self.on:
                if not self._is_ours(sys.gettrace()):
                    self._take(chain=False)
                frame.f_trace = self._local

        self._own.raising = True
        frame.f_trace = _WhenDropped(restore)  # type: ignore[assignment]

    def _call(self, frame: Frame, event: str, argument: Any) -> Any:
        if not self.on:
            self._give_back(frame)
            return (previous := sys.gettrace()) and previous(frame, "call", argument)
        if previous := getattr(self._own, "previous", None):
            self._own.busy = True
            self._chained[frame] = previous(frame, "call", None)
            if not self._is_ours(sys.gettrace()):
                self._take()
            self._own.busy = False
        frame.f_trace_opcodes = True
        self.listener.entered(frame)
        return self._local

    def _event(self, frame: Frame, event: Any, argument: Any) -> Any:
        if not self.on:
            self._give_back(frame)
            return frame.f_trace and frame.f_trace(frame, event, argument)
        if event == "opcode":
            if self._unwinding:
                self._unwinding.discard(frame)
            self.listener.step(frame, frame.f_lasti)
            return self._local
        if self._chained and (chained := self._chained.get(frame)):
            self._own.busy = True
            self._chained[frame] = chained(frame, event, argument)
            if not self._is_ours(sys.gettrace()):
                self._take()
            self._own.busy = False
        if event == "exception":
            self._unwinding.add(frame)
            self.listener.raised(frame, argument[1])
        elif event == "return":
            self._chained.pop(frame, None)
            how = "unwind" if frame in self._unwinding else _ENDINGS.get(frame.f_code.co_code[frame.f_lasti], "unwind")
            self._unwinding.discard(frame)
            self.listener.left(frame, how, argument)
        return self._local


_ENDINGS = {83: "return", 86: "yield"}  # RETURN_VALUE and YIELD_VALUE of Python 3.11
# Looked up now, since a probe's copy may not.
_interpreter = memory.api("PyInterpreterState_Get", ctypes.c_void_p)
_first_thread = memory.api("PyInterpreterState_ThreadHead", ctypes.c_void_p, ctypes.c_void_p)
_next_thread = memory.api("PyThreadState_Next", ctypes.c_void_p, ctypes.c_void_p)
if opcodes.VERSION < (3, 12):
    _set_trace = memory.api("_PyEval_SetTrace", ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object)


@contextlib.contextmanager
def thread_states() -> Iterator[list[int]]:
    """Their addresses. No thread may end, and free its state, meanwhile."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        states = [_first_thread(_interpreter())]
        while following := _next_thread(states[-1]):
            states.append(following)
        yield states
    finally:
        sys.setswitchinterval(interval)


def _trace_other_threads(tracer: object) -> None:
    """`threading.settrace` misses the threads that are running already."""
    own = memory.thread_state()
    # The C function that calls a Python tracer is not exported, but this thread's state has it.
    words = (ctypes.c_size_t * 24).from_address(own)
    trampoline = words[list(words).index(id(sys.gettrace())) - 2]
    with thread_states() as states:
        for state in states:
            if state != own:
                _set_trace(state, trampoline, tracer)


def source(listener: Listener, *, all_threads: bool) -> _Source:
    if opcodes.VERSION >= (3, 12):
        return _Monitoring(listener)
    found = _SetTrace(listener)
    found.all_threads = all_threads
    return found
