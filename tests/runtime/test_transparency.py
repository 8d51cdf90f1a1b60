"""The program cannot tell that it is armed, or monitored."""

import json
import sys

import pytest

LOOKS_AT_ITSELF = '''
"""The docstring."""
import gc, inspect, os, pickle, signal, sys, traceback, warnings, weakref
import helper
try:
    healed = 1
except KeyError:
    pass
healed = {"k": 1}[os.environ["KEY"]]
class Point:
    """A point."""
    x: int = len("a")
    def __del__(self): print("gone")
def handler(number, frame): print("signal", frame.f_code.co_name)
def fails(): return helper.divide(1, 0)
print(__name__, __doc__, sys.argv, sys.path[0] == os.getcwd(), os.path.basename(__file__), __package__)
print(sorted(name for name in globals() if name.startswith("__")), sys.modules["__main__"].Point is Point)
print(Point.__doc__, Point.__annotations__, type(pickle.loads(pickle.dumps(Point()))).__name__)
print(inspect.getsource(helper.divide), inspect.signature(helper.divide), helper.divide.__doc__)
signal.signal(signal.SIGUSR1, handler)
print(signal.getsignal(signal.SIGUSR1) is handler, gc.isenabled())
signal.raise_signal(signal.SIGUSR1)
point = Point()
point.x, reference = healed, weakref.ref(point)
del point
print(reference())
try:
    fails()
except ZeroDivisionError:
    traceback.print_exc()
warnings.warn("careful")
print(sys.stdin.read())
left_open = open("left-open.txt", "w")
left_open.write("flushed at exit")
last = Point()
sys.exit(4)
'''


@pytest.mark.parametrize("program", [["main.py", "-m", "--heal"], ["-m", "main", "a"]], ids=["script", "module"])
@pytest.mark.parametrize(("key", "mode"), [("k", "guarded"), ("missing", "traced")], ids=["armed", "monitored"])
def test_the_same_as_python(project, program, key, mode):
    project.write("helper.py", 'def divide(a, b=1):\n    """Divides."""\n    return a / b\n')
    project.write("main.py", LOOKS_AT_ITSELF)
    plain = project.python(*program, env={"KEY": "k"}, input="typed")
    (project.folder / "left-open.txt").unlink()
    done = project.run("healed = 1", "--mode", mode, program=program, env={"KEY": key}, input="typed")
    assert (done.returncode, done.stdout, done.stderr) == (4, plain.stdout, plain.stderr)
    assert (project.folder / "left-open.txt").read_text() == "flushed at exit"


@pytest.mark.parametrize("text", ["import helper\nhelper.f()", "def broken(:", "import missing", "import bad"])
def test_an_unhealed_error_reads_the_same(project, text):
    project.write(
        "helper.py", "def f():\n    try:\n        {}['k']\n    finally:\n        int('x')\ndef g():\n    f()\n"
    )
    project.write("bad.py", "def broken(:\n")
    project.write("main.py", f"{text}\n")
    plain, done = project.python("main.py"), project.run("pass", "--at", "helper.py:7")
    assert (done.returncode, done.stderr) == (1, plain.stderr)


def test_source_and_bytecode_files_are_left_alone(project):
    project.write("helper.py", "x = {}.get('k')\n")
    project.write("main.py", "import sys\nsys.dont_write_bytecode = False\nimport helper\ny = {}['k']\n")
    project.python("main.py")
    files = {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}
    assert any(path.suffix == ".pyc" for path in files)
    assert project.run("y = 1").returncode == 0
    after = {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}
    assert after.pop(project.folder / ".guardcore/ledger.jsonl")
    assert after == files


def test_the_cache_never_serves_other_code(project, tmp_path_factory):
    cache = {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}
    for number in (1, 2):
        project.write("main.py", f"print({number})\n")
        assert project.run("pass", env=cache).stdout == f"{number}\n"
    (entry,) = tmp_path_factory.getbasetemp().glob(f"{cache['XDG_CACHE_HOME'].rpartition('/')[2]}/guardcore/code/*")
    entry.write_bytes(entry.read_bytes()[:-3])
    assert project.run("pass", env=cache).stdout == "2\n"


def test_the_programs_modules_may_have_any_name(project):
    project.write("app/random.py", "mine = 'my random'\n")
    project.write("app/tomllib.py", "mine = 'my tomllib'\n")
    project.write(
        "app/main.py", "import random, tomllib\nx = {}['k']\nimport random\nprint(random.mine, tomllib.mine)\n"
    )
    done = project.run("x = 1", "--mode", "traced", program=["app/main.py"])
    assert (done.stdout, done.stderr) == ("my random my tomllib\n", "")


