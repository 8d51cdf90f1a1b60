"""Lowering statements and definitions from libcst to the IR.

Each concrete statement is walked beside its `ast` twin, which has the line numbers.
"""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from ..source.files import Definition, SourceFile, Unreadable, first_line, last_line, scope_statements
from . import annotating, expressions, parsing, patterns
from . import nodes as ir
from .expressions import anything, builtin, call, lower, target
from .scope import Scope

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
_MAX_LITERAL_LINES = 200
_NO_PARAMETERS = ir.Parameters()
_REACHING = (ast.Import, ast.ImportFrom, ast.Call, ast.Attribute, ast.Subscript, ast.Global, Definition)
_CODE_PARTS = (ast.Name, ast.Attribute, ast.Call, ast.Lambda, ast.comprehension)


def module_code(file: SourceFile) -> ir.Code:
    if "code" not in file.derived:
        file.derived["code"] = ir.Code("module", "<module>", file, 1, lambda: _body(Scope(file), file.tree.body))
    code: ir.Code = file.derived["code"]
    return code


def statement_code(file: SourceFile, node: ast.stmt) -> ir.Code:
    """One top-level statement as a module of its own."""
    if node not in file.derived:
        file.derived[node] = ir.Code("module", "<module>", file, node.lineno, lambda: _body(Scope(file), [node]))
    code: ir.Code = file.derived[node]
    return code


def heal_code(file: SourceFile, class_name: str) -> ir.Code:
    return ir.Code(
        "heal", "<heal>", file, 1, lambda: _body(Scope(file, "", class_name, itertools.count(-1, -1)), file.tree.body)
    )


def function_code(file: SourceFile, node: FunctionNode, around: Sequence[Definition]) -> ir.Code:
    """The function, given the definitions that enclose it."""
    prefix = "".join(f"{each.name}." + ("" if isinstance(each, ast.ClassDef) else "<locals>.") for each in around)
    classes = [each.name for each in around if isinstance(each, ast.ClassDef)]
    hidden = frozenset().union(*map(annotating.type_parameters, around))
    return _function_code(Scope(file, prefix, classes[-1] if classes else "", type_parameters=hidden), node)


def _function_code(outer: Scope, node: FunctionNode) -> ir.Code:
    key = (node, "function")
    if key not in outer.file.derived:
        qualname, spec = outer.prefix + node.name, node.args
        scope = Scope(outer.file, f"{qualname}.<locals>.", outer.class_name)
        scope.type_parameters = outer.type_parameters | annotating.type_parameters(node)
        parameters = ir.Parameters(
            tuple(scope.spell(arg.arg) for arg in (*spec.posonlyargs, *spec.args)),
            len(spec.posonlyargs),
            tuple(scope.spell(arg.arg) for arg in spec.kwonlyargs),
            scope.spell(spec.vararg.arg) if spec.vararg else None,
            scope.spell(spec.kwarg.arg) if spec.kwarg else None,
        )
        outer.file.derived[key] = ir.Code(
            "function",
            qualname,
            outer.file,
            first_line(node),
            lambda: _body(scope, node.body, parameters),
            parameters,
            isinstance(node, ast.AsyncFunctionDef),
            functools.cache(lambda: _mentions(scope, node)),
        )
    code: ir.Code = outer.file.derived[key]
    return code


def _mentions(scope: Scope, function: FunctionNode) -> tuple[frozenset[str], frozenset[str]]:
    used, assigned = {"__class__"}, set()
    for node in ast.walk(function):
        if isinstance(node, ast.Name):
            used.add(node.id)
        elif isinstance(node, ast.Attribute):
            used.add(node.attr)
            if not isinstance(node.ctx, ast.Load):
                assigned.add(f".{node.attr}")
        elif isinstance(node, ast.Global | ast.Nonlocal):
            assigned.update(node.names)
        elif isinstance(node, ast.alias):
            used.update(node.name.split("."))
    return frozenset(map(scope.spell, used)), frozenset(map(scope.spell, assigned))


def _body(scope: Scope, nodes: list[ast.stmt], parameters: ir.Parameters = _NO_PARAMETERS) -> ir.Body:
    """Lower a whole scope. In a module, a statement that cannot be read spoils only itself."""
    if nodes and isinstance(nodes[0], ast.Expr) and isinstance(nodes[0].value, ast.Constant):
        nodes = nodes[1:]
    block: list[ir.Stmt] = []
    for run in _runs(nodes):
        try:
            if table := _data_table(scope, run[0]):
                block.append(table)
            else:
                block += _paired(scope, parsing.parse(scope.file, run), run)
        except (Unreadable, RecursionError) as error:
            reason = str(error) if isinstance(error, Unreadable) else f"{scope.file.path} is nested too deeply"
            failure = ir.Assign((), ir.Unsupported(reason, all(map(_is_contained, run))))
            block.append(ir.Line(first_line(run[0]), last_line(run[-1]), -1, (failure,)))
    return scope.finish(tuple(block), parameters)


