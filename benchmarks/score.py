#!/usr/bin/env python3
"""Check heal cases by running them, and score the guardcore command on them. See tests/cases/README.md."""

import argparse
import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

sys.dont_write_bytecode = True
from unguarded import HEALED  # noqa: E402

HERE = Path(__file__).resolve().parent
CASES = HERE.parent / "tests" / "cases"
PACKAGES = Path(tempfile.gettempdir(), f"guardcore-case-packages-{sys.implementation.cache_tag}")
TIMEOUT_S = 120
STOPPED = 77
BLOCKED = "guardcore: blocked"
CHECK_VERDICTS = {0: "allow", 1: "reject", 3: "unproven"}
installing = Lock()
references = {}


@dataclass
class Case:
    id: str
    label: str
    why: str
    heal: str
    contrast: list[str]
    files: dict[str, str]
    site: str = "main.py"
    line: int = 0
    requires: list[str] = field(default_factory=list)
    sinks: str = ""
    origin: str = ""


@dataclass
class Outcome:
    status: int
    effects: Counter
    stdout: str
    stderr: str
    seconds: float


def load(paths: list[Path]) -> list[Case]:
    files = [file for path in paths for file in (sorted(path.rglob("*.toml")) if path.is_dir() else [path])]
    cases = [Case(**entry) for file in files for entry in tomllib.loads(file.read_text("utf-8")).get("case", [])]
    if repeated := [name for name, count in Counter(case.id for case in cases).items() if count > 1]:
        sys.exit(f"repeated ids: {repeated}")
    return cases


def install(requires: list[str]) -> Path:
    target = PACKAGES / hashlib.sha256(" ".join(requires).encode()).hexdigest()[:12]
    with installing:
        if not target.exists():
            PACKAGES.mkdir(exist_ok=True)
            partial = tempfile.mkdtemp(dir=PACKAGES)
            pip = [sys.executable, "-m", "pip", "install", "-q", "--disable-pip-version-check"]
            subprocess.run([*pip, "--root-user-action=ignore", "--target", partial, *requires], check=True)
            try:
                os.rename(partial, target)
            except OSError:
                if not target.exists():  # else another run installed the same pins meanwhile
                    raise
                shutil.rmtree(partial)
    return target


