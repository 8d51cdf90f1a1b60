"""One healer under one policy: decides which errors it is offered, and takes its heals through the guard."""

from __future__ import annotations

import collections
import functools
import os
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _environment
from .._verdict import Verdict
from ..sinks.errors import InputError
from ..taint import unobserved
from ..taint.source.finder import Finder
from .pause import Resumption, Statement

if TYPE_CHECKING:
    from ..taint.source.targets import Targets
    from .crash import Crash

Healer = Callable[["Crash"], "str | bytes | Verdict | None"]
_REMEMBERED = 64


def checked_mode(mode: str) -> str:
    if mode not in ("strict", "guarded", "traced"):
        raise InputError(f"the mode must be 'strict', 'guarded' or 'traced', not {mode!r}")
    return mode


class Session:
    """Raises `InputError` for a bad policy, before the program has started."""

    attempts = 3
    then = "continue"

    def __init__(self, healer: Healer, sinks: Any, mode: str, roots: Any, script: str = "") -> None:
        self.healer, self.mode, self.folder, self.script = healer, checked_mode(mode), os.getcwd(), script
        found = _environment.finder_for(roots)
        self.roots, self.in_roots = found.roots, found.in_roots
        self.policy = _environment.policy_for(sinks, found)
        self._offered: collections.deque[BaseException] = collections.deque(maxlen=_REMEMBERED)

    def validate(self) -> None:
        """A typo in the policy shows at the start, not at the first crash."""
        policy = self.policy
        if policy.boundaries or policy.sanitizers or policy.exemptions or not all(sink.pack for sink in policy.sinks):
            self.targets  # noqa: B018

    def finder(self) -> Finder:
        return Finder(self.roots, [os.path.realpath(each) for each in sys.path if isinstance(each, str)])

    @functools.cached_property
    def targets(self) -> Targets:
        from ..taint.source.targets import Targets

        return Targets(self.policy, self.finder(), self.script)

    def is_site(self, statement: Statement) -> bool:
        return self.in_roots(_real(statement.frame.f_code.co_filename))

    def _is_boundary(self, frame: types.FrameType) -> bool:
        if not self.policy.boundaries or not any(
            name.endswith(frame.f_code.co_qualname) for name in self.targets.boundaries
        ):
            return False
        modules = (frame.f_globals.get("__name__"), self.targets.finder.module_name(_real(frame.f_code.co_filename)))
        return any(f"{module}.{frame.f_code.co_qualname}" in self.targets.boundaries for module in modules)

    def _was_offered(self, error: BaseException | None) -> bool:
        """Also in the errors that it was turned into on its way up."""
        for _ in range(_REMEMBERED):
            if error is None or any(error is each for each in list(self._offered)):
                break
            error = error.__cause__ or error.__context__
        return error is not None

    def failed(self, statement: Statement, error: Exception, scope: object = None) -> Resumption | None:
        with unobserved.work():
            if (self._offered and self._was_offered(error)) or not self.is_site(statement):
                return None
            try:
                if not self.load("escaping").escapes(statement.frame, error, scope or self, self._is_boundary):
                    return None
            except RecursionError:
                return None
            except Exception as fault:
                if os.environ.get("GUARDCORE_DEBUG"):
                    raise
                self._offered.append(error)
                self.left_unhealed(error, f"the guard failed: {type(fault).__name__}: {fault}", None)
                return None
        self._offered.append(error)
        resumption: Resumption | None = self.load("crash").treat(self, statement, error)
        if resumption and not resumption.retry:
            self._offered.remove(error) if type(error).__eq__ is object.__eq__ else None
        return resumption

    def load(self, module: str) -> Any:
        """The rest of the guard is loaded only when there is an error to look at."""
        return sys.modules.get(f"{__package__}.{module}") or __import__(f"{__package__}.{module}", fromlist=["*"])

    def left_unhealed(self, error: BaseException, reason: str, verdict: Verdict | None) -> None:
        error.add_note(f"guardcore: refused: {reason}")

    def heal_failed(self, error: BaseException, reason: str) -> None:
        error.add_note(f"guardcore: {reason}")


_real = functools.lru_cache(maxsize=4096)(os.path.realpath)
