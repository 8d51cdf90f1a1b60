"""Compile source so that a statement that fails can be healed. Each gets a handler of its own:

    try:
        STATEMENT
    except PAUSE.guardcore_failed(line, column, ways_on):
        if PAUSE.returning:
            return PAUSE.value

The call gives an empty tuple if the error is to go on, which leaves it and its traceback as they were.
"""

from __future__ import annotations

import ast
import types
from collections.abc import Iterator
from typing import NamedTuple

from ..taint.quiet import quietly

#: Stands for the module's `Pause` in code that can be stored.
PLACEHOLDER = "\0guardcore pause"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.Lambda)
_CANNOT_FAIL = (ast.Pass, ast.Break, ast.Continue, ast.Global, ast.Nonlocal, ast.Try, ast.TryStar)
#: The interpreter allows twenty blocks inside each other, and a handler needs two more than its `try`.
_MAX_BLOCKS = 17


class _Around(NamedTuple):
    function: ast.AST | None = None
    in_loop: bool = False
    #: No jump may leave a `finally` or an `except*`.
    sealed: bool = False
    blocks: int = 0


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Without those of nested functions and classes."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from own_nodes(child)


def suspension(node: ast.AST) -> str:
    """`await` or `yield` if the statement has one, `both`, or nothing."""
    kinds = {type(each) for each in (node, *own_nodes(node))} if not isinstance(node, _SCOPES) else set()
    asynchronous = any(isinstance(each, ast.comprehension) and each.is_async for each in own_nodes(node))
    awaits = bool(kinds & {ast.Await, ast.AsyncFor, ast.AsyncWith}) or (bool(kinds) and asynchronous)
    yields = bool(kinds & {ast.Yield, ast.YieldFrom})
    return "both" if awaits and yields else "await" if awaits else "yield" if yields else ""


def _first_line(node: ast.stmt) -> int:
    return min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])


def _blocks(node: ast.stmt) -> Iterator[tuple[str, ast.AST, list[ast.stmt]]]:
    for field in ("body", "orelse", "finalbody"):
        if block := getattr(node, field, None):
            yield field, node, block
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield "clause", clause, clause.body


def _can_fail(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr | ast.Return | ast.Assign | ast.AnnAssign):
        targets = getattr(node, "targets", None) or [getattr(node, "target", ast.Name("_"))]
        is_plain = node.value is None or isinstance(node.value, ast.Constant)
        return not (is_plain and all(isinstance(each, ast.Name) for each in targets))
    if isinstance(node, ast.ImportFrom):
        return node.module != "__future__"
    return not isinstance(node, _CANNOT_FAIL)


