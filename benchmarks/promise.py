#!/usr/bin/env python3
"""Test the promise on generated programs, in both engines. See tests/promise/oracle.py for what counts as influence.

Program number N of seed S is always the same, so runs with different seeds add up. With `--log`, finished batches are
kept in that file: a run goes on where it stopped, and the report covers all the seeds in the file.
"""

import argparse
import contextlib
import functools
import json
import multiprocessing
import multiprocessing.connection
import random
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from promise import (  # noqa: E402
    borders,
    chains,
    discovery,
    ducks,
    errors,
    failing,
    getters,
    halves,
    heirs,
    idioms,
    later,
    methods,
    pairs,
    partners,
    refusals,
    showing,
    shrinking,
    sparse,
    trials,
    variations,
)

BATCH = 25
#: In seconds. After that the process ends.
LONGEST_TRIAL = 60
FORKING = multiprocessing.get_context("fork")
DIED, UNUSABLE = "the search's process died", "passed over: they hang or crash the interpreter without the guard"
LISTS = {
    "each": "try each template and idiom alone, and draw none",
    "library": "the same for idioms found by trying the library",
    "heirs": "the same for the overrides that the library is found to call",
    "ducks": "the same for the methods that it is found to call on a plain object",
    "showing": "the same for the results in which an argument is found to show",
    "pairs": "the same for each idiom in each position",
    "halves": "the same for each idiom cut in two",
    "failing": "the same for each idiom inside a `try`, with a value that may make it fail",
    "refusals": "the same for the arguments that the library is found to refuse",
    "getters": "the same for each kind of getter, way to read it, and way for healed state to decide that",
    "borders": "the same for each idiom as the heal, as the failed statement, and inside a sink or a sanitizer",
}
SEARCHES = {"library": discovery, "heirs": heirs, "ducks": ducks, "showing": showing}
FAILS = "passed over: they fail before the crash"


@functools.cache
def shortest_programs(kind):
    if kind in SEARCHES:
        return list(idioms.each_of(SEARCHES[kind].discover()))
    if kind == "pairs":
        return list(pairs.each_pair())
    if kind == "halves":
        return list(halves.each_half())
    if kind == "getters":
        return getters.each_combination()
    if kind == "borders":
        return borders.each_border()
    if kind == "refusals":
        return refusals.each_refusal()
    if kind == "failing":
        return failing.each_idiom()
    families = (chains, sparse, methods, later, partners, errors, failing, getters, variations)
    templates = (each for family in families for each in family.each_template())
    return [*templates, *idioms.each_idiom()]


