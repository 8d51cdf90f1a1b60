"""What can be told from the way in which a piece of code is written."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ...source import files
from ...source.finder import Location

Function = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_SCOPES = Function | ast.Lambda | ast.ClassDef | Comprehension
_NEVER = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING", "t.TYPE_CHECKING")


def chain(node: ast.expr) -> tuple[ast.expr, list[str]]:
    """`a.b.c` as `a` and the names after it."""
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names.insert(0, node.attr)
        node = node.value
    return node, names


def imported(location: Location, node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with the dotted name of what it is."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, _backported(alias.name)) if alias.asname else (top, _backported(top))
    elif isinstance(node, ast.ImportFrom):
        package = location.name.split(".")
        climbed = node.level - bool(location.folders)
        source = ".".join([*(package[: len(package) - climbed] if node.level else ()), *filter(None, [node.module])])
        for alias in node.names:
            yield alias.asname or alias.name, f"{_backported(source)}.{alias.name}"


def _backported(module: str) -> str:
    return "typing" if module == "typing_extensions" else module


def variables(function: Function | ast.Lambda, outer: frozenset[str]) -> frozenset[str]:
    """The names in the function that are plain variables, its own or those of the functions around it."""
    own = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg) and _is_parameter(each, function)}
    others: set[str] = set()
    pending: list[ast.AST] = list(function.body) if isinstance(function.body, list) else []
    for node in pending:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            own.add(node.id)
        elif isinstance(node, ast.Global):
            others.update(node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            others.update(files.bound_names(node))
        elif not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)
    return (outer | own) - others


def loop_variables(node: Comprehension) -> frozenset[str]:
    targets = (each for loop in node.generators for each in ast.walk(loop.target))
    return frozenset(each.id for each in targets if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))


def _is_parameter(name: ast.arg, function: Function | ast.Lambda) -> bool:
    return any(name is each for each in ast.iter_child_nodes(function.args))


def never_holds(test: ast.expr) -> bool:
    """The test is false in a module that is imported."""
    return isinstance(test, ast.Name | ast.Attribute | ast.Compare) and ast.unparse(test) in _NEVER


def only_binds(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Name) and decorator.id in ("staticmethod", "classmethod")


def is_passed_on(name: ast.expr, function: Function) -> bool:
    """It is the function's last parameter, as it came."""
    last = [each.arg for each in function.args.args[-1:]]
    return isinstance(name, ast.Name) and [name.id] == last and _bindings(function, name.id) == 1


def is_receiver(name: str, function: Function) -> bool:
    return name == "self" and [each.arg for each in function.args.args[:1]] == [name] and _bindings(function, name) == 1


def is_global_in(name: str, file: files.SourceFile | None) -> bool:
    """A function declares it `global`."""
    return file is None or any(isinstance(node, ast.Global) and name in node.names for node in ast.walk(file.tree))


def prefix(text: ast.expr, function: Function | None) -> str:
    """What the text certainly starts with, apart from its case."""
    match text:
        case ast.Constant(value=str(whole)):
            return whole
        case ast.JoinedStr(values=[first, *_]) | ast.BinOp(left=first, op=ast.Add()):
            return prefix(first, function)
        case ast.BinOp(left=template, op=ast.Mod()) | ast.Call(func=ast.Attribute(value=template, attr="format")):
            return re.split(r"[%{}]", prefix(template, function))[0]
        case ast.Call(func=ast.Attribute(value=inner, attr="lower" | "upper")):
            return prefix(inner, function)
        case ast.Name(id=name) if function and _bindings(function, name) == 1:
            for node in files.scope_statements(function.body):
                if isinstance(node, ast.Assign) and [getattr(each, "id", "") for each in node.targets] == [name]:
                    return prefix(node.value, None)
    return ""


def _bindings(function: Function, name: str) -> int:
    """How many places in the function, or in those inside it, may bind the name."""
    count = 0
    for node in ast.walk(function):
        if isinstance(node, ast.Name):
            count += node.id == name and not isinstance(node.ctx, ast.Load)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            count += name in node.names
        elif not isinstance(node, ast.keyword):
            count += name in (getattr(node, field, None) for field in ("arg", "name", "asname", "rest"))
    return count
