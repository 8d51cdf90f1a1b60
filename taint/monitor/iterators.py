"""Where the elements of a native iterator come from."""

from __future__ import annotations

import contextvars
import enum
import functools
import gc
import itertools
import sys
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import marks, outside, sharing
from .fresh import Fresh
from .labels import Label, any_of, first
from .marks import members

if TYPE_CHECKING:
    from .engine import Monitor

#: They hand on the elements of what they hold, alone or in tuples.
_TRANSPARENT = frozenset(
    """list_iterator list_reverseiterator tuple_iterator set_iterator _deque_iterator _deque_reverse_iterator reversed
    dict_keys dict_values dict_items dict_keyiterator dict_valueiterator dict_itemiterator dict_reversekeyiterator
    dict_reversevalueiterator dict_reverseitemiterator odict_keys odict_values odict_items odict_iterator mappingproxy
    enumerate zip islice iterator str_iterator str_ascii_iterator bytes_iterator range_iterator coroutine_wrapper
    async_generator_asend async_generator_athrow anext_awaitable""".split()
)
_PASSING = ("cycle", "_tee", "takewhile", "dropwhile", "filterfalse", "compress", "zip_longest", "pairwise", "repeat")
#: They give out objects that they keep themselves, and not in a collection.
_KEEPING = ("itertools.zip_longest", "itertools.accumulate", "_queue.SimpleQueue", "_contextvars.Token")
_TUPLE_ITERATOR: type = type(iter(()))
_ENDING_EARLY = (itertools.takewhile, itertools.islice, itertools.compress, zip, type(iter(int, 0)))
_MAX_PARTS = 16
_TEE_BUFFER: type = vars(itertools)["_tee_dataobject"]
#: The methods that make a generator go on.
RESUMING = ("send", "asend", "throw", "athrow", "close", "aclose", "__next__")


def is_iterator(thing: object) -> bool:
    return peek.class_attribute(type(thing), "__next__") is not peek.ABSENT


def may_advance(other: object) -> bool:
    """It is an iterator, or skipped code would have made one."""
    if type(other) is not Fresh:
        return is_iterator(other)
    return bool(other.makers) or peek.is_code(peek.class_attribute(other.cls or object, "__next__"))


def is_native_iterator(thing: object) -> bool:
    """Advancing it may make no frame."""
    return peek.native_base(type(thing)) is not object and is_iterator(thing) and not peek.is_a(thing, peek.SUSPENDED)


def wrappers(thing: object, depth: int = 3) -> list[Any]:
    """The native iterators, in it or behind it, that may wrap what they read, as `zip` does."""
    if peek.is_a(thing, (*peek.SUSPENDED, *marks.COLLECTIONS)) or marks.is_scalar(thing) or callable(thing):
        return []
    name = peek.type_slot(type(thing), "__name__")
    if peek.native_base(type(thing)) is object or not (is_iterator(thing) or "item" in name) or not depth:
        return []
    behind = [each for part in _inner(thing) for each in wrappers(part, depth - 1)]
    return behind if name.endswith("iterator") and "item" not in name and name != "odict_iterator" else [thing, *behind]


def makes_pairs(wrapper: object) -> bool:
    """Of a count or a key, and an element."""
    return type(wrapper) is enumerate or "item" in peek.type_slot(type(wrapper), "__name__")


def has_native(thing: object, method: str) -> bool:
    return type(peek.class_attribute(type(thing), method)) is not types.FunctionType


def is_future(thing: object) -> bool:
    return peek.class_name(peek.native_base(type(thing))) in ("_asyncio.Future", "_asyncio.Task")


