"""The heals that have run in this process. Two can be harmless alone, and join two objects between them."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..taint.static.results import Question

#: The most that a proof follows.
MAX_EARLIER = 32


class _History:
    """One heal is judged and run at a time, each knowing of those before it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._questions: dict[Question, None] = {}
        self._complete = True
        self.count = 0
        os.register_at_fork(after_in_child=self._unlock) if hasattr(os, "register_at_fork") else None

    def _unlock(self) -> None:
        self.lock = threading.RLock()

    def add(self, question: Question) -> None:
        self.count += 1
        if question.caught or len(self._questions) >= MAX_EARLIER:
            self._complete = self._complete and question.alone() in self._questions
        else:
            self._questions[question.alone()] = None

    @property
    def earlier(self) -> tuple[Question, ...] | None:
        return tuple(self._questions) if self._complete else None


history = _History()
