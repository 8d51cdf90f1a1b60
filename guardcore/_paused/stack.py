"""The frames of a crash and their variables, and its error as text."""

from __future__ import annotations

import os
import sys
import traceback
import types
from typing import Any

from .._secrets import Secrets
from ..taint.bytecode import listing, memory, peek
from ..taint.bytecode.listing import Unsupported
from ..taint.source.finder import Finder
from . import values

Place = tuple[types.FrameType, int]
_SEARCHED_FRAMES = 20
_MESSAGE = 500
_CAUSES = 3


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
    errors = with_causes(error)
    for raised in errors:
        ended = [each for each, _ in traceback.walk_tb(raised.__traceback__) if each not in frames][-_SEARCHED_FRAMES:]
        named += [pair for each in ended if each.f_code.co_flags & 1 for pair in each.f_locals.items()]
    scopes = {id(each.f_globals): each.f_globals for each in frames}
    own = [pair for scope in scopes.values() for pair in list(scope.items()) if _is_named(pair[0])]
    modules = {id(value): value for _, value in own if type(value) is types.ModuleType}
    texts = (pair for module in modules.values() for pair in list(vars(module).items()) if type(pair[1]) is str)
    return [*named, *own, *(pair for pair in texts if _is_named(pair[0])), ("errors", errors), ("argv", sys.argv)]


def everything_in_reach(frame: types.FrameType, error: BaseException, finder: Finder) -> list[tuple[str, Any]]:
    """Also the variables of the project's other modules, such as its settings."""
    scopes = [vars(each) for each in list(sys.modules.values()) if type(each) is types.ModuleType]
    others = [pair for scope in scopes if is_own(scope, finder) for pair in list(scope.items()) if _is_named(pair[0])]
    return [*everything_named(frame, error), *others]


def is_own(scope: dict[str, Any], finder: Finder) -> bool:
    """Of a module's variables."""
    return type(path := scope.get("__file__")) is str and finder.in_roots(os.path.realpath(path))


def secrets_at(frame: types.FrameType, error: BaseException) -> Secrets:
    return values.learn(Secrets(), everything_named(frame, error), values.NEAR)


def with_causes(error: BaseException) -> list[BaseException]:
    """The latest first."""

    def stored(name: str) -> Any:
        return peek.namespace(BaseException)[name].__get__(found[-1])

    found = [error]
    while len(found) <= _CAUSES:
        if (cause := stored("__cause__" if stored("__suppress_context__") else "__context__")) is None:
            break
        found.append(cause)
    return found


def more_about(error: BaseException, secrets: Secrets) -> list[str]:
    """Its notes, and the members of a group."""
    notes = peek.stored(error, "__notes__")
    lines = [secrets.excerpt(each, _MESSAGE) for _, each in values.parts(notes, 8) if type(each) is str]
    for _, member in values.parts(peek.attributes_of(error).get("exceptions"), 8):
        if peek.is_a(error, BaseExceptionGroup) and peek.is_a(member, BaseException):
            places = [f" at {at.f_code.co_filename}:{line}" for at, line in traceback.walk_tb(member.__traceback__)]
            lines.append(f"  - {describe(member, secrets)}{''.join(places[-1:])}")
    return lines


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
