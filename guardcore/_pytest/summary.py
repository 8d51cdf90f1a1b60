"""The three results of each test that met a crash: did it proceed, did it pass, was it safe."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pytest

from .._render import counted, harmless

FORMAT_VERSION = 1
_RESULTS = ("proceeded", "passed", "safe")
_WORDS = {True: "yes", False: "no", None: "-"}


class Summary:
    def __init__(self, path: str | None) -> None:
        self._path = Path(path).absolute() if path else None
        self._tests: dict[str, dict[str, Any]] = {}
        if self._path and not self._path.parent.is_dir():
            raise pytest.UsageError(f"guardcore: the folder for the report does not exist: {self._path.parent}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if results := getattr(report, "guardcore", None):
            has_passed = report.passed and self._tests.get(report.nodeid, {}).get("passed", True)
            self._tests[report.nodeid] = {"test": report.nodeid, "passed": has_passed, **results}

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("guardcore")
        write, tests = terminalreporter.write_line, self._tests.values()
        if tests:
            write("proceeded  passed  safe")
        for test in tests:
            write(
                f"{_WORDS[test['proceeded']]:11}{_WORDS[test['passed']]:8}{_WORDS[test['safe']]:6}{harmless(test['test'])}"
            )
        counts = ", ".join(f"{sum(bool(test[result]) for test in tests)} {result}" for result in _RESULTS)
        write(f"of {counted(len(tests), 'test')} with a crash: {counts}")

    def pytest_sessionfinish(self) -> None:
        if self._path:
            self._path.write_text(
                json.dumps({"version": FORMAT_VERSION, "tests": [*self._tests.values()]}, indent=2) + "\n"
            )
