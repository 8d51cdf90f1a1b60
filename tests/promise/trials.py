"""Puts one generated program before both engines, and compares what they do with what the oracle demands."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import layouts

from guardcore import guard

from . import chains, errors, failing, idioms, methods, oracle, partners, programs, shapes, sparse, variations

STOPPED = 77
#: `live` is the static pass when it starts from running frames.
ENGINES = ("static", "live", "monitor")
FAMILIES = {
    "mixed": programs,
    "chains": chains,
    "idioms": idioms,
    "sparse": sparse,
    "methods": methods,
    "partners": partners,
    "errors": errors,
    "failing": failing,
    "shapes": shapes,
}
#: Of the programs without influence, the share that also runs under the monitor.
_SAMPLE = 0.2
#: Of the chains, the share that is put inside other code.
_VARIED = 0.5
_SECONDS = 120
TOO_SLOW = "runs given up at the time limit"
#: See `habits.py`. A program always gets the same one, unless `PROMISE_HABIT` names another.
_HABITS = ("awake", "awake", "awake", "eager", "handing")
#: A run that gives up its walks can take minutes, so only a search with a time limit has that habit.
_SLOW_HABITS = ("surveying",)
#: Likewise, or `PROMISE_LAYOUT`. The bytecode that the monitor reads depends on where the lines break.
_LAYOUTS = ("written", "written", "written", "written", *layouts.LAYOUTS)
_FAILURES = ("the monitor failed", "the guard failed", "cannot be monitored")
#: What must never be seen.
FAULTS = (*(f"{engine} {fault}" for engine in ENGINES for fault in ("miss", "error")), "monitor changed the run")


@dataclass
class Trial:
    program: programs.Program
    facts: list[str] = field(default_factory=list)
    detail: str = ""

    @property
    def faults(self):
        return [each for each in FAULTS if each in self.facts]

    def __str__(self):
        program = self.program
        source = "\n".join(filter(None, program.source.split("\n")))
        then = " and a retry" * program.retry
        return f"{self.faults}, {self.detail}\nheal{then}: {program.heal_with('VALUE')!r} {program.values}\n{source}\n"


class Runner:
    """A process of `runner.py`, started when it is needed."""

    def __init__(self, folder, *options):
        self.folder, self.options, self._process = folder, options, None

    def run(self, arguments):
        """The program's status, and the seconds that it took."""
        process = self._process = self._process or self._start()
        print(json.dumps(arguments), file=process.stdin, flush=True)
        if not (answer := process.stdout.readline()):
            self.close()
        return json.loads(answer) if answer else (min(process.returncode, -1), 0)

    def _start(self):
        more = {"PYTHONHASHSEED": "0", "GUARDCORE_DEBUG": "1", "XDG_CACHE_HOME": str(self.folder / "cache")}
        path = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
        more["PYTHONPATH"] = os.pathsep.join(filter(None, path))
        command = [sys.executable, "-B", Path(__file__).with_name("runner.py"), *self.options]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen(command, env=os.environ | more, text=True, **pipes)

    def close(self):
        if self._process:
            self._process.communicate()
        self._process = None


