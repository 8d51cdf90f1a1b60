"""The guard: `from guardcore import guard`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from ._declarations import Policy, Sink
from ._verdict import Verdict

if TYPE_CHECKING:
    from ._audit.report import Report
    from ._runtime.scope import Healing
    from ._runtime.session import Healer

__all__ = ["apply", "audit", "check", "healing"]

_Path = str | os.PathLike[str]
_Protected = str | Callable[..., object] | Sink
_Mode = Literal["strict", "guarded", "traced"]


def check(
    patch: str | bytes,
    sinks: _Path | Policy | Iterable[_Protected] | None = None,
    *,
    error: BaseException | None = None,
    at: str | None = None,
    traceback: str | None = None,
    roots: _Path | Iterable[_Path] | None = None,
    then: Literal["continue", "retry"] = "continue",
) -> Verdict:
    """Judge a heal. Runs nothing of the heal or of the program.

    `patch` is the heal: Python statements, or a unified diff. `sinks` is a policy or its path, or a list of sinks to
    add to the nearest policy. The site of statements comes from `error`, from the text of a `traceback`, from
    `at="file.py:42"`, or from the error that the caller is handling. `roots` are the folders of the program's source.
    With `then="retry"` the failed statement runs again after the heal.

    A bad heal gets a verdict. A bad policy or site raises `InputError`.
    """
    from . import _checking, _heal_text, _remembered
    from ._request import Request
    from ._runtime import tickets

    caller = sys._getframe(1)
    if error is None and at is None and traceback is None:
        handled = sys.exception()
        if handled and handled.__traceback__ and handled.__traceback__.tb_frame is caller:
            error = handled
    if isinstance(sinks, Iterator):
        sinks = list(sinks)
    if isinstance(roots, Iterator):
        roots = list(roots)
    request = Request(patch, sinks, error, at, traceback, roots, then, caller)
    if error is None:
        return _remembered.verdict(request)
    verdict = _checking.judge(request)
    if at is None and _heal_text.as_diff(patch) is None:
        tickets.issue(verdict, error, sinks, roots)
    return verdict


def apply(verdict: Verdict, *, mode: _Mode = "strict") -> None:
    """Run the judged heal in the frame that handles its error.

    Call it once, inside the `except` block for which `check` made the verdict. The heal is judged again first.
    `strict` runs only a proved heal; `guarded` also runs an unproven one, under the monitor; `traced` monitors all.

    Raises `Refused` if the heal does not run. If the heal raises, it is rolled back and the original error is raised.
    """
    from ._runtime import handling

    handling.apply(verdict, mode, sys._getframe(1))


def audit(
    records: _Path | Iterable[_Path | Mapping[str, object]],
    sinks: _Path | Policy | Iterable[_Protected] | None = None,
    *,
    roots: _Path | Iterable[_Path] | None = None,
) -> Report:
    """Judge recorded heals again, under today's policy and against the source that they ran on.

    `records` are files and folders of ledgers, JSON Lines or HealGuard's results, or dicts with the keys of JSON Lines.
    The report gives each heal with its `verdict`. A bad record is among its `errors`; a bad policy raises `InputError`.
    """
    from ._audit.auditing import audit_with_reviews

    return audit_with_reviews(records, sinks, roots)


def healing(
    healer: Healer,
    sinks: _Path | Policy | Iterable[_Protected] | None = None,
    *,
    mode: _Mode = "guarded",
    roots: _Path | Iterable[_Path] | None = None,
    dry_run: bool = False,
) -> Healing:
    """A decorator and a context manager that heals crashes in the functions called inside it.

    At an error that would leave the scope, `healer(crash)` returns a heal, or None to give up. If no heal passes,
    the error goes on. `Blocked` leaves the scope if the monitor stops a protected operation. With `dry_run`, heals
    are judged and recorded, and none runs.
    """
    from ._runtime import scope

    return scope.healing(healer, sinks, mode, roots, dry_run=dry_run)
