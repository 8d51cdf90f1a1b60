"""Interrupting a heal that runs for too long."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import ctypes
import threading
import types
from collections.abc import Callable

from ..taint.bytecode import memory

_REPEAT_SECONDS = 0.05
_POLL_SECONDS = 1.0
#: A heal ends after this many times its limit, whoever has used the time.
_AT_MOST = 10
#: Nothing uses it, and it is ignored by default.
_WAKE = getattr(_signal, "SIGURG", None)
_interrupt = memory.api("PyThreadState_SetAsyncExc", ctypes.c_int, ctypes.c_ulong, ctypes.c_void_p)


class TimedOut(BaseException):
    pass


def interrupt(thread: int) -> None:
    """Raise `TimedOut` there, at its next instruction."""
    _interrupt(thread, id(TimedOut))


class Deadline:
    """Native code is interrupted only on the main thread; elsewhere the heal fails when the call returns."""

    def __init__(
        self, seconds: float, on_expiry: Callable[[BaseException], None], excused: Callable[[], float] = lambda: 0.0
    ) -> None:
        """`excused` is a clock that runs while the time does not count."""
        self.seconds, self._on_expiry = seconds, on_expiry
        self._excused, self._excused_before = excused, excused()
        self.expired = False
        #: Set this to False as the very first thing after the heal.
        self.running = False
        #: Something calls `poll` at the heal's instructions.
        self.is_polled = False
        self._is_due = False
        self._thread = threading.get_ident()
        self._wakes = _WAKE is not None and threading.current_thread() is threading.main_thread()
        self._ended, self._gone = _thread.allocate_lock(), _thread.allocate_lock()

    def start(self) -> None:
        self._wakes = self._wakes and _signal.getsignal(_WAKE) is not None
        if self._wakes:
            self._usual = _signal.signal(_WAKE, self._woken)
        self._ended.acquire()
        self._gone.acquire()
        self.running = True
        _thread.start_new_thread(self._watch, ())

    def _woken(self, number: int, frame: types.FrameType | None) -> None:
        if not (self.expired and self.running):
            return
        is_in_the_guard = frame and str(frame.f_globals.get("__name__")).startswith("guardcore.")
        if not (is_in_the_guard and self.is_polled) or self._is_due:
            raise TimedOut
        self._is_due = True  # raised inside the tracer, it would make Python 3.11 remove that

    def poll(self) -> None:
        if self._is_due and self.running:
            self._is_due = False
            raise TimedOut

    def _watch(self) -> None:
        with memory.untraced():
            wait, granted = self.seconds, 0.0
            while not self._ended.acquire(timeout=wait):
                owed = min(self._excused() - self._excused_before, (_AT_MOST - 1) * self.seconds) - granted
                if owed > 0 and not self.expired:
                    wait = max(owed, _REPEAT_SECONDS)
                    granted += wait
                    continue
                self.expired, wait = True, _REPEAT_SECONDS
                self._on_expiry(TimedOut())
                if self._wakes:
                    _signal.pthread_kill(self._thread, _WAKE)
                elif self.is_polled and not self._is_due:
                    # An interruption could land inside the tracer, which Python 3.11 would then remove.
                    self._is_due, wait = True, _POLL_SECONDS
                elif self.running:
                    interrupt(self._thread)
        self._gone.release()

    def stop(self) -> None:
        self._ended.release()
        self._gone.acquire()
        if self._wakes:
            _signal.signal(_WAKE, self._usual)
