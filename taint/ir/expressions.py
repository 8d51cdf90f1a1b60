"""Lowering expressions and assignment targets from libcst to the IR."""

from __future__ import annotations

import ast
import functools
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import attrs
import libcst as cst

from ..quiet import quietly
from . import nodes as ir
from .scope import Scope

OPERATORS = {
    "Add": "add", "Subtract": "sub", "Multiply": "mul", "Divide": "truediv", "FloorDivide": "floordiv",
    "Modulo": "mod", "Power": "pow", "MatrixMultiply": "matmul", "LeftShift": "lshift", "RightShift": "rshift",
    "BitAnd": "and", "BitOr": "or", "BitXor": "xor", "Plus": "pos", "Minus": "neg", "BitInvert": "invert",
    "Not": "not", "Equal": "eq", "NotEqual": "ne", "LessThan": "lt", "LessThanEqual": "le", "GreaterThan": "gt",
    "GreaterThanEqual": "ge", "Is": "is", "In": "in",
}  # fmt: skip
_NEGATED = {"IsNot": "is", "NotIn": "in"}
_KEYWORDS = {"None": None, "True": True, "False": False}
NONE = ir.Constant(None)


def lower(scope: Scope, node: cst.BaseExpression) -> ir.Expr:
    rule = _RULES.get(type(node))
    return rule(scope, node) if rule else ir.Unsupported(f"{type(node).__name__} is syntax that is not known")


def optional(scope: Scope, node: cst.BaseExpression | None) -> ir.Expr:
    return NONE if node is None else lower(scope, node)


def target(scope: Scope, node: cst.BaseExpression) -> ir.Expr:
    if isinstance(node, cst.Name):
        return scope.bind(node.value)
    if isinstance(node, cst.Tuple | cst.List):
        parts = (ir.Part(target(scope, each.value), stars=_stars(each)) for each in node.elements)
        return ir.Build("tuple", tuple(parts))
    return lower(scope, node)


def call(callee: ir.Expr, *arguments: ir.Expr) -> ir.Call:
    return ir.Call(callee, tuple(map(ir.Part, arguments)))


def anything() -> ir.Expr:
    return ir.Operation("anything", ())


def builtin(name: str) -> ir.Expr:
    """A builtin, whatever the program has bound its name to."""
    return ir.Import("builtins", member=name)


def arguments(scope: Scope, args: Sequence[cst.Arg]) -> tuple[ir.Part, ...]:
    return tuple(
        ir.Part(lower(scope, arg.value), ir.Constant(_keyword(arg.keyword)) if arg.keyword else None, len(arg.star))
        for arg in args
    )


def defaults(scope: Scope, params: cst.Parameters) -> tuple[tuple[str, ir.Expr], ...]:
    named = (*params.posonly_params, *params.params, *params.kwonly_params)
    return tuple((scope.spell(each.name.value), lower(scope, each.default)) for each in named if each.default)


def _keyword(name: cst.Name) -> str:
    return unicodedata.normalize("NFKC", name.value)


def _stars(element: cst.CSTNode) -> int:
    return int(isinstance(element, cst.StarredElement))


def _name(scope: Scope, node: cst.Name) -> ir.Expr:
    if node.value == "super":
        scope.mentioned.add("__class__")
    if node.value in scope.type_parameters:
        return ir.Choice(anything(), scope.use(node.value), anything())
    return ir.Constant(_KEYWORDS[node.value]) if node.value in _KEYWORDS else scope.use(node.value)


def _literal(text: str) -> ir.Constant:
    if "\\" not in text and text[0] in "'\"":
        quotes = 3 if text[:3] in ('"""', "'''") else 1
        return ir.Constant(text[quotes:-quotes])
    with quietly():
        return ir.Constant(ast.literal_eval(text))


def _string(scope: Scope, node: cst.BaseExpression) -> ir.Expr:
    pieces: list[ir.Expr] = []
    while isinstance(node, cst.ConcatenatedString):
        pieces += _pieces(scope, node.left)
        node = node.right
    pieces += _pieces(scope, node)
    texts: list[Any] = [piece.value for piece in pieces if isinstance(piece, ir.Constant)]
    if texts and len(texts) == len(pieces):
        return ir.Constant(texts[0][:0].join(texts))
    return ir.Operation("concat", tuple(pieces))


def _pieces(scope: Scope, node: cst.BaseExpression) -> list[ir.Expr]:
    if isinstance(node, cst.FormattedString):
        return list(_formatted(scope, node.parts))
    return [lower(scope, node)]


def _formatted(scope: Scope, parts: Sequence[cst.BaseFormattedStringContent]) -> Iterator[ir.Expr]:
    for part in parts:
        if isinstance(part, cst.FormattedStringText):
            escaped = any(mark in part.value for mark in "\\{}")
            yield ir.Operation("anything", ()) if escaped else ir.Constant(part.value)
            continue
        field = cst.ensure_type(part, cst.FormattedStringExpression)
        options = list(_formatted(scope, field.format_spec or ()))
        if field.conversion or field.equal:
            options.append(NONE)
        yield ir.Operation("format", (lower(scope, field.expression), *options))


