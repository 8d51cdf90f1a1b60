"""Operations that may fail, as healed state decides. Inside a `try`, each is a branch.

So is code that runs for a `try` which has handed healed state to some of it. That is noted when the code starts: by its
end it may have taken the state out of what it was given.
"""

from __future__ import annotations

import enum
import mmap
import types
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..bytecode import listing, peek
from ..bytecode.listing import Op
from . import callees, concurrency_models, control, marks, members, natives, rivals
from .fresh import Fresh
from .labels import HEAL, Label, first
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: They may raise, depending on their operands. Merely loading, storing or returning a value does not.
_OPERATIONS = frozenset(
    """operate contains unpack iterate advance send call call_spread extend enter match_class
    build build_dict add import import_from""".split()
)
_LOOKUPS = ("load_attribute", "load_item", "delete_item", "store_item", "store_attribute")
_VARIABLES = ("load_local", "load_cell", "load_name")
_PASSING_ON = (*_VARIABLES, *"advance send yield enter exit load_attribute load_super store_attribute import".split())
_ASKING_FOR_A_SIZE = ("builtins.list", "builtins.tuple")
_NATIVES_PASSING_ON = (".next", ".__next__", ".send", ".getattr", ".run", *_ASKING_FOR_A_SIZE)
_MAY_LOSE_THEIR_TRUTH = (memoryview, mmap.mmap, types.NotImplementedType, *weakref.ProxyTypes)
_CATCHING = ("except", "finally", "with")
#: How many references each call may have searched for healed state, on average.
_SEARCHED = 500
_UNSEARCHED = Label(None, HEAL, 1, "what the heal wrote may lie in an argument that is too large to search")


class Handing:
    """What the monitor keeps for all frames."""

    def __init__(self) -> None:
        #: How many frames have ended, or paused, after an operation on healed state.
        self.count = 0
        self._debt = 0

    def search(self, heap: marks.Marks, operands: list[Any]) -> Label | None:
        """A large search is paid off by the next ones. Until then, what is too large counts as holding healed state."""
        self._debt, spent, found = max(self._debt - _SEARCHED, 0), 0, None
        for thing, label in _handed(heap, _with_namespaces(operands)):
            spent += 1 + (marks.size_of(thing) if peek.is_a(thing, marks.COLLECTIONS) else 0)
            if found := label or (_UNSEARCHED if spent > _SEARCHED and self._debt else None):
                break
        self._debt = self._debt or max(spent - _SEARCHED, 0)
        return found


def _with_namespaces(operands: list[Any]) -> list[Any]:
    operands = [*operands, *(each.__self__ for each in operands if type(each) is types.MethodType)]
    return [*operands, *marks.namespaces(operands)]


def _handed(heap: marks.Marks, roots: list[Any]) -> Iterator[tuple[Any, Label | None]]:
    """All that they lead to, each with any label on it or on what it names."""
    asked: set[int] = set()
    while roots:
        things, roots = roots, []
        for thing in marks.reachable(things, deep=True):
            found = heap.on(thing)
            cls = thing if peek.is_a(thing, type) else type(thing)
            if id(cls) not in asked and not peek.is_native_class(cls):  # an object hands over its class's members
                asked.add(id(cls))
                shared = marks.namespaces([thing])
                found = found or first(map(heap.on, shared))
                roots += shared if "<locals>" in peek.type_slot(cls, "__qualname__") else []  # others may lead far
            elif id(thing) not in asked and (places := _named_by(thing)):
                asked.add(id(thing))
                found = found or first(heap.placed(*each) or heap.whole(each[0]) for each in places)
                roots += [dict.get(*each) for each in places]
            yield thing, found


def _named_by(thing: Any) -> list[tuple[dict[str, Any], str]]:
    """A lambda or a comprehension hands over the variables of its module as it does those of a function."""
    if type(thing) is types.FunctionType:
        code, scope = thing.__code__, thing.__globals__
    elif peek.is_a(thing, peek.SUSPENDED) and (frame := peek.frame_of(thing)):
        code, scope = frame.f_code, frame.f_globals
    else:
        return []
    codes = [code] * code.co_name.startswith("<")
    for each in codes:
        codes += [inner for inner in each.co_consts if type(inner) is types.CodeType]
    return [(scope, name) for each in codes for name in each.co_names]


