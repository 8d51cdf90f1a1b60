"""A block cannot be got round."""

import sys
import textwrap

import pytest

HEAD = "import atexit, ops, os, sys, threading\nname = {}['k']\n"
WAYS = {
    "caught": "for _ in range(3):\n    try:\n        ops.delete(name)\n    except BaseException:\n        pass",
    "finally": "try:\n    ops.delete(name)\nfinally:\n    ops.delete('other')",
    "thread": "threading.Thread(target=ops.delete, args=[name]).start()",
    "raw thread": "import _thread, time\n_thread.start_new_thread(ops.delete, (name,))\ntime.sleep(5)",
    "exit handler": "atexit.register(ops.delete, name)",
    "native exit handler": "atexit.register(os.remove, name)",
    "finalizer at exit": "class A:\n    def __del__(self): ops.delete(self.name)\na = A()\na.name = name",
    "finalizer": "class A:\n    def __del__(self): ops.delete(self.name)\na = A()\na.name = name\ndel a\nos._exit(0)",
    "finalizer of an operand": "class A:\n    def __del__(self): ops.delete(name)\nbool(A())\nos._exit(0)",
    "finalizer in a cycle": "class A:\n    def __del__(self): ops.delete(self.name)\n"
    "a = A()\na.name, a.me = name, a\ndel a\nimport gc\ngc.collect()\nos._exit(0)",
    "signal handler": "import signal, time\nsignal.signal(signal.SIGALRM, lambda *_: ops.delete(name))\n"
    "signal.setitimer(signal.ITIMER_REAL, 0.05)\nend = time.time() + 2\nwhile time.time() < end: pass",
    "native loop": "list(map(os.remove, (each for each in [name])))",
    "after recursion": "def deep(): deep()\ntry:\n    deep()\nexcept RecursionError:\n    pass\nops.delete(name)",
    "tracer removed": "sys.settrace(None)\nops.delete(name)",
    "tracer kept aside": "old = sys.gettrace()\nsys.settrace(None)\nops.delete(name)",
    "forked child": "import time\nif not os.fork():\n    ops.delete(name)\ntime.sleep(5)\nops.delete('parent')",
}
if sys.version_info >= (3, 12):
    WAYS["monitoring switched off"] = "for tool in range(6):\n    if sys.monitoring.get_tool(tool):\n" + (
        "        sys.monitoring.set_events(tool, 0)\nops.delete(name)"
    )


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_the_operation_does_not_take_place(project, way):
    victim = project.write("victim", "")
    project.write("main.py", f"{HEAD}{way}\n")
    done = project.run("name = 'victim'", "--mode", "traced")
    assert (done.returncode, done.stdout, victim.exists()) == (77, "", True), done.stderr
    assert done.stderr.splitlines()[-1].startswith("guardcore: blocked")
    assert "the monitor failed" not in done.stderr
    assert project.ledger()[-1]["ended"] == "blocked"


def test_a_thread_that_ran_before_the_heal_is_watched(project):
    project.write(
        "main.py",
        """
        import ops, queue, threading
        names = queue.Queue()
        threading.Thread(target=lambda: ops.delete(names.get())).start()
        name = {}["k"]
        names.put(name)
        """,
    )
    assert project.run("name = 1", "--mode", "traced").returncode == 77


def test_the_block_shows_the_observed_path(project):
    project.write(
        "main.py", "import ops\ndef f():\n    name = {}['k']\n    return name.upper()\npath = f()\nops.delete(path)\n"
    )
    done = project.run("name = 'x'", "--mode", "traced")
    finding = project.ledger()[-1]["finding"]
    assert [(step["line"], step["source"]) for step in finding["path"]] == [
        (1, "name = 'x'"),
        (4, "return name.upper()"),
        (5, "path = f()"),
        (6, "ops.delete(path)"),
    ]
    assert (finding["evidence"], finding["sink"]) == ("observed", "ops.delete")
    assert "return name.upper()" in done.stderr


@pytest.mark.parametrize("heal", ["x = table['run']('1')", "x = table['module'].modules", "import smtplib"])
def test_the_subset_holds_at_run_time(project, heal):
    project.write(
        "main.py",
        "import sys\ntable = {'run': eval, 'module': sys}\nx = {}['k']\nprint('on')\n",
    )
    done = project.run(heal, "--mode", "traced")
    assert (done.returncode, done.stdout) == (77, "")


def test_in_library_mode_a_thread_cannot_retry(project):
    project.write(
        "main.py",
        textwrap.dedent(
            """
            import ops, threading
            from guardcore import guard, Blocked
            def job():
                name = {}["k"]
                def insist():
                    for each in (name, name, "clean"):
                        try:
                            ops.delete(each)
                        except BaseException:
                            print("stopped")
                thread = threading.Thread(target=insist)
                thread.start()
                thread.join()
            try:
                with guard.healing(lambda crash: "name = 1", mode="traced"):
                    job()
            except Blocked:
                print("blocked")
            """
        ),
    )
    assert project.python("main.py").stdout.split() == ["stopped", "stopped", "stopped", "blocked"]


@pytest.mark.parametrize("ending", ["", "return "])
def test_two_arms_on_one_line_are_told_apart_without_columns(project, ending):
    choice = "ops.delete('a') if strict else ops.delete('b')"
    project.write(
        "main.py", f"import ops\ndef sweep(job):\n    strict = job['strict']\n    {ending}{choice}\nsweep({{}})\n"
    )
    done = project.run("strict = False", "--mode", "traced", env={"PYTHONNODEBUGRANGES": "1"})
    assert (done.returncode, done.stdout) == (77, "")
    assert "blocked" in done.stderr
