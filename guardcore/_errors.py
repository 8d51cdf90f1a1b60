"""The two ways in which the guard says no at run time."""

from __future__ import annotations

from ._verdict import Finding, Verdict


class Refused(Exception):
    """The heal did not run. `verdict` is the guard's latest word on it."""

    __module__ = "guardcore"

    def __init__(self, reason: str, verdict: Verdict | None = None) -> None:
        super().__init__(reason)
        self.verdict = verdict


class Blocked(BaseException):
    """The monitor stopped the program before a protected operation. `finding` has the path that it observed.

    It is no `Exception`, so that the program's own handlers let it pass.
    """

    __module__ = "guardcore"

    def __init__(self, message: str, finding: Finding | None = None) -> None:
        super().__init__(message)
        self.finding = finding
