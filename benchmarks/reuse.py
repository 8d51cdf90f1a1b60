#!/usr/bin/env python3
"""One site fails 10,000 times: the calls of the healer, the memory, and what each later heal costs."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from guardcore import guard
from guardcore._runtime import ledger

FAILURES = 10_000
HEAL = 'amount = float(text.replace(",", "."))'
JOB = """\
import resource, sys, time
def parse(text):
    amount = float(text)
    return amount
for number in range(1, int(sys.argv[1]) + 1):
    parse(f"{number},5")
    if number % 1000 == 0:
        print(time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def median_ms(action, times: int = 300) -> float:
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "job.py").write_text(JOB)
        (folder / "agent.sh").write_text(f"echo asked >> calls\necho '{HEAL}'\n")
        command = [sys.executable, "-m", "guardcore", "run", "--mode", "strict", "--healer-command", "sh agent.sh"]
        output = subprocess.check_output([*command, "job.py", str(FAILURES)], cwd=folder, text=True)
        (start, small), *_, (end, large) = (map(float, line.split()) for line in output.splitlines())
        with open(folder / ".guardcore/ledger.jsonl") as file:
            records = [json.loads(line) for line in file]
        assert sum(each.get("ended") == "applied" for each in records) == FAILURES
        crashed = subprocess.run([sys.executable, "job.py", "1"], cwd=folder, capture_output=True, text=True)
        heals = (f"{HEAL}  # {number}" for number in itertools.count())  # no verdict is there to be used again
        check = median_ms(lambda: guard.check(next(heals), traceback=crashed.stderr, roots=folder))
        record = median_ms(lambda: [ledger.append(name, each) for each in records[-2:]])
        calls = len((folder / "calls").read_text().split())
    each = 1000 * (end - start) / (FAILURES - 1000)
    print(f"{FAILURES:,} failures, {calls} call of the healer")
    print(f"peak memory: {small / 1024:.0f} MB after 1,000, {large / 1024:.0f} MB after {FAILURES:,}")
    print(f"a later heal: {each:.1f} ms; a warm check: {check:.1f} ms; its two ledger lines: {record:.1f} ms")
    print(f"ratio: {each / (check + record):.2f}")


if __name__ == "__main__":
    main()
