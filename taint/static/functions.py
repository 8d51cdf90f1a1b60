"""Running a function's body: frames, recursion, and remembering calls that cannot have changed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import attrs

from ..ir import nodes as ir
from . import arguments, control, generators, statements, trying, variables, watch
from .args import Args
from .frames import Catcher, Context, Control, Dead, Frame, join_env
from .heap import Function, Generator, Obj, Slot, unchanged
from .run import Entry, Run
from .values import NEVER, NONE, NOTHING, Value, join, one, strength

Bindings = dict[str, Value]
_DEAR_STEPS = 3000
_DEAR_CALLS = 6
_SMALL_CALL = 100


@attrs.define(eq=False)
class Activation:
    """A call under way. Recursive calls add their arguments to it and take its result so far."""

    bindings: Bindings
    control: Control
    mark: int
    result: Value = NOTHING
    thrown: Catcher = attrs.Factory(lambda: Catcher(0))
    log: list[Entry] = attrs.Factory(list)
    reentered: bool = False
    grew: bool = False
    #: Counts the runs of its body.
    round: int = 0
    ended: bool = False
    #: What is remembered of it, once it has ended.
    memo: Memo | None = None


@attrs.frozen(eq=False)
class Memo:
    """A call that changed nothing. While what it read stays the same, so does what it does."""

    bindings: Bindings
    reads: set[Obj | Slot]
    time: int
    result: Value
    thrown: Catcher
    log: tuple[Entry, ...]
    #: How much of the log came before the first healed exception.
    before_throw: int
    operated: bool
    healed_read: Value | None
    #: The recursive calls under way whose results so far it took, each with the round that it was in.
    rests_on: dict[Activation, int]


def define(run: Run, code: ir.Code, defaults: Bindings) -> Function:
    frame = run.frame
    name = f"{frame.module.public_name}.{code.qualname}"
    closure = variables.closure(run)
    function = run.allocate(
        (code, *(cells for _, cells in closure)),
        lambda: Function("function", name=name, code=code, module=frame.module, closure=closure, standin=frame.standin),
    )
    run.defined[function] = None
    for parameter, value in defaults.items():
        run.initialise(function, ("default", parameter), value)
    return function


def bind(run: Run, function: Function, args: Args) -> Bindings:
    def default(name: str) -> Value:
        return run.heap.get(function, ("default", name)).present()

    frame = run.frame
    node, frame.node = frame.node, (frame.node, function)
    bindings = arguments.bind(run, function.code.parameters, args, default)
    frame.node = node
    return bindings


def invoke(run: Run, function: Function, bindings: Bindings) -> Value:
    context = _context(run, function, bindings)
    if not function.standin:
        for name, value in bindings.items():
            if value.taint:
                run.references.append(value)
                bindings[name] = Value(value.atoms, run.step(value.taint, f"passed to `{function.code.name}`"))
    trying.hand_over(run, [*bindings.values(), one(function)])
    if function.code.is_async or read_body(run, function.code).yields:
        return generators.create(run, function, context, bindings)
    operations = run.operations
    if run.narrowed:
        owners = [function, *(next(iter(bindings.values()), NOTHING).atoms if function.standin else ())]
        result = watch.watch_further(run, owners, lambda: activate(run, function, context, bindings, None))
    else:
        result = activate(run, function, context, bindings, None)
    trying.catch_up(run, operations)
    return result


def _context(run: Run, function: Function, bindings: Bindings) -> Context:
    """Calls are kept apart until a function has proved dear. Then only healed and clean calls are."""
    steps, count = run.costs.get(function, (0, 0))
    is_small = steps < min(_SMALL_CALL * count, 10 * _DEAR_STEPS)
    if steps < _DEAR_STEPS or count < _DEAR_CALLS or is_small or function.standin:
        return run.frame.context.enter(run.frame.node, function)
    key = (function, bool(run.influence), *(bool(value.taint) for value in bindings.values()))
    context = run.shared_contexts.setdefault(key, Context(None, (None, function)))
    join_env(context.bindings, bindings)
    bindings.update(context.bindings)
    return context


def read_body(run: Run, code: ir.Code) -> ir.Body:
    """The body, at a fixed price whether or not it was cached, so that budgets end at the same place."""
    if code not in run.entered:
        run.entered.add(code)
        run.spend(5 * len(ir.walk(code.body.block)))
    return code.body


def activate(run: Run, function: Function, context: Context, bindings: Bindings, generator: Generator | None) -> Value:
    inherited = run.frame.control
    if context.active:
        return _reenter(run, context.active, bindings, inherited)
    heap = run.heap
    conditions = (
        inherited.level,
        run.logging,
        run.lenient,
        bool(run.healing),
        run.lifted,
        run.in_task,
        run.inside,
        run.asking,
        len(run.hooked),
    )
    memo = context.memos.get(conditions)
    run.spend(5)
    if memo and _same(memo.bindings, bindings) and (grounds := _grounds(run, memo)):
        return _replay(run, memo, grounds)

    outer_reads, heap.reads = heap.reads, set()
    outer_read, heap.healed_read = heap.healed_read, None
    start, volatile, operations = len(run.log), run.volatile, run.operations
    spent, outer_reentered, run.reentered = run.spent, run.reentered, {}
    context.active = activation = Activation(dict(bindings), inherited, heap.now)
    if (earlier := context.recursions.get(conditions)) and _same(earlier[0], bindings):
        _take_up(activation, earlier[1])
    try:
        result = _until_stable(run, function, context, activation, generator)
    finally:
        context.active, activation.ended = None, True
        rests_on, run.reentered = run.reentered, outer_reentered
        rests_on.pop(activation, None)
        outer_reentered |= rests_on
        steps, count = run.costs.get(function, (0, 0))
        run.costs[function] = (steps + run.spent - spent, count + 1)
        reads, heap.reads = heap.reads, outer_reads
        outer_reads |= reads
        heap.work += len(reads) // 16
        healed_read, heap.healed_read = heap.healed_read, heap.healed_read or outer_read
    thrown = activation.thrown
    if activation.reentered:
        context.recursions[conditions] = (bindings, activation)
    if run.volatile == volatile and heap.now == activation.mark:
        split = thrown.first[0] if thrown.first else len(run.log)
        before, after = (_lasting(run.log[start:split]), _lasting(run.log[max(split, start) :]))
        context.memos[conditions] = activation.memo = Memo(
            bindings, reads, heap.now, result, thrown, (*before, *after), len(before),
            run.operations != operations, healed_read, rests_on,
        )  # fmt: skip
    control.pass_on(run, thrown)
    return result


def _take_up(activation: Activation, earlier: Activation) -> None:
    """Start from what the same recursion came to before, or nested ones would each take two rounds every time."""
    activation.result, activation.log = earlier.result, earlier.log
    activation.thrown = attrs.evolve(earlier.thrown, first=None)
    join_env(activation.bindings, earlier.bindings)
    activation.control = activation.control.joined(earlier.control)


def _grounds(run: Run, memo: Memo) -> list[Memo] | None:
    """The memo and those of the ended calls whose last round it took a result from, if they all still hold."""
    grounds = [memo]
    for each in grounds:
        run.spend(len(each.reads) // 40)
        if not unchanged(each.reads, each.time):
            return None
        for call, number in each.rests_on.items():
            if call.round != number or (call.ended and not call.memo):
                return None
            if call.memo and call.memo not in grounds:
                grounds.append(call.memo)
    return grounds


def _lasting(log: list[Entry]) -> tuple[Entry, ...]:
    return tuple(entry for entry in dict.fromkeys(log) if not isinstance(entry, tuple))


def _same(first: Bindings, second: Bindings) -> bool:
    return all(
        value is second[name]
        or (value.atoms == second[name].atoms and strength(value.taint) == strength(second[name].taint))
        for name, value in first.items()
    )


def _replay(run: Run, memo: Memo, grounds: list[Memo]) -> Value:
    for each in grounds:
        run.heap.reads |= each.reads
        run.reentered |= {call: number for call, number in each.rests_on.items() if not call.ended}
    run.heap.healed_read = memo.healed_read or run.heap.healed_read
    run.operations += memo.operated
    first = (len(run.log) + memo.before_throw, run.heap.now)
    run.log += memo.log
    control.pass_on(run, attrs.evolve(memo.thrown, first=first))
    return memo.result


def _reenter(run: Run, activation: Activation, bindings: Bindings, inherited: Control) -> Value:
    joined = activation.control.joined(inherited)
    activation.grew |= join_env(activation.bindings, bindings) | (joined.level != activation.control.level)
    activation.control, activation.reentered = joined, True
    run.reentered[activation] = activation.round
    run.operations += any(value.taint for value in bindings.values())
    run.heap.rejoin(activation.mark)
    first = (len(run.log), run.heap.now)
    run.log += activation.log
    control.pass_on(run, attrs.evolve(activation.thrown, first=first))
    return activation.result


def _until_stable(
    run: Run, function: Function, context: Context, activation: Activation, generator: Generator | None
) -> Value:
    while True:
        mark, start, activation.grew = run.heap.now, len(run.log), False
        activation.round += 1
        frame = open_frame(run, function, context, activation.control)
        frame.generator = generator
        result, thrown = run_frame(run, frame, partial(_begin, run, frame, activation.bindings))
        if not activation.reentered:
            activation.thrown = thrown
            return result
        run.heap.rejoin(mark, every=True)
        old = activation.thrown
        raised = join(old.raised, thrown.raised)
        activation.thrown = Catcher(0, raised=raised, risk=old.risk or thrown.risk, first=old.first or thrown.first)
        log = list(_lasting([*activation.log, *run.log[start:]]))
        stable = activation.result.covers(result) and raised is old.raised and bool(old.risk) >= bool(thrown.risk)
        stable = stable and len(log) == len(activation.log)
        activation.result, activation.log, activation.mark = (
            join(activation.result, result),
            log,
            min(activation.mark, mark),
        )
        if stable and not activation.grew and not run.heap.grew_since(mark):
            return activation.result


def open_frame(run: Run, function: Function, context: Context, inherited: Control) -> Frame:
    code = function.code
    return Frame(
        code, read_body(run, code), function.module, context, run.frame, inherited, code.file,
        function=function, standin=function.standin, closure=function.closure,
    )  # fmt: skip


def _begin(run: Run, frame: Frame, bindings: Bindings) -> None:
    frame.env |= bindings
    if not frame.standin:
        variables.may_be_unbound(frame, frame.body.locals - bindings.keys())
    for name in bindings:
        if frame.cells and name in frame.body.cells:
            run.initialise(frame.cells, name, frame.env.pop(name))
    statements.run_block(run, frame.body.block)


def run_frame(run: Run, frame: Frame, action: Callable[[], None]) -> tuple[Value, Catcher]:
    """Run `action` as the body of `frame`. Gives what the frame returns and what it raises."""
    outer, run.frame = run.frame, frame
    frame.started = run.heap.now
    frame.catchers.append(thrown := Catcher(0))
    if goes_on := run.lenient or run.goes_on:
        frame.env[control.UNFAILED] = NONE
    try:
        if frame.body.cells and frame.cells is None:
            frame.cells = run.new("cells")
        end = control.attempt(run, action)
        if end:
            statements.give_back(run, NONE)
        try:
            control.resume(run, [end, *(path for _, path in frame.jumps)])
            thrown.always = goes_on and control.UNFAILED not in frame.env
        except Dead:
            run.heap.rejoin(frame.started)
            frame.result = NEVER
        control.leave(run, 0)
    finally:
        run.frame = outer
    return frame.result, thrown
