"""The code that the making of a class would have run, had healed state picked other members, bases or metaclasses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import callees, ghost, hooks, specials
from .callees import Argument
from .labels import Label, first
from .marks import Marks
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_MAKING = ("__prepare__", "__new__", "__init__")


def could_run(monitor: Monitor, shadow: Shadow, made: type, given: list[Argument]) -> None:
    """`given` are its bases and keywords."""
    own = peek.class_dict(made)
    placed = [(member, monitor.marks.placed(own, name)) for name, member in list(own.items())]
    for picked, hooks_of in ((placed, _of_a_member), (given, _of_a_parent)):
        for value, label in picked:
            if label and (found := [hook for each in label.alternatives(value) for hook in hooks_of(each)]):
                arguments = [made, *(each for each, _ in given), *hooks.alternatives(given)]
                ghost.go_on(monitor, shadow, label, [], found, arguments=arguments)


def picking_a_wrapped(heap: Marks, namespaces: list[Any]) -> Label | None:
    """The frames of a wrapped `__set_name__` do not show which member they run for."""
    members = ((space, *each) for space in namespaces if peek.is_a(space, dict) for each in list(dict.items(space)))
    return first(
        heap.key(space, name)
        for space, name, member in members
        if peek.is_wrapped(peek.class_attribute(type(member), "__set_name__"))
    )


def _of_a_member(member: Any) -> list[Any]:
    return specials.of(member, "__set_name__")


def _of_a_parent(parent: Any) -> list[Any]:
    """A base, or a metaclass. The class that has been made stands for the one that the latter would have."""
    if not peek.is_a(parent, type):
        return []
    metaclass = parent if type.__subclasscheck__(type, parent) else type(parent)
    bases = (each for each in peek.mro(metaclass) if not callees.is_standard(callees.class_name(each)))
    names = dict.fromkeys(name for each in bases for name in _MAKING if name in peek.namespace(each))
    making = [hook for name in names for hook in specials.of_class(metaclass, name)]
    return [*specials.of_class(parent, "__init_subclass__"), *making]
