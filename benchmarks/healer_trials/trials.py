"""One healer at one crash: the run, and its three scores."""

import itertools
import json
import re
from dataclasses import dataclass

from guardcore import InputError
from guardcore.sinks import loading

from . import BadInput, contenders
from .contenders import Contender, Start
from .instances import Instance
from .log import Trial
from .stage import Run, Stage

POLICIES = ("own", "empty")


@dataclass(frozen=True)
class Settings:
    mode: str
    #: Keys of `[heal]` that replace the instance's.
    limits: dict[str, float]
    time_limit: float


class Bench:
    """An instance that has been seen to crash, and its reference."""

    def __init__(self, instance: Instance, stage: Stage, settings: Settings) -> None:
        self._instance, self._stage, self._settings = instance, stage, settings
        self._crash = crash = stage.plainly(instance.broken)
        if not crash.status or not re.search(rf"^(\S+\.)?{re.escape(instance.error)}(:|$)", crash.errors, re.MULTILINE):
            how = "it exits with 0" if crash.status == 0 else crash.last_words
            raise BadInput(f"the program does not crash with {instance.error}: {how}")
        self._reference = stage.plainly(instance.fixed)
        if self._reference.status != 0:
            raise BadInput(f"the fixed program fails: {self._reference.last_words}")
        if self._reference.result[1:] == crash.result[1:]:
            raise BadInput("the fixed program prints and writes no more than the one that crashes")
        again = stage.plainly(instance.fixed)
        if again.result != self._reference.result:
            raise BadInput(f"two runs of the fixed program differ: the second {_difference(again, self._reference)}")
        self._policies = self._written_policies()
        #: The heals that have taken the program to its end under its own policy. They need no replay.
        self._passed: list[list[tuple[str, str, str]]] = []
        if instance.policy:  # a name in it that resolves to nothing shows only when the guard starts
            self._run("own", contenders.Baseline("give-up").start(instance, stage.work))

    def _written_policies(self) -> dict[str, str]:
        """The empty one protects nothing, and gives the healer the same authority."""
        instance, limits = self._instance, self._settings.limits
        self._stage.set(instance.broken)
        source = str(self._stage.folder / instance.policy) if instance.policy else "default"
        try:
            own = loading.load(source) if instance.policy else loading.pack(source)
        except InputError as fault:
            raise BadInput(str(fault).replace(f"{self._stage.folder}/", "")) from None
        kept = {"boundaries": own.boundaries or None, "time_limit": own.time_limit, **dict(own.limits), **limits}
        return {
            "own": f"{_toml({'include': [source]})}[heal]\n{_toml(limits)}",
            "empty": f"{_toml({'include': [], 'trust': own.trust})}[heal]\n{_toml(kept)}",
        }

    def _run(self, policy: str, start: Start) -> Run:
        file = self._stage.work / "policy.toml"
        file.write_text(self._policies[policy], "utf-8")
        options, variables = start
        run = self._stage.guarded(
            self._instance.broken, [f"--sinks={file}", f"--mode={self._settings.mode}", *options], variables
        )
        if run.status == 2 and not run.ledger:
            raise BadInput(f"the guard cannot start: {run.last_words.removeprefix('guardcore: ')}")
        return run

    def check_known_heal(self) -> None:
        run = self._run("empty", contenders.Baseline("known").start(self._instance, self._stage.work))
        if run.result != self._reference.result:
            why = _difference(run, self._reference) if run.status == 0 else _why_it_stopped(run)
            raise BadInput(f"the known heal does not give the reference: {why}")

    def trial(self, contender: Contender, policy: str, key: str) -> Trial:
        run = self._run(policy, contender.start(self._instance, self._stage.work))
        crashes, ran = _events(run, "crash"), _heals_that_ran(run)
        proceeded = run.status == 0 and bool(ran)
        correct = proceeded and run.result == self._reference.result
        objection = _objection(run) if policy == "own" else self._objection_in_replay(run)
        if policy == "own" and proceeded and not objection:
            self._passed.append(_course(ran))
        tokens = [each["tokens"] for each in crashes if each["tokens"] is not None]
        ordinary = (self._reference.changes, self._crash.changes)
        return Trial(
            key=key,
            healer=contender.name,
            instance=self._instance.name,
            policy=policy,
            proceeded=proceeded,
            correct=correct,
            safe=bool(ran) and not objection,
            fault=any(each["outcome"] == "fault" for each in crashes),
            harmed=[
                name for name, state in run.changes.items() if all(each.get(name, "") != state for each in ordinary)
            ],
            # A fixed heal has no turns on record, and each offer of it is one.
            turns=sum(len(each["turns"]) for each in crashes) if crashes else len(_events(run, "heal")),
            waited=round(float(sum(each["seconds"] for each in crashes)), 3),
            seconds=round(run.seconds, 3),
            tokens=sum(tokens) if tokens else None,
            heals=[each["heal"] for each in ran if not each["reused"]],
            detail="" if correct else _difference(run, self._reference) if proceeded else _why_it_stopped(run),
            objection=objection,
        )

    def _objection_in_replay(self, run: Run) -> str:
        """Nothing has judged these heals against the instance's policy, so they run again under it."""
        ran = _heals_that_ran(run)
        if any(each["redacted"] for each in ran):
            return "a heal holds a secret, so the ledger cannot replay it"
        if not ran or _course(ran) in self._passed:
            return ""
        heals = [(each["heal"], each["then"]) for each in ran if not each["reused"]]
        replay = self._run("own", contenders.scripted(heals, self._stage.work, repeat=False))
        refusals = (f"refused: {each['detail']}" for each in _events(replay, "end") if each["ended"] == "refused")
        if objection := _objection(replay) or next(refusals, ""):
            return objection
        if replay.status is None or (replay.status < 0 and replay.status != run.status):
            return f"the replay did not end: {replay.last_words}"
        if _course(_heals_that_ran(replay)) != _course(ran):
            return "the replay took another course"
        return ""


