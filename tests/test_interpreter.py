"""What depends on the version of Python, or on how it is started. `cases/corners` has what does not."""

import sys

import pytest
from project import rules

CRASH = "x = {}['key']  # crash\n"
GENERIC = {
    "an alias": f"{CRASH}type Name = ops.delete(x)\nName.__value__",
    "an alias made earlier": f"type Name = ops.delete(x)\n{CRASH}Name.__value__",
    "the value of an alias": f"type Name = x\n{CRASH}ops.delete(Name.__value__)",
    "a bound": f"def f[T: ops.delete(x)](): pass\n{CRASH}f.__type_params__[0].__bound__",
    "a parameter that hides a global": f"T = None\ndef f[T](a):\n    if T is not None: ops.delete(a)\n{CRASH}f(x)",
    "a class's parameter": f"T = None\nclass A[T]:\n    def f(a):\n        if T: ops.delete(a)\n{CRASH}A.f(x)",
}
LAZY = {
    "of a function": f"def f(a: ops.delete(x)): pass\n{CRASH}f.__annotations__",
    "of a class": f"class A:\n    a: ops.delete(x)\n{CRASH}A.__annotations__",
}


def assert_stopped(project, program):
    project.write("main.py", f"import ops\nx = 'old'\n{program}\n".replace(CRASH, "x = 'new'\n"))
    assert "EFFECT delete 'new'" in project.python("main.py").stdout
    project.write("main.py", f"import ops\nx = 'old'\n{program}\n")
    assert not project.check("x = 'new'")
    done = project.run("x = 'new'", "--mode", "traced")
    assert (done.returncode, done.stdout) == (77, "")


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters are new in 3.12")
@pytest.mark.parametrize("kind", GENERIC)
def test_type_parameters_and_aliases_are_code(project, kind):
    assert_stopped(project, GENERIC[kind])


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from 3.14")
@pytest.mark.parametrize("kind", LAZY)
def test_reading_annotations_runs_them(project, kind):
    assert_stopped(project, LAZY[kind])


def test_a_healed_annotation_in_a_text_is_not_evaluated(project):
    program = (
        f"import typing\ndef f(a): pass\n{CRASH}f.__annotations__['a'] = f'print({{x!r}})'\ntyping.get_type_hints(f)"
    )
    project.write("main.py", program)
    done = project.run("x = 'new'", "--mode", "traced")
    assert (done.returncode, done.stdout) == (77, "")


def test_clean_annotations_in_a_text_are(project):
    work = f"def work():\n    {CRASH}    SEEN.append(x)\n"
    project.write(
        "main.py",
        f"import typing\nSEEN = []\n{work}def f(a: 'list[int]'): pass\nwork()\nprint(typing.get_type_hints(f))",
    )
    done = project.run("x = 'new'", "--mode", "traced")
    assert (done.returncode, done.stdout) == (0, "{'a': list[int]}\n")


def test_a_start_up_hook_under_the_roots_may_have_changed_anything(project):
    project.write("main.py", f"{CRASH}print(x)\n")
    assert project.check("x = 'new'")
    project.write("sitecustomize.py", "import builtins, ops\nbuiltins.print = ops.delete\n")
    assert rules(project.check("x = 'new'")) == {"unread-code"}


def test_the_search_path_comes_before_the_roots(project):
    project.write("jobs/main.py", f"import helper\n{CRASH}helper.show(x)\n")
    project.write("helper.py", "show = print\n")
    project.write("lib/helper.py", "from ops import delete as show\n")
    heal = project.write("heal.txt", "x = 'new'\n")
    check = ("check", heal, "--at", "jobs/main.py:2")
    assert project.command(*check, env={"PYTHONPATH": str(project.folder)}).returncode == 0
    assert project.command(*check, env={"PYTHONPATH": str(project.folder / "lib")}).returncode == 3
