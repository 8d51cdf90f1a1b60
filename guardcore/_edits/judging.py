"""An edit's way through the gates."""

from __future__ import annotations

import ast
import codecs
import copy
import os
import tokenize
from collections.abc import Iterator, Sequence

import attrs

from .. import _checking, _findings, _heal_text, _subset
from .._request import Case
from .._site import Site
from .._verdict import Finding, Scope, Step, Verdict, quoted_line, shortened
from ..sinks.policy import Policy
from ..taint.ir.statements import heal_code
from ..taint.quiet import quietly
from ..taint.source import files
from ..taint.source.files import Definition, SourceFile
from ..taint.source.finder import Finder, is_within
from ..taint.source.targets import Targets
from ..taint.static import prove
from ..taint.static.results import Answer, Question
from . import changes, structure, unified
from .changes import Merged
from .edit import DoesNotApply, Edit, unsupported

_MAX_CHANGES = 200


class _Refused(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def judge_diff(text: str, policy: Policy, finder: Finder) -> Verdict:
    if len(text) > _heal_text.MAX_DIFF_CHARACTERS:
        message = f"the diff has more than {_heal_text.MAX_DIFF_CHARACTERS:,} characters"
        return Verdict("", (Finding("too-large", "input", message),), Scope())
    try:
        return _judge(unified.edits(text, finder.roots), policy, finder)
    except DoesNotApply as fault:
        return Verdict(text.encode(errors="replace").decode(), (fault.finding,), Scope())


def judge(edits: Sequence[Edit], policy: Policy, finder: Finder) -> Verdict:
    """Raises `InputError` for a bad policy."""
    return _checking.fail_closed(lambda: Case(_judge(edits, policy, finder)), "").verdict


def _judge(edits: Sequence[Edit], policy: Policy, finder: Finder) -> Verdict:
    declared = Targets(policy, finder, next((edit.path for edit in edits if not edit.obstacle), ""))
    findings: list[Finding] = []
    merged: dict[str, Merged] = {}
    for edit in edits:
        try:
            merged[edit.path] = _merge(edit, declared.finder)
        except _Refused as refusal:
            findings.append(refusal.finding)
    every = [(each, change) for each in merged.values() for change in each.changes]
    faults: list[Finding] = []
    try:
        findings += _faults_of_form(list(merged.values()))
        faults = [] if findings else [fault for each, change in every for fault in _subset_faults(each.new, change)]
    except RecursionError:
        findings.append(unsupported("a changed statement is nested too deeply"))
    except ValueError as error:  # before Python 3.12, some f-strings
        findings.append(unsupported(f"a changed statement cannot be written out again: {error}"))
    answer = Answer(())
    if not every and not findings:
        findings.append(Finding("empty-heal", "input", "the edit changes no statement"))
    if not findings and not any(fault.rule in (*_checking.UNANALYZABLE, "too-large", "syntax") for fault in faults):
        try:
            answer = _prove(merged, declared)
        except files.Unreadable as error:
            findings.append(unsupported(str(error)))
    findings = sorted([*findings, *faults, *_findings.of(answer, faults)], key=_findings.rank)
    quoted = (attrs.evolve(each, path=tuple(_quoted(step, merged) for step in each.path)) for each in findings)
    bases = (each for each in (finder.roots[0], os.getcwd()) if all(is_within(edit.path, each) for edit in edits))
    base = next(bases, finder.roots[0])
    site = next((f"{each.new.path}:{change.line}" for each, change in every), None)
    scope = attrs.evolve(_findings.scope_of("continue", declared.policy, None, answer), site=site)
    text = "".join(edit.as_diff(base) for edit in edits).encode(errors="replace").decode()
    return Verdict(text, tuple(dict.fromkeys(quoted)), scope)


def _faults_of_form(merged: list[Merged]) -> list[Finding]:
    every = [change for each in merged for change in each.changes]
    size = sum(len(ast.unparse(node)) for change in every for node in change.added)
    if size > _heal_text.MAX_CHARACTERS or len(every) > _MAX_CHANGES:
        limits = f"{_heal_text.MAX_CHARACTERS:,} characters of statements, in {_MAX_CHANGES} places"
        return [Finding("too-large", "input", f"an edit may add at most {limits}")]
    return [fault for each in merged for fault in structure.faults(each)]


def _merge(edit: Edit, finder: Finder) -> Merged:
    name = shortened(edit.path)
    if edit.obstacle or not finder.in_roots(edit.path):
        raise _Refused(unsupported(f"{name} {edit.obstacle or 'is outside the roots'}"))
    try:
        if len(edit.text) > files.MAX_BYTES:
            raise _Refused(Finding("too-large", "input", f"{name} would have more than {files.MAX_BYTES:,} bytes"))
        with quietly():
            compile(edit.text, edit.path, "exec", dont_inherit=True)
        new = SourceFile(edit.path, edit.text)
    except (SyntaxError, ValueError, RecursionError, MemoryError, files.Unreadable) as error:
        message = f"{name} does not parse after the edit: {getattr(error, 'msg', None) or error}"
        line = getattr(error, "lineno", None) or 1
        step = Step(edit.path, line, message, quoted_line(edit.text.split("\n"), line))
        raise _Refused(Finding("syntax", "input", message, (step,))) from None
    try:
        old = files.read(edit.path)
        if not (edit.text.isascii() and old.text.isascii()) and _encoding(old) != "utf-8":
            raise _Refused(unsupported(f"{name} is not in UTF-8, so an editor may read it otherwise than Python"))
        if _encoding(old) not in ("utf-8", "ascii", "iso8859-1", "cp1252", "iso8859-15"):
            raise _Refused(unsupported(f"{name} is in an encoding in which plain characters have other meanings"))
        return Merged(old, new)
    except files.Unreadable as error:
        raise _Refused(unsupported(f"the file cannot be compared with its old state: {error}")) from None
    except RecursionError:
        raise _Refused(unsupported(f"{name} is nested too deeply")) from None
    except ValueError:
        raise _Refused(unsupported(f"{name} has a number that is too long to write out")) from None


def _encoding(file: SourceFile) -> str:
    lines = iter(f"{line}\n".encode() for line in file.lines[:2])
    return codecs.lookup(tokenize.detect_encoding(lambda: next(lines, b""))[0]).name


def _subset_faults(file: SourceFile, change: changes.Change) -> Iterator[Finding]:
    for block, scopes in _own_blocks(change.added, change.scopes):
        module = ast.Module(block, [])
        try:
            text = _heal_text.clean(ast.unparse(module))
            with quietly():
                twins = zip(changes.statements(module), changes.statements(ast.parse(text)), strict=True)
            lines = {twin.lineno: node.lineno for node, twin in twins}
            around = Site(file, block[0].lineno, ((block[0], scopes),)).surroundings()
            # Python has compiled the file, so its jumps are in their places.
            found = _subset.faults(text, attrs.evolve(around, in_function=True, in_loop=True))
        except _heal_text.BadHeal as fault:
            found, lines = (fault.finding,), {}
        for each in found:
            line = _nearest(lines, each.path[-1].line if each.path else 0) or block[0].lineno
            yield attrs.evolve(each, path=(Step(file.path, line, each.message),))


def _own_blocks(
    added: list[ast.stmt], scopes: tuple[Definition, ...]
) -> Iterator[tuple[list[ast.stmt], tuple[Definition, ...]]]:
    """The statements with each plain function reduced to what its header evaluates, and then the functions' bodies."""
    block: list[ast.stmt] = []
    for node in added:
        if isinstance(node, ast.FunctionDef):
            header = [*node.args.defaults, *filter(None, node.args.kw_defaults), *changes.annotations_of(node)]
            block += [ast.copy_location(ast.Expr(each), node) for each in header]
            yield from _own_blocks(node.body, (*scopes, node))
        else:
            block.append(node)
    if block:
        yield block, scopes


def _prove(merged: dict[str, Merged], declared: Targets) -> Answer:
    finder = Finder(declared.finder.roots, declared.finder.search_path, declared.finder.stdlib)
    for path, each in merged.items():
        if each.changes:
            finder.edited[path] = each.as_file()
            finder.edited[path].introduced = structure.introduced(each)
    targets = copy.copy(declared)
    targets.finder = finder
    places = tuple(sorted((path, node.lineno) for path, file in finder.edited.items() for node in file.changes))
    nothing = heal_code(SourceFile(files.HEAL, "pass\n"), "")
    first = finder.edited[places[0][0]]
    answer = prove.prove(Question(nothing, first, places[0][1], frozenset(), changes=places), targets)
    flows = []
    for flow in answer.flows:
        steps = (
            attrs.evolve(step, line=_nearest(merged[step.file].lines, step.line) or 1)
            if step.file in finder.edited
            else step
            for step in flow.path
        )
        last_at_each = {(step.file, step.line): step for step in steps}
        flows.append(attrs.evolve(flow, path=tuple(last_at_each.values())))
    return attrs.evolve(answer, flows=tuple(flows))


def _nearest(lines: dict[int, int], line: int) -> int | None:
    return next((lines[each] for each in range(line, 0, -1) if each in lines), None)


def _quoted(step: Step, merged: dict[str, Merged]) -> Step:
    try:
        file = merged[step.file].new if step.file in merged else files.read(step.file)
    except files.Unreadable:
        return step
    return step if step.source else attrs.evolve(step, source=quoted_line(file.lines, step.line))
