"""Which statements an edit changes. The result is one file that has the old and the new side by side."""

from __future__ import annotations

import ast
import copy
import difflib
from collections.abc import Iterator

import attrs

from ..taint.source import files
from ..taint.source.files import Definition, SourceFile

_BLOCKS = ("body", "orelse", "finalbody")
_CLAUSES = ("handlers", "cases")
_IMPORTS = (ast.Import, ast.ImportFrom)


@attrs.frozen
class Change:
    """Consecutive statements of one block."""

    removed: list[ast.stmt]
    added: list[ast.stmt]
    #: In the new file.
    line: int
    #: The definitions around it, in the old file and in the new.
    old_scopes: tuple[Definition, ...]
    scopes: tuple[Definition, ...]


class Merged:
    def __init__(self, old: SourceFile, new: SourceFile) -> None:
        self.old, self.new = old, new
        self.changes: list[Change] = []
        #: Each definition that both files have, and the modules.
        self.kept: list[tuple[ast.Module | Definition, ast.Module | Definition]] = [(old.tree, new.tree)]
        self._markers: list[ast.stmt] = []
        self._tree = ast.Module(self._block(old.tree.body, new.tree.body, (), (), 1), [])
        #: For each line of the merged file, the line of the new one.
        self.lines: dict[int, int] = {}

    def as_file(self) -> SourceFile:
        """Raises `Unreadable`."""
        try:
            file = SourceFile(self.new.path, ast.unparse(self._tree) + "\n")
            is_faithful = ast.dump(file.tree) == ast.dump(self._tree)
        except (RecursionError, ValueError):
            is_faithful = False
        if not is_faithful:
            raise files.Unreadable(f"{self.new.path} has syntax that cannot be written out again")
        twins = dict(zip(statements(self._tree), statements(file.tree), strict=True))
        file.changes = frozenset(twins[marker] for marker in self._markers)
        self.lines = {files.first_line(twin): files.first_line(node) for node, twin in twins.items()}
        return file

    def _block(
        self,
        old: list[ast.stmt],
        new: list[ast.stmt],
        old_scopes: tuple[Definition, ...],
        scopes: tuple[Definition, ...],
        line: int,
    ) -> list[ast.stmt]:
        old, new = _single_imports(old), _single_imports(new)
        merged: list[ast.stmt] = []
        removed: list[ast.stmt] = []
        added: list[ast.stmt] = []
        for before, after, is_same in [*_aligned(old, new), (None, None, True)]:
            if not (before and after) and not is_same:
                removed += filter(None, [before])
                added += filter(None, [after])
                continue
            if removed or added:
                line = files.first_line(added[0]) if added else files.first_line(after) if after else line
                self.changes.append(Change(removed, added, line, old_scopes, scopes))
                merged.append(self._marker(removed, added, line))
                removed, added = [], []
            if before and after:
                merged.append(after if is_same else self._inside(before, after, old_scopes, scopes))
                line = files.last_line(after)
        return merged

    def _inside(
        self, old: ast.stmt, new: ast.stmt, old_scopes: tuple[Definition, ...], scopes: tuple[Definition, ...]
    ) -> ast.stmt:
        if isinstance(old, Definition) and isinstance(new, Definition):
            self.kept.append((old, new))
            old_scopes, scopes = (*old_scopes, old), (*scopes, new)
        merged = copy.copy(new)
        for field in (each for each in _BLOCKS if hasattr(new, each)):
            blocks = (getattr(old, field), getattr(new, field))
            setattr(merged, field, self._block(*blocks, old_scopes, scopes, new.lineno))
        for field in (each for each in _CLAUSES if hasattr(new, each)):
            clauses = list(map(copy.copy, getattr(new, field)))
            for before, clause in zip(getattr(old, field), clauses, strict=True):
                clause.body = self._block(before.body, clause.body, old_scopes, scopes, new.lineno)
            setattr(merged, field, clauses)
        return merged

    def _marker(self, removed: list[ast.stmt], added: list[ast.stmt], line: int) -> ast.stmt:
        """`if ...: ADDED, else: REMOVED`. The `pass` keeps the `else` from becoming an `elif`."""
        gone = [_placed(copy.deepcopy(each), line) for each in removed]
        body = [each for node in added for each in self._evaluated(node)]
        blank = [_placed(ast.Pass(), line) for _ in range(2)]
        marker = ast.If(ast.Constant(...), body or blank[:1], [blank[1], *gone])
        vars(marker).update(lineno=line, end_lineno=line)
        self._markers.append(marker)
        return marker

    def _evaluated(self, node: ast.stmt) -> list[ast.stmt]:
        """Annotations run too, and the body of a new function is a change of its own, whoever calls it."""
        node = copy.copy(node)
        if isinstance(node, ast.FunctionDef):
            node.body = [self._marker([], node.body, files.first_line(node.body[0]))]
        else:
            holders: list[ast.AST] = [node]
            for field in (each for each in _CLAUSES if hasattr(node, each)):
                setattr(node, field, list(map(copy.copy, getattr(node, field))))
                holders += getattr(node, field)
            for holder, field in ((each, field) for each in holders for field in _BLOCKS if hasattr(each, field)):
                setattr(holder, field, [each for inner in getattr(holder, field) for each in self._evaluated(inner)])
        computed = [each for each in annotations_of(node) if not isinstance(each, ast.Name | ast.Constant)]
        return [*(ast.copy_location(ast.Expr(each), node) for each in computed), node]


