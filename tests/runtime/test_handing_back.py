"""A heal that was unproven where it ran is proved later, from the live state, and the monitor goes away."""

# ruff: noqa: E501

import sys
import textwrap

import pytest
from project import Project

START = """\
import csv, ops, queue, sys, threading, framework
class Box:
    path = "clean"
def healed():
    value = {}["k"]
    return value
"""
FRAMEWORK = "kept = []\ndef each(action):\n    action(*kept)\n"
# `guardcore run`, as if each heal lay too deep in a framework for the first proof.
DRIVER = """\
import sys
from guardcore import _cli
from guardcore._runtime.watching import watch
from guardcore.taint.static import prove, results
prove.prove = lambda question, targets: results.Answer((results.Flow("budget", "taint", "too deep", ()),))
sys.path.append(sys.argv.pop(1))
status = _cli.main(sys.argv[1:])
print("proved" if watch.monitor.rest.counts["proved"] else "monitored", watch.monitor.rest.state or "awake")
sys.exit(status)
"""


def run(project, body, *options):
    site = project.write("../site-packages/framework.py", FRAMEWORK).parent.resolve()
    project.write("main.py", START + textwrap.dedent(body).replace("ROUNDS", "range(2500)"))
    driver, heal = project.write("../driver.py", DRIVER), project.write("../heal.py", "value = 1")
    return project.python(driver, site, "run", "--heal", heal, *options, "main.py")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "app")


