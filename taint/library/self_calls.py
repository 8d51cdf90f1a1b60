"""Which methods of the standard library's classes may call a member that a subclass has replaced."""

from __future__ import annotations

import functools
import sys
import types
from typing import NamedTuple

from . import real_code

_NATIVE_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
_NO_CALLS = frozenset("__new__ __init__ __del__ __getattribute__ __setattr__ __delattr__ __subclasshook__".split())
#: The native classes of `collections` go past a subclass in these.
_DIRECT = frozenset(
    """__getitem__ __setitem__ __delitem__ __contains__ __len__ __iter__ __reversed__ __sizeof__ __class_getitem__
    move_to_end clear append appendleft pop popleft popitem rotate insert remove reverse count index""".split()
)
_READING = frozenset("__iter__ __len__ __getitem__ __contains__ keys items".split())
_STORING = frozenset("update setdefault fromkeys copy __copy__ __or__ __ror__ __ior__ __missing__".split())
#: Any object may be asked for these, whatever its base defines.
_OF_ALL = ("__hash__", "__eq__")
#: After the object itself, these instructions run none of its code.
_KEEPING = (*real_code.ASKING, "LOAD_SUPER_ATTR", "STORE_", "DELETE_ATTR", "RETURN_VALUE", "IS_OP")


class _Uses(NamedTuple):
    #: What it asks of its object, or of an argument that may be another such.
    names: frozenset[str]
    #: It hands its object, or the other operand, to an operator or a function.
    hands_on: bool


def of_native(cls: type, method: str) -> frozenset[str]:
    """What a native method may call, as there is no code to tell."""
    if cls.__module__ == "builtins" or method in _NO_CALLS:
        return frozenset()
    if cls.__module__ == "collections":
        return frozenset() if method in _DIRECT else _READING | ({"__setitem__"} if method in _STORING else set())
    return frozenset((*dir(cls), "read", "readinto", "write")) - _NO_CALLS - {method}


@functools.cache
def callers(classes: tuple[type, ...], name: str) -> frozenset[str]:
    """The methods and properties of these classes that may lead to this member."""
    bases = list(dict.fromkeys(base for cls in classes for base in cls.__mro__[:-1]))
    uses = [(method, _uses(base, method)) for base in bases for method in vars(base)]
    if name == "__getattribute__":
        return frozenset(method for method, used in uses if used.names)

    def is_reached_by_handing_on(member: str) -> bool:
        if member.startswith("__"):
            return member not in _NO_CALLS and (member in _OF_ALL or any(member in vars(base) for base in bases))
        return any(member in _asked_of_others(base.__module__) for base in bases)

    found = [name]
    for callee in found:
        is_open = is_reached_by_handing_on(callee)
        found += {each for each, used in uses if callee in used.names or (is_open and used.hands_on)} - {*found}
    # A constructor hands its object on only to register it.
    names = {method: {name for each, used in uses if each == method for name in used.names} for method in found}
    return frozenset(found[1:]) - (_NO_CALLS - leading_to(name, names))


def leading_to(name: str, uses: dict[str, set[str]]) -> frozenset[str]:
    """The same for code that is known by the names in each method."""
    found = [name]
    for callee in found:
        found += [method for method, used in uses.items() if callee in used and method not in found]
    return frozenset(found[1:])


@functools.cache
def _uses(cls: type, method: str) -> _Uses:
    member = vars(cls)[method]
    if isinstance(member, _NATIVE_METHODS):
        return _Uses(of_native(cls, method), False)
    names, hands_on = set(), False
    for code in (each.__code__ for each in real_code.functions([member])):
        parameters = code.co_varnames[: code.co_argcount]
        for loaded, then in real_code.loads(code):
            is_asked = then.opname in real_code.ASKING
            names |= {then.argval} if is_asked and loaded[-1] in parameters else set()
            handed = loaded[:-1] if then.opname.startswith(_KEEPING) else loaded
            hands_on = hands_on or any(each in handed for each in (*parameters[:1], "other"))
    return _Uses(frozenset(names), hands_on and method not in _NO_CALLS)


@functools.cache
def _asked_of_others(module: str) -> frozenset[str]:
    """The attributes that the module's code reads from its parameters, other than `self`."""
    things = list(vars(sys.modules[module]).values()) if module in sys.modules else []
    own = [each for each in things if getattr(each, "__module__", "") == module]
    members = [member for each in own if isinstance(each, type) for member in vars(each).values()]
    return frozenset(
        then.argval
        for function in real_code.functions([*own, *members])
        for loaded, then in real_code.loads(function.__code__)
        if then.opname in real_code.ASKING and loaded[-1] in real_code.parameters(function.__code__)
    )