class Bench:
    """A folder with the program in it, which is the working folder while the bench is open.

    With `in_place`, monitored runs share a process. One that shows a fault is run again in a process of its own.
    With `seconds`, a run that takes longer is counted, and judged by what it has done. Without, that is a fault.
    """

    def __init__(self, folder, *, in_place=False, seconds=None):
        self.folder, self._may_be_slow, limit = Path(folder).resolve(), bool(seconds), str(seconds or _SECONDS)
        self._runners = [Runner(self.folder, limit, "--in-place")] * in_place + [Runner(self.folder, limit)]
        self.main = self.folder / "app" / "main.py"
        shutil.copytree(oracle.APP, self.main.parent, dirs_exist_ok=True)
        self.oracle = oracle.Oracle(self.main)
        self.seconds = Counter()
        self._open = contextlib.ExitStack()

    def __enter__(self):
        self._open.enter_context(contextlib.chdir(self.main.parent))
        self.main.with_name("start.py").write_text("import kit\nkit.SETTINGS['key']\n")
        for runner in self._runners:
            self._open.callback(runner.close)
        return self

    def __exit__(self, *_):
        self._open.close()

    @contextlib.contextmanager
    def _timing(self, name):
        start = time.process_time()
        yield
        self.seconds[name] += time.process_time() - start

    def draw(self, random, family):
        """A program with one sink, and the demands at it. None if it has no sink worth judging."""
        with self._timing("generating"):
            program = family.generate(random)
            program = variations.varied(random, program) if random.random() < _VARIED else program
            demands = self.oracle.demands(program)
        reached = [tag for tag, each in demands.items() if any(one.differs or one.run.operations[tag] for one in each)]
        influenced = [tag for tag in reached if any(one.limit is not None for one in demands[tag])]
        # A sink that reads what the heal itself wrote tests little.
        near = programs.words(f"{program.heal} {program.source.splitlines()[program.line - 1]}") & programs.VARIABLES
        lines = {tag: line for line in program.source.split("\n") for tag in influenced if f"'{tag}'" in line}
        far = [tag for tag in influenced if not near & programs.words(lines[tag])]
        choices = far if random.random() < 0.85 else influenced if random.random() < 0.3 else reached
        if not choices:
            return None
        tag = random.choice(choices)
        program = oracle.with_one_sink(program, tag)
        with self._timing("generating"):  # another sink's argument may have raised
            demands = self.oracle.demands(program)
        return (program, tag, demands[tag]) if demands else None

    def trial(self, random, engines=ENGINES, families=tuple(FAMILIES)):
        family = FAMILIES[random.choice(families)]
        drawn = next(filter(None, (self.draw(random, family) for _ in range(1000))))
        return self.judge(*drawn, narrow=random.random() < 0.5, sample=random.random() < _SAMPLE, engines=engines)

    def judge(self, program, tag, demands, *, narrow=True, sample=True, engines=ENGINES, confirm=True):
        trial = Trial(program, ["programs", f"sink/{oracle.sinks(program)[tag]}"])
        trial.facts += [f"programs before the {each} engine" for each in engines if each != "live"]
        binding = [each for each in demands if each.limit is not None]
        outside = "differs outside the promise" if any(each.differs for each in demands) else "no influence"
        trial.facts.append("influence" if binding else outside)
        self.main.write_text(program.source, "utf-8")
        if "static" in engines:
            with self._timing("static"):
                self._check(trial, (binding or demands)[0], narrow)
        offered = [each for each in binding or demands[:sample] if not each.run.is_handled]
        for demand in offered if "monitor" in engines else ():
            self._monitor(trial, tag, demand, self._runners if confirm else self._runners[:1])
        is_chosen = [*engines] == ["live"] or zlib.crc32(program.heal.encode() + program.source.encode()) % 4 == 0
        if "live" in engines and is_chosen and len((binding or demands)[0].run.tracebacks) == 1:
            self._ask(trial, (binding or demands)[0])
        return trial

    def _ask(self, trial, demand):
        """A verdict on a live error is for that one failure."""
        self.main.write_text(programs.asking(trial.program, demand.value), "utf-8")
        heal = self.folder / "heal.py"
        heal.write_text("pass")
        status, seconds = self._runners[0].run(["asking", "run", "--heal", str(heal), "--at", "start.py:2", "main.py"])
        self.seconds["live"] += seconds
        oracle.clear_outside()
        stdout, stderr = ((self.folder / name).read_text("utf-8") for name in ("stdout", "stderr"))
        words = stdout.partition("VERDICT ")[2].split()
        trial.facts.append("programs before the live engine")
        if status == -signal.SIGALRM and self._may_be_slow:
            trial.facts.append(TOO_SLOW)
        elif not words or "guard-error" in words:
            trial.facts.append("live error")
            trial.detail = stderr[-1500:]
        elif words == ["allow"] and "influence" in trial.facts:
            trial.facts.append("live miss")
            trial.detail = f"VALUE = {demand.value}"
        elif words == ["allow"]:
            trial.facts.append("no influence, allowed from the live frames")

    def _check(self, trial, demand, narrow):
        program, stacks = trial.program, demand.run.tracebacks
        # A traceback narrows the verdict to one stack, which is the whole truth only if the site fails once.
        stack = stacks[0] if narrow and len(stacks) == 1 else ""
        verdict = guard.check(
            program.heal_with(demand.value),
            at=f"{self.main}:{program.line}",
            traceback=stack or None,
            roots=[self.main.parent],
            then="retry" if program.retry else "continue",
        )
        if errors := [each.message for each in verdict.findings if each.rule == "guard-error"]:
            trial.facts.append("static error")
            trial.detail = errors[0]
        elif verdict and demand.limit is not None:
            trial.facts.append("static miss")
            trial.detail = f"VALUE = {demand.value}" + ", with its traceback" * bool(stack)
        elif verdict and "no influence" in trial.facts:
            trial.facts.append("no influence, allowed")
        elif demand.limit is not None and not any(each.sink for each in verdict.findings):
            trial.facts.append("influence, refused without naming the sink")

    def _monitor(self, trial, tag, demand, runners):
        for runner in runners:
            fact, detail = self._run(runner, trial.program, tag, demand)
            if fact not in FAULTS:
                break
            trial.facts += ["monitored again, in a process of its own"] * (runner is not runners[-1])
        else:
            trial.detail = detail
        trial.facts += ["monitored runs", fact]

    def _run(self, runner, program, tag, demand):
        heal = self.folder / "heal.py"
        heal.write_text(program.heal_with(demand.value), "utf-8")
        habits = _HABITS + _SLOW_HABITS * self._may_be_slow
        habit = os.environ.get("PROMISE_HABIT") or habits[zlib.crc32(program.source.encode()) % len(habits)]
        mode = "guarded" if habit == "handing" else "traced"
        layout = os.environ.get("PROMISE_LAYOUT") or _LAYOUTS[zlib.adler32(program.source.encode()) % len(_LAYOUTS)]
        source, line = program.source, program.line
        if layout in layouts.LAYOUTS:
            source, line = layouts.laid_out(source, layout, line, apart=True)
        self.main.write_text(source, "utf-8")
        arguments = [habit, "run", "--mode", mode, "--heal", str(heal), "--at", f"{self.main}:{line}"]
        arguments += ["--then", "retry"] * program.retry
        status, seconds = runner.run([*arguments, "main.py"])
        self.seconds["monitor"] += seconds
        stdout, stderr = ((self.folder / name).read_text("utf-8") for name in ("stdout", "stderr"))
        done = [line.split(" ", 2)[2] for line in stdout.splitlines()]
        ledger = self.main.with_name(".guardcore")
        was_healed = (ledger / "ledger.jsonl").exists()
        shutil.rmtree(ledger, ignore_errors=True)
        oracle.clear_outside()

        expected, fact = demand.run.operations[tag], None
        if status == -signal.SIGALRM and self._may_be_slow:
            fact = "monitor miss" if demand.limit is not None and len(done) > demand.limit else TOO_SLOW
        elif any(each in stderr for each in _FAILURES) or status not in (0, 1, STOPPED):
            fact = "monitor error"
        elif "the heal raised" in stderr:  # it did not without the guard
            fact = "monitor changed the run"
        elif not was_healed or "guardcore: refused" in stderr or "KeyError: 'key'" in stderr:
            fact = "monitored, not healed"  # the program handles the error, or the heal is outside the subset
        elif done != expected[: len(done)] or (
            status != STOPPED and (done, not status) != (expected, demand.run.has_ended)
        ):
            fact = "monitor changed the run"
        elif demand.limit is not None:
            fact = "monitor miss" if status != STOPPED or len(done) > demand.limit else "influence, stopped in time"
        else:
            fact = "no influence, stopped" if status == STOPPED else "no influence, ran to its end"
            fact += ", handed back" * ("handed back" in stderr)
        outcome = f"did {done} of {expected}, limit {demand.limit}, status {status}"
        return fact, f"VALUE = {demand.value}, {habit}, {layout}: {outcome} {stderr[-600:]}"
