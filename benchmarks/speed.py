#!/usr/bin/env python3
"""Time the guard: repeated checks in one process, and cold runs of the command. Needs a POSIX system.

With `semgrep` on the PATH, the cold runs are compared with Semgrep's on the same small case.
"""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from score import CASES, Case, Stage, load, staged

from guardcore import guard

SMALL = "locals/augmented-command"
REPEATS = 5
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


@contextmanager
def crashed(case: Case) -> Iterator[tuple[Stage, Path]]:
    with staged(case, case.heal) as stage:
        traceback = stage.folder / "traceback.txt"
        traceback.write_text(stage.execute(sys.executable, "main.py").stderr, "utf-8")
        yield stage, traceback


def repeated(case: Case) -> tuple[float, float]:
    """In milliseconds, after a first check: the median of three more of the same heal, and of three of other heals."""
    with crashed(case) as (stage, traceback):
        text, times = traceback.read_text("utf-8"), []
        for heal in [case.heal] * 4 + [f"{case.heal}\n# {number}" for number in range(3)]:
            start = time.perf_counter()
            guard.check(heal, stage.sinks, at=f"{stage.site}:{stage.line}", traceback=text, roots=stage.roots)
            times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:4]), statistics.median(times[4:])


def cold(
    command: list[object], folder: Path, statuses: tuple[int, ...], *, cached: bool = False
) -> tuple[float, float]:
    """The median seconds and the peak megabytes of new processes, which share a cache only if `cached`."""
    seconds, peak = [], 0.0
    for number in range(REPEATS + cached):
        environment = os.environ | {"XDG_CACHE_HOME": str(folder.parent / f"cache-{0 if cached else number}")}
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds.append(time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10)))
        if process.returncode not in statuses:
            sys.exit(f"{command[0]} exited with {process.returncode}")
    return statistics.median(seconds[cached:]), peak


def cold_check(case: Case, *, cached: bool = False, lines: int = 0) -> tuple[float, float]:
    """`lines` is the size of the tree around the case: copies of this package's own source."""
    with crashed(case) as (stage, traceback):
        sources = itertools.cycle(sorted(Path(guard.__file__).parent.glob("**/*.py")))
        for number in itertools.count():
            if lines <= 0:
                break
            text = next(sources).read_text("utf-8")
            (stage.app / f"part{number // 50}").mkdir(exist_ok=True)
            (stage.app / f"part{number // 50}" / f"module{number}.py").write_text(text, "utf-8")
            lines -= text.count("\n")
        command = [sys.executable, "-P", "-m", "guardcore", "check", stage.heal, "--traceback", traceback]
        return cold([*command, *stage.guard_options()], stage.app, (0, 1, 3), cached=cached)


def cold_semgrep(case: Case) -> float | None:
    if not shutil.which("semgrep"):
        return None
    with staged(case, case.heal) as stage:
        (stage.folder / "rules.json").write_text(json.dumps({"rules": [RULE]}), "utf-8")
        options = ["--quiet", "--metrics=off", "--disable-version-check", "--oss-only", "--no-git-ignore", "--jobs=1"]
        return cold(["semgrep", "scan", *options, "--config", "../rules.json", "."], stage.app, (0,))[0]


def main() -> None:
    controlled = load([CASES / "controlled"])
    small = next(case for case in controlled if case.id == SMALL)
    # The cold runs come first: a child starts out with the peak memory of its parent.
    semgrep = cold_semgrep(small)
    print(f"Semgrep, cold, {SMALL}: " + (f"{semgrep:.2f} s" if semgrep else "not installed"))
    for case in (small, *load([CASES / "real" / "django.toml"])):
        for name, cached in (("cold", False), ("cached", True)):
            seconds, megabytes = cold_check(case, cached=cached)
            share = f", {seconds / semgrep:.2f} of Semgrep's time" if semgrep else ""
            memory = "" if cached else f", {megabytes:.0f} MB"
            print(f"guardcore check, {name}, {case.id}: {seconds:.2f} s{memory}{share}")
    (tenth, _), (whole, megabytes) = (cold_check(small, lines=lines) for lines in (40_000, 400_000))
    print(
        f"cold, in a tree of 400,000 lines: {whole / tenth:.2f} times as long as in a tenth of it, {megabytes:.0f} MB"
    )
    for name, times in zip(("the same", "another"), zip(*map(repeated, controlled), strict=True), strict=True):
        print(
            f"guard.check of {name} heal, {len(times)} controlled cases: median {statistics.median(times):.1f} ms, "
            f"99th percentile {statistics.quantiles(times, n=100)[98]:.1f} ms"
        )


if __name__ == "__main__":
    main()
