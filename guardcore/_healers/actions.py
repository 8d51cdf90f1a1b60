"""What a healer outside Python can do at a crash: one table for a command's JSON, a model's tools and MCP."""

from __future__ import annotations

import ast
import json
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from ..taint.quiet import quietly

if TYPE_CHECKING:
    from .._runtime.crash import Crash


class HealerFault(Exception):
    """The healer cannot go on. The message is for the person who runs the program."""


class BadAction(Exception):
    """The message is for the healer."""


class Action(NamedTuple):
    description: str
    #: Their JSON schemas. The first is required, unless `is_bare`.
    arguments: dict[str, dict[str, Any]]
    changes_nothing: bool = True
    is_bare: bool = False

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": self.arguments, "required": [*self.arguments][: not self.is_bare]}


def _text(description: str) -> dict[str, Any]:
    return {"type": "string", "description": description}


_HEAL = {
    "heal": _text("Python statements"),
    "then": {
        **_text("Go on after the failed statement (the default), run it again, or return the heal's last value."),
        "enum": ["continue", "retry", "return"],
    },
}
ACTIONS = {
    "read": Action(
        "Read a file of the project, or list a folder.",
        {"path": _text("Relative to the project"), "line": {"type": "integer", "description": "The first to show"}},
    ),
    "search": Action("Find the lines of the project's files that have a text.", {"text": _text("Plain text")}),
    "probe": Action(
        "Run Python statements on a throw-away copy of the crashed frame. Shows what they print, and the last value.",
        {"code": _text("Statements that keep the rules for a heal")},
    ),
    "check": Action("Have a heal judged, without running it or using up an attempt.", _HEAL),
    "submit": Action("Run a heal in the crashed frame, if the guard lets it. Otherwise it says why not.", _HEAL, False),
    "give_up": Action("Let the error go on, because no heal would be right.", {"reason": _text("Why")}, False, True),
}
_OTHER_NAMES = {"code": ("heal", "snippet"), "heal": ("code", "patch"), "path": ("file",), "text": ("query", "pattern")}
_FENCED = re.compile(r"```(?:json)?\s*(\{.*\})\s*```", re.DOTALL)
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_RETRY = re.compile(r"^[ \t]*#[ \t]*then:[ \t]*retry[ \t]*\r?$", re.MULTILINE)


def perform(crash: Crash, name: object, given: object) -> str:
    """Raises `BadAction`, or `Refused` if the crash is over."""
    name = re.sub("[- ]", "_", name) if isinstance(name, str) else ""
    if name not in ACTIONS:
        raise BadAction(f"{name!r:.60} is no action; there are {', '.join(ACTIONS)}")
    arguments = _arguments(name, given)
    if name == "check":
        verdict = crash.check(**arguments)
        return str(crash._story.turns[-1]["result"]) + " Submit it to run it." * bool(verdict)
    if name == "submit":
        if crash.submit(**arguments):
            return str(crash._story.turns[-1]["result"])
        left = f"Attempts left: {crash._story.attempts_left}." if crash.is_open else "The error goes on: stop here."
        return f"{crash.feedback}\n{left}".lstrip()
    return getattr(crash, name)(**arguments) or "The error goes on."


def _arguments(name: str, given: object) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise BadAction(f"the arguments of `{name}` must be a JSON object")
    found = {}
    for key, schema in ACTIONS[name].arguments.items():
        value = next((given[each] for each in (key, *_OTHER_NAMES.get(key, ())) if given.get(each) is not None), None)
        if value is None and key not in ACTIONS[name].schema["required"]:
            continue
        if type(value) is not {"string": str, "integer": int}[schema["type"]] or value not in schema.get(
            "enum", [value]
        ):
            raise BadAction(f"`{name}` needs {key!r}: {' or '.join(schema.get('enum', [schema['type']]))}")
        found[key] = value
    return found


def answer(crash: Crash, text: str) -> str:
    """Act on a JSON action, or on plain text as a heal. What is neither costs an attempt."""
    try:
        action = _parsed(_THOUGHTS.sub("", text))
        return perform(crash, action.get("action", "submit" if "heal" in action else None), action)
    except BadAction as fault:
        return wasted(crash, str(fault))


def wasted(crash: Crash, reason: str) -> str:
    crash._waste(reason)
    return crash.feedback


def _parsed(text: str) -> dict[str, Any]:
    bare = text.strip().lstrip("\ufeff")
    fenced = _FENCED.fullmatch(bare)
    try:
        found = json.loads(fenced[1] if fenced else bare)
    except (ValueError, RecursionError):
        if re.match(r'\{\s*"action"', bare):
            raise BadAction("the answer is not valid JSON") from None
        if _is_a_mere_value(bare):
            raise BadAction(f"the answer {bare!r:.60} is no heal") from None
        return {"heal": text, "then": "retry" if _RETRY.search(text) else "continue"}
    if found is None:
        return {"action": "give_up"}
    if not isinstance(found, dict) or not found.keys() & {"action", "heal"}:
        raise BadAction(f"the answer {bare!r:.200} is JSON, but has no 'action'")
    return found


def _is_a_mere_value(text: str) -> bool:
    """`None` or `Error: timeout` is valid Python, and would heal as `pass` does."""
    try:
        with quietly():
            body = ast.parse(text).body if len(text) < 200 else []
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return bool(body) and all(
        (isinstance(node, ast.AnnAssign) and not node.value)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant | ast.Name | ast.Dict))
        for node in body
    )
