"""Findings as SARIF 2.1.0, with all that GitHub code scanning asks for beyond the schema."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import attrs

from ._fingerprints import fingerprint, site_key
from ._rules import HINTS
from ._verdict import HEAL, Finding, Step, Verdict

_MAX_STEPS = 1000
_SEVERE = ("healed-", "heal-", "skipped-", "replaced-", "dynamic-", "reflection", "interpreter-", "guard-access")


@attrs.frozen
class Entry:
    verdict: Verdict
    finding: Finding
    fingerprint: str
    #: The reason for which a reviewer has accepted it.
    accepted: str | None = None
    properties: dict[str, Any] = attrs.Factory(dict)
    #: The file to show it in if it has no site.
    record: str = "heal"


def to_sarif(verdict: Verdict) -> str:
    roots = [os.getcwd()]
    site = site_key(verdict.scope.site, roots)
    entries = [Entry(verdict, each, fingerprint(site, verdict, each, roots)) for each in verdict.findings]
    return document(entries, "check", {"verdict": verdict.outcome})


def document(entries: Iterable[Entry], category: str, properties: dict[str, Any], problems: Sequence[str] = ()) -> str:
    base = _repository(os.path.realpath(os.curdir))
    results = [_result(entry, base) for entry in entries]
    notifications = [{"level": "error", "message": _message(each)} for each in problems]
    run = {
        "tool": {
            "driver": {
                "name": "guardcore",
                "rules": list(map(_rule, dict.fromkeys(each["ruleId"] for each in results))),
            }
        },
        "automationDetails": {"id": f"guardcore/{category}/"},
        "invocations": [{"executionSuccessful": not problems, "toolExecutionNotifications": notifications}],
        "results": results,
        "properties": properties,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"version": "2.1.0", "$schema": schema, "runs": [run]}, indent=2)


def _repository(folder: str) -> str:
    """GitHub wants paths from the repository's root."""
    return str(next((each for each in (Path(folder), *Path(folder).parents) if os.path.exists(each / ".git")), folder))


@functools.cache
def _rule(name: str) -> dict[str, Any]:
    title = f"A heal is refused: {name.replace('-', ' ')}"
    return {
        "id": name,
        "shortDescription": {"text": title},
        "fullDescription": {"text": f"{title}. {HINTS[name]}"},
        "help": {"text": HINTS[name]},
        "properties": {"tags": ["security"], "security-severity": "8.0" if name.startswith(_SEVERE) else "4.0"},
    }


def _message(text: str) -> dict[str, str]:
    """Brackets would make a link, and braces a placeholder."""
    return {"text": re.sub(r"([\\\[\]])", r"\\\1", text).replace("{", "{{").replace("}", "}}")}


def _result(entry: Entry, base: str) -> dict[str, Any]:
    finding, (file, _, line) = entry.finding, (entry.verdict.scope.site or f"{entry.record}:1").rpartition(":")
    site = Step(file, int(line), "the site")
    end = f" at {finding.path[-1].place}" if finding.path else ""
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "level": "error" if finding.certain else "warning",
        "message": _message("\n".join([f"{finding.message}{end}", *finding.difference])),
        "locations": [_location(site, site, base)],
        "partialFingerprints": {"primaryLocationLineHash": f"{entry.fingerprint}:1"},
        "properties": {"evidence": finding.evidence, "text": entry.verdict.heal[:2000], **entry.properties},
    }
    if len(finding.path) > 1:
        steps = [{"location": _location(step, site, base)} for step in finding.path[-_MAX_STEPS:]]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    if entry.accepted:
        result["suppressions"] = [{"kind": "external", "status": "accepted", "justification": entry.accepted}]
    return result


def _location(step: Step, site: Step, base: str) -> dict[str, Any]:
    """The heal is in no file, so its steps are shown at the site."""
    place = site if step.file == HEAL else step
    path, line = Path(os.path.realpath(place.file.replace("\0", ""))), max(place.line, 1)
    uri = quote(os.fsencode(path.relative_to(base).as_posix())) if path.is_relative_to(base) else path.as_uri()
    region = {"startLine": line, "startColumn": 1, "endLine": line + 1, "endColumn": 1}
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": region},
        "message": _message(f"{step.note}: {step.source}" if step.file == HEAL and step.source else step.note),
    }
