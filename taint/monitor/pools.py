"""Which objects an operation on healed state could have given instead, where no rule knows exactly.

It is all that lies in its operands, and in what those could have been, at any depth of collections and iterators.
"""

from __future__ import annotations

import functools
import gc
import itertools
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..bytecode import memory, peek
from . import atoms, callees, effects, iterators, marks, others, unwalked
from .holding import key_of
from .labels import Label
from .marks import Marks, is_scalar
from .others import FEW, Known, Others, PutOff
from .shadow import Pending

_CLOSED = (type, types.ModuleType, types.CodeType, types.FrameType, types.FunctionType, types.MethodType)
_PLAIN_MODULES = ("sqlite3.", "_io.", "re.", "posix.", "_thread.")
#: The operations whose result may be any object that they can get at.
WIDE = frozenset(
    """call call_spread operate combine load_attribute load_item build build_dict to_tuple match_keys match_class
    enter""".split()
)

_LEVELS_COMPUTED = 2
_MAX_REPEATS = 8
_HOLDING = ("build", "build_dict", "combine")


class Members(PutOff):
    """Those of a large collection. From now on, what is taken out of it is remembered."""

    __slots__ = ("collection", "heap", "serial")

    def __init__(self, heap: Marks, collection: Any) -> None:
        self.heap, self.collection = heap, collection
        mark = heap.make(collection)
        mark.is_picked_from, self.serial = True, mark.serial

    def look_up(self) -> list[Any]:
        return [*marks.objects_in(self.collection), *self.heap.candidates(self.collection)]

    def identity(self) -> tuple[object, ...]:
        return id(self.collection), self.serial


class Pool(Known):
    """It has all that lies in its objects, so also whatever is taken from one of them."""

    __slots__ = ()


class _Within(others.Once):
    """The same, for objects that are too many to look into now."""

    __slots__ = ("heap", "levels")
    kind = Pool

    def __init__(self, heap: Marks, source: Others, levels: int) -> None:
        super().__init__(source)
        self.heap, self.levels = heap, levels

    def look_up(self) -> list[Any]:
        return self.look_up_with([])

    def look_up_with(self, siblings: list[Others]) -> list[Any]:
        alike = [each for each in siblings if type(each) is _Within]
        found = _Search(self.heap, sys.maxsize).run_whole([self, *alike])
        return [*found, *(each for part in siblings if type(part) is not _Within for each in part())]

    def identity(self) -> tuple[object, ...]:
        return self.source, self.levels


class _Search:
    def __init__(self, heap: Marks, limit: int) -> None:
        self.heap, self.limit = heap, limit
        self.put_off: list[Others] = []
        self._found: dict[object, Any] = {}
        self._seen: set[Others] = set()
        #: How many objects the parts have listed in all.
        self._listed = 0

    def count(self) -> int:
        return len(self._found)

    def run_whole(self, things: list[Any]) -> list[Any]:
        """If its parts keep listing the same objects, the next search is spared that."""
        with others.one_question() as question:
            cuts = question.cuts
            found = self.run([], things, 0)
        if self._listed > _MAX_REPEATS * (len(found) + FEW) and cuts == question.cuts:
            others.pool_together(self._seen, found)
        return found

    def run(self, holders: Iterable[Any], things: Iterable[Any], levels: int) -> list[Any]:
        """`holders` count only for what is in them. `levels` says through how many instances the search goes."""
        pending = [(each, levels) for each in things]
        for holder in holders:
            pending += self._inside(holder, levels)
        met, queued = {id(atoms.DATA), id(memory.NULL)}, set[int]()
        for index, (thing, left) in enumerate(pending):
            if id(thing) in met:
                continue
            met.add(id(thing))
            if is_scalar(thing) or (key := key_of(thing)) in self._found:
                continue
            if len(self._found) >= self.limit:
                rest = [each for each, _ in pending[index:]]
                self.put_off.append(_Within(self.heap, others.listed(rest) or Known(()), levels))
                break
            if not peek.is_a(thing, Others):
                self._found[key] = thing
                pending += self._inside(thing, left)
                continue
            for part in (each for each in thing.parts() if each not in self._seen):
                self._seen.add(part)
                if type(part) is others.Poured and self.limit > FEW:  # one search for all, or they would multiply
                    pending += [(each, left) for each in part.pieces()]
                elif part.is_few() or self.limit > FEW:
                    source = part.source if type(part) is _Within else None  # it may lead back to itself
                    listed = [] if source else part()
                    pending += [(source, max(left, part.levels))] if source else _queue(listed, left, queued)
                    self._listed += len(listed)
                else:
                    is_whole = type(part) is _Within and part.levels >= left
                    self.put_off.append(part if is_whole else _Within(self.heap, others.shallow(part), left))
        return list(self._found.values())

    def _inside(self, thing: Any, levels: int) -> list[tuple[Any, int]]:
        if is_scalar(thing) or peek.is_a(thing, _CLOSED):
            return []
        if type(thing) is unwalked.Unwalked:
            return []
        if not atoms.is_live(thing):
            is_open = type(thing) is atoms.Fresh and (
                levels or not thing.cls or peek.native_base(thing.cls) is not object
            )
            held = [thing.held, *thing.fields.values()] if is_open else []
            return [(each, levels) for value in held for each in atoms.references(value)]
        if peek.is_a(thing, marks.COLLECTIONS):
            return [(each, levels) for each in members(self.heap, thing)]
        found = [(each, levels) for each in self.heap.alternatives_in(thing)]
        if peek.native_base(type(thing)) is not object:
            parts = iterators.context_values(thing) or (peek.referents(thing) if _is_holder(thing) else [])
            return found + [(each, levels) for each in parts if not _is_machinery(thing, each)]
        if levels:
            found += [(each, levels - 1) for each in self.heap.alternatives_in(peek.own_dict(thing))]
            found += [(each, levels - 1) for each in peek.attributes_of(thing).values()]
        return found


