"""The program's own audit, trace and profile hooks. They run untraced, so the monitor does not work beside one."""

from __future__ import annotations

import threading
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..bytecode import observers, opcodes, peek
from . import callees, judging
from .callees import Call
from .natives import Native, model
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor

FOR_NEW_THREADS = ("_trace_hook", "_profile_hook")
#: They measure the program, or let a person step through it.
_TOOLS = ("coverage", "debugpy", "pydevd", "_pydevd_bundle", "_pydevd_sys_monitoring", "hypothesis", "pyinstrument")


def found(monitor: Monitor) -> str:
    """Why the monitor cannot see all of the program, or ''."""
    return _among(monitor, observers.installed())


def _among(monitor: Monitor, hooks: Iterable[Any]) -> str:
    for hook in filter(callable, hooks):
        made = Call(hook, None, [], {})
        made.unwrap(monitor.marks)
        if type(function := made.function) is not types.FunctionType:
            if monitor.protected.declared(made):
                return f"the interpreter runs `{made.name}` as a hook, untraced"
            continue
        name = callees.function_name(function)
        if monitor.protected.is_programs(function.__code__.co_filename) and name.partition(".")[0] not in _TOOLS:
            return f"the interpreter runs `{name}` as a hook, untraced"
    return ""


def refuse(monitor: Monitor, shadow: Shadow, hooks: Iterable[Any]) -> None:
    """The program is about to install one of these."""
    if why := _among(monitor, hooks):
        judging.stop(shadow, "lost-sight", f"the monitor has lost sight of the program: {why}", None)


def for_new_threads(monitor: Monitor, shadow: Shadow, variable: str, hook: Any) -> None:
    """On Python 3.11 the monitor is itself the trace function that `threading` gives them."""
    refuse(monitor, shadow, [hook])
    if variable == "_trace_hook" and hook is not threading.gettrace() and _takes_our_place(shadow.frame.f_back):
        monitor.lost("the tracing function of new threads is replaced")


def for_a_frame(monitor: Monitor, shadow: Shadow, hook: Any) -> None:
    refuse(monitor, shadow, [hook])
    if _takes_our_place(shadow.frame):
        monitor.lost("the tracing of a frame is changed")


def _takes_our_place(frame: types.FrameType | None) -> bool:
    is_a_tool = frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _TOOLS
    return opcodes.VERSION < (3, 12) and not is_a_tool


@model("sys.addaudithook settrace setprofile _settraceallthreads _setprofileallthreads")
def _install(native: Native) -> object:
    refuse(native.monitor, native.shadow, _with_alternatives(native))
    return NotImplemented


@model("sys.monitoring.set_events register_callback free_tool_id clear_tool_id")
def _monitoring(native: Native) -> None:
    if native.monitor.is_named_by(native[0][0]):
        judging.stop(native.shadow, "lost-sight", "the monitor has lost sight of the program: it is switched off", None)
    refuse(native.monitor, native.shadow, _with_alternatives(native))


def _with_alternatives(native: Native) -> list[Any]:
    given = native.call.all()
    others = (each for value, label in given if label for each in label.alternatives(value))
    return [each for each in (*native.call.values(), *others) if each is not peek.ABSENT]
