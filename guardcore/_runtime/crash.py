"""A paused crash, as the healer sees it, and the turns that the healer gets."""

from __future__ import annotations

import os
import sys
import traceback
import types
from typing import TYPE_CHECKING, Literal

from .. import _checking
from .._checking import Case, Paused, Request
from .._errors import Refused
from .._verdict import Verdict
from ..sinks.errors import InputError
from ..taint.bytecode import memory
from . import applying, handling
from .applying import Failed, history
from .pause import Resumption, Statement

if TYPE_CHECKING:
    from .session import Session


class Crash:
    """What a healer is given. It is valid while the healer runs."""

    def __init__(self, session: Session, statement: Statement, error: Exception) -> None:
        self._session, self._statement = session, statement
        self._verdicts: list[Verdict] = []
        #: The error that would escape.
        self.error = error
        #: The failed statement, as `FILE:LINE`.
        self.site = f"{os.path.realpath(statement.frame.f_code.co_filename)}:{statement.line}"
        #: Why the last heal for this crash did not run. Empty on the first turn.
        self.feedback = ""

    @property
    def traceback(self) -> str:
        """As Python would print it, if the error went on."""
        shown = [*self._callers(), *traceback.walk_tb(self.error.__traceback__)]
        lines = traceback.StackSummary.extract(iter(shown)).format()
        return "".join(["Traceback (most recent call last):\n", *lines, *traceback.format_exception_only(self.error)])

    def check(self, heal: str | bytes, *, then: Literal["continue", "retry"] = "continue") -> Verdict:
        """Judge a heal without running it. To run it, with its `then`, return the verdict."""
        self._verdicts.append(self._hear(heal, then).verdict)
        return self._verdicts[-1]

    def _hear(self, heal: object, then: str) -> Case:
        session, statement = self._session, self._statement
        stack = (*((frame.f_code, line) for frame, line in self._callers()), (statement.frame.f_code, statement.line))
        script = getattr(sys.modules.get("__main__"), "__file__", None)
        script = os.path.realpath(script) if isinstance(script, str) else session.script
        paused = Paused(script, stack, statement.column, statement.digest, history.earlier)
        return _checking.hear(Request(heal, session.policy, then=then, paused=paused, finder=session.finder()))

    def _callers(self) -> list[tuple[types.FrameType, int]]:
        """The program's, outermost first."""
        found = []
        for frame, line in list(traceback.walk_stack(self._statement.frame))[1:]:
            module = frame.f_globals.get("__name__") or ""
            if module == f"{__package__}.launcher":
                break
            found += [] if module.startswith("guardcore.") else [(frame, line)]
        return found[::-1]

    def _submit(self, answer: object) -> Resumption:
        then = self._session.then
        if isinstance(answer, Verdict):
            if not any(answer is each for each in self._verdicts):
                raise Refused("the verdict was not made for this crash; use `crash.check`", answer)
            then, answer = answer.scope.then, answer.heal
        with history.lock:
            try:
                case = self._hear(answer, then)
            except InputError as error:
                raise Refused(str(error)) from None
            statement = self._statement
            return handling.carry_out(
                case, self._session.mode, statement.frame, self.error, statement.ways_on, self._session.folder
            )


def treat(session: Session, statement: Statement, error: Exception) -> Resumption | None:
    """None if the error goes on."""
    with memory.untraced(), applying.busy():
        crash, setback = Crash(session, statement, error), None
        for _ in range(session.attempts):
            try:
                answer = session.healer(crash)
            except Exception as fault:
                session.heal_failed(error, f"the healer raised {applying.describe(fault)}")
                return None
            if answer is None:
                break
            try:
                return crash._submit(answer)
            except Refused as refusal:
                setback, verdict = (str(refusal), refusal.verdict, True), refusal.verdict
                said = verdict is not None and any(each.message == str(refusal) for each in verdict.findings)
                crash.feedback = (
                    verdict.feedback if verdict is not None and said else f"The heal is refused: {refusal}."
                )
            except Failed as failure:
                setback, crash.feedback = (str(failure), None, False), f"{str(failure)[0].upper()}{str(failure)[1:]}."
                if failure.lasting:
                    break
        if setback and setback[2]:
            session.left_unhealed(error, setback[0], setback[1])
        elif setback:
            session.heal_failed(error, setback[0])
        return None
