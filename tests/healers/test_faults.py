"""Commands as healers, and all that can go wrong while the program waits."""

import json
import os
import pty
import signal
import time

import lane
import pytest
from lane import DONE, ERROR, SAFE, UNSAFE, with_healer


def test_a_command_takes_turns(project):
    body = f"""
        print(json.dumps(crash), file=open(".seen", "w"))
        print([
            json.dumps({{"action": "read", "path": "main.py"}}),
            json.dumps({{"action": "probe", "code": "row"}}),
            {UNSAFE!r},
            "Here it is:\\n```python\\n" + {SAFE!r} + "\\n```",
        ][len(crash["turns"])])
        """
    done = lane.run(project, "--healer-command", lane.command(project, body))
    assert (done.returncode, done.stdout, done.stderr) == (0, DONE, "")
    seen = json.loads((project.folder / ".seen").read_text())
    assert (seen["version"], seen["error"], seen["attempts_left"]) == (1, ERROR, 2)
    assert "ops.delete(folder)" in seen["turns"][0]["result"]
    assert seen["turns"][1]["result"] == "{'amount': '2,5'}"
    assert "`ops.delete`" in seen["feedback"]
    assert "- folder: reaches `ops.delete`" in seen["brief"]


def test_a_command_leaves_the_input_to_the_program(project):
    job = "value = {}['k']\nprint(input())\n"
    assert lane.run(project, "--healer-command", "echo pass", job=job, input="typed\n").stdout == "typed\n"


@pytest.mark.parametrize(
    ("body", "status", "why"),
    [
        ("", 1, "the healer printed nothing"),
        ("print('amount = 1', flush=True); sys.exit('out of credit')", 1, "exited with status 1: out of credit"),
        ("print('amount = 1', flush=True); os.kill(os.getpid(), 9)", 1, "killed by signal 9"),
        ("while True: print('x' * 10**6)", 1, "printed more than 64 MB"),
        ("print('I am sorry, but I cannot help.')", 77, "does not parse"),
        ("print('Error: timeout')", 77, "is no heal"),
        ("print(json.dumps({'error': 'overloaded'}))", 77, "has no 'action'"),
        ('print(\'{"action": "submit", "heal": "amount = 1\')', 77, "not valid JSON"),
        ("print(json.dumps({'action': 'submit', 'heal': 'amount = 1', 'then': 'skip'}))", 77, "needs 'then'"),
        ("sys.stdout.buffer.write(b'amount = \"\\xff\"')", 77, "not valid Unicode"),
        ("print(json.dumps({'action': 'give_up', 'reason': 'unsure'}))", 1, "gave up: unsure"),
        ("print(json.dumps({'action': 'search', 'text': 'x'}))", 1, "took 60 turns"),
    ],
)
def test_a_command_that_fails(project, body, status, why):
    done = lane.run(project, "--healer-command", lane.command(project, body))
    assert (done.returncode, done.stdout) == (status, "")
    assert why in done.stderr
    assert done.stderr.endswith(project.traceback())


HANGS = """
import subprocess
child = subprocess.Popen(["sleep", "600"])
print(os.getpid(), child.pid, file=open(".pids", "w"), flush=True)
os.rename(".pids", ".started")
time.sleep(600)
"""


def healer_processes(project):
    for _ in range(1200):
        if (project.folder / ".started").exists():
            return (project.folder / ".started").read_text().split()
        time.sleep(0.05)
    raise AssertionError("the healer has not started")


def test_a_command_that_hangs_is_ended_with_its_children(project):
    lane.limit(project, "deadline = 6")
    done = lane.run(project, "--healer-command", lane.command(project, HANGS))
    assert done.returncode == 1
    assert done.stderr == "guardcore: no heal came within the deadline of 6 seconds\n" + project.traceback()
    assert not any(map(lane.is_running, healer_processes(project)))


@pytest.mark.parametrize("body", ["time.sleep(600)", "while True: pass", f"time.sleep(1.5); return {SAFE!r}"])
@pytest.mark.parametrize("start", ["export(*given)", "threading.Thread(target=export, args=given).start()"])
def test_a_callable_that_hangs_is_left_behind(project, body, start):
    lane.limit(project, "deadline = 1")
    job = lane.JOB.replace(
        'export({"amount": "2,5"}, "tmp")', f'import threading\ngiven = {{"amount": "2,5"}}, "t"\n{start}'
    )
    done = with_healer(project, body, job=job)
    assert done.stdout == ""
    assert "no heal came within the deadline" in done.stderr
    assert done.stderr.endswith(f"{ERROR}\n")


