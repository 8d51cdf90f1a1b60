"""The objects that protected state holds. Changing one in place is a write to that state."""

from __future__ import annotations

import gc
import types
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import judging, marks
from .labels import Label
from .marks import ANY_KEY, Mark
from .shadow import Shadow

if TYPE_CHECKING:
    from guardcore.sinks.policy import Sink

    from .engine import Monitor

_NATIVE_CALLEES = (
    types.BuiltinMethodType, types.MethodDescriptorType, types.MethodWrapperType, types.WrapperDescriptorType,
)  # fmt: skip
_PLAIN = (list, tuple, dict, set)
#: These take the elements of their argument, which stays apart.
_COPYING = (".extend", ".extendleft", ".update")


def guard(monitor: Monitor, sink: Sink, owner: object, name: str, value: object) -> None:
    """Changing the value in place, or the owner's dictionary, changes the state too."""
    is_apart = value is peek.ABSENT or (sink, name) in monitor.targets.holders
    _guard_places(monitor, sink, [(peek.own_dict(owner), name)])
    _guard_parts(monitor, sink, [] if is_apart else [value])


def _guard_parts(monitor: Monitor, sink: Sink, values: list[object]) -> None:
    _guard_places(monitor, sink, [(each, None) for each in marks.reachable(values, deep=True) if not callable(each)])


def _guard_places(monitor: Monitor, sink: Sink, places: list[tuple[object, str | None]]) -> None:
    for thing, key in places:
        if thing is not None and (sink, key) not in monitor.marks.make(thing).guard:
            monitor.marks.make(thing).guard.append((sink, key))


def dictionary_shown(monitor: Monitor, owner: object) -> None:
    """Protected attributes can now be written as items, also those that the object does not have yet."""
    for name in monitor.targets.state:
        for sink in monitor.protected.state(owner, name):
            guard(monitor, sink, owner, name, peek.stored(owner, name))


def given_namespace(monitor: Monitor, shadow: Shadow, owner: object, namespace: dict[str, Any]) -> None:
    """A new class has these attributes, or an object is given them as its `__dict__`."""
    for name in monitor.targets.state:
        for sink in monitor.protected.state(owner, name):
            value = dict.get(namespace, name, peek.ABSENT)
            label = monitor.marks.key(namespace, name) or monitor.marks.holds([value])
            if label and not judging.is_exempt(monitor, shadow, sink):
                judging.judge(monitor, shadow, sink, label)
            guard(monitor, sink, owner, name, value)
            _guard_places(monitor, sink, [(namespace, name)])


def guard_existing(monitor: Monitor) -> None:
    """Find the protected state that was written before the monitor woke."""
    state, protected = monitor.targets.state, monitor.protected
    named = [protected.resolve(sink.name.rpartition(".")[0]) for entries in state.values() for sink, _ in entries]
    classes = tuple(each for each in named if peek.is_a(each, type))
    owners = [each for each in named if each is not peek.ABSENT]
    if classes:
        kinds = {id(each) for cls in classes for each in _family(cls)}
        owners += [each for each in gc.get_objects() if id(type(each)) in kinds]
    for owner in owners:
        dictionary_shown(monitor, owner)


def _family(cls: type) -> list[type]:
    children: list[type] = type.__subclasses__(cls)
    return [cls, *(each for child in children for each in _family(child))]


def wrote_into(monitor: Monitor, shadow: Shadow, mark: Mark, key: Any, label: Label) -> None:
    for sink, name in mark.guard:
        if (name is None or key is ANY_KEY or key == name) and not judging.is_exempt(monitor, shadow, sink):
            judging.judge(monitor, shadow, sink, label)


def changed_in_place(monitor: Monitor, shadow: Shadow, thing: object) -> None:
    """A clean write may still put in an object that holds healed state, or follow a guard clause."""
    mark = monitor.marks.of(thing)
    for sink, name in list(mark.guard) if mark else ():
        added = _added(shadow, thing, name)
        data = monitor.marks.holds(added)
        if (data or (shadow.runs and name is None)) and not judging.is_exempt(monitor, shadow, sink):
            judging.judge(monitor, shadow, sink, data)
        if (sink, name) not in monitor.targets.holders:
            _guard_parts(monitor, sink, added)


def _added(shadow: Shadow, container: object, key: str | None) -> list[object]:
    """What the instruction may put into the container, or under that key of it."""
    pending = shadow.pending
    operands = pending.values if pending else ()
    given = [each for each in operands if each is not container and not peek.is_exactly(each, _NATIVE_CALLEES)]
    if key is not None:
        is_named = any(type(each) is str and each == key for each in given) or _has_keywords(shadow)
        return given if is_named else [dict.get(each, key) for each in given if peek.is_a(each, dict)]
    if pending and pending.native.endswith(_COPYING) and not _has_keywords(shadow):
        return [part for each in given for part in (peek.referents(each) if peek.is_exactly(each, _PLAIN) else [each])]
    return given


def _has_keywords(shadow: Shadow) -> bool:
    return bool(shadow.op.names) or shadow.op.name == "CALL_KW"


def taken_from(monitor: Monitor, container: object, element: object) -> None:
    """A container may have made the element itself."""
    for sink, name in list(mark.guard) if (mark := monitor.marks.of(container)) else ():
        if name is None:
            _guard_parts(monitor, sink, [element])
