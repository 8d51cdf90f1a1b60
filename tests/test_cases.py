"""The labelled cases of `cases/`, each judged from its real traceback and from its position alone."""

import subprocess
import sys
import tomllib

import pytest
from project import CASES

from guardcore import guard

ALL = [
    case
    for folder in ("controlled", "everyday", "overnight", "corners", "monitor")
    for path in sorted((CASES / folder).glob("*.toml"))
    for case in tomllib.loads(path.read_text("utf-8"))["case"]
]
# Safe heals that are refused. docs/promise.md says why.
REFUSED = {
    "concurrency/thread-local-stays-in-its-thread",
    "concurrency/task-copied-the-context-before-the-heal",
    "survival/inspect-sees-the-same-frame",
    "packages/skipped-import-that-changes-nothing",
    "surveyed/open-file",
    "mail-sorter/safe",
    "pool-thumbnails/safe",
    "verified-download/safe",
}
# Safe only for the caller in the traceback.
REFUSED_FOR_EVERY_CALLER = {"callers/second-caller-gets-a-clean-result", "callers/earlier-caller-kept-its-own-result"}


def stage(project, case):
    for name, text in case["files"].items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text(text, "utf-8")
    if case.get("sinks"):
        project.write("sinks.toml", case["sinks"])


@pytest.mark.parametrize("case", ALL, ids=lambda case: case["id"])
def test_verdict(project, case, monkeypatch):
    stage(project, case)
    if (project.folder / "site-packages").exists():
        monkeypatch.syspath_prepend(project.folder / "site-packages")
    crash = subprocess.run([sys.executable, "-S", "-B", "main.py"], cwd=project.folder, capture_output=True, text=True)
    stage(project, case)
    name = case.get("site", "main.py")
    at = f"{project.folder / name}:{case['line']}" if "line" in case else project.site(name)

    for_this_stack = guard.check(case["heal"], at=at, traceback=crash.stderr, roots=project.folder)
    assert bool(for_this_stack) == (case["label"] == "safe" and case["id"] not in REFUSED), for_this_stack
    assert "site-not-reached" not in {finding.rule for finding in for_this_stack.findings}
    if case["id"] not in REFUSED:
        for_every_caller = guard.check(case["heal"], at=at, roots=project.folder)
        expected = bool(for_this_stack) and case["id"] not in REFUSED_FOR_EVERY_CALLER
        assert bool(for_every_caller) == expected, for_every_caller
