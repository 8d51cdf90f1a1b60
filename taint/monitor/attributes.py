"""Reading and writing attributes."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import atoms, iterators, judging, lifetimes, marks
from .callees import Argument
from .labels import Label, Others, weakly
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_NATIVE_FIELDS = (types.GetSetDescriptorType, types.MemberDescriptorType)
_MAX_EARLIER = 4


def load(monitor: Monitor, shadow: Shadow, pending: Pending, owner: Argument, name: str) -> None:
    thing, reference = owner
    if reference and name in monitor.targets.checks_named and not marks.is_scalar(thing):
        sink = monitor.targets.checks_named[name][0]
        judging.stop(
            shadow, "skipped-check", f"healed state decides whether `.{name}` is {judging.what(sink)}", reference, sink
        )
    pending.control = reference
    if reference and (others := reference.others):
        reference = reference.among(lambda: [part for each in others() for part in _alternatives(each, name)])
    found = label_of(monitor, thing, name)
    pending.given = found or reference
    if (
        peek.class_attribute(type(thing), "__getattr__") is not peek.ABSENT
        and type(peek.class_attribute(type(thing), name)) is property
    ):
        pending.finish = lambda result: pending.given or pending.fed or pending.touched
    elif monitor.threaded and not pending.given:  # another thread may write it between now and the read
        pending.finish = lambda result: pending.fed or label_of(monitor, thing, name)


def label_of(monitor: Monitor, thing: Any, name: str) -> Label | None:
    if type(thing) is super:
        return monitor.marks.class_attribute(thing.__self_class__, name)  # type: ignore[attr-defined]
    found = monitor.marks.attribute(thing, name)
    if found or marks.is_scalar(thing):
        return found
    descriptor = peek.class_attribute(type(thing), name)
    if type(descriptor) is peek.TUPLE_FIELD:
        return monitor.marks.element(thing, peek.stored(thing, name), descriptor.__reduce__()[1][0])
    if peek.is_exactly(descriptor, _NATIVE_FIELDS) and peek.is_a(thing, BaseException):
        return monitor.marks.contents([BaseException.args.__get__(thing)]) if name[:2] != "__" else None  # type: ignore[attr-defined]
    if peek.class_name(type(thing)).startswith("weakref.") and "Proxy" in type(thing).__name__:
        return first_marked(monitor, name)
    return None


def first_marked(monitor: Monitor, name: str) -> Label | None:
    """A weak proxy does not show its object, so it may be any that has this attribute healed."""
    for mark in list(monitor.marks.table.values()):
        if label := mark.keys.get(name) or mark.attributes.get(name):
            return label
    return None


def _alternatives(thing: Any, name: str) -> list[Any]:
    if type(thing) is atoms.Fresh:
        return atoms.part_of(thing, name)
    if not atoms.is_live(thing):
        return []
    return [peek.own_dict(thing) if name == "__dict__" else bound(thing, name)]


def bound(thing: Any, name: str) -> Any:
    found = peek.stored(thing, name)
    is_method = found is peek.class_attribute(type(thing), name)
    if is_method and type(found) is types.FunctionType:
        return types.MethodType(found, thing)
    return found.__get__(thing) if is_method and type(found) is types.MethodDescriptorType else found


def store(
    monitor: Monitor,
    shadow: Shadow,
    pending: Pending,
    owner: Argument,
    name: str,
    value: Argument,
    *,
    raw: bool = False,
) -> None:
    """`raw` is `object.__setattr__`, which the class's own `__setattr__` has no part in."""
    thing, reference = owner
    deciding = reference or (None if shadow.vouched is not None else shadow.writes)
    judging.before_store(monitor, shadow, thing, name, (value[0], value[1] or reference))
    label = shadow.step(value[1] or (deciding and deciding.among(None)), f"it is written to `.{name}`")
    judging.changed_in_place(monitor, shadow, thing)
    pending.control = reference
    for other in reference.alternatives(thing) if reference else ():
        if atoms.is_live(other) and not marks.is_scalar(other) and other is not peek.ABSENT:
            judging.before_store(monitor, shadow, other, name, (None, label))
            monitor.marks.set_attribute(other, name, label, reshapes=deciding)
    hook = "__delattr__" if value[0] is peek.ABSENT else "__setattr__"
    descriptor = peek.class_attribute(type(thing), name)
    by_python = type(descriptor) is property or not iterators.has_native(descriptor, "__set__")
    if not by_python and (raw or iterators.has_native(thing, hook)):
        if label and deciding and (shadow.own or not shadow.context.healing):
            held = (peek.stored(thing, name), monitor.marks.attribute(thing, name))
            label = overwriting(label, shadow, held, label if value[1] else None)
        lifetimes.decided(monitor, shadow, peek.stored(thing, name), deciding)
        monitor.marks.set_attribute(thing, name, label, reshapes=deciding)


class _Either(tuple[Others, ...]):
    def __call__(self) -> list[Any]:
        return [each for part in self for each in part()]


def overwriting(label: Label, shadow: Shadow, held: Argument, new: Label | None = None) -> Label:
    """Had the branch gone the other way, the place would hold what it held, or what that way writes.

    `new` is the written value's own label.
    """
    old, parts = held[0], [shadow.own.others if shadow.own else None, new.others if new else None]
    label = new or label
    if not marks.is_scalar(old) and old is not peek.ABSENT:
        parts.insert(0, weakly([old]))
    return _after(held[1], label, parts)


def keeping(label: Label, before: Label | None) -> Label:
    """For a write that may not happen: the place may still lead to all that it could before."""
    return _after(before, label, [label.others]) if before and before.others else label


def _after(before: Label | None, label: Label, more: list[Others | None]) -> Label:
    """A loop would pile up candidates, so only the earliest are kept, and none that many steps have led to."""
    before = before if before and before.derived <= _MAX_EARLIER else None
    earlier = before.others if before else None
    parts = earlier[:_MAX_EARLIER] if isinstance(earlier, _Either) else (earlier,)
    found = label.among(_Either(dict.fromkeys(filter(None, (*parts, *more)))) or None)
    found.derived = max(found.derived, before.derived if before else 0)
    return found
