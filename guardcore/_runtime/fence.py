"""Keeps a process from changing anything outside one folder, by the interpreter's audit events.

It stands behind the policy: it holds whatever the policy leaves out or exempts, and sees what native code calls.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from ..taint.source.finder import is_within

#: For each event on files, the positions of its paths, each with that of the folder that it is relative to.
_ON_FILES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.remove": ((0, 1),), "os.rmdir": ((0, 1),), "os.mkdir": ((0, 2),), "os.rename": ((0, 2), (1, 3)),
    "os.link": ((0, 2), (1, 3)), "os.symlink": ((1, 2),), "os.chmod": ((0, 2),), "os.chown": ((0, 3),),
    "os.utime": ((0, 3),), "os.truncate": ((0, None),), "os.chflags": ((0, None),), "os.setxattr": ((0, None),),
    "os.removexattr": ((0, None),), "open": ((0, None),), "sqlite3.connect": ((0, None),),
}  # fmt: skip
#: They act on a link itself, not on what it points to.
_ON_THE_LINK = ("os.remove", "os.rmdir", "os.rename", "os.symlink")
_ALWAYS_OUTSIDE = frozenset(
    """
    subprocess.Popen _posixsubprocess.fork_exec _winapi.CreateProcess os.system os.exec os.spawn os.posix_spawn os.fork
    os.forkpty os.startfile os.kill os.killpg socket.connect socket.bind socket.sendto socket.sendmsg
    socket.getaddrinfo socket.gethostbyname socket.gethostbyaddr socket.getnameinfo socket.sethostname ctypes.dlsym
    ctypes.dlsym/handle sqlite3.load_extension resource.prlimit syslog.syslog webbrowser.open
    """.split()
)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_DEVICES = (os.devnull, "/dev/stdout", "/dev/stderr")
Stop = Callable[[str, tuple[Any, ...]], object]


def erect(folder: str | None, stop: Stop) -> None:
    """For the rest of the process. `stop` is given the operation and its arguments, and must not return."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _ALWAYS_OUTSIDE or (event in _ON_FILES and not _stays_inside(event, arguments, folder)):
            stop(event, arguments)

    plain_open = os.open

    @functools.wraps(plain_open)
    def open_by_whole_path(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        """The event does not say which folder a path is relative to."""
        if dir_fd is not None and flags & _WRITING:
            return plain_open(os.path.join(_path_of(dir_fd), os.fsdecode(path)), flags, mode)
        return plain_open(path, flags, mode, dir_fd=dir_fd)

    os.open = open_by_whole_path
    os.supports_dir_fd.add(open_by_whole_path)
    sys.addaudithook(on_event)


def _stays_inside(event: str, arguments: tuple[Any, ...], folder: str | None) -> bool:
    if event == "open" and (isinstance(arguments[0], int) or not arguments[2] & _WRITING or arguments[0] in _DEVICES):
        return True
    if event == "sqlite3.connect" and arguments[0] in (":memory:", ""):
        return True
    for position, base in _ON_FILES[event]:
        given, relative_to = arguments[position], arguments[base] if base is not None else None
        path = _path_of(given) if isinstance(given, int) else os.fsdecode(given)
        if isinstance(relative_to, int) and relative_to >= 0:
            path = os.path.join(_path_of(relative_to), path)
        if event == "sqlite3.connect" and path.startswith("file:"):
            return False
        head, name = os.path.split(path)
        is_on_link = event in _ON_THE_LINK and name not in ("", os.curdir, os.pardir)
        real = os.path.join(os.path.realpath(head), name) if is_on_link else os.path.realpath(path)
        is_idle = event == "os.mkdir" and os.path.isdir(real)
        if not is_idle and (folder is None or real == folder or not is_within(real, folder)):
            return False
    return True


def _path_of(descriptor: int) -> str:
    """Where that cannot be told, a path that is in no folder."""
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    except OSError:
        return os.devnull
