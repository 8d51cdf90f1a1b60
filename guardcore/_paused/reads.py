"""Probes where the process cannot be copied: variables, stored attributes and items, with no code run."""

from __future__ import annotations

import ast
import types
from typing import Any

from .._secrets import Secrets
from ..taint.bytecode import peek
from . import stack, values

LIMITS = (
    "This platform cannot copy the process, so a probe can only read: a variable, its stored attributes, its items "
    "with literal keys, and `len` or `type` of those."
)


class _NoRead(Exception):
    pass


def answer(text: str, frame: types.FrameType, secrets: Secrets) -> str:
    scope, lines = {**frame.f_globals, **stack.variables(frame)}, []
    for statement in ast.parse(text).body:
        try:
            if not isinstance(statement, ast.Expr):
                raise _NoRead
            node = statement.value
            shown = node.args if _callee(node) == "print" and isinstance(node, ast.Call) else [node]
            lines.append(" ".join(values.shown(_read(each, scope), secrets, _name(each), 4000) for each in shown))
        except _NoRead:
            lines.append(f"`{ast.unparse(statement)}` is no plain read of something that exists.")
    return "\n".join([*lines, LIMITS])


def _callee(node: ast.expr) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def _name(node: ast.expr) -> str:
    """`password[0]` is as secret as `password`."""
    return "" if isinstance(node, ast.Call) else ast.unparse(node)


def _read(node: ast.expr, scope: dict[str, Any]) -> Any:
    found = peek.ABSENT
    if isinstance(node, ast.Name):
        found = scope.get(node.id, peek.ABSENT)
    elif isinstance(node, ast.Attribute):
        found = peek.stored(_read(node.value, scope), node.attr)
    elif isinstance(node, ast.Subscript):
        found = _item(_read(node.value, scope), node.slice)
    elif isinstance(node, ast.Call) and _callee(node) in ("len", "type") and len(node.args) == 1:
        given = _read(node.args[0], scope)
        is_sized = peek.is_exactly(given, (*values.TEXTS, dict, list, tuple, set, frozenset))
        found = type(given) if _callee(node) == "type" else len(given) if is_sized else found
    if found is peek.ABSENT:
        raise _NoRead
    return found


def _item(owner: Any, index: ast.expr) -> Any:
    try:
        key = ast.literal_eval(index)
        if peek.is_a(owner, dict):  # looking it up could compare it with a key of the program's own class
            return next(value for each, value in list(dict.items(owner)) if type(each) is type(key) and each == key)
        return owner[key] if peek.is_exactly(owner, (list, tuple)) else peek.ABSENT
    except (ValueError, TypeError, LookupError, StopIteration):
        raise _NoRead from None
