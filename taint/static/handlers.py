"""Raising and catching: `raise`, `try`, `finally` and `with`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from ..ir import nodes as ir
from . import (
    attributes,
    calls,
    classes,
    containers,
    control,
    edits,
    expressions,
    generators,
    lifetimes,
    reading,
    site,
    statements,
    unread,
    variables,
)
from .args import Args
from .frames import Catcher, Path
from .heap import Class, Function, Generator, Obj, unchanged
from .run import Run
from .values import DATA, NONE, NOTHING, Bound, Native, Taint, Unknown, Value, data, either, guessed, join, one

if TYPE_CHECKING:
    from .values import Atom

Action = Callable[[], None]
_UNBOUND = ("builtins.NameError", "builtins.UnboundLocalError")
_CATCH_ALL = ("builtins.Exception", "builtins.BaseException")
_CLOSING = ("builtins.GeneratorExit", "builtins.BaseException")
# No operation on a value raises these.
_NOT_FROM_VALUES = ("builtins.KeyboardInterrupt", "builtins.SystemExit", "builtins.GeneratorExit")


def run_raise(run: Run, node: ir.Raise) -> None:
    if node.error is None:
        run.volatile += not run.frame.handling
        error = being_handled(run)
    else:
        named = expressions.evaluate(run, node.error)
        cause = expressions.evaluate(run, node.cause) if node.cause else NOTHING
        run.frame.node = node
        error, cause = instantiated(run, named, Args()), instantiated(run, cause, Args())
        for atom in error.atoms:
            if isinstance(atom, Obj) and atom.kind == "instance":
                run.heap.put(atom, "__cause__", join(cause, NONE), initial=True)
                if node.cause:
                    run.write(atom, "__cause__", cause.tainted(named.taint))
                run.heap.put(atom, "__context__", join(being_handled(run), NONE), initial=True)
                run.write(atom, "__traceback__", Value((), named.taint))
            elif isinstance(atom, Unknown) and node.cause:
                unread.operate(run, atom, [cause], "giving an error its cause")
        control.operated_on(run, error.taint, may_raise=False)
        control.operated_on(run, cause.taint) if cause.taint else None  # it may be no error
    if run.changes:
        edits.note_raise(run)
    if run.lenient and not run.healing:
        control.throw(run, error.tainted(either(run.frame.branch, run.frame.guard)), None)
        control.go_past_error(run)
        return
    raise control.raise_error(run, error if error.atoms else DATA.tainted(error.taint))


def instantiated(run: Run, named: Value, args: Args) -> Value:
    """A class that is raised is called first."""
    error = Value((), named.taint)
    for atom in named.atoms:
        with run.under(named.taint):
            error = join(error, calls.call(run, one(atom), args) if classes.is_class(atom) else one(atom))
    return error


def being_handled(run: Run) -> Value:
    return next((frame.handling for frame in run.frame.stack() if frame.handling), DATA)


def guarded_by(run: Run, catcher: Catcher, action: Action) -> Path | None:
    run.frame.catchers.append(catcher)
    try:
        return control.attempt(run, action)
    finally:
        run.frame.catchers.pop()


def run_try(run: Run, node: ir.Try, body: Action | None = None) -> None:
    frame = run.frame
    frame.depth = depth = frame.depth + 1
    try:
        catcher = Catcher(depth, control.save(run), True, any(_catches_all(run, each) for each in node.handlers))
        normal = guarded_by(run, catcher, body or (lambda: statements.run_block(run, node.body)))
        start = catcher.path
        assert start
        # An import that was resolved cannot fail, and its fallback would only blur the name.
        may_fail = bool(catcher.risk) or not all(map(_is_import, node.body))
        kinds = [_classes_of(run, each.classes, catcher) if each.classes else None for each in node.handlers]
        if normal and node.otherwise:
            control.resume(run, [normal])
            normal = control.attempt(run, lambda: statements.run_block(run, node.otherwise))
        ends, left, jumps, chosen = [normal], catcher.raised, len(frame.jumps), None
        for handler, kind in zip(node.handlers, kinds, strict=True):
            chosen = either(chosen, kind.taint if kind else None)  # it also decides what the later ones get
            if chosen and run.changes:
                edits.note_handler(run, chosen)
            error, left = _match(run, kind, left)
            if may_fail and _catches_implicit(kind):
                from_values = not kind or any(_native_name(atom) not in _NOT_FROM_VALUES for atom in kind.atoms)
                error = join(error, data(catcher.risk if from_values else None))
                if kind and any(_native_name(atom) in _UNBOUND for atom in kind.atoms):
                    error = error.tainted(guessed(run.healed_by))  # which names are bound is not followed
            if (dropped := lifetimes.closing(run, node.body)) and _catches_closing(kind):
                error = join(error, data(dropped))
                control.branch(run, node, dropped, 0)  # the generator may go on after the handler
                start.absorb(Path({}, frame.regions, None, 0))
            if error.atoms:
                run.heap.rejoin(start.mark, every=True)
                control.resume(run, [start])
                with site.asking(run, catcher.omission):
                    ends.append(_handle(run, handler, error.tainted(chosen), catcher))
        if catcher.skip in frame.skips and catcher.skip and not any(ends[1:]) and len(frame.jumps) == jumps:
            frame.skips.remove(catcher.skip)  # no handler lets the program go on
        _pass_on_the_rest(run, catcher, left.tainted(chosen), chosen, ends)
        control.resume(run, ends)
        control.leave(run, depth)
        control.operated_on(run, chosen, may_raise=False) if chosen else None
    finally:
        frame.depth = depth - 1


def _classes_of(run: Run, named: ir.Expr, catcher: Catcher) -> Value:
    """An `except` clause is evaluated when the error comes, which may be anywhere in the body."""
    frame, heap, start, found = run.frame, run.heap, catcher.path, [NOTHING]
    assert start

    def evaluate() -> None:
        frame.env, frame.regions, frame.guard = dict(start.env), start.regions, start.guard
        with run.under(either(catcher.raised.taint, catcher.risk) if _runs_code(named) else None):
            kind = expressions.evaluate(run, named)
        found[0] = classes.flatten(run, kind)

    outer, heap.reads, mark = heap.reads, set(), heap.now
    try:
        end = control.attempt(run, evaluate)
        if not unchanged(heap.reads, start.mark):
            heap.rejoin(start.mark, every=True)
            end = control.attempt(run, evaluate)
    finally:
        outer |= heap.reads
        heap.reads = outer
    heap.rejoin(mark)
    start.absorb(end or start)
    return found[0]


def _runs_code(named: ir.Expr) -> bool:
    return any(isinstance(each, ir.Call | ir.Do | ir.Item) for each in ir.expressions(ir.Assign((), named)))


def _pass_on_the_rest(run: Run, catcher: Catcher, left: Value, chosen: Taint | None, ends: list[Path | None]) -> None:
    risk = None if catcher.handles_all else either(catcher.risk, chosen)
    control.throw(run, left if left.atoms else NOTHING, risk, catcher.first)
    if left.atoms and catcher.path and any(catcher.path.regions):
        for path in filter(None, ends):
            path.guard = either(path.guard, left.taint)


def _handle(run: Run, handler: ir.Handler, error: Value, catcher: Catcher) -> Path | None:
    if error.taint:
        region = control.branch(run, handler, error.taint, catcher.depth, "decides that a handler runs")
        region.skips = True
        if catcher.skip:  # a jump in the rest of the body may have been skipped
            region.depth = min(region.depth, catcher.skip.region.depth)
    if context := reading.holds(run, [error]):  # it is the `__context__` of whatever the handler raises
        control.throw(run, NOTHING, context)
    with _handling(run, error):
        if handler.name:
            variables.store(run, handler.name, error)
        return control.attempt(run, lambda: statements.run_block(run, handler.body))


def _cleaning_up(run: Run, catcher: Catcher) -> contextlib.AbstractContextManager[None]:
    """Cleanup can ask for the error that is under way."""
    return _handling(run, join(being_handled(run), catcher.raised).tainted(either(catcher.risk, catcher.failure)))


@contextlib.contextmanager
def _handling(run: Run, error: Value) -> Iterator[None]:
    frame = run.frame
    outer, frame.handling = frame.handling, error
    try:
        yield
    finally:
        frame.handling = outer


def _is_import(node: ir.Stmt) -> bool:
    return isinstance(node, ir.Line) and all(
        isinstance(step, ir.Assign) and isinstance(step.value, ir.Import) for step in node.body
    )


def _catches_all(run: Run, handler: ir.Handler) -> bool:
    """Only the builtins' own names count: the body may rebind any other."""
    if isinstance(named := handler.classes, ir.Name) and f"builtins.{named.id}" in _CATCH_ALL:
        return [*map(_native_name, variables.load(run, named.id).atoms)] == [f"builtins.{named.id}"]
    return named is None