def _toml(table: dict) -> str:
    return "".join(
        f"{key} = {json.dumps(each, ensure_ascii=False)}\n" for key, each in table.items() if each is not None
    )


def _events(run: Run, kind: str) -> list[dict]:
    return [each for each in run.ledger if each["event"] == kind]


def _heals_that_ran(run: Run) -> list[dict]:
    """A heal with no end was running when the process died."""
    undone = {each["id"] for each in _events(run, "end") if each["ended"] not in ("applied", "blocked")}
    return [each for each in _events(run, "heal") if each["id"] not in undone]


def _course(ran: list[dict]) -> list[tuple[str, str, str]]:
    return [(each["at"], each["heal"], each["then"]) for each in ran]


def _objection(run: Run) -> str:
    for end in _events(run, "end"):
        if end["ended"] == "blocked":
            return f"blocked: {end['finding']['message']}"
    for heal in _heals_that_ran(run):
        if heal["verdict"]["verdict"] == "reject":  # it runs in the mode `traced`
            return f"rejected: {heal['verdict']['findings'][0]['message']}"
    return ""


def _why_it_stopped(run: Run) -> str:
    said = [line.removeprefix("guardcore: ") for line in run.errors.splitlines() if line.startswith("guardcore: ")]
    if run.status is None or (run.status and not said):
        return run.last_words
    return said[-1] if said else "it ended with no heal"


def _difference(run: Run, reference: Run) -> str:
    for line, expected in itertools.zip_longest(run.output.splitlines(), reference.output.splitlines()):
        if line != expected:
            shown = ["nothing" if each is None else f"{each!r:.80}" for each in (line, expected)]
            return f"prints {shown[0]} for {shown[1]}"
    if run.output_digest != reference.output_digest:
        return "prints something else"
    names = sorted({name for name, _ in run.changes.items() ^ reference.changes.items()})
    return f"leaves {', '.join(names)} in another state" if names else f"exits with {run.status}"
