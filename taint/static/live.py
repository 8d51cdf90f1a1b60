"""Live objects as abstract ones. Nothing here runs code of the program: no property, `__eq__` or `__repr__`."""

from __future__ import annotations

import ast
import collections
import dataclasses
import enum
import functools
import gc
import io
import logging
import os
import pathlib
import sys
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..ir import nodes as ir
from ..library import catalog
from ..source import files, running, stdlib
from ..source.finder import Location
from . import calls, classes, containers, modules, watch
from .args import Args
from .heap import INNER, KEYS, REST, SIZE, Class, Function, Kind, Module, Obj
from .native import records, standard
from .run import Run
from .values import DATA, NOTHING, Unknown, Value, const, constant, join, native, one, unknown

if TYPE_CHECKING:
    from .values import Atom

#: A container with more objects than this holds "anything".
MAX_ITEMS = 2000
_MAX_HELD = 200
_SCALARS = (type(None), bool, int, float, complex, bytes, str, range, type(...))
_KINDS: dict[type, Kind] = {dict: "dict", list: "list", tuple: "tuple", set: "set", frozenset: "set"}
_PLAIN_BASES = (
    "enum.",
    "collections.abc.mixins.",
    "typing.",
    "types.SimpleNamespace",
    "argparse.Namespace",
    "collections.defaultdict",
    "collections.Counter",
    "collections.OrderedDict",
    "contextlib.Abstract",
    "threading.local",
)
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_namespace = type.__dict__["__dict__"].__get__
_mro = type.__dict__["__mro__"].__get__


def _is(thing: object, cls: type | tuple[type, ...]) -> bool:
    """`isinstance`, without asking the object for its `__class__`."""
    return any(base is each for base in _mro(type(thing)) for each in (cls if isinstance(cls, tuple) else (cls,)))


def _slot(cls: type, name: str) -> Any:
    """An attribute that `type` itself keeps, whatever the metaclass does."""
    return type.__dict__[name].__get__(cls)


def _class_name(cls: type) -> str:
    module = _slot(cls, "__module__")
    return f"{module if type(module) is str else '?'}.{_slot(cls, '__qualname__')}"


