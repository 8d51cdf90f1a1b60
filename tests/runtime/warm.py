"""Runs `guardcore` commands in forks of one process that has imported the guard: a job and its status to a line."""

import gc
import glob
import json
import os
import signal
import sys

import habits

from guardcore import _cli, _subset
from guardcore._runtime import escaping, launcher, treatment  # noqa: F401
from guardcore.taint.bytecode import regions
from guardcore.taint.library import catalog

catalog.rows()
regions.library()
_subset.faults("pass\n", _subset.Surroundings())
gc.freeze()

for line in sys.stdin:
    folder, arguments, habit = json.loads(line)
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    habits.take_up(habit, folder)
    os.chdir(folder)
    sys.path += glob.glob(os.path.join(folder, "site-packages"))
    signal.alarm(600)
    for number, name in ((1, "../stdout"), (2, "../stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT), number)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.exit(_cli.main(arguments))
