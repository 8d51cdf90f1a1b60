"""Runs `guardcore` commands in forks of one process that has imported the guard: a job and its status to a line."""

import gc
import itertools
import json
import os
import signal
import sys

from guardcore import _cli, _subset
from guardcore._runtime import escaping, launcher, treatment  # noqa: F401
from guardcore.taint.bytecode import regions
from guardcore.taint.library import catalog
from guardcore.taint.monitor import resting
from guardcore.taint.static import prove, results

catalog.rows()
regions.library()
_subset.faults("pass\n", _subset.Surroundings())
prove.prove = lambda question, targets: results.Answer(())  # the monitor has to find everything by itself
gc.freeze()


def eagerly(consider, folder):
    """It tries to rest before each of the program's first instructions, and then before every third for a while."""
    tries = itertools.count()

    def considering(rest, shadow):
        if shadow.frame.f_code.co_filename.startswith(folder) and ((count := next(tries)) < 60 or not count % 3):
            consider(rest, shadow) if count < 600 else None
            os.write(2, f"[{rest.state}]\n".encode() * bool(rest.state))

    return considering


for line in sys.stdin:
    folder, arguments, *habit = json.loads(line)
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    if habit == ["eager"]:
        resting.FIRST_WAIT = resting.LONGEST_WAIT = 0
        resting.Rest.consider = eagerly(resting.Rest.consider, folder)
    elif habit == ["awake"]:
        resting.FIRST_WAIT = 1 << 60
    os.chdir(folder)
    signal.alarm(120)
    for number, name in ((1, "../stdout"), (2, "../stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT), number)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.exit(_cli.main(arguments))