def _queue(things: list[Any], levels: int, queued: set[int]) -> list[tuple[Any, int]]:
    """Those that are not queued yet. Large parts have nearly the same objects, which are dropped in native code."""
    by_id = dict(zip(map(id, things), things, strict=True))
    new = list(itertools.filterfalse(queued.__contains__, by_id))
    queued.update(new)
    return [(by_id[each], levels) for each in new]


def gathering(heap: Marks) -> Callable[[object], list[Any]]:
    """Gives what a thing could hold instead, at any depth, less all that it has given before."""
    search = _Search(heap, sys.maxsize)

    def more(thing: object) -> list[Any]:
        given, parts = search.count(), heap.alternatives_in(thing)
        return search.run([], parts, 0)[given:] if parts else []

    return more


def _is_holder(thing: object) -> bool:
    """The native object may give out the program's objects."""
    if callable(thing):
        return peek.is_a(thing, (functools.partial, types.BuiltinMethodType, types.MethodWrapperType))
    return not (marks.is_shared(thing) or peek.class_name(peek.native_base(type(thing))).startswith(_PLAIN_MODULES))


def _is_machinery(holder: object, part: object) -> bool:
    if peek.is_a(part, (type, types.ModuleType, types.CodeType, types.FrameType)):
        return True
    frame = peek.frame_of(holder)
    return frame is not None and type(part) is types.FunctionType and part.__code__ is frame.f_code


def members(heap: Marks, collection: Any) -> Iterator[Any]:
    """As a step gives them: the objects in a collection, now or had healed state been different."""
    if marks.size_of(collection) > FEW:
        yield Members(heap, collection)
    else:
        yield from marks.objects_in(collection)
        yield from heap.alternatives_in(collection)


def values(heap: Marks, mapping: Any) -> Iterator[Any]:
    """The same for a look-up by key. A plain dictionary never gives one of its keys."""
    if type(mapping) is dict and marks.size_of(mapping) <= FEW:
        yield from marks.members(mapping)
        yield from heap.alternatives_in(mapping)
    else:
        yield from members(heap, mapping)


def within(heap: Marks, holders: list[Any], things: Iterable[Any], levels: int = 0) -> Others | None:
    """What is in the holders, and the things with what is in them. A thing may be `Others`."""
    search = _Search(heap, FEW)
    keeps = [each for each in holders if peek.is_a(each, marks.COLLECTIONS)]
    return others.merged(Pool(search.run(holders, things, levels), keeps), *search.put_off)


def around(heap: Marks, label: Label | None) -> Label | None:
    """For a container that holds the reference with this label."""
    return label and label.among(within(heap, [], [label.others]))


