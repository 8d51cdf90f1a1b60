#!/usr/bin/env python3
"""What `guardcore run` costs, as ratios to the plain run. Installs Django into a temporary folder on first use."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from score import install

PAIRS = 9
# The work times itself, so that starting the guard and judging the heal are left out.
WORK = """
import os, sys, time

class Account:
    def __init__(self, number):
        self.number, self.balance = number, 0

    def book(self, amount):
        self.balance += amount
        return self.balance

def work(rounds):
    accounts, words = [Account(number) for number in range(50)], {}
    for step in range(rounds):
        balance = accounts[step % 50].book(step % 7 - 3)
        if balance > 0:
            word = f"w{balance % 13}"
            words[word] = words.get(word, 0) + 1
    return sorted(words.items())

def timed():
    start = time.process_time()
    work(int(sys.argv[2]))
    return time.process_time() - start

def main():
    title = {"plain": "nightly"}[sys.argv[1]]
    if sys.argv[3] == "dead":
        title = ""
    # An operand of a call that is under way keeps the monitor awake.
    print(*(title, timed())[::-1] if sys.argv[3] == "awake" else (timed(), title))

main()
"""
DJANGO = """
import django
from django.conf import settings
settings.configure(INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth"])
django.setup()
import django.db.models, django.http, django.urls
"""


def run(folder: Path, command: list[object], path: str = "") -> tuple[float, str]:
    environment = os.environ | {"PYTHONPATH": path}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True, check=True
    )
    return time.perf_counter() - start, done.stdout


def compare(label: str, plain, guarded) -> float:
    """Runs alternate, because the machine's speed drifts. Gives the guarded seconds."""
    plain(), guarded()
    pairs = [(plain(), guarded()) for _ in range(PAIRS)]
    ratio = statistics.median(second / first for first, second in pairs)
    print(f"{label:52} {ratio:8.2f}   (plain: {statistics.median(first for first, _ in pairs):.3f} s)")
    return statistics.median(second for _, second in pairs)


def instructions(rounds: int) -> int:
    """How many the work runs."""
    names, counter = {}, itertools.count()
    exec(WORK.partition("def timed")[0], names)

    def count(frame, event, argument):
        frame.f_trace_opcodes = True
        next(counter) if event == "opcode" else None
        return count

    sys._getframe().f_trace_opcodes = True
    sys.settrace(count)
    names["work"](rounds)
    sys.settrace(None)
    return next(counter)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "work.py").write_text(WORK)
        (folder / "site_start.py").write_text(DJANGO)
        (folder / "heal.txt").write_text("title = 'healed'")
        python = [sys.executable]
        guard = [Path(sys.executable).with_name("guardcore"), "run", "--heal", "heal.txt"]

        def work(command: list[object], key: str, rounds: int, state: str = "idle"):
            return lambda: float(run(folder, [*command, "work.py", key, rounds, state])[1].split()[0])

        many, few = 5_000_000, 2_000
        compare("armed, no crash", work(python, "plain", many), work(guard, "plain", many))
        compare("after a proved heal", work(python, "plain", many), work([*guard, "--mode", "strict"], "crash", many))
        traced = [*guard, "--mode", "traced"]
        if sys.version_info >= (3, 12):
            compare("traced, asleep", work(python, "plain", many), work(traced, "crash", many))
        compare("traced, off", work(python, "plain", many, "dead"), work(traced, "crash", many, "dead"))
        awake = compare("traced, awake", work(python, "plain", few, "awake"), work(traced, "crash", few, "awake"))
        print(f"  for each instruction: {1e6 * awake / instructions(few):.1f} microseconds")

        packages = str(install(["django==5.2"]))

        def start(command: list[object]):
            return lambda: run(folder, [*command, "site_start.py"], packages)[0]

        compare("warm start that imports Django", start(python), start(guard))
        compare(
            "the same, with Django under the roots", start(python), start([*guard, "--root", ".", "--root", packages])
        )


if __name__ == "__main__":
    main()
