"""One crash, from the pause to its end: heals that passed before, and then the healer's turns."""

from __future__ import annotations

import atexit
import functools
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs

from .. import _checking, _environment
from .._errors import Blocked, Refused
from .._paused import brief, probes, stack, values
from .._paused.wording import Wording
from .._request import Case, Paused, Request
from .._verdict import Verdict, shortened
from ..sinks.errors import InputError
from ..taint.bytecode import memory
from . import applying, ctrl_c, ledger, pause, reuse
from .applying import Failed, Withheld
from .crash import Crash, take_turns
from .desk import Desk
from .earlier import history
from .ledger import Occasion
from .pause import Resumption, Statement
from .session import Fixed, name_of
from .story import MAX_TURNS, Story

if TYPE_CHECKING:
    from .session import Session

#: For a healer to clear up after itself, once it has healed the crash or is no longer waited for.
_PATIENCE_SECONDS = {True: 5.0, False: 1.0}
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
    with memory.untraced(), pause.busy():
        return Treatment(session, statement, error).run()


@attrs.define
class _Wait:
    """Apart from the treatment: a cycle through that would keep the frame's objects alive."""

    story: Story
    seconds: float
    is_interrupted: Callable[[], bool] = bool

    def is_wanted(self) -> bool:
        if self.is_interrupted():
            self.story.end("interrupted", "Ctrl-C came while the program waited for the healer")
        if time.monotonic() > self.story.deadline:
            self.story.end("fault", f"no heal came within the deadline of {self.seconds:g} seconds")
        return not self.story.outcome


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
        self._wait = _Wait(self.story, authority.deadline)
        self.wording = Wording(error, self._stack[:-1], self.secrets, self._wait.is_wanted)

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
        script = os.path.realpath(main) if (main := _environment.main_file()) else session.script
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
                self._resumption = applying.carry_out(case, occasion, self.statement.frame, self.statement.ways_on)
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
        with (
            ctrl_c.listening() as self._wait.is_interrupted,
            reuse.turn_at(self.session, self._failure, self._wait.is_wanted),
        ):
            self._reuse()
            if story.outcome:
                return
            in_reach = stack.everything_in_reach(self.statement.frame, self.error, self.session.finder())
            values.learn(self.secrets, in_reach, values.FAR)
            _waiting.add(story)
            story.status.start(f"paused at {shortened(story.site)}: {self.wording.summary}")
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
                ledger.tell(
                    self.session.folder, story, self.wording.summary, name_of(self.session.healer), self.secrets
                )
                _waiting.discard(story)

    def _consult(self) -> None:
        desk, story = Desk(), self.story
        crash = Crash(self, desk)
        try:
            desk.start(functools.partial(take_turns, self.session.healer, crash))
            while self._wait.is_wanted():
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
        return prober.run(code, self.session.policy.time_limit or applying.TIME_LIMIT, self._wait.is_wanted)

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        statement, secrets = self.statement, self.secrets
        return {
            "version": brief.FORMAT_VERSION,
            "id": self.story.id,
            "site": self.story.site,
            "error": self.wording.summary,
            "traceback": self.wording.traceback,
            "frames": brief.frames(self._stack, self.error, self.session.finder(), secrets),
            **brief.advice(statement.frame, statement.ways_on, self._hear, secrets),
            "mode": self.session.mode,
            "reused": [
                {key: secrets.redact(text, is_code=True) for key, text in each.items()} for each in self._reused
            ],
            "rules": brief.RULES,
        }


def _as_text(given: object) -> str:
    return given.decode(errors="replace") if isinstance(given, bytes) else given if isinstance(given, str) else ""
