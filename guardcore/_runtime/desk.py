"""A healer has a thread of its own, so that it can be left behind. The crashed thread serves its requests here."""

from __future__ import annotations

import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from .._errors import Refused
from ..taint.bytecode import memory
from . import deadline, pause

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
            with memory.untraced(), pause.busy(), contextlib.suppress(deadline.TimedOut):
                healer()

        thread = threading.Thread(target=contextvars.copy_context().run, args=[work], name="guardcore", daemon=True)
        thread.start()
        self._thread = thread

    def ask(self, work: Callable[[], T]) -> T:
        replies: queue.SimpleQueue[tuple[T, BaseException | None]] = queue.SimpleQueue()
        with self._closing:
            if not self.is_open:
                raise no_longer_paused()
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
        reply: tuple[Any, BaseException | None] = (None, no_longer_paused())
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
            self._requests.get()[1].put((None, no_longer_paused()))
        if thread := self._thread:
            try:
                thread.join(patience)
            finally:
                if thread.is_alive() and thread.ident:
                    deadline.interrupt(thread.ident)


def no_longer_paused() -> Refused:
    return Refused("the program is no longer paused at this crash")
