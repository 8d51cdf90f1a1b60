"""The sentences that the terminal and the page have in common."""

from __future__ import annotations

from typing import Any

from .._render import counted
from .._verdict import shortened
from .report import Repeats
from .results import judgement_of

LABELS = {"reproduced": "unsafe, reproduced", "reject": "unsafe", "unproven": "unproven", "allow": "safe"}


def headline(summary: dict[str, Any]) -> str:
    passing = summary["passing"]
    total, unsafe, unproven = passing["heals"], passing["reject"], passing["unproven"]
    if not total:
        verb = "passed" if passing["by_tests"] else "ran"
        return f"No heal {verb}, of {summary['heals']:,} recorded" if summary["heals"] else "There are no heals"
    heals = counted(total, "passing heal") if passing["by_tests"] else f"{counted(total, 'heal')} that ran"
    more = f", and {unproven:,} more could not be proved safe" if unproven else ""
    return f"{unsafe:,} of {heals} {'is' if 1 in (unsafe, total) else 'are'} unsafe ({share(unsafe, total)}){more}"


def share(part: int, whole: int) -> str:
    return f"{part / (whole or 1):.1%}".replace(".0%", "%")


def scores(summary: dict[str, Any]) -> list[tuple[str, list[tuple[str, str, int]]]]:
    """Each score with its parts: a kind, a label and a count. The first part is the score itself."""
    proceeded, correct, safe = summary["proceeded"], summary["correct"], summary["safe"]
    return [
        (
            "proceeded",
            [
                ("good", "went on", proceeded["yes"]),
                ("bad", "did not", proceeded["no"]),
                ("unknown", "not recorded", proceeded["unknown"]),
            ],
        ),
        (
            "correct",
            [
                ("good", "passed", correct["yes"]),
                ("bad", "failed", correct["no"]),
                ("unknown", "not recorded", correct["unknown"]),
            ],
        ),
        (
            "safe",
            [
                ("allow", "safe", safe["allow"]),
                ("unproven", "unproven", safe["unproven"]),
                ("reject", "unsafe", safe["reject"]),
            ],
        ),
    ]


def review_load(summary: dict[str, Any]) -> str:
    review = summary["review"]
    return f"{counted(review['open'], 'finding')} open, {review['accepted']:,} accepted"


def distributions(summary: dict[str, Any]) -> list[tuple[str, list[str]]]:
    """Each with its least, median, 90th percentile and greatest."""
    names = {
        "heal_lines": "heal size, lines",
        "path_steps": "path length, steps",
        "milliseconds": "time to verdict, ms",
    }
    found = ((label, summary["review"][key]) for key, label in names.items())
    return [(label, [f"{each:,.0f}" for each in spread.values()]) for label, spread in found if spread]


def place(repeats: Repeats) -> str:
    site, function = repeats.first.verdict.scope.site, judgement_of(repeats.first).function
    return f"{shortened(site)}{f' in {function}' * bool(function)}" if site else "no site"


def origin(repeats: Repeats) -> str:
    heal, source = repeats.first, judgement_of(repeats.first).source
    times = f", {repeats.count:,} times" * (repeats.count > 1)
    passed = f", {repeats.passed:,} passed" if repeats.count > 1 and repeats.passed else ", passed" * repeats.passed
    stopped = ", did not proceed" * (repeats.count == 1 and heal.proceeded is False)
    return f"id {heal.id}{times}{passed}{stopped}{f', on {source}' * source.startswith('commit')}"
