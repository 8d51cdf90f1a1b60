"""The way into the static pass: choose where the program starts, run it, and gather what stands against the heal."""

from __future__ import annotations

import os
from collections.abc import Callable

import attrs

from ..source import callers, disk, files, loaded, usage
from ..source.callers import Unit
from ..source.finder import Finder, Location
from ..source.targets import Targets
from . import calls, control, edits, generators, iteration, modules, reading, tasks, unread, watch
from .args import Args
from .frames import Dead
from .heap import Function, Generator, Obj
from .results import HEAL, Answer, Flow, OutOfBudget, Question, Step
from .run import Run
from .sealed import box, seal
from .sealed.survey import Unsealed
from .values import Taint, Unknown, Value, either, join, one, unknown

#: Steps of work for one pass over the program. A step is about one expression, or one line of source read.
BUDGET = 400_000
#: For all passes of one check, in budgets.
_ALL_PASSES = 2.5
_MAX_ROUNDS = 4
_LOST_SIGHT = ("budget", "unread-code")
_LAUNCHERS = ("<frozen runpy>", "runpy.py")


def prove(question: Question, targets: Targets) -> Answer:
    proof = _Proof(question, targets)
    if question.changes:
        return proof.of_edit()
    if not question.frames:
        return proof.from_source()
    from .live import resuming

    live = proof.refined(targets.finder, resuming.run_live)
    if not live.flows or any(flow.sure for flow in live.flows) or question.stack[0].function != "<module>":
        return live
    # A live frame does not show what its loops iterate over. The source of a script does.
    replayed = proof.from_source()
    if any(flow.rule == "source-changed" for flow in live.flows) or not loaded.source_matches(
        [frame.f_code for frame, _ in question.frames], replayed.files
    ):
        return live
    if not replayed.flows:
        return replayed
    # The source allows for more than this run does, so a path that only it shows is a guess.
    found = tuple(attrs.evolve(flow, sure=False) for flow in replayed.flows if flow.sink)
    return live if any(flow.sink for flow in live.flows) else attrs.evolve(live, flows=(*found, *live.flows))


def from_here(question: Question, targets: Targets, start: Callable[[Run], None]) -> Answer:
    """`start` sets the live frames of the question going."""
    return _Proof(question, targets).refined(targets.finder, start)


