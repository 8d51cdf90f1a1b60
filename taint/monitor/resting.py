"""Getting out of the way. With no healed state left the monitor is off. With none in use it sleeps, behind doors.
If the static pass can prove from the live state that what is left is harmless, that counts as none.

A frame that has run meanwhile is like one that started before the first heal: nothing in it is healed, apart from the
variables that were when the rest began.
"""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import threading
import time
import traceback
import types
from typing import TYPE_CHECKING, Literal

from .. import unobserved
from ..bytecode import listing, memory, opcodes, peek
from . import handing_back
from .doors import Doors, Unbounded, Walk
from .labels import Label
from .marks import Mark
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor

Frame = types.FrameType
#: Instructions before the first try, and at most between two. Primes, so that a loop is met at different places.
FIRST_WAIT, LONGEST_WAIT = 199, 199_999
#: Instructions before the first proof, which take about as long as a small one. Each that fails doubles the wait.
FIRST_PROOF = 10_000
#: An instruction under the monitor takes about as long as a walk over this many blocks of memory.
_BLOCKS_PER_INSTRUCTION = 2000
#: A shorter rest has not paid for itself.
_WORTHWHILE_SECONDS = 0.5
#: A full collection is dear, so it waits until the tries are this far apart.
_COLLECT_AFTER = 50_000
_ROOM = 100
_GATHERING_TRIES, _GATHERING_SECONDS = 20, 0.001
#: A thread with a frame of one of these may be about to make or move a label.
_AT_WORK = ("guardcore.taint.", *(f"guardcore._runtime.{each}" for each in ("session", "handling", "applying", "desk")))


