"""Calling whatever a value may be."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import attributes, classes, control, functions, handed, natives, opaque, reading, refusing, site, unread, watch
from .args import Args
from .heap import Class, Function, Obj
from .run import Run
from .values import NEVER, NOTHING, Bound, Native, Scalar, Unknown, Value, guessed, join, one

if TYPE_CHECKING:
    from .values import Atom

#: Up to this many receivers of one method are followed one by one; more are followed together.
_MAX_SEPARATE = 3


def call(run: Run, callee: Value, args: Args) -> Value:
    """A call that native code or an operator may make, so that nothing it overwrites is gone for certain."""
    mark = run.heap.now
    result = call_surely(run, callee, args)
    run.heap.rejoin(mark)
    return result


def call_surely(run: Run, callee: Value, args: Args) -> Value:
    """The path goes on even if the callee cannot return."""
    result = call_written(run, callee, args)
    return NOTHING if result is NEVER else result


def call_method(run: Run, owner: Value, name: str, args: Args) -> Value:
    return call_surely(run, attributes.method(run, owner, name), args)


def call_written(run: Run, callee: Value, args: Args) -> Value:
    """A call as the program spells it. `NEVER` if no callee can return."""
    run.spend(2 * len(callee.atoms))
    frame, operations = run.frame, run.operations
    if len(callee.atoms) > 1 and not callee.taint:  # that this very function gets the arguments is a guess
        args = args.map(lambda value: Value(value.atoms, guessed(value.taint)) if value.taint else value)
    targets = _targets(callee, args)
    node, result = frame.node, NEVER if targets else NOTHING
    for atom, given in targets:
        mark = run.heap.now
        if callee.taint:
            with run.under(callee.taint):
                result = join(result, call_atom(run, atom, given))
        else:
            value = call_atom(run, atom, given)
            result = value if result is NEVER else join(result, value)
        frame.node = node
        if len(targets) > 1:
            run.heap.rejoin(mark)
    if run.operations != operations and frame.catching is not None:
        control.operated_on(run, reading.holds(run, [*args, callee]), may_raise=False)
    if callee.taint or frame.regions:
        control.operated_on(run, callee.taint, may_raise=callee.taint is not None and not targets)
    if result is NEVER or callee.taint is None or result is run.vouched:
        return result
    return result.tainted(callee.taint) if result.atoms else Value((), callee.taint)


def _targets(callee: Value, args: Args) -> list[tuple[Atom, Args]]:
    if len(callee.atoms) == 1 and not isinstance(callee.atoms[0], Bound):
        return [(callee.atoms[0], args)]
    receivers: dict[Atom, list[Atom]] = {}
    targets: list[tuple[Atom, Args]] = []
    for atom in callee.atoms:
        if isinstance(atom, Bound):
            receivers.setdefault(atom.function, []).append(atom.receiver)
        else:
            targets.append((atom, args))
    for function, atoms in receivers.items():
        together = len(atoms) > _MAX_SEPARATE or isinstance(function, Native)
        groups = [tuple(atoms)] if together else [(atom,) for atom in atoms]
        targets += [(function, args.after(Value(group, callee.taint))) for group in groups]
    return targets


def call_atom(run: Run, atom: Atom, args: Args) -> Value:
    if isinstance(atom, Bound):
        return call_atom(run, atom.function, args.after(one(atom.receiver)))
    names = run.targets.names_of(atom, run.marks)
    if names:
        return watch.call_declared(run, atom, names, args)
    return call_plainly(run, atom, args)


def call_plainly(run: Run, atom: Atom, args: Args) -> Value:
    """The call itself, with no regard for the policy."""
    if not (isinstance(atom, Native) or (isinstance(atom, Function) and atom.standin)):
        return _call(run, atom, args)
    if run.hooked or run.library_sources or run.unread_packages:
        unread.may_call_hook(run, atom.name, args)
    if atom.name.startswith("_model."):
        return _call(run, atom, args)
    refusing.check(run, atom, args)
    taint = handed.to_library(run, atom.name, args)
    result = _call(run, atom, args)
    return result.tainted(taint) if taint and result is not NEVER else result


def _call(run: Run, atom: Atom, args: Args) -> Value:
    if isinstance(atom, Function):
        if run.healing and not atom.standin and run.frame.visible.file.is_heal:
            args = args.map(lambda value: site.passed(run, value))
        if atom.standin and run.targets.hidden and not run.frame.standin:
            watch.may_call_declared(run, atom.name, args)
        if run.pending and (pending := run.pending.result_of(run, atom)):
            return pending
        return functions.invoke(run, atom, functions.bind(run, atom, args))
    if isinstance(atom, Native):
        return natives.call(run, atom.name, args)
    if isinstance(atom, Class):
        return classes.instantiate(run, atom, args)
    if isinstance(atom, Unknown):
        return unread.call(run, atom, args)
    if isinstance(atom, Obj) and atom.kind == "opaque":
        return opaque.operate(run, atom, args)
    if isinstance(atom, Obj) and (hook := attributes.special(run, atom, "__call__")):
        return call_written(run, hook, args)
    if isinstance(atom, Scalar) or (isinstance(atom, Obj) and atom.kind == "data"):
        # A method that was taken from a text or a number, or the class of one.
        return natives.scalar_method(run, "", args).tainted(reading.holds(run, [one(atom), *args]))
    return NOTHING
