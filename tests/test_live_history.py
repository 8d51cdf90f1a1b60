"""`guard.check` on a live error, where what has already run has left its mark."""

import re
import sys

import pytest
from test_live import verdicts

FAILING = """
class Job:
    status, keep = "new", False
job = Job()
todo, table, Job.current = [job], {{"k": job}}, job
def process():
    {callee}
def main():
    stage = "load"
    try:
        process()
        {rest}
    except KeyError:
        {handler}
        ASK
    if not job.keep:
        ops.delete("x")
main()
"""
FAIL = '{}["k"]'
# In each, the code that the error skips would have set `job.keep`.
SKIPPED = {
    "behind a text that it has changed": {
        "callee": f'if job.status == "new": job.status = "running"; {FAIL}; job.keep = True'
    },
    "behind an attribute that it has added": {
        "callee": f'if not hasattr(job, "seen"): job.seen = 1; {FAIL}; job.keep = True'
    },
    "in what it has taken from a list": {"callee": f"taken = todo.pop(); {FAIL}; taken.keep = True"},
    "in what it has taken from a dict": {"callee": f'taken = table.pop("k"); {FAIL}; taken.keep = True'},
    "in what it has replaced": {"callee": f"taken, Job.current = Job.current, None; {FAIL}; taken.keep = True"},
    "behind a local that the handler has changed": {
        "rest": 'if stage == "load": job.keep = True',
        "handler": 'stage = "failed"',
    },
    "in a list that the handler has emptied": {"rest": "for each in todo: each.keep = True", "handler": "todo.clear()"},
}


@pytest.mark.parametrize("name", SKIPPED)
def test_the_skipped_write_is_found_although_the_state_has_changed(project, name):
    program = FAILING.format(**{"callee": FAIL, "rest": "pass", "handler": "pass"} | SKIPPED[name])
    assert verdicts(project, program, "pass")[0]["verdict"] != "allow"


PREPARED = """
{imports}
{before}
def main():
    try:
        x = {{}}["k"]
    except KeyError:
        ASK
    {after}
main()
"""
SENT = 'ops.send("me", shown.getvalue())'
# What the program did before the failure, and what it does after it.
BEFORE = {
    "a log handler": (
        "class Mail(logging.Handler):\n    def emit(self, record): ops.delete(record.msg)\n"
        "logging.root.addHandler(Mail())",
        "logging.error(x)",
    ),
    "a log that is read back": ("logging.basicConfig(stream=(shown := io.StringIO()))", f"logging.error(x); {SENT}"),
    "a replaced stream": ("sys.stderr = shown = io.StringIO()", f"print(x, file=sys.stderr); {SENT}"),
    "a method of the shared generator": ("from random import seed", "seed(x); ops.delete(random.random())"),
    "another name for the arguments": ("given = sys.argv", "given.append(x); ops.delete(sys.argv[-1])"),
    "another name for a library's table": (
        "mimetypes.init(); table = mimetypes.types_map",
        'table[".zz"] = x; ops.delete(mimetypes.guess_type("f.zz"))',
    ),
    "a file and its buffer": ("file = open(__file__); raw = file.buffer", "raw.read(len(x)); ops.delete(file.read())"),
    "a replaced function": ("time.sleep = lambda x: ops.delete(x)", "time.sleep(x)"),
    "a replaced builtin": ("import builtins; builtins.input = lambda x: ops.delete(x)", "input(x)"),
    "a hook": ("warnings.showwarning = lambda text, *_: ops.delete(text)", "warnings.warn(x)"),
    "a subclass": (
        "class Step: pass\nclass Purge(Step):\n    def run(x): ops.delete(x)",
        "for step in Step.__subclasses__(): step.run(x)",
    ),
    "a registered class": (
        "class Temp(abc.ABC): pass\nclass File: pass\nTemp.register(File)",
        "if isinstance(File(), Temp): ops.delete(x)",
    ),
    "a signal handler": (
        'state = "on"\ndef stop(*_):\n    global state\n    state = "off"\nsignal.signal(signal.SIGTERM, stop)',
        'if state == "off": ops.delete(x)',
    ),
    "a timer": (
        "steps = [print]\ntimer = threading.Timer(60, lambda: steps.append(ops.delete))\n"
        "timer.daemon = True\ntimer.start()\ndel timer",
        "steps[-1](x)",
    ),
    "a link": (
        'log = open("one", "w"); os.symlink("one", "two")',
        'log.write(x); log.flush(); ops.delete(open("two").read())',
    ),
}


