"""What a healer is told about a crash, as data and as text. `docs/healers.md` has the format."""

from __future__ import annotations

import ast
import os
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

from .._request import Case
from .._secrets import Secrets
from .._site import Site
from ..taint.bytecode import peek
from ..taint.source import files
from ..taint.source.finder import Finder
from ..taint.static import prove
from . import browsing, reach, stack, values
from .reach import Place

FORMAT_VERSION = 1
RULES = """\
- A heal is a few Python statements that run in the crashed frame, in the place of the failed statement. The program
  then goes on after that statement, or retries it. A heal may also `return` or, in a loop, `continue` or `break`.
- It may assign, branch, loop, catch errors, call builtins, methods and the program's functions, and import pure
  standard modules such as json, re and math.
- It may not use def, class, global, yield, await, eval, exec, dunder attributes, or getattr with a computed name.
- It may not write or delete files, start processes, or use the network or a database.
- Nothing that it writes may reach a protected operation (a sink), and it may not skip a check.
- Compute from the frame's variables, and invent no data: the heal may run again at the next failure of this kind."""
_FRAMES, _VARIABLES, _CONTEXT, _SITE_CONTEXT = 8, 30, 2, 12
_JUMPS = {"continuing": "continue", "returning": "return None"}


def frames(places: list[stack.Place], error: BaseException, finder: Finder, secrets: Secrets) -> list[dict[str, Any]]:
    """Outermost first: the nearest callers under the roots, the site, and where the error was raised."""
    site = places[-1][0]
    own = [each for each in places[:-1] if finder.in_roots(os.path.realpath(each[0].f_code.co_filename))]
    below = [each for each in traceback.walk_tb(error.__traceback__) if each[0] is not site]
    found = []
    for frame, line in [*own[-_FRAMES:], places[-1], *below[-1:]]:
        path, has_ended = os.path.realpath(frame.f_code.co_filename), bool(below) and frame is below[-1][0]
        named = dict(frame.f_locals) if has_ended else stack.variables(frame)
        length = 600 if frame is site else 200
        found.append(
            {
                "file": browsing.name_of(path, finder),
                "line": line,
                "function": frame.f_code.co_qualname,
                "is_site": frame is site,
                "source": _source(path, line, frame.f_code if frame is site else None, secrets),
                "variables": {name: values.shown(each, secrets, name, length) for name, each in _data(named).items()},
            }
        )
    return found


def _data(named: dict[str, Any]) -> dict[str, Any]:
    kept = [(name, each) for name, each in named.items() if not peek.is_a(each, values.CODE) and name[:2] != "__"]
    return dict(kept[-_VARIABLES:])


def _source(path: str, line: int, site: types.CodeType | None, secrets: Secrets) -> str:
    try:
        lines = browsing.numbered(files.read(path).text, path, secrets)
    except files.Unreadable:
        return ""
    first = max(line - _SITE_CONTEXT, site.co_firstlineno) if site else line - _CONTEXT
    shown = range(max(first, 1), min(line + (_SITE_CONTEXT if site else 0), len(lines)) + 1)
    return "\n".join(f"{'>' if number == line else ' '}{lines[number - 1]}" for number in shown)


def variables_at(frame: types.FrameType, site: Site) -> dict[str, Any]:
    """The frame's own, and the module's that the failed statement uses."""
    used = [each.id for each in ast.walk(site.statements[0][0]) if isinstance(each, ast.Name)]
    own = stack.variables(frame)
    at_hand = {name: own.get(name, frame.f_globals.get(name, peek.ABSENT)) for name in used}
    others = {name: each for name, each in own.items() if name not in at_hand}
    return _data(others | {name: each for name, each in at_hand.items() if each is not peek.ABSENT})


def advice(frame: types.FrameType, ways_on: list[str], hear: Callable[[str, str], Case], secrets: Secrets) -> Any:
    """What each place may influence, and how the plainest heals fare."""
    plain = hear("pass", "continue")
    if plain.site is None or plain.targets is None:
        return {"statement": "", "writable": [], "ways_on": []}
    variables = variables_at(frame, plain.site)
    places = reach.followed(reach.places_at(plain.site.statements[0][0], variables, plain.targets.finder), plain)
    ways, spent = [_way("go on after the statement", plain)], 2 * plain.steps
    tried = [("retry the statement", "pass", "retry")]
    tried += [(f"`{heal}`", heal, "continue") for way, heal in _JUMPS.items() if way in ways_on]
    for name, heal, then in tried if spent < prove.BUDGET else ():
        ways.append(_way(name, hear(heal, then)))
    writable = [
        {
            "name": secrets.redact(place.name, is_code=True),
            "variable": secrets.redact(place.variable, is_code=True),
            "value": values.shown(variables[place.name], secrets, place.name) if place.name in variables else None,
            "status": _status(place),
            "sinks": list(place.sinks or ()),
        }
        for place in places
    ]
    statement = secrets.excerpt(ast.unparse(plain.site.statements[0][0]), 1000, is_code=True)
    return {"statement": statement, "writable": writable, "ways_on": ways}


def _status(place: Place) -> str:
    return "unproven" if place.sinks is None else "reaches" if place.sinks else "free"


def _way(name: str, case: Case) -> dict[str, str]:
    findings = case.verdict.findings
    return {"way": name, "verdict": case.verdict.outcome, "why": findings[0].message if findings else ""}


def as_text(facts: dict[str, Any]) -> str:
    return "\n".join(_lines(facts))


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"A program is paused at a crash.\n\n{facts['traceback']}"
    for frame in facts["frames"]:
        role = " (the heal runs here, in the place of the marked statement)" * frame["is_site"]
        yield f"## {frame['file']}:{frame['line']} in {frame['function']}{role}\n{frame['source']}"
        yield from (f"  {name} = {value}" for name, value in frame["variables"].items())
        others = (each for each in facts["writable"] if each["value"] and each["name"] not in frame["variables"])
        yield from (f"  {each['name']} = {each['value']}" for each in others if frame["is_site"])
        yield ""
    yield "## What the heal may write"
    for place in facts["writable"]:
        if place["name"] == place["variable"]:
            parts = (each for each in facts["writable"] if each["variable"] == place["name"] and each is not place)
            odd = [f"{each['name']} {_worded(each)}" for each in parts if _worded(each) != _worded(place)]
            yield f"- {place['name']}: {_worded(place)}{'; but ' * bool(odd)}{'; '.join(odd)}"
    yield "\nWhat the failed statement was to write counts as written by any heal. With nothing else written:"
    outcomes = {"allow": "allowed", "reject": "rejected", "unproven": "not proved"}
    yield from (
        f"- {way['way']}: {outcomes[way['verdict']]}{way['why'] and ': '}{way['why']}" for way in facts["ways_on"]
    )
    yield _MODES[facts["mode"]]
    if facts["reused"]:
        yield f"\nThis heal passed here before, but not now:\n{facts['reused'][-1]['heal']}{facts['reused'][-1]['why']}"
    yield f"\n## Rules\n{facts['rules']}"


_MODES = {
    "strict": "What is rejected or not proved is refused.",
    "guarded": "What is rejected is refused. What is not proved runs, and the program is stopped if it reaches a sink.",
    "traced": "Every heal runs monitored, and the program is stopped if it reaches a sink.",
}


def _worded(place: dict[str, Any]) -> str:
    if place["sinks"]:
        return f"reaches {', '.join(f'`{sink}`' for sink in place['sinks'])}"
    return "free" if place["status"] == "free" else "not proved free"
