"""`guard.apply`: a heal for the error that the user's own `except` block is handling."""

from __future__ import annotations

import os
import sys
import traceback
import types

from .. import _checking
from .._errors import Refused
from .._paused import stack
from .._request import Case, Request
from .._verdict import Verdict
from ..sinks.errors import InputError
from ..taint.bytecode import memory
from . import applying, pause, tickets
from .applying import Failed
from .earlier import history
from .ledger import Occasion
from .session import checked_mode


def apply(verdict: Verdict, mode: str, caller: types.FrameType) -> None:
    if not isinstance(verdict, Verdict):
        raise InputError(f"`apply` takes the verdict that `guard.check` gave, not a {type(verdict).__name__}")
    checked_mode(mode)
    error = sys.exception()
    with memory.untraced(), pause.busy(), history.lock:
        ticket = tickets.of(verdict, error)
        first = error.__traceback__ if error else None
        if not (ticket and error and first and any(each is first.tb_frame for each, _ in traceback.walk_stack(caller))):
            raise Refused("the verdict was not made for the error that is being handled here", verdict)
        if ticket.used:
            raise Refused("the verdict has been applied already", verdict)
        if verdict.scope.then == "retry":
            raise Refused("`apply` cannot retry a statement; use `guard.healing` or `guardcore run`", verdict)
        # The live objects may have changed since.
        case = _checking.hear(Request(verdict.heal, ticket.sinks, error, roots=ticket.roots, caller=caller))
        if not verdict and case.verdict:
            case = Case(verdict, case.site, case.targets, case.question)
        try:
            occasion = Occasion(os.getcwd(), mode, error, stack.secrets_at(first.tb_frame, error))
            applying.carry_out(case, occasion, first.tb_frame, [])
        except Failed as failure:
            error.add_note(f"guardcore: {failure}")
        else:
            error = None
        ticket.used = True
    if error:
        raise error
