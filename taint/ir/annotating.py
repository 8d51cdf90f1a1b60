"""Lowering annotations, type parameters and the values of `type` statements.

Whether and when they are evaluated depends on the version and on who asks, so each is code that may run.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

import libcst as cst

from . import nodes as ir
from .expressions import anything, lower
from .scope import Scope

_LITERALS = (cst.SimpleString, cst.Ellipsis, cst.BaseNumber)


def of_function(node: cst.FunctionDef) -> Iterator[cst.BaseExpression]:
    spec = node.params
    parameters = (*spec.posonly_params, *spec.params, spec.star_arg, *spec.kwonly_params, spec.star_kwarg)
    written = [*(each.annotation for each in parameters if isinstance(each, cst.Param)), node.returns]
    yield from (each.annotation for each in written if each)
    yield from of_type_parameters(node)


def of_type_parameters(node: cst.FunctionDef | cst.ClassDef | cst.TypeAlias) -> Iterator[cst.BaseExpression]:
    for each in node.type_parameters.params if node.type_parameters else ():
        yield from filter(None, [getattr(each.param, "bound", None), each.default])


def type_parameters(node: ast.stmt) -> frozenset[str]:
    return frozenset(each.name for each in getattr(node, "type_params", ()))


def block(scope: Scope, written: Iterable[cst.BaseExpression]) -> ir.Block:
    parts = list(written)
    steps = tuple(step for each in parts for step in _steps(scope, each))
    return (ir.If(ir.Operation("annotating", (ir.Constant(any(map(_acts, parts))),)), steps),) if steps else ()


def _inner(node: cst.BaseExpression) -> list[cst.BaseExpression] | None:
    """The parts of a plain type expression, of which the first is its subject. None for any other code."""
    if isinstance(node, (cst.Name, *_LITERALS)):
        return []
    if isinstance(node, cst.Attribute):
        return [node.value]
    if isinstance(node, cst.BinaryOperation):
        return [node.left, node.right]
    if isinstance(node, cst.Tuple | cst.List):
        return [each.value for each in node.elements]
    if isinstance(node, cst.StarredElement):
        return [node.value]
    if isinstance(node, cst.Subscript) and all(isinstance(each.slice, cst.Index) for each in node.slice):
        return [node.value, *(cst.ensure_type(each.slice, cst.Index).value for each in node.slice)]
    return None


def _acts(node: cst.BaseExpression) -> bool:
    return (inner := _inner(node)) is None or any(map(_acts, inner))


def _subjects(node: cst.BaseExpression) -> list[cst.Name]:
    """The names of the objects whose special methods the expression may call."""
    if isinstance(node, cst.Name):
        return [node]
    inner = _inner(node) or []
    return [
        name for each in (inner if isinstance(node, cst.BinaryOperation) else inner[:1]) for name in _subjects(each)
    ]


def _steps(scope: Scope, node: cst.BaseExpression) -> ir.Block:
    """What a library's types make of their parts is left out: it has no effect, and would load their models."""
    if isinstance(node, _LITERALS):
        return ()
    if (inner := _inner(node)) is None:  # apart, since an error in it need not end the others
        return (ir.If(anything(), _whole(scope, node)),)
    if isinstance(node, cst.Name):
        return _whole(scope, node)
    parts = tuple(step for each in inner for step in _steps(scope, each))
    if isinstance(node, cst.Tuple | cst.List | cst.StarredElement):
        return parts
    subjects = tuple(lower(scope, each) for each in _subjects(node))
    is_own = ir.Operation("own attribute" if isinstance(node, cst.Attribute) else "own operator", subjects)
    return (ir.If(is_own, _whole(scope, node), parts),)


def _whole(scope: Scope, node: cst.BaseExpression) -> ir.Block:
    return (ir.Assign((), ir.Operation("annotation", (lower(scope, node),))),)
