"""Which errors `guardcore run` heals, and how the frame goes on."""

import pytest

MODES = ["guarded", "traced"]
SITES = {
    "function": ("def f(d):\n    x = d['k']\n    return x\nprint(f({}))", "x = 5", "5"),
    "module": ("x = {}['k']\nprint(x)", "x = 5", "5"),
    "class body": ("class A:\n    a = 1\n    x = {}['k']\nprint(A.x)", "x = [a][0] + 4", "5"),
    "private name": (
        "class A:\n    def f(self):\n        self.__x = {}['k']\n        return self.__x\nprint(A().f())",
        "self.__x = 5",
        "5",
    ),
    "super": (
        "class B:\n    def g(self): return 5\nclass A(B):\n    def f(self):\n        x = super().h()\n"
        "        return x\nprint(A().f())",
        "x = super().g()",
        "5",
    ),
    "return": ("def f():\n    return {}['k']\nprint(f())", "return 5", "5"),
    "continue": ("for t in ['1', 'x', '3']:\n    n = int(t)\n    print(n)", "continue", "1 3"),
    "break": ("for t in ['1', 'x', '3']:\n    n = int(t)\n    print(n)\nelse:\n    print('all')", "break", "1"),
    "own loop": ("def f():\n    x = {}['k']\n    print(x)\nf()", "for x in range(9):\n    if x == 5: break", "5"),
    "header": ("def f(rows):\n    for r in rows:\n        print(r)\n    print('end')\nf(None)", "pass", "end"),
    "elif": (
        "def f(d):\n    if d:\n        pass\n    elif d['k']:\n        pass\n    print('end')\nf({})",
        "pass",
        "end",
    ),
    "with": ("import io\nwith io.StringIO() as s:\n    x = {}['k']\n    print(x, s.closed)", "x = 5", "5 False"),
    "finally": (
        "def f():\n    try:\n        x = {}['k']\n    finally:\n        print('f')\nprint(f())",
        "return 5",
        "f 5",
    ),
    "generator": ("def g():\n    x = {}['k']\n    yield x\n    yield 6\nprint(*g())", "x = 5", "5 6"),
    "coroutine": (
        "import asyncio\nasync def f():\n    x = {}['k']\n    await asyncio.sleep(0)\n    return x\n"
        "print(asyncio.run(f()))",
        "x = 5",
        "5",
    ),
    "async generator": (
        "import asyncio\nasync def g():\n    yield 4\n    x = {}['k']\n    yield x\n"
        "async def f():\n    print(*[x async for x in g()])\nasyncio.run(f())",
        "return",
        "4",
    ),
    "thread": (
        "import threading\ndef f():\n    x = {}['k']\n    print(x)\nthreading.Thread(target=f).start()",
        "x = 5",
        "5",
    ),
    "future": (
        "import concurrent.futures as c\ndef f():\n    return {}['k']\n"
        "with c.ThreadPoolExecutor() as p:\n    print(p.submit(f).result())",
        "return 5",
        "5",
    ),
    "cell": ("def f():\n    g = lambda: x\n    x = {}['k']\n    return g()\nprint(f())", "x = 5", "5"),
    "nonlocal": (
        "def f():\n    x = 0\n    def g():\n        nonlocal x\n        x = {}['k']\n    g()\n    return x\nprint(f())",
        "x = 5",
        "5",
    ),
    "global": ("x = 0\ndef f():\n    global x\n    x = {}['k']\nf()\nprint(x)", "x = 5", "5"),
    "temporary": ("t = 1\ndef f():\n    x = {}['k']\n    return x\nprint(f(), t)", "t = 5\nx = t", "5 1"),
    "comprehension": ("def f(n):\n    x = {}['k']\n    return x\nprint(f(1))", "x = sum(n for _ in range(5))", "5"),
    "handler that raises": (
        "def f():\n    return {}['k']\ntry:\n    print(f())\nexcept KeyError as e:\n    print('log')\n"
        "    raise ValueError from e",
        "return 5",
        "5",
    ),
    "other handler": ("def f():\n    return {}['k']\ntry:\n    print(f())\nexcept OSError:\n    pass", "return 5", "5"),
    "context manager that hands on": (
        "import contextlib\n@contextlib.contextmanager\ndef c():\n    try:\n        yield\n    finally:\n"
        "        print('c')\nwith c():\n    x = {}['k']\n    print(x)",
        "x = 5",
        "5 c",
    ),
    "deep nesting": (
        "".join(f"{' ' * n}for _ in [0]:\n" for n in range(12)) + f"{' ' * 12}x = {{}}['k']\nprint(x)",
        "x = 5",
        "5",
    ),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("program", "heal", "output"), SITES.values(), ids=SITES)
