"""The instances that the ghost walk makes: where the code calls a class, and where the library would."""

from __future__ import annotations

import collections
import types
from typing import Any

from ..bytecode import peek
from ..bytecode.listing import Op
from ..library import catalog
from . import atoms, callees, effects, ghost_calls, ghost_iteration, ghost_library, ghost_objects, marks
from .atoms import UNKNOWN, Args, Fresh, Value, is_live, union
from .ghost_heap import TooMuch, World
from .members import class_of

#: The library calls the methods that a subclass of these overrides.
_FRAMEWORKS = ("logging.", "json.", "string.", "email.")
#: They describe, store or compare a class that they are handed. The rest of the library may call it.
_ONLY_MENTIONING = tuple(
    f"{name}."
    for name in """builtins typing _typing inspect abc _abc enum weakref _weakref logging collections copy pprint
    reprlib dataclasses traceback contextvars.ContextVar types""".split()
)
_CALLING = (
    *(f"builtins.{name}" for name in "map filter iter sorted min max list.sort open".split()),
    *"""collections.defaultdict dataclasses.asdict dataclasses.astuple inspect.getmembers inspect.getmembers_static
    inspect.unwrap copy._reconstruct logging.Filterer.addFilter logging.setLogRecordFactory
    logging.setLoggerClass""".split(),
)
#: They mention their first argument, and call the next.
_CALLING_BACK = ("weakref.ReferenceType", "weakref.ref", "weakref.proxy", "_weakref.proxy")
#: Whatever their methods give may be a new object of the receiver's own class.
_VALUES = ("datetime.", "pathlib.", "decimal.", "fractions.", "enum.Flag")
#: The same holds for these methods of the native classes in `collections`.
_COPYING = frozenset("copy __copy__ __add__ __mul__ __rmul__ __or__ __ror__".split())
#: A class answers with these when the library asks whether something is one of its instances.
_ASKED_OF_A_CLASS = {
    **dict.fromkeys(("builtins.isinstance", "builtins.issubclass"), "__subclasshook__"),
    "enum.EnumType.__call__": "_missing_",
}


def is_programs(atom: Any) -> bool:
    """A class whose instances may run the program's code."""
    return peek.is_a(atom, type) and not peek.is_native_class(atom) and not callees.is_standard(peek.class_name(atom))


def is_constructed(cls: type, sinks: list[Any]) -> bool:
    name = callees.class_name(cls)
    if any(sink.pack for sink in sinks) or peek.is_native_class(cls):
        return False
    is_modelled = name.startswith(("threading.", "weakref.finalize")) or catalog.model(name)
    return ghost_calls.is_followed(name) and not is_modelled


def instantiate(world: World, args: Args, op: Op) -> Value:
    """As a metaclass ends its own `__call__`."""
    classes = [each for each in args.get(0) if peek.is_a(each, type)]
    if not classes or not all(is_constructed(each, []) for each in classes):
        raise TooMuch
    return union(construct(world, each, args._replace(positional=args.positional[1:]), op) for each in classes)


def construct(world: World, cls: type, args: Args, op: Op) -> Value:
    made = _allocate(world, cls, union(args.all()), op)
    found: Value = (made,)
    if not peek.is_builtin(allocator := peek.class_attribute(cls, "__new__")):  # it may give an object that is there
        function = peek.wrapped(allocator) if type(allocator) is staticmethod else allocator
        found = union([found, tuple(atoms.references(ghost_calls.call(world, (function,), args.after((cls,)), op)))])
    if type(initialiser := peek.class_attribute(cls, "__init__")) is types.FunctionType:
        ghost_calls.call(world, (initialiser,), args.after(found), op)
    elif bound := ghost_objects.wrapped(world, made, "__init__", op):
        ghost_calls.call(world, bound, args, op)
    elif issubclass(cls, collections.OrderedDict):
        fill(world, found, made.held, op)
    ghost_objects.special(world, made, "__del__", op)
    return found