class _Wrapper:
    def __init__(self, line: int | None, limit: int) -> None:
        self.line, self.limit = line, limit
        self.lines: list[int] = []
        self._is_generator: dict[ast.AST | None, bool] = {}

    def block(self, statements: list[ast.stmt], around: _Around, *, is_elif: bool = False) -> None:
        for index, node in enumerate(statements):
            if self.line is not None and not _first_line(node) <= self.line <= (node.end_lineno or 0):
                continue
            wanted = _can_fail(node) and around.blocks + _depth(node) < self.limit and not is_elif
            before = len(self.lines)
            self._inside(node, around._replace(blocks=around.blocks + (wanted and self.line is None)))
            if wanted and (self.line is None or len(self.lines) == before or self.line == node.lineno):
                statements[index] = self._wrapped(node, around)
                self.lines.append(_first_line(node))

    def _inside(self, node: ast.stmt, around: _Around) -> None:
        for field, _, block in _blocks(node):
            if isinstance(node, _SCOPES):
                inner = _Around(node if isinstance(node, _FUNCTIONS) else None)
            elif field == "finalbody" or (field == "clause" and isinstance(node, ast.TryStar)):
                inner = around._replace(in_loop=False, sealed=True, blocks=around.blocks + _own_blocks(node))
            else:
                loops = field == "body" and isinstance(node, ast.For | ast.AsyncFor | ast.While)
                inner = around._replace(in_loop=around.in_loop or loops, blocks=around.blocks + _own_blocks(node))
            is_elif = field == "orelse" and isinstance(node, ast.If) and block[0].col_offset == node.col_offset
            self.block(block, inner, is_elif=is_elif)

    def _wrapped(self, node: ast.stmt, around: _Around) -> ast.stmt:
        def pause(name: str) -> ast.expr:
            return ast.Attribute(ast.Constant(PLACEHOLDER), name, ast.Load())

        arms: dict[str, ast.stmt] = {}
        waits = suspension(node) if around.function else ""
        if waits == "await":
            arms["resuming"] = ast.Expr(ast.Await(pause("awaited_retry")))
        elif waits == "yield" and isinstance(around.function, ast.FunctionDef):
            arms["resuming"] = ast.Expr(ast.YieldFrom(pause("yielding_retry")))
        if around.function and not around.sealed:
            arms["returning"] = ast.Return(None if self._yields_asynchronously(around.function) else pause("value"))
        if around.in_loop:
            arms |= {"breaking": ast.Break(), "continuing": ast.Continue()}
        given: list[ast.expr] = [ast.Constant(each) for each in (_first_line(node), node.col_offset, " ".join(arms))]
        body: list[ast.stmt] = [ast.If(pause(name), [arm], []) for name, arm in arms.items()]
        handler = ast.ExceptHandler(ast.Call(pause("guardcore_failed"), given, []), None, body or [ast.Pass()])
        wrapped = ast.Try([], [handler], [], [])
        for added in ast.walk(wrapped):  # no columns, so that it is not taken for a copy of the statement's own code
            vars(added).update(lineno=_first_line(node), end_lineno=_first_line(node), col_offset=-1, end_col_offset=-1)
        wrapped.body = [node]
        return wrapped

    def _yields_asynchronously(self, function: ast.AST) -> bool:
        if function not in self._is_generator:
            yields = (isinstance(each, ast.Yield) for each in own_nodes(function))
            self._is_generator[function] = isinstance(function, ast.AsyncFunctionDef) and any(yields)
        return self._is_generator[function]


def _own_blocks(node: ast.stmt) -> int:
    if isinstance(node, ast.Try | ast.TryStar):
        return 2 + bool(node.finalbody)
    return len(getattr(node, "items", ())) or isinstance(node, ast.For | ast.AsyncFor | ast.While)


def _depth(node: ast.stmt) -> int:
    """The blocks that it needs for itself and for what is inside it."""
    inner = (_depth(each) + 1 for _, _, block in _blocks(node) for each in block)
    return 0 if isinstance(node, _SCOPES) else _own_blocks(node) + min(max(inner, default=0), 4 * _MAX_BLOCKS) // 2


def compile_wrapped(source: str, path: str, line: int | None = None) -> types.CodeType:
    """With `line`, only the statement there is wrapped."""
    for limit in (_MAX_BLOCKS, _MAX_BLOCKS // 2):
        tree = ast.parse(source, path)
        try:
            _Wrapper(line, limit).block(tree.body, _Around())
            return compile(tree, path, "exec", dont_inherit=True)
        except (SyntaxError, RecursionError):
            continue
    return compile(source, path, "exec", dont_inherit=True)


def sites(source: bytes, line: int) -> set[int]:
    """The first lines of the statements that are wrapped for this line."""
    wrapper = _Wrapper(line, _MAX_BLOCKS)
    with quietly():
        wrapper.block(ast.parse(source).body, _Around())
    text = b"".join(source.splitlines()[line - 1 : line]).strip()
    return set(wrapper.lines) if text and not text.startswith(b"#") else set()


def bound(code: types.CodeType, pause: object) -> types.CodeType:
    """The code with its placeholders replaced."""
    constants = list(code.co_consts)
    for index, each in enumerate(constants):
        if type(each) is types.CodeType:
            constants[index] = bound(each, pause)
        elif type(each) is str and each == PLACEHOLDER:
            constants[index] = pause
    return code.replace(co_consts=tuple(constants))
