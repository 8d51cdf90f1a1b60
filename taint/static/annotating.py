"""Annotations. The code in them is followed, but what they evaluate to is not kept."""

from __future__ import annotations

from . import unread
from .heap import Class, Module, Obj
from .run import Run
from .values import DATA, FALSE, NONE, Value, unknown

#: Reading one of these from a type alias or a type variable evaluates code that was put off.
LAZY_ATTRIBUTES = frozenset(
    """__value__ __bound__ __constraints__ __default__ evaluate_value evaluate_bound evaluate_constraints
    evaluate_default""".split()
)
_CAUSE = "annotations are not kept"


def are_followed(run: Run, acts: Value) -> Value:
    """Before the heal, the plain annotations of an installed package are its own housekeeping."""
    if run.frame.standin:
        return FALSE
    if acts.constants() == [True]:
        run.annotations_act = True
        return DATA
    return DATA if run.logging or run.frame.module.is_own else FALSE


def has_own_attributes(run: Run, *subjects: Value) -> Value:
    own = _own_objects(subjects)
    run.annotations_act |= not all(isinstance(atom, Module | Class) for atom in own)
    return DATA if own else FALSE


def has_own_operators(run: Run, *subjects: Value) -> Value:
    """A module stands for the class that is taken from it."""
    own = _own_objects(subjects)
    hooked = [atom for atom in own if not isinstance(atom, Class) or _has_hooks(run, atom)]
    run.annotations_act |= bool(hooked)
    return DATA if hooked else FALSE


def _own_objects(subjects: tuple[Value, ...]) -> list[Obj]:
    return [atom for value in subjects for atom in value.atoms if isinstance(atom, Obj) and not unread.is_library(atom)]


def _has_hooks(run: Run, cls: Class) -> bool:
    bases = [each for each in cls.mro if isinstance(each, Class) and not each.standin]
    return isinstance(cls.cls, Class) or any("__class_getitem__" in run.heap.slots(each) for each in bases)


def evaluated(run: Run, value: Value) -> Value:
    """`dataclass` and `singledispatch` act on an annotation, and their models do not see it."""
    if value.taint:
        unread.refuse(run, unknown(_CAUSE), "a healed annotation", value.taint)
    return NONE


def read(run: Run) -> Value:
    """From Python 3.14, the first read of annotations is what runs them."""
    if run.annotations_act:
        unread.operate(run, unknown(_CAUSE), [], "the code in an annotation", is_call=True)
    return unread.unfollowed(run, _CAUSE)
