"""Deciding a test where that is certain. A healed value is never decided: another heal could differ."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..ir import nodes as ir
from . import attributes, calls, classes, containers, control, reading, unread, variables
from .args import Args
from .heap import INNER, MAPPINGS, SEQUENCES, Obj
from .run import Run
from .values import NONE, Bound, Const, Scalar, Taint, Unknown, Value, either, native, one

if TYPE_CHECKING:
    from .values import Atom


def split(run: Run, value: Value) -> tuple[Value | None, Value | None, Taint | None]:
    """The value where it is true and where it is false, and whether a heal chose between them."""
    yes, no, taint = [], [], value.taint
    for atom in value.atoms:
        answer, why = _truth(run, atom, value.taint)
        taint = either(taint, why)
        if answer is not False:
            yes.append(atom)
        if answer is not True:
            no.append(atom)
    if taint or not value.atoms:
        control.operated_on(run, taint, may_raise=False)
        return value.tainted(taint), value.tainted(taint), taint
    return Value(tuple(yes)) if yes else None, Value(tuple(no)) if no else None, None


def _truth(run: Run, atom: Atom, taint: Taint | None) -> tuple[bool | None, Taint | None]:
    if isinstance(atom, Const):
        return bool(atom.value), None
    if isinstance(atom, Scalar):
        return bool(atom.head or atom.tail) or None, None
    if isinstance(atom, Unknown):
        unread.operate(run, atom, [one(atom, taint)], "testing a value")
    if not isinstance(atom, Obj):
        return isinstance(atom, Bound) or None, None
    if hook := attributes.special(run, atom, "__bool__") or attributes.special(run, atom, "__len__"):
        return None, reading.everything(run, [calls.call(run, hook.tainted(taint), Args())])
    if atom.kind in SEQUENCES or atom.kind in MAPPINGS:
        known, shape = containers.positions(run, atom), containers.shape(run, atom)
        return None if known is None or run.lenient else bool(known), shape
    if atom.kind == "opaque" or classes.is_scalar(atom):
        return None, reading.holds(run, [run.heap.get(atom, INNER)])
    return True, None


def narrow(run: Run, test: ir.Expr, outcome: bool) -> None:
    """Drop from a clean local what the outcome of a simple test rules out."""
    env = run.frame.env
    if isinstance(test, ir.Operation) and test.name == "not":
        narrow(run, test.operands[0], not outcome)
    elif isinstance(test, ir.Choice) and (test.otherwise if outcome else test.then) is None:
        other = test.then or test.otherwise
        if not isinstance(other, ir.Do) and other and _is_simple(other):
            narrow(run, test.test, outcome)
            narrow(run, other, outcome)
    elif (name := _subject(test)) and (value := env.get(name)) and not value.taint and len(value.atoms) > 1:
        kept = tuple(atom for atom in value.atoms if _outcome(run, test, atom) is not (not outcome))
        if kept and name not in run.frame.temporaries:
            env[name] = Value(kept)


def _is_simple(test: ir.Expr) -> bool:
    """It cannot rebind a variable that an earlier test was about."""
    if isinstance(test, ir.Operation):
        return all(map(_is_simple, test.operands))
    if isinstance(test, ir.Call):
        return all(_is_simple(part.value) for part in test.parts) and _is_simple(test.callee)
    if isinstance(test, ir.Choice):
        return all(_is_simple(part) for part in (test.test, test.then, test.otherwise) if part)
    return isinstance(test, ir.Name | ir.Constant) or (isinstance(test, ir.Attribute) and _is_simple(test.owner))


def _subject(test: ir.Expr) -> str | None:
    match test:
        case (
            ir.Name(id=name)
            | ir.Operation(name="is", operands=(ir.Name(id=name), ir.Constant(value=None)))
            | ir.Call(
                callee=ir.Name(id="isinstance"), parts=(ir.Part(value=ir.Name(id=name)), ir.Part(value=ir.Name()))
            )
        ):
            return name
    return None


def _outcome(run: Run, test: ir.Expr, atom: Atom) -> bool | None:
    if isinstance(test, ir.Name):
        return bool(atom.value) if isinstance(atom, Const) else None
    if isinstance(test, ir.Operation):
        return atom is NONE.atoms[0] if isinstance(atom, Const) or _is_object(atom) else None
    assert isinstance(test, ir.Call) and isinstance(test.parts[1].value, ir.Name)
    wanted = variables.load(run, test.parts[1].value.id)
    if variables.load(run, "isinstance").atoms != (native("builtins.isinstance"),) or wanted.taint:
        return None
    return classes.is_instance(run, atom, wanted.atoms[0]) if len(wanted.atoms) == 1 else None


def _is_object(atom: Atom) -> bool:
    return isinstance(atom, Obj) and atom.kind not in ("opaque", "data")
