"""Models of the native functions and methods that build, read and change collections."""

from __future__ import annotations

import _string  # type: ignore[import-not-found]
import types
from typing import Any

from ..bytecode import peek
from . import attributes, effects, iterators, judging, marks
from .labels import Label, any_of, first
from .natives import Native, model
from .others import Known

_SMALL_HEAP = 32


@model("builtins.list tuple set frozenset", "builtins.list.copy", "builtins.set.copy", "collections.deque")
def _copy(native: Native) -> object:
    if len(native.call.arguments) > 1 or native.call.keywords:
        return NotImplemented
    if "set" in native.call.name:
        native.pending.inspects = native.marks.contents
        native.pending.risk = native.inputs(bool(native.call.owner))
    native.copy(*native.call.arguments)
    return None


@model("builtins.tuple.__new__")
def _new_tuple(native: Native) -> None:
    """A named tuple is made with this."""
    original, pending = native[1], native.pending
    fields = peek.stored(native[0][0], "_fields")
    for index, name in enumerate(fields if type(fields) is tuple and type(original[0]) is tuple else ()):
        for value in original[0][index : index + 1] if name in native.monitor.targets.state else ():
            label = original[1] or native.marks.element(original[0], value, index)
            judging.before_store(native.monitor, native.shadow, native[0][0], name, (value, label), guard=False)
    native.copy(*native.call.arguments[1:])
    if type(original[0]) is tuple:

        def finish(result: Any) -> Label | None:
            native.marks.copy_keys(result, original[0])
            return pending.given

        pending.finish = finish


@model("builtins.dict", "builtins.dict.copy", "collections.OrderedDict", "collections.OrderedDict.copy")
def _dict(native: Native) -> None:
    native.merged(native.call.arguments, native.call.keywords)


@model("collections.defaultdict")
def _defaultdict(native: Native) -> None:
    native.merged(native.call.arguments[1:], native.call.keywords)
    native.pending.given = native.pending.given or native[0][1]


@model("builtins.dict.update __init__", "collections.OrderedDict.update __init__")
def _update(native: Native) -> None:
    for name, value in native.call.keywords.items():
        native.store(native[0], (name, None), value)
    for other in native.call.arguments[1:]:
        native.update(native[0], other)


@model("builtins.dict.get", "builtins.mappingproxy.get")
def _get(native: Native) -> None:
    """The result is the item, or else the last argument."""
    (mapping, _), (key, _), (_, fallback), pending = native[0], native[1], native[2], native.pending
    native.load(native[0], native[1], may_add=False)
    if not (marks.is_scalar(key) and peek.is_a(mapping, dict) and dict.__contains__(mapping, key)):
        pending.given = any_of(pending.given, fallback)
    if pending.given and (native[0][1] or native.inputs(1) or native.marks.extent(mapping)):
        pending.given = pending.given.joined(fallback).also(Known([native[2][0]]))
    found = pending.given
    pending.finish = lambda result: found


@model("builtins.dict.pop", "collections.OrderedDict.pop")
def _pop_key(native: Native) -> None:
    _get(native)
    found = native.pending.given
    native.store(native[0], native[1], None)
    native.pending.given = found


@model("builtins.dict.setdefault", "collections.OrderedDict.setdefault")
def _setdefault(native: Native) -> None:
    (mapping, _), (key, picking) = native[0], native[1]
    _get(native)
    found = native.pending.given
    if picking or not (marks.is_scalar(key) and dict.__contains__(mapping, key)):
        native.store(native[0], native[1], (native[2][0], found))
    native.pending.given = found


@model("builtins.dict.__getitem__", "builtins.list.__getitem__", "builtins.tuple.__getitem__", "operator.getitem")
def _getitem(native: Native) -> None:
    native.load(native[0], native[1])


@model(
    "builtins.dict.__setitem__ __delitem__",
    "collections.OrderedDict.__setitem__ __delitem__",
    "builtins.list.__setitem__ __delitem__",
)
def _setitem(native: Native) -> None:
    native.store(native[0], native[1], native[2] if len(native.call.arguments) > 2 else None)


@model("builtins.dict.__contains__")
def _contains(native: Native) -> None:
    native.gives(native[0][1] or native.inputs(1) or native.presence(native[0][0], native[1][0]))


@model("builtins.list.append", "collections.deque.append", "builtins.set.add", "_queue.SimpleQueue.put put_nowait")
def _append(native: Native) -> None:
    native.add(native[0], native.call.find(1, "item"))


@model("collections.deque.appendleft insert", "builtins.list.insert")
def _insert(native: Native) -> None:
    picking = native[1][1] if len(native.call.arguments) > 2 else None
    native.add(native[0], native.call.arguments[-1], at_end=False, picking=picking)


@model("heapq.heappush")
def _heappush(native: Native) -> None:
    native.add(native[0], native[1], at_end=False)
    native.rearrange(native[0], native.inputs(1))
    _compare_within(native)


@model("builtins.list.extend __init__ __iadd__", "collections.deque.extend", "builtins.set.update")
def _extend(native: Native) -> object:
    if len(native.call.all()) != 2:
        return NotImplemented
    native.extend(native[0], native[1], at_end=not native.call.name.endswith("__init__"))
    return None


