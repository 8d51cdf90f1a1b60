"""Reading and changing lists, tuples, sets, deques and dictionaries."""

from __future__ import annotations

import array
import collections
import types
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import atoms, guarded_state, iterators, judging, lifetimes, marks, others, pools, unwalked
from .callees import Argument
from .computed import FACTORY, MISSING, kept_hooks
from .iterators import Source
from .labels import Label, any_of, first
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

SEQUENCES = (list, tuple, collections.deque)
SETS = (set, frozenset)
_SHORT = 64
#: These instructions judge what native code calls, once they have seen all their operands.
_JUDGING_CALLBACKS = ("call", "call_spread", "advance", "contains")


class Access:
    """One instruction's dealings with containers."""

    def __init__(self, monitor: Monitor, shadow: Shadow, pending: Pending, *, fresh: bool = False) -> None:
        self.monitor, self.marks, self.shadow, self.pending = monitor, monitor.marks, shadow, pending
        #: A scheduler's own lists and tables say only when things run. What it spreads into a call is the program's.
        self.decides = shadow.role != "plumbing" or pending.op.kind == "call_spread" or pending.op.name == "DICT_MERGE"
        # A container that the frame is still building can only be reached through its result.
        self.control = (
            shadow.own if fresh or (shadow.vouched is not None and pending.op.kind == "store_item") else shadow.writes
        )

    def note(self, label: Label | None) -> Label | None:
        return self.shadow.step(label, "it is put into a container")

    def deciding(self, target: Argument) -> Label | None:
        """What decides that this object is changed. The others that it could have been are changed too."""
        thing, label = target
        self.pending.changes.append(thing)
        self.marks.note_change(thing)
        for other in unwalked.spelled_out(label.alternatives(thing)) if label else ():
            if (mark := self.marks.of(other)) and mark.whole and not mark.guard:
                continue
            is_alike = peek.native_base(type(other)) is peek.native_base(type(thing))
            is_alike = is_alike or (peek.is_a(other, dict) and peek.is_a(thing, dict))
            is_viewed = type(thing) is memoryview and peek.is_a(other, (bytearray, array.array))
            if atoms.is_live(other) and (is_alike or is_viewed):
                self.marks.set_whole(other, changed := self.note(label and label.among(None)))
                self.monitor.mutate(other, changed) if not peek.is_a(other, marks.COLLECTIONS) else None
        found = label or self.control
        for given in self.pending.arguments or zip(self.pending.values, self.pending.labels, strict=False):
            lifetimes.kept(self.monitor, self.shadow, given, found) if given[0] is not thing else None
        if not found:
            guarded_state.changed_in_place(self.monitor, self.shadow, thing)
        return self.note(found and found.among(None))

    def loses(self, collection: object, things: Iterable[object], deciding: Label | None) -> None:
        """Healed state decides that these are taken out of it. Any heal would have written where this one does."""
        if not deciding and self.is_watched(collection):
            self.marks.add_former(collection, things)
        elif deciding and self.decides:
            things = [each for each in things if not marks.is_scalar(each)]
            for each in things:
                lifetimes.decided(self.monitor, self.shadow, each, deciding)
            if self.shadow.own or not self.shadow.context.healing:
                self.marks.add_former(collection, things)

    def overwrites(self, collection: object, earlier: Label | None, deciding: Label | None) -> None:
        """Had it not, the place would still hold what a way not taken has put there."""
        if deciding and earlier and self.decides and (self.shadow.own or not self.shadow.context.healing):
            self.marks.add_candidates(collection, others.merged(*others.settled(earlier.others)))

    def is_watched(self, collection: object) -> bool:
        return bool((mark := self.marks.of(collection)) and mark.is_picked_from)

    def gains(self, collection: object) -> None:
        """Had healed state been different, the instruction could have put any object in its reach into it."""
        if self.decides:
            self.marks.add_candidates(collection, pools.of(self.marks, self.pending))

    def reshape(self, thing: object, label: Label | None, *, stable: int = 0) -> None:
        if self.decides:
            self.marks.set_shape(thing, label, stable=stable)

    def source(self, iterable: Argument, *, is_private: bool = False) -> Source:
        """The instruction iterates over it. `is_private`: nothing else holds the iterator."""
        source, pending = Source(self.monitor, *iterable), self.pending
        control = self.control if is_private else self.control or self.shadow.writes
        if control and self.decides:
            lifetimes.advanced(self.monitor, self.shadow, source.iterators, control)
        source.advanced(self.note(control or (source.extent if source.iterators else None)))
        if (label := iterable[1]) and pending.op.kind != "advance":  # a loop's walk does this
            from . import ghost

            behind = self.marks.candidates(iterable[0]) if source.iterators else []
            if instead := [
                *label.of_classes(iterable[0], iterators.may_advance),
                *filter(iterators.may_advance, behind),
            ]:
                pending.could_get(ghost.go_on(self.monitor, self.shadow, label, instead, []))
        pending.sources.append(source)
        if not all(type(each) is types.FunctionType for each in source.callables):  # such as `getattr`
            pending.reads_attributes = 2
        if source.filters and not pending.inspects:
            pending.inspects = self.marks.contents if source.looks_inside else self.marks.extents
        pending.control = pending.control or source.extent
        pending.given = pending.given or source.extent
        self.monitor.hand_callables(self.shadow, pending, source.callables)
        if pending.op.kind not in _JUDGING_CALLBACKS and pending.calls_back:
            self.monitor.judge_handed(self.shadow, pending, pending.given or self.marks.holds(pending.values))
        return source

    def of_key(self, key: object) -> Label | None:
        return (self.marks.holds if marks.key_of(key) is marks.ANY_KEY else self.marks.contents)([key])

    def chosen(self, collection: Any, label: Label | None) -> Label | None:
        """Healed state picks one of its elements."""
        return label and label.among(others.listed(pools.members(self.marks, collection), collection))

    def through(self, label: Label | None, key: Any) -> Label | None:
        """The reference is healed, so the item could have been another container's."""
        if not label or not label.others:
            return label
        return label.among(pools.items(self.marks, label.others, key if marks.is_scalar(key) else peek.ABSENT))

    def load(self, container: Argument, key: Argument, *, may_add: bool = True) -> None:
        (thing, reference), (index, picking), pending = container, key, self.pending
        if type(thing) is types.MappingProxyType:
            thing = iterators._inner(thing)[0]
        picking = picking or self.of_key(index)
        pending.given, pending.risk = reference or picking, picking
        pending.control = reference
        if reference and may_add:
            self._others_fill_themselves(thing, reference)
        if peek.is_a(thing, dict):
            if may_add and peek.is_a(thing, collections.defaultdict):
                self._default(thing, reference, index, picking)
            elif may_add and not iterators.has_native(thing, "__missing__"):
                self._missing(thing, index, picking)
            another = self.through(reference, peek.ABSENT if picking else index)
            picked = picking and picking.among(others.listed(pools.values(self.marks, thing), thing))
            found = any_of(picked, self.marks.key(thing, index), another)
            if found and reference:
                found = found.also(*self.marks.alternatives_at(thing, None))
            pending.given, pending.gives = found, "exact"

            def finish(result: Any) -> Label | None:
                label = any_of(found or self.marks.key(thing, index), pending.fed)
                if peek.is_a(thing, collections.defaultdict):  # it keeps what its factory gave
                    guarded_state.taken_from(self.monitor, thing, result)
                    if pending.fed:
                        self.marks.set_key(thing, index, self.note(pending.fed))
                return label.also(pending.returned) if label and pending.control else label  # from its factory

            pending.finish = finish
        elif peek.is_a(thing, SEQUENCES) and type(index) in (int, bool):
            size = peek.native_base(type(thing)).__len__(thing)  # type: ignore[attr-defined]
            # A healed reference may stand for the same elements in another order, as `sorted` gives them.
            moved = self.chosen(thing, picking or self.marks.position(thing, index) or reference)
            found = moved and moved.joined(self.through(reference, index))
            pending.given, pending.gives = found, "exact"
            pending.finish = lambda result: found or self.marks.element(thing, result, index % max(size, 1))
        elif peek.is_a(thing, (list, tuple)) and type(index) is slice:
            self.copy((thing, pending.given), is_counted=True)
        else:
            pending.given = pending.given or self.marks.contents([thing])

    def _others_fill_themselves(self, mapping: Any, reference: Label) -> None:
        from . import ghost

        own = FACTORY.__get__(mapping) if (is_alike := peek.is_a(mapping, collections.defaultdict)) else None
        for other in reference.of_classes(mapping, lambda each: peek.is_a(each, collections.defaultdict)):
            self.marks.set_whole(other, None if is_alike else self.note(reference.among(None)))
            if (factory := FACTORY.__get__(other)) is not own and kept_hooks([other], MISSING):
                made = ghost.go_on(self.monitor, self.shadow, reference, [], [factory])
                self.marks.add_former(other, made)
                self.pending.could_get(made)

    def _missing(self, mapping: Any, key: Any, picking: Label | None) -> None:
        if deciding := picking or self.presence(mapping, key):
            self.pending.control = deciding
            hook = types.MethodType(peek.class_attribute(type(mapping), "__missing__"), mapping)
            self.monitor.hand_callables(self.shadow, self.pending, [hook])

    def _default(self, mapping: Any, reference: Label | None, key: Any, picking: Label | None) -> None:
        picking = picking or (None if _has(mapping, key) else self.marks.attribute(mapping, "default_factory"))
        is_unseen = _keeps_arguments(factory := FACTORY.__get__(mapping))
        if deciding := picking or self.presence(mapping, key):  # it decides whether the factory runs
            self.pending.control = deciding
            self.monitor.hand_callables(self.shadow, self.pending, [factory])
        elif (self.control or reference or is_unseen) and not _has(mapping, key):
            self.monitor.hand_callables(self.shadow, self.pending, [factory])
        if is_unseen and not _has(mapping, key) and (kept := self.marks.holds([factory])):
            self.pending.fed, self.pending.control = kept.among(None), self.pending.control or kept.among(None)
            parts = list(marks.reachable([factory], deep=False))
            self.pending.could_get([*parts, *(each for part in parts for each in self.marks.candidates(part))])
        deciding = self.deciding((mapping, reference)) if reference or not picking else None
        if picking:
            self.marks.set_whole(mapping, self.note(picking.among(None)))
        elif deciding and not _has(mapping, key):
            self.marks.set_key(mapping, key, deciding, reshapes=deciding)

    def copy(self, *originals: Argument, is_counted: bool = False) -> None:
        """The result is a new collection of their elements."""
        sources, pending = [self.source(each) for each in originals], self.pending
        pending.gives = "new"

        def finish(result: Any) -> Label | None:
            if not peek.is_a(result, marks.COLLECTIONS):
                return pending.given or pending.fed
            if all(result is not each for each, _ in originals):
                for source in sources:
                    source.fill(result)
            # If Python code has not made the elements, it has said how many to take, as a slice's `__index__` does.
            reshapes = is_counted or peek.is_a(result, SETS) or any(source.filters for source in sources)
            if pending.fed and not reshapes and marks.members(result):
                self.marks.set_every(result, self.note(pending.fed))
            return pending.given or pending.pace or (pending.fed if reshapes else None)

        pending.finish = finish

    def store(self, container: Argument, key: Argument, value: Argument | None) -> None:
        """With no value, the item is deleted."""
        thing, (index, picking) = container[0], key
        picking = self.note(picking or self.of_key(index))
        deciding, self.pending.risk = self.deciding(container), picking
        label = self.note(value[1] if value else None) or deciding
        self.pending.given = picking or container[1] or self.marks.whole(thing)
        self._into_others(container, value)
        if not peek.is_a(thing, dict):  # its length decides whether that fails
            self.pending.given = self.pending.given or self.marks.extent(thing)
        if peek.is_a(thing, dict):
            if label and self.monitor.targets.checks_named and marks.is_scalar(index):
                judging.replacing(self.monitor, self.shadow, dict.get(thing, index), label)
            self.loses(thing, _items(thing, index), deciding or picking)
            self.overwrites(thing, self.marks.placed(thing, index), deciding or picking)
            if picking and self.decides:
                self.marks.set_whole(thing, picking.among(None))
                self._anywhere(thing, value)
            if value is None:
                self.pending.given = self.pending.given or self.presence(thing, index)
            reshapes = deciding if value is None or not _has(thing, index) else None
            self.marks.set_key(thing, index, label, reshapes=reshapes if self.decides else None)
        elif peek.is_a(thing, SEQUENCES) and type(index) in (int, bool) and value:
            moved = picking or self.marks.position(thing, index)
            self.loses(thing, _at(thing, index), deciding or moved)
            for each in _at(thing, index):
                self.overwrites(thing, self.marks.placed(thing, each), deciding or moved)
            if moved:
                self.marks.set_every(thing, moved.among(None))
                self._anywhere(thing, value)
            self.marks.set_element(thing, value[0], label)
            self._tidy_later(thing)
        elif peek.is_a(thing, SEQUENCES):
            if (cause := picking or deciding or self.marks.extent(thing)) or self.is_watched(thing):
                self.loses(thing, _at(thing, index) if type(index) is int else marks.members(thing), cause)
            self.marks.disturb(thing)
            self.reshape(thing, picking or deciding)
            if value:
                self.extend(container, value, at_end=False)
        else:
            converted = self.note(value[1] or self.marks.holds([value[0]])) if value else None
            self.pending.risk = picking or converted
            if value and type(index) is slice and iterators.is_iterator(value[0]):
                self.source(value)
                self.pending.finish = lambda result: self._changed_by(thing, self.pending.fed or self.pending.pace)
            self.monitor.mutate(thing, label or picking or converted)

    def _changed_by(self, thing: object, label: Label | None) -> Label | None:
        self.monitor.mutate(thing, self.note(label))
        return self.pending.given or label

    def _anywhere(self, collection: object, value: Argument | None) -> None:
        """Any of its places could have got the value."""
        if value:
            self.marks.add_former(collection, [value[0]])
            self.marks.add_candidates(collection, value[1].others if value[1] else None)

    def _into_others(self, container: Argument, value: Argument | None) -> None:
        thing, label = container
        is_object = value and (not marks.is_scalar(value[0]) or (value[1] and value[1].others))
        for other in unwalked.spelled_out(label.alternatives(thing)) if label and is_object else ():
            self._anywhere(other, value) if peek.is_a(other, marks.COLLECTIONS) else None

    def presence(self, mapping: Any, key: Any) -> Label | None:
        return self.marks.key(mapping, key) if self.marks.extent(mapping) else None

    def _tidy_later(self, thing: Any, then: Callable[[Any], Label | None] | None = None) -> None:
        def finish(result: Any) -> Label | None:
            label = then(result) if then else self.pending.given or self.pending.fed
            if peek.is_a(thing, marks.COLLECTIONS) and self.marks.of(thing):
                present = marks.members(thing) if peek.native_base(type(thing)).__len__(thing) < _SHORT else None  # type: ignore[attr-defined]
                self.marks.forget_absent(thing, present) if present is not None else None
            return label

        self.pending.finish = finish

    def add(self, container: Argument, value: Argument, *, at_end: bool = True, picking: Label | None = None) -> None:
        thing, deciding = container[0], self.deciding(container)
        label = self.note(value[1])
        self._into_others(container, value)
        if peek.is_a(thing, SETS):
            self.pending.risk = label or self.note(self.marks.contents([value[0]]))
            deciding = deciding or self.pending.risk
        self.pending.risk = self.pending.risk or picking
        if not at_end or (peek.is_a(thing, collections.deque) and collections.deque.maxlen.__get__(thing) is not None):
            self.marks.disturb(thing)
            at_end = False
        if peek.is_a(thing, collections.deque) and collections.deque.maxlen.__get__(thing) is not None:
            self.loses(thing, [*_at(thing, 0), *_at(thing, -1)], deciding or self.marks.extent(thing))
        stable = list.__len__(thing) if at_end and peek.is_a(thing, list) else 0
        self.reshape(thing, deciding or self.note(picking), stable=stable)
        self.marks.set_element(thing, value[0], label or deciding)

    def extend(self, container: Argument, iterable: Argument, *, at_end: bool = True) -> None:
        thing, deciding, pending = container[0], self.deciding(container), self.pending
        source = self.source(iterable)
        if peek.is_a(thing, SETS):
            pending.inspects, pending.risk = self.marks.contents, self.marks.contents([iterable[0]])
        stable = list.__len__(thing) if at_end and peek.is_a(thing, list) else 0

        def finish(result: Any) -> Label | None:
            reshaping = pending.fed if source.filters or peek.is_a(thing, SETS) else None
            self.reshape(thing, deciding or self.note(source.extent or pending.pace or reshaping), stable=stable)
            source.fill(thing, marks.members(thing)[stable:] if any(map(self.marks.of, source.collections)) else ())
            if source.extent or pending.pace or reshaping:
                self.gains(thing)
            for each in marks.members(thing)[stable:] if pending.fed or deciding else ():
                self.marks.set_element(thing, each, self.note(pending.fed) or deciding)
            return container[1]

        self.reshape(thing, deciding or self.note(source.extent), stable=stable)
        pending.finish = finish

    def take(self, container: Argument, picking: Label | None = None) -> None:
        """Remove one element and give it."""
        thing, pending = container[0], self.pending
        self.marks.disturb(thing)
        found = container[1] or picking or self.marks.extent(thing)
        pending.given = self.chosen(thing, found) if peek.is_a(thing, marks.COLLECTIONS) else found
        is_known = peek.is_a(thing, marks.COLLECTIONS) and not (container[1] and container[1].others)
        pending.gives = "any" if found and not is_known else "exact"
        deciding = self.deciding(container) or self.note(picking)
        self.reshape(thing, deciding)

        def finish(result: Any) -> Label | None:
            label = pending.given or self.marks.element(thing, result)
            self.loses(thing, [result], deciding or found)
            return label

        self._tidy_later(thing, finish)

    def rearrange(self, container: Argument, inputs: Label | None, *, removes: bool = False) -> None:
        """Remove or move elements, depending on `inputs` and on what Python code returns meanwhile."""
        thing, pending = container[0], self.pending
        self.marks.disturb(thing)
        pending.given = container[1] or inputs or self.marks.extent(thing)
        deciding = self.deciding(container) or self.note(inputs)
        self.reshape(thing, deciding)
        before = marks.members(thing) if removes and (deciding or pending.given or self.is_watched(thing)) else []

        def finish(result: Any) -> Label | None:
            left = set(map(id, marks.members(thing))) if before else set()
            self.loses(thing, (each for each in before if id(each) not in left), deciding or pending.given)
            self.reshape(thing, self.note(pending.fed))
            return None

        self._tidy_later(thing, finish)

    def update(self, container: Argument, other: Argument) -> None:
        (thing, _), (added, label), pending = container, other, self.pending
        deciding = self.deciding(container)
        if peek.is_a(added, dict) and iterators.has_native(added, "__iter__") and not label:
            certain = added is not thing and not self.marks.extent(added)
            if (cause := deciding or self.marks.extent(added)) or self.is_watched(thing):
                self.loses(thing, (each for key in list(dict.keys(added)) for each in _items(thing, key)), cause)
            for key in list(dict.keys(added)) if cause and self.marks.of(thing) else ():
                self.overwrites(thing, self.marks.placed(thing, key), cause)
            for key in list(dict.keys(added)) if deciding or (certain and self.marks.of(thing)) else ():
                self.marks.set_key(thing, key, deciding, reshapes=None if _has(thing, key) else deciding)
            self.marks.copy_keys(thing, added)
            return
        source, pending.inspects = self.source(other), self.marks.contents
        cause = deciding or self.note(source.extent or self.marks.contents([added]))
        self.loses(thing, marks.members(thing) if cause or self.is_watched(thing) else (), cause)
        self.marks.set_whole(thing, cause and cause.among(None))

        def finish(result: Any) -> Label | None:
            self.marks.set_whole(thing, self.note(pending.fed or pending.pace))
            if cause or pending.fed or pending.pace:
                self.gains(thing)
            return container[1]

        pending.finish = finish

    def merged(self, parts: list[Argument], keywords: dict[str, Argument]) -> None:
        """The result is a new dictionary."""
        plain = [each for each, label in parts if peek.is_a(each, dict) and iterators.has_native(each, "__iter__")]
        pending = self.pending
        pending.gives = "new"
        for each in (part for part in parts if all(part[0] is not other for other in plain)):
            self.source(each)
            pending.inspects = self.marks.contents
            pending.given = pending.given or self.marks.contents([each[0]])
        pending.given = pending.given or first(label for _, label in parts)

        def finish(result: Any) -> Label | None:
            for each in plain:
                for key in list(dict.keys(each)) if self.marks.of(result) and not self.marks.extent(each) else ():
                    self.marks.set_key(result, key, None)
                self.marks.copy_keys(result, each)
            for name, (_, label) in keywords.items():
                self.marks.set_key(result, name, self.note(label))
            return pending.given or pending.fed or pending.pace

        pending.finish = finish


def _has(mapping: Any, key: Any) -> bool:
    return marks.is_scalar(key) and dict.__contains__(mapping, key)


def _items(mapping: Any, key: Any) -> Iterable[Any]:
    yield from [dict.get(mapping, key)] if marks.is_scalar(key) else marks.members(mapping)


def _at(sequence: Any, index: int) -> list[Any]:
    base: Any = peek.native_base(type(sequence))
    return [base.__getitem__(sequence, index)] if -base.__len__(sequence) <= index < base.__len__(sequence) else []


def _keeps_arguments(factory: Any) -> bool:
    """As a `partial` or a native method does. No instruction shows what it does with them."""
    if type(factory) is types.MethodType:
        return _keeps_arguments(factory.__func__)
    is_traced = peek.is_a(factory, (type, types.FunctionType))
    return callable(factory) and not is_traced and peek.native_base(type(factory)) is not object
