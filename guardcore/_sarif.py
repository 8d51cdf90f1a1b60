"""The verdict as SARIF 2.1.0."""

from __future__ import annotations

import json
import os
from pathlib import Path
from urllib.parse import quote

from ._rules import HINTS
from ._verdict import HEAL, Finding, Step, Verdict, shortened


def to_sarif(verdict: Verdict) -> str:
    rules = [{"id": rule, "help": {"text": HINTS[rule]}} for rule in dict.fromkeys(f.rule for f in verdict.findings)]
    run = {
        "tool": {"driver": {"name": "guardcore", "rules": rules}},
        "results": [_result(finding, verdict.scope.site) for finding in verdict.findings],
        "properties": {"verdict": verdict.outcome},
    }
    return json.dumps(
        {"version": "2.1.0", "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "runs": [run]}, indent=2
    )


def _result(finding: Finding, site: str | None) -> dict[str, object]:
    result: dict[str, object] = {
        "ruleId": finding.rule,
        "level": "error" if finding.certain else "warning",
        "message": {"text": finding.message},
    }
    steps = [_location(step, site) for step in finding.path]
    if site:
        result["locations"] = steps[-1:] or [_location(Step(HEAL, 1, finding.message), site)]
    if site and len(steps) > 1:
        result["codeFlows"] = [{"threadFlows": [{"locations": [{"location": step} for step in steps]}]}]
    return result


def _location(step: Step, site: str | None) -> dict[str, object]:
    """The heal is in no file, so its steps are shown at the site."""
    file, _, line = (site or ":1").rpartition(":") if step.file == HEAL else (step.file, "", str(step.line))
    path = shortened(file)
    uri = Path(path).as_uri() if os.path.isabs(path) else quote(path.replace(os.sep, "/"))
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": int(line)}},
        "message": {"text": f"{step.note}: {step.source}" if step.file == HEAL and step.source else step.note},
    }
