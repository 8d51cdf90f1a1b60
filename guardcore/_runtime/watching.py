"""The process's one monitor, and what happens when it stops the program."""

from __future__ import annotations

import atexit
import linecache
from typing import Any

import attrs

from .._errors import Blocked
from .._verdict import HEAL, Finding, Step, quoted_line
from ..taint import unobserved
from ..taint.bytecode import memory
from ..taint.bytecode.listing import Unsupported
from ..taint.monitor import blind_spots
from ..taint.monitor.engine import Monitor
from ..taint.monitor.labels import Violation
from ..taint.source.finder import Finder
from ..taint.source.targets import Targets
from . import pause
from .ledger import Entry

_GATES = {"heal-calls-sink": "acts", "heal-writes-state": "acts", "heal-inside-sink": "acts"}


class Watch:
    blocked = Blocked

    def __init__(self) -> None:
        self.monitor: Monitor | None = None
        #: The heals whose state the monitor follows.
        self.entries: list[Entry] = []
        self._latched: Violation | None = None
        self._stopped: list[Any] = []

    def wake(self, targets: Targets, mode: str) -> Monitor:
        """In `traced` mode no proof stands in for the monitor, for the rest of the run."""
        monitor = self.monitor or Monitor(targets, self)
        if (self.monitor is None or monitor.rest.state) and (why := blind_spots.found(monitor)):
            raise Unsupported(why)
        if self.monitor is None:
            monitor.rest.hands_back = True
            monitor.wake()
            self.monitor, unobserved.work = monitor, memory.untraced
            if not pause.endings:
                atexit.register(monitor.let_go)
        self.monitor.rest.rouse()
        if mode == "traced":
            self.monitor.rest.hands_back = self.monitor.rest.is_proof_due = False
        if (both := _strictest(self.monitor.targets, targets)) is not self.monitor.targets:
            self.monitor.protect(both)
        return self.monitor

    def is_calm(self) -> bool:
        self._stopped = [scope for scope in self._stopped if scope.is_open]
        return not (self._latched or self._stopped)

    def latched(self) -> Violation | None:
        scope = pause.current_scope()
        return self._latched or (scope.violation if scope else None)

    def block(self, violation: Violation) -> BaseException:
        finding = self._finding(violation)
        if violation is not self.latched():
            for entry in self.entries:
                entry.end("blocked", finding)
            self.entries = self.entries[-1:]
        for end in pause.endings:
            end(finding)
        scope = pause.current_scope()
        if scope and scope.is_open and violation.rule != "lost-sight":
            scope.violation = scope.violation or violation
            self._stopped += [scope] * (scope not in self._stopped)
        elif not (scope and scope.violation):
            self._latched = self._latched or violation
        return self.error_for(violation)

    def error_for(self, violation: Violation) -> Blocked:
        finding = self._finding(violation)
        error = Blocked(violation.message, finding)
        for step in finding.path:
            error.add_note(f"  {step.place}: {step.note}")
        return error

    def _finding(self, violation: Violation) -> Finding:
        places = violation.path
        if len(places) > 1 and places[0][0] == places[1][0] == HEAL:
            places = places[1:]
        heal = self.entries[-1].heal.split("\n") if self.entries else []
        steps = tuple(
            Step(file, line, note, quoted_line(heal if file == HEAL else _source_lines(file), line))
            for file, line, note in places
        )
        gate = _GATES.get(violation.rule, "taint" if violation.sink or len(steps) > 1 else "subset")
        return Finding(violation.rule, gate, violation.message, steps, violation.sink, evidence="observed")  # type: ignore[arg-type]


def _source_lines(file: str) -> list[str]:
    try:
        return linecache.getlines(file)
    except ImportError:  # the interpreter is shutting down
        return []


def _strictest(old: Targets, new: Targets) -> Targets:
    """State healed under one policy may meet the sinks of another: all sinks hold, and only what both relax."""
    first, second = old.policy, new.policy
    both = attrs.evolve(
        first,
        sinks=tuple(dict.fromkeys((*first.sinks, *second.sinks))),
        sanitizers=tuple(each for each in first.sanitizers if each in second.sanitizers),
        exemptions=tuple(each for each in first.exemptions if each in second.exemptions),
        trust=tuple(each for each in first.trust if each in second.trust),
    )
    roots = tuple(dict.fromkeys((*old.finder.roots, *new.finder.roots)))
    if (
        roots == old.finder.roots
        and set(both.sinks) == set(first.sinks)
        and both == attrs.evolve(first, sinks=both.sinks)
    ):
        return old
    return Targets(both, Finder(roots, new.finder.search_path), new.script)


watch = Watch()