class Mirror:
    def __init__(self, run: Run) -> None:
        self.run = run
        #: Each object is kept with its image, so that its id is not reused.
        self._images: dict[int, tuple[object, Value]] = {}
        self._opaque: dict[Unknown, object] = {}
        #: While a statement is evaluated again: the call in it that is still running, its result and its receiver.
        self.pending: tuple[ir.Code, Value, Value] | None = None
        self.replaying: object = None
        #: How many calls in that statement could be the running one.
        self.matches = 0

    def objects(self) -> list[Obj]:
        return [atom for _, value in self._images.values() for atom in value.atoms if isinstance(atom, Obj)]

    def find_declared(self, frames: list[types.FrameType]) -> None:
        """Look now at what the policy names, so that it is known under any other name too."""
        run = self.run
        owners = {name.partition(".")[0] for name in run.targets.by_name}
        loaded = [vars(each) for each in list(sys.modules.values()) if type(each) is types.ModuleType]
        own = [names for names in loaded if str(names.get("__name__")).partition(".")[0] in (*owners, "__main__")]
        homes = [self.namespace(names) for names in own if self._is_read(names.get("__file__"))]
        for module in homes:
            if any(name.startswith(module.public_name) for name in run.targets.by_name):
                run.heap.slots(module)
        for module in {self.namespace(frame.f_globals): None for frame in frames} if run.targets.state else ():
            file = files.read(module.location.path) if module.location else None
            for node in files.scope_statements(file.tree.body) if file else ():
                for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                    if alias.name in run.targets.state:
                        source = {each.name: each for each in homes}.get(getattr(node, "module", ""))
                        watch.imported(run, one(source), alias.name, module) if source else None
        held = [self.value(thing) for frame in frames for thing in dict(frame.f_locals).values()]
        if any(sink.kind == "state" and not sink.pack for sink in run.targets.policy.sinks):
            for value in held:  # an object may have protected state that the heal reaches by another way
                for atom in value.atoms:
                    run.heap.slots(atom) if isinstance(atom, Obj) and atom.kind == "instance" else None
        for name in ("stdout", "stderr"):
            image = self.value(getattr(sys, name))
            if any(
                isinstance(atom, Obj) and isinstance(atom.cls, Class) and not atom.cls.standin for atom in image.atoms
            ):
                console = modules.external(run, f"sys.{name}")
                run.heap.preset(modules.library(run, "sys"), name, join(console, image))

    def is_loaded(self, name: str) -> bool:
        return name in sys.modules

    def module(self, name: str) -> Module | None:
        loaded = sys.modules.get(name)
        image = (
            self.value(loaded).atoms[0]
            if type(loaded) is types.ModuleType and self._is_read(vars(loaded).get("__file__"))
            else None
        )
        return image if isinstance(image, Module) else None

    def pending_result(self, function: Function) -> Value | None:
        if self.pending is None or function.code is not self.pending[0]:
            return None
        result, self.matches = self.pending[1], self.matches + 1
        if function.code.is_async:
            identity = modules.external(self.run, "_model.either")
            return calls.call(self.run, standard.standin(self.run, "_step_later"), Args([identity, result]))
        return result

    def pending_instance(self, cls: Class) -> Value | None:
        if self.pending and self.pending[0].name == "__init__":
            made = self.pending[2]
            if all(isinstance(atom, Obj) and atom.cls is cls for atom in made.atoms):
                self.matches += 1
                return made
        return None

    def already_called(self, result: Value) -> Value:
        """A call earlier in the statement has really run before, and then it may have given something else."""
        if self.pending is None or self.matches or self.run.frame is not self.replaying:
            return result
        return join(result, one(unknown("the frame does not show what an earlier call in this statement returned")))

    def held_by(self, atom: Unknown) -> list[Value]:
        """The program's objects inside a live object that cannot be followed."""
        pending, found = [self._opaque.pop(atom)] if atom in self._opaque else [], []
        seen = set(map(id, pending))
        for holder in pending:
            for part in gc.get_referents(holder):
                if (
                    id(part) not in seen
                    and len(seen) < _MAX_HELD
                    and not _is(part, (*_SCALARS, type, types.ModuleType))
                ):
                    seen.add(id(part))
                    found.append(image := self.value(part))
                    pending += [part] if any(each in self._opaque for each in image.atoms) else []
        return found

    def local(self, thing: object) -> Value:
        """A local belongs to its frame, so its exact value is a fact."""
        exact = type(thing) in (type(None), bool) or (type(thing) is int and abs(thing) < 1 << 32)
        return constant(thing) if exact else self.value(thing)

    def value(self, thing: object) -> Value:
        if type(thing) is str and len(thing) < 200:
            return constant(thing)
        if any(type(thing) is each for each in _SCALARS):
            return DATA
        if id(thing) not in self._images:
            self.run.spend(1)
            self._images[id(thing)] = (thing, one(unknown("an object that holds itself")))
            self._images[id(thing)] = (thing, self._image(thing))
        return self._images[id(thing)][1]

    def _image(self, thing: Any) -> Value:
        kind = type(thing)
        if kind is types.ModuleType:
            return self._module(thing)
        if kind is types.FunctionType:
            return self._function(thing)
        if kind is types.MethodType:
            return self._call("_model.bind", self.value(thing.__func__), self.value(thing.__self__))
        if _is(thing, type):
            return self._class(thing)
        if kind in (types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType):
            return self._builtin(thing)
        return self._library_object(thing) or self._instance(thing)

    def _is_read(self, path: object) -> bool:
        if type(path) is not str or not path.endswith(".py"):
            return False
        real, finder = os.path.realpath(path), self.run.finder
        if finder.in_stdlib(real) or finder.module_name(real).partition(".")[0] == "guardcore":
            return False
        return finder.in_roots(real) or finder.module_name(real).partition(".")[0] in self.run.readable

    def _unknown(self, thing: object, name: str) -> Value:
        package = name.partition(".")[0]
        location = self.run.finder.find(package)
        atom = Unknown(
            f"a live `{name}` cannot be followed", package if location and location.origin == "installed" else ""
        )
        self._opaque[atom] = thing
        return one(atom)

    def _call(self, name: str, *args: Value, **keywords: Value) -> Value:
        with modules.all_along(self.run):
            return calls.call(self.run, modules.external(self.run, name), Args(list(args), keywords))

    def _module(self, module: types.ModuleType) -> Value:
        names = vars(module)
        if not self._is_read(names.get("__file__")):
            return one(modules.library(self.run, catalog.canonical(str(names.get("__name__")))))
        return one(self.namespace(names))

    def namespace(self, names: dict[str, Any]) -> Module:
        """The module whose globals these are."""
        if id(names) not in self._images:
            path = os.path.realpath(str(names.get("__file__")))
            public = self.run.targets.finder.module_name(path)
            folders = (os.path.dirname(path),) if path.endswith("__init__.py") else ()
            location = Location(
                public, path, folders, origin="project" if self.run.finder.in_roots(path) else "installed"
            )
            module = Module("module", name=str(names.get("__name__")), location=location, public_name=public)
            self._images[id(names)] = (names, one(module))
            self.run.modules.setdefault(module.name, module)
            self.run.files[path] = None
            module.fill = lambda: self._fill_names(module, names.copy(), public)
        image = self._images[id(names)][1].atoms[0]
        assert isinstance(image, Module)
        return image

    def _fill_names(self, obj: Obj, names: dict[Any, Any], owner: str = "") -> None:
        for name, thing in names.items():
            if type(name) is str and name not in ("__builtins__", "__spec__", "__loader__", "__dict__", "__weakref__"):
                self.run.heap.preset(obj, name, self.value(thing))
        for name in [name for name in obj.slots if isinstance(name, str)]:
            if name in self.run.targets.state or (owner and name in self.run.targets.last_names):
                watch.found_stored(self.run, obj, name, obj.slots[name].value)

    def _function(self, function: types.FunctionType) -> Value:
        wrapped = vars(function).get("__wrapped__")
        if not self._is_read(function.__code__.co_filename):
            if wrapped and function.__code__.co_qualname.endswith("contextmanager.<locals>.helper"):
                return self._call("contextlib.contextmanager", self.value(wrapped))
            return self._by_name(function, f"{function.__globals__.get('__name__')}.{function.__code__.co_qualname}")
        try:
            code = running.code_for(function.__code__)
        except files.Unreadable as error:
            return one(unknown(str(error), name=f"{function.__module__}.{function.__qualname__}"))
        module = self.namespace(function.__globals__)
        cells = self.cells(code)
        closure = ((frozenset(function.__code__.co_freevars), cells),) if function.__closure__ else ()
        image = Function(
            "function", name=f"{module.public_name}.{code.qualname}", code=code, module=module, closure=closure
        )

        def fill() -> None:
            positional = reversed(code.parameters.positional)
            defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
            for name, default in (defaults | (function.__kwdefaults__ or {})).items():
                self.run.heap.preset(image, ("default", name), self.local(default))
            self._fill_names(image, vars(function).copy())

        image.fill = fill
        self._images[id(function)] = (function, one(image))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            for content in gc.get_referents(cell):
                self.share(cells, name, content)
        return one(image)

    def cells(self, code: ir.Code) -> Obj:
        """A frame does not show its cells, so all those of one outermost definition are one."""
        return self.run.singleton((code.file.path, code.qualname.partition(".<locals>")[0]), "cells")

    def share(self, cells: Obj, name: str, thing: object) -> None:
        with modules.all_along(self.run):
            self.run.heap.put(cells, name, self.value(thing), initial=True)

    def _by_name(self, thing: object, name: str) -> Value:
        top = name.partition(".")[0]
        if stdlib.lookup(name) is thing or top == "guardcore" or catalog.model(catalog.canonical(name), exact=True):
            public = name if top != "guardcore" or ".guard." in name else f"guardcore.{name.rpartition('.')[2]}"
            with modules.all_along(self.run):
                found = modules.external(self.run, catalog.canonical(public))
            if found.atoms:
                return found
        location = self.run.finder.find(top)
        if "<locals>" in name or not location or location.origin != "installed":
            return self._unknown(thing, name)
        return one(unknown(f"`{top}` was not read", top, name))

    def _builtin(self, function: Any) -> Value:
        receiver = getattr(function, "__self__", None)
        if type(function) is not types.BuiltinFunctionType:
            return self._by_name(function, f"{_class_name(function.__objclass__)}.{function.__name__}")
        if receiver is None or type(receiver) is types.ModuleType:
            name = f"{function.__module__}.{function.__name__}"
            return self._by_name(function, name) if stdlib.lookup(name) is function else one(native(name))
        return self._call("builtins.getattr", self.value(receiver), constant(function.__name__))

    def _class(self, cls: type) -> Value:
        own, name = _namespace(cls), _class_name(cls)
        home = sys.modules.get(name.removesuffix(_slot(cls, "__qualname__"))[:-1])
        if type(home) is not types.ModuleType or not self._is_read(vars(home).get("__file__")):
            return self._by_name(cls, name)
        public = self.namespace(vars(home)).public_name
        record = _is_named_tuple(cls) and "_fields" in own
        bases = [self.value(base) for base in _slot(cls, "__bases__")]
        with modules.all_along(self.run):
            bases = [modules.external(self.run, "typing._Record")] if record else bases
            image = classes.make(self.run, f"{public}.{_slot(cls, '__qualname__')}", bases, self.value(type(cls)))
        image.completed = True
        image.fields = (
            tuple(own["_fields"])
            if record
            else tuple(own["__dataclass_fields__"])
            if "__dataclass_fields__" in own
            else None
        )
        self._images[id(cls)] = (cls, one(image))
        self._fill_class(image, cls, record)
        return one(image)

    def _fill_class(self, image: Class, cls: type, record: bool) -> None:
        own, preset = _namespace(cls), self.run.heap.preset
        generated = (types.MemberDescriptorType, types.GetSetDescriptorType, collections._tuplegetter)  # type: ignore[attr-defined]
        names = {
            name: thing
            for name, thing in own.items()
            if not _is(thing, generated) and not self._is_generated(name, thing)
        }
        self._fill_names(image, names, image.name)
        for name in image.fields or ():
            field = None if record else own["__dataclass_fields__"][name]
            default = own["_field_defaults"].get(name, dataclasses.MISSING) if field is None else field.default
            factory = dataclasses.MISSING if field is None else field.default_factory
            for part, thing in (("default", default), ("factory", factory)):
                preset(image, (part, name), NOTHING if thing is dataclasses.MISSING else self.value(thing))
            kind = field._field_type.name if field else ""
            role = (
                "unset"
                if field and (not field.init or "CLASSVAR" in kind)
                else "keyword"
                if field and field.kw_only is True
                else "positional"
            )
            preset(image, ("role", name), constant((role, "INITVAR" in kind)))
        if "__init__" in own and "__init__" not in names and not record:
            preset(image, "__init__", one(self.run.bound(records.INIT, image)))
        if _is(cls, enum.EnumType):
            preset(image, "_members", self.value(list(own["_member_map_"].values())))
            for name, member in own["_member_map_"].items():
                preset(image, name, self.value(member))
        watch.mark_overrides(self.run, image)

    def _is_generated(self, name: str, thing: Any) -> bool:
        """Written by `dataclass`, `namedtuple` or `Enum`, whose stand-ins supply it."""
        function = thing.__func__ if type(thing) in (classmethod, staticmethod) else thing
        if name in (
            "__dataclass_fields__",
            "__dataclass_params__",
            "_abc_impl",
            "__annotations__",
            "__annotate_func__",
        ):
            return True
        if type(function) is not types.FunctionType or not name.startswith("_"):
            return False
        path = function.__code__.co_filename
        makers = ("dataclasses.py", "enum.py", "reprlib.py", "typing.py", os.path.join("collections", "__init__.py"))
        return path == "<string>" or (path.endswith(makers) and self.run.finder.in_stdlib(os.path.realpath(path)))

    def _library_object(self, thing: Any) -> Value | None:
        """An object of the standard library, made anew from its stand-in."""
        kind, value = type(thing), self.value
        for name, real in (("os.environ", os.environ), ("sys.stdout", sys.__stdout__), ("sys.stderr", sys.__stderr__)):
            if thing is real:
                return modules.external(self.run, name)
        if kind is property:
            return self._call("builtins.property", *map(self.local, (thing.fget, thing.fset, thing.fdel)))
        if kind in (classmethod, staticmethod):
            return self._call(f"builtins.{kind.__name__}", value(thing.__func__))
        if kind is functools.partial:
            keywords = {name: value(each) for name, each in thing.keywords.items()}
            return self._call("functools.partial", value(thing.func), *map(value, thing.args), **keywords)
        if kind is functools.cached_property:
            made = self._call("functools.cached_property", value(thing.func))
            self._call("builtins.setattr", made, constant("attrname"), value(thing.attrname))
            return made
        if kind in (logging.Logger, logging.RootLogger):
            return self._logger()
        name = catalog.canonical(_class_name(kind))
        if name in ("pathlib.Path", "pathlib.PurePath") and _is(thing, pathlib.PurePath):
            return self._call(name, value(str(thing)))
        if kind in _FILES:
            path = (
                getattr(thing, "name", None) if kind is not io.TextIOWrapper or type(thing.buffer) in _FILES else None
            )
            return self._call("io._opened", value(path), constant("r")) if path is not None else None
        if name in ("io.StringIO", "io.BytesIO", "random.Random", "threading.Event"):
            return self._call(name)
        if name in ("_thread.lock", "_thread.RLock"):
            return self._call("threading.Lock")
        if name == "sqlite3.Connection" and type(thing.row_factory) in (type(None), type):
            return self._call(name, DATA)
        if name.startswith(("guardcore.", "typing.")) or kind in (types.GenericAlias, types.UnionType):
            return DATA
        row = catalog.model(name)
        return DATA if row and row.returns == "scalar" and stdlib.lookup(_class_name(kind)) is kind else None

    def _logger(self) -> Value:
        root = modules.external(self.run, "logging.root")
        if id(logging.root.manager) not in self._images:
            self._images[id(logging.root.manager)] = (logging.root.manager, DATA)
            loggers = [
                each for each in (logging.root, *logging.root.manager.loggerDict.values()) if _is(each, logging.Logger)
            ]
            handlers = [handler for logger in loggers for handler in vars(logger)["handlers"]]
            for holder in (*loggers, *handlers):
                for check in vars(holder).get("filters", ()):
                    self._call("logging.Logger.addFilter", root, self.value(check))
            for handler in handlers:
                if image := self._handler(handler):
                    self._call("logging.Logger.addHandler", root, image)
        return root

    def _handler(self, handler: object) -> Value | None:
        state, name = vars(handler), _class_name(type(handler))
        own_formatter = type(state.get("formatter")) not in (type(None), logging.Formatter)
        if name.startswith("_pytest.") or name == "logging.NullHandler":
            return None
        if name.startswith("logging.") and "baseFilename" in state and not own_formatter:
            return self._call("logging.FileHandler", self.value(state["baseFilename"]))
        if name == "logging.StreamHandler" and not own_formatter:
            console = any(state["stream"] is each for each in (sys.stdout, sys.stderr))
            return None if console else self._call(name, self.value(state["stream"]))
        return self._unknown(handler, name)

    def _instance(self, thing: object) -> Value:
        kind, name = type(thing), _class_name(type(thing))
        base = next((each for each in _mro(kind) if any(each is known for known in _KINDS)), None)
        cls = None if kind is base else self.value(kind).atoms[0]
        if cls is not None and not self._can_mirror(cls):
            return self._unknown(thing, name)
        image = Obj(_KINDS[base] if base else "instance", cls)

        def fill() -> None:
            self._fill_items(image, thing, base) if base else None
            if cls is not None:
                self._fill_names(image, _attributes(thing))
                if classes.is_scalar(image):
                    self.run.heap.preset(image, INNER, DATA)

        image.fill = fill
        return one(image)

    def _can_mirror(self, cls: Atom) -> bool:
        """Its state is its attributes and items: no stand-in keeps it in another form."""
        if not isinstance(cls, Class):
            real = classes.real(cls)
            return real is not None and (real is object or issubclass(real, BaseException))
        bases = [base for base in cls.mro if isinstance(base, Unknown) or (isinstance(base, Class) and base.standin)]
        return all(isinstance(base, Class) and base.name.startswith(_PLAIN_BASES) for base in bases)

    def _fill_items(self, image: Obj, thing: Any, base: Any) -> None:
        preset = self.run.heap.preset
        size = base.__len__(thing)
        if base is dict:
            pairs = list(dict.items(thing))
            named = [(key, item) for key, item in pairs if type(key) is str and len(key) < 200] if size <= 64 else []
            for key, item in named:
                preset(image, const(key), self.value(item))
            others = [pair for pair in pairs if not named or type(pair[0]) is not str or len(pair[0]) >= 200]
            if others:
                preset(image, KEYS, self._all(key for key, _ in others))
                preset(image, REST, self._all(item for _, item in others))
        elif base is tuple and size <= containers.MAX_POSITIONS:
            for index, item in enumerate(tuple.__iter__(thing)):
                preset(image, const(index), self.value(item))
            preset(image, SIZE, constant(size))
            return
        else:
            preset(image, REST, self._all(base.__iter__(thing)))
        preset(image, SIZE, DATA)

    def _all(self, things: Iterable[object]) -> Value:
        objects, scalars = list[object](), NOTHING
        for thing in things:
            if any(type(thing) is each for each in _SCALARS):
                scalars = DATA
            elif len(objects) == MAX_ITEMS:
                return one(unknown(f"a live container with more than {MAX_ITEMS:,} objects"))
            else:
                objects.append(thing)
        atoms = dict.fromkeys(atom for thing in objects for atom in self.value(thing).atoms)
        return join(Value(tuple(atoms)), scalars)


def _is_named_tuple(cls: type) -> bool:
    return any(base is tuple for base in _mro(cls)) and any("_field_defaults" in _namespace(base) for base in _mro(cls))


def _attributes(thing: object) -> dict[Any, Any]:
    """The instance's own attributes, read through the interpreter's descriptors alone."""
    found: dict[Any, Any] = {}
    for cls in reversed(_mro(type(thing))):
        for name, member in _namespace(cls).items():
            plain = type(member) in (types.MemberDescriptorType, collections._tuplegetter)  # type: ignore[attr-defined]
            if plain or (type(member) is types.GetSetDescriptorType and name in ("__dict__", "args")):
                try:
                    content = member.__get__(thing)
                except AttributeError:
                    continue
                found.update(content if name == "__dict__" else {name: content})
    if _is(thing, enum.Enum):
        found.update(name=found.get("_name_"), value=found.get("_value_"))
    return found
