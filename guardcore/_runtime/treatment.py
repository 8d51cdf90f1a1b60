"""One crash, from the pause to its end: heals that passed before, and then the healer's turns."""

from __future__ import annotations

import atexit
import functools
import inspect
import os
import sys
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs

from .. import _checking
from .._checking import Case, Paused, Request
from .._errors import Blocked, Refused
from .._paused import brief, forking, probes, stack, values
from .._verdict import Verdict, shortened
from ..sinks.errors import InputError
from ..taint.bytecode import memory
from . import applying, handling, ledger, reuse
from .applying import Failed, history
from .crash import Crash
from .deadline import TimedOut
from .desk import Desk, hearing_ctrl_c
from .handling import Withheld
from .ledger import Occasion
from .pause import Resumption, Statement
from .session import Fixed, name_of
from .story import MAX_TURNS, Story

if TYPE_CHECKING:
    from .session import Session

#: For a healer to clear up after itself, once it has healed the crash or is no longer waited for.
_PATIENCE_SECONDS = {True: 5.0, False: 1.0}
_MESSAGE_SECONDS = 1.0
_waiting: set[Story] = set()


@atexit.register
def _at_exit() -> None:
    """A thread that is still paused is about to be dropped, and its healer would be left running."""
    end = time.monotonic() + 2 * _PATIENCE_SECONDS[False]
    for story in list(_waiting):
        story.end("interrupted", "the program ended while it waited for the healer")
    while _waiting and time.monotonic() < end:
        time.sleep(0.01)


def treat(session: Session, statement: Statement, error: Exception) -> Resumption | None:
    """None if the error goes on."""
    with memory.untraced(), applying.busy():
        return Treatment(session, statement, error).run()