def _attribute(scope: Scope, node: cst.Attribute) -> ir.Expr:
    name = scope.spell(node.attr.value)
    scope.mentioned.add(f".{name}")
    return ir.Attribute(lower(scope, node.value), name)


def _subscript(scope: Scope, node: cst.Subscript) -> ir.Expr:
    owner = lower(scope, node.value)
    parts = []
    for element in node.slice:
        index = element.slice
        if isinstance(index, cst.Slice):
            bounds = (optional(scope, bound) for bound in (index.lower, index.upper, index.step))
            parts.append(ir.Part(ir.Operation("slice", tuple(bounds))))
        else:
            index = cst.ensure_type(index, cst.Index)
            parts.append(ir.Part(lower(scope, index.value), stars=int(bool(index.star))))
    single = len(parts) == 1 and not parts[0].stars and not isinstance(node.slice[0].comma, cst.Comma)
    return ir.Item(owner, parts[0].value if single else ir.Build("tuple", tuple(parts)))


def _display(kind: Literal["tuple", "list", "set"]) -> Callable[[Scope, cst.Tuple | cst.List | cst.Set], ir.Expr]:
    return lambda scope, node: ir.Build(
        kind, tuple(ir.Part(lower(scope, each.value), stars=_stars(each)) for each in node.elements)
    )


def _dict(scope: Scope, node: cst.Dict) -> ir.Expr:
    parts = (
        ir.Part(lower(scope, each.value), lower(scope, each.key))
        if isinstance(each, cst.DictElement)
        else ir.Part(lower(scope, each.value), stars=2)
        for each in node.elements
    )
    return ir.Build("dict", tuple(parts))


def _unary(scope: Scope, node: cst.UnaryOperation) -> ir.Expr:
    name, operand = OPERATORS[type(node.operator).__name__], lower(scope, node.expression)
    if name == "neg" and isinstance(operand, ir.Constant) and isinstance(operand.value, int | float):
        return ir.Constant(-operand.value)
    return ir.Operation(name, (operand,))


def _binary(scope: Scope, node: cst.BinaryOperation) -> ir.Expr:
    return ir.Operation(OPERATORS[type(node.operator).__name__], (lower(scope, node.left), lower(scope, node.right)))


def _boolean(scope: Scope, node: cst.BooleanOperation) -> ir.Expr:
    left, right = lower(scope, node.left), lower(scope, node.right)
    return ir.Choice(left, right, None) if isinstance(node.operator, cst.And) else ir.Choice(left, None, right)


def _comparison(scope: Scope, node: cst.Comparison) -> ir.Expr:
    left, tests = lower(scope, node.left), list[ir.Expr]()
    for link in node.comparisons:
        right = following = lower(scope, link.comparator)
        if link is not node.comparisons[-1]:
            following = scope.temporary()
            right = ir.Do((ir.Assign((following,), right),), following)
        operator = type(link.operator).__name__
        test = ir.Operation(_NEGATED.get(operator) or OPERATORS[operator], (left, right))
        tests.append(ir.Operation("not", (test,)) if operator in _NEGATED else test)
        left = following
    return all_of(tests)


def all_of(tests: Sequence[ir.Expr]) -> ir.Expr:
    """The tests joined by `and`."""
    return functools.reduce(lambda rest, test: ir.Choice(test, rest, None), reversed(tests))


def _walrus(scope: Scope, node: cst.NamedExpr) -> ir.Expr:
    value, name = lower(scope, node.value), target(scope, node.target)
    if scope.yields and scope.prefix.endswith("<genexpr>.<locals>.") and isinstance(name, ir.Name):
        scope.nonlocals.add(name.id)
    return ir.Do((ir.Assign((name,), value),), name)


def _yield(scope: Scope, node: cst.Yield) -> ir.Expr:
    scope.yields = True
    if not isinstance(node.value, cst.From):
        return ir.Operation("yield", (optional(scope, node.value),))
    source, item = scope.temporary(), scope.temporary()
    relay = ir.Assign((), ir.Operation("relay", (source, ir.Operation("yield", (item,)))))
    inner = ir.Operation("delegate", (lower(scope, node.value.item),))
    steps = (ir.Assign((source,), inner), ir.Loop(item, source, (relay,)))
    return ir.Do(steps, ir.Operation("outcome", (source,)))


def _lambda(scope: Scope, node: cst.Lambda) -> ir.Expr:
    params = node.params

    def names(group: Sequence[object]) -> tuple[str, ...]:
        return tuple(scope.spell(each.name.value) for each in group if isinstance(each, cst.Param))

    parameters = ir.Parameters(
        names((*params.posonly_params, *params.params)),
        len(params.posonly_params),
        names(params.kwonly_params),
        next(iter(names([params.star_arg])), None),
        next(iter(names([params.star_kwarg])), None),
    )
    inner = scope.nested("<lambda>")
    for name in parameters.names:
        inner.renamed.pop(name, None)
    block = (ir.Jump("return", lower(inner, node.body)),)
    code = _inline_code(scope, inner, "<lambda>", block, parameters)
    scope.file.derived.setdefault("lambdas", []).append((scope.span, code))  # a live one is found by its line
    return ir.MakeFunction(code, defaults(scope, params))


