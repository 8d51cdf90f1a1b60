"""The code that the making of a class would have run, had healed state picked other members, bases or metaclasses."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import callees, ghost, hooks, members
from .atoms import Method
from .callees import Argument
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor


def could_run(monitor: Monitor, shadow: Shadow, made: type, given: list[Argument]) -> None:
    """`given` are its bases and keywords."""
    own = peek.class_dict(made)
    placed = [(member, monitor.marks.placed(own, name)) for name, member in list(own.items())]
    for picked, hooks_of in ((placed, _of_a_member), (given, _of_a_parent)):
        for value, label in picked:
            if label and (found := [hook for each in label.alternatives(value) for hook in hooks_of(each)]):
                arguments = [made, *(each for each, _ in given), *hooks.alternatives(given)]
                ghost.go_on(monitor, shadow, label, [], found, arguments=arguments)


def _of_a_member(member: Any) -> list[Method]:
    hook = peek.class_attribute(members.class_of(member) or object, "__set_name__")
    return [Method(hook, member)] if type(hook) is types.FunctionType else []


def _of_a_parent(parent: Any) -> list[Any]:
    """A base, or a metaclass. The class that has been made stands for the one that the latter would have."""
    if not peek.is_a(parent, type):
        return []
    metaclass = parent if type.__subclasscheck__(type, parent) else type(parent)
    found = (peek.class_attribute(metaclass, name) for name in ("__prepare__", "__new__", "__init__"))
    functions = (peek.wrapped(each) if peek.is_a(each, (classmethod, staticmethod)) else each for each in found)
    making = [each for each in functions if type(each) is types.FunctionType and _is_programs(each)]
    return [*members.class_hook(parent, "__init_subclass__"), *making]


def _is_programs(function: types.FunctionType) -> bool:
    return not callees.is_standard_scope(function.__globals__)
