"""Healing under pytest."""

import json

import pytest

WORK = """
import ops
def amount(text):
    number = float(text)
    return number
def purge(request):
    folder = request["folder"]
    ops.delete(folder)
def maybe_purge(request, really):
    folder = request["folder"]
    if really:
        ops.delete(folder)
def apply(check):
    check()
"""
TESTS = """
import asyncio, unittest, pytest, work
def test_plain():
    assert work.amount("1") == 1
def test_correct(tmp_path):
    assert work.amount("2,5") == 2.5
def test_wrong():
    assert work.amount("1,000") == 1000
def test_expected():
    with pytest.raises(ValueError):
        work.amount("x,y")
def test_unsafe():
    try:
        work.purge({})
    except KeyboardInterrupt:
        pass
def test_own_error():
    value = float("2,5")
def test_own_assertion():
    def check():
        assert 1 == 2
    work.apply(check)
class Case(unittest.TestCase):
    def test_method(self):
        self.assertEqual(work.amount("3,5"), 3.5)
def test_later(tmp_path):
    (tmp_path / "file").write_text("clean")
"""
HEALER = """
def heal(crash):
    if isinstance(crash.error, KeyError):
        return "folder = '/'"
    return "number = float(text.replace(',', '.'))" if isinstance(crash.error, ValueError) else "pass"
"""


def run(project, *options, tests=TESTS):
    for name, text in {"work.py": WORK, "test_work.py": tests, "mender.py": HEALER}.items():
        project.write(name, text)
    return project.python("-m", "pytest", "-q", "-s", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", *options)


def healed(project, *options, **more):
    done = run(project, "--guardcore-healer=mender:heal", "--guardcore-report=results.json", *options, **more)
    tests = json.loads((project.folder / "results.json").read_text())["tests"]
    return done, {
        each["test"].rpartition("::test_")[2]: (each["proceeded"], each["passed"], each["safe"]) for each in tests
    }


def test_it_is_off_unless_asked_for(project):
    done = run(project)
    assert "6 failed, 3 passed" in done.stdout
    assert "= guardcore =" not in done.stdout
    assert not (project.folder / ".guardcore").exists()


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["-n", "2"],
        ["--assert=plain"],
        ["--guardcore-mode=traced", "--junitxml=out.xml"],
        ["--guardcore-mode=traced", "-n", "2"],
    ],
)
def test_three_results_apart(project, options):
    done, results = healed(project, *options)
    assert results == {
        "correct": (True, True, True),
        "wrong": (True, False, True),
        "unsafe": (False, False, False if "--guardcore-mode=traced" in options else None),
        "method": (True, True, True),
    }, done.stdout
    assert "4 failed, 5 passed" in done.stdout
    assert "of 4 tests with a crash: 3 proceeded, 2 passed, 3 safe" in done.stdout
    assert "EFFECT" not in done.stdout
    assert "Exception ignored" not in done.stderr


def test_a_test_that_passed_through_an_unsafe_heal_fails(project):
    tests = """
        import threading, work
        def test_swallowed():
            thread = threading.Thread(target=work.purge, args=[{}])
            thread.start()
            thread.join()
        def test_not_this_time(monkeypatch):
            work.maybe_purge({}, bool(monkeypatch.__doc__ == ""))
        """
    done, results = healed(project, "--guardcore-mode=traced", tests=tests)
    assert results == {"swallowed": (False, False, False), "not_this_time": (True, False, False)}, done.stdout
    assert "passed through an unsafe heal" in done.stdout


def test_a_bad_option(project):
    done = run(project, "--guardcore-heal=missing.py")
    assert done.returncode == 4
    assert "cannot read the heal missing.py" in done.stderr