def _is_contained(node: ast.stmt) -> bool:
    return not any(isinstance(part, _REACHING) for part in ast.walk(node))


def _runs(nodes: list[ast.stmt]) -> list[list[ast.stmt]]:
    """Group statements for parsing; a long assignment stands alone, since it may be only data."""
    runs: list[list[ast.stmt]] = []
    for node in nodes:
        if runs and not _is_long_assignment(node) and not _is_long_assignment(runs[-1][0]):
            runs[-1].append(node)
        else:
            runs.append([node])
    return runs


def _is_long_assignment(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign | ast.AnnAssign) and last_line(node) - node.lineno > _MAX_LITERAL_LINES


def _data_table(scope: Scope, node: ast.stmt) -> ir.Line | None:
    """Hundreds of lines of literals are some clean data; parsing them again would gain nothing."""
    if not isinstance(node, ast.Assign | ast.AnnAssign) or not _is_long_assignment(node) or node.value is None:
        return None
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    names = [each.id for each in targets if isinstance(each, ast.Name)]
    if len(names) < len(targets) or any(isinstance(part, _CODE_PARTS) for part in ast.walk(node.value)):
        return None
    if isinstance(node, ast.AnnAssign) and any(isinstance(part, ast.Call) for part in ast.walk(node.annotation)):
        return None
    assign = ir.Assign(tuple(map(scope.bind, names)), ir.Operation("data", ()))
    return ir.Line(node.lineno, last_line(node), node.col_offset, (assign,))


def _block(scope: Scope, suite: cst.BaseSuite | cst.Else | cst.Finally | None, twins: list[ast.stmt]) -> ir.Block:
    if suite is None:
        return ()
    inner = suite if isinstance(suite, cst.BaseSuite) else suite.body
    return _paired(scope, parsing.flatten(inner.body), twins)


def _paired(scope: Scope, nodes: Sequence[parsing.Statement], twins: list[ast.stmt]) -> ir.Block:
    if len(nodes) != len(twins):
        raise Unreadable(f"libcst and Python disagree about the statements at {scope.file.path}:{scope.span[0]}")
    lines = []
    for node, twin in zip(nodes, twins, strict=True):
        scope.span = span = (first_line(twin), last_line(twin))
        rule = _RULES.get(type(node))
        unknown = ir.Assign((), ir.Unsupported(f"{type(node).__name__} is syntax that is not known"))
        lines.append(ir.Line(*span, twin.col_offset, rule(scope, node, twin) if rule else (unknown,)))
    return tuple(lines)


def _assign(scope: Scope, node: cst.Assign, _: ast.stmt) -> ir.Block:
    return (ir.Assign(tuple(target(scope, each.target) for each in node.targets), lower(scope, node.value)),)


def _annotated(scope: Scope, node: cst.AnnAssign, twin: ast.AnnAssign) -> ir.Block:
    place = target(scope, node.target)
    if node.value:
        steps: ir.Block = (ir.Assign((place,), lower(scope, node.value)),)
    else:  # a target is still evaluated, up to its last step
        parts = [getattr(place, field, None) for field in ("owner", "key")]
        steps = tuple(ir.Assign((), part) for part in parts if part)
    if scope.prefix.endswith("<locals>."):
        return steps
    if isinstance(place, ir.Name):
        scope.annotations.append((place.id, ast.unparse(twin.annotation)))
    return (*steps, *annotating.block(scope, [node.annotation.annotation]))


def _augmented(scope: Scope, node: cst.AugAssign, _: ast.stmt) -> ir.Block:
    place, steps = target(scope, node.target), list[ir.Stmt]()

    def once(value: ir.Expr) -> ir.Expr:
        if isinstance(value, ir.Name | ir.Constant):
            return value
        name = scope.temporary()
        steps.append(ir.Assign((name,), value))
        return name

    if isinstance(place, ir.Attribute):
        place = ir.Attribute(once(place.owner), place.name)
    elif isinstance(place, ir.Item):
        place = ir.Item(once(place.owner), once(place.key))
    operator = expressions.OPERATORS[type(node.operator).__name__.removesuffix("Assign")]
    return (*steps, ir.Assign((place,), ir.Operation(f"i{operator}", (place, lower(scope, node.value)))))


