"""What each kind of instruction does to labels, before it runs. `results.py` has what follows."""

from __future__ import annotations

import contextvars
import sys
import threading
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..bytecode import memory, peek
from ..bytecode.listing import Op
from . import (
    attributes,
    blind_spots,
    callees,
    calls,
    failures,
    ghost,
    hooks,
    iterators,
    judging,
    lifetimes,
    marks,
    natives,
    operations,
    pools,
    specials,
)
from .callees import Argument, Call
from .containers import Access
from .fresh import Fresh
from .labels import Label, any_of, first
from .others import Known, merged
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: What they make holds their operands.
_HOLDERS = ("BUILD_SLICE", "BUILD_INTERPOLATION", "BUILD_TEMPLATE")


def _operands(pending: Pending) -> list[Argument]:
    return list(zip(pending.values, pending.labels, strict=True))


def _nothing(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pass


def _clean(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    shadow.labels[op.depth] = None


def _combine(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    start, labels = op.depth - op.pops, shadow.labels
    found = first(labels[start : op.depth])
    if op.name == "CHECK_EG_MATCH":
        found = found or monitor.marks.contents([memory.slot(shadow.frame, op.depth - 1)])
    if op.name == "CHECK_EG_MATCH" and (error := labels[start]) and (others := error.alternatives(None)):
        group = Fresh()  # either part may be a new group around any of the errors
        group.held = (group, *others)
        labels[start : start + 2] = [error.also(Known([group]))] * 2
        return
    if found and op.name in _HOLDERS:
        pending = shadow.begin(op)
        pending.given, pending.gives = found, "new"
    labels[start : start + op.pushes] = [found and found.among(None)] * op.pushes


def _keep_top(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    shadow.labels[op.depth - op.pops] = shadow.labels[op.depth - 1]


def _copy(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    shadow.labels[op.depth] = shadow.labels[op.depth - op.arg]


def _swap(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    labels, top, other = shadow.labels, op.depth - 1, op.depth - op.arg
    labels[top], labels[other] = labels[other], labels[top]


def _load_local(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    for offset, slot in enumerate(op.slots):
        shadow.labels[op.depth + offset] = shadow.labels[slot]
    if op.name == "LOAD_FAST_AND_CLEAR":
        shadow.labels[op.arg] = None
    elif op.handler and op.pushes == 1 and (label := shadow.labels[op.depth]) and operations.asks_if_bound(shadow, op):
        shadow.begin(op).given = label


def _stored(
    monitor: Monitor, shadow: Shadow, slot: int | None, deciding: Label | None, name: str, old: Callable[[], Argument]
) -> Label | None:
    """The label of a variable that gets the value in this slot."""
    label = None if slot is None else shadow.labels[slot]
    if deciding:
        lifetimes.decided(monitor, shadow, old()[0], deciding)
    if slot is not None and (deciding or (label and label.others)):
        lifetimes.kept(monitor, shadow, (memory.slot(shadow.frame, slot), label), deciding)
    is_private = shadow.op.kind == "store_local" or not (
        monitor.threaded or shadow.frame.f_code.co_flags & peek.SUSPENDS
    )
    is_private = is_private and not (deciding and _is_read_by_cleanup(shadow, name))
    if not label and deciding and (slot is None or shadow.vouched != slot):
        label = attributes.overwriting(deciding, shadow, old(), is_private=is_private)
    elif label and deciding and (shadow.own or not shadow.context.healing):
        label = attributes.overwriting(deciding, shadow, old(), label, is_private=is_private)
    if label and shadow.role == "heal":
        return shadow.step(label, "the heal chooses a value")
    return shadow.step(label, f"it is assigned to `{name}`")


def _is_read_by_cleanup(shadow: Shadow, name: str) -> bool:
    """A `finally` around the store also runs if the code before it is left early."""
    bodies = (shadow.code.body(each) for each in shadow.op.handlers() if each.kind == "finally")
    loads = (op for body in bodies for op in body if op.kind in ("load_local", "load_cell", "load_name"))
    return any(name in op.value if type(op.value) is tuple else name == op.value for op in loads)


def _store_local(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    labels, top = shadow.labels, op.depth
    if not op.pops and (unbinding := labels[op.slots[0]]):  # it fails if there is none
        shadow.begin(op).given = unbinding
    for slot in op.slots[: op.pops or 1]:
        top -= 1
        if shadow.own or (op.pops and labels[top]):
            name, old = shadow.code.variables[slot], (memory.slot(shadow.frame, slot), labels[slot])
            if shadow.own and (old[0] is memory.NULL or not op.pops):
                shadow.unsure |= {slot}
            labels[slot] = _stored(monitor, shadow, top if op.pops else None, shadow.own, name, lambda old=old: old)  # type: ignore[misc]
        else:
            labels[slot] = None
    if op.pushes:
        labels[top] = labels[op.slots[1]]


def _load_cell(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    found = monitor.marks.whole(cell := memory.slot(shadow.frame, op.arg))
    if op.name != "LOAD_DEREF":
        found = found or monitor.marks.key(memory.namespace_of(shadow.frame), op.value)
    shadow.labels[op.depth - op.pops] = found
    may_fail = found and (op.handler or peek.cell_content(cell) is peek.ABSENT)
    if shadow.role == "heal" or monitor.threaded or may_fail:
        pending = shadow.begin(op)
        pending.given, pending.finish = found, lambda result: found or monitor.marks.whole(cell)


def _store_cell(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    cell = memory.slot(shadow.frame, op.arg)
    is_own = op.arg < len(shadow.code.variables) - len(shadow.frame.f_code.co_freevars)
    deciding = shadow.own if is_own else shadow.writes
    if not op.pops:
        shadow.begin(op).given = monitor.marks.whole(cell)
    elif deciding and peek.cell_content(cell) is peek.ABSENT and not shadow.context.healing:
        monitor.unsure_names.add(op.value)
    label = _stored(
        monitor,
        shadow,
        op.depth - 1 if op.pops else None,
        deciding,
        op.value,
        lambda: (peek.cell_content(cell), monitor.marks.whole(cell)),
    )
    if label and monitor.targets.checks_named:
        judging.replacing(monitor, shadow, peek.cell_content(cell), label)
    monitor.marks.set_cell(cell, label)


def _scopes(frame: types.FrameType, op: Op) -> list[Any]:
    inner = [] if op.name.endswith("_GLOBAL") else [memory.namespace_of(frame)]
    return [*inner, frame.f_globals, frame.f_builtins]


def _load_name(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    scopes = _scopes(shadow.frame, op)

    def label(result: Any = None) -> Label | None:
        for scope in scopes:
            if (found := monitor.marks.key(scope, op.value)) or (
                peek.is_a(scope, dict) and dict.__contains__(scope, op.value)
            ):
                return found
        return None

    found, start = label(), op.depth - op.pops
    shadow.labels[start : start + op.pushes] = [found] * op.pushes
    if found or shadow.role == "heal" or monitor.threaded:
        pending = shadow.begin(op)
        pending.given, pending.finish = found, lambda result: found or label()


def _store_name(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    frame = shadow.frame
    scope, slot = _scopes(frame, op)[0], op.depth - 1 if op.pops else None
    old = dict.get(scope, op.value, peek.ABSENT) if peek.is_a(scope, dict) else peek.ABSENT
    # What a module or class body defines is the same whenever it runs.
    deciding = shadow.writes if op.name.endswith("_GLOBAL") else shadow.own
    label = _stored(monitor, shadow, slot, deciding, op.value, lambda: (old, monitor.marks.key(scope, op.value)))
    if slot is None:  # it fails if there is none
        shadow.begin(op).given = monitor.marks.key(scope, op.value)
    elif old is peek.ABSENT and deciding and not shadow.context.healing:
        monitor.unsure_names.add(op.value)
    if op.value in blind_spots.FOR_NEW_THREADS and scope is vars(threading) and slot is not None:
        blind_spots.for_new_threads(monitor, shadow, op.value, memory.slot(frame, slot))
    if label and op.value == "__name__" and scope is frame.f_globals:
        judging.stop(shadow, "unread-code", "healed state renames the module, which each definition copies", label)
    module = sys.modules.get(frame.f_globals.get("__name__", ""))
    if scope is frame.f_globals and module is not None and peek.own_dict(module) is scope:
        value = peek.ABSENT if slot is None else memory.slot(frame, slot)
        defining = old is peek.ABSENT and frame.f_code.co_name == "<module>" and not label and shadow.base
        if not defining:
            judging.before_store(monitor, shadow, module, op.value, (value, label))
    if label and not iterators.has_native(scope, "__setitem__"):  # as in the body of an enum
        shadow.begin(op).given = label
    monitor.marks.set_key(scope, op.value, label, reshapes=label if old is peek.ABSENT and deciding else None)


def _load_attribute(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    if op.pausing:
        shadow.labels[op.depth - 1 : op.depth + 1] = [(shadow.resumed or {}).get(op.value), None]
        return
    pending = shadow.begin(op)
    attributes.load(monitor, shadow, pending, (pending.values[0], pending.labels[0]), op.value)


def _load_super(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    found = first(pending.labels)
    pending.control = found and found.among(None)  # the receiver's alternatives go along with it
    after, receiver = _operands(pending)[1], (pending.values[2], pending.control)
    attributes.load_inherited(monitor, shadow, pending, after, receiver, op.value)


def _store_attribute(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    *value, owner = _operands(pending)
    attributes.store(monitor, shadow, pending, owner, op.value, value[0] if value else (peek.ABSENT, None))


def _key(parts: list[Argument]) -> Argument:
    return parts[0] if len(parts) == 1 else (slice(None), first(label for _, label in parts))


def _subject(pending: Pending, index: int) -> list[Argument]:
    """The operands, where this one is acted on, also through a weak proxy."""
    pending.values[index] = peek.behind_proxy(pending.values[index])
    return _operands(pending)


_WRITING_ITEMS = ("__setitem__", "__delitem__")


def _by_native_code(monitor: Monitor, shadow: Shadow, pending: Pending, name: str, operands: list[Argument]) -> bool:
    """The special method is one that the rules for containers do not stand for, so it is treated as a call."""
    cls = type(operands[0][0])
    is_call = cls is contextvars.Context or (name in _WRITING_ITEMS and monitor.protected.has_native_sink(cls, name))
    method = peek.class_attribute(cls, name) if is_call else peek.borrowed(cls, name)
    if method is None or method is peek.ABSENT:
        return False
    calls.invoke(monitor, shadow, pending, Call(method, operands[0][1], operands, {}))
    return True


def _load_item(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    container, *key = _subject(pending, 0)
    if _by_native_code(monitor, shadow, pending, "__getitem__", [container, _key(key)]):
        return
    if iterators.has_native(container[0], "__getitem__"):
        Access(monitor, shadow, pending).load(container, _key(key))
        if pending.calls_back:
            monitor.judge_handed(shadow, pending, pending.control)
    else:
        pending.given, pending.control = first(pending.labels), container[1]


def _store_item(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    operands = _subject(pending, op.kind == "store_item")
    value, name = (operands.pop(0), "__setitem__") if op.kind == "store_item" else (None, "__delitem__")
    container, *key = operands
    hooks.could_write(monitor, shadow, pending, container, name)
    if _by_native_code(monitor, shadow, pending, name, [container, _key(key), *filter(None, [value])]):
        return
    if iterators.has_native(container[0], name):
        Access(monitor, shadow, pending).store(container, _key(key), value)
        pending.control = pending.control or (container[1] if specials.of(container[0], name) else None)
    else:
        pending.given, pending.control = first(label for _, label in key), container[1]


def _operate(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    start = op.depth - op.pops
    values, labels = memory.slots(shadow.frame, start, op.depth), shadow.labels[start : op.depth]
    is_plain = all(map(marks.is_scalar, values))
    if is_plain and not any(labels):  # the result takes the place of a clean operand
        return
    pending = shadow.pending = Pending(op, values, labels)
    found = first(labels)
    pending.given = pending.control = found and found.among(None)
    if is_plain:
        return
    pending.inspects, pending.gives = monitor.marks.contents, "new"
    access, symbol = Access(monitor, shadow, pending), op.shown if op.name == "BINARY_OP" else ""
    left, right = _subject(pending, 0)[0], _operands(pending)[-1]
    kind = type(left[0])
    names = [] if peek.is_native_class(kind) else callees.operator_methods(symbol)
    if any(_by_native_code(monitor, shadow, pending, name, [left, right]) for name in names):
        return
    if left[1] and symbol.endswith("="):
        hooks.could_write(monitor, shadow, pending, left, *callees.operator_methods(symbol))
    if (kind is list and symbol == "+=") or (kind is set and symbol == "|="):
        access.extend(left, right)
    elif kind is dict and symbol == "|=":
        access.update(left, right)
    elif kind is dict and symbol == "|":
        access.merged([left, right], {})
    elif (kind is list or kind is tuple) and symbol in ("+", "+=") and type(right[0]) is kind:
        access.copy(left, right)
    else:
        pending.given = pending.given or monitor.marks.contents(values)
        for operand, other in ((left, right), (right, left)) if symbol else ():
            if iterators.is_iterator(operand[0]) and _may_drain(other[0]):
                access.source(operand)
        if any(peek.type_slot(type(each), "__name__") == "Decimal" for each in values):
            pending.given = pending.given or natives.decimal_context(monitor)
            natives.set_decimal_flags(monitor, pending.given or shadow.writes)
        if symbol.endswith("=") and peek.native_base(kind) is not object:
            monitor.mutate(left[0], access.deciding(left) or access.note(pending.given))
            pending.finish = lambda result: any_of(left[1], pending.given, pending.fed)


def _may_drain(operand: Any) -> bool:
    """Its operators may take any iterable, as those of a deque or of a dictionary's keys do."""
    return not marks.is_scalar(operand) and peek.native_base(type(operand)) is not object


def _contains(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    (item, _), (container, reference) = _subject(pending, 1)
    access = Access(monitor, shadow, pending)
    pending.control, pending.inspects = reference, monitor.marks.contents
    if peek.is_a(container, dict):
        found = access.presence(container, item)
    elif iterators.is_iterator(container):
        source, pending.stops_early = access.source((container, reference)), True
        found = source.extent or monitor.marks.contents([container])
        pending.control = pending.control or found or pending.labels[0] or monitor.marks.contents([item])
        source.advanced(access.note(pending.control))
    else:
        found = monitor.marks.contents([container])
    found = first(pending.labels) or found or monitor.marks.contents([item])
    pending.given = found and found.among(None)
    if pending.calls_back:
        monitor.judge_handed(shadow, pending, pending.given)


def _truth(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    value, label = memory.slot(shadow.frame, op.depth - 1), shadow.labels[op.depth - 1]
    if not op.name.endswith("NONE"):
        label = natives.size(monitor, (value, label))
    if label or not marks.is_scalar(value):
        pending = shadow.begin(op)
        pending.given = pending.control = label


def _build(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    if not any(shadow.labels[op.depth - op.pops : op.depth]) and op.name not in ("BUILD_SET", "BUILD_MAP"):
        shadow.labels[op.depth - op.pops] = None
        return
    pending, heap = shadow.begin(op), monitor.marks
    pending.gives = "new"
    operands = [(value, shadow.step(label, "it is put into a container")) for value, label in _operands(pending)]
    if op.name in ("BUILD_SET", "BUILD_MAP"):
        step = 2 if op.name == "BUILD_MAP" else 1
        pending.given = first(pending.labels[::step])
        pending.risk = heap.contents(pending.values[::step])

    def finish(result: Any) -> Label | None:
        if op.name == "BUILD_SET":
            return first(pending.labels) or heap.contents(pending.values) or pending.fed
        if op.kind == "build":
            for index, (value, label) in enumerate(operands):
                heap.set_key(result, index, label) if type(result) is tuple else heap.set_element(result, value, label)
            return None
        keys = operands[::2] if op.name == "BUILD_MAP" else [(key, None) for key in operands[-1][0]]
        for (key, _), (_, label) in zip(keys, operands[1::2] if op.name == "BUILD_MAP" else operands, strict=False):
            heap.set_key(result, key, label)
        return first(label for _, label in keys) or heap.contents(key for key, _ in keys) or pending.fed

    pending.finish = finish


def _add(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending, slot = shadow.begin(op), op.depth - op.pops - op.arg
    access, target = Access(monitor, shadow, pending, fresh=True), (memory.slot(shadow.frame, slot), None)
    operands = _operands(pending)
    if op.name == "MAP_ADD":
        access.store(target, *operands)
    elif op.kind == "add":
        access.add(target, operands[0])
        pending.given = operands[0][1] if op.name == "SET_ADD" else None
    elif op.name.startswith("DICT"):
        access.update(target, operands[0])
    else:
        access.extend(target, operands[0])


def _to_tuple(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    Access(monitor, shadow, pending, fresh=True).copy(*_operands(pending))
    mark, fill = monitor.marks.of(pending.values[0]), pending.finish
    if mark and mark.shape and mark.stable and not (mark.whole or pending.labels[0]) and fill:

        def finish(result: Any) -> None:
            """As in `f(first, *healed)`: what comes before the healed part keeps its place."""
            fill(result)
            monitor.marks.set_shape(result, mark.shape, stable=mark.stable)
            monitor.marks.add_candidates(result, merged(mark.candidates, mark.former))

        pending.finish = finish


def _unpack(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    Access(monitor, shadow, pending).source(_operands(pending)[0])


def _iterate(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    pending.given = pending.control = label = pending.labels[0]
    if type(pending.values[0]) is types.CoroutineType:  # it can be awaited only once
        pending.risk = monitor.in_suspended(pending.values[0], False)
    if label and label.others and op.next and op.next.kind == "advance":
        advanced = label.of_classes(pending.values[0], lambda each: not peek.is_a(each, marks.COLLECTIONS))
        ghost.go_on(monitor, shadow, label, advanced, []) if advanced else None


def _advance(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op, 1 + op.pops)
    is_private = type(pending.values[0]) in _OWN_ITERATORS and _is_private(pending)
    Access(monitor, shadow, pending, fresh=is_private).source(_operands(pending)[0], is_private=is_private)
    pending.control = pending.control or pending.labels[0]
    if op.kind == "send":
        pending.given = pending.given or pending.labels[1]
    if pending.calls_back:
        monitor.judge_handed(shadow, pending, pending.given)


_OWN_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())), type(iter(range(0))), type(iter({})))


def _is_private(pending: Pending) -> bool:
    """Only the loop holds it: the stack, the pending instruction, and this question."""
    return sys.getrefcount(pending.values[0]) <= 3


def _give(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    label = shadow.labels[op.depth - 1] if op.pops else None
    if not label and shadow.own:
        undecided = op.kind == "return" and all(each.region.same_result for each in shadow.regions if each.strong)
        label = None if undecided else shadow.own.among(None)
    if label and shadow.own and op.kind == "yield":
        # Another element of its loops could have been the one.
        count = len(shadow.code.variables)
        instead = [each.others for each in shadow.labels[count : op.depth - 1] if each]
        label = label.also(pools.within(monitor.marks, memory.slots(shadow.frame, count, op.depth - 1), instead))
    label = label and label.also(shadow.could_give)
    verb = "returns" if op.kind == "return" else "yields"
    shadow.result = shadow.step(label, f"`{shadow.frame.f_code.co_name}` {verb} it")


def _raise(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    pending.given = pending.labels[0] if op.pops else None
    pending.risk = first(pending.labels[1:])  # the cause may be no error
    if op.pops == 2 and peek.is_a(pending.values[0], BaseException):
        (raised, picking), (_, cause) = _operands(pending)
        if label := cause or picking or shadow.writes:
            for each in (raised, *(picking.alternatives(raised) if picking else ())):
                monitor.marks.make(each).attributes["__cause__"] = label
    if not op.pops and (error := sys.exception()):  # raising again makes no event
        failures.raised(monitor, shadow, error)


def _reraise(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    """Healed state may have decided that no clause matched."""
    error = memory.slot(shadow.frame, op.depth - 1)
    if shadow.own and not shadow.failure and not op.pausing and peek.is_a(error, BaseException):
        failures.raised(monitor, shadow, error)


def _import(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    if shadow.role == "heal" and not memory.slot(shadow.frame, op.depth - 2):
        judging.heal_imports(monitor, shadow, op.value)
    pending = shadow.begin(op)
    if op.value not in sys.modules and (
        label := monitor.marks.contents([sys.path]) or monitor.marks.key(vars(sys), "path")
    ):
        pending.given = pending.control = label

        def finish(module: Any) -> Label | None:
            monitor.marks.set_whole(module, label)
            return label

        pending.finish = finish


def _import_from(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op, 1)
    attributes.load(monitor, shadow, pending, _operands(pending)[0], op.value)


def _import_star(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    module = shadow.begin(op).values[0]
    monitor.marks.copy_keys(memory.namespace_of(shadow.frame), peek.own_dict(module))


def _push_error(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    shadow.labels[op.depth - 1 : op.depth + 1] = [None, shadow.labels[op.depth - 1]]


def _match_error(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    """Another error could have gone to another clause."""
    slot = op.depth - 1
    named = shadow.labels[slot] or monitor.marks.contents([memory.slot(shadow.frame, slot)])
    error = shadow.labels[slot - 1]
    shadow.labels[slot] = named or (error.among(None) if error and not op.pausing else None)


def _inspect(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op, 1)
    subject = _operands(pending)[0]
    pending.given = natives.size(monitor, subject) if op.name == "GET_LEN" else subject[1]
    pending.control = subject[1]


def _match(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    """The result is a tuple of the parts that the pattern names, or None."""
    pending, heap = shadow.begin(op, op.pops or 2), monitor.marks
    subject, names = pending.values[0], pending.values[-1]
    pending.given = pending.control = first(pending.labels)
    pending.reads_attributes = int(op.kind == "match_class")
    if op.kind == "match_keys":
        subject = peek.referents(subject)[0] if type(subject) is types.MappingProxyType else subject
        parts = [heap.key(subject, key) for key in names]
        pending.given = pending.given or heap.contents([names]) or (first(parts) if heap.extent(subject) else None)
    else:
        positional = peek.class_attribute(type(subject), "__match_args__")
        naming = heap.class_attribute(type(subject), "__match_args__") or heap.contents([positional])
        pending.given = pending.given or (naming if op.arg else None)
        names = (*(positional[: op.arg] if type(positional) is tuple else [""] * op.arg), *names)
        parts = [attributes.label_of(monitor, subject, name) for name in names]

    def finish(result: Any) -> Label | None:
        for index, label in enumerate(parts if type(result) is tuple else ()):
            heap.set_key(result, index, label)
        found = pending.given or pending.fed
        if found and result is None:  # a list stands for the tuple that a match would have given
            found = found.also(Known([pools.as_list(heap, pools.of(heap, pending))]))
        return found

    pending.finish = finish


RULES: dict[str, Callable[[Monitor, Shadow, Op], None]] = {
    **dict.fromkeys(("nop", "jump", "pop"), _nothing),
    **dict.fromkeys(("constant", "null", "blank"), _clean),
    **dict.fromkeys(("combine", "function"), _combine),
    **dict.fromkeys(("store_item", "delete_item"), _store_item),
    **dict.fromkeys(("truth", "branch"), _truth),
    **dict.fromkeys(("build", "build_dict"), _build),
    **dict.fromkeys(("add", "extend"), _add),
    **dict.fromkeys(("advance", "send"), _advance),
    **dict.fromkeys(("yield", "return"), _give),
    **dict.fromkeys(("match_keys", "match_class"), _match),
    "keep_top": _keep_top, "copy": _copy, "swap": _swap, "load_local": _load_local, "store_local": _store_local,
    "load_cell": _load_cell, "store_cell": _store_cell, "load_name": _load_name, "store_name": _store_name,
    "load_attribute": _load_attribute, "load_super": _load_super, "store_attribute": _store_attribute,
    "load_item": _load_item, "operate": _operate, "contains": _contains, "to_tuple": _to_tuple, "unpack": _unpack,
    "reraise": _reraise,
    "iterate": _iterate, "raise": _raise, "call": calls.call, "call_spread": calls.call_spread, "import": _import,
    "import_from": _import_from, "import_star": _import_star, "enter": calls.enter_with,
    "exit": calls.exit_with_error, "push_error": _push_error, "match_error": _match_error, "inspect": _inspect,
}  # fmt: skip