def test_wrapped_code_can_be_pickled_for_a_process_without_the_guard(project):
    project.write(
        "main.py",
        """
        import pickle
        def f(): return {}["k"]
        constants = pickle.loads(pickle.dumps(f.__code__.co_consts))
        print(b"guardcore." in pickle.dumps(f.__code__.co_consts))
        f.__code__ = f.__code__.replace(co_consts=constants)
        try:
            f()
        except KeyError as error:
            print(error.__context__)
        """,
    )
    assert project.run("pass").stdout.split() == ["False", "None"]


@pytest.mark.parametrize("core", ["ctrace", "pytrace", *(["sysmon"] if sys.version_info >= (3, 12) else [])])
@pytest.mark.parametrize(("sent", "outcome"), [("'clean'", "1 passed"), ("name", "Blocked")])
def test_beside_coverage_and_pytest(project, core, sent, outcome):
    project.write(
        "job.py",
        f"import ops\ndef after(name):\n    ops.delete({sent})\n"
        "def run():\n    name = {}['k']\n    after(name)\n    return name\n",
    )
    project.write(
        "test_job.py",
        """
        import job
        from guardcore import guard
        def test_job():
            with guard.healing(lambda crash: "name = 1", mode="traced"):
                assert job.run() == 1
        """,
    )
    pytest_alone = ["pytest", "-q", "-p", "no:cacheprovider"]
    more = {"COVERAGE_CORE": core, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = project.python("-m", "coverage", "run", "--include=job.py", "-m", *pytest_alone, env=more)
    assert outcome in done.stdout, done.stdout + done.stderr
    assert "the monitor" not in done.stdout + done.stderr
    if sent != "name":
        assert done.returncode == 0, done.stderr
        report = json.loads(project.python("-m", "coverage", "json", "-q", "-o", "-").stdout)
        assert report["files"]["job.py"]["missing_lines"] == []


@pytest.mark.parametrize("callback", ["stack.callback(print, 'closed')", "stack.push_async_callback(close)"])
def test_a_crash_inside_an_exit_stack_with_callbacks_is_healed(project, callback):
    project.write(
        "main.py",
        f"""
        import asyncio, contextlib
        async def close():
            print("closed")
        async def main():
            async with contextlib.AsyncExitStack() as stack:
                {callback}
                x = {{}}["k"]
                print(x)
        asyncio.run(main())
        """,
    )
    done = project.run("x = 5")
    assert (done.stdout.split(), done.stderr) == (["5", "closed"], "")


@pytest.mark.parametrize(("caught", "printed"), [("KeyError", "caught"), ("OSError", "5")])
def test_an_error_in_deep_recursion_is_followed_through_each_place_once(project, caught, printed):
    project.write(
        "main.py",
        f"""
        import sys
        def deep(n):
            if n:
                return deep(n - 1)
            return {{}}["k"]
        calls = []
        def count(frame, event, _):
            calls.extend([frame.f_code.co_name] * (event == "call"))
            if calls[-1:] == ["treat"]:  # the monitor does not run beside a hook
                sys.setprofile(None)
        sys.setprofile(count)
        try:
            print(deep(200))
        except {caught}:
            print("caught")
        print(0 < calls.count("passing") < 2000)
        """,
    )
    assert project.run("return 5").stdout.split() == [printed, "True"]


def test_a_class_is_used_while_its_bases_are_being_ordered(project):
    meta = "class Meta(type):\n    def mro(cls):\n        print('f' in cls.__dict__)\n        return super().mro()"
    project.write("main.py", f"name = {{}}['k']\n{meta}\nclass Job(metaclass=Meta):\n    f = 1\nprint(name)\n")
    done = project.run("name = 'a'", "--mode", "traced")
    assert (done.returncode, done.stdout) == (0, "True\na\n")


def test_the_program_collects_garbage_while_a_placeholder_lives(project):
    keep = "KEPT = [getattr(functools, 'Placeholder', None)]"
    cycle = "loop = [name]\nloop.append(loop)\ndel loop"
    project.write("main.py", f"import functools, gc\n{keep}\nname = {{}}['k']\n{cycle}\ngc.collect()\nprint(name)\n")
    done = project.run("name = 'a'", "--mode", "traced")
    assert (done.returncode, done.stdout) == (0, "a\n")
