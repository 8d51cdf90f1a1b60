"""Objects of the library that healed state has closed, started or the like. That decides whether later calls fail."""

from __future__ import annotations

import threading
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from ..library import unchecked
from . import atoms, callees, marks
from .callees import Call
from .labels import Label, first
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_STAGE = "<stage>"


def change(monitor: Monitor, method: str, receivers: Iterable[Any], label: Label) -> None:
    """A lock has a model of its own, which spares those that only the library uses."""
    if unchecked.changes_stage(method) and not method.endswith((".acquire", ".release")):
        for each in receivers:
            if atoms.is_live(each) and not marks.is_scalar(each) and not peek.is_a(each, type):
                monitor.marks.make(each).attributes[_STAGE] = label.among(None)


def at_call(monitor: Monitor, shadow: Shadow, pending: Pending, made: Call) -> None:
    """Code that is traced shows such a state in its own branches."""
    function, name = made.function, made.name
    if shadow.role in ("plumbing", "summary") or not (made.arguments or made.keywords):
        return
    if type(function) is types.FunctionType:
        if monitor.protected.role(function.__code__, function.__globals__) not in ("plumbing", "summary"):
            return
        name = callees.function_name(function) if "." in function.__qualname__ else ""
    elif not made.owner:
        name = ""
    pending.risk = pending.risk or first(_of(monitor, each) for each in made.values())
    receiver, picking = made.find(0)
    if name and (label := picking or made.label or shadow.writes):
        others = picking.alternatives(receiver) if picking and unchecked.changes_stage(name) else ()
        change(monitor, name, [receiver, *others], label)


def _of(monitor: Monitor, thing: Any) -> Label | None:
    if type(thing) is threading.Condition:
        return monitor.marks.whole(peek.stored(thing, "_lock"))
    mark = monitor.marks.of(thing)
    return (mark.attributes.get(_STAGE) or mark.attributes.get("closed")) if mark else None
