"""Sites on a line that holds parts of several statements."""

import difflib

import pytest
from project import rules

BODY = "path = job['path']; ops.delete(path)  # crash"
HEADERS = [
    "def purge(job):",
    "def purge(job, tries=int('3')):",
    "def purge(job: dict) -> None:",
    "def purge(\n job\n):",
]


def crash_from_outside(project, call):
    crashed = project.python("-c", f"import lib; {call}")
    assert "KeyError" in crashed.stderr
    return crashed.stderr


@pytest.mark.parametrize("header", HEADERS)
def test_running_a_def_does_not_reach_the_body_on_its_line(project, header):
    project.write("lib.py", f"import ops\n{header} {BODY}\n")
    assert "site-not-reached" in rules(project.check("path = 'x'", at=project.site("lib.py")))
    verdict = project.check("path = 'x'", traceback=crash_from_outside(project, "lib.purge({})"))
    assert "healed-data" in rules(verdict)


def test_a_method_on_one_line_is_no_part_of_its_class_body(project):
    project.write("lib.py", f"import ops\nclass Job:\n    def purge(self, job): {BODY}\n")
    assert not project.check("path = 'x'", at=project.site("lib.py"))
    assert not project.check("path = 'x'", traceback=crash_from_outside(project, "lib.Job().purge({})"))


def test_an_edit_to_a_function_on_one_line_is_followed_into_it(project):
    old = project.write("lib.py", "import ops\ndef purge(job): path = job['path']; ops.delete(path)\n").read_text()
    new = old.replace("job['path']", "job.get('path', 'x')")
    diff = difflib.unified_diff(old.splitlines(True), new.splitlines(True), "a/lib.py", "b/lib.py")
    patch = "".join(diff)
    assert rules(project.check(patch, at=None)) == {"site-not-reached"}
    project.write("main.py", "import lib\nlib.purge({})\n")
    assert rules(project.check(patch, at=None)) == {"healed-data"}


@pytest.mark.parametrize(("use", "outcome"), [("print", "allow"), ("ops.delete", "reject")])
def test_a_function_on_one_line_may_be_healed_with_a_return(project, use, outcome):
    project.write("main.py", f"import ops\ndef title(job): return job['title']  # crash\n{use}(title({{}}))\n")
    assert project.check("return 'x'").outcome == outcome
    assert project.check("return 'x'", traceback=project.traceback()).outcome == outcome


def test_a_failed_default_is_the_def_and_not_its_body(project):
    project.write("main.py", "import ops\ndef title(\n job={}['job']): return job  # crash\nops.delete(title(1))\n")
    assert rules(project.check("return 'x'", traceback=project.traceback())) == {"misplaced-jump"}
    assert not project.check("title = str", traceback=project.traceback())


@pytest.mark.parametrize(
    "statement",
    [
        "if (folder and\n    job['n']): print()  # crash\nelse: folder = 'other'",
        "for folder in (\n    job['n']): print()  # crash",
        "with open(\n    job['n']) as folder: print()  # crash",
        "match job:\n    case {} if job['n']: print()  # crash\n    case _: folder = 'other'",
    ],
)
@pytest.mark.parametrize(("target", "is_safe"), [("folder", False), ("'tmp'", True)])
def test_a_header_may_fail_on_the_line_of_its_body(project, statement, target, is_safe):
    project.write("main.py", f"import ops\njob, folder = {{}}, 'tmp'\n{statement}\nops.delete({target})\n")
    assert bool(project.check("pass")) == is_safe
    assert bool(project.check("pass", traceback=project.traceback())) == is_safe


def test_a_heal_may_leave_a_loop_on_one_line(project):
    project.write("main.py", "for row in [{'n': 1}, {}, {'n': 3}]: print(row['n'])\n")
    done = project.run("continue")
    assert (done.returncode, done.stdout) == (0, "1\n3\n")


def test_a_heal_may_not_leave_a_loop_that_has_not_begun(project):
    project.write("main.py", "for row in {}['rows']: print(row)  # crash\n")
    assert rules(project.check("continue")) == {"misplaced-jump"}
    assert project.run("continue").returncode == 77
