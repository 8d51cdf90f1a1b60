"""The monitor: one shadow for each frame, one rule for each instruction."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
import os
import sys
import threading
import types
from collections.abc import Callable
from typing import Any, Protocol

from ..bytecode import listing, memory, peek, regions, tracing
from ..source.targets import Targets
from . import (
    atoms,
    calls,
    concurrency_models,
    control,
    failures,
    frameless,
    ghost,
    guarded_state,
    hooks,
    judging,
    latecomers,
    lifetimes,
    marks,
    members,
    mistimed,
    natives,
    operations,
    outside,
    pools,
    reflecting,
    relays,
    results,
    returns,
    samples,
    steps,
    unlike,
)
from .asides import Asides
from .callees import Call
from .labels import HEAL, Label, Stop, Violation, any_of, first
from .marks import Mark, Marks
from .overdue import Overdue
from .protected import Protected
from .resting import Rest
from .shadow import Context, Pending, Shadow
from .standing import Standing
from .stopwatch import Stopwatch

Frame = types.FrameType
_KEEPS_VOUCHED = ("load_cell", "load_name", "load_local", "load_attribute", "constant", "nop")
#: They only move values between the frame's slots, so the chores between two instructions can wait for another kind.
_WITHIN_THE_FRAME = frozenset("load_local store_local constant null blank copy swap pop nop".split())
_CLEAN = Context()
_AUDITED = [
    f"os.{name}"
    for name in "remove rmdir rename truncate mkdir chmod chown link symlink utime system kill chdir putenv".split()
]


class Host(Protocol):
    """Whoever runs the program decides how it is stopped."""

    @property
    def blocked(self) -> type[BaseException]:
        """The class of the errors that `block` gives."""

    def block(self, violation: Violation) -> BaseException:
        """End the process, or give the error to raise."""

    def latched(self) -> Violation | None:
        """An earlier block that still holds here."""

    def is_calm(self) -> bool:
        """No block holds anywhere, so clean operations need no watching."""


class Monitor:
    def __init__(self, targets: Targets, host: Host) -> None:
        self.targets, self.host = targets, host
        self.protected = Protected(targets)
        self.marks = Marks(self.note_read, self._on_guarded_write, self.in_suspended)
        self.outside = outside.Outside(lambda label: self.note_read(None, label), self._environment)
        self.shadows: dict[Frame, Shadow] = {}
        #: Variables and attributes that healed state may have made or deleted, so that using one can fail.
        self.unsure_names: set[str] = set()
        #: By name, the modules whose first import healed state has brought about or skipped.
        self.mistimed: dict[str, Label] = {}
        #: The code of a heal or a retry that is about to run, and the label of all that it writes.
        self.heals: dict[int, Label] = {}
        self.threaded = len(sys._current_frames()) > 1
        #: How many walks in the standard library have been given up.
        self.spent_budgets = 0
        self.handing = operations.Handing()
        #: The project may notice when an object is freed.
        self.watches_lives = self.protected.packages.project_has(lifetimes.SIGNS)
        self.analysing = Stopwatch()
        self.standing: Standing | None = None
        #: Told of each instruction of a running heal, by thread.
        self.recorders: dict[int, Callable[[Frame, int], None]] = {}
        self._deferred: dict[tuple[int, int], tuple[object, Label]] = {}
        self._outcomes: dict[int, tuple[Label | None, Label | None, object]] = {}
        #: The code that has returned with healed state in its variables, if the project could look at those.
        self.returned_with: dict[types.CodeType, Label] = {}
        self._thread = threading.local()
        #: Let go of where finalizers are traced.
        self._dropped: list[object] = []
        self.source = tracing.source(self, all_threads=True)
        self.rest = Rest(self)
        self.asides = Asides(self)
        self.overdue = Overdue(self)

    def wake(self) -> None:
        memory.layout()
        regions.library()
        guarded_state.guard_existing(self)
        self.asides.start()
        self.source.start()
        for event in _AUDITED:
            tracing.listen(event, functools.partial(self._on_audit, event))

    @property
    def is_busy(self) -> bool:
        """It has labels that no variable of the program leads to."""
        tables = (self.heals, self.recorders, self._deferred, self._outcomes, self.overdue.codes, self.returned_with)
        return any(tables) or bool(concurrency_models.labelled_contexts)

    def suspend(self, *, listening: bool) -> None:
        """What has no label is worked out again when it resumes."""
        self.source.suspend(listening=listening)
        self.asides.suspend()
        shadows = list(self.shadows.values())
        under_way = [each.pending.release() for each in shadows if each.pending]  # a cycle would keep their operands
        self._dropped = [shadows, under_way, self.marks.table, samples.let_go()]
        self.shadows, self._thread = {}, threading.local()
        self.marks.keep_labelled()
        self.standing = None

    def resume(self) -> None:
        try:
            self.asides.resume()
            self.threaded = self.threaded or threading.active_count() > 1 or len(sys._current_frames()) > 1
            self.protected.stale()
            self.protected.classes_changed()
            guarded_state.guard_existing(self)
        except BaseException:  # Ctrl-C, or no room on the stack: it stays at rest
            self.asides.suspend()
            raise
        self.source.resume()

    def protect(self, targets: Targets) -> None:
        self.targets, self.protected = targets, Protected(targets)
        guarded_state.guard_existing(self)

    def let_go(self) -> None:
        """The process ends: stop keeping objects alive, so that their finalizers run."""
        if self.rest.state == "off":
            return
        with memory.untraced():
            self.rest.rouse()
        self.protected.let_go()
        self._deferred = {key: (None, label) for key, (_, label) in self._deferred.items()}
        self.asides.drop(self.overdue.let_go())
        self.asides.let_go()

    # Events

    def _failed(self, frame: Frame, error: BaseException) -> BaseException:
        """Whatever goes wrong in the monitor is a block."""
        if type(error) is RecursionError and self.rest.state == "asleep":  # the program's own; nothing has run
            return error
        if isinstance(error, Stop):
            error = self.host.block(error.violation)
        elif isinstance(error, Exception) and not getattr(error, "guardcore_passes", False):
            if os.environ.get("GUARDCORE_DEBUG"):
                sys.excepthook(type(error), error, error.__traceback__)
            message = f"the monitor failed: {type(error).__name__}: {error}"
            error = self.host.block(
                Violation("guard-error", message, [(frame.f_code.co_filename, frame.f_lineno or 0, message)])
            )
        self.source.before_raising(frame)
        return error.with_traceback(None)

    def step(self, frame: Frame, offset: int) -> object:
        rest = self.rest
        try:
            while rest.state and not rest.admits(frame, offset):
                answer = None if rest.state == "asleep" and rest.keeps_listening(frame, offset) else tracing.NOT_AGAIN
                if rest.state == "asleep":  # no call follows, so no other thread can wake it before this takes effect
                    return answer
                if rest.state == "off" or rest.is_proving_here():
                    return None
            self._step(frame, offset)
        except BaseException as error:
            failure = self._failed(frame, error)
        else:
            return None
        raise failure

    def _step(self, frame: Frame, offset: int) -> None:
        shadow = self.shadows.get(frame) or self._first_seen(frame, offset)
        if shadow is None or shadow.role == "summary":
            return
        op = shadow.code.at[offset]
        if op is shadow.op and offset > shadow.offset:
            shadow.offset = offset
            return
        self._thread.shadow = shadow
        pending, rest, handler = shadow.pending, self.rest, shadow.code.entries.get(op)
        rest.countdown -= 1
        is_due = rest.countdown < 0 or rest.is_proof_due or self.recorders or self.overdue.codes
        is_busy = pending or handler or shadow.regions or shadow.weak or shadow.handed or shadow.vouched is not None
        if op.kind in _WITHIN_THE_FRAME and not (is_due or is_busy or shadow.failure):
            shadow.op, shadow.offset = op, offset
            steps.RULES[op.kind](self, shadow, op)
            return
        shadow.pending = None
        if shadow.vouched is not None and shadow.op.kind not in _KEEPS_VOUCHED:
            shadow.vouched = None
        if handler:
            failures.enter_handler(self, shadow, handler)
        elif pending:
            if shadow.failure and shadow.failure.op is pending.op:  # it was only the end of an iteration
                shadow.failure = None
            results.finish(self, shadow, pending, op)
        if op.name == "POP_EXCEPT" and op.next and op.next.kind != "reraise":
            shadow.failure = None
        shadow.op, shadow.offset = op, offset
        if shadow.regions or shadow.weak:
            control.follow(shadow, op)
        if shadow.handed:
            operations.follow(shadow, op)
        if shadow.vouched is not None and op.kind.startswith("store") and shadow.vouched != op.depth - op.pops:
            shadow.vouched = None
        if self.overdue.codes:
            self.overdue.catch_up(shadow)
        held = pending.release() if pending else []
        self.asides.between(shadow, op, held)
        if rest.countdown < 0 or (rest.is_proof_due and rest.can_prove(shadow)):
            rest.consider(shadow)
            if self.shadows.get(frame) is not shadow:
                self.asides.drop(self._dropped)
                self.step(frame, offset) if not rest.state else None
                return
        self._thread.shadow = shadow
        if self.recorders and (record := self.recorders.get(threading.get_ident())):
            record(frame, offset)
        if not op.pausing or op.kind != "call":
            if self.marks.has_reshaped:
                hooks.could_have_others(self, shadow, op)
            watched = lifetimes.operands_to_watch(shadow, op) if self.watches_lives else []
            steps.RULES[op.kind](self, shadow, op)
            if watched:
                cause = (
                    first(label for _, label in watched) or shadow.writes or (shadow.pending and shadow.pending.given)
                )
                lifetimes.handled(self, shadow, [value for value, _ in watched], cause)
            if begun := shadow.pending:
                frameless.refuse(self, shadow, begun)
                if deciding := begun.given or begun.control or first(begun.labels):
                    hooks.could_run(self, shadow, begun, deciding)
                    unlike.could_change(self, shadow, begun)
            if self.overdue.codes:
                self.overdue.notice(shadow, op)
        else:
            shadow.labels[op.depth - op.pops] = None

    def entered(self, frame: Frame) -> None:
        try:
            if not self.rest.state or self.rest.follows():
                self._entered(frame)
        except BaseException as error:
            self.shadows.pop(frame, None)
            failure = self._failed(frame, error)
        else:
            return
        raise failure

    def _entered(self, frame: Frame) -> None:
        code = frame.f_code
        role = self.protected.role(code, frame.f_globals)
        if role == "guard":
            return
        caller, pending = self.caller_of(frame)
        if caller and pending:
            operations.hand_over(self, caller, pending)
        known = self.shadows.get(frame)
        if caller and caller.role == "summary" and not known and self.protected.is_library(code, frame.f_globals):
            role = "summary"
        if role == "plumbing" and caller and self._is_programs_weak_set(frame, caller):
            role = "traced"
        shadow = self.shadows[frame] = known or Shadow(frame, listing.of(code), role, _CLEAN)
        self._thread.shadow = caller or shadow
        self._inherit(shadow, caller, pending, fresh=known is None)
        if code.co_name == "<module>":
            mistimed.begins(self, shadow)
        if not code.co_flags & peek.SUSPENDS:
            calls.start(self, shadow, caller, pending)
        elif role == "summary":
            shadow.pending = Pending(shadow.op, [], [])
            shadow.pending.given = pending.given if pending else None
        else:
            shadow.op, shadow.offset = shadow.code.at[max(frame.f_lasti, 0)], 1 << 60
            shadow.pending = Pending(shadow.code.ops[shadow.op.index - (shadow.op.kind == "nop")], [], [])
            shadow.pending.given = pending.given if pending else None
            if pending and shadow.code.ops[shadow.pending.op.index - 1].kind == "send":
                shadow.pending.fed = pending.fed if not pending.call else None  # a `throw` has ended the inner one
            if shadow.pending.op.kind != "yield":
                shadow.pending = None
            calls.resume(self, shadow, caller)
        if shadow.context.watches and role != "summary":
            generator = [memory.generator_of(frame)] if code.co_flags & peek.SUSPENDS else []
            judging.watch_further(shadow, [memory.function_of(frame), *generator])
        self.asides.check_depth(shadow)

    def _is_programs_weak_set(self, frame: Frame, caller: Shadow) -> bool:
        """The schedulers keep their tasks and threads in such sets too."""
        is_own = self.protected.origin(caller.frame.f_code.co_filename) in ("project", "installed", "heal")
        is_inner = caller.role == "traced" and caller.frame.f_globals is frame.f_globals
        return dict.get(frame.f_globals, "__name__") == "_weakrefset" and (is_own or is_inner)

    def _inherit(self, shadow: Shadow, caller: Shadow | None, pending: Pending | None, *, fresh: bool) -> None:
        code, inherited = shadow.frame.f_code, None
        if caller:
            shadow.depth = caller.depth + 1
            chosen = pending.control if pending else None
            if pending and not (chosen or pending.call or code.co_flags & peek.SUSPENDS):
                chosen = pending.paced
            is_running = code.co_flags & inspect.CO_COROUTINE and _is_at_yield(shadow.frame)
            if caller.role == "plumbing" and (shadow.role == "plumbing" or is_running):
                chosen = None
            inherited = caller.writes or (chosen and chosen.among(None))
            if caller.role == "plumbing" and caller.frame.f_code.co_name == "invoke_excepthook":
                inherited = inherited or failures.label_of(self, sys.exception())  # the hook is a thread's last handler
            shadow.decided = caller.runs
            shadow.surveyed = shadow.surveyed_above = caller.surveyed
            outer = caller.context
            if fresh or shadow.context is _CLEAN or not (shadow.context.watches or shadow.context.lifted):
                shadow.context = outer
            else:
                shadow.context = Context(outer.healing, shadow.context.lifted, shadow.context.watches)
        else:
            shadow.depth = self.asides.depth_of(shadow.frame)
        if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR) and inherited:
            shadow.born = shadow.born or inherited  # healed state has decided how far it has come
        shadow.base = inherited or shadow.born
        if healing := self.heals.get(id(code)) or (
            Label(None, HEAL, 1, "the heal runs") if shadow.role == "heal" else None
        ):
            shadow.base = shadow.context.healing or healing
            shadow.context = Context(shadow.base, False, shadow.context.watches)

    def raised(self, frame: Frame, error: BaseException) -> None:
        try:
            shadow = self.shadow_of(frame, running=True) if not self.rest.state or self.rest.follows() else None
            if shadow and shadow.role != "summary" and not isinstance(error, self.host.blocked):
                self._thread.shadow = shadow
                failures.raised(self, shadow, error)
        except BaseException as fault:
            failure = self._failed(frame, fault)
        else:
            return
        raise failure

    def left(self, frame: Frame, how: str, value: object) -> None:
        try:
            if not self.rest.state or self.rest.admits(frame, None):
                returns.left(self, frame, how, value)
        except BaseException as error:
            failure = self._failed(frame, error)
        else:
            return
        raise failure

    def lost(self, why: str) -> None:
        frame = sys._getframe(1)
        while frame.f_back and self.protected.role(frame.f_code, frame.f_globals) == "guard":
            frame = frame.f_back
        shadow = self.shadow_of(frame, running=True)
        if shadow and str(frame.f_globals.get("__name__")).startswith("coverage."):  # it starts and stops this way
            shadow.role = "summary"
            return
        message = f"the monitor has lost sight of the program: {why}"
        raise self.host.block(Violation("lost-sight", message, [(frame.f_code.co_filename, frame.f_lineno or 0, why)]))

    def _on_audit(self, event: str) -> None:
        """Native code may reach a native sink by ways that no model shows."""
        names = self.targets.by_name.get(event)
        shadow = self.shadows.get(sys._getframe(2)) if names else None
        if shadow and shadow.role != "summary" and (pending := shadow.pending) and not pending.context:
            try:
                for sink in self.protected.sinks(list(names or ())):
                    if not judging.is_exempt(self, shadow, sink):
                        judging.judge(self, shadow, sink, pending.given or pending.fed or pending.pace)
            except Stop as stop:
                raise self.host.block(stop.violation) from None

    # Shadows

    def new_shadow(self, frame: Frame, context: Context) -> Shadow:
        return Shadow(frame, listing.of(frame.f_code), self.protected.role(frame.f_code, frame.f_globals), context)

    def shadow_of(self, frame: Frame, *, running: bool) -> Shadow | None:
        """A frame that started before the monitor woke holds nothing healed."""
        shadow = self.shadows.get(frame)
        if shadow is None and self.protected.role(frame.f_code, frame.f_globals) != "guard":
            shadow = latecomers.adopt(self, frame)
        if shadow and running and shadow.pending is None:
            shadow.pending = Pending(shadow.op, [], [])
            shadow.pending.labelled = shadow.offset <= frame.f_lasti
            shadow.pending.is_unseen = not shadow.pending.labelled
        return shadow

    def _first_seen(self, frame: Frame, offset: int) -> Shadow | None:
        shadow = self.shadow_of(frame, running=False)
        if shadow:
            latecomers.label_result(self, shadow, shadow.code.at[offset])
        return shadow

    def caller_of(self, frame: Frame) -> tuple[Shadow | None, Pending | None]:
        """The instruction is None if the guard lies between them: a finalizer or a handler is no callee."""
        outer, direct = frame.f_back, True
        # `throw` goes straight to the innermost generator. Those that yield from it are only shown on the stack.
        while outer and _is_at_yield(outer) and (frame.f_code.co_flags & peek.SUSPENDS or _throws_on(outer, frame)):
            outer = outer.f_back
        while outer and outer not in self.shadows and self.protected.role(outer.f_code, outer.f_globals) == "guard":
            if outer.f_code.co_name == "on_its_own":
                return None, None
            outer, direct = outer.f_back, False
        caller = self.shadow_of(outer, running=direct) if outer else None
        if caller and direct and caller.pending and caller.pending.is_unseen:
            latecomers.catch_up(self, caller, frame)
        return caller, caller.pending if caller and direct else None

    def cells_of(self, shadow: Shadow) -> list[Any]:
        return [memory.slot(shadow.frame, slot) for slot in shadow.code.cells]

    def in_variables(self, shadow: Shadow) -> dict[str, Label]:
        cells = dict(zip(shadow.code.cells, map(self.marks.whole, self.cells_of(shadow)), strict=True))
        labels = {name: shadow.labels[slot] or cells.get(slot) for slot, name in enumerate(shadow.code.variables)}
        return {name: label for name, label in labels.items() if label}

    def in_suspended(self, generator: Any, with_variables: bool) -> Label | None:
        shadow = self.shadows.get(peek.frame_of(generator))  # type: ignore[arg-type]
        if shadow is None:
            return self.outcome_of(generator)
        return shadow.born or shadow.pace or first(shadow.labels[: shadow.op.depth * with_variables])

    def outcome_of(self, generator: Any, *, pace: bool = False) -> Label | None:
        """Of a generator or coroutine that has ended: its result, or what decided that it has."""
        result, ended, _ = self._outcomes.get(id(generator), (None, None, None))
        return ended if pace else result

    def keep_outcome(self, generator: Any, result: Label | None, pace: Label | None) -> None:
        forget = functools.partial(self._outcomes.pop, id(generator))
        self._outcomes[id(generator)] = (result, pace, self.asides.refer_to(generator, forget))

    def stay_under(self, generator: Any, label: Label) -> None:
        if frame := peek.frame_of(generator):
            shadow = self.shadows.setdefault(frame, self.shadows.get(frame) or self.new_shadow(frame, _CLEAN))
            shadow.born = shadow.born or label

    # Services for the rules

    def note_read(self, mark: Mark | None, label: Label) -> None:
        shadow = getattr(self._thread, "shadow", None)
        if shadow and shadow.context.watches:
            judging.read(self, shadow, mark, label)

    def _on_guarded_write(self, mark: Mark, key: Any, label: Label) -> None:
        if shadow := getattr(self._thread, "shadow", None):
            guarded_state.wrote_into(self, shadow, mark, key, label)

    def working_in(self, shadow: Shadow | None) -> None:
        self._thread.shadow = shadow

    def _environment(self) -> Label | None:
        return self.marks.holds([os.environ])

    def refuse_if_latched(self) -> None:
        if violation := self.host.latched():
            raise Stop(violation)

    def mutate(self, thing: Any, label: Label | None, *, deep: bool = False) -> None:
        """Native code changes it in some way that depends on healed state."""
        if not label:
            return
        deep = deep or marks.is_raw_memory(thing)
        for each in marks.reachable([thing], deep=True) if deep else [thing, *natives.streams_behind(thing)]:
            if outside.descriptor(each) is not None and each.writable():
                self.outside.write([each], label)
            elif natives.is_changeable(each):
                self.marks.set_whole(each, label)
                if deep:
                    self.marks.set_whole(peek.own_dict(each), label)

    def hand_callables(self, shadow: Shadow, pending: Pending, callables: list[Any]) -> None:
        pending.callbacks += [each for each in callables if type(each) is atoms.Closure]
        for each in (each for each in callables if type(each) is not atoms.Closure):
            made = Call(each, None, [], {})
            made.unwrap(self.marks)
            if type(made.function) is not types.FunctionType and callable(made.function):
                pending.handed.append(made)
                pending.relays += [each] * relays.is_one(made)
                if peek.is_exactly(made.function, members.GETTERS):
                    names = [part for name in members.named_by(made.function) for part in name.split(".")]
                    label = self.marks.in_any_class(names)
                    pending.given, pending.control = pending.given or label, pending.control or label
                if made.owner is operator.methodcaller:  # the method may be native, and so change things unseen
                    pending.callbacks.append(each)
                    pending.control = pending.control or shadow.writes
            elif type(made.function) is types.FunctionType:
                is_traced = self.protected.role(made.function.__code__, made.function.__globals__) == "traced"
                (pending.callbacks if is_traced else pending.relays).append(each)

    def judge_handed(self, shadow: Shadow, pending: Pending, data: Label | None) -> None:
        """Native code may call the native callables that it was handed, with whatever else it has."""
        data = any_of(data, reflecting.read(self.marks, pending))
        if pending.relays and (deciding := data or pending.control):
            relays.follow(self, shadow, pending, deciding)
        if pending.control and pending.callbacks:
            callbacks, pending.callbacks = pending.callbacks, []
            given = [each for each in pending.values if peek.is_a(each, marks.COLLECTIONS)]
            given.append(pools.as_list(self.marks, pools.of(self.marks, pending)))
            pending.could_get(ghost.go_on(self, shadow, pending.control, given, callbacks))
        for made in pending.handed:
            probe = Call(made.function, made.label, [*made.arguments, (None, data)], made.keywords)
            probe.name, probe.owner, probe.wrappers = made.name, made.owner, made.wrappers
            if shadow.role == "heal":
                judging.heal_reaches(self, shadow, made.function)
            if names := self.protected.declared(probe):
                probe.spread = data
                judging.enter(self, shadow, probe, names)
            bound = made.labelled() or self.marks.holds(made.values()[1:])
            changes = shadow.step(data or bound or shadow.writes, "native code passes it on")
            pending.given = pending.given or self.outside.unseen_call(made.name, changes)
            pool = pools.of(self.marks, pending) if changes else None
            others = (each for part in (pool.parts() if pool else ()) for each in part())
            operands = itertools.chain(pending.values, others)
            if changes and reflecting.writes(made):
                reflecting.write(self, shadow, made, operands, changes)
                continue
            for each in natives.changed_by_callback(made, operands) if changes else ():
                self.mutate(each, changes)
                self.marks.add_candidates(each, pool)

    def defer(self, function: Any, label: Label | None) -> None:
        """Native code keeps this callable, and will call it under the influence of healed state."""
        made = Call(function, None, [], {})
        made.unwrap(self.marks)
        if label and type(made.function) is types.FunctionType:
            receiver = id(made.arguments[0][0]) if type(function) is types.MethodType else 0
            self._deferred[id(made.function), receiver] = (made.function, label)

    def deferred_for(self, function: Any, receiver: list[Any]) -> Label | None:
        keys = [(id(function), 0), *((id(function), id(each)) for each in receiver)] if self._deferred else []
        return next((self._deferred[key][1] for key in keys if key in self._deferred), None)

    def is_named_by(self, tool: object) -> bool:
        return type(tool) is int and self.source.is_named_by(tool)

    def collect(self) -> None:
        shadow = self._thread.shadow
        self.asides.collect(full=True)
        self._thread.shadow = shadow


def _throws_on(generator: Frame, callee: Frame) -> bool:
    """It yields from an object whose own `throw` or `close` this is."""
    code = listing.of(generator.f_code)
    at = code.at[max(generator.f_lasti, 0)]
    is_delegating = any(each.kind == "send" for each in code.ops[max(at.index - 2, 0) : at.index])
    return is_delegating and callee.f_code.co_name != "__del__"


def _is_at_yield(frame: Frame) -> bool:
    if frame.f_lasti <= 0 or not frame.f_code.co_flags & peek.SUSPENDS:
        return False
    code = listing.of(frame.f_code)
    op = code.at[frame.f_lasti]
    return op.kind == "yield" or (op.kind == "nop" and code.ops[op.index - 1].kind == "yield")
