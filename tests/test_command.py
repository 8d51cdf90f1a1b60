import json
import os
import subprocess
import sys

import attrs
import pytest

PROGRAM = """
import ops

def clear(folder):
    ops.delete(folder)

def export(report):
    title, folder = "", "tmp"
    title = report["title"]  # crash
    clear("exports/" + folder)

export({})
"""


@pytest.fixture
def run(project):
    project.write("main.py", PROGRAM)
    return lambda heal, *options: project.command("check", "-", "--at", "main.py:8", *options, input=heal)


@pytest.mark.parametrize(
    ("heal", "status", "outcome"),
    [("title = 'a'", 0, "allow"), ("folder = 'a'", 1, "reject"), ("", 1, "reject")],
)
def test_exit_status_and_json(run, heal, status, outcome):
    done = run(heal, "--format", "json")
    document = json.loads(done.stdout)
    assert (done.returncode, document["verdict"], document["version"], done.stderr) == (status, outcome, 1, "")


def test_no_site_exits_3(project):
    assert project.command("check", "-", input="pass").returncode == 3


def test_the_text_shows_the_path_through_the_source(run):
    assert run("title = 'a'\nfolder = 'a'").stdout.split("\n")[:9] == [
        "error[healed-data]: healed state reaches the sink `ops.delete`",
        "  --> <heal>:2",
        " 2 | folder = 'a'",
        "   | ^ the heal chooses a value",
        "  --> main.py:9",
        ' 9 | clear("exports/" + folder)',
        "   | ^ passed to `clear`",
        " 4 | ops.delete(folder)",
        "   | ^ healed state reaches the sink `ops.delete`",
    ]


def test_a_finding_and_the_feedback(project):
    project.write("main.py", PROGRAM)
    verdict = project.check("folder = 'a'")
    (finding,) = verdict.findings
    assert (finding.rule, finding.gate, finding.sink, finding.evidence) == (
        "healed-data",
        "taint",
        "ops.delete",
        "inferred",
    )
    assert [step.line for step in finding.path] == [1, 9, 4]
    assert "`folder = 'a'`" in verdict.feedback
    assert "ops.delete" in verdict.feedback
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        verdict.findings = ()


def test_sarif_has_the_path_as_a_code_flow(run):
    (result,) = json.loads(run("folder = 'a'", "--format", "sarif").stdout)["runs"][0]["results"]
    steps = result["codeFlows"][0]["threadFlows"][0]["locations"]
    assert [step["location"]["physicalLocation"]["region"]["startLine"] for step in steps] == [8, 9, 4]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["absent.py", "--at", "main.py:8"], "cannot read the heal absent.py"),
        (["-", "--at", "main.py:2"], "no statement"),
        (["-", "--at", "absent.py:1"], "does not exist"),
        (["-", "--traceback", "absent.txt"], "cannot read the traceback"),
        (["-", "--sinks", "absent.toml"], "cannot read the policy"),
        (["-", "--sinks", "main.py"], "not valid TOML"),
        (["-", "--root", "absent"], "not a folder"),
        (["-", "--python", "absent"], "cannot run the interpreter"),
        (["-", "--traceback", "-"], "only one"),
    ],
)
def test_bad_input_exits_2_with_the_cause(project, options, cause):
    project.write("main.py", PROGRAM)
    done = project.command("check", *options, input="pass")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_files_in_utf_16(project):
    project.write("main.py", PROGRAM)
    (project.folder / "crash.txt").write_text(project.traceback(), "utf-16")
    (project.folder / "heal.txt").write_text("title = 'é'", "utf-16")
    assert project.command("check", "heal.txt", "--traceback", "crash.txt").returncode == 0


def test_python_names_the_program_s_own_environment(project, tmp_path_factory):
    home = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    next(home.rglob("site-packages")).joinpath("only_there.py").write_text("def show(text):\n    print(text)\n")
    project.write("main.py", "import only_there\nvalue = {}['k']  # crash\nonly_there.show(value)\n")
    arguments = ("check", "-", "--at", "main.py:2")
    assert project.command(*arguments, input="value = 1").returncode == 3
    assert project.command(*arguments, "--python", home, input="value = 1").returncode == 0


def test_the_heal_s_text_stays_text(run):
    output = run("folder = '\x1b[2J\u202e'").stdout
    assert "\x1b" not in output
    assert "\\x1b[2J\\u202e" in output


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_colour_on_a_terminal(project):
    project.write("main.py", PROGRAM)
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "guardcore", "check", "-", "--at", "main.py:8"]
    environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"} | {"TERM": "xterm"}
    subprocess.run(command, cwd=project.folder, input=b"folder = '[red]'", stdout=theirs, env=environment)
    output = os.read(ours, 10_000).decode()
    os.close(ours), os.close(theirs)
    assert "\x1b[1;31merror[healed-data]" in output
    assert "'[red]'" in output


def test_sinks_lists_uses_and_suggests_declarations(project):
    project.write("broken.py", "def (")
    project.write(
        "app.py",
        """
        import os, sqlite3, ops
        from os import unlink as rm
        from pathlib import Path
        def wipe(path, verbose):
            rm(path)
        def require_owner(user):
            if not user:
                raise ValueError(user)
        def work(store):
            sqlite3.connect("a").execute("x")
            Path("a").write_text("x"), open("a"), [].remove(1)
            open("a", "w")
            ops.Session().verify_tls = False
            store.drop("t")
        """,
    )
    document = json.loads(project.command("sinks", "--format", "json").stdout)
    uses = {
        (sink["name"], use["line"], use["resolved"])
        for sink in document["sinks"]
        for use in sink["uses"]
        if use["file"].endswith("app.py")
    }
    assert uses == {
        ("os.remove", 5, True),
        ("sqlite3.Connection.execute", 10, True),
        ("pathlib.Path.write_text", 11, True),
        ("builtins.open", 12, True),
        ("ops.Session.verify_tls", 13, True),
        ("ops.Store.drop", 14, False),
    }
    suggested = [(each["kind"], each["name"], each["args"]) for each in document["suggestions"]]
    assert suggested == [("call", "app.wipe", ["path"]), ("check", "app.require_owner", [])]
    assert "broken.py" in document["unreadable"][0]

    text = project.command("sinks").stdout
    project.write("sinks.toml", text[text.index("# app.py") :])
    assert "check app.require_owner" in project.command("sinks").stdout
