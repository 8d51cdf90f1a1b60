"""The heals that have run in this process. Two can be harmless alone, and join two objects between them."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..taint.source.targets import Targets
    from ..taint.static.results import Question

#: The most that a proof follows.
MAX_EARLIER = 32


class _History:
    """One heal is judged and run at a time, each knowing of those before it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._questions: dict[Question, None] = {}
        self._complete = True
        #: Those that ran with no monitor, until they have been proved again. None once one cannot be.
        self._unwatched: dict[Question, tuple[Question, Targets]] | None = {}
        self.count = 0
        os.register_at_fork(after_in_child=self._unlock) if hasattr(os, "register_at_fork") else None

    def _unlock(self) -> None:
        self.lock = threading.RLock()

    def add(self, question: Question, targets: Targets, *, is_watched: bool) -> None:
        self.count += 1
        if not is_watched and self._unwatched is not None:
            self._unwatched[question.alone()] = (question.going_on(), targets)
            self._unwatched = self._unwatched if len(self._unwatched) <= MAX_EARLIER else None
        if question.caught or len(self._questions) >= MAX_EARLIER:
            self._complete = self._complete and question.alone() in self._questions
        else:
            self._questions[question.alone()] = None

    def can_be_monitored(self) -> bool:
        """The monitor has no labels for a proved heal, and that proof ended wherever the program was sure to fail."""
        from .. import _checking

        if self._unwatched:
            self._unwatched = {} if all(_checking.holds(*each) for each in self._unwatched.values()) else None
        return self._unwatched is not None

    @property
    def earlier(self) -> tuple[Question, ...] | None:
        return tuple(self._questions) if self._complete else None


history = _History()
