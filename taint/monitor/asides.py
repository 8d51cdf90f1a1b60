"""Program code that the interpreter would run inside the monitor's own callbacks, where nothing is traced.

Finalizers and signal handlers are put off until the monitor is between two instructions, and run traced there.
"""

from __future__ import annotations

import builtins
import gc
import signal
import sys
import threading
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from ..bytecode import memory, peek
from ..bytecode.listing import Op
from . import samples
from .holding import OwnReference
from .marks import is_scalar
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: Frames that the monitor needs above the program's deepest.
_HEADROOM = 400
_ROOM_TO_REST = 100
_FEW_MARKS = 48
_STEPS_BETWEEN_LOOKS = 256
_FULL_EVERY = 100
_USED_IN_TURN = ("posixpath", "genericpath", "stat", "opcode", "ctypes")


class _Handler:
    def __init__(self, handler: Callable[..., object], asides: Asides) -> None:
        self.handler, self.waiting, self._rest = handler, asides.signals, asides.rest

    def __call__(self, number: int, frame: types.FrameType | None) -> object:
        inner = sys._getframe(1)
        while inner.f_back and not inner.f_globals.get("__name__", "").startswith("guardcore.taint."):
            inner = inner.f_back
        if inner.f_back is None or inner.f_code.co_name == "on_its_own" or self._rest.state in ("asleep", "off"):
            memory.traced(self.handler, number, frame)  # a paused crash waits untraced
            return None
        while frame and frame.f_globals.get("__name__", "").startswith("guardcore."):
            frame = frame.f_back
        self.waiting.append(lambda: self.handler(number, frame))
        return None


class _Signals:
    """Stands in for `_signal` inside the `signal` module, so the program sees only its own handlers."""

    def __init__(self, real: Any, asides: Asides) -> None:
        self._real, self._asides = real, asides

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def getsignal(self, number: int) -> Any:
        return _plain(self._real.getsignal(number))

    def signal(self, number: int, handler: Any) -> Any:
        return _plain(self._real.signal(number, _Handler(handler, self._asides) if _is_python(handler) else handler))


def _plain(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Handler) else handler


def _python_handlers() -> dict[int, Any]:
    handlers = {int(number): vars(signal)["_signal"].getsignal(int(number)) for number in signal.valid_signals()}
    return {number: each for number, each in handlers.items() if _is_python(each)}


def _is_python(handler: object) -> bool:
    return callable(handler) and not isinstance(handler, types.BuiltinFunctionType)


def on_its_own(action: Callable[..., object], *arguments: object) -> None:
    """The monitor knows this frame by its name: what runs here is under no branch of the program's."""
    try:
        action(*arguments)
    except Exception as error:
        vars(error)["guardcore_passes"] = True
        raise


class _BeforeTeardown:
    """The interpreter drops `sys.ps2` just before it empties the modules in `sys.modules`. Finalizers run after that,
    so the monitor takes its own modules out of there."""

    kept: ClassVar[list[object]] = []

    def __del__(self) -> None:
        own = [each for name, each in sys.modules.items() if name.startswith(("guardcore", "networkx"))]
        used = {id(each) for module in own for each in vars(module).values()} - {id(sys), id(builtins)}
        for name, module in list(sys.modules.items()) if sys.is_finalizing() else ():
            if id(module) in used or name.startswith(("guardcore", "networkx")) or name in _USED_IN_TURN:
                self.kept.append(sys.modules.pop(name))


