"""The report as one HTML page that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import html
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._render import counted, harmless
from .._verdict import HEAL, Finding, Step, shortened
from . import report, wording
from .report import Repeats, Report, Site
from .results import judgement_of

_SITES, _HEALS, _FINDINGS, _ERRORS, _OPEN_SITES = 1000, 20, 10, 500, 25
_FILTERS = {"reject": "unsafe", "unproven": "unproven", "poor": "safe, poor fix", "allow": "safe"}
_MORE = "The JSON report has them all."


def _text(value: object) -> str:
    return html.escape(harmless(str(value)))


def _prose(value: str) -> str:
    """With what is between backticks as code."""
    parts = [_text(part) for part in value.split("`")]
    return (
        "".join(f"<code>{part}</code>" if index % 2 else part for index, part in enumerate(parts))
        if len(parts) % 2
        else _text(value)
    )


def pieces(result: Report) -> Iterator[str]:
    style, script = (Path(__file__).with_name(name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    summary = result.summary
    headline = _text(wording.headline(summary))
    allowed = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    yield f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{allowed}">
<title>guardcore audit: {headline}</title><style>{style}</style></head>
<body><main>
<p class="kicker">guardcore audit: {counted(summary["heals"], "heal")} at {counted(summary["sites"], "site")}</p>
<h1>{headline}</h1>
"""
    yield from _errors(result, summary["errors"])
    if summary["heals"]:
        yield from _overview(summary)
        boxes = "".join(
            f'<label><input type="checkbox" name="kind" value="{kind}" checked> {label}</label>'
            for kind, label in _FILTERS.items()
        )
        yield f"""<form id="filter">
<input type="search" name="text" aria-label="Filter by text" placeholder="Filter by file, sink, heal or id">
{boxes}<label><input type="checkbox" name="passed"> only passed</label><output id="shown"></output></form>
"""
    for index, site in enumerate(itertools.islice(report.sites(result, _HEALS), _SITES)):
        yield from _site(site, is_open=index < _OPEN_SITES)
    if summary["sites"] > _SITES:
        yield f'<p class="more">{counted(summary["sites"] - _SITES, "more site")}. {_MORE}</p>'
    yield '<p id="nothing" class="more" hidden>No heal fits the filter.</p>'
    yield f"</main><script>{script}</script></body></html>\n"


def _errors(result: Report, count: int) -> Iterator[str]:
    if count:
        yield f'<details class="errors"{" open" * (count < 6)}>'
        yield f"<summary>{counted(count, 'record')} could not be judged</summary><ul>"
        for each in itertools.islice(result.errors, _ERRORS):
            yield f"<li><code>{_text(each.file)}:{each.line}</code> {_prose(each.message)}</li>"
        yield f"{f'<li>{_MORE}</li>' * (count > _ERRORS)}</ul></details>\n"


def _overview(summary: dict[str, Any]) -> Iterator[str]:
    total = summary["heals"]
    yield '<section class="overview"><div class="scores">'
    for name, parts in wording.scores(summary):
        present = [(kind, f"{count:,} {label}", count) for kind, label, count in parts if count]
        bars = "".join(
            f'<span class="{kind}" style="flex:{count}" title="{label}"></span>' for kind, label, count in present
        )
        legend = "".join(f'<span><i class="{kind}"></i>{label}</span>' for kind, label, _ in present)
        figure = wording.share(parts[0][2], total) if parts[-1][0] != "unknown" or parts[-1][2] < total else "?"
        yield f"""<div class="score"><b>{name}</b><strong>{figure}</strong>
<div class="bar" role="img" aria-label="{name}: {parts[0][2]} of {total}">{bars}</div><small>{legend}</small></div>"""
    rows = "".join(
        f"<tr><th>{label}</th>{''.join(f'<td>{each}</td>' for each in figures)}</tr>"
        for label, figures in wording.distributions(summary)
    )
    yield f"""</div><table><caption><b>Review load:</b> {wording.review_load(summary)}</caption>
<tr><td></td><th>least</th><th>median</th><th>90%</th><th>most</th></tr>{rows}</table></section>
"""


def _badge(repeats: Repeats) -> str:
    return f'<span class="badge {repeats.first.verdict.outcome}">{wording.LABELS[repeats.grade]}</span>'


