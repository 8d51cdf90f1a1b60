"""What a call really runs, and with which arguments."""

from __future__ import annotations

import contextvars
import functools
import inspect
import operator
import sys
import types
import weakref
from typing import Any

from ..bytecode import peek
from ..library import catalog
from .labels import Label, any_of, first
from .marks import Marks
from .others import Known, derived

Argument = tuple[Any, Label | None]
CACHED = type(functools.cache(len))
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
_BOUND = (types.BuiltinFunctionType, types.MethodWrapperType)
_PLAIN_BASES = ("builtins.", "abc.", "typing.", "collections.", "enum.")
#: A test case leads to its whole runner, and gives none of that out.
_STATELESS_BASES = ("builtins.", "abc.", "typing.", "collections.abc.", "unittest.")
_MAX_WRAPPERS = 20
_OPERATORS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow", "@": "matmul",
    "|": "or", "&": "and", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip


class Call:
    """After `unwrap`, the receiver of a method is the first argument."""

    __slots__ = (
        "arguments",
        "context",
        "function",
        "is_by_position",
        "keywords",
        "label",
        "name",
        "owner",
        "spread",
        "unsure",
        "wrappers",
    )

    def __init__(
        self, function: Any, label: Label | None, arguments: list[Argument], keywords: dict[str, Argument]
    ) -> None:
        self.function, self.label, self.arguments, self.keywords = function, label, arguments, keywords
        #: What decides which parameter gets which argument.
        self.spread: Label | None = None
        #: If that concerns only the last few of the positional arguments: how many.
        self.unsure: int | None = None
        #: It has a `*` and no keywords.
        self.is_by_position = False
        #: The callables that it went through: a declared name may be bound to any of them.
        self.wrappers: list[Any] = []
        #: The context that it is run in, if that is another.
        self.context: contextvars.Context | None = None
        #: For native code: its name in the library tables, and the class if it is a method.
        self.name = ""
        self.owner: type | None = None

    def all(self) -> list[Argument]:
        return [*self.arguments, *self.keywords.values()]

    def values(self) -> list[Any]:
        return [value for value, _ in self.all()]

    def labelled(self) -> Label | None:
        """The label of any reference that it is given."""
        return self.label or self.spread or first(label for _, label in self.all())

    def find(self, index: int, name: str = "") -> Argument:
        return (
            self.arguments[index] if 0 <= index < len(self.arguments) else self.keywords.get(name, (peek.ABSENT, None))
        )

    def unwrap(self, marks: Marks) -> None:
        for _ in range(_MAX_WRAPPERS):
            function = self.function
            if type(function) is types.FunctionType:
                return
            self.wrappers.append(function)
            if type(function) is types.MethodType:
                self._through(function.__func__, function.__self__)
            elif peek.is_a(function, functools.partial) and not _python_call(function):
                self.open_partial(function, marks)
            elif peek.is_exactly(function, (staticmethod, CACHED)) and hasattr(function, "__wrapped__"):
                self.function = function.__wrapped__
            elif type(function) is weakref.CallableProxyType:
                self.function = peek.weak_target(function)
            elif method := _python_call(function) or peek.borrowed(type(function), "__call__"):
                self._through(method, function)
            elif (unbound := _unbound_call(function)) is not None:
                self.label = self.label or marks.class_attribute(type(function), "__call__")
                self.function = unbound
            elif not self._native(function):
                return

    def _through(self, function: Any, receiver: Any) -> None:
        self.function, self.arguments = function, [(receiver, self.label), *self.arguments]

    def open_partial(self, partial: Any, marks: Marks) -> None:
        fields = vars(functools.partial)
        given, named = fields["args"].__get__(partial), fields["keywords"].__get__(partial)
        self.label = self.label or marks.whole(partial)
        self.function = fields["func"].__get__(partial)
        self.arguments = [*((each, marks.element(given, each, at)) for at, each in enumerate(given)), *self.arguments]
        self.is_by_position = self.is_by_position and not named
        kept = {name: (each, marks.key(named, name)) for name, each in named.items()}
        for each, label in (kept[name] for name in kept.keys() & self.keywords):
            self.spread = self.spread and self.spread.also(Known([each])).joined(label)  # `**` may not hide it
        self.keywords = kept | self.keywords
        if any(each is getattr(functools, "Placeholder", peek.ABSENT) for each in given):
            self.spread, self.unsure = self.labelled(), None

    def _native(self, function: Any) -> bool:
        """Name it. True if it only hands the call on."""
        self.owner, self.name = describe(function)
        if self.owner and peek.is_a(function, _BOUND):
            picking = self.label and self.label.also(derived(self.label.others, _receiver, None))
            self.arguments = [(function.__self__, picking), *self.arguments]
        elif self.owner and not peek.is_exactly(function, _UNBOUND):
            self.arguments = [(function, self.label), *self.arguments]
        skipped = 1 if self.owner is contextvars.Context and self.name.endswith(".run") else 0
        if (skipped or function is operator.call) and len(self.arguments) > skipped:
            self.context = self.arguments[0][0] if skipped else self.context
            (self.function, label), self.arguments = self.arguments[skipped], self.arguments[skipped + 1 :]
            is_spread = self.unsure is None or self.unsure > len(self.arguments)
            self.label, self.owner, self.name = any_of(self.label, label, self.spread if is_spread else None), None, ""
            return True
        return False


def _receiver(method: Any, _: None) -> list[Any]:
    return [method.__self__] if peek.is_a(method, _BOUND) and not peek.is_a(method.__self__, types.ModuleType) else []


