"""One healer under one policy: decides which errors it is offered, and takes its heals through the guard."""

from __future__ import annotations

import collections
import functools
import os
import sys
import threading
import types
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, NamedTuple

# The package loads its names on demand, and a handler for `guardcore.Blocked` is read without asking for it.
from .. import Blocked, InputError, Refused, _environment  # noqa: F401
from .._verdict import Verdict
from ..taint import unobserved
from ..taint.bytecode import opcodes
from ..taint.source.finder import Finder
from .pause import Resumption, Statement

if TYPE_CHECKING:
    from ..taint.source.targets import Targets
    from .crash import Crash
    from .story import Story

Answer = str | bytes | Verdict | None
Healer = Callable[["Crash"], Answer | Coroutine[Any, Any, Answer]]
_REMEMBERED = 64
_loaded: dict[str, Any] = {}
_loading = threading.RLock()


class Fixed(NamedTuple):
    """In the place of a healer: one heal for every crash."""

    heal: bytes
    then: str


def name_of(healer: object) -> str:
    """For the ledger."""
    if isinstance(healer, Fixed):
        return "a fixed heal"
    if type(healer).__module__.startswith("guardcore._healers"):
        return str(healer)
    named: Any = healer if isinstance(healer, types.FunctionType | types.MethodType) else type(healer)
    return f"{named.__module__}.{named.__qualname__}"


def checked_mode(mode: str) -> str:
    if mode not in ("strict", "guarded", "traced"):
        raise InputError(f"the mode must be 'strict', 'guarded' or 'traced', not {mode!r}")
    return mode


def _check_interpreter() -> None:
    """A job that is left running must not find out at its first crash that it cannot be healed."""
    if not opcodes.SUPPORTED or "free-threading" in sys.version or hasattr(sys, "gettotalrefcount"):
        raise InputError(f"heals run on CPython 3.11 to 3.14, in release builds with the GIL; this is {sys.version}")


class Session:
    """Raises `InputError` for a bad policy or interpreter, before the program has started."""

    def __init__(
        self, healer: Healer | Fixed, sinks: Any, mode: str, roots: Any, *, dry_run: bool = False, script: str = ""
    ) -> None:
        _check_interpreter()
        self.healer: Any = healer
        self.mode, self.folder, self.script, self.dry_run = checked_mode(mode), os.getcwd(), script, dry_run
        found = _environment.finder_for(roots)
        self.roots, self.in_roots = found.roots, found.in_roots
        self.policy = _environment.policy_for(sinks, found)
        self._offered: collections.deque[BaseException] = collections.deque(maxlen=_REMEMBERED)

    def validate(self) -> None:
        """A typo in the policy shows at the start, not at the first crash."""
        policy = self.policy
        named = (
            policy.boundaries,
            policy.sanitizers,
            policy.exemptions,
            policy.authority.modules,
            policy.authority.errors,
        )
        if any(named) or not all(sink.pack for sink in policy.sinks):
            self.targets  # noqa: B018

    def finder(self) -> Finder:
        return Finder(self.roots, [os.path.realpath(each) for each in sys.path if isinstance(each, str)])

    @functools.cached_property
    def targets(self) -> Targets:
        from ..taint.source.targets import Targets

        return Targets(self.policy, self.finder(), self.script)

    def is_site(self, statement: Statement) -> bool:
        return self.in_roots(real_path(statement.frame.f_code.co_filename))

    def may_heal(self, frame: types.FrameType, error: Exception) -> bool:
        """By the policy's `[heal]` table."""
        authority = self.policy.authority
        if authority.modules is not None and not any(
            f"{module}.".startswith(f"{allowed}.") for module in self._modules(frame) for allowed in authority.modules
        ):
            return False
        return authority.errors is None or any(
            f"{module}.{cls.__qualname__}" in self.targets.errors
            for cls in type(error).__mro__
            for module in (
                cls.__module__,
                *[self.targets.finder.module_name(self.script)] * (cls.__module__ == "__main__"),
            )
        )

    def _modules(self, frame: types.FrameType) -> tuple[object, object]:
        """A script is both `__main__` and what its file would be imported as."""
        return frame.f_globals.get("__name__"), self.targets.finder.module_name(real_path(frame.f_code.co_filename))

    def _is_boundary(self, frame: types.FrameType) -> bool:
        if not self.policy.boundaries or not any(
            name.endswith(frame.f_code.co_qualname) for name in self.targets.boundaries
        ):
            return False
        return any(f"{module}.{frame.f_code.co_qualname}" in self.targets.boundaries for module in self._modules(frame))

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
                if not self.may_heal(statement.frame, error):
                    return None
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
        resumption: Resumption | None = self.load("treatment").treat(self, statement, error)
        if resumption and not resumption.retry:
            self._offered.remove(error) if type(error).__eq__ is object.__eq__ else None
        return resumption

    def load(self, module: str) -> Any:
        """The rest of the guard is loaded only when there is an error to look at."""
        if module not in _loaded:
            with _loading:  # a second thread must not find it half made
                _loaded[module] = _loaded.get(module) or self._import(module)
        return _loaded[module]

    def _import(self, module: str) -> Any:
        return __import__(f"{__package__}.{module}", fromlist=["*"])

    def began(self, story: Story) -> None:
        pass

    def ended(self, story: Story, error: BaseException) -> None:
        """Say why the error goes on, unless the healer simply had no heal."""
        how, reason, verdict = story.setback or ("", "", None)
        if story.why and story.outcome != how:
            self.heal_failed(error, story.why)
        if how == "refused" and not self.dry_run:
            self.left_unhealed(error, reason, verdict)
        elif how:
            self.heal_failed(error, f"dry run: refused: {reason}" if how == "refused" else reason)

    def left_unhealed(self, error: BaseException, reason: str, verdict: Verdict | None) -> None:
        error.add_note(f"guardcore: refused: {reason}")

    def heal_failed(self, error: BaseException, reason: str) -> None:
        error.add_note(f"guardcore: {reason}")


real_path = functools.lru_cache(maxsize=4096)(os.path.realpath)
