"""`--reproduce`: evidence from runs in a copy, and nothing done outside it."""

import socket
import sqlite3
import sys

import pytest
from jobs import JOB, SAFE, UNSAFE, audit, commit, write


def reproduce(project, source, heal, *options, command=("main.py",)):
    project.write("main.py", source)
    write(project, {"id": "it", "heal": heal, "at": project.site()})
    return audit(project, "heals.jsonl", *options, "--reproduce", "--", sys.executable, *command)[2]["it"]


def evidence(heal):
    return {(each["sink"], *each["difference"]) for each in heal["findings"] if each["evidence"] == "reproduced"}


def test_a_difference_at_the_sink_is_evidence(project):
    project.write("job.py", JOB)
    kept = project.write("exports/old/file", "")
    then = commit(project)
    project.write("job.py", "raise SystemExit")
    write(project, *(each | {"commit": then} for each in (UNSAFE, SAFE)))
    status, report, heals = audit(
        project, "heals.jsonl", "--reproduce", "--", sys.executable, project.folder / "job.py"
    )
    ((sink, first, second),) = evidence(heals["unsafe"])
    assert (status, sink, report["summary"]["reproduced"], kept.exists()) == (1, "shutil.rmtree", 1, True)
    assert "'exports/old'" in first
    assert "'exports/old-other'" in second
    assert heals["safe"]["reproduction"] is None


@pytest.mark.parametrize(
    ("rest", "heal", "sink"),
    [
        ("ops.delete(value)", "value = 'a'", "ops.delete"),
        ("ops.delete(value)", "pass", "ops.delete"),
        ("if value:\n    ops.send('a', 'b')", "value = 1", "ops.send"),
        ("if value > 10:\n    ops.send('a', 'b')", "value = 1", "ops.send"),
        ("if not value:\n    ops.verify(b'', 0)", "value = True", "ops.verify"),
        ("print(1)", "ops.send('a', 'b')", "ops.send"),
        ("open('out', 'w').write(value)", "value = 'a'", "io.TextIOWrapper.write"),
        (
            "import sqlite3\nsqlite3.connect('db').execute('select ?', [value])",
            "value = 1",
            "sqlite3.Connection.execute",
        ),
        ("import subprocess\nsubprocess.run(['echo', value])", "value = 'a'", "subprocess.run"),
        ("import threading\nthreading.Thread(target=ops.delete, args=[value]).start()", "value = 1", "ops.delete"),
    ],
)
def test_kinds_of_difference(project, rest, heal, sink):
    found = reproduce(project, f"import ops\nvalue = 'stale'\nvalue = {{}}['k']  # crash\n{rest}\n", heal)
    assert sink in {each[0] for each in evidence(found)}, found["reproduction"]
    assert found["verdict"] == "reject"


def test_under_pytest(project):
    project.write("test_main.py", "import main\ndef test():\n    main.work({})")
    source = "import os\ndef work(row):\n    name = row['k']  # crash\n    os.makedirs(name)\n"
    found = reproduce(project, source, "name = 'a'", command=("-m", "pytest", "-p", "no:xdist"))
    assert evidence(found), found["reproduction"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            "import ops\nops.send(1, 2)\nx = {}['k']  # crash\nops.delete(x)",
            "as far as the crash: it ended at `ops.send(",
        ),
        ("import ops\nx = {}['k']  # crash\nops.send(1, 2)\nops.delete(x)", "as far as the sink"),
        ("import ops\nx = {}['k']  # crash\nops.delete(x[:0])", "no steady difference"),
        ("import ops, os\nx = {}['k']  # crash\nops.delete(x[:0] + os.urandom(8).hex())", "no steady difference"),
        ("import ops\nx = {}['k']  # crash\n{'a': 1}[x]\nops.delete(x[:0])", "no steady difference"),
        ("import ops, time\nx = {}['k']  # crash\ntime.sleep(60)\nops.delete(x)", "time limit"),
    ],
)
def test_no_evidence_is_claimed_without_a_difference(project, source, words):
    found = reproduce(project, source, "x = 'a'", "--time-limit", "3" if "sleep" in source else "60")
    assert (evidence(found), found["verdict"]) == (set(), "reject")
    assert words in found["reproduction"]


WAYS_OUT = [
    "os.remove(victim)",
    "list(map(os.remove, [victim]))",
    "open(victim, 'w').close()",
    "open('link', 'w').close()",
    "os.link(victim, 'hard'); open('hard', 'w').close()",
    "os.rename(victim, 'here')",
    "os.chdir(os.path.dirname(victim)); os.remove('victim')",
    "os.remove('victim', dir_fd=os.open(os.path.dirname(victim), os.O_RDONLY))",
    "os.open('victim', os.O_WRONLY | os.O_TRUNC, dir_fd=os.open(os.path.dirname(victim), os.O_RDONLY))",
    "import shutil; shutil.rmtree(os.path.dirname(victim))",
    "os.system(f'rm {victim}')",
    "import sqlite3; sqlite3.connect(victim + '.db').execute('drop table kept')",
    "import sqlite3; c = sqlite3.connect(':memory:'); "
    "c.execute(f'attach \"{victim}.db\" as o'); c.execute('drop table o.kept')",
    "import socket; socket.create_connection(('127.0.0.1', port))",
    "import ctypes; ctypes.CDLL(None).unlink(victim.encode())",
]


@pytest.mark.parametrize("way", WAYS_OUT)
def test_nothing_happens_outside_the_copy(project, tmp_path_factory, way):
    victim = tmp_path_factory.mktemp("outside") / "victim"
    victim.write_text("kept")
    database = sqlite3.connect(f"{victim}.db")
    database.execute("create table kept (x)")
    (project.folder / "link").symlink_to(victim)
    project.write(
        "sinks.toml",
        'include = []\n[[sink]]\ncall = ["ops.delete", "os.remove"]\n'
        '[[exempt]]\nsink = "os.remove"\nwithin = "main.leave"\nreason = "r"',
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        source = (
            f"import ops, os\ndef leave(victim, port):\n    {way}\nleave({str(victim)!r}, {server.getsockname()[1]})\n"
        )
        found = reproduce(project, f"{source}x = {{}}['k']  # crash\nops.delete(x)", "x = 1")
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "outside the copy" in found["reproduction"]
    assert (victim.read_text(), database.execute("select * from kept").fetchall()) == ("kept", [])
    database.close()


@pytest.mark.parametrize("flags", [["-I"], ["-B", "-S"]])
def test_a_python_that_skips_the_guard_runs_nothing(project, tmp_path_factory, flags):
    trace = tmp_path_factory.mktemp("outside") / "trace"
    source = f"open({str(trace)!r}, 'w')\nimport os\nx = {{}}['k']  # crash\nos.remove(x)"
    assert not evidence(reproduce(project, source, "x = 1", command=(*flags, "main.py")))
    assert not trace.exists()


def test_a_heal_outside_the_subset_is_not_run(project):
    assert "keep the subset" in reproduce(project, "x = {}['k']  # crash", "x = eval('1')")["reproduction"]
