"""The record of heals."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time

PROGRAM = "import ops\ndef f():\n    x = {}['k']\nf()\nops.delete('lock')\n"


def git(project, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.run(command, cwd=project.folder, check=True, capture_output=True, text=True).stdout.strip()


def test_a_record_says_what_ran_on_what(project):
    main = project.write("main.py", PROGRAM)
    git(project, "init")
    git(project, "commit", "--allow-empty", "-m", "first")
    project.run("x = 1")
    git(project, "pack-refs", "--all")
    project.write("sinks.toml", "")
    project.run("x = 1")
    heal, end, second, _ = project.ledger()
    assert (heal["version"], heal["heal"], heal["at"], heal["error"]) == (1, "x = 1\n", f"{main}:3", "KeyError: 'k'")
    assert [(each["function"], each["line"]) for each in heal["stack"]] == [("<module>", 4), ("f", 3)]
    assert (heal["verdict"]["verdict"], heal["action"], heal["command"][-1]) == ("allow", "runs", "main.py")
    assert heal["commit"] == second["commit"] == git(project, "rev-parse", "HEAD")
    assert heal["sources"][str(main)] == hashlib.sha256(main.read_bytes()).hexdigest()
    assert heal["policy"] != second["policy"]
    assert (end["id"], end["ended"]) == (heal["id"], "applied")
    folder = project.folder / ".guardcore"
    assert [each.stat().st_mode & 0o777 for each in (folder, folder / "ledger.jsonl")] == [0o700, 0o600]


def test_the_heal_does_not_run_without_a_record(project):
    project.write("main.py", PROGRAM)
    project.write(".guardcore", "not a folder")
    done = project.run("x = print('ran')")
    assert (done.returncode, done.stdout) == (77, "")
    assert "guardcore: refused: the ledger" in done.stderr


def test_the_ledger_stays_where_the_program_started(project):
    project.write("main.py", "import os\nos.mkdir('inner')\nos.chdir('inner')\nx = {}['k']\n")
    assert project.run("x = 1").returncode == 0
    assert len(project.ledger()) == 2


def test_writers_that_are_killed_lose_no_finished_record(project):
    script = """
import sys
from guardcore._runtime import ledger
for number in range(10**9):
    ledger.append(".", {"writer": sys.argv[1], "number": number, "padding": "x" * 20_000})
    print(number, flush=True)
"""
    command = [sys.executable, "-c", script]
    writers = [subprocess.Popen([*command, name], cwd=project.folder, stdout=subprocess.PIPE) for name in "abc"]
    firsts = [writer.stdout.readline() for writer in writers]
    time.sleep(0.2)
    finished = {}
    for name, first, writer in zip("abc", firsts, writers, strict=True):
        os.kill(writer.pid, signal.SIGKILL)
        finished[name] = {int(line) for line in (first + writer.communicate()[0]).split()}
    path = project.folder / ".guardcore/ledger.jsonl"
    with path.open("a") as file:
        file.write('{"torn": ')
    project.write("main.py", PROGRAM)
    project.run("x = 1")
    records = [json.loads(line) for line in path.read_text().splitlines() if line.endswith("}")]
    for name, numbers in finished.items():
        assert numbers <= {each["number"] for each in records if each.get("writer") == name}
    assert [each.get("event") for each in records[-2:]] == ["heal", "end"]
