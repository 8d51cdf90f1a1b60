"""A sanitizer cleans what comes through its arguments, and nothing else that it reads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import calls, reading
from .args import Args
from .heap import Obj
from .run import Run
from .values import DATA, NEVER, Const, Value, join

if TYPE_CHECKING:
    from .values import Atom

_COPIED = ("list", "tuple", "set", "dict", "data", "instance", "opaque")


def call(run: Run, atom: Atom, args: Args, is_method: bool) -> Value:
    """Run it once as it is, for what it does, and once on clean copies, for what it returns."""
    result = calls.call_plainly(run, atom, args)
    by_heal = bool(run.healing) and run.frame.visible.file.is_heal
    if result is NEVER or not (by_heal or reading.holds(run, args)):
        return result
    frame, copies = run.frame, dict[Obj, Obj]()
    node, frame.node = frame.node, (frame.node, "sanitized")
    healing, run.healing = run.healing, None
    try:
        # The receiver is no argument: what a method reads from it is other state.
        receivers = args.positional[:1] if is_method else []
        given = (args.rest() if receivers else args).map(lambda value: _cleaned(run, value, copies, by_heal))
        given.shape = None
        clean = calls.call_plainly(run, atom, given.after(*receivers))
    finally:
        frame.node, run.healing = node, healing
    if any(each in copies.values() for value in reading.contents(run, [clean]) for each in value.atoms):
        return result  # it hands back what it was given, which the program may still change
    clean = Value(clean.atoms, clean.taint)
    if by_heal and not reading.holds(run, [clean]):
        run.vouched = clean
    return clean


def _cleaned(run: Run, value: Value, copies: dict[Obj, Obj], chosen: bool = False) -> Value:
    if not chosen and not reading.holds(run, [value]):
        return value
    result = Value(())
    for atom in value.atoms:
        if isinstance(atom, Obj) and atom.kind in _COPIED:
            if atom not in copies:
                copies[atom] = copy = run.new(atom.kind, ("clean", len(copies)), atom.cls)
                copy.many = True
                for key in list(run.heap.slots(atom)):
                    run.initialise(copy, key, _cleaned(run, run.heap.get(atom, key), copies))
            atom = copies[atom]
        result = join(result, DATA if isinstance(atom, Const) else Value((atom,)))
    return result if result.atoms else DATA
