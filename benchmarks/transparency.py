#!/usr/bin/env python3
"""Run other people's tests plainly, armed and monitored, and compare the result of each.

Fetches three source releases into a temporary folder on first use. CPython's tests come from its `test` package.
Exits with 1 if a difference is not explained below.
"""

import argparse
import fnmatch
import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from score import PACKAGES

#: Each release, with the folder to import from and its tests.
RELEASES = {
    "toolz-1.0.0": (".", "toolz/tests"),
    "cachetools-5.5.2": ("src", "tests"),
    "sqlparse-0.5.3": (".", "tests"),
}
LANGUAGE = """
    asyncgen augassign class contextlib contextlib_async coroutines decorators dictcomps except_star exception_group
    exception_variations exceptions finalization frame funcattrs generator_stop generators genexps global grammar iter
    keywordonlyarg listcomps named_expressions opcodes patma positional_only_arg property raise scope setcomps super
    type_aliases type_annotations type_params unpack unpack_ex with yield_from
""".split()
#: The run, why its results differ, and the tests.
BOTH = ("armed", "monitored")
EXPLAINED = [
    (
        BOTH,
        "an error that leaves a task is offered for healing, whoever awaits the task",
        "test_asyncio_1 TestAsyncExitStack.*exit_exception_*",
    ),
    (BOTH, "the guard's reading of a function that has failed holds its constants", "CoroutineTest.test_for_2"),
    (BOTH, "`f_lineno` of a frame that an error has left is that of its outermost statement", "test_lineno_after_with"),
    (
        BOTH,
        "the test hooks `iter` to exhaust a running iterator; the guard uses `iter`, and 3.11 crashes in the hook",
        "test_reduce_mutating_builtins_iter",
    ),
    (("monitored",), "on 3.11 `sys.settrace` would switch the monitor off, so it is a block", "TestTracing.*"),
    (("monitored",), "the monitor is too slow for 2,000 nested error groups", "DeepRecursionInSplitAndSubgroup.*"),
]
#: A test that takes longer than this plainly would take many seconds under the monitor.
QUICK_SECONDS = 0.002
#: Seconds of CPU time after which a test ends its process.
CAP = 20
# The monitor wakes after the tests are collected. A quick test needs no fixture, so pytest is not monitored with it.
DRIVER = """
import gc, importlib, json, os, signal, sys, time, types, unittest

with open("plan.json") as file:
    plan = json.load(file)
log, ledger = os.open("results.jsonl", os.O_WRONLY), os.path.abspath(".guardcore/ledger.jsonl")

def tell(**record):
    os.write(log, json.dumps(record).encode() + b"\\n")

def offers():
    return os.stat(ledger).st_size if os.access(ledger, os.F_OK) else 0

def printed():
    return os.fstat(2).st_size

def is_watched():
    if sys.version_info < (3, 12):
        return sys.gettrace() is not None
    return any(sys.monitoring.get_tool(tool) and sys.monitoring.get_events(tool) for tool in range(6))

def wake():
    global started
    from guardcore.taint.monitor import resting
    resting.FIRST_WAIT = 1 << 60
    started = {"plain": [], "armed": []}[plan["way"]]

def run(tests):
    codes = [each.__code__ for each in gc.get_objects() if type(each) is types.FunctionType]
    codes = [each for each in codes if each.co_filename.startswith(plan["root"]) and each.co_filename != __file__]
    functions = sum("guardcore_failed" in each.co_names for each in codes)
    done, only = set(plan["done"]), plan["only"] and set(plan["only"])
    tests = [each for each in tests if each[0] not in done and (only is None or each[0] in only)]
    del codes
    gc.collect()
    gc.freeze()
    wake()
    for name, test, is_direct in tests:
        tell(test=name, printed=printed())
        signal.setitimer(signal.ITIMER_PROF, plan["cap"])
        before, watched, start = offers(), is_watched(), time.perf_counter()
        result, detail = test()
        seconds = time.perf_counter() - start if is_direct else 1
        tell(test=name, result=result, detail=detail, seconds=seconds, watched=watched, offered=offers() != before)
    tell(functions=functions, printed=printed())
    os._exit(0)

def by_unittest(case):
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)
    problems = "".join(text for _, text in result.errors + result.failures)
    return "skipped" if result.skipped else "passed" if result.wasSuccessful() else "failed", problems[-1500:]

def by_pytest(item):
    from _pytest.runner import runtestprotocol

    reports = runtestprotocol(item, log=False)
    result = next((each.outcome for each in reports if not each.passed), "passed")
    return result, "".join(each.longreprtext for each in reports)[-1500:]

def cases(suite):
    for each in suite:
        yield from cases(each) if isinstance(each, unittest.TestSuite) else [each]

class Plugin:
    def pytest_runtestloop(self, session):
        assert not session.testsfailed
        self.tests = [(item.nodeid, *self.way_to_run(item)) for item in session.items]
        return plan["way"] == "monitored" or run(self.tests)  # pytest would catch the error that is to be healed

    def way_to_run(self, item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        if item.cls and issubclass(item.cls, unittest.TestCase):
            case = item.cls(item.name)
        elif set(item.fixturenames) <= set(given) and all(each.name == "parametrize" for each in item.iter_markers()):
            case = unittest.FunctionTestCase(lambda function=item.obj: function(**given) and None)
        else:
            return lambda: by_pytest(item), False
        return lambda: by_unittest(case), True

if "modules" in plan:
    suite = unittest.defaultTestLoader.loadTestsFromNames(plan["modules"])
    run([(case.id(), lambda case=case: by_unittest(case), True) for case in cases(suite)])
else:
    sys.path.insert(0, os.path.abspath(plan["path"]))
    pytest = importlib.import_module("pytest")
    pytest.main([plan["tests"], "--assert=plain", "-s", "-p", "no:cacheprovider"], [plugin := Plugin()])
    run(plugin.tests)
"""


