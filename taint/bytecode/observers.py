"""What the interpreter calls at audit, trace and profile events. Nothing that it runs there makes events."""

from __future__ import annotations

import ctypes
import functools
import gc
import sys
import threading
import traceback
from typing import Any

from . import memory, tracing
from .listing import Unsupported

_ASKING = "guardcore.hooks"
_LIST_ITERATOR: type = type(iter([]))


def installed() -> list[Any]:
    """Those of every thread, of new threads, of every frame, and of the whole interpreter."""
    frames = (frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top))
    own = (sys.gettrace(), sys.getprofile(), threading.gettrace(), threading.getprofile(), *_of_other_threads())
    found = (*own, *(frame.f_trace for frame in frames), *_audit_hooks(), *_monitoring_callbacks())
    return [each for each in found if each is not None]


def _of_other_threads() -> list[Any]:
    if len(sys._current_frames()) == 1:
        return []
    found, offset = [], _offset_of_hooks()
    with tracing.thread_states() as states:
        for state in states:
            hooks = (ctypes.c_void_p * 2).from_address(state + offset)
            found += [ctypes.cast(each, ctypes.py_object).value for each in hooks if each]
    return found


@functools.cache
def _offset_of_hooks() -> int:
    """Where a thread's state has its profile function, with the trace function after it. A new thread shows that."""
    found: list[int] = []

    def idle(*event: object) -> None:
        return None

    def look() -> None:
        sys.setprofile(idle)
        found.append(list((ctypes.c_size_t * 24).from_address(memory.thread_state())).index(id(idle)))
        sys.setprofile(None)

    (thread := threading.Thread(target=look)).start()
    thread.join()
    return found[0] * ctypes.sizeof(ctypes.c_size_t)


@functools.cache
def _audit_hooks() -> list[Any]:
    """The interpreter hides its list, but not the iterator with which it goes through it."""
    found: list[list[Any]] = []

    def look() -> None:
        iterators = [each for each in gc.get_objects(0) if type(each) is _LIST_ITERATOR]
        found.extend(each for each in gc.get_referents(*iterators) if any(map(tracing.is_own_hook, each)))

    is_collecting = gc.isenabled()
    gc.disable()
    try:
        tracing.listen(_ASKING, look)
        sys.audit(_ASKING)
    finally:
        tracing.listen(_ASKING, None)
        if is_collecting:
            gc.enable()
    if not found:
        raise Unsupported("the interpreter's audit hooks cannot be listed")
    return found[0]


def _monitoring_callbacks() -> list[Any]:
    """Only replacing one shows it. The guard's own are left alone, since it would miss events meanwhile."""
    api: Any = vars(sys).get("monitoring")
    tools = [each for each in range(6) if api.get_tool(each) not in (None, "guardcore")] if api else []
    found = []
    for tool in tools:
        for event in {each for each in vars(api.events).values() if each}:
            found.append(api.register_callback(tool, event, None))
            api.register_callback(tool, event, found[-1])
    return found
