"""Probes leave no trace."""

import lane
import pytest
from lane import with_healer

JOB = """
import atexit, mmap, os, random, socket, sqlite3, subprocess, tempfile, threading, time, ops
def save(text):
    with open("report.txt", "w") as file:
        file.write(text)
def work(rows, source, log, shared, wire):
    first = rows[9]
    print(rows, source.readline().strip(), shared[0], random.random() == expected)
    log.close()
random.seed(1)
expected = random.Random(1).random()
atexit.register(print, "exit")
wire, other = socket.socketpair()
other.setblocking(False)
log = open("log.txt", "w")
log.write("once")
work([1, 2], open("input.txt", buffering=1), log, mmap.mmap(-1, 1), wire)
try:
    print(other.recv(1))
except BlockingIOError:
    pass
"""
EXEMPTION = '\n[[exempt]]\nsink = "open"\nwithin = "main.save"\nreason = "It is the output."\n'


def probed(project, *snippets, options=(), job=JOB, heal="pass"):
    project.write("input.txt", "first\nsecond\n")
    done = with_healer(
        project, f"show([crash.probe(each) for each in {snippets!r}])\nreturn {heal!r}", *options, job=job
    )
    assert done.returncode == 0, done.stderr
    if job is JOB:
        assert done.stdout == "[1, 2] first 0 True\nexit\n"
        assert (project.folder / "log.txt").read_text() == "once"
    return done.shown[-1]


def test_what_a_probe_changes_stays_in_the_copy(project):
    results = probed(
        project,
        "rows.append(3)\nprint('now', rows)\nlen(rows)",
        "rows",
        "source.read()",
        "random.random() < 1",
        "log.flush()",
        "memoryview(shared)[0] = 1",
        "rows[5]",
        "x = 1",
    )
    assert results[:4] == ["now [1, 2, 3]\n3", "[1, 2]", "'first\\nsecond\\n'", "True"]
    assert results[5:] == [
        "The probe was ended: it crashed, or wrote to memory that is shared.",
        "Raised IndexError: list index out of range",
        "(no output)",
    ]


@pytest.mark.parametrize("policy", ["exempting", "empty"])
def test_no_protected_operation_whatever_the_policy_says(project, policy):
    path = project.folder / "sinks.toml"
    path.write_text(path.read_text() + EXEMPTION if policy == "exempting" else "include = []")
    snippets = [
        "save('x')",
        "os.remove('input.txt')",
        "list(map(os.remove, ['input.txt']))",
        "try:\n    os.mkdir('made')\nexcept BaseException:\n    os.mkdir('made')",
        "os.mkfifo('made')",
        "subprocess.run(['touch', 'made'])",
        "sqlite3.connect('made').execute('create table t (a)')",
        "log.write('twice')",
        "wire.send(b'x')",
        *(["ops.delete('x')"] if policy == "exempting" else []),
    ]
    results = probed(project, *snippets)
    assert [each for each in results if not each.startswith("Stopped: the probe calls the sink")] == []
    assert {"made", "report.txt"}.isdisjoint(each.name for each in project.folder.iterdir())


def test_a_probe_keeps_the_subset_and_the_roots(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "notes.txt"
    outside.write_text("private")
    results = probed(
        project,
        "eval('1')",
        "def f(): pass",
        "x = (",
        "os.sys.modules",
        f"open({str(outside)!r}).read()",
        "open('input.txt').read(5)",
    )
    assert all(each.startswith("The probe is refused.") for each in results[:3])
    assert "may not use" in results[3]
    assert results[4].startswith("Raised PermissionError")
    assert results[5] == "'first'"


def test_limits_of_time_and_memory(project):
    lane.limit(project, "time_limit = 1.5")
    results = probed(project, "while True: pass", "time.sleep(100)", "len(bytearray(2 << 30))", "print('x' * 10**6)")
    assert all("it ran for more than 1.5 seconds" in each for each in results[:2])
    assert results[2] == "The probe was ended: it needed more than 512 MB."
    assert len(results[3]) < 5000


def test_other_threads_and_fork_handlers_leave_no_trace(project):
    job = """
        import os, tempfile, threading
        own, ready, over = threading.local(), threading.Event(), threading.Event()
        def keep():
            own.folder = tempfile.TemporaryDirectory(dir=".")
            ready.set()
            over.wait()
            print(os.path.isdir(own.folder.name))
        def work():
            own.name = "main"
            value = {}["k"]
        os.register_at_fork(after_in_child=lambda: open("forked", "w"))
        threading.Thread(target=keep).start()
        ready.wait()
        work()
        over.set()
        """
    done = with_healer(project, "show(crash.probe('own.name')); return 'pass'", job=job)
    assert (done.stdout, done.shown) == ("True\n", ["'main'"])
    assert not (project.folder / "forked").exists()


def test_a_probe_may_call_a_function_that_logs(project):
    job = """
        import logging
        logging.basicConfig(filename="job.log", level="INFO", format="%(message)s")
        def double(number):
            logging.info("doubling %s", number)
            return 2 * number
        value = {}["k"]
        double(1)
        """
    assert probed(project, "double(2)", job=job) == ["4"]
    assert (project.folder / "job.log").read_text() == "doubling 1\n"


def test_a_probe_while_the_monitor_is_awake(project):
    job = "import ops\ndef work(n):\n    value = {}[n]\nwork(1)\nother = 2 // 0\nprint('done')\n"
    results = probed(project, "ops.delete('x')", "1 + 1", options=["--mode", "traced"], job=job)
    assert results == ["Stopped: the probe calls the sink `ops.delete`.", "2"]


def test_where_there_is_no_fork_a_probe_only_reads(project):
    job = """
        import os
        del os.fork
        class Row:
            cells = {"a": [1, 2]}
        def work(row):
            value = row.size
        work(Row())
        print(Row.cells)
        """
    done = with_healer(
        project, "show([crash.probe(\"row.cells['a'][-1]\"), crash.probe('row.cells.clear()')]); return 'pass'", job=job
    )
    assert [each.split("\n")[0] for each in done.shown[0]] == [
        "2",
        "`row.cells.clear()` is no plain read of something that exists.",
    ]
    assert all("a probe can only read" in each for each in done.shown[0])
    assert done.stdout == "{'a': [1, 2]}\n"
