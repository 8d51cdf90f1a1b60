"""Live objects as abstract ones, each made when it is first needed."""

from __future__ import annotations

import abc
import collections
import dataclasses
import enum
import functools
import gc
import os
import re
import sys
import types
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ...bytecode import lending, peek
from ...ir import nodes as ir
from ...library import catalog
from ...source import files, running, stdlib
from ...source.finder import Location
from .. import calls, classes, containers, modules, overrides, watch
from ..args import Args
from ..frames import Frame
from ..heap import INNER, KEYS, REST, SIZE, Class, Function, Kind, Module, Obj
from ..native import records
from ..run import Run
from ..values import DATA, NOTHING, Unknown, Value, const, constant, join, native, one, unknown
from . import iterators, library, settings, stacks

if TYPE_CHECKING:
    from ..values import Atom

#: A container with more objects than this holds "anything".
MAX_ITEMS = 2000
_MAX_HELD = 200
_KINDS: dict[type, Kind] = {
    collections.deque: "list",
    dict: "dict",
    list: "list",
    tuple: "tuple",
    set: "set",
    frozenset: "set",
}
_PLAIN_BASES = (
    "enum.",
    "collections.abc.mixins.",
    "typing.",
    "types.SimpleNamespace",
    "argparse.Namespace",
    "collections.defaultdict",
    "collections.Counter",
    "collections.deque",
    "collections.OrderedDict",
    "contextlib.Abstract",
    "threading.local",
)


def _is_short_text(thing: object) -> bool:
    return type(thing) is str and len(thing) < 200


def _has_model(name: str) -> bool:
    """The program may have put something else under this name."""
    return bool(catalog.model(catalog.canonical(name), exact=True)) or catalog.has_standin(catalog.canonical(name))


def _mention(path: Any, pattern: str) -> str:
    try:
        found = re.search(pattern, files.read(os.path.realpath(path)).text)
    except files.Unreadable as error:
        return str(error)
    return f"{os.path.basename(path)} mentions `{found[0]}`" if found else ""


