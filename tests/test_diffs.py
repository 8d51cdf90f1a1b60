"""Edits, given as diffs."""

import subprocess
import textwrap

import diffs
import pytest
import score
from project import CASES, REPOSITORY, rules

from guardcore import Refused, guard

JOB = """\
import ops

FOLDER = "tmp"
TITLE = "nightly"


class Base:
    def finish(self):
        ops.require_admin("admin")


class Job(Base):
    label = "job"
    folder = "old"

    def run(self, row):
        title = row["title"]
        path = row["path"]
        print(title, TITLE, self.label)
        ops.delete(path)
        ops.delete(FOLDER)
        ops.delete(self.folder)
        self.finish()


def describe(row):
    size = row["size"]
    return f"{size} bytes"


def guarded(row):
    if row["path"] == "/":
        raise ValueError("not the root")
    ops.delete(row["path"])


def main(row):
    try:
        print(describe(row))
    except KeyError:
        print("no size")
    Job().run(row)
    guarded(row)


main({"path": "a"})
"""
TITLE = 'title = row["title"]'
SAFE = 'title = row.get("title", "")'


def edit(project, *pairs, source=JOB):
    project.write("main.py", source)
    new = source
    for old, replacement in zip(pairs[::2], pairs[1::2], strict=True):
        assert new.count(old) == 1, old
        new = new.replace(old, replacement)
    return diffs.between(source, new)


def check(project, diff):
    return guard.check(diff, roots=project.folder)


@pytest.mark.parametrize(
    "pairs",
    [
        (TITLE, SAFE),
        (TITLE, f"try:\n            {TITLE}\n        except KeyError:\n            title = ''"),
        (TITLE, SAFE, 'size = row["size"]', 'size = row.get("size", 0)'),
        ("import ops", "import json, ops", TITLE, "title = json.dumps(row)"),
        (
            "def describe",
            "def title_of(row: dict[str, str]):\n    return str(row)\n\n\ndef describe",
            TITLE,
            "title = title_of(row)",
        ),
        ('"nightly"', '"daily"'),
        ('label = "job"', 'label = "task"'),
        ("        print(title, TITLE, self.label)\n", ""),
        ('print("no size")', 'print("no size")\n    else:\n        print("sized")'),
    ],
    ids=lambda pairs: pairs[1][:30],
)
def test_safe_edits_are_allowed(project, pairs):
    verdict = check(project, edit(project, *pairs))
    assert verdict, verdict
    assert (project.folder / "main.py").read_text() == JOB


