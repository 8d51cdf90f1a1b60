"""Lowering a `match` pattern to a test that binds its captures."""

from __future__ import annotations

import functools

import libcst as cst

from . import nodes as ir
from .expressions import all_of, builtin, call, lower
from .scope import Scope

_TRUE = ir.Constant(True)


def test(scope: Scope, pattern: cst.MatchPattern, subject: ir.Expr) -> ir.Expr:
    match pattern:
        case cst.MatchValue():
            return ir.Operation("eq", (subject, lower(scope, pattern.value)))
        case cst.MatchSingleton():
            return ir.Operation("is", (subject, lower(scope, pattern.value)))
        case cst.MatchAs():
            inner = test(scope, pattern.pattern, subject) if pattern.pattern else _TRUE
            return all_of([inner, _capture(scope, pattern.name, subject)])
        case cst.MatchOr():
            options = [test(scope, each.pattern, subject) for each in pattern.patterns]
            return functools.reduce(lambda rest, option: ir.Choice(option, None, rest), reversed(options))
        case cst.MatchList() | cst.MatchTuple():
            return _sequence(scope, pattern, subject)
        case cst.MatchMapping():
            return _mapping(scope, pattern, subject)
        case cst.MatchClass():
            return _instance(scope, pattern, subject)
    return ir.Unsupported(f"{type(pattern).__name__} is a pattern that is not known")


def _capture(scope: Scope, name: cst.Name | None, value: ir.Expr) -> ir.Expr:
    return ir.Do((ir.Assign((scope.bind(name.value),), value),), _TRUE) if name else _TRUE


def _part(scope: Scope, pattern: cst.MatchPattern, value: ir.Expr) -> ir.Expr:
    name = scope.temporary()
    return ir.Do((ir.Assign((name,), value),), test(scope, pattern, name))


def _sequence(scope: Scope, pattern: cst.MatchList | cst.MatchTuple, subject: ir.Expr) -> ir.Expr:
    parts, tests = [], []
    for element in pattern.patterns:
        name = scope.temporary()
        parts.append(ir.Part(name, stars=int(isinstance(element, cst.MatchStar))))
        if isinstance(element, cst.MatchStar):
            tests.append(_capture(scope, element.name, name))
        else:
            tests.append(test(scope, element.value, name))
    unpack = ir.Do((ir.Assign((ir.Build("tuple", tuple(parts)),), subject),), _TRUE)
    return all_of([ir.Operation("fits", (subject,)), unpack, *tests])


def _mapping(scope: Scope, pattern: cst.MatchMapping, subject: ir.Expr) -> ir.Expr:
    tests: list[ir.Expr] = [ir.Operation("fits", (subject,))]
    for element in pattern.elements:
        key = lower(scope, element.key)
        tests += [ir.Operation("in", (key, subject)), _part(scope, element.pattern, ir.Item(subject, key))]
    return all_of([*tests, _capture(scope, pattern.rest, ir.Build("dict", (ir.Part(subject, stars=2),)))])


def _instance(scope: Scope, pattern: cst.MatchClass, subject: ir.Expr) -> ir.Expr:
    cls = lower(scope, pattern.cls)
    tests: list[ir.Expr] = [call(builtin("isinstance"), subject, cls), ir.Operation("anything", ())]
    for index, element in enumerate(pattern.patterns):
        tests.append(_part(scope, element.value, ir.Operation("positional", (subject, cls, ir.Constant(index)))))
    for keyword in pattern.kwds:
        tests.append(_part(scope, keyword.pattern, ir.Attribute(subject, scope.spell(keyword.key.value))))
    return all_of(tests)
