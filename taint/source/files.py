"""One source file: its text, and the outline that `ast` gives of it."""

from __future__ import annotations

import ast
import copy
import functools
import importlib.util
from collections.abc import Iterator
from typing import Any

from ..quiet import quietly
from . import disk, stamp

MAX_BYTES = disk.MAX_BYTES
HEAL = "<heal>"
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Unreadable(Exception):
    """Source that cannot be analyzed. Only the paths through it become unproven."""


class SourceFile:
    """Immutable once made, apart from what is derived from it and kept in `derived`."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.lines = text.split("\n")  # not splitlines: a form feed ends no line
        self.derived: dict[Any, Any] = {}
        #: Its code is the heal's own.
        self.is_heal = path == HEAL
        #: In an edited file, each `if` that stands for a change: its body was added, and its `else` removed.
        self.changes: frozenset[ast.stmt] = frozenset()
        #: Functions and imports that the edit adds under names that the file did not use.
        self.introduced: frozenset[str] = frozenset()
        try:
            with quietly():
                self.tree = ast.parse(text, path)
        except SyntaxError as error:
            raise Unreadable(f"{path}:{error.lineno or 1} does not parse: {error.msg}") from None
        except (ValueError, RecursionError, MemoryError) as error:
            raise Unreadable(f"{path} does not parse: {type(error).__name__}") from None

    @functools.cached_property
    def digest(self) -> str:
        return stamp.digest(self.text)

    @functools.cached_property
    def as_heal(self) -> SourceFile:
        """The same file, for the statements that an edit adds to it."""
        twin = copy.copy(self)
        twin.is_heal = True
        return twin

    def statements_at(self, line: int) -> list[tuple[ast.stmt, tuple[Definition, ...]]]:
        """The statements that have code of their own on `line`, each with the definitions around it."""
        found, sharing = [], []
        pending: list[tuple[ast.stmt, tuple[Definition, ...]]] = [(node, ()) for node in self.tree.body]
        while pending:
            node, scopes = pending.pop()
            if not first_line(node) <= line <= last_line(node):
                continue
            inner = [child for child in child_statements(node) if first_line(child) <= line <= last_line(child)]
            if not inner or node.lineno == line:
                found.append((node, scopes))
            elif evaluates_on(node, line):
                sharing.append((node, scopes))
            pending += [(child, (*scopes, node) if isinstance(node, Definition) else scopes) for child in inner]
        return found + sharing  # last, since the first names the site in stored fingerprints


def first_line(node: ast.stmt) -> int:
    if isinstance(node, Definition) and node.decorator_list:
        return node.decorator_list[0].lineno
    return node.lineno


def last_line(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def evaluates_on(node: ast.AST, line: int) -> bool:
    """An expression of the statement's own, such as a test, a default or a handler's class, is on the line."""
    if isinstance(node, ast.expr | ast.pattern):
        return node.lineno <= line <= (node.end_lineno or node.lineno)
    return any(evaluates_on(child, line) for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt))


def child_statements(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements directly inside a compound one, in source order."""
    for field in ("body", "handlers", "cases", "orelse", "finalbody"):
        for child in getattr(node, field, ()):
            if isinstance(child, ast.stmt):
                yield child
            else:
                yield from child.body


def scope_statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Every statement of one scope, at any depth, but none inside a nested definition."""
    pending = body[::-1]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, Definition):
            pending += reversed(list(child_statements(node)))


def depth(root: ast.AST) -> int:
    """How deep libcst's tree for `root` is: it nests what `ast` keeps flat, and crashes when that is deep."""
    deepest = 0
    pending = [(root, 1)]
    while pending:
        node, level = pending.pop()
        if isinstance(node, ast.BoolOp):
            level += len(node.values)
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            level += sum(1 + len(clause.ifs) for clause in node.generators)
        elif isinstance(node, ast.Compare):
            level += len(node.ops) - 1
        elif isinstance(node, ast.With | ast.AsyncWith):
            level += len(node.items)
        elif isinstance(node, ast.alias):
            level += node.name.count(".")
        elif isinstance(node, ast.ImportFrom):
            level += (node.module or "").count(".")
        deepest = max(deepest, level)
        pending += [(child, level + 1) for child in ast.iter_child_nodes(node)]
    return deepest


def read(path: str) -> SourceFile:
    """The file as it is now. Parsed once for each content."""
    try:
        data = disk.content(path)
    except OSError as error:
        raise Unreadable(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise Unreadable(f"{path} has more than {MAX_BYTES:,} bytes")
    return _parsed(path, data)


@functools.lru_cache(maxsize=512)
def _parsed(path: str, data: bytes) -> SourceFile:
    try:
        return SourceFile(path, importlib.util.decode_source(data))
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise Unreadable(f"{path} cannot be decoded: {error}") from None


def bound_names(node: ast.stmt) -> list[str]:
    """The names that the statement itself binds, not counting statements inside it."""
    if isinstance(node, Definition):
        return [node.name]
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
    targets = [*getattr(node, "targets", ()), getattr(node, "target", None)]
    targets += [item.optional_vars for item in getattr(node, "items", ())]
    parts = (part for target in targets if target for part in ast.walk(target))
    return [part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]
