"""Classes whose special methods healed state decides. No instruction names those, so each instance is healed."""

from __future__ import annotations

import gc
import itertools
import sys
from collections.abc import Iterable
from typing import Any

from ..bytecode import memory, peek
from ..bytecode.listing import Op
from .labels import Label
from .marks import Marks
from .shadow import Shadow

_SPECIAL_METHODS = "<special methods>"
_ASKING = frozenset(
    """call call_spread operate contains truth branch iterate advance unpack extend enter load_item store_item
    delete_item""".split()
)
#: The others are read by name, or are no code.
NAMES = frozenset(
    f"__{prefix}{name}__"
    for prefixes, names in {
        ("",): """new init del call repr str format bytes hash bool len eq ne lt le gt ge iter next reversed contains
        getitem setitem delitem missing getattr getattribute setattr delattr get set delete enter exit aenter aexit
        aiter anext await index int float complex neg pos abs invert round trunc floor ceil fspath buffer
        instancecheck subclasscheck class_getitem init_subclass""",
        ("", "r", "i"): "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor",
    }.items()
    for prefix in prefixes
    for name in names.split()
)


def label_of(heap: Marks, cls: type) -> Label | None:
    mark = heap.of(cls)
    return mark.attributes.get(_SPECIAL_METHODS) if mark else None


def decide(heap: Marks, classes: Iterable[Any], label: Label) -> None:
    """The label lists the code that they could have been given."""
    family = [each for each in classes if peek.is_a(each, type) and not peek.is_native_class(each)]
    new, seen = set[int](), set[int]()
    for cls in family:
        if id(cls) not in seen and (label.others or not label_of(heap, cls)):
            new |= set() if (earlier := label_of(heap, cls)) else {id(cls)}
            heap.make(cls).attributes[_SPECIAL_METHODS] = label.joined(earlier)
            heap.has_reshaped = True
            seen.add(id(cls))
            family += type.__subclasses__(cls)
    for each in _instances(new) if new else ():
        heap.set_whole(each, label.among(None))


def label_operands(heap: Marks, shadow: Shadow, op: Op) -> Label | None:
    """The instruction may run their special methods. Gives a label that lists the code which those could have been."""
    found, start = None, op.depth - op.pops - (op.kind == "advance")
    for slot, value in enumerate(memory.slots(shadow.frame, start, op.depth) if op.kind in _ASKING else (), start):
        if label := label_of(heap, type(value)):
            shadow.labels[slot], found = shadow.labels[slot] or label.among(None), label.joined(found)
    return found


def _instances(classes: set[int]) -> list[Any]:
    things = gc.get_objects()
    if gc.get_freeze_count():  # the collector does not list frozen objects, so their holders have to lead to them
        seen, level = set(map(id, things)), [sys.modules, *things]
        while level := [each for each in gc.get_referents(*level) if gc.is_tracked(each) and id(each) not in seen]:
            level = list({id(each): each for each in level}.values())
            seen.update(map(id, level))
            things += level
    found = list(itertools.compress(things, map(classes.__contains__, map(id, map(type, things)))))
    things.clear()
    return found
