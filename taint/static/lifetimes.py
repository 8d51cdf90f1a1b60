"""Code that runs when an object is freed: a finalizer, or the cleanup of a suspended generator.

A healed reference decides how long everything behind it lives, and so when that code runs.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs

from ..ir import nodes as ir
from . import classes, generators, tasks, unread
from .frames import FREE
from .heap import KEYS, REST, SIZE, Class, Function, Generator, Module, Obj, Slot, unchanged
from .run import Run
from .values import FALSE, TRUE, Bound, Marker, Taint, Unknown, Value, one

if TYPE_CHECKING:
    from .values import Atom

#: False once the generator has certainly run to its end.
_OPEN = Marker("open")
#: Tainted when a heal chose the moment at which the generator is closed.
_DROPPED = Marker("dropped")


@attrs.define(eq=False)
class Suspension:
    """What a suspended generator had read when it was last followed."""

    reads: set[Obj | Slot] | None = None
    checked: int = 0


def finalize(run: Run, owner: Value, action: Value) -> None:
    """The action runs when the owner is freed."""
    task = tasks.spawn(run, action)
    for atom in owner.atoms:
        if isinstance(atom, Obj):
            run.finalizers.setdefault(atom, {})[task] = None
            held_by_running_generator(run, atom)


def suspend(run: Run, generator: Generator) -> None:
    """The generator stops here, and has cleanup to run if it is dropped."""
    if run.heap.get(generator, _OPEN).atoms != FALSE.atoms or generator.many:
        run.heap.put(generator, _OPEN, TRUE, initial=True)
        run.suspended.setdefault(generator, Suspension())


def exhausted(run: Run, source: Value) -> None:
    if len(source.atoms) == 1 and source.atoms[0] in run.suspended and not source.taint:
        assert isinstance(source.atoms[0], Generator)
        run.heap.put(source.atoms[0], _OPEN, FALSE, replace=True)


def held_by_running_generator(run: Run, obj: Obj) -> None:
    """A generator's stack holds what it iterates over, awaits or has entered, where no variable shows it."""
    holder = next((frame.generator for frame in run.frame.stack() if frame.generator), None)
    if holder and obj not in holder.held:
        holder.held[obj] = None
        if holder in run.fickle:
            run.references.append(one(obj, run.fickle[holder]))


def closing(run: Run, body: ir.Block) -> Taint | None:
    """Whether a heal chose the moment at which this block is left, by dropping the generator that waits in it."""
    generator = run.frame.generator
    if generator is None or not (generator.function.code.is_async or _yields(body)):
        return None
    return run.heap.get(generator, _DROPPED).taint


@functools.lru_cache(maxsize=1024)
def _yields(block: ir.Block) -> bool:
    parts = (each for step in ir.walk(block) for each in ir.expressions(step))
    return any(isinstance(each, ir.Operation) and each.name == "yield" for each in parts)


def follow(run: Run) -> None:
    """Between two statements, any of these objects may be freed."""
    while run.logging and not run.in_task and _free_any(run):
        pass


def _free_any(run: Run) -> bool:
    """Says whether a generator has run, which may concern the others."""
    _spread(run)
    ran, in_use = False, _in_use(run)
    for owner, finalizers in run.finalizers.items():
        for task in finalizers if owner in run.fickle else ():
            tasks.put_under(run, task, run.fickle[owner])
    for generator, suspension in list(run.suspended.items()):
        if run.heap.get(generator, _OPEN).atoms == FALSE.atoms:
            continue
        if generator in run.fickle:
            run.heap.put(generator, _DROPPED, Value((), run.fickle[generator]))
        if generator in in_use:
            continue
        if suspension.reads is None or not unchanged(suspension.reads, suspension.checked):
            suspension.checked, ran = run.heap.now, True
            logged = len(run.log)
            with tasks.aside(run, FREE) as suspension.reads:
                generators.resume(run, generator)
            del run.log[logged:]  # it is no part of the code around it, which a heal may skip
    return ran


def _in_use(run: Run) -> set[Obj]:
    """The generators that are running or that a loop will resume, and those that they hold."""
    pending: list[Atom] = [atom for source in run.looped_over for atom in source.atoms]
    pending += filter(None, (frame.generator for frame in run.frame.stack()))
    found: set[Obj] = set()
    for atom in pending:
        if isinstance(atom, Generator) and atom not in found:
            found.add(atom)
            pending += atom.held
    return found


def _spread(run: Run) -> None:
    """Find the objects that healed references have led to since the last look."""
    heap = run.heap
    pending, run.references = run.references, []
    for slot, old, _ in filter(None, heap.journal[run.references_checked :]):
        taint = slot.value.taint or old.taint
        if taint and slot.key in (SIZE, REST, KEYS) and not isinstance(slot.owner, Generator):
            pending += [value.tainted(taint) for value in _parts(run, slot.owner)]
        if taint := taint or run.fickle.get(slot.owner):
            pending.append(Value((*old.atoms, *slot.value.atoms), taint))
    heap.work += heap.now - run.references_checked
    run.references_checked = heap.now
    for value in pending:
        assert value.taint
        for cause in (each for each in value.atoms if isinstance(each, Unknown) and _may_be_finalized(each)):
            unread.refuse(run, cause, "the finalizer of an object that healed state keeps or drops", value.taint)
        errors = (each for each in value.atoms if isinstance(each, Obj) and classes.is_exception(each))
        in_traceback = _with_own_cleanup(run) if any(each not in run.fickle for each in errors) else []
        for atom in (*_objects(value.atoms), *in_traceback):
            if atom not in run.fickle:
                run.fickle[atom] = taint = attrs.evolve(value.taint, sure=False)
                pending += [Value(part.atoms, taint) for part in _parts(run, atom)]


def _with_own_cleanup(run: Run) -> list[Obj]:
    owners = (each for each in run.finalizers if not (isinstance(each.cls, Class) and each.cls.standin))
    return [*owners, *run.suspended]


def _may_be_finalized(atom: Unknown) -> bool:
    """It is an object that an installed package has made. One with a name stays in its module."""
    return not atom.name and unread.is_installed(atom.package)


def _objects(atoms: tuple[Atom, ...]) -> Iterator[Obj]:
    for atom in atoms:
        if isinstance(atom, Bound):
            yield from _objects((atom.function, atom.receiver))
        elif isinstance(atom, Obj) and not isinstance(atom, Module) and not (isinstance(atom, Class) and atom.standin):
            yield atom


def _parts(run: Run, obj: Obj) -> list[Value]:
    run.spend(1)
    parts = [slot.value for slot in list(run.heap.slots(obj).values())]
    if isinstance(obj, Function):
        parts.append(Value(tuple(cells for _, cells in obj.closure)))
    elif isinstance(obj, Generator):
        parts += [value for path in obj.suspended.values() for value in path.env.values()]
        parts.append(Value((obj.function, *obj.held)))
    return parts
