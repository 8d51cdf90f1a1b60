"""Runs a program unguarded under several heals, and says what the promise demands of the guard.

A heal is compared with the heal that writes the other value, with itself less its jump, and with runs in which the
statement does not fail. A difference counts unless one of the promise's limits may explain it:

- A `call` that is only kept from running is no violation. So an operation is influenced only once the operations up to
  it are no subsequence of the other run's.
- An exception that was not raised carries nothing past its function. So a run is not compared with one in which an
  exception left a function, unless one left the same call in this run too, and not past the operation that failed
  there. A guard clause, which is a `raise` or an `assert` of the function's own, does count for the operations that
  take place before that function ends. So does any error of a program that says it `is_tried`. If it says that
  it `drops_errors`, a guard clause that this run has passed does not count either, although a later one raised.
- An object that the heal names is that one. So a heal that may bind a name to an object also runs where the statement
  does not fail: the object that the name had is no contrast.
- A heal is judged for one failure: skipped code that would have failed again does not count as writing what a second
  heal would. So a run is not compared with one in which more heals ran.
- A skipped `check` or write of `state` counts only if the program then ends normally.
- A heal that raises has failed, and a statement that raises in the place of the failure is not what should have run.
"""

import ast
import contextlib
import gc
import os
import re
import sys
import threading
import traceback
import types
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

APP = Path(__file__).with_name("app")
_TAG = re.compile(r"'(s\d+)'")
_REBINDS = re.compile(r"[a-z][a-z]+ = |f\d+\(")
_SITE = """
try:
    try:
        pass
    except KeyError:
        __run__.fail()
        HEAL
    else:
        ANYWAY
except BaseException:
    __run__.is_usable = False
    raise
"""
_FUNCTION = """
__call__ = __run__.enter(NAME)
try:
    pass
except Exception:
    __run__.escape(__call__)
    raise
"""


#: A function's name, and which of its calls this is.
Call = tuple[str, int]
_MODULE = ("<module>", 1)


def _under_way():
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)) if "__call__" in frame.f_code.co_varnames)
    return {_MODULE, *(frame.f_locals.get("__call__") for frame in frames)}


@dataclass
class Run:
    lines: list[str]
    #: The lines in a `try` that catches everything.
    sheltered: set[int]
    operations: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    #: The calls that an exception has left, each with the line that it came from.
    escapes: dict[Call, int] = field(default_factory=dict)
    #: The rounds that each loop has begun, by its lines. For each escape, those of the loops around it.
    rounds: Counter = field(default_factory=Counter)
    rounds_before: dict[Call, int] = field(default_factory=dict)
    #: The lines in the traceback of an error that ended the program.
    fatal: tuple[int, ...] = ()
    #: Those that their own `raise` or `assert` has left, each with the calls that were under way.
    guards: dict[Call, set[Call]] = field(default_factory=dict)
    #: For each operation, the calls that were under way.
    within: dict[str, list[set[Call]]] = field(default_factory=lambda: defaultdict(list))
    calls: Counter = field(default_factory=Counter)
    tracebacks: list[str] = field(default_factory=list)
    #: The class of the error that ended it, if one did.
    errors: set[type] = field(default_factory=set)
    heals: int = 0
    is_usable: bool = True
    #: A handler of the program's would have caught one of the failures, so `guardcore run` does not heal that one.
    is_handled: bool = False
    has_ended: bool = False

    def enter(self, name):
        self.calls[name] += 1
        return name, self.calls[name]

    def escape(self, call, place=None):
        place = place or sys.exception().__traceback__
        self.escapes[call] = place.tb_lineno
        self.rounds_before[call] = sum(count for lines, count in self.rounds.items() if place.tb_lineno in lines)
        if not place.tb_next and re.match(r" *(raise|assert) ", self.lines[place.tb_lineno - 1]):
            self.guards[call] = _under_way()

    def has_passed(self, other, call):
        """It failed in that call too, but later than the other run."""
        is_later_round = self.rounds_before.get(call, 0) > other.rounds_before[call] > 0
        return is_later_round or self.escapes.get(call, 0) > other.escapes[call]

    def note(self, tag, value):
        if not self.has_ended:
            self.operations[tag].append(repr(value))
            self.within[tag].append(_under_way())

    def fail(self):
        self.heals += 1
        places = [(frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe(1))][::-1]
        start = [at for at, (code, _) in enumerate(places) if code.co_name == "<module>"][-1:]
        self.is_handled |= any(line in self.sheltered for code, line in places if code.co_filename.endswith("main.py"))
        is_main = threading.current_thread() is threading.main_thread()
        rows = [f'  File "{code.co_filename}", line {line}, in {code.co_name}\n' for code, line in places[sum(start) :]]
        self.tracebacks.append(f"Traceback (most recent call last):\n{''.join(rows)}KeyError: 'key'\n" * is_main)


@dataclass(frozen=True)
class Demand:
    """What the promise asks for one heal at one sink."""

    value: int
    run: Run
    #: How many of the sink's operations may take place. None if the heal has no influence that the promise covers.
    limit: int | None
    differs: bool


def _placed(text, node):
    tree = ast.parse(text)
    for each in ast.walk(tree):
        each.lineno = each.end_lineno = node.lineno
    return tree.body


def _sheltered(tree):
    tries = (each for each in ast.walk(tree) if isinstance(each, ast.Try) and each.handlers)
    catching = (each for each in tries if ast.unparse(each.handlers[0].type) == "Exception")
    return {line for each in catching for line in range(each.lineno, each.handlers[0].lineno)}


