"""The heals that have passed, by healer and by failure. Only their text is kept: each is judged anew."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import threading
import types
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any

from ..taint.bytecode import peek
from . import ledger
from .ledger import Entry
from .pause import Statement
from .session import name_of

if TYPE_CHECKING:
    from .session import Session

_FAILURES, _HEALS_EACH = 1024, 4
_POLL_SECONDS = 0.05
#: With the healer, so that the ids in its key stay its own.
_passed: dict[Hashable, tuple[object, list[Entry]]] = {}
_asking: dict[Hashable, object] = {}
_lock = threading.Lock()


def failure_key(statement: Statement, error: BaseException) -> str:
    """The same source has raised the same class in the same expressions. The message has the data, and may differ."""
    parts: list[object] = [os.path.realpath(statement.frame.f_code.co_filename), statement.digest, statement.line]
    entry = error.__traceback__
    while entry:
        code = entry.tb_frame.f_code  # the offset of a call changes when the interpreter specialises it
        parts += [
            code.co_qualname,
            *itertools.islice(code.co_positions(), offset := max(entry.tb_lasti, 0) // 2, offset + 1),
        ]
        entry = entry.tb_next
    return hashlib.sha256(ascii([*parts, peek.class_name(type(error))]).encode()).hexdigest()[:16]


def _identity(healer: Any) -> Hashable:
    """A `with guard.healing(lambda ...)` inside a loop makes a new function each time, and means the same healer."""
    if type(healer) is types.MethodType:
        return healer.__func__, id(healer.__self__)
    if type(healer) is types.FunctionType:
        held = [*map(peek.cell_content, healer.__closure__ or ()), *(healer.__defaults__ or ())]
        return healer.__code__.co_filename, healer.__code__, *map(id, held)
    return name_of(healer) if type(healer).__module__.startswith("guardcore._healers") else id(healer)


def _key(session: Session, failure: str) -> Hashable:
    return _identity(session.healer), session.dry_run, failure


def candidates(session: Session, failure: str) -> list[tuple[str, str]]:
    """The latest first. One after which the monitor had to stop the program has not passed."""
    entries = _passed.get(_key(session, failure), (None, []))[1]
    where = session.policy.authority.reuse
    if where == "ledger" and not entries:
        return ledger.applied(session.folder, failure)[:_HEALS_EACH]
    return [(each.heal, each.then) for each in entries if each.ended != "blocked" and where != "never"]


def remember(session: Session, failure: str, entry: Entry) -> None:
    with _lock:
        earlier = _passed.pop(key := _key(session, failure), (None, []))[1]
        others = [each for each in earlier if (each.heal, each.then) != (entry.heal, entry.then)]
        _passed[key] = (session.healer, [entry, *others][:_HEALS_EACH])
        if len(_passed) > _FAILURES:
            del _passed[next(iter(_passed))]


@contextlib.contextmanager
def turn_at(session: Session, failure: str, is_wanted: Callable[[], bool]) -> Iterator[None]:
    """Wait until no other thread is asking about this failure, or until there is no use in waiting."""
    key, own, idle = _key(session, failure), object(), threading.Event()
    try:
        while session.policy.authority.reuse != "never" and _asking.setdefault(key, own) is not own and is_wanted():
            idle.wait(_POLL_SECONDS)
        yield
    finally:
        if _asking.get(key) is own:
            del _asking[key]


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _asking.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
