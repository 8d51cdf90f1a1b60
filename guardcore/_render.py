"""The verdict as text for a person, in the manner of a compiler's errors."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator

from ._verdict import Finding, Scope, Verdict, shortened

#: A piece of text and its style.
Span = tuple[str, str]
COLOURS = {"allow": "bold green", "reject": "bold red", "unproven": "bold yellow"}
_MAX_FINDINGS = 20


def plain(verdict: Verdict) -> str:
    return "\n".join(map(joined, lines(verdict)))


def joined(line: list[Span]) -> str:
    return "".join(harmless(text) for text, _ in line)


def show(rows: Iterable[list[Span]]) -> None:
    """Print, in colour if that goes to a terminal."""
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        print("\n".join(map(joined, rows)))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False, soft_wrap=True)
    for row in rows:
        console.print(Text.assemble(*((harmless(text), style) for text, style in row)))


def harmless(text: str) -> str:
    """Source and names stay text on a terminal: no escape sequences, no reordering marks."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.expandtabs(4))


def lines(verdict: Verdict) -> Iterator[list[Span]]:
    for finding in verdict.findings[:_MAX_FINDINGS]:
        yield from finding_lines(finding)
        yield []
    outcome, count = verdict.outcome, len(verdict.findings)
    if verdict:
        yield [(outcome, COLOURS[outcome]), (": nothing that the heal chose can influence a protected operation", "")]
        yield from _scope(verdict.scope)
    else:
        more = f" (the first {_MAX_FINDINGS} are shown)" if count > _MAX_FINDINGS else ""
        yield [(outcome, COLOURS[outcome]), (f": {counted(count, 'finding')}{more}", "")]


def finding_text(finding: Finding) -> list[str]:
    return list(map(joined, finding_lines(finding)))


def finding_lines(finding: Finding, *, with_hint: bool = True) -> Iterator[list[Span]]:
    label, colour = ("error", COLOURS["reject"]) if finding.certain else ("unproven", COLOURS["unproven"])
    yield [(f"{label}[{finding.rule}]", colour), (f": {finding.message}", "bold")]
    width, file = max((len(str(step.line)) for step in finding.path), default=1), None
    for index, step in enumerate(finding.path, 1):
        if step.file != file:
            file = step.file
            yield [(f"{'':{width}} --> ", "blue"), (step.place, "")]
        yield [(f" {step.line:>{width}} | ", "blue"), (step.source, "")]
        if len(finding.path) > 1:
            yield [(f" {'':{width}} | ", "blue"), (f"^ {step.note}", colour if index == len(finding.path) else "cyan")]
    for line in finding.difference:
        yield [(f" {'':{width}} = ", "blue"), ("reproduced", "bold"), (f": {line}", "")]
    if with_hint:
        yield [(f" {'':{width}} = ", "blue"), ("hint", "bold"), (f": {finding.hint}", "")]


def _scope(scope: Scope) -> Iterator[list[Span]]:
    callers = (
        f"with its {counted(len(scope.stack) - 1, 'caller')}" if scope.stack else "for every caller under the roots"
    )
    packs = [f"the packs {', '.join(scope.packs)}"] if scope.packs else []
    rows = [
        ("site", f"{shortened(scope.site or '')}, {callers}"),
        ("sinks", "; ".join([*scope.sinks, *packs]) or "none"),
        ("read", f"{counted(scope.functions, 'function')} in {counted(len(scope.files), 'file')}"),
        *(("exempt", each) for each in scope.exemptions),
        *(("assumed", each) for each in scope.assumptions),
    ]
    for label, text in rows:
        yield [(f"  {label + ':':9}", "dim"), (text, "")]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
