"""The methods of the program's subclasses that library code, which is not walked, would have called."""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import Any

from ..bytecode import peek
from ..bytecode.listing import Op
from . import atoms, callees, ghost_classes, ghost_library, ghost_objects, marks
from .atoms import UNKNOWN, Args, Fresh, Method, Value, is_live, union
from .ghost_heap import World
from .members import class_of

#: Their code calls no method of a subclass, or has a model that does.
_MODELLED = frozenset("builtins collections abc typing enum logging threading asyncio contextlib weakref".split())
#: They also call methods that they do not have themselves.
_BY_NAME = ("urllib", "reprlib", "pickle", "io")
_LIFETIME = ("__init__", "__new__", "__del__", "__init_subclass__")
_STORING = tuple(f"collections.OrderedDict.{name}" for name in ("__init__", "update", "setdefault", "__ior__"))
#: How far a subclass's instance may lie inside the library's objects, as a raw stream does in a text file.
_DEPTH = 3


def call(world: World, function: str, args: Args, op: Op) -> Value:
    if function in _STORING:
        heirs, stored = _heirs(args.get(0)), args.rest()
        ghost_classes.fill(world, heirs, world.elements(world.elements(stored)) + stored, op)
        return ghost_objects.implied(world, ("__contains__", "__getitem__"), heirs, op)
    package = function.partition(".")[0]
    if package in _MODELLED or not callees.is_standard(package) or ("overrides", package) in world.under_way:
        return ()
    given = union([UNKNOWN, *args.all()])
    methods = tuple(
        Method(method, each)
        for each in _heirs(_within(world, given, package))
        for method in _overrides(world, class_of(each) or object, package)
    )
    world.under_way.add(("overrides", package))
    results = ghost_library.calling_back(world, methods, union([given, world.elements(given)]) if methods else (), op)
    world.under_way.remove(("overrides", package))
    return tuple(atoms.references(results))


def _heirs(value: Value) -> Value:
    return tuple(each for each in value if ghost_classes.is_programs(class_of(each)))


def _bases_in(cls: type, package: str) -> list[type]:
    return [each for each in peek.mro(cls) if callees.class_name(each).startswith(f"{package}.")]


def _within(world: World, given: Value, package: str) -> Value:
    """The package's objects among these, and those that they hold."""

    def is_packages(atom: Any) -> bool:
        return (cls := class_of(atom)) is not None and bool(_bases_in(cls, package))

    found = level = tuple(each for each in given if type(each) is Fresh or is_packages(each))
    for _ in range(_DEPTH):
        parts = [part for each in level for part in _parts(each)]
        parts += [part for each in parts if peek.is_exactly(each, marks.COLLECTIONS) for part in _parts(each)]
        world.spend(len(parts) // 16)
        level = union([tuple(filter(is_packages, parts))])
        found = union([found, level])
    return found


def _parts(atom: Any) -> list[Any]:
    if not is_live(atom):
        return atom.parts() if type(atom) is Fresh else []
    if callees.class_name(peek.native_base(type(atom))) in ("datetime.datetime", "datetime.time"):
        return [vars(peek.native_base(type(atom)))["tzinfo"].__get__(atom)]  # the collector does not see it
    return [*peek.referents(atom), *(peek.own_dict(atom) or {}).values()]


def _overrides(world: World, cls: type, package: str) -> Iterator[types.FunctionType]:
    bases = _bases_in(cls, package)
    for own in filter(ghost_classes.is_programs, peek.mro(cls) if bases else ()):
        for name, member in peek.namespace(own).items():
            function = member.fget if type(member) is property else member
            is_called = package in _BY_NAME or any(name in peek.namespace(each) for each in bases)
            if is_called and name not in _LIFETIME and type(function) is types.FunctionType:
                yield function
