"""Generators and coroutines.

Each resumption runs the whole body again, and each `yield` remembers its frame. That covers every way in
which the body can be interleaved with its consumer.
"""

from __future__ import annotations

from contextlib import nullcontext

import attrs

from ..ir import nodes as ir
from . import attributes, calls, control, functions, iteration, lifetimes, trying, unread, watch
from .args import Args
from .frames import Context, Path, Region
from .heap import REST, SIZE, Function, Generator, Obj
from .run import Run
from .values import DATA, NEVER, NONE, NOTHING, Marker, Taint, Unknown, Value, either, guessed, join, one

SENT = Marker("sent")
THROWN = Marker("thrown")
RESULT = Marker("result")
#: Tainted when a heal chose how far the generator has been advanced.
POSITION = Marker("position")


def create(run: Run, function: Function, context: Context, bindings: dict[str, Value]) -> Value:
    generator = context.objects.get("generator")
    if generator is None:
        generator = context.objects["generator"] = Generator("generator", function=function, context=context)
        generator.born = run.heap.now
        run.heap.touch(generator)
        if run.healing:
            run.made_by_heal.add(generator)
    elif not generator.many:
        generator.many = True
        run.heap.touch(generator)
    for name, value in bindings.items():
        run.initialise(generator, ("argument", name), value)
    return one(generator)


def resume(run: Run, generator: Generator, sent: Value = NONE, thrown: Value = NOTHING) -> None:
    heap, function = run.heap, generator.function
    if generator.escaped:
        sent = join(sent, one(generator.escaped))
    lifetimes.held_by_running_generator(run, generator)
    if position := heap.get(generator, POSITION).taint:  # it may have ended, or not have started
        control.operated_on(run, position, may_raise=function.code.is_async or sent is not NONE)
    run.write(generator, POSITION, NOTHING)
    run.write(generator, SENT, sent)
    if thrown is not NOTHING:
        heap.put(generator, THROWN, thrown)
    bindings = {name: heap.get(generator, ("argument", name)).present() for name in function.code.parameters.names}
    mark, operations = heap.now, run.operations
    trying.hand_over(run, [one(generator)])
    sink = run.unstarted_sinks.get(generator)
    with run.under(heap.get(generator, POSITION).taint), watch.watching(run, *sink) if sink else nullcontext():
        result = watch.watch_further(
            run, [generator], lambda: functions.activate(run, function, generator.context, bindings, generator)
        )
    trying.catch_up(run, operations)
    if function.code.body.yields:
        heap.rejoin(mark, every=True)
    heap.put(generator, RESULT, NOTHING if result is NEVER else result)


def run_yield(run: Run, node: ir.Operation, value: Value) -> Value:
    frame = run.frame
    generator = frame.generator
    if generator is None:
        return unread.unsupported(run, "a generator that is already running")
    run.write(generator, REST, value.tainted(frame.branch))
    run.write(generator, SIZE, Value((), frame.branch))
    run.heap.rejoin(frame.started, every=True)
    earlier = generator.suspended.setdefault(node, Path({}, (), None, 0))
    earlier.absorb(Path(frame.env, (), None, 0))
    frame.env = dict(earlier.env)
    if len(frame.catchers) > 1 and not frame.standin:
        run.unfinished[generator] = None
        lifetimes.suspend(run, generator)
    if frame.cells:
        generator.held[frame.cells] = None
    if generator in run.fickle:
        run.references += [value.tainted(run.fickle[generator]) for value in frame.env.values()]
    thrown = run.heap.get(generator, THROWN).present()
    control.operated_on(run, thrown.taint, may_raise=False)
    if any(isinstance(atom, Obj) for atom in thrown.atoms):  # a guard clause in the body of its `with`
        frame.guard = either(frame.guard, guessed(thrown.taint))
    if thrown.taint:
        _skip_the_rest(run, thrown.taint)
    if thrown.atoms:
        control.throw(run, thrown, None)
    return run.heap.get(generator, SENT).present()


