"""Iterating: what the next element may be, and whether a heal chose that there is one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from . import attributes, calls, classes, containers, control, generators, opaque, reading, unread
from .args import Args
from .frames import Catcher
from .heap import INNER, MAPPINGS, REST, SEQUENCES, SIZE, Class, Generator, Obj, Pipe
from .run import Run
from .values import DATA, NOTHING, Const, Native, Scalar, Taint, Unknown, Value, either, guessed, join, native, one

if TYPE_CHECKING:
    from .values import Atom

_ENDINGS = (native("builtins.StopIteration"), native("builtins.StopAsyncIteration"), native("builtins.IndexError"))

_SIZING = ("__len__", "__length_hint__")
_LAZY = ("generator", "iterator", "instance")


def start(run: Run, value: Value) -> Value:
    """`iter(value)`, except that a builtin container stands for its own iterator."""
    result = Value((), value.taint)
    control.operated_on(run, value.taint) if value.taint else None
    for atom in value.atoms:
        hook = attributes.special(run, atom, "__iter__") or attributes.special(run, atom, "__aiter__")
        if hook:
            mark = run.heap.now
            result = join(result, calls.call(run, hook.tainted(value.taint), Args()))
            if len(value.atoms) > 1:
                run.heap.rejoin(mark)
        else:
            result = join(result, one(atom))
    if result.taint and not value.taint:  # what `__iter__` gives may be no iterator
        control.operated_on(run, result.taint)
    return result


def advance(run: Run, source: Value) -> tuple[Value, Taint | None]:
    element, extent = Value((), source.taint), source.taint
    with run.under(source.taint):
        for atom in source.atoms:
            mark = run.heap.now
            each, taint = _advance(run, atom)
            run.heap.rejoin(mark)
            element, extent = join(element, each), either(extent, taint)
    return element, extent


def advance_once(run: Run, source: Value) -> tuple[Value, Taint | None]:
    """For a consumer that may stop here. What decides whether an element comes also decides how much code has run."""
    element, extent = advance(run, source)
    if extent and not source.taint:
        element = join(element, advance(run, source.tainted(extent))[0])
    return element, extent


def drain(run: Run, value: Value) -> tuple[Value, Taint | None]:
    """Every element, and whether a heal chose their number or order."""
    source = start(run, value)
    _ask_for_size(run, join(value, source))
    if not any(isinstance(atom, Obj) and atom.kind in ("instance", "iterator") for atom in source.atoms):
        return advance(run, source)
    extent = None

    def step() -> Value:
        nonlocal extent
        element, taint = advance(run, source)
        extent = either(extent, taint)
        return element

    operations = run.operations
    element = control.repeat(run, step)
    if run.operations != operations:  # an error there would have kept it from the next element
        element = join(element, step())
    return element, extent


def _ask_for_size(run: Run, value: Value) -> None:
    """Native code may do so to make room for the elements."""
    objects = [atom for atom in value.atoms if isinstance(atom, Obj) and isinstance(atom.cls, Class)]
    for hook in filter(None, (reading.own(run, each, name) for each in objects for name in _SIZING)):
        if size := calls.call(run, hook.tainted(value.taint), Args()).taint:
            control.operated_on(run, size)


def fill(run: Run, sources: Iterable[Value], action: Callable[[], object]) -> None:
    """The action puts their elements into a container. A generator among them may read it between two elements."""

    def once() -> Value:
        action()
        return NOTHING

    once()
    if any(is_lazy(atom) for value in sources for atom in value.atoms):
        control.repeat(run, once)


def is_lazy(atom: Atom) -> bool:
    return isinstance(atom, Obj) and atom.kind in _LAZY


def _advance(run: Run, atom: Atom) -> tuple[Value, Taint | None]:
    heap = run.heap
    if isinstance(atom, Unknown):
        return unread.operate(run, atom, [], "iterating"), None
    if isinstance(atom, Const) and not isinstance(atom.value, str | bytes):
        return NOTHING, None
    if not isinstance(atom, Obj):
        return (DATA if isinstance(atom, Const | Scalar | Native) else NOTHING), None
    if isinstance(atom, Generator):
        stops = run.stops
        generators.resume(run, atom)
        if run.stops != stops and atom.function.standin:  # what it stands for ends quietly at a `StopIteration`
            heap.put(atom, SIZE, Value((), guessed(run.healed_by)))
        extent = either(heap.get(atom, SIZE).taint, heap.get(atom, generators.POSITION).taint)
        return heap.get(atom, REST).present(), extent
    if atom.kind == "iterator":
        run.write(atom, SIZE, NOTHING)
        if atom in run.advancing:  # it reads from itself, as after `items = map(f, items)` in a loop
            return heap.get(atom, REST).present(), heap.get(atom, SIZE).taint
        run.advancing.add(atom)
        try:
            inner = heap.get(atom, INNER).present()
            element, extent = atom.step() if isinstance(atom, Pipe) and atom.step else advance(run, inner)
        finally:
            run.advancing.remove(atom)
        if atom.many:
            heap.put(atom, REST, element.tainted(extent))
        return element, either(extent, heap.get(atom, SIZE).taint)
    if atom.kind in SEQUENCES:
        return containers.elements(run, atom), containers.shape(run, atom)
    if atom.kind in MAPPINGS:
        found = containers.stored_entries(run, atom)
        return join(found.all_keys(), found.values() if atom.kind == "data" else NOTHING), found.shape
    if atom.kind == "opaque":
        element = opaque.operate(run, atom, Args())
        return element, element.taint
    for name, args in (("__next__", Args()), ("__anext__", Args()), ("__getitem__", Args([DATA]))):
        if hook := attributes.special(run, atom, name):
            return ask(run, atom, hook, args, awaited=name == "__anext__")
    return (DATA, heap.get(atom, INNER).taint) if classes.is_scalar(atom) else (NOTHING, None)


def ask(run: Run, iterator: Obj, hook: Value, args: Args, *, awaited: bool = False) -> tuple[Value, Taint | None]:
    """An iterator of the program ends by raising."""
    run.frame.catchers.append(catcher := Catcher(run.frame.depth, handles_all=True))
    try:
        element = calls.call(run, hook, args)
        if awaited:
            element = generators.wait_for(run, element)
    finally:
        run.frame.catchers.pop()
    extent = either(catcher.raised.taint, catcher.risk)
    for ending in (atom for atom in catcher.raised.atoms if isinstance(atom, Obj)):
        given = run.heap.get(ending, "args").present() if classes.is_instance(run, ending, _ENDINGS[0]) else NOTHING
        if (result := advance(run, given)[0]).atoms:  # for `yield from`
            run.write(iterator, generators.RESULT, result.tainted(extent))
    errors = [atom for atom in catcher.raised.atoms if not any(classes.is_instance(run, atom, end) for end in _ENDINGS)]
    catcher.raised = Value(tuple(errors), catcher.raised.taint) if errors else NOTHING
    control.pass_on(run, catcher)
    return element, extent