def annotations_of(node: ast.stmt) -> list[ast.expr]:
    if isinstance(node, ast.FunctionDef):
        parameters = (each.annotation for each in ast.walk(node.args) if isinstance(each, ast.arg))
        return list(filter(None, [*parameters, node.returns]))
    return [node.annotation] if isinstance(node, ast.AnnAssign) else []


def statements(root: ast.AST) -> Iterator[ast.stmt]:
    """At any depth, in source order."""
    for child in files.child_statements(root):
        yield child
        yield from statements(child)


def _placed(node: ast.stmt, line: int) -> ast.stmt:
    for each in ast.walk(node):
        vars(each).update(lineno=line, end_lineno=line) if isinstance(each, ast.stmt | ast.expr) else None
    return node


def _single_imports(block: list[ast.stmt]) -> list[ast.stmt]:
    """One statement for each imported name, so that adding a name does not change its neighbours."""
    found: list[ast.stmt] = []
    for node in block:
        if isinstance(node, _IMPORTS) and len(node.names) > 1:
            for alias in node.names:
                found.append(single := copy.copy(node))
                single.names = [alias]
        else:
            found.append(node)
    return found


def _aligned(old: list[ast.stmt], new: list[ast.stmt]) -> Iterator[tuple[ast.stmt | None, ast.stmt | None, bool]]:
    """Pairs that are the same, pairs that differ only inside their blocks, and statements without a partner."""
    for is_same, before, after in _matched(old, new, [*map(ast.dump, old)], [*map(ast.dump, new)]):
        if is_same:
            yield from ((first, second, True) for first, second in zip(before, after, strict=True))
            continue
        for is_alike, gone, come in _matched(before, after, [*map(_header, before)], [*map(_header, after)]):
            if is_alike:
                yield from ((first, second, False) for first, second in zip(gone, come, strict=True))
            else:
                yield from [*((each, None, False) for each in gone), *((None, each, False) for each in come)]


def _matched(
    old: list[ast.stmt], new: list[ast.stmt], old_keys: list[str], new_keys: list[str]
) -> Iterator[tuple[bool, list[ast.stmt], list[ast.stmt]]]:
    """The common start and end are set aside first: the matcher is slow on many equal statements."""
    shortest = min(len(old), len(new))
    head = next((index for index in range(shortest) if old_keys[index] != new_keys[index]), shortest)
    tail = next((index for index in range(shortest - head) if old_keys[~index] != new_keys[~index]), shortest - head)
    old_rest, new_rest = old[head : len(old) - tail], new[head : len(new) - tail]
    yield True, old[:head], new[:head]
    matcher = difflib.SequenceMatcher(None, old_keys[head : len(old) - tail], new_keys[head : len(new) - tail])
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield tag == "equal", old_rest[old_start:old_end], new_rest[new_start:new_end]
    yield True, old[len(old) - tail :], new[len(new) - tail :]


def _header(node: ast.AST) -> str:
    """A compound statement without its blocks. A simple one is like no other."""
    if not hasattr(node, "body") and not isinstance(node, ast.Match):
        return str(id(node))
    bare = copy.copy(node)
    vars(bare).update({field: [] for field in (*_BLOCKS, *_CLAUSES) if hasattr(node, field)})
    return " ".join([ast.dump(bare), *(_header(each) for field in _CLAUSES for each in getattr(node, field, ()))])
