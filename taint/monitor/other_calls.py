"""The calls that would have been made in the place of a real one, had healed state picked otherwise."""

from __future__ import annotations

import functools
import operator
import types
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import (
    atoms,
    callees,
    ghost,
    ghost_library,
    iterators,
    marks,
    members,
    natives,
    pools,
    samples,
)
from .callees import Call
from .delays import Delay
from .labels import any_of
from .others import Others, derived, merged
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: Their result is made of what they are given, which may be a large table.
_COLLECTING = ("builtins.zip", "builtins.max", "builtins.min", "builtins.print", "builtins.str.", "itertools.")


def of_other_callees(monitor: Monitor, shadow: Shadow, made: Call, *, in_order: bool = True) -> Others | None:
    if not made.label or not made.label.others or shadow.role == "plumbing" or shadow.surveyed:
        return None
    others = made.label.alternatives(made.function)
    results = ghost.call_instead(monitor, shadow, made, others, in_order=in_order)
    if not peek.is_a(made.function, functools.partial):
        return results
    opened = Call(made.function, made.label, made.arguments, made.keywords)  # another function could be inside
    opened.open_partial(made.function, monitor.marks)
    return merged(results, ghost.call_instead(monitor, shadow, opened, others, in_order=False))


def hides_calls(monitor: Monitor, callee: Any) -> bool:
    """A scheduler or a summary calls what it is handed with no regard for labels. `json` leaves that to native code."""
    functions = callees.constructors(callee) if peek.is_a(callee, type) else [callee]
    for each in (each for each in functions if type(each) is types.FunctionType):  # `getattr` may start a getter
        role = monitor.protected.role(each.__code__, each.__globals__)
        if role in ("plumbing", "summary") or dict.get(each.__globals__, "__name__") in ("json", "json.decoder"):
            return True
    return False


def of_other_callbacks(monitor: Monitor, shadow: Shadow, pending: Pending, made: Call) -> None:
    """Native code or a scheduler has been handed a function that healed state picked."""
    heap, arguments = monitor.marks, made.all()[bool(made.owner) :]
    for file, label in [
        each for each in arguments if type(each[0]) is types.SimpleNamespace and "write" in vars(each[0])
    ]:
        picking = label and label.among(derived(label.others, members.read, "write"))
        arguments.append((file.write, any_of(heap.attribute(file, "write"), picking)))
    for value, label in arguments:
        functions = []
        if pending.call and peek.is_exactly(value, (list, tuple)) and (label := label or heap.contents([value])):
            inside = pools.within(heap, [value], [label.others])
            functions = samples.where(inside, lambda each: type(each) is types.FunctionType)
        elif label and label.others and type(value) is types.CoroutineType:
            results = ghost.go_on(monitor, shadow, label, label.alternatives(value), [], delay=Delay.PUT_OFF)
            pools.could_be_given(heap, pending, results)
        elif (
            label and (callable(value) or value is None or made.name in natives.MODELS) and natives.may_call_back(made)
        ):
            functions = [each for each in label.alternatives(value) if callable(each) or not atoms.is_live(each)]
        if label and functions:
            given = [each for each in made.values() if peek.is_a(each, marks.COLLECTIONS)]
            given.append([each for each in made.values()[bool(made.owner) :] if each is not value])  # or as they are
            results = ghost.go_on(monitor, shadow, label, given, functions)
            if pending.gives == "new" and peek.is_a(made.function, type):  # the instance can only hold them
                pending.could_get(results)
            else:
                pools.could_be_given(heap, pending, results)


def with_other_arguments(monitor: Monitor, shadow: Shadow, pending: Pending, made: Call) -> None:
    """No model goes by a position that healed state decides, so the call is walked with any argument in any place."""
    if not (label := made.spread) or shadow.surveyed:
        return
    only_collects = made.name.startswith(_COLLECTING)

    def needs_a_walk(other: Any) -> bool:
        if only_collects:
            return iterators.may_advance(other) or ghost_library.is_function(other)
        return not peek.is_exactly(other, marks.COLLECTIONS)

    is_acting = made.name in natives.MODELS or natives.changed_arguments(made)
    if (is_acting and not only_collects) or label.of_classes(None, needs_a_walk):
        within = operator.call if made.context is None else made.context.run
        pools.could_be_given(monitor.marks, pending, within(ghost.call_with_any, monitor, shadow, made))
