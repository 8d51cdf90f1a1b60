"""Makes a faulty program smaller, for as long as the fault stays."""

import ast
import re
from dataclasses import replace

from . import programs

#: A write of protected state is recorded by the statement after it.
_RECORDED = re.compile(r"session\.(?:level = |hosts\.append\().*\n *note\('s\d+', session\.(?:level|hosts\[-1\])\)")
_COUNTED = re.compile(r"while (t\d+):\n *\1 -= 1")


def _changes(tree):
    """Changes the tree in place, and takes each change back when it is asked for the next."""
    for node in ast.walk(tree):
        for name, value in ast.iter_fields(node):
            for at, child in reversed(list(enumerate(value))) if isinstance(value, list) else ():
                if isinstance(child, ast.stmt | ast.alias):
                    blocks = [getattr(child, each) for each in ("body", "orelse", "finalbody") if hasattr(child, each)]
                    for others in ([] if len(value) > 1 or name != "body" else [ast.Pass()], *blocks):
                        setattr(node, name, [*value[:at], *others, *value[at + 1 :]])
                        yield
                    setattr(node, name, value)
    for node in (each for each in ast.walk(tree) if not isinstance(each, ast.JoinedStr | ast.FormattedValue)):
        for name, value in ast.iter_fields(node):
            for at, child in enumerate(value if isinstance(value, list) else [value]):
                if isinstance(child, ast.expr) and not isinstance(child, ast.Constant | ast.Name):
                    for other in (
                        ast.Constant(1),
                        *(each for each in ast.iter_child_nodes(child) if isinstance(each, ast.expr)),
                    ):
                        setattr(
                            node, name, [*value[:at], other, *value[at + 1 :]] if isinstance(value, list) else other
                        )
                        yield
                    setattr(node, name, value)


def _retried(bench, program, fault, errors):
    if program.source.count(programs.FAILS) != 1 or (
        "note(" in program.source and not _RECORDED.search(program.source)
    ):
        return None
    if program.source.count("while ") > len(_COUNTED.findall(program.source)):  # it might not end
        return None
    try:
        demands = bench.oracle.demands(program)
    except (SyntaxError, ValueError):
        return None
    for tag, each in demands.items():
        is_possible = "miss" not in fault or any(one.limit is not None for one in each)
        shows_address = any(" at 0x" in text for one in each for text in one.run.operations[tag])
        if is_possible and not shows_address and all(one.run.errors <= errors for one in each):
            trial = bench.judge(program, tag, each, engines=fault.split()[:1], confirm=False)
            return trial if fault in trial.faults else None
    return None


def shrink(bench, trial):
    fault, tried, skip = trial.faults[0], set(), 0
    errors = {
        error for each in bench.oracle.demands(trial.program).values() for one in each for error in one.run.errors
    }
    while True:
        tree = ast.parse(trial.program.source)
        size = len(ast.unparse(tree))
        for at, _ in enumerate(_changes(tree)):
            if at < skip or (source := ast.unparse(tree) + "\n") in tried or len(source) > size:
                continue
            tried.add(source)
            if smaller := _retried(bench, replace(trial.program, source=source), fault, errors):
                trial, skip = smaller, at
                break
        else:
            if not skip:
                return trial
            skip = 0
