"""The time and the peak memory of a new process. Needs a POSIX system."""

import compileall
import os
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

import guardcore

GUARDCORE = Path(sysconfig.get_path("scripts"), "guardcore")
# A child starts out with the peak memory of its parent, so the parent is an interpreter that holds nothing.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(os.waitstatus_to_exitcode(status), time.perf_counter() - start, usage.ru_maxrss, file=file)
"""


class WrongRun(Exception):
    """A run did not do what it was to be timed for."""


@dataclass
class Run:
    seconds: float
    megabytes: float
    stdout: str


def compile_guardcore() -> None:
    """As pip does for a wheel. An editable install may have no bytecode, and each process would compile it."""
    for folder in ("", "taint", "sinks"):
        compileall.compile_dir(Path(guardcore.__file__).parent / folder, quiet=1)


def measure(
    command: list[object], folder: Path, variables: dict[str, str] | None = None, statuses: tuple[int, ...] = (0,)
) -> Run:
    with tempfile.NamedTemporaryFile("r") as figures:
        launch = [sys.executable, "-I", "-S", "-c", _LAUNCHER, figures.name, *map(str, command)]
        environment = os.environ | (variables or {})
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        done = subprocess.run(
            launch, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        status, seconds, peak = (done.returncode, 0, 0) if done.returncode else figures.read().split()
    if done.returncode or int(status) not in statuses:
        raise WrongRun(f"{' '.join(map(str, command))} exited with {status}:\n{done.stderr[-2000:]}")
    return Run(float(seconds), int(peak) / (1 << (20 if sys.platform == "darwin" else 10)), done.stdout)
