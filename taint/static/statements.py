"""Running statements."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from ..ir import nodes as ir
from . import (
    containers,
    control,
    edits,
    expressions,
    handlers,
    iteration,
    lifetimes,
    site,
    tasks,
    threads,
    truth,
    trying,
    variables,
)
from .frames import Dead, Path
from .run import Run
from .values import MAX_CONSTANTS, NONE, NOTHING, Taint, Value, either, is_unbounded, join, one, strength


def run_block(run: Run, block: ir.Block) -> None:
    run.nesting += 1
    try:
        if run.nesting % threads.NESTING_PER_THREAD:
            for node in block:
                RULES[type(node)](run, node)
        else:
            threads.deeper(run.nesting, lambda: [RULES[type(node)](run, node) for node in block])
    finally:
        run.nesting -= 1


def _line(run: Run, node: ir.Line) -> None:
    frame = run.frame
    outer, frame.line = frame.line, node
    run.spend(1)
    operations = run.operations
    try:
        if frame.file in run.site_files and (questions := site.reached(run, node)):
            site.fail_and_heal(run, node, questions)
        elif run.goes_on and not frame.standin:
            site.survive(run, node)
        else:
            for step in node.body:
                RULES[type(step)](run, step)
        if run.suspended or run.finalizers or run.unread_packages:
            lifetimes.follow(run)
        if run.tasks:
            tasks.interleave(run)
        trying.catch_up(run, operations)
    finally:
        frame.line = outer


def _assign(run: Run, node: ir.Assign) -> None:
    value = expressions.evaluate(run, node.value)
    for target in node.targets:
        variables.assign(run, target, value)


def _if(run: Run, node: ir.If) -> None:
    fork(run, node, node.test, lambda _: run_block(run, node.then), lambda _: run_block(run, node.otherwise))


def fork(
    run: Run, node: object, test: ir.Expr, then: Callable[[Value], Any], otherwise: Callable[[Value], Any]
) -> None:
    """Follow each arm that `test` allows, and join them. An arm is given the test's value on its side."""
    frame = run.frame
    yes, no, taint = truth.decide(run, node, test)
    if not (yes and no):
        (then if yes else otherwise)(yes or no or NOTHING)
        return
    frame.depth = depth = frame.depth + 1
    try:
        if taint:
            control.branch(run, node, taint, depth)
        start = control.save(run)
        truth.narrow(run, test, True)
        taken = control.attempt(run, lambda: then(yes))
        control.resume(run, [start])
        truth.narrow(run, test, False)
        control.resume(run, [taken, control.attempt(run, lambda: otherwise(no))])
        control.leave(run, depth)
    finally:
        frame.depth = depth - 1


def _loop(run: Run, node: ir.Loop) -> None:
    source = NOTHING
    if node.target:
        value = expressions.evaluate(run, node.head)
        run.frame.node = node
        source = value if node.is_started else iteration.start(run, value)
        if node.is_started and value.taint:
            control.operated_on(run, value.taint)
    try:
        loop(run, node, source)
    except Dead:
        lifetimes.follow(run)  # a jump out of the loop may drop its generator
        raise


