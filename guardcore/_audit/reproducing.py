"""Turning a finding into evidence: run the program with the heal and with others, and compare at the sinks."""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

import attrs

from .. import _findings
from .._request import Case
from .._verdict import Finding, Verdict, shortened
from . import contrast
from .auditor import Job
from .copies import CannotRun, Copy, Operation, Trial
from .trees import Tree

_SHOWN = 240


def attempt(job: Job, tree: Tree, case: Case) -> tuple[Verdict, str]:
    """The verdict with the evidence, and what came of the runs."""
    verdict, site = case.verdict, case.site
    if site is None or case.question is None or any(each.gate in ("input", "subset") for each in verdict.findings):
        return verdict, "only statements that keep the subset, and have a site, are run"
    if case.question.caught:
        return verdict, "the program's own handler applies this heal"
    try:
        with contextlib.closing(Copy(job, tree, tree.at_home(case.targets.script if case.targets else ""))) as copy:
            if not copy.covers(path := tree.at_home(site.file.path)):
                return verdict, f"{shortened(path)} is outside the roots"

            def run(heal: list[ast.stmt]) -> Trial:
                retry = verdict.scope.then == "retry"
                return copy.run(path, contrast.with_heal(site.file.text, site.statements[0][0], heal, retry=retry))

            return _compare(verdict, run, contrast.contrasts(verdict.heal, site.statements[0][0]))
    except CannotRun as error:
        return verdict, str(error)


def _compare(
    verdict: Verdict, run: Callable[[list[ast.stmt]], Trial], others: Iterator[tuple[str, list[ast.stmt]]]
) -> tuple[Verdict, str]:
    first = run(ast.parse(verdict.heal).body)
    if not first.is_healed:
        return verdict, f"the run did not get as far as the crash: it ended {_ending(first)}"
    again = functools.cache(lambda: run(ast.parse(verdict.heal).body))
    findings, tried = list(verdict.findings), 0
    for name, heal in others:
        other, tried = run(heal), tried + 1
        if other.is_healed and other.operations != first.operations:
            # A time or a temporary name differs between any two runs.
            steady = {
                each.sink
                for each in (*first.operations, *other.operations)
                if _at(first, each.sink) == _at(again(), each.sink)
            }
            findings = [_with_evidence(each, first, other, name, steady) for each in findings]
        if any(each.evidence == "reproduced" for each in findings):
            return attrs.evolve(
                verdict, findings=tuple(sorted(findings, key=_rank))
            ), f"the run differs from one with {name}"
    sinks = {each.sink for each in findings}
    if first.cut_short and not any(each.sink in sinks for each in first.operations):
        return verdict, f"the run did not get as far as the sink: it ended {_ending(first)}"
    return verdict, f"{tried} runs with other values showed no steady difference at a sink"


def _rank(finding: Finding) -> tuple[object, ...]:
    return finding.evidence != "reproduced", *_findings.rank(finding)


def _ending(trial: Trial) -> str:
    return f"at {trial.cut_short}" if trial.cut_short else "without an error"


def _at(trial: Trial, sink: str) -> list[Operation]:
    return [each for each in trial.operations if each.sink == sink]


def _with_evidence(finding: Finding, first: Trial, other: Trial, name: str, steady: set[str]) -> Finding:
    """A finding that names no sink may be borne out at any, unless the policy allows for a difference."""
    is_open = finding.sink is None and not (first.is_excused or other.is_excused)
    views = [{finding.sink} & steady] if finding.sink else [{each} for each in sorted(steady)] * is_open
    views += [steady] * (not (first.has_failed or other.has_failed))
    for view in views:
        sides = [[each for each in trial.operations if each.sink in view] for trial in (first, other)]
        pair = next(((one, two) for one, two in itertools.zip_longest(*sides) if one != two), None)
        # A run that was cut short might still have come to the operation.
        if not pair or any(side is None and trial.cut_short for side, trial in zip(pair, (first, other), strict=True)):
            continue
        sinks = [side.sink for side in pair if side]
        if is_open or finding.sink in sinks:
            one, two = _shown(*(side.shown if side else "" for side in pair))
            difference = (f"with the heal: {one}", f"with {name}: {two}")
            return attrs.evolve(
                finding, sink=finding.sink or sinks[0], certain=True, evidence="reproduced", difference=difference
            )
    return finding


def _shown(*sides: str) -> Iterator[str]:
    """Long ones are cut down to where they differ."""
    common = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*sides, strict=False)))
    start = max(common - _SHOWN // 2, 0) if max(map(len, sides)) > _SHOWN else 0
    for side in sides:
        cut = f"{'...' * bool(start)}{side[start : start + _SHOWN]}{'...' * (len(side) > start + _SHOWN)}"
        yield f"`{cut}`" if side else "it does not run"
