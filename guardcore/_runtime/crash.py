"""A paused crash, as a healer sees it."""

from __future__ import annotations

import copy
import inspect
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from .. import _heal_text
from .._errors import Refused
from .._paused import brief, browsing, stack
from .._verdict import Verdict
from ..sinks.errors import InputError
from ..taint.static import threads
from .deadline import TimedOut
from .desk import Desk, no_longer_paused

if TYPE_CHECKING:
    from .treatment import Treatment

T = TypeVar("T")
Then = Literal["continue", "retry", "return"]


class Crash:
    """What a healer is given. Any thread may use it. Once it is no longer open, its methods raise `Refused`."""

    __module__ = "guardcore"

    def __init__(self, treatment: Treatment, desk: Desk) -> None:
        self._treatment: Treatment | None = treatment
        self._desk, self._story = desk, treatment.story
        self._folder, self._secrets = treatment.session.folder, treatment.secrets
        self._verdicts: list[Verdict] = []
        #: The error that would escape. It is the live object: unlike all else here, it is not redacted.
        self.error = treatment.error
        #: The failed statement, as `FILE:LINE`.
        self.site = treatment.story.site
        #: As Python would print it, if the error went on.
        self.traceback = treatment.wording.traceback

    @property
    def feedback(self) -> str:
        """Why the last heal for this crash did not run. Empty before the first."""
        return self._story.feedback

    @property
    def is_open(self) -> bool:
        """The program still waits for a heal."""
        return self._desk.is_open and not self._story.outcome

    @property
    def seconds_left(self) -> float:
        return max(self._story.deadline - time.monotonic(), 0)

    @property
    def brief(self) -> str:
        """For a prompt: the error, the stack with source and variables, what a heal may write, and the rules."""
        return brief.as_text(self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """The same as data for JSON, with the turns so far."""
        facts, story = self._at_the_frame(lambda treatment: treatment.facts), self._story
        changing = {"attempts_left": story.attempts_left, "seconds_left": round(self.seconds_left, 1)}
        return copy.deepcopy({**facts, **changing, "turns": story.turns, "feedback": story.feedback})

    def read(self, path: str | os.PathLike[str], line: int = 1) -> str:
        """Numbered lines of a file under the roots from `line` on, or the names in a folder."""
        name = _of_type(str, os.fspath(path) if isinstance(path, os.PathLike) else path, "path")
        line = _of_type(int, line, "line")
        finder = self._at_the_frame(lambda treatment: treatment.begin_turn("read", name).session.finder())
        return self._story.add("read", {"path": name, "line": line}, browsing.read(name, line, finder, self._secrets))

    def search(self, text: str) -> str:
        """The lines under the roots that have this text, in any case."""
        text = _of_type(str, text, "text")
        finder = self._at_the_frame(lambda treatment: treatment.begin_turn("search", text).session.finder())
        found = browsing.search(text, finder, self._secrets, lambda: self.is_open)
        return self._story.add("search", {"text": text}, found)

    def probe(self, code: str) -> str:
        """Run statements in a copy of the process. Gives what they print, and the value of the last."""
        code = _of_type(str, code, "code")
        result = self._at_the_frame(lambda treatment: treatment.begin_turn("probe", code).probe(code))
        return self._story.add("probe", {"code": code}, result)

    def check(self, heal: str | bytes, *, then: Then = "continue") -> Verdict:
        """Judge a heal without running it."""
        text, way = _as_judged(heal, then)
        verdict = self._at_the_frame(lambda treatment: treatment.begin_turn("check", text).check(text, way))
        self._verdicts.append(verdict)
        self._story.add("check", {"heal": verdict.heal, "then": way}, verdict.feedback)
        return verdict

    def submit(self, heal: str | bytes | Verdict, *, then: Then = "continue") -> bool:
        """Judge a heal, or one that `check` has seen, and run it. If it does not run, `feedback` says why."""
        if not isinstance(heal, Verdict):
            text, way = _as_judged(heal, then)
        elif any(heal is each for each in self._verdicts):
            text, way = heal.heal, heal.scope.then
        else:
            self._waste("the verdict was not made for this crash; use `crash.check`")
            return False
        return self._at_the_frame(lambda treatment: treatment.submit(text, way))

    def give_up(self, reason: str = "") -> None:
        """Let the original error go on."""
        self._at_the_frame(lambda treatment: treatment.story.give_up(str(reason)))

    def _waste(self, reason: str) -> None:
        """An answer that is no heal costs an attempt."""
        self._at_the_frame(lambda treatment: treatment.story.refused(Refused(reason), "", "continue"))

    def _at_the_frame(self, work: Callable[[Treatment], T]) -> T:
        """Thread-local state, and the locks that the frame holds, belong to the thread that crashed."""
        treatment = self._treatment
        if treatment is None or not self.is_open:
            raise no_longer_paused()
        return self._desk.ask(lambda: work(treatment))


def take_turns(healer: Callable[[Crash], Any], crash: Crash) -> None:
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
            crash._story.end("fault", why)


def _text(fault: BaseException) -> str | None:
    try:
        return str(fault)
    except Exception:
        return None


def _of_type(kind: type[T], given: object, name: str) -> T:
    """A turn goes into the ledger as JSON."""
    if not isinstance(given, kind):
        raise InputError(f"`{name}` must be {kind.__name__}, not {type(given).__name__}")
    return given


def _as_judged(heal: object, then: str) -> tuple[object, str]:
    """`then="return"` is short for a heal that returns the value of its last statement."""
    if then not in ("continue", "retry", "return"):
        raise InputError(f"`then` must be 'continue', 'retry' or 'return', not {then!r}")
    if then != "return":
        return heal, then
    try:
        return threads.on_fresh_stack(lambda: _heal_text.returning(_heal_text.clean(heal))), "continue"
    except _heal_text.BadHeal:
        return heal, "continue"
