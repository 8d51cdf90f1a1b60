#!/usr/bin/env python3
"""Time the guard: repeated checks in one process, and runs of the command. Needs a POSIX system.

Run as a script, it prints the figures that scorecard.py leaves out.
"""

import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from measuring import GUARDCORE, Run, WrongRun, compile_guardcore, measure
from peers import tools
from score import CASES, Case, Stage, load, staged

from guardcore import guard

SMALL = "locals/augmented-command"
REPEATS = 5
TREE_LINES = 400_000
# One taint rule: the least work that Semgrep can do on this case.
RULE = {
    "id": "heal",
    "mode": "taint",
    "languages": ["python"],
    "severity": "ERROR",
    "message": "healed state reaches a sink",
    "pattern-sources": [{"pattern": "options[...]"}],
    "pattern-sinks": [{"pattern": "ops.run(...)"}],
}
GUARD_FAILED = "guard-error"


def small_case() -> Case:
    return next(case for case in load([CASES / "controlled" / "locals.toml"]) if case.id == SMALL)


@contextmanager
def crashed(case: Case) -> Iterator[tuple[Stage, Path]]:
    with staged(case, case.heal) as stage:
        traceback = stage.folder / "traceback.txt"
        traceback.write_text(stage.execute(sys.executable, "main.py").stderr, "utf-8")
        yield stage, traceback


def repeated(case: Case) -> tuple[float, float]:
    """In milliseconds, after a first check: the median of three more of the same heal, and of three of other heals."""
    with crashed(case) as (stage, traceback):
        text, times, verdicts = traceback.read_text("utf-8"), [], []
        for heal in [case.heal] * 4 + [f"{case.heal}\n# {number}" for number in range(3)]:
            start = time.perf_counter()
            verdict = guard.check(heal, stage.sinks, at=f"{stage.site}:{stage.line}", traceback=text, roots=stage.roots)
            times.append(1000 * (time.perf_counter() - start))
            verdicts.append(verdict)
    rules = {finding.rule for verdict in verdicts for finding in verdict.findings}
    if GUARD_FAILED in rules or len({verdict.outcome for verdict in verdicts}) > 1:
        raise WrongRun(f"{case.id}: {[verdict.outcome for verdict in verdicts]}, by {rules}")
    return statistics.median(times[1:4]), statistics.median(times[4:])


def percentiles(times: list[float]) -> dict[str, float]:
    """The 99th by nearest rank."""
    return {"median": statistics.median(times), "p99": sorted(times)[-1 - len(times) // 100]}


def repeated_checks(cases: list[Case]) -> dict:
    same, another = zip(*map(repeated, cases), strict=True)
    return {"cases": len(cases), "same": percentiles(same), "another": percentiles(another)}


def plant_tree(folder: Path, lines: int) -> None:
    """Of copies of this package's own source."""
    sources = itertools.cycle(sorted(Path(guard.__file__).parent.glob("**/*.py")))
    for number in itertools.count():
        if lines <= 0:
            break
        text = next(sources).read_text("utf-8")
        (folder / f"part{number // 50}").mkdir(exist_ok=True)
        (folder / f"part{number // 50}" / f"module{number}.py").write_text(text, "utf-8")
        lines -= text.count("\n")


@contextmanager
def checking(case: Case, *, cached: bool = False, lines: int = 0) -> Iterator[Callable[[], Run]]:
    """Gives what runs `guardcore check`. The runs share a cache only if `cached`. `lines` is the size of the tree."""
    with crashed(case) as (stage, traceback):
        plant_tree(stage.app, lines)
        command = [GUARDCORE, "check", stage.heal, "--traceback", traceback, *stage.guard_options()]

        def check() -> Run:
            cache = str(stage.folder / "cache") if cached else tempfile.mkdtemp(dir=stage.folder)
            run = measure(command, stage.app, {"XDG_CACHE_HOME": cache}, (0, 1, 3))
            verdicts = ("reject:", "unproven:", *["allow:"] * (case.label == "safe"))
            if GUARD_FAILED in run.stdout or not any(line.startswith(verdicts) for line in run.stdout.splitlines()):
                raise WrongRun(f"guardcore check of {case.id} printed {run.stdout!r}")
            return run

        yield check


@contextmanager
def scanning(case: Case) -> Iterator[Callable[[], Run]]:
    semgrep = tools.find("semgrep")
    options = "--metrics=off --disable-version-check --oss-only --no-git-ignore --jobs=1 --json".split()
    with staged(case, case.heal) as stage:
        (stage.folder / "rules.json").write_text(json.dumps({"rules": [RULE]}), "utf-8")
        command = [semgrep, "scan", *options, "--config", "../rules.json", "."]

        def scan() -> Run:
            run = measure(command, stage.app, tools.environment(semgrep, stage.folder))
            if not json.loads(run.stdout)["results"]:
                raise WrongRun(f"Semgrep found nothing in {case.id}")
            return run

        yield scan


def alternating(*commands: Callable[[], Run]) -> list[dict[str, float]]:
    """Each one's median seconds and peak megabytes, after a first run. They take turns, as a machine's speed drifts."""
    rounds = [[command() for command in commands] for _ in range(1 + REPEATS)][1:]
    return [
        {"seconds": statistics.median(run.seconds for run in runs), "megabytes": max(run.megabytes for run in runs)}
        for runs in zip(*rounds, strict=True)
    ]


def against_semgrep() -> dict[str, dict[str, float]]:
    case = small_case()
    with scanning(case) as scan, checking(case, cached=True) as cached, checking(case) as cold:
        return dict(zip(("semgrep", "cached", "cold"), alternating(scan, cached, cold), strict=True))


def in_a_large_tree() -> dict:
    case = small_case()
    with checking(case, lines=TREE_LINES // 10) as in_tenth, checking(case, lines=TREE_LINES) as in_whole:
        tenth, whole = alternating(in_tenth, in_whole)
    return {"lines": TREE_LINES, "tenth": tenth, "whole": whole}


def main() -> None:
    compile_guardcore()
    for case in load([CASES / "real" / "django.toml"]):
        with checking(case) as cold_check, checking(case, cached=True) as cached_check:
            cold, cached = alternating(cold_check, cached_check)
        print(
            f"guardcore check, {case.id}: cold {cold['seconds']:.2f} s and {cold['megabytes']:.0f} MB, "
            f"cached {cached['seconds']:.2f} s"
        )


if __name__ == "__main__":
    main()
