"""What has happened at one crash: the healer's turns, the heals, and how it ended. It holds nothing of the program."""

from __future__ import annotations

import os
import time
from typing import Any, Literal

from .._errors import Refused
from .._secrets import Secrets
from .._verdict import Verdict
from .applying import Failed
from .ledger import Entry
from .status import Status

Outcome = Literal["", "healed", "withheld", "refused", "failed", "gave up", "fault", "interrupted"]
MAX_TURNS = 60
_MAX_TEXT = 70_000


class Story:
    def __init__(self, site: str, attempts: int, seconds: float, secrets: Secrets) -> None:
        self.id, self.site, self.attempts_left = os.urandom(4).hex(), site, attempts
        self.started, self._secrets = time.monotonic(), secrets
        self.deadline = self.started + seconds
        self.status = Status()
        self.turns: list[dict[str, Any]] = []
        self.entries: list[Entry] = []
        self.feedback = ""
        self.tokens: int | None = None
        self.outcome: Outcome = ""
        self.why = ""
        #: If the last heal did not run: what that would make the outcome, the reason, and its verdict.
        self.setback: tuple[Outcome, str, Verdict | None] | None = None

    def add(self, action: str, given: dict[str, Any], result: str) -> str:
        """Gives the result as the healer may see it."""
        kept = {key: self._text(each) if isinstance(each, str) else each for key, each in given.items()}
        self.turns.append({"action": action, **kept, "result": self._text(result)})
        return self._text(result)

    def _text(self, text: str) -> str:
        return self._secrets.excerpt(text, _MAX_TEXT, is_code=True)

    def end(self, outcome: Outcome, why: str = "") -> None:
        if not self.outcome:
            self.outcome, self.why = outcome, self._secrets.excerpt(why, 1000)

    def give_up(self, reason: str) -> None:
        self.end("gave up", f"the healer gave up: {reason}" if reason else "")

    def refused(self, refusal: Refused, heal: str, then: str) -> None:
        verdict = refusal.verdict
        is_said = verdict is not None and any(each.message == str(refusal) for each in verdict.findings)
        feedback = verdict.feedback if verdict is not None and is_said else f"The heal is refused: {refusal}."
        self._set_back(("refused", str(refusal), verdict), heal, then, feedback)

    def failed(self, failure: Failed, heal: str, then: str) -> None:
        self._set_back(("failed", str(failure), None), heal, then, f"T{str(failure)[1:]}.")
        if failure.lasting:
            self.end("failed", str(failure))

    def _set_back(self, setback: tuple[Outcome, str, Verdict | None], heal: str, then: str, feedback: str) -> None:
        self.setback, self.attempts_left = setback, self.attempts_left - 1
        self.feedback = self.add("submit", {"heal": heal, "then": then}, feedback)
        self.status.line(f"  {setback[0]}: {self._text(setback[1])}")
        if self.attempts_left <= 0:
            self.end(*setback[:2])