def _inline_code(scope: Scope, inner: Scope, name: str, block: ir.Block, parameters: ir.Parameters) -> ir.Code:
    body = inner.finish((ir.Line(*scope.span, -1, block),), parameters)
    free = inner.mentioned - body.locals - body.cells
    scope.captured |= free
    scope.mentioned |= free
    mentions = (frozenset(each.lstrip(".") for each in free), body.nonlocals)
    return ir.Code(
        "function", scope.prefix + name, scope.file, scope.span[0], lambda: body, parameters, mentions=lambda: mentions
    )


def _clauses(scope: Scope, clause: cst.CompFor, source: ir.Expr, innermost: Callable[[], ir.Stmt]) -> ir.Loop:
    for name in _target_names(clause.target):
        scope.renamed[scope.spell(name)] = scope.temporary(name).id
    variable = target(scope, clause.target)
    tests = [lower(scope, condition.test) for condition in clause.ifs]
    following = clause.inner_for_in
    body = _clauses(scope, following, lower(scope, following.iter), innermost) if following else innermost()
    for test in reversed(tests):
        body = ir.If(test, (body,))
    return ir.Loop(variable, source, (body,))


def _target_names(node: cst.BaseExpression) -> list[str]:
    if isinstance(node, cst.Tuple | cst.List):
        return [name for each in node.elements for name in _target_names(each.value)]
    return [node.value] if isinstance(node, cst.Name) else []


def _comprehension(scope: Scope, node: cst.ListComp | cst.SetComp | cst.DictComp) -> ir.Expr:
    result, source, outer_names = scope.temporary(), lower(scope, node.for_in.iter), dict(scope.renamed)

    def add() -> ir.Stmt:
        if isinstance(node, cst.DictComp):
            return ir.Assign((ir.Item(result, lower(scope, node.key)),), lower(scope, node.value))
        return ir.Assign((), ir.Operation("collect", (result, lower(scope, node.elt))))

    loop = _clauses(scope, node.for_in, source, add)
    scope.renamed = outer_names
    empty = ir.Build(
        "dict" if isinstance(node, cst.DictComp) else "list" if isinstance(node, cst.ListComp) else "set", ()
    )
    return ir.Do((ir.Assign((result,), empty), loop), result)


def _generator(scope: Scope, node: cst.GeneratorExp) -> ir.Expr:
    source, inner = lower(scope, node.for_in.iter), scope.nested("<genexpr>")
    inner.yields = True
    parameter = inner.temporary()
    loop = _clauses(
        inner, node.for_in, parameter, lambda: ir.Assign((), ir.Operation("yield", (lower(inner, node.elt),)))
    )
    scope.bound |= inner.nonlocals  # `:=` binds outside the generator
    if scope.prefix.endswith("<genexpr>.<locals>."):
        scope.nonlocals |= inner.nonlocals
    body = (attrs.evolve(loop, is_started=True),)
    code = _inline_code(scope, inner, "<genexpr>", body, ir.Parameters((parameter.id,)))
    return call(ir.MakeFunction(code), ir.Operation("delegate", (source,)))


_RULES: dict[type, Callable[[Scope, Any], ir.Expr]] = {
    cst.Name: _name,
    cst.Integer: lambda _, node: ir.Constant(int(node.value, 0)),
    cst.Float: lambda _, node: ir.Constant(float(node.value)),
    cst.Imaginary: lambda _, node: ir.Constant(complex(node.value)),
    cst.Ellipsis: lambda *_: ir.Constant(...),
    cst.SimpleString: lambda _, node: _literal(node.value),
    cst.ConcatenatedString: _string,
    cst.FormattedString: _string,
    cst.Attribute: _attribute,
    cst.Subscript: _subscript,
    cst.Call: lambda scope, node: ir.Call(lower(scope, node.func), arguments(scope, node.args)),
    cst.Tuple: _display("tuple"),
    cst.List: _display("list"),
    cst.Set: _display("set"),
    cst.Dict: _dict,
    cst.UnaryOperation: _unary,
    cst.BinaryOperation: _binary,
    cst.BooleanOperation: _boolean,
    cst.Comparison: _comparison,
    cst.IfExp: lambda scope, node: ir.Choice(*(lower(scope, part) for part in (node.test, node.body, node.orelse))),
    cst.NamedExpr: _walrus,
    cst.Await: lambda scope, node: ir.Operation("await", (lower(scope, node.expression),)),
    cst.Yield: _yield,
    cst.Lambda: _lambda,
    cst.ListComp: _comprehension,
    cst.SetComp: _comprehension,
    cst.DictComp: _comprehension,
    cst.GeneratorExp: _generator,
}
