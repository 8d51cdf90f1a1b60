"""Labels on the places of the heap: attributes, keys, elements and cells.

A marked object is kept alive so that its id stays its own. A sweep lets go of those that nothing else holds.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import sys
import types
from collections.abc import Callable, Collection, Iterable
from typing import Any

from ..bytecode import peek
from ..bytecode.peek import is_scalar as is_scalar
from . import describing, sharing
from .labels import Label, any_of, first, now
from .others import Former, Others, merged

COLLECTIONS = (list, tuple, set, frozenset, collections.deque, dict)
#: A key that cannot be compared without running the program's code.
ANY_KEY = object()
_NOT_DATA = (type, types.ModuleType, types.CodeType, types.FrameType, types.TracebackType)
_MAX_OBJECTS = 1_000_000
_MAX_SCANNED_KEYS = 64
_MAX_VIEWS = 8


def members(collection: Any) -> list[Any]:
    """A dictionary's are its values. Runs no method of a subclass."""
    return peek.members(collection, _base(collection))


def objects_in(collection: Any) -> list[Any]:
    """Its members and keys, other than numbers and texts."""
    keys = dict.keys(collection) if peek.is_a(collection, dict) else ()
    return [each for each in (*members(collection), *keys) if not is_scalar(each)]


def size_of(collection: Any) -> int:
    size: int = _base(collection).__len__(collection)
    return size


def _base(collection: Any) -> Any:
    return next(each for each in COLLECTIONS if peek.is_a(collection, each))


def key_of(key: Any) -> Any:
    if is_scalar(key):
        return key
    if peek.is_a(key, tuple):
        parts = tuple(map(key_of, tuple.__iter__(key)))
        return ANY_KEY if any(part is ANY_KEY for part in parts) else parts
    if peek.is_a(key, str):
        return str.__str__(key)
    if peek.is_a(key, int):
        return int.__int__(key)
    return (ANY_KEY, id(key)) if peek.class_attribute(type(key), "__eq__") is object.__eq__ else ANY_KEY


class Mark:
    __slots__ = (
        "attributes",
        "candidates",
        "described",
        "elements",
        "every",
        "former",
        "guard",
        "is_picked_from",
        "is_surveyed",
        "keys",
        "named",
        "searched_at",
        "serial",
        "shape",
        "stable",
        "thing",
        "whole",
    )

    def __init__(self, thing: object) -> None:
        self.thing = thing
        self.serial = now()
        #: All that can be learnt from it.
        self.whole: Label | None = None
        #: All its values, but not their number or keys.
        self.every: Label | None = None
        #: Which elements it has, and their order, after the first `stable`.
        self.shape: Label | None = None
        self.stable = 0
        #: A dictionary's values by key, a tuple's by index.
        self.keys: dict[Any, Label] = {}
        #: The elements of other collections, by identity: that holds however they are moved about.
        self.elements: dict[int, tuple[object, Label]] = {}
        #: Attributes that are not in a dictionary.
        self.attributes: dict[Any, Label] = {}
        #: What it would hold if healed state were different.
        self.candidates: Others | None = None
        #: More of those, such as the ones that were taken out of it.
        self.former: Former | None = None
        #: A reference could have led to any of its elements, also to one that is taken out later.
        self.is_picked_from = False
        #: A standing survey has marked all that it leads to, and it has not changed since.
        self.is_surveyed = False
        #: Its size when all that it keeps alive was searched for finalizers.
        self.searched_at: int | None = None
        #: Attributes that it may have been given, whether it has them or not.
        self.named: tuple[set[str], Label] | None = None
        #: In a class's namespace, the members that could be descriptors. `ANY_KEY` stands for a computed name.
        self.described: frozenset[object] = frozenset()
        #: The protected state that it is part of, and the key if only that is.
        self.guard: list[tuple[Any, str | None]] = []

    def any(self) -> Label | None:
        return (
            self.whole or self.every or self.shape or first(self.keys.values()) or first(self.attributes.values())
            or first(label for _, label in self.elements.values()) or (self.named[1] if self.named else None)
        )  # fmt: skip

    def could_have(self, key: object) -> Label | None:
        """For the dictionary of an object that may have been given attributes."""
        if self.named and type(self.thing) is dict and (key is ANY_KEY or key in self.named[0]):
            return self.named[1] if key is ANY_KEY or not dict.__contains__(self.thing, key) else None
        return None

    def alternatives(self, placed: Iterable[Label | None]) -> list[Others]:
        labels = (self.whole, self.every, *placed)
        return [each for each in (self.candidates, self.former, *(label.others for label in labels if label)) if each]


