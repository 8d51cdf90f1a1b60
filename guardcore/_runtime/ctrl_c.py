"""Noticing Ctrl-C while a crashed thread waits for its healer."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def listening() -> Iterator[Callable[[], bool]]:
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