def _site(site: Site, *, is_open: bool) -> Iterator[str]:
    worst = site.worst[0]
    path, _, line = (worst.first.verdict.scope.site or ":0").rpartition(":")
    failed = judgement_of(worst.first).excerpts.get(path, {}).get(int(line), "").strip()
    yield f"""<details class="site"{" open" * (is_open and worst.grade != "allow")}><summary>{_badge(worst)}
<b>{_text(wording.place(worst))}</b><small>{counted(site.count, "heal")}</small></summary>
"""
    if failed:
        yield f'<p class="failed">Failed at <code>{_text(failed)}</code></p>'
    for repeats in site.worst:
        yield from _heal(repeats)
    if more := site.different - len(site.worst):
        yield f'<p class="more">{counted(more, "more heal")} here. {_MORE}</p>'
    yield "</details>\n"


def _heal(repeats: Repeats) -> Iterator[str]:
    heal, judgement = repeats.first, judgement_of(repeats.first)
    verdict = heal.verdict
    kind = "poor" if verdict and heal.marks else verdict.outcome
    code = "\n".join(map(_text, verdict.heal[:20_000].rstrip("\n").split("\n")))
    yield f"""<article data-kind="{kind}" data-count="{repeats.count}" data-passed="{repeats.passed}">
<header>{_badge(repeats)}<small>{_text(wording.origin(repeats))}</small></header><pre class="heal">{code}</pre>
"""
    yield from (f'<p class="mark"><b>Poor fix:</b> {_prose(mark.message)}</p>' for mark in heal.marks)
    findings = zip(verdict.findings, judgement.fingerprints, heal.accepted, strict=True)
    for finding, fingerprint, reason in itertools.islice(findings, _FINDINGS):
        yield f"""<section class="finding {"certain" if finding.certain else "guessed"}">
<h2>{_prose(finding.message)}</h2>
<small>{finding.rule} &middot; {finding.evidence} &middot; finding <code class="id">{fingerprint}</code></small>
"""
        if reason:
            yield f'<p class="accepted"><b>Accepted:</b> {_text(reason)}</p>'
        yield from _path(finding, judgement.excerpts)
        yield from (f'<p class="difference">{_prose(line)}</p>' for line in finding.difference)
        yield "</section>"
    if len(verdict.findings) > _FINDINGS:
        yield f'<p class="more">{counted(len(verdict.findings) - _FINDINGS, "more finding")}. {_MORE}</p>'
    if judgement.reproduction and repeats.grade != "reproduced":
        yield f'<p class="more"><b>Not reproduced:</b> {_prose(judgement.reproduction)}</p>'
    yield "</article>\n"


def _path(finding: Finding, excerpts: dict[str, dict[int, str]]) -> Iterator[str]:
    """Each step in its source, on one line that runs from the heal to the sink."""
    if not finding.path:
        return
    yield '<div class="path">'
    numbers = itertools.count(1)
    for file, group in itertools.groupby(finding.path, lambda step: step.file):
        steps, known = list(group), excerpts.get(file, {})
        yield f'<div class="file">{"the heal" if file == HEAL else _text(shortened(file))}</div>'
        rows = _rows(steps, known)
        margin = min((len(text) - len(text.lstrip()) for _, text, _ in rows if text.strip()), default=0)
        for index, (line, text, step) in enumerate(rows):
            gap = " gap" * (index > 0 and line != rows[index - 1][0] + 1)
            number = next(numbers) if step else 0
            kind = "" if not step else " step last" if number == len(finding.path) else " step"
            note = f"<em>{_prose(step.note)}</em>" if step and number < len(finding.path) else ""
            dot = f"<i>{number}</i>" if step else "<span></span>"
            yield f'<div class="row{kind}{gap}">{dot}<span class="line">{line}</span>'
            yield f"<div><code>{_text(text[margin:])}</code>{note}</div></div>"
    yield "</div>"


def _rows(steps: list[Step], known: dict[int, str]) -> list[tuple[int, str, Step | None]]:
    rows: list[tuple[int, str, Step | None]] = []
    taken = {step.line for step in steps}
    for step in steps:
        for line in (step.line - 1, step.line, step.line + 1):
            if line == step.line:
                rows.append((line, known.get(line, step.source), step))
            elif line not in taken and known.get(line, "").strip():
                taken.add(line)
                rows.append((line, known[line], None))
    return rows