def hand_over(monitor: Monitor, shadow: Shadow, pending: Pending) -> None:
    """The instruction starts Python code, makes a generator of it, or has given healed state to native code."""
    op = pending.op
    if pending.is_searched or op.handler is None or shadow.role in ("plumbing", "summary") or shadow.surveyed:
        return
    pending.is_searched = True
    around = [each for each in op.handlers() if each.kind in _CATCHING and each not in shadow.handed]
    if around and control.catcher_of(shadow, op):
        given = pending.given or first(pending.labels) or (pending.call.labelled() if pending.call else None)
        if label := given or monitor.handing.search(monitor.marks, pending.values):
            shadow.handed |= dict.fromkeys(around, (label.among(None), monitor.handing.count))


def follow(shadow: Shadow, op: Op) -> None:
    """Forget the bodies that the frame has left. The compiler puts some jumps outside their own body."""
    if op.kind not in ("nop", "jump") and not op.pausing:
        shadow.handed = {each: shadow.handed[each] for each in op.handlers() if each in shadow.handed}


def _since_handed(monitor: Monitor, shadow: Shadow) -> Label | None:
    """What a body has handed over, if some code has operated on healed state since."""
    return first(label for label, count in shadow.handed.values() if count != monitor.handing.count)


def in_callee(monitor: Monitor, shadow: Shadow, pending: Pending) -> Label | None:
    """The healed state that code may have failed on, which the `try` around the instruction has handed to it."""
    if handed := _since_handed(monitor, shadow):
        return handed
    if not pending.touched:
        return None
    given = first(pending.labels) or (pending.call.labelled() if pending.call else None)
    return given or monitor.marks.holds(pending.values)


def asks_if_bound(shadow: Shadow, op: Op) -> bool:
    """Reading the variable is an operation too: it may not be bound, or the code has a handler for that."""
    if op.kind == "load_local" and op.slots[-1] in shadow.unsure and not shadow.own:
        return True
    names = shadow.frame.f_code.co_names
    return "NameError" in names or "UnboundLocalError" in names


def _may_lack(monitor: Monitor, op: Op, thing: Any) -> bool:
    """Healed state decides which items or attributes it has."""
    if not op.kind.endswith("_attribute") or op.name == "STORE_ATTR":
        return bool(monitor.marks.extent(thing))
    if type(peek.class_attribute(type(thing), op.value)) is types.MemberDescriptorType:  # a slot has just one label
        return not peek.is_native_class(type(thing)) or bool(monitor.marks.extent(thing))
    if op.value in monitor.unsure_names:
        return True
    classes = peek.mro(thing if peek.is_a(thing, type) else type(thing))
    return bool(monitor.marks.extents([thing, peek.own_dict(thing), *map(peek.class_dict, classes)]))


def _may_have_no_truth(thing: Any) -> bool:
    """As an array of several numbers has none."""
    if not (cls := members.class_of(thing)):  # skipped code may have made its class too
        return type(thing) is Fresh and not thing.is_display and not thing.is_tuple
    if any(cls is each for each in _MAY_LOSE_THEIR_TRUTH):
        return True
    hooks = [peek.class_attribute(cls, name) for name in ("__bool__", "__len__")]
    return any(each is not peek.ABSENT and not _is_built_in(each) for each in hooks)


def _is_built_in(hook: Any) -> bool:
    return type(hook) is types.WrapperDescriptorType and callees.is_standard(peek.class_name(hook.__objclass__))


def in_slots(heap: marks.Marks, things: list[Any]) -> Label | None:
    """Of the namespaces among them. Making a class of one fails if its slots are no names."""
    slots = ((each, dict.get(each, "__slots__")) for each in things if peek.is_a(each, dict))
    return first(heap.key(own, "__slots__") or heap.contents([names]) for own, names in slots if names is not None)


