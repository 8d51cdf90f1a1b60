"""How `guardcore mcp` reaches a paused crash: a socket under `.guardcore/paused/`, one JSON request a connection."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import stat
import struct
import sys
from collections.abc import Iterator
from typing import Any

MAX_MESSAGE = 4 << 20
_MAX_ADDRESS = 100


def folder_under(start: str) -> str:
    return os.path.join(start, ".guardcore", "paused")


def check_private(folder: str) -> None:
    """Raises `OSError`."""
    found = os.lstat(folder)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} must be a folder that only its owner, this user, can enter")


@contextlib.contextmanager
def address(folder: str, name: str) -> Iterator[str]:
    """A socket's path has to be short, and a project's need not be."""
    check_private(folder)
    handle = os.open(folder, os.O_RDONLY)
    try:
        path = os.path.join(folder, name)
        yield f"/proc/self/fd/{handle}/{name}" if len(os.fsencode(path)) > _MAX_ADDRESS else path
    finally:
        os.close(handle)


def is_own_user(peer: socket.socket) -> bool:
    """Where the system does not tell, the folder's permissions stand alone."""
    if sys.platform == "linux":
        user: int = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1]
        return user == os.geteuid()
    return True


def send(peer: socket.socket, message: object) -> None:
    peer.sendall(json.dumps(message).encode() + b"\n")


def receive(peer: socket.socket) -> dict[str, Any]:
    """Raises `OSError`."""
    with peer.makefile("rb") as stream:
        line = stream.readline(MAX_MESSAGE)
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(line), dict):
            return found
    raise ConnectionError("the message is cut off")