@model("builtins.list.pop", "collections.deque.pop popleft", "builtins.set.pop", "_queue.SimpleQueue.get get_nowait")
def _pop(native: Native) -> None:
    native.take(native[0], native.inputs(1))


@model("heapq.heappop")
def _heappop(native: Native) -> None:
    _compare_within(native)
    native.take(native[0])


def _compare_within(native: Native) -> None:
    """What the heap holds decides which of its elements are compared. Few comparisons do more than compute."""
    pending = native.pending
    pending.inspects = native.marks.contents
    heap = native[0][0]  # a large one has been built by calls that labelled its order
    is_small = type(heap) is list and len(heap) <= _SMALL_HEAP
    pending.risk = pending.risk or (native.marks.contents([heap]) if is_small else native.marks.on(heap))
    if native.monitor.protected.effects().in_any(effects.asked_by(native.call.name)):
        pending.given = pending.given or native.marks.contents([native[0][0]])


@model("builtins.list.clear reverse", "collections.deque.clear reverse rotate", "builtins.set.clear")
def _move(native: Native) -> None:
    native.rearrange(native[0], native.inputs(1), removes=native.call.name.endswith("clear"))


@model("builtins.list.remove", "collections.deque.remove", "builtins.set.remove discard")
def _remove(native: Native) -> None:
    native.pending.inspects = native.marks.contents
    native.rearrange(native[0], native.inputs(), removes=True)


@model("builtins.dict.clear", "collections.OrderedDict.clear")
def _clear(native: Native) -> None:
    deciding = native.deciding(native[0])
    native.loses(
        native[0][0], marks.members(native[0][0]) if deciding or native.is_watched(native[0][0]) else (), deciding
    )
    native.marks.set_whole(native[0][0], deciding)
    if not deciding and (mark := native.marks.of(native[0][0])):
        mark.keys, mark.whole, mark.every, mark.shape = {}, None, None, None


def _ordering(native: Native) -> Label | None:
    """What decides the order, apart from what a key function in Python returns."""
    key, reference = native.call.keywords.get("key", (None, None))
    native.pending.inspects = native.marks.contents
    options = first(label for _, label in native.call.keywords.values())
    if peek.is_exactly(key, (types.FunctionType, types.MethodType)):
        native.pending.control = native.pending.control or reference
        native.monitor.hand_callables(native.shadow, native.pending, [key])
        return options
    native.monitor.hand_callables(native.shadow, native.pending, [key] if key else [])
    return options or (native.marks.holds if key else native.marks.contents)(native.call.values())


@model("builtins.list.sort")
def _sort(native: Native) -> None:
    native.source(native[0])
    native.rearrange(native[0], _ordering(native))


@model("builtins.sorted min max")
def _sorted(native: Native) -> object:
    if len(native.call.arguments) != 1:
        return NotImplemented
    source, pending = native.source(native[0]), native.pending
    ordering = _ordering(native)
    pending.given = pending.given or ordering
    pending.gives = "new" if native.call.name == "builtins.sorted" else "any"

    def finish(result: Any) -> Label | None:
        found = pending.given or pending.fed or pending.pace
        if native.call.name == "builtins.sorted":
            source.fill(result)
            return found and found.among(None)
        return found or source.label_of(result)

    pending.finish = finish
    return None


@model("builtins.sum", "builtins.str.join", "builtins.bytes.join")
def _fold(native: Native) -> None:
    """It takes every element, whatever they are."""
    native.source(native[1 if native.call.owner else 0])
    pending = native.pending
    inputs, pending.inspects, pending.gives = native.inputs(), native.marks.contents, "new"
    pending.finish = lambda result: inputs or pending.given or pending.fed or pending.pace
    pending.risk = pending.risk or inputs
    if not iterators.is_iterator(native[1 if native.call.owner else 0][0]):
        pending.given = pending.given or inputs


@model("builtins.str.format format_map")
def _format(native: Native) -> object:
    """Only the fields that the template names go into the text."""
    (template, label), heap = native[0], native.marks
    numbers = iter(range(len(native.call.arguments)))
    try:
        fields = [each[1:3] for each in _string.formatter_parser(template) if each[1] is not None]
    except (ValueError, TypeError):
        return NotImplemented
    is_mapped = native.call.name.endswith("map")
    if label or any("{" in spec for _, spec in fields) or (is_mapped and type(native[1][0]) is not dict):
        return NotImplemented
    for field, _ in fields:
        name, path = _string.formatter_field_name_split(field)
        name = next(numbers, 0) if name == "" else name
        if is_mapped:
            value, found = native[1][0].get(name), native[1][1] or heap.key(native[1][0], name)
        else:
            value, found = native.call.find(name + 1) if type(name) is int else native.call.find(-1, str(name))
        for is_attribute, part in path:
            if is_attribute and peek.stored(value, part) is not peek.class_attribute(type(value), part):
                value, found = peek.stored(value, part), found or attributes.label_of(native.monitor, value, part)
            elif not is_attribute and type(value) is dict:
                value, found = value.get(part), found or heap.key(value, part)
            else:
                found = (
                    found
                    or heap.holds([value])
                    or (attributes.label_of(native.monitor, value, part) if is_attribute else None)
                )
        label = label or found or heap.contents([value])
    native.gives(label)
    native.pending.inspects = heap.holds
    return None
