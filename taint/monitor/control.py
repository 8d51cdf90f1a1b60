"""Influence by control: branches on healed state, guard clauses, and the handlers that a branch may lead to."""

from __future__ import annotations

import inspect
import itertools
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..bytecode import catching, listing, memory, peek, regions
from ..bytecode.listing import Handler, Op
from ..bytecode.regions import Region
from . import atoms, concurrency_models, ghost, rivals
from .iterators import Source
from .labels import Label
from .others import Either, Known, merged
from .shadow import Active, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: Run to its end, each of these runs what it reads from to its end.
_DRAINING = (types.GeneratorType, types.AsyncGeneratorType, map, filter, enumerate, itertools.chain)
_TAKING_ANY = ("builtins.list", "builtins.tuple", "builtins.list.extend")


def follow(shadow: Shadow, op: Op) -> None:
    """Leave the regions that end here, and work out the control on this instruction."""
    shadow.own, shadow.weak, shadow.surveyed = None, None, shadow.surveyed_above
    for active in list(shadow.regions):
        region = active.region
        is_on_the_way = op.pausing or op.unwinding or op in region.free or op in region.detours
        if op not in region.ops and not is_on_the_way:
            shadow.regions.remove(active)
            active.is_open[0] = False
            for slot in range(region.base, op.depth) if active.strong and op not in shadow.code.entries else ():
                shadow.labels[slot] = (shadow.labels[slot] or active.label).joined(active.label)
        elif op not in region.free:
            shadow.weak = shadow.weak or active.label
            shadow.surveyed = shadow.surveyed or active.surveyed
            shadow.own = active.label if active.strong or op in region.telling else shadow.own


def activate(shadow: Shadow, region: Region, label: Label, *, strong: bool, surveyed: bool = False) -> None:
    if region.ops and not any(each.region is region and each.strong == strong for each in shadow.regions):
        shadow.regions.append(Active(region, label, strong=strong, surveyed=surveyed))
    if strong and yields_in(shadow, region):
        shadow.pace = shadow.pace or label


def paced(monitor: Monitor, shadow: Shadow, label: Label) -> None:
    """The generator could have yielded here. What takes its elements would have run before it goes on."""
    is_first, shadow.pace = not shadow.pace, shadow.pace or label
    frame = shadow.frame
    while (is_first or monitor.protected.is_projects(shadow.frame.f_globals)) and frame.f_back:
        consumer = monitor.shadow_of(frame := frame.f_back, running=True)
        pending = consumer.pending if consumer and consumer.role == "traced" and not consumer.surveyed else None
        if not (consumer and pending) or pending.is_walked_early:
            return
        op, pending.is_walked_early = pending.op, True
        for each in pending.changes:
            monitor.marks.set_shape(each, label.among(None), stable=len(each) if type(each) is list else 0)
        if pending.callbacks:
            ghost.go_on(monitor, consumer, label, [], pending.callbacks)
        if op.kind == "advance" and op.next:
            region = regions.graph_of(consumer.code).region(op, (op.next, op.target))
            if op.next in region.ops and not region.quiet:
                ghost.walk(monitor, consumer, label.among(None), op.next, region, memory.slots(frame, 0, op.depth))
        if not frame.f_code.co_flags & inspect.CO_GENERATOR:
            return


def yields_in(shadow: Shadow, region: Region) -> bool:
    flags, ops = shadow.frame.f_code.co_flags, shadow.code.ops
    return bool(flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)) and any(
        op.kind == "yield" and (flags & inspect.CO_GENERATOR or ops[op.index - 1].kind == "keep_top")
        for op in region.ops
    )


def may_be_left(monitor: Monitor, shadow: Shadow) -> bool:
    """Whether what is advancing this generator may stop before its end."""
    consumer = monitor.shadow_of(shadow.frame.f_back, running=True) if shadow.frame.f_back else None
    pending = consumer.pending if consumer else None
    if consumer is None or pending is None or consumer.role == "plumbing":
        return False
    op = pending.op
    between = [each for source in pending.sources for each in source.iterators]
    if not pending.sources and op.kind in ("advance", "send"):  # it began while the monitor did not look
        between = Source(monitor, memory.slot(consumer.frame, op.depth - 1 - op.pops), None).iterators
    if not all(peek.is_exactly(each, _DRAINING) for each in between):
        return True
    takes_any = pending.native in _TAKING_ANY and not pending.calls_back and len(between) == 1
    if catcher_of(consumer, op) and not takes_any:  # an error at an element would end it
        return True
    if op.kind not in ("advance", "send"):
        return pending.stops_early or pending.takes_one or not pending.sources or op.name == "UNPACK_SEQUENCE"
    loop = consumer.code.loop_of(op)
    if loop and _can_be_left(loop):
        return True
    body = _body(loop or op)
    if any(each.kind == "load_attribute" and each.value in ("close", "throw") for each in body):
        return True
    is_generator = consumer.frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
    return bool(is_generator) and any(each.kind == "yield" for each in body) and may_be_left(monitor, consumer)


