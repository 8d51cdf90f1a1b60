"""A heal, as the monitor sees it: what the failure left unwritten, what the heal writes, and where it jumps."""

from __future__ import annotations

import itertools
import types
from collections.abc import Iterable
from typing import Any

from ..bytecode import listing, memory, regions
from ..bytecode.listing import Handler, Listing, Op, Unsupported
from ..bytecode.regions import Region
from . import calls, control, ghost, judging, taken
from .atoms import OneOf, Value, union
from .callees import Call
from .engine import Monitor
from .ghost_heap import World
from .labels import HEAL, Label
from .others import merged
from .shadow import Shadow


class Watched:
    """One heal in one frame. Its methods raise `Stop`."""

    def __init__(self, monitor: Monitor, frame: types.FrameType, offset: int) -> None:
        shadow = monitor.shadow_of(frame, running=True)
        assert shadow
        self.monitor, self.shadow, self.label = monitor, shadow, Label(None, HEAL, 1, "the heal runs")
        self._failed = shadow.code.at[offset]
        self._codes: list[types.CodeType] = []

    def begin(self, codes: Iterable[types.CodeType], error: BaseException, below: types.TracebackType | None) -> None:
        """`below` lists the frames that the error has left."""
        monitor, shadow = self.monitor, self.shadow
        monitor.working_in(shadow)
        self._refuse_inside_sinks()
        self._codes = list(codes)
        self._labels = list(shadow.labels)
        monitor.heals.update(dict.fromkeys(map(id, self._codes), self.label))
        failed, current = self._failed, shadow.code.at[shadow.frame.f_lasti]
        pausing = [each for each in shadow.code.handlers if each.kind == "pause" and current.pausing]
        handler = next((each for each in (*pausing, *failed.handlers()) if current in shadow.code.body(each)), None)
        if handler is None:
            raise Unsupported("the frame is not in the handler of the failed statement")
        if handler not in failed.handlers():  # a bare `raise` leaves the traceback as it was
            failed = self._failed = [op for op in shadow.code.ops if handler in op.handlers()][-1]
        for active in shadow.regions if handler.kind == "pause" else ():
            active.region.allow_for(handler)
        start, onward = _restart(shadow, failed, handler), _after(handler) if handler.kind == "pause" else handler.op
        region = regions.graph_of(shadow.code).region(failed, (start, onward))
        omitted = Label(
            None, shadow.frame.f_code.co_filename, failed.line, "the heal decides what this statement leaves unwritten"
        )
        slots = memory.slots(shadow.frame, 0, handler.depth)
        self._skipped = _part(region, start, failed)
        cleanup = _cleanup_so_far(shadow.code, failed, handler)
        self._skipped.free -= cleanup
        statement = self._statement(shadow.frame, start, failed, slots, cleanup)._replace(
            error=None if below else error
        )
        ending = ghost.walk(monitor, shadow, omitted, start, self._skipped, slots, wary=True)
        shadow.could_give = merged(shadow.could_give, ending.results)
        if rest := taken.rest_of(monitor, shadow, omitted, statement, self._go_on_below(omitted, below)):
            slots = [*slots, *(each[0] if len(each) == 1 else OneOf(each) for each in rest[1][len(slots) :])]
            ending = ghost.walk(monitor, shadow, omitted, rest[0], self._skipped, slots, wary=True)
            shadow.could_give = merged(shadow.could_give, ending.results)
        going_on = _part(region, onward, failed)  # code that the statement would have jumped over
        going_on.free |= {op for op in shadow.code.body(handler) if op.kind != "return"}
        going_on.free |= {op for op in shadow.code.ops if op.name == "POP_EXCEPT" and op.next is onward}
        self._going_on, self._omitted, self._taken = going_on, omitted, onward

    def _statement(
        self, frame: types.FrameType, start: Op, failed: Op, slots: list[Any], cleanup: frozenset[Op]
    ) -> taken.Statement:
        code, world = listing.of(frame.f_code), World(self.monitor, self.shadow, self.label, wary=True)
        labels = self.shadow.labels if frame is self.shadow.frame else [None] * len(slots)
        state = [(each,) if slot in code.cells else world.loaded(each, labels[slot]) for slot, each in enumerate(slots)]
        return taken.Statement(code, frame, start, failed, state, cleanup)

    def _go_on_below(self, omitted: Label, below: types.TracebackType | None) -> Value | None:
        """Walks on in the program's frames that the error has left. Gives the outermost's result, if it is one."""
        monitor, shadow, entries = self.monitor, self.shadow, []
        while below:
            entries.append(below)
            below = below.tb_next
        returned: Value | None = None
        for entry in reversed(entries):
            if not monitor.protected.is_programs((frame := entry.tb_frame).f_code.co_filename):
                returned = None
                continue
            code = listing.of(frame.f_code)
            failed, slots = code.at[max(entry.tb_lasti, 0)], memory.slots(frame, 0, len(code.variables))
            start = _start_of_statement(code.ops, failed)
            statement = self._statement(frame, start, failed, slots, _cleanup_so_far(code, failed, None))
            rest = taken.rest_of(monitor, shadow, omitted, statement, returned)
            returned = ghost.go_on_from(monitor, shadow, omitted, frame, start, statement.state)
            if rest:
                returned = union([returned, ghost.go_on_from(monitor, shadow, omitted, frame, *rest)])
            if frame.f_code.co_name == "__init__" and slots:
                returned = union([returned, statement.state[0]])
        return returned

    def _refuse_inside_sinks(self) -> None:
        monitor, frame = self.monitor, self.shadow.frame
        outer: types.FrameType | None = frame
        while outer:
            function, shadow = memory.function_of(outer), monitor.shadow_of(outer, running=False)
            if shadow and type(function) is types.FunctionType:
                made = Call(function, None, [(each, None) for each in calls.parameters(shadow)[:1]], {})
                for sink in monitor.protected.sinks(monitor.protected.declared(made)):
                    if not sink.unless and not judging.is_exempt(monitor, shadow, sink):
                        message = f"the heal runs inside {judging.what(sink)}"
                        judging.stop(self.shadow, "heal-inside-sink", message, self.label, sink)
            outer = outer.f_back

    def lend(self, cell: types.CellType, slot: int | None, scope: object, name: str) -> None:
        """The heal gets a variable of the frame in a cell of its own."""
        label = self.shadow.labels[slot] if slot is not None else self.monitor.marks.key(scope, name)
        self.monitor.marks.set_cell(cell, label)

    def take_back(self, cell: types.CellType, slot: int | None, scope: object, name: str) -> None:
        label = self.monitor.marks.whole(cell)
        if slot is None:
            self.monitor.marks.set_key(scope, name, label)
        else:
            self.shadow.labels[slot] = label

    def end(self, jump: str, result: types.CellType) -> None:
        """The heal has ended well. `jump` is the attribute that the statement's handler will find true."""
        shadow = self.shadow
        self._forget()
        chosen = self.monitor.marks.whole(result)
        shadow.resumed = {jump: Label(None, HEAL, chosen.line if chosen else 1, "the heal jumps"), "value": chosen}
        shadow.failure = None
        for active in shadow.regions:  # the heal may lead out of a region by a way that its code does not have
            if (
                not jump
                and self._taken not in active.region.ops
                and self._taken is not active.region.join
                and self._failed in active.region.ops
                and self._failed.kind == "raise"
            ):
                active.region = regions.graph_of(shadow.code).region(self._failed, (self._taken, None))
        if control.yields_in(shadow, self._skipped):
            control.paced(self.monitor, shadow, self._omitted)
        if not jump:
            control.activate(shadow, self._going_on, self._omitted, strong=True)

    def abandon(self) -> None:
        """The heal has failed, and the error goes on as if there had been none."""
        self.shadow.labels[:] = self._labels
        self._forget()

    def _forget(self) -> None:
        for code in self._codes:
            self.monitor.heals.pop(id(code), None)