def _delete(scope: Scope, node: cst.Del, _: ast.stmt) -> ir.Block:
    def each(place: ir.Expr) -> list[ir.Stmt]:
        if isinstance(place, ir.Build):
            return [step for part in place.parts for step in each(part.value)]
        return [ir.Delete(place)]

    return tuple(each(target(scope, node.target)))


def _raise(scope: Scope, node: cst.Raise, _: ast.stmt) -> ir.Block:
    error = lower(scope, node.exc) if node.exc else None
    return (ir.Raise(error, lower(scope, node.cause.item) if node.cause else None),)


def _assert(scope: Scope, node: cst.Assert, _: ast.stmt) -> ir.Block:
    failure = ir.Raise(call(builtin("AssertionError"), expressions.optional(scope, node.msg)))
    # Under `python -O` the statement does nothing, so it may never end a path by itself.
    return (ir.If(anything(), (ir.If(lower(scope, node.test), (), (failure,)),)),)


def _import(scope: Scope, _: cst.Import, twin: ast.Import) -> ir.Block:
    return tuple(
        ir.Assign(
            (scope.bind(alias.asname or alias.name.partition(".")[0]),), ir.Import(alias.name, top=not alias.asname)
        )
        for alias in twin.names
    )


def _import_from(scope: Scope, _: cst.ImportFrom, twin: ast.ImportFrom) -> ir.Block:
    return tuple(
        ir.Assign(
            () if alias.name == "*" else (scope.bind(alias.asname or alias.name),),
            ir.Import(twin.module or "", twin.level, alias.name),
        )
        for alias in twin.names
    )


def _declare(scope: Scope, node: cst.Global | cst.Nonlocal, _: ast.stmt) -> ir.Block:
    declared = scope.globals if isinstance(node, cst.Global) else scope.nonlocals
    declared.update(scope.use(item.name.value).id for item in node.names)
    return ()


def _change(scope: Scope, node: cst.If, twin: ast.If) -> ir.Block:
    assert not isinstance(node.orelse, cst.If)
    removed, outer = _block(scope, node.orelse, twin.orelse), scope.file
    scope.file = file = outer.as_heal
    try:
        added = _block(scope, node.body, twin.body)
    finally:
        scope.file = outer
    drops_guard = any(isinstance(each, ast.Raise | ast.Assert) for each in scope_statements(twin.orelse))
    return (ir.Change(removed, added, file, any(map(_may_raise, (*twin.body, *twin.orelse))), drops_guard),)


def _may_raise(node: ast.stmt) -> bool:
    if isinstance(node, ast.Assign):
        return not (isinstance(node.value, ast.Constant) and all(isinstance(each, ast.Name) for each in node.targets))
    return not isinstance(node, ast.Pass)


def _if(scope: Scope, node: cst.If, twin: ast.If) -> ir.Block:
    if twin in scope.file.changes:
        return _change(scope, node, twin)
    test, then = lower(scope, node.test), _block(scope, node.body, twin.body)
    if isinstance(node.orelse, cst.If):
        return (ir.If(test, then, _paired(scope, [node.orelse], twin.orelse)),)
    return (ir.If(test, then, _block(scope, node.orelse, twin.orelse)),)


def _loop(scope: Scope, node: cst.For | cst.While, twin: ast.For | ast.While) -> ir.Block:
    variable = target(scope, node.target) if isinstance(node, cst.For) else None
    head = lower(scope, node.iter if isinstance(node, cst.For) else node.test)
    return (ir.Loop(variable, head, _block(scope, node.body, twin.body), _block(scope, node.orelse, twin.orelse)),)


def _try(scope: Scope, node: cst.Try | cst.TryStar, twin: ast.Try) -> ir.Block:
    block = _block(scope, node.body, twin.body)
    clauses: Sequence[cst.ExceptHandler | cst.ExceptStarHandler] = node.handlers
    handlers = tuple(
        ir.Handler(
            lower(scope, handler.type) if handler.type else None,
            scope.bind(other.name).id if other.name else None,
            _block(scope, handler.body, other.body),
        )
        for handler, other in zip(clauses, twin.handlers, strict=True)
    )
    if isinstance(node, cst.TryStar):
        handlers = (_group_handler(scope, handlers),)
    if handlers:
        block = (ir.Try(block, handlers, _block(scope, node.orelse, twin.orelse)),)
    return (ir.Finally(block, _block(scope, node.finalbody, twin.finalbody)),) if node.finalbody else block