class Marks:
    def __init__(
        self,
        on_read: Callable[[Mark | None, Label], None],
        on_guarded_write: Callable[[Mark, Any, Label], None],
        suspended: Callable[[Any, bool], Label | None],
    ) -> None:
        self.table: dict[int, Mark] = {}
        #: Those that were surveyed, and may lead to more by now.
        self.changed: list[Mark] = []
        #: Healed state decides the special methods of some class.
        self.has_reshaped = False
        #: How often a place has been given a label.
        self.writes = 0
        #: The latest on memory views, which cannot wait for a sweep: what a view shows cannot be resized.
        self.views: collections.deque[Mark] = collections.deque(maxlen=_MAX_VIEWS)
        #: For all native objects of a package, once one of them has been changed.
        self.groups: dict[str | None, Label] = {}
        #: The namespaces of the classes that have had a label.
        self._classes: dict[int, dict[str, Any]] = {}
        #: Some mark has `described` members.
        self._has_described = False
        self._on_read, self._on_guarded_write, self._suspended = on_read, on_guarded_write, suspended

    def of(self, thing: object) -> Mark | None:
        return self.table.get(id(thing))

    def make(self, thing: object) -> Mark:
        if mark := self.table.get(id(thing)):
            if mark.is_surveyed:
                self.note_change(thing)
            return mark
        mark = self.table.setdefault(id(thing), Mark(thing))
        if type(thing) is memoryview:
            self.views.append(mark)
        return mark

    def note_change(self, thing: object) -> None:
        if (mark := self.table.get(id(thing))) and mark.is_surveyed:
            mark.is_surveyed = False
            self.changed.append(mark)

    def _changing(self, thing: object, label: Label, key: Any = ANY_KEY) -> Mark:
        mark, self.writes = self.make(thing), self.writes + 1
        if mark.guard:
            self._on_guarded_write(mark, key, label)
        return mark

    def _seen(self, mark: Mark | None, label: Label | None) -> Label | None:
        if label:
            self._on_read(mark, label)
        return label

    def whole(self, thing: object) -> Label | None:
        mark = self.table.get(id(thing))
        return self._seen(mark, mark.whole) if mark else None

    def set_whole(self, thing: object, label: Label | None) -> None:
        if label and not is_scalar(thing):
            mark = self._changing(thing, label)
            mark.whole = label.joined(mark.whole)
            if not peek.is_exactly(thing, COLLECTIONS):
                self._share(thing, label)
                if peek.is_a(thing, type):
                    self.note_described(peek.own_dict(thing), [ANY_KEY])

    def _share(self, thing: object, label: Label) -> None:
        lenders = [each for each in peek.lenders(thing) if not is_scalar(each)]
        for mark in (self._changing(each, label) for each in lenders):
            mark.whole = label.among(None).joined(mark.whole)
        for group in filter(None, map(sharing.group_of, [thing, *lenders])):
            self.groups.setdefault(group, label.among(None))

    def of_group(self, thing: object) -> Label | None:
        return self._seen(None, self.groups.get(sharing.group_of(thing))) if self.groups else None

    def set_cell(self, cell: object, label: Label | None) -> None:
        if label or id(cell) in self.table:
            self.make(cell).whole, self.writes = label, self.writes + 1

    def extent(self, thing: object) -> Label | None:
        mark = self.table.get(id(thing))
        return self._seen(mark, mark.whole or mark.shape or mark.could_have(ANY_KEY)) if mark else None

    def extents(self, things: Iterable[object]) -> Label | None:
        return first(map(self.extent, things))

    def set_shape(self, thing: object, label: Label | None, *, stable: int = 0) -> None:
        if label:
            mark = self._changing(thing, label)
            mark.stable = min(stable, mark.stable) if mark.shape else stable
            mark.shape = label

    def disturb(self, thing: object) -> None:
        """Its elements move, so none is sure to stay before those whose presence is healed."""
        if mark := self.of(thing):
            mark.stable = 0

    def set_every(self, thing: object, label: Label | None) -> None:
        if label:
            mark = self._changing(thing, label)
            mark.every = label.joined(mark.every)

    def key(self, mapping: object, key: object) -> Label | None:
        mark = self.table.get(id(mapping))
        if mark is None:
            return None
        plain = key_of(key)
        found = (first(mark.keys.values()) or mark.shape) if plain is ANY_KEY else mark.keys.get(plain)
        return self._picked(mark, any_of(found, mark.could_have(plain), mark.whole, mark.every))

    def set_key(self, mapping: object, key: object, label: Label | None, *, reshapes: Label | None = None) -> None:
        """`reshapes` is what decides that the key comes or goes."""
        plain = key_of(key)
        if label is None:
            if mark := self.table.get(id(mapping)):
                mark.keys.pop(plain, None)
            return
        mark = self._changing(mapping, label, plain)
        mark.shape = mark.shape or reshapes
        if plain is ANY_KEY:
            mark.every = label
        else:
            mark.keys[plain] = label

    def element(self, collection: Any, value: object, index: int | None = None) -> Label | None:
        """The label of a value that was taken from it, not counting which value that was."""
        mark = self.table.get(id(collection))
        if mark is None:
            return None
        found = mark.elements.get(id(value), (None, None))[1]
        if not found and mark.keys:
            found = mark.keys.get(index) if index is not None else self._by_value(mark, value)
        return self._picked(mark, any_of(mark.whole, mark.every, found))

    def tuple_field(self, thing: object, name: str) -> Label | None:
        """A field of a named tuple is labelled as the element that it stands for."""
        if type(field := peek.class_attribute(type(thing), name)) is not peek.TUPLE_FIELD:
            return None
        return self.element(thing, peek.stored(thing, name), field.__reduce__()[1][0])

    @staticmethod
    def _by_value(mark: Mark, value: object) -> Label | None:
        holder: Any = mark.thing
        for count, (key, label) in enumerate(list(mark.keys.items())):
            if count >= _MAX_SCANNED_KEYS or not is_scalar(key) or holder is None:
                return label
            if (dict.get(holder, key) if peek.is_a(holder, dict) else tuple.__getitem__(holder, key)) is value:
                return label
        return None

    def placed(self, collection: object, place: object) -> Label | None:
        """The label of just this key of a dictionary, or this element of another collection. It counts as no read."""
        if not (mark := self.of(collection)):
            return None
        if peek.is_a(collection, dict):
            return mark.keys.get(key_of(place))
        return mark.elements.get(id(place), (None, None))[1]

    def position(self, sequence: object, index: int) -> Label | None:
        """What decides which element is at this index, counted as it was given."""
        mark = self.table.get(id(sequence))
        return self._seen(mark, mark.whole or (None if 0 <= index < mark.stable else mark.shape)) if mark else None

    def set_element(self, collection: object, value: object, label: Label | None) -> None:
        if label:
            elements = self._changing(collection, label).elements
            elements[id(value)] = (value, label.joined(elements.get(id(value), (None, None))[1]))

    def add_candidates(self, collection: object, candidates: Others | None) -> None:
        if candidates:
            mark = self.make(collection)
            mark.candidates = merged(mark.candidates, candidates)

    def could_hold(self, made: object, candidates: Others, label: Label) -> None:
        """For a new object, which only a healed reference leads to."""
        self.add_candidates(made, candidates)
        self.set_shape(made, label.among(None))

    def add_former(self, collection: object, things: Iterable[object]) -> None:
        """It would hold these if healed state were different, or did when healed state picked from it."""
        if things := [each for each in things if not is_scalar(each)]:
            mark = self.make(collection)
            mark.former = mark.former or Former()
            mark.former.add(things)

    def _picked(self, mark: Mark, label: Label | None) -> Label | None:
        """A healed place of a collection may hold any of its candidates."""
        if label and (mark.candidates or mark.former):
            label = label.also(mark.candidates, mark.former)
        return self._seen(mark, label)

    def candidates(self, collection: object) -> list[Any]:
        return [each for part in self.alternatives_in(collection) for each in part()]

    def alternatives_in(self, thing: object) -> list[Others]:
        """What any of its places could hold instead."""
        mark = self.of(thing)
        if mark is None:
            return []
        placed = (*mark.keys.values(), *mark.attributes.values(), *(each for _, each in list(mark.elements.values())))
        return mark.alternatives(placed)

    def alternatives_at(self, mapping: object, key: object) -> list[Others]:
        mark = self.of(mapping)
        return mark.alternatives([mark.keys.get(key)]) if mark else []

    def forget_absent(self, collection: Any, present: Iterable[object]) -> None:
        if (mark := self.of(collection)) and mark.elements:
            kept = set(map(id, present))
            mark.elements = {key: entry for key, entry in mark.elements.items() if key in kept}

    def attribute(self, thing: object, name: str) -> Label | None:
        if is_scalar(thing):
            return None
        found = self._stored_attribute(thing, name)
        return any_of(found, self.descriptor(thing, name)) if self._has_described else found

    def descriptor(self, thing: object, name: str) -> Label | None:
        """Healed state decides whether a descriptor takes this attribute over, or which."""
        classes: list[Any] = [type(thing), *[thing] * peek.is_a(thing, type)] if self._has_described else []
        for cls in classes:
            if labels := self._described(cls, name):
                label = functools.reduce(Label.joined, labels)
                if any(map(describing.is_descriptor, peek.class_members(cls, name))):
                    return label
                if label.of_classes(None, describing.is_descriptor):
                    return label
        return None

    def _described(self, cls: type, name: str) -> list[Label]:
        found = (self.of(peek.class_dict(each)) for each in peek.mro(cls) if not peek.is_native_class(each))
        holders = (mark for mark in found if mark and (name in mark.described or ANY_KEY in mark.described))
        return [label for mark in holders if (label := self.key(mark.thing, name))]

    def _stored_attribute(self, thing: object, name: str) -> Label | None:
        mark = self.table.get(id(thing))
        in_slot = mark.attributes.get(describing.slot_name(thing, name)) if mark and mark.attributes else None
        given = mark.named[1] if mark and mark.named and name in mark.named[0] else None
        if mark and (found := any_of(mark.whole, in_slot)):
            return self._picked(mark, found.joined(given).joined(self._in_namespaces(thing, name)))
        if given:
            return self._seen(mark, given.joined(self._in_namespaces(thing, name)))
        return self._in_namespaces(thing, name)

    def _in_namespaces(self, thing: object, name: str) -> Label | None:
        own = peek.own_dict(thing)
        is_class = peek.is_a(thing, type)
        if own is not None and not is_class and ((found := self.key(own, name)) or dict.__contains__(own, name)):
            return found
        inherited = self.class_attribute(thing, name) if is_class else None  # type: ignore[arg-type]
        return inherited or self.class_attribute(type(thing), name)

    def class_attribute(self, cls: type, name: str, after: type | None = None) -> Label | None:
        for each in peek.mro(cls) if after is None else peek.classes_after(cls, after):
            if not peek.is_native_class(each) and (found := self.key(peek.class_dict(each), name)):
                return found
        return None

    def in_any_class(self, names: list[str]) -> Label | None:
        """For native code that reads these attributes of objects that the monitor does not get to see."""
        return first(self.key(each, name) for each in list(self._classes.values()) for name in names)

    def note_class(self, thing: object, names: Collection[object]) -> None:
        """If it is a class, its namespace is about to get a label. These may come to be descriptors, or cease to."""
        if peek.is_a(thing, type) and (own := peek.own_dict(thing)) is not None:
            self._classes[id(own)] = own
            self.note_described(own, names)

    def note_described(self, namespace: object, names: Collection[object]) -> None:
        if names:
            mark, self._has_described = self.make(namespace), True
            mark.described = mark.described.union(names)

    def set_attribute(self, thing: object, name: str, label: Label | None, *, reshapes: Label | None = None) -> None:
        own = peek.own_dict(thing)
        if label:
            self.note_class(thing, [name])
        descriptor = type(peek.class_attribute(type(thing), name))
        if descriptor is types.GetSetDescriptorType:
            self.set_whole(thing, label)
            self.set_whole(own, label if name in ("__dict__", "__bases__") else None)
            if label and name == "__class__" and (mark := self.of(thing)):
                mark.attributes[name] = label.joined(mark.attributes.get(name))
        elif own is not None and descriptor is not types.MemberDescriptorType:
            self.set_key(own, name, label, reshapes=None if dict.__contains__(own, name) else reshapes)
        elif label and not is_scalar(thing):
            self._changing(thing, label, name).attributes[describing.slot_name(thing, name)] = label
        elif mark := self.of(thing):
            mark.attributes.pop(describing.slot_name(thing, name), None)
        if not peek.is_a(thing, type) and (choosing := self.descriptor(thing, name)):
            members = [*peek.class_members(type(thing), name), *choosing.alternatives(None)]
            if any(peek.is_exactly(each, peek.NATIVE_FIELDS) for each in members):  # it could have gone elsewhere
                self.set_whole(thing, label or choosing)
                self.set_whole(own, label or choosing)

    def copy_keys(self, target: object, source: object) -> None:
        if mark := self.of(source):
            for key, label in list(mark.keys.items()):
                self._changing(target, label, key).keys[key] = label
            self.set_whole(target, mark.whole)
            self.set_every(target, mark.every)
            self.set_shape(target, mark.shape or mark.could_have(ANY_KEY))
            self.add_candidates(target, merged(mark.candidates, mark.former))
            self._seen(mark, mark.any())

    def contents(self, things: Iterable[object]) -> Label | None:
        """All that native code sees without reading attributes. Python methods that it calls are traced."""
        return self._search(things, deep=False)

    def fields(self, things: Iterable[object]) -> Label | None:
        """The same with attributes, but not what a function or a generator keeps: running those is traced."""
        return self._search(things, deep=True, in_code=False)

    def holds(self, things: Iterable[object]) -> Label | None:
        """Healed state at any depth."""
        return self._search(things, deep=True)

    def on(self, thing: object) -> Label | None:
        """Any label of just this object. It counts as no read."""
        mark = self.table.get(id(thing))
        found = (mark.any() if mark else None) or (self.groups.get(sharing.group_of(thing)) if self.groups else None)
        return found or (self._suspended(thing, True) if peek.is_a(thing, peek.SUSPENDED) else None)

    def _search(self, things: Iterable[object], *, deep: bool, in_code: bool = True) -> Label | None:
        for count, thing in enumerate(reachable(things, deep=deep, in_code=in_code)):
            mark = self.table.get(id(thing))
            label = mark and (mark.any() if deep or not _is_instance(thing) else mark.whole)
            if label and not sharing.is_constant(thing):
                return self._seen(mark, label)
            if self.groups and (label := self.of_group(thing)):
                return label
            if deep and peek.is_a(thing, peek.SUSPENDED) and (label := self._suspended(thing, in_code)):
                return label
            if count > _MAX_OBJECTS:
                return first(each.any() for each in list(self.table.values()))
        return None

    def keep_labelled(self) -> None:
        """No one will see what is taken out of a collection, so each that was picked from is noted as it is."""
        for mark in [each for each in self.table.values() if each.is_picked_from and each.thing is not None]:
            self.add_former(mark.thing, objects_in(mark.thing))
        self.table = {key: mark for key, mark in self.table.items() if mark.any() or mark.former or mark.candidates}

    def unheld(self) -> list[Mark]:
        """The marks whose objects would be gone without them."""
        return [mark for mark in list(self.table.values()) if sys.getrefcount(mark.thing) <= 2]

    def release_views(self) -> None:
        for mark in [each for each in list(self.views) if each.thing is None or sys.getrefcount(each.thing) <= 2]:
            with contextlib.suppress(ValueError):  # another thread was first
                self.views.remove(mark)
            self.release([mark])

    def release(self, marks: list[Mark]) -> None:
        """A finalizer still finds its object's labels. Call this where finalizers are traced."""
        for mark in marks:
            key = id(mark.thing)
            mark.thing = None
            if self.table.get(key) is mark and mark.thing is None:
                del self.table[key]

    def let_go(self) -> list[object]:
        """Keep no object alive any more. Gives what it held."""
        held: list[object] = []
        for mark in list(self.table.values()):
            held.append(mark.thing)
            mark.thing = None
        return held

    def drop_alternatives(self) -> list[object]:
        """Keep only the marked objects alive. Gives what else it held."""
        held: list[object] = []
        for mark in list(self.table.values()):
            held += [mark.elements, mark.candidates, mark.former]
            mark.candidates = mark.former = None
            mark.elements = {key: (None, label) for key, (_, label) in mark.elements.items()}
            for label in (mark.whole, mark.every, mark.shape, *mark.keys.values(), *mark.attributes.values()):
                while label:
                    held.append(label.others)
                    label.others, label = None, label.parent
        return held

    def collect_cycles(self, collect: Callable[[], object]) -> None:
        """A marked object in a cycle can be collected only while it is not kept alive."""
        loose = {key: mark for key, mark in list(self.table.items()) if gc.is_tracked(mark.thing)}
        for mark in loose.values():
            mark.thing = None
        collect()
        alive = gc.get_objects()
        # The collector stops tracking a container of plain values, so that is no sign of death.
        # No closure over `alive`: its cell would be in the list, and that cycle would keep everything.
        for are_inner in (False, True):
            things = (gc.get_referents(*alive) if are_inner else alive) if loose else []
            for thing in itertools.compress(things, map(loose.__contains__, map(id, things))):
                loose.pop(id(thing)).thing = thing
        for key in loose if loose and not gc.get_freeze_count() else ():  # the collector does not list frozen objects
            self.table.pop(key, None)


