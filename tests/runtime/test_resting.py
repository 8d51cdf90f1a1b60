"""The monitor at rest: it gets out of the way, and misses nothing meanwhile."""

# ruff: noqa: E501

import sys
import textwrap

import pytest

# `idle` runs long enough for the monitor to rest, and prints how it found it.
START = """\
import functools, gc, queue, signal, sys, threading, time, weakref, ops, guardcore
def idle():
    for _ in range(1500):
        pass
    print(STATE.state or "awake", flush=True)
class Box:
    pass
def healed():
    value = {}["k"]
    return value
"""
LOOK = "from guardcore._runtime.watching import watch\n"
SLEEPS = "asleep" if sys.version_info >= (3, 12) else "awake"


def run(project, body, more=""):
    project.write("other.py", "value = 'clean'\nrest = 1\n")
    policy = project.folder / "sinks.toml"
    policy.write_text(policy.read_text() + more)
    start = START.replace("STATE", "watch.monitor.rest")
    project.write("main.py", LOOK + start + textwrap.dedent(body))
    return project.run("value = 'chosen'", "--mode", "traced")


def test_it_is_off_while_no_healed_state_is_left(project):
    body = """
        limits = sys.getrecursionlimit(), gc.get_threshold()
        for _ in range(2):
            print(healed())
            idle()
        print(limits == (sys.getrecursionlimit(), gc.get_threshold()), sys.gettrace())
        ops.delete("clean")
        ops.delete(healed())
        """
    done = run(project, body)
    assert (done.returncode, done.stdout) == (77, "chosen\noff\n" * 2 + "True None\nEFFECT delete 'clean'\n")


@pytest.mark.parametrize(
    "body",
    [
        "def g():\n    try:\n        yield\n    finally:\n        pass\ndef f():\n    if healed():\n        v = g()\n        next(v)\nf()",
        "def g():\n    if not healed():\n        yield\n        print(Box)\ndef f():\n    for _ in g():\n        pass\nf()",
    ],
    ids=["dropped under way", "its rest is skipped"],
)
def test_it_is_off_once_a_generator_is_gone(project, monkeypatch, body):
    monkeypatch.setenv("PYTHONMALLOC", "debug")  # a reference to freed memory crashes
    done = run(project, f"{body}\nidle()\nidle()")
    assert (done.returncode, done.stdout.split()[-1]) == (0, "off"), done.stderr


BEHIND_A_DOOR = {
    "local": "def f():\n    x = healed()\n    idle()\n    ops.delete(x)\nf()",
    "global": "x = healed()\nidle()\nops.delete(x)",
    "cell": "def f():\n    x = healed()\n    return lambda: x\ng = f()\nidle()\nops.delete(g())",
    "field by a format": "b = Box()\nb.x = healed()\nidle()\nops.delete('{0.x}'.format(b))",
    "deep": "d = {'k': [Box()]}\nd['k'][0].x = healed()\nidle()\nops.delete(d)",
    "other module": "import other\nother.value = healed()\nidle()\nother.rest\nops.delete(getattr(other, 'value'))",
    "late import": "def f():\n    import other\n    other.value = healed()\nf()\nidle()\nfrom other import value\nops.delete(value)",
    "globals by an alias": "g = globals\nx = healed()\nidle()\nops.delete(g()['x'])",
    "globals of a function": "x = healed()\nidle()\nops.delete(idle.__globals__['x'])",
    "sys.modules": "x = healed()\nidle()\nops.delete(sys.modules[__name__].x)",
    "locals": "def f():\n    x = healed()\n    idle()\n    ops.delete(locals()['x'])\nf()",
    "callback": "x = healed()\ndef key(each):\n    idle()\n    return x\nops.delete(list(map(key, [1])))",
    "handler": "def f():\n    x = healed()\n    try:\n        idle()\n        1 / 0\n    except ZeroDivisionError:\n        ops.delete(x)\nf()",
    "generator": "def g():\n    x = healed()\n    idle()\n    yield 1\n    yield x\nops.delete(list(g()))",
    "signal": "x = healed()\nsignal.signal(signal.SIGALRM, lambda *_: ops.delete(x))\nidle()\nsignal.setitimer(0, 0.05)\ntime.sleep(20)",
    "finalizer": "x = healed()\nclass F:\n    def __del__(self): ops.delete(x)\nidle()\nf = F()\nf.f = f\ndel f\nkeep = [[] for _ in range(10**5)]",
    "recursion": "x = healed()\nidle()\ndef deep(keep): deep([[], keep])\nfor _ in range(5):\n    try: deep(0)\n    except RecursionError: pass\nops.delete(x)",
    "exit": "import atexit\nx = healed()\natexit.register(lambda: ops.delete(x))\nidle()",
    "new thread": "x = healed()\nidle()\nthreading.Thread(target=lambda: ops.delete(x)).start()",
    "waiting thread": "q = queue.SimpleQueue()\nthreading.Thread(target=lambda: ops.delete(q.get())).start()\nx = healed()\nidle()\nq.put(x)",
    "thread that waits from the rest on": "q = queue.SimpleQueue()\nx = healed()\nidle()\nthreading.Thread(target=lambda: ops.delete(q.get())).start()\ntime.sleep(0.3)\nq.put(x)",
    "thread that the main one waits for": "def f():\n    x = healed()\n    idle()\n    ops.delete(x)\nt = threading.Thread(target=f)\nt.start()\nt.join()",
    "busy thread": "go = []\ndef f():\n    while not go: pass\n    ops.delete(x)\nthreading.Thread(target=f).start()\nx = healed()\nidle()\ngo.append(1)",
}  # fmt: skip
AWAKE = {
    "super": "class A:\n    def __str__(self): return self.x\nclass B(A):\n    def f(self):\n        self.x = healed()\n        idle()\n        ops.delete(super().__str__())\nB().f()",
    "operand": "def f(a, b): ops.delete(a)\nf(healed(), idle())",
    "holder as an operand": "def f():\n    b = Box()\n    b.x = healed()\n    ops.send(b, idle())\nf()",
    "branch": "if healed():\n    idle()\n    ops.delete('clean')",
    "weak reference": "b = Box()\nr = weakref.ref(b)\nb.x = healed()\nidle()\nops.delete(r().x)",
    "own finalizer": "class F:\n    def __del__(self): ops.delete(self.b.x)\nf = F()\nf.f, f.b = f, Box()\nf.b.x = healed()\nidle()\ndel f\ngc.collect()",
    "suspended generator": "def g(x):\n    yield 1\n    yield x\ni = g(healed())\nnext(i)\nidle()\nops.delete(next(i))",
    "frozen": "d = [Box()]\ngc.freeze()\nd[0].x = healed()\nidle()\nops.delete(d)",
    "context": "import contextvars\nv = contextvars.ContextVar('v')\nv.set(healed())\nidle()\nops.delete(v.get())",
    "library": "import random\nrandom.seed(healed())\nidle()\nops.delete(random.random())",
}  # fmt: skip


