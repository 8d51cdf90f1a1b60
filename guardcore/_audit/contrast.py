"""Other heals that write other values to the same places, and the source with a heal written into it."""

from __future__ import annotations

import ast
import copy
import pathlib
from collections.abc import Iterator
from typing import Any

#: The name under which rewritten source finds the witness.
HELPER = "guardcore_witness"


def _other(value: Any) -> Any:
    """A value of the same kind, so that the program goes on with it."""
    if value is None or isinstance(value, bool):
        return "other" if value is None else not value
    if type(value) in (list, tuple, set):
        return type(value)(map(_other, value or ["other"]))
    if type(value) is dict:
        return {key: _other(each) for key, each in value.items()} or {"other": "other"}
    if isinstance(value, pathlib.PurePath):
        return type(value)(f"{value}-other")
    if isinstance(value, str | bytes):
        return value + ("-other" if isinstance(value, str) else b"-other")  # type: ignore[operator]
    return value + 1 if hasattr(value, "__float__") else value


def _opposite(value: Any) -> Any:
    """One that a branch takes the other way."""
    if not value:
        return _other(value)
    return type(value)() if type(value).__module__ == "builtins" and not callable(value) else None


def _far(value: Any) -> Any:
    """One on the other side of a threshold."""
    if type(value) in (int, float):
        return value + 1000 if value < 100 else -value
    return value[::-1] * 2 if type(value) in (str, list, tuple) else value


WAYS = {"other": _other, "opposite": _opposite, "far": _far}
_NAMES = {"other": "other values", "opposite": "values of the opposite truth", "far": "distant values"}


def contrasts(heal: str, failed: ast.stmt) -> Iterator[tuple[str, list[ast.stmt]]]:
    """Each with a few words on what it is."""
    seen = {ast.dump(ast.parse(heal))}
    options = [(name, _Changed(way).visit(ast.parse(heal)).body) for way, name in _NAMES.items()]
    # What the failed statement leaves unwritten is the heal's choice too.
    for value in ("other", 0):
        targets = getattr(failed, "targets", None) or list(filter(None, [getattr(failed, "target", None)]))
        if targets and not isinstance(failed, ast.Delete | ast.For | ast.AsyncFor):
            written = ast.Assign(copy.deepcopy(targets), ast.Constant(value), lineno=1)
            options.append((f"`{ast.unparse(written)}`", [written]))
    options.append(("`pass`", [ast.Pass()]))
    for name, body in options:
        if (key := ast.dump(ast.Module(body, []))) not in seen:
            seen.add(key)
            yield name, body


class _Changed(ast.NodeTransformer):
    def __init__(self, way: str) -> None:
        self.way = way

    def _changed(self, value: ast.expr) -> ast.expr:
        return ast.Call(ast.Attribute(ast.Name(HELPER, ast.Load()), self.way, ast.Load()), [value], [])

    def _with_value(self, node: ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return) -> ast.stmt:
        node.value = self._changed(node.value or ast.Constant(None))
        return node

    visit_Assign = visit_AugAssign = visit_AnnAssign = visit_Return = _with_value

    def visit_Expr(self, node: ast.Expr) -> ast.stmt:
        """The last argument is the value, in `append`, `setdefault` and `setattr` alike."""
        if isinstance(node.value, ast.Call):
            node.value.args[-1:] = [
                each if isinstance(each, ast.Starred) else self._changed(each) for each in node.value.args[-1:]
            ]
            for keyword in node.value.keywords:
                keyword.value = self._changed(keyword.value)
        return node


def with_heal(source: str, failed: ast.stmt, heal: list[ast.stmt], *, retry: bool) -> str:
    """The heal runs whenever the statement fails. If it fails too, the first error goes on."""

    class Healed(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if type(node) is not type(failed) or _position(node) != _position(failed):
                return self.generic_visit(node)
            wrapped: Any = ast.parse(
                f"try: pass\nexcept Exception as {HELPER}_error:\n"
                f" {HELPER}.healing()\n try: pass\n except Exception: raise {HELPER}_error from None"
            ).body[0]
            wrapped.body = [node]
            wrapped.handlers[0].body[1].body = [*heal, *[copy.deepcopy(node)] * retry]
            return wrapped

    return insisting(ast.unparse(ast.fix_missing_locations(Healed().visit(ast.parse(source)))))


def _position(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def insisting(source: str) -> str:
    """The source, made to fail at once in a process that has no witness."""
    tree = ast.parse(source)
    leading = [
        index
        for index, node in enumerate(tree.body, 1)
        if getattr(node, "module", "") == "__future__" or (index == 1 and ast.get_docstring(tree) is not None)
    ]
    tree.body.insert(max(leading, default=0), ast.Expr(ast.Name(HELPER, ast.Load())))
    return ast.unparse(tree) + "\n"