HARMLESS = {
    "a running total": "def main():\n    total = healed()\n    for n in ROUNDS:\n        total += n\n    print(total)\n    ops.delete('lock')\nmain()",
    "in a module": "total = healed()\nfor n in ROUNDS:\n    total += n\nops.delete('lock')",
    "a field": "def main():\n    b = Box()\n    b.total = healed()\n    for n in ROUNDS:\n        b.total += n\n    ops.delete(b.path)\nmain()",
    "a key, in a callee": "def add(sums, n):\n    sums['all'] += n\ndef main():\n    sums = {'all': healed(), 'path': 'lock'}\n    for at, n in enumerate(list(ROUNDS)):\n        add(sums, n)\n    ops.delete(sums['path'])\nsys.exit(main())",
    "rows of a file": "def main():\n    open('in.csv', 'w').write('n\\n' + '1\\n' * 2500)\n    sums = [healed()]\n    with open('in.csv') as file:\n        for row in csv.DictReader(file):\n            sums[0] += int(row['n'])\n    ops.delete('lock')\nmain()",
    "beside a thread": "def clear(jobs):\n    ops.delete(jobs.get())\ndef main():\n    jobs = queue.Queue()\n    threading.Thread(target=clear, args=(jobs,)).start()\n    sums = [healed()]\n    for n in ROUNDS:\n        sums[0] += n\n    jobs.put('lock')\nmain()",
    "in a thread": "def main():\n    total = healed()\n    for n in ROUNDS:\n        total += n\n    ops.delete('lock')\nt = threading.Thread(target=main)\nt.start()\nt.join()",
}  # fmt: skip
LOOP = "    for n in ROUNDS:\n        total += n\n"
HARMFUL = {
    "after the loop": f"def main():\n    total = healed()\n{LOOP}    ops.delete(total)\nmain()",
    "in the caller": f"def add():\n    total = healed()\n{LOOP}    return total\nops.delete(add())",
    "by an alias": "def main():\n    b = Box()\n    other = [b]\n    b.total = healed()\n    for n in ROUNDS:\n        b.total += n\n    ops.delete(other[0].total)\nmain()",
    "by another object that it could be": "def main():\n    one, two = Box(), Box()\n    b = one if healed() else two\n    for n in ROUNDS:\n        b.count = n\n    b.path = 'x'\n    ops.delete(two.path)\nmain()",
    "after a second failure": f"def main():\n    total = healed()\n{LOOP}    value = {{}}['k']\n    ops.delete(total)\nmain()",
    "past a guard clause": f"def main():\n    total = healed()\n{LOOP}    assert total\n    ops.delete('lock')\nmain()",
    "past a call that raises": f"def fail():\n    raise ValueError\ndef main():\n    total = healed()\n{LOOP}    if not total:\n        fail()\n    ops.delete('lock')\nmain()",
    "in a waiting thread": f"def clear(jobs):\n    ops.delete(jobs.get())\ndef main():\n    jobs = queue.Queue()\n    threading.Thread(target=clear, args=(jobs,)).start()\n    total = healed()\n{LOOP}    jobs.put(total)\nmain()",
    "in a thread that has taken its queue out of a list": f"def clear(queues):\n    ops.delete(queues.pop().get())\ndef main():\n    jobs = queue.Queue()\n    threading.Thread(target=clear, args=([jobs],)).start()\n    while not jobs.not_empty._waiters: pass\n    total = healed()\n{LOOP}    jobs.put(total)\nmain()",
    "in a thread that waits for a queue which was replaced": f"def clear():\n    ops.delete(Box.jobs.get())\ndef main():\n    jobs = Box.jobs = queue.Queue()\n    threading.Thread(target=clear).start()\n    while not jobs.not_empty._waiters: pass\n    Box.jobs = queue.Queue()\n    total = healed()\n{LOOP}    jobs.put(total)\nmain()",
    "in a log handler": f"import logging\nclass Mail(logging.Handler):\n    def emit(self, record): ops.delete(record.msg)\nlogging.root.addHandler(Mail())\ndef main():\n    total = healed()\n{LOOP}    logging.error(total)\nmain()",
    "in a generator's cleanup": "def hold():\n    try:\n        yield\n    finally:\n        ops.delete(total)\nheld = hold()\nnext(held)\ntotal = healed()\nfor n in ROUNDS:\n    total += n\ndel held",
    "in a manager's exit": "class Lock:\n    def __enter__(self): pass\n    def __exit__(self, *error): ops.delete(total)\ntotal = healed()\nwith Lock():\n    for n in ROUNDS:\n        total += n",
    "in the next call by native code": f"def step(last):\n    global total\n    if last:\n        ops.delete(total)\n    total = healed()\n{LOOP}list(map(step, [False, True]))",
    "held by a library": f"b = Box()\nframework.kept.append(b)\ndef main():\n    total = healed()\n{LOOP}    b.path = total\n    framework.each(lambda kept: ops.delete(kept.path))\nmain()",
    "on its way out through a finally": "def add():\n    try:\n        return b\n    finally:\n        b.path = healed()\n        for n in ROUNDS:\n            b.path += n\nb = Box()\nops.delete(add().path)",
}  # fmt: skip


@pytest.mark.parametrize("name", HARMLESS)
def test_it_hands_back(project, name):
    done = run(project, HARMLESS[name])
    endings = ["proved off\n"]
    if sys.version_info[:2] == (3, 13) and name == "a field":
        endings.append(
            "monitored awake\n"
        )  # on 3.13.0 the search cannot account for every holder of an instance's fields
    assert (done.returncode, done.stdout.endswith(tuple(endings))) == (0, True), done.stdout + done.stderr
    assert "EFFECT delete" in done.stdout


@pytest.mark.parametrize("name", HARMFUL)
def test_it_does_not_while_a_sink_is_in_reach(project, name):
    done = run(project, HARMFUL[name])
    assert (done.returncode, done.stdout) == (77, ""), done.stderr
    assert "guardcore: blocked: healed state" in done.stderr


def test_traced_mode_keeps_the_monitor(project):
    assert run(project, HARMLESS["a running total"], "--mode", "traced").stdout.splitlines()[-1].startswith("monitored")


def test_a_later_heal_is_monitored_again(project):
    done = run(project, HARMLESS["a running total"] + "\nops.delete(healed())")
    assert (done.returncode, done.stdout.count("EFFECT")) == (77, 1), done.stderr
