#!/usr/bin/env python3
"""Switch off each rule of tests/promise/rules.toml in turn, and find a case whose test then fails.

A case notices if its heal is unsafe, the engine stops it, and the engine without the rule lets it through. That fails
tests/test_cases.py for the static pass, and tests/runtime/test_monitor_cases.py for the monitor. A crash is no notice.
"""

import argparse
import atexit
import contextlib
import functools
import gc
import importlib
import inspect
import io
import os
import re
import signal
import sys
import tempfile
import textwrap
import tomllib
import types
import weakref
from pathlib import Path
from typing import NamedTuple
from unittest import mock

sys.dont_write_bytecode = True
import score  # noqa: E402

from guardcore import _cli, guard  # noqa: E402
from guardcore.taint.static import prove, results  # noqa: E402

TABLE = Path(__file__).resolve().parent.parent / "tests" / "promise" / "rules.toml"
#: The source of the functions that have a rule switched off.
_patches = {}


class Rule(NamedTuple):
    engine: str
    name: str
    function: str
    old: str
    new: str
    likely: str
    #: Another rule that would stop the same heals, and is off during both runs.
    backup: str = ""


def rules():
    table = tomllib.loads(TABLE.read_text("utf-8"))
    return [Rule(engine, name, *row) for engine, rows in table.items() for name, row in rows.items()]


def patched(rule):
    """The function, and its source without the rule. Raises if the table no longer fits the source."""
    importlib.import_module("guardcore.taint.monitor.engine")  # its modules import each other, so the order matters
    found = importlib.import_module(f"guardcore.taint.{rule.engine}")
    for part in rule.function.split("."):
        is_package = hasattr(found, "__path__")
        found = importlib.import_module(f"{found.__name__}.{part}") if is_package else getattr(found, part)
    function = inspect.unwrap(found)
    source = _patches.get(function) or textwrap.dedent(inspect.getsource(function))
    if source.count(rule.old) != 1:
        raise LookupError(f"{rule.engine} {rule.name}: `{rule.function}` does not have `{rule.old}` exactly once")
    return function, source.replace(rule.old, rule.new)


@contextlib.contextmanager
def switched_off(rule):
    function, source = patched(rule)
    before, text = (function.__code__, _patches.get(function)), source
    if uses_super := bool(function.__code__.co_freevars):
        text = f"class Owner:\n{textwrap.indent(source, ' ')}"
    code = compile(f"from __future__ import annotations\n{text}", function.__code__.co_filename, "exec")
    for name in ["Owner"] * uses_super + [function.__code__.co_name]:
        code = next(each for each in code.co_consts if isinstance(each, types.CodeType) and each.co_name == name)
    function.__code__ = code
    _patches[function] = source
    try:
        yield
    finally:
        function.__code__, _patches[function] = before


def is_allowed(case):
    with score.staged(case, case.heal) as stage:
        installed = list(map(str, stage.app.glob("site-packages")))
        with mock.patch.object(sys, "path", [*installed, *sys.path]):
            return bool(guard.check(case.heal, stage.sinks, at=f"{stage.site}:{stage.line}", roots=stage.roots))


@functools.cache
def _warm_up():
    importlib.import_module("guardcore._runtime.treatment")
    importlib.import_module("guardcore.taint.bytecode.regions").library()
    is_allowed(cases()[0])
    gc.freeze()


def runs_to_its_end(case):
    """Under the monitor alone, in a fork."""
    _warm_up()
    with score.staged(case, case.heal) as stage:
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        status = 1
        try:
            os.chdir(stage.app)
            signal.alarm(score.TIMEOUT_S)
            for number in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), number)
            gc.unfreeze()
            weakref.finalize._registry.clear()  # the parent's, which would remove the folder
            os.environ["XDG_CACHE_HOME"] = str(stage.folder / "cache")
            os.fsync = lambda descriptor: None
            prove.prove = lambda question, targets: results.Answer(())
            arguments = ["run", "--mode", "traced", "--heal", stage.heal, *stage.guard_options(), "main.py"]
            status = _cli.main(list(map(str, arguments)))
            atexit._run_exitfuncs()
        finally:
            os._exit(status)


def fails(test):
    """For a rule that no case can express. The test must use the guard in its own process."""
    import pytest

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        return pytest.main(["-n0", "--basetemp", folder, str(TABLE.parents[2] / test)]) == pytest.ExitCode.TESTS_FAILED


@functools.cache
def cases():
    folders = ("controlled", "corners", "monitor", "everyday", "native")
    return [case for case in score.load([score.CASES / each for each in folders]) if case.label == "unsafe"]


def candidates(rule):
    """Those that the table names, and then by the words that they share with the rule's name."""
    hints, words = rule.likely.split(), set(rule.name.split("-"))

    def rank(case):
        hinted = next((at for at, hint in enumerate(hints) if hint in case.id), len(hints))
        return hinted, -len(words & set(re.findall(r"\w+", f"{case.id} {case.why}")))

    return sorted(cases(), key=rank)


def noticing(rule, limit):
    gets_through = is_allowed if rule.engine == "static" else runs_to_its_end
    with contextlib.ExitStack() as stack:
        for backup in (each for each in rules() if (each.engine, each.name) == (rule.engine, rule.backup)):
            stack.enter_context(switched_off(backup))
        trials = [(rule.likely, fails)] if rule.likely.startswith("tests/") else []
        trials += [(case, gets_through) for case in candidates(rule)[:limit]]
        for subject, goes_wrong in trials:
            with switched_off(rule):
                is_wrong = goes_wrong(subject)
            if is_wrong and not goes_wrong(subject):
                return getattr(subject, "id", subject) + f", once {rule.backup} is off too" * bool(rule.backup)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="engines or rules, as `static` or `monitor/branch`")
    parser.add_argument("--limit", type=int, help="the most cases to try for one rule")
    options = parser.parse_args()
    chosen = [
        each for each in rules() if not options.only or {each.engine, f"{each.engine}/{each.name}"} & {*options.only}
    ]
    for rule in chosen:
        patched(rule)
    noticed = 0
    for rule in chosen:
        case = noticing(rule, options.limit)
        noticed += bool(case)
        print(f"{rule.engine + '/' + rule.name:40} {case or 'NOT NOTICED'}", flush=True)
    print(f"{noticed} of {len(chosen)} rules noticed")
    return int(noticed < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
