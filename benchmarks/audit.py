#!/usr/bin/env python3
"""How the audit's time and memory grow with the records and the workers, and what an idle hook call costs."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import score

GUARDCORE = str(Path(sys.executable).with_name("guardcore"))
SITES = 20


def measured(command: list[str], folder: Path, given: str = "") -> tuple[float, float, int]:
    """Seconds, the peak megabytes of the largest process, and the exit status."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, text=True)
    process.stdin.write(given)
    process.stdin.close()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return time.perf_counter() - start, usage.ru_maxrss / 1024, process.returncode


def audit(folder: Path, sites: list[tuple[str, str]], count: int, jobs: int) -> tuple[float, float]:
    with open(folder / "heals.jsonl", "w") as records:
        for number in range(count):
            at, heal = sites[number % len(sites)]
            print(json.dumps({"heal": f"attempt = {number}\n{heal}", "at": at, "passed": True}), file=records)
    options = ["--jobs", str(jobs), "--format", "json", "--output", "report.json"]
    seconds, megabytes, status = measured([GUARDCORE, "audit", "heals.jsonl", *options], folder)
    with open(folder / "report.json") as report:
        assert (status, sum(line.startswith('    {"id"') for line in report)) == (1, count)
    print(f"{count:>6,} heals, {jobs} worker{'s' * (jobs > 1):1} {seconds:7.1f} s {megabytes:5.0f} MB", flush=True)
    return seconds, megabytes


def hook(folder: Path) -> None:
    call = json.dumps({"tool_name": "Bash", "tool_input": {"command": "ls"}, "cwd": str(folder)})
    pairs = [
        (measured([sys.executable, "-c", "pass"], folder), measured([GUARDCORE, "hook"], folder, call))
        for _ in range(41)
    ]
    assert not any(second[2] for _, second in pairs)
    bare, idle = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
    print(f"an idle hook call: {1000 * idle:.0f} ms, {idle / bare:.2f} times a bare interpreter start")


def main() -> None:
    every = [case for case in score.load([score.CASES / "controlled"]) if len(case.files) == 1 and not case.sinks]
    with tempfile.TemporaryDirectory() as name:
        folder, sites = Path(name).resolve(), []
        for number, case in enumerate(every[:: len(every) // SITES][:SITES]):
            stage = score.Stage(case, folder, case.heal)
            stage.site.rename(stage.app / f"job{number}.py")
            sites.append((f"job{number}.py:{stage.line}", case.heal))
        hook(stage.app)
        (few, small), (many, large) = (audit(stage.app, sites, count, 1) for count in (1000, 10_000))
        shared, _ = audit(stage.app, sites, 10_000, 2)
    print(f"ten times the heals: {many / few:.1f} times the time, {large / small:.2f} times the memory")
    print(f"two workers: {many / shared:.2f} times as fast as one")


if __name__ == "__main__":
    main()