def _is_instance(thing: object) -> bool:
    return peek.native_base(type(thing)) is object


def reachable(things: Iterable[object], *, deep: bool, in_code: bool = True) -> Iterable[Any]:
    pending, seen = [each for each in things if not is_scalar(each)], dict[int, object]()
    closed = _NOT_DATA if deep and in_code else (*_NOT_DATA, *peek.SUSPENDED)
    while pending:
        thing = pending.pop()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        yield thing
        if type(thing) is types.FunctionType:
            inner = [*(thing.__closure__ or ()), thing.__defaults__, thing.__kwdefaults__] if deep and in_code else []
            inner += [peek.own_dict(thing)] if deep and in_code else []
        elif peek.is_a(thing, closed) or (not deep and _is_instance(thing)):
            continue
        else:
            inner = peek.referents(thing)
            if type(thing) is not list and type(thing) is not dict and type(thing) is not tuple:
                if is_shared(thing) or sharing.is_constant(thing):
                    continue
                inner.append(peek.own_dict(thing))
        pending += [each for each in inner if not is_scalar(each)]


def namespaces(things: list[Any]) -> list[Any]:
    """Those of the classes and modules among them, and of their classes."""
    classes = {id(cls): cls for each in things for cls in [each if peek.is_a(each, type) else type(each)]}
    bases = (base for cls in classes.values() for base in peek.mro(cls) if not peek.is_native_class(base))
    return [
        *map(peek.class_dict, bases),
        *(peek.own_dict(each) for each in things if peek.is_a(each, types.ModuleType)),
    ]


def is_raw_memory(thing: object) -> bool:
    """Its fields overlap, and it may share its memory with other objects."""
    return peek.class_name(peek.native_base(type(thing))).startswith("_ctypes.")


def is_shared(thing: object) -> bool:
    return peek.class_name(type(thing)) in _SHARED


#: They lead to half of the process, and nothing that is handed one reads its way through them.
_SHARED = ("logging.Logger", "logging.RootLogger", "asyncio.unix_events._UnixSelectorEventLoop", "_contextvars.Context")
