#!/usr/bin/env python3
"""What `guardcore run` costs, as ratios to the plain run. Installs Django into a temporary folder on first use.

Run as a script, it prints the figures that scorecard.py leaves out.
"""

import itertools
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measuring import GUARDCORE, WrongRun, compile_guardcore, measure
from score import install

PAIRS = 9
MANY_ROUNDS, FEW_ROUNDS = 5_000_000, 2_000
GUARD = [GUARDCORE, "run", "--heal", "heal.txt"]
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


def compare(plain: Callable[[], float], guarded: Callable[[], float]) -> dict[str, float]:
    """Runs alternate, because the machine's speed drifts."""
    pairs = [(plain(), guarded()) for _ in range(1 + PAIRS)][1:]
    return {
        "ratio": statistics.median(second / first for first, second in pairs),
        "seconds": statistics.median(second for _, second in pairs),
    }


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


def work(mode: str, *, crashes: bool = True, state: str = "idle", rounds: int = MANY_ROUNDS) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "work.py").write_text(WORK)
        (folder / "heal.txt").write_text("title = 'healed'")

        def timed(command: list[object], crashes: bool) -> float:
            run = measure([*command, "work.py", "crash" if crashes else "plain", rounds, state], folder)
            seconds, _, title = run.stdout.strip().partition(" ")
            if title != ("" if state == "dead" else "healed" if crashes else "nightly"):
                raise WrongRun(f"the work printed {run.stdout!r}")
            return float(seconds)

        return compare(lambda: timed([sys.executable], False), lambda: timed([*GUARD, "--mode", mode], crashes))


def monitored() -> dict[str, float | None]:
    """Before Python 3.12 the monitor does not sleep."""
    awake = work("traced", state="awake", rounds=FEW_ROUNDS)
    return {
        "asleep": work("traced")["ratio"] if sys.version_info >= (3, 12) else None,
        "awake": awake["ratio"],
        "microseconds": 1e6 * awake["seconds"] / instructions(FEW_ROUNDS),
    }


def django_start(*, under_roots: bool) -> dict[str, float]:
    packages = str(install(["django==5.2"]))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "site_start.py").write_text(DJANGO)
        (folder / "heal.txt").write_text("pass")

        def timed(command: list[object]) -> float:
            return measure([*command, "site_start.py"], folder, {"PYTHONPATH": packages}).seconds

        roots = ["--root", ".", "--root", packages] * under_roots
        return compare(lambda: timed([sys.executable]), lambda: timed([*GUARD, *roots]))


def main() -> None:
    def show(label: str, figures: dict[str, float]) -> None:
        print(f"{label:40} {figures['ratio']:6.2f}   ({figures['seconds']:.3f} s)")

    compile_guardcore()
    show("armed, no crash", work("guarded", crashes=False))
    show("after a proved heal", work("strict"))
    show("traced, off", work("traced", state="dead"))
    show("warm start that imports Django", django_start(under_roots=False))
    show("the same, with Django under the roots", django_start(under_roots=True))


if __name__ == "__main__":
    main()
