"""Operands in whose place healed state could have picked an object of another class.

The rules for an instruction go by the objects that it has. With another kind it may do more, or work where it failed.
"""

from __future__ import annotations

import collections
import functools
import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import atoms, callees, ghost, hooks, iterators, natives
from .callees import Argument
from .containers import Access
from .effects import TAKE_FILES
from .labels import Label, first
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_CALLS = ("call", "call_spread")
_ACTING = frozenset((*_CALLS, "store_item", "delete_item", "store_attribute", "operate", "contains"))
_FAILING = _ACTING | {"load_attribute", "load_item", "unpack", "extend", "iterate", "enter"}
#: They read a dictionary as it is, and iterate over anything else.
_MERGING = ("builtins.dict", "builtins.dict.update", "collections.OrderedDict", "types.SimpleNamespace")
_LOOK_UP = (*natives.LOOK_UP, "getitem", "itemgetter.__call__")


def could_change(monitor: Monitor, shadow: Shadow, pending: Pending) -> None:
    """The instruction is about to run."""
    if pending.op.kind not in _ACTING or not hooks.is_followed(shadow):
        return
    operands = list(zip(pending.values, pending.labels, strict=False))
    for index, (value, label) in enumerate(operands):
        if not label or not label.others or (pending.op.kind in _CALLS and index < 2):  # another callee is walked
            continue
        is_target = _is_target(pending, index)
        if is_target and (targets := _unlike((value, label), functools.partial(_could_be_target, pending))):
            instead = [*operands[:index], (atoms.OneOf(targets), None), *operands[index + 1 :]]
            ghost.operate_instead(monitor, shadow, label, instead)
        is_replaced = value is None and _makes_its_own(monitor, pending.call)
        for other in _unlike((value, label), None if is_replaced else functools.partial(_is_changed, pending, index)):
            monitor.mutate(other, shadow.step(label.among(None), "it could have been changed instead"))
            Access(monitor, shadow, pending).gains(other)
        if _may_iterate(pending, index) and (advanced := _iterators(value, label)):
            pending.could_get(ghost.go_on(monitor, shadow, label, advanced, []))


def could_work(monitor: Monitor, shadow: Shadow, pending: Pending) -> Label | None:
    """The instruction has failed. If it could have had others, gives the label for what it would have given."""
    if pending.op.kind not in _FAILING or not hooks.is_followed(shadow) or hooks.is_traced(monitor, pending.call):
        return None
    operands = list(zip(pending.values, pending.labels, strict=False))
    label = first(each[1] for each in (*operands, *pending.arguments) if _unlike(each) or _unmade(each))
    return label and label.among(ghost.operate_instead(monitor, shadow, label, operands))


def _unlike(operand: Argument, test: Callable[[Any], bool] | None = None) -> list[Any]:
    value, label = operand

    def counts(other: Any) -> bool:
        return atoms.is_live(other) and type(other) is not type(value) and (not test or test(other))

    return label.of_classes(value, counts) if label else []


def _unmade(operand: Argument) -> list[Any]:
    """The instances that skipped code would have made."""
    value, label = operand
    return label.of_classes(value, lambda each: type(each) is atoms.Fresh and each.cls is not None) if label else []


def _iterators(value: Any, label: Label) -> list[Any]:
    return label.of_classes(value, lambda each: type(each) is not type(value) and iterators.may_advance(each))


def _is_target(pending: Pending, index: int) -> bool:
    if pending.op.kind in ("store_item", "delete_item", "store_attribute"):
        return index == (pending.op.kind == "store_item" or pending.op.name == "STORE_ATTR")
    return pending.op.kind in _CALLS and any(pending.values[index] is each for each in pending.changes)


def _could_be_target(pending: Pending, other: Any) -> bool:
    """An attribute that is only stored is labelled without a walk."""
    if pending.op.kind != "store_attribute":
        return natives.is_changeable(other)
    hooked = (peek.borrowed(type(other), name) for name in ("__setattr__", "__delattr__"))
    member = peek.class_attribute(type(other), pending.op.value)
    return any(hooked) or type(member) is property or not peek.is_native_class(type(member))


def _makes_its_own(monitor: Monitor, call: callees.Call | None) -> bool:
    """A scheduler's class makes a lock or a loop in the place of None, and its branches are not followed."""
    functions = callees.constructors(call.function) if call and peek.is_a(call.function, type) else []
    return any(monitor.protected.role(each.__code__, each.__globals__) == "plumbing" for each in functions)


def _has_native(thing: Any, name: str) -> bool:
    """A method in Python is walked as a hook."""
    return peek.class_attribute(type(thing), name) is not peek.ABSENT and iterators.has_native(thing, name)


def _is_changed(pending: Pending, index: int, other: Any) -> bool:
    """Whatever it does with the real operand."""
    op, function = pending.op, pending.native
    if op.name == "BINARY_OP" and op.shown.endswith("="):
        return not index and _takes_in_place(other, callees.operator_methods(op.shown)[0], pending)
    if function and natives.may_change_anything(function):
        return natives.is_changeable(other)
    if peek.is_a(other, collections.defaultdict):
        return function.endswith(_LOOK_UP) or (op.name == "BINARY_OP" and op.shown == "%" and index == 1)
    return peek.is_a(other, io.IOBase.__base__) and function.startswith(TAKE_FILES)  # type: ignore[arg-type]


def _takes_in_place(thing: Any, method: str, pending: Pending) -> bool:
    """No sequence can be extended by a number, but a healed one could have been a text."""
    is_extended = method == "__iadd__" and _has_native(thing, "extend")
    is_number = peek.is_a(pending.values[1], (int, float)) and not pending.labels[1]
    return _has_native(thing, method) and not (is_extended and is_number)


def _may_iterate(pending: Pending, index: int) -> bool:
    if pending.op.kind == "contains" or (pending.op.name == "BINARY_OP" and pending.op.shown == "|="):
        return index == 1
    return pending.op.kind == "call_spread" or pending.stops_early or pending.native in _MERGING
