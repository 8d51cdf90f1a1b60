"""`guard.healing`: a stretch of the program in which crashes are healed."""

from __future__ import annotations

import functools
import os
import sys
import threading
import types
from collections.abc import Callable
from typing import Any, TypeVar

from .. import _environment
from ..sinks.errors import InputError
from ..taint import unobserved
from . import arming, decorating, pause
from .pause import Resumption, Statement
from .session import Healer, Session

F = TypeVar("F", bound=Callable[..., Any])
_start = threading.Thread.start


@functools.wraps(_start)
def _start_in_scope(thread: threading.Thread) -> None:
    if (scope := pause.current_scope()) and scope.is_open:
        pause.thread_scopes[thread] = scope
    _start(thread)


class Scope:
    """One entry into a `Healing`."""

    def __init__(self, healing: Healing, owner: types.FrameType) -> None:
        self.healing, self.owner, self.outer = healing, id(owner), pause.scope.get()
        self.is_open = True
        #: Once the monitor has blocked something here, no protected operation runs until the scope ends.
        self.violation: Any = self.outer.violation if self.outer and self.outer.is_open else None

    def failed(self, statement: Statement, error: Exception) -> Resumption | None:
        if id(statement.frame) == self.owner or self.violation:
            return None
        return self.healing._session.failed(statement, error, self.healing)


class Healing:
    def __init__(self, session: Session) -> None:
        self._session = session
        with unobserved.work():
            session.validate()
            arming.arm(session.roots, session.in_roots)
        if threading.Thread.start is _start:
            threading.Thread.start = _start_in_scope  # type: ignore[method-assign, assignment]

    def __call__(self, function: F) -> F:
        return decorating.wrap(self, function)

    def __enter__(self) -> Healing:
        owner = sys._getframe(1)
        with unobserved.work():
            arming.rewrap_loaded((self._session.roots, owner.f_code.co_filename, owner.f_lineno, self._place), owner)
        pause.scope.set(Scope(self, owner))
        return self

    @property
    def _place(self) -> object:
        """A decorator opens every scope at the same line of the guard, so its caller tells them apart."""
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__") == decorating.__name__:
            frame = frame.f_back
        return frame.f_code.co_filename, frame.f_lineno

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        scope = pause.scope.get()
        while scope and scope.healing is not self:  # a generator may have left its own open
            scope = scope.outer
        if scope is None:
            return
        scope.is_open = False
        pause.scope.set(scope.outer)
        if scope.violation:
            from .watching import watch

            if not isinstance(error, watch.blocked):
                raise watch.error_for(scope.violation) from None


def healing(healer: Healer, sinks: Any, mode: str, roots: Any, *, dry_run: bool) -> Healing:
    if not callable(healer):
        raise InputError(f"the healer must be callable, not a {type(healer).__name__}")
    with unobserved.work():
        script = os.path.realpath(main) if (main := _environment.main_file()) else ""
        roots = roots if roots is not None else _default_roots(script)
        return Healing(Session(healer, sinks, mode, roots, dry_run=dry_run, script=script))


def _default_roots(script: str) -> list[str]:
    """With no roots given, a program that was started from another folder is still the program."""
    here, home = os.path.realpath(os.curdir), os.path.dirname(script)
    is_apart = home and not (home + os.sep).startswith(here.rstrip(os.sep) + os.sep)
    return [here, home] if is_apart and not home.startswith((sys.prefix, sys.base_prefix)) else [here]
