"""The instructions by which the program can get at healed state. While none of them runs, nothing has to be traced.

From each labelled object, a walk goes back along the references to it, up to the variables of frames and modules.
Reference counts show whether the walk has found every holder. If it has not, there is no answer.
"""

from __future__ import annotations

import builtins
import collections
import gc
import sys
import types
import weakref
from typing import Any

from ..bytecode import listing, memory, peek
from ..bytecode.listing import Op
from .holding import OwnReference
from .marks import Mark
from .names import BY_A_TEXT

_MAX_LEVELS, _MAX_HOLDERS = 12, 200
#: They lead to variables without naming them.
_REFLECTION = frozenset(
    """
    globals locals vars dir eval exec breakpoint __import__ __globals__ __builtins__ modules f_globals f_locals
    get_objects get_referrers get_referents settrace setprofile addaudithook monitoring settrace_all_threads
    setprofile_all_threads f_trace
    """.split()
)
_REFLECTIVE = {
    id(each): each
    for owner in (builtins, sys, gc)
    for name, each in vars(owner).items()
    if name in _REFLECTION and name != "__builtins__"
}
_IN_TEXT = ("__globals__", "f_globals", "f_locals")
_ON_A_SLOT = ("load_local", "store_local", "load_cell", "store_cell")
_BY_NAME = ("load_name", "store_name")
_IMPORTS = ("import", "import_from", "import_star")
_RUNNING = (types.FrameType, *peek.SUSPENDED)


class Unbounded(Exception):
    """The ways to the healed state cannot all be listed."""


class Doors:
    def __init__(self) -> None:
        #: By the id of a code object: the variables that hold healed state, or lead to it, in some frame of it.
        self.slots: dict[int, set[int]] = {}
        #: The same for the variables of modules, and those that only hold such a module.
        self.names: set[object] = set()
        self.module_names: set[object] = set()
        self.in_modules = False

    def __bool__(self) -> bool:
        return bool(self.slots or self.in_modules)

    def has(self, frame: types.FrameType, op: Op) -> bool:
        if slots := self.slots.get(id(frame.f_code)):
            if op.kind in ("return", "yield") or (op.kind in _ON_A_SLOT and not slots.isdisjoint(op.slots)):
                return True
            if 0 in slots and op.kind == "load_name" and op.value == "super":
                return True
        if op.kind in _BY_NAME:
            value = dict.get(frame.f_globals, op.value)
            if op.value in self.names or op.value in _REFLECTION or id(value) in _REFLECTIVE:
                return True
            return op.value in self.module_names and not self._only_passes(op.next)
        if self.may_open(frame, op):
            given = memory.slots(frame, op.depth - op.pops, op.depth)
            return any(type(each) is str and not _REFLECTION.isdisjoint(each.split(".")) for each in given)
        if op.kind == "constant":
            return type(op.value) is str and any(word in op.value for word in _IN_TEXT)
        if op.kind in _IMPORTS:
            return self.in_modules or op.kind == "import_star" or op.value in _REFLECTION
        return op.kind in ("load_attribute", "store_attribute") and op.value in _REFLECTION

    @staticmethod
    def may_open(frame: types.FrameType, op: Op) -> bool:
        """It is a door whenever it is given the name of an attribute that leads to variables."""
        return op.kind == "call" and not BY_A_TEXT.isdisjoint(frame.f_code.co_names)

    def _only_passes(self, following: Op | None) -> bool:
        """`settings.other` does not touch `settings.healed`."""
        if following is None or following.kind != "load_attribute" or following.value.startswith("__"):
            return False
        return following.value not in self.names and following.value not in self.module_names


