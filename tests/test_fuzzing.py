"""Any input gets a result or a clear refusal. `benchmarks/fuzz.py` runs the same targets for longer."""

import fuzzing
import pytest
from fuzzing import CHAINED, LEDGER, RECORD, TRACEBACK, json_lines
from project import rules

from guardcore import InputError, Policy
from guardcore._audit import reviews

HEAD = "--- a/main.py\n+++ b/main.py\n@@\n"
FRAME = '  File "main.py", line 3, in title_of\n'


@pytest.fixture
def targets(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return fuzzing.Targets(project.folder)


@pytest.mark.parametrize("target", fuzzing.INPUTS)
def test_generated_input(targets, target):
    outcomes = set()
    for data in fuzzing.generated(target, 120, 0):
        try:
            outcomes.add(getattr(targets, target)(data))
        except Exception as error:
            error.add_note(f"The input: {data!r:.2000}")
            raise
    assert len(outcomes) > 1, "nothing got past the first refusal"


# Some of these would take hours with a pattern or a loop that is quadratic.
HARD = {
    "a deep heal": ("heal", "title = 1" + " + 1" * 400, "too-large"),
    "a long number in a heal": ("heal", "title = 0x" + "f" * 5000, "too-large"),
    "a long fence around a heal": ("heal", "~" * 8000 + "\n" + "~" * 8000 + "x", "too-large"),
    "a deep edit": ("diff", f"{HEAD}+x = 1{' + 1' * 400}\n import ops\n", "unsupported-edit"),
    "a long number in an edit": ("diff", f"{HEAD}+x = 0x{'f' * 5000}\n import ops\n", "unsupported-edit"),
    "open fences": ("diff", HEAD + "```a\n" * 49_000, "does-not-apply"),
    "a long fence": ("diff", "~" * 1_000_000 + f"\n{HEAD}", "does-not-apply"),
    "spaces in a name": ("diff", f"--- a{' ' * 1_000_000}b\n+++ b\n@@\n+x\n", "does-not-apply"),
    "a long name": ("diff", f"--- {'a/' * 500_000}\n+++ b\n@@\n+x\n", "does-not-apply"),
    "many files": ("diff", "diff --git a/main.py b/main.py\n" * 501, "does-not-apply"),
    "many lines": ("diff", HEAD + "+#\n" * 50_000 + " import ops\n", "does-not-apply"),
    "a null in a frame": ("traceback", TRACEBACK.replace("/srv", "/\0"), "InputError"),
    "a surrogate in a frame": ("traceback", TRACEBACK.replace("/srv", "/\ud800"), "InputError"),
    "a deep stack": ("traceback", FRAME * 10_001, "InputError"),
    "a long chain": (
        "traceback",
        CHAINED.join(
            f'File "main.py", line 3, in f{n}\nFile "main.py", line 3, in f{n + 1}' for n in range(1000)[::-1]
        ),
        "InputError",
    ),
    "almost frames": ("traceback", f"{'a ' * 1990}.py:\n" * 1000, "InputError"),
    "a long key": ("policy", "a." * 500_000 + "a = 1", "InputError"),
    "a long number in a policy": ("policy", "a = " + "9" * 5000, "InputError"),
    "a long include": ("policy", f"include = ['{'a' * 300}']", "InputError"),
    "spaces before a record": ("records", " " * 1_000_000 + "x", "status 2"),
    "a wide margin": ("records", " " * 1_000_000 + "{\n" + "\n" * 200_000, "status 2"),
    "a surrogate in a site": ("records", json_lines([RECORD | {"at": "\ud800.py:3"}]), "status 2"),
    "a deep stack in a ledger": ("ledger", json_lines([LEDGER[0] | {"stack": LEDGER[0]["stack"] * 5001}]), "status 2"),
    "many sources": ("ledger", json_lines([LEDGER[0] | {"sources": dict.fromkeys(range(10_001), "")}]), "status 2"),
    "a null in a ledger's path": ("ledger", json_lines([LEDGER[0] | {"sources": {"\0": ""}}]), "status 2"),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_input(targets, name):
    target, text, outcome = HARD[name]
    assert getattr(targets, target)(text.encode("utf-8", "surrogatepass")) == outcome


def test_a_surrogate_in_the_name_of_a_changed_file(project):
    assert rules(project.check("--- a/\ud800.py\n+++ b/\ud800.py\n@@\n+x\n", at=None)) == {"does-not-apply"}


@pytest.mark.parametrize(("files", "times"), [(40, 2), (400, 1)])
def test_includes_come_to_an_end(project, files, times):
    for number in range(files):
        project.write(f"{number}.toml", f"include = {[f'{number + 1}.toml'] * times}")
    project.write(f"{files}.toml", "")
    with pytest.raises(InputError, match="at most 100 includes"):
        Policy.load(project.folder / "0.toml")


def test_a_long_number_among_the_accepted_findings(project):
    with pytest.raises(InputError, match="not valid TOML"):
        reviews.load(str(project.write("accepted.toml", "version = " + "9" * 5000)), must_exist=True)


def test_an_edit_beside_code_that_is_too_deep_to_write_out(targets):
    targets.project.write("main.py", f"{fuzzing.PROGRAM}total = 1{' + 1' * 400}\n")
    assert targets.diff(f"{HEAD}+x = 1\n import ops\n".encode()) == "unsupported-edit"
