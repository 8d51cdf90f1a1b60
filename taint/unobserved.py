"""Keeps the guard's own work out of the monitor's sight, without loading the monitor."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

#: A monitor replaces this when it wakes.
work: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
#: The code of a test runner that works for the guard, by the start of its name. Its branches carry nothing.
runners: tuple[str, ...] = ()