def fetched(release: str) -> Path:
    folder = PACKAGES / release
    if not folder.exists():
        name, _, version = release.rpartition("-")
        PACKAGES.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=PACKAGES) as partial:
            pip = [sys.executable, "-m", "pip", "download", "-q", "--disable-pip-version-check", "--no-deps"]
            subprocess.run([*pip, "--no-binary", name, "-d", partial, f"{name}=={version}"], check=True)
            shutil.unpack_archive(next(Path(partial).iterdir()), partial, filter="data")
            os.rename(Path(partial, release), folder)
    return folder


class Suite:
    def __init__(self, name: str, work: Path, modules: list[str]) -> None:
        self.name, self.folder = name, work / name
        if name == "cpython":
            self.root = Path(importlib.util.find_spec("test").origin).parent
            self.folder.mkdir()
            self.plan = {"modules": [f"test.test_{each}" for each in modules if any(self.root.glob(f"test_{each}.py"))]}
        else:
            self.root = shutil.copytree(fetched(name), self.folder)
            self.plan = {"path": RELEASES[name][0], "tests": RELEASES[name][1]}
        (self.folder / "driver.py").write_text(DRIVER)
        (self.folder / "nothing.toml").write_text("")

    def run(self, way: str, only: list[str] | None = None) -> dict[str, dict]:
        """If a test ends the process, a new one goes on after it."""
        results: dict[str, dict] = {}
        log, ledger = self.folder / "results.jsonl", self.folder / ".guardcore/ledger.jsonl"
        # An armed run has no crash to heal. If one is offered all the same, this heal is refused at once.
        (self.folder / "heal.txt").write_text("started = ['healed']" if way == "monitored" else "global refused")
        guard = ["-m", "guardcore", "run", "--heal", "heal.txt", "--mode", "traced", "--sinks", "nothing.toml"]
        guard += ["--root", str(self.folder), "--root", str(self.root)]
        while True:
            plan = self.plan | {"way": way, "only": only, "done": list(results), "root": str(self.root), "cap": CAP}
            (self.folder / "plan.json").write_text(json.dumps(plan))
            log.write_text("")
            ledger.unlink(missing_ok=True)
            with tempfile.TemporaryFile() as output:
                status = subprocess.call(
                    [sys.executable, *(guard if way != "plain" else ()), "driver.py"],
                    cwd=self.folder,
                    env=os.environ | {"PYTHONHASHSEED": "0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
                output.seek(0)
                printed = output.read().decode("latin-1")
            records = [json.loads(line) for line in log.read_text().splitlines()]
            if not records:
                sys.exit(f"{self.name}, {way}: the tests did not start\n{printed}")
            for start, end, following in itertools.zip_longest(records[::2], records[1::2], records[2::2]):
                if "test" not in start:
                    self.functions = start["functions"]
                    return results
                text = printed[start["printed"] : following and following["printed"]]
                result = results[start["test"]] = end or {"result": f"ended with status {status}", "detail": ""}
                if "guardcore: " in text or not end:
                    result.update(offered=bool(end), detail=result["detail"] + text[-1500:])


def compare(suite: Suite, way: str, plain: dict[str, dict], guarded: dict[str, dict], *, verbose: bool) -> int:
    """Returns the number of faults."""
    faults, explained = [], {}
    for name in plain | guarded:
        before, after = plain.get(name, {"result": "absent"}), guarded.get(name, {"result": "absent"})
        if before["result"] == after["result"] and not after.get("offered"):
            continue
        reasons = (
            reason
            for ways, reason, tests in EXPLAINED
            if way in ways and any(fnmatch.fnmatchcase(name, f"*{each}") for each in tests.split())
        )
        if reason := next(reasons, None):
            explained.setdefault(reason, []).append(name)
        else:
            offered = ", and an error was offered for healing" * bool(after.get("offered"))
            detail = f"\n{after.get('detail', '')}" * verbose
            faults.append(f"{name}: {before['result']}, but {after['result']}{offered}{detail}")
    if not suite.functions:
        faults.append("no function was wrapped")
    if way == "monitored" and (asleep := sum(each.get("watched") is False for each in guarded.values())):
        faults.append(f"the monitor was not awake in {asleep} tests")
    passed = sum(each["result"] == "passed" for each in plain.values())
    print(
        f"{suite.name:17} {way:10} {len(plain):5} tests ({passed} pass plainly), {suite.functions} wrapped functions, "
        f"{sum(map(len, explained.values()))} explained differences, {len(faults)} faults"
    )
    for reason, names in explained.items():
        print(f"    {len(names)}: {reason}", *(f"\n        {name}" for name in names if verbose))
    for fault in faults:
        print(f"    FAULT {fault}")
    return len(faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", action="append", choices=[*RELEASES, "cpython"], help="default: all")
    parser.add_argument("--module", action="append", help="one of CPython's, without `test_`")
    parser.add_argument("--way", action="append", choices=["armed", "monitored"], help="default: both")
    parser.add_argument("--every", type=int, default=5, metavar="N", help="monitor every Nth quick test (default: 5)")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print("Python", sys.version.split()[0])
    faults = 0
    with tempfile.TemporaryDirectory() as work:
        os.environ["XDG_CACHE_HOME"] = os.path.join(work, "cache")
        for name in options.suite or [*RELEASES, "cpython"]:
            suite = Suite(name, Path(work).resolve(), options.module or LANGUAGE)
            if suite.plan.get("modules") == []:
                print("cpython: skipped, because this interpreter was installed without its tests")
                continue
            plain = suite.run("plain")
            for way in options.way or ["armed", "monitored"]:
                quick = [test for test, each in plain.items() if each.get("seconds", 1) < QUICK_SECONDS]
                chosen = quick[:: options.every] if way == "monitored" else None
                expected = plain if chosen is None else {test: plain[test] for test in chosen}
                faults += compare(suite, way, expected, suite.run(way, chosen), verbose=options.verbose)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
