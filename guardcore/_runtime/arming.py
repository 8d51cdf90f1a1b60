"""Giving the program's modules wrapped code: as they are imported, and for functions that are loaded already."""

from __future__ import annotations

import functools
import gc
import importlib.machinery
import importlib.util
import os
import types
from collections.abc import Callable, Iterator

from ..taint import unobserved
from ..taint.quiet import quietly
from ..taint.source import stamp
from . import cache, pause, wrapping

_GUARD = os.path.dirname(os.path.dirname(__file__)) + os.sep
_plain_code = importlib.machinery.SourceFileLoader.get_code
#: Each says for a real path whether it is wrapped: False, True, or the one line.
_wishes: dict[object, Callable[[str], bool | int]] = {}
_twins: dict[str, dict[types.CodeType, types.CodeType]] = {}
_swept: set[object] = set()


def arm(key: object, wish: Callable[[str], bool | int]) -> None:
    _wishes.setdefault(key, wish)
    importlib.machinery.SourceFileLoader.get_code = _get_code  # type: ignore[method-assign, assignment]
    _wanted.cache_clear()


@functools.lru_cache(maxsize=4096)
def _wanted(path: str) -> bool | int:
    return path.endswith(".py") and not path.startswith(_GUARD) and _wished(path)


def _wished(path: str) -> bool | int:
    real = os.path.realpath(path)
    answers = [answer for wish in list(_wishes.values()) if (answer := wish(real))]
    return answers[0] if len(answers) == 1 else bool(answers)


def code_for(data: bytes, path: str, line: int | None) -> types.CodeType:
    source = importlib.util.decode_source(data)
    digest = stamp.digest(source)
    return wrapping.bound(cache.wrapped(source, digest, path, line), pause.Pause(digest))


def script_code(data: bytes, path: str) -> types.CodeType:
    wanted = _wished(path)
    plain = compile(data, path, "exec", dont_inherit=True)  # for its errors and warnings, which come on every run
    with quietly():
        return code_for(data, path, None if wanted is True else wanted) if wanted else plain


def _get_code(loader: importlib.machinery.SourceFileLoader, name: str) -> types.CodeType | None:
    path = loader.get_filename(name)
    is_ordinary = type(loader).source_to_code is importlib.machinery.SourceFileLoader.source_to_code
    try:
        if is_ordinary and (wanted := _wanted(path)):
            with unobserved.work():
                return code_for(loader.get_data(path), path, None if wanted is True else wanted)
    except (SyntaxError, ValueError, OSError, LookupError):
        pass  # the plain way reports it
    try:
        return _plain_code(loader, name)
    except SyntaxError as error:  # the interpreter drops its own frames from the traceback only if no other follows
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for each in code.co_consts:
        if type(each) is types.CodeType:
            yield from _codes(each)


def _twins_in(path: str) -> dict[types.CodeType, types.CodeType]:
    """The wrapped code for each plain code object of the file as it is now."""
    if path not in _twins:
        try:
            with open(path, "rb") as file, quietly():
                data = file.read()
                plain, wrapped = compile(data, path, "exec", dont_inherit=True), code_for(data, path, None)
        except (SyntaxError, ValueError, OSError, LookupError):
            _twins[path] = {}
            return {}
        by_place: dict[object, list[types.CodeType]] = {}
        for each in _codes(wrapped):
            by_place.setdefault((each.co_qualname, each.co_firstlineno, each.co_freevars), []).append(each)
        found = {
            each: by_place.get((each.co_qualname, each.co_firstlineno, each.co_freevars), []) for each in _codes(plain)
        }
        _twins[path] = {each: twins[0] for each, twins in found.items() if len(twins) == 1 and stamp.of(twins[0])}
    return _twins[path]


def rewrap(function: object) -> None:
    """Code that differs from its source, changed since or rewritten by pytest, is left alone."""
    if (
        type(function) is types.FunctionType
        and _wanted(path := function.__code__.co_filename)
        and not stamp.of(function.__code__)
        and (twin := _twins_in(path).get(function.__code__))
    ):
        function.__code__ = twin


def rewrap_loaded(place: object, frame: types.FrameType | None) -> None:
    """Look through all functions the first time that a scope opens at this place, and later through those at hand."""
    if place not in _swept:
        _swept.add(place)
        found = [each for each in gc.get_objects() if type(each) is types.FunctionType]
    elif frame:
        from ..taint.bytecode import listing, memory

        found = [*memory.slots(frame, 0, len(listing.of(frame.f_code).variables)), *frame.f_globals.values()]
    else:
        return
    for each in found:
        rewrap(each)
