"""The methods that a function of the standard library may call on an argument, other than to show or compare it."""

from __future__ import annotations

import functools
import types

from . import real_code

_OPERATORS = "add sub mul truediv floordiv mod divmod pow matmul and or xor lshift rshift".split()
_ARITHMETIC = frozenset(f"__{side}{name}__" for name in _OPERATORS for side in ("", "r"))
_CALCULATING = ("math.", "cmath.", "statistics.", "uuid.", "fractions.", "decimal.", "datetime.", "colorsys.")
#: Native code takes an object that has these in the place of a mapping.
MAPPING_TAKERS = ("collections.OrderedDict", "collections.OrderedDict.__init__", "collections.OrderedDict.update")
#: A stream or a mapping is often kept in an attribute, or in another collection, before it is used.
_OF_KEPT = {"read", "readline", "write", "items", "keys"}
#: Their code is large and has models that call what it does.
_NOT_READ = ("logging", "asyncio", "threading", "concurrent", "typing", "enum", "dataclasses", "functools", "inspect")


@functools.cache
def operators(function: str) -> frozenset[str]:
    owner, _, verb = function.rpartition(".")
    name = verb.strip("_").replace("concat", "add")
    if owner == "operator" and name.removeprefix("i") in _OPERATORS:
        return frozenset(f"__{each}__" for each in (name, name.removeprefix("i"), f"r{name.removeprefix('i')}"))
    return _ARITHMETIC if function.startswith(_CALCULATING) else frozenset()


def methods(function: str, real: object) -> frozenset[str]:
    """Those that it calls by name. `real` is the function or class itself."""
    if function in MAPPING_TAKERS:
        return frozenset(("items",))
    is_read = isinstance(real, type | types.FunctionType) and function.partition(".")[0] not in _NOT_READ
    return _asked_of_parameters(real) if is_read else frozenset()


@functools.lru_cache(maxsize=4096)
def _asked_of_parameters(real: type | types.FunctionType) -> frozenset[str]:
    """In it, and in the code of its own package that it names."""
    asked, used = set[str](), set[str]()
    things, seen = list[object]([real]), set[types.FunctionType]()
    package = str(real.__module__).partition(".")[0]
    while found := {*real_code.functions(_members(things, used))} - seen:
        seen |= found
        for function in found:
            code = function.__code__
            parameters = real_code.parameters(code)
            reads = (each for each in real_code.loads(code) if each[1].opname in real_code.ASKING)
            asked |= {then.argval for loaded, then in reads if loaded[-1] in parameters}
            used.update(code.co_names)
            named = (function.__globals__.get(name) for name in code.co_names)
            code_named = (each for each in named if isinstance(each, type | types.FunctionType))
            things += [each for each in code_named if str(each.__module__).partition(".")[0] == package]
    return frozenset(name for name in asked | (used & _OF_KEPT) if not name.startswith("_"))


def _members(things: list[object], used: set[str]) -> list[object]:
    bases = {base for each in things if isinstance(each, type) for base in each.__mro__}
    members = (each for base in bases for each in vars(base).items())
    return [*things, *(member for name, member in members if name in used or name.startswith("__"))]
