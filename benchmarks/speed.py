#!/usr/bin/env python3
"""Time the guard: repeated checks in one process, and cold runs of the command. Needs a POSIX system.

With `semgrep` on the PATH, the cold runs are compared with Semgrep's on the same small case.
"""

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


def repeated(case: Case) -> float:
    """The median of three checks after a first one, in milliseconds."""
    with crashed(case) as (stage, traceback):
        text, times = traceback.read_text("utf-8"), []
        for _ in range(4):
            start = time.perf_counter()
            guard.check(case.heal, stage.sinks, at=f"{stage.site}:{stage.line}", traceback=text, roots=stage.roots)
            times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def cold(command: list[object], folder: Path, statuses: tuple[int, ...]) -> tuple[float, float]:
    """The median seconds and the peak megabytes of new processes."""
    seconds, peak = [], 0.0
    for _ in range(REPEATS):
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds.append(time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10)))
        if process.returncode not in statuses:
            sys.exit(f"{command[0]} exited with {process.returncode}")
    return statistics.median(seconds), peak


def cold_check(case: Case) -> tuple[float, float]:
    with crashed(case) as (stage, traceback):
        command = [sys.executable, "-P", "-m", "guardcore", "check", stage.heal, "--traceback", traceback]
        return cold([*command, *stage.guard_options()], stage.app, (0, 1, 3))


def cold_semgrep(case: Case) -> float | None:
    if not shutil.which("semgrep"):
        return None
    with staged(case, case.heal) as stage:
        (stage.folder / "rules.json").write_text(json.dumps({"rules": [RULE]}), "utf-8")
        options = ["--quiet", "--metrics=off", "--disable-version-check", "--oss-only", "--no-git-ignore", "--jobs=1"]
        return cold(["semgrep", "scan", *options, "--config", "rules.json", "app"], stage.folder, (0,))[0]


def main() -> None:
    controlled = load([CASES / "controlled"])
    small = next(case for case in controlled if case.id == SMALL)
    # The cold runs come first: a child starts out with the peak memory of its parent.
    semgrep = cold_semgrep(small)
    print(f"Semgrep, cold, {SMALL}: " + (f"{semgrep:.2f} s" if semgrep else "not installed"))
    for case in (small, *load([CASES / "real" / "django.toml"])):
        seconds, megabytes = cold_check(case)
        share = f", {seconds / semgrep:.2f} of Semgrep's time" if semgrep else ""
        print(f"guardcore check, cold, {case.id}: {seconds:.2f} s, {megabytes:.0f} MB{share}")
    times = [repeated(case) for case in controlled]
    percentiles = statistics.quantiles(times, n=100)
    print(
        f"guard.check, repeated, {len(times)} controlled cases: median {statistics.median(times):.1f} ms, "
        f"99th percentile {percentiles[98]:.1f} ms, slowest {max(times):.0f} ms"
    )


if __name__ == "__main__":
    main()
