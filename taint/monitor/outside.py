"""Healed state outside the heap: files, databases, the environment, and the hidden state of libraries."""

from __future__ import annotations

import io
import os
import pathlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from guardcore.sinks.policy import Sink

from ..bytecode import peek
from ..library import catalog
from . import protected
from .callees import Call
from .labels import Label, first

_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_CHANGE_FILES = frozenset(
    f"os.{name}"
    for name in """remove rmdir rename replace truncate ftruncate write writev pwrite pwritev sendfile copy_file_range
    splice posix_fallocate mkdir mkfifo mknod link symlink chmod fchmod lchmod chown fchown lchown utime setxattr
    removexattr""".split()
) | {f"io.TextIOWrapper.{name}" for name in ("write", "writelines", "truncate")}
_ONE_PATH = ("os.write", "os.writev", "os.pwrite", "os.pwritev", "os.chmod", "os.fchmod", "os.mkdir", "os.open")
_OPENERS = ("builtins.open", "io.FileIO")
_CREATORS = (*_OPENERS, "os.open", "os.mkdir", "os.mkfifo", "os.mknod")
_MOVE_IN_A_FILE = ("os.read", "os.readv", "os.readinto", "os.lseek")
_PROCESSES = ("_posixsubprocess.fork_exec", "os.system", "os.posix_spawn", "os.posix_spawnp", "os.execv", "os.execve")
_OWN_STATE = {
    "os.umask": "umask",
    "os.putenv": "environment",
    "os.unsetenv": "environment",
    "builtins.input": "input",
    "decimal.setcontext": "decimal",
    **dict.fromkeys(("csv.field_size_limit", "csv.register_dialect", "csv.unregister_dialect"), "csv"),
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def changed_state(name: str) -> str:
    """The hidden state that a library function changes, if any."""
    row = catalog.model(name)
    return _OWN_STATE.get(name) or (row.state if row and row.changes else "")


def file_operation(name: str) -> str:
    """How a library function changes files: `open`, `write` or `move` those that it is given, `any`, or not at all."""
    owner, _, verb = name.rpartition(".")
    if name in _OPENERS or (verb == "open" and owner in ("pathlib.Path", "gzip", "bz2", "lzma", "codecs", "tarfile")):
        return "open"
    if owner in ("os", "shutil", "pathlib.Path") and verb.startswith(
        ("rename", "replace", "move", "copy", "link", "symlink")
    ):
        return "move"
    written = verb.startswith(("write", "touch", "unlink", "mkdir", "makedirs", "rm", "removedirs", "chmod"))
    if name in (*_CHANGE_FILES, *_MOVE_IN_A_FILE, "os.open") or (owner in ("os", "shutil", "pathlib.Path") and written):
        return "write"
    row = catalog.model(name)
    return "any" if name in _PROCESSES or (row and row.writes_files) else ""


def descriptor(thing: Any) -> int | None:
    """Of a file on disk. Runs no method of a subclass."""
    if not peek.is_a(thing, _FILES) or protected.is_console(thing):
        return None
    try:
        if peek.is_a(thing, io.FileIO):
            return io.FileIO.fileno(thing)
        return descriptor(peek.stored(thing, "buffer" if peek.is_a(thing, io.TextIOWrapper) else "raw"))
    except (ValueError, OSError):
        return None


def _path(thing: Any) -> str | None:
    if type(thing) is pathlib.PosixPath or type(thing) is pathlib.WindowsPath or type(thing) is os.DirEntry:
        thing = os.fspath(thing)
    if not peek.is_a(thing, (str, bytes)) or len(thing) > 4096:
        return None
    try:
        return os.path.realpath(os.fsdecode(thing))
    except (ValueError, OSError):
        return None


def _identity(thing: Any) -> tuple[int, int] | None:
    target = thing if type(thing) is int else descriptor(thing)
    try:
        found = os.stat(_path(thing) or "" if target is None else target)
    except (OSError, ValueError, OverflowError):
        return None
    return found.st_dev, found.st_ino


def _is_path_like(thing: object) -> bool:
    return peek.class_attribute(type(thing), "__fspath__") is not peek.ABSENT


class Outside:
    def __init__(self, on_read: Callable[[Label], None], environment: Callable[[], Label | None]) -> None:
        #: By real path, and by device and inode, which a file keeps when it is open, renamed or linked.
        self.files: dict[object, Label] = {}
        #: Files whose names are not known.
        self.any_file: Label | None = None
        #: By the names of the library tables.
        self.state: dict[str, Label] = {}
        self._on_read, self._environment = on_read, environment

    def _seen(self, label: Label | None) -> Label | None:
        if label:
            self._on_read(label)
        return label

    def needed_by(self, sink: Sink, call: Call) -> Label | None:
        """The state of the process that a sink depends on."""
        found = self.state.get("folder") or (self.state.get("umask") if sink.pack in ("writes", "processes") else None)
        if sink.pack == "processes":
            return found or self.everything()
        if sink.pack in ("writes", "deletes") and sink.name.startswith("shutil."):
            return found or self.read(call.values())
        return found or (self._database(call.find(0)[0]) if sink.pack == "sql" and self.files else None)

    def everything(self) -> Label | None:
        return self.any_file or first(self.files.values()) or self.state.get("environment") or self._environment()

    def read(self, things: Iterable[Any], *, listing: bool = False) -> Label | None:
        if not (self.files or self.any_file or self.state):
            return None
        return self._seen(first(label for thing in things for label in self._labels(thing, listing)))

    def _labels(self, thing: Any, listing: bool) -> Iterator[Label | None]:
        path, identity = _path(thing), _identity(thing)
        if path or identity:
            yield self.any_file or self.files.get(identity)
        if path:
            yield self.state.get("folder")
            yield from (self.files.get(str(each)) for each in (path, *pathlib.PurePath(path).parents))
            if listing:
                inside = (key for key in list(self.files) if type(key) is str and key.startswith(path + os.sep))
                yield from map(self.files.get, inside)
        elif _is_path_like(thing):
            yield self.any_file or first(self.files.values())

    def write(self, things: Iterable[Any], label: Label) -> None:
        for thing in things:
            path, identity = _path(thing), _identity(thing)
            self.files.update(dict.fromkeys(filter(None, (path, identity)), label))
            missing = (str(each) for each in pathlib.PurePath(path).parents if not os.path.exists(each)) if path else ()
            self.files.update(dict.fromkeys(missing, label))
            if not path and _is_path_like(thing):
                self.any_file = label

    def _database(self, handle: Any) -> Label | None:
        return self.any_file or first(self.files.get(key) for key in _database_keys(handle))

    def native_call(self, call: Call, inputs: Label | None, control: Label | None) -> Label | None:
        """Note what the call writes. Gives the label of what it reads."""
        name, row = call.name, catalog.model(call.name)
        changes = inputs or control
        if (state := changed_state(name)) and changes:
            self.state[state] = changes
        if row and "environment" in row.reads and name not in _PROCESSES:
            inputs = self.state.get("environment") or self._environment()
            if inputs and not (row.writes_files or "files" in row.reads):
                return self._seen(inputs)
        if state or (row and row.state):
            return self._seen(self.state.get(state or (row.state if row else "")))
        if name.startswith("csv."):
            return self._seen(self.state.get("csv"))
        if name in _PROCESSES:
            found = self.everything()
            self.any_file = self.any_file or changes or found
            return self._seen(found)
        if name.startswith("sqlite3."):
            return self._sqlite(call, changes)
        if not name.startswith(("os.", "io.", "builtins.open", "posix.", "mmap.")) or name == "os.fspath":
            return None
        few = call.owner or name in _OPENERS or name in _ONE_PATH
        targets = [call.find(0, "file" if name in _OPENERS else "path")] if few else call.all()
        values = [value for value, _ in targets if value is not peek.ABSENT]
        if name in _MOVE_IN_A_FILE and changes:  # the position has no label of its own
            self.write(values[:1], changes)
        if name in _CHANGE_FILES or _opens_for_writing(call):
            moved = self.read(values) if len(values) > 1 or name not in _CHANGE_FILES else None
            if label := changes or moved or (self.state.get("umask") if name in _CREATORS else None):
                self.write(values, label)
                self._name_is_healed(targets, call)
            elif name == "os.remove":
                self.files.pop(_path(values[0]), None) if values else None
            return None
        listing = name in ("os.listdir", "os.scandir")
        return self.read(values or ([os.curdir] if listing else []), listing=listing)

    def unseen_call(self, name: str, changes: Label | None) -> Label | None:
        """Native code calls it, with arguments that the monitor does not see."""
        if name in _CHANGE_FILES or name in _OPENERS or name in _PROCESSES:
            self.any_file = self.any_file or changes
        return self.any_file or first(self.files.values()) if name.startswith(("os.", "io.", "builtins.open")) else None

    def _name_is_healed(self, targets: list[tuple[Any, Label | None]], call: Call) -> None:
        """Another heal could have made it any other file."""
        named = (label for value, label in targets if not call.owner and type(value) is not int)
        self.any_file = self.any_file or first(named)

    def _sqlite(self, call: Call, changes: Label | None) -> Label | None:
        handle, statement = call.find(0, "database")[0], call.find(1)[0]
        if not call.owner:
            return self.read([handle])
        found = self._seen(self._database(handle)) if self.files or self.any_file else None
        reads = type(statement) is str and statement.lstrip()[:6].lower() == "select"
        verb = call.name.rpartition(".")[2]
        if changes and verb.startswith(("execute", "commit", "rollback", "deserialize", "__exit__")) and not reads:
            self.write_database(handle, changes)
        if verb == "backup" and (label := changes or found):
            self.write_database(statement, label)
        return found

    def write_database(self, handle: Any, label: Label) -> None:
        self.files.update(dict.fromkeys(_database_keys(handle), label))


def changes_the_world(call: Call) -> bool:
    if call.name.startswith("io.") and call.arguments and descriptor(call.arguments[0][0]) is None:
        return False
    if call.name.startswith("sqlite3."):
        verb, statement = call.name.rpartition(".")[2], call.find(1)[0]
        return verb.startswith(("execute", "commit")) and not str(statement).lstrip().lower().startswith("select")
    return (
        call.name in _CHANGE_FILES or call.name in (*_PROCESSES, "os.putenv", "os.unsetenv") or _opens_for_writing(call)
    )


def _opens_for_writing(call: Call) -> bool:
    if call.name == "os.open":
        flags = call.find(1, "flags")[0]
        return type(flags) is not int or bool(flags & _WRITING)
    mode = call.find(1, "mode")[0]
    return call.name in _OPENERS and type(mode) is str and not set(mode).isdisjoint("wax+")


def _database_keys(handle: Any) -> list[object]:
    sqlite = sys.modules.get("_sqlite3")
    if sqlite and peek.is_a(handle, sqlite.Cursor):
        handle = peek.stored(handle, "connection")
    if not sqlite or not peek.is_a(handle, sqlite.Connection):
        return []
    try:
        sqlite.Connection.total_changes.__get__(handle)  # a cursor on one that is still being made would crash
        rows = sqlite.Cursor(handle).execute("PRAGMA database_list").fetchall()
    except sqlite.Error:
        return [("connection", id(handle))]
    return [_path(row[2]) if row[2] else ("connection", id(handle)) for row in rows]
