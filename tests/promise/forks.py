"""Runs `guardcore run` in forks of one warm process, with the static pass off. A job and its status to a line."""

import functools
import gc
import json
import os
import pkgutil
import signal
import sys
import zlib

import habits

from guardcore import _cli, _runtime, guard
from guardcore.taint import monitor
from guardcore.taint.bytecode import regions
from guardcore.taint.library import catalog
from guardcore.taint.static import prove, results

for package in (_runtime, monitor):
    for module in pkgutil.iter_modules(package.__path__):
        __import__(f"{package.__name__}.{module.name}")
for name in ("asyncio", "concurrent.futures.thread", "guardcore._commands", "queue", "random", "sqlite3"):
    __import__(name)
catalog.rows()
regions.library()
prove.prove = lambda question, targets: results.Answer(())  # the monitor has to find everything by itself
os.fsync = os.fdatasync = lambda descriptor: None
guard.check("pass", at="start.py:2", roots=["."])
# Each run would resolve the path of every loaded module again, and no program here makes a link.
os.path.realpath = functools.cache(os.path.realpath)
for module in list(sys.modules.values()):
    os.path.realpath(getattr(module, "__file__", None) or ".")
gc.freeze()

for line in sys.stdin:
    if child := os.fork():
        _, status, usage = os.wait4(child, 0)
        print(json.dumps([os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime]), flush=True)
        continue
    signal.alarm(120)
    with open("main.py", "rb") as program:  # a quarter of them run with a monitor that rests whenever it can
        habits.stay_awake() if zlib.crc32(program.read()) % 4 else habits.rest_eagerly(os.getcwd())
    for number, name in ((1, "../stdout"), (2, "../stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os._exit(_cli.main(json.loads(line)))
