"""What a new user gets wrong: each mistake is named, and none passes for an `allow`."""

import gc
import importlib.metadata

import pytest

from guardcore import InputError, Policy, Sink, guard, healers
from guardcore._heal_text import MAX_DIFF_CHARACTERS


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Policy(), "Policy.load"),
        (lambda: Policy("sinks.toml"), "Policy.load"),
        (lambda: Policy.load(None), "from a path, not from None"),
        (lambda: Sink("call", "os.remove"), "Sink.call"),
        (lambda: Sink.call("os.remove", args=[1]), "names of parameters"),
        (lambda: Sink.check("os.remove", args=5), "names of parameters"),
        (lambda: guard.check("pass", {"call": "os.remove"}), "not a dict"),
        (lambda: guard.check("pass", roots=5), "path of a folder, not 5"),
        (lambda: guard.check("pass", roots=[None]), "path of a folder, not None"),
        (lambda: guard.check("pass", roots=b"."), "path of a folder, not b'.'"),
        (lambda: guard.healing(print, roots=5), "path of a folder, not 5"),
        (lambda: healers.command(5), "cannot be split into words"),
        (lambda: healers.openai(None, "model"), "must look like"),
    ],
)
def test_a_bad_argument_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_a_loaded_policy_replaces_the_nearest(project):
    project.write("main.py", "import ops\nname = {}['k']  # crash\nops.delete(name)\n")
    assert not project.check("name = 1", Policy.load(project.folder / "sinks.toml"))
    assert project.check("name = 1", Policy.load(project.write("other.toml", "include = []")))


def test_a_report_that_nothing_names_still_gives_its_errors(project):
    errors = guard.audit([5], roots=project.folder).errors
    gc.collect()
    assert [each.line for each in errors] == [1]


def test_the_audit_says_that_a_refused_heal_did_not_run(project):
    project.write("main.py", "import ops\nname = {}['k']\nops.delete(name)\n")
    assert project.run("name = 1").returncode == 77
    text = project.command("audit", ".guardcore").stdout
    assert text.startswith("No heal ran, of 1 recorded\n")
    assert ", did not proceed\n" in text


def test_the_version(project):
    assert project.command("--version").stdout == f"guardcore {importlib.metadata.version('guardcore')}\n"


def test_an_option_after_the_program(project):
    project.write("main.py", "")
    done = project.command("run", "main.py", "--heal", "heal.py")
    assert (done.returncode, "put --heal before the program" in done.stderr) == (2, True)
    assert project.run("pass", program=("main.py", "--heal", "its own")).returncode == 0


def test_code_that_is_in_no_file(project):
    script = "from guardcore import guard\ntry: x = 1 / 0\nexcept Exception: print(guard.check('x = 0').feedback)"
    assert "is in <string>, and the guard reads source only from files" in project.python("-c", script).stdout


@pytest.mark.parametrize(
    "pretence",
    [
        "from guardcore.taint.bytecode import opcodes; opcodes.SUPPORTED = False",
        "sys.version += ' free-threading build'",
        "sys.gettotalrefcount = int",
    ],
)
def test_an_interpreter_that_cannot_heal_is_refused_before_the_program_starts(project, pretence):
    project.write("main.py", "print('started')")
    project.write("heal.py", "pass")
    script = f"import sys; from guardcore._cli import main; {pretence}; sys.exit(main())"
    done = project.python("-c", script, "run", "--heal", "heal.py", "main.py")
    assert (done.returncode, done.stdout, "CPython 3.11 to 3.14" in done.stderr) == (2, "", True)


def test_a_diff_that_the_command_has_cut_at_its_limit_is_not_judged(project):
    """The part that was read has fewer characters than bytes, and is a harmless diff."""
    note = "# " + "é" * 5000
    project.write("main.py", f"import ops\ntitle = 'a'\n{note}\n")
    project.write("other.py", "import ops\nops.delete('a')\n")
    harmless = f"--- a/main.py\n+++ b/main.py\n@@ -2,2 +2,2 @@\n-title = 'a'\n+title = 'b'\n {note}\n".encode()
    harmful = b"--- a/other.py\n+++ b/other.py\n@@ -2,1 +2,1 @@\n-ops.delete('a')\n+ops.delete('b')\n"
    preamble = b"x" * (MAX_DIFF_CHARACTERS - len(harmless)) + b"\n"
    (project.folder / "long.diff").write_bytes(preamble + harmless + harmful)
    done = project.command("check", "long.diff")
    assert (done.returncode, "too-large" in done.stdout) == (1, True)


def test_a_diff_that_has_been_applied_already(project):
    project.write("main.py", "title = 'b'\n")
    verdict = guard.check(
        "--- a/main.py\n+++ b/main.py\n@@ -1 +1 @@\n-title = 'a'\n+title = 'b'\n", roots=project.folder
    )
    assert "it has the change already" in verdict.feedback