class Source:
    """An iterable, looked at before it is advanced."""

    def __init__(self, monitor: Monitor, iterable: Any, label: Label | None) -> None:
        self.marks, self.iterable = monitor.marks, iterable
        #: All that it reads from. An iterator that has ended no longer leads there.
        self.parts: list[Any] = []
        #: What decides how many elements come, and which.
        self.extent = label
        self.collections: list[Any] = []
        self.iterators: list[Any] = []
        self.callables: list[Any] = []
        self.futures: list[Any] = []
        #: What Python code returns to it decides which elements come.
        self.filters = False
        #: It looks into what Python code returns to it, beyond asking whether that is empty.
        self.looks_inside = False
        self.pairs = False
        self._add(monitor, iterable, values=False)

    def _add(self, monitor: Monitor, thing: Any, *, values: bool) -> None:
        if marks.is_scalar(thing) or any(thing is each for each in self.iterators):
            return
        kind = type(thing := peek.behind_proxy(thing))
        self.parts.append(thing)
        name = peek.type_slot(kind, "__name__") if peek.is_native_class(kind) else ""
        if peek.is_a(thing, marks.COLLECTIONS) and has_native(thing, "__iter__"):
            self.extent = self.extent or self.marks.extent(thing)
            self.collections += [thing] if values or not peek.is_a(thing, dict) else []
        elif peek.is_a(thing, peek.SUSPENDED) or peek.native_base(kind) is object:
            self.extent = self.extent or self.marks.whole(thing) or monitor.outcome_of(thing, pace=True)
            self.iterators += [thing] if name else []
        elif is_future(thing):
            self.futures.append(thing)
            self.extent = self.extent or self.marks.whole(thing)
        elif name in _TRANSPARENT or name == "FutureIter" or _applies_python(thing):
            self.extent = self.extent or self.marks.whole(thing)
            self.iterators += [thing] if is_iterator(thing) else []
            self.pairs = self.pairs or kind in (enumerate, zip) or "item" in name or name == "odict_iterator"
            self.filters = self.filters or kind is filter
            self.callables += (
                [each for each in gc.get_referents(thing) if callable(each)] if _applies_python(thing) else []
            )
            for inner in _inner(thing):
                self._add(monitor, inner, values="value" in name or "item" in name or name == "odict_iterator")
        else:
            self._opaque(monitor, thing)

    def _opaque(self, monitor: Monitor, thing: Any) -> None:
        self.filters = True
        parts = list(marks.reachable([thing], deep=False))
        self.parts += [each for each in parts[:_MAX_PARTS] if peek.is_a(each, (*marks.COLLECTIONS, _TEE_BUFFER))]
        self.iterators += [each for each in parts if is_iterator(each) and peek.native_base(type(each)) is not object]
        self.callables += [each for each in parts if callable(each) and not peek.is_a(each, type)]
        self.looks_inside = self.looks_inside or not all(map(_passes_on, filter(is_native_iterator, parts)))
        files = (each for each in parts if outside.descriptor(each) is not None)
        search = self.marks.fields if self.callables else self.marks.contents
        self.extent = self.extent or search([thing]) or monitor.outside.read(files)
        ended = (monitor.outcome_of(each, pace=True) for each in parts if peek.is_a(each, peek.SUSPENDED))
        self.extent = self.extent or first(ended)
        if any(peek.class_name(type(each)) == "_csv.reader" for each in self.iterators):
            self.extent = self.extent or monitor.outside.state.get("csv")

    @property
    def may_end_early(self) -> bool:
        """Before what it reads from has ended."""
        return any(peek.is_exactly(each, _ENDING_EARLY) for each in self.iterators)

    def advancing(self) -> list[Any]:
        """What a walk has to advance to read more of it."""
        return [self.iterable, *self.iterators] if is_iterator(self.iterable) else self.iterators

    def elements(self) -> list[Any]:
        """Those that can be seen without advancing it."""
        return [*(each for part in self.collections for each in members(part)), *elements(self.iterable, self.marks)]

    def label_of(self, value: Any) -> Label | None:
        """The label of an element that came from it. A tuple that it made is labelled part by part."""
        found = any_of(*(self.marks.element(each, value) for each in self.collections))
        if found and not (self.pairs and type(value) is tuple):
            return found
        if self.pairs and type(value) is tuple and any(map(self.marks.of, self.collections)):
            if self._is_item(value):
                self.marks.set_key(value, 1, self.marks.key(self.collections[0], value[0]))
                return None
            for index, part in enumerate(value):
                if label := self.label_of(part):
                    self.marks.set_key(value, index, label)
        return found

    def _is_item(self, pair: tuple[Any, ...]) -> bool:
        holder = self.collections[0]
        if len(self.collections) > 1 or len(pair) != 2 or not peek.is_a(holder, dict) or not marks.is_scalar(pair[0]):
            return False
        return dict.get(holder, pair[0], peek.ABSENT) is pair[1] and len(self.iterators) <= 1

    def advanced(self, label: Label | None) -> None:
        """Healed state decides how far it is advanced. A generator learns that when it is resumed."""
        buffers = [each for each in self.parts if type(each) is _TEE_BUFFER] if label else []
        for each in (*self.iterators, *buffers) if label else ():
            if not peek.is_a(each, peek.SUSPENDED):
                self.marks.set_whole(each, label)

    def stopped(self, label: Label) -> None:
        """Healed state has decided where it stands, and no generator behind it has learnt that."""
        self.advanced(label)
        for each in (each for each in self.iterators if peek.is_a(each, peek.SUSPENDED)):
            self.marks.set_whole(each, label.among(None))

    def fill(self, target: Any, added: Iterable[Any] | None = None) -> None:
        """Its elements have been put into the target."""
        if any(map(self.marks.of, self.collections)):
            for index, value in enumerate(members(target) if added is None else added):
                if (label := self.label_of(value)) and peek.is_a(target, tuple):
                    self.marks.set_key(target, index, label)
                elif label:
                    self.marks.set_element(target, value, label)
                    self.marks.set_shape(target, label if peek.is_a(target, (set, frozenset)) else None)


