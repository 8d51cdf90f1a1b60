"""The guard: `from guardcore import guard`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from typing import Literal

from ._verdict import Verdict
from .sinks.policy import Policy, Sink

__all__ = ["check"]

_Path = str | os.PathLike[str]
_Protected = str | Callable[..., object] | Sink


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

    `patch` is the heal: Python statements. `sinks` is a policy or its path, or a list of sinks to add to the
    nearest policy. The site comes from `error`, from the text of a `traceback`, from `at="file.py:42"`, or from
    the error that the caller is handling. `roots` are the folders of the program's source. With `then="retry"`
    the failed statement runs again after the heal.

    A bad heal gets a verdict. A bad policy or site raises `InputError`.
    """
    from ._checking import Request, judge

    caller = sys._getframe(1)
    if error is None and at is None and traceback is None:
        handled = sys.exception()
        if handled and handled.__traceback__ and handled.__traceback__.tb_frame is caller:
            error = handled
    return judge(Request(patch, sinks, error, at, traceback, roots, then, caller))