def _catches_closing(kind: Value | None) -> bool:
    return kind is None or any(isinstance(atom, Unknown) or _native_name(atom) in _CLOSING for atom in kind.atoms)


def _catches_implicit(kind: Value | None) -> bool:
    """Native code raises only its own classes; a class of the program takes a `raise` statement."""
    return kind is None or any(not isinstance(atom, Class) or atom.standin for atom in kind.atoms) or not kind.atoms


def _native_name(atom: Atom) -> str:
    return atom.name if isinstance(atom, Native) else ""


def _match(run: Run, kind: Value | None, raised: Value) -> tuple[Value, Value]:
    """What a handler may catch, and what may get past it."""
    if kind is None:
        return raised, NOTHING
    caught, left = [], []
    for atom in raised.atoms:
        answers = [classes.is_instance(run, atom, cls) for cls in kind.atoms]
        if any(answer is not False for answer in answers):
            caught.append(atom)
        if not answers or not all(answers):
            left.append(atom)
    return Value(tuple(caught), raised.taint if caught else None), Value(tuple(left), raised.taint)


def run_finally(run: Run, node: ir.Finally, body: Action | None = None) -> None:
    frame = run.frame
    earlier, entered = len(frame.jumps), tuple(frame.skips)
    catcher = Catcher(frame.depth + 1, control.save(run))
    outside, body = (frame.regions, frame.guard), body or (lambda: statements.run_block(run, node.body))
    may_jump = any(isinstance(step, ir.Jump) for step in ir.walk(node.cleanup))
    normal = guarded_by(run, catcher, (lambda: _maybe_swallowed(run, node, body)) if may_jump else body)
    jumps, frame.jumps[earlier:], body_end = frame.jumps[earlier:], [], len(run.log)

    def clean_up(paths: list[Path | None]) -> Path | None:
        """The paths join here, so the cleanup is not under the branches that they took."""
        control.resume(run, paths)
        regions, guard = frame.regions, frame.guard
        frame.regions, frame.guard = outside
        control.show_jumps(run, entered)
        with control.never_skipped(run, entered), run.under(lifetimes.closing(run, node.body)):
            end = control.attempt(run, lambda: statements.run_block(run, node.cleanup))
        if end:
            end.absorb(Path({}, regions, guard, 0))
        return end

    if normal:
        normal = clean_up([normal])
    assert catcher.path
    run.heap.rejoin(catcher.path.mark, every=True)
    with control.cut_short(run, catcher, body_end), _cleaning_up(run, catcher):
        abrupt = clean_up([catcher.path, *(path for _, path in jumps)])
    if abrupt:
        control.pass_on(run, catcher)
        for kind, path in jumps:
            onward = Path(dict(abrupt.env), (*path.regions, *abrupt.regions), abrupt.guard, abrupt.mark)
            _jump_again(run, kind, onward) if may_jump else frame.jumps.append((kind, onward))
    elif normal and (taint := either(catcher.raised.taint, catcher.risk)):
        control.resume(run, [normal])
        control.operated_on(run, taint)
        return
    elif taint := either(catcher.raised.taint, catcher.risk):  # the cleanup's own error takes the place of that one
        control.throw(run, NOTHING, taint, catcher.first)
    control.resume(run, [normal])


