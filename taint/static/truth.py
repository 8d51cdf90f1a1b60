"""Deciding a test where that is certain. A value that a heal made up is never decided: another could differ."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeGuard

from ..ir import nodes as ir
from . import (
    attributes,
    calls,
    classes,
    containers,
    control,
    expressions,
    modules,
    operators,
    reading,
    statements,
    unread,
    variables,
)
from .args import Args
from .heap import INNER, MAPPINGS, SEQUENCES, Module, Obj
from .run import Run
from .values import (
    ABSENT,
    FALSE,
    NONE,
    NOTHING,
    TRUE,
    Bound,
    Const,
    Scalar,
    Taint,
    Unknown,
    Value,
    data,
    either,
    is_unbounded,
    join_all,
    native,
    one,
)

if TYPE_CHECKING:
    from .values import Atom


#: A value where it is true and where it is false, and whether a heal chose between them.
Sides = tuple[Value | None, Value | None, Taint | None]


def decide(run: Run, node: object, test: ir.Expr) -> Sides:
    """Evaluate a test. `x and None` is false whatever `x` is, which its value alone would not show."""
    if isinstance(test, ir.Operation) and test.name == "not":
        yes, no, taint = decide(run, test, test.operands[0])
        return (data(taint), data(taint), taint) if taint else (no and TRUE, yes and FALSE, None)
    if isinstance(test, ir.Choice) and (test.then is None or test.otherwise is None):
        return _short_circuit(run, test)
    value = expressions.evaluate(run, test)
    run.frame.node = node
    return split(run, value)


def _short_circuit(run: Run, test: ir.Choice) -> Sides:
    found: list[Sides] = []
    statements.fork(
        run,
        test,
        test.test,
        lambda yes: found.append(decide(run, test.then, test.then) if test.then else (yes, None, yes.taint)),
        lambda no: found.append(
            decide(run, test.otherwise, test.otherwise) if test.otherwise else (None, no, no.taint)
        ),
    )
    true, false = [yes for yes, _, _ in found if yes], [no for _, no, _ in found if no]
    value = join_all([*true, *false])
    if value.taint and true and false:
        control.operated_on(run, value.taint, may_raise=False)
        return value, value, value.taint
    return join_all(true) if true else None, join_all(false) if false else None, None


def split(run: Run, value: Value) -> Sides:
    yes, no, taint = [], [], value.taint
    for atom in value.atoms:
        answer, why = _truth(run, atom, value.taint)
        taint, answer = either(taint, why), None if why else answer
        if answer is not False:
            yes.append(atom)
        if answer is not True:
            no.append(atom)
    control.operated_on(run, taint, may_raise=False)
    if run.recalling and not run.frame.standin:
        return value, value, None
    if is_unbounded(taint) or (taint and yes and no) or not value.atoms:
        return value.tainted(taint), value.tainted(taint), taint
    return Value(tuple(yes), taint) if yes else None, Value(tuple(no), taint) if no else None, None


def _truth(run: Run, atom: Atom, taint: Taint | None) -> tuple[bool | None, Taint | None]:
    if isinstance(atom, Const):
        return _is_true(atom), None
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
    """Drop from a local what the outcome of a simple test rules out."""
    env = run.frame.env
    if isinstance(test, ir.Operation) and test.name == "not":
        narrow(run, test.operands[0], not outcome)
    elif isinstance(test, ir.Choice) and (test.otherwise if outcome else test.then) is None:
        other = test.then or test.otherwise
        if not isinstance(other, ir.Do) and other and _is_simple(other):
            narrow(run, test.test, outcome)
            narrow(run, other, outcome)
    elif (
        (name := _subject(test)) and (value := env.get(name)) and not is_unbounded(value.taint) and len(value.atoms) > 1
    ):
        kept = tuple(atom for atom in value.atoms if _outcome(run, test, atom) is not (not outcome))
        if kept and name not in run.frame.temporaries:
            env[name] = Value(kept, value.taint)


def _is_simple(test: ir.Expr) -> bool:
    """It cannot rebind a variable that an earlier test was about."""
    if isinstance(test, ir.Operation):
        return all(map(_is_simple, test.operands))
    if isinstance(test, ir.Call):
        return all(_is_simple(part.value) for part in test.parts) and _is_simple(test.callee)
    if isinstance(test, ir.Build):
        return all(_is_simple(part.value) and not part.key for part in test.parts)
    if isinstance(test, ir.Choice):
        return all(_is_simple(part) for part in (test.test, test.then, test.otherwise) if part)
    return isinstance(test, ir.Name | ir.Constant) or (isinstance(test, ir.Attribute) and _is_simple(test.owner))


def _subject(test: ir.Expr) -> str | None:
    match test:
        case (
            ir.Name(id=name)
            | ir.Operation(name="is", operands=(ir.Name(id=name), ir.Constant(value=None) | ir.Name()))
            | ir.Call(
                callee=ir.Name(id="isinstance"), parts=(ir.Part(value=ir.Name(id=name), stars=0), ir.Part(stars=0))
            )
        ):
            return name
    return None


def _is_true(constant: Const) -> bool:
    return constant.value is NotImplemented or bool(constant.value)  # Python 3.14 refuses to say


def _outcome(run: Run, test: ir.Expr, atom: Atom) -> bool | None:
    if isinstance(test, ir.Name):
        return _is_true(atom) if isinstance(atom, Const) else None
    if isinstance(test, ir.Operation) and isinstance(test.operands[1], ir.Constant):
        return atom is NONE.atoms[0] if isinstance(atom, Const) or _is_object(atom) else None
    if isinstance(test, ir.Operation):
        other = _named(run, test.operands[1])
        return operators.same(atom, other) if other else None
    assert isinstance(test, ir.Call)
    wanted = test.parts[1].value
    members = [part.value for part in wanted.parts] if _is_plain_tuple(wanted) else [wanted]
    if _named(run, test.callee) is not native("builtins.isinstance"):
        return None
    answers = [(cls := _named(run, each)) and classes.is_instance(run, atom, cls) for each in members]
    return any(answers) or (None if None in answers else False)


def _is_plain_tuple(node: ir.Expr) -> TypeGuard[ir.Build]:
    return isinstance(node, ir.Build) and node.kind == "tuple" and not any(part.stars for part in node.parts)


def _named(run: Run, node: ir.Expr) -> Atom | None:
    """The one thing that a name or a module's attribute stands for, found without running anything."""
    value = NOTHING
    if isinstance(node, ir.Name):
        value = variables.load(run, node.id)
    elif isinstance(node, ir.Attribute) and isinstance(owner := _named(run, node.owner), Module):
        value = modules.variable(run, owner, node.name)
    return value.atoms[0] if len(value.atoms) == 1 and not value.taint and value.atoms != ABSENT.atoms else None


def _is_object(atom: Atom) -> bool:
    return isinstance(atom, Obj) and atom.kind not in ("opaque", "data")
