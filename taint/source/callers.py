"""Where a program that reaches a function can start, by the names that its files mention."""

from __future__ import annotations

import ast
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import attrs

from . import files
from .finder import Finder

_MAIN_GUARD = re.compile(r"""__name__\s*(==|in|!=)""")


@attrs.frozen(order=True)
class Unit:
    """A function, or with no name the body of a module."""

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


def entries(finder: Finder, target: Unit) -> Entries:
    import networkx as nx

    texts = {path: _text(path) for path in finder.project_files()}
    texts.setdefault(target.path, _text(target.path))
    unreadable: dict[str, None] = {}

    imports = nx.DiGraph()
    imports.add_node(target.path)
    paths = [target.path]
    for path in paths:
        # A package's modules are also imported by importing what its `__init__` re-exports, which names them.
        word = _word(finder.module_name(path).rpartition(".")[2])
        for other in texts:
            if other != path and word.search(texts[other]):
                paths += [other] if other not in imports else []
                imports.add_edge(other, path)
    groups = nx.condensation(imports)
    tops = {path for node in groups if not groups.in_degree(node) for path in groups.nodes[node]["members"]}
    scripts = [path for path in paths if path in tops or _MAIN_GUARD.search(texts[path]) or _acts(path, unreadable)]

    calls = nx.DiGraph()
    calls.add_node(target)
    units = [target]
    for unit in units:
        for name in _names_that_call(unit):
            for path in (path for path in paths if name in texts[path]):
                for caller in _mentioning(path, name, unreadable):
                    units += [caller] if caller not in calls else []
                    calls.add_edge(caller, unit)
    groups = nx.condensation(calls)
    first = {unit for node in groups if not groups.in_degree(node) for unit in groups.nodes[node]["members"]}
    uncalled = sorted(unit for unit in first if unit.qualname)
    return Entries(tuple(sorted(set(scripts) - set(unreadable))), tuple(uncalled), frozenset(units), tuple(unreadable))


def _text(path: str) -> str:
    try:
        text = Path(path).read_bytes().decode("utf-8", "replace")
    except OSError:
        return ""
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def _word(name: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(name)}\b(?<!\w{re.escape(name)})")


def _tree(path: str, unreadable: dict[str, None]) -> ast.Module:
    try:
        return files.read(path).tree
    except files.Unreadable:
        unreadable[path] = None
        return ast.Module([], [])


def _acts(path: str, unreadable: dict[str, None]) -> bool:
    """Its top level calls something for the effect, so it may be run on its own although others import it."""
    statements = files.scope_statements(_tree(path, unreadable).body)
    return any(isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) for node in statements)


def _names_that_call(unit: Unit) -> list[str]:
    """A special method is called by way of its class, and a nested function by way of the one that makes it."""
    if not unit.qualname:
        return []
    parts = [part for part in unit.qualname.split(".") if part != "<locals>"]
    implicit = parts[-1].startswith("__") and parts[-1].endswith("__")
    return parts[-2:-1] if implicit and len(parts) > 1 else parts[-1:]


def _mentioning(path: str, name: str, unreadable: dict[str, None]) -> Iterator[Unit]:
    tree = _tree(path, unreadable)
    renamed = (node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.name == name)
    spellings = {name, *filter(None, renamed)}
    pending: list[tuple[ast.AST, str, str]] = [(tree, "", "")]
    while pending:
        node, unit, prefix = pending.pop()
        if getattr(node, "id", None) in spellings or getattr(node, "attr", None) == name:
            yield Unit(path, unit)
        for child in ast.iter_child_nodes(node):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and isinstance(child, ast.stmt):
                pending.append((child, prefix + node.name, f"{prefix}{node.name}.<locals>."))
            else:
                pending.append((child, unit, f"{prefix}{node.name}." if isinstance(node, ast.ClassDef) else prefix))
