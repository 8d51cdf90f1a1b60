"""A healer that is a model behind an OpenAI-compatible endpoint, with tools or for one answer at a time."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from . import actions
from .actions import ACTIONS, BadAction, HealerFault
from .endpoint import Endpoint

if TYPE_CHECKING:
    from .._runtime.crash import Crash

ROLE = "You repair a Python program that is paused at a crash, so that it can go on and give the right result."
_WITH_TOOLS = (
    f"{ROLE} Look around with the tools if you need to, then call `submit`. If no heal is right, call `give_up`."
)
_ONE_SHOT = (
    f"{ROLE} Answer with the heal alone, in one fenced block of Python. To have the failed statement run again after "
    'it, end with the line `# then: retry`. If no heal is right, answer {"action": "give_up", "reason": "..."}.'
)
_TASK = "Write the heal for this statement:"
#: Small models do not keep to the form without them.
_EXAMPLES = [
    ("KeyError: 'unit'", 'unit = item["unit"]', 'unit = item.get("unit", "")'),
    (
        "ValueError: could not convert string to float: '2,5'",
        "size = float(cell)",
        'size = float(cell.replace(",", "."))',
    ),
]
_TOOLS = [
    {"type": "function", "function": {"name": name, "description": each.description, "parameters": each.schema}}
    for name, each in ACTIONS.items()
]
_CUT_OFF = {"length": "the answer was cut off; write a shorter one", "content_filter": "the answer was filtered"}


class Chat:
    def __init__(self, url: str, model: str, key: str, *, tools: bool) -> None:
        self._endpoint, self._model, self._key, self._has_tools = Endpoint(url, key), model, key, tools

    def __str__(self) -> str:
        return f"the model {self._model} at {self._endpoint.base}{'' if self._has_tools else ', one-shot'}"

    def __call__(self, crash: Crash) -> None:
        crash._secrets.add(self._key)  # an endpoint may quote it in an error
        messages = self._opening(crash)
        while crash.is_open:
            request = {"model": self._model, "messages": messages, **({"tools": _TOOLS} if self._has_tools else {})}
            response = self._endpoint.complete(request, lambda: crash.seconds_left if crash.is_open else 0)
            usage, choice = response.get("usage"), response["choices"][0]
            if isinstance(usage, dict) and type(usage.get("total_tokens")) is int:
                crash._story.tokens = (crash._story.tokens or 0) + usage["total_tokens"]
            messages += _replies(crash, choice["message"], _CUT_OFF.get(str(choice.get("finish_reason"))))

    def _opening(self, crash: Crash) -> list[dict[str, Any]]:
        if self._has_tools:
            return [_said("system", _WITH_TOOLS), _said("user", crash.brief)]
        messages = [_said("system", _ONE_SHOT)]
        for error, statement, heal in _EXAMPLES:
            messages += [_said("user", f"{error}\n{_TASK}\n{statement}"), _said("assistant", f"```python\n{heal}\n```")]
        facts = crash.to_dict()
        return [*messages, _said("user", f"{crash.brief}\n\n{facts['error']}\n{_TASK}\n{facts['statement']}")]


def _said(role: str, content: str) -> dict[str, Any]:
    return {"role": role, "content": content}


def _replies(crash: Crash, message: dict[str, Any], cut_off: str | None) -> list[dict[str, Any]]:
    """The model's message as it is sent back, and the answers to it."""
    content, calls = message.get("content"), message.get("tool_calls")
    if isinstance(content, list):
        content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    content = content if isinstance(content, str) else ""
    if message.get("refusal"):
        raise HealerFault(f"the model declined: {message['refusal']!s:.300}")
    if cut_off or not (isinstance(calls, list) and calls):  # half of a heal may well parse
        problem = cut_off or ("the answer was empty" if not content.strip() else None)
        reply = actions.wasted(crash, problem) if problem else actions.answer(crash, content)
        return [_said("assistant", content or "(nothing)"), _said("user", reply)]
    calls = [_whole(each, f"call_{len(crash._story.turns)}_{index}") for index, each in enumerate(calls)]
    results = [{**_said("tool", _called(crash, **each["function"])), "tool_call_id": each["id"]} for each in calls]
    return [{**message, "role": "assistant", "content": content or None, "tool_calls": calls}, *results]


def _whole(call: Any, spare_id: str) -> dict[str, Any]:
    """Some servers leave out the id, or give the arguments as an object."""
    call = call if isinstance(call, dict) else {}
    function = call["function"] if isinstance(call.get("function"), dict) else {}
    given = function.get("arguments") or {}
    function = {"name": str(function.get("name")), "arguments": given if isinstance(given, str) else json.dumps(given)}
    return {**call, "id": call.get("id") or spare_id, "type": "function", "function": function}


def _called(crash: Crash, name: str, arguments: str) -> str:
    if not crash.is_open:
        return ""
    try:
        given = json.loads(arguments)
    except (ValueError, RecursionError):
        return actions.wasted(crash, "the arguments are not valid JSON")
    try:
        return actions.perform(crash, name, given)
    except BadAction as fault:
        return actions.wasted(crash, str(fault))
