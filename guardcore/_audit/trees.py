"""The source that a heal ran on: the working tree, or a commit's Python files written out beside it."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence

import attrs

from .._paths import PathMap
from .._tracebacks import PrintedFrame
from .._verdict import shortened
from ..sinks.errors import InputError
from ..sinks.text import can_be_path
from ..taint.source import files
from ..taint.source.finder import Finder, is_within
from .records import Heal

_KEPT_COMMITS = 4
_LINK = "120000"
#: Compiled modules matter only by their names.
_COMPILED = (".so", ".pyd")


class NoSource(Exception):
    """The source that the heal ran on cannot be had."""


class Tree:
    def __init__(self, here: Finder, label: str, repository: str = "", folder: str = "") -> None:
        """`folder` stands in for `repository`."""
        self.label, self.repository, self.folder, self.home_roots = label, repository, folder, here.roots
        roots = [self.local(root) for root in here.roots]
        # An environment inside the repository is not in its commits.
        search_path = [each if "-packages" in each else self.local(each) for each in here.search_path]
        self.finder = Finder(roots, search_path, here.stdlib)
        self.paths = PathMap(self.finder)

    def local(self, path: str) -> str:
        return _moved(path, self.repository, self.folder) if self.folder and "-packages" not in path else path

    def at_home(self, text: str) -> str:
        """With each path as it is in the working tree."""
        return text.replace(self.folder, self.repository) if self.folder else text

    def recorded(self, path: str, heal: Heal) -> str:
        """The file here for a path in the record. The project may have moved since."""
        if not can_be_path(path):
            return path
        pairs = sorted(zip(heal.roots, self.home_roots, strict=False), key=lambda pair: -len(pair[0]))
        moved = [_moved(path, old, new) for old, new in pairs if is_within(path, old)]
        is_in_place = any(is_within(path, root) for root in self.home_roots)
        for each in [*[path] * is_in_place, *moved, *[path] * (not moved)]:
            for candidate in (os.path.join(base, each) for base in ("", *self.home_roots)):
                if os.path.isfile(found := self.local(os.path.realpath(candidate))):
                    return found
        is_portable = heal.is_foreign or heal.roots or os.path.isabs(path) or "\\" in path
        return self.paths.local(PrintedFrame(path, 1, "")) if is_portable else path

    def difference(self, heal: Heal) -> str:
        """Why this is not the source that was recorded, or nothing."""
        for path, digest in heal.sources:
            try:
                here = self.recorded(path, heal)
                found = files.read(here).digest if os.path.isfile(here) else ""
            except (files.Unreadable, InputError):
                here, found = path, None
            if found != digest:
                how = "is missing" if found == "" else "has other content"
                return f"{shortened(self.at_home(here))} {how} in {self.label}"
        return ""


def _moved(path: str, old: str, new: str) -> str:
    return os.path.normpath(os.path.join(new, os.path.relpath(path, old))) if is_within(path, old) else path


@attrs.define
class Trees:
    here: Finder
    workspace: str
    _commits: dict[str, Tree | str] = attrs.Factory(dict)
    _working: Tree | None = None

    @property
    def working(self) -> Tree:
        self._working = self._working or Tree(self.here, "the working tree")
        return self._working

    def of(self, heal: Heal) -> Tree:
        """Raises `NoSource`."""
        reasons = []
        for tree in self._candidates(heal):
            reasons.append(tree if isinstance(tree, str) else tree.difference(heal))
            if isinstance(tree, Tree) and not reasons[-1]:
                return tree
        raise NoSource(f"the source that the heal ran on is not here: {'; '.join(reasons)}")

    def _candidates(self, heal: Heal) -> Iterator[Tree | str]:
        """A heal may have run on changes that were not committed. Only its hashes can show that."""
        if heal.commit:
            yield self._commit(heal.commit)
        if heal.sources or not heal.commit:
            yield self.working

    def _commit(self, name: str) -> Tree | str:
        found = self._commits.pop(name, None)
        try:
            self._commits[name] = found = found or self._write_out(name)
        except NoSource as error:
            self._commits[name] = found = str(error)
        if len(self._commits) > _KEPT_COMMITS and isinstance(old := self._commits.pop(next(iter(self._commits))), Tree):
            shutil.rmtree(old.folder, ignore_errors=True)
        return found

    def _write_out(self, name: str) -> Tree:
        root = self.here.roots[0]
        top = _git(
            root, ["rev-parse", "--show-toplevel"], f"{root} is in no git repository, so there is no commit {name:.50}"
        )
        repository = os.path.realpath(os.fsdecode(top.removesuffix(b"\n")))
        asking = ["rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"]
        commit = _git(root, asking, f"the repository has no commit {name:.50}").decode().strip()
        listed = _git(repository, ["ls-tree", "-r", "-z", commit], f"the commit {name:.50} cannot be read")
        entries = [os.fsdecode(each).replace("\t", " ", 1).split(" ", 3) for each in listed.split(b"\0") if each]
        os.makedirs(self.workspace, 0o700, exist_ok=True)
        folder = os.path.realpath(tempfile.mkdtemp(dir=self.workspace))
        wanted = [
            (mode, blob, os.path.normpath(os.path.join(folder, path)))
            for mode, kind, blob, path in entries
            if kind == "blob" and (mode == _LINK or path.endswith((".py", *_COMPILED)))
        ]
        _write_blobs(repository, sorted(wanted, key=lambda entry: entry[0] == _LINK), folder)
        tree = Tree(self.here, f"commit {commit[:12]}", repository, folder)
        for home, there in zip(self.here.roots, tree.finder.roots, strict=True):
            if not os.path.exists(there):  # it is not under version control
                os.makedirs(there) if home == root else shutil.copytree(home, there, symlinks=True)
        return tree


def _git(folder: str, arguments: Sequence[str], problem: str) -> bytes:
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    except (OSError, ValueError) as error:
        raise NoSource(f"git cannot be run: {getattr(error, 'strerror', None) or error}") from None
    if done.returncode:
        raise NoSource(problem)
    return done.stdout


def _write_blobs(repository: str, entries: list[tuple[str, str, str]], folder: str) -> None:
    """Not `git archive`, which leaves out and rewrites files as the repository's attributes say."""
    command = ["git", "-C", repository, "cat-file", "--batch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as git:
        assert git.stdin
        assert git.stdout
        for mode, blob, path in entries:
            git.stdin.write(f"{blob}\n".encode())
            git.stdin.flush()
            header = git.stdout.readline().split()
            if len(header) != 3:
                raise NoSource(f"the repository lacks {os.path.relpath(path, folder)} of that commit")
            data = git.stdout.read(int(header[2]) + 1)[:-1]
            if not is_within(os.path.realpath(path), folder):
                continue
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if mode == _LINK:
                os.symlink(os.fsdecode(data), path)
            else:
                with open(path, "wb") as file:
                    file.write(b"" if path.endswith(_COMPILED) else data)
