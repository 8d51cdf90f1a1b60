"""What ties a verdict to the one failure that it was made for."""

from __future__ import annotations

from typing import Any

from .._verdict import Verdict

_ATTRIBUTE = "_guardcore_failure"


class _Token:
    """The error carries this, because a verdict that held the error would keep all its frames alive."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


class Ticket(_Token):
    def __init__(self, failure: object, sinks: Any, roots: Any) -> None:
        self.failure, self.sinks, self.roots = failure, sinks, roots
        self.used = False


def _failure(error: BaseException) -> object:
    """An error that is raised again is another failure."""
    first = error.__traceback__
    token = vars(error).get(_ATTRIBUTE) or vars(error).setdefault(_ATTRIBUTE, _Token())
    return token, id(first), first and (id(first.tb_frame), first.tb_lasti)


def issue(verdict: Verdict, error: BaseException, sinks: Any, roots: Any) -> None:
    object.__setattr__(verdict, "_ticket", Ticket(_failure(error), sinks, roots))


def of(verdict: Verdict, error: BaseException | None) -> Ticket | None:
    """None unless the verdict was made for this failure."""
    ticket = verdict._ticket
    return ticket if isinstance(ticket, Ticket) and error is not None and ticket.failure == _failure(error) else None
