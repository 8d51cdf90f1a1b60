"""A heal happens whole or not at all."""

import threading
import time

import pytest

from guardcore._runtime.deadline import Deadline, TimedOut
from guardcore.taint.monitor.stopwatch import Stopwatch

PROGRAM = """
import atexit, collections, io, random
class Box:
    shared = 1
    def __init__(self): self.items, self.name = [1], "box"
    def grow(self):
        global count
        count += 1
        self.items.append(2)
class Slim:
    __slots__ = ("a", "b")
count, box, slim, table, seen = 0, Box(), Slim(), {"k": 1}, {1}
queue, text, dice, rows = collections.deque([1]), io.StringIO(), random.Random(1), iter([1, 2, 3])
slim.a, alias = 1, box.items
def work():
    local = cell = 1
    atexit.register(lambda: print(
        cell, count, vars(box), Box.shared, alias is box.items, slim.a, hasattr(slim, "b"), table, seen, queue,
        text.getvalue(), dice.random()))
    try:
        local = {}["missing"]
    finally:
        print(local)
work()
"""
CHANGES = """
local = cell = 2
box.grow(); box.name = "new"; box.extra = 1; Box.shared = 2; slim.a = slim.b = 2
table["k"] = table["j"] = 2; table.update(z=1); seen.add(2); queue.popleft(); text.write("x"); dice.random()
box.items += [each for each in range(3)]
del box.items
"""


@pytest.mark.parametrize("mode", ["guarded", "traced"])
def test_a_heal_that_raises_leaves_no_trace(project, mode):
    project.write("main.py", PROGRAM)
    plain, done = project.python("main.py"), project.run(f"{CHANGES}int('x')\n", "--mode", mode)
    said, _, rest = done.stderr.partition("\n")
    assert said.startswith("guardcore: the heal raised ValueError")
    assert said.endswith("and was rolled back")
    assert (done.returncode, done.stdout, rest) == (1, plain.stdout, plain.stderr)
    assert project.ledger()[-1]["ended"] == "failed"


def test_what_cannot_be_undone_is_named(project):
    project.write("main.py", PROGRAM)
    done = project.run("first = next(enumerate(rows))\nraise\n", "--mode", "traced")
    assert "this could not be undone: it advanced or changed a `list_iterator`" in done.stderr


ENDLESS = {
    "loop": "while len(table): pass",
    "caught": "while table:\n    try:\n        while table: pass\n    except BaseException: pass",
    "sleep": "import time\ntime.sleep(100)",
}


@pytest.mark.parametrize("mode", ["guarded", "traced"])
@pytest.mark.parametrize("heal", ENDLESS.values(), ids=ENDLESS)
def test_the_time_limit(project, mode, heal):
    project.write("main.py", PROGRAM)
    project.write("sinks.toml", "[heal]\ntime_limit = 0.3\n")
    done = project.run(f"table['k'] = 2\n{heal}\n", "--mode", mode)
    assert done.stderr.startswith("guardcore: the heal ran for more than 0.3 seconds and was rolled back\n")
    assert (done.returncode, done.stdout) == (1, project.python("main.py").stdout)


def test_the_monitors_own_time_is_excused_but_not_for_ever():
    analysing, start = Stopwatch(), time.monotonic()
    deadline = Deadline(0.05, lambda error: None, analysing.seconds)
    with pytest.raises(TimedOut), analysing, analysing:
        deadline.start()
        try:
            threading.Event().wait(60)
        finally:
            deadline.running = False
    deadline.stop()
    assert 0.45 <= analysing.seconds() <= time.monotonic() - start


def test_the_time_limit_in_a_thread(project):
    """Many times, since the limit may be reached at any point of the monitor's own work."""
    start = "    thread = threading.Thread(target=f, args=[{1: 2}])\n    thread.start()\n    thread.join()\n"
    project.write("main.py", f"import threading\ndef f(d):\n    d['k']\nfor _ in range(40):\n{start}")
    project.write("sinks.toml", "[heal]\ntime_limit = 0.02\n")
    done = project.run("x = [0 for _ in iter(d.copy, 0) if not d]", "--mode", "traced")
    assert done.stderr.count("ran for more than 0.02 seconds") == 40, done.stderr
    assert done.stderr.endswith("KeyError: 'k'\n")
