"""Calling what is known only by name: a model in code, a row of the library tables, or nothing at all."""

from __future__ import annotations

import functools
import inspect
import types
from typing import TYPE_CHECKING

from ..library import catalog
from ..source import stdlib
from . import classes, containers, control, iteration, opaque, reading, unread, watch
from .args import Args
from .heap import INNER, Class, Obj
from .native import caches, intrinsics, mappings, objects, outside, pipes, records, sequences, standard, texts
from .run import Run
from .sealed import box
from .values import (
    ABSENT,
    DATA,
    FALSE,
    NEVER,
    NONE,
    NOTHING,
    Bound,
    Native,
    Taint,
    Unknown,
    Value,
    constant,
    data,
    either,
    join,
    join_all,
    native,
    one,
    unknown,
)

if TYPE_CHECKING:
    from .native.registry import Model
    from .values import Atom

_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
#: A scalar may stand for an error or a read-only mapping, and these change neither.
_ONLY_READ = ("with_traceback", "get", "items", "values", "copy")
_MATCHING, _KEEPING = ("match", "fullmatch", "search", "finditer"), ("_replace", "maketrans")
_BUFFERS = ("builtins.bytearray", "builtins.memoryview", "mmap.", "array.")
_CONTAINER_TYPES = {"list": list, "tuple": tuple, "set": set, "dict": dict, "view": dict}
_ITERATOR_METHODS = {
    "__next__",
    "__iter__",
    "__anext__",
    "__aiter__",
    "send",
    "throw",
    "close",
    "asend",
    "athrow",
    "aclose",
    "__await__",
}


@functools.cache
def _models() -> dict[str, Model]:
    parts = (standard, objects, sequences, mappings, records, intrinsics, outside, texts, pipes, caches, box)
    return {name: model for part in parts for name, model in part.models.items()}


def is_known(name: str) -> bool:
    return name in _models() or catalog.model(name, exact=True) is not None


def call(run: Run, name: str, args: Args) -> Value:
    result = _call(run, name, args)
    for receiver in (each for each in args.get(0).atoms if isinstance(each, Unknown) and _may_change_first(name)):
        result = join(result, unread.operate(run, receiver, list(args), f"calling `{name}`"))
    if run.box and result is not NEVER and any(run.box.obj in value.atoms for value in args):
        result = box.seen_by_model(run, run.box, result)
    if kept := _kept_by(run, name, args):
        holder = run.new("opaque", "holder", native(name))
        inside = (atom for value in reading.contents(run, [Value(kept)]) for atom in value.atoms)
        run.initialise(holder, INNER, Value(tuple(dict.fromkeys(inside)), result.taint))
        return join(result, one(holder))
    return result


@functools.cache
def _may_change_first(name: str) -> bool:
    """A model changes only the objects that it knows, and unread code may have given back any of the program's."""
    row = catalog.model(name)
    return bool(row and row.changes) or is_method(native(name))


def _kept_by(run: Run, name: str, args: Args) -> tuple[Obj, ...]:
    """Some results that count as plain values go on showing a changeable object that went into them."""
    owner, _, last = name.rpartition(".")
    if owner not in ("<scalar>", "re", "re.Pattern", "builtins.str") or last not in (*_MATCHING, *_KEEPING):
        return ()
    given = [atom for value in args for atom in value.atoms if isinstance(atom, Obj) and not classes.is_scalar(atom)]
    return tuple(atom for atom in given if last in _KEEPING or getattr(atom.cls, "name", "").startswith(_BUFFERS))


def _call(run: Run, name: str, args: Args) -> Value:
    owner, _, last = name.rpartition(".")
    if model := _models().get("builtins.object.__getattribute__" if last == "__getattribute__" else name):
        return model(run, args)
    if owner == "<scalar>":
        return scalar_method(run, last, args)
    if owner == "<data>":
        return _data_method(run, last, args)
    cls = classes.real(native(name))
    if cls and issubclass(cls, BaseException):
        if isinstance(cls.__init__, types.FunctionType):  # it words a message
            control.operated_on(run, reading.everything(run, args))
        return one(classes.allocate(run, native(name), args))
    if (base := classes.real(native(owner))) and (found := _inherited(run, base, last, args)):
        return found
    if row := catalog.model(name):
        watch.may_call_declared(run, name, args)
        return _by_table(run, name, row, args)
    if last in ("__enter__", "__exit__"):
        return args.get(0) if last == "__enter__" else FALSE
    if last == "register" and catalog.is_inert(owner):  # no test against such a class is ever decided
        return classes.register(run, args)
    if catalog.is_inert(name) and not _only_describes(name):
        return unread.call(run, unknown(f"`{name}` has no model", name=name), args)
    if catalog.is_inert(name):
        return one(native(name), reading.holds(run, args))
    receiver = args.get(0).atoms
    if receiver and all(isinstance(atom, Obj) and atom.kind == "opaque" for atom in receiver) and catalog.model(owner):
        return join_all(opaque.operate(run, atom, args.rest()) for atom in receiver if isinstance(atom, Obj))
    return opaque.call_unmodelled(run, name, args)


