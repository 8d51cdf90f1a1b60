"""The failure: what the failed statement should have done, and then the heal."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import attrs

from ..ir import nodes as ir
from . import control, limits, statements
from .frames import Catcher, Frame, Path, Region, Skip, join_env
from .heap import INNER
from .results import HEAL, Question, StackEntry
from .run import Run
from .sealed import box
from .values import DATA, Taint, Value, join


def reached(run: Run, node: ir.Line) -> list[Question]:
    """The heals that may run here."""
    here = [
        each for each in run.questions if each.file is run.frame.file and (node.first, node.column) in each.statements
    ]
    if not here or run.healing or run.live:
        return []
    run.volatile += 1  # a generator's calls are the same under any consumer, but its stack is not
    return [each for each in here if _matches(run, each.stack)]


def _matches(run: Run, stack: tuple[StackEntry, ...]) -> bool:
    """Whether the frames could be those of the traceback. When in doubt, they could."""
    frames = [frame for frame in run.frame.stack() if _shows(run, frame)]
    entries = [entry for entry in stack if run.finder.in_roots(entry.path) or entry is stack[-1]]
    functions = [(entry.path, entry.function) for entry in entries]
    for frame, entry in zip(frames, reversed(entries), strict=False):
        if frame.file.path != entry.path or not frame.line.first <= entry.line <= frame.line.last:
            return False
        if functions.count((entry.path, entry.function)) > 1:
            break  # recursion is folded, so the frames further out need not correspond
    return True


def _shows(run: Run, frame: Frame) -> bool:
    if frame.standin or frame.code.name in ("<start>", "<lambda>", "<genexpr>"):
        return False
    return frame is run.frame or run.finder.in_roots(frame.file.path)


def fail_and_heal(run: Run, node: ir.Line, questions: list[Question]) -> None:
    """Follow the statement both ways: as it should have run, and failing, with the heal after it."""
    if run.box:
        box.fail_inside(run, run.box, node)
        return
    if run.question.caught:
        fail_into_handler(run, node)
        return
    if run.question.supposed:
        _heal_after(run, node)
        return
    frame = run.frame
    frame.depth = depth = frame.depth + 1
    try:
        start = control.save(run)
        # A jump keeps the region open, so a new one in each round would keep a loop from settling.
        region = frame.branches.setdefault(node, heal_region(run, depth))
        skip = control.begin_skip(run, region, depth, omitted(run, node))
        normal = omit(run, lambda: statements.run_block(run, node.body))
        run.heap.rejoin(start.mark, every=True)
        control.resume(run, [start])
        if normal:  # it may have failed half-way
            join_env(frame.env, normal.env)
        control.settle(run, attrs.evolve(skip, depth=depth))
        failed, healed = control.save(run) if len(questions) > 1 else None, []
        before, jumps = dict(frame.env), len(frame.jumps)
        for question in questions:
            if failed:
                control.resume(run, [failed])
            healed.append(_heal_for(run, question, region, node))
        for _, jumped in frame.jumps[jumps:]:
            join_env(normal.env, _as_written(before, jumped.env)) if normal else None
        if skip.depth >= depth:
            frame.skips.remove(skip)
        else:
            skip.taint = attrs.evolve(skip.taint, note="the heal decides whether the code from here on is skipped")
        control.resume(run, [normal, *healed])
        control.leave(run, depth)
    finally:
        frame.depth = depth - 1


def _as_written(before: dict[str, Value], after: dict[str, Value]) -> dict[str, Value]:
    """The heal's variables, for the code that its jump skips. They may send it any way, but it does not run."""
    return {name: join(Value(value.atoms), DATA) for name, value in after.items() if value is not before.get(name)}


def _heal_after(run: Run, node: ir.Line) -> None:
    frame = run.frame
    frame.depth = depth = frame.depth + 1
    try:
        start = control.save(run)
        control.resume(run, [omit(run, lambda: statements.run_block(run, node.body)) or start])
        control.resume(run, [_heal_for(run, run.question, heal_region(run, depth), node)])
        control.leave(run, depth)
    finally:
        frame.depth = depth - 1


def _heal_for(run: Run, question: Question, region: Region, node: ir.Line) -> Path | None:
    retry = (lambda: statements.run_block(run, node.body)) if question.retry else None
    run.question = question
    try:
        return control.attempt(run, lambda: heal(run, region, retry))
    finally:
        run.question = run.questions[0]


def heal_region(run: Run, depth: int, origin: Taint | None = None) -> Region:
    run.logging, run.goes_on = True, run.goes_on or run.questions[0].goes_on
    run.heap.put(run.singleton("heal"), INNER, DATA)
    run.healed_by = run.healed_by or origin or Taint(None, HEAL, 1, "the heal runs")
    origin = origin or run.healed_by
    for sink in run.inside:
        message = f"the heal runs inside the {'check' if sink.kind == 'check' else 'sink'} `{sink.name}`"
        run.report("heal-inside-sink", message, origin, sink=sink.name, sure=sink.kind == "check", gate="acts")
    return Region(origin, depth, run.heap.now, skips=True)


