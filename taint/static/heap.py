"""The abstract heap: one store for the whole analysis, changed in place in the order that code is visited.

Paths do not copy it. A write that replaces a value keeps the old one in a journal, and a path that forked
before the write gets it back with `rejoin`. So the store always covers the path that is being followed.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

import attrs

from ..ir import nodes as ir
from .values import ABSENT, Marker, Taint, Unknown, Value, join

if TYPE_CHECKING:
    from guardcore.sinks.policy import Sink

    from ..source.finder import Location
    from .frames import Context, Path
    from .values import Atom

#: `data` is parsed data of unknown shape; `opaque` is an object of native code; a `view` shows another
#: object's attributes as a dict; `cells` are the variables that closures share.
Kind = Literal[
    "instance", "list", "tuple", "set", "dict", "data", "view", "iterator", "opaque", "super", "cells",
    "function", "generator", "class", "module",
]  # fmt: skip
_BUFFERS = ("builtins.bytearray", "array.array", "mmap.mmap", "io.BytesIO")
SEQUENCES = ("list", "tuple", "set")
MAPPINGS = ("dict", "view", "data")
#: An attribute is keyed by its name, an item by its `Const`, and everything else by one of the markers below.
Key = Hashable
#: Items under keys or at positions that are not known.
REST = Marker("rest")
#: The keys of `REST`.
KEYS = Marker("keys")
#: The length, if known; tainted when a heal chose the length or the order.
SIZE = Marker("size")
#: Attributes set under names that are not known.
ANY_NAME = Marker("any name")
#: What an iterator or a view reads from, or the hidden state of an opaque object.
INNER = Marker("inner")
#: Tainted if healed state decides that a decorator gives the class special methods.
RESHAPED = Marker("reshaped")
_MAX_RESTORED = 16
_stamp = attrgetter("stamp")


@attrs.define(eq=False, weakref_slot=False)
class Slot:
    owner: Obj
    key: Key
    value: Value
    #: When it last changed, as a position in the journal.
    stamp: int = 0
    #: How often a join has brought back what a write had replaced.
    restored: int = 0


@attrs.define(eq=False, repr=False)
class Obj:
    """Every object that one place in the program makes under one chain of calls."""

    kind: Kind
    cls: Atom | None = None
    slots: dict[Key, Slot] = attrs.Factory(dict)
    born: int = 0
    stamp: int = 0
    #: It stands for several objects, so a write may miss the one that is read later.
    many: bool = False
    #: A model made it, and its real type may be another one that behaves alike.
    approximate: bool = False
    #: Unread code holds it, and may read or change it at any time.
    escaped: Unknown | None = None
    #: A write to it may have to be reported.
    watched: bool = False
    #: Fills in its slots from a live object, when they are first needed.
    fill: Callable[[], None] | None = None
    #: Copies in what it shows of another object, each time that it is read.
    refresh: Callable[[], None] | None = None
    #: The dict whose `items()` it is.
    pairs_of: Obj | None = None

    @property
    def is_buffer(self) -> bool:
        """A view of it keeps it from changing its size."""
        return any(getattr(each, "name", "").startswith(_BUFFERS) for each in getattr(self.cls, "mro", (self.cls,)))

    def __repr__(self) -> str:
        return f"<{self.kind} {getattr(self, 'name', '')}#{self.born}>"


@attrs.define(eq=False, repr=False)
class Module(Obj):
    name: str = attrs.field(kw_only=True)
    location: Location | None = None
    #: It comes from models, and a name is looked up only when it is used.
    modelled: bool = False
    #: The name of its file, which differs from `name` for a script.
    public_name: str = ""
    #: A sink that its body calls, if it was imported from inside a function.
    effect: Sink | None = None
    #: The program has got hold of its `__path__`.
    shows_path: bool = False

    @property
    def is_own(self) -> bool:
        return self.location is not None and self.location.origin == "project"


Closure = tuple[tuple[frozenset[str], Obj], ...]


@attrs.define(eq=False, repr=False)
class Function(Obj):
    name: str = attrs.field(kw_only=True)
    code: ir.Code = attrs.field(kw_only=True)
    module: Module = attrs.field(kw_only=True)
    closure: Closure = ()
    #: It is a library's stand-in, and not the program's own code.
    standin: bool = False


@attrs.define(eq=False, repr=False)
class Class(Obj):
    name: str = attrs.field(kw_only=True)
    bases: tuple[Atom, ...] = ()
    mro: tuple[Atom, ...] = ()
    annotations: tuple[tuple[str, str], ...] = ()
    standin: bool = False
    #: The fields of a dataclass or a named tuple, in order.
    fields: tuple[str, ...] | None = None
    #: Fields that a dataclass leaves out of its comparisons.
    uncompared: frozenset[str] = frozenset()
    completed: bool = False
    #: The members that were written or deleted after that. None stands for a computed name.
    replaced: frozenset[str | None] = frozenset()
    #: One of its bases may be any of several classes; `bases` has them all.
    uncertain: bool = False


@attrs.define(eq=False, repr=False)
class Generator(Obj):
    """A generator or a coroutine."""

    function: Function = attrs.field(kw_only=True)
    context: Context = attrs.field(kw_only=True)
    #: What its frame held at each `yield` so far.
    suspended: dict[ir.Operation, Path] = attrs.Factory(dict)
    #: What else its frame may keep alive.
    held: dict[Obj, None] = attrs.Factory(dict)


@attrs.define(eq=False, repr=False)
class Pipe(Obj):
    """An iterator that works out each element from others: `enumerate`, `zip`, `map` or `filter`."""

    step: Callable[[], tuple[Value, Taint | None]] | None = None


class Heap:
    def __init__(self) -> None:
        #: Each change, with the slot's value and stamp before it; `None` for progress of any other kind.
        self.journal: list[tuple[Slot, Value, int] | None] = [None]
        self._replaced: list[int] = []
        #: What the running call has looked at.
        self.reads: set[Obj | Slot] = set()
        #: The last healed value that was read.
        self.healed_read: Value | None = None
        #: Objects older than this are shared with other threads, and no write to them is final.
        self.shared_before = 0
        self.holds_healed = False
        #: Counts reads, writes and the journal entries looked at, for the budget.
        self.work = 0

    @property
    def now(self) -> int:
        return len(self.journal)

    def touch(self, obj: Obj | None = None) -> None:
        """Note progress that is no change of a slot, so that loops go round again."""
        self.journal.append(None)
        if obj:
            obj.stamp = len(self.journal)

    def slots(self, obj: Obj) -> dict[Key, Slot]:
        if obj.fill:
            fill, obj.fill = obj.fill, None
            fill()
        if obj.refresh:
            refresh, obj.refresh = obj.refresh, None
            try:
                refresh()
            finally:
                obj.refresh = refresh
        self.reads.add(obj)
        return obj.slots

    def get(self, obj: Obj, key: Key) -> Value:
        slot = self.slots(obj).get(key)
        self.work += 1
        if slot is None:
            return ABSENT
        self.work += len(slot.value.atoms)
        self.reads.add(slot)
        if slot.value.taint:
            self.healed_read = slot.value
        return slot.value

    def preset(self, obj: Obj, key: Key, value: Value) -> None:
        """Give a slot the value that it has had all along."""
        obj.slots[key] = Slot(obj, key, value)

    def put(self, obj: Obj, key: Key, value: Value, *, replace: bool = False, initial: bool = False) -> Slot:
        """Add to what a slot may hold. `replace` drops the rest where that is sound; `initial` drops absence."""
        slot = self.slots(obj).get(key)
        if slot is None:
            slot = obj.slots[key] = Slot(obj, key, ABSENT)
            obj.stamp = len(self.journal) + 1
        else:
            initial = False
        self.reads.add(slot)
        old = slot.value
        new = join(old, value)
        self.work += 2 + len(new.atoms)
        # Replacing and restoring the same things over and over would keep every call that reads them from settling.
        final = replace and (slot.restored < _MAX_RESTORED or (old.taint is not None and value.taint is None))
        if initial or (final and not obj.many and obj.born >= self.shared_before and not value.covers(old)):
            new = value
            if replace and new is not old:
                self._replaced.append(len(self.journal))
        if new is not old:
            self.holds_healed = self.holds_healed or new.taint is not None
            self.journal.append((slot, old, slot.stamp))
            slot.value, slot.stamp = new, len(self.journal)
        return slot

    def rejoin(self, mark: int, *, every: bool = False) -> None:
        """Also cover the store as it was at `mark`; with `every`, as it was at any time since."""
        if not self._replaced or self._replaced[-1] < mark:
            return
        lost: dict[Slot, Value] = {}
        for position in reversed(self._replaced):
            if position < mark:
                break
            entry = self.journal[position]
            assert entry
            slot, old, stamp = entry
            if every:
                lost[slot] = join(lost.get(slot, old), old)
            elif slot.owner.born < mark:
                while stamp > mark and (earlier := self.journal[stamp - 1]):
                    _, old, stamp = earlier
                lost[slot] = old
            self.work += 1
        for slot, old in lost.items():
            stamp = slot.stamp
            slot.restored += self.put(slot.owner, slot.key, old).stamp != stamp

    def take_back(self, slot: Slot, value: Value, stamp: int) -> None:
        """The slot counts as unchanged since `stamp`, or a thread that reads it would be followed for ever."""
        self.journal.append((slot, slot.value, slot.stamp))
        slot.value, slot.stamp = value, stamp

    def forget_replaced(self, mark: int) -> None:
        """No path can go back to before these writes."""
        while self._replaced and self._replaced[-1] >= mark:
            self._replaced.pop()

    def grew_since(self, mark: int) -> bool:
        seen = set()
        for position in range(mark, len(self.journal)):
            entry = self.journal[position]
            self.work += 1
            if entry is None:
                return True
            slot, old, _ = entry
            if slot not in seen:
                seen.add(slot)
                if not old.covers(slot.value):
                    return True
        return False


def unchanged(reads: set[Obj | Slot], since: int) -> bool:
    return max(map(_stamp, reads), default=0) <= since
