"""One heal's way through the gates: input, subset, its own acts, taint. No gate makes up for another."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable

from . import _environment, _findings, _heal_text, _site, _subset
from ._request import Case, Paused, Request
from ._site import Site, SourceChanged
from ._tracebacks import Printed
from ._verdict import HEAL, Finding, Scope, Verdict
from .sinks.errors import InputError
from .taint.ir import nodes as ir
from .taint.ir.statements import heal_code
from .taint.source import disk, files, loaded
from .taint.source.finder import Finder
from .taint.source.targets import Targets
from .taint.static import prove, threads
from .taint.static.results import Answer, Question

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


def holds(question: Question, targets: Targets) -> bool:
    """Whether a heal that has run can be proved from source."""
    try:
        answer = threads.on_fresh_stack(lambda: prove.prove(question, targets))
    except Exception:
        if os.environ.get("GUARDCORE_DEBUG"):
            raise
        return False
    return not answer.flows and loaded.source_matches([], answer.files)


def _judge(request: Request) -> Case:
    finder = request.finder or _environment.finder_for(request.roots, request.python)
    policy = _environment.policy_for(request.sinks, finder)
    if not request.paused and (diff := _heal_text.as_diff(request.patch)) is not None:
        from ._edits import judging

        return Case(judging.judge_diff(diff, policy, finder))
    site, findings = _find_site(request, finder)
    if site and request.has_default_roots:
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
            findings += _doubts(request.paused, answer) if request.paused else []
            findings += _findings.of(answer, faults)
    ranked = tuple(_findings.with_source(each, text) for each in sorted(findings, key=_findings.rank))
    verdict = Verdict(text, ranked, _findings.scope_of(request.then, policy, site, answer))
    return Case(verdict, site, targets, question, answer.steps)


def _find_site(request: Request, finder: Finder) -> tuple[Site | None, list[Finding]]:
    """The site, or the finding that says why there is none."""
    try:
        site = _locate(request, finder)
    except SourceChanged as error:
        return None, [Finding("source-changed", "input", str(error), certain=False)]
    return site, [] if site else [Finding("no-site", "input", "there is no site to judge the heal for", certain=False)]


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
    running = _environment.main_file() if request.caller else ""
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


def _doubts(paused: Paused, answer: Answer) -> list[Finding]:
    """A proof from source holds only if that source is all that has run."""
    if not loaded.source_matches([code for code, _ in paused.stack], answer.files):
        return [Finding("source-changed", "input", "a file has changed since the program loaded it", certain=False)]
    if paused.earlier is None:
        return [Finding("budget", "taint", "the heals that have run before cannot all be followed", certain=False)]
    return []