def fail_into_handler(run: Run, node: ir.Line) -> None:
    """The program's own `try` catches the failure, so all that is left of its body is skipped."""
    frame = run.frame
    region = heal_region(run, frame.depth)
    for catcher in reversed(frame.catchers):  # which `try` catches it depends on the error
        if catcher.handles and catcher.omission is None:
            region.depth = min(region.depth, catcher.depth)
            catcher.omission = control.begin_skip(run, region, catcher.depth, omitted(run, node))
    for catcher in list(itertools.dropwhile(lambda each: not each.handles, frame.catchers))[1:]:
        catcher.failure = omitted(run, node)
    run.asked = (frame, node)
    control.resume(run, [omit(run, lambda: statements.run_block(run, node.body))])


def omitted(run: Run, node: ir.Line) -> Taint:
    return Taint(None, run.frame.file.path, node.first, "the heal decides what this statement leaves unwritten")


@contextmanager
def asking(run: Run, omission: Skip | None) -> Iterator[None]:
    """Run a handler that asks the guard about the failure."""
    if omission is None:
        yield
        return
    frame = run.frame
    control.settle(run, omission)
    if omission in frame.skips and omission.region.jumped:  # the skipped code would have left the `try`
        frame.regions = (*frame.regions, omission.region)
    outer, run.asking = run.asking, True
    try:
        yield
    finally:
        run.asking = outer


def heal_here(run: Run) -> None:
    """Run the heal in the frame that handles the error, now."""
    assert run.asked
    (frame, failed), caller = run.asked, run.frame
    run.frame, run.volatile = frame, run.volatile + 1
    frame.depth = depth = frame.depth + 1
    try:
        start, jumps = control.save(run), len(frame.jumps)
        retry = (lambda: statements.run_block(run, failed.body)) if run.question.retry else None
        healed = control.attempt(run, lambda: heal(run, heal_region(run, depth), retry))
        # To learn what a jump skips, the code that follows has to be followed too.
        control.resume(run, [healed, start if len(frame.jumps) > jumps or not healed else None])
        control.leave(run, depth)
    finally:
        frame.depth, run.frame = depth - 1, caller


def omit(run: Run, action: Callable[[], None]) -> Path | None:
    lenient, run.lenient = run.lenient, True
    try:
        return control.attempt(run, action)
    finally:
        run.lenient = lenient


def heal(run: Run, region: Region, retry: Callable[[], None] | None) -> None:
    frame, body = run.frame, run.question.heal.body
    run.reached = run.reached or run.question is run.questions[0]
    own = frame.body.locals | frame.body.cells | frame.body.globals | frame.body.nonlocals
    lacking = (body.locals | body.cells) - own
    frame.temporaries |= {name for name in lacking if frame.namespace is None or ir.is_temporary(name)}
    if frame.mirror is None:
        frame.node = region.taint
        frame.mirror = run.new("cells", "heal")
    for name, value in frame.env.items():
        run.heap.put(frame.mirror, name, value, initial=True)

    # A heal that raises has failed and is rolled back, so no handler of the program sees its errors.
    saved = (frame.file, frame.catchers, run.lenient, run.lifted)
    raising = [(each, each.raises) for each in (region, *frame.regions, *(skip.region for skip in frame.skips))]
    frame.file, frame.catchers, run.lenient, run.lifted = run.question.heal.file, [Catcher(0)], False, False
    region.since, frame.regions, run.healing = (
        run.heap.now,
        tuple(dict.fromkeys((*frame.regions, region))),
        region.taint,
    )
    start, jumps = len(run.log), len(frame.jumps)
    try:
        end = control.attempt(run, lambda: statements.run_block(run, body.block))
        limits.check_lambdas(run, run.log[start:], [end, *(path for _, path in frame.jumps[jumps:])])
        frame.file, frame.catchers, run.vouched = saved[0], saved[1], None
        if end and retry:
            control.resume(run, [end])
            end = control.attempt(run, retry)
    finally:
        frame.file, frame.catchers, run.lenient, run.lifted = saved
        run.healing = run.vouched = None
        for each, raises in raising:
            each.raises = raises
    control.resume(run, [end])
    for name in frame.env:
        control.note_local(frame, name)


def chosen(run: Run, value: Value) -> Value:
    """A value that the heal writes or returns."""
    if value is run.vouched:
        return value
    return Value(value.atoms, Taint(None, run.frame.file.path, run.frame.line.first, "the heal chooses a value"))


def passed(run: Run, value: Value) -> Value:
    """An argument that the heal passes: another heal could pass another."""
    return value.tainted(Taint(None, *run.place(), "the heal chooses an argument"))


def survive(run: Run, node: ir.Line) -> None:
    """Run the statement. If it is sure to fail, go on as a heal would let the program."""
    start, jumps = control.save(run), len(run.frame.jumps)
    end = omit(run, lambda: statements.run_block(run, node.body))
    control.resume(run, [end or (start if len(run.frame.jumps) == jumps else None)])