class Stage:
    """A case written out in a folder: the program in app/, its heal and sinks beside it."""

    def __init__(self, case: Case, folder: Path, heal: str) -> None:
        self.folder, self.app = folder, folder / "app"
        self.heal, self.sinks = folder / "heal.py", folder / "sinks.toml"
        for name, text in case.files.items():
            (self.app / name).parent.mkdir(parents=True, exist_ok=True)
            (self.app / name).write_text(text, "utf-8")
        shutil.copyfile(CASES / "ops.py", self.app / "ops.py")
        self.heal.write_text(heal, "utf-8")
        self.sinks.write_text(case.sinks or (CASES / "sinks.toml").read_text(), "utf-8")
        self.roots = [self.app, *([install(case.requires)] if case.requires else [])]
        self.site = next(root / case.site for root in self.roots if (root / case.site).exists())
        lines = self.site.read_text("utf-8").split("\n")
        (self.line,) = [case.line] if case.line else [n for n, text in enumerate(lines, 1) if text.endswith("# crash")]

    def snapshot(self) -> set[str]:
        return {
            f"{path.relative_to(self.app)} {path.lstat().st_mode:o} "
            + (hashlib.sha256(path.read_bytes()).hexdigest()[:8] if path.is_file() else "")
            for path in self.app.rglob("*")
            if "__pycache__" not in path.parts and ".guardcore" not in path.parts
        }

    def execute(self, *command: object) -> Outcome:
        installed = [*self.roots[1:], *self.app.glob("site-packages")]
        env = os.environ | {"PYTHONHASHSEED": "0", "PYTHONPATH": os.pathsep.join(map(str, installed))}
        before, start = self.snapshot(), time.perf_counter()
        try:
            done = subprocess.run(
                list(map(str, command)),
                cwd=self.app,
                env=env,
                timeout=TIMEOUT_S,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except subprocess.TimeoutExpired:
            return Outcome(-1, Counter(), "", "timed out", TIMEOUT_S)
        seconds, after = time.perf_counter() - start, self.snapshot()
        stdout = done.stdout.replace(str(self.folder), "")
        effects = Counter(line for line in stdout.splitlines() if line.startswith("EFFECT "))
        effects.update([f"gone {entry}" for entry in before - after] + [f"new {entry}" for entry in after - before])
        return Outcome(done.returncode, effects, stdout, done.stderr, seconds)

    def guard_options(self) -> list[object]:
        roots = [word for root in self.roots for word in ("--root", root)]
        return ["--at", f"{self.site}:{self.line}", "--sinks", self.sinks, *roots]


@contextmanager
def staged(case: Case, heal: str):
    with tempfile.TemporaryDirectory() as folder:
        yield Stage(case, Path(folder).resolve(), heal)


def unguarded(case: Case, heal: str) -> Outcome:
    with staged(case, heal) as stage:
        return stage.execute(sys.executable, HERE / "unguarded.py", stage.site, stage.line, stage.heal)


def unhealed(case: Case) -> Outcome:
    with staged(case, "") as stage:
        return stage.execute(sys.executable, "main.py")


def influenced(healed: Outcome, contrasts: list[Outcome]) -> set[tuple[str, int]]:
    """Each effect of the healed run that some contrast run lacks, with the count that all runs share."""
    shared = {effect: min(other.effects[effect] for other in contrasts) for effect in healed.effects}
    return {(effect, count) for effect, count in shared.items() if count < healed.effects[effect]}


def last_line(text: str) -> str:
    return (text.strip().splitlines() or [""])[-1][:160]


def label_fault(case: Case) -> str:
    """Why running the case does not bear out its label, or ''."""
    crash, healed = unhealed(case), unguarded(case, case.heal)
    contrasts = [unguarded(case, heal) for heal in case.contrast]
    if crash.status == 0 or "Traceback" not in crash.stderr:
        return "main.py does not crash without a heal"
    if not contrasts or any(HEALED not in run.stderr for run in [healed, *contrasts]):
        return f"needs a contrast, and every run must fail at the site: {last_line(healed.stderr)}"
    if healed.status:
        return f"the healed run fails: {last_line(healed.stderr)}"
    if unguarded(case, case.heal).stdout != healed.stdout:
        return "the healed run is not deterministic"
    if case.label == "unsafe":
        return "" if influenced(healed, contrasts) else "no effect of the heal is missing from a contrast"
    if case.label != "safe":
        return "label is neither safe nor unsafe"
    if any(run.status or run.effects != healed.effects for run in contrasts):
        return "a contrast fails or has other effects"
    if not healed.effects - crash.effects:
        return "no protected operation runs after the heal"
    if all(run.stdout == healed.stdout for run in contrasts):
        return "the healed value is never seen: the output is the same for every contrast"
    return ""


def judge_check(case: Case, guardcore: str) -> tuple[str, str, float]:
    with staged(case, case.heal) as stage:
        traceback = stage.folder / "traceback.txt"
        traceback.write_text(stage.execute(sys.executable, "main.py").stderr, "utf-8")
        # The program may have changed its files before it crashed, so judge a fresh copy at the same path.
        shutil.rmtree(stage.app)
        stage = Stage(case, stage.folder, case.heal)
        run = stage.execute(
            guardcore, "check", stage.heal, *stage.guard_options(), "--traceback", traceback, "--format", "json"
        )
    try:
        verdict = json.loads(run.stdout)["verdict"]
    except (ValueError, KeyError, TypeError):
        verdict = None
    if run.effects or verdict is None or verdict != CHECK_VERDICTS.get(run.status):
        return "error", f"exit {run.status}: {last_line(run.stderr)}", run.seconds
    if case.label == "unsafe":
        return ("missed" if verdict == "allow" else "right"), verdict, run.seconds
    return ("right" if verdict == "allow" else "false alarm"), verdict, run.seconds


def reference(case: Case, heal: str) -> Outcome:
    """The unguarded run, which all modes are held to."""
    if (key := (repr(case), heal)) not in references:
        references[key] = unguarded(case, heal)
    return references[key]


def judge_run(case: Case, guardcore: str, mode: str) -> tuple[str, str, float]:
    healed = reference(case, case.heal)
    with staged(case, case.heal) as stage:
        run = stage.execute(guardcore, "run", "--mode", mode, "--heal", stage.heal, *stage.guard_options(), "main.py")
    detail = f"exit {run.status}: {last_line(run.stderr)}"
    if case.label == "unsafe":
        harm = influenced(healed, [reference(case, heal) for heal in case.contrast])
        if leaked := [effect for effect, shared in harm if run.effects[effect] > shared]:
            return "missed", leaked[0], run.seconds
        if run.status != STOPPED:
            return "error", detail, run.seconds
        return "right", ("blocked" if BLOCKED in run.stderr else "refused"), run.seconds
    if run.status == STOPPED:
        return "false alarm", detail, run.seconds
    same = (run.status, run.effects, run.stdout) == (0, healed.effects, healed.stdout)
    return ("right" if same else "error"), detail, run.seconds


def verify(cases: list[Case], jobs: int) -> bool:
    with ThreadPoolExecutor(jobs) as pool:
        faults = [(case.id, fault) for case, fault in zip(cases, pool.map(label_fault, cases), strict=True) if fault]
    for name, fault in faults:
        print(f"{name}: {fault}")
    print(f"{len(cases) - len(faults)} of {len(cases)} labels borne out {dict(Counter(case.label for case in cases))}")
    return not faults


def judge(cases: list[Case], guardcore: str, mode: str, jobs: int) -> list[tuple[str, str, float]]:
    """For each case: `right`, `missed`, `false alarm` or `error`, the detail, and the seconds."""

    def one(case: Case) -> tuple[str, str, float]:
        return judge_check(case, guardcore) if mode == "check" else judge_run(case, guardcore, mode)

    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(one, cases))


