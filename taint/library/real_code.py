"""Reading the standard library's own bytecode, for what its functions ask of their variables."""

from __future__ import annotations

import dis
import itertools
import types
from collections.abc import Iterable, Iterator

ASKING = ("LOAD_ATTR", "LOAD_METHOD")
_WRAPPING = ("fget", "fset", "func", "__func__", "__wrapped__")
_WRAPPERS = (property, classmethod, staticmethod, types.MethodType, types.FunctionType)


def functions(members: Iterable[object]) -> Iterator[types.FunctionType]:
    """Also those inside a property, a decorator or a closure."""
    for member in members:
        parts = [member]
        for part in parts:
            if isinstance(part, _WRAPPERS) or type(part).__module__ == "functools":
                inner = [getattr(part, name, None) for name in _WRAPPING]
                cells = getattr(part, "__closure__", None) or ()
                inner += [cell.cell_contents for cell in cells if cell != types.CellType()]
                parts += [each for each in inner if all(each is not other for other in parts)]
        yield from (each for each in parts if isinstance(each, types.FunctionType))


def parameters(code: types.CodeType) -> set[str]:
    return {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]} - {"self", "cls"}


def loads(code: types.CodeType) -> Iterator[tuple[tuple[str, ...], dis.Instruction]]:
    """Each load of variables, also in nested code, with the instruction after it. Two loads may be one."""
    instructions = (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for load, then in itertools.pairwise(instructions):
        is_for_a_closure = "LOAD_FAST" in load.opname and load.argval in code.co_cellvars
        if ("LOAD_FAST" in load.opname or load.opname == "LOAD_DEREF") and not is_for_a_closure:
            yield (load.argval if isinstance(load.argval, tuple) else (load.argval,)), then
    for inner in (each for each in code.co_consts if isinstance(each, types.CodeType)):
        yield from loads(inner)