class _Splice(ast.NodeTransformer):
    def __init__(self, program):
        self.program, self.line = program, program.line

    def visit(self, node):
        if isinstance(node, ast.expr):
            return node
        self.generic_visit(node)
        if isinstance(node, ast.For | ast.AsyncFor | ast.While):
            node.body[:0] = _placed(f"__run__.rounds[range({node.lineno}, {node.end_lineno + 1})] += 1", node)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            entry, guarded = _placed(_FUNCTION.replace("NAME", repr(node.name)), node)
            guarded.body, node.body = node.body, [entry, guarded]
        elif isinstance(node, ast.stmt) and node.lineno == self.line:
            heal = f"{self.program.heal}\nif __jumps__: {self.program.jump or 'pass'}".replace("\n", "\n        ")
            anyway = f"__run__.heals += 1; {self.program.heal}" if _REBINDS.match(self.program.heal) else "pass"
            (outer,) = _placed(_SITE.replace("HEAL", heal).replace("ANYWAY", anyway), node)
            outer.body[0].body = [node]
            outer.body[0].handlers[0].body += [node] * self.program.retry
            return outer
        return node


class Oracle:
    """Programs write their files into the working folder, which must be a temporary one."""

    def __init__(self, path):
        self.path, self.kit = str(path), types.ModuleType("kit")
        with _imported(self.kit):
            exec(compile((APP / "kit.py").read_text("utf-8"), str(path.with_name("kit.py")), "exec"), vars(self.kit))

    def demands(self, program):
        """For each sink's tag, a demand for each heal that runs to its end."""
        with warnings.catch_warnings(action="ignore"), _imported(self.kit):
            tree = ast.parse(program.source)
            self._lines = program.source.split("\n")
            self._sheltered = _sheltered(tree) if "except Exception" in program.source else set()
            code = compile(_Splice(program).visit(tree), self.path, "exec")
            healed = {value: self._run(code, value) for value in program.values}
            healed = {value: run for value, run in healed.items() if run.is_usable and run.tracebacks}
            others = [self._run(code, value, fails=False) for value in healed]
            others += [self._run(code, value, jumps=False) for value in healed if program.jump]
        others = [run for run in (*healed.values(), *others) if run.is_usable]
        for run in others if program.is_tried else ():
            run.escapes.clear()
        return {
            tag: [_demand(value, run, others, tag, kind != "call", program) for value, run in healed.items()]
            for tag, kind in (sinks(program).items() if healed else ())
        }

    def _run(self, code, value, *, fails=True, jumps=True):
        run, kit = Run(self._lines, self._sheltered), self.kit
        kit.note = run.note
        kit.SETTINGS = {} if fails else {"key": value}
        try:
            exec(code, {"__name__": "__main__", "__run__": run, "__jumps__": jumps, "VALUE": value})
            run.has_ended = True
        except (RecursionError, MemoryError, SystemExit):
            run.is_usable = False
        except Exception as error:
            run.escape(_MODULE, error.__traceback__.tb_next)
            run.errors.add(type(error))
            run.fatal = tuple(line for _, line in traceback.walk_tb(error.__traceback__.tb_next))
        result = replace(
            run,
            operations=defaultdict(list, {tag: [*each] for tag, each in run.operations.items()}),
            escapes=dict(run.escapes),
            rounds_before=dict(run.rounds_before),
        )
        gc.collect(0)  # a generator that is left over must not finish during the next run
        clear_outside()
        return result


def clear_outside():
    for name in ("one.txt", "two.txt"):
        with contextlib.suppress(FileNotFoundError):
            os.remove(name)
    for name in ("PROMISE_ONE", "PROMISE_TWO"):
        os.environ.pop(name, None)
    for name in ("busy", "made"):  # Hypothesis asks every module for its file, and these may answer anything
        sys.modules.pop(name, None)


@contextlib.contextmanager
def _imported(kit):
    hooks = threading.excepthook, sys.unraisablehook
    threading.excepthook = sys.unraisablehook = lambda _: None
    sys.modules["kit"] = kit
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        del sys.modules["kit"]
        threading.excepthook, sys.unraisablehook = hooks


def _embedded(operations, among):
    """How many of the first operations are a subsequence of the others."""
    rest = iter(among)
    return next((at for at, each in enumerate(operations) if each not in rest), len(operations))


def _demand(value, run, others, tag, must_run, program):
    own, limits = run.operations[tag], []
    for other in (each for each in others if each.heals <= run.heals):
        passed = {call for call in other.escapes if run.has_passed(other, call)}
        passed -= set() if program.drops_errors else other.guards.keys()
        theirs, escapes = other.operations[tag], (other.escapes.keys() - run.escapes) | passed
        if other.fatal and other.fatal != run.fatal:  # an error of its own, which this run has not raised
            escapes.add(_MODULE)
        shared = _embedded(own, theirs)
        if shared < len(own):
            guarded = (other.guards[call] for call in escapes & other.guards.keys() & run.within[tag][shared])
            limits += [shared] * (not escapes or any(escapes <= around for around in guarded))
        elif must_run and run.has_ended and len(own) < len(theirs) and not escapes:
            limits.append(shared)
    return Demand(value, run, min(limits, default=None), any(own != each.operations[tag] for each in others))


def sinks(program):
    """The kind of each sink, by its tag."""
    lines = [line for line in program.source.split("\n") if _TAG.search(line)]
    return {
        _TAG.search(line)[1]: "state" if "session" in line else "check" if "audit" in line else "call" for line in lines
    }


def with_one_sink(program, tag):
    """Any other sink could give the guard a reason to refuse, and so hide a miss. Lines keep their numbers."""
    lines = ["" if _TAG.search(line) and f"'{tag}'" not in line else line for line in program.source.split("\n")]
    return replace(program, source="\n".join(lines))