def items(heap: Marks, containers: Others | None, key: Any) -> Others | None:
    """What any of them has under this key. `ABSENT` stands for every key."""
    parts = list(containers.parts()) if containers else []
    closed = [each for each in parts if type(each) in (Pool, _Within, others.Poured, others.Crowd)]
    return others.merged(others.derived(containers, _item, (heap, key)), *closed)


def _item(container: Any, how: tuple[Marks, Any]) -> Iterable[Any]:
    heap, key = how
    if type(container) is atoms.Fresh:
        return atoms.part_of(container, None) + [
            each for name, value in container.fields.items() if key is peek.ABSENT or name == key for each in value
        ]
    if type(container) is types.MappingProxyType:
        container = gc.get_referents(container)[0]
    if peek.is_a(container, dict) and key is not peek.ABSENT:
        return [dict.get(container, key), *heap.alternatives_at(container, key)]
    if peek.is_a(container, marks.COLLECTIONS):
        return members(heap, container)
    return computed_by(heap, container, "__getitem__") if atoms.is_live(container) else ()


def computed_by(heap: Marks, thing: Any, name: str) -> list[Any]:
    """If that is code of its class, it may give any of the object's parts."""
    if not effects.is_hook(peek.class_attribute(type(thing), name), name):
        return []
    if others.is_asked():  # it is one of many, which share a search
        return [_Within(heap, Known([thing]), _LEVELS_COMPUTED)]
    return [within(heap, [thing], [], _LEVELS_COMPUTED)]


def of(heap: Marks, pending: Pending, *, keeps_collections: bool = True) -> Others | None:
    """For an instruction and the Python code that it has run."""
    # The callee and its receiver, or the operands of an operator, count only for what is in them.
    count = 2 if pending.op.kind in ("call", "call_spread") else 0 if pending.op.kind in _HOLDING else 3
    holders = pending.values[:count]
    things: list[Any] = []
    for source in pending.sources:
        holders = [*holders, source.iterable, *source.parts]
    for each in pending.values[count:]:
        is_holder = any(each is source.iterable for source in pending.sources)
        is_holder = is_holder or (not keeps_collections and peek.is_a(each, marks.COLLECTIONS))
        (holders if is_holder else things).append(each)
    labels = (*pending.labels, pending.given, pending.fed, pending.pace, *(source.extent for source in pending.sources))
    things += [each.others for each in labels if each and each.others]
    return within(heap, holders, [*things, pending.returned], pending.reads_attributes)


def could_be_given(heap: Marks, pending: Pending, things: list[Any]) -> None:
    """By code that the instruction would have run with other operands. Its result may be one of them, or hold them."""
    if things and (pool := within(heap, [], things)):
        pending.could_get(things)
        pending.may_give(pool)


def as_list(heap: Marks, elements: Others | None) -> list[Any]:
    """An empty list that could hold these, to stand for something that has no place for candidates."""
    made: list[Any] = []
    heap.add_candidates(made, elements)
    return made


def for_callbacks(heap: Marks, pending: Pending) -> Others | None:
    """The same for each of the many calls that an instruction may make, as long as they give it no objects."""
    if pending.pool is None or pending.returned:
        pending.pool = of(heap, pending) or Known(())
    return pending.pool


def widened(heap: Marks, pending: Pending, label: Label | None, result: Any, *, is_new: bool) -> Label | None:
    """The label for a result that healed state had a say in."""
    if not label or (is_scalar(result) and pending.gives == "new"):
        return label
    is_new = is_new and not is_scalar(result)  # a number or a text may be what stands in for no object
    is_shared = pending.gives == "new" and not is_new and peek.is_a(result, marks.COLLECTIONS)
    if is_shared or (type(result) is tuple and not result):  # a list stands for what it could have held
        if not (pool := of(heap, pending)):
            return label
        heap.could_hold(instead := list[Any](), pool, label)
        return label.also(Known([instead]), None if pending.gives == "new" else pool)
    if pending.gives == "new" and not is_new:
        return label
    pool = of(heap, pending, keeps_collections=not is_new or peek.is_a(result, marks.COLLECTIONS))
    if pool and is_new:
        heap.could_hold(result, pool, label)
    if pending.gives == "new":
        return label.among(None) if peek.is_a(result, (*marks.COLLECTIONS, callees.CACHED)) else label
    return label.also(pool)
