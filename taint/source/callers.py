"""Where a program that reaches a function can start, by the names that its files mention."""

from __future__ import annotations

import ast
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import attrs

from . import disk, files
from .finder import Finder

T = TypeVar("T")
_MAIN_GUARD = re.compile(r"""__name__\s*(==|in|!=)""")


@attrs.frozen(order=True)
class Unit:
    """A function; with no name, the body of a module; with `=name`, a variable of the module."""

    path: str
    qualname: str = ""


@attrs.frozen
class Entries:
    #: Files to run as `__main__`.
    scripts: tuple[str, ...]
    #: Functions that lead there and that nothing under the roots names.
    uncalled: tuple[Unit, ...]
    #: Every function that leads there.
    leading: frozenset[Unit]
    #: Files that may lead there but do not parse.
    unreadable: tuple[str, ...]


def unit_of(path: str, definitions: Iterable[files.Definition]) -> Unit:
    """That of a statement inside these. The body of a class runs as part of what is around it."""
    around = list(definitions)
    while around and isinstance(around[-1], ast.ClassDef):
        around.pop()
    parts = (each.name if isinstance(each, ast.ClassDef) else f"{each.name}.<locals>" for each in around)
    return Unit(path, ".".join(parts).removesuffix(".<locals>"))


def entries(finder: Finder, target: Unit, max_lines: int) -> Entries | None:
    """None if that would mean parsing more than `max_lines`."""
    if target not in finder.derived:
        finder.derived[target] = _entries(finder, target, max_lines)
    found: Entries | None = finder.derived[target]
    return found


def _entries(finder: Finder, target: Unit, max_lines: int) -> Entries | None:
    if _Survey not in finder.derived:
        finder.derived[_Survey] = {path: _text(path) for path in finder.project_files()}
    edited = {path: file.text for path, file in finder.edited.items()}
    survey = _Survey(finder, finder.derived[_Survey] | {target.path: _text(target.path)} | edited, max_lines)
    try:
        importers = survey.graph(target.path, lambda path: survey.importing(finder.module_name(path), path))
        tops = _sources(importers)
        scripts = [path for path in importers if path in tops or survey.runs_by_itself(path)]
        calls = survey.graph(target, survey.calling)
    except _TooLarge:
        return None
    uncalled = sorted(unit for unit in _sources(calls) if unit.qualname and not unit.qualname.startswith("="))
    readable = sorted(path for path in scripts if path not in survey.unreadable)
    return Entries(tuple(readable), tuple(uncalled), frozenset(calls), tuple(survey.unreadable))


def united(parts: Iterable[Entries]) -> Entries:
    scripts, uncalled, leading, unreadable = (
        dict.fromkeys(each for group in field for each in group)
        for field in zip(*(attrs.astuple(part, recurse=False) for part in parts), strict=True)
    )
    return Entries(tuple(scripts), tuple(uncalled), frozenset(leading), tuple(unreadable))


def _sources(graph: Any) -> set[Any]:
    """The nodes that nothing leads to, apart from the others in their cycle."""
    import networkx as nx

    groups = nx.condensation(graph)
    return {member for node in groups if not groups.in_degree(node) for member in groups.nodes[node]["members"]}


class _TooLarge(Exception):
    pass


@attrs.define
class _Survey:
    finder: Finder
    texts: dict[str, str]
    lines_left: int
    unreadable: list[str] = attrs.Factory(list)
    _trees: dict[str, ast.Module] = attrs.Factory(dict)
    _mentions: dict[str, dict[str, list[Unit]]] = attrs.Factory(dict)

    def graph(self, end: T, before: Callable[[T], Iterable[T]]) -> Any:
        """Everything that leads to `end`."""
        import networkx as nx

        graph, nodes = nx.DiGraph(), [end]
        graph.add_node(end)
        for node in nodes:
            for other in before(node):
                nodes += [other] if other not in graph else []
                graph.add_edge(other, node)
        return graph

    def importing(self, module: str, path: str) -> list[str]:
        """To import a module, or what its package takes from it, a file has to name one or the other."""
        self._tree(path)
        word = _word(module.rpartition(".")[2])
        return [other for other, text in self.texts.items() if other != path and word.search(text)]

    def runs_by_itself(self, path: str) -> bool:
        """It has a main guard, or its top level calls something for the effect."""
        statements = files.scope_statements(self._tree(path).body)
        acts = any(isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) for node in statements)
        return acts or bool(_MAIN_GUARD.search(self.texts[path]))

    def calling(self, unit: Unit) -> Iterator[Unit]:
        for name in _names_that_call(unit):
            word = _word(name)
            for path in (path for path, text in self.texts.items() if word.search(text)):
                if path not in self._mentions:
                    self._mentions[path] = _mentions(path, self._tree(path))
                yield from self._mentions[path].get(name, ())

    def _tree(self, path: str) -> ast.Module:
        if path not in self._trees:
            self.lines_left -= self.texts[path].count("\n")
            if self.lines_left < 0:
                raise _TooLarge
            try:
                self._trees[path] = self.finder.read(path).tree
            except files.Unreadable:
                self.unreadable.append(path)
                self._trees[path] = ast.Module([], [])
        return self._trees[path]


def _text(path: str) -> str:
    try:
        text = disk.content(path, whole=True).decode("utf-8", "replace")
    except OSError:
        return ""
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def _word(name: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(name)}\b(?<!\w{re.escape(name)})")


def _names_that_call(unit: Unit) -> list[str]:
    """A special method is called by way of its class."""
    if not unit.qualname:
        return []
    parts = [part for part in unit.qualname.removeprefix("=").split(".") if part != "<locals>"]
    implicit = parts[-1].startswith("__") and parts[-1].endswith("__")
    return parts[-2:-1] if implicit and len(parts) > 1 else parts[-1:]


def _mentions(path: str, tree: ast.Module) -> dict[str, list[Unit]]:
    """For each name, the units of the file that use it."""
    originals = {node.asname: node.name for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname}
    found: dict[str, list[Unit]] = {}
    pending: list[tuple[ast.AST, list[str], str]] = [(tree, [""], "")]
    while pending:
        node, units, prefix = pending.pop()
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            name = node.id if isinstance(node, ast.Name) else node.attr
            for spelling in {name, originals.get(name, name)}:
                found.setdefault(spelling, []).extend(Unit(path, unit) for unit in units)
        if isinstance(node, ast.Assign | ast.AnnAssign) and units == [""]:  # the variable may hold the function
            units = ["", *(f"={name}" for name in files.bound_names(node))]
        for child in ast.iter_child_nodes(node):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and isinstance(child, ast.stmt):
                pending.append((child, [prefix + node.name], f"{prefix}{node.name}.<locals>."))
            else:
                pending.append((child, units, f"{prefix}{node.name}." if isinstance(node, ast.ClassDef) else prefix))
    return found