def _only_describes(name: str) -> bool:
    """Calling it makes a type. It is no function, and no alias such as `typing.Deque` that makes a real object."""
    real = stdlib.lookup(name)
    return not isinstance(real, types.FunctionType) and not hasattr(real, "__origin__") and name != "typing.Annotated"


def _inherited(run: Run, cls: type, name: str, args: Args) -> Value | None:
    """A method of a builtin or scalar class that has no model of its own."""
    if name == "__new__":
        made = [classes.allocate(run, each, args.rest()) for each in args.get(0).atoms if classes.is_class(each)]
        return Value(tuple(made), args.get(0).taint)
    is_own = isinstance(getattr(cls, name, None), types.FunctionType) and not name.startswith("__")
    if issubclass(cls, BaseException) and (is_own or name in ("split", "subgroup", "derive")):
        return unread.call(run, unknown(f"`{cls.__name__}.{name}` has no model"), args)
    if issubclass(cls, BaseException) and name in ("__init__", "add_note", "with_traceback"):
        for atom in args.get(0).atoms:
            if isinstance(atom, Obj):
                fill_exception(run, atom, args.rest())
            if isinstance(atom, Obj) and name == "add_note":
                run.write(atom, "__notes__", containers.collection(run, "list", args.get(1), None, "notes"))
        return args.get(0)
    if cls is frozenset and (model := _models().get(f"builtins.set.{name}")):
        return model(run, args)
    if cls.__module__ == "builtins" or issubclass(cls, BaseException):
        if cls in (int, float, str, bytes) and name.startswith("__") and name not in ("__mod__", "__format__"):
            return data(reading.holds(run, args))  # these work on the builtin values, past any subclass's methods
        return scalar_method(run, name, args)
    return None


def fill_exception(run: Run, error: Obj, args: Args) -> None:
    given = join_all(args)
    if error.cls and classes.is_subclass(error.cls, native("builtins.BaseExceptionGroup")):
        element, extent = iteration.drain(run, args.get(1))  # `except*` takes some out, so no position is known
        given = join(given, containers.collection(run, "tuple", element, extent, "exceptions"))
    run.heap.put(error, "args", containers.collection(run, "tuple", given, args.shape, error), initial=True)
    run.heap.put(error, INNER, join(given, DATA), initial=True)


def scalar_method(run: Run, name: str, args: Args) -> Value:
    return texts.method(run, name, args)


@functools.cache
def is_scalar_method(name: str) -> bool:
    return name in _ONLY_READ or any(hasattr(stdlib.lookup(cls), name) for cls in catalog.scalar_classes())


def takes_callback(name: str) -> bool:
    """Methods of scalars that must keep their name when they are stored."""
    return name in texts.NEEDS_NAME


def is_method(atom: Atom) -> bool:
    """Whether it binds to an instance when it is found in a class."""
    if isinstance(atom, Bound):
        return atom.function is records.INIT and isinstance(atom.receiver, Class)
    return isinstance(atom, Native) and _binds(atom.name)


@functools.cache
def _binds(function: str) -> bool:
    owner, _, name = function.rpartition(".")
    cls = classes.real(native(owner)) if owner else None
    is_written = cls is not None and isinstance(inspect.getattr_static(cls, name, None), types.FunctionType)
    return is_written or isinstance(stdlib.lookup(function), _METHODS)


