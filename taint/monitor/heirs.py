"""The members of a class that are the program's, and that its bases in the standard library may call."""

from __future__ import annotations

import functools
import sys
import types
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from ..library import catalog
from . import callees

if TYPE_CHECKING:
    from .protected import Protected

#: Their methods go past a subclass, or call only the special methods that `effects.py` lists.
_PLAIN = ("builtins.", "abc.", "typing.")
#: They also call methods whose names they compute, or that only a subclass has.
_BY_NAME = ("urllib.", "reprlib.", "pickle.", "io.")
#: An object is made and dropped elsewhere.
_LIFETIME = ("__init__", "__new__", "__del__", "__init_subclass__")
#: Whatever code reads an attribute runs them.
_READING = ("__getattribute__", "__getattr__")
#: The library's objects that keep one of these, and call it.
_KEPT_BY = {
    "datetime.tzinfo": ("datetime.datetime", "datetime.time"),
    "io._IOBase": ("io.TextIOWrapper", "io.BufferedReader", "io.BufferedWriter", "io.BufferedRandom"),
}


def library_bases(cls: type) -> list[type]:
    named = ((each, callees.class_name(each)) for each in peek.mro(cls))
    return [each for each, name in named if callees.is_standard(name) and not name.startswith(_PLAIN)]


def function_in(member: Any) -> Any:
    """What a wrapper of the language's was made from."""
    if peek.is_a(member, (classmethod, staticmethod)):
        return peek.wrapped(member)
    return vars(property)["fget"].__get__(member) if peek.is_a(member, property) else member


def _is_generated(function: types.FunctionType) -> bool:
    """By `namedtuple`, or for a dataclass of the library's. Neither has a file."""
    is_of_a_tuple = str(dict.get(function.__globals__, "__name__")).startswith("namedtuple_")
    is_of_a_dataclass = function.__code__.co_qualname.startswith("__create_fn__.")
    return is_of_a_tuple or (is_of_a_dataclass and callees.is_standard_scope(function.__globals__))


@functools.cache
def _names_in(base: type) -> frozenset[str]:
    """Of the members of a library's class, and in its code."""
    functions = map(function_in, peek.namespace(base).values())
    codes = [each.__code__ for each in functions if type(each) is types.FunctionType]
    for code in codes:
        codes += [each for each in code.co_consts if type(each) is types.CodeType]
    inherited = (name for each in peek.mro(base) for name in peek.namespace(each))
    return frozenset((*inherited, *(name for code in codes for name in code.co_names)))


class _Known:
    def __init__(self, cls: type) -> None:
        self.cls = weakref.ref(cls)  # the program may drop it
        self.bases = library_bases(cls)
        self.overrides: tuple[str, ...] | None = None
        self.entries: dict[frozenset[str], list[Any]] = {}


class Heirs:
    """It holds until a class is made or changed."""

    def __init__(self, protected: Protected) -> None:
        self._protected = protected
        self._classes: dict[int, _Known] = {}
        self._patches: dict[str, list[Any]] = {}
        #: By the id of a class, its special methods that make no frame.
        self.frameless: dict[int, tuple[str, ...]] = {}

    def bases(self, cls: type) -> list[type]:
        return self._known(cls).bases

    def _known(self, cls: type) -> _Known:
        known = self._classes.get(id(cls))
        if known is None or known.cls() is not cls:
            known = self._classes[id(cls)] = _Known(cls)
        return known

    def overrides(self, cls: type) -> tuple[str, ...]:
        """Also those that the program has put into a class of the library."""
        if (known := self._known(cls)).overrides is None:
            known.overrides = tuple(dict.fromkeys(self._find(cls))) if known.bases else ()
        return known.overrides

    def _find(self, cls: type) -> Iterator[str]:
        for each in (each for each in peek.mro(cls) if not peek.is_native_class(each)):
            is_own = not callees.is_standard(callees.class_name(each))
            for name, member in list(peek.namespace(each).items()):
                if type(name) is str and name not in _LIFETIME and self.is_code(member, is_own=is_own):
                    yield from [name] * (name in _READING or self.is_known_to(cls, name))

    def is_code(self, member: Any, *, is_own: bool = False) -> bool:
        """Of the program's. In its own class that goes for whatever can be called or computes."""
        function = function_in(member)
        if type(function) is types.MethodType:
            function = function.__func__
        if type(function) is types.FunctionType and not is_own:
            return self._protected.is_programs(function.__code__.co_filename) and not _is_generated(function)
        if peek.is_a(function, type):
            return not callees.is_standard(callees.class_name(function))
        if is_own and type(function) is types.FunctionType:  # `enum` and `namedtuple` put theirs into the class
            return "<locals>" in function.__code__.co_qualname or not callees.is_standard_scope(function.__globals__)
        is_cached = type(function) is callees.CACHED
        if is_cached or peek.is_exactly(function, (functools.partial, functools.partialmethod)):
            return is_own or self.is_code(peek.stored(function, "__wrapped__") if is_cached else function.func)
        hooks = (peek.class_attribute(type(function), name) for name in ("__call__", "__get__"))
        return any(type(each) is types.FunctionType and (is_own or self.is_code(each)) for each in hooks)

    def is_known_to(self, cls: type, name: str) -> bool:
        """The library's part of the class has a member of that name, or asks for one."""
        is_open = any(callees.class_name(each).startswith(_BY_NAME) for each in self.bases(cls))
        return is_open or self.is_asked_by(cls, name)

    def is_asked_by(self, cls: type, name: str) -> bool:
        return any(name in _names_in(each) for each in self.bases(cls))

    def methods(self, cls: type) -> list[str]:
        """The public ones that are the program's."""
        names = (name for each in peek.mro(cls)[:-1] for name in peek.namespace(each) if type(name) is str)
        public = (name for name in dict.fromkeys(names) if not name.startswith("_"))
        return [name for name in public if self.is_code(peek.class_attribute(cls, name))]

    def put_into(self, package: str) -> list[Any]:
        """The program's code in the variables and the classes of a standard package."""
        if package not in self._patches:
            names = (name for name in list(sys.modules) if catalog.canonical(name).partition(".")[0] == package)
            things = [each for name in names for each in (peek.own_dict(sys.modules.get(name)) or {}).values()]
            classes = (each for each in things if peek.is_a(each, type) and not peek.is_native_class(each))
            own = (each for each in classes if callees.class_name(each).startswith(f"{package}."))
            things += [member for each in own for member in peek.namespace(each).values()]
            self._patches[package] = [
                each for each in map(function_in, things) if callable(each) and self.is_code(each)
            ]
        return self._patches[package]

    def entries(self, cls: type, names: frozenset[str]) -> list[Any]:
        """Those of these members that are the library's. Any of them may lead to an override."""
        if names not in (known := self._known(cls)).entries:
            spaces = map(peek.namespace, known.bases)
            found = (each[name] for each in spaces for name in sorted(names) if name in each)
            known.entries[names] = [each for each in found if peek.is_exactly(each, peek.METHODS)]
        return known.entries[names]

    def keepers(self, cls: type) -> list[type]:
        """The library's classes whose methods call those of its instances."""
        names = (each for base in self.bases(cls) for each in _KEPT_BY.get(callees.class_name(base), ()))
        return [each for each in map(self._protected.resolve, names) if peek.is_a(each, type)]
