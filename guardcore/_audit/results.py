"""What the audit says of one heal."""

from __future__ import annotations

import json
from typing import Any

import attrs

from .._verdict import Verdict
from .quality import Mark


@attrs.frozen
class Judgement:
    verdict: Verdict
    #: Names the site in a way that survives shifted lines.
    site: str = ""
    function: str = ""
    #: `the working tree`, or the commit.
    source: str = ""
    #: One for each finding. They survive shifted lines too.
    fingerprints: tuple[str, ...] = ()
    marks: tuple[Mark, ...] = ()
    #: The lines around each step of the findings, by file and number.
    excerpts: dict[str, dict[int, str]] = attrs.Factory(dict)
    #: What came of `--reproduce`.
    reproduction: str = ""
    seconds: float = 0.0


@attrs.frozen
class AuditedHeal:
    """One recorded heal, judged again."""

    id: str | int
    #: Where the record is.
    file: str
    line: int
    #: Whether the program went on, and whether its test passed. None where the record does not say.
    proceeded: bool | None
    passed: bool | None
    _judgement: Judgement
    #: For each finding, the reason for which a reviewer has accepted it, or None.
    accepted: tuple[str | None, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return self._judgement.verdict

    @property
    def marks(self) -> tuple[Mark, ...]:
        """What makes it a poor fix."""
        return self._judgement.marks


def judgement_of(heal: AuditedHeal) -> Judgement:
    return heal._judgement


def as_data(heal: AuditedHeal) -> dict[str, Any]:
    judgement, data = judgement_of(heal), json.loads(heal.verdict.to_json())
    for finding, fingerprint, reason in zip(data["findings"], judgement.fingerprints, heal.accepted, strict=True):
        finding.update(fingerprint=fingerprint, accepted=reason)
    return {
        "id": heal.id,
        **data,
        "record": {"file": heal.file, "line": heal.line},
        "source": judgement.source or None,
        "proceeded": heal.proceeded,
        "passed": heal.passed,
        "marks": [attrs.asdict(mark) for mark in heal.marks],
        "reproduction": judgement.reproduction or None,
        "seconds": round(judgement.seconds, 4),
    }
