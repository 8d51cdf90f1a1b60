"""Cutting a run of statements out of a file and parsing just that with libcst.

The bodies of nested functions are left out: each is parsed when it is first called.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

import libcst as cst

from ..source.files import SourceFile, Unreadable, child_statements, depth, first_line, last_line

MAX_DEPTH = 150
# libcst nests adjacent string literals, which `ast` does not show at all.
MAX_ADJACENT_STRINGS = 400
_QUOTES_MEET = re.compile(r"""['"](?:\s|\\\n|#[^\n]*\n)*[a-zA-Z]{0,2}(?=['"])""")
Statement = cst.BaseSmallStatement | cst.BaseCompoundStatement


def flatten(body: Sequence[cst.BaseStatement | cst.BaseSmallStatement]) -> list[Statement]:
    """One node for each statement, as in `ast`."""
    found: list[Statement] = []
    for node in body:
        if isinstance(node, cst.SimpleStatementLine):
            found += node.body
        else:
            assert isinstance(node, cst.BaseSmallStatement | cst.BaseCompoundStatement)
            found.append(node)
    return found


def parse(file: SourceFile, nodes: list[ast.stmt]) -> list[Statement]:
    """The concrete trees of consecutive statements."""
    where = f"{file.path}:{nodes[0].lineno}"
    functions = list(_functions(nodes))
    if _too_deep(file, nodes):
        raise Unreadable(f"{where} is nested more than {MAX_DEPTH} deep")
    start = _start(file, nodes[0])
    margin = _slice(file, (start[0], 0), start)
    pieces = ["" if margin.strip() else margin]
    for function in functions:
        pieces += [_slice(file, start, _start(file, function.body[0])), "pass"]
        start = _end(function)
    text = "".join([*pieces, _slice(file, start, _end(nodes[-1])), "\n"])
    indented = text.lstrip("\f")[0] in " \t"
    try:
        # Dedenting would alter multi-line strings.
        statements = flatten(cst.parse_module(f"if 1:\n{text}" if indented else text).body)
    except (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError, SyntaxError, RecursionError):
        raise Unreadable(f"{where} uses syntax that libcst does not read") from None
    return flatten(cst.ensure_type(statements[0], cst.If).body.body) if indented else statements


def _too_deep(file: SourceFile, nodes: list[ast.stmt]) -> bool:
    pending = list(nodes)
    levels = dict.fromkeys(nodes, 0)
    while pending:
        node = pending.pop()
        if levels[node] > MAX_DEPTH:
            return True
        inner = list(child_statements(node))
        end = first_line(inner[0]) if inner else last_line(node)
        if isinstance(node, ast.Try | ast.TryStar | ast.Match):
            end = last_line(node)
        text = "\n".join(file.lines[first_line(node) - 1 : end])
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):  # its body's first line must not spoil its scope
            text = _slice(file, _start(file, node), _start(file, inner[0]))
        # Every level takes at least one character, so short statements need no walk.
        if len(text) > MAX_DEPTH and (_expressions_too_deep(node) or has_too_many_strings(text)):
            return True
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            levels.update(dict.fromkeys(inner, levels[node] + 1))
            pending += inner
    return False


def _expressions_too_deep(node: ast.stmt) -> bool:
    if not any(child_statements(node)):
        return depth(node) > MAX_DEPTH
    parts = [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]
    return len(parts) > MAX_DEPTH or any(depth(part) > MAX_DEPTH for part in parts)


def has_too_many_strings(text: str) -> bool:
    return len(text) > 2 * MAX_ADJACENT_STRINGS and len(_QUOTES_MEET.findall(text)) > MAX_ADJACENT_STRINGS


def _functions(nodes: list[ast.stmt]) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef]:
    pending = nodes[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node
        else:
            pending += reversed(list(child_statements(node)))


def _start(file: SourceFile, node: ast.stmt) -> tuple[int, int]:
    line = first_line(node)
    while line != node.lineno and not file.lines[line - 1].lstrip().startswith("@"):
        line -= 1  # a decorator's expression can start below its `@`
        if line < 1:
            raise Unreadable(f"{file.path}:{node.lineno} has a decorator that cannot be located")
    return line, node.col_offset


def _end(node: ast.stmt) -> tuple[int, int]:
    return last_line(node), node.end_col_offset or 0


def _slice(file: SourceFile, start: tuple[int, int], end: tuple[int, int]) -> str:
    """The text between two positions, whose columns count UTF-8 bytes."""
    lines = file.lines[start[0] - 1 : end[0]]
    lines[-1] = lines[-1].encode()[: end[1]].decode()
    lines[0] = lines[0].encode()[start[1] :].decode()
    return "\n".join(lines)