class Rest:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        #: Empty while the monitor is awake. Nothing of the program's runs while it is `changing`.
        self.state: Literal["", "changing", "asleep", "off"] = ""
        self.countdown = self._wait = FIRST_WAIT
        #: How often it has slept, been off, and handed back to the static pass.
        self.counts = {"asleep": 0, "off": 0, "proved": 0}
        #: Whether it may hand back, and whether it will try at the start of the next statement.
        self.hands_back = self.is_proof_due = False
        self._until_proof = self._proof_wait = FIRST_PROOF
        self._proofs = 0
        #: Where a frame was unfit to start from, its callers get their turn.
        self._unfit_depth = sys.maxsize
        #: During a proof: the program's threads. Any other is the proof's own.
        self._held: set[int] | None = None
        #: The labels of the variables of frames that have no shadow yet.
        self.kept: dict[Frame, dict[int, Label]] = {}
        self._doors, self._since = Doors(), 0.0
        self._gate = threading.RLock()
        #: During a collection: the recursion limit and the depth of tracing to go back to.
        self._put_off: tuple[int, int] | None = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        self._gate = threading.RLock()

    # Events while it is not awake

    def admits(self, frame: Frame, offset: int | None) -> bool:
        """Whether the event is to be followed. It wakes the monitor at a door, or if a frame behind one is unwound."""
        if self.state == "changing":
            self._wait_at_the_gate()
        if self.state == "asleep":
            if offset is None:
                is_door = id(frame.f_code) in self._doors.slots
            else:
                is_door = self._is_programs(frame) and self._doors.has(frame, listing.of(frame.f_code).at[offset])
            if is_door:
                self.rouse()
                self._monitor.shadow_of(frame, running=False)
        return not self.state

    def keeps_listening(self, frame: Frame, offset: int) -> bool:
        """To an instruction that was no door this time."""
        return self._is_programs(frame) and Doors.may_open(frame, listing.of(frame.f_code).at[offset])

    def follows(self) -> bool:
        """For an event that is never a door."""
        self._wait_at_the_gate()
        return not self.state

    def _wait_at_the_gate(self) -> None:
        if not self.is_proving_here():
            with self._gate:
                pass

    def is_proving_here(self) -> bool:
        held = self._held
        return held is not None and threading.get_ident() not in held

    def _is_programs(self, frame: Frame) -> bool:
        return self._monitor.protected.role(frame.f_code, frame.f_globals) != "guard"

    def rouse(self) -> None:
        """Call it untraced."""
        with self._gate:
            if self.state not in ("asleep", "off"):
                return
            before, self.state = self.state, "changing"
            try:
                self._monitor.resume()
            except BaseException:  # it is not tracing yet, so the doors have to stay shut
                self.state = before
                raise
            self.state, self._doors = "", Doors()
            self._wait_longer() if time.monotonic() - self._since < _WORTHWHILE_SECONDS else self._wait_anew()

    def _on_collection(self, phase: str, counts: object) -> None:
        """The collector may start inside one of the monitor's callbacks, and a finalizer may come to a door.

        The end must not fail for want of stack, or the thread would stay untraced. So the start makes room for it.
        """
        if phase == "start" and self.state == "asleep":
            limit = sys.getrecursionlimit()
            sys.setrecursionlimit(limit + _ROOM)
            self._put_off = (limit, memory.swap_tracing_depth(0))
        elif phase == "stop" and self._put_off:
            (limit, depth), self._put_off = self._put_off, None
            memory.swap_tracing_depth(depth)
            if sys.getrecursionlimit() == limit + _ROOM:
                with contextlib.suppress(RecursionError):
                    sys.setrecursionlimit(limit)

    # Going to rest

    def _count_down(self, instructions: int) -> None:
        self.is_proof_due = self.hands_back and self._until_proof <= 0
        self.countdown, self._until_proof = instructions, self._until_proof - instructions

    def _wait_anew(self) -> None:
        self._wait = FIRST_WAIT
        self._count_down(self._wait)

    def _wait_longer(self) -> None:
        self._wait = min(2 * self._wait, LONGEST_WAIT)
        self._count_down(self._wait)

    def can_prove(self, shadow: Shadow) -> bool:
        return self.is_proof_due and shadow.depth < self._unfit_depth and handing_back.can_start(self._monitor, shadow)

    def consider(self, shadow: Shadow) -> None:
        """Between two instructions of this frame."""
        is_proving, proofs = self.can_prove(shadow), self._proofs
        self._unfit_depth = shadow.depth if is_proving else sys.maxsize
        self._count_down(FIRST_WAIT)
        if self._is_needed() or not _is_idle(shadow) or not self._monitor.asides.can_rest(shadow):
            return
        self._monitor.asides.sweep()
        if self._wait > _COLLECT_AFTER and self._monitor.marks.table:
            self._monitor.collect()  # healed state may be lying in a dead cycle
        with self._gate:
            if self.state:
                return
            self.state = "changing"
            try:
                doors = self._doors_from(shadow, is_proving=is_proving)
                if doors.has(shadow.frame, shadow.op) and doors:
                    raise Unbounded
                self._begin(doors)
            except Unbounded:
                self._wait_longer()
            finally:
                if self.state == "changing":
                    self.state = ""
        if self._proofs > proofs:  # the proof has left cycles that hold the program's objects
            self._monitor.asides.collect(full=True) if self.state else self._monitor.collect()
        if self._monitor.asides.signals:
            self.rouse()

    def _is_needed(self) -> bool:
        monitor, outside = self._monitor, self._monitor.outside
        is_anywhere = outside.files or outside.any_file or outside.state or monitor.marks.groups
        return bool(monitor.is_busy or is_anywhere or not monitor.host.is_calm())

    def _doors_from(self, current: Shadow, *, is_proving: bool) -> Doors:
        monitor, stacks = self._monitor, self._gathered(current.frame)
        running = {frame for stack in stacks for frame in stack}
        if self._is_needed():
            raise Unbounded
        kept = {frame: dict(labels) for frame, labels in self.kept.items() if frame in running}
        for shadow in list(monitor.shadows.values()):
            if shadow.frame in running:
                if not _is_idle(shadow):
                    raise Unbounded
                variables = enumerate(shadow.labels[: len(shadow.code.variables)])
                kept[shadow.frame] = {slot: label for slot, label in variables if label}
            elif shadow.frame.f_code.co_flags & peek.SUSPENDS and not shadow.is_clean():
                raise Unbounded
        kept = {frame: labels for frame, labels in kept.items() if labels}
        marks = [mark for mark in list(monitor.marks.table.values()) if mark.any()]
        # Before 3.12 a tracer cannot listen to some instructions alone.
        can_sleep = opcodes.VERSION >= (3, 12) and monitor.source.is_alone()
        if (kept or marks) and (not (can_sleep or is_proving) or unobserved.runners):
            raise Unbounded
        walk = Walk(marks)
        try:
            walk.go_back()
        finally:
            self._wait = max(self._wait, walk.levels * sys.getallocatedblocks() // _BLOCKS_PER_INSTRUCTION)
        for frame in running if kept or marks else ():
            walk.look_at(frame, set(kept.get(frame, ())), is_the_guards=not self._is_programs(frame))
        if any(each.pending and walk.has_any(each.pending.values) for each in list(monitor.shadows.values())):
            raise Unbounded
        walk.check_complete()
        if marks and not walk.doors:  # only a dead cycle, or the guard, holds them
            raise Unbounded
        if is_proving and (kept or marks):
            self._hand_back(current, kept, marks, walk)
            return Doors()
        self.kept = kept
        return walk.doors

    def _hand_back(self, shadow: Shadow, kept: dict[Frame, dict[int, Label]], marks: list[Mark], walk: Walk) -> None:
        """A thread that stands at the gate is half-way through a statement, from where no proof can start."""
        if any(top.f_code.co_name == "_wait_at_the_gate" for top in sys._current_frames().values()):
            raise Unbounded
        self._held = set(sys._current_frames())
        try:
            is_proved = handing_back.proves(self._monitor, shadow, kept, marks, walk)
        finally:
            self._held = None
        self._until_proof = self._proof_wait = FIRST_PROOF if is_proved else 2 * self._proof_wait
        self.is_proof_due, self._proofs = False, self._proofs + 1
        if not is_proved:
            raise Unbounded
        self.counts["proved"] += 1
        self.kept, self._monitor.marks.table, self._monitor.standing = {}, {}, None

    def _gathered(self, own: Frame) -> list[list[Frame]]:
        """Every thread's frames, once each of the others stands at the gate or in native code."""
        for _ in range(_GATHERING_TRIES):
            tops = {**sys._current_frames(), threading.get_ident(): own}
            stacks = [[frame for frame, _ in traceback.walk_stack(top)] for top in tops.values()]
            stacks = [_below_the_callback(stack) for stack in stacks]
            names = (str(frame.f_globals.get("__name__")) for stack in stacks for frame in stack)
            if not any(name.startswith(_AT_WORK) for name in names):
                return stacks
            if len(stacks) == 1:
                break
            time.sleep(_GATHERING_SECONDS)
        raise Unbounded

    def _begin(self, doors: Doors) -> None:
        self._doors, self._since = doors, time.monotonic()
        self._monitor.suspend(listening=bool(doors))
        if doors and self._on_collection not in gc.callbacks:  # it stays: a collection may be under way at the wake
            gc.callbacks.append(self._on_collection)
        self.state = state = "asleep" if doors else "off"
        self.counts[state] += 1


def _below_the_callback(stack: list[Frame]) -> list[Frame]:
    """A thread that waits at the gate has not begun on its event. If that is no instruction, it may carry a label."""
    if [frame.f_code.co_name for frame in stack[:3]] == ["_wait_at_the_gate", "admits", "step"]:
        return stack[4:]
    return stack


def _is_idle(shadow: Shadow) -> bool:
    """It runs under no influence, and has healed state in its variables at most."""
    depth = max(shadow.op.depth, shadow.code.at[max(shadow.frame.f_lasti, 0)].depth)  # it may stand at the next one
    pending, under_way = shadow.pending, shadow.labels[len(shadow.code.variables) : depth]
    if pending and (pending.given or pending.control or pending.fed or pending.pace or any(pending.labels)):
        return False
    return not (
        shadow.regions or shadow.base or shadow.decided or shadow.born or shadow.pace or shadow.guarded or shadow.result
        or shadow.failure or shadow.op.pausing or shadow.context.healing or shadow.context.watches or any(under_way)
        or shadow.handed or (shadow.touched and shadow.frame.f_code.co_name == "__getitem__")
    )  # fmt: skip
