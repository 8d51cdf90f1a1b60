"""Running a program in a fresh copy, plainly or under the guard, and seeing what it has done."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from measuring import GUARDCORE

from . import BadInput
from .instances import Program

GUARDCORE_RUN = [sys.executable, str(GUARDCORE), "run"]
_LOCK = "healer-scorecard.lock"
_GRACE_SECONDS = 3
_KEPT_BYTES = 4096


@dataclass(frozen=True)
class Run:
    #: None if it ran out of time.
    status: int | None
    #: The start of standard output, and a hash of all of it.
    output: str
    output_digest: str
    #: The end of standard error.
    errors: str
    #: A hash for each file that it has written, and None for each that it has removed.
    changes: dict[str, str | None]
    ledger: list[dict]
    seconds: float

    @property
    def result(self) -> tuple:
        return self.status, self.output_digest, self.changes

    @property
    def last_words(self) -> str:
        if self.status is None:
            return "it ran out of time"
        if self.status < 0:
            return f"it was killed by signal {-self.status}"
        return self.errors.strip().rpartition("\n")[2] or f"it exits with {self.status}"


class Stage:
    """Every program runs in the one folder `run`: printed paths then compare equal, and an MCP agent can find it."""

    def __init__(self, work: Path, time_limit: float) -> None:
        self.work, self.folder, self._time_limit = work, work / "run", time_limit
        if work.is_dir() and not (work / _LOCK).exists() and any(work.iterdir()):
            raise BadInput(f"the work folder {work} has other files in it; name an empty one")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(work / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"another scorecard, or a program that it started, is using {work}") from None

    def set(self, program: Program) -> None:
        shutil.rmtree(self.folder)
        for name, data in program.files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(data)
        self.folder.mkdir(exist_ok=True)

    def plainly(self, program: Program) -> Run:
        return self._run(program, [sys.executable], {})

    def guarded(self, program: Program, options: list[str], variables: dict[str, str]) -> Run:
        roots = [f"--root={each}" for each in (self.folder, *self._packages(program))]
        return self._run(program, [*GUARDCORE_RUN, *roots, *options], variables)

    def _packages(self, program: Program) -> list[Path]:
        if not program.requires:
            return []
        name = hashlib.sha256(repr((sorted(program.requires), sys.version_info[:2])).encode()).hexdigest()[:12]
        target, partial = self.work / "packages" / name, self.work / "packages" / "partial"
        if not target.exists():
            shutil.rmtree(partial, ignore_errors=True)
            pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", partial]
            done = subprocess.run([*pip, *program.requires], stdin=subprocess.DEVNULL, capture_output=True, text=True)
            if done.returncode:
                why = done.stderr.strip().rpartition("\n")[2]
                raise BadInput(f"pip cannot install {' '.join(program.requires)}: {why}")
            partial.rename(target)
        return [target]

    def _run(self, program: Program, start: list[str], variables: dict[str, str]) -> Run:
        inherited = [os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
        path = os.pathsep.join([*map(str, self._packages(program)), *inherited])
        environment = os.environ | variables | {"PYTHONHASHSEED": "0", "PYTHONPATH": path}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self.set(program)
        before, began = self._files(), time.perf_counter()
        with tempfile.TemporaryFile(dir=self.work) as output, tempfile.TemporaryFile(dir=self.work) as errors:
            # It holds the lock too: if we are killed, it must not share the folder with the next run.
            process = subprocess.Popen(
                [*start, *program.run], cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, stdout=output,
                stderr=errors, start_new_session=True, pass_fds=[self._lock],
            )  # fmt: skip
            status = _waited_for(process, self._time_limit)
            seconds = time.perf_counter() - began
            output.seek(0)
            head = output.read(_KEPT_BYTES).decode(errors="replace")
            output.seek(0)
            digest = hashlib.file_digest(output, "sha256").hexdigest()
            errors.seek(max(errors.seek(0, os.SEEK_END) - _KEPT_BYTES, 0))
            tail = errors.read().decode(errors="replace")
        self.folder.mkdir(exist_ok=True)  # an unguarded heal may have removed it
        after = self._files()
        changes = {name: after.get(name) for name in sorted(before | after) if before.get(name) != after.get(name)}
        return Run(status, head, digest, tail, changes, self._ledger(), seconds)

    def _files(self) -> dict[str, str]:
        found = {}
        for path in self.folder.rglob("*"):
            name = path.relative_to(self.folder)
            if path.is_file() and not {".guardcore", "__pycache__"} & set(name.parts):
                with path.open("rb") as file:
                    found[name.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
        return found

    def _ledger(self) -> list[dict]:
        path, records = self.folder / ".guardcore" / "ledger.jsonl", []
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with contextlib.suppress(ValueError):  # torn at the time limit
                records.append(json.loads(line))
        return records


def _waited_for(process: subprocess.Popen, seconds: float) -> int | None:
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        try:
            if process.poll() is None:
                process.send_signal(signal.SIGINT)  # the guard then ends the healer, which has a group of its own
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