def _jump_again(run: Run, kind: str, path: Path) -> None:
    """The cleanup could have jumped elsewhere, so its branches decide this jump too."""
    control.resume(run, [path])
    if kind == "return":
        statements.give_back(run, run.frame.result)
    control.jump(run, kind)


def _maybe_swallowed(run: Run, node: ir.Finally, body: Action) -> None:
    """A jump out of the cleanup drops the error, as a handler would. If there is none, the error goes on."""
    raised: list[Catcher] = []

    def noted() -> None:
        with control.noting_errors(run) as errors:
            raised.append(errors)
            body()

    try:
        run_try(run, _catching_all(node), noted)
    finally:
        control.pass_on(run, raised[0]) if raised else None
    run.frame.guard = either(run.frame.guard, guessed(raised[0].guard))


@lru_cache(maxsize=1024)
def _catching_all(node: ir.Finally) -> ir.Try:
    """It is the same each time, or a loop would find a new branch in every round."""
    return ir.Try(node.body, (ir.Handler(None, None, ()),), ())


def run_with(run: Run, node: ir.With) -> None:
    manager = expressions.evaluate(run, node.manager)
    run.frame.node = node
    prefix = "__a" if node.is_async else "__"
    leave = attributes.load(run, manager, f"{prefix}exit__")
    entered = _awaited(run, node, calls.call_method(run, manager, f"{prefix}enter__", Args()))

    def body() -> None:
        if node.target:
            variables.assign(run, node.target, entered)
        statements.run_block(run, node.body)

    within(run, node, leave, body)


