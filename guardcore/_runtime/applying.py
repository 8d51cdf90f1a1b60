"""Recording one judged heal, and running it: whole, or not at all."""

from __future__ import annotations

import contextlib
import os
import sys
import types
from collections.abc import Callable, Generator, Iterator
from typing import Any

from .._errors import Blocked, Refused
from .._paused.stack import describe
from .._request import Case
from .._verdict import Verdict
from ..sinks.errors import InputError
from ..taint.bytecode import memory, tracing
from ..taint.bytecode.listing import Unsupported
from ..taint.monitor.heals import Watched
from ..taint.monitor.labels import Stop
from ..taint.monitor.undo import Undo
from .deadline import Deadline, TimedOut
from .earlier import MAX_EARLIER, history
from .heal_code import CannotRun, HealCode
from .ledger import Entry, Occasion
from .pause import Resumption
from .watching import watch

TIME_LIMIT = 10.0
#: No mode runs a heal with one of these.
_FATAL = ("no-site", "guard-error", "empty-heal", "syntax", "too-large")
_JUMPS = {"returning": "return", "breaking": "break", "continuing": "continue"}


class Failed(Exception):
    """The heal raised or ran out of time, and was rolled back, apart from what is `lasting`."""

    def __init__(self, reason: str, lasting: list[str]) -> None:
        rest = f"; this could not be undone: {', '.join(lasting)}" if lasting else ""
        super().__init__(f"the heal {reason} and was rolled back{rest}")
        self.lasting = lasting


class Withheld(Exception):
    """In a dry run: the heal would have run."""


def carry_out(case: Case, occasion: Occasion, frame: types.FrameType, ways_on: list[str]) -> Resumption:
    """Record the heal, and run it if the mode lets it. Call it untraced, holding the history's lock.

    Raises `Refused`, `Withheld`, `Failed` or `Blocked`.
    """
    try:
        if watch.latched():
            raise Refused("the program has been blocked", case.verdict)
        application = _Application(case, occasion, frame, ways_on)
    except Refused as refusal:
        with contextlib.suppress(OSError):
            Entry(case, occasion, "refused").end("refused", detail=str(refusal))
        raise
    action = ("would run" if occasion.dry_run else "runs") + " monitored" * bool(application.monitored or watch.monitor)
    try:
        entry = Entry(case, occasion, action)
    except OSError as fault:
        reason = f"the ledger under {occasion.folder} cannot be written: {fault.strerror or fault}"
        raise Refused(reason, case.verdict) from None
    if occasion.dry_run:
        entry.end("withheld")
        raise Withheld
    return application.run(entry)


def _is_monitored(case: Case, mode: str) -> bool:
    """Raises `Refused` if this mode does not run the heal at all."""
    verdict = case.verdict
    fatal = [each for each in verdict.findings if each.rule in _FATAL or (each.gate == "subset" and each.certain)]
    if (
        fatal
        or case.question is None
        or (not verdict and (mode == "strict" or (mode == "guarded" and verdict.outcome == "reject")))
    ):
        raise Refused((fatal or verdict.findings)[0].message, verdict)
    return mode == "traced" or not verdict


