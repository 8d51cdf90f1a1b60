"""An edit's changes. Unlike a heal's, their errors reach the program's handlers, and nothing is rolled back."""

from __future__ import annotations

import attrs

from ..ir import nodes as ir
from ..source import stdlib
from . import classes, control, limits, reading, site, statements, unread
from .frames import Region, join_env
from .heap import Class, Function, Module, Obj
from .run import Run
from .values import Taint, Value, either, guessed, one, unknown


def run_change(run: Run, node: ir.Change) -> None:
    """Follow the removed statements, to learn what is no longer done, and then the added ones."""
    frame, place = run.frame, run.place()
    origin = Taint(None, *place, "the edit runs")
    run.volatile += 1
    run.changes.add(place)
    run.reached = True
    if run.sanitizing or run.timeless:
        where = "a sanitizer" if run.sanitizing else "the import of an installed package"
        run.report("unsupported-edit", f"the change runs inside {where}", None, sure=False, gate="acts")
    frame.depth = depth = frame.depth + 1
    try:
        start = control.save(run)
        region = site.heal_region(run, depth, origin)
        omitted = Taint(None, *place, "the edit decides what the removed code leaves unwritten")
        skip = control.begin_skip(run, region, depth, omitted)
        before = site.omit(run, lambda: statements.run_block(run, node.removed))
        run.heap.rejoin(start.mark, every=True)
        control.resume(run, [start])
        if before:
            join_env(frame.env, before.env)
        control.settle(run, attrs.evolve(skip, depth=depth))
        after = control.attempt(run, lambda: _run_added(run, node, region))
        if skip.depth >= depth:
            frame.skips.remove(skip)
        control.resume(run, [before, after])
        if node.drops_guard:
            dropped = Taint(None, *place, "the edit removes a `raise` or an `assert`")
            frame.guard = either(frame.guard, guessed(dropped))
        control.leave(run, depth)
    finally:
        frame.depth = depth - 1


def _run_added(run: Run, node: ir.Change, region: Region) -> None:
    frame = run.frame
    region.since, frame.regions = run.heap.now, (*frame.regions, region)
    if node.may_raise:
        control.operated_on(run, region.taint)
    saved = (frame.file, run.healing, run.lenient, run.lifted)
    frame.file, run.healing, run.lenient, run.lifted = node.file, region.taint, False, False
    start, jumps, owner = len(run.log), len(frame.jumps), frame.namespace
    known = set(owner.slots) if owner else set()
    try:
        end = control.attempt(run, lambda: statements.run_block(run, node.added))
        raising = [catcher.path for catcher in frame.catchers]
        limits.check_lambdas(run, run.log[start:], [end, *raising, *(path for _, path in frame.jumps[jumps:])])
    finally:
        frame.file, run.healing, run.lenient, run.lifted = saved
        run.vouched = None
    if isinstance(owner, Class):
        _note_methods(run, owner, known, region.taint)
    control.resume(run, [end])


def _note_methods(run: Run, cls: Class, known: set[object], origin: Taint) -> None:
    for name in [each for each in cls.slots if each not in known and isinstance(each, str)]:
        run.added_methods.setdefault(cls, {})[name] = origin


def check_overrides(run: Run, cls: Class) -> None:
    """A method that an edit adds may hide one further along in the order of any class that inherits it."""
    for owner in cls.mro if run.added_methods else ():
        for name, origin in run.added_methods.get(owner, {}).items():
            later = cls.mro[cls.mro.index(owner) + 1 :]
            is_real = any(hasattr(stdlib.lookup(getattr(base, "name", "")), name) for base in later)
            if is_real or classes.lookup(run, cls, name, after=owner).present().atoms:
                message = f"the new method `{name}` may override one that `{cls.name}` inherits"
                place = (origin.path, origin.line)
                run.report("unsupported-edit", message, None, sure=False, gate="input", place=place)


def check_unused_code(run: Run) -> None:
    """An edit stays. A function that this run never calls may be another run's entry point, and see what it wrote."""
    unused = [each for each in run.defined if _is_own(each) and each.code not in run.entered]
    owners = {each.name.rpartition(".")[0] for each in unused}
    held = [
        atom
        for module in list(run.modules.values())
        for slot in list(module.slots.values())
        for atom in slot.value.atoms
        if isinstance(atom, Class) and any(getattr(base, "name", "") in owners for base in atom.mro)
    ]
    seen = [slot.value for cls in held for base in cls.mro if isinstance(base, Obj) for slot in base.slots.values()]
    seen = [value for value in seen if not all(isinstance(atom, Function) for atom in value.atoms)]
    cause = unknown("nothing under the roots calls it")
    for function in unused:
        if taint := reading.holds(run, [*_variables(run, function), *seen]):
            place = (function.code.file.path, function.code.line)
            unread.refuse(run, cause, f"healed state into `{function.code.qualname}`", taint, place)
            return


def _variables(run: Run, first: Function) -> list[Value]:
    """Those that the function names, and that the functions among them name."""
    functions, found = [first], []
    for function in functions:
        named_here = unread.variables_named(run, function)
        for value in [
            run.heap.get(scope, name) for scope, names in named_here for name in names if name in scope.slots
        ]:
            found.append(Value(tuple(atom for atom in value.atoms if not isinstance(atom, Module)), value.taint))
            for atom in value.atoms:
                inside = [slot.value for slot in atom.slots.values()] if isinstance(atom, Class) else [one(atom)]
                named = (each for held in inside for each in held.atoms if isinstance(each, Function))
                functions += [each for each in named if _is_own(each) and each not in functions]
    return found


def _is_own(function: Function) -> bool:
    return function.module.location is not None and function.module.location.origin == "project"
