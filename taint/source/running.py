"""Matching running code to its source. Source that has changed since is unreadable."""

from __future__ import annotations

import ast
import os
import types

from ..ir import nodes as ir
from ..ir.statements import function_code, module_code
from ..quiet import quietly
from . import files, stamp

_PYTEST_HELPERS = ("@py", "_call_reprcompare", "_saferepr", "_should_repr", "_format_", "_check_if_", "AssertionError")


def source_of(running: types.CodeType) -> files.SourceFile:
    """Raises `Unreadable` unless the file on disk compiles to this very code."""
    file = files.read(os.path.realpath(running.co_filename))
    key, stamped = (running.co_qualname, running.co_firstlineno), stamp.of(running)
    if stamped and stamped.digest == file.digest:
        return file
    if not any(_is_same(running, compiled) for compiled in _compiled(file).get(key, ())):
        raise files.Unreadable(f"{file.path} has changed since `{running.co_name}` was loaded")
    return file


def code_for(running: types.CodeType) -> ir.Code:
    file = source_of(running)
    if running.co_name == "<module>":
        return module_code(file)
    for node, around in file.statements_at(running.co_firstlineno):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == running.co_name:
            return function_code(file, node, around)
    if running.co_name == "<lambda>" and (found := _lambdas(file, running.co_firstlineno)) and len(found) == 1:
        return found[0]
    raise files.Unreadable(f"`{running.co_name}` at {file.path}:{running.co_firstlineno} cannot be resumed")


def _lambdas(file: files.SourceFile, line: int) -> list[ir.Code]:
    found = []
    for _, around in file.statements_at(line):
        functions = [index for index, each in enumerate(around) if not isinstance(each, ast.ClassDef)]
        outer = around[functions[-1]] if functions else None
        is_function = isinstance(outer, ast.FunctionDef | ast.AsyncFunctionDef)
        code = function_code(file, outer, around[: functions[-1]]) if is_function else module_code(file)  # type: ignore[arg-type]
        if code.body:
            found += [each for span, each in file.derived.get("lambdas", ()) if span[0] <= line <= span[1]]
    return list(dict.fromkeys(found))


def _compiled(file: files.SourceFile) -> dict[tuple[str, int], list[types.CodeType]]:
    if "compiled" not in file.derived:
        try:
            with quietly():
                codes = [compile(file.text, file.path, "exec", dont_inherit=True)]
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise files.Unreadable(f"{file.path} does not compile") from None
        index: dict[tuple[str, int], list[types.CodeType]] = {}
        for code in codes:
            codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
            index.setdefault((code.co_qualname, code.co_firstlineno), []).append(code)
        file.derived["compiled"] = index
    compiled: dict[tuple[str, int], list[types.CodeType]] = file.derived["compiled"]
    return compiled


def _is_same(running: types.CodeType, compiled: types.CodeType) -> bool:
    if running == compiled:
        return True
    if not any(name.startswith("@py") for name in running.co_names):  # a function inside it may be rewritten
        pairs = list(zip(running.co_consts, compiled.co_consts, strict=False))
        inner = [(own, other) for own, other in pairs if type(own) is type(other) is types.CodeType]
        constants = tuple(other if (own, other) in inner else own for own, other in pairs)
        is_alike = len(running.co_consts) == len(pairs) and running.replace(co_consts=constants) == compiled
        return is_alike and all(_is_same(own, other) for own, other in inner)
    # pytest rewrites `assert`, which adds to the code and takes nothing away.
    added = set(running.co_names) - set(compiled.co_names)
    written = {repr(each) for each in running.co_consts}
    return (
        all(
            name.startswith(_PYTEST_HELPERS) or name in ("append", "locals", "builtins") or "_pytest" in name
            for name in added
        )
        and set(compiled.co_names) <= set(running.co_names)
        and all(repr(each) in written for each in compiled.co_consts if isinstance(each, str | int | float))
        and {line for _, _, line in compiled.co_lines()} - {None} <= {line for _, _, line in running.co_lines()}
    )
