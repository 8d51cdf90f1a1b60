"""The methods of an argument that the real library would call, and that a model of it may not."""

from __future__ import annotations

from collections.abc import Iterable

from ..library import argument_calls, catalog, unchecked
from ..source import stdlib
from . import calls, containers, reading, unread
from .args import Args
from .heap import SEQUENCES, Class, Obj
from .run import Run
from .values import DATA, Taint, Value, either, one, unknown

#: Any native code may take an object that has one of these for a number, bytes or a path.
CONVERSIONS = ("__index__", "__buffer__", "__bytes__", "__fspath__")
_READING = (
    "logging.Filter.__init__",
    "collections.namedtuple",
    "typing.NamedTuple.__new__",
    "typing.TypedDict.__new__",
)


def to_library(run: Run, function: str, args: Args) -> Taint | None:
    """Gives the healed state that this brings into the result."""
    package, operators = function.partition(".")[0], argument_calls.operators(function)
    objects = _objects(run, args, inside=bool(operators) or run.has_conversions)
    if not objects:
        return None
    taint = _ask(run, objects, (*CONVERSIONS, *["__iter__"] * (package == "itertools")))
    is_modelled = package == "operator" and catalog.has_standin(function)
    named = argument_calls.methods(function, _real(function))
    named -= set() if function in argument_calls.MAPPING_TAKERS else catalog.attributes_in_standin(package)
    for obj, via in objects:
        for name in sorted(named if is_modelled else named | operators):
            if reading.own(run, obj, name):
                cause = unknown(f"the model of `{function}` does not call `{name}`")
                unread.operate(run, cause, [one(obj, via), *args], f"calling `{function}`", is_call=True)
    if not unchecked.is_carrying(function) or function in _READING:
        plain = (one(obj, via) for obj, via in objects if not any(getattr(each, "standin", 0) for each in _mro(obj)))
        taint = either(taint, reading.everything(run, plain))
    return taint


def to_operator(run: Run, operands: Iterable[Value]) -> Taint | None:
    return _ask(run, _objects(run, operands, inside=True), CONVERSIONS) if run.has_conversions else None


def _real(function: str) -> object:
    return stdlib.lookup(function.removesuffix(".__init__").removesuffix(".__new__"))


def _mro(obj: Obj) -> tuple[object, ...]:
    return obj.cls.mro if isinstance(obj.cls, Class) else ()


def _objects(run: Run, values: Iterable[Value], *, inside: bool) -> list[tuple[Obj, Taint | None]]:
    """Those of the program's classes, each with what picked it. With `inside`, also the elements of sequences."""
    found = [(atom, value.taint) for value in values for atom in value.atoms if isinstance(atom, Obj)]
    for sequence, via in [each for each in found if inside and each[0].kind in SEQUENCES]:
        elements = containers.elements(run, sequence)
        via = either(either(via, elements.taint), containers.shape(run, sequence))
        found += [(atom, via) for atom in elements.atoms if isinstance(atom, Obj)]
    return [each for each in found if isinstance(each[0].cls, Class) and not each[0].cls.standin]


def _ask(run: Run, objects: list[tuple[Obj, Taint | None]], names: tuple[str, ...]) -> Taint | None:
    taint = None
    for obj, via in objects:
        for name in names:
            if hook := reading.own(run, obj, name):
                result = calls.call(run, hook.tainted(via), Args([DATA] * (name == "__buffer__")))
                taint = either(taint, None if name == "__iter__" else reading.holds(run, [result]))
    return taint
