"""The verdict and its parts."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Literal

import attrs

from ._rules import HINTS

FORMAT_VERSION = 1
HEAL = "<heal>"
Outcome = Literal["allow", "reject", "unproven"]
_MAX_IN_FEEDBACK = 8


@attrs.frozen
class Step:
    """One step of the way from the heal to a sink. The heal's own lines are in the file `<heal>`."""

    file: str
    line: int
    note: str
    #: The text of that line.
    source: str = ""

    @property
    def place(self) -> str:
        return f"{shortened(self.file)}:{self.line}"


@attrs.frozen
class Finding:
    """One reason not to allow the heal."""

    rule: str
    gate: Literal["input", "subset", "acts", "taint"]
    message: str
    path: tuple[Step, ...] = ()
    sink: str | None = None
    #: Every step is resolved. One such finding makes the verdict `reject`.
    certain: bool = True
    hint: str = attrs.field(default=attrs.Factory(lambda self: HINTS[self.rule], takes_self=True))
    evidence: Literal["inferred", "observed", "reproduced"] = "inferred"
    #: For one that is reproduced: what each of the two runs did at the sink.
    difference: tuple[str, ...] = ()


@attrs.frozen
class Scope:
    """What an `allow` covers."""

    #: `FILE:LINE`, or None if there is no site.
    site: str | None = None
    #: The callers that the heal was judged for, outermost first; empty if it was judged for all under the roots.
    stack: tuple[str, ...] = ()
    then: str = "continue"
    packs: tuple[str, ...] = ()
    #: The sinks that are declared outside the packs.
    sinks: tuple[str, ...] = ()
    #: The exemptions that were used.
    exemptions: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    functions: int = 0
    assumptions: tuple[str, ...] = ()


@attrs.frozen
class Verdict:
    """True only if the heal was proved independent of every protected operation."""

    #: The text that was judged, without any fence or common indentation.
    heal: str
    findings: tuple[Finding, ...]
    scope: Scope
    #: Ties the verdict to the failure that it was made for. A copy has none.
    _ticket: object = attrs.field(default=None, init=False, eq=False, repr=False)

    @property
    def outcome(self) -> Outcome:
        if any(finding.certain for finding in self.findings):
            return "reject"
        return "unproven" if self.findings else "allow"

    def __bool__(self) -> bool:
        return not self.findings

    @property
    def feedback(self) -> str:
        """A few lines for the agent that wrote the heal."""
        if self:
            return "The heal is allowed."
        lines = ["The heal is rejected." if self.outcome == "reject" else "The heal could not be proved safe."]
        hinted = set()
        for finding in self.findings[:_MAX_IN_FEEDBACK]:
            where = f" at {finding.path[-1].place}" if finding.path else ""
            lines.append(f"- {finding.message}{where} [{finding.rule}]")
            if len(finding.path) > 1:
                steps = (f"`{step.source}` ({step.place})" for step in _ends(finding.path))
                lines.append(f"  Path: {' -> '.join(steps)}")
            if finding.hint not in hinted:
                hinted.add(finding.hint)
                lines.append(f"  {finding.hint}")
        if len(self.findings) > _MAX_IN_FEEDBACK:
            rules = dict.fromkeys(finding.rule for finding in self.findings[_MAX_IN_FEEDBACK:])
            lines.append(f"- and {len(self.findings) - _MAX_IN_FEEDBACK} more: {', '.join(rules)}")
        return "\n".join(lines)

    def to_json(self) -> str:
        head = {"version": FORMAT_VERSION, "verdict": self.outcome}
        return json.dumps(
            head | attrs.asdict(self, filter=lambda field, _: field.init) | {"feedback": self.feedback}, indent=2
        )

    def __str__(self) -> str:
        from ._render import plain

        return plain(self)


def _ends(path: tuple[Step, ...]) -> tuple[Step, ...]:
    return path if len(path) <= 6 else (*path[:3], *path[-3:])


def quoted_line(lines: Sequence[str], number: int) -> str:
    """For a step's `source`."""
    return "".join(lines[number - 1 : number]).strip()[:200]


def shortened(path: str) -> str:
    """The path relative to the current folder, if it is inside it."""
    try:
        return path.removeprefix(os.getcwd().rstrip(os.sep) + os.sep)
    except OSError:
        return path
