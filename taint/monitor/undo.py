"""A log of what a heal changes, so that one that fails can be taken back in place."""

from __future__ import annotations

import collections
import contextlib
import io
import random
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

from ..bytecode import listing, memory, peek
from ..bytecode.listing import Op
from ..library import catalog
from . import callees, calls, iterators, marks, natives, outside, protected
from .callees import Call
from .marks import Marks

_COPIED = (list, dict, set, collections.deque, bytearray)
_HARMLESS = ("_thread.", "_abc.", "builtins.BaseException", "builtins.Exception", "weakref.", "functools.")
#: Their state says nothing about the program's.
_LIBRARIES = (
    "importlib.",
    "_frozen_importlib",
    "re.",
    "abc.",
    "typing.",
    "linecache",
    "encodings",
    "logging",
    "zipimport",
)


class Undo:
    """Listens to one thread."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self._undo: list[Callable[[], object]] = []
        self._saved: dict[object, object] = {}
        #: Changed in a way that cannot be taken back. That matters only if the heal did not make them itself.
        self._spent: list[Any] = []
        self._effects: dict[str, None] = {}
        self._unmarked = Marks(lambda *_: None, lambda *_: None, lambda *_: None)

    def entered(self, frame: types.FrameType) -> None:
        pass

    def raised(self, frame: types.FrameType, error: BaseException) -> None:
        pass

    def left(self, frame: types.FrameType, how: str, value: object) -> None:
        pass

    def lost(self, why: str) -> None:
        self._effects[f"it ran unobserved: {why}"] = None

    def step(self, frame: types.FrameType, offset: int) -> None:
        if threading.get_ident() != self.thread:
            return
        module = frame.f_globals.get("__name__") or ""
        if module.startswith(("guardcore.", *_LIBRARIES)) or (frame.f_code.co_name == "<module>" and frame.f_back):
            return
        op = listing.of(frame.f_code).at[offset]
        if record := _RECORDERS.get(op.kind):
            record(self, frame, op, memory.slots(frame, op.depth - max(op.pops, op.kind == "advance"), op.depth))

    def _once(self, thing: object, key: object = None) -> bool:
        if (id(thing), key) in self._saved:
            return False
        self._saved[id(thing), key] = thing
        return True

    def _cell(self, frame: types.FrameType, op: Op, operands: list[Any]) -> None:
        cell = memory.slot(frame, op.arg)
        if self._once(cell):
            old = peek.cell_content(cell)
            self._undo.append(
                lambda: delattr(cell, "cell_contents") if old is peek.ABSENT else setattr(cell, "cell_contents", old)
            )

    def _name(self, frame: types.FrameType, op: Op, operands: list[Any]) -> None:
        self._key(frame.f_globals if op.name.endswith("_GLOBAL") else memory.namespace_of(frame), op.value)

    def _key(self, mapping: Any, key: Any) -> None:
        if type(mapping) is not dict or not marks.is_scalar(key):
            self._whole(mapping)
        elif self._once(mapping, ("key", key)):
            old = mapping.get(key, peek.ABSENT)
            self._undo.append(lambda: mapping.pop(key, None) if old is peek.ABSENT else mapping.__setitem__(key, old))

    def _attribute(self, frame: types.FrameType, op: Op, operands: list[Any]) -> None:
        if op.pops == 1 and not peek.is_a(operands[0], type):  # putting a key back would change the order
            self._whole(peek.own_dict(operands[0]))
        self._field(operands[-1], op.value)

    def _field(self, owner: Any, name: str) -> None:
        descriptor, own = peek.class_attribute(type(owner), name), peek.own_dict(owner)
        native: Any = type if peek.is_a(owner, type) else peek.native_base(type(owner))
        if peek.is_exactly(descriptor, peek.NATIVE_FIELDS):
            old = peek.ABSENT
            with contextlib.suppress(AttributeError):
                old = descriptor.__get__(owner)
        elif own is not None and native is not type:
            self._key(own, name)
            return
        else:
            old = (
                (own or {}).get(name, peek.ABSENT)
                if native is type
                else getattr(owner, name, peek.ABSENT)
                if peek.is_native_class(type(owner))
                else peek.ABSENT
            )
        if self._once(owner, ("attribute", name)):
            self._undo.append(
                lambda: native.__delattr__(owner, name) if old is peek.ABSENT else native.__setattr__(owner, name, old)
            )

    def _item(self, frame: types.FrameType, op: Op, operands: list[Any]) -> None:
        if op.kind == "store_item" and op.pops == 3:
            self._key(operands[1], operands[2])
        elif op.kind != "load_item" or peek.is_a(operands[0], collections.defaultdict):
            self._whole(operands[op.kind == "store_item"])

    def _operator(self, frame: types.FrameType, op: Op, operands: list[Any]) -> None:
        if op.name == "BINARY_OP" and op.shown.endswith("="):
            self._whole(operands[0])
            self._consumed(operands[1:])

    def _iteration(self, frame: types.FrameType, op: Op, operands: list[Any]) -> None:
        self._consumed(operands[-1:])

    def _consumed(self, things: list[Any]) -> None:
        for thing in filter(iterators.is_iterator, things):
            if peek.native_base(type(thing)) is not object and self._once(thing, "consumed"):
                for each in filter(iterators.is_iterator, marks.reachable([thing], deep=False)):
                    self._whole(each)

    def _call(self, frame: types.FrameType, op: Op, operands: list[Any]) -> None:
        (function, _), given = calls.split_callee(
            [(each, None) for each in operands[: -1 if op.name == "CALL_KW" else None]]
        )
        if op.kind == "call_spread":
            self._consumed([given[0][0]])
            packed = given[0][0]
            is_plain = peek.is_exactly(packed, (list, tuple))
            given = [(each, None) for each in (packed if is_plain else iterators.elements(packed, self._unmarked))]
        made = Call(function, None, given, {})
        made.unwrap(self._unmarked)
        if type(made.function) is types.FunctionType or made.name.startswith(_HARMLESS):
            return
        values, row = made.values(), catalog.model(made.name)
        if made.name.rpartition(".")[2] in ("setattr", "delattr", "__setattr__", "__delattr__") and len(values) > 1:
            self._field(values[0], values[1])
        elif (row and row.changes and row.state) or outside.changes_the_world(made):
            self._effects[f"it called `{made.name}`"] = None
        elif made.name not in ("builtins.isinstance", "builtins.type", "builtins.iter", "builtins.len"):
            for each in natives.changed_arguments(made):
                self._whole(each)
            self._consumed(values[bool(made.owner) :])

    def _whole(self, thing: Any) -> None:
        base: Any = peek.native_base(type(thing))
        if base is object or not natives.is_changeable(thing) or protected.is_console(thing) or not self._once(thing):
            return
        if issubclass(base, dict):
            items = list(base.items(thing))
            self._undo.append(lambda: (base.clear(thing), [base.__setitem__(thing, *each) for each in items]))
        elif base in _COPIED:
            members = list(base.__iter__(thing))
            self._undo.append(
                lambda: (base.clear(thing), (base.update if base is set else base.extend)(thing, members))
            )
        elif peek.is_a(thing, random.Random) and hasattr(base, "getstate"):
            state = base.getstate(thing)
            self._undo.append(lambda: base.setstate(thing, state))
        elif base in (io.StringIO, io.BytesIO) and not thing.closed:
            saved = base.__getstate__(thing)
            self._undo.append(lambda: base.__setstate__(thing, saved))
        else:
            self._spent.append(thing)

    def roll_back(self) -> None:
        while self._undo:
            with contextlib.suppress(AttributeError, ValueError, TypeError):  # the write that it undoes had failed
                self._undo.pop()()
        self._saved.clear()

    def lasting(self, labelled: Marks | None) -> list[str]:
        """What could not be taken back. Call this once nothing holds the heal's own objects."""
        count, table = -1, labelled.table if labelled else {}
        while count != len(self._spent):
            count = len(self._spent)
            *counts, alone = map(sys.getrefcount, [*self._spent, object()])
            pairs = zip(map(id, self._spent), counts, strict=True)
            unheld = {key for key, held in pairs if held <= alone + 1 + (key in table)}
            self._spent = [each for each in self._spent if id(each) not in unheld]
            for key in unheld:
                table.pop(key, None)
        names = (callees.class_name(type(each)).removeprefix("builtins.") for each in self._spent)
        return list(dict.fromkeys([*self._effects, *(f"it advanced or changed a `{name}`" for name in names)]))


_RECORDERS: dict[str, Callable[[Undo, types.FrameType, Op, list[Any]], None]] = {
    "store_cell": Undo._cell,
    "store_name": Undo._name,
    "store_attribute": Undo._attribute,
    "operate": Undo._operator,
    **dict.fromkeys(("store_item", "delete_item", "load_item"), Undo._item),
    **dict.fromkeys(("advance", "unpack", "extend", "contains"), Undo._iteration),
    **dict.fromkeys(("call", "call_spread"), Undo._call),
}
