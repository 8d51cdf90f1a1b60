"""Entries in the user's cache folder. One that is torn, or was made from something else, is not found."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os

_CHECKSUM_BYTES = 32


def location() -> str:
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    return os.path.join(base, "guardcore")


@functools.cache
def _folder(kind: str) -> str | None:
    """None if someone else could write there."""
    folder = os.path.join(location(), kind)
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        status = os.stat(folder)
    except OSError:
        return None
    is_private = not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return folder if is_private and os.path.isabs(folder) else None


def load(kind: str, name: str, made_from: bytes) -> bytes | None:
    folder = _folder(kind)
    with contextlib.suppress(OSError), open(os.path.join(folder, name) if folder else "", "rb") as file:
        checksum, data = file.read(_CHECKSUM_BYTES), file.read()
        if checksum == hashlib.sha256(made_from + data).digest():
            return data
    return None


def store(kind: str, name: str, made_from: bytes, data: bytes) -> None:
    if folder := _folder(kind):
        partial = os.path.join(folder, f"{name}.{os.getpid()}")
        with contextlib.suppress(OSError):
            with open(partial, "wb") as file:
                file.write(hashlib.sha256(made_from + data).digest() + data)
            os.replace(partial, os.path.join(folder, name))
