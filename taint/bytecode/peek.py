"""Looking at a live object without running any of the program's code: no property, `__eq__` or `__getattr__`."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import enum
import gc
import inspect
import itertools
import sys
import threading
import types
import weakref
from typing import Any

from . import lending

#: The descriptor behind a field of a named tuple.
TUPLE_FIELD = type(vars(collections.namedtuple("Probe", "field"))["field"])
NATIVE_FIELDS = (types.GetSetDescriptorType, types.MemberDescriptorType)
namespace = type.__dict__["__dict__"].__get__
_mro = type.__dict__["__mro__"].__get__
_flags = type.__dict__["__flags__"].__get__
_is_subclass = type.__subclasscheck__
_NO_CONSTRUCTOR, _IMMUTABLE_TYPE, _HEAP_TYPE, _COLLECTED = 1 << 7, 1 << 8, 1 << 9, 1 << 14
SCALARS = (str, int, float, bool, bytes, complex, type(None), range, type(...))
_SCALARS = frozenset(SCALARS)
SUSPENDED = (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_PLAIN_FIELDS = (BaseException, types.FunctionType, types.CellType, memoryview)
_ANCESTRY = ("__mro__", "__bases__")
_NATIVE_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
METHODS = (types.FunctionType, *_NATIVE_METHODS)
_UNWRAPPED = (*METHODS, *NATIVE_FIELDS, types.ClassMethodDescriptorType)
#: No such attribute, key or variable.
ABSENT: Any = type("Absent", (), {})()


def is_scalar(thing: object) -> bool:
    return type(type(thing)) is type and type(thing) in _SCALARS


def mro(cls: type) -> tuple[type, ...]:
    """Some native classes are finished only when they are first asked, and a metaclass may still be working it out."""
    return _mro(cls) or cls.__mro__ or (cls,)


def is_exactly(thing: object, classes: tuple[type, ...]) -> bool:
    """`type(thing) in classes` would ask the metaclass for equality."""
    cls = type(thing)
    return cls in classes if type(cls) is type else id(cls) in map(id, classes)


def is_a(thing: object, cls: type | tuple[type, ...]) -> bool:
    """`isinstance`, without asking the object for its `__class__`. No class in a tuple may be an abstract one."""
    if type(cls) is type or type(cls) is tuple:
        return issubclass(type(thing), cls)
    return _is_subclass(cls, type(thing))  # type: ignore[arg-type]


def is_builtin(thing: object) -> bool:
    """A native function or bound method. Those that are told their defining class have a type of their own."""
    return is_a(thing, types.BuiltinFunctionType)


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


def is_native_class(cls: type) -> bool:
    flags: int = _flags(cls)
    if flags & (_IMMUTABLE_TYPE | _NO_CONSTRUCTOR) or not flags & _HEAP_TYPE:
        return True
    new = namespace(cls).get("__new__")  # an extension's class may be mutable
    return type(new) is types.BuiltinFunctionType and new.__self__ is cls


def shows_its_parts(cls: type) -> bool:
    return bool(_flags(cls) & _COLLECTED)


def native_base(cls: type) -> type:
    """`object` for a class that is all Python."""
    base: type = next(filter(is_native_class, mro(cls)))
    return base


def classes_after(cls: type, after: type | None) -> tuple[type, ...]:
    """Those that `super` searches. All of them, if `after` is not among them."""
    classes = mro(cls)
    return classes[next((index + 1 for index, each in enumerate(classes) if each is after), 0) :]


def class_attribute(cls: type, name: str, after: type | None = None) -> Any:
    for each in mro(cls) if after is None else classes_after(cls, after):
        if name in (members := namespace(each)):
            return members[name]
    return ABSENT


def class_members(cls: type, name: str, start: int = 0) -> list[Any]:
    """What the class and its bases have under this name, as it is stored."""
    return [namespace(each)[name] for each in mro(cls)[start:] if name in namespace(each)]


def class_dict(cls: type) -> dict[str, Any]:
    """The dictionary behind the class's read-only view."""
    found: dict[str, Any] = gc.get_referents(namespace(cls))[0]
    return found


def own_dict(thing: object) -> dict[Any, Any] | None:
    """Where the attributes of an instance, a module or a class are."""
    if is_a(thing, type):
        return class_dict(thing)  # type: ignore[arg-type]
    if is_a(thing, threading.local):
        with contextlib.suppress(Exception):
            return threading.local.__getattribute__(thing, "__dict__")  # type: ignore[no-any-return, arg-type]
    for cls in mro(type(thing)):
        getter = namespace(cls).get("__dict__")
        if type(getter) is types.GetSetDescriptorType or type(getter) is types.MemberDescriptorType:
            found = getter.__get__(thing)
            return found if is_a(found, dict) else None
    return None


