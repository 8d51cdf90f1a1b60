"""The first half of a survey: all the code and objects that some names lead to."""

from __future__ import annotations

import functools
import gc
import io
import pathlib
import sys
import types
from collections.abc import Collection
from typing import Any

from ..bytecode import peek
from ..library import catalog
from . import atoms, callees, logs, marks, pools
from .callees import Call
from .effects import BY_NAME, fallback_of
from .ghost_heap import World
from .holding import key_of
from .names import REFLECTIVE, STORING, Names, names_of
from .others import Others, one_question
from .standing import Reached
from .survey_modules import Modules
from .unwalked import Unwalked

_MAX_OBJECTS = 2_000_000
#: Code that leads to more objects with attributes than this has a `setattr` somewhere, and leads to every module.
FRAMEWORK = 500
#: Library code that leads to more than this has some function that loads a plugin, or runs a text.
_SMALL = 50
#: They hold the namespace of their class, and only read it.
_LAZY_ANNOTATIONS = ("__annotate__", "__annotate_func__")
#: These read attributes that the code does not name.
_GETTERS = (*BY_NAME, "builtins.vars", "inspect.get", "operator.attrgetter", "copy.", "dataclasses.as")
#: Their results call a function whenever they are advanced.
_LAZY = ("itertools.", "builtins.map", "builtins.filter", "builtins.iter")
#: These set attributes of the objects that they are handed.
_SETTERS = ("argparse.ArgumentParser.parse_", "optparse.OptionParser.parse_", "unittest.mock.", "dataclasses.dataclass")
#: The survey tells what these do by the names of their methods.
_KNOWN_BY_VERB = ("logging.", "contextvars.", "abc.", "asyncio.", "concurrent.", "builtins.type.")
#: An event loop decides only when things run, and leads to all that is under way.
_LOOP = "asyncio.unix_events._UnixSelectorEventLoop"
#: They list every class that `isinstance` has been asked about, and give none of them out.
_ABC_CACHES = "_abc._abc_data"
#: Loggers and handlers lead to half of the process too. These are like any object.
_LOGGING_DATA = tuple(f"logging.{name}" for name in ("LogRecord", "LoggerAdapter", "Filter", "Formatter"))
_PATH = type(pathlib.Path())


def _given_by_cache(cache: Any) -> list[Any]:
    """Its function and its results. It never gives out the arguments of earlier calls."""
    parts = [each for each in gc.get_referents(cache) if each is not peek.own_dict(cache)]
    table = next(each for each in reversed(parts) if type(each) is dict)  # results may come before it
    hidden = {id(table), *map(id, table)}
    return [each for each in (*parts, *table.values()) if id(each) not in hidden]


def _annotations(function: types.FunctionType) -> list[Any]:
    """As they are stored: to ask for them would run code."""
    others = (function.__globals__, vars(sys.modules["builtins"]), function.__code__, peek.own_dict(function))
    return [each for each in gc.get_referents(function) if all(each is not other for other in others)]