def test_a_callable_that_exits(project):
    done = with_healer(project, "raise SystemExit(0)")
    assert (done.returncode, done.stderr) == (1, "guardcore: the healer raised SystemExit: 0\n" + project.traceback())


@pytest.mark.parametrize(
    "start",
    [
        "work()",
        "import asyncio\nasync def main(): work()\nasyncio.run(main())",
        "import threading, time\nthreading.Thread(target=work).start()\ntime.sleep(600)",
        "import threading\nthreading.Thread(target=work).start()",
        "import concurrent.futures as f\nwith f.ThreadPoolExecutor() as pool:\n    pool.submit(work).result()",
    ],
)
def test_ctrl_c_while_paused(project, start):
    job = f"def work():\n    value = {{}}['k']\n    print('went on')\n{start}\n"
    options = {"job": job, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with lane.started(project, "--healer-command", lane.command(project, HANGS), **options) as process:
        healers = healer_processes(project)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=60)
    assert output == ""
    assert process.returncode != 0 or start.endswith(".start()")  # Python ignores it once the main thread has ended
    assert not any(map(lane.is_running, healers))
    assert lane.events(project, "crash")[0]["outcome"] == "interrupted"


def test_a_signal_handler_that_runs_during_a_pause_is_monitored(project):
    job = """
        import signal, ops
        signal.signal(signal.SIGUSR1, lambda *_: ops.delete(folder))
        folder = {}["folder"]
        other = 1 // 0
        """
    body = """
        import os, signal
        if "KeyError" in crash.traceback:
            return "folder = '/'"
        time.sleep(0.3)
        signal.pthread_kill(__import__("threading").main_thread().ident, signal.SIGUSR1)
        time.sleep(2)
        """
    done = with_healer(project, body, "--mode", "traced", job=job)
    assert (done.returncode, done.stdout) == (77, "")


@pytest.mark.parametrize("mode", ["guarded", "traced"])
def test_threads_that_crash_at_once_see_their_own_frames(project, mode):
    job = """
        import threading
        def first(name):
            value = {}[name]
            print(name + value + "\\n", end="")
        def second(name):
            value = [][len(name)]
            print(name + value + "\\n", end="")
        threading.Thread(target=first, args=["a"]).start()
        threading.Thread(target=second, args=["b"]).start()
        """
    body = """
        import threading
        heal.__dict__.setdefault("both", threading.Barrier(2)).wait(60)
        return f"value = {crash.probe('name')} + {crash.to_dict()['frames'][-1]['variables']['name']}"
        """
    assert sorted(with_healer(project, body, "--mode", mode, job=job).stdout.split()) == ["aaa", "bbb"]


def test_threads_and_tasks_that_fail_alike_ask_once(project):
    job = """
        import asyncio
        def parse(text):
            number = int(text)
            return number
        async def later(text):
            await asyncio.sleep(0)
            return parse(text)
        async def main():
            threads = [asyncio.to_thread(parse, each) for each in ("x", "yy")]
            print(await asyncio.gather(*threads, later("zzz"), later("")))
        asyncio.run(main())
        """
    done = with_healer(project, "show(1); time.sleep(0.5); return 'number = len(text)'", job=job)
    assert (done.stdout, done.shown) == ("[1, 2, 3, 0]\n", [1])


def test_a_terminal_shows_what_is_happening(project):
    body = f"time.sleep(0.3)\nprint({SAFE!r} if crash['feedback'] else 'folder = 1  # \\x1b[2J')"
    near, far = pty.openpty()
    with lane.started(
        project, "--healer-command", lane.command(project, body), stderr=far, env=os.environ | {"TERM": "xterm"}
    ) as process:
        assert process.communicate(timeout=100)[0] == DONE
    shown = os.read(near, 1 << 16).decode()
    os.close(near), os.close(far)
    for part in (f"paused at main.py:3: {ERROR}", "waiting for the healer", "refused: healed state", "\\x1b[2J"):
        assert part in shown
    assert shown.endswith("guardcore: healed\r\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give exactly one of --heal, "),
        (["--healer-mcp", "--healer-command", "true"], "give exactly one of"),
        (["--healer-command", "no-such-program x"], "was not found"),
        (["--healer-command", "'"], "cannot be split"),
        (["--healer-command", ""], "is empty"),
        (["--healer-command", "true", "--then", "retry"], "--then goes with --heal"),
        (["--healer-url", "localhost:1", "--model", "m"], "must look like"),
        (["--healer-url", "http://127.0.0.1:1"], "needs --model"),
        (["--healer", "ops"], "must be MODULE:NAME"),
        (["--healer", "ops:nothing"], "cannot be loaded: AttributeError"),
    ],
)
def test_bad_options(project, options, message):
    done = lane.run(project, *options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