def cause_of(shadow: Shadow, error: BaseException) -> Label | None:
    """If the instruction itself has failed, and no Python code that it ran, any operand may be the reason."""
    op, pending, place = shadow.op, shadow.pending, vars(BaseException)["__traceback__"].__get__(error)
    is_own = not (place and place.tb_next) and op.kind not in ("reraise", "yield", "send") and not op.pausing
    return (pending and pending.risk) or (first(shadow.labels[op.depth - op.pops : op.depth]) if is_own else None)


def _examined(pending: Pending) -> Label | None:
    """What Python code has given to native code that does more than pass it on."""
    kind = pending.op.kind
    is_passed_on = pending.call or kind in _PASSING_ON or pending.native.endswith(_NATIVES_PASSING_ON)
    if is_passed_on or (kind == "load_item" and all(map(marks.is_scalar, pending.values[1:]))):
        return None
    return pending.fed


def checks_result(waiting: Pending, code: types.CodeType) -> bool:
    """The instruction mostly passes on what it gets, but would refuse this of a special method."""
    if code.co_flags & peek.SUSPENDS or code.co_name in ("__new__", "__next__", "__getitem__"):
        return False
    if waiting.call and peek.is_a(waiting.call.function, type):
        found = listing.of(code)
        return any(op.kind == "return" and found.constant_result(op) != (None,) for op in found.ops if op.depth >= 0)
    return waiting.native in _ASKING_FOR_A_SIZE


def _own_risk(monitor: Monitor, shadow: Shadow, pending: Pending) -> Label | None:
    op = pending.op
    if op.kind in _OPERATIONS or (op.kind in _VARIABLES and op.handler and asks_if_bound(shadow, op)):
        return pending.given or pending.paced or (pending.call.spread if pending.call else None)
    if op.kind in _LOOKUPS and pending.values:
        target = int(op.kind == "store_item" or op.name == "STORE_ATTR")
        is_unsure = pending.given and _may_lack(monitor, op, pending.values[target])
        return first(pending.labels[target:]) or (pending.given if is_unsure else None)
    if op.kind in ("truth", "branch") and (label := pending.given) and not op.name.endswith("NONE"):
        value = pending.values[0]
        return label if _may_have_no_truth(value) or label.of_classes(value, _may_have_no_truth) else None
    if op.name.startswith("DELETE_") or (op.kind in _VARIABLES and op.value in monitor.unsure_names):
        return pending.given
    return None


def operated(monitor: Monitor, shadow: Shadow, pending: Pending, following: Op) -> None:
    """The instruction has not raised."""
    op = pending.op
    if op.handler and op.kind == "call" and first(pending.labels):  # native code that only stores it starts no frame
        hand_over(monitor, shadow, pending)
    own = _own_risk(monitor, shadow, pending) or pending.risk or (pending.fed and _examined(pending))
    if not (own or pending.touched or (shadow.handed and _since_handed(monitor, shadow))):
        return
    shadow.touched = shadow.touched or own or pending.touched
    if own and op.kind in ("load_item", "delete_item") and peek.is_a(pending.values[0], dict):
        rivals.note_native(monitor, shadow, own, filter(_has_state, pending.values[1:]))
    if op.handler is None or shadow.surveyed or shadow.role == "plumbing" or op.pausing or following.kind == "yield":
        return
    if rivals.is_in_pool(shadow) and not op.closes:
        concurrency_models.could_have_failed(monitor, shadow, own or pending.touched)
    handler = control.unopened(monitor, shadow, op)
    if handler and (deciding := own or in_callee(monitor, shadow, pending)):
        cut_short(monitor, pending, deciding)
        control.open_handler(monitor, shadow, op, (following, handler), deciding)
    if control.catcher_of(shadow, op):
        shadow.handed = {each: (label, monitor.handing.count) for each, (label, _) in shadow.handed.items()}


def _has_state(key: Any) -> bool:
    return natives.is_changeable(key) and not peek.is_a(key, enum.Enum)


def cut_short(monitor: Monitor, pending: Pending, cause: Label) -> None:
    """An error while native code fills a container from an iterator leaves it half filled, and half read."""
    for source in pending.sources if pending.op.kind not in ("advance", "send") and not pending.takes_one else ():
        source.stopped(cause.among(None))
    for each in pending.changes if pending.calls_back or any(source.iterators for source in pending.sources) else ():
        monitor.mutate(each, cause.among(None))