def stored(thing: object, name: str) -> Any:
    """What is stored under the name, in the object or its class. Nothing is bound or computed."""
    found = class_attribute(type(thing), name)
    if type(found) is types.MemberDescriptorType or type(found) is TUPLE_FIELD:
        try:
            return found.__get__(thing)
        except (AttributeError, TypeError):  # it is empty, or is another class's
            return ABSENT
    own = class_attribute(thing, name) if is_a(thing, type) else dict.get(own_dict(thing) or {}, name, ABSENT)  # type: ignore[arg-type]
    return found if own is ABSENT else own


def native_field(thing: object, name: str) -> Any:
    """An attribute that native code computes, where that is known to run nothing. Otherwise `ABSENT`."""
    getter = class_attribute(type(thing), name)
    is_plain = name in _ANCESTRY if is_a(thing, type) else is_a(thing, _PLAIN_FIELDS) and name != "__annotations__"
    if type(getter) is types.GetSetDescriptorType and is_plain:
        with contextlib.suppress(ValueError):  # an empty cell, or a released view
            return getter.__get__(thing)
    return ABSENT


def referents(thing: object) -> list[Any]:
    """What it holds. A native iterator may keep a tuple with empty places, and reading those crashes the process."""
    found = gc.get_referents(thing)
    if type(thing) is list or type(thing) is dict or type(thing) is tuple:
        return found
    if is_a(thing, weakref.ref) or is_exactly(thing, weakref.ProxyTypes):
        return [*found, weak_target(thing)]
    if (name := class_name(base := native_base(type(thing)))) == "xml.etree.ElementTree.TreeBuilder":
        return [gc.get_referents(each) if type(each) is list else each for each in found]  # its stack has gaps too
    found += [*lending.lenders(thing, base, name), *lending.objects_in_an_array(thing, base, name)]
    if class_attribute(type(thing), "__next__") is ABSENT:
        return found
    empties_later = is_a(thing, itertools.zip_longest)
    return [_without_gaps(each, copies=empties_later) if type(each) is tuple else each for each in found]


def lenders(thing: object) -> list[Any]:
    """The objects whose memory it shows, also through others."""
    found = [thing]
    for each in found:
        found += lending.lenders(each, base := native_base(type(each)), class_name(base))
    return found[1:]


def _without_gaps(kept: tuple[Any, ...], *, copies: bool) -> tuple[Any, ...]:
    present = gc.get_referents(kept)
    return tuple(present[::-1]) if copies or len(present) < len(kept) else kept


def members(collection: Any, base: Any) -> list[Any]:
    """Runs no method of a subclass. A list or tuple of native code's own may have empty places, which are left out."""
    if type(collection) is list or type(collection) is tuple:
        return gc.get_referents(collection)[::-1]
    return list(dict.values(collection) if base is dict else base.__iter__(collection))


def weak_target(reference: Any) -> Any:
    """Of a weak reference or proxy; None once it is gone. A proxy has no way to ask, but the same first field."""
    if is_a(reference, weakref.ref):
        return weakref.ref.__call__(reference)
    return ctypes.py_object.from_address(id(reference) + object.__basicsize__).value


def behind_proxy(thing: Any) -> Any:
    return weak_target(thing) if type(thing) is weakref.ProxyType or type(thing) is weakref.CallableProxyType else thing


def borrowed(cls: type, name: str) -> Any:
    """Native code that the class has under another name, as in `__getattr__ = dict.get`. Otherwise None."""
    member = class_attribute(cls, name)
    return member if is_exactly(member, _NATIVE_METHODS) and member.__name__ != name else None


def is_wrapped(member: Any) -> bool:
    """It can stand for a special method, but is neither a function nor the interpreter's own."""
    if member is ABSENT or is_scalar(member) or is_exactly(member, _UNWRAPPED):
        return False
    return callable(member) or class_attribute(type(member), "__get__") is not ABSENT


def is_code(member: Any) -> bool:
    """As a special method, it may run Python code."""
    return type(member) is types.FunctionType or is_wrapped(member)


def wrapped(member: Any) -> Any:
    """What a `classmethod` or a `staticmethod` was made from."""
    return vars(classmethod if is_a(member, classmethod) else staticmethod)["__func__"].__get__(member)


def chained(member: Any) -> Any:
    """The property or other descriptor that a `classmethod` asks in its turn, before Python 3.13. Otherwise None."""
    inner = wrapped(member) if sys.version_info < (3, 13) and is_a(member, classmethod) else None
    return (
        inner if is_a(inner, property) or type(class_attribute(type(inner), "__get__")) is types.FunctionType else None
    )


def is_running(generator: Any) -> bool:
    return any(getattr(generator, name, False) for name in ("gi_running", "cr_running", "ag_running"))


def frame_of(generator: Any) -> types.FrameType | None:
    """Of a generator or coroutine that has not ended."""
    for kind, name in zip(SUSPENDED, ("gi_frame", "cr_frame", "ag_frame"), strict=True):
        if type(generator) is kind:
            frame: types.FrameType | None = getattr(generator, name)
            return frame
    return None


def cell_content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT
