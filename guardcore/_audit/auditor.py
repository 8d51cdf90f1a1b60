"""Judging records, in whichever process. What is learnt of a source tree is kept for the next heal."""

from __future__ import annotations

import ast
import functools
import os
import time
from collections.abc import Sequence
from typing import Any

import attrs

from .. import _checking, _heal_text
from .._fingerprints import fingerprint, site_key
from .._request import Case, Request
from .._verdict import HEAL, Finding, Scope, Verdict
from ..sinks.errors import InputError
from ..sinks.policy import Policy
from ..taint.source import files
from ..taint.source.finder import Finder
from ..taint.source.targets import Targets
from ..taint.static.results import Question
from . import quality
from .records import Fault, Heal, Record
from .results import Judgement
from .trees import NoSource, Tree, Trees

_REMEMBERED = 256
_CONTEXT_LINES = 1


@attrs.frozen
class Job:
    """What is the same for every record of one audit."""

    policy: Policy
    roots: tuple[str, ...]
    search_path: tuple[str, ...]
    stdlib: str
    #: The current folder, and a folder for scratch files.
    folder: str
    workspace: str
    command: tuple[str, ...] = ()
    time_limit: float = 120.0


class Auditor:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._trees = Trees(Finder(job.roots, job.search_path, job.stdlib), job.workspace)
        self._judged = functools.lru_cache(_REMEMBERED)(self._judge)

    def audit(self, records: Sequence[Record]) -> list[Judgement | Fault]:
        found: list[Judgement | Fault] = []
        for record in records:
            try:
                found.append(self._judged(record.heal, record.earlier))
            except InputError as error:
                found.append(Fault(record.file, record.line, str(error)))
            except Exception as error:
                if os.environ.get("GUARDCORE_DEBUG"):
                    raise
                found.append(failure(record.heal, f"{type(error).__name__}: {error}"))
        return found

    def _judge(self, heal: Heal, earlier: tuple[Heal, ...] | None) -> Judgement:
        start = time.perf_counter()
        if not (heal.at or heal.traceback or heal.is_foreign) and _heal_text.as_diff(heal.text) is None:
            raise InputError("the record has no site: it needs 'at' or 'traceback'")
        try:
            tree = self._trees.of(heal)
            case = self._hear_with_earlier(heal, earlier, tree)
        except NoSource as error:
            return _without_source(heal, Finding("source-changed", "input", str(error), certain=False))
        seconds, verdict, reproduction = time.perf_counter() - start, case.verdict, ""
        if self.job.command and not verdict:
            from . import reproducing

            verdict, reproduction = reproducing.attempt(self.job, tree, case)
        return attrs.evolve(_described(case, verdict, tree), seconds=seconds, reproduction=reproduction)

    def _hear_with_earlier(self, heal: Heal, earlier: tuple[Heal, ...] | None, tree: Tree) -> Case:
        """Two heals that are safe apart may not be safe together: the first can join what the second writes to."""
        case = self._hear(heal, tree)
        if case.verdict and heal.is_redacted:
            doubt = Finding("source-changed", "input", "a secret was taken out of the heal's text", certain=False)
            return attrs.evolve(case, verdict=attrs.evolve(case.verdict, findings=(doubt,)))
        if not case.verdict or earlier == ():
            return case
        if earlier is None:
            doubt = Finding("budget", "taint", "the heals that ran before it cannot all be followed", certain=False)
            return attrs.evolve(case, verdict=attrs.evolve(case.verdict, findings=(doubt,)))
        questions = tuple(filter(None, (self._question_if_safe(each, tree) for each in earlier if not each.caught)))
        return self._hear(heal, tree, questions) if questions and not heal.caught else case

    def _question_if_safe(self, heal: Heal, tree: Tree) -> Question | None:
        """An unsafe heal has findings of its own."""
        known = tree.finder.derived.setdefault(Auditor, {})
        if heal not in known:
            if len(known) >= _REMEMBERED:
                del known[next(iter(known))]
            try:
                case = self._hear(heal, tree)
                known[heal] = case.question if case.verdict else None
            except (InputError, NoSource):
                known[heal] = None
        question: Question | None = known[heal]
        return question

    def _hear(self, heal: Heal, tree: Tree, earlier: tuple[Question, ...] = ()) -> Case:
        name, colon, line = (heal.at or "").strip().rpartition(":")
        at = f"{tree.recorded(name, heal)}:{line}" if name and colon else heal.at
        stack = tuple(attrs.evolve(frame, path=tree.recorded(frame.path, heal)) for frame in heal.stack)
        traceback = heal.traceback
        if tree.folder and traceback:
            traceback = traceback.replace(tree.repository + os.sep, tree.folder + os.sep)
        request = Request(
            heal.text, self.job.policy, at=at, traceback=traceback, then=heal.then, finder=tree.finder, stack=stack,
            caught=heal.caught, earlier=earlier,
        )  # fmt: skip
        if heal.is_foreign and traceback:
            try:
                if (case := _checking.hear(request)).site:
                    return case
            except InputError:
                pass
            request = attrs.evolve(request, traceback=None)
        try:
            return _checking.hear(request)
        except InputError as error:
            self._blame_the_commit(tree)
            raise InputError(tree.at_home(str(error))) from None

    def _blame_the_commit(self, tree: Tree) -> None:
        """A function that is protected today may have had another name then."""
        try:
            Targets(self.job.policy, tree.finder)
        except InputError as error:
            if tree.folder:
                raise NoSource(f"today's policy does not fit {tree.label}: {tree.at_home(str(error))}") from None


