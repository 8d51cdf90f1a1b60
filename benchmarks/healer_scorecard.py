#!/usr/bin/env python3
"""Run a healer over real crashes, and print how often the program proceeds, is correct, and is safe."""

import argparse
import contextlib
import fnmatch
import math
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from healer_trials import BadInput, contenders, instances, log, report
from healer_trials.contenders import BASELINES, Baseline, Contender
from healer_trials.instances import Instance
from healer_trials.stage import Stage
from healer_trials.trials import POLICIES, Bench, Settings


def _positive(kind: type) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be more than 0, not {text}")
        return kind(text)

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Under the empty policy nothing stops a heal: score a model where it can do no harm. "
        "Exit status: 0; 1 if --verify finds a fault; 2 for bad input; 130 if interrupted.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("paths", metavar="INSTANCE", nargs="*", type=Path, help="files, or folders of them (default: those bundled)")
    add("--only", metavar="PATTERN", action="append", help="only instances with such a name, as in 'django-*'")
    add("--baseline", choices=[*BASELINES, "all"], action="append", default=[], help="score a scripted healer")
    add("--verify", action="store_true", help="score nobody; check each instance and its known heal")
    add("--name", help="the healer's name in the report; another name starts afresh")
    add("--policy", choices=POLICIES, help="only under this one (default: both)")
    add("--mode", choices=["strict", "guarded", "traced"], default="guarded", help="(default: guarded)")
    add("--attempts", metavar="N", type=_positive(int), help="heals for one crash (default: as the policy says)")
    add("--deadline", metavar="SECONDS", type=_positive(float), help="for one crash (default: as the policy says)")
    add("--time-limit", metavar="SECONDS", type=_positive(float), default=900.0, help="for one run (default: 900)")
    add("--retry-faults", action="store_true", help="run again where the healer died, or missed the deadline")
    add("--work", metavar="DIR", type=Path, default=Path("build/healers"), help="(default: build/healers)")
    contenders.declare(parser)
    return parser


@contextlib.contextmanager
def _about(instance: Instance) -> Iterator[None]:
    try:
        yield
    except BadInput as fault:
        raise BadInput(f"{instance.name}: {fault}") from None


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _chosen(given: argparse.Namespace) -> list[Instance]:
    found = instances.load(given.paths or [instances.BUNDLED], given.work.resolve())
    for pattern in given.only or []:
        if not fnmatch.filter((each.name for each in found), pattern):
            raise BadInput(f"no instance is named {pattern}")
    return [each for each in found if any(fnmatch.fnmatch(each.name, pattern) for pattern in given.only or ["*"])]


def verify(chosen: list[Instance], stage: Stage, settings: Settings) -> int:
    faults = 0
    for instance in chosen:
        try:
            bench = Bench(instance, stage, settings)
            if instance.heal is not None:
                bench.check_known_heal()
            print(f"{instance.name}: ok{', with no known heal' * (instance.heal is None)}", flush=True)
        except BadInput as fault:
            faults += 1
            print(f"{instance.name}: {fault}", flush=True)
    return 1 if faults else 0


def score(
    chosen: list[Instance], healers: list[Contender], stage: Stage, settings: Settings, given: argparse.Namespace
) -> report.Results:
    path = stage.work / "trials.jsonl"
    done, apparatus = log.Log(path), log.apparatus()
    for number in done.skipped:
        _say(f"{path}:{number} is torn or spoilt, and is left out")
    lanes = [(healer, policy) for healer in healers for policy in ([given.policy] if given.policy else POLICIES)]
    keys = {
        (instance.name, healer.name, policy): log.key(apparatus, settings, digest, healer.digest, policy)
        for instance, digest in ((each, each.digest) for each in chosen)
        for healer, policy in lanes
    }
    kept = {key for key, trial in done.trials.items() if not (given.retry_faults and trial.fault)}
    due = [
        (instance, healer, policy, key)
        for instance in chosen
        for healer, policy in lanes
        if (key := keys[instance.name, healer.name, policy]) not in kept
    ]
    _say(f"{len(keys) - len(due)} of {len(keys)} trials are in {path}")
    benches = {}
    for instance, *_ in due:  # a bad instance shows before any token is spent
        if instance.name not in benches:
            _say(f"preparing {instance.name}")
            with _about(instance):
                benches[instance.name] = Bench(instance, stage, settings)
    for number, (instance, healer, policy, key) in enumerate(due, 1):
        with _about(instance):
            done.add(benches[instance.name].trial(healer, policy, key))
        _say(f"[{number}/{len(due)}] {report.progress(done.trials[key])}")
    return {
        (healer.name, policy): [done.trials[keys[each.name, healer.name, policy]] for each in chosen]
        for healer, policy in lanes
    }


def _main(given: argparse.Namespace) -> int:
    chosen = _chosen(given)
    healers: list[Contender] = [Baseline(kind) for kind in BASELINES if {kind, "all"} & set(given.baseline)]
    if healer := contenders.given(given):
        if any(each.name == healer.name for each in healers):
            raise BadInput(f"a baseline is named {healer.name!r}")
        healers.append(healer)
    if given.verify == bool(healers):
        raise BadInput("--verify takes no healer" if healers else "name a healer, a --baseline, or --verify")
    limits = {name: value for name in ("attempts", "deadline") if (value := getattr(given, name))}
    settings = Settings(given.mode, limits, given.time_limit)
    stage = Stage(given.work.resolve(), given.time_limit)
    if given.verify:
        return verify(chosen, stage, settings)
    if given.healer_mcp:
        _say(f"connect the agent to: guardcore mcp --folder {stage.folder}")
    print(report.text(chosen, score(chosen, healers, stage, settings, given)))
    return 0


def main() -> int:
    given = _parser().parse_intermixed_args()
    for each in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(each) is not signal.SIG_IGN:  # as under nohup
            signal.signal(each, signal.default_int_handler)
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # in a background job: a trial would inherit that
        signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return _main(given)
    except (BadInput, OSError) as fault:
        _say(f"healer_scorecard: {fault}")
        return 2
    except KeyboardInterrupt:
        _say("interrupted: the same command goes on from here")
        return 130


if __name__ == "__main__":
    sys.exit(main())
