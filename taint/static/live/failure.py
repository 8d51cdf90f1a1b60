"""A live error: what the failed code should have done, when part of it and its handler have already run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import attrs

from ...ir import nodes as ir
from .. import control, expressions, functions, iteration, site, statements, variables
from ..frames import Catcher, Dead, join_env
from ..heap import ANY_NAME, KEYS, MAPPINGS, REST, SEQUENCES, SIZE, Key, Module, Obj, Slot
from ..run import Run
from ..values import ABSENT, NOTHING, Const, Value, join, one, unknown
from .mirror import Mirror
from .seeking import Seek

if TYPE_CHECKING:
    from .resuming import Live

_FORGOTTEN = one(unknown("the failed statement or its handler may have changed this, and what it was is not known"))


@attrs.frozen
class _Failure:
    statement: ir.Line
    #: The block that the error has cut short.
    skipped: ir.Block
    #: The statements that may have run between that and the call of the guard.
    since: ir.Block


@attrs.frozen
class _Changes:
    """What may no longer be as the failed statement found it."""

    names: set[str]
    places: list[tuple[Obj, Key]]


def from_the_handler(run: Run, live: Live) -> None:
    """Work out what the rest of the `try` would have done, then go on from where the guard was called."""
    frame, failure = run.frame, _locate(run, live.line)
    changes = _recall(run, live, failure)

    def at_guard(asking: ir.Line) -> None:
        start = control.save(run)
        region = site.heal_region(run, frame.depth + 1)
        skip = control.begin_skip(run, region, frame.depth + 1, site.omitted(run, failure.statement))
        rest = Seek(run, run.question.line, None, lambda first: statements.run_block(run, first.body))
        frame.catchers.append(Catcher(frame.depth, handles_all=True))
        frame.depth += 1
        with _forgetting(run, changes) as before:
            ghost = site.omit(run, lambda: rest.block(failure.skipped))
        frame.catchers.pop()
        frame.depth -= 1
        control.resume(run, [start])
        if ghost:
            join_env(frame.env, {name: value for name, value in ghost.env.items() if value is not before.get(name)})
        if not region.jumped:
            frame.skips.remove(skip)
        run.asked = (frame, failure.statement)
        with site.asking(run, skip):
            site.heal_here(run)
            statements.run_block(run, asking.body)

    Seek(run, live.line, live.stack(), at_guard).block(frame.body.block)


def _locate(run: Run, asked: int) -> _Failure:
    steps, failed = ir.walk(run.frame.body.block), run.question.line
    lines = [step for step in steps if isinstance(step, ir.Line)]
    statement = next(step for step in lines if (step.first, step.column) in run.question.statements)
    tries = [step for step in steps if isinstance(step, ir.Try) and ir.covers(step.body, failed)]
    asking = [(step, handler.body) for step in tries for handler in step.handlers if ir.covers(handler.body, asked)]
    blocks = [(*step.body, *step.otherwise) for step in [step for step, _ in asking[-1:]] or tries[:1]]
    blocks += [step.body for step in steps if isinstance(step, ir.With) and ir.covers(step.body, failed)]
    skipped = blocks[0] if blocks else (statement,)
    after = asking[-1][1] if asking else [each for each in lines if each not in ir.walk(skipped)]
    since = tuple(each for each in after if isinstance(each, ir.Line) and failed < each.first <= asked)
    return _Failure(statement, skipped, since)


def _recall(run: Run, live: Live, failure: _Failure) -> _Changes:
    """Follow what has already run, in a pass of its own that decides no test and takes no text for a fact."""
    from . import resuming

    assert run.live
    past = Run(run.question, run.finder, run.targets, run.readable, run.budget - run.spent, run.on_watched_write)
    past.live = mirror = Mirror(past)
    past.logging = past.lenient = past.recalling = True
    mirror.is_settled = False
    frame = resuming.frame_of(past, live)

    def body() -> None:
        failing = Seek(past, run.question.line, None, partial(_fail, past))
        later = (partial(statements.run_block, past, (step,)) for step in failure.since)
        for action in (partial(failing.block, failure.skipped), *later):
            control.resume(past, [control.save(past), control.attempt(past, action)])

    try:
        functions.run_frame(past, frame, body)
    finally:
        run.steps += past.spent
    names = {entry[1] for entry in past.log if isinstance(entry, tuple) and entry[0] is frame}
    slots = [entry for entry in dict.fromkeys(past.log) if isinstance(entry, Slot)]
    originals, cells = mirror.originals(), {obj: key for key, obj in past.singletons.items() if obj.kind == "cells"}
    places = [(run.singleton(cells[each.owner], "cells"), each.key) for each in slots if each.owner in cells]
    for slot in (each for each in slots if each.owner in originals):
        thing = originals[slot.owner]
        image = one(run.live.namespace(thing)) if isinstance(slot.owner, Module) else run.live.value(thing)  # type: ignore[arg-type]
        places += [(atom, key) for atom in image.atoms if isinstance(atom, Obj) for key in _lost_by(slot)]
    return _Changes(names, places)


def _fail(run: Run, statement: ir.Line) -> None:
    """Its last step is the one that cannot have taken place."""
    match statement.body:
        case (ir.If(test=test),) | (ir.Loop(target=None, head=test),):
            expressions.evaluate(run, test)
        case (ir.Loop(head=head),):
            iteration.drain(run, expressions.evaluate(run, head))
        case (*first, ir.Assign(targets=(ir.Name() | ir.Attribute() | ir.Item() as target,), value=source)):
            statements.run_block(run, tuple(first))
            value = expressions.evaluate(run, source)
            if not isinstance(target, ir.Name):
                _try_to_store(run, target, value)
        case steps:
            statements.run_block(run, steps)
    raise Dead


def _try_to_store(run: Run, target: ir.Attribute | ir.Item, value: Value) -> None:
    """Only what a setter does on the way may have happened."""
    owners = expressions.evaluate(run, target.owner).atoms
    start = len(run.log)
    variables.assign(run, target, value)
    own = [each for each in run.log[start:] if isinstance(each, Slot) and each.owner in owners]
    final = [each for each in own if each.owner.cls is None or each.key == getattr(target, "name", None)]
    run.log[start:] = [each for each in run.log[start:] if each not in final]


def _lost_by(slot: Slot) -> list[Key]:
    """Where a write to the slot may have taken something away. A stand-in keeps only plain values of its own."""
    owner, key = slot.owner, slot.key
    if key is SIZE:
        return [REST] if owner.kind in SEQUENCES else []
    if key is REST:
        return [REST, KEYS] if owner.kind in MAPPINGS else [REST]
    is_private = isinstance(key, str) and key.startswith("_") and getattr(owner.cls, "standin", False)
    return [key] if (key is ANY_NAME or isinstance(key, str | Const)) and not is_private else []


@contextmanager
def _forgetting(run: Run, changes: _Changes) -> Iterator[dict[str, Value]]:
    """The changed places may hold anything meanwhile. Gives the locals among them."""
    heap, env = run.heap, run.frame.env
    before = {name: join(env.get(name, NOTHING), _FORGOTTEN) for name in changes.names if not ir.is_temporary(name)}
    env |= before
    lent = []
    for obj, key in dict.fromkeys(changes.places):
        old = heap.get(obj, key)
        slot = heap.put(obj, key, join(_FORGOTTEN, ABSENT))
        lent.append((slot, old, slot.value))
    yield before
    for slot, old, value in lent:
        if slot.value is value:
            heap.take_back(slot, old, heap.now + 1)
