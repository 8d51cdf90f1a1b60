"""Lowering a `match` pattern to a test that binds its captures."""

from __future__ import annotations

import functools

import libcst as cst

from . import nodes as ir
from .expressions import all_of, builtin, call, lower
from .scope import Scope

_TRUE = ir.Constant(True)
#: For each name, the temporary that has its value until the whole pattern has matched.
_Captured = dict[str, ir.Name]


def test(scope: Scope, pattern: cst.MatchPattern, subject: ir.Expr) -> ir.Expr:
    captured: _Captured = {}
    matches = _test(scope, captured, pattern, subject)
    bindings = tuple(ir.Assign((scope.bind(name),), value) for name, value in captured.items())
    return all_of([matches, ir.Do(bindings, _TRUE)]) if bindings else matches


def _test(scope: Scope, captured: _Captured, pattern: cst.MatchPattern, subject: ir.Expr) -> ir.Expr:
    match pattern:
        case cst.MatchValue():
            return ir.Operation("eq", (subject, lower(scope, pattern.value)))
        case cst.MatchSingleton():
            return ir.Operation("is", (subject, lower(scope, pattern.value)))
        case cst.MatchAs():
            inner = _test(scope, captured, pattern.pattern, subject) if pattern.pattern else _TRUE
            return all_of([inner, _capture(scope, captured, pattern.name, subject)])
        case cst.MatchOr():
            options = [_test(scope, captured, each.pattern, subject) for each in pattern.patterns]
            return functools.reduce(lambda rest, option: ir.Choice(option, None, rest), reversed(options))
        case cst.MatchList() | cst.MatchTuple():
            return _sequence(scope, captured, pattern, subject)
        case cst.MatchMapping():
            return _mapping(scope, captured, pattern, subject)
        case cst.MatchClass():
            return _instance(scope, captured, pattern, subject)
    return ir.Unsupported(f"{type(pattern).__name__} is a pattern that is not known")


def _capture(scope: Scope, captured: _Captured, name: cst.Name | None, value: ir.Expr) -> ir.Expr:
    if name is None:
        return _TRUE
    return ir.Do((ir.Assign((captured.setdefault(name.value, scope.temporary()),), value),), _TRUE)


def _part(scope: Scope, captured: _Captured, pattern: cst.MatchPattern, value: ir.Expr) -> ir.Expr:
    name = scope.temporary()
    return ir.Do((ir.Assign((name,), value),), _test(scope, captured, pattern, name))


def _sequence(scope: Scope, captured: _Captured, pattern: cst.MatchList | cst.MatchTuple, subject: ir.Expr) -> ir.Expr:
    parts, tests = [], []
    for element in pattern.patterns:
        name = scope.temporary()
        parts.append(ir.Part(name, stars=int(isinstance(element, cst.MatchStar))))
        if isinstance(element, cst.MatchStar):
            tests.append(_capture(scope, captured, element.name, name))
        else:
            tests.append(_test(scope, captured, element.value, name))
    unpack = ir.Do((ir.Assign((ir.Build("tuple", tuple(parts)),), subject),), _TRUE)
    return all_of([ir.Operation("fits", (subject,)), unpack, *tests])


def _mapping(scope: Scope, captured: _Captured, pattern: cst.MatchMapping, subject: ir.Expr) -> ir.Expr:
    tests: list[ir.Expr] = [ir.Operation("fits", (subject,))]
    for element in pattern.elements:
        key = lower(scope, element.key)
        tests += [ir.Operation("in", (key, subject)), _part(scope, captured, element.pattern, ir.Item(subject, key))]
    return all_of([*tests, _capture(scope, captured, pattern.rest, ir.Build("dict", (ir.Part(subject, stars=2),)))])


def _instance(scope: Scope, captured: _Captured, pattern: cst.MatchClass, subject: ir.Expr) -> ir.Expr:
    cls = lower(scope, pattern.cls)
    tests: list[ir.Expr] = [call(builtin("isinstance"), subject, cls), ir.Operation("anything", ())]
    for index, element in enumerate(pattern.patterns):
        tests.append(
            _part(scope, captured, element.value, ir.Operation("positional", (subject, cls, ir.Constant(index))))
        )
    for keyword in pattern.kwds:
        tests.append(_part(scope, captured, keyword.pattern, ir.Attribute(subject, scope.spell(keyword.key.value))))
    return all_of(tests)
