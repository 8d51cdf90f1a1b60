"""Special methods that are native code of another object's, as in `__getitem__ = table.get`.

They make no frame, and no instruction shows what they act on. Where healed state is involved, the program is stopped.
"""

from __future__ import annotations

import builtins
import types
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import callees, hooks, judging, marks
from .callees import Call
from .labels import first
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_OF_ATTRIBUTES = frozenset("__getattr__ __getattribute__ __setattr__ __delattr__ __get__ __set__ __delete__".split())
#: The rules for calls follow them.
_FOLLOWED = ("__new__", "__call__")
_PASSING = ("load_local", "store_local", "load_cell", "store_cell", "load_name", "store_name", "return", "yield")
_NATIVE = (types.BuiltinFunctionType, types.MethodWrapperType, types.MethodDescriptorType, types.WrapperDescriptorType)
_HARMLESS = {id(vars(builtins)[name]) for name in "id hash len repr abs callable".split()}


def refuse(monitor: Monitor, shadow: Shadow, pending: Pending) -> None:
    """The instruction is about to run."""
    if pending.op.kind in _PASSING or shadow.role == "plumbing" or hooks.is_traced(monitor, pending.call):
        return
    deciding = pending.given or pending.control or first(pending.labels) or shadow.writes
    things = pending.values
    if is_attribute := pending.op.kind.endswith("_attribute"):
        things = [*things, peek.class_attribute(type(things[-1]), pending.op.value)] if things else []
    elif deciding and hooks.looks_inside(pending) and monitor.protected.effects().has_wrapped:
        things = list(marks.reachable(things, deep=False))
    known = monitor.protected.heirs().frameless
    for thing in things:
        if (names := known.get(id(type(thing)))) is None:
            names = known[id(type(thing))] = _names(monitor, type(thing))
        found = [(type(thing), each) for each in names if not is_attribute or each in _OF_ATTRIBUTES] if names else []
        if pending.op.kind == "load_item" and peek.is_a(thing, type):
            found.append((thing, "__class_getitem__"))
        for cls, name in found:
            made = _native_call(monitor, peek.class_attribute(cls, name))
            if made and (label := deciding or monitor.marks.holds([*pending.values, *made.values()])):
                what = f"`{peek.type_slot(cls, '__name__')}.{name}` is native code that cannot be followed"
                judging.stop(shadow, "unread-code", f"{what}, and healed state could reach it", label)


def _names(monitor: Monitor, cls: type) -> tuple[str, ...]:
    own = (each for each in peek.mro(cls) if not peek.is_native_class(each))
    spaces = (peek.namespace(each) for each in own if not callees.is_standard(peek.class_name(each)))
    names = {name for space in spaces for name in space if type(name) is str and name[:2] == name[-2:] == "__"}
    names.difference_update(_FOLLOWED)
    return tuple(name for name in sorted(names) if _native_call(monitor, peek.class_attribute(cls, name)))


def _native_call(monitor: Monitor, member: Any) -> Call | None:
    if not peek.is_wrapped(member):
        return None
    made = Call(callees.held_by(member), None, [], {})
    made.unwrap(monitor.marks)
    return made if peek.is_a(made.function, _NATIVE) and id(made.function) not in _HARMLESS else None