def _gives_any(region: Region, way: Op) -> bool:
    """That way may return an object, and not only a constant."""
    if way not in region.giving:
        ops = listing.reach([way], lambda each: [other for other in each.successors() if other in region.ops])
        made = (each for each in ops if each.next and each.next.kind == "return" and each.kind != "constant")
        region.giving[way] = (way.kind == "return" and way.pops > 0) or any(made)
    return region.giving[way]


def _body(loop: Op) -> list[Op]:
    return list(listing.reach([loop.next] if loop.next else [], lambda each: () if each is loop else each.successors()))


def _can_be_left(loop: Op) -> bool:
    return any(each.depth < loop.depth or each.kind in ("raise", "return") for each in _body(loop))


def branch(
    monitor: Monitor,
    shadow: Shadow,
    op: Op,
    ways: tuple[Op | None, ...],
    taken: Op | None,
    cause: Label,
    *,
    slots: list[Any] | None = None,
    waiting: list[Any] | None = None,
    dropped: Sequence[Any] = (),
    ruled_out: Op | None = None,
) -> None:
    """Healed state has sent the frame one of these ways. `slots` are its slots, if it no longer has them.

    Only the way taken has the `dropped` ones above those. One that is `ruled_out` only says where the paths join.
    """
    if shadow.role == "plumbing" or (shadow.surveyed_above and not shadow.frame.f_code.co_flags & peek.SUSPENDS):
        shadow.touched = shadow.touched or cause
        return
    concurrency_models.released(monitor, shadow.frame.f_globals, cause)
    graph = regions.graph_of(shadow.code)
    region = graph.region(op, ways)
    others = (either := Either()).options
    label = Label(cause, shadow.frame.f_code.co_filename, op.line, "it decides which way this goes")
    label = label.among(either)
    guards, surveyed, may_raise = region.guards, False, False
    is_test = op.kind == "branch" or op.is_loop
    if is_test and not guards:
        guards = any(_gets_out(shadow, op, each) for each in _raises(shadow, region))
    # A `yield` that no one comes back to is a `return`: the paths do not join.
    stays = yields_in(shadow, region) and may_be_left(monitor, shadow)
    region = graph.region(op, (*ways, None)) if stays else region
    covered = any(each.surveyed and _covers(each.region, op, region) for each in shadow.regions)
    # A loop that is left early never comes to its end, where the rounds that it did not have would be walked.
    is_cut = op.is_loop and all(each.region is not region for each in shadow.regions) and _can_be_left(op)
    for way in (each for each in ways if each and (each is not taken or (is_cut and each is op.next))):
        skipped = graph.region(op, (way, None)) if taken in region.doomed else region
        leaves_values = skipped.join and skipped.join.depth > skipped.base
        if leaves_values and way is skipped.join and op.kind == "branch":  # the left side of an `and` or an `or`
            kept = [*memory.slots(shadow.frame, 0, op.depth - op.pops), *(waiting or ())]
            for slot in range(skipped.base, min(way.depth, len(kept))):
                own = shadow.labels[slot]
                others += [Known(atoms.references([kept[slot]])), *([own.others] if own and own.others else [])]
        if (
            way in skipped.ops
            and way is not ruled_out
            and not (covered and skipped is region)
            and (leaves_values or not skipped.quiet or _gives_any(skipped, way))
        ):
            if slots is None:
                count = op.depth - op.pops - (op.kind == "advance")
                slots = [*memory.slots(shadow.frame, 0, count), *(waiting or ())]
            ending = ghost.walk(monitor, shadow, label, way, skipped, slots, dropped=dropped)
            others += [ending.references] if ending.references else []
            shadow.could_give = merged(shadow.could_give, ending.results)
            may_raise = may_raise or ending.may_fail
            surveyed = ending.surveyed and skipped is region
            guards = guards or (ending.exits and is_test)
    if yields_in(shadow, region):
        paced(monitor, shadow, label)
    activate(shadow, region, label, strong=True, surveyed=surveyed)
    shadow.touched = shadow.touched or label
    if guards and taken:
        shadow.guarded = shadow.guarded or label
        activate(shadow, graph.region(op, (taken, None)), label, strong=False)
    # An error in the skipped code would have skipped the rest of the `try` around it, and run the handler.
    if may_raise and taken and ways == (op.next, op.target) and (handler := unopened(monitor, shadow, op)):
        open_handler(monitor, shadow, op, (taken, handler), label.among(None))


def _covers(surveyed: Region, branch: Op, inner: Region) -> bool:
    """A survey leaves out the cleanup that runs on every path."""
    is_inside = branch in surveyed.ops and branch not in surveyed.free and inner.ops <= surveyed.ops
    return is_inside and surveyed.free.isdisjoint(inner.ops - inner.free)