@attrs.define
class _Proof:
    question: Question
    targets: Targets
    spent: int = 0

    def from_source(self) -> Answer:
        """A line can hold a `def` and its body. That one of them is reached says nothing of the other."""
        question = self.question
        by_unit: dict[Unit, set[tuple[int, int]]] = {}
        for node, around in question.file.statements_at(question.line):
            if (start := (files.first_line(node), node.col_offset)) in question.statements:
                by_unit.setdefault(callers.unit_of(question.file.path, around), set()).add(start)
        if len(by_unit) < 2:
            return self._in_one_unit(list(by_unit) or [Unit(question.file.path)])
        parts = {unit: attrs.evolve(question, statements=frozenset(own)) for unit, own in by_unit.items()}
        return _merged([_Proof(part, self.targets)._in_one_unit([unit]) for unit, part in parts.items()])

    def _in_one_unit(self, units: list[Unit]) -> Answer:
        question, finder = self.question, self.targets.finder
        own = [entry for entry in question.stack if finder.in_roots(entry.path)] or list(question.stack[-1:])
        outside = [entry for entry in question.stack[: question.stack.index(own[0])] if own] if own else []
        on_stack = frozenset(Unit(entry.path, entry.function) for entry in question.stack)
        if own and own[0].function == "<module>":
            launched = all(entry.path.endswith(_LAUNCHERS) for entry in outside)
            answers = [self._script(own[0].path, on_stack, launched)]
            if launched and answers[0].flows and all(flow.rule in _LOST_SIGHT for flow in answers[0].flows):
                answers = [self._sealed(own[0].path) or answers[0]]
        else:
            if own:
                units = _units_at(finder, own[0].path, own[0].line)
                units = [unit for unit in units if unit.qualname.rpartition(".")[2] == own[0].function] or units
            answers = self._every_caller(units, on_stack)
        if not any(answer.reached or _is_spent(answer) for answer in answers):
            how = "with the stack in the traceback" if question.stack else "from any caller under the roots"
            step = Step(question.file.path, question.line, "the site")
            answers.append(Answer((Flow("site-not-reached", "taint", f"the site was not reached {how}", (step,)),)))
        return _merged(answers)

    def of_edit(self) -> Answer:
        units = dict.fromkeys(unit for each in self.question.changes for unit in _units_at(self.targets.finder, *each))
        answers = self._every_caller(list(units), frozenset())
        missed = set(self.question.changes).difference(*(answer.changes for answer in answers))
        for path, line in sorted(missed) if not any(map(_is_spent, answers)) else ():
            message = "the change was not reached from any caller under the roots"
            answers.append(Answer((Flow("site-not-reached", "taint", message, (Step(path, line, message),)),)))
        return _merged(answers)

    def _every_caller(self, units: list[Unit], on_stack: frozenset[Unit]) -> list[Answer]:
        each_found = [callers.entries(self.targets.finder, unit, BUDGET // 4) for unit in units]
        if None in each_found:
            advice = "" if self.question.changes else "; pass the traceback"
            message = f"too much code may call the site to follow it all{advice}"
            return [Answer((Flow("budget", "taint", message, ()),))]
        found = callers.united(filter(None, each_found))
        answers = [self._script(path, found.leading | on_stack, True) for path in found.scripts]
        entered = {each for answer in answers for each in answer.entered}
        for first in found.uncalled:
            if (first.path, first.qualname) not in entered and (self.question.stack or first not in units):
                answers.append(self._function(first, found.leading))
        for path in found.unreadable:
            message = f"{os.path.basename(path)} may call the site, but does not parse"
            answers.append(Answer((Flow("unread-code", "taint", message, (Step(path, 1, message),)),)))
        return answers

    def _sealed(self, path: str) -> Answer | None:
        """A proof that does not follow the package around the site, if that package can do no harm however it runs."""
        finder = self.targets.finder.starting_from(path)
        if not (found := seal.around(self.question, finder)):
            return None
        seen, package = found
        runs: list[Run] = []

        def start(run: Run) -> None:
            runs.append(run)
            box.start(run, package)
            _launch(run, path)

        answer = _Proof(seen, self.targets)._once(finder, start, frozenset())
        if not answer.reached or package.obj.escaped or not all(flow.sink for flow in answer.flows):
            return None
        try:
            survey = seal.examine(self.question, runs[0])
        except Unsealed:
            return None
        return attrs.evolve(
            answer,
            files=(*answer.files, *survey.paths),
            assumptions=(*answer.assumptions, *(f"`{name}` is not installed." for name in survey.absent)),
            steps=self.spent + answer.steps,
        )

    def _script(self, path: str, leading: frozenset[Unit], launched: bool) -> Answer:
        def start(run: Run) -> None:
            if launched:
                _launch(run, path)
            else:
                modules.load(run, run.finder.module_name(path))
                _hand_back(run, Value(()), unknown("the module was imported by code outside the roots"))
            for function in [each for each in run.defined if each.escaped and _is_among(each, leading)]:
                cause = function.escaped or unknown("")
                with control.noting_errors(run) as thrown:
                    _call_from_outside(run, function, cause)
                if taint := reading.in_errors(run, thrown):  # the program may catch it around the unread code
                    unread.refuse(run, cause, "an error back to the caller", taint)
            if run.changes:
                edits.check_unused_code(run)

        return self.refined(self.targets.finder.starting_from(path), start)

    def _function(self, unit: Unit, leading: frozenset[Unit]) -> Answer:
        def start(run: Run) -> None:
            name = run.finder.module_name(unit.path)
            found = run.finder.find(name)
            modules.load(run, name) if found and found.path == unit.path else modules.execute(
                run, Location(name, unit.path), name
            )
            cause = unknown(f"nothing under the roots calls `{unit.qualname}`")
            _forget_history(run, cause)
            matching = [each for each in run.defined if _is_among(each, {unit})]
            for function in matching:
                _call_from_outside(run, function, cause)
            names = {each.qualname.rpartition(".")[2] for each in leading}
            if not matching or (not self.question.stack and not run.unknown_attributes.isdisjoint(names)):
                message = f"`{unit.qualname}` may call the site, but nothing shows with what it is called"
                run.report("site-not-reached", message, None, sure=False)

        return self.refined(self.targets.finder.starting_from(unit.path), start)

    def refined(self, finder: Finder, start: Callable[[Run], None]) -> Answer:
        """Leave packages unread at first, and read those that turn out to stand in the way."""
        stack = [entry.path for entry in self.question.stack]
        # From source, the program starts at its own first frame: a test runner around that is never entered.
        first = 0 if self.question.frames else next((at for at, path in enumerate(stack) if finder.in_roots(path)), 0)
        paths = [self.question.file.path, *stack[first:]]
        paths += [each.file.path for each in self.question.earlier]
        paths += [path for path, _ in self.question.changes]
        tops = {path: finder.module_name(path).partition(".")[0] for path in paths if disk.is_file(path)}
        readable = frozenset(top for path, top in tops.items() if not finder.in_stdlib(path))
        if finder.in_stdlib(paths[0]):
            readable |= {f"={tops[paths[0]]}"}
        answer = self._once(finder, start, readable)
        for _ in range(_MAX_ROUNDS):
            if readable.issuperset(answer.wanted) or any(flow.sure for flow in answer.flows):
                break
            readable = readable.union(answer.wanted)
            better = self._once(finder, start, readable)
            if answer.reached and not better.reached and not _is_spent(better):
                break  # what was read does not show how it calls the site
            if _is_spent(better) and readable.issuperset(better.wanted) and not any(flow.sure for flow in better.flows):
                break
            answer = better
        return answer

    def _once(self, finder: Finder, start: Callable[[Run], None], readable: frozenset[str]) -> Answer:
        budget = min(BUDGET, int(BUDGET * _ALL_PASSES) - self.spent)
        run = Run(self.question, finder, self.targets, readable, budget, watch.wrote_into)
        base = run.frame
        try:
            try:
                start(run)
            except Dead:
                run.frame = base
            tasks.finish(run)
            if (step := run.untracked) and (run.reached or run.live or not self.question.stack):
                message = f"cannot follow all of the program: {step.note}"
                run.report("unread-code", message, None, sure=False, place=(step.file, step.line))
        except (OutOfBudget, RecursionError):
            message = "the analysis reached its limit before it could follow everything that the heal touches"
            run.report("budget", message, None, sure=False, gate="taint", place=("", 0))
        self.spent += run.spent
        return Answer(
            flows=tuple(attrs.evolve(flow, path=_path(taint, flow)) for flow, taint in run.flows.values()),
            files=tuple(run.files),
            entered=frozenset((code.file.path, code.qualname) for code in run.entered if code.file.path in run.files),
            assumptions=tuple(run.assumptions),
            exemptions=tuple(run.exemptions),
            wanted=tuple(run.wanted),
            reached=run.reached,
            changes=frozenset(run.changes),
            steps=run.spent,
        )


def _launch(run: Run, path: str) -> None:
    for hook in filter(None, map(run.finder.find, ("sitecustomize", "usercustomize"))):
        if hook.origin == "project":
            run.untracked = Step(hook.path, 1, f"`{hook.name}` may run before it")
    name = run.finder.module_name(path)
    if "." in name:
        modules.load(run, name.rpartition(".")[0])
    modules.execute(run, Location(name, path), "__main__")


def _is_spent(answer: Answer) -> bool:
    return any(flow.rule == "budget" for flow in answer.flows)


def _units_at(finder: Finder, path: str, line: int) -> list[Unit]:
    found = finder.read(path).statements_at(line)
    return list(dict.fromkeys(callers.unit_of(path, around) for _, around in found)) or [Unit(path)]


def _forget_history(run: Run, cause: Unknown) -> None:
    """Any function may have been called before this one, and have changed what it can reach."""
    functions = [each for each in run.defined if each.module.is_own]
    changing = frozenset().union(*(usage.handed_on(each.code.file) for each in functions))
    for function in functions:
        for name, atom in unread.expose_variables(run, function, cause):
            if isinstance(atom, Obj) and atom.kind in ("list", "set", "dict") and not atom.cls and name not in changing:
                unread.escape(run, [slot.value for slot in atom.slots.values()], cause)
            elif not isinstance(atom, Function):
                unread.escape(run, [one(atom)], cause)


def _is_among(function: Function, units: frozenset[Unit] | set[Unit]) -> bool:
    code = function.code
    return Unit(code.file.path, code.qualname) in units or Unit(code.file.path, code.name) in units


def _call_from_outside(run: Run, function: Function, cause: Unknown) -> None:
    anything = one(cause)
    result = calls.call(run, one(function), Args(more=anything, more_keywords=anything))
    for atom in result.atoms:
        if isinstance(atom, Generator):
            element, extent = iteration.drain(run, one(atom))
            result = join(result, join(element.tainted(extent), generators.outcome(run, one(atom))))
    _hand_back(run, result, cause, (function.code.file.path, function.code.line))


def _hand_back(run: Run, result: Value, cause: Unknown, place: tuple[str, int] | None = None) -> None:
    if run.logging and (taint := either(reading.holds(run, [result]), unread.exposed(run))):
        unread.refuse(run, cause, "healed state back to the caller", taint, place)


def _path(taint: Taint | None, flow: Flow) -> tuple[Step, ...]:
    steps = list(flow.path)
    while taint:
        if not steps or (taint.path, taint.line) != (steps[-1].file, steps[-1].line):
            steps.append(Step(taint.path, taint.line, taint.note))
        taint = taint.parent
    steps.reverse()
    if flow.gate == "acts" and len(steps) > 1 and steps[0].file == steps[1].file == HEAL:
        del steps[0]
    return _without_detours(steps)


def _without_detours(steps: list[Step]) -> tuple[Step, ...]:
    """A path that went round a loop comes to a line twice."""
    places = [(step.file, step.line) for step in steps]
    if len(set(places)) == len(places) or places[0] == places[-1]:
        return tuple(steps)
    import networkx as nx

    graph = nx.DiGraph()
    nx.add_path(graph, places)
    notes = {**dict(reversed(list(zip(places, steps, strict=True)))), places[-1]: steps[-1]}
    return tuple(notes[place] for place in nx.shortest_path(graph, places[0], places[-1]))


def _merged(answers: list[Answer]) -> Answer:
    return Answer(
        flows=tuple(dict.fromkeys(flow for answer in answers for flow in answer.flows)),
        files=tuple(dict.fromkeys(file for answer in answers for file in answer.files)),
        entered=frozenset(each for answer in answers for each in answer.entered),
        assumptions=tuple(dict.fromkeys(each for answer in answers for each in answer.assumptions)),
        exemptions=tuple(dict.fromkeys(each for answer in answers for each in answer.exemptions)),
        steps=sum(answer.steps for answer in answers),
    )
