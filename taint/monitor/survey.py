"""A coarse bound on what code may write, for when there is too much of it for the ghost walk.

It knows names, not order: the code may run every function and reach every object that its names lead to. Each such
container counts as changed, and each attribute that any of those functions stores.
"""

from __future__ import annotations

import abc
import contextvars
import functools
import pathlib
import sys
import types
from collections.abc import Collection, Iterable
from typing import Any

from ..bytecode import peek
from ..bytecode.listing import Op
from . import atoms, concurrency_models, describing, ghost_state, natives, outside, reshaping, unwalked
from .delays import ANY, Places, Surveyed
from .ghost_heap import World
from .marks import ANY_KEY
from .names import Names
from .others import Known, listed
from .standing import Standing, in_turn
from .survey_results import Results
from .survey_search import FRAMEWORK

_BEHAVIOUR = ("__defaults__", "__kwdefaults__", "__code__", "__class__")
#: Loggers and handlers lead to half of the process, and only these change them.
_CONFIGURING = frozenset("setLevel setFormatter setStream addHandler removeHandler addFilter removeFilter".split())
_PUTTING_OFF = (
    "threading.Thread", "threading.Timer", "atexit.register", "weakref.finalize", "signal.signal", "sched.",
    "asyncio.tasks.create_task", "asyncio.tasks.ensure_future", "asyncio.create_task", "asyncio.ensure_future",
)  # fmt: skip
_SCHEDULING = frozenset(
    "submit create_task call_soon call_soon_threadsafe call_later call_at add_done_callback".split()
)