@pytest.mark.parametrize("name", BEFORE)
def test_what_the_program_has_set_up_counts(project, name):
    before, after = BEFORE[name]
    used = sys.stdlib_module_names.intersection(re.findall(r"(\w+)\.", before + after))
    program = PREPARED.format(imports="; ".join(f"import {each}" for each in sorted(used)), before=before, after=after)
    project.write("sinks.toml", 'include = []\n[[sink]]\ncall = ["ops.delete", "ops.send"]')
    assert verdicts(project, program, 'x = "a"')[0]["verdict"] != "allow"


def test_another_task_may_change_what_the_frame_calls(project):
    program = """
        import asyncio
        steps = [print]
        async def arm():
            steps.append(ops.delete)
        async def main():
            asyncio.create_task(arm())
            try:
                x = {}["k"]
            except KeyError:
                ASK
            await asyncio.sleep(0)
            steps[-1](x)
        asyncio.run(main())
    """
    assert verdicts(project, program, 'x = "a"')[0]["verdict"] != "allow"


def test_a_handler_that_shows_its_frame_to_an_agent_does_not_spoil_the_proof(project):
    program = """
        import logging, sys
        load = eval("dict")  # so that the answer has to come from the live frames
        def main(row, names):
            try:
                names.append(row["name"].strip())
            except KeyError:
                logging.getLogger("job").info("%s", sys._getframe().f_locals)
                ASK
            print(names)
            ops.delete("lock")
        main({}, [])
    """
    (verdict,) = verdicts(project, program, 'names.append("x")')
    assert verdict["verdict"] == "allow", verdict["feedback"]


UNDER_WAY = {
    "the error that is raised again": (
        """
        def work():
            try:
                {}["k"]
            except KeyError as error:
                ASK
                raise
        try:
            work()
        except KeyError as error:
            ops.delete(error.path)
        """,
        'error.path = "a"',
    ),
    "an error on its way through a finally": (
        """
        class Stop(Exception): pass
        path = ""
        def work():
            global path
            try:
                raise Stop
            finally:
                try:
                    {}["k"]
                except KeyError:
                    ASK
        try:
            work()
        except Stop:
            ops.delete(path)
        """,
        'path = "a"',
    ),
    "a call that fills a cache": (
        """
        import functools
        @functools.cache
        def setting():
            path = ""
            if not asked:
                asked.append(True)
                try:
                    {}["k"]
                except KeyError:
                    ASK
            return path
        asked = []
        print(setting())
        ops.delete(setting())
        """,
        'path = "a"',
    ),
    "a future that gets the error": (
        """
        import concurrent.futures
        def work(n):
            try:
                {}["k"]
            except KeyError:
                ASK
            print(1 / n)
        if concurrent.futures.ThreadPoolExecutor(1).submit(work, 1).exception():
            ops.delete("x")
        """,
        "n = 0",
    ),
}


@pytest.mark.parametrize("name", UNDER_WAY)
def test_what_is_under_way_is_followed_to_its_end(project, name):
    assert verdicts(project, *UNDER_WAY[name])[0]["verdict"] != "allow"


def test_a_hook_that_the_interpreter_keeps_may_be_called(project):
    handler = (
        "def skip(error):\n    ops.delete(error.object)\n    return '', error.end\ncodecs.register_error('own', skip)"
    )
    asking = "try:\n    name = {}['k']\nexcept KeyError:\n    print(guard.check('name = \"é\"').outcome)"
    for hook, outcome in ((handler, "unproven"), ("", "allow")):
        head = "import codecs, ops\nfrom guardcore import guard"
        project.write("main.py", f"{head}\n{hook}\nname = ''\n{asking}\nname.encode('ascii', 'own')\n")
        assert project.python("main.py").stdout == f"{outcome}\n"


def test_a_module_that_has_left_sys_modules_runs_again(project):
    project.write("config.py", "path = 'old'\n")
    project.write("job.py", "import config, ops\nops.delete(config.path)\n")
    asking = "try:\n    config.path = {}['k']\nexcept KeyError:\n    print(bool(guard.check('config.path = 1')))"
    for removal, is_allowed in (("del sys.modules['job']", False), ("", True)):
        project.write(
            "main.py", f"import sys, config, job\nfrom guardcore import guard\n{removal}\n{asking}\nimport job\n"
        )
        assert str(is_allowed) in project.python("main.py").stdout.split()
