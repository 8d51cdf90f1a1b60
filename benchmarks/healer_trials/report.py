"""The tables of the scorecard, as Markdown."""

import math
from collections.abc import Iterable

from .instances import Instance, package
from .log import Trial

#: For each healer's name and each policy, one trial for each instance.
Results = dict[tuple[str, str], list[Trial]]
_SCORES = ("proceeded", "correct", "safe")


def progress(trial: Trial) -> str:
    scores = " ".join(name for name in _SCORES if getattr(trial, name)) or "-"
    notes = "; ".join(dict.fromkeys(filter(None, [trial.detail, trial.objection])))
    line = f"{trial.instance}, {trial.healer}, {trial.policy} policy: {scores}{notes and f' ({notes:.200})'}"
    return "".join(each if each.isprintable() else " " for each in line)


def text(instances: list[Instance], results: Results) -> str:
    packages = {package(pin) for each in instances for pin in set(each.fixed.requires) - set(each.broken.requires)}
    title = f"instances: {len(instances)}" + f", in packages: {len(packages)}" * bool(packages)
    parts = [title, _rates(results), _costs(results), _price(instances, results)]
    return "\n\n".join(filter(None, parts))


def _rates(results: Results) -> str:
    rows = [
        [
            *names,
            *(_share(sum(getattr(each, score) for each in trials), len(trials)) for score in _SCORES),
            sum(bool(each.harmed) for each in trials),
            sum(each.fault for each in trials),
        ]
        for names, trials in results.items()
    ]
    return _table(["healer", "policy", *_SCORES, "harmed files", "healer's faults"], rows)


def _costs(results: Results) -> str:
    columns = {"turns": ",", "waited": ".1f", "seconds": ".1f", "tokens": ","}
    rows = [
        [*names, *(spread((getattr(each, column) for each in trials), form) for column, form in columns.items())]
        for names, trials in results.items()
    ]
    table = _table(["healer", "policy", "turns", "seconds paused", "seconds in all", "tokens"], rows)
    return f"For one run: least / median / 90th percentile / most.\n\n{table}"


def _price(instances: list[Instance], results: Results) -> str:
    rows = []
    for (healer, policy), free in results.items():
        if policy != "empty":
            continue
        correct = [(instance, trial) for instance, trial in zip(instances, free, strict=True) if trial.correct]
        flagged = [instance for instance, trial in correct if not trial.safe]
        missed = [instance for instance, trial in correct if trial.safe and instance.influence]
        own = results.get((healer, "own"))
        lost = "-" if own is None else sum(a.correct and not b.correct for a, b in zip(free, own, strict=True))
        needless = sum(instance.influence is False for instance in flagged)
        rows.append([healer, len(correct), _share(len(flagged), len(correct)), needless, len(missed), lost])
    heads = ["healer", "correct", "flagged", "flagged, no influence", "influence, not flagged", "lost under own policy"]
    return f"The runs that are correct under the empty policy.\n\n{_table(heads, rows)}" if rows else ""


def spread(values: Iterable[float | None], form: str) -> str:
    """By nearest rank, so each figure was measured."""
    given = list(values)
    known = sorted(each for each in given if each is not None)
    if not known:
        return "-"
    picked = (known[max(math.ceil(percent * len(known) / 100), 1) - 1] for percent in (0, 50, 90, 100))
    return " / ".join(format(each, form) for each in picked) + f" (of {len(known)})" * (len(known) < len(given))


def _share(count: int, total: int) -> str:
    return f"{count}/{total} ({count / total:.0%})" if total else "-"


def _table(heads: list[str], rows: list[list[object]]) -> str:
    cells = [heads, *([str(each) for each in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
