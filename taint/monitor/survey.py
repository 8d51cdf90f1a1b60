"""A coarse bound on what code may write, for when there is too much of it for the ghost walk.

It knows names, not order: the code may run every function and reach every object that its names lead to. Each such
container counts as changed, and each attribute that any of those functions stores.
"""

from __future__ import annotations

import abc
import contextvars
import functools
import gc
import pathlib
import sys
import types
from collections.abc import Collection, Iterable
from typing import Any

from ..bytecode import peek
from ..bytecode.listing import Op
from ..library import catalog
from . import atoms, callees, concurrency_models, logs, marks, natives, outside, pools, reshaping, unloaded
from .callees import Call
from .delays import ANY, Places, Surveyed
from .ghost_heap import World
from .names import REFLECTIVE, STORING, Names, names_of
from .others import Known, Others, one_question
from .standing import Reached, Standing

_MAX_OBJECTS = 2_000_000
#: Code that leads to more objects with attributes than this has a `setattr` somewhere, and leads to every module.
_FRAMEWORK = 500
#: They hold the namespace of their class, and only read it.
_LAZY_ANNOTATIONS = ("__annotate__", "__annotate_func__")
#: These read attributes that the code does not name.
_GETTERS = ("builtins.getattr", "builtins.vars", "inspect.get", "operator.attrgetter", "copy.", "dataclasses.as")
#: These set attributes of the objects that they are handed.
_SETTERS = ("argparse.ArgumentParser.parse_", "optparse.OptionParser.parse_", "unittest.mock.", "dataclasses.dataclass")
_BEHAVIOUR = ("__defaults__", "__kwdefaults__", "__code__", "__class__")
#: An event loop decides only when things run, and leads to all that is under way.
_LOOP = "asyncio.unix_events._UnixSelectorEventLoop"
#: They list every class that `isinstance` has been asked about, and give none of them out.
_ABC_CACHES = "_abc._abc_data"
#: Loggers and handlers lead to half of the process too, and only these change them. The others are like any object.
_CONFIGURING = frozenset("setLevel setFormatter setStream addHandler removeHandler addFilter removeFilter".split())
_LOGGING_DATA = tuple(f"logging.{name}" for name in ("LogRecord", "LoggerAdapter", "Filter", "Formatter"))
_PUTTING_OFF = (
    "threading.Thread", "threading.Timer", "atexit.register", "weakref.finalize", "signal.signal", "sched.",
    "asyncio.tasks.create_task", "asyncio.tasks.ensure_future", "asyncio.create_task", "asyncio.ensure_future",
)  # fmt: skip
_SCHEDULING = frozenset(
    "submit create_task call_soon call_soon_threadsafe call_later call_at add_done_callback".split()
)
_TO_GLOBALS = frozenset(("__globals__", "f_globals"))
#: Most of what it meets. They take a short cut.
_UNCHANGING = (types.FunctionType, types.CodeType, tuple, type, types.GetSetDescriptorType)
_PATH = type(pathlib.Path())


def _given_by_cache(cache: Any) -> list[Any]:
    """Its function and its results. It never gives out the arguments of earlier calls."""
    parts = [each for each in gc.get_referents(cache) if each is not peek.own_dict(cache)]
    table = next(each for each in reversed(parts) if type(each) is dict)  # results may come before it
    hidden = {id(table), *map(id, table)}
    return [each for each in (*parts, *table.values()) if id(each) not in hidden]