def unopened(monitor: Monitor, shadow: Shadow, op: Op) -> Handler | None:
    """The handler that would end an error from here, unless it has been walked, and would find all as it was then."""
    handler = catcher_of(shadow, op)
    if handler is None or rivals.is_in_pool(shadow):
        return None
    tries = (each.region for each in shadow.regions if each.strong and each.region.tries)
    region = next((each for each in tries if op in each.ops and op not in each.free and handler.op in each.ops), None)
    if region is None or handler not in shadow.walked or handler in shadow.rivals:
        return handler
    writes, serials = shadow.walked[handler]
    is_same = all(serials[slot] == _serial(shadow.labels[slot]) for slot in _read_by(shadow, handler, region))
    return None if is_same and writes == monitor.marks.writes else handler


def _serial(label: Label | None) -> int | None:
    return label.serial if label else None


def _read_by(shadow: Shadow, handler: Handler, region: Region) -> set[int]:
    """The variables that the handler reads before the paths join. All that the body writes gets a new label."""
    if (handler, region) not in shadow.code.derived:
        ops = listing.reach([handler.op], lambda op: (each for each in op.successors() if each in region.ops))
        reading = (op for op in ops if op.kind.endswith("_local") and op.pushes)
        shadow.code.derived[handler, region] = {slot for op in reading for slot in op.slots}
    found: set[int] = shadow.code.derived[handler, region]
    return found


def open_handler(monitor: Monitor, shadow: Shadow, op: Op, ways: tuple[Op, Handler], cause: Label) -> None:
    (following, handler), graph = ways, regions.graph_of(shadow.code)
    slots = memory.slots(shadow.frame, 0, handler.depth)
    dropped = memory.slots(shadow.frame, handler.depth, max(following.depth, handler.depth))
    region, waiting = graph.region(op, (following, handler.op)), shadow.rivals.get(handler)
    if instead := rivals.take(shadow, handler):
        slots += [atoms.DATA] * (handler.entry_depth - handler.depth - 1) + [atoms.OneOf(instead.alternatives(None))]
    branch(monitor, shadow, op, (following, handler.op), following, cause, slots=slots, dropped=dropped)
    shadow.rivals.pop(handler, None)  # the handler's own errors go past it
    if waiting and (handler.op not in region.ops or handler.op in region.free):  # the real error will come there
        shadow.rivals[handler] = waiting
    region.tries = True
    shadow.walked[handler] = (monitor.marks.writes, list(map(_serial, shadow.labels)))


def _raises(shadow: Shadow, region: Region) -> list[Op]:
    if "raises" not in shadow.code.derived:
        shadow.code.derived["raises"] = [op for op in shadow.code.ops if op.kind == "raise" and not op.pausing]
    return [op for op in shadow.code.derived["raises"] if op in region.ops]


def _gets_out(shadow: Shadow, branch: Op, raising: Op) -> bool:
    """The graph lets every `with` and `except` end an error. This asks whether those around it might not."""
    frame, code = shadow.frame, shadow.code
    error: Any = None
    if raising.arg:
        start = next(op for op in code.ops[raising.index - 1 :: -1] if op.depth == raising.depth - raising.arg)
        is_assert = start.name in ("LOAD_ASSERTION_ERROR", "LOAD_COMMON_CONSTANT")
        error = AssertionError if is_assert else catching.evaluate(frame, start, one=True)[0]
    errors = {error if peek.is_a(error, type) and issubclass(error, BaseException) else None}
    for handler in raising.handlers():
        if handler.kind == "except":
            passed = [catching.through_clauses(frame, code, handler, each, surely=True) for each in errors]
            errors = {each for part in passed for each in part or ()}
        elif handler.kind == "with" and handler in branch.handlers():
            leave = catching.exit_among(memory.slots(frame, 0, handler.depth), handler)
            errors = {each for each in errors if not catching.must_swallow(leave, each)}
    return bool(errors)


def spared(monitor: Monitor, shadow: Shadow, op: Op, cause: Label) -> None:
    """Healed state has decided that no error is thrown into the generator at this `yield`."""
    slots = memory.slots(shadow.frame, 0, op.depth - 1)
    if catcher := catcher_of(shadow, op, slots):
        branch(monitor, shadow, op, (op.next, catcher.op), op.next, cause, slots=slots)
    else:
        # It is a guard clause, unless the function with the `with` would have caught the error.
        user = monitor.shadows.get(leaving.f_back) if (leaving := shadow.frame.f_back) and leaving.f_back else None
        rest = regions.graph_of(shadow.code).region(op, (op.next, None))
        activate(shadow, rest, cause, strong=False)
        if user and (any(each.strong for each in user.regions) or _is_tried(user.op)):
            activate(shadow, rest, cause, strong=True)


def _is_tried(op: Op) -> bool:
    return any(each.kind == "except" for each in op.handlers())


def catcher_of(shadow: Shadow, op: Op, slots: list[Any] | None = None) -> Handler | None:
    """The innermost handler that could end an error from here."""
    for handler in op.handlers():
        if handler.kind == "except" or (handler.kind == "finally" and not catching.hands_on(shadow.code, handler)):
            return handler
        if handler.kind == "with" and catching.can_swallow(
            catching.exit_among(slots or memory.slots(shadow.frame, 0, handler.depth), handler), {None}
        ):
            return handler
    return None
