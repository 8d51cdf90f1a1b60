"""What a walk notes of code that would have run later. `overdue.py` keeps it."""

from __future__ import annotations

import enum
from collections.abc import Collection
from typing import Any, NamedTuple

from ..bytecode.listing import Listing, Op
from .others import Others

#: As a key: all of an object's places.
ANY = object()
#: As the id of an object: any class.
CLASSES = 0


class Delay(enum.IntEnum):
    NONE = 0
    #: A frame or a generator that exists would have waited, and gone on with it.
    WAITS = 1
    #: It could run at any time, as a finalizer or a task does.
    PUT_OFF = 2


class Entry(NamedTuple):
    """Where a walk of late code begins."""

    code: Listing
    scope: dict[str, Any]
    ops: Collection[Op] | None
    free: Collection[Op]
    start: Op
    state: list[tuple[Any, ...]]
    delay: Delay
    is_wary: bool


class Surveyed(NamedTuple):
    """What a survey of late code began with."""

    ops: Collection[Op]
    scopes: list[Any]
    cells: dict[str, Any]
    values: Others


class Places:
    """The keys that late code reads and writes, by the id of their object. An id that is used again costs a walk."""

    def __init__(self) -> None:
        self.read: dict[int, set[object]] = {}
        self.written: dict[int, set[object]] = {}

    def __contains__(self, owner: int) -> bool:
        return owner in self.read or owner in self.written

    def add(self, other: Places) -> None:
        for own, more in ((self.read, other.read), (self.written, other.written)):
            for owner, keys in more.items():
                own.setdefault(owner, set()).update(keys)