class Treatment:
    """Its methods run on the thread that crashed."""

    def __init__(self, session: Session, statement: Statement, error: Exception) -> None:
        self.session, self.statement, self.error = session, statement, error
        self.secrets = stack.secrets_at(statement.frame, error)
        self._authority = authority = session.policy.authority
        site = f"{os.path.realpath(statement.frame.f_code.co_filename)}:{statement.line}"
        attempts = 1 if isinstance(session.healer, Fixed) else authority.attempts
        self.story = Story(site, attempts, authority.deadline, self.secrets)
        self._stack = [*stack.callers(statement.frame), (statement.frame, statement.line)]
        self._failure = reuse.failure_key(statement, error)
        self._resumption: Resumption | None = None
        self._reused: list[dict[str, str]] = []
        self._is_interrupted: Callable[[], bool] = bool

    def run(self) -> Resumption | None:
        healer, story = self.session.healer, self.story
        self.session.began(story)
        if self._has_run_out():
            pass
        elif isinstance(healer, Fixed):
            self.submit(healer.heal, healer.then)
        else:
            self._reuse()
            if not story.outcome:
                self._consult_in_turn()
        self.session.ended(story, self.error)
        return self._resumption

    def _has_run_out(self) -> bool:
        if self._authority.heals is not None and history.count >= self._authority.heals:
            self.story.end("fault", f"the policy allows no more heals in this run (heals = {self._authority.heals})")
            return True
        return False

    # Heals

    def _hear(self, heal: object, then: str) -> Case:
        session, statement = self.session, self.statement
        script = getattr(sys.modules.get("__main__"), "__file__", None)
        script = os.path.realpath(script) if isinstance(script, str) else session.script
        codes = tuple((frame.f_code, line) for frame, line in self._stack)
        paused = Paused(script, codes, statement.column, statement.digest, history.earlier)
        try:
            with history.lock:
                return _checking.hear(Request(heal, session.policy, then=then, paused=paused, finder=session.finder()))
        except InputError as error:
            raise Refused(str(error)) from None

    def check(self, heal: object, then: str) -> Verdict:
        """With its quotations of the source redacted."""
        verdict, hidden = self._hear(heal, then).verdict, functools.partial(self.secrets.redact, is_code=True)
        findings = (
            attrs.evolve(each, path=tuple(attrs.evolve(step, source=hidden(step.source)) for step in each.path))
            for each in verdict.findings
        )
        return attrs.evolve(verdict, findings=tuple(findings))

    def _carry_out(self, heal: object, then: str, *, is_reused: bool) -> None:
        """Raises `Refused`, `Failed` or `Blocked`."""
        session, story = self.session, self.story
        notes = {"crash": story.id, "healer": name_of(session.healer), "failure": self._failure, "reused": is_reused}
        occasion = Occasion(
            session.folder, session.mode, self.error, self.secrets, session.dry_run, notes, story.entries
        )
        with history.lock:
            if self._has_run_out():
                return
            try:
                case = self._hear(heal, then)
                self._resumption = handling.carry_out(case, occasion, self.statement.frame, self.statement.ways_on)
                story.end("healed")
            except Withheld:
                story.end("withheld", f"dry run: this heal would have run: {story.entries[-1].heal.strip()}")
            story.setback = None
            reuse.remember(session, self._failure, story.entries[-1])

    def submit(self, heal: object, then: str) -> bool:
        story, text = self.story, _as_text(heal)
        story.status.line(f"  heal: {self.secrets.excerpt(text, 200, is_code=True)}")
        try:
            self._carry_out(heal, then, is_reused=False)
        except Refused as refusal:
            story.refused(refusal, text, then)
        except Failed as failure:
            story.failed(failure, text, then)
        else:
            story.add("submit", {"heal": text, "then": then}, story.why or "The heal has run, and the program goes on.")
        return story.outcome in ("healed", "withheld")

    def _reuse(self) -> None:
        """It costs the healer no attempt."""
        for heal, then in reuse.candidates(self.session, self._failure):
            if self.story.outcome or any((heal, then) == (each["heal"], each["then"]) for each in self._reused):
                continue
            try:
                self._carry_out(heal, then, is_reused=True)
            except (Refused, Failed) as setback:
                self._reused.append({"heal": heal, "then": then, "why": str(setback)})
                if isinstance(setback, Failed) and setback.lasting:
                    self.story.end("failed", str(setback))

    # The healer

    def _consult_in_turn(self) -> None:
        """Threads that fail in the same way wait for one answer, and do not each ask for it."""
        story = self.story
        with hearing_ctrl_c() as self._is_interrupted, reuse.turn_at(self.session, self._failure, self._is_wanted):
            self._reuse()
            if story.outcome:
                return
            in_reach = stack.everything_in_reach(self.statement.frame, self.error, self.session.finder())
            values.learn(self.secrets, in_reach, values.FAR)
            _waiting.add(story)
            story.status.start(f"paused at {shortened(story.site)}: {self._summary}")
            try:
                self._consult()
            except BaseException as error:
                story.end(
                    "refused" if isinstance(error, Blocked) else "interrupted", stack.describe(error, self.secrets)
                )
                raise
            finally:
                story.status.line("healed" if self._resumption else "not healed")
                story.status.stop()
                ledger.tell(self.session.folder, story, self._summary, name_of(self.session.healer), self.secrets)
                _waiting.discard(story)

    def _is_wanted(self) -> bool:
        if self._is_interrupted():
            self.story.end("interrupted", "Ctrl-C came while the program waited for the healer")
        if time.monotonic() > self.story.deadline:
            self.story.end("fault", f"no heal came within the deadline of {self._authority.deadline:g} seconds")
        return not self.story.outcome

    def _consult(self) -> None:
        desk, story = Desk(), self.story
        crash = Crash(self, desk)
        try:
            desk.start(functools.partial(_take_turns, self.session.healer, crash, story))
            while self._is_wanted():
                story.status.tick(story.deadline)
                desk.serve()
        except Exception as fault:
            if os.environ.get("GUARDCORE_DEBUG"):
                raise
            story.end("fault", f"the guard failed: {stack.describe(fault, self.secrets)}")
        finally:
            crash._treatment = None
            desk.close(_PATIENCE_SECONDS[story.outcome in ("healed", "withheld")])

    def begin_turn(self, action: str, given: object) -> Treatment:
        if len(self.story.turns) >= MAX_TURNS:
            self.story.end("fault", f"the healer took {MAX_TURNS} turns without a heal that passed")
            raise Refused(self.story.why)
        self.story.status.line(f"  {action}: {self.secrets.excerpt(_as_text(given), 200, is_code=True)}")
        return self

    def probe(self, code: object) -> str:
        case = self._hear(None, "continue")
        if not (case.site and case.targets):
            return f"The probe is refused: {case.verdict.findings[0].message}."
        prober = probes.Prober(self.statement.frame, self.error, case.site, case.targets, self.secrets)
        return prober.run(code, self.session.policy.time_limit or applying.TIME_LIMIT, self._is_wanted)

    # What it is told

    @functools.cached_property
    def _summary(self) -> str:
        return self._described(self.error)

    def _described(self, error: BaseException) -> str:
        """The program's own `__str__` may do anything, so it runs in a copy."""
        message = None
        if not stack.has_plain_message(error) and forking.is_possible():
            try:
                message = forking.in_a_copy(lambda _: str(error), _MESSAGE_SECONDS, probes.is_code, self._is_wanted)
            except forking.Ended:
                message = None
        return stack.describe(error, self.secrets, message)

    @functools.cached_property
    def traceback(self) -> str:
        places = [*self._stack[:-1], *traceback.walk_tb(self.error.__traceback__)]
        texts = [self._formatted(places, self.error, self._summary)]
        for error in stack.with_causes(self.error)[1:]:
            text = self._formatted(list(traceback.walk_tb(error.__traceback__)), error, self._described(error))
            texts.insert(0, f"{text}\nDuring handling of the above exception, another exception occurred:\n\n")
        return "".join(texts)

    def _formatted(self, places: list[stack.Place], error: BaseException, summary: str) -> str:
        summary = "\n".join([summary, *stack.more_about(error, self.secrets)])
        frames = traceback.StackSummary.extract(iter(places[-100:])).format()
        return f"Traceback (most recent call last):\n{self.secrets.redact(''.join(frames), is_code=True)}{summary}\n"

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        statement, secrets = self.statement, self.secrets
        return {
            "version": brief.FORMAT_VERSION,
            "id": self.story.id,
            "site": self.story.site,
            "error": self._summary,
            "traceback": self.traceback,
            "frames": brief.frames(self._stack, self.error, self.session.finder(), secrets),
            **brief.advice(statement.frame, statement.ways_on, self._hear, secrets),
            "mode": self.session.mode,
            "reused": [
                {key: secrets.redact(text, is_code=True) for key, text in each.items()} for each in self._reused
            ],
            "rules": brief.RULES,
        }


def _take_turns(healer: Callable[[Crash], Any], crash: Crash, story: Story) -> None:
    """On the healer's thread."""
    try:
        while crash.is_open:
            answer = healer(crash)
            if inspect.iscoroutine(answer):
                import asyncio

                answer = asyncio.run(answer)
            if crash.is_open:
                crash.give_up() if answer is None else crash.submit(answer)
    except TimedOut:
        raise
    except BaseException as fault:
        if crash.is_open:
            is_own = type(fault).__module__.startswith("guardcore._healers")
            why = str(fault) if is_own else f"the healer raised {stack.describe(fault, crash._secrets, _text(fault))}"
            story.end("fault", why)


def _text(fault: BaseException) -> str | None:
    try:
        return str(fault)
    except Exception:
        return None


def _as_text(given: object) -> str:
    return given.decode(errors="replace") if isinstance(given, bytes) else given if isinstance(given, str) else ""
