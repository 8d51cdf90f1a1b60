"""The package as a whole: how it installs, what imports what, and that the manual matches it."""

import ast
import shutil
import subprocess
import sys
import typing
import zipfile

import pytest
from project import REPOSITORY

from guardcore.taint.ir import nodes
from guardcore.taint.static import expressions, prove, statements  # noqa: F401 - `prove` loads the others in order


def source_files(folder):
    paths = (REPOSITORY / folder).rglob("*")
    return [
        path
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts and path.parent.resolve() == path.parent
    ]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    copy = tmp_path_factory.mktemp("build") / "checkout"
    shutil.copytree(
        REPOSITORY, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "tests")
    )
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", "-w", copy / "dist", copy]
    subprocess.run(build, check=True, capture_output=True)
    return zipfile.ZipFile(next((copy / "dist").glob("*.whl")))


def test_the_wheel_has_every_file_once_and_under_one_name(wheel):
    expected = {
        ("" if folder == "guardcore" else "guardcore/") + path.relative_to(REPOSITORY).as_posix()
        for folder in ("guardcore", "taint", "sinks")
        for path in source_files(folder)
    }
    assert sorted(name for name in wheel.namelist() if ".dist-info/" not in name) == sorted(expected)


def test_the_wheel_works_for_a_user_with_modules_of_the_same_names(wheel, project, tmp_path_factory):
    installed = tmp_path_factory.mktemp("installed")
    wheel.extractall(installed)
    project.write("sinks.py", "def purge(name):\n    print(name)\n")
    project.write("taint.py", "raise SystemExit('the wrong module')\n")
    project.write(
        "main.py",
        """
        import guardcore, sinks
        try:
            name = {}["name"]
        except KeyError:
            print(guardcore.__file__, guardcore.guard.check("name = 1", [sinks.purge]).outcome)
        sinks.purge(name)
        """,
    )
    output = project.python("main.py", env={"PYTHONPATH": str(installed)}).stdout
    assert output.split() == [str(installed / "guardcore" / "__init__.py"), "reject"]


def test_importing_loads_no_parser(project):
    heavy = "{'libcst', 'astroid', 'networkx', 'rich', 'guardcore.taint'}"
    assert project.python("-c", f"import sys, guardcore; print({heavy} & set(sys.modules))").stdout == "set()\n"


def test_a_verdict_never_loads_astroid(project):
    project.write("main.py", "value = {}['k']\n")
    script = (
        "import sys, guardcore; print(guardcore.guard.check('pass', at='main.py:1').outcome, 'astroid' in sys.modules)"
    )
    assert project.python("-c", script).stdout == "allow False\n"


@pytest.mark.parametrize(("folder", "allowed"), [("sinks", ()), ("taint", ("guardcore.sinks",))])
def test_imports_go_one_way(folder, allowed):
    for path in (REPOSITORY / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level <= len(path.relative_to(REPOSITORY / folder).parts), path
                assert node.level or not node.module.startswith("guardcore") or node.module.startswith(allowed), path


def test_the_interpreter_handles_every_operation():
    assert set(statements.RULES) == set(typing.get_args(nodes.Stmt))
    assert set(expressions._RULES) == set(typing.get_args(nodes.Expr))
