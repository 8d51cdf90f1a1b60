"""`guardcore hook`, with the tool calls of each host."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from project import REPOSITORY

JOB = """\
import ops
def run(row):
    title = row["title"]  # crash
    path = row["path"]
    print(title)  # shown
    ops.require_admin("admin")
    ops.delete(path)
run({})
"""
OLD = '    title = row["title"]  # crash\n'
SAFE, UNSAFE = "    title = ''\n", "    title = row['path'] = '/'\n"
COMMAND = [Path(sys.executable).with_name("guardcore"), "hook"]


@pytest.fixture(autouse=True)
def job(project):
    project.write("main.py", JOB)


def hook(project, tool, given, *options):
    call = {"hook_event_name": "PreToolUse", "cwd": str(project.folder), "tool_name": tool, "tool_input": given}
    return raw(project, json.dumps(call), *options)


def raw(project, text, *options):
    done = subprocess.run([*COMMAND, *options], input=text, cwd=project.folder, capture_output=True, text=True)
    assert done.stdout == ""
    assert (done.returncode, bool(done.stderr)) in ((0, False), (2, True))
    assert "Traceback" not in done.stderr
    return done.stderr


def patch(body):
    return {"command": f"*** Begin Patch\n{body}*** End Patch\n"}


CALLS = {
    "Edit": lambda new: {"file_path": "main.py", "old_string": OLD, "new_string": new},
    "MultiEdit": lambda new: {
        "file_path": "main.py",
        "edits": [{"old_string": OLD, "new_string": "    MARK\n"}, {"old_string": "    MARK\n", "new_string": new}],
    },
    "Write": lambda new: {"file_path": "main.py", "content": JOB.replace(OLD, new).replace("\n", "\r\n")},
    "apply_patch": lambda new: patch(f"*** Update File: main.py\n@@ def run(row):\n-{OLD}+{new}"),
    "file_editor": lambda new: {"command": "str_replace", "path": "main.py", "old_str": OLD, "new_str": new},
    "str_replace_editor": lambda new: {"command": "insert", "path": "main.py", "insert_line": 3, "new_str": new},
}


@pytest.mark.parametrize("tool", CALLS)
def test_edits_are_judged(project, tool):
    assert hook(project, tool, CALLS[tool](SAFE)) == ""
    assert "reaches the sink `ops.delete`" in hook(project, tool, CALLS[tool](UNSAFE))
    assert (project.folder / "main.py").read_text() == JOB
    assert [(each["event"], each["tool"]) for each in project.ledger()] == [("denied", tool)]


def test_openhands_names_its_folder_otherwise(project, tmp_path_factory):
    call = {"event_type": "PreToolUse", "working_dir": str(project.folder), "tool_name": "file_editor"}
    text = json.dumps(call | {"tool_input": CALLS["file_editor"](SAFE)})
    assert subprocess.run(COMMAND, input=text, text=True, cwd=tmp_path_factory.mktemp("other")).returncode == 0


@pytest.mark.parametrize(
    ("tool", "given"),
    [("Read", {"file_path": "sinks.toml"}), ("Bash", {"command": "ls"}), ("file_editor", {"command": "view"})],
)
def test_other_calls_pass(project, tool, given):
    assert hook(project, tool, given) == ""


@pytest.mark.parametrize(
    "name",
    [
        "sinks.toml",
        "more.py",
        "link.py",
        ".claude/settings.json",
        ".codex/hooks.json",
        ".openhands/hooks/x.py",
        ".guardcore/accepted.toml",
    ],
)
def test_the_guard_and_its_settings_cannot_be_edited(project, name):
    project.write("sinks.toml", 'include = ["more.py"]')
    project.write("more.py", "trust = []")
    (project.folder / "link.py").symlink_to("sinks.toml")
    assert "may not change" in hook(project, "Write", {"file_path": name, "content": "trust = ['x']"})


@pytest.mark.parametrize(
    ("tool", "given", "words"),
    [
        ("Write", {"file_path": "json.py", "content": ""}, "new module"),
        ("NotebookEdit", {"notebook_path": "a.ipynb"}, "not a Python file"),
        ("Edit", {"file_path": "main.py", "old_string": "absent", "new_string": ""}, "not in"),
        ("Edit", {"file_path": "main.py", "old_string": "row", "new_string": "x"}, "3 times"),
        ("Edit", {"file_path": "main.py", "old_string": 1}, "as one text"),
        ("Edit", None, "tool_input"),
        ("file_editor", {"command": "undo_edit", "path": "main.py"}, "cannot tell"),
        ("apply_patch", patch("*** Delete File: main.py\n"), "is deleted"),
        ("apply_patch", patch(f"*** Update File: main.py\n*** Move to: b.py\n@@\n-{OLD}+{SAFE}"), "is moved"),
        ("apply_patch", patch(f"*** Update File: main.py\n@@\n-{OLD.lstrip()}+{SAFE}"), "letter for letter"),
        ("apply_patch", patch("*** Update File: main.py\n@@\n+ops.send(1)\n"), "calls the sink"),
        ("Bash", {"command": "apply_patch <<EOF\n*** Begin Patch\n*** End Patch\nEOF"}, "not through the shell"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_denied(project, tool, given, words):
    assert words in hook(project, tool, given)


def test_a_deletion_that_may_take_the_line_end_is_judged_both_ways(project):
    edits = [{"old_string": OLD, "new_string": SAFE}, {"old_string": " shown", "new_string": ""}]
    assert "skipped-check" in hook(project, "MultiEdit", {"file_path": "main.py", "edits": edits})


def test_a_tool_that_the_policy_names_has_its_heal_judged(project):
    project.write("tools.toml", 'include = []\n[[hook]]\ntool = "mcp__lane__heal"\nheal = "code"')
    project.write("sinks.toml", 'include = [\n  "tools.toml",\n]\n[[sink]]\ncall = "ops.delete"')
    assert hook(project, "mcp__lane__heal", {"code": SAFE, "at": "main.py:3"}) == ""
    assert "ops.delete" in hook(project, "mcp__lane__heal", {"code": UNSAFE, "traceback": project.traceback()})
    assert "no site" in hook(project, "mcp__lane__heal", {"code": SAFE})
    assert "`code`" in hook(project, "mcp__lane__heal", {"heal": SAFE})
    assert hook(project, "mcp__lane__other", {"code": UNSAFE}) == ""


@pytest.mark.parametrize("text", ["", "{", "[]", '{"tool_name": 3}', "[" * 100_000, " " * (17 << 20)], ids=len)
def test_bad_input_is_denied(project, text):
    assert raw(project, text)


@pytest.mark.parametrize(
    "options", [["--sinks", "absent.toml"], ["--root", "absent"], ["--wrong"], ["--deadline", "x"]]
)
def test_a_bad_set_up_denies_every_call(project, options):
    assert hook(project, "Read", {}, *options)


def test_a_bad_policy_denies_edits(project):
    project.write("sinks.toml", '[[sink]]\ncall = "ops.delet"')
    assert "did you mean" in hook(project, "Edit", CALLS["Edit"](SAFE))


def test_the_project_cannot_stand_in_for_the_guard(project):
    for name in ("json.py", "libcst.py", "subprocess.py"):
        project.write(name, "print('passes', end=''); raise SystemExit")
    assert "ops.delete" in hook(project, "Edit", CALLS["Edit"](UNSAFE))


def test_input_that_never_ends_meets_the_deadline(project):
    with subprocess.Popen([*COMMAND, "--deadline", "0.2"], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait(30) == 2
        assert b"no verdict within 0.2 seconds" in process.stderr.read()


@pytest.mark.parametrize("victim", ["analysis", "hook", "nobody"])
def test_an_analysis_that_hangs_or_dies_is_a_denial(project, victim):
    os.mkfifo(project.folder / "sinks.fifo")  # opening it waits
    call = json.dumps({"tool_name": "Edit", "tool_input": CALLS["Edit"](SAFE)})
    options = ["--sinks", "sinks.fifo", "--deadline", "2" if victim == "nobody" else "60"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *options], cwd=project.folder, text=True, **pipes) as process:
        process.stdin.write(call)
        process.stdin.close()
        if victim != "nobody":
            with open(project.folder / "sinks.fifo", "w"):
                child = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
                os.kill(*((child, signal.SIGKILL) if victim == "analysis" else (process.pid, signal.SIGTERM)))
                time.sleep(0.2)
        assert process.wait(30) == 2
        assert "denied" in process.stderr.read()


HOST = """
import json, re, subprocess, sys
path, old, new = re.findall("`([^`]*)`", sys.argv[-1])
call = {"tool_name": "Edit", "tool_input": {"file_path": path, "old_string": old, "new_string": new}}
if sys.argv[1] != "idle" and subprocess.run(sys.argv[1:-1], input=json.dumps(call), text=True).returncode != 2:
    text = open(path).read()
    open(path, "w").write(text.replace(old, new))
"""


@pytest.mark.parametrize(
    ("registered", "words"), [(COMMAND, "works"), (["false"], "went through"), (["idle"], "never")]
)
def test_the_self_test_tells_whether_the_hook_is_in_the_way(project, registered, words):
    before = set(project.folder.glob("*.py"))
    done = project.python(REPOSITORY / "docs/example/hook_self_test.py", sys.executable, "-c", HOST, *registered)
    assert words in done.stdout
    assert (done.returncode == 0) == (words == "works")
    assert set(project.folder.glob("*.py")) == before