class Mirror:
    def __init__(self, run: Run) -> None:
        self.run = run
        #: Each object is kept with its image, so that its id is not reused.
        self._images: dict[int, tuple[object, Value]] = {}
        self._opaque: dict[Unknown, object] = {}
        #: Unread code has an object with more in it than was looked at.
        self.may_hold_anything = False
        self._own: dict[str, bool] = {}
        self._mentions: dict[str, str] = {}
        #: Nothing changes the heap that the proof does not follow, so the texts in it are facts.
        self.is_settled = True
        #: Names an object that runs code of the program's when it is freed.
        self.finalizer = ""
        #: Says why it is not clear what another thread will do.
        self.unclear = ""
        self.running: dict[Frame, types.FrameType] = {}
        #: By id: the images that keep their object's parts as they are, also under the id of its `__dict__`.
        self.plain: dict[int, Obj] = {}
        self.cell_slots: dict[int, tuple[Obj, str]] = {}
        #: The ids of what only holds other objects, whose images show it: a method, a closure, defaults.
        self.seen_through: set[int] = set()

    def objects(self) -> list[Obj]:
        return [atom for _, value in self._images.values() for atom in value.atoms if isinstance(atom, Obj)]

    def originals(self) -> dict[Obj, object]:
        """For a module, its globals."""
        pairs = ((atom, thing) for thing, value in self._images.values() for atom in value.atoms)
        return {atom: thing for atom, thing in pairs if isinstance(atom, Obj) and type(thing) is not types.ModuleType}

    def subclasses(self, cls: Obj) -> Value:
        real = self.originals().get(cls)
        return self.any_of(type.__subclasses__(real)) if peek.is_a(real, type) else NOTHING  # type: ignore[arg-type]

    def errors_in(self, frame: Frame) -> Value:
        """Those that the frame may be handling."""
        return join(DATA, self.any_of(stacks.errors_through(self.running[frame])))

    def adopt(self, module: Module) -> None:
        settings.adopt(self, module)

    @functools.cached_property
    def library_globals(self) -> settings.Globals:
        return settings.changeable_globals()

    def mention(self, pattern: str) -> str:
        """Where a loaded module of the program has this in its text, or may have."""
        if pattern not in self._mentions:
            paths = (vars(each).get("__file__") for each in [*sys.modules.values()] if type(each) is types.ModuleType)
            self._mentions[pattern] = next(
                filter(None, (_mention(each, pattern) for each in paths if self.is_own(each))), ""
            )
        return self._mentions[pattern]

    def is_loaded(self, name: str) -> bool:
        return name in sys.modules

    def module(self, name: str) -> Module | None:
        loaded = sys.modules.get(name)
        image = (
            self.value(loaded).atoms[0]
            if type(loaded) is types.ModuleType and self.is_read(vars(loaded).get("__file__"))
            else None
        )
        return image if isinstance(image, Module) else None

    def held_by(self, atom: Unknown) -> list[Value]:
        """The program's objects inside a live object that cannot be followed."""
        pending, found = [self._opaque.pop(atom)] if atom in self._opaque else [], []
        seen = set(map(id, pending))
        for holder in pending:
            for part in (*gc.get_referents(holder), *peek.lenders(holder)):
                if id(part) in seen or peek.is_a(part, (*peek.SCALARS, type, types.ModuleType)):
                    continue
                if len(seen) >= _MAX_HELD:
                    self.may_hold_anything = True
                else:
                    seen.add(id(part))
                    found.append(image := self.value(part))
                    pending += [part] if any(each in self._opaque for each in image.atoms) else []
        return found

    def local(self, thing: object) -> Value:
        """A local belongs to its frame, so its exact value is a fact."""
        exact = peek.is_exactly(thing, (type(None), bool)) or (type(thing) is int and abs(thing) < 1 << 32)
        return constant(thing) if exact or _is_short_text(thing) else self.value(thing)

    def in_use(self, thing: object) -> Value:
        """A loop's iterator or a manager's exit. The statement itself decides when that is let go of."""
        finalizer, image = self.finalizer, self.value(thing)
        self.finalizer = finalizer
        return image

    def value(self, thing: object) -> Value:
        if _is_short_text(thing) and self.is_settled:
            return constant(thing)
        if peek.is_exactly(thing, peek.SCALARS):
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
        if id(thing) in self.plain:  # the `__dict__` of an instance
            return self.call("builtins.vars", one(self.plain[id(thing)]))
        if peek.is_exactly(thing, peek.SUSPENDED) and (frame := stacks.waiting(thing)):
            self._finalizes(frame.f_code)
        if kind is types.MethodType:
            if peek.class_name(type(thing.__self__)) == "guardcore._runtime.scope.Healing":
                return one(native("_model.nothing"))
            self.seen_through.add(id(thing))
            return self.call("_model.bind", self.value(thing.__func__), self.value(thing.__self__))
        if peek.is_a(thing, type):
            return self._class(thing)
        if peek.is_exactly(thing, (types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)):
            return self._builtin(thing)
        if peek.is_a(thing, lending.RESIZABLE) and self.mention(lending.SIGNS_OF_VIEWS):
            self.finalizer = "a view may keep a live buffer from changing its size"
        found = settings.shared(self, thing) or library.image(self, thing) or iterators.image(self, thing)
        return found or self._instance(thing)

    def _finalizes(self, code: types.CodeType) -> None:
        if self.is_read(code.co_filename):
            self.finalizer = f"`{code.co_qualname}` runs when a live object is freed"

    def is_read(self, path: object) -> bool:
        if type(path) is not str or not path.endswith(".py"):
            return False
        real, finder = os.path.realpath(path), self.run.finder
        if finder.in_stdlib(real) or finder.module_name(real).partition(".")[0] == "guardcore":
            return False
        return finder.in_roots(real) or finder.module_name(real).partition(".")[0] in self.run.readable

    def is_own(self, path: object) -> bool:
        if type(path) is str and path not in self._own:
            self._own[path] = self.run.finder.in_roots(os.path.realpath(path)) and self.is_read(path)
        return type(path) is str and self._own[path]

    def unknown(self, thing: object, name: str) -> Value:
        package = name.partition(".")[0]
        location = self.run.finder.find(package)
        atom = Unknown(
            f"a live `{name}` cannot be followed", package if location and location.origin == "installed" else ""
        )
        self._opaque[atom] = thing
        return one(atom)

    def call(self, name: str, *args: Value, **keywords: Value) -> Value:
        with modules.all_along(self.run):
            return calls.call(self.run, modules.external(self.run, name), Args(list(args), keywords))

    def _module(self, module: types.ModuleType) -> Value:
        names = vars(module)
        if not names.get("__file__") and not names.get("__spec__") and "__getattr__" in names:  # made by hand
            return self.unknown(module, str(names.get("__name__")))
        if not self.is_read(names.get("__file__")):
            return one(modules.library(self.run, catalog.canonical(str(names.get("__name__")))))
        self.plain[id(module)] = self.namespace(names)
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
            self._images[id(names)], self.plain[id(names)] = (names, one(module)), module
            is_listed = module.name in sys.modules  # or else an import would make another
            self.run.modules.setdefault(module.name if is_listed else f"<unlisted> {id(names)}", module)
            self.run.files[path] = None
            module.fill = lambda: self._fill_names(module, names.copy(), public)
        image = self._images[id(names)][1].atoms[0]
        assert isinstance(image, Module)
        return image

    def _fill_names(self, obj: Obj, names: dict[Any, Any], owner: str = "") -> None:
        for name, thing in names.items():
            is_native = name == "__dict__" and peek.is_exactly(thing, peek.NATIVE_FIELDS)
            if (
                type(name) is str
                and not is_native
                and name not in ("__builtins__", "__spec__", "__loader__", "__weakref__")
            ):
                self.run.heap.preset(obj, name, self.value(thing))
        for name in [name for name in obj.slots if isinstance(name, str)]:
            if name in self.run.targets.state or (owner and name in self.run.targets.last_names):
                watch.found_stored(self.run, obj, name, obj.slots[name].value)

    def _function(self, function: types.FunctionType) -> Value:
        wrapped = vars(function).get("__wrapped__")
        if wrapped and stacks.is_decorator(function.__code__):
            return self.value(wrapped)
        if not self.is_read(function.__code__.co_filename):
            if wrapped and function.__code__.co_qualname.endswith("contextmanager.<locals>.helper"):
                return self.call("contextlib.contextmanager", self.value(wrapped))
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
        self._images[id(function)], self.plain[id(function)] = (function, one(image)), image
        self.seen_through.update(map(id, (function.__closure__, function.__defaults__, function.__kwdefaults__)))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self.share(cells, name, cell)
        return one(image)

    def cells(self, code: ir.Code) -> Obj:
        """A frame does not show its cells, so all those of one outermost definition are one."""
        return self.run.singleton((code.file.path, code.qualname.partition(".<locals>")[0]), "cells")

    def share(self, cells: Obj, name: str, thing: object) -> None:
        """`thing` is the cell, or what it holds."""
        if type(thing) is types.CellType:
            self.cell_slots[id(thing)] = (cells, name)
        if (content := stacks.content(thing)) is not peek.ABSENT:
            with modules.all_along(self.run):
                self.run.heap.put(cells, name, self.value(content), initial=True)

    def _by_name(self, thing: object, name: str) -> Value:
        top = name.partition(".")[0]
        if stdlib.lookup(name) is thing or top == "guardcore" or _has_model(name):
            public = name if top != "guardcore" or ".guard." in name else f"guardcore.{name.rpartition('.')[2]}"
            with modules.all_along(self.run):
                found = modules.external(self.run, catalog.canonical(public))
            if found.atoms:
                return found
        location = self.run.finder.find(top)
        if "<locals>" in name or not location or location.origin != "installed":
            return self.unknown(thing, name)
        return one(unknown(f"`{top}` was not read", top, name))

    def _builtin(self, function: Any) -> Value:
        receiver = getattr(function, "__self__", None)
        if type(function) is not types.BuiltinFunctionType:
            return self._by_name(function, f"{peek.class_name(function.__objclass__)}.{function.__name__}")
        if receiver is None or type(receiver) is types.ModuleType:
            name = f"{function.__module__}.{function.__name__}"
            return (
                self._by_name(function, name)
                if stdlib.lookup(name) is function or _has_model(name)
                else one(native(name))
            )
        return self.call("builtins.getattr", self.value(receiver), constant(function.__name__))

    def _class(self, cls: type) -> Value:
        own, name = peek.namespace(cls), peek.class_name(cls)
        home = sys.modules.get(name.removesuffix(peek.type_slot(cls, "__qualname__"))[:-1])
        if type(home) is not types.ModuleType or not self.is_read(vars(home).get("__file__")):
            return self._by_name(cls, name)
        public = self.namespace(vars(home)).public_name
        record = peek.is_named_tuple(cls) and "_fields" in own
        bases = [self.value(base) for base in peek.type_slot(cls, "__bases__")]
        with modules.all_along(self.run):
            bases = [modules.external(self.run, "typing._Record")] if record else bases
            image = classes.make(
                self.run, f"{public}.{peek.type_slot(cls, '__qualname__')}", bases, self.value(type(cls))
            )
        image.completed = True
        image.fields = (
            tuple(own["_fields"])
            if record
            else tuple(own["__dataclass_fields__"])
            if "__dataclass_fields__" in own
            else None
        )
        self._images[id(cls)], self.plain[id(peek.class_dict(cls))] = (cls, one(image)), image
        self._fill_class(image, cls, record)
        return one(image)

    def _fill_class(self, image: Class, cls: type, record: bool) -> None:
        own, preset = peek.namespace(cls), self.run.heap.preset
        names = {
            name: thing
            for name, thing in own.items()
            if not _is_own_field(cls, name, thing) and not self._is_generated(name, thing)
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
        if peek.is_a(cls, enum.EnumType):
            preset(image, "_members", self.value(list(own["_member_map_"].values())))
            for name, member in own["_member_map_"].items():
                preset(image, name, self.value(member))
        if own.get("_is_protocol") is True:  # `isinstance` asks for these
            declared = own.get("__protocol_attrs__") or own.get("__annotations__") or ()
            image.annotations = tuple((name, "") for name in sorted(declared))
        if peek.is_a(cls, abc.ABCMeta):  # other classes may have been registered with it
            preset(image, "<registered>", DATA)
        overrides.cover(self.run, image)
        watch.mark_overrides(self.run, image)

    def _is_generated(self, name: str, thing: Any) -> bool:
        """Written by `dataclass`, `namedtuple` or `Enum`, whose stand-ins supply it."""
        function = thing.__func__ if peek.is_exactly(thing, (classmethod, staticmethod)) else thing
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

    def _instance(self, thing: object) -> Value:
        kind, name = type(thing), peek.class_name(type(thing))
        base = next((each for each in peek.mro(kind) if any(each is known for known in _KINDS)), None)
        cls = None if kind is base and base is not collections.deque else self.value(kind).atoms[0]
        if cls is not None and not self._can_mirror(cls):
            return self.unknown(thing, name)
        self.plain[id(thing)] = image = Obj(_KINDS[base] if base else "instance", cls)
        if type(finalizer := peek.class_attribute(kind, "__del__")) is types.FunctionType:
            self._finalizes(finalizer.__code__)
        elif peek.is_wrapped(finalizer):
            self.finalizer = f"a live `{name}` has a finalizer"
        elif weakref.getweakrefcount(thing):
            self.finalizer = f"a weak reference shows when a live `{name}` is freed"

        def fill() -> None:
            if (own := peek.own_dict(thing)) is not None and self.plain.setdefault(id(own), image) is not image:
                message = f"the attributes of a live `{name}` are also in use as a dictionary"
                self.run.report("unread-code", message, None, sure=False)
            if base:
                self._fill_items(image, thing, base)
            if cls is not None:
                self._fill_names(image, peek.attributes_of(thing))
                for link in ("__cause__", "__context__") if peek.is_a(thing, BaseException) else ():
                    self.run.heap.preset(image, link, self.local(vars(BaseException)[link].__get__(thing)))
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
            named = [(key, item) for key, item in pairs if _is_short_text(key)] if size <= 64 else []
            for key, item in named:
                preset(image, const(key), self.value(item))
            others = [pair for pair in pairs if not named or not _is_short_text(pair[0])]
            if others:
                preset(image, KEYS, self.any_of(key for key, _ in others))
                preset(image, REST, self.any_of(item for _, item in others))
        elif base is tuple and size <= containers.MAX_POSITIONS:
            for index, item in enumerate(tuple.__iter__(thing)):
                preset(image, const(index), self.value(item))
            preset(image, SIZE, constant(size))
            return
        else:
            preset(image, REST, self.any_of(peek.members(thing, base)))
        preset(image, SIZE, DATA)

    def any_of(self, things: Iterable[object]) -> Value:
        objects, scalars = list[object](), NOTHING
        for thing in things:
            if peek.is_exactly(thing, peek.SCALARS):
                scalars = DATA
            elif len(objects) == MAX_ITEMS:
                return one(unknown(f"a live container with more than {MAX_ITEMS:,} objects"))
            else:
                objects.append(thing)
        atoms = dict.fromkeys(atom for thing in objects for atom in self.value(thing).atoms)
        return join(Value(tuple(atoms)), scalars)


def _is_own_field(cls: type, name: str, member: Any) -> bool:
    """The interpreter has made it for this name. Any other reads or writes another attribute."""
    if peek.is_exactly(member, peek.NATIVE_FIELDS):
        return member.__name__ == name and any(each is member.__objclass__ for each in peek.mro(cls))
    fields = peek.namespace(cls).get("_fields")
    is_field = type(member) is peek.TUPLE_FIELD and type(fields) is tuple
    return is_field and fields[(at := member.__reduce__()[1][0]) : at + 1] == (name,)
