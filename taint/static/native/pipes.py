"""`enumerate`, `zip`, `map` and `filter`, which are too common to pay for a stand-in."""

from __future__ import annotations

from collections.abc import Callable

from .. import calls, control, iteration, reading, truth
from ..args import Args
from ..heap import INNER, REST, SIZE, Obj, Pipe
from ..run import Run
from ..values import DATA, NONE, NOTHING, Taint, Value, const, constant, data, either, join, join_all, native, one
from .registry import Models

models = Models()
_STOP = native("builtins.StopIteration")
Step = tuple[Value, Taint | None]
#: Given the pipe, the next element of each source and the extent of them all, the pipe's own element.
Combine = Callable[[Obj, Args, Taint | None], Step]


def _pipe(run: Run, name: str, setting: Value, sources: Args, combine: Combine) -> Value:
    count, has_more = len(sources.positional), sources.more is not None
    pipe = run.allocate((name, count, has_more), lambda: Pipe("iterator"))
    for index, source in enumerate([*sources.positional, *filter(None, [sources.more])]):
        run.initialise(pipe, ("source", index), iteration.start(run, source).tainted(sources.shape))
    run.initialise(pipe, INNER, setting)

    def step() -> Step:
        frame = run.frame
        node, frame.node = frame.node, (frame.node, pipe)
        steps = [iteration.advance(run, run.heap.get(pipe, ("source", index))) for index in range(count + has_more)]
        row = Args([element for element, _ in steps[:count]], more=steps[-1][0] if has_more else None)
        extent = join_all(Value((), taint) for _, taint in steps).taint
        for index in range(count + has_more) if extent and (count > 1 or has_more) else ():
            # The shortest source decides how far the others are used up.
            iteration.advance(run, run.heap.get(pipe, ("source", index)).tainted(extent))
        goes_on = extent or all(value.atoms for value in row.positional)
        stops = run.stops
        with control.noting_errors(run) as errors:
            element, extent = combine(pipe, row, extent) if goes_on else (NOTHING, None)
        frame.node = node
        # An edit's error is not rolled back, and a `StopIteration` from the callback ends the pipe.
        may_end = run.stops != stops or any(getattr(atom, "cls", None) is _STOP for atom in errors.raised.atoms)
        ending = either(errors.risk, errors.raised.taint) if may_end else None
        for index in range(count + has_more) if ending else ():
            iteration.advance(run, run.heap.get(pipe, ("source", index)).tainted(ending))
        return element, either(extent, ending)

    pipe.step = step
    return one(pipe)


def _row(run: Run, pipe: Obj, row: Args) -> Value:
    """One tuple stands for all that the pipe gives."""
    made = run.singleton((pipe, "row"), "tuple")
    made.born = pipe.born
    for index, value in enumerate(row.positional):
        run.initialise(made, const(index), value)
    if row.more:
        run.initialise(made, REST, row.more)
    run.initialise(made, SIZE, DATA if row.more else constant(len(row.positional)))
    return one(made)


@models.function("builtins.enumerate")
def _enumerate(run: Run, args: Args) -> Value:
    def combine(pipe: Obj, row: Args, extent: Taint | None) -> Step:
        return _row(run, pipe, row.after(run.heap.get(pipe, INNER))), extent

    start = data(reading.everything(run, [args.get(1, "start")]))
    control.operated_on(run, start.taint)
    return _pipe(run, "enumerate", start, Args([args.get(0, "iterable")]), combine)


@models.function("builtins.zip")
def _zip(run: Run, args: Args) -> Value:
    return _pipe(run, "zip", NONE, args, lambda pipe, row, extent: (_row(run, pipe, row), extent))


@models.function("builtins.map")
def _map(run: Run, args: Args) -> Value:
    def combine(pipe: Obj, row: Args, extent: Taint | None) -> Step:
        return calls.call(run, run.heap.get(pipe, INNER).tainted(extent), row), extent

    return _pipe(run, "map", args.get(0), args.rest(), combine)


@models.function("builtins.filter")
def _filter(run: Run, args: Args) -> Value:
    def combine(pipe: Obj, row: Args, extent: Taint | None) -> Step:
        test, element = run.heap.get(pipe, INNER), row.get(0)
        verdict = calls.call(run, test.tainted(extent), row)
        if NONE.atoms[0] in test.atoms or DATA.atoms[0] in test.atoms:
            verdict = join(verdict, element)
        return element, either(extent, truth.split(run, verdict)[2])

    return _pipe(run, "filter", args.get(0), args.rest(), combine)
