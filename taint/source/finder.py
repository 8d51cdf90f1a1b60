"""Where a module's source is, by Python's import rules, without asking any finder to run."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import attrs

from . import disk, files

_NATIVE_SUFFIXES = (".so", ".pyd", ".pyc")
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_NOT_SOURCE = {"__pycache__", "node_modules", *_INSTALL_FOLDERS}


@attrs.frozen
class Location:
    """A module on disk. A namespace package has only `folders`; a compiled module has no source."""

    name: str
    path: str = ""
    folders: tuple[str, ...] = ()
    compiled: bool = False
    origin: Literal["project", "installed", "stdlib"] = "project"


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


class Finder:
    """Searches the roots, then the standard library, then the installed packages. Made for one state of the files."""

    def __init__(self, roots: Sequence[str], search_path: Sequence[str], stdlib: str = "") -> None:
        self.roots = tuple(roots)
        self.stdlib = disk.real(stdlib or sysconfig.get_path("stdlib"))
        self.search_path = tuple(search_path)
        #: Files that are read as an edit would leave them.
        self.edited: dict[str, files.SourceFile] = {}
        #: What has been worked out from the whole tree.
        self.derived: dict[object, Any] = {}
        self._first: tuple[str, ...] = ()
        self._found: dict[str, Location | None] = {}
        self._listings: dict[str, frozenset[str]] = {}

    def starting_from(self, script: str) -> Finder:
        """The finder of a process that was started with `script`, whose folder comes first."""
        finder = Finder(self.roots, self.search_path, self.stdlib)
        finder._listings, finder.edited = self._listings, self.edited
        folder = os.path.dirname(script)
        finder._first = (self.import_base(script), folder) if "__init__.py" in self.listing(folder) else (folder,)
        return finder

    def read(self, path: str) -> files.SourceFile:
        return self.edited.get(path) or files.read(path)

    def in_roots(self, path: str) -> bool:
        """A virtual environment inside a root is not part of the project."""
        return any(
            is_within(path, root) and _INSTALL_FOLDERS.isdisjoint(path[len(root) :].split(os.sep))
            for root in self.roots
        )

    def in_stdlib(self, path: str) -> bool:
        return is_within(path, self.stdlib) and _INSTALL_FOLDERS.isdisjoint(path[len(self.stdlib) :].split(os.sep))

    def folders(self) -> tuple[str, ...]:
        sources = (os.path.join(root, "src") for root in self.roots if "src" in self.listing(root))
        return (*self._first, *self.roots, *sources, self.stdlib, *self.search_path)

    def find(self, name: str) -> Location | None:
        if name not in self._found:
            self._found[name] = self._search(name)
        return self._found[name]

    def find_in(self, name: str, folders: Sequence[str]) -> Location | None:
        return self._scan(name, name, folders)

    def comes_first(self, location: Location) -> bool:
        """It is beside the script."""
        return self.find_in(location.name, self._first) == location

    def modules_named(self, last: str) -> list[str]:
        """The files under the roots that some search path would find under this name."""
        if "modules" not in self.derived:
            by_name: dict[str, list[str]] = {}
            for path in self.project_files():
                stem = path.removesuffix(".py").removesuffix(f"{os.sep}__init__")
                by_name.setdefault(os.path.basename(stem), []).append(path)
            self.derived["modules"] = by_name
        found: list[str] = self.derived["modules"].get(last, [])
        return found

    def _search(self, name: str) -> Location | None:
        parent, _, last = name.rpartition(".")
        if parent:
            package = self.find(parent)
            return package and self._scan(name, last, package.folders)
        if name in sys.builtin_module_names:
            return Location(name, compiled=True, origin="stdlib")
        found = self._scan(name, name, self.folders())
        if name in sys.stdlib_module_names and not (found and found.path):
            return Location(name, compiled=True, origin="stdlib")
        return found

    def _scan(self, name: str, last: str, folders: Sequence[str]) -> Location | None:
        portions = []
        for folder in folders:
            entries, base = self.listing(folder), os.path.join(folder, last)
            if last in entries and "__init__.py" in self.listing(base):
                return self._located(name, os.path.join(base, "__init__.py"), (base,))
            if f"{last}.py" in entries:
                return self._located(name, f"{base}.py")
            for entry in entries:
                if entry.endswith(_NATIVE_SUFFIXES) and entry.partition(".")[0] == last:
                    return attrs.evolve(self._located(name, base), path="", compiled=True)
            if last in entries and disk.is_folder(base):
                portions.append(base)
        if not portions:
            return None
        return attrs.evolve(self._located(name, portions[0], tuple(portions)), path="")

    def _located(self, name: str, path: str, folders: tuple[str, ...] = ()) -> Location:
        path = disk.real(path)
        if self.in_stdlib(path):
            return Location(name, path, folders, origin="stdlib")
        own = self.in_roots(path) or any(is_within(path, folder) for folder in self._first)
        if own and any(entry.endswith(".dist-info") for entry in self.listing(self.import_base(path))):
            own = False  # pip put it there
        return Location(name, path, folders, origin="project" if own else "installed")

    def locate(self, path: str) -> Location:
        return self._located(self.module_name(path), path)

    def listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = disk.names(folder)
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]

    def import_base(self, path: str) -> str:
        folder = os.path.dirname(path)
        while "__init__.py" in self.listing(folder) and folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
        return folder

    def module_name(self, path: str) -> str:
        """The name under which the file is imported."""
        holders = [folder for folder in self.folders() if is_within(path, folder)]
        top = self.import_base(path)
        base = max((folder for folder in holders if is_within(top, folder)), key=len, default=top)
        parts = os.path.splitext(os.path.relpath(path, base))[0].split(os.sep)
        return ".".join(parts[:-1] if parts[-1] == "__init__" and len(parts) > 1 else parts)

    def mentions(self, package: str, text: bytes) -> bool:
        """Somewhere in its source."""
        if (key := f"{package} mentions {text!r}") not in self.derived:
            location = self.find(package)
            paths = (self._files_in(location.folders) if location.folders else [location.path]) if location else []
            try:
                self.derived[key] = any(text in disk.content(each, whole=True) for each in paths if each)
            except OSError:
                self.derived[key] = True
        return bool(self.derived[key])

    def has_line(self, path: str, pattern: bytes) -> bool:
        """Some line of the file begins with a match. A file that cannot be read may have one."""
        if (key := f"{path} has {pattern!r}") not in self.derived:
            try:
                self.derived[key] = re.search(b"(?m)^(?:%b)" % pattern, disk.content(path, whole=True)) is not None
            except OSError:
                self.derived[key] = True
        return bool(self.derived[key])

    def project_files(self) -> Iterator[str]:
        return self._files_in(self.roots)

    def _files_in(self, folders: Sequence[str]) -> Iterator[str]:
        """Every Python file, in a fixed order, without hidden folders and environments."""
        seen = set()
        pending = list(reversed(folders))
        while pending:
            folder, inner = pending.pop(), []
            for name in sorted(self.listing(folder)):
                entry = os.path.join(folder, name)
                if name.endswith(".py") and disk.is_file(path := disk.real(entry)):
                    yield from [path] * (path not in seen)
                    seen.add(path)
                elif name[0] != "." and name not in _NOT_SOURCE and disk.is_folder(entry) and not disk.is_link(entry):
                    inner += [entry] * ("pyvenv.cfg" not in self.listing(entry))
            pending += reversed(inner)