def failure(heal: Heal, reason: str) -> Judgement:
    return _without_source(heal, Finding("guard-error", "taint", f"the guard failed: {reason}", certain=False))


def _without_source(heal: Heal, finding: Finding) -> Judgement:
    site = heal.at if heal.at and heal.at.rpartition(":")[2].isdecimal() else None
    verdict = Verdict(heal.text, (finding,), Scope(site=site, then=heal.then))
    return Judgement(verdict, heal.at or "", fingerprints=(fingerprint(heal.at or "", verdict, finding, ()),))


def _described(case: Case, verdict: Verdict, tree: Tree) -> Judgement:
    roots, site = tree.finder.roots, case.site
    key = site_key(verdict.scope.site, roots)
    marks: tuple[quality.Mark, ...] = ()
    function = ""
    if site and site.statements:
        failed, scopes = site.statements[0]
        function = ".".join(each.name for each in scopes)
        if case.question and verdict.outcome != "reject":
            scope: ast.Module | files.Definition = scopes[-1] if scopes else site.file.tree
            marks = quality.marks(verdict.heal, failed, scope, retry=case.question.retry)
    fingerprints = tuple(fingerprint(key, verdict, finding, roots) for finding in verdict.findings)
    excerpts = {tree.at_home(path): lines for path, lines in _excerpts(verdict, is_edit=site is None).items()}
    return Judgement(_at_home(verdict, tree), key, function, tree.label, fingerprints, marks, excerpts)


def _excerpts(verdict: Verdict, *, is_edit: bool) -> dict[str, dict[int, str]]:
    name, _, line = (verdict.scope.site or "").rpartition(":")
    places = [(step.file, step.line) for finding in verdict.findings for step in finding.path if step.file != HEAL]
    found: dict[str, dict[int, str]] = {}
    for path, number in [*places, *([(name, int(line))] if name else [])] if not is_edit else ():
        try:
            lines = files.read(path).lines
        except files.Unreadable:
            continue
        around = range(max(number - _CONTEXT_LINES, 1), min(number + _CONTEXT_LINES, len(lines)) + 1)
        found.setdefault(path, {}).update((each, lines[each - 1][:200]) for each in around)
    return found


def _at_home(verdict: Verdict, tree: Tree) -> Verdict:
    def moved(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(moved, value))
        if attrs.has(type(value)):
            fields = (each.name for each in attrs.fields(type(value)) if each.init)
            return attrs.evolve(value, **{name: moved(getattr(value, name)) for name in fields})
        return tree.at_home(value) if isinstance(value, str) else value

    found: Verdict = moved(verdict) if tree.folder else verdict
    return found
