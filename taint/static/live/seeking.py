"""Entering a function's body in the middle, at the statement where a live frame stands."""

from __future__ import annotations

import re
from collections.abc import Callable

import attrs

from ...bytecode import peek
from ...ir import nodes as ir
from .. import attributes, control, expressions, handlers, iteration, statements, unread, variables
from ..run import Run
from ..values import NOTHING, Native, Value, native, one, unknown
from .stacks import Stack

_VIEWS = ("enumerate", "zip", "range", "reversed", "len")


@attrs.define
class Seek:
    """Enter nested statements as far as `line`, hand that statement to `arrive`, and run what follows it."""

    run: Run
    line: int
    stack: Stack | None
    arrive: Callable[[ir.Line], None]

    def block(self, block: ir.Block) -> None:
        index = next(index for index, step in enumerate(block) if ir.covers((step,), self.line))
        self._statement(block[index])
        statements.run_block(self.run, block[index + 1 :])

    def _statement(self, node: ir.Stmt) -> None:
        run, frame = self.run, self.run.frame
        inner = next((block for block in ir.children(node) if ir.covers(block, self.line)), None)
        if isinstance(node, ir.Line):
            outer, frame.line = frame.line, node
            try:
                # On the first line of a compound statement it may be the header that is running.
                headless = any(isinstance(step, ir.Try | ir.Finally) for step in node.body)
                self.block(inner) if inner and (headless or node.first != self.line) else self.arrive(node)
            finally:
                frame.line = outer
            return
        assert inner is not None
        if isinstance(node, ir.Loop) and inner is node.body:
            source = iteration.start(run, self._iterable(node)) if node.target else NOTHING
            statements.loop(run, node, source, lambda: self.block(inner))
        elif isinstance(node, ir.Try) and inner is node.body:
            handlers.run_try(run, node, lambda: self.block(inner))
        elif isinstance(node, ir.Finally) and inner is node.body:
            handlers.run_finally(run, node, lambda: self.block(inner))
        elif isinstance(node, ir.With):
            handlers.within(run, node, self._exit_method(node), lambda: self.block(inner))
        else:
            assert run.live
            is_handling = isinstance(node, ir.Try | ir.Finally)
            frame.handling = errors = run.live.errors_in(frame) if is_handling else frame.handling
            self.block(inner)
            if errors and isinstance(node, ir.Finally):  # one may be on its way through
                control.throw(run, errors, None)
            if (
                run.healed_by
                and isinstance(node, ir.Finally)
                and any(isinstance(step, ir.Jump) for step in ir.walk(node.body))
            ):
                cause = unknown("a live frame does not show which jump its `finally` has interrupted")
                unread.refuse(run, cause, "the way out of `finally`", run.healed_by)

    def _iterable(self, loop: ir.Loop) -> Value:
        """Where the stack does not show the iterator, a variable that still names the same object does."""
        run = self.run
        assert run.live
        if self.stack and (iterator := self.stack.iterator(run.frame.line, loop)) is not peek.ABSENT:
            return run.live.in_use(iterator)
        if _is_unchanged(run, loop.head, loop.body):
            return expressions.evaluate(run, loop.head)
        return one(unknown("a live frame does not show what this loop iterates over"))

    def _exit_method(self, node: ir.With) -> Value:
        run, manager = self.run, node.manager
        assert run.live
        if self.stack and (method := self.stack.exit_method()) is not peek.ABSENT:
            return run.live.in_use(method)
        if isinstance(manager, ir.Name) and _is_unchanged(run, manager, node.body):
            name = "__aexit__" if node.is_async else "__exit__"
            return attributes.load(run, expressions.evaluate(run, manager), name)
        if isinstance(manager, ir.Call) and isinstance(manager.callee, ir.Name):
            opener = variables.load(run, manager.callee.id).atoms
            if len(opener) == 1 and getattr(opener[0], "name", "") == "builtins.open":
                return one(native("_model.nothing"))
        return one(unknown("a live frame does not show this `with` statement's manager"))


def is_declared(run: Run, name: str) -> bool:
    """Some function of the file may rebind the name from outside."""
    return bool(re.search(rf"\b(global|nonlocal)\b.*\b{re.escape(name)}\b", run.frame.file.text))


def _is_unchanged(run: Run, node: ir.Expr, body: ir.Block) -> bool:
    match node:
        case ir.Constant():
            return True
        case ir.Build():
            return all(_is_unchanged(run, part.value, body) for part in node.parts)
        case ir.Name(id=name):
            return not any(_binds(step, name) for step in ir.walk(body)) and not is_declared(run, name)
        case ir.Call(callee=ir.Attribute(owner=owner, name="items" | "keys" | "values"), parts=()):
            return _is_unchanged(run, owner, body)
        case ir.Call(callee=ir.Name(id=name), parts=parts) if name in _VIEWS:
            builtin = all(
                isinstance(a, Native) or getattr(a, "standin", False) for a in variables.load(run, name).atoms
            )
            return builtin and all(_is_unchanged(run, part.value, body) for part in parts)
    return False


def _binds(step: ir.Stmt, name: str) -> bool:
    inner = [each for part in ir.expressions(step) if isinstance(part, ir.Do) for each in ir.walk(part.body)]
    targets = [
        target for each in (step, *inner) for target in (*getattr(each, "targets", ()), getattr(each, "target", None))
    ]
    for target in targets:
        targets += [part.value for part in target.parts] if isinstance(target, ir.Build) else []
    return any(isinstance(target, ir.Name) and target.id == name for target in targets)
