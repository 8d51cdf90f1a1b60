"""Objects that surveyed code only assigns an attribute of, as in `job.size = measure(path)`.

No other code gets them, so they are kept out of the survey, which would mix them with all else that it finds.
"""

from __future__ import annotations

import types
from collections.abc import Collection
from typing import Any, NamedTuple

from ..bytecode import peek
from ..bytecode.listing import Op
from . import atoms, callees, marks
from .ghost_heap import World
from .labels import Label
from .shadow import Shadow


class Target(NamedTuple):
    load: Op
    store: Op
    owner: Any


def among(heap: marks.Marks, shadow: Shadow, ops: Collection[Op], slots: list[Any]) -> list[Target]:
    rebound = {slot for op in ops if op.kind.endswith("_local") and op.kind != "load_local" for slot in op.slots}
    entered = {op.target for op in shadow.code.ops}  # the owner could come from elsewhere
    found, stores = [], {op for op in ops if op.kind == "store_attribute"} - entered
    for load in (op for op in ops if op.kind == "load_local" and len(op.slots) == 1):
        (slot,), store = load.slots, load.next
        is_plain = slot not in rebound and slot not in shadow.code.cells and not shadow.labels[slot]
        if is_plain and store and store in stores:
            found += [Target(load, store, slots[slot])] if _stores_plainly(heap, slots[slot], store.value) else []
    return found


def _stores_plainly(heap: marks.Marks, owner: Any, name: str) -> bool:
    cls = type(owner)
    if not atoms.is_live(owner) or name.startswith("__") or peek.native_base(cls) is not object:
        return False
    member = peek.class_attribute(cls, name)
    return (
        not (heap.whole(owner) or heap.class_attribute(cls, name) or heap.class_attribute(cls, "__setattr__"))
        and not any(callees.is_standard(peek.class_name(each)) for each in peek.mro(cls)[:-1])
        and peek.class_attribute(cls, "__setattr__") is vars(object)["__setattr__"]
        and (member is peek.ABSENT or marks.is_scalar(member) or type(member) is types.MemberDescriptorType)
    )


def write(world: World, targets: list[Target], label: Label) -> None:
    for _, store, owner in targets:
        world.set_attribute(owner, store.value, atoms.UNKNOWN)
        world.marks.set_attribute(owner, store.value, label.joined(world.marks.attribute(owner, store.value)))