def loop(run: Run, node: ir.Loop, source: Value, first: Callable[[], None] | None = None) -> None:
    """Go round until nothing new turns up. `first` finishes an iteration that is already under way."""
    frame = run.frame
    outer, earlier = frame.loop_depth, len(frame.jumps)
    frame.loop_depth = depth = frame.depth + 1
    frame.depth += 2
    run.looped_over.append(source)
    try:
        finished: Path | None = None
        going = control.save(run) if first is None else _iterate(run, first, earlier)
        head = going and Path(dict(going.env), going.regions, going.guard, going.mark)
        while head:
            control.resume(run, [head])
            head.mark, known = run.heap.now, _influences(run)
            exits: list[Path] = []
            going = _iterate(run, partial(_round, run, node, source, exits), earlier)
            finished = exits[0] if exits else finished  # each round starts from all that the one before it did
            if going is None:
                own = frame.branches.get(node)
                if not node.target or own is None or own in head.regions:
                    break
                head.regions = (*head.regions, own)  # it is left early, so a heal chose how far its iterator ran
                continue
            run.heap.rejoin(head.mark)
            run.spend((len(going.regions) + len(frame.skips)) ** 2 // 64)
            if not (head.absorb(going) | run.heap.grew_since(head.mark) or known != _influences(run)):
                break
        breaks = _take_jumps(run, "break", earlier)
        frame.loop_depth = outer
        if finished and (node.otherwise or any(atom in run.suspended for atom in source.atoms)):
            control.resume(run, [finished])
            lifetimes.exhausted(run, source)
            finished = control.attempt(run, lambda: run_block(run, node.otherwise))
        control.resume(run, [finished, *breaks])
        control.leave(run, depth)
    finally:
        frame.loop_depth, frame.depth = outer, depth - 1
        run.looped_over.pop()


def _influences(run: Run) -> tuple[object, ...]:
    """All that can call for another round although no value has changed."""
    frame = run.frame
    regions = [(strength(region.taint), region.depth, region.jumped) for region in frame.branches.values()]
    skips = {(skip.depth, strength(skip.taint)) for skip in frame.skips}
    return regions, skips, [catcher.first is None for catcher in frame.catchers]


def _iterate(run: Run, action: Callable[[], None], earlier: int) -> Path | None:
    """One round, up to where `continue` joins it."""

    def joined() -> None:
        control.resume(run, [control.attempt(run, action), *_take_jumps(run, "continue", earlier)])
        control.leave(run, run.frame.depth)

    return control.attempt(run, joined)


def _round(run: Run, node: ir.Loop, source: Value, exits: list[Path]) -> None:
    frame = run.frame
    enters: object
    ends: object
    if node.target:
        element, taint = _next_element(run, node, source)
        enters, ends = element.atoms or taint or run.lenient or not source.atoms, True
    else:
        enters, ends, taint = truth.decide(run, node, node.head)
        ends = ends or (run.goes_on and not frame.standin)  # a later heal may `break`
    if taint:
        control.branch(run, node, taint, frame.loop_depth, "decides how often a loop runs")
    if ends:
        exits.append(control.save(run))
    if not enters:
        raise Dead
    if node.target is None:
        truth.narrow(run, node.head, True)
        run_block(run, node.body)
    elif isinstance(node.target, ir.Build) and not is_unbounded(taint):
        _with_each_pair(run, node, source, element)
    elif 1 < len(element.atoms) <= MAX_CONSTANTS and _reflects(node):
        _with_each(run, node, [one(atom, element.taint) for atom in element.atoms])
    else:
        _with_element(run, node, element)


@lru_cache(maxsize=1024)
def _reflects(node: ir.Loop) -> bool:
    """It reaches attributes by computed names, which would be mixed up if its elements were taken together."""
    parts = (each for step in ir.walk(node.body) for each in ir.expressions(step))
    calls = (each for each in parts if isinstance(each, ir.Call) and len(each.parts) > 1)
    return any(
        getattr(each.callee, "id", "") in ("getattr", "setattr") and not isinstance(each.parts[1].value, ir.Constant)
        for each in calls
    )


def _with_each_pair(run: Run, node: ir.Loop, source: Value, element: Value) -> None:
    """The items of a dict one by one, so that each key stays with its value."""
    pairs, others = containers.known_pairs(run, source)
    if not pairs:
        _with_element(run, node, element)
        return
    elements = [iteration.advance(run, others)[0]] if others.atoms else []
    for key, value in pairs:
        run.frame.node = (node, key.atoms)
        elements.append(containers.sequence(run, "tuple", [key, value]))
    _with_each(run, node, [each.tainted(source.taint) for each in elements])


def _with_each(run: Run, node: ir.Loop, elements: list[Value]) -> None:
    start, paths = control.save(run), []
    for each in elements:
        if each.atoms or each.taint:
            control.resume(run, [start])
            paths.append(control.attempt(run, partial(_with_element, run, node, each)))
    control.resume(run, paths)


def _with_element(run: Run, node: ir.Loop, element: Value) -> None:
    assert node.target
    variables.assign(run, node.target, element)
    run_block(run, node.body)


def _next_element(run: Run, node: ir.Loop, source: Value) -> tuple[Value, Taint | None]:
    frame = run.frame
    frame.node, own = node, frame.branches.get(node)
    # A loop that nothing leaves early drains its iterator, however long that is.
    drains = own in frame.regions and own and not own.jumped
    if drains:
        frame.regions = tuple(region for region in frame.regions if region is not own)
    element, extent = iteration.advance(run, source)
    control.operated_on(run, extent, may_raise=source.taint is not None)
    return element, either(extent, own.taint if drains and own else None)


def _take_jumps(run: Run, kind: str, earlier: int) -> list[Path]:
    jumps = run.frame.jumps
    taken = [path for each, path in jumps[earlier:] if each == kind]
    jumps[earlier:] = [entry for entry in jumps[earlier:] if entry[0] != kind]
    return taken


def _jump(run: Run, node: ir.Jump) -> None:
    if node.kind == "return":
        give_back(run, expressions.evaluate(run, node.value) if node.value else NONE)
    raise control.jump(run, node.kind)


def give_back(run: Run, value: Value) -> None:
    frame = run.frame
    if value is not run.vouched:
        value = value.tainted(frame.branch)
    if run.healing and frame.file.is_heal:
        value = site.chosen(run, value)
    if value.taint:
        value = Value(value.atoms, run.step(value.taint, "returned"))
    frame.result = join(frame.result, value)


RULES: dict[type, Callable[[Run, Any], None]] = {
    ir.Line: _line,
    ir.Assign: _assign,
    ir.Delete: lambda run, node: variables.delete(run, node.target),
    ir.If: _if,
    ir.Change: lambda run, node: edits.run_change(run, node),
    ir.Loop: _loop,
    ir.Jump: _jump,
    ir.Raise: lambda run, node: handlers.run_raise(run, node),
    ir.Try: lambda run, node: handlers.run_try(run, node),
    ir.Finally: lambda run, node: handlers.run_finally(run, node),
    ir.With: lambda run, node: handlers.run_with(run, node),
}
