"""A healer that is a command: JSON in, and an action or a heal out, once for each turn."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from .._paused import brief
from ..sinks import text
from . import actions
from .actions import HealerFault
from .processes import Program

if TYPE_CHECKING:
    from .._runtime.crash import Crash

_MAX_ANSWER, _MAX_PRINTED = 1 << 20, 64 << 20
_POLL_SECONDS = 0.05


class Command:
    def __init__(self, program: Program) -> None:
        self._program = program

    def __str__(self) -> str:
        return f"the command {self._program}"

    def __call__(self, crash: Crash) -> None:
        while crash.is_open:
            facts = crash.to_dict()
            with self._program.started(
                json.dumps({**facts, "brief": brief.as_text(facts)}) + "\n", crash._folder
            ) as process:
                while not process.has_ended(_POLL_SECONDS):
                    if not crash.is_open:
                        return
                    if process.printed > _MAX_PRINTED:
                        raise HealerFault(f"the healer printed more than {_MAX_PRINTED >> 20} MB")
                process.check_status()
                data = process.output(_MAX_ANSWER + 1)
                if not data.strip():
                    raise HealerFault(f"the healer printed nothing{process.last_words()}")
            if len(data) > _MAX_ANSWER:
                raise HealerFault(f"the healer's answer has more than {_MAX_ANSWER:,} bytes")
            try:
                printed = text.decode(data)
            except UnicodeError:
                actions.wasted(crash, "the answer is not valid Unicode text")
            else:
                actions.answer(crash, printed)
