"""Members of the program's that a library's base class calls, where its model does not."""

from __future__ import annotations

import ast
import functools
from typing import TYPE_CHECKING

from ..ir import nodes as ir
from ..library import catalog, self_calls
from ..source import stdlib
from . import classes, handed, reading, untracked
from .heap import Class, Function, Obj
from .run import Run
from .values import MISSING, Bound, Native, Unknown, Value, unknown

if TYPE_CHECKING:
    from .values import Atom

#: Their stand-ins use the operators that the real classes do, which the tests hold them to.
_FAITHFUL = ("collections.", "contextlib.", "enum.", "typing.")
_BYTES = frozenset(("builtins.bytes", "builtins.bytearray"))
_NOT_OVERRIDES = ("__new__", "__init__", "__del__", "__init_subclass__")


def cover(run: Run, cls: Class) -> None:
    """What would call one of its members unseen becomes unread code."""
    run.has_conversions = run.has_conversions or not cls.slots.keys().isdisjoint(handed.CONVERSIONS)
    names = (getattr(base, "name", "") for base in cls.mro)
    if "__release_buffer__" in cls.slots or ("__buffer__" in cls.slots and not _BYTES.isdisjoint(names)):
        cls.mro = (*cls.mro[:-1], unknown("native code takes the bytes through the class's own methods"), cls.mro[-1])
    if not (bases := _library_bases(cls)):
        return
    library = {base.name for base in bases}
    own = [each for each in cls.mro if isinstance(each, Class) and each.name not in library]
    members = ((key, run.heap.get(each, key)) for each in own for key in list(each.slots) if isinstance(key, str))
    for name in dict.fromkeys(key for key, value in members if key not in _NOT_OVERRIDES and _is_code(value)):
        cause = unknown(f"the model of `{bases[0].name}` does not call `{name}`")
        if unseen := _calling_unseen(run, bases, name):
            _hide(run, cls, bases[0], sorted(unseen), cause)
        if _is_beyond_the_models(bases, name):
            cls.mro = (*cls.mro[:-1], cause, cls.mro[-1])


def replaced_in(run: Run, owner: Obj, name: str | None, value: Value) -> str:
    """The library's class whose model would not call what is stored here, on an object or a finished class. Else ''."""
    cls = owner if isinstance(owner, Class) else owner.cls
    bases = _library_bases(cls) if isinstance(cls, Class) and name and not run.frame.standin and _is_code(value) else []
    is_method = any(_is_for_code(getattr(each, name or "", False)) for each in _real(bases))
    unseen = _calling_unseen(run, bases, name or "") if is_method else ()
    # The other methods that a stand-in lacks are unread code already.
    has_model = (
        isinstance(base, Native) or each in base.slots or each[:2] == "__" for base in bases for each in unseen
    )
    return bases[0].name if any(has_model) else ""


def note_base(run: Run, name: str) -> None:
    """A class derives from this one, which has no model."""
    if name == "datetime.tzinfo":
        untracked.lose_track(run, "a date may call the program's time zone")


def _is_for_code(member: object) -> bool:
    return member is None or callable(member)


def _is_code(value: Value) -> bool:
    def is_code(atom: Atom) -> bool:
        if isinstance(atom, Obj):
            return atom.kind == "instance" or isinstance(atom, Function | Class)
        return isinstance(atom, Bound | Unknown) or (isinstance(atom, Native) and not classes.is_class(atom))

    return any(map(is_code, value.atoms))


def _library_bases(cls: Class) -> list[Class | Native]:
    def is_modelled(base: Class | Native) -> bool:
        is_plain = base.name.startswith("builtins.") or catalog.is_inert(base.name)
        return base.standin if isinstance(base, Class) else not is_plain

    return [base for base in cls.mro if isinstance(base, Class | Native) and is_modelled(base)]


def _real(bases: list[Class | Native]) -> tuple[type, ...]:
    found = (stdlib.lookup(name) for base in bases for name in catalog.stood_in_for(base.name))
    return tuple(dict.fromkeys(each for each in found if isinstance(each, type)))


def _is_beyond_the_models(bases: list[Class | Native], name: str) -> bool:
    """The real class has a method of this name, and a model with methods of its own has none."""
    standins = [base for base in bases if isinstance(base, Class) and not base.name.startswith(_FAITHFUL)]
    is_method = not name.startswith("__") and any(callable(getattr(each, name, None)) for each in _real([*standins]))
    return is_method and not any(name in base.slots for base in standins)


def _calling_unseen(run: Run, bases: list[Class | Native], name: str) -> frozenset[str]:
    standins = [base for base in bases if isinstance(base, Class)]
    uses = _in_standins(run, standins)
    seen = self_calls.leading_to(name, uses) | reading.asked_along_with(name)
    if name != "__getattribute__" and all(base.name.startswith(_FAITHFUL) for base in bases):
        seen |= uses.keys() if name.startswith("__") else set()
    return self_calls.callers(_real(bases), name) - seen


def _hide(run: Run, cls: Class, base: Class | Native, methods: list[str], cause: Unknown) -> None:
    """Unread code comes before these methods of the base, as if a mixin had it."""
    mixin = run.allocate(("unseen", cause), lambda: Class("class", name=base.name))
    mixin.mro = (mixin, cls.mro[-1])
    for method in methods:
        run.initialise(mixin, method, Value((cause, MISSING)))
    if mixin not in cls.mro:
        at = cls.mro.index(base)
        cls.mro = (*cls.mro[:at], mixin, *cls.mro[at:])


@functools.lru_cache(maxsize=1024)
def _asked_in(method: ir.Code) -> frozenset[str]:
    """The attributes that it reads from its own object."""
    receivers = (*method.parameters.positional[:1], method.qualname.partition(".")[0])
    classes = (each for each in method.file.tree.body if isinstance(each, ast.ClassDef))
    bodies = (
        node for each in classes for node in each.body if f"{each.name}.{getattr(node, 'name', '')}" == method.qualname
    )
    reads = (node for each in bodies for node in ast.walk(each) if isinstance(node, ast.Attribute))
    return frozenset(
        each.attr for each in reads if isinstance(each.ctx, ast.Load) and getattr(each.value, "id", "") in receivers
    )


def _in_standins(run: Run, bases: list[Class]) -> dict[str, set[str]]:
    return {
        name: {
            used
            for each in run.heap.get(base, name).atoms
            if isinstance(each, Function)
            for used in _asked_in(each.code)
        }
        for base in reversed(bases)
        for name in list(base.slots)
        if isinstance(name, str)
    }
