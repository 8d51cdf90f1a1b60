"""Runs `guardcore run` from one warm process, with the first static proof off. A job and its status to a line.

Each job gets a fork of its own. With `--in-place`, which is several times cheaper, they all run in this process.
The first argument is how many seconds a job may take.
"""

import contextlib
import contextvars
import functools
import gc
import json
import os
import pkgutil
import signal
import sys
import threading
import time

import habits

from guardcore import _checking, _cli, _commands, _environment, _runtime, guard
from guardcore._runtime import applying, arming, imports, pause, reuse, session, stopping
from guardcore._runtime.watching import watch
from guardcore.taint import monitor
from guardcore.taint.bytecode import memory, regions
from guardcore.taint.library import catalog
from guardcore.taint.monitor import effects, packages, reshaping
from guardcore.taint.source import loaded
from guardcore.taint.static import prove
from promise import oracle

PROVE, JUDGE, SECONDS = prove.prove, _checking.judge, int(sys.argv[1])
#: What earlier jobs leave behind piles up, but much of it is caches that a new process would have to fill again.
JOBS_PER_PROCESS, STAND_BY_AFTER = 1500, (0, 50, 100, 200, 300, 400, 500, 600)
NO_MORE_JOBS, WORN_OUT = 0, 75
MENTION = packages.Packages.mention
packages._RUNNERS += ("promise.", "habits")


def warm_up():
    for package in (_runtime, monitor):
        for module in pkgutil.iter_modules(package.__path__):
            __import__(f"{package.__name__}.{module.name}")
    for name in ("asyncio", "concurrent.futures.thread", "queue", "random", "sqlite3"):
        __import__(name)
    catalog.rows()
    regions.library()
    os.fsync = os.fdatasync = lambda descriptor: None
    guard.check("pass", at="start.py:2", roots=["."])
    # What is the same for every program: none makes a link, has a module that the guard has, or changes the policy.
    os.path.realpath, loaded._identity = functools.cache(os.path.realpath), functools.cache(loaded._identity)
    _commands._parser = functools.cache(_commands._parser)
    policy = _environment.policy_for(None, _environment.finder_for(None))
    _environment.policy_for = lambda sinks, finder: policy
    session.Session.validate = imports.Apart._hide = lambda *_: None
    sys.excepthook = lambda kind, error, trace: print(f"{kind.__name__}: {error}", file=sys.stderr)
    gc.freeze()


def leave_out_earlier_runs():
    """Their objects are frozen. Classes among them would make the monitor warier than it is in a process of its own."""

    def classes():
        things = gc.get_objects()
        found = [each for each in (*things, *vars(sys.modules["kit"]).values()) if issubclass(type(each), type)]
        things.clear()  # it may hold itself
        return found

    effects.all_classes, gc.get_freeze_count = classes, lambda: 1
    reshaping._instances = lambda wanted: [each for each in gc.get_objects() if id(type(each)) in wanted]


def write_to(output, errors):
    for number, (stream, name) in enumerate([(sys.stdout, output), (sys.stderr, errors)], 1):
        stream.flush()
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(descriptor, number)
        os.close(descriptor)


def ask_once():
    """The program asks the guard from its own handler, and ends with the verdict."""

    def judging(request):
        verdict = JUDGE(request)
        print("VERDICT", verdict.outcome, *(each.rule for each in verdict.findings), flush=True)
        stopping.Stopping().exit()

    prove.prove, _checking.judge = PROVE, judging


def run(habit, *arguments):
    signal.alarm(SECONDS)
    ask_once() if habit == "asking" else habits.take_up(habit, os.getcwd())
    # Some rules hold only if the source mentions a name. One habit tries them all; this folder's source is not counted.
    packages.Packages.mention = (lambda *_: True) if habit == "eager" else MENTION
    write_to("../stdout", "../stderr")
    return _cli.main([*arguments])


def in_a_fork(arguments):
    if not (child := os.fork()):
        os._exit(run(*arguments))
    _, status, usage = os.wait4(child, 0)
    return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime


class Ended(BaseException):
    """In the place of the process's end. What the program does from here on is neither watched nor recorded."""


def let_go():
    with memory.untraced():
        if (ending := watch.monitor) and ending.rest.counts["proved"]:
            print("handed back", file=sys.stderr)
        write_to(os.devnull, os.devnull)
        if ending:
            ending.rest.rouse()
            ending.source.stop()
            ending.asides.suspend()
            ending.rest.state = "off"
        for each in (pause.everywhere, pause.endings, arming._wishes, reuse._passed):
            each.clear()
        watch.__init__()


def in_place(arguments):
    start, ends = time.process_time(), []

    def end(_):
        ends.append(stopping.STOPPED)
        let_go()
        raise Ended

    stopping.Stopping.exit, threading._shutdown = end, lambda: None
    before = sys.modules["__main__"], list(sys.path), list(gc.callbacks), signal._signal
    with contextlib.suppress(Ended):
        ends.append(contextvars.Context().run(run, *arguments))
    let_go()
    signal.alarm(0)
    sys.modules["__main__"], sys.path[:], gc.callbacks[:], signal._signal = before
    applying.history.__init__()
    gc.collect(1)  # a generator that is left over must not finish during the next run
    gc.freeze()
    sys.modules["kit"].SETTINGS.clear()
    oracle.clear_outside()
    return ends[0], time.process_time() - start


def stand_by(answers):
    """Returns in a copy of this process. A copy that is worn out or killed is followed by another, as warm as this."""
    while child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == NO_MORE_JOBS:
            os._exit(status)
        if status != WORN_OUT:
            print(json.dumps([min(status, -1), SECONDS * (status == -signal.SIGALRM)]), file=answers, flush=True)


def main():
    way = in_place if "--in-place" in sys.argv else in_a_fork
    with open(os.dup(0)) as jobs, open(os.dup(1), "w") as answers:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        warm_up()
        if way is in_place:
            leave_out_earlier_runs()
        for done in range(JOBS_PER_PROCESS if way is in_place else sys.maxsize):
            if way is in_place and done in STAND_BY_AFTER:
                stand_by(answers)
            if not (line := jobs.readline()):
                os._exit(NO_MORE_JOBS)
            print(json.dumps(way(json.loads(line))), file=answers, flush=True)
    os._exit(WORN_OUT)


main()
