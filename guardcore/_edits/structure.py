"""Edits that change what other, unchanged code means. The analysis does not follow that, so they are unproven."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterable, Iterator

from .._verdict import Finding
from ..taint.source import files
from ..taint.source.files import Definition
from .changes import Change, Merged
from .edit import unsupported

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LITERALS = (ast.Constant, ast.JoinedStr, ast.Tuple, ast.List, ast.Set, ast.Dict, ast.UnaryOp)
_FOR_THE_SYSTEM = re.compile(r"#!|[ \t\f]*#.*?coding[:=]")
_Fault = tuple[str, int]


def faults(merged: Merged) -> list[Finding]:
    found = [*_of_the_file(merged), *(each for change in merged.changes for each in _of_change(change, merged))]
    found += [each for change in merged.changes for each in _rescoped(change, merged)]
    return [unsupported(message, merged.new.path, line) for message, line in dict.fromkeys(found)]


def introduced(merged: Merged) -> frozenset[str]:
    added = (node for change in merged.changes if not change.scopes for node in change.added)
    kinds = (ast.Import, ast.ImportFrom, ast.FunctionDef)
    names = {name for node in added if isinstance(node, kinds) for name in files.bound_names(node)}
    old = ast.unparse(merged.old.tree) if names else ""
    return frozenset(name for name in names if not re.search(rf"\b{re.escape(name)}\b", old))


def _of_the_file(merged: Merged) -> Iterator[_Fault]:
    old, new = (
        [(number, line) for number, line in enumerate(file.lines[:2]) if _FOR_THE_SYSTEM.match(line)]
        for file in (merged.old, merged.new)
    )
    if old != new:
        yield "the edit changes the file's `#!` line or its encoding", 1
    for before, after in merged.kept:
        if ast.get_docstring(before, clean=False) != ast.get_docstring(after, clean=False):
            yield "the edit changes a docstring, which any code can read as data", getattr(after, "lineno", 1)


def _of_change(change: Change, merged: Merged) -> Iterator[_Fault]:
    removed, added = (list(files.scope_statements(each)) for each in (change.removed, change.added))
    for node in (part for each in change.removed for part in _in_scope(each)):
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal):
            yield f"the edit removes a `{ast.unparse(node).lstrip('(').split()[0].rstrip(')')}`", change.line
        elif isinstance(node, ast.ImportFrom) and (node.module == "__future__" or node.names[0].name == "*"):
            yield f"the edit removes `{ast.unparse(node)}`", change.line
    replaced = {node.name: node for node in removed if isinstance(node, Definition)}
    before = change.old_scopes[-1] if change.old_scopes else merged.old.tree
    in_class = isinstance(before, ast.ClassDef)
    taken = _bound(before) | (set() if in_class else {*dir(builtins), *_bound(merged.old.tree)})
    for node in (each for each in added if isinstance(each, Definition)):
        if node.decorator_list or getattr(replaced.get(node.name), "decorator_list", None):
            yield (
                f"the edit adds, changes or moves a decorator, or the header of the decorated `{node.name}`",
                node.lineno,
            )
        elif isinstance(node, ast.ClassDef):
            yield from [(f"the edit changes the bases of `{node.name}`", node.lineno)] * (node.name in replaced)
        elif _is_dunder(node.name):
            yield f"the edit defines `{node.name}`, which Python calls by itself", node.lineno
        elif node.name in taken and node.name not in replaced:
            yield f"the new function `{node.name}` overrides something else of that name", node.lineno
        elif getattr(node, "type_params", None):
            yield f"the new function `{node.name}` has type parameters", node.lineno
    if in_class:
        yield from _of_class_body(change)
    jumps = [node for node in added if isinstance(node, ast.Return | ast.Break | ast.Continue)]
    if jumps and not _in_cleanup(merged.new.tree).isdisjoint(jumps):
        yield "the edit adds a jump to a `finally`, which drops any error on its way", change.line
    for name in sorted(filter(_is_dunder, _names_bound(change.removed) - _names_bound(change.added))):
        yield f"the edit removes `{name}`", change.line


def _in_cleanup(tree: ast.Module) -> set[ast.stmt]:
    cleanups = (getattr(node, "finalbody", []) for node in ast.walk(tree))
    return {each for block in cleanups for each in files.scope_statements(block)}


def _of_class_body(change: Change) -> Iterator[_Fault]:
    """A member that comes or goes hides or bares an inherited one, and may be a field."""
    members = [
        [_member(node) for node in block if not isinstance(node, ast.Pass | ast.FunctionDef)]
        for block in (change.removed, change.added)
    ]
    methods = [
        {node.name for node in block if isinstance(node, _FUNCTIONS)} for block in (change.removed, change.added)
    ]
    if members[0] != members[1] or None in members[0] or methods[0] - methods[1]:
        yield "in a class body, an edit may only change a value or add a method", change.line
    cls = change.scopes[-1]
    values = [node.value for node in (*change.removed, *change.added) if isinstance(node, ast.AnnAssign)]
    if (cls.decorator_list or getattr(cls, "bases", None) or getattr(cls, "keywords", None)) and not all(
        isinstance(each, _LITERALS) for each in values
    ):
        yield "the edit changes a field whose value is no literal, and may say how the class is built", change.line


def _member(node: ast.stmt) -> str | None:
    if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name) and node.value:
        return f"{node.target.id}: {ast.dump(node.annotation)}"
    is_plain = isinstance(node, ast.Assign) and all(isinstance(each, ast.Name) for each in node.targets)
    return " ".join(files.bound_names(node)) if is_plain else None


def _rescoped(change: Change, merged: Merged) -> Iterator[_Fault]:
    """A function's name is local or not as a whole, so one assignment more or less can change every use of it."""
    if not change.scopes or not isinstance(change.scopes[-1], _FUNCTIONS):
        return
    old, new = change.old_scopes[-1], change.scopes[-1]
    touched = _names_bound([*change.removed, *change.added])
    shifted = ((_bound(new) - _bound(old)) & _mentioned(old)) | ((_bound(old) - _bound(new)) & _mentioned(new))
    if shifted & touched:
        scopes = (merged.old.tree, merged.new.tree, *change.old_scopes[:-1], *change.scopes[:-1])
        outer = {*dir(builtins), *(name for scope in scopes for name in _bound(scope))}
        outer |= {name for node in ast.walk(merged.old.tree) if isinstance(node, ast.Global) for name in node.names}
        for name in sorted(shifted & touched):
            if name in outer or "*" in outer:
                yield f"the edit changes whether `{name}` is a local variable of `{new.name}`", change.line


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """The node and what is inside it, but not the bodies of other scopes."""
    yield node
    own = getattr(node, "body", ()) if isinstance(node, Definition | ast.Lambda) else ()
    skipped = set(own) if isinstance(own, list | tuple) else {own}
    skipped |= {clause.target for clause in node.generators} if isinstance(node, _COMPREHENSIONS) else set()
    for child in ast.iter_child_nodes(node):
        parts = ast.iter_child_nodes(child) if isinstance(child, ast.comprehension) else [child]
        yield from (each for part in parts if part not in skipped for each in _in_scope(part))


def _names_bound(block: Iterable[ast.stmt]) -> set[str]:
    found = set()
    for node in (part for each in block for part in _in_scope(each)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif isinstance(name := getattr(node, "rest", None) or getattr(node, "name", None), str):
            found.add(name)
    return found


def _bound(scope: ast.Module | Definition) -> set[str]:
    declarations = (each for each in files.scope_statements(scope.body) if isinstance(each, ast.Global | ast.Nonlocal))
    parameters = ast.iter_child_nodes(scope.args) if isinstance(scope, _FUNCTIONS) else ()
    own = _names_bound(scope.body) | {each.arg for each in parameters if isinstance(each, ast.arg)}
    return own - {name for each in declarations for name in each.names}


def _mentioned(scope: Definition) -> set[str]:
    nodes = [part for each in scope.body for part in ast.walk(each)]
    declared = {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}
    return declared | {node.id for node in nodes if isinstance(node, ast.Name)}


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")