class Survey:
    def __init__(self, world: World, *, is_late: bool = False) -> None:
        """`is_late`: the code itself would have run at a later time."""
        self._is_late = is_late
        self.world, self.monitor, self.label = world, world.monitor, world.note()
        standing = self.monitor.standing
        self._standing = standing if standing and standing.is_valid else None
        self.code = self._standing.code if self._standing else Reached()
        self.loaded, self.stored, self.changed = self.code.loaded, set(self.code.stored), self.code.changed
        self._seen: dict[int, Any] = {}
        self._pending: list[Any] = []
        self._candidates = pools.gathering(self.monitor.marks)
        #: Objects with attributes, each with those that nothing has named yet.
        self._owners: list[tuple[Any, dict[Any, Any]]] = []
        #: The cells that it assigns.
        self._cells: list[Any] = []
        self._assigned: dict[tuple[int, str], Any] = {}
        #: The number of owners, the names and `_reads_any`, as they were when the owners were last followed.
        self._followed: tuple[int, set[str], set[str], bool] = 0, set(), set(), False
        #: The modules that it could look up by their names.
        self._unspelled: dict[str, Any] = {}
        #: All but the modules of which it only names attributes.
        self._handed: set[int] = set()
        #: The modules that a variable holds, and that it uses other than to get at an attribute.
        self._named: set[int] = set()
        self._stored_on: list[tuple[Any, str]] = []
        #: The namespaces that it may write to as dictionaries, and whether any function's or frame's is among them.
        self._opened: dict[int, Any] = {}
        self._opens_any = False
        #: The modules that the code of libraries imports. A framework's count only if they are loaded.
        self._lazy: list[str] = []
        self._asked: set[Others] = set()
        self._logging: list[Any] = []
        self._unions: dict[int, tuple[object, set[str]]] = {}
        self._reads_any = self._stores_any = bool(self._standing)
        checks = (sink for sinks in self.monitor.targets.checks_named.values() for sink in sinks)
        self._with_checks = {sink.name.partition(".")[0] for sink in checks}

    def run(self, ops: Collection[Op], scopes: list[Any], cells: dict[str, Any], values: Iterable[Any]) -> None:
        names, values, before = Names(ops), list(values), self._for_all_owners()
        self._search(names, scopes, cells, values)
        if self._standing and self._for_all_owners() != before:
            self.monitor.standing = None
            Survey(self.world, is_late=self._is_late).run(ops, scopes, cells, values)
            return
        self._mark()
        if self._standing or (self._reads_any and self._stores_any and len(self._owners) > _FRAMEWORK):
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
            if not peek.is_exactly(thing, _UNCHANGING) and thing is not None:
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

    def _search(self, names: Names, scopes: list[Any], cells: dict[str, Any], values: list[Any]) -> None:
        self._code(names, scopes, cells)
        self._pending += values
        with one_question():
            if self._standing:
                self._pending += self._standing.take_roots()
                for scope, read in self.code.globals.values():
                    self._pending += map(scope.get, read)
                    self._add_others(scope, read)
            while self._pending or self._followed[1] != self.loaded or (self._lazy and not self._is_framework):
                while self._pending:
                    if id(thing := self._pending.pop()) not in self._seen:
                        self._visit(thing)
                    self._handed.add(id(thing))
                self._follow_all()
                self._pending += [self._unspelled.pop(name) for name in self.code.texts.intersection(self._unspelled)]
                if not self._pending and "__subclasses__" in self.loaded:
                    self._pending += filter(self._is_new, self._heirs())
                if not self._pending and not logs.VERBS.isdisjoint(self.loaded):
                    self._pending += filter(self._is_new, self._listeners())
                if not self._pending and not self._is_framework:
                    self._pending, self._unspelled = list(self._unspelled.values()), {}
                    self._load(self._lazy, is_projects=False)

    @property
    def _is_framework(self) -> bool:
        return bool(self._standing) or len(self._owners) > _FRAMEWORK

    def _stand(self) -> None:
        self.code.stored |= self.stored
        self.monitor.standing = self._standing or Standing(self.monitor.marks, self.code)
        classes = (each for each, _ in self._owners if peek.is_a(each, type) and self._is_standard(each))
        self.monitor.standing.add(filter(atoms.is_live, self._seen.values()), [*classes, *self._logging])

    def _heirs(self) -> list[type]:
        classes = (each for each, _ in self._owners if peek.is_a(each, type) and not self._is_standard(each))
        return [each for cls in classes for each in list[type](type.__subclasses__(cls))]

    def _listeners(self) -> list[Any]:
        loggers = (each for each in self._seen.values() if marks.is_shared(each))
        found = logs.filters(loggers)
        for handler in logs.handlers():
            is_standard = self._is_standard(handler)
            found += (
                [peek.stored(handler, name) for name in ("stream", "buffer", "queue")] if is_standard else [handler]
            )
        return [each for each in found if each is not peek.ABSENT and not marks.is_scalar(each)]

    def _code(self, names: Names, scopes: list[Any], cells: dict[str, Any]) -> None:
        self.loaded |= names.loaded | names.stored  # a store may run a property
        self.stored |= names.stored
        self.changed |= names.changed
        self.code.texts.update(names.texts, (each.rpartition(".")[0] for each in names.texts))
        self.code.derives = self.code.derives or names.defines_class
        self.code.finalizes = self.code.finalizes or "__del__" in names.assigned | names.stored
        self._reads_any = self._reads_any or not names.loaded.isdisjoint(("__dict__", "__getattribute__"))
        self._stores_any = self._stores_any or names.is_reflective
        for scope in (each for each in (*scopes, vars(sys.modules["builtins"])) if peek.is_a(each, dict)):
            for name in dict.keys(scope) & names.variables:
                is_base = peek.is_a(thing := dict.get(scope, name), types.ModuleType) and name not in names.handed
                self._visit(thing) if is_base and REFLECTIVE.isdisjoint(names.loaded) else self._pending.append(thing)
                self._named |= {id(thing)} if name in names.handed else set()
            self._add_others(scope, names.variables)
        if type(scope := scopes[-1]) is dict:
            self.code.globals.setdefault(id(scope), (scope, set()))[1].update(names.variables)
        for name in names.assigned:
            if name in cells:
                self._cells.append(cells[name])
            elif name in scopes[0]:
                self._assigned[id(scopes[0]), name] = scopes[0]
                self.code.assigned[id(scopes[0]), name] = scopes[0]
        package = dict.get(scopes[-1], "__package__") or ""
        given = names.imported | names.asked_for
        self._pending += [sys.modules.get(unloaded.resolved(each, package)) for each in given]
        wanted = [unloaded.resolved(each, package) for each in sorted(names.modules)]
        if wanted and self.monitor.protected.origin(str(dict.get(scopes[-1], "__file__"))) == "project":
            self._load(wanted, is_projects=True)
        else:
            self._lazy += wanted
        for holder, name in names.stored_on:
            for owner in (sys.modules.get(holder), *(dict.get(each, holder) for each in scopes if type(each) is dict)):
                if peek.is_a(owner, (type, types.ModuleType)):
                    self._stored_on.append((owner, name))
        if "globals" in names.variables and names.changed:
            self._opened[id(scopes[-1])] = scopes[-1]
        self._opens_any = self._opens_any or not _TO_GLOBALS.isdisjoint(names.changed)

    def _load(self, wanted: list[str], *, is_projects: bool) -> None:
        """A module that is not loaded counts with all its code. It empties the list."""
        while wanted:
            if ((name := wanted.pop()), is_projects) not in self.code.imports:
                self.code.imports.add((name, is_projects))
                for module in unloaded.loaded_by(self.monitor.targets.finder, name, is_projects=is_projects):
                    self._module(module)

    def _module(self, module: unloaded.Module) -> None:
        if module.path not in self.code.files:
            self.code.files.add(module.path)
            self._code(module.names, [{"__package__": module.package}], {})

    def _add_others(self, namespace: Any, names: Collection[str]) -> None:
        """What these names could have stood for instead."""
        if names and (mark := self.monitor.marks.of(namespace)):
            parts = mark.alternatives(map(mark.keys.get, names))
            new = [each for each in dict.fromkeys(parts) if each not in self._asked]
            self._asked.update(new)
            self._pending += [each for part in new for each in part()]

    def _is_new(self, thing: Any) -> bool:
        return id(thing) not in self._seen and not (self._standing and self._standing.has(thing))

    def _visit(self, thing: Any) -> None:
        if marks.is_scalar(thing) or not self._is_new(thing):
            return
        self._seen[id(thing)] = thing
        if len(self._seen) > _MAX_OBJECTS:
            self.world.stop("budget", "too much code is skipped to follow all that it would have written")
        if type(thing) is unloaded.Module:
            self._module(thing)
            return
        if not atoms.is_live(thing) or type(thing) is atoms.OneOf:
            parts = gc.get_referents(thing) if type(thing) is not atoms.Fresh else (thing.cls, *thing.parts())
            self._pending += [each for each in parts if each is not type(thing)]
            return
        if type(thing) is types.CellType:
            self._pending += [peek.cell_content(thing), *self._candidates(thing)]
            del self._seen[id(thing)]
            return
        if thing is sys.modules:  # a framework gets those of the standard library only by names that it spells
            loaded = dict(thing)
            self._unspelled = {name: loaded.pop(name) for name in list(loaded) if callees.is_standard(name)}
            is_the_guards = self.monitor.protected.packages.is_the_guards
            self._pending += [each for name, each in loaded.items() if not is_the_guards(name)]
            return
        if peek.is_exactly(thing, (dict, list, tuple)):
            self._pending += [*peek.referents(thing), *self._candidates(thing)]
            return
        if callable(thing):
            self._callable(thing)
        if type(thing) is types.FunctionType:
            self._function(thing)
        elif peek.is_a(thing, types.ModuleType):
            self._owners.append((thing, dict(peek.own_dict(thing) or {})))
        elif peek.is_a(thing, type):
            if not peek.is_native_class(thing):
                self._owners.append((thing, dict(peek.namespace(thing))))
                self._pending += [*peek.mro(thing)[1:], type(thing)]
        elif peek.is_a(thing, peek.SUSPENDED):
            self.monitor.stay_under(thing, self.label)
            self._pending += gc.get_referents(thing) if peek.frame_of(thing) else []
        elif type(thing) is types.CodeType:
            self._code(names_of(thing), [self.world.scope], {})
        elif not peek.is_a(thing, (types.FrameType, types.TracebackType)):
            self._instance(thing)

    def _instance(self, thing: Any) -> None:
        self._pending += [type(thing), *self._candidates(thing)]
        name = callees.class_name(type(thing))
        if name.startswith("logging.") and name not in _LOGGING_DATA:
            self._logging.append(thing)
            return
        if name in (_LOOP, _ABC_CACHES) or type(thing) is _PATH:
            return
        own = peek.own_dict(thing)
        if peek.is_a(thing, functools.cached_property):
            self.stored.add(str(peek.stored(thing, "attrname")))
        if type(thing) is callees.CACHED and own and callees.is_standard(str(own.get("__module__"))):
            self._pending.append(own.get("__wrapped__"))  # what others have asked of it, it gives to no one else
            return
        if not peek.is_native_class(type(thing)) or own:
            self._owners.append((thing, peek.attributes_of(thing)))
        if type(thing) is callees.CACHED:
            self._pending += _given_by_cache(thing)
        elif peek.native_base(type(thing)) is not object:
            self._pending += [each for each in peek.referents(thing) if each is not own]

    def _callable(self, thing: Any) -> None:
        made = Call(thing, None, [], {})
        made.unwrap(self.monitor.marks)
        for sink in self.monitor.protected.sinks(self.monitor.protected.declared(made)):
            if sink.kind == "check":
                self.world.skipped(sink)
        is_python = type(made.function) is types.FunctionType
        self.code.library.add(catalog.canonical(callees.function_name(made.function)) if is_python else made.name)
        name = callees.function_name(made.function) if is_python else made.name
        self._reads_any = self._reads_any or name.startswith(_GETTERS)
        self._stores_any = self._stores_any or made.name.removeprefix("builtins.") in STORING
        self._stores_any = self._stores_any or name.startswith(_SETTERS)

    def _function(self, function: types.FunctionType) -> None:
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self._pending += [*cells.values(), function.__defaults__, function.__kwdefaults__]
        origin = self.monitor.protected.origin(code.co_filename)
        if (own := peek.own_dict(function)) or origin == "project":
            self._owners.append((function, dict(own or {})))
        if "__annotations__" in self.loaded:
            scopes = (id(function.__globals__), id(vars(sys.modules["builtins"])))
            self._pending += [each for each in gc.get_referents(function) if id(each) not in scopes]
        # The standard library changes only what it is handed, which is all counted as changed.
        if self.monitor.protected.role(code, function.__globals__) == "summary":
            return
        if origin in ("project", "installed") or callees.function_name(function).partition(".")[0] in self._with_checks:
            self._code(names_of(code), [function.__globals__], cells)
        elif "." not in function.__qualname__:
            self._stores_any = self._stores_any or names_of(code).is_reflective

    def _is_standard(self, owner: Any) -> bool:
        if peek.is_a(owner, types.ModuleType):
            return callees.is_standard(str(peek.stored(owner, "__name__")))
        return callees.is_standard(callees.class_name(owner if peek.is_a(owner, type) else type(owner)))

    def _follow_all(self) -> None:
        """An owner that has been followed can give more only under the names that are new."""
        count, loaded, changed, read_any = self._followed
        names = (self.loaded - loaded) | (self.changed - changed)
        self._followed = len(self._owners), set(self.loaded), set(self.changed), self._reads_any
        for at, (owner, unnamed) in enumerate(self._owners):
            if unnamed and (at >= count or read_any != self._reads_any or not names.isdisjoint(unnamed)):
                self._follow(owner, unnamed)

    def _follow(self, owner: Any, unnamed: dict[Any, Any]) -> None:
        is_module, is_class = peek.is_a(owner, types.ModuleType), peek.is_a(owner, type)
        is_standard, own = self._is_standard(owner), peek.own_dict(owner)
        everything = not is_module and (not is_class if is_standard else self._reads_any)
        everything = everything or (is_class and callees.extends_the_library(owner))
        for name in _LAZY_ANNOTATIONS if is_class else ():
            unnamed.pop(name, None)
        for name in [each for each in unnamed if everything or each in self.loaded or (is_class and each[:2] == "__")]:
            is_shared_data = is_module and is_standard and not callable(unnamed[name])
            if not is_shared_data or name in self.changed or peek.is_a(unnamed[name], types.ModuleType):
                self._pending.append(unnamed.pop(name))
                self._add_others(own, [name])

    def _mark(self) -> None:
        is_all_changed = self._reads_any and self._stores_any
        if not is_all_changed:
            self.label = self.label.among(Known(each for each, _ in self._owners if not self._is_standard(each)))
        heap = self.monitor.marks
        for cell in self._cells:
            heap.set_cell(cell, self.label.joined(heap.whole(cell)))
        for (_, name), scope in self.code.assigned.items():
            heap.set_key(scope, name, self.label.joined(heap.key(scope, name)))
        for owner, _ in self._owners:
            self._mark_attributes(owner)
        for owner, name in self._stored_on:
            heap.set_attribute(owner, name, self.label.joined(heap.attribute(owner, name)))
        for scope in (each for each, _ in self.code.globals.values()) if self._opens_any else self._opened.values():
            heap.set_whole(scope, self.label)
        self._mark_classes()
        for thing in self._seen.values():
            if peek.is_exactly(thing, (dict, list, set)):
                heap.set_whole(thing, self.label)
            elif peek.is_exactly(thing, _UNCHANGING):
                continue
            elif peek.native_base(type(thing)) is not object and not callable(thing) and natives.is_changeable(thing):
                self.monitor.mutate(thing, self.label)
                self.monitor.outside.write_database(thing, self.label)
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

    def _mark_attributes(self, owner: Any) -> None:
        heap, own = self.monitor.marks, peek.own_dict(owner)
        is_instance, is_standard = not peek.is_a(owner, (type, types.ModuleType)), self._is_standard(owner)
        for name in self.stored.intersection(self.monitor.targets.state):
            for sink in self.monitor.protected.state(owner, name):
                self.world.skipped(sink)
        if is_standard and not is_instance:
            for name in self.stored.intersection(own or ()) if id(owner) in self._named else ():
                heap.set_attribute(owner, name, self.label)
            return
        heap.note_class(owner)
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
        return id(owner) in self._named or (id(owner) in self._handed and not self._is_framework)

    def _mark_classes(self) -> None:
        """Their special methods may have been replaced."""
        named = [owner for owner, name in self._stored_on if name in reshaping.NAMES]
        is_any = self._stores_any or not reshaping.NAMES.isdisjoint(self.stored)
        owners = (each for each, _ in self._owners if is_any and peek.is_a(each, type) and not self._is_standard(each))
        reshaping.decide(self.monitor.marks, [*named, *owners], self.label)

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