class Walk:
    """Nothing else may change the heap meanwhile. Raises `Unbounded`."""

    def __init__(self, marks: list[Mark]) -> None:
        self.doors = Doors()
        self.levels = 0
        modules = (each for each in list(sys.modules.values()) if type(each) is types.ModuleType)
        self._namespaces = {id(vars(each)): id(each) for each in modules}
        self._found: dict[int, Any] = {id(mark.thing): mark.thing for mark in marks}
        self._held: dict[int, list[int]] = {}
        self._in_variables: list[int] = []
        self._references: collections.Counter[int] = collections.Counter()
        for mark in (each for each in marks if id(each.thing) in self._namespaces):
            if mark.whole or mark.every or mark.attributes or mark.elements:
                raise Unbounded
            self.doors.names |= mark.keys.keys() | (mark.named[0] if mark.named else set())

    def holders(self) -> dict[int, Any]:
        """By id: all through which the program's variables lead to labelled objects, and those."""
        reached = [*self._in_variables, *(key for key in self._found if key in self._namespaces.values())]
        for key in reached:
            reached += [each for each in self._held.get(key, ()) if each not in reached]
        return {key: self._found[key] for key in reached}

    def go_back(self) -> None:
        frontier = set(self._found)
        while frontier:
            self.levels += 1
            if self.levels > _MAX_LEVELS or len(self._found) > _MAX_HOLDERS:
                raise Unbounded
            known, asked = set(self._found), tuple(map(self._found.__getitem__, frontier))
            for holder in gc.get_referrers(*asked):
                if holder is not asked:
                    self._visit(holder, frontier)
            frontier = self._found.keys() - known

    def _visit(self, holder: Any, frontier: set[int]) -> None:
        held = [key for key in map(id, gc.get_referents(holder)) if key in frontier]
        self._references.update(held)
        if holder is self._found or holder is sys.modules or _is_the_guards(holder):
            return
        if peek.is_exactly(holder, (types.FunctionType, types.FrameType)) and self._namespaces.keys() >= {*held}:
            return  # its globals
        if peek.is_a(holder, _RUNNING):
            raise Unbounded
        if id(holder) in self._namespaces:
            for name, value in list(holder.items()):
                if id(value) in frontier:
                    (self.doors.module_names if type(value) is types.ModuleType else self.doors.names).add(name)
        self._found[id(holder)] = holder
        self._held.setdefault(id(holder), []).extend(held)

    def look_at(self, frame: types.FrameType, labelled: set[int], *, is_the_guards: bool) -> None:
        """`labelled` are the variables that have a label of their own."""
        code = listing.of(frame.f_code)
        count = len(code.variables)
        words = memory.addresses(frame, count if is_the_guards else max(code.at[max(frame.f_lasti, 0)].depth, count))
        for index, (address, is_owned) in enumerate(words):
            if address in self._found:
                if index >= count:  # an operation that is under way has it
                    raise Unbounded
                self._references[address] += is_owned
                self._in_variables += [] if is_the_guards else [address]
                labelled = labelled | {index}
        if labelled and not is_the_guards:
            self.doors.slots.setdefault(id(frame.f_code), set()).update(labelled)

    def has_any(self, things: list[Any]) -> bool:
        return any(id(each) in self._found for each in things)

    def check_complete(self) -> None:
        """No native code holds one of them, and none has code that runs without being asked."""
        self.doors.in_modules = not self._namespaces.keys().isdisjoint(self._found)
        for key in list(self._found):
            if key in self._namespaces:
                if self._namespaces[key] not in self._found:  # the collector does not list what is frozen
                    raise Unbounded
            elif (
                sys.getrefcount(self._found[key]) != self._references[key] + 1
                or any(not peek.is_a(each, OwnReference) for each in weakref.getweakrefs(self._found[key]))
                or peek.is_code(peek.class_attribute(type(self._found[key]), "__del__"))
            ):
                raise Unbounded


def _is_the_guards(thing: Any) -> bool:
    """A function goes by its globals: a decorator's wrapper has the module of what it wraps."""
    is_function = type(thing) is types.FunctionType
    name = thing.__globals__.get("__name__") if is_function else peek.type_slot(type(thing), "__module__")
    return type(name) is str and name.startswith("guardcore.") and name != "guardcore._runtime.decorating"
