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
from .._verdict import Verdict
from ..sinks.errors import InputError
from ..taint.bytecode import memory
from . import applying, tickets
from .applying import Application, Failed, history
from .ledger import Entry
from .pause import Resumption
from .session import checked_mode
from .watching import watch


def carry_out(
    case: Case, mode: str, frame: types.FrameType, error: BaseException, ways_on: list[str], folder: str
) -> Resumption:
    """Record the heal, and run it if the mode lets it. Raises `Refused`, `Failed` or `Blocked`."""
    summary = applying.describe(error)
    try:
        if watch.latched():
            raise Refused("the program has been blocked", case.verdict)
        application = Application(case, mode, frame, error, ways_on)
    except Refused as refusal:
        with contextlib.suppress(OSError):
            Entry(folder, case, error, summary, mode, "refused").end("refused", detail=str(refusal))
        raise
    try:
        entry = Entry(
            folder, case, error, summary, mode, "runs monitored" if application.monitored or watch.monitor else "runs"
        )
    except OSError as fault:
        raise Refused(f"the ledger under {folder} cannot be written: {fault.strerror or fault}", case.verdict) from None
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
            carry_out(case, mode, first.tb_frame, error, [], os.getcwd())
        except Failed as failure:
            error.add_note(f"guardcore: {failure}")
        else:
            error = None
        ticket.used = True
    if error:
        raise error