def _python_call(thing: object) -> Any:
    found = peek.class_attribute(type(thing), "__call__")
    return found if type(found) is types.FunctionType else None


def held_by(member: Any) -> Any:
    """The callable in a wrapper that the language has for methods."""
    while True:
        if peek.is_a(member, (classmethod, staticmethod)):
            member = peek.wrapped(member)
        elif type(member) is functools.partialmethod and callable(function := held_by(member.func)):
            member = functools.partial(function, *member.args, **member.keywords)
        else:
            return member


def _unbound_call(thing: object) -> Any:
    """A `__call__` that is not handed the object."""
    found = peek.class_attribute(type(thing), "__call__")
    if type(found) is staticmethod:
        return peek.wrapped(found)
    is_plain = peek.is_wrapped(found) and peek.class_attribute(type(found), "__get__") is peek.ABSENT
    return found if is_plain or type(found) is types.MethodType else None


def operator_methods(symbol: str) -> list[str]:
    """Those of the left operand, in the order in which they are tried."""
    name = _OPERATORS.get(symbol.removesuffix("="))
    return [] if name is None else [f"__i{name}__"] * symbol.endswith("=") + [f"__{name}__"]


def class_name(cls: type) -> str:
    return catalog.canonical(peek.class_name(cls))


def describe(function: Any) -> tuple[type | None, str]:
    """The class and the name of something that is not a Python function."""
    if peek.is_a(function, type):
        return None, class_name(function)
    if peek.is_exactly(function, (*_UNBOUND, types.MethodWrapperType)):
        owner = function.__objclass__
    elif peek.is_builtin(function):
        receiver = function.__self__
        if receiver is None or peek.is_a(receiver, types.ModuleType):
            return None, catalog.canonical(f"{function.__module__ or 'builtins'}.{function.__qualname__}")
        if peek.is_a(receiver, type) and (function.__name__ == "__new__" or function.__name__ not in vars(type)):
            return None, catalog.canonical(f"{class_name(peek.native_base(receiver))}.{function.__name__}")
        classes = (each for each in peek.mro(type(receiver)) if peek.is_native_class(each))
        owner = next((each for each in classes if function.__name__ in peek.namespace(each)), type(receiver))
        return owner, catalog.canonical(f"{class_name(owner)}.{function.__name__}")
    else:
        return type(function), f"{class_name(peek.native_base(type(function)))}.__call__"
    return owner, catalog.canonical(f"{class_name(owner)}.{function.__name__}")


def is_standard(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


def is_standard_scope(scope: dict[str, Any]) -> bool:
    return is_standard(str(dict.get(scope, "__name__")))


def extends_the_library(cls: type) -> bool:
    """It is not the standard library's, which may call any method that it overrides."""
    names = list(map(class_name, peek.mro(cls)))
    return not is_standard(names[0]) and any(is_standard(each) and not each.startswith(_PLAIN_BASES) for each in names)


def inherits_library_code(cls: type) -> bool:
    """Python code of the standard library keeps data in it, or in its instances, under names of its own."""
    names = (class_name(each) for each in peek.mro(cls) if not peek.is_native_class(each))
    return any(is_standard(each) and not each.startswith(_STATELESS_BASES) for each in names)


def function_name(function: types.FunctionType) -> str:
    """By where it is defined: `functools.wraps` changes the names on the function itself."""
    return f"{dict.get(function.__globals__, '__name__')}.{function.__code__.co_qualname}"


def parameter_count(code: types.CodeType) -> int:
    stars = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return code.co_argcount + code.co_kwonlyargcount + stars


def stars(code: types.CodeType) -> tuple[int | None, int | None]:
    """The slots of `*args` and of `**kwargs`."""
    named = code.co_argcount + code.co_kwonlyargcount
    star = named if code.co_flags & inspect.CO_VARARGS else None
    return star, named + (star is not None) if code.co_flags & inspect.CO_VARKEYWORDS else None


def keyword_slot(code: types.CodeType, name: str) -> int | None:
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return named.index(name) if name in named[code.co_posonlyargcount :] else None


def defaults(function: types.FunctionType, marks: Marks) -> dict[int, Argument]:
    code, positional, named = function.__code__, function.__defaults__ or (), function.__kwdefaults__ or {}
    start, whole = code.co_argcount - len(positional), marks.whole(function)
    found = {
        start + at: (each, any_of(whole, marks.element(positional, each, at))) for at, each in enumerate(positional)
    }
    return found | {
        slot: (each, any_of(whole, marks.key(named, name)))
        for name, each in named.items()
        if (slot := keyword_slot(code, name)) is not None
    }


def bind(function: types.FunctionType, call: Call, marks: Marks, skipped: int = 0) -> dict[int, list[Argument]]:
    """The arguments by the slot of their parameter. The first `skipped` parameters are filled by the interpreter."""
    code = function.__code__
    star, double_star = stars(code)
    bound = {slot: [default] for slot, default in defaults(function, marks).items()}
    bound |= {slot: [each] for slot, each in enumerate(call.arguments, skipped) if slot < code.co_argcount}
    if star is not None:
        bound[star] = call.arguments[max(code.co_argcount - skipped, 0) :]
    for name, each in call.keywords.items():
        if (slot := keyword_slot(code, name)) is not None:
            bound[slot] = [each]
        elif double_star is not None:
            bound.setdefault(double_star, []).append(each)
    return bound


def constructors(cls: type) -> list[types.FunctionType]:
    found = [peek.class_attribute(cls, "__init__"), getattr(peek.class_attribute(cls, "__new__"), "__func__", None)]
    return [each for each in found if type(each) is types.FunctionType]
