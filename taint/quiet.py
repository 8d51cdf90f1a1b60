"""Silencing the warnings that the guard's own parsing and compiling would show."""

from __future__ import annotations

import contextlib
import os
import threading
import warnings
from collections.abc import Iterator

_locks = [threading.RLock()]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _locks.append(threading.RLock()))


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The filters belong to the process: two threads that set them at once could leave them set for good."""
    with _locks[-1], warnings.catch_warnings(action="ignore"):
        yield
