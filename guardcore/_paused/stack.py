"""The frames of a crash and their variables, and its error as text."""

from __future__ import annotations

import traceback
import types
from typing import Any

from .._secrets import Secrets
from ..taint.bytecode import listing, memory, peek
from ..taint.bytecode.listing import Unsupported
from . import values

Place = tuple[types.FrameType, int]
_SEARCHED_FRAMES = 20
_MESSAGE = 500


def callers(frame: types.FrameType) -> list[Place]:
    """The program's, outermost first."""
    found = []
    for outer, line in list(traceback.walk_stack(frame))[1:]:
        module = outer.f_globals.get("__name__") or ""
        if module == "guardcore._runtime.launcher":
            break
        found += [] if module.startswith("guardcore.") else [(outer, line)]
    return found[::-1]


def variables(frame: types.FrameType) -> dict[str, Any]:
    """Of a frame that waits. Reading `f_locals` would keep its values alive."""
    code = listing.of(frame.f_code)
    found = {} if frame.f_code.co_flags & 1 else dict(values.parts(memory.namespace_of(frame), 1000))
    for name, value in zip(code.variables, memory.slots(frame, 0, len(code.variables)), strict=True):
        value = peek.cell_content(value) if type(value) is types.CellType else value
        if value is not memory.NULL and value is not peek.ABSENT:
            found[name] = value
    return {name: value for name, value in found.items() if _is_named(name)}


def _is_named(name: object) -> bool:
    return type(name) is str and name.isidentifier() and not (name.startswith("__") and name.endswith("__"))


def everything_named(frame: types.FrameType, error: BaseException) -> list[tuple[str, Any]]:
    """Where a secret could come from: the nearest frames, their modules, and the modules that these use."""
    frames = [frame, *(each for each, _ in callers(frame)[:-_SEARCHED_FRAMES:-1])]
    try:
        named = [pair for each in frames for pair in variables(each).items()]
    except Unsupported:
        named = [pair for each in frames for pair in each.f_locals.items()]
    ended = [each for each, _ in traceback.walk_tb(error.__traceback__) if each is not frame]
    named += [pair for each in ended[-_SEARCHED_FRAMES:] if each.f_code.co_flags & 1 for pair in each.f_locals.items()]
    scopes = {id(each.f_globals): each.f_globals for each in frames}
    own = [pair for scope in scopes.values() for pair in list(scope.items()) if _is_named(pair[0])]
    modules = {id(value): value for _, value in own if type(value) is types.ModuleType}
    texts = (pair for module in modules.values() for pair in list(vars(module).items()) if type(pair[1]) is str)
    return [*named, *own, *(pair for pair in texts if _is_named(pair[0])), ("error", error)]


def secrets_at(frame: types.FrameType, error: BaseException) -> Secrets:
    return values.secrets_in(everything_named(frame, error))


def has_plain_message(error: BaseException) -> bool:
    """`str(error)` runs none of the program's code."""
    if type(peek.class_attribute(type(error), "__str__")) is not types.WrapperDescriptorType:
        return False
    is_group = peek.is_a(error, BaseExceptionGroup)
    named = (peek.stored(error, name) for name in ("errno", "strerror", "filename", "filename2", "msg", "reason"))
    given = [*_arguments(error)[: 1 if is_group else None], *(each for each in named if each is not peek.ABSENT)]
    return all(peek.is_exactly(each, values.TEXTS) or values.is_plain(each) for each in given)


def _arguments(error: BaseException) -> tuple[Any, ...]:
    found: tuple[Any, ...] = vars(BaseException)["args"].__get__(error)
    return found


def describe(error: BaseException, secrets: Secrets, message: str | None = None) -> str:
    """Where only the program's code could word the message, the error's arguments stand for it."""
    if message is None and has_plain_message(error):
        try:
            message = str(error)
        except Exception:
            message = ""
    if message is None:
        message = ", ".join(values.shown(each, secrets) for each in _arguments(error)[:8])
    name = peek.type_slot(type(error), "__name__")
    return f"{name}: {secrets.excerpt(message, _MESSAGE)}" if message else str(name)