class Asides:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._marks = monitor, monitor.marks
        self.rest = monitor.rest
        self.signals: list[Callable[[], object]] = []
        self._main = threading.main_thread().ident
        self._wrapped = False
        self._countdown = self._until_sweep = self._collections = 0
        self._keeping = True
        self._running: list[Any] = []

    def start(self) -> None:
        self.resume()
        vars(signal)["_signal"] = _Signals(vars(signal)["_signal"], self)
        if threading.get_ident() == self._main or not _python_handlers():  # only the main thread may set one
            self._wrap_handlers()

    def resume(self) -> None:
        self._limit, self._threshold = sys.getrecursionlimit(), gc.get_threshold()
        sys.setrecursionlimit(self._limit + _HEADROOM)
        gc.set_threshold(0)

    def suspend(self) -> None:
        """What the program has set for itself meanwhile stays."""
        if sys.getrecursionlimit() == self._limit + _HEADROOM:
            sys.setrecursionlimit(self._limit)
        if not gc.get_threshold()[0]:
            gc.set_threshold(*self._threshold)

    def can_rest(self, shadow: Shadow) -> bool:
        """A signal handler that is not wrapped could run unseen, inside a callback."""
        return self._keeping and self._wrapped and shadow.depth + _ROOM_TO_REST < self._limit

    def _wrap_handlers(self) -> None:
        self._wrapped = True
        for number, handler in _python_handlers().items():
            vars(signal)["_signal"].signal(number, handler)

    @staticmethod
    def depth_of(frame: types.FrameType | None) -> int:
        depth = 0
        while frame:
            frame, depth = frame.f_back, depth + 1
        return depth

    def check_depth(self, shadow: Shadow) -> None:
        """The program meets its own recursion limit, not the one that leaves room for the monitor."""
        if sys.getrecursionlimit() != self._limit + _HEADROOM:
            self._limit = sys.getrecursionlimit()
            sys.setrecursionlimit(self._limit + _HEADROOM)
        if shadow.depth > self._limit:
            error = RecursionError("maximum recursion depth exceeded")
            vars(error)["guardcore_passes"] = True
            raise error

    @staticmethod
    def drop(held: list[Any]) -> None:
        memory.traced(held.clear)

    def refer_to(self, generator: Any, callback: Callable[[Any], object] | None = None) -> OwnReference:
        """A generator loses its weak references before its finalizer runs, so one that is made there would dangle.

        Held until it stops, it outlives that finalizer, and loses them again when it is freed.
        """
        self._running.append(generator)
        return OwnReference(generator, callback)

    def _release_generators(self) -> None:
        held, self._running = self._running, []
        self._running += filter(peek.is_running, held)
        self.drop(held)

    def between(self, shadow: Shadow, op: Op, held: list[Any]) -> None:
        if held and (any(held[1:]) or not all(map(is_scalar, held[0]))):  # no number or text has a finalizer
            self.drop(held)
        if self._running:
            self._release_generators()
        if self._marks.views:
            self._marks.release_views()
        self._countdown -= 1
        self._until_sweep -= 1
        if self._until_sweep <= 0 or (op.kind == "call" and len(self._marks.table) <= _FEW_MARKS):
            self.sweep()
        if self.signals and threading.get_ident() == self._main:
            memory.traced(on_its_own, self.signals.pop(0))
        if self._countdown <= 0:
            self._countdown = _STEPS_BETWEEN_LOOKS
            self._look_after()

    def sweep(self) -> None:
        shadows = self._monitor.shadows
        self._until_sweep = 8 * (len(self._marks.table) + len(shadows)) + _STEPS_BETWEEN_LOOKS
        if not self._keeping:
            self.let_go()
        elif unheld := self._marks.unheld():
            memory.traced(self._marks.release, unheld)

    def _forget_generators(self) -> None:
        """A generator that is dropped before it starts makes no event."""
        shadows = self._monitor.shadows
        held = [shadow for shadow in list(shadows.values()) if sys.getrefcount(shadow.frame) <= 3]
        for index in range(len(held)):
            shadows.pop(held[index].frame, None)
        self.drop(held)

    def _look_after(self) -> None:
        if not self._wrapped and threading.get_ident() == self._main:
            self._wrap_handlers()
        if gc.get_threshold()[0]:  # the program has set its own
            self._threshold = gc.get_threshold()
            gc.set_threshold(0)
        if gc.isenabled() and 0 < self._threshold[0] * 10 < gc.get_count()[0]:
            self._collections += 1
            self.collect(full=not self._collections % _FULL_EVERY)

    def collect(self, *, full: bool) -> None:
        self._forget_generators()
        if full:
            self.sweep()
            self._marks.collect_cycles(lambda: memory.traced(on_its_own, gc.collect))
        else:
            memory.traced(on_its_own, gc.collect, 0)

    def let_go(self) -> None:
        """An id may be used again after this, which can raise a false alarm but hides nothing."""
        with memory.untraced():
            held = [*self._marks.drop_alternatives(), *samples.let_go()]
        self.drop(held)
        if self._keeping:
            while unheld := self._marks.unheld():
                memory.traced(self._marks.release, unheld)
            vars(sys)["ps2"] = _BeforeTeardown()
        self._keeping = False
        self.drop(self._marks.let_go())
