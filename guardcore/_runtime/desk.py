"""A healer has a thread of its own, so that it can be left behind. The crashed thread serves its requests here."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import contextlib
import contextvars
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from .._errors import Refused
from ..taint.bytecode import memory
from . import applying, deadline

T = TypeVar("T")
_POLL_SECONDS = 0.1
_Request = tuple[Callable[[], Any], "queue.SimpleQueue[tuple[Any, BaseException | None]]"]


class Desk:
    def __init__(self) -> None:
        self.is_open = True
        self._requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._closing = threading.Lock()
        self._thread: threading.Thread | None = None

    def start(self, healer: Callable[[], None]) -> None:
        """Raises `RuntimeError` if the process can start no thread."""

        def work() -> None:
            with memory.untraced(), applying.busy(), contextlib.suppress(deadline.TimedOut):
                healer()

        thread = threading.Thread(target=contextvars.copy_context().run, args=[work], name="guardcore", daemon=True)
        thread.start()
        self._thread = thread

    def ask(self, work: Callable[[], T]) -> T:
        replies: queue.SimpleQueue[tuple[T, BaseException | None]] = queue.SimpleQueue()
        with self._closing:
            if not self.is_open:
                raise _closed()
            self._requests.put((work, replies))
        result, error = replies.get()
        if error:
            raise error
        return result

    def serve(self) -> None:
        """Do one request, if one comes soon."""
        try:
            work, replies = self._requests.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return
        reply: tuple[Any, BaseException | None] = (None, _closed())
        try:
            reply = (work(), None)
        except Refused as refusal:
            reply = (None, Refused(str(refusal)))
        finally:
            replies.put(reply)

    def close(self, patience: float) -> None:
        """A healer that is still at work after that many seconds is interrupted, as far as it runs Python."""
        with self._closing:
            self.is_open = False
        while not self._requests.empty():
            self._requests.get()[1].put((None, _closed()))
        if thread := self._thread:
            try:
                thread.join(patience)
            finally:
                if thread.is_alive() and thread.ident:
                    deadline.interrupt(thread.ident)


def _closed() -> Refused:
    return Refused("the program is no longer paused at this crash")


@contextlib.contextmanager
def hearing_ctrl_c() -> Iterator[Callable[[], bool]]:
    """Tells whether it has come. Only the main thread gets it, and asyncio's handler does not raise the first time."""
    heard: list[int] = []
    usual, main = _signal.getsignal(_signal.SIGINT), threading.main_thread().ident or 0
    earlier = [getattr(sys, "last_value", None), _handled_in(main)]

    def handler(number: int, frame: object) -> None:
        heard.append(number)
        usual(number, frame)

    def has_come() -> bool:
        now = (getattr(sys, "last_value", None), _handled_in(main))
        return bool(heard) or any(type(each) is KeyboardInterrupt and each not in earlier for each in now)

    listens = threading.get_ident() == main and callable(usual) and usual is not _signal.default_int_handler
    if listens:
        _signal.signal(_signal.SIGINT, handler)
    try:
        yield has_come
    finally:
        if listens and _signal.getsignal(_signal.SIGINT) is handler:
            _signal.signal(_signal.SIGINT, usual)


def _handled_in(thread: int) -> object:
    found: Any = sys._current_exceptions().get(thread)
    error = found[1] if type(found) is tuple else found  # a tuple on Python 3.11
    return error if type(error) is KeyboardInterrupt else None
