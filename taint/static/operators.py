"""Operators, on builtin values and through the program's special methods."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..ir import nodes as ir
from . import (
    annotating,
    attributes,
    calls,
    classes,
    containers,
    control,
    generators,
    handed,
    items,
    iteration,
    opaque,
    reading,
    truth,
    unread,
)
from .args import Args
from .heap import INNER, MAPPINGS, SEQUENCES, Class, Obj
from .run import Run
from .values import (
    DATA,
    FALSE,
    NONE,
    NOTHING,
    SLICE,
    TRUE,
    Bound,
    Const,
    Native,
    Scalar,
    Taint,
    Unknown,
    Value,
    const,
    constant,
    data,
    either,
    guessed,
    is_unbounded,
    join,
    join_all,
    one,
    scalar,
)

if TYPE_CHECKING:
    from .values import Atom

_MAX_TEXT = 200
_REFLECTED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_DECLINED = const(NotImplemented)
_UNARY = ("pos", "neg", "invert")


def apply(run: Run, node: ir.Operation, operands: list[Value]) -> Value:
    name = node.name
    if name == "yield":
        return generators.run_yield(run, node, operands[0])
    if name in _SPECIAL:
        return _SPECIAL[name](run, *operands)
    if name in _REFLECTED:
        return compare(run, name, *operands)
    if name in _UNARY:
        return _unary(run, name, operands[0])
    return binary(run, name, *operands)


def boolean(answers: list[bool | None], taint: Taint | None = None) -> Value:
    """One answer for each thing that the operands may be, among which `taint` has chosen."""
    if set(answers) not in ({True}, {False}) or is_unbounded(taint):
        return data(taint)
    return (TRUE if answers[0] else FALSE).tainted(taint)


def _not(run: Run, value: Value) -> Value:
    yes, no, taint = truth.split(run, value)
    return data(taint) if yes and no else FALSE if yes else TRUE


def _is(run: Run, left: Value, right: Value) -> Value:
    answers = [same(first, second) for first in left.atoms for second in right.atoms]
    return boolean(answers, either(left.taint, right.taint))


def same(first: Atom, second: Atom) -> bool | None:
    kinds = (
        {"object"} if isinstance(first, Class) and isinstance(second, Class) else {_identity(first), _identity(second)}
    )
    if "any" in kinds:
        return None
    if kinds == {"object"}:
        return first is second and (None if isinstance(first, Obj) and first.many else True)
    if isinstance(first, Const) and isinstance(second, Const):
        return first is second and (first.value is None or isinstance(first.value, bool) or None)
    return False if "object" in kinds else None


def _identity(atom: Atom) -> str:
    if isinstance(atom, Const | Scalar):
        return "scalar"
    # A tuple or a class may also be among the things that a scalar stands for.
    distinct = (
        isinstance(atom, Obj) and atom.kind not in ("opaque", "data", "view") and (atom.cls or atom.kind != "tuple")
    )
    return "object" if distinct and not (isinstance(atom, Class) and atom.standin) else "any"


def compare(run: Run, name: str, left: Value, right: Value) -> Value:
    firsts, seconds, taint = left.options().constants(), right.options().constants(), either(left.taint, right.taint)
    if firsts and seconds and name in ("eq", "ne"):
        control.operated_on(run, taint, may_raise=False)
        return boolean([(first == second) == (name == "eq") for first in firsts for second in seconds], taint)
    if firsts and seconds and not taint:
        return boolean([_in_order(name, first, second) for first in firsts for second in seconds])
    if not taint and (decided := _compare_tuples(run, name, left, right)) is not None:
        return boolean([decided])
    result, plain = NOTHING, []
    for value, other, hook in ((left, right, name), (right, left, _REFLECTED[name])):
        found, rest = through_hooks(run, f"__{hook}__", value, [other])
        result = join(result, found)
        plain.append(rest)
    if plain[0].atoms or plain[1].atoms or not result.atoms:
        read = reading.equated if name in ("eq", "ne") else reading.compared
        result = join(result, data(read(run, [left, right])))
    control.operated_on(run, result.taint, may_raise=name not in ("eq", "ne"))
    return result


def _in_order(name: str, first: object, second: object) -> bool | None:
    return getattr(operator, name)(first, second) if type(first) is type(second) is int else None


def _compare_tuples(run: Run, name: str, left: Value, right: Value) -> bool | None:
    """Versions: the first whole numbers that differ decide, or else the lengths."""
    if len(left.atoms) != 1 or len(right.atoms) != 1:
        return None
    rows = []
    for atom in (*left.atoms, *right.atoms):
        if not (isinstance(atom, Obj) and atom.kind == "tuple" and getattr(atom.cls, "standin", atom.cls is None)):
            return None
        if (known := containers.positions(run, atom)) is None or containers.shape(run, atom):
            return None
        rows.append([each.constants() or [] for each in known])
    for first, second in zip(*rows, strict=False):
        if [type(each) for each in (*first, *second)] != [int, int] or not first or not second:
            return None
        if first != second:
            return _in_order(name, first[0], second[0])
    return _in_order(name, len(rows[0]), len(rows[1]))


def through_hooks(run: Run, name: str, value: Value, others: list[Value]) -> tuple[Value, Value]:
    """The result for the atoms that bring their own code, and the atoms that do not."""
    result, rest = NOTHING, []
    for atom in value.atoms:
        mark = run.heap.now
        if isinstance(atom, Unknown):
            result = join(result, unread.operate(run, atom, [one(atom, value.taint), *others], "an operator"))
        elif isinstance(atom, Obj) and atom.kind == "opaque":
            with run.under(value.taint):
                result = join(result, opaque.operate(run, atom, Args(others), changes=name.startswith("__i")))
        elif hook := attributes.special(run, atom, name):
            result = join(result, calls.call(run, hook.tainted(value.taint), Args(others)))
        else:
            rest.append(atom)
        if len(value.atoms) > 1:
            run.heap.rejoin(mark)
    if result.atoms:
        result = result.tainted(value.taint)
    return result, value if len(rest) == len(value.atoms) else Value(tuple(rest), value.taint)


def _unary(run: Run, name: str, value: Value) -> Value:
    result, rest = through_hooks(run, f"__{name}__", value, [])
    if rest.atoms or not value.atoms:
        result = join(result, data(reading.compared(run, [rest])))
    control.operated_on(run, value.taint)
    return result


def binary(run: Run, name: str, left: Value, right: Value) -> Value:
    in_place = name.startswith("i")
    result = NOTHING
    if not (_is_scalar(left) and _is_scalar(right)):
        rest, base = left, name.removeprefix("i")
        for hook in dict.fromkeys((name, base)):
            found, rest = through_hooks(run, f"__{hook}__", left if _DECLINED in result.atoms else rest, [right])
            result = join(result, found)
        declined = _DECLINED in result.atoms
        found, others = (
            through_hooks(run, f"__r{base}__", right, [left])
            if rest.atoms or declined or _is_derived(right, left)
            else (NOTHING, right)
        )
        result = join(result, found)
        if rest.atoms and (others.atoms or not right.atoms or base == "mod"):
            result = join(result, _builtin(run, base, rest, right if base == "mod" else others, in_place))
            result = result.tainted(handed.to_operator(run, [rest, right]))
    elif name in ("add", "iadd"):
        result = concat(run, left, right)
    else:
        result = DATA
    taint = either(left.taint, right.taint)
    control.operated_on(run, either(taint, result.taint))
    return result.tainted(taint) if _is_scalar(result) else result


def _is_derived(right: Value, left: Value) -> bool:
    """A subclass on the right is asked first."""
    bases = [atom.cls for atom in left.atoms if isinstance(atom, Obj)]
    derived = [atom.cls for atom in right.atoms if isinstance(atom, Obj) and isinstance(atom.cls, Class)]
    return any(base in classes.mro(cls)[1:] for cls in derived for base in bases)


def _is_scalar(value: Value) -> bool:
    return all(isinstance(atom, Const | Scalar) for atom in value.atoms)


def _builtin(run: Run, name: str, left: Value, right: Value, in_place: bool) -> Value:
    result = Value((), left.taint)
    for atom in left.atoms:
        kind = atom.kind if isinstance(atom, Obj) else "scalar"
        if isinstance(atom, Obj) and kind in (*SEQUENCES, *MAPPINGS):
            with run.under(left.taint):
                result = join(result, on_container(run, name, atom, right, in_place and kind != "tuple"))
        elif name == "or" and classes.is_class(atom):  # `int | None`
            result = join(result, containers.sequence(run, "tuple", [left, right]))
        elif name == "mod":
            result = join(
                result, data(either(_interpolated(run, right.tainted(left.taint)), reading.holds(run, [one(atom)])))
            )
        else:
            result = join(
                result, _beside_scalar(run, name, one(atom, left.taint if isinstance(atom, Obj) else None), right)
            )
    return result


def _interpolated(run: Run, values: Value) -> Taint | None:
    """`%` makes text of its operands, or numbers, or looks up items."""
    taint = reading.text(run, [values])
    parts = [containers.elements(run, atom) for atom in values.atoms if isinstance(atom, Obj) and atom.kind == "tuple"]
    for atom in join_all([values, *parts]).atoms:
        for name in ("__int__", "__float__", "__index__", "__getitem__"):
            if hook := attributes.special(run, atom, name):
                result = calls.call(run, hook.tainted(values.taint), Args([DATA] if name == "__getitem__" else []))
                taint = either(taint, reading.text(run, [result]))
        if attributes.special(run, atom, "__missing__"):
            taint = either(taint, reading.text(run, [items.load(run, one(atom, values.taint), data(values.taint))]))
    return taint


def _beside_scalar(run: Run, name: str, left: Value, right: Value) -> Value:
    """A scalar may be a number that repeats a list, or a tuple or frozenset that joins another."""
    result, scalars = NOTHING, []
    for atom in right.atoms:
        if isinstance(atom, Obj) and atom.kind in (*SEQUENCES, "data") and name != "truediv":
            result = join(result, on_container(run, name, atom, left, False))
        elif name == "or" and classes.is_class(atom):
            result = join(result, containers.sequence(run, "tuple", [left, right]))
        else:
            scalars.append(atom)
    if scalars or not right.atoms:
        rest = Value(tuple(scalars), right.taint)
        value = concat(run, left, rest) if name == "add" and _is_scalar(left) and _is_scalar(rest) else DATA
        repeats = reading.as_number(run, [rest]) if name == "mul" else None
        result = join(result, value.tainted(either(reading.holds(run, [left, rest]), repeats)))
    return result.tainted(right.taint)


def on_container(run: Run, name: str, obj: Obj, other: Value, in_place: bool) -> Value:
    if obj.kind == "data" and name not in ("add", "mul", "or"):
        return data(either(containers.shape(run, obj), other.taint))
    if obj.kind in ("dict", "view") or (obj.kind == "data" and name == "or"):
        if in_place:
            calls.call_method(run, one(obj), "update", Args([other]))
            return one(obj)
        return containers.mapping(run, [(None, one(obj)), (None, other)], obj.kind)
    added, extent = (NOTHING, reading.as_number(run, [other])) if name == "mul" else iteration.drain(run, other)
    if obj.kind == "data" and _is_scalar(other) and not in_place:  # most likely a number or a text
        return Value((*DATA.atoms, obj), other.taint)
    if obj.kind == "set" or obj.refresh:  # the keys of a dict are a set too
        extent = either(extent, reading.compared(run, [one(obj)]) if obj.refresh else None)
        extent = either(extent, reading.compared(run, [added]))
    if in_place and not obj.refresh:
        if obj.kind == "data" and _is_scalar(other):  # most likely a number, but a list takes a text or a tuple too
            added, extent = data(guessed(other.taint)), guessed(other.taint)
        containers.add(run, obj, added, extent)
        if name == "add" and obj.kind == "list":
            iteration.fill(run, [other], lambda: containers.add(run, obj, *iteration.drain(run, other)))
        return Value((*DATA.atoms, obj), other.taint) if obj.kind == "data" else one(obj)
    first, second = containers.positions(run, obj), containers.exact(run, other)
    if name == "add" and first is not None and second is not None and len(first) + len(second) <= 6:
        return containers.sequence(run, obj.kind, first + second, "joined")
    element, shape = join(containers.elements(run, obj), added), either(containers.shape(run, obj), extent)
    kind = "list" if obj.kind == "data" else "set" if obj.refresh else obj.kind
    return containers.collection(run, kind, element, shape, "joined")


def concat(run: Run, *pieces: Value) -> Value:
    """Join texts, keeping what is known of the two ends: they name files and attributes."""
    taint = join_all(pieces).taint
    ends = [_ends(piece) for piece in pieces]
    if taint or not ends:
        return data(taint)
    if all(exact for _, _, exact in ends):
        whole = "".join(head for head, _, _ in ends)
        return constant(whole) if len(whole) <= _MAX_TEXT else DATA
    tail = ends[-1][1]
    if len(ends) > 2 and ends[-1][2] and ends[-2][2]:  # `folder + "/" + name`
        tail = ends[-2][1] + tail
    return one(scalar(ends[0][0][:_MAX_TEXT], tail[-_MAX_TEXT:]))


def _ends(value: Value) -> tuple[str, str, bool]:
    atom = value.atoms[0] if len(value.atoms) == 1 else None
    if isinstance(atom, Const) and isinstance(atom.value, str):
        return atom.value, atom.value, True
    return (atom.head, atom.tail, False) if isinstance(atom, Scalar) else ("", "", False)


def _format(run: Run, value: Value, *options: Value) -> Value:
    taint = either(reading.text(run, [value], plain=not options), join_all(options).taint)
    control.operated_on(run, taint, may_raise=bool(options))
    is_text = all(
        isinstance(atom, Scalar) or (isinstance(atom, Const) and isinstance(atom.value, str)) for atom in value.atoms
    )
    return value if is_text and value.atoms and not options else data(taint)


def _slice(run: Run, *bounds: Value) -> Value:
    known = [bound.constants() for bound in bounds]
    values = [each[0] for each in known if each and len(each) == 1 and (each[0] is None or type(each[0]) is int)]
    if len(values) == 3 and values[2] != 0:
        return constant(tuple(values))
    return any_slice(run, bounds)


def any_slice(run: Run, bounds: Iterable[Value]) -> Value:
    if objects := tuple(atom for each in bounds for atom in each.atoms if isinstance(atom, Obj | Unknown)):
        run.heap.put(slice_bounds(run), INNER, Value(objects))
    return one(SLICE, reading.everything(run, bounds))


def slice_bounds(run: Run) -> Obj:
    """The objects that any slice holds."""
    return run.singleton(("state", "bounds of slices"))


def _contains(run: Run, key: Value, owner: Value) -> Value:
    result = items.contains(run, owner, key).tainted(handed.to_operator(run, [key]))
    control.operated_on(run, result.taint)
    return result


def _collect(run: Run, result: Value, element: Value) -> Value:
    for atom in result.atoms:
        if isinstance(atom, Obj):
            containers.add(run, atom, element)
    return NONE


def _fits(run: Run, subject: Value) -> Value:
    """Whether the subject of a `match` has the right type and length."""
    return data(truth.split(run, subject)[2])


def _positional(run: Run, subject: Value, cls: Value, index: Value) -> Value:
    """What a positional sub-pattern of a class pattern is matched against."""
    result = NOTHING
    for atom in cls.atoms:
        if isinstance(atom, Class):
            names = classes.lookup(run, atom, "__match_args__").present()
            for name in items.load(run, names, index).atoms:
                if isinstance(name, Const):
                    result = join(result, attributes.load(run, subject, name.value))
                else:
                    result = join(result, calls.call(run, one(classes.GETATTR), Args([subject, one(name)])))
        elif isinstance(atom, Native | Unknown | Bound):
            result = join(result, subject)
    return result


_SPECIAL: dict[str, Callable[..., Value]] = {
    "not": _not,
    "is": _is,
    "in": _contains,
    "concat": concat,
    "format": _format,
    "slice": _slice,
    "collect": _collect,
    "fits": _fits,
    "positional": _positional,
    "splits": lambda run, error, *kinds: data(either(reading.holds(run, [error]), reading.compared(run, kinds))),
    "anything": lambda run: DATA,
    "annotating": lambda run, acts: annotating.are_followed(run, acts),
    "own attribute": lambda run, *subjects: annotating.has_own_attributes(run, *subjects),
    "own operator": lambda run, *subjects: annotating.has_own_operators(run, *subjects),
    "annotation": lambda run, value: annotating.evaluated(run, value),
    "data": lambda run: containers.parsed(run, None),
    "await": lambda run, value: generators.wait_for(run, value),
    "delegate": lambda run, iterable: iteration.start(run, iterable),
    "relay": lambda run, source, sent: generators.relay(run, source, sent),
    "outcome": lambda run, source: generators.outcome(run, source),
}
