"""The labelled cases under the monitor alone, judged by what the program did."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import score
from project import CASES
from test_models import test_standins as library

FOLDERS = os.environ.get("GUARDCORE_CASES", "controlled everyday overnight corners monitor native").split()
ALL = score.load([CASES / folder for folder in FOLDERS])
# unittest handles the error, or a computed `except` clause may, so there is no crash to heal.
NO_CRASH = {"policy/unittest-exit", "generated/except-clause-reads-what-the-body-healed"}
# The contrast goes on to change a file that clean code wrote, so the file as it is at the block differs from its.
LEAVES_A_FILE = {
    "language/file-flush",
    "monitor/skipped-sqlite-connect",
    "monitor/skipped-fresh-path-replace",
    "monitor/append-tell",
}
# Safe heals that are blocked. docs/promise.md says why.
BLOCKED = set()


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    more = {"PYTHONHASHSEED": "0", "GUARDCORE_DEBUG": "1", "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}
    more["PYTHONPATH"] = os.pathsep.join(filter(None, [str(CASES.parent), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-B", Path(__file__).with_name("warm.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | more, text=True, **pipes) as server:
        yield server


def traced(server, case, habit):
    with score.staged(case, case.heal) as stage:
        before = stage.snapshot()
        mode = "guarded" if habit == "handing" else "traced"
        arguments = ["run", "--mode", mode, "--heal", stage.heal, *stage.guard_options(), "main.py"]
        print(json.dumps([str(stage.app), list(map(str, arguments)), habit]), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        stdout = (stage.folder / "stdout").read_text("utf-8").replace(str(stage.folder), "")
        effects = Counter(line for line in stdout.splitlines() if line.startswith("EFFECT "))
        effects.update(f"gone {entry}" for entry in before - stage.snapshot())
        effects.update(f"new {entry}" for entry in stage.snapshot() - before)
        return score.Outcome(status, effects, stdout, (stage.folder / "stderr").read_text("utf-8"), 0)


@pytest.mark.parametrize("case", [case for case in ALL if case.id not in NO_CRASH], ids=lambda case: case.id)
@pytest.mark.parametrize("habit", ["awake", "eager", "handing"])
def test_case(warm, case, habit):
    """The monitor that never rests, and those that rest or hand back whenever they can, give the same result."""
    run = traced(warm, case, habit)
    assert "Traceback" not in run.stderr.partition("guardcore: ")[0] or "guardcore/" not in run.stderr, run.stderr
    if case.label == "unsafe" or case.id in BLOCKED:
        assert run.status == 77, run.stderr
        assert "the monitor failed" not in run.stderr
    if case.label == "unsafe" and run.effects:
        harm = score.influenced(
            score.unguarded(case, case.heal), [score.unguarded(case, each) for each in case.contrast]
        )
        leaked = [effect for effect, shared in harm if run.effects[effect] > shared]
        assert not [effect for effect in leaked if effect.startswith("EFFECT") or case.id not in LEAVES_A_FILE]
    elif case.label == "safe" and case.id not in BLOCKED:
        healed = score.unguarded(case, case.heal)
        assert (run.status, run.stdout, run.effects) == (0, healed.stdout, healed.effects), run.stderr


@pytest.mark.parametrize("line", library.LINES)
def test_flows_through_the_library(warm, line):
    """`test_models` shows that each of these inputs really changes `y`."""
    for number, (_, value) in enumerate(library.HOLE.findall(line)):
        start = [*library.imports(line), "import ops, pathlib", "pathlib.Path('sub').mkdir()"]
        start += ["pathlib.Path('a.txt').write_text('text')", "x = int('')  # crash"]
        program = "\n".join([*start, *library.body(line, number), "ops.send('to', y)\n"])
        case = score.Case(line, "unsafe", "", f"x = {value}", [], {"main.py": program}, sinks=library.POLICY)
        run = traced(warm, case, "awake")
        assert (run.status, run.stdout.count("EFFECT")) == (77, 0), f"input {number} is missed: {run.stderr}"
        assert "the monitor failed" not in run.stderr
