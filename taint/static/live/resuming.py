"""Going on from the middle of live frames."""

from __future__ import annotations

import gc
import os
import re
import sys
import threading
import types
from collections.abc import Callable

import attrs

from ...bytecode import peek
from ...ir import nodes as ir
from ...source import files, running
from .. import (
    attributes,
    control,
    expressions,
    functions,
    handlers,
    iteration,
    reading,
    site,
    statements,
    unread,
    variables,
)
from ..frames import Catcher, Frame, join_env
from ..heap import Function, Module
from ..run import Run
from ..values import DATA, NEVER, NOTHING, Native, Value, either, join, native, one, unknown
from . import declared
from .mirror import Mirror
from .pending import Pending

Action = Callable[[], None]
_RUNS_BY_ITSELF = re.compile(r"atexit|signal\.signal|import signal|from signal|weakref|__del__|excepthook")
_WRAPPERS = (property, classmethod, staticmethod)
_VIEWS = ("enumerate", "zip", "range", "reversed", "len")


def source_matches(frames: list[types.CodeType], paths: tuple[str, ...]) -> bool:
    """Whether these files still hold the code of the running frames, and of the functions loaded from them."""
    modules = [vars(each) for each in list(sys.modules.values()) if type(each) is types.ModuleType]
    read = set(map(_identity, paths))
    loaded = [names for names in modules if type(path := names.get("__file__")) is str and _identity(path) in read]
    members = [thing for names in loaded for thing in list(names.values())]
    members += [thing for cls in members if peek.is_a(cls, type) for thing in peek.namespace(cls).values()]
    members += [part for each in members if peek.is_exactly(each, _WRAPPERS) for part in gc.get_referents(each)]
    codes = [each.__code__ for each in members if type(each) is types.FunctionType]
    try:
        for code in (*codes, *frames):
            if _identity(code.co_filename) in read:
                running.source_of(code)
    except files.Unreadable:
        return False
    return True


