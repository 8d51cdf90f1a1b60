"""What a person at a terminal sees while the program waits. Anywhere else, standard error stays the program's."""

from __future__ import annotations

import contextlib
import os
import time

from .._render import harmless

_CLEAR = "\r\x1b[K"


class Status:
    def __init__(self) -> None:
        self._is_on = self._is_ticking = False

    def start(self, text: str) -> None:
        self._is_on, self._started, self._shown = os.isatty(2), time.monotonic(), -1
        self.line(text)

    def line(self, text: str) -> None:
        first, more, _ = text.strip("\n").partition("\n")
        self._write(f"guardcore: {harmless(first[:200])}{' ...' * bool(more)}\n")

    def tick(self, deadline: float) -> None:
        if self._is_on and os.environ.get("TERM") != "dumb":
            waited = int(time.monotonic() - self._started)
            if waited != self._shown or not self._is_ticking:
                self._write(f"guardcore: waiting for the healer, {waited} of {deadline - self._started:.0f} s")
                self._shown, self._is_ticking = waited, True

    def stop(self) -> None:
        self._write("")
        self._is_on = False

    def _write(self, text: str) -> None:
        if self._is_on:
            with contextlib.suppress(OSError):
                os.write(2, (_CLEAR * self._is_ticking + text).encode(errors="backslashreplace"))
            self._is_ticking = False
