"""mini-swe-agent as a healer: an environment whose commands act on the crash, and which has no shell."""

from __future__ import annotations

import contextlib
import re
import shlex
from typing import TYPE_CHECKING, Any

from ..sinks.errors import InputError
from . import actions
from .actions import ACTIONS, BadAction, HealerFault

if TYPE_CHECKING:
    from .._runtime.crash import Crash

COMMANDS = """\
There is no shell. These are the only commands, one at a time:
  read PATH [LINE]          a file or folder of the project
  search TEXT               the lines of the project that have the text
  probe CODE                run Python on a throw-away copy of the crashed frame
  check [--retry] CODE      have a heal judged, without running it
  submit [--retry] CODE     run a heal; with --retry, the failed statement runs again after it
  give_up REASON            let the error go on
CODE is the rest of the command, on one line or several, or a here-document."""
_COMMAND = re.compile(r"\s*(\S*)[ \t]*(?:--(retry|return|continue)\b[ \t]*)?(.*)", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"<<-?\s*(['\"]?)(\w+)\1[ \t]*\n(.*)\n\s*\2\s*", re.DOTALL)
_DONE = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class CrashEnvironment:
    """An environment for mini-swe-agent. Give the agent `crash.brief` as its task; `{{commands}}` is its manual."""

    __module__ = "guardcore.healers"

    def __init__(self, crash: Crash) -> None:
        self._crash = crash
        self.config: dict[str, Any] = {}

    def execute(self, action: dict[str, Any], cwd: str = "", **options: Any) -> dict[str, Any]:
        from minisweagent.exceptions import Submitted

        output, status, before = "", 0, self._crash._story.attempts_left
        try:
            if self._crash.is_open:
                output = actions.perform(self._crash, *_action(str(action.get("command", ""))))
        except BadAction as fault:
            output, status = f"{fault}\n{COMMANDS}", 2
        if not self._crash.is_open:
            raise Submitted(
                {"role": "exit", "content": output, "extra": {"exit_status": "Submitted", "submission": output}}
            )
        return {
            "output": output,
            "returncode": 77 if self._crash._story.attempts_left < before else status,
            "exception_info": "",
        }

    def get_template_vars(self, **more: Any) -> dict[str, Any]:
        return {"commands": COMMANDS, **more}

    def serialize(self) -> dict[str, Any]:
        return {"info": {"config": {"environment": {}, "environment_type": "guardcore.healers.CrashEnvironment"}}}


def _action(command: str) -> tuple[str, dict[str, Any]]:
    match = _COMMAND.fullmatch(command)
    assert match
    name, then, rest = match.groups()
    if name == "echo" and _DONE in rest:
        return "give_up", {}
    if here := _HERE_DOCUMENT.fullmatch(rest):
        rest = here[3]
    elif rest[:1] in ("'", '"'):  # a model that expects a shell quotes its argument
        with contextlib.suppress(ValueError):
            words = shlex.split(rest)
            rest = " ".join(words) if len(words) == 1 or name == "read" else rest
    if name == "read":
        path, _, line = rest.strip().rpartition(" ")
        return name, {"path": path, "line": int(line[:9])} if path and line.isdecimal() else {"path": rest.strip()}
    return name, {next(iter(ACTIONS[name].arguments)): rest, "then": then} if name in ACTIONS else {}


class Mini:
    def __init__(self, model: Any, options: dict[str, Any]) -> None:
        try:
            from minisweagent.agents.default import DefaultAgent
            from minisweagent.models import get_model
        except ImportError:
            raise InputError("this healer needs mini-swe-agent: install guardcore with the extra [mini]") from None
        self._agent, self._model = DefaultAgent, get_model(model) if isinstance(model, str) else model
        system = "You repair a Python program that is paused at a crash, so that it can go on.\n{{commands}}"
        self._options = {"system_template": system, "instance_template": "{{task}}", **options}

    def __str__(self) -> str:
        name = getattr(getattr(self._model, "config", None), "model_name", type(self._model).__name__)
        return f"mini-swe-agent with {name}"

    def __call__(self, crash: Crash) -> None:
        ending = self._agent(self._model, CrashEnvironment(crash), **self._options).run(crash.brief)
        if crash.is_open:
            raise HealerFault(f"mini-swe-agent ended without a heal that passed: {ending.get('exit_status')}")
