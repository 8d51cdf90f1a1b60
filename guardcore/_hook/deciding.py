"""The hook's second process: judges one tool call, and prints that it passes or why it does not."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
from pathlib import Path
from typing import Any

from .. import _checking, _environment
from .._edits import judging
from .._edits.edit import DoesNotApply, Edit
from .._request import Request
from .._runtime import ledger
from .._verdict import shortened
from ..sinks.errors import InputError
from ..sinks.policy import HealTool, Policy
from ..taint.source.finder import Finder
from . import editors, entry

_PROTECTED_FOLDERS = {
    ".guardcore": "the guard's records",
    ".claude": "the host's settings",
    ".codex": "the host's settings",
    ".openhands": "the host's settings",
}


def main() -> None:
    gc.disable()
    call, folder, options = json.load(sys.stdin)
    try:
        reason = _objection(call["tool_name"], call.get("tool_input"), folder, options)
    except (InputError, DoesNotApply) as error:
        reason = str(error)
    if reason:
        with contextlib.suppress(OSError):
            record = {"event": "denied", "id": os.urandom(8).hex(), "tool": call["tool_name"], "detail": reason}
            ledger.append(os.curdir, record)
    sys.stdout.buffer.write(reason.encode(errors="backslashreplace") or entry.PASSES)


def _objection(tool: str, given: Any, folder: str, options: dict[str, list[str]]) -> str:
    finder = _environment.finder_for(options["--root"], options.get("--python", [None])[-1])
    policy = _environment.policy_for(options.get("--sinks", [None])[-1], finder)
    named = [each for each in policy.tools if each.name == tool]
    if not isinstance(given, dict):
        return "the tool call has no `tool_input` object" if named or tool in entry.EDITORS else ""
    for each in named:
        if reason := _about_heal(each, given, policy, finder):
            return reason
    for edits in editors.outcomes(tool, given, folder):
        if reason := next(filter(None, (_about_protected(edit, policy) for edit in edits)), ""):
            return reason
        if not (verdict := judging.judge(edits, policy, finder)):
            return verdict.feedback
    return ""


def _about_heal(tool: HealTool, given: dict[str, Any], policy: Policy, finder: Finder) -> str:
    if not isinstance(given.get(tool.heal), str):
        return f"the policy expects a heal as text in `{tool.heal}`, which this call of {tool.name} lacks"
    at, traceback, then = (given.get(key) or None for key in (tool.at, tool.traceback, tool.then))
    request = Request(given[tool.heal], policy, at=at, traceback=traceback, then=then or "continue", finder=finder)
    verdict = _checking.judge(request)
    return "" if verdict else verdict.feedback


def _about_protected(edit: Edit, policy: Policy) -> str:
    path = Path(edit.path)
    what = next((_PROTECTED_FOLDERS[part] for part in path.parent.parts[-2:] if part in _PROTECTED_FOLDERS), "")
    is_policy = path.exists() and any(map(path.samefile, policy.files))
    if is_policy or path.name in ("sinks.toml", "pyproject.toml"):
        what = "the policy"
    return what and f"{shortened(edit.path)} belongs to {what}, which an agent may not change"
