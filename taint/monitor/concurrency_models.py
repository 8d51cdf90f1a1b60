"""Models of context variables, locks, threads and futures."""

from __future__ import annotations

import contextvars
import operator
import sys
import threading
import weakref
from typing import TYPE_CHECKING, Any

from ..bytecode import memory, peek
from . import ghost
from .delays import Delay
from .labels import Label, any_of
from .natives import Native, model
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: The labels of context variables, by id. Being one itself, it is copied and switched along with them.
_VARIABLES: contextvars.ContextVar[dict[int, Label | None]] = contextvars.ContextVar("guardcore labels")


#: Those tables that have a label, and that some context still holds.
labelled_contexts: weakref.WeakValueDictionary[int, _Labels] = weakref.WeakValueDictionary()


class _Labels(dict[int, Label | None]):
    pass


def label_variable(variable: object, label: Label | None) -> None:
    if label or id(variable) in _VARIABLES.get({}):
        _VARIABLES.set(labels := _Labels(_VARIABLES.get({}) | {id(variable): label}))
        if any(labels.values()):
            labelled_contexts[id(labels)] = labels


@model("contextvars.ContextVar.set get reset")
def _context_variable(native: Native) -> None:
    (variable, reference), (value, label), verb = native[0], native[1], native.call.name.rpartition(".")[2]
    within = native.call.context.run if native.call.context is not None else operator.call
    current = within(_VARIABLES.get, {}).get(id(variable))
    if current:
        native.monitor.note_read(None, current)
    if verb == "get":
        native.pending.risk = current if len(native.call.all()) == 1 else None  # it may not have been set
        native.pending.finish = lambda result: any_of(current, reference, label if result is value else None)
    else:
        within(label_variable, variable, native.note(label or reference or native.control))
        native.gives(current)  # the token has the old value
        native.pending.risk = native.pending.risk or (label if verb == "reset" else None)


@model("contextvars.Context.*")
def _context(native: Native) -> None:
    native.gives(any_of(native.call.labelled(), *native[0][0].get(_VARIABLES, {}).values()))


@model("_thread.lock.*", "_thread.RLock.*")
def _lock(native: Native) -> None:
    """Waiting for a lock is timing. Asking whether it is held is not."""
    lock, verb = native[0][0], native.call.name.rpartition(".")[2].removesuffix("_lock")
    asks = verb == "locked" or (verb == "acquire" and len(native.call.all()) > 1)
    native.gives(native.call.labelled() or (native.marks.whole(lock) if asks else None))
    if asks:  # another thread may release it meanwhile
        native.pending.finish = lambda result: native.pending.given or native.marks.whole(lock)
    is_own = native.monitor.protected.origin(native.shadow.frame.f_code.co_filename) != "stdlib"
    is_taken = verb in ("acquire", "release") and is_own
    if native.shadow.role != "plumbing" and (is_taken or is_seen_entering(native.monitor, verb)):
        picked = native[0][1]
        for each in (lock, *(picked.alternatives(lock) if picked else ())):
            native.marks.set_whole(each, native.note(picked and picked.among(None)) or native.note(native.control))


def is_seen_entering(monitor: Monitor, verb: str) -> bool:
    """A label on a lock keeps the monitor awake for good, so a `with` sets one only if the program could ask."""
    return verb in ("__enter__", "__exit__") and any(map(monitor.protected.is_mentioned, (".locked", ".acquire")))


@model("_thread.start_new_thread start_joinable_thread")
def _start_thread(native: Native) -> object:
    native.monitor.threaded = True
    thread = getattr(native[0][0], "__self__", None)
    if not peek.is_a(thread, threading.Thread):
        if sys.version_info < (3, 12):
            native.monitor.lost("Python 3.11 traces only threads that `threading` starts")
        return NotImplemented
    started(native.monitor, thread, native.note(native.call.labelled() or native.shadow.runs))
    return None


def started(monitor: Monitor, thread: Any, label: Label | None) -> None:
    for name in ("run", "_target") if label else ():
        monitor.marks.set_attribute(thread, name, label)


@model("atexit.unregister")
def _unregister(native: Native) -> object:
    """Healed state decides whether the handler runs."""
    function, picking = native[0]
    if label := native.note(picking or native.control):
        handlers = filter(callable, [function, *(picking.alternatives(function) if picking else ())])
        ghost.go_on(native.monitor, native.shadow, label, [], list(handlers), delay=Delay.PUT_OFF)
    return NotImplemented


@model("builtins.TaskStepMethWrapper.__call__", "_asyncio.TaskStepMethWrapper.__call__")
def _step_task(native: Native) -> None:
    """The task's coroutine goes on, with the labels that it has."""


@model("_asyncio.Future", "_asyncio.Task", "_asyncio.Future.*", "_asyncio.Task.*")
def _future(native: Native) -> None:
    monitor, call = native.monitor, native.call
    verb = call.name.rpartition(".")[2]
    if verb in ("set_result", "set_exception", "cancel"):
        cancelled(monitor, native[0][0], native.note(call.labelled() or native.control), stops=verb == "cancel")
        released(monitor, native.shadow.frame.f_globals, native.note(native.control))
    elif verb == "add_done_callback":
        monitor.defer(native[1][0], native.note(native[1][1] or native.control))
    elif verb == "Task" and (label := native[0][1] or (call.spread if call.unsure else None)):
        monitor.stay_under(native[0][0], label)
        native.gives(label.among(None))
    elif verb in ("result", "exception", "done", "cancelled"):
        is_own = monitor.protected.is_programs(native.shadow.frame.f_code.co_filename)
        of_result = verb == "result" or (verb == "exception" and (is_own or asks_for_errors(monitor)))
        native.gives(any_of(native[0][1], outcome(monitor, native[0][0], of_result=of_result)))
        if verb == "done" and is_own:
            native.gives(native.pending.given or monitor.outside.state.get("tasks"))


def released(monitor: Monitor, scope: dict[str, Any], label: Label | None) -> None:
    """Healed state decides that a task which waits for an event or a lock goes on, and so whether any task is done."""
    if (
        label
        and scope.get("__name__") in ("asyncio.locks", "asyncio.queues")
        and monitor.protected.is_mentioned(".done")
    ):
        monitor.outside.state["tasks"] = label.among(None)


def asks_for_errors(monitor: Monitor) -> bool:
    """The program may take a task's error as a value, and so learn that there was none."""
    return monitor.protected.is_mentioned(".exception") or monitor.protected.is_mentioned("return_exceptions")


def could_have_failed(monitor: Monitor, worker: Shadow, label: Label | None) -> None:
    """The work that a thread pool runs has operated on healed state."""
    if label and worker.frame.f_code.co_name == "run" and asks_for_errors(monitor):
        future = peek.stored(memory.slot(worker.frame, 0), "future")
        either = label.among(None).joined(monitor.marks.attribute(future, "_exception"))
        monitor.marks.set_attribute(future, "_exception", either)


def cancelled(monitor: Monitor, future: Any, label: Label | None, *, stops: bool = True) -> None:
    monitor.marks.set_whole(future, label) if stops else monitor.marks.set_every(future, label)
    if label and stops and (coroutine := _coroutine(future)):
        monitor.stay_under(coroutine, label)


def outcome(monitor: Monitor, future: Any, *, of_result: bool = True) -> Label | None:
    if not of_result:
        return monitor.marks.whole(future)
    return any_of(monitor.marks.element(future, None), monitor.outcome_of(_coroutine(future)))


def _coroutine(future: Any) -> Any:
    base: Any = peek.native_base(type(future))
    return base.get_coro(future) if base.__name__ == "Task" else None
