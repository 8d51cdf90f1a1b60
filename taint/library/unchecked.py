"""What may make a library function fail, and what it takes whatever it is. From `tables/unchecked.toml`."""

from __future__ import annotations

import builtins
import functools

import attrs

from . import catalog


@attrs.frozen
class Places:
    at: tuple[int, ...] = attrs.field(default=(), converter=tuple[int, ...])
    after: int | None = None
    keywords: bool = False

    def has(self, position: int) -> bool:
        return position in self.at or self.has_all_from(position)

    def has_all_from(self, position: int) -> bool:
        return self.after is not None and position > self.after


_EVERY_PLACE = Places(after=-1, keywords=True)
#: The errors whose arguments have a meaning. A number picks the subclass of an `OSError`, but nothing is refused.
_CHECKING_ERRORS = (BaseExceptionGroup, UnicodeError, SyntaxError, BlockingIOError)


@functools.cache
def listed() -> dict[str, Places]:
    entries = catalog.read_table("unchecked")["takes_any"]
    return {name: Places(**entry) for entry in entries for name in catalog.expand(entry.pop("names"))}


@functools.cache
def _words(key: str) -> frozenset[str]:
    entry = catalog.read_table("unchecked")[key]
    return frozenset(entry.split() if isinstance(entry, str) else catalog.expand(entry))


@functools.cache
def takes_any(function: str) -> Places:
    if "<locals>" in function:  # a model's wrapper, which hands all to the program's function
        return _EVERY_PLACE
    if function.endswith((".__exit__", ".__aexit__")):
        return Places(after=0)
    error = getattr(builtins, _class_or_function(function).removeprefix("builtins."), None)
    if isinstance(error, type) and issubclass(error, BaseException) and not issubclass(error, _CHECKING_ERRORS):
        return _EVERY_PLACE
    return listed().get(function.replace("<data>", _owner_of_data(function)), Places())


def _owner_of_data(function: str) -> str:
    return "builtins.dict" if hasattr(dict, function.rpartition(".")[2]) else "builtins.list"


def _class_or_function(function: str) -> str:
    return function.removesuffix(".__init__").removesuffix(".__new__")


def examines_attributes(cls: type) -> bool:
    """It has a `__setattr__` of its own. Some native classes list the general one as theirs."""
    return "__setattr__" in vars(cls) and cls.__module__ not in ("builtins", "types", "_thread", "functools")


@functools.cache
def changes_stage(method: str) -> bool:
    """As `close` and `start` do: it decides whether later calls on its object fail."""
    verb, package = method.rpartition(".")[2], method.partition(".")[0]
    return verb in _words("staging") and not (verb == "__exit__" and package in _words("reusable"))


def is_carrying(function: str) -> bool:
    return function.startswith("<") or function.partition(".")[0] in _words("carrying")


@functools.cache
def examines_parts(function: str) -> bool:
    return not is_carrying(function) or _class_or_function(function) in _words("examining_parts")