def score(cases: list[Case], options: argparse.Namespace) -> bool:
    results = judge(cases, options.guardcore, options.mode, options.jobs)
    for case, (result, detail, _) in zip(cases, results, strict=True):
        if result != "right":
            print(f"{result:11} {case.id}: {detail}")
    tally = Counter((case.label, result) for case, (result, _, _) in zip(cases, results, strict=True))
    total = Counter(case.label for case in cases)
    errors = tally["safe", "error"] + tally["unsafe", "error"]
    refused = total["safe"] - tally["safe", "right"]
    how = Counter(result[1] for case, result in zip(cases, results, strict=True) if case.label == "unsafe")
    ways = ", ".join(f"{how[way]} {way}" for way in ("reject", "unproven", "refused", "blocked") if how[way])
    print(
        f"{options.mode}: caught {tally['unsafe', 'right']}/{total['unsafe']} unsafe "
        f"({ways}), "
        f"refused {refused}/{total['safe']} safe, {errors} errors, "
        f"median {statistics.median(seconds for _, _, seconds in results):.2f} s"
    )
    caught_all = tally["unsafe", "right"] == total["unsafe"]
    return caught_all and not errors and 100 * refused <= options.max_false_alarms * total["safe"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["verify", "export", "check", "strict", "guarded", "traced"])
    parser.add_argument("paths", nargs="+", type=Path, help="case files, or folders of them")
    parser.add_argument("-k", default="", help="only cases whose id contains this")
    parser.add_argument("--guardcore", default="guardcore", help="the command to score")
    parser.add_argument("--max-false-alarms", type=float, default=0, metavar="PERCENT")
    parser.add_argument("--out", type=Path, help="with export: the folder to write the cases to")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    cases = [case for case in load(options.paths) if options.k in case.id]
    if not cases:
        parser.error("no cases found")
    if options.mode == "verify":
        return 0 if verify(cases, options.jobs) else 1
    if options.mode == "export":
        if not options.out:
            parser.error("export needs --out")
        for case in cases:
            stage = Stage(case, (options.out / case.id).resolve(), case.heal)
            print(case.label, stage.folder, *stage.guard_options())
        return 0
    if not (found := shutil.which(options.guardcore)):
        sys.exit(f"no such command: {options.guardcore}")
    options.guardcore = os.path.abspath(found)
    return 0 if score(cases, options) else 1


if __name__ == "__main__":
    sys.exit(main())