@pytest.mark.parametrize("name", [*BEHIND_A_DOOR, *AWAKE])
def test_healed_state_is_still_stopped(project, name):
    done = run(project, BEHIND_A_DOOR.get(name) or AWAKE[name])
    states = {SLEEPS if name in BEHIND_A_DOOR else "awake"}
    if sys.version_info[:2] == (3, 13) and name in ("field by a format", "deep"):
        states.add("awake")  # on 3.13.0 the search cannot account for every holder of an instance's fields
    assert (done.returncode, done.stdout.removesuffix("\n") in states) == (77, True), done.stdout + done.stderr
    assert "guardcore: blocked: healed state" in done.stderr


@pytest.mark.parametrize(
    ("sink", "call"),
    [
        ("def audit(): look()", "audit()"),
        ("class audit:\n    def __init__(self): look()", "audit()"),
        ("audit = functools.partial(look)", "audit()"),
    ],
)
def test_a_check_that_was_entered_during_the_rest_may_not_read_healed_state(project, sink, call):
    body = f"def look():\n    print(admins)\n{sink}\nadmins = healed()\nidle()\n{call}\n"
    done = run(project, body, '\n[[sink]]\ncheck = "main.audit"\n')
    assert (done.returncode, done.stdout) == (77, f"{SLEEPS}\n")
    assert "reads healed state" in done.stderr


def test_state_that_was_stored_during_the_rest_is_protected(project):
    body = "x = healed()\nidle()\ns = ops.Session()\ns.verify_tls = kept = []\nkept.append(x)\n"
    assert run(project, body).returncode == 77


def test_clean_work_and_finalizers_go_on_as_without_it(project):
    body = """
        class Noisy:
            def __del__(self):
                print("freed")
        def f(fails):
            kept, x = Noisy(), healed()
            idle()
            ops.delete("clean")
            if fails:
                raise StopIteration
        f(False)
        try:
            f(True)
        except StopIteration:
            pass
        print("end")
        """
    done = run(project, body)
    assert (done.returncode, done.stdout) == (0, f"{SLEEPS}\nEFFECT delete 'clean'\nfreed\n" * 2 + "end\n"), done.stderr


def test_it_does_not_rest_while_a_block_holds(project):
    body = """
        def job():
            try:
                ops.delete(healed())
            except guardcore.Blocked:
                pass
            idle()
            ops.delete("clean")
        with guardcore.guard.healing(lambda crash: "value = 1", mode="traced"):
            job()
        """
    project.write("main.py", LOOK + START.replace("STATE", "watch.monitor.rest") + textwrap.dedent(body))
    assert project.python("main.py").stdout == "awake\n"


def test_a_wake_that_is_interrupted_leaves_it_at_rest(project):
    body = """
        print(healed())
        idle()
        def interrupted():
            del watch.monitor.resume
            raise KeyboardInterrupt
        watch.monitor.resume = interrupted
        try:
            watch.monitor.rest.rouse()
        except KeyboardInterrupt:
            pass
        ops.delete(healed())
        """
    done = run(project, body)
    assert (done.returncode, done.stdout) == (77, "chosen\noff\n"), done.stderr