def within(run: Run, node: ir.With, leave: Value, body: Action) -> None:
    """Run the body of a `with` whose manager has been entered, then call `leave`."""
    frame = run.frame
    frame.depth = depth = frame.depth + 1
    try:
        earlier, swallows = len(frame.jumps), any(_may_swallow(run, atom) for atom in leave.atoms)
        start, entered = control.save(run), tuple(frame.skips)
        catcher = Catcher(depth, start if swallows else None, swallows)
        outside = (frame.regions, frame.guard)
        normal = guarded_by(run, catcher, body)
        paths = [normal, *(path for _, path in frame.jumps[earlier:]), catcher.path]
        if swallows or not all(map(_is_library, leave.atoms)):
            run.heap.rejoin(start.mark, every=True)
        control.resume(run, [*paths, None if any(paths) else start])
        frame.regions, frame.guard = outside
        control.show_jumps(run, entered)
        frame.node = (node, "exit")
        taint = either(either(catcher.raised.taint, catcher.risk), guessed(catcher.failure))
        error = join(join(NONE, DATA), catcher.raised).tainted(taint)
        known = (atom if isinstance(atom, Unknown) else classes.type_of(atom) for atom in catcher.raised.atoms)
        kinds = join(data(taint), Value(tuple(dict.fromkeys(filter(None, known)))))
        dropped = lifetimes.closing(run, node.body)
        with (
            control.never_skipped(run, entered),
            control.cut_short(run, catcher, len(run.log)),
            run.under(dropped),
            _cleaning_up(run, catcher),
        ):
            verdict = _awaited(run, node, calls.call(run, leave, Args([kinds, error, data(taint)])))
        if swallows and verdict.taint:  # it decides whether an error goes on
            control.throw(run, catcher.raised.tainted(verdict.taint), verdict.taint)
        control.pass_on(run, catcher)
        is_stopped = not catcher.guard or all(_suppresses(run, atom, catcher.raised) for atom in leave.atoms)
        for path in filter(None, paths):
            path.guard = either(path.guard, None if is_stopped else guessed(catcher.guard))
            path.mark = run.heap.now
        if catcher.path and not taint:  # the manager's own healed state decides whether the program goes on
            catcher.path.guard = either(catcher.path.guard, verdict.taint)
        control.resume(run, [normal, catcher.path])
        if swallows and dropped:
            control.branch(run, node, dropped, 0)
        control.leave(run, depth)
    finally:
        frame.depth = depth - 1


