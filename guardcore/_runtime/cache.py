"""Wrapped code, kept in the user's cache folder. Compiling it takes several times as long as compiling plainly."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import marshal
import os
import sys
import types

from .. import _cache_folder


@functools.cache
def _version() -> bytes:
    """Of the format: an entry is used only by the interpreter and the wrapper that made it."""
    with open(os.path.join(os.path.dirname(__file__), "wrapping.py"), "rb") as wrapper:
        return importlib.util.MAGIC_NUMBER + bytes([sys.flags.optimize]) + hashlib.sha256(wrapper.read()).digest()


def wrapped(source: str, digest: str, path: str, line: int | None) -> types.CodeType:
    name = hashlib.sha256(os.fsencode(f"{sys.implementation.cache_tag} {line} {path}")).hexdigest()
    made_from = _version() + digest.encode()
    if data := _cache_folder.load("code", name, made_from):
        found: types.CodeType = marshal.loads(data)
        return found
    from . import wrapping

    code = wrapping.compile_wrapped(source, path, line)
    _cache_folder.store("code", name, made_from, marshal.dumps(code))
    return code
