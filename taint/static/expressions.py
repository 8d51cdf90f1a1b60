"""Evaluating expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeGuard

from ..ir import nodes as ir
from . import (
    arguments,
    attributes,
    calls,
    classes,
    containers,
    control,
    functions,
    items,
    iteration,
    limits,
    modules,
    operators,
    statements,
    unread,
    untracked,
    variables,
)
from .heap import Obj
from .run import Run
from .values import DATA, NEVER, NONE, NOTHING, Value, constant, either, join, join_all, one

_MAX_ROWS = 32


def evaluate(run: Run, node: ir.Expr) -> Value:
    run.steps += 1
    value = _RULES[type(node)](run, node)
    if run.healing and run.frame.file.is_heal:
        limits.check_reach(run, node, value)
    return value


def _attribute(run: Run, node: ir.Attribute) -> Value:
    owner = evaluate(run, node.owner)
    run.frame.node = node
    attributes.fail_if_absent(run, owner, node.name)
    return attributes.load(run, owner, node.name)


def _item(run: Run, node: ir.Item) -> Value:
    owner, key = evaluate(run, node.owner), evaluate(run, node.key)
    run.frame.node = node
    if owner.atoms == DATA.atoms and _is_namespace(node.owner) and not run.frame.standin:  # that of a native class
        return classes.bare_field(run).tainted(either(owner.taint, key.taint))
    return items.load(run, owner, key)


def _is_namespace(node: ir.Expr) -> bool:
    if isinstance(node, ir.Call):
        return isinstance(node.callee, ir.Name) and node.callee.id == "vars"
    return isinstance(node, ir.Attribute) and node.name == "__dict__"


def _call(run: Run, node: ir.Call) -> Value:
    frame = run.frame
    if isinstance(node.callee, ir.Attribute):
        owner = evaluate(run, node.callee.owner)
        frame.node = node.callee
        attributes.fail_if_absent(run, owner, node.callee.name)
        callee = attributes.method(run, owner, node.callee.name)
        if run.healing and frame.file.is_heal:
            limits.check_reach(run, node.callee, callee)
    else:
        callee = evaluate(run, node.callee)
    if run.healing and frame.file.is_heal:
        limits.check_call(run, node, callee)
    args = arguments.evaluate(run, node.parts)
    frame.node = node
    if run.is_failing and isinstance(node.callee, ir.Name) and callee.atoms in ((), NONE.atoms):
        attributes.change_as_meant(run, join_all(args))
    result = calls.call_written(run, callee, args)
    if result is NEVER:
        if not run.lenient:
            raise control.leave_by_raising(run)
        control.go_past_error(run)
        return NOTHING
    return run.pending.already_called(frame, result) if run.pending else result


def _build(run: Run, node: ir.Build) -> Value:
    if len(node.parts) > _MAX_ROWS and (table := _table(run, node)):
        return table
    if node.kind == "dict":
        pairs = [(evaluate(run, part.key) if part.key else None, evaluate(run, part.value)) for part in node.parts]
        run.frame.node = node
        return containers.mapping(run, pairs)
    values = [evaluate(run, part.value) for part in node.parts]
    run.frame.node = node
    known: list[Value] | None = []
    element, shape = NOTHING, None
    for part, value in zip(node.parts, values, strict=True):
        spread = containers.exact(run, value) if part.stars else [value]
        known = None if known is None or spread is None else known + spread
        if part.stars:
            value, extent = iteration.drain(run, value)
            shape = either(shape, extent)
            control.operated_on(run, extent)
        element = join(element, value)
    if known is None or node.kind == "set":
        return containers.collection(run, node.kind, element, shape)
    return containers.sequence(run, node.kind, known)


def _table(run: Run, node: ir.Build) -> Value | None:
    """A long display of rows of constants. They cannot be changed, so one tuple stands for all of each length."""
    rows = [part.value for part in node.parts if not part.stars]
    keys = [part.key.value for part in node.parts if isinstance(part.key, ir.Constant)]
    lengths = {len(row.parts) if _is_row(row) else None for row in rows}
    if None in lengths or len(rows) < len(node.parts) or (node.kind == "dict" and len(keys) < len(rows)):
        return None
    run.frame.node = node
    element = join_all(containers.sequence(run, "tuple", [DATA] * length) for length in sorted(filter(None, lengths)))
    for atom in element.atoms:
        assert isinstance(atom, Obj)
        atom.many = True
    if node.kind == "dict":
        return containers.mapping(run, [(DATA, element)])
    return containers.collection(run, node.kind, element, None, "table")


def _is_row(node: ir.Expr) -> TypeGuard[ir.Build]:
    if not (isinstance(node, ir.Build) and node.kind == "tuple" and 0 < len(node.parts) <= containers.MAX_POSITIONS):
        return False
    return all(isinstance(part.value, ir.Constant) and not part.stars for part in node.parts)


def _choice(run: Run, node: ir.Choice) -> Value:
    results = []

    def arm(expression: ir.Expr | None, tested: Value) -> None:
        value = tested if expression is None else evaluate(run, expression)
        region = run.frame.branches.get(node)
        results.append(value.tainted(region.taint) if region and region in run.frame.regions else value)

    statements.fork(run, node, node.test, lambda yes: arm(node.then, yes), lambda no: arm(node.otherwise, no))
    return results[0] if len(results) == 1 else join(*results)


def _do(run: Run, node: ir.Do) -> Value:
    statements.run_block(run, node.body)
    return evaluate(run, node.result)


def _operation(run: Run, node: ir.Operation) -> Value:
    operands = [evaluate(run, operand) for operand in node.operands]
    run.frame.node = node
    return operators.apply(run, node, operands)


def _unsupported(run: Run, node: ir.Unsupported) -> Value:
    if not node.is_contained:
        untracked.lose_track(run, node.reason)
    return unread.unsupported(run, node.reason)


def _function(run: Run, node: ir.MakeFunction) -> Value:
    defaults = {name: evaluate(run, default) for name, default in node.defaults}
    run.frame.node = node
    made: Obj = functions.define(run, node.code, defaults)
    return one(made)


_RULES: dict[type, Callable[[Run, Any], Value]] = {
    ir.Constant: lambda _, node: constant(node.value),
    ir.Name: lambda run, node: variables.load(run, node.id),
    ir.Attribute: _attribute,
    ir.Item: _item,
    ir.Call: _call,
    ir.Build: _build,
    ir.Operation: _operation,
    ir.Choice: _choice,
    ir.Do: _do,
    ir.MakeFunction: _function,
    ir.MakeClass: lambda run, node: classes.define(run, node),
    ir.Import: lambda run, node: modules.run_import(run, node),
    ir.Unsupported: _unsupported,
}
