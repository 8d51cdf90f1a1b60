"""Wrapped code, kept in the user's cache folder. Compiling it takes several times as long as compiling plainly."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import marshal
import os
import sys
import types

from .._environment import cache_folder

_CHECKSUM_BYTES = 32


@functools.cache
def _folder() -> str | None:
    """None if someone else could put code there."""
    folder = os.path.join(cache_folder(), "code")
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        status = os.stat(folder)
    except OSError:
        return None
    is_private = not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return folder if is_private and os.path.isabs(folder) else None


@functools.cache
def _version() -> bytes:
    """Of the format: an entry is used only by the interpreter and the wrapper that made it."""
    with open(os.path.join(os.path.dirname(__file__), "wrapping.py"), "rb") as wrapper:
        return importlib.util.MAGIC_NUMBER + bytes([sys.flags.optimize]) + hashlib.sha256(wrapper.read()).digest()


def wrapped(source: str, digest: str, path: str, line: int | None) -> types.CodeType:
    folder, head = _folder(), _version() + digest.encode()
    name = hashlib.sha256(os.fsencode(f"{sys.implementation.cache_tag} {line} {path}")).hexdigest()
    entry = os.path.join(folder or "", name)
    with contextlib.suppress(OSError), open(entry if folder else "", "rb") as file:
        checksum, data = file.read(_CHECKSUM_BYTES), file.read()
        if checksum == hashlib.sha256(head + data).digest():
            found: types.CodeType = marshal.loads(data)
            return found
    from . import wrapping

    code = wrapping.compile_wrapped(source, path, line)
    if folder:
        data, partial = marshal.dumps(code), f"{entry}.{os.getpid()}"
        with contextlib.suppress(OSError):
            with open(partial, "wb") as written:
                written.write(hashlib.sha256(head + data).digest() + data)
            os.replace(partial, entry)
    return code
