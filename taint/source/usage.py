"""Which names a function may change the objects of."""

from __future__ import annotations

import ast

from .files import SourceFile

_READING_METHODS = ("get", "items", "keys", "values", "copy", "index", "count")


def handed_on(file: SourceFile) -> frozenset[str]:
    """Names that some function of the file uses for more than looking inside a container."""
    if "handed on" not in file.derived:
        functions = (
            node
            for node in ast.walk(file.tree)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        )
        file.derived["handed on"] = frozenset(
            child.id if isinstance(child, ast.Name) else child.attr
            for function in functions
            for parent in ast.walk(function)
            for child in ast.iter_child_nodes(parent)
            if isinstance(child, ast.Name | ast.Attribute) and not _only_looks(parent, child)
        )
    names: frozenset[str] = file.derived["handed on"]
    return names


def _only_looks(parent: ast.AST, child: ast.expr) -> bool:
    if isinstance(parent, ast.Subscript):
        return parent.value is child and isinstance(parent.ctx, ast.Load)
    if isinstance(parent, ast.Attribute):
        return parent.attr in _READING_METHODS
    return isinstance(parent, ast.Compare) or getattr(parent, "iter", None) is child