def _passes_on(iterator: Any) -> bool:
    if type(iterator) is itertools.chain:  # `from_iterable` goes into each element of its source
        sources = [each for each in gc.get_referents(iterator) if each is not itertools.chain][:1]
        return all(type(each) is _TUPLE_ITERATOR for each in sources)
    name = peek.type_slot(type(iterator), "__name__")
    return name in _TRANSPARENT or name in _PASSING or _applies_python(iterator)


def _applies_python(thing: object) -> bool:
    if type(thing) is not map and type(thing) is not filter:
        return False
    return any(peek.is_exactly(each, (types.FunctionType, types.MethodType)) for each in gc.get_referents(thing))


def _inner(thing: Any) -> list[Any]:
    parts = [each for each in peek.referents(thing) if not callable(each)]
    if type(thing) is zip or type(thing) is map:  # they keep their iterators in a tuple, before the last result
        return list(parts[0])
    if type(thing) is enumerate or "item" in type(thing).__name__:
        return [each for each in parts if type(each) is not tuple]
    return parts


def context_values(thing: Any) -> list[Any] | None:
    """For the objects that have their values where the collector shows them poorly. None for any other."""
    if type(thing) is contextvars.ContextVar:
        return [thing.get(None), *gc.get_referents(thing)]
    if type(thing) is contextvars.Context or peek.class_name(type(thing)) == "builtins.FrameLocalsProxy":
        return [*thing.keys(), *thing.values()]
    return None


def sources_of(parts: list[Any]) -> list[Any]:
    """The objects of Python classes that the native iterators among these read from."""
    inner = [each for part in parts if is_native_iterator(part) for each in _inner(part)]
    if any(type(each) is itertools.chain for each in parts):
        inner += [each for part in parts if type(part) is tuple for each in part]
    inner += [
        each for part in parts if type(part) is _TEE_BUFFER for each in gc.get_referents(part) if is_iterator(each)
    ]
    return [each for each in inner if not peek.is_native_class(type(each))]


def is_own_class(thing: Any, parts: list[Any]) -> bool:
    """The collector lists an object's class among its parts."""
    return peek.is_a(thing, type) and any(type(each) is thing for each in parts if is_native_iterator(each))


def does_more_than_pass_on(thing: Any) -> bool:
    """It calls a native function, or goes into what it reads."""
    is_general = peek.type_slot(type(thing), "__module__") in ("builtins", "itertools")
    return is_general and is_native_iterator(thing) and not _passes_on(thing)


def elements(thing: Any, heap: marks.Marks, depth: int = 3) -> list[Any]:
    """All that iterating it could give, now or had healed state been different. It is not advanced."""
    if peek.is_a(thing, marks.COLLECTIONS):
        return [*marks.objects_in(thing), *heap.candidates(thing)]
    if peek.is_builtin(thing) and peek.is_a(thing.__self__, dict):  # it stands for the view that it gives
        return elements(thing.__self__, heap)
    if peek.is_a(thing, enum.EnumType) and peek.class_name(thing).partition(".")[0] not in sys.stdlib_module_names:
        return elements(peek.stored(thing, "_member_map_"), heap)
    if type(thing) is functools.partial:  # one that is made of it takes over its arguments
        return [*thing.args, *thing.keywords.values()]
    if marks.is_scalar(thing) or peek.native_base(type(thing)) is object or callable(thing) or not depth:
        return []
    if peek.is_a(thing, (*peek.SUSPENDED, types.ModuleType)):
        return []
    if (values := context_values(thing)) is not None:
        return [*values, *heap.candidates(thing)]
    parts = _inner(thing)
    if type(thing) is itertools.repeat:
        return [*parts, *heap.candidates(thing)]
    found = [*heap.candidates(thing), *(each for part in parts for each in elements(part, heap, depth - 1))]
    found += [thing] if sharing.gives_views(thing) else []
    if peek.class_name(peek.native_base(type(thing))) in _KEEPING:
        found += [each for each in peek.referents(thing) if each is not type(thing)]
    if type(thing) is itertools.chain:
        return [*found, *(each for part in found for each in elements(part, heap, min(depth - 1, 1)))]
    is_tree = not is_iterator(thing) and any(type(each) is type(thing) for each in parts)
    return [each for each in marks.reachable(parts, deep=False) if type(each) is type(thing)] if is_tree else found
