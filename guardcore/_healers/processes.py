"""Starting a healer's process, and ending it with all that it has started."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO

from ..sinks import text
from ..sinks.errors import InputError
from .actions import HealerFault


class Program:
    """It runs in the folder and environment of the time when this was made, whatever a heal does to those."""

    def __init__(self, command: str | Sequence[str]) -> None:
        try:
            self.words = shlex.split(command) if isinstance(command, str) else list(map(os.fspath, command))
        except (TypeError, ValueError) as error:
            raise InputError(f"the healer's command cannot be split into words: {error}") from None
        if not self.words:
            raise InputError("the healer's command is empty")
        if not shutil.which(self.words[0]):
            raise InputError(f"the healer's command was not found, or cannot be run: {self.words[0]}")
        self._folder, self._environment = os.getcwd(), dict(os.environ)

    def __str__(self) -> str:
        return shlex.join(self.words)

    @contextlib.contextmanager
    def started(self, given: str, folder: str) -> Iterator[Process]:
        """Its streams are files without a name. A pipe could fill up, or be held open by a child of its own."""
        with contextlib.ExitStack() as stack:
            try:
                os.makedirs(scratch := os.path.join(folder, ".guardcore"), 0o700, exist_ok=True)
                read, out, errors = (stack.enter_context(tempfile.TemporaryFile(dir=scratch)) for _ in range(3))
                read.write(given.encode(errors="backslashreplace"))
                read.seek(0)
                process = subprocess.Popen(
                    self.words, stdin=read, stdout=out, stderr=errors, cwd=self._folder, env=self._environment,
                    start_new_session=True,
                )  # fmt: skip
            except OSError as error:
                raise HealerFault(f"the healer could not be started: {error}") from None
            stack.callback(_end, process)
            yield Process(process, out, errors)


class Process:
    def __init__(self, process: subprocess.Popen[bytes], output: IO[bytes], errors: IO[bytes]) -> None:
        self._process, self._output, self._errors = process, output, errors

    def has_ended(self, within: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(within)
        return self._process.returncode is not None

    @property
    def printed(self) -> int:
        return sum(os.fstat(each.fileno()).st_size for each in (self._output, self._errors))

    def output(self, limit: int) -> bytes:
        self._output.seek(0)
        return self._output.read(limit)

    def check_status(self) -> None:
        """What a process prints before it fails may be half of a heal."""
        if status := self._process.returncode:
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise HealerFault(f"the healer {how}{self.last_words()}")

    def last_words(self) -> str:
        self._errors.seek(max(os.fstat(self._errors.fileno()).st_size - 4096, 0))
        last = text.normalise(self._errors.read(4096).decode(errors="replace")).strip().rpartition("\n")[2]
        return last and f": {last}"


def _end(process: subprocess.Popen[bytes]) -> None:
    """A healer that has exited by itself may leave a server for its next turn."""
    if process.poll() is None:
        with contextlib.suppress(OSError):
            if sys.platform != "win32":
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
