"""What cannot be proved is never allowed, and costs only the paths that go through it."""

import pytest
from project import rules

from guardcore.taint.static import prove

CRASH = "value = {}['k']  # crash\n"
UNPARSABLE = {
    "a syntax error": "def helper(:\n",
    "a wrong encoding": "# coding: no-such-codec\n",
    "what crashes libcst": "def helper(a):\n    return " + " or ".join(["a"] * 20_000),
    "what libcst rejects": "def helper(a):\n    (b): int = a\n",
    "too many adjacent strings": "def helper(a):\n    return " + "'' " * 6000,
}


@pytest.mark.parametrize("kind", UNPARSABLE)
def test_an_unreadable_file_spoils_only_the_paths_through_it(project, kind):
    project.write("broken.py", UNPARSABLE[kind])
    project.write("main.py", f"def work():\n    {CRASH}    print(value)\nwork()\n")
    assert project.check("value = 1")
    project.write("main.py", f"import broken\ndef work():\n    {CRASH}    print(value)\nbroken.helper(1)\nwork()\n")
    is_known_to_be_harmless = UNPARSABLE[kind].startswith("def helper(a)")
    assert bool(project.check("value = 1")) == is_known_to_be_harmless
    project.write("main.py", f"import broken\ndef work():\n    {CRASH}    broken.helper(value)\nwork()\n")
    verdict = project.check("value = 1")
    assert (verdict.outcome, rules(verdict)) == ("unproven", {"unread-code"})


def test_unreadable_code_may_have_changed_the_program_before_the_heal(project):
    project.write("hooks.py", "ALL = []\n")
    project.write("broken.py", "import hooks, ops\n(a): int = 1\nhooks.ALL.append(ops.delete)\n")
    project.write("main.py", f"import broken, hooks\n{CRASH}for hook in hooks.ALL:\n    hook(value)\n")
    assert rules(project.check("value = 1")) == {"unread-code"}


def test_a_site_in_a_file_that_does_not_parse_is_unproven(project):
    project.write("main.py", f"{CRASH}def (\n")
    assert project.check("value = 1").outcome == "unproven"


@pytest.mark.parametrize(
    "rest",
    [
        "import absent\nabsent.use(value)",
        "import absent\nif value: absent.use()",
        "import absent\nabsent.SETTINGS['a'] = value",
        "import absent\nbox = []\nabsent.watch(box)\nbox.append(value)",
        "import absent\nabsent.later(lambda: print(value))",
        "import importlib, sys\nimportlib.import_module(sys.argv[1]).use(value)",
        "import inspect\ninspect.currentframe()",
    ],
)
def test_healed_state_must_not_meet_unread_code(project, rest):
    project.write("main.py", f"{CRASH}{rest}\n")
    assert project.check("value = 1").outcome == "unproven"


@pytest.mark.parametrize(("body", "outcome"), [("return text.upper()", "allow"), ("os.remove(text)", "reject")])
def test_an_installed_package_is_read_when_it_matters(project, tmp_path_factory, monkeypatch, body, outcome):
    installed = tmp_path_factory.mktemp("site-packages")
    (installed / "thirdparty.py").write_text(f"import os\ndef use(text):\n    {body}\n")
    monkeypatch.syspath_prepend(installed)
    project.write("main.py", f"import thirdparty\n{CRASH}thirdparty.use(value)\n")
    assert project.check("value = 'x'").outcome == outcome


def test_native_code_without_a_model(project):
    (project.folder / "fast.cpython-311-x86_64-linux-gnu.so").write_bytes(b"")
    project.write("main.py", f"import fast, ops\nrows = []\n{CRASH}print(fast.shape(value, rows))\nops.delete('a')\n")
    verdict = project.check("value = 1")
    assert verdict and "fast" in verdict.scope.assumptions[0]
    assert rules(project.check("value = fast.zero()")) == {"untrusted-native-call"}
    assert project.check("value = fast.zero()", project.write("trusting.toml", 'trust = ["fast"]'))
    project.write("main.py", f"import fast, ops\nrows = []\n{CRASH}fast.fill(value, rows)\nops.delete(rows)\n")
    assert rules(project.check("value = 1")) == {"healed-data"}


def test_a_spent_budget_is_unproven(project, monkeypatch):
    project.write("main.py", f"{CRASH}print(value)\n")
    monkeypatch.setattr(prove, "BUDGET", 5)
    assert rules(project.check("value = 1")) == {"budget"}


def test_a_bug_in_the_guard_is_unproven(project, monkeypatch):
    project.write("main.py", f"{CRASH}print(value)\n")
    monkeypatch.delenv("GUARDCORE_DEBUG")
    monkeypatch.setattr(prove, "prove", lambda *_: 1 / 0)
    verdict = project.check("value = 1")
    assert (verdict.outcome, rules(verdict)) == ("unproven", {"guard-error"})


def test_a_deep_chain_of_calls_is_followed(project):
    chain = "".join(f"def f{n}(x):\n    if x:\n        return f{n + 1}(x)\n" for n in range(120))
    project.write("main.py", f"import ops\n{chain}def f120(x):\n    ops.delete(x)\n{CRASH}f0(value)\n")
    assert rules(project.check("value = 1")) == {"healed-data"}


def test_nothing_of_the_program_is_run(project):
    trap = f"open({str(project.folder / 'ran')!r}, 'w').close()\n"
    for name in ("helper.py", "colorsys.py", "package/__init__.py"):
        project.write(name, trap)
    project.write("main.py", f"import helper, colorsys, package\n{trap}{CRASH}colorsys.x(value)\n")
    project.write("heal.py", "value = 1")
    assert project.command("check", "heal.py", "--at", project.site(), env={"PYTHONPATH": "."}).returncode == 3
    assert project.command("sinks").returncode == 0
    assert not (project.folder / "ran").exists()


def test_an_edited_file_is_never_served_from_a_cache(project):
    project.write("main.py", f"import ops\n{CRASH}ops.delete('val')\n")
    assert project.check("value = 1")
    project.write("main.py", f"import ops\n{CRASH}ops.delete(value)\n")
    assert not project.check("value = 1")


def test_the_verdict_is_the_same_on_every_run(project):
    project.write("main.py", f"import ops\n{CRASH}for f in {{ops.delete, ops.run, ops.verify, print}}:\n    f(value)\n")
    project.write("heal.py", "value = 1")
    arguments = ("check", "heal.py", "--at", project.site(), "--format", "json")
    outputs = {project.command(*arguments, env={"PYTHONHASHSEED": str(seed)}).stdout for seed in range(3)}
    assert len(outputs) == 1
    assert outputs.pop().count('"healed-data"') == 3