def _awaited(run: Run, node: ir.With, value: Value) -> Value:
    return generators.wait_for(run, value) if node.is_async else value


def _is_library(atom: Atom) -> bool:
    function = atom.function if isinstance(atom, Bound) else atom
    return not isinstance(function, Function) or function.standin


def _may_swallow(run: Run, leave: Atom) -> bool:
    """Whether this `__exit__` can return a true value."""
    function = leave.function if isinstance(leave, Bound) else leave
    if not isinstance(function, Function):
        return isinstance(function, Unknown) or (isinstance(function, Obj) and unread.is_unmodelled(function))
    if function.standin and isinstance(leave, Bound) and isinstance(leave.receiver, Obj):
        # A stand-in says which other code decides: the generator of a `contextmanager`.
        deciders = run.heap.get(leave.receiver, "_decided_by").present()
        if deciders.atoms:
            return any(not isinstance(each, Generator) or _stops_errors(each.function.code) for each in deciders.atoms)
    if any(
        function.code.file is each.file and ir.covers(function.code.body.block, each.line) for each in run.questions
    ):
        return True  # the heal may return anything
    return any(
        isinstance(step, ir.Jump) and step.value and not (isinstance(step.value, ir.Constant) and not step.value.value)
        for step in ir.walk(function.code.body.block)
    )


def _suppresses(run: Run, leave: Atom, raised: Value) -> bool:
    """It is the `__exit__` of a `contextlib.suppress` that is sure to stop all of these."""
    if not (isinstance(leave, Bound) and isinstance(leave.function, Function) and isinstance(leave.receiver, Obj)):
        return False
    if not (leave.function.standin and leave.function.name == "contextlib.suppress.__exit__" and raised.atoms):
        return False
    named = run.heap.get(leave.receiver, "_exceptions").present()
    lists = [containers.positions(run, each) for each in named.atoms]
    return bool(lists) and not named.taint and all(each and _are_caught(run, each, raised) for each in lists)


def _are_caught(run: Run, kinds: list[Value], raised: Value) -> bool:
    for kind in (each for each in kinds if each.atoms and not each.taint):
        raised = _match(run, kind, raised)[1]
    return not raised.atoms


def _stops_errors(code: ir.Code) -> bool:
    steps = ir.walk(code.body.block)
    handlers = [handler for step in steps if isinstance(step, ir.Try) for handler in step.handlers]
    managers = [step for step in steps if isinstance(step, ir.With)]
    cleanups = [inner for step in steps if isinstance(step, ir.Finally) for inner in ir.walk(step.cleanup)]
    return (
        any(not _always_raises(handler.body) for handler in handlers)
        or any(map(_yields_inside, managers))
        or any(isinstance(step, ir.Jump) for step in cleanups)
    )


def _always_raises(block: ir.Block) -> bool:
    ends_in_raise = bool(block) and any(
        isinstance(step, ir.Raise) for inner in ir.children(block[-1]) for step in inner
    )
    return ends_in_raise and not any(isinstance(step, ir.Jump | ir.Change) for step in ir.walk(block))


def _yields_inside(node: ir.With) -> bool:
    return any(
        isinstance(step, ir.Assign) and isinstance(step.value, ir.Operation) and step.value.name == "yield"
        for step in ir.walk(node.body)
    )