def _part(region: Region, start: Op, failed: Op) -> Region:
    """What one way into the region reaches."""
    around = {each.op for each in failed.handlers()}

    def onward(op: Op) -> list[Op]:
        nested = (each.op for each in op.handlers() if each.op not in around)
        return [each for each in (*op.successors(), *nested) if each in region.ops]

    part = Region(set(listing.reach([start], onward)) & region.ops, region.join, region.base)
    part.free, part.same_result = region.free, region.same_result
    return part


def _cleanup_so_far(code: Listing, failed: Op, handler: Handler | None) -> frozenset[Op]:
    """The `finally` blocks that have run since the failure. They would have seen what the rest had written."""
    inner = itertools.takewhile(lambda each: each is not handler, failed.handlers())
    keys = {op.key for each in inner if each.kind == "finally" for op in code.body(each)}
    return frozenset(op for op in code.ops if op.key in keys)


def _restart(shadow: Shadow, failed: Op, handler: Handler) -> Op:
    """The last instruction before the failure at which the stack held nothing that has been lost."""
    covered = [op for op in shadow.code.ops[: failed.index + 1] if handler in op.handlers()]
    whole = (op for op in reversed(covered) if op.depth == handler.depth and not _is_passed(op, covered))
    in_a_handler = any(failed in shadow.code.body(each) for each in shadow.code.handlers if each.op in covered)
    return covered[0] if in_a_handler else next(whole, covered[0])


def _start_of_statement(ops: list[Op], failed: Op) -> Op:
    ending = (op for op in ops[failed.index :] if op.kind.startswith(("store", "pop", "return", "branch", "raise")))
    depth, before = next((op.depth - op.pops for op in ending), 0), ops[: failed.index + 1]
    return next((op for op in reversed(before) if op.depth == depth and not _is_passed(op, before)), failed)


def _is_passed(op: Op, covered: list[Op]) -> bool:
    """The way to the last of them may have led around it, as in `(first or second).append(failed)`."""
    return any(each.target and each.index < op.index < each.target.index <= covered[-1].index for each in covered)


def _after(handler: Handler) -> Op:
    """Where the frame goes on when the heal does not jump."""
    op, matched = handler.op, False
    while True:
        following = op.target if op.kind == "jump" or (op.kind == "branch" and matched) else op.next
        assert following
        matched = matched or op.kind == "branch"
        if op.name == "POP_EXCEPT":
            return following
        op = following
