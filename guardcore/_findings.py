"""From the static pass's answer to the findings and the scope of a verdict."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from ._site import Site
from ._verdict import HEAL, Finding, Scope, Step, quoted_line
from .sinks.policy import Policy
from .taint.source import files
from .taint.static.results import Answer, Flow

_GATES = ("input", "subset", "acts", "taint")


def rank(finding: Finding) -> tuple[bool, int]:
    return not finding.certain, _GATES.index(finding.gate)


def of(answer: Answer, faults: Sequence[Finding]) -> list[Finding]:
    """Without what only follows from the validator's `faults`."""
    reported = {(fault.path[-1].file, fault.path[-1].line) for fault in faults if fault.path}
    # After an `eval`, everything is unread code.
    followed = "unread-code" if any(fault.rule == "dynamic-code" for fault in faults) else None
    return [_finding(flow) for flow in answer.flows if flow.rule != followed and not _repeats(flow, reported)]


def _repeats(flow: Flow, places: set[tuple[str, int]]) -> bool:
    """It follows from a fault that the validator has reported on the same line."""
    on_line = bool(flow.path) and (flow.path[-1].file, flow.path[-1].line) in places
    return on_line and (flow.gate == "subset" or not flow.sure or flow.sink.startswith("builtins."))


def _finding(flow: Flow) -> Finding:
    path = tuple(Step(step.file, step.line, step.note) for step in flow.path)
    return Finding(flow.rule, flow.gate, flow.message, path, flow.sink or None, flow.sure)


def with_source(finding: Finding, heal: str) -> Finding:
    return attrs.evolve(finding, path=tuple(_quoted(step, heal) for step in finding.path))


def _quoted(step: Step, heal: str) -> Step:
    try:
        lines = heal.split("\n") if step.file == HEAL else files.read(step.file).lines
    except files.Unreadable:
        return step
    return attrs.evolve(step, source=quoted_line(lines, step.line))


def scope_of(then: str, policy: Policy, site: Site | None, answer: Answer) -> Scope:
    return Scope(
        site=f"{site.file.path}:{site.line}" if site else None,
        stack=tuple(f"{entry.path}:{entry.line} in {entry.function}" for entry in (site.stack if site else ())),
        then=then,
        packs=tuple(dict.fromkeys(sink.pack for sink in policy.sinks if sink.pack)),
        sinks=tuple(f"{sink.kind} {sink.name}" for sink in policy.sinks if not sink.pack),
        exemptions=answer.exemptions,
        files=answer.files,
        functions=sum(name != "<module>" for _, name in answer.entered),
        assumptions=answer.assumptions,
    )
