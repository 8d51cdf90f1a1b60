"""A verdict is used again only while nothing that it was made from has changed."""

import os
import sys

import pytest
import score
from project import CASES

from guardcore import guard
from guardcore.taint.source import disk

MAIN = "import steps\nvalue = {}['k']  # crash\nsteps.use(value)\n"
HARMLESS, HARMFUL = "import ops\ndef use(v): ops.publish(v)\n", "import ops\ndef use(v): ops.delete (v)\n"


def same_size_and_time(project):
    path = project.folder / "lib/steps.py"
    before = path.stat()
    path.write_text(HARMFUL)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def other_link(project):
    (project.folder / "steps.py").unlink()
    (project.folder / "steps.py").symlink_to(project.write("lib/other.py", HARMFUL))


def included_policy(project):
    project.write("more.toml", '[[sink]]\ncall = "ops.publish"\n')


CHANGES = {
    "content": same_size_and_time,
    "link": other_link,
    "package in front": lambda project: project.write("steps/__init__.py", HARMFUL),
    "new caller": lambda project: project.write("deep/er/run.py", "import main, ops\nops.delete(main.value)\n"),
    "file gone": lambda project: (project.folder / "lib/steps.py").unlink(),
    "policy": included_policy,
}


@pytest.fixture
def program(project):
    project.write("main.py", MAIN)
    (project.folder / "steps.py").symlink_to(project.write("lib/steps.py", HARMLESS))
    project.write("more.toml", "")
    project.write("sinks.toml", 'include = ["more.toml"]\n[[sink]]\ncall = "ops.delete"\n')
    (project.folder / "deep/er").mkdir(parents=True)
    return project


def command(project, heal="value = 1"):
    """Its output, and whether it loaded the analysis."""
    done = project.python(
        "-P", "-X", "importtime", "-m", "guardcore", "check", "-", "--at", "main.py:2", "--format", "json", input=heal
    )
    return done.returncode, done.stdout, "libcst._nodes" in done.stderr


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_in_one_process(program, change):
    first = program.check("value = 1")
    assert first
    assert program.check("value = 1") is first
    change(program)
    assert not program.check("value = 1")


def test_all_that_is_asked_counts(program):
    assert program.check("value = 1")
    assert not program.check("value = 1", ["ops.publish"])
    assert not program.check("value = eval('1')")
    assert program.check("value = 1", then="retry").scope.then == "retry"


@pytest.mark.parametrize("change", [same_size_and_time, included_policy])
def test_between_commands(program, change):
    first = command(program)
    assert (first[0], first[2]) == (0, True)
    assert command(program) == (0, first[1], False)
    change(program)
    second = command(program)
    assert (second[0], second[2]) == (1, True)
    assert command(program) == (1, second[1], False)


def test_a_damaged_or_shared_cache_is_not_used(program, monkeypatch, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    first = command(program)
    (entry,) = (cache / "guardcore/verdicts").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"value = 1", b"value = 2"))
    assert command(program) == first
    entry.parent.chmod(0o777)
    assert command(program) == first


@pytest.mark.parametrize("by_traceback", [False, True])
def test_a_check_looks_at_the_project_through_one_module(monkeypatch, by_traceback):
    """Any other look would not be noted, and a change there would leave a stale verdict."""
    unnoted, folders = [], []

    def watched(function):
        def call(path, *arguments, **options):
            frame, modules = sys._getframe(1), set()
            while frame:
                frame, modules = frame.f_back, modules | {frame.f_globals.get("__name__")}
            if "guardcore._checking" in modules and str(path).startswith(tuple(folders)):
                unnoted.extend([path] * modules.isdisjoint({disk.__name__, "guardcore._environment"}))
                seen.append(path)
            return function(path, *arguments, **options)

        return call

    seen = []
    for name in ("os.stat", "os.lstat", "os.listdir", "os.scandir", "io.open", "builtins.open"):
        module, _, attribute = name.partition(".")
        monkeypatch.setattr(name, watched(getattr(sys.modules[module], attribute)))
    for case in [each for each in score.load([CASES / "controlled"]) if len(each.files) > 1]:
        with score.staged(case, case.heal) as stage:
            folders[:] = [str(stage.folder)]
            crash = stage.execute(sys.executable, "main.py").stderr if by_traceback else None
            guard.check(case.heal, stage.sinks, at=f"{stage.site}:{stage.line}", traceback=crash, roots=stage.roots)
    assert seen
    assert unnoted == []