def trial_number(bench, options, number, engines=trials.ENGINES):
    signal.alarm(LONGEST_TRIAL if engines else LONGEST_TRIAL // 6)
    if options.each:
        program = shortest_programs(options.each)[number]
        if options.around:
            program = variations.varied(random.Random(f"{options.seed}/{number}"), program, options.around)
        demands = bench.oracle.demands(program).get("s1")
        return bench.judge(program, "s1", demands, engines=engines) if demands else trials.Trial(program, [FAILS])
    return bench.trial(random.Random(f"{options.seed}/{number}"), engines, options.families)


def shown(options, number):
    """The options that print the program."""
    chosen = f"--{options.each}" if options.each else f"--seed {options.seed}"
    chosen += f" --around {' '.join(options.around)}" if options.around else ""
    return f"{chosen} --show {number}"


@contextlib.contextmanager
def open_bench(options):
    with tempfile.TemporaryDirectory() as folder, trials.Bench(folder, in_place=True, seconds=options.seconds) as bench:
        yield bench


def work(options, batches, passed_over, at, results):
    with open_bench(options) as bench:
        for numbers in batches:
            counts, faults = Counter(), []
            for number in numbers:
                at.value = number
                if number in passed_over:
                    counts[passed_over[number]] += 1
                    faults += [f"{DIED}: {shown(options, number)}"] * (passed_over[number] == DIED)
                    continue
                trial = trial_number(bench, options, number, options.engines)
                counts.update([*trial.facts, *trial.program.constructs])
                faults += [f"{fault}: {shown(options, number)}" for fault in trial.faults]
                if trials.TOO_SLOW in trial.facts:
                    print(f"{trials.TOO_SLOW}: {shown(options, number)}", file=sys.stderr, flush=True)
                if trial.faults:
                    print(number, trial, file=sys.stderr, flush=True)
            batch = [options.seed, numbers.start, numbers.stop]
            results.send({"batch": batch, "counts": counts, "seconds": dict(bench.seconds), "faults": faults})
            bench.seconds.clear()


def crashes_unguarded(options, number):
    """A few generated programs meet a bug of CPython's own, or wait for a thread that has failed."""

    def draw():
        with tempfile.TemporaryDirectory() as folder, trials.Bench(folder) as bench:
            trial_number(bench, options, number, engines=())

    process = FORKING.Process(target=draw)
    process.start()
    process.join()
    return process.exitcode < 0


def search(options, batches):
    """Gives a record for each batch. A worker that dies is followed by one that passes its program over."""
    workers, passed_over = {}, {}

    def start(own):
        (results, sending), at = FORKING.Pipe(duplex=False), FORKING.RawValue("q", own[0].start)
        workers[results] = (FORKING.Process(target=work, args=(options, own, passed_over, at, sending)), own, at)
        workers[results][0].start()
        sending.close()

    for first in range(min(options.jobs, len(batches))):
        start(batches[first :: options.jobs])
    while workers:
        for results in multiprocessing.connection.wait(workers):
            process, own, at = workers[results]
            try:
                yield results.recv()
                del own[0]
            except EOFError:
                process.join()
                del workers[results]
                if own:
                    passed_over[at.value] = UNUSABLE if crashes_unguarded(options, at.value) else DIED
                    start(own)


def report(records):
    counts, seconds = (
        functools.reduce(Counter.__add__, (Counter(each[key]) for each in records), Counter())
        for key in ("counts", "seconds")
    )
    print("programs with each construct")
    for table in sorted({name.partition("/")[0] for name in counts if "/" in name}):
        own = sorted(name for name in counts if name.startswith(f"{table}/"))
        print(f"  {table}: " + ", ".join(f"{name.partition('/')[2]} {counts[name]}" for name in own))
    print()
    for name in [*sorted(name for name in counts if "/" not in name and name not in trials.FAULTS), *trials.FAULTS]:
        print(f"{counts[name]:8} {name}")
    each = ", ".join(f"{name} {1000 * spent / counts['programs']:.0f} ms" for name, spent in seconds.items())
    print(f"\nCPU for each program: {each}")
    faults = [fault for record in records for fault in record["faults"]]
    print(*faults, sep="\n")
    return 1 if faults else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--engines", nargs="+", choices=trials.ENGINES, default=trials.ENGINES)
    parser.add_argument("--families", nargs="+", choices=trials.FAMILIES, default=tuple(trials.FAMILIES))
    for kind, text in LISTS.items():
        parser.add_argument(f"--{kind}", action="store_const", dest="each", const=kind, help=text)
    parser.add_argument(
        "--around", nargs="+", choices=variations.AROUND, default=(), help="put a list's programs inside such code"
    )
    parser.add_argument(
        "--seconds", type=int, default=3, help="after which a run under the guard is given up, and counted"
    )
    parser.add_argument("--log", type=Path)
    parser.add_argument("--show", type=int, nargs="+", metavar="N", help="print these programs, minimised if faulty")
    options = parser.parse_args()
    del sys.argv[1:]  # a generated program may parse them
    if options.each:
        options.seed = " ".join([options.each, *options.around])
        options.programs = len(shortest_programs(options.each))
    if options.show:
        with open_bench(options) as bench:
            for number in options.show:
                trial = trial_number(bench, options, number)
                signal.alarm(0)
                print(number, shrinking.shrink(bench, trial) if trial.faults else trial, flush=True)
        return 0

    log = options.log
    records = list(map(json.loads, log.read_text().splitlines())) if log and log.exists() else []
    done = {start: stop for seed, start, stop in (each["batch"] for each in records) if seed == options.seed}
    batches = []
    for start in range(0, options.programs, BATCH):
        stop = min(start + BATCH, options.programs)
        while start in done and start < stop:
            start = done[start]
        batches += [range(start, stop)] * (start < stop)
    for record in search(options, batches):
        records.append(record)
        if log:
            with log.open("a") as file:
                print(json.dumps(record), file=file)
    return report(records)


if __name__ == "__main__":
    sys.exit(main())
