"""What makes a safe heal a poor fix. These marks come from the text alone, and change no verdict."""

from __future__ import annotations

import ast
from collections.abc import Iterator

import attrs

from ..taint.quiet import quietly
from ..taint.source import files
from ..taint.source.files import Definition

_CHANGING = frozenset("append extend insert update setdefault pop remove clear add discard popitem sort".split())
_REPORTING = frozenset("print debug info warning warn error exception critical log".split())
_DISPLAYS: dict[type, str] = {
    ast.List: "list", ast.ListComp: "list", ast.Dict: "dict", ast.DictComp: "dict", ast.Set: "set",
    ast.SetComp: "set", ast.Tuple: "tuple", ast.JoinedStr: "str",
}  # fmt: skip
_BUILTIN = frozenset("str bytes int float bool list dict set tuple None".split())


@attrs.frozen
class Mark:
    #: `hard-coded`, `swallowed`, `extra-writes` or `return-type`.
    kind: str
    message: str


def marks(heal: str, failed: ast.stmt, scope: ast.Module | Definition, *, retry: bool) -> tuple[Mark, ...]:
    with quietly():
        body = ast.parse(heal).body
    statements = list(files.scope_statements(body))
    found = [*_swallowed(statements), *_hard_coded(statements, failed), *_extra_writes(body, failed, scope)]
    return (*([] if retry else found), *_return_type(statements, scope))


def _swallowed(statements: list[ast.stmt]) -> Iterator[Mark]:
    def does_nothing(node: ast.stmt) -> bool:
        value = getattr(node, "value", None)
        if isinstance(node, ast.Expr) and isinstance(value, ast.Call):
            return getattr(value.func, "attr", getattr(value.func, "id", "")) in _REPORTING
        if isinstance(node, ast.Return):
            return value is None or _type_of(value) == "None"
        idle = ast.Pass | ast.Continue | ast.Break | ast.If | ast.Import | ast.ImportFrom
        return isinstance(node, idle) or (isinstance(node, ast.Expr) and isinstance(value, ast.Constant))

    if all(map(does_nothing, statements)):
        yield Mark("swallowed", "the heal only swallows the error")


def _hard_coded(statements: list[ast.stmt], failed: ast.stmt) -> Iterator[Mark]:
    wanted = set(_places(failed))
    literal: set[str] = set()
    for node in statements:
        value = getattr(node, "value", None)
        if value is None or not (_is_literal(value) or getattr(value, "id", None) in literal):
            literal -= set(_places(node))
        elif (isinstance(node, ast.Return) and _type_of(value) != "None") or not wanted.isdisjoint(_places(node)):
            yield Mark("hard-coded", f"the result is hard-coded: `{ast.unparse(node)[:80]}`")
            return
        else:
            literal.update(_places(node))


def _is_literal(value: ast.expr) -> bool:
    called = {id(node.func) for node in ast.walk(value) if isinstance(node, ast.Call) and (node.args or node.keywords)}
    return not any(isinstance(node, ast.Name) and id(node) not in called for node in ast.walk(value))


def _places(statement: ast.AST) -> Iterator[str]:
    """What it assigns, deletes, or changes by a well-known method."""
    own = {
        id(part)
        for node in ast.walk(statement)
        if isinstance(node, ast.comprehension)
        for part in ast.walk(node.target)
    }
    for node in ast.walk(statement):
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) and id(node) not in own:
            if not isinstance(node, ast.Tuple | ast.List | ast.Starred):
                yield ast.unparse(node)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _CHANGING:
            yield ast.unparse(node.func.value)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("setattr", "delattr") and node.args[1:]:
            yield f"{ast.unparse(node.args[0])}.{getattr(node.args[1], 'value', '')}"


def _extra_writes(body: list[ast.stmt], failed: ast.stmt, scope: ast.Module | Definition) -> Iterator[Mark]:
    own = set(_places(failed))
    named = {getattr(node, "id", None) or getattr(node, "arg", None) for node in ast.walk(scope)}
    written = dict.fromkeys(_places(ast.Module(body, [])))
    temporaries = {place for place in written if place.isidentifier() and place not in named}
    extra = [
        place
        for place in written
        if not any(place == each or place.startswith((f"{each}.", f"{each}[")) for each in own | temporaries)
    ]
    if extra:
        shown = ", ".join(f"`{place}`" for place in extra[:4])
        yield Mark("extra-writes", f"the heal writes {shown}, which the failed statement would not have")


def _return_type(statements: list[ast.stmt], scope: ast.Module | Definition) -> Iterator[Mark]:
    if not isinstance(scope, ast.FunctionDef | ast.AsyncFunctionDef):
        return
    own = list(files.scope_statements(scope.body))
    usual = (
        _annotated(scope.returns)
        if scope.returns
        else {_returned(node, own) for node in own if isinstance(node, ast.Return)}
    )
    for given in (_returned(node, statements) for node in statements if isinstance(node, ast.Return)):
        fits = given in usual or (given == "int" and "float" in usual) or (None in usual and given != "None")
        if given and usual and not fits and (usual - {None}):
            names = " or ".join(sorted(filter(None, usual)))
            yield Mark("return-type", f"the heal returns {given} where `{scope.name}` returns {names}")
            return


def _returned(node: ast.Return, statements: list[ast.stmt]) -> str | None:
    if not isinstance(node.value, ast.Name):
        return _type_of(node.value) if node.value else "None"
    assigned = (
        each for each in statements if isinstance(each, ast.Assign) and node.value.id in files.bound_names(each)
    )
    kinds = {_type_of(each.value) if isinstance(each.targets[0], ast.Name) else None for each in assigned}
    return kinds.pop() if len(kinds) == 1 else None


def _type_of(value: ast.expr) -> str | None:
    if isinstance(value, ast.Constant):
        return "None" if value.value is None else type(value.value).__name__
    if isinstance(value, ast.UnaryOp):
        return "bool" if isinstance(value.op, ast.Not) else _type_of(value.operand)
    called = getattr(value.func, "id", "") if isinstance(value, ast.Call) else ""
    return _DISPLAYS.get(type(value)) or (called if called in _BUILTIN else "int" if called == "len" else None)


def _annotated(node: ast.expr) -> set[str | None]:
    """Anything but a builtin type is there by its name and as None, since other types may fit it."""
    if isinstance(node, ast.BinOp):
        return _annotated(node.left) | _annotated(node.right)
    name = ast.unparse(node.value if isinstance(node, ast.Subscript) else node).rpartition(".")[2]
    if isinstance(node, ast.Subscript) and name in ("Optional", "Union"):
        parts = getattr(node.slice, "elts", [node.slice])
        return {each for part in parts for each in _annotated(part)} | ({"None"} if name == "Optional" else set())
    if name in ("Any", "object") or (isinstance(node, ast.Constant) and node.value):
        return {None, "None"}
    return {name.lower()} if name != "None" and name.lower() in _BUILTIN else {name} if name == "None" else {name, None}
