"""A paused crash's error in words, as Python would print it but without secrets."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable

from .._secrets import Secrets
from . import forking, probes, stack

_MESSAGE_SECONDS = 1.0
_FRAMES = 100


class Wording:
    def __init__(
        self, error: BaseException, callers: list[stack.Place], secrets: Secrets, is_wanted: Callable[[], bool]
    ) -> None:
        self._error, self._callers, self._secrets, self._is_wanted = error, callers, secrets, is_wanted

    @functools.cached_property
    def summary(self) -> str:
        return self._described(self._error)

    @functools.cached_property
    def traceback(self) -> str:
        places = [*self._callers, *traceback.walk_tb(self._error.__traceback__)]
        texts = [self._formatted(places, self._error, self.summary)]
        for error in stack.with_causes(self._error)[1:]:
            text = self._formatted(list(traceback.walk_tb(error.__traceback__)), error, self._described(error))
            texts.insert(0, f"{text}\nDuring handling of the above exception, another exception occurred:\n\n")
        return "".join(texts)

    def _described(self, error: BaseException) -> str:
        """The program's own `__str__` may do anything, so it runs in a copy."""
        message = None
        if not stack.has_plain_message(error) and forking.is_possible():
            try:
                message = forking.in_a_copy(lambda _: str(error), _MESSAGE_SECONDS, probes.is_code, self._is_wanted)
            except forking.Ended:
                message = None
        return stack.describe(error, self._secrets, message)

    def _formatted(self, places: list[stack.Place], error: BaseException, summary: str) -> str:
        summary = "\n".join([summary, *stack.more_about(error, self._secrets)])
        frames = traceback.StackSummary.extract(iter(places[-_FRAMES:])).format()
        return f"Traceback (most recent call last):\n{self._secrets.redact(''.join(frames), is_code=True)}{summary}\n"