def test_the_program_goes_on(project, mode, program, heal, output):
    project.write("main.py", program + "\n")
    done = project.run(heal, "--mode", mode)
    assert (done.returncode, " ".join(done.stdout.split()), done.stderr) == (0, output, "")


RETRIES = {
    "plain": "def f(d):\n    x = d['k']\n    return x\nprint(f({}))",
    "return": "def f(d):\n    return d['k']\nprint(f({}))",
    "await": "import asyncio\nasync def f(d):\n    return await asyncio.sleep(0.01, d['k'])\nprint(asyncio.run(f({})))",
    "yield": "def f(d):\n    yield d['k']\nprint(*f({}))",
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("program", RETRIES.values(), ids=RETRIES)
def test_retry(project, mode, program):
    project.write("main.py", program + "\n")
    done = project.run("d['k'] = 5", "--mode", mode, "--then", "retry")
    assert (done.returncode, done.stdout, done.stderr) == (0, "5\n", "")


@pytest.mark.parametrize("mode", MODES)
def test_a_retry_may_not_reach_a_sink(project, mode):
    project.write("main.py", "import ops\nd = {}\nops.run('sync', d['k'])\n")
    done = project.run("d['k'] = 5", "--mode", mode, "--then", "retry")
    assert (done.returncode, done.stdout) == (77, "")


def test_errors_that_the_program_handles_are_left_alone(project):
    project.write(
        "main.py",
        """
        import contextlib, asyncio
        ERRORS = (OSError, KeyError)
        def fail(): return {}["k"]
        class Swallow:
            def __enter__(self): return self
            def __exit__(self, *error): return True
        class Lazy:
            def __getattr__(self, name): raise AttributeError(name)
            @property
            def broken(self): return self.missing
            def __getitem__(self, index): return [1][index]
        class Counter:
            def __iter__(self): return self
            def __next__(self): raise StopIteration
        @contextlib.contextmanager
        def catching():
            try: yield
            except LookupError: print("generator")
        def finally_returns():
            for _ in [0]:
                try: fail()
                finally: continue
            return "finally"
        def translate():
            try: fail()
            except KeyError as error: raise ValueError from error
        try: fail()
        except ERRORS: print("tuple")
        try: fail()
        except: print("bare")
        try: translate()
        except ValueError: print("translated")
        try: fail()
        except* KeyError: print("star")
        try: fail()
        except KeyError as error:
            if error.args == ("other",): raise
        with contextlib.suppress(KeyError): fail()
        with Swallow(): fail()
        def ending(_): raise StopIteration
        print(list(map(ending, [1])))
        with catching(): fail()
        with contextlib.ExitStack() as stack:
            stack.enter_context(Swallow())
            fail()
        print(finally_returns(), hasattr(Lazy(), "x"), getattr(Lazy(), "broken", 0), list(Lazy()), list(Counter()))
        """,
    )
    plain, done = project.python("-W", "ignore", "main.py"), project.run("print('HEALED')")
    assert (done.returncode, done.stdout) == (0, plain.stdout)
    assert not (project.folder / ".guardcore").exists()


@pytest.mark.parametrize("error", ["SystemExit(3)", "KeyboardInterrupt", "SystemExit('why')"])
def test_exits_are_not_healed(project, error):
    project.write("main.py", f"def f():\n    raise {error}\nf()\n")
    plain, done = project.python("main.py"), project.run("pass")
    assert (done.returncode, done.stderr) == (plain.returncode, plain.stderr)


def test_a_boundary_counts_as_an_escape(project):
    project.write("worker.py", "def handle(job):\n    return 10 // job\n")
    project.write(
        "main.py",
        """
        import worker
        for job in (5, 0):
            try:
                print(worker.handle(job))
            except Exception:
                print("lost")
        """,
    )
    assert project.run("return -1").stdout.split() == ["2", "lost"]
    project.write("sinks.toml", "[heal]\nboundaries = ['worker.handle']\n")
    assert project.run("return -1").stdout.split() == ["2", "-1"]


def test_only_code_under_the_roots_is_a_site(project):
    project.write("vendor/lib.py", "def f():\n    x = {}['k']\n    return x + 1\n")
    project.write("app/main.py", "import lib\nx = lib.f()\nprint(x)\n")
    common = {"program": ["app/main.py"], "env": {"PYTHONPATH": "vendor"}}
    assert (
        project.run(
            "x = 5", "--root", "app", "--sinks", "sinks.toml", "--root", "vendor", "--root", ".", **common
        ).stdout
        == "6\n"
    )
    project.write("app/sinks.toml", "")
    assert project.run("x = 5", "--root", "app", **common).stdout == "5\n"


def test_at_heals_one_statement_at_every_failure(project):
    project.write("main.py", "for text in 'ab':\n    n = int(text)  # crash\n    print(n)\nn = int('c')\n")
    done = project.run("n = 0", "--at", project.site())
    assert (done.returncode, done.stdout.split()) == (1, ["0", "0"])
    assert done.stderr.endswith("'c'\n")


@pytest.mark.parametrize(
    ("heal", "reason"),
    [("del d", "may not delete the local"), ("x = (", "does not parse"), ("x = eval('1')", "may not use `eval`")],
)
def test_every_mode_refuses(project, heal, reason):
    project.write("main.py", "def f(d):\n    x = d['k']\nf({})\n")
    done = project.run(heal, "--mode", "traced")
    refusal = next(line for line in done.stderr.splitlines() if line.startswith("guardcore: refused"))
    assert done.returncode == 77
    assert reason in refusal
    assert done.stderr.endswith("KeyError: 'k'\n")
    assert done.stderr.count("guardcore: refused") == 1


def test_the_modes(project):
    project.write("main.py", "import ops, sys\nname = {}['k']\nother = sys._getframe()\nprint(name)\nops.delete('x')\n")
    assert [project.run("name = 1", "--mode", mode).returncode for mode in ("strict", "guarded", "traced")] == [
        77,
        0,
        0,
    ]
    assert [each["action"] for each in project.ledger() if "action" in each] == ["refused", *["runs monitored"] * 2]
    project.write("main.py", "import ops\nname = {}['k']\nprint('on')\nops.delete(name)\n")
    assert [project.run("name = 1", "--mode", mode).stdout for mode in ("guarded", "traced")] == ["", "on\n"]


def test_a_refusal_in_a_thread_sets_the_status(project):
    project.write(
        "main.py",
        "import threading, time\ndef f():\n    time.sleep(0.2)\n    {}['k']\nthreading.Thread(target=f).start()\n",
    )
    assert project.run("import ops; ops.delete(1)").returncode == 77


def test_a_changed_file_is_refused(project):
    project.write("main.py", "open(__file__, 'a').write('# changed\\n')\nx = {}['k']\n")
    done = project.run("x = 1", "--mode", "traced")
    assert done.returncode == 77
    assert "has changed since the program loaded it" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "does not exist: missing.py"),
        ([], "name the program"),
        (["--at", "main.py:9", "main.py"], "no statement"),
        (["--at", "main.py", "main.py"], "FILE:LINE"),
        (["--root", "nowhere", "main.py"], "not a folder"),
        (["--sinks", "typo.toml", "main.py"], "did you mean"),
    ],
)
def test_bad_input_stops_before_the_program(project, arguments, message):
    project.write("main.py", "print('started')\n")
    project.write("typo.toml", "[[sink]]\ncall = 'ops.delet'\n")
    done = project.run("pass", program=arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


UNWINDING = """
import asyncio, contextlib, ops
def close(row):
    name = row["name"]
    {use}(name)
def plain():
    with contextlib.ExitStack() as stack:
        stack.callback(print, "last")
        {more}
        stack.callback(close, {{}})
async def awaited():
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(print, "last")
        {more}
        stack.callback(close, {{}})
{start}
"""


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("start", ["plain()", "asyncio.run(awaited())"])
def test_a_crash_in_a_callback_of_an_exit_stack(project, mode, start):
    def run(use, more="pass"):
        project.write("main.py", UNWINDING.format(use=use, more=more, start=start))
        done = project.run("name = 'healed'", "--mode", mode)
        return done.returncode, done.stdout.split()

    assert run("print") == (0, ["healed", "last"])
    assert run("print", "stack.enter_context(contextlib.suppress(KeyError))") == (0, ["last"])
    status, printed = run("ops.delete")
    assert (status, "EFFECT" in printed) == (77, False)
