"""Modules for which healed state decides when they are first imported, or whether they ever are.

What such a module defines is the same whenever it runs. What its body takes from the rest of the program is not.
"""

from __future__ import annotations

import sys
import types
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import callees, marks
from .labels import Label
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor


def begins(monitor: Monitor, shadow: Shadow) -> None:
    """The frame is the body of a module."""
    name = shadow.frame.f_globals.get("__name__")
    if shadow.base and type(name) is str and monitor.protected.is_programs(shadow.frame.f_code.co_filename):
        monitor.mistimed.setdefault(name, shadow.base.among(None))


def in_attribute(monitor: Monitor, shadow: Shadow, thing: Any, name: str) -> Label | None:
    if thing is sys and name == "modules":
        is_own = monitor.protected.origin(shadow.frame.f_code.co_filename) == "project"
        return next(iter(monitor.mistimed.values())) if is_own else None
    label, value = _of_frame(monitor, shadow), peek.stored(thing, name)
    is_data = marks.is_scalar(value) or peek.is_exactly(value, marks.COLLECTIONS)
    if not (label and is_data and peek.is_a(thing, types.ModuleType)) or name.startswith("__"):
        return None
    return label if _is_elsewhere(monitor, shadow, peek.own_dict(thing) or {}) else None


def in_result(monitor: Monitor, shadow: Shadow, function: Any) -> Label | None:
    """If it is plain data."""
    label = _of_frame(monitor, shadow) if type(function) is types.FunctionType else None
    is_own = label and monitor.protected.origin(function.__code__.co_filename) == "project"
    return label if is_own and _is_elsewhere(monitor, shadow, function.__globals__) else None


def _of_frame(monitor: Monitor, shadow: Shadow) -> Label | None:
    frame = shadow.frame
    return monitor.mistimed.get(str(frame.f_globals.get("__name__"))) if frame.f_code.co_name == "<module>" else None


def _is_elsewhere(monitor: Monitor, shadow: Shadow, scope: dict[str, Any]) -> bool:
    """It is a module of the program's that was there before."""
    name = str(scope.get("__name__"))
    return name not in monitor.mistimed and (name == "__main__" or not callees.is_standard(name))
