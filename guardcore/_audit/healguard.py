"""Reading the result folders of HealGuard (arXiv 2609.39086).

Probes and failed submits ran for real there, so the heal of a crash is all the code that ran at it.
"""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterator
from typing import Any

import attrs

from .._runtime.earlier import MAX_EARLIER
from ..taint.quiet import quietly
from .records import BadRecord, Heal, Record

_RESULT = "_eh_rtn"


@attrs.define
class _Crash:
    number: object
    at: str
    traceback: str | None
    #: Code whose error, if it had one, did not stop the program.
    tried: list[str] = attrs.Factory(list)
    last: str | None = None

    def set_aside(self) -> None:
        self.tried, self.last = [*self.tried, *filter(None, [self.last])], None


def read(trace: Any, output: Any, name: str, file: str) -> Iterator[Record]:
    """Raises `BadRecord`. `output` is None if the run left none."""
    events = trace.get("events") if isinstance(trace, dict) else None
    if not isinstance(events, list) or not all(isinstance(each, dict) for each in events):
        raise BadRecord("a trace must be an object with a list of 'events'")
    status = output.get("test_rc") if isinstance(output, dict) else None
    passed = status == 0 if type(status) is int else None
    crashes = _crashes(events)
    is_abandoned = any(event.get("action") == "reraise" for event in events[-1:])
    ran: dict[Heal, None] = {}
    for crash in (each for each in crashes if each.tried or each.last):
        heal = Heal(_as_one_heal(crash), crash.at, crash.traceback, is_foreign=True)
        earlier = tuple(each for each in ran if each != heal) if len(ran) <= MAX_EARLIER else None
        proceeded = bool(passed) or (crash.last is not None and not is_abandoned)
        yield Record(f"{name}#{crash.number}", file, 1, heal, proceeded, passed, earlier)
        ran[heal] = None


def _crashes(events: list[dict[str, Any]]) -> list[_Crash]:
    crashes: list[_Crash] = []
    for index, event in enumerate(events, 1):
        path, line, action = event.get("file_path"), event.get("line"), event.get("action")
        if isinstance(path, str) and path and type(line) is int and line > 0:
            number = event.get("crash_num", len(crashes) + 1)
            if not crashes or (number, f"{path}:{line}") != (crashes[-1].number, crashes[-1].at):
                traceback = event.get("traceback")
                crashes.append(_Crash(number, f"{path}:{line}", traceback if isinstance(traceback, str) else None))
        if action not in ("execute", "replay", "execute_result", "reraise") or (action == "reraise" and not crashes):
            continue
        if not crashes:
            raise BadRecord(f"event {index} has no 'file_path' and 'line', and none before it has")
        crash = crashes[-1]
        if action != "execute_result" or event.get("execute_error"):
            crash.set_aside()
        if action in ("execute", "replay"):
            replayed = (each.last for each in reversed(crashes) if each.at == crash.at and action == "replay")
            code = event.get("code") or next(filter(None, replayed), None)
            if not isinstance(code, str):
                raise BadRecord(f"event {index} has no 'code'")
            crash.last = code
            if action == "execute" and not event.get("submit", True):
                crash.set_aside()
    return crashes


def _parsed(code: str) -> ast.Module | None:
    try:
        with quietly():
            return ast.parse(textwrap.dedent(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _as_one_heal(crash: _Crash) -> str:
    trees = [tree for tree in map(_parsed, dict.fromkeys(crash.tried)) if tree and tree.body]
    parts = [f"try:\n{textwrap.indent(_reindentable(tree), '    ')}\nexcept Exception:\n    pass" for tree in trees]
    last = textwrap.dedent(crash.last or "pass").strip("\n")
    tree = _parsed(last) or ast.Module([], [])
    if any(_assigns_result(node) for node in tree.body):
        last += f"\nreturn {_RESULT}"
    elif any(isinstance(node, ast.Name) and node.id == _RESULT for node in ast.walk(tree)):
        last = f"{_RESULT} = ...\n{last}\nif {_RESULT} is not ...:\n    return {_RESULT}"
    return "\n".join([*parts, last])


def _reindentable(tree: ast.Module) -> str:
    return ast.unparse(ast.Module([ast.Pass(), *tree.body], [])).removeprefix("pass\n")  # so that it has no docstring


def _assigns_result(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and any(getattr(each, "id", "") == _RESULT for each in node.targets)
