"""The time that the monitor spends on code that did not run."""

from __future__ import annotations

from time import monotonic


class Stopwatch:
    """Runs inside `with`. Blocks that are nested, or overlap in threads, count once."""

    def __init__(self) -> None:
        self._running: list[None] = []  # a list, since threads append and pop atomically
        self._earlier = self._started = 0.0

    def __enter__(self) -> None:
        if not self._running:
            self._started = monotonic()
        self._running.append(None)

    def __exit__(self, *_: object) -> None:
        if len(self._running) == 1:
            self._earlier, self._started = self.seconds(), monotonic()
        self._running.pop()

    def seconds(self) -> float:
        return self._earlier + (monotonic() - self._started if self._running else 0.0)
