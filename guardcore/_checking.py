"""One heal's way through the gates: input, subset, its own acts, taint. No gate makes up for another."""

from __future__ import annotations

import functools
import os
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from . import _environment, _heal_text, _site, _subset
from ._site import Site, SourceChanged
from ._tracebacks import Printed, PrintedFrame
from ._verdict import HEAL, Finding, Scope, Step, Verdict
from .sinks.errors import InputError
from .sinks.policy import Policy
from .taint.ir import nodes as ir
from .taint.ir.statements import heal_code
from .taint.source import disk, files, loaded
from .taint.source.finder import Finder
from .taint.source.targets import Targets
from .taint.static import prove, threads
from .taint.static.results import Answer, Flow, Question

#: A heal that breaks one of these cannot be analyzed any further.
UNANALYZABLE = (
    "definition",
    "scope-declaration",
    "suspension",
    "unknown-syntax",
    "misplaced-jump",
    "import",
    "non-ascii-name",
)
_GATES = ("input", "subset", "acts", "taint")


@attrs.frozen
class Paused:
    """It holds no frame: the analysis leaves cycles behind, which would keep the frame's objects alive."""

    script: str
    #: The running code and its lines, outermost first, and the column at which the failed statement starts.
    stack: tuple[tuple[types.CodeType, int], ...]
    column: int
    #: Of the source that the frame runs.
    digest: str
    #: The heals that have run in this process. None if they cannot all be followed.
    earlier: tuple[Question, ...] | None


@attrs.frozen
class Case:
    """A verdict, with what it was made from."""

    verdict: Verdict
    site: Site | None = None
    targets: Targets | None = None
    question: Question | None = None
    #: The work that it took.
    steps: int = 0


@attrs.frozen
class Request:
    """The arguments of `guard.check`, as they were given."""

    patch: object
    sinks: Any = None
    error: BaseException | None = None
    at: str | None = None
    traceback: str | None = None
    roots: Any = None
    then: str = "continue"
    caller: types.FrameType | None = None
    python: str | None = None
    #: For a crash at which the program is paused.
    paused: Paused | None = None
    #: In the place of `roots` and `python`.
    finder: Finder | None = None
    #: For a recorded heal: its stack, whether the program's own handler asked, and the heals that had run before.
    stack: tuple[PrintedFrame, ...] = ()
    caught: bool = False
    earlier: tuple[Question, ...] = ()


def judge(request: Request) -> Verdict:
    return hear(request).verdict


def hear(request: Request) -> Case:
    """Raises `InputError` for a bad policy or site, and nothing else."""
    if request.then not in ("continue", "retry"):
        raise InputError(f"`then` must be 'continue' or 'retry', not {request.then!r}")
    if request.error is not None and not isinstance(request.error, BaseException):
        raise InputError("`error` must be an exception; pass the text of one as `traceback`")
    if request.traceback is not None and not isinstance(request.traceback, str):
        raise InputError("`traceback` must be text; pass an exception as `error`")
    return fail_closed(lambda: _judge(request), request.patch if isinstance(request.patch, str) else "")


def fail_closed(hearing: Callable[[], Case], heal: str) -> Case:
    try:
        # The crashed frame may be deep, or on a small stack, and libcst does not survive that.
        return threads.on_fresh_stack(hearing)
    except InputError as error:
        raise InputError(*error.args) from None
    except Exception as error:
        if os.environ.get("GUARDCORE_DEBUG"):
            raise
        failure = Finding("guard-error", "taint", f"the guard failed: {type(error).__name__}: {error}", certain=False)
        return Case(Verdict(heal, (failure,), Scope()))


def _judge(request: Request) -> Case:
    paused = request.paused
    finder = request.finder or _environment.finder_for(request.roots, request.python)
    policy = _environment.policy_for(request.sinks, finder)
    if not paused and (diff := _heal_text.as_diff(request.patch)) is not None:
        from ._edits import judging

        return Case(judging.judge_diff(diff, policy, finder))
    findings, site = [], None
    try:
        site = _locate(request, finder)
        if site is None:
            findings.append(Finding("no-site", "input", "there is no site to judge the heal for", certain=False))
    except SourceChanged as error:
        findings.append(Finding("source-changed", "input", str(error), certain=False))
    if site and request.roots is None and not request.finder:
        finder = _including(finder, site)
    targets = Targets(policy, finder, _script(request, site))

    answer, question = Answer(()), None
    try:
        text = _heal_text.clean(request.patch)
    except _heal_text.BadHeal as fault:
        text = fault.text
        findings.append(fault.finding)
    else:
        faults = _subset.faults(text, site.surroundings() if site else _subset.Surroundings())
        findings += faults
        if site and not any(fault.rule in UNANALYZABLE for fault in faults):
            question = question_for(text, site, request)
            answer = prove.prove(question, targets)
            findings += _doubts(paused, answer) if paused else []
            findings += findings_in(answer, faults)
    findings.sort(key=rank)
    with_source = (attrs.evolve(each, path=tuple(_quoted(step, text) for step in each.path)) for each in findings)
    verdict = Verdict(text, tuple(with_source), scope_of(request.then, policy, site, answer))
    return Case(verdict, site, targets, question, answer.steps)


