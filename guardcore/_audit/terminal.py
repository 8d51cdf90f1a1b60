"""The report as text."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from .._render import COLOURS, Span, counted, finding_lines
from . import report, wording
from .report import Repeats, Report
from .results import judgement_of

_SITES, _HEALS, _FINDINGS, _HEAL_LINES, _ERRORS = 20, 3, 3, 8, 50
_MORE = "--format html or json has them"


def lines(result: Report) -> Iterator[list[Span]]:
    summary = result.summary
    passing, total = summary["passing"], summary["heals"]
    worst = "reject" if passing["reject"] else "unproven" if passing["unproven"] else "allow"
    yield [(wording.headline(summary), COLOURS[worst])]
    yield []
    for name, (first, *rest) in wording.scores(summary) if total else ():
        others = ", ".join(f"{count:,} {label}" for _, label, count in rest if count)
        score = f"{first[2]:>{len(f'{total:,}')},} of {total:,} {wording.share(first[2], total):>6}"
        yield [(f"  {name:10}", "bold"), (score, ""), (f"   {others}".rstrip(), "dim")]
    notable = (
        site
        for site in report.sites(result, _HEALS)
        if any(each.grade != "allow" or each.first.marks for each in site.worst)
    )
    for site in itertools.islice(notable, _SITES):
        yield []
        yield [("== ", "blue"), (wording.place(site.worst[0]), "bold"), (f": {counted(site.count, 'heal')}", "")]
        for repeats in site.worst:
            yield from _heal(repeats)
        if more := site.different - len(site.worst):
            yield [(f"  and {more:,} more here; {_MORE}", "dim")]
    if more := sum(1 for _ in notable):
        yield from ([], [(f"and {counted(more, 'more site')}; {_MORE}", "dim")])
    if total:
        yield from ([], [("Review load: ", "bold"), (wording.review_load(summary), "")])
        yield [(f"  {'':20}{'least':>8}{'median':>8}{'90%':>8}{'most':>8}", "dim")]
    for label, figures in wording.distributions(summary):
        yield [(f"  {label:20}{''.join(f'{each:>8}' for each in figures)}", "")]
    if summary["errors"]:
        yield from ([], [(f"{counted(summary['errors'], 'record')} could not be judged:", COLOURS["reject"])])
        yield from (
            [(f"  {each.file}:{each.line}: {each.message}", "")] for each in itertools.islice(result.errors, _ERRORS)
        )
        yield from [[(f"  and {summary['errors'] - _ERRORS:,} more; {_MORE}", "dim")]] * (summary["errors"] > _ERRORS)


def _heal(repeats: Repeats) -> Iterator[list[Span]]:
    heal, judgement = repeats.first, judgement_of(repeats.first)
    verdict, text = heal.verdict, heal.verdict.heal.rstrip("\n").split("\n")
    yield []
    yield [(f"  {wording.LABELS[repeats.grade]}", COLOURS[verdict.outcome]), (f"  {wording.origin(repeats)}", "dim")]
    yield from (
        [("  > ", "blue"), (line[:200], "")] for line in [*text[:_HEAL_LINES], *["..."] * (len(text) > _HEAL_LINES)]
    )
    yield from ([("  poor fix", "magenta"), (f": {mark.message}", "")] for mark in heal.marks)
    findings = zip(verdict.findings, judgement.fingerprints, heal.accepted, strict=True)
    for finding, fingerprint, reason in itertools.islice(findings, _FINDINGS):
        yield from ([("  ", ""), *line] for line in finding_lines(finding, with_hint=False))
        review = f"finding {fingerprint}" + (f", accepted: {reason}" if reason else "")
        yield [(f"    {review}", "green" if reason else "dim")]
    if len(verdict.findings) > _FINDINGS:
        yield [(f"  and {counted(len(verdict.findings) - _FINDINGS, 'more finding')}", "dim")]
    if judgement.reproduction and repeats.grade != "reproduced":
        yield [("  not reproduced", "bold"), (f": {judgement.reproduction}", "")]