def _allocate(world: World, cls: type, given: Value, op: Op) -> Fresh:
    is_framework = any(callees.class_name(each).startswith(_FRAMEWORKS) for each in peek.mro(cls)[1:])
    if is_framework and not issubclass(cls, BaseException):
        raise TooMuch
    made = world.fresh(op, cls=cls)
    if peek.native_base(cls) is not object:
        ghost_objects.ask(world, effects.asked_by(callees.class_name(peek.native_base(cls))), given, op)
        held = (
            ghost_iteration.advance(world, given, op) if issubclass(cls, marks.COLLECTIONS) else world.elements(given)
        )
        world.put(made, peek.ABSENT, union([given, held]))
    return made


def allocated(world: World, args: Args, op: Op) -> Value:
    """By a native `__new__`."""
    made = tuple(_allocate(world, each, args.rest(), op) for each in filter(is_programs, args.get(0)))
    for each in made:
        ghost_objects.special(world, each, "__del__", op)
    return made


def copied(world: World, original: Any, op: Op) -> Value:
    """A shallow copy of an instance shares its parts."""
    if not is_live(original):
        return (original,)
    made = world.fresh(op, world.elements((original,)), cls=type(original))
    for name in peek.attributes_of(original):
        world.put(made, name, world.attribute(original, name))
    return (made,)


def raised(world: World, errors: Value, op: Op) -> Value:
    """A class that is raised is called first."""
    classes = tuple(each for each in errors if is_programs(each) and issubclass(each, BaseException))
    return union([errors, ghost_library.calling_back(world, classes, (), op)])


def may_call(function: str) -> bool:
    return function in _CALLING or not function.startswith(_ONLY_MENTIONING)


def called_by(function: str, args: Args) -> Value:
    """The program's classes that this function of the library may call."""
    verb = function.rpartition(".")[2]
    handed = tuple(filter(is_programs, union(args.all()))) if may_call(function) or verb.startswith("from") else ()
    handed = tuple(filter(is_programs, args.rest())) if function in _CALLING_BACK else handed
    return union([handed, _remade(args.get(0), verb)])


def _remade(receivers: Value, method: str) -> Value:
    heirs = {id(cls): cls for cls in map(class_of, receivers) if cls is not None and is_programs(cls)}
    return tuple(each for each in heirs.values() if _is_remade(each, method))


def _is_remade(cls: type, method: str) -> bool:
    if method in _COPYING and callees.class_name(peek.native_base(cls)).startswith("collections."):
        return True
    return method not in ("__init__", "__new__") and any(
        callees.class_name(each).startswith(_VALUES) for each in peek.mro(cls)
    )


def by_operator(world: World, operands: Value, method: str, op: Op) -> Value:
    """What an operator that is the library's makes of instances of the program's subclasses."""
    return ghost_library.calling_back(world, _remade(operands, method), union([UNKNOWN, operands]), op)


def fill(world: World, made: Value, given: Value, op: Op) -> None:
    """The library puts items into these mappings by their own method."""
    for each in (each for each in made if issubclass(class_of(each) or object, dict)):
        ghost_objects.special(world, each, "__setitem__", op, given or UNKNOWN, given or UNKNOWN)


def ask(world: World, function: str, given: Value, op: Op) -> Value:
    """Runs the class methods with which the program's classes answer this function of the library."""
    if (name := _ASKED_OF_A_CLASS.get(function)) is None:
        return ()
    tuples = tuple(each for each in given if type(each) is tuple or (type(each) is Fresh and each.is_tuple))
    classes = filter(is_programs, union([given, world.elements(tuples)]) if tuples else given)
    hooks = tuple(
        atoms.Method(hook.__func__, each)
        for each in classes
        if type(hook := peek.class_attribute(each, name)) is classmethod
        and type(hook.__func__) is types.FunctionType
        and world.monitor.protected.is_programs(hook.__func__.__code__.co_filename)
    )
    return ghost_library.calling_back(world, hooks, given, op)