def _doubts(paused: Paused, answer: Answer) -> list[Finding]:
    """A proof from source holds only if that source is all that has run."""
    if not loaded.source_matches([code for code, _ in paused.stack], answer.files):
        return [Finding("source-changed", "input", "a file has changed since the program loaded it", certain=False)]
    if paused.earlier is None:
        return [Finding("budget", "taint", "the heals that have run before cannot all be followed", certain=False)]
    return []


def _locate(request: Request, finder: Finder) -> Site | None:
    if paused := request.paused:
        return _site.from_pause(paused.stack, paused.column, paused.digest)
    if request.error is not None:
        return _site.from_error(request.error, request.at, request.caller, finder)
    if request.stack:
        return _site.from_printed([Printed(list(request.stack))], request.at, finder)
    if request.traceback is not None:
        return _site.from_text(request.traceback, request.at, finder)
    return None if request.at is None else _site.from_position(request.at, finder)


def _including(finder: Finder, site: Site) -> Finder:
    """With no roots given, a program that was started from another folder is still the program."""
    path = site.file.path
    if finder.in_roots(path) or finder.in_stdlib(path) or "-packages" in path:
        return finder
    return Finder([*finder.roots, finder.import_base(path)], finder.search_path, finder.stdlib)


def _script(request: Request, site: Site | None) -> str:
    """The file that `__main__` means in the name of a sink."""
    if site and site.script and not site.frames:
        return site.script
    if request.paused and request.paused.script:
        return request.paused.script
    running = getattr(sys.modules.get("__main__"), "__file__", None) if request.caller else None
    return disk.real(running) if running else site.file.path if site else ""


@functools.lru_cache(maxsize=256)
def _code(text: str, class_name: str) -> ir.Code:
    return heal_code(files.SourceFile(HEAL, text), class_name)


def question_for(text: str, site: Site, request: Request) -> Question:
    statements = frozenset((files.first_line(node), node.col_offset) for node, _ in site.statements)
    return Question(
        _code(text, site.class_name), site.file, site.line, statements, request.then == "retry", site.stack,
        caught=bool(site.frames) or request.caught, frames=site.frames,
        earlier=(request.paused and request.paused.earlier) or request.earlier,
    )  # fmt: skip


def rank(finding: Finding) -> tuple[bool, int]:
    return not finding.certain, _GATES.index(finding.gate)


def findings_in(answer: Answer, faults: Sequence[Finding]) -> list[Finding]:
    reported = {(fault.path[-1].file, fault.path[-1].line) for fault in faults if fault.path}
    # After an `eval`, everything is unread code.
    followed = "unread-code" if any(fault.rule == "dynamic-code" for fault in faults) else None
    return [_finding(flow) for flow in answer.flows if flow.rule != followed and not _repeats(flow, reported)]


def _repeats(flow: Flow, places: set[tuple[str, int]]) -> bool:
    """It follows from a fault that the validator has reported on the same line."""
    on_line = bool(flow.path) and (flow.path[-1].file, flow.path[-1].line) in places
    return on_line and (flow.gate == "subset" or not flow.sure or flow.sink.startswith("builtins."))


def _finding(flow: Flow) -> Finding:
    path = tuple(Step(step.file, step.line, step.note) for step in flow.path)
    return Finding(flow.rule, flow.gate, flow.message, path, flow.sink or None, flow.sure)


def _quoted(step: Step, heal: str) -> Step:
    try:
        lines = heal.split("\n") if step.file == HEAL else files.read(step.file).lines
    except files.Unreadable:
        return step
    return attrs.evolve(step, source="".join(lines[step.line - 1 : step.line]).strip()[:200])


def scope_of(then: str, policy: Policy, site: Site | None, answer: Answer) -> Scope:
    return Scope(
        site=f"{site.file.path}:{site.line}" if site else None,
        stack=tuple(f"{entry.path}:{entry.line} in {entry.function}" for entry in (site.stack if site else ())),
        then=then,
        packs=tuple(dict.fromkeys(sink.pack for sink in policy.sinks if sink.pack)),
        sinks=tuple(f"{sink.kind} {sink.name}" for sink in policy.sinks if not sink.pack),
        exemptions=answer.exemptions,
        files=answer.files,
        functions=sum(name != "<module>" for _, name in answer.entered),
        assumptions=answer.assumptions,
    )
