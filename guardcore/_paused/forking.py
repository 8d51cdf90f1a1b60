"""Running something in a copy of the process that can change nothing outside itself."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import contextlib
import ctypes
import gc
import os
import select
import stat
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from .._runtime import fence, pause
from ..taint.quiet import quietly

if sys.platform != "win32":
    import resource

MEMORY_LIMIT = 512 << 20
_MAX_OUTPUT = 1 << 20
_POLL_SECONDS = 0.05
_READ_ONLY = 1


class Ended(Exception):
    """The copy gave no answer. The message says why."""


def is_possible() -> bool:
    """Sealing a copy takes `/proc`, which lists the files and the memory that it shares."""
    return sys.platform == "linux" and hasattr(os, "fork") and os.path.exists("/proc/self/maps")


class Copy:
    """The child's end."""

    def __init__(self, pipe: int, seconds: float, may_read: Callable[[str], bool]) -> None:
        self._pipe, self._seconds, self._may_read = pipe, seconds, may_read
        self._is_sealed = self._has_started = False
        self._write, self._exit = os.write, os._exit

    def answer(self, text: str) -> NoReturn:
        try:
            data = memoryview(b"=" + text.encode(errors="backslashreplace")[:_MAX_OUTPUT])
            while data:
                data = data[self._write(self._pipe, data) :]
        finally:
            self._exit(0)

    def run(self, work: Callable[[Copy], str]) -> NoReturn:
        try:
            if self._is_sealed:
                self._has_started = True
                self.answer(work(self))
        finally:
            self._exit(1)

    def seal(self) -> None:
        """It runs first among the handlers of the fork, so that the program's own meet the fence."""
        try:
            gc.disable()
            for number in _signal.valid_signals():
                if callable(_signal.getsignal(number)):
                    _signal.signal(number, _signal.SIG_DFL)
            self._detach_files()
            _protect_shared_memory()
            _limit(self._seconds)
            sys.dont_write_bytecode = True
            fence.erect(None, self._at_the_fence)
            sys.addaudithook(self._on_event)
            self._is_sealed = True
        finally:
            if not self._is_sealed:
                self._exit(1)

    def _detach_files(self) -> None:
        """A descriptor shares its position, its locks and its peer with the program's."""
        for number in map(int, os.listdir("/proc/self/fd")):
            try:
                is_file = number > 2 and stat.S_ISREG(os.fstat(number).st_mode)
            except OSError:  # the listing's own
                continue
            own = None
            with contextlib.suppress(OSError):
                if is_file:
                    own = os.open(f"/proc/self/fd/{number}", os.O_RDONLY)
                    os.lseek(own, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
            own = os.open(os.devnull, os.O_RDWR) if own is None else own
            if number != self._pipe:
                os.dup2(own, number)
            os.close(own)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path = os.fsdecode(arguments[0])
            if os.path.exists(path) and not self._may_read(path):
                raise PermissionError(f"a probe may read only the project's files, and not {path}")

    def _at_the_fence(self, event: str, arguments: tuple[Any, ...]) -> NoReturn:
        if not self._has_started:
            raise PermissionError(event)
        self.answer(f"Stopped: `{event}` would act outside the copy of the process.")


def _protect_shared_memory() -> None:
    with open("/proc/self/maps", "rb") as file:
        rows = [line.split()[:2] for line in file]
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)
    for start, end in ([int(each, 16) for each in span.split(b"-")] for span, mode in rows if mode[1::2] == b"ws"):
        if protect(start, end - start, _READ_ONLY):
            raise OSError("shared memory cannot be protected")


def _limit(seconds: float) -> None:
    with open("/proc/self/statm", "rb") as file:
        size = int(file.read().split()[0]) * resource.getpagesize()
    for kind, limit in (
        (resource.RLIMIT_AS, size + MEMORY_LIMIT),
        (resource.RLIMIT_FSIZE, 0),
        (resource.RLIMIT_CORE, 0),
    ):
        most = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (limit if most == resource.RLIM_INFINITY else min(limit, most),) * 2)
    _signal.signal(_signal.SIGALRM, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGALRM])
    _signal.alarm(int(seconds) + 2)  # for a copy whose program is killed meanwhile


def in_a_copy(
    work: Callable[[Copy], str], seconds: float, may_read: Callable[[str], bool], is_wanted: Callable[[], bool]
) -> str:
    """Raises `Ended`."""
    # The copy drops what the other threads held. A temporary folder among that would be deleted.
    held = gc.get_objects() if len(sys._current_frames()) > 1 else []
    try:
        reading, writing = os.pipe()
    except OSError as error:
        raise Ended(f"the process cannot be copied: {error.strerror}") from None
    try:
        copy = Copy(writing, seconds, may_read)
        pause.thread.in_the_child = copy.seal
        try:
            with quietly():
                child = os.fork()
            if not child:
                copy.run(work)
        except (OSError, RuntimeError) as error:
            raise Ended(f"the process cannot be copied: {error}") from None
        finally:
            pause.thread.in_the_child = None
            os.close(writing)
            held.clear()
        return _answer_of(child, reading, seconds, is_wanted)
    finally:
        os.close(reading)


def _answer_of(child: int, pipe: int, seconds: float, is_wanted: Callable[[], bool]) -> str:
    end, data, waiting = time.monotonic() + seconds, b"", select.poll()
    waiting.register(pipe, select.POLLIN)
    is_over, status = False, 0
    try:
        while not is_over:
            if time.monotonic() > end or not is_wanted():
                raise Ended(f"it ran for more than {seconds:g} seconds, or waited for a lock of another thread")
            if waiting.poll(1000 * _POLL_SECONDS):
                data += (more := os.read(pipe, 1 << 16))
                is_over = not more
    finally:
        with contextlib.suppress(OSError):  # the program may reap its children itself
            if not is_over:
                os.kill(child, _signal.SIGKILL)
            status = os.waitpid(child, 0)[1]
    if not data:
        is_fault = os.waitstatus_to_exitcode(status) == -_signal.SIGSEGV
        raise Ended("it crashed, or wrote to memory that is shared" if is_fault else "it ended without an answer")
    return data[1:].decode(errors="replace")
