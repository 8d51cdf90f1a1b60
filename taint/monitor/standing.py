"""What a survey of a whole framework leaves for the next one, which then looks only at what has changed.

It keeps no data of the program's alive. The marks say which objects have been surveyed, and which have changed since.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
import threading
import types
from collections.abc import Iterable, Iterator
from typing import Any

from ..bytecode import peek
from . import callees, effects
from .holding import OwnReference
from .marks import Marks
from .others import Former

#: The monitor does not see all their changes, or a clean write takes their labels off, so each survey looks again.
_ALWAYS = (types.ModuleType, *peek.SUSPENDED, callees.CACHED)
#: A survey may need an import that the waiting thread has begun.
_LONGEST_WAIT = 30

_locks = [threading.RLock()]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _locks.append(threading.RLock()))


@contextlib.contextmanager
def in_turn() -> Iterator[bool]:
    """Surveys add to the same names, so one thread's waits for another's. False if that has taken too long.

    At the very end no other thread goes on.
    """
    lock = _locks[-1]
    is_taken = lock.acquire(timeout=0 if sys.is_finalizing() else _LONGEST_WAIT)
    try:
        yield is_taken
    finally:
        if is_taken:
            lock.release()


class Reached:
    """The names in all the code that a survey has reached. See `Names`."""

    def __init__(self) -> None:
        self.loaded = set(effects.STREAM_METHODS)
        self.stored: set[str] = set()
        self.changed: set[str] = set()
        self.texts: set[str] = set()
        #: Its imports, each with whether it is the project's.
        self.imports: set[tuple[str, bool]] = set()
        #: The library's functions that it may call.
        self.library: set[str] = set()
        #: By the id of a scope: the scope and the names that are read from it, or with a name that is assigned.
        self.globals: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self.assigned: dict[tuple[int, str], Any] = {}
        #: The functions, classes and other callables, any of which it could hand on.
        self.met = Former()
        self.derives = self.finalizes = self.is_lazy = False


class Standing:
    def __init__(self, heap: Marks, code: Reached) -> None:
        self._heap, self.code, self._modules = heap, code, len(sys.modules)
        for mark in list(heap.table.values()):
            mark.is_surveyed = False
        self._done: dict[int, OwnReference] = {}
        self._again: dict[int, OwnReference] = {}
        self._kept: dict[int, Any] = {}

    @property
    def is_valid(self) -> bool:
        return self._modules == len(sys.modules)

    def has(self, thing: object) -> bool:
        if reference := self._done.get(id(thing)):
            return reference() is thing
        mark = self._heap.of(thing)
        return bool(mark and mark.is_surveyed)

    def written(self, owner: object) -> None:
        """One of its attributes."""
        self._heap.note_change(owner)
        self._heap.note_change(peek.own_dict(owner))
        if type(owner) is types.FunctionType and id(owner) in self._done:
            self._again[id(owner)] = self._done.pop(id(owner))

    def take_roots(self) -> list[Any]:
        changed, self._heap.changed = self._heap.changed, []
        again = (each() for each in self._again.values())
        return [*again, *self._kept.values(), *(mark.thing for mark in changed)]

    def add(self, things: Iterable[Any], shared: Iterable[Any]) -> None:
        """These have been surveyed and marked. `shared` are the library's classes and loggers, which get no mark."""
        again = set(map(id, shared))
        self._heap.changed = []
        for thing in things:
            is_function = type(thing) is types.FunctionType
            if id(thing) in again or peek.is_a(thing, _ALWAYS) or (is_function and thing.__closure__):
                self._again[id(thing)] = OwnReference(thing)
            elif type(thing) is contextvars.ContextVar or thing is sys.modules:
                self._kept[id(thing)] = thing
            elif is_function or peek.is_a(thing, type):
                self._done[id(thing)] = OwnReference(thing)
                self._note(peek.own_dict(thing))
            else:
                self._note(thing)
                self._note(peek.own_dict(thing))

    def _note(self, thing: object) -> None:
        if (mark := self._heap.of(thing)) and mark.whole:
            mark.is_surveyed = True