def _group_handler(scope: Scope, handlers: tuple[ir.Handler, ...]) -> ir.Handler:
    """Any number of `except*` clauses may run for one error, and a part of it may go on."""
    caught, steps = scope.temporary(), list[ir.Stmt]()
    asked: list[ir.Expr] = [caught]  # an earlier clause decides what is left for a later one
    for handler in handlers:
        asked.append(kind := scope.temporary())
        steps.append(ir.Assign((kind,), handler.classes or ir.Constant(None)))
        group = call(builtin("ExceptionGroup"), ir.Constant(""), ir.Build("list", (ir.Part(caught),)))
        bind = ir.Assign((ir.Name(handler.name),) if handler.name else (), ir.Choice(anything(), caught, group))
        steps.append(ir.If(ir.Operation("splits", tuple(asked)), (bind, *handler.body)))
    return ir.Handler(None, caught.id, (*steps, ir.If(ir.Operation("splits", tuple(asked)), (ir.Raise(None),))))


def _with(scope: Scope, node: cst.With, twin: ast.With) -> ir.Block:
    items = [(lower(scope, item.item), target(scope, item.asname.name) if item.asname else None) for item in node.items]
    block = _block(scope, node.body, twin.body)
    for manager, variable in reversed(items):
        block = (ir.With(manager, variable, block, bool(node.asynchronous)),)
    return block


def _match(scope: Scope, node: cst.Match, twin: ast.Match) -> ir.Block:
    subject, value, cases = scope.temporary(), lower(scope, node.subject), []
    for case, other in zip(node.cases, twin.cases, strict=True):
        tests = [patterns.test(scope, case.pattern, subject), *([lower(scope, case.guard)] if case.guard else [])]
        cases.append((expressions.all_of(tests), _block(scope, case.body, other.body)))
    rest: ir.Block = ()
    for test, body in reversed(cases):
        rest = (ir.If(test, body, rest),)
    return (ir.Assign((subject,), value), *rest)


def _define(scope: Scope, node: cst.FunctionDef | cst.ClassDef, made: ir.Expr, annotations: ir.Block) -> ir.Block:
    for decorator in reversed(node.decorators):
        made = call(lower(scope, decorator.decorator), made)
    return (*annotations, ir.Assign((scope.bind(node.name.value),), made))


def _function(scope: Scope, node: cst.FunctionDef, twin: FunctionNode) -> ir.Block:
    code = _function_code(scope, twin)
    if "<locals>" in scope.prefix:
        used, assigned = code.mentions()
        scope.captured |= used | assigned
        scope.mentioned |= used | assigned
    made = ir.MakeFunction(code, expressions.defaults(scope, node.params))
    return _define(scope, node, made, annotating.block(scope, annotating.of_function(node)))


def _class(scope: Scope, node: cst.ClassDef, twin: ast.ClassDef) -> ir.Block:
    qualname = scope.prefix + twin.name
    inner = Scope(scope.file, f"{qualname}.", twin.name, scope.counter)
    inner.type_parameters = scope.type_parameters | annotating.type_parameters(twin)
    parts = expressions.arguments(scope, (*node.bases, *node.keywords))
    body = inner.finish(_block(inner, node.body, twin.body), ir.Parameters())
    scope.captured |= inner.mentioned
    scope.mentioned |= inner.mentioned
    made = ir.MakeClass(ir.Code("class", qualname, scope.file, twin.lineno, lambda: body), parts)
    return _define(scope, node, made, annotating.block(scope, annotating.of_type_parameters(node)))


def _type_alias(scope: Scope, node: cst.TypeAlias, _: ast.stmt) -> ir.Block:
    parts = [*annotating.of_type_parameters(node), node.value]
    return (ir.Assign((scope.bind(node.name.value),), anything()), *annotating.block(scope, parts))


_RULES: dict[type, Callable[[Scope, Any, Any], ir.Block]] = {
    cst.Expr: lambda scope, node, _: (ir.Assign((), lower(scope, node.value)),),
    cst.Assign: _assign,
    cst.AnnAssign: _annotated,
    cst.AugAssign: _augmented,
    cst.Del: _delete,
    cst.Pass: lambda *_: (),
    cst.Return: lambda scope, node, _: (ir.Jump("return", expressions.optional(scope, node.value)),),
    cst.Break: lambda *_: (ir.Jump("break"),),
    cst.Continue: lambda *_: (ir.Jump("continue"),),
    cst.Raise: _raise,
    cst.Assert: _assert,
    cst.Import: _import,
    cst.ImportFrom: _import_from,
    cst.Global: _declare,
    cst.Nonlocal: _declare,
    cst.If: _if,
    cst.For: _loop,
    cst.While: _loop,
    cst.Try: _try,
    cst.TryStar: _try,
    cst.With: _with,
    cst.Match: _match,
    cst.FunctionDef: _function,
    cst.ClassDef: _class,
    cst.TypeAlias: _type_alias,
}
