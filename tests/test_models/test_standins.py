"""The stand-ins against the real library: where an input changes a result, a heal of that input must be refused."""

import json
import re
import sys
from pathlib import Path

import pytest
from project import Project

HOLE = re.compile(r"<<(.+?)\|(.+?)>>")
TEXT = Path(__file__).with_name("library_flows.txt").read_text()
LINES = [line for line in TEXT.splitlines() if line and not line.startswith("#")]
PACKAGES = {
    "concurrent": "concurrent.futures",
    "email": "email.message, email.utils",
    "html": "html.parser",
    "urllib": "urllib.parse",
}
# Files and the environment are not protected, so only a flow to `y` can be the reason for a refusal.
POLICY = 'include = []\n[[sink]]\ncall = "ops.send"\n'
REAL_RUNS = """
import json, os, pathlib, sys, traceback

for number, program in enumerate(json.load(sys.stdin)):
    if os.fork() == 0:  # each starts from the same hidden state
        try:
            os.makedirs(f"run{number}/sub")
            os.chdir(f"run{number}")
            pathlib.Path("a.txt").write_text("text")
            exec(program, names := {})
            print(repr(names["y"]), flush=True)
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.wait()
"""


def imports(line):
    names = sorted(set(re.findall(r"(?<![\w.\"])(\w+)\.\w", line)) & sys.stdlib_module_names)
    found = [f"import {PACKAGES.get(name, name)}" for name in names]
    return [*found, "from pathlib import Path", *["from xml.etree import ElementTree"] * ("ElementTree" in line)]


def body(line, healed):
    """The code, with `x` for the input of this number."""
    numbers = iter(range(99))
    return HOLE.sub(lambda hole: "x" if next(numbers) == healed else hole[1], line).split(" ;; ")


@pytest.fixture(scope="module")
def real_results(tmp_path_factory):
    keys = [(line, number, value) for line in LINES for number, pair in enumerate(HOLE.findall(line)) for value in pair]
    programs = ["\n".join([*imports(line), f"x = {value}", *body(line, number)]) for line, number, value in keys]
    preload = "\n".join(sorted({each for line in LINES for each in imports(line)}))
    done = Project(tmp_path_factory.mktemp("real")).python("-c", preload + REAL_RUNS, input=json.dumps(programs))
    assert "Traceback" not in done.stderr, done.stderr
    return dict(zip(keys, done.stdout.splitlines(), strict=True))


def verdict(project, line, number, value):
    project.write("sinks.toml", POLICY)
    code = [*imports(line), "import ops", "x = int(input())  # crash", *body(line, number), 'ops.send("to", y)']
    project.write("main.py", "\n".join(code) + "\n")
    return project.check(f"x = {value}")


@pytest.mark.parametrize("line", LINES)
def test_every_real_flow_is_reported(project, real_results, line):
    for number, (first, second) in enumerate(HOLE.findall(line)):
        assert real_results[line, number, first] != real_results[line, number, second], (
            f"input {number} is idle: {line}"
        )
        assert not verdict(project, line, number, second), f"input {number} is missed: {line}"
    assert verdict(project, line, None, "0"), f"refused with no healed input: {line}"