def attribute(run: Run, atom: Native, last: str) -> Value:
    name = catalog.canonical(f"{atom.name}.{last}")
    if last == "__name__":
        return constant(atom.name.rpartition(".")[2])
    if last == "__call__" and name not in _models():
        return one(atom)
    if last in ("__class__", "__mro__", "__bases__", "__subclasses__", "__self__", "__dict__"):
        return unread.reflection(run, atom, last) if last in ("__subclasses__", "__self__") else DATA
    real = stdlib.lookup(name)
    if real is stdlib.ABSENT and stdlib.lookup(atom.name) is not stdlib.ABSENT:
        return ABSENT
    if inspect.isdatadescriptor(real) and classes.may_name_a_field(last) and not run.frame.standin:
        return classes.bare_field(run)
    if (real is not stdlib.ABSENT and not callable(real)) or name.count(".") > 5:
        return DATA
    found = classes.lookup(run, atom, last) if classes.real(atom) and not is_known(name) else ABSENT
    if found is not ABSENT and (name.startswith("builtins.") or not catalog.model(name)):
        return found
    watch.mark_library(run, name, one(native(name)))
    return one(native(name))


def container_attribute(run: Run, obj: Obj, name: str) -> Value:
    if name == "__class__":
        return one(classes.type_of(obj) or DATA.atoms[0])
    if obj.kind == "data":
        return Value((run.bound(native(f"<data>.{name}"), obj), *ABSENT.atoms))
    if obj.kind in ("generator", "iterator"):
        return one(run.bound(native(f"<iterator>.{name}"), obj)) if name in _ITERATOR_METHODS else join(DATA, ABSENT)
    if name == "mapping" and obj.refresh:
        return unread.unfollowed(run, "the dictionary behind a view is not followed")
    cls = _CONTAINER_TYPES.get(obj.kind)
    if cls is dict and name == "fromkeys":
        return one(native("builtins.dict.fromkeys"))
    if cls and hasattr(cls, name):
        return one(run.bound(native(f"builtins.{cls.__name__}.{name}"), obj))
    # The views of a dict are held as lists, and have the operations of sets.
    return one(run.bound(native(f"builtins.set.{name}"), obj)) if name == "isdisjoint" else ABSENT


def _data_method(run: Run, name: str, args: Args) -> Value:
    """Parsed data may be a list or a dict. Where it is a text or a number, the value also holds a scalar."""
    result = NOTHING
    for cls in ("dict", "list"):
        if model := _models().get(f"builtins.{cls}.{name}"):
            result = join(result, model(run, args))
    return result


def _in_a_tree(run: Run, args: Args) -> Value:
    """Given a syntax tree in the place of a text, `literal_eval` gives back the objects in it."""
    nodes = Value(tuple(atom for value in args for atom in value.atoms if isinstance(atom, (Obj, Unknown))))
    found = (atom for value in reading.contents(run, [nodes]) for atom in value.atoms)
    return Value(tuple(dict.fromkeys(atom for atom in found if isinstance(atom, (Obj, Unknown)))))


def inputs(run: Run, name: str) -> Taint | None:
    """The state of the process that a modelled function reads."""
    row = catalog.model(name)
    return outside.state(run, row.reads) if row else None


def _by_table(run: Run, name: str, row: catalog.Row, args: Args) -> Value:
    receivers = [atom for atom in args.get(0).atoms if isinstance(atom, Obj) and atom.kind == "opaque"]
    states = [*receivers, *([run.singleton(("state", row.state))] if row.state else [])]
    taint = reading.everything(run, [*args, *(run.heap.get(state, INNER).present() for state in states)])
    taint = either(taint, outside.state(run, row.reads))
    if row.callbacks:
        taint = either(taint, opaque.call_back(run, list(args), containers.parsed(run, taint, "callback")))
    for sink in row.calls:
        watch.called_within(run, sink, taint)
    if row.changes:
        for state in states:
            run.write(state, INNER, Value(opaque.kept(args.rest()).atoms if state in receivers else (), taint))
    if row.writes_files:
        outside.write_any_file(run, taint)
    control.operated_on(run, taint)
    if row.returns == "unknown":
        return unread.call(run, unknown(f"`{name}` has no model", name=name), args)
    if row.returns == "object":
        made = run.new("opaque", None, native(row.type or name))
        run.initialise(made, INNER, Value(opaque.kept_with_elements(run, args).atoms, taint))
        return one(made)
    if row.returns == "self":
        default = NOTHING if row.changes else Value(opaque.kept(args.rest()).atoms)
        return join_all([DATA, default, *(opaque.contents(run, each) for each in receivers)]).tainted(taint)
    if row.returns == "data":
        held = _in_a_tree(run, args) if name == "ast.literal_eval" else NOTHING
        return join(containers.parsed(run, taint), held)
    if row.returns == "list":
        return containers.collection(run, "list", data(taint), taint)
    if row.returns == "never":
        run.endings, run.volatile = run.endings + 1, run.volatile + 1
    return {"nothing": NONE, "never": NEVER}.get(row.returns, data(taint))
