"""Members of a class that take an attribute over from its objects, or that may refuse it."""

from __future__ import annotations

import contextlib
import types
from typing import Any

from ..bytecode import peek
from .fresh import Fresh

_ONLY_BINDING = (types.FunctionType, classmethod, staticmethod, types.MethodType)
SETTING = ("__set__", "__delete__")


def is_descriptor(member: Any) -> bool:
    if type(member) is Fresh and member.cls is None:  # skipped code may have made a property
        return not member.is_display
    if peek.chained(member) is not None:
        return True
    cls = member.cls if type(member) is Fresh else type(member)
    hooks = () if cls is None or any(cls is each for each in _ONLY_BINDING) else ("__get__", *SETTING)
    return any(peek.class_attribute(cls or object, name) is not peek.ABSENT for name in hooks)


def kept_by(thing: object, name: str, members: list[Any]) -> list[Any]:
    """What the object itself would give for the attribute, under any of these members."""
    found = [dict.get(peek.own_dict(thing) or {}, name, peek.ABSENT)]
    for member in (each for each in members if peek.is_exactly(each, (types.MemberDescriptorType, peek.TUPLE_FIELD))):
        with contextlib.suppress(AttributeError, TypeError, IndexError):  # it is empty, or is another class's
            found.append(member.__get__(thing))
    return [each for each in found if each is not peek.ABSENT]


def slot_name(thing: object, name: str) -> str:
    """A class may have the same slot under another name too."""
    member = peek.class_attribute(type(thing), name)
    return member.__name__ if type(member) is types.MemberDescriptorType else name


def field_name(thing: object, name: str) -> str:
    """Likewise a computed field, such as `__class__`."""
    if type(member := peek.class_attribute(type(thing), name)) is not types.GetSetDescriptorType:
        return name
    return member.__name__ if peek.class_attribute(type(thing), member.__name__) is member else name
