"""Room for deep recursion, whatever the caller's stack and recursion limit are."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

from .. import unobserved
from .results import OutOfBudget

T = TypeVar("T")
NESTING_PER_THREAD = 20
MAX_NESTING = 600
_STACK_BYTES = 32 << 20  # libcst's parser recurses in native code
_resizing = threading.Lock()


def deeper(nesting: int, action: Callable[[], T]) -> T:
    if nesting >= MAX_NESTING:
        raise OutOfBudget
    return on_fresh_stack(action)


def on_fresh_stack(action: Callable[[], T]) -> T:
    """Run `action` on a thread of its own and wait for it. The recursion limit counts for each thread."""
    results: list[T] = []
    errors: list[BaseException] = []

    def target() -> None:
        try:
            with unobserved.work():
                results.append(action())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=target, name="guardcore", daemon=True)
    with unobserved.work():
        with _resizing:
            usual = threading.stack_size(_STACK_BYTES)
            try:
                thread.start()
            finally:
                threading.stack_size(usual)
        thread.join()
    if errors:
        raise errors.pop()
    return results[0]
