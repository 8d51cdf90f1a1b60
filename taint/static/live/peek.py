"""Looking at a live object without running any of the program's code: no property, `__eq__` or `__getattr__`."""

from __future__ import annotations

import collections
import enum
import types
from typing import Any

#: The descriptor behind a field of a named tuple.
TUPLE_FIELD = type(vars(collections.namedtuple("Probe", "field"))["field"])
namespace = type.__dict__["__dict__"].__get__
mro = type.__dict__["__mro__"].__get__


def is_exactly(thing: object, classes: tuple[type, ...]) -> bool:
    """`type(thing) in classes` would ask the metaclass for equality."""
    return any(type(thing) is each for each in classes)


def is_a(thing: object, cls: type | tuple[type, ...]) -> bool:
    """`isinstance`, without asking the object for its `__class__`."""
    return any(base is each for base in mro(type(thing)) for each in (cls if isinstance(cls, tuple) else (cls,)))


def type_slot(cls: type, name: str) -> Any:
    """An attribute that `type` itself keeps, whatever the metaclass does."""
    return type.__dict__[name].__get__(cls)


def class_name(cls: type) -> str:
    module = type_slot(cls, "__module__")
    return f"{module if type(module) is str else '?'}.{type_slot(cls, '__qualname__')}"


def is_named_tuple(cls: type) -> bool:
    return any(base is tuple for base in mro(cls)) and any("_field_defaults" in namespace(base) for base in mro(cls))


def attributes_of(thing: object) -> dict[Any, Any]:
    """The instance's own attributes, read through the interpreter's descriptors alone."""
    found: dict[Any, Any] = {}
    for cls in reversed(mro(type(thing))):
        for name, member in namespace(cls).items():
            plain = is_exactly(member, (types.MemberDescriptorType, TUPLE_FIELD))
            if plain or (type(member) is types.GetSetDescriptorType and name in ("__dict__", "args")):
                try:
                    content = member.__get__(thing)
                except AttributeError:
                    continue
                found.update(content if name == "__dict__" else {name: content})
    if is_a(thing, enum.Enum):
        found.update(name=found.get("_name_"), value=found.get("_value_"))
    return found
