"""Abstract values: the things that a value may be, and whether a heal chose it.

Atoms are interned and compare by identity. They are kept in tuples, never sets, so that every run visits
them in the same order and reaches the same verdict.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import attrs

if TYPE_CHECKING:
    from .heap import Obj

MAX_CONSTANTS = 24


@attrs.define(eq=False, weakref_slot=False)
class Taint:
    """The last step of a path from the heal. It is `sure` if no step on the path is a guess."""

    parent: Taint | None
    path: str
    line: int
    note: str
    sure: bool = True
    #: The heal only chose among the things that the value may be. Otherwise another heal could make it anything.
    bounded: bool = False


def either(first: Taint | None, second: Taint | None) -> Taint | None:
    """Of two paths, the one worth reporting. It is bounded only if both are."""
    if first is None or second is None:
        return first or second
    best, other = (second, first) if second.sure and not first.sure else (first, second)
    return best if other.bounded or not best.bounded else unbounded(best)


def guessed(taint: Taint | None) -> Taint | None:
    if taint and taint.sure:
        return Taint(taint.parent, taint.path, taint.line, taint.note, False, taint.bounded)
    return taint


def bounded(taint: Taint) -> Taint:
    return taint if taint.bounded else Taint(taint.parent, taint.path, taint.line, taint.note, taint.sure, True)


def unbounded(taint: Taint | None) -> Taint | None:
    return Taint(taint.parent, taint.path, taint.line, taint.note, taint.sure) if taint and taint.bounded else taint


def is_unbounded(taint: Taint | None) -> bool:
    return taint is not None and not taint.bounded


def strength(taint: Taint | None) -> int:
    return 0 if taint is None else 1 + taint.sure + 2 * (not taint.bounded)


@attrs.frozen(eq=False)
class Const:
    value: Any


@attrs.frozen(eq=False)
class Scalar:
    """Some immutable value with no code of the program in it. If it is text, its two ends may be known."""

    head: str = ""
    tail: str = ""


@attrs.frozen(eq=False)
class Native:
    """A library function or class that is known by name and never read."""

    name: str


@attrs.frozen(eq=False)
class Unknown:
    """Anything at all, from Python code that was not read. Reading `package` might tell more."""

    reason: str
    package: str = ""
    name: str = ""


@attrs.frozen(eq=False)
class Bound:
    function: Atom
    receiver: Atom


@attrs.frozen(eq=False)
class Marker:
    name: str


if TYPE_CHECKING:
    Atom = Const | Scalar | Native | Unknown | Bound | Marker | Obj

#: The attribute, item or argument may be absent.
MISSING = Marker("missing")
#: Some slice.
SLICE = Marker("slice")
#: What a failed lookup should have given: no test can be decided on it.
VAGUE = Marker("vague")
SCALAR = Scalar()
_interned: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()


def _intern(cls: type, key: object, *fields: object) -> Any:
    atom = _interned.get((cls, key))
    return _interned.setdefault((cls, key), cls(*fields)) if atom is None else atom


def const(value: object) -> Const:
    atom: Const = _intern(Const, (type(value), value), value)
    return atom


def scalar(head: str, tail: str) -> Scalar:
    atom: Scalar = _intern(Scalar, (head, tail), head, tail) if head or tail else SCALAR
    return atom


def native(name: str) -> Native:
    atom: Native = _intern(Native, name, name)
    return atom


def unknown(reason: str, package: str = "", name: str = "") -> Unknown:
    atom: Unknown = _intern(Unknown, (reason, package, name), reason, package, name)
    return atom


@attrs.define(eq=False, weakref_slot=False)
class Value:
    """Never changed once made. With no atoms, the expression has no value: it raises, or never runs."""

    atoms: tuple[Atom, ...]
    taint: Taint | None = None

    def tainted(self, taint: Taint | None) -> Value:
        merged = either(self.taint, taint)
        return self if merged is self.taint else Value(self.atoms, merged)

    def present(self) -> Value:
        if MISSING not in self.atoms:
            return self
        return Value(tuple(atom for atom in self.atoms if atom is not MISSING), self.taint)

    def constants(self) -> list[Any] | None:
        """Every value that this can be, if those are known and no heal chose among them."""
        found = [atom.value for atom in self.atoms if isinstance(atom, Const)]
        return found if found and len(found) == len(self.atoms) and self.taint is None else None

    def options(self) -> Value:
        """Without its taint, if a heal only chose among its atoms. What holds for each of them holds for any heal."""
        return Value(self.atoms) if self.taint and self.taint.bounded else self

    def covers(self, other: Value) -> bool:
        return join(self, other) is self


def one(atom: Atom, taint: Taint | None = None) -> Value:
    return Value((atom,), taint)


def constant(value: object) -> Value:
    return Value((const(value),))


def data(taint: Taint | None) -> Value:
    return DATA if taint is None else Value(DATA.atoms, taint)


NOTHING = Value(())
#: The result of a call that cannot return.
NEVER = Value(())
ABSENT = one(MISSING)
DATA = one(SCALAR)
NONE, TRUE, FALSE = constant(None), constant(True), constant(False)


def join(first: Value, second: Value) -> Value:
    """Either of the two. Returns `first` itself if it already covers `second`."""
    if first is second or second is NEVER:
        return first
    if first is NEVER:
        return second
    taint = first.taint if second.taint is None else either(first.taint, second.taint)
    atoms = first.atoms
    if atoms is not second.atoms:
        known = set(atoms) if len(atoms) > 8 and len(second.atoms) > 1 else atoms
        added = [atom for atom in second.atoms if atom not in known]
        if added and SCALAR in known:
            added = [atom for atom in added if not isinstance(atom, Const | Scalar)]
        if added:
            return Value(_widened((*atoms, *added)) if atoms else second.atoms, taint)
    return first if taint is first.taint else Value(atoms, taint)


def join_all(values: Iterable[Value]) -> Value:
    result = NOTHING
    for value in values:
        result = join(result, value)
    return result


def _widened(atoms: tuple[Atom, ...]) -> tuple[Atom, ...]:
    if len(atoms) <= MAX_CONSTANTS and SCALAR not in atoms:
        return atoms
    others = [atom for atom in atoms if not isinstance(atom, Const | Scalar)]
    return (SCALAR, *others) if SCALAR in atoms or len(atoms) - len(others) > MAX_CONSTANTS else atoms


def item_key(value: object) -> Const:
    """Keys that are equal in Python share a slot."""
    if isinstance(value, complex) and not value.imag:
        value = value.real
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        value = int(value)
    return const(value)


def names_in(value: Value) -> list[str] | None:
    """The texts that `value` can be, if they are all known."""
    texts = [atom.value for atom in value.atoms if isinstance(atom, Const) and isinstance(atom.value, str)]
    return texts if len(texts) == len(value.atoms) and not value.taint else None


def is_slice(atom: Atom) -> bool:
    """A slice with known bounds is held as the tuple of them."""
    return atom is SLICE or (isinstance(atom, Const) and isinstance(atom.value, tuple))
