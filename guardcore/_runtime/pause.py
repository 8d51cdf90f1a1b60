"""The constant through which wrapped code asks the guard about an error, and learns how to go on."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import sys
import threading
import types
import weakref
from collections.abc import Awaitable, Callable, Generator, Iterator
from typing import Any, NamedTuple, Protocol

from ..taint.source.stamp import Stamp


class Statement(NamedTuple):
    """One that has failed, in a frame that waits."""

    frame: types.FrameType
    line: int
    column: int
    #: The attributes of `Pause` that its handler asks about.
    ways_on: list[str]
    digest: str


class Resumption(NamedTuple):
    way: str = ""
    value: Any = None
    #: For a retry that suspends: starts it, and gives the resumption that follows.
    retry: Callable[[], Any] | None = None


class Listener(Protocol):
    def failed(self, statement: Statement, error: Exception) -> Resumption | None: ...


#: The innermost scope of `guard.healing`; the one in which a thread was started; the launcher's, for all else.
scope: contextvars.ContextVar[Any] = contextvars.ContextVar("guardcore scope", default=None)
thread_scopes: weakref.WeakKeyDictionary[threading.Thread, Any] = weakref.WeakKeyDictionary()
everywhere: list[Listener] = []
#: The launcher's way to end the process at a block.
endings: list[Callable[[Any], None]] = []
_resumptions: dict[int, Resumption] = {}
#: `busy` while the guard itself runs the program's code: a healer, or a heal.
thread = threading.local()


def _after_fork() -> None:
    """Registered before the program's own handlers, so that a probe's copy is sealed when they run."""
    if action := getattr(thread, "in_the_child", None):
        action()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextlib.contextmanager
def busy() -> Iterator[None]:
    """An error inside a heal or a healer is not offered for healing."""
    before, thread.busy = getattr(thread, "busy", False), True
    try:
        yield
    finally:
        thread.busy = before


def current_scope() -> Any:
    """It may have been closed since."""
    return scope.get() or (thread_scopes.get(threading.current_thread()) if thread_scopes else None)


def _asks(way: str) -> property:
    def answer(pause: Pause) -> bool:
        key = id(sys._getframe(1))
        resumption = _resumptions.get(key)
        if resumption is None or resumption.way != way:
            return False
        if resumption.value is None and way != "resuming":
            del _resumptions[key]
        return True

    return property(answer)


class Pause(Stamp):
    def guardcore_failed(self, line: int, column: int, ways_on: str) -> Any:
        """The class to catch: none, unless the statement has been healed."""
        error = sys.exception()
        if not isinstance(error, Exception) or not (everywhere or thread_scopes or scope.get()):
            return ()
        try:
            found = current_scope()
            listener = found if found and found.is_open else everywhere[0] if everywhere else None
            if listener is None or getattr(thread, "busy", False) or sys.is_finalizing():
                return ()
            frame = sys._getframe(1)
            resumption = listener.failed(Statement(frame, line, column, ways_on.split(), self.digest), error)
        except RecursionError:
            return ()
        if resumption is None:
            return ()
        _keep(id(frame), resumption)
        return BaseException

    returning, breaking, continuing, resuming = map(_asks, ("returning", "breaking", "continuing", "resuming"))

    @property
    def value(self) -> Any:
        return _resumptions.pop(id(sys._getframe(1)), Resumption()).value

    @property
    def awaited_retry(self) -> Awaitable[None]:
        async def retry(key: int, start: Any) -> None:
            _keep(key, await start())

        return retry(id(sys._getframe(1)), _resumptions.pop(id(sys._getframe(1))).retry)

    @property
    def yielding_retry(self) -> Generator[Any, Any, None]:
        def retry(key: int, start: Any) -> Generator[Any, Any, None]:
            _keep(key, (yield from start()))

        return retry(id(sys._getframe(1)), _resumptions.pop(id(sys._getframe(1))).retry)

    def __reduce__(self) -> tuple[Any, ...]:
        """Code that is pickled for another process heals nothing there, and needs no guard."""
        # `min` with this key gives its first argument, whatever follows: no classes to catch.
        return types.SimpleNamespace, (), {"guardcore_failed": functools.partial(min, (), key=callable)}


def _keep(key: int, resumption: Resumption) -> None:
    if resumption.way:
        _resumptions[key] = resumption
    else:
        _resumptions.pop(key, None)
