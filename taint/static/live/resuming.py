"""Going on from the middle of live frames."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from ...bytecode import peek
from ...ir import nodes as ir
from ...source import files, running
from .. import control, functions, reading, site, statements, unread, variables
from ..frames import Frame, Path
from ..heap import Function, Slot
from ..run import Run
from ..values import NEVER, NOTHING, Bound, Const, Unknown, Value, either, join, unknown
from . import bystanders, declared, failure, stacks
from .mirror import Mirror
from .pending import Pending
from .seeking import Seek, is_declared
from .stacks import Stack


@attrs.frozen
class Live:
    """A running frame, as it was when the proof began."""

    frame: types.FrameType
    line: int
    code: ir.Code
    variables: dict[str, Any]
    #: Gives what its value stack holds, if that can be told.
    stack: Callable[[], Stack | None]
    #: What its variables may hold beside what they do.
    more: dict[str, Value] = attrs.Factory(dict)
    #: The object of a library whose method it is waiting for.
    waits_on: list[object] = attrs.Factory(list)


#: Frames that call each other, from the innermost outwards.
Chain = Sequence[Live]
#: Follows the innermost frame of a chain from where it stands.
Start = Callable[[Run, Live], None]


def run_live(run: Run) -> None:
    """From the handler that asks about a heal."""
    run.live = Mirror(run)
    chain, cause = chain_of(run, run.question.frames, is_still=True)
    if not chain:
        reason = cause.reason if cause else "the site has no source"
        run.report("source-changed", reason, None, sure=False, gate="input")
        return
    others = bystanders.threads(run, chain, are_still=False)
    declared.find(run.live, [(each.frame, each.variables) for each in chain])
    follow(run, chain, cause, others, failure.from_the_handler)


def chain_of(
    run: Run, frames: Sequence[tuple[types.FrameType, int]], *, is_still: bool
) -> tuple[list[Live], Unknown | None]:
    """As far outwards as they can be followed, and what lies beyond. The memory of a frame that moves is not read."""
    chain: list[Live] = []
    for frame, line in (each for each in frames if not stacks.is_decorator(each[0].f_code)):
        if chain and chain[-1].code.kind == "module" and stacks.is_launcher(frame):
            break
        try:
            if chain and not run.finder.in_roots(os.path.realpath(frame.f_code.co_filename)):
                raise files.Unreadable(f"its caller `{frame.f_code.co_name}` is outside the roots")
            code = running.code_for(frame.f_code)
        except files.Unreadable as error:
            return chain, None if "runpy" in frame.f_code.co_filename else unknown(str(error))
        stack = functools.partial(stacks.of, frame) if is_still else lambda: None
        own = {} if code.kind == "module" else stacks.variables(frame, is_still=is_still)
        chain.append(Live(frame, line, code, own, stack))
    is_whole = not chain or chain[-1].code.kind == "module"
    return chain, None if is_whole else unknown("native code called the outermost frame")


def follow(run: Run, chain: Chain, beyond: Unknown | None, others: bystanders.Threads, start: Start) -> None:
    assert run.live
    others.start(run)
    result = resume(run, chain, start)
    thrown = run.frame.catchers[0]
    if chain[-1].code.kind != "module":
        control.drop_error(run, thrown)
        unread.uncaught(run, "threading", thrown)
    taint, failing = (
        unread.exposed(run),
        None if bystanders.only_reports_errors(chain) else reading.in_errors(run, thrown),
    )
    if beyond and (leaving := either(either(reading.holds(run, [result]), taint), failing)):
        place = (chain[-1].code.file.path, chain[-1].line)
        unread.refuse(run, beyond, "healed state back to the caller", leaving, place)
    elif taint and (other := others.unfollowed or run.live.unclear or bystanders.handlers(run)):
        unread.refuse(run, unknown(other), "healed state that outlives the stack", taint)
    elif run.live.finalizer and run.healed_by:
        unread.refuse(run, unknown(run.live.finalizer), "the moment at which it is freed", run.healed_by)


def resume(run: Run, chain: Chain, start: Start) -> Value:
    """Follow the outermost frame to its end. The frames inside it finish first."""
    assert run.live
    live = chain[-1]
    frame = frame_of(run, live)
    saved = run.inside
    if frame.function:
        marked = (names for each, names in run.marks.items() if getattr(each, "code", None) is live.code)
        names = (*run.targets.names_of(frame.function, run.marks), *(name for each in marked for name in each))
        run.inside += tuple(sink for name in names for sink in run.targets.sinks.get(name, ()))

    def body() -> None:
        if len(chain) == 1:
            start(run, live)
        else:
            stack = live.stack()
            Seek(run, live.line, stack, lambda node: _at_call(run, chain, start, node, stack)).block(frame.body.block)

    result, thrown = functions.run_frame(run, frame, body)
    run.inside = saved
    control.pass_on(run, thrown)
    return result


def _at_call(run: Run, chain: Chain, start: Start, node: ir.Line, stack: Stack | None) -> None:
    """The statement is evaluated again, with the result that the running call comes to."""
    assert run.live
    inner, frame = chain[-2], run.frame
    is_plain = not stack or (stack.calls_once(inner.frame) and not (run.goes_on and stack.is_in_a_handler))
    result = resume(run, chain[:-1], start)
    if result is NEVER and not any(isinstance(step, ir.With) for step in node.body):
        raise control.leave_by_raising(run)
    receiver = [inner.variables.get(name) for name in inner.code.parameters.positional[:1]]
    first = run.live.value(stacks.content(next(iter(receiver), None)))
    pending = Pending(frame, inner.code, join(NOTHING, result), first)
    outer, run.pending = run.pending, pending
    try:
        end, is_same = _again(run, node, stack)
    finally:
        run.pending = outer
    is_plain = is_plain and is_same and pending.matches == 1
    if not is_plain and run.healed_by:
        cause = unknown(f"it is not clear how this statement called `{inner.code.name}`")
        unread.refuse(run, cause, "the return", run.healed_by)
    control.resume(run, [end])


def _again(run: Run, node: ir.Line, stack: Stack | None, taken: Sequence[object] = ()) -> tuple[Path | None, bool]:
    """Run a statement that is under way from its start. Also says whether that covers what is left of it."""
    heap, env = run.heap, run.frame.env
    named = [env[each.id] for each in ir.expressions(node) if isinstance(each, ir.Name) and each.id in env]
    reads, heap.reads, mark = heap.reads, set(), heap.now
    try:
        end = site.omit(run, lambda: statements.run_block(run, node.body))
        found = [*named, *(each.value for each in heap.reads if isinstance(each, Slot))]
    finally:
        heap.reads |= reads
    heap.rejoin(mark, every=True)  # what its earlier parts overwrite now, they really overwrote before
    operands = [*taken, *(stack.operands() if stack else ())]
    return end, _can_replay(run, node) and _has_operands(run, node, operands, found)


def _can_replay(run: Run, node: ir.Line) -> bool:
    """Evaluating the statement again gives the same operands: nothing in it has run in part, or been rebound."""
    parts = list(ir.expressions(node))
    callees = [each.callee.id for each in parts if isinstance(each, ir.Call) and isinstance(each.callee, ir.Name)]
    return not any(isinstance(each, ir.Do) for each in parts) and not any(is_declared(run, name) for name in callees)


def _has_operands(run: Run, node: ir.Line, taken: list[object], found: list[Value]) -> bool:
    """The running call may have rebound what led to an object that the statement had already taken."""
    assert run.live
    atoms = {atom.receiver if isinstance(atom, Bound) else atom for value in found for atom in value.atoms}
    images = [atom for each in taken if not peek.is_a(each, BaseException) for atom in run.live.value(each).atoms]
    written = {each.value for each in ir.expressions(node) if isinstance(each, ir.Constant)}
    texts = {atom for atom in images if isinstance(atom, Const) and atom.value not in written}
    if not texts <= atoms and any(isinstance(atom, Const) and type(atom.value) is str for atom in atoms):
        return False
    return all(atom in atoms or getattr(atom, "kind", "class") in ("class", "module") for atom in images)


def frame_of(run: Run, live: Live) -> Frame:
    assert run.live
    code, caller, module = live.code, run.frame, run.live.namespace(live.frame.f_globals)
    body = functions.read_body(run, code)
    frame = Frame(code, body, module, caller.context.enter(code, module), caller, caller.control, code.file)
    run.live.running[frame] = live.frame
    if code.kind == "module":
        frame.namespace = module
        return frame
    frame.cells = cells = run.live.cells(code)
    frame.closure = ((frozenset(live.frame.f_code.co_freevars), cells),)
    frame.function = Function("function", name=f"{module.public_name}.{code.qualname}", code=code, module=module)
    for name, thing in live.variables.items():
        if name in body.locals:
            frame.env[name] = run.live.local(stacks.content(thing))
        else:
            run.live.share(cells, name, thing)
    variables.may_be_unbound(frame, (body.locals - frame.env.keys()) | live.more.keys())
    for name, value in live.more.items():
        frame.env[name] = join(frame.env.get(name, NOTHING), value)
    return frame


def from_a_wait(run: Run, live: Live) -> None:
    """For another thread's frame, which is somewhere in a statement."""
    stack = live.stack()

    def arrive(node: ir.Line) -> None:
        assert run.live
        end, is_same = _again(run, node, stack, live.waits_on)
        is_whole = is_same and not any(isinstance(each, ir.Choice) for each in ir.expressions(node))
        is_waiting = not stack or (stack.is_calling and not stack.is_in_a_handler)
        # An earlier call may have taken its result out of where it was.
        if not is_whole or not is_waiting or stacks.has_called(live.frame, node):
            run.live.unclear = "it is not clear how far a statement of another thread has come"
            if stack and run.healed_by:
                unread.refuse(run, unknown(run.live.unclear), "a thread", run.healed_by)
        control.resume(run, [end])

    Seek(run, live.line, stack, arrive).block(run.frame.body.block)