class Survey(Results):
    def __init__(self, world: World, *, is_late: bool = False) -> None:
        """`is_late`: the code itself would have run at a later time."""
        super().__init__(world)
        self._is_late = is_late
        self._unions: dict[int, tuple[object, set[str]]] = {}

    def run(self, ops: Collection[Op], scopes: list[Any], cells: dict[str, Any], values: Iterable[Any]) -> None:
        with self.monitor.analysing, in_turn() as has_turn:
            self._take_over(has_turn=has_turn)
            self._run(ops, scopes, cells, values)

    def _run(self, ops: Collection[Op], scopes: list[Any], cells: dict[str, Any], values: Iterable[Any]) -> None:
        names, values, before = Names(ops), list(values), self._for_all_owners()
        self._search(names, scopes, cells, values)
        if self._standing and self._for_all_owners() != before:
            self.monitor.standing = None
            Survey(self.world, is_late=self._is_late).run(ops, scopes, cells, values)
            return
        self._mark()
        is_large = self._reads_any and self._stores_any and len(self._owners) > FRAMEWORK
        if self._standing or (is_large and self._has_turn):
            self._stand()
        for (_, name), scope in self._assigned.items():  # last, since a finalizer of the old value may need a survey
            self.world.set_name(scope, name, ())
        if self._puts_off() and not self._is_framework:
            self.monitor.overdue.keep_surveyed(
                Surveyed(ops, scopes, cells, Known(values)), self.world.label, self._places()
            )

    def _puts_off(self) -> bool:
        """It may leave code to run later, which would find what has been put in its reach by then."""
        classes = (each for each, _ in self._owners if peek.is_a(each, type) and not self._is_standard(each))
        finalizers = (peek.class_attribute(each, "__del__") for each in classes)
        return (
            self._is_late
            or self.code.finalizes
            or any(type(each) is types.FunctionType for each in finalizers)
            or any(name.startswith(_PUTTING_OFF) for name in self.code.library)
            or not _SCHEDULING.isdisjoint(self.loaded)
        )

    def _places(self) -> Places:
        places = Places()
        for thing in (*self._seen.values(), *(peek.own_dict(each) for each, _ in self._owners), *self._cells):
            if not peek.is_exactly(thing, natives.SURELY_UNCHANGING) and thing is not None:
                places.read[id(thing)] = {ANY}
        for scope, names in self.code.globals.values():
            places.read.setdefault(id(scope), set()).update(names)
        for owner, name in self.code.assigned:
            places.written.setdefault(owner, set()).add(name)
        for own in filter(None, (peek.own_dict(each) for each, _ in self._owners if not self._is_standard(each))):
            places.written.setdefault(id(own), set()).update(self.stored.intersection(own))
        return places

    def _for_all_owners(self) -> tuple[object, ...]:
        """What a standing survey has not done to its objects, if it comes up only now."""
        stored = self.stored.intersection((*self.monitor.targets.state, *_BEHAVIOUR))
        return stored, self.loaded & {"register", "__subclasses__"}, self.code.derives

    def _stand(self) -> None:
        self.code.stored |= self.stored
        self.monitor.standing = self._standing or Standing(self.monitor.marks, self.code)
        classes = (each for each, _ in self._owners if peek.is_a(each, type) and self._is_standard(each))
        self.monitor.standing.add(filter(atoms.is_live, self._seen.values()), [*classes, *self._logging])

    def _mark(self) -> None:
        is_projects = self.monitor.protected.is_projects
        defined = [each for each in self._defined if self._is_small or is_projects(each.scope)]
        made = unwalked.stand_in(defined)
        self.label = self.label.among(self._results(defined))
        heap = self.monitor.marks
        for cell in self._cells:
            heap.set_cell(cell, self.label.joined(heap.whole(cell)))
        for (_, name), scope in self.code.assigned.items():
            heap.set_key(scope, name, self.label.joined(heap.key(scope, name)))
        for owner, _ in self._owners:
            self._mark_attributes(owner)
        reshaped = self._modules.mark([each for each, _ in self._owners], self.label)
        reshaping.decide(heap, reshaped, self.label.among(listed(made)))
        self._mark_classes(made)
        for thing in self._seen.values():
            if peek.is_exactly(thing, (dict, list, set)):
                heap.set_whole(thing, self.label)
            elif natives.is_container(thing):
                self.monitor.mutate(thing, self.label)
                self.monitor.outside.write_database(thing, self.label)
                if peek.class_name(peek.native_base(type(thing))) == "sqlite3.Connection":
                    ghost_state.refuse_sql_callbacks(self.world)
        for each in self._logging:
            if not _CONFIGURING.isdisjoint(self.loaded):
                self.world.change(each)
            for name in self.stored.intersection(own := peek.own_dict(each) or {}):
                heap.set_key(own, name, self.label)
        for each in self._seen.values() if not self.loaded.isdisjoint(("set", "reset")) else ():
            if type(each) is contextvars.ContextVar:
                concurrency_models.label_variable(each, self.label)
        if "register" in self.loaded:
            abstract = [each for each, _ in self._owners if peek.is_a(each, abc.ABCMeta)]
            natives.register(self.monitor, abstract, self.label.among(None))
        if self.code.derives:
            bases = (each for each in self._seen.values() if peek.is_a(each, type) and not self._is_standard(each))
            natives.extend_family(self.monitor, bases, self.label)
        self._mark_outside()

    @functools.cached_property
    def _described(self) -> Collection[object]:
        """The names under which it may have given a class a descriptor. Any framework has one, and a `setattr`."""
        classes = (each for each, _ in self._owners if peek.is_a(each, type))
        hooks = (peek.class_attribute(cls, name) for cls in classes for name in describing.SETTING)
        has_one = "builtins.property" in self.code.library or any(each is not peek.ABSENT for each in hooks)
        if self._is_framework or not (has_one or any(type(each) is property for each in self._seen.values())):
            return ()
        return [ANY_KEY] if self._stores_any else self.stored

    def _mark_attributes(self, owner: Any) -> None:
        heap, own = self.monitor.marks, peek.own_dict(owner)
        is_instance, is_standard = not peek.is_a(owner, (type, types.ModuleType)), self._is_standard(owner)
        for name in self.stored.intersection(self.monitor.targets.state):
            for sink in self.monitor.protected.state(owner, name):
                self.world.skipped(sink)
        if is_standard and not is_instance:
            if self._is_handed(owner) and peek.is_a(owner, types.ModuleType) and id(owner) not in self._modules.plain:
                named = self.stored | self.code.texts if self._stores_any else self.stored
                for name in named.intersection(own or ()):
                    heap.set_key(own, name, self.label)
            return
        heap.note_class(owner, self._described)
        if is_instance and (self._stores_any or is_standard):
            self.world.change(owner)
        if self._stores_any and (self._is_handed(owner) or not peek.is_a(owner, types.ModuleType)):
            heap.set_whole(own, self.label)
        for name in self.stored.intersection(_BEHAVIOUR) if is_instance else ():
            if peek.class_attribute(type(owner), name) is not peek.ABSENT:
                heap.set_attribute(owner, name, self.label)
        for name in self.stored.intersection(own or ()):
            heap.set_key(own, name, self.label)
        if self.stored:
            self._could_add(owner)

    def _is_handed(self, owner: Any) -> bool:
        return id(owner) in self._modules.named or (id(owner) in self._handed and not self._is_framework)

    def _mark_classes(self, made: tuple[Any, ...]) -> None:
        """Their special methods may have been replaced."""
        is_named = not reshaping.NAMES.isdisjoint(self.stored) or (self._stores_any and self._is_small)
        is_any = self._stores_any or is_named
        owners = (each for each, _ in self._owners if is_any and peek.is_a(each, type) and self._may_change(each))
        reshaping.decide(self.monitor.marks, owners, self.label.among(listed(made) if is_named else None))

    def _may_change(self, cls: type) -> bool:
        """Some function of any large library has a `setattr`, and leads to all its classes."""
        module = peek.own_dict(sys.modules.get(str(peek.type_slot(cls, "__module__"))))
        is_projects = module is None or self.monitor.protected.is_projects(module)
        return not self._is_standard(cls) and (self._is_small or is_projects)

    def _could_add(self, owner: Any) -> None:
        """It may have been given any of the stored attributes, whether it has them or not."""
        heap, own = self.monitor.marks, peek.own_dict(owner)
        holders = [own] if peek.is_a(owner, (type, types.ModuleType)) else [owner, own]
        for mark in (heap.make(each) for each in holders if each is not None):
            mark.named = (self._with(mark.named[0]) if mark.named else self.stored, self.label)

    def _with(self, earlier: Any) -> set[str]:
        if id(earlier) not in self._unions:
            self._unions[id(earlier)] = (earlier, self.stored | earlier)
        return self._unions[id(earlier)][1]

    def _mark_outside(self) -> None:
        beyond = self.monitor.outside
        methods = {f"pathlib.Path.{name}" for name in self.loaded - {"replace", "copy", "write", "open"}}
        for name in self.code.library | {each for each in methods if hasattr(pathlib.Path, each.rpartition(".")[2])}:
            kind = outside.file_operation(name)
            if state := outside.changed_state(name):
                beyond.state[state] = self.label
            if kind and (kind != "open" or not self.loaded.isdisjoint(("write", "writelines", "dump", "writer"))):
                beyond.any_file = beyond.any_file or self.label
