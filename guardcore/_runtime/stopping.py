"""How the launcher reports a refusal, and ends the program at a block."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import contextlib
import mmap
import os
import sys
import threading
from collections.abc import Iterable

from .. import _render
from .._verdict import Finding

STOPPED = 77
#: By which a forked child that is blocked ends the whole run.
_CHILD_BLOCKED = getattr(_signal, "SIGRTMAX", 0) - 1


class Stopping:
    def __init__(self) -> None:
        self.status = 0
        self._pid, self._hears_children = os.getpid(), False
        self._shared = mmap.mmap(-1, 1)  # forked children write to it too
        # The program may replace its streams, and at the very end the interpreter empties all modules.
        self._exit, self._write, self._is_finalizing = os._exit, os.write, sys.is_finalizing
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._listen)

    def _listen(self) -> None:
        if _CHILD_BLOCKED > 0 and not self._hears_children and threading.current_thread() is threading.main_thread():
            self._hears_children = True
            _signal.signal(_CHILD_BLOCKED, lambda *_: self.exit())

    @property
    def refused(self) -> bool:
        return bool(self._shared[0])

    def say(self, line: str, findings: Iterable[Finding] = ()) -> None:
        _flush()
        rows = [*(row for finding in findings for row in _render.finding_text(finding)), _render.harmless(line)]
        with contextlib.suppress(OSError):
            self._write(2, "".join(f"{row}\n" for row in rows).encode(errors="backslashreplace"))

    def refuse(self, reason: str, findings: Iterable[Finding]) -> None:
        self._shared[0] = 1
        self.say(f"guardcore: refused: {reason}", findings)

    def block(self, finding: Finding) -> None:
        if finding.rule == "guard-error" and self._is_finalizing():
            self._exit(self.status)  # the monitor's own modules are going, so nothing more may run
        try:
            self._shared[0] = 1
            self.say(f"guardcore: blocked: {finding.message}", [finding])
            if os.getpid() != self._pid and self._hears_children:
                os.kill(self._pid, _CHILD_BLOCKED)
        finally:
            self.exit()

    def exit(self) -> None:
        """No `finally`, finalizer or exit handler runs, in any thread."""
        try:
            _flush()
        finally:
            self._exit(STOPPED)


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