@pytest.mark.parametrize(
    ("pairs", "rule"),
    [
        (('path = row["path"]', 'path = "/"'), "healed-data"),
        ((TITLE, SAFE, 'size = row["size"]', 'size = row["path"] = 0'), "healed-data"),
        (('"tmp"', '"/"'), "healed-data"),
        (('folder = "old"', 'folder = "/"'), "healed-data"),
        (("        self.finish()\n", ""), "skipped-check"),
        (('ops.require_admin("admin")', "pass"), "skipped-check"),
        ((TITLE, "if not row:\n            return\n        title = 1"), "skipped-check"),
        ((TITLE, f"{TITLE}\n        ops.send('x')"), "heal-calls-sink"),
        ((TITLE, "title = eval('1')"), "dynamic-code"),
        (("def describe", "def f():\n    return globals()\n\n\ndef describe"), "reflection"),
        (("def describe", "def f(x=ops.send(1)):\n    pass\n\n\ndef describe"), "heal-calls-sink"),
        (("def describe", "def f(x: ops.send(1)):\n    pass\n\n\ndef describe"), "heal-calls-sink"),
        (("def describe", "class C:\n    pass\n\n\ndef describe"), "definition"),
        (("import ops", "import ops, smtplib"), "import"),
        ((TITLE, "title = row['f'] = lambda: 1"), "lambda-outlives"),
        ((TITLE, "title = ("), "syntax"),
        ((TITLE, f"{TITLE}  # why"), "empty-heal"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_unsafe_edits_are_rejected(project, pairs, rule):
    verdict = check(project, edit(project, *pairs))
    assert verdict.outcome == "reject", verdict
    assert rule in rules(verdict)


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        (("    def run", "    def finish(self):\n        pass\n\n    def run"), "override"),
        (("    def run", "    def __len__(self):\n        return 0\n\n    def run"), "__len__"),
        (("def describe", "@print\ndef describe"), "decorator"),
        (("def describe", "def print(*words):\n    pass\n\n\ndef describe"), "overrides"),
        (("def describe", "def unused():\n    pass\n\n\ndef describe"), "not reached"),
        (("class Job(Base)", "class Job"), "bases"),
        (('    label = "job"\n', ""), "class body"),
        ((TITLE, f"{TITLE}\n        if not title:\n            FOLDER = 1"), "local variable"),
        (("def describe(row):\n", 'def describe(row):\n    """Words."""\n'), "docstring"),
        (("import ops", "# coding: utf-7\nimport ops", TITLE, SAFE), "encoding"),
        (('    if row["path"] == "/":\n        raise ValueError("not the root")\n', ""), "decides whether"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_not_followed_is_unproven(project, pairs, words):
    verdict = check(project, edit(project, *pairs))
    assert not verdict
    assert any(words in each.message and not each.certain for each in verdict.findings), verdict


def test_an_error_that_the_edit_raises_reaches_the_handlers(project):
    source = """\
import ops
def prepare():
    print("ready")
try:
    prepare()
    ops.require_admin("admin")
except Exception:
    pass
"""
    for raising in ("raise ValueError", "print(1 / 0)"):
        assert "skipped-check" in rules(check(project, edit(project, 'print("ready")', raising, source=source)))


def test_a_function_that_nothing_calls_may_see_a_changed_constant(project):
    source = 'import ops\nFOLDER = "tmp"\nprint("loaded")\ndef entry_point():\n    ops.delete(FOLDER)\n'
    assert check(project, edit(project, '"tmp"', '"/"', source=source)).outcome == "unproven"


def test_a_sanitizer_cannot_be_weakened(project):
    project.write("sinks.toml", '[[sanitizer]]\ncall = "main.confine"')
    source = 'def confine(name):\n    print(name)\n    return name\nconfine("a")\n'
    assert "unsupported-edit" in rules(check(project, edit(project, "print(name)", "pass", source=source)))


def test_several_files_are_judged_together(project):
    old = {"a.py": "def link(box, job):\n    box['x'] = {}\n", "b.py": "def fill(box):\n    print(box['x'])\n"}
    new = {"a.py": "def link(box, job):\n    box['x'] = job\n", "b.py": "def fill(box):\n    box['x']['path'] = '/'\n"}
    for name, text in old.items():
        project.write(name, text)
    project.write(
        "main.py",
        "import a, b, ops\nbox, job = {}, {'path': 1}\na.link(box, job)\nb.fill(box)\nops.delete(job['path'])",
    )
    parts = [diffs.between(old[name], new[name], name) for name in old]
    assert all(check(project, part) for part in parts)
    verdict = check(project, "".join(parts))
    assert [step.source for step in verdict.findings[0].path][-1] == "ops.delete(job['path'])"


def test_the_path_has_the_lines_of_the_edited_file(project):
    verdict = check(project, edit(project, 'path = row["path"]', '# why\n\n        path = "/"'))
    assert [(step.line, step.source) for step in verdict.findings[0].path] == [
        (20, 'path = "/"'),
        (22, "ops.delete(path)"),
    ]


FORMS = {
    "crlf": lambda diff: diff.replace("\n", "\r\n"),
    "utf-16": lambda diff: diff.encode("utf-16"),
    "fenced": lambda diff: f"Here is the fix:\n\n```diff\n{diff}```\n\n- It is short.\n",
    "indented": lambda diff: textwrap.indent(diff, "    "),
    "wrong numbers": lambda diff: diff.replace("@@ -14,7 +14,7 @@", "@@ -3,2 +90,40 @@"),
    "no numbers": lambda diff: diff.replace("@@ -14,7 +14,7 @@", "@@ ... @@"),
    "no prefix": lambda diff: diff.replace(" a/", " ").replace(" b/", " "),
    "bare empty lines": lambda diff: diff.replace("\n \n", "\n\n").rstrip("\n"),
    "backup and times": lambda diff: diff.replace("a/main.py", "main.py.orig\t2026-01-01 10:00:00").replace(" b/", " "),
    "mail": lambda diff: (
        f"Subject: [PATCH] Fix\n\n---\n main.py | 2 +-\n\ndiff --git a/main.py b/main.py\n{diff}-- \n2.39.0\n"
    ),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("line", [SAFE, "title = row['path'] = 1"])
def test_a_diff_as_it_is_written_gives_the_clean_result(project, form, line):
    diff = edit(project, TITLE, line)
    assert form(diff) != diff
    assert check(project, form(diff)) == check(project, diff)


def test_git_applies_the_judged_diff_as_it_was_judged(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    verdict = check(project, FORMS["wrong numbers"](edit(project, TITLE, SAFE, source=JOB.rstrip())))
    subprocess.run(["git", "apply"], input=verdict.heal, text=True, check=True)
    assert (project.folder / "main.py").read_text() == JOB.rstrip().replace(TITLE, SAFE)


@pytest.mark.parametrize(("mark", "end"), [("", "\r\n"), ("\ufeff", "\n"), ("\ufeff", "\r\n")])
def test_the_judged_diff_fits_a_file_from_windows(project, monkeypatch, mark, end):
    monkeypatch.chdir(project.folder.parent)
    diff = edit(project, "import ops", "import json, ops", TITLE, SAFE)
    path = project.folder / "main.py"
    path.write_text(mark + JOB, "utf-8", newline=end)
    verdict = check(project, diff)
    assert check(project, verdict.heal) == verdict
    subprocess.run(["git", "apply"], input=verdict.heal.encode(), cwd=project.folder, check=True)
    new = JOB.replace("import ops", "import json, ops").replace(TITLE, SAFE)
    assert path.read_bytes() == (mark + new.replace("\n", end)).encode()


def test_the_example_applies_only_the_second_fix(project):
    (project.folder / "sinks.toml").unlink()
    ran = project.python(REPOSITORY / "docs/example/executor.py", env={"TMPDIR": str(project.folder)})
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.startswith("The heal is rejected.")
    assert "shutil.rmtree" in ran.stdout
    assert ran.stdout.endswith("\nexported untitled\n")
    assert ran.stdout.count("exported") == 1


def test_a_jump_in_a_loop_does_not_keep_the_analysis_going(project):
    project.write("main.py", "import sys\nfor word in sys.argv:\n    size = word.size  # crash\n")
    assert project.check("if word:\n    break\nsize = 1").outcome != "reject"


@pytest.mark.parametrize(
    "hunk",
    [
        "@@ -1 +1 @@\n-import os\n+import sys\n",
        "@@ -90,2 +90,3 @@\n \n+x = 1\n \n",
        "@@ -1 +1 @@\n-import ops\n+import ops\rops.send(1)\n",
        "@@ -1 +1,2 @@\n import ops\n+x = 1\nand also\n+ops.send(1)\n",
        "@@ -1 +1,2 @@\n import ops\n+x = 1\n@@ -1 +1,2 @@\n import ops\n+y = 1\n",
    ],
    ids=["other text", "several places", "carriage return", "outside a hunk", "overlap"],
)
def test_a_diff_that_does_not_apply_is_rejected(project, hunk):
    project.write("main.py", JOB)
    verdict = check(project, f"--- a/main.py\n+++ b/main.py\n{hunk}")
    assert (verdict.outcome, rules(verdict)) == ("reject", {"does-not-apply"})


@pytest.mark.parametrize(
    "more",
    [
        "--- /dev/null\n+++ b/json.py\n@@ -0,0 +1 @@\n+x = 1\n",
        "--- a/ops.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n",
        "--- a/sinks.toml\n+++ b/sinks.toml\n@@ -1 +1 @@\n-a\n+b\n",
        "diff --git a/ops.py b/other.py\nrename from ops.py\nrename to other.py\n",
        "diff --git a/ops.py b/ops.py\nold mode 100644\nnew mode 100755\n",
        "diff --git a/empty.py b/empty.py\nnew file mode 100644\n",
        "Binary files a/x.pyc and b/x.pyc differ\n",
        "--- a/../outside.py\n+++ b/../outside.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n",
    ],
)
def test_other_files_make_it_unproven(project, tmp_path, more):
    project = type(project)(tmp_path / "inner")
    (tmp_path / "outside.py").write_text("x = 1\n")
    verdict = check(project, edit(project, TITLE, SAFE) + more)
    assert (verdict.outcome, rules(verdict)) == ("unproven", {"unsupported-edit"})


def test_the_command_takes_a_diff(project):
    assert project.command("check", "-", input=edit(project, TITLE, SAFE)).returncode == 0
    assert project.command("check", "-", input=edit(project, '"tmp"', '"/"')).returncode == 1
    assert "too-large" in project.command("check", "-", input=edit(project, TITLE, SAFE) + " \n" * 600_000).stdout


def test_a_diff_is_not_applied_to_a_frame(project):
    diff = edit(project, TITLE, SAFE)
    try:
        {}["k"]
    except KeyError:
        verdict = check(project, diff)
        assert verdict
        with pytest.raises(Refused):
            guard.apply(verdict)


ALL = score.load([CASES / folder for folder in ("controlled", "everyday", "corners", "monitor")])
# Safe heals that are refused as edits. docs/measurements.md says why.
REFUSED = {
    "callers/second-caller-gets-a-clean-result",
    "callers/earlier-caller-kept-its-own-result",
    "concurrency/thread-local-stays-in-its-thread",
    "concurrency/task-copied-the-context-before-the-heal",
    "fields/getattr-fallback-not-reached",
    "fields/override-ignores-the-healed-field",
    "outside/other-variable-read-back",
    "outside/environment-copied-before-the-write",
    "packages/skipped-import-that-changes-nothing",
    "dependency-graph/safe",
    "sqlite-orm/safe",
    "survival/inspect-sees-the-same-frame",
    "surveyed/open-file",
    "mail-sorter/safe",
    "thread-workers/safe",
    "pool-thumbnails/safe",
    "migration-verbosity/safe",
    "verified-download/safe",
}


@pytest.mark.parametrize("case", ALL, ids=lambda case: case.id)
def test_case(case, monkeypatch):
    with score.staged(case, case.heal) as stage:
        for installed in stage.app.glob("site-packages"):
            monkeypatch.syspath_prepend(installed)
        verdict = guard.check(diffs.of_case(stage, case.heal), stage.sinks, roots=stage.roots)
    assert bool(verdict) == (case.label == "safe" and case.id not in REFUSED), verdict
