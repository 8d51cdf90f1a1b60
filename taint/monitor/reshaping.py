"""Classes whose special methods healed state decides. No instruction names those, so each instance is healed."""

from __future__ import annotations

import gc
import itertools
import sys
from collections.abc import Iterable
from typing import Any

from ..bytecode import peek
from .labels import Label
from .marks import Marks

_SPECIAL_METHODS = "<special methods>"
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
    """For an instance that is made now."""
    mark = heap.of(cls)
    return mark.attributes.get(_SPECIAL_METHODS) if mark else None


def decide(heap: Marks, classes: Iterable[Any], label: Label) -> None:
    family = [each for each in classes if peek.is_a(each, type) and not peek.is_native_class(each)]
    new, label = set[int](), label.among(None)
    for cls in family:
        if not label_of(heap, cls):
            heap.make(cls).attributes[_SPECIAL_METHODS] = label
            new.add(id(cls))
            family += type.__subclasses__(cls)
    for each in _instances(new) if new else ():
        heap.set_whole(each, label)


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