def _identity(path: str) -> object:
    """Resolving the links of every loaded module would take longer than the proof."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return path
    return found.st_dev, found.st_ino


def run_live(run: Run) -> None:
    run.live = Mirror(run)
    chain: list[tuple[types.FrameType, int, ir.Code]] = []
    cause = None
    for live, line in run.question.frames:
        path = os.path.realpath(live.f_code.co_filename)
        try:
            if chain and not run.finder.in_roots(path):
                raise files.Unreadable(f"its caller `{live.f_code.co_name}` is outside the roots")
            chain.append((live, line, running.code_for(live.f_code)))
        except files.Unreadable as error:
            cause = None if "runpy" in live.f_code.co_filename else unknown(str(error))
            break
    if not chain:
        run.report(
            "source-changed", cause.reason if cause else "the site has no source", None, sure=False, gate="input"
        )
        return
    if len(run.question.frames) == len(chain) and chain[-1][2].kind != "module":
        cause = unknown("native code called the outermost frame")
    declared.find(run.live, [live for live, _, _ in chain])
    result = _resume(run, chain)
    taint = unread.exposed(run)
    if cause and (leaving := either(reading.holds(run, [result]), taint)):
        unread.refuse(run, cause, "healed state back to the caller", leaving, (chain[-1][2].file.path, chain[-1][1]))
    elif taint and (other := _other_code(run)):
        unread.refuse(run, unknown(other), "healed state that outlives the stack", taint)


def _other_code(run: Run) -> str:
    """Code that may read the heap without being called from this stack."""
    if sum(thread.name != "guardcore" for thread in threading.enumerate()) > 1:
        return "other threads are running"
    for module in list(sys.modules.values()):
        path = vars(module).get("__file__") if type(module) is types.ModuleType else None
        if type(path) is str and path.endswith(".py") and run.finder.in_roots(os.path.realpath(path)):
            try:
                found = _RUNS_BY_ITSELF.search(files.read(os.path.realpath(path)).text)
            except files.Unreadable as error:
                return str(error)
            if found:
                return f"{os.path.basename(path)} may have registered a handler or finalizer (`{found[0]}`)"
    return ""


def _resume(run: Run, chain: list[tuple[types.FrameType, int, ir.Code]]) -> Value:
    """Follow the outermost frame to its end. The frames inside it finish first."""
    assert run.live
    mirror, (live, line, code) = run.live, chain[-1]
    module = mirror.namespace(live.f_globals)
    frame = _frame(run, live, code, module)
    saved = run.inside
    if frame.function:
        marked = (names for each, names in run.marks.items() if getattr(each, "code", None) is code)
        names = (*run.targets.names_of(frame.function, run.marks), *(name for each in marked for name in each))
        run.inside += tuple(sink for name in names for sink in run.targets.sinks.get(name, ()))

    def at_call(node: ir.Line) -> None:
        result = _resume(run, chain[:-1])
        if result is NEVER and not any(isinstance(step, ir.With) for step in node.body):
            raise control.leave_by_raising(run)
        inner, _, inner_code = chain[-2]
        receiver = [inner.f_locals.get(name) for name in inner_code.parameters.positional[:1]]
        first = mirror.value(next(iter(receiver), None))
        run.pending = pending = Pending(frame, inner_code, join(NOTHING, result), first)
        end = site.omit(run, lambda: statements.run_block(run, node.body))
        if (pending.matches != 1 or not _can_replay(run, node)) and run.healed_by:
            cause = unknown(f"it is not clear how this statement called `{inner_code.name}`")
            unread.refuse(run, cause, "the return", run.healed_by)
        run.pending = None
        control.resume(run, [end])

    def body() -> None:
        if len(chain) > 1:
            _Seek(run, line, at_call).block(frame.body.block)
        else:
            _from_the_handler(run, line)

    result, thrown = functions.run_frame(run, frame, body)
    run.inside = saved
    control.pass_on(run, thrown)
    return result


def _can_replay(run: Run, node: ir.Line) -> bool:
    """Evaluating the statement again gives the same operands: nothing in it has run in part, or been rebound."""
    parts = list(ir.expressions(node))
    callees = [each.callee.id for each in parts if isinstance(each, ir.Call) and isinstance(each.callee, ir.Name)]
    return not any(isinstance(each, ir.Do) for each in parts) and not any(_is_declared(run, name) for name in callees)


def _is_declared(run: Run, name: str) -> bool:
    """Some function of the file may rebind the name from outside."""
    return bool(re.search(rf"\b(global|nonlocal)\b.*\b{re.escape(name)}\b", run.frame.file.text))


def _frame(run: Run, live: types.FrameType, code: ir.Code, module: Module) -> Frame:
    assert run.live
    body, caller = functions.read_body(run, code), run.frame
    frame = Frame(code, body, module, caller.context.enter(code, module), caller, caller.control, code.file)
    if code.kind == "module":
        frame.namespace = module
        return frame
    frame.cells = cells = run.live.cells(code)
    frame.closure = ((frozenset(live.f_code.co_freevars), cells),)
    frame.function = Function("function", name=f"{module.public_name}.{code.qualname}", code=code, module=module)
    for name, thing in dict(live.f_locals).items():
        if name in body.locals:
            frame.env[name] = run.live.local(thing)
        else:
            run.live.share(cells, name, thing)
    return frame


def _from_the_handler(run: Run, line: int) -> None:
    """Work out what the rest of the `try` would have done, then go on from where the guard was called."""
    frame, failed = run.frame, run.question.line
    steps = ir.walk(frame.body.block)
    tries = [step for step in steps if isinstance(step, ir.Try) and ir.covers(step.body, failed)]
    catching = [step for step in tries if any(ir.covers(handler.body, line) for handler in step.handlers)]
    skipped = [(*step.body, *step.otherwise) for step in catching[-1:] or tries[:1]]
    skipped = skipped or [step.body for step in steps if isinstance(step, ir.With) and ir.covers(step.body, failed)][:1]
    lines = (step for step in steps if isinstance(step, ir.Line))
    node = next(step for step in lines if (step.first, step.column) in run.question.statements)

    def at_guard(asking: ir.Line) -> None:
        start = control.save(run)
        region = site.heal_region(run, frame.depth + 1)
        skip = control.begin_skip(run, region, frame.depth + 1, site.omitted(run, node))
        rest = _Seek(run, failed, lambda first: statements.run_block(run, first.body))
        frame.catchers.append(Catcher(frame.depth, handles_all=True))
        frame.depth += 1
        ghost = site.omit(run, lambda: rest.block(skipped[0]) if skipped else statements.run_block(run, node.body))
        frame.catchers.pop()
        frame.depth -= 1
        control.resume(run, [start])
        if ghost:
            join_env(frame.env, ghost.env)
        if not region.jumped:
            frame.skips.remove(skip)
        run.asked = (frame, node)
        with site.asking(run, skip):
            site.heal_here(run)
            statements.run_block(run, asking.body)

    _Seek(run, line, at_guard).block(frame.body.block)


@attrs.define
class _Seek:
    """Enter nested statements as far as `line`, hand that statement to `arrive`, and run what follows it."""

    run: Run
    line: int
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
            source = iteration.start(run, _iterable(run, node)) if node.target else NOTHING
            statements.loop(run, node, source, lambda: self.block(inner))
        elif isinstance(node, ir.Try) and inner is node.body:
            handlers.run_try(run, node, lambda: self.block(inner))
        elif isinstance(node, ir.Finally) and inner is node.body:
            handlers.run_finally(run, node, lambda: self.block(inner))
        elif isinstance(node, ir.With):
            handlers.within(run, node, _exit_method(run, node), lambda: self.block(inner))
        else:
            frame.handling = DATA if isinstance(node, ir.Try) else frame.handling
            self.block(inner)
            if (
                run.healed_by
                and isinstance(node, ir.Finally)
                and any(isinstance(step, ir.Jump) for step in ir.walk(node.body))
            ):
                cause = unknown("a live frame does not show which jump its `finally` has interrupted")
                unread.refuse(run, cause, "the way out of `finally`", run.healed_by)


def _iterable(run: Run, loop: ir.Loop) -> Value:
    """The frame does not show a loop's iterator, but a variable that still names the same object does."""
    if _is_unchanged(run, loop.head, loop.body):
        return expressions.evaluate(run, loop.head)
    return one(unknown("a live frame does not show what this loop iterates over"))


def _exit_method(run: Run, node: ir.With) -> Value:
    manager = node.manager
    if isinstance(manager, ir.Name) and _is_unchanged(run, manager, node.body):
        return attributes.load(run, expressions.evaluate(run, manager), "__aexit__" if node.is_async else "__exit__")
    if isinstance(manager, ir.Call) and isinstance(manager.callee, ir.Name):
        opener = variables.load(run, manager.callee.id).atoms
        if len(opener) == 1 and getattr(opener[0], "name", "") == "builtins.open":
            return one(native("_model.nothing"))
    return one(unknown("a live frame does not show this `with` statement's manager"))


def _is_unchanged(run: Run, node: ir.Expr, body: ir.Block) -> bool:
    match node:
        case ir.Constant():
            return True
        case ir.Build():
            return all(_is_unchanged(run, part.value, body) for part in node.parts)
        case ir.Name(id=name):
            return not any(_binds(step, name) for step in ir.walk(body)) and not _is_declared(run, name)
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