def _skip_the_rest(run: Run, error: Taint) -> None:
    """An error that is thrown in skips the rest of the generator, which shows if a handler lets the program go on."""
    run.volatile += 1
    if any(skip.by_error for frame in run.frame.stack() for skip in frame.skips):
        control.begin_skip(run, Region(error, 0, run.heap.now), 0, attrs.evolve(error, sure=False))


def relay(run: Run, source: Value, sent: Value) -> Value:
    """What is sent or thrown into a generator during `yield from` goes on to the inner one."""
    outer = run.frame.generator
    thrown = run.heap.get(outer, THROWN).present() if outer else NOTHING
    for atom in source.atoms:
        if isinstance(atom, Generator):
            run.write(atom, SENT, sent)
            if thrown.atoms:
                run.heap.put(atom, THROWN, thrown)
        elif isinstance(atom, Unknown):
            unread.operate(run, atom, [sent, thrown], "sending")
        elif isinstance(atom, Obj) and atom.kind == "instance":
            _relay_to_methods(run, atom, source.taint, sent, thrown)
    return NONE


def _relay_to_methods(run: Run, iterator: Obj, picking: Taint | None, sent: Value, thrown: Value) -> None:
    """The driver decides which of them runs, if any."""
    outer = run.frame.generator
    deciding = either(picking, either(sent.taint, thrown.taint))
    for name, given in (("send", [sent]), ("throw", [thrown]), ("close", [])):
        hook = attributes.find(run, one(iterator), name).present() if all(each.atoms for each in given) else NOTHING
        if outer and hook.atoms:
            mark = run.heap.now
            yielded, extent = iteration.ask(run, iterator, hook.tainted(deciding), Args(given))
            run.write(outer, REST, yielded)
            run.write(outer, SIZE, Value((), extent))
            run.heap.rejoin(mark)


def outcome(run: Run, source: Value) -> Value:
    result = NONE.tainted(source.taint)
    for atom in source.atoms:
        if isinstance(atom, Generator):
            result = join(result, run.heap.get(atom, RESULT).present())
        elif isinstance(atom, Unknown):
            result = join(result, one(atom))
        elif isinstance(atom, Obj) and atom.kind == "instance":
            result = join(result, run.heap.get(atom, RESULT).present())
    return result


def _sent_by_driver(run: Run) -> Value:
    outer = run.frame.generator
    return join(NONE, run.heap.get(outer, SENT).present()) if outer else NONE


def _hand_to_driver(run: Run, yielded: Value) -> None:
    """What an awaitable yields comes out of `send` on the outermost coroutine."""
    if run.frame.generator and yielded.atoms and yielded.atoms != NONE.atoms:
        run.write(run.frame.generator, REST, yielded)
    if yielded.taint:  # a task refuses all but a future
        control.operated_on(run, yielded.taint)


def wait_for(run: Run, awaitable: Value) -> Value:
    """`await`: a coroutine runs as a call would."""
    result = Value((), awaitable.taint)
    control.operated_on(run, awaitable.taint) if awaitable.taint else None
    for atom in awaitable.atoms:
        mark = run.heap.now
        with run.under(awaitable.taint):
            if isinstance(atom, Generator):
                resume(run, atom, _sent_by_driver(run))
                _hand_to_driver(run, run.heap.get(atom, REST).present())
                value = run.heap.get(atom, RESULT).present()
            elif isinstance(atom, Obj) and atom.kind == "instance":
                steps = calls.call_method(run, one(atom), "__await__", Args())
                relay(run, steps, _sent_by_driver(run))
                _hand_to_driver(run, iteration.drain(run, steps)[0])
                value = outcome(run, steps)
            else:
                value = join(DATA, iteration.drain(run, one(atom))[0])
        if len(awaitable.atoms) > 1:
            run.heap.rejoin(mark)
        result = join(result, value)
    return result
