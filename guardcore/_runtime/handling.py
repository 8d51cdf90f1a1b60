"""Applying a verdict: in the user's own `except` block, or at a paused crash."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
import types

from .. import _checking
from .._checking import Case, Request
from .._errors import Refused
from .._paused import stack
from .._verdict import Verdict
from ..sinks.errors import InputError
from ..taint.bytecode import memory
from . import applying, tickets
from .applying import Application, Failed, history
from .ledger import Entry, Occasion
from .pause import Resumption
from .session import checked_mode
from .watching import watch


class Withheld(Exception):
    """In a dry run: the heal would have run."""


def carry_out(case: Case, occasion: Occasion, frame: types.FrameType, ways_on: list[str]) -> Resumption:
    """Record the heal, and run it if the mode lets it. Raises `Refused`, `Withheld`, `Failed` or `Blocked`."""
    try:
        if watch.latched():
            raise Refused("the program has been blocked", case.verdict)
        application = Application(case, occasion, frame, ways_on)
    except Refused as refusal:
        with contextlib.suppress(OSError):
            Entry(case, occasion, "refused").end("refused", detail=str(refusal))
        raise
    action = ("would run" if occasion.dry_run else "runs") + " monitored" * bool(application.monitored or watch.monitor)
    try:
        entry = Entry(case, occasion, action)
    except OSError as fault:
        reason = f"the ledger under {occasion.folder} cannot be written: {fault.strerror or fault}"
        raise Refused(reason, case.verdict) from None
    if occasion.dry_run:
        entry.end("withheld")
        raise Withheld
    return application.run(entry)


def apply(verdict: Verdict, mode: str, caller: types.FrameType) -> None:
    if not isinstance(verdict, Verdict):
        raise InputError(f"`apply` takes the verdict that `guard.check` gave, not a {type(verdict).__name__}")
    checked_mode(mode)
    error = sys.exception()
    with memory.untraced(), applying.busy(), history.lock:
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
            carry_out(case, occasion, first.tb_frame, [])
        except Failed as failure:
            error.add_note(f"guardcore: {failure}")
        else:
            error = None
        ticket.used = True
    if error:
        raise error