class Search:
    def __init__(self, world: World) -> None:
        self.world, self.monitor, self.label = world, world.monitor, world.note()
        self._seen: dict[int, Any] = {}
        #: Each list of alternatives makes its bound methods anew.
        self._methods: set[object] = set()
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
        #: The functions and classes that it defines.
        self._defined: list[Unwalked] = []
        self._asked: set[Others] = set()
        self._logging: list[Any] = []
        #: Those whose annotations have not been followed.
        self._functions: list[types.FunctionType] = []
        #: To hold an open file is not to open others, unless the code asks objects for their classes.
        self._has_file = self._asks_for_classes = False
        checks = (sink for sinks in self.monitor.targets.checks_named.values() for sink in sinks)
        self._with_checks = {sink.name.partition(".")[0] for sink in checks}

    def _take_over(self, *, has_turn: bool) -> None:
        """What the last survey has left, unless another is still adding to that."""
        standing, self._has_turn = self.monitor.standing if has_turn else None, has_turn
        self._standing = standing if standing and standing.is_valid else None
        self.code = self._standing.code if self._standing else Reached()
        self.loaded, self.stored, self.changed = self.code.loaded, set(self.code.stored), self.code.changed
        self._modules = Modules(self.world, self.code)
        self._reads_any = self._stores_any = bool(self._standing)

    def _search(self, names: Names, scopes: list[Any], cells: dict[str, Any], values: list[Any]) -> None:
        self._code(names, scopes, cells)
        self._pending += values
        is_logging = self.world.scope.get("__name__") == "logging"
        with one_question():
            if self._standing:
                self._pending += self._standing.take_roots()
                for scope, read in self.code.globals.values():
                    self._pending += map(scope.get, read)
                    self._add_others(scope, read)
            while self._pending or self._followed[1] != self.loaded:
                while self._pending:
                    if id(thing := self._pending.pop()) not in self._seen:
                        self._visit(thing)
                    self._handed.add(id(thing))
                self._follow_all()
                self._pending += [self._unspelled.pop(name) for name in self.code.texts.intersection(self._unspelled)]
                if not self._pending and self._is_small and "__annotations__" in self.loaded:
                    self._pending += [each for function in self._functions for each in _annotations(function)]
                    self._functions.clear()
                if not self._pending and "__subclasses__" in self.loaded:
                    self._pending += filter(self._is_new, self._heirs())
                if not self._pending and self._has_file and (self._asks_for_classes or self._reads_any):
                    self._pending += filter(self._is_new, [io.FileIO])
                if not self._pending and (is_logging or not logs.VERBS.isdisjoint(self.loaded)):
                    self._pending += filter(self._is_new, self._listeners())
                if not self._pending and self._is_small:
                    self._modules.plain.update(map(id, self._unspelled.values()))
                    self._pending, self._unspelled = list(self._unspelled.values()), {}
                if not self._pending and self._is_small:
                    self._pending += self._modules.for_libraries()
        if self._is_small:
            self._modules.count_libraries()

    @property
    def _is_small(self) -> bool:
        return not self._standing and len(self._owners) <= _SMALL

    @property
    def _is_framework(self) -> bool:
        return bool(self._standing) or len(self._owners) > FRAMEWORK

    def _heirs(self) -> list[type]:
        classes = (each for each, _ in self._owners if peek.is_a(each, type) and not self._is_standard(each))
        return [each for cls in classes for each in list[type](type.__subclasses__(cls))]

    def _listeners(self) -> list[Any]:
        loggers = (each for each in self._seen.values() if marks.is_shared(each))
        found = [*logs.filters(loggers), *logs.replaced("_logRecordFactory")]
        formatters = (peek.stored(handler, "formatter") for handler in logs.handlers())
        found += [each for each in formatters if not self._is_standard(each)]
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
        self.code.is_lazy = self.code.is_lazy or names.is_lazy
        self.code.derives = self.code.derives or names.defines_class
        self.code.finalizes = self.code.finalizes or "__del__" in names.assigned | names.stored
        self._reads_any = self._reads_any or not names.loaded.isdisjoint(("__dict__", "__getattribute__"))
        self._reads_any = self._reads_any or (names.formats_any and self.monitor.protected.is_projects(scopes[-1]))
        self._stores_any = self._stores_any or names.is_reflective
        self._asks_for_classes = self._asks_for_classes or "type" in names.variables or "__class__" in names.loaded
        for scope in (each for each in (*scopes, vars(sys.modules["builtins"])) if peek.is_a(each, dict)):
            for name in dict.keys(scope) & names.variables:
                is_base = peek.is_a(thing := dict.get(scope, name), types.ModuleType) and name not in names.handed
                self._visit(thing) if is_base and REFLECTIVE.isdisjoint(names.loaded) else self._pending.append(thing)
            self._add_others(scope, names.variables)
        if type(scope := scopes[-1]) is dict:
            self.code.globals.setdefault(id(scope), (scope, set()))[1].update(names.variables)
        for name in names.assigned:
            if name in cells:
                self._cells.append(cells[name])
            elif name in scopes[0]:
                self._assigned[id(scopes[0]), name] = scopes[0]
                self.code.assigned[id(scopes[0]), name] = scopes[0]
        self._pending += self._modules.add(names, scopes)
        self._defined += [Unwalked(names_of(each), scopes[-1], cells) for each in names.functions]

    def _add_others(self, namespace: Any, names: Collection[str]) -> None:
        """What these names could have stood for instead."""
        if names and (mark := self.monitor.marks.of(namespace)):
            parts = mark.alternatives(map(mark.keys.get, names))
            new = [each for each in dict.fromkeys(parts) if each not in self._asked]
            self._asked.update(new)
            self._pending += [each for part in new for each in part()]

    def has_met(self, thing: Any) -> bool:
        return not self._is_new(thing)

    def _is_new(self, thing: Any) -> bool:
        return id(thing) not in self._seen and not (self._standing and self._standing.has(thing))

    def _visit(self, thing: Any) -> None:
        if marks.is_scalar(thing) or not self._is_new(thing):
            return
        if type(thing) is types.MethodType or peek.is_builtin(thing):
            if (key := key_of(thing)) in self._methods:
                return
            self._methods.add(key)
        self._seen[id(thing)] = thing
        if len(self._seen) > _MAX_OBJECTS:
            self.world.stop("budget", "too much code is skipped to follow all that it would have written")
        if type(thing) is Unwalked:
            self._code(thing.names, [thing.scope], thing.cells)
            self._pending += (
                [each for part in (thing.met, thing.given) if part for each in part()]
                if thing.met is not self.code.met
                else []
            )
            return
        if type(thing) is atoms.Closure:
            self._closure(thing)
            return
        if not atoms.is_live(thing) or type(thing) is atoms.OneOf:
            parts = gc.get_referents(thing) if type(thing) is not atoms.Fresh else (thing.cls, *thing.parts())
            self._pending += [each for each in parts if each is not type(thing)]
            makers = thing.makers.values() if type(thing) is atoms.Fresh else ()
            self._pending += [each for maker in makers for each in maker.parts]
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
            self._pending += [type(thing), *filter(self._is_projects, [fallback_of(thing)])]
        elif peek.is_a(thing, type):
            if not peek.is_native_class(thing):
                self._owners.append((thing, dict(peek.namespace(thing))))
                self._pending += [*peek.mro(thing)[1:], type(thing)]
        elif peek.is_a(thing, peek.SUSPENDED):
            self.monitor.stay_under(thing, self.label)
            self._pending += self._in_suspended(thing) if peek.frame_of(thing) else []
        elif type(thing) is types.CodeType:
            is_here = thing.co_filename == self.world.scope.get("__file__")
            self._code(names_of(thing), [self.world.scope] if is_here else [self.world.scope, {}], {})
        elif not peek.is_a(thing, (types.FrameType, types.TracebackType)):
            self._instance(thing)

    def _in_suspended(self, generator: Any) -> list[Any]:
        """What its variables and its stack hold, or could hold instead."""
        shadow = self.monitor.shadows.get(peek.frame_of(generator))  # type: ignore[arg-type]
        labels = filter(None, shadow.labels if shadow else ())
        return [*gc.get_referents(generator), *(each for label in labels for each in label.alternatives(None))]

    def _closure(self, made: atoms.Closure) -> None:
        cells = {name: each for name, held in zip(made.code.co_freevars, made.cells, strict=True) for each in held}
        self._pending += [made.own, *made.defaults, *(each for held in made.cells for each in held)]
        self._code(
            names_of(made.code), [made.scope], {name: each for name, each in cells.items() if atoms.is_live(each)}
        )

    def _instance(self, thing: Any) -> None:
        if type(thing) is io.FileIO:
            self._has_file = True
        else:
            self._pending.append(type(thing))
        self._pending += self._candidates(thing)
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
            self._pending += [each for each in peek.referents(thing) if each is not own and each is not type(thing)]

    def _callable(self, thing: Any) -> None:
        made = Call(thing, None, [], {})
        made.unwrap(self.monitor.marks)
        for sink in self.monitor.protected.sinks(self.monitor.protected.declared(made)):
            if sink.kind == "check":
                self.world.skipped(sink)
        is_python = type(made.function) is types.FunctionType
        self.code.library.add(catalog.canonical(callees.function_name(made.function)) if is_python else made.name)
        name = callees.function_name(made.function) if is_python else made.name
        if made.arguments and name.startswith(_KNOWN_BY_VERB):  # a method that was looked up before the branch
            self.loaded.add(name.rpartition(".")[2])
        self.code.is_lazy = self.code.is_lazy or name.startswith(_LAZY)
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
        self._functions.append(function)
        # The standard library changes only what it is handed, which is all counted as changed.
        if self.monitor.protected.role(code, function.__globals__) == "summary":
            return
        if origin in ("project", "installed") or callees.function_name(function).partition(".")[0] in self._with_checks:
            self._code(names_of(code), [function.__globals__], cells)
        elif "." not in function.__qualname__:
            self._stores_any = self._stores_any or names_of(code).is_reflective

    def _is_projects(self, hook: Any) -> bool:
        return type(hook) is types.FunctionType and self.monitor.protected.is_projects(hook.__globals__)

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
        cls = owner if is_class else type(owner)
        has_librarys_data = not is_module and not is_standard and callees.inherits_library_code(cls)
        everything = everything or (has_librarys_data and not is_class)
        for name in _LAZY_ANNOTATIONS if is_class else ():
            unnamed.pop(name, None)
        implied = "_" if has_librarys_data else "__"  # an enum has its members in a table
        for name in [
            each for each in unnamed if everything or each in self.loaded or (is_class and each.startswith(implied))
        ]:
            is_shared_data = is_module and is_standard and not callable(unnamed[name])
            if not is_shared_data or name in self.changed or peek.is_a(unnamed[name], types.ModuleType):
                self._modules.plain.update([id(unnamed[name])] * is_module)
                self._pending.append(unnamed.pop(name))
                self._add_others(own, [name])
