"""What a member of a class gives when it is read, for objects and members that healed state could have picked."""

from __future__ import annotations

import operator
import types
from typing import Any

from ..bytecode import peek
from . import atoms, callees
from .atoms import Closure, Fresh, Method
from .others import Others

#: Their instances read attributes by name.
GETTERS = (operator.attrgetter, operator.methodcaller)
#: They lead from a class to its bases.
ANCESTRY = ("__mro__", "__bases__", "__base__")
OTHER_ERRORS = ("__context__", "__cause__")
_OF_SUPER = ("__self__", "__self_class__", "__thisclass__", "__class__")


def class_of(atom: Any) -> type | None:
    return atom.cls if type(atom) is Fresh else type(atom) if atoms.is_live(atom) else None


def may_be_called(atom: Any) -> bool:
    return callable(atom) or not atoms.is_live(atom)


def behind_super(thing: Any, name: str) -> tuple[Any, Any] | None:
    """The arguments of a live `super`, if this is an attribute that it inherits."""
    return (thing.__thisclass__, thing.__self__) if peek.is_exactly(thing, (super,)) and name not in _OF_SUPER else None


def searched(after: Any, receiver: Any) -> type | None:
    """The class whose bases `super(after, receiver)` searches. A class is an instance to its metaclass's methods."""
    is_heir = peek.is_a(receiver, type) and any(each is after for each in peek.mro(receiver))
    return receiver if is_heir else class_of(receiver)


def inherited_after(other: Any, place: tuple[Others, str]) -> list[Any]:
    """What `super` would find with this class. `place` is the class that it searches, and the name."""
    classes, name = place
    heirs = (cls for cls in classes() if any(each is other for each in peek.mro(cls)))
    return [peek.class_attribute(cls, name, other) for cls in heirs]


def named_by(getter: Any) -> list[str]:
    """The attributes that a live one of `GETTERS` reads. Those of an `attrgetter` may have dots."""
    maker, spelled = getter.__reduce__()[:2]
    return list(getattr(maker, "args", None) or spelled[: None if type(getter) is operator.attrgetter else 1])


def read(thing: Any, name: str) -> list[Any]:
    """What the attribute may be, as far as that takes no code of the program's."""
    if type(thing) is Fresh:
        member = peek.class_attribute(thing.cls, name) if thing.cls else peek.ABSENT
        own = [] if type(member) is types.FunctionType else atoms.part_of(thing, name)
        return own if member is peek.ABSENT else [*own, _bound(member, thing)]
    found = peek.stored(thing, name)
    if peek.is_a(thing, type) and found is peek.class_attribute(thing, name):
        return [_bound(found, None, thing)]
    return [_bound(found, thing) if found is peek.class_attribute(type(thing), name) else found]


def hands_on(thing: Any, name: str) -> bool:
    """It is a bound method, and this is an attribute of its function."""
    return type(thing) is types.MethodType and peek.class_attribute(types.MethodType, name) is peek.ABSENT


def computed_natively(thing: Any) -> list[Any]:
    """What an attribute may be that native code works out from the object's parts."""
    if peek.is_a(thing, (type, types.ModuleType, types.FrameType, types.FunctionType, *peek.SUSPENDED)):
        return []
    return [each for each in peek.referents(thing) if each is not type(thing) and not peek.is_scalar(each)]


def _bound(member: Any, instance: Any, cls: type | None = None) -> Any:
    """`cls` is given if the member is read from the class itself."""
    if peek.is_a(member, staticmethod):
        return peek.wrapped(member)
    if peek.is_a(member, classmethod) and callable(function := peek.wrapped(member)):
        return types.MethodType(function, class_of(instance) if cls is None else cls)
    is_function = peek.is_exactly(member, (*peek.METHODS, callees.CACHED, Closure))
    if cls is not None or not is_function:
        return member
    if not atoms.is_live(instance) or not atoms.is_live(member):
        return Method(member, instance)
    if peek.is_exactly(member, (types.FunctionType, callees.CACHED)):
        return types.MethodType(member, instance)
    if not peek.is_a(instance, member.__objclass__):
        return member
    return member.__get__(instance, type(instance))  # without the class, some native methods crash Python 3.12


def hidden(thing: Any, name: str) -> list[Any]:
    """The members that would show if it lacked an attribute of its own under this name."""
    is_class = peek.is_a(thing, type)
    cls = thing if is_class else class_of(thing)
    found = peek.class_members(cls, name, start=is_class) if cls else []
    return found if is_class else [_bound(each, thing) for each in found]


#: The interpreter reads these from a class without an instruction, such as for an error's message.
_SHOWN_NATIVELY = ("__bases__", "__name__")


def changes_behaviour(thing: Any, name: str, values: list[Any]) -> bool:
    """Storing one of these would change which special methods run, and no instruction reads those by name."""
    if not (name.startswith("__") and name.endswith("__")) or not atoms.is_live(thing):
        return False
    if name == "__class__":
        return True
    if type(thing) is types.FunctionType:  # its generators and coroutines take its name
        return name in ("__name__", "__qualname__") and bool(thing.__code__.co_flags & peek.SUSPENDS)
    return peek.is_a(thing, type) and (
        name in _SHOWN_NATIVELY or any(map(_is_code, (*values, peek.stored(thing, name))))
    )


def _is_code(member: Any) -> bool:
    if not atoms.is_live(member):
        return peek.is_exactly(member, (Closure, Method, Fresh))
    is_described = type(peek.class_attribute(type(member), "__get__")) is types.FunctionType
    return is_described or peek.is_a(member, classmethod) or (callable(member) and not peek.is_a(member, type))


def in_place_of(other: Any, place: tuple[Others, str]) -> list[Any]:
    """What the attribute would give if the owner's class had this instead. `place` is the owner and the name."""
    owners, name = place
    candidates = with_inherited([other], name)
    return [
        *candidates,
        *(each for cls in _classes(other) for each in read(cls, name)),
        *(_bound(each, *reader(owner)) for owner in owners() for each in candidates),
    ]


def with_inherited(others: list[Any], name: str) -> list[Any]:
    """A class among them may have been meant for `__class__` or `__bases__`, and bring a member along."""
    inherited = (peek.class_attribute(cls, name) for each in others for cls in _classes(each))
    return [*others, *(each for each in inherited if each is not peek.ABSENT)]


def _classes(other: Any) -> list[type]:
    parts = other if type(other) is tuple else [other]
    if type(other) is Fresh and other.cls is None:
        parts = atoms.union([other.held, *other.fields.values()])
    return [each for each in parts if peek.is_a(each, type)]


def reader(owner: Any) -> tuple[Any, type | None]:
    return (None, owner) if peek.is_a(owner, type) else (owner, None)
