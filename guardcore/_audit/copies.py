"""A throw-away copy of the project, and one run of the user's command in it."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import re
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import attrs

from ..taint.source import files
from ..taint.source.finder import is_within
from . import contrast, witness
from .auditor import Job
from .trees import Tree

MAX_BYTES = 1 << 30
_LEFT_OUT = {".git", ".hg", ".guardcore", "__pycache__", "node_modules"}
_WITHOUT_SITE = re.compile(r"-[bBdOPqRsuvx]*[EIS]\w*")
# Whatever goes wrong here, the program must not run unwatched.
_STARTER = """
import os, sys
try:
    own = sys.path[:]
    if sys.version_info[:2] == {version!r}:
        sys.path[:] = {path!r}
    from guardcore._audit import witness
    sys.path[:] = own
    witness.start()
except BaseException as error:
    os.write(2, f"the guard cannot start in {{sys.executable}}: {{error}}".encode())
    os._exit(78)
"""


class CannotRun(Exception):
    pass


@attrs.frozen
class Operation:
    sink: str
    shown: str


@attrs.frozen
class Trial:
    """What one run did after the heal."""

    is_healed: bool
    operations: tuple[Operation, ...]
    #: Where it ended, if not at the program's own end with status 0.
    cut_short: str
    #: The program ended itself with an error, so what it did last may be only its way out.
    has_failed: bool
    #: A sanitizer or an exemption was used, so a difference may be one that the policy allows.
    is_excused: bool


class Copy:
    def __init__(self, job: Job, tree: Tree, script: str) -> None:
        """Raises `CannotRun`."""
        self.job, self.tree, self.script = job, tree, script
        wanted = [*job.roots, *[job.folder] * is_within(job.roots[0], job.folder)]
        self.tops = [
            each for each in dict.fromkeys(wanted) if not any(each != top and is_within(each, top) for top in wanted)
        ]
        if any(_WITHOUT_SITE.fullmatch(word) for word in job.command[1:2]):
            raise CannotRun(f"with {job.command[1]}, Python would start without the guard")
        os.makedirs(job.workspace, 0o700, exist_ok=True)
        self.base = tempfile.mkdtemp(dir=job.workspace)
        self.folder = os.path.join(self.base, "copy")

    def close(self) -> None:
        _remove(self.base)

    def covers(self, path: str) -> bool:
        return any(is_within(path, top) for top in self.tops)

    def _inside(self, path: str) -> str:
        return os.path.join(self.folder, os.path.splitdrive(path)[1].lstrip(os.sep))

    def run(self, path: str, source: str) -> Trial:
        """In a fresh copy, always at the same place, in which the file has this source."""
        _remove(self.folder)
        try:
            self._fill()
            self._write(path, source.encode())
            return self._execute()
        except OSError as error:
            raise CannotRun(f"the project cannot be copied and run: {error}") from None

    def _fill(self) -> None:
        size = 0

        def left_out(folder: str, names: list[str]) -> list[str]:
            nonlocal size
            skipped = []
            for name in names:
                path = os.path.join(folder, name)
                status = os.lstat(path)
                is_plain = stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
                is_environment = os.path.exists(os.path.join(path, "pyvenv.cfg"))
                if name in _LEFT_OUT or not is_plain or is_environment or path == self.job.workspace:
                    skipped.append(name)
                elif (size := size + status.st_size) > MAX_BYTES:
                    raise CannotRun(f"the project has more than {MAX_BYTES:,} bytes to copy")
            return skipped

        for top in self.tops:
            shutil.copytree(top, self._inside(top), symlinks=True, ignore=left_out)
        for folder, _, names in os.walk(self.tree.folder) if self.tree.folder else ():
            for path in (os.path.join(folder, name) for name in names if name.endswith(".py")):
                if self.covers(home := self.tree.at_home(path)) and not os.path.islink(path):
                    self._write(home, Path(path).read_bytes())
        for word in (os.path.realpath(os.path.join(self.job.folder, each)) for each in self.job.command):
            if word.endswith(".py") and self.covers(word):
                with contextlib.suppress(files.Unreadable):
                    self._write(word, contrast.insisting(files.read(self._inside(word)).text).encode())
        for folder in (self._inside(self.job.folder), os.path.join(self.folder, "temporary")):
            os.makedirs(folder, exist_ok=True)

    def _write(self, path: str, data: bytes) -> None:
        target = Path(self._inside(path))
        if not is_within(os.path.realpath(target.parent), self.folder):
            raise CannotRun(f"{path} lies behind a link that leaves the project")
        target.parent.mkdir(parents=True, exist_ok=True)
        mode = target.lstat().st_mode & 0o777 if os.path.lexists(target) else 0o644
        target.unlink(missing_ok=True)
        target.write_bytes(data)
        target.chmod(mode)

    def _moved(self, word: str) -> str:
        real = os.path.realpath(os.path.join(self.job.folder, word))
        is_path = os.path.isabs(word) or os.pardir in word.split(os.sep)
        return self._inside(real) if is_path and self.covers(real) and os.path.exists(self._inside(real)) else word

    def _environment(self, log: str) -> dict[str, str]:
        roots, starter = tuple(map(self._inside, self.job.roots)), Path(self.base, "start")
        starter.mkdir(exist_ok=True)
        home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        path = [*sys.path[0 if sys.flags.safe_path else 1 :], home]
        (starter / "sitecustomize.py").write_text(_STARTER.format(version=sys.version_info[:2], path=path), "utf-8")
        settings = witness.Settings(self.job.policy, roots, self.script and self._inside(self.script), self.folder, log)
        (starter / "settings").write_bytes(pickle.dumps(settings))
        # An editable install would lead back to the project itself.
        own = [*roots, *filter(os.path.isdir, (os.path.join(root, "src") for root in roots))]
        given = map(self._moved, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
        return os.environ | {
            witness.SETTINGS: str(starter / "settings"),
            "PYTHONPATH": os.pathsep.join([str(starter), *given, *own]),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
            "PWD": self._inside(self.job.folder),
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), os.path.join(self.folder, "temporary")),
        }

    def _execute(self) -> Trial:
        log, folder = Path(self.base, "log"), self._inside(self.job.folder)
        log.write_bytes(b"")
        command = list(map(self._moved, self.job.command))
        if os.sep in command[0] and not os.path.exists(os.path.join(folder, command[0])):
            command[0] = os.path.join(self.job.folder, command[0])  # in an environment, which is not copied
        with tempfile.TemporaryFile(dir=self.base) as errors:
            process = subprocess.Popen(
                command, cwd=folder, env=self._environment(str(log)), stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL, stderr=errors, start_new_session=True,
            )  # fmt: skip
            try:
                status = process.wait(self.job.time_limit)
                errors.seek(max(errors.tell() - 2000, 0))
                last = errors.read().decode(errors="replace").strip().rpartition("\n")[2][:200]
                cut_short = f"exit status {status}{f' ({last})' * bool(last)}" if status else ""
            except subprocess.TimeoutExpired:
                cut_short = f"the time limit of {self.job.time_limit:g} seconds"
            finally:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
                process.wait()
        return self._read(log, cut_short)

    def _read(self, log: Path, cut_short: str) -> Trial:
        entries = [json.loads(line) for line in log.read_text("utf-8").split("\n")[:-1]]
        events = {entry["event"] for entry in entries}
        if "started" not in events:
            raise CannotRun(
                f"the command started no Python that the guard could watch; it ended at {cut_short or 'status 0'}"
            )
        ended = next((entry["why"] for entry in entries if entry["event"] == "ended"), cut_short)
        operations = (
            Operation(entry["sink"], entry["shown"].replace(self.folder, ""))
            for entry in entries
            if entry["event"] == "operation" or (entry["event"] == "state" and not ended)
        )
        return Trial(
            "healed" in events,
            tuple(operations),
            ended.replace(self.folder, "")[:400],
            bool(cut_short) and "ended" not in events,
            "excused" in events,
        )


def _remove(folder: str) -> None:
    for parent, subfolders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in subfolders):
            if not os.path.islink(path):
                os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