class _Application:
    def __init__(self, case: Case, occasion: Occasion, frame: types.FrameType, ways_on: list[str]) -> None:
        self.monitored, self._secrets = _is_monitored(case, occasion.mode), occasion.secrets
        self._mode = occasion.mode
        assert case.site
        assert case.targets
        assert case.question
        self.frame, self.error, self.targets, self.question = frame, occasion.error, case.targets, case.question
        self.verdict: Verdict = case.verdict
        try:
            memory.layout()
            self.code = HealCode(self.verdict.heal, case.site, frame, retry=case.question.retry)
        except (CannotRun, Unsupported) as fault:
            raise Refused(str(fault), self.verdict) from None
        if barred := sorted(self.code.jumps - set(ways_on)):
            raise Refused(
                f"the frame cannot `{_JUMPS[barred[0]]}` from here; assign a value and let the program go on",
                self.verdict,
            )
        if self.code.suspends and "resuming" not in ways_on:
            raise Refused("a statement that yields in an asynchronous generator cannot be retried", self.verdict)
        if self.monitored and not history.can_be_monitored():
            reason = "what an earlier heal wrote may reach a sink if the program goes on, and it ran unmonitored"
            raise Refused(reason, self.verdict)
        self._watched: Watched | None = None

    def run(self, entry: Entry) -> Resumption:
        """Raises `Failed`, `Refused` or `Blocked`."""
        self.entry, code = entry, self.code
        self._begin()
        traceback, context = self.error.__traceback__, self.error.__context__
        undo = Undo()
        reason = self._attempt(undo)
        if reason:
            undo.roll_back()
            code.forget()
            self.error.__traceback__, self.error.__context__ = traceback, context
            if self._watched:
                self._watched.abandon()
            if isinstance(reason, BaseException):
                entry.end("interrupted") if not isinstance(reason, Blocked) else None
                raise reason
            failure = Failed(reason, undo.lasting(watch.monitor.marks if watch.monitor else None))
            entry.end("failed", detail=str(failure))
            raise failure
        history.add(self.question, self.targets, is_watched=bool(self._watched))
        if code.suspends and not code.jump:
            self._commit("resuming")
            return Resumption("resuming", retry=self._awaiting if code.suspends == "await" else self._yielding)
        return self._ended()

    def _begin(self) -> None:
        code = self.code
        code.borrow()
        if not (self.monitored or watch.monitor):
            return
        try:
            monitor = watch.wake(self.targets, self._mode)
            watch.entries = [*watch.entries[-MAX_EARLIER:], self.entry]
            first = self.error.__traceback__
            own = first if first and first.tb_frame is self.frame else None
            self._watched = Watched(monitor, self.frame, own.tb_lasti if own else self.frame.f_lasti)
            codes = (each.__code__ for each in (code.heal, code.retry) if each)
            self._watched.begin(codes, self.error, own and own.tb_next)
        except Stop as stop:
            raise watch.block(stop.violation) from None
        except Exception as fault:
            if os.environ.get("GUARDCORE_DEBUG") and not isinstance(fault, Unsupported | InputError):
                sys.excepthook(type(fault), fault, fault.__traceback__)
            self.entry.end("refused", detail=str(fault))
            raise Refused(f"the heal cannot be monitored: {fault}", self.verdict) from None
        for loan in code.loans:
            self._watched.lend(*loan)

    def _attempt(self, undo: Undo) -> str | BaseException:
        """Why the heal failed, an error that has to go on, or nothing."""
        code, monitor, untraced = self.code, watch.monitor, memory.untraced()
        limit = self.targets.policy.time_limit or TIME_LIMIT
        deadline = Deadline(limit, code.expire, monitor.analysing.seconds) if monitor else Deadline(limit, code.expire)
        source = None if monitor else tracing.source(undo, all_threads=False)

        def record(frame: types.FrameType, offset: int) -> None:
            deadline.poll()
            undo.step(frame, offset)

        if monitor:
            monitor.recorders[undo.thread], deadline.is_polled = record, True
        source.start() if source else None
        deadline.start()
        reason: str | BaseException = ""
        try:
            try:
                untraced.end()
                code.heal()
                if code.retry and not code.suspends and not code.jump:
                    code.retry()
            finally:
                deadline.running = False
        except TimedOut:
            pass
        except (Blocked, KeyboardInterrupt) as error:
            reason = error
        except BaseException as error:
            reason = f"raised {describe(error, self._secrets)}"
        untraced.begin()
        deadline.stop()
        source.stop() if source else None
        if monitor:
            del monitor.recorders[undo.thread]
        if self._watched and not isinstance(reason, BaseException) and (violation := watch.latched()):
            reason = watch.block(violation)  # the heal has caught its own block
        return (
            f"ran for more than {deadline.seconds:g} seconds"
            if deadline.expired and not isinstance(reason, BaseException)
            else reason
        )

    def _commit(self, way: str) -> None:
        self.code.give_back()
        if self._watched:
            for loan in self.code.loans:
                self._watched.take_back(*loan)
            if way != "resuming":
                self._watched.end(way, self.code.result)

    def _ended(self) -> Resumption:
        way, value = self.code.jump, self.code.result.cell_contents
        self._commit(way)
        self.code.forget()
        self.entry.end("applied")
        return Resumption(way, value)

    async def _awaiting(self) -> Resumption:
        with self._suspending() as retry:
            await retry()
        with memory.untraced():
            return self._ended()

    def _yielding(self) -> Generator[Any, Any, Resumption]:
        with self._suspending() as retry:
            yield from retry()
        with memory.untraced():
            return self._ended()

    @contextlib.contextmanager
    def _suspending(self) -> Iterator[Callable[[], Any]]:
        """Other code runs meanwhile and sees what the heal wrote, so that cannot be taken back."""
        assert self.code.retry
        try:
            yield self.code.retry
        except Exception as error:
            with memory.untraced():
                raised = describe(error, self._secrets)
                failure = Failed(f"was followed by a retry that raised {raised}", ["all that it wrote"])
                self.entry.end("failed", detail=str(failure))
                self.error.add_note(f"guardcore: {failure}")
            raise self.error from self.error.__cause__
