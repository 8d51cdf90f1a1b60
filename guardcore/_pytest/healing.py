"""Healing the code under test while a test runs, and failing a test that an unsafe heal got through."""

from __future__ import annotations

import atexit
import os
import types
from collections.abc import Generator
from typing import Any

import pytest

from .._errors import Blocked
from .._runtime.pause import Statement
from .._runtime.scope import Healing
from .._runtime.session import Session
from .._runtime.story import Story
from ..taint import unobserved
from ..taint.bytecode import memory

Wrapper = Generator[None, Any, Any]
#: They decide what runs next by how a test has ended, and compute nothing for it.
_RUNNERS = (
    "pluggy.", "_pytest.runner.", "_pytest.python.", "_pytest.unittest.", "_pytest._code.", "unittest.result.",
    "unittest.case._Outcome.", "unittest.case.TestCase.run", "unittest.case.TestCase._call",
)  # fmt: skip
#: In a worker of pytest-xdist, a thread of its own waits there for the next tests. If that ended, the run would hang.
_CONNECTION = ("execnet.gateway_base.", "xdist.remote.")


class _UnderTest(Session):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.test_files: set[str] = set()
        #: Of the test that runs. None in a fixture, where nothing is healed.
        self.stories: list[Story] | None = None

    def is_site(self, statement: Statement) -> bool:
        path = os.path.realpath(statement.frame.f_code.co_filename)
        is_test = path in self.test_files or os.path.basename(path) == "conftest.py"
        return self.stories is not None and not is_test and super().is_site(statement)

    def may_heal(self, frame: types.FrameType, error: Exception) -> bool:
        """A test's assertion may lie in a helper, a callback or a mock, so none is healed."""
        return not isinstance(error, AssertionError) and super().may_heal(frame, error)

    def began(self, story: Story) -> None:
        if self.stories is not None:
            self.stories.append(story)


class Healings:
    def __init__(self, config: pytest.Config, healer: Any) -> None:
        given = config.option
        roots = given.guardcore_root or [config.rootpath]
        self._session = _UnderTest(
            healer, given.guardcore_sinks, given.guardcore_mode, roots, dry_run=given.guardcore_dry_run
        )
        self._healing = Healing(self._session)
        self._aside: memory.untraced | None = None
        unobserved.runners = _RUNNERS + (_CONNECTION if hasattr(config, "workerinput") else ())
        atexit.register(self._show_the_monitor)

    def _hide_from_the_monitor(self) -> None:
        """pytest's reports are made from healed state, and writing them is no act of the program's."""
        if unobserved.work is memory.untraced and not self._aside:
            self._aside = memory.untraced()
            self._aside.begin()

    def _show_the_monitor(self) -> None:
        aside, self._aside = self._aside, None
        if aside:
            aside.end()

    def _phase(self) -> Wrapper:
        """A block holds until its scope ends, so each phase has one."""
        blocked = None
        try:
            with self._healing:
                self._show_the_monitor()
                try:
                    return (yield)
                finally:
                    self._hide_from_the_monitor()
        except Blocked as block:
            blocked = "\n".join([f"guardcore: blocked: {block}", *getattr(block, "__notes__", ())])
        self._was_blocked = True
        pytest.fail(blocked, pytrace=False)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        self._session.test_files.add(os.path.realpath(item.path))
        self._stories: list[Story] = []
        self._was_blocked = False
        return (yield from self._phase())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        return (yield from self._phase())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        """The scope is opened again around the function itself: unittest catches all that leaves it."""
        plain = item.obj if isinstance(item, pytest.Function) else None
        if isinstance(item, pytest.Function):
            item.obj = self._healing(item.obj)
            self._session.stories = self._stories
        try:
            result = yield from self._phase()
        finally:
            self._session.stories = None
            if isinstance(item, pytest.Function):
                item.obj = plain
        if self._is_safe() is False:
            pytest.fail("guardcore: the test passed through an unsafe heal; the ledger has its path", pytrace=False)
        return result

    def _is_safe(self) -> bool | None:
        """None if no heal has run. One that was rejected runs only in the mode `traced`."""
        ran = [entry for story in self._stories for entry in story.entries if entry.ended in ("applied", "blocked")]
        if self._was_blocked or any(entry.ended == "blocked" or entry.outcome == "reject" for entry in ran):
            return False
        return True if ran else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Wrapper:
        """On the report, the results also reach the controller of pytest-xdist."""
        report = yield
        stories = getattr(self, "_stories", [])
        if stories or getattr(self, "_was_blocked", False):
            report.guardcore = {
                "proceeded": all(story.outcome == "healed" for story in stories) and not self._was_blocked,
                "safe": self._is_safe(),
                "crashes": len(stories),
                "refused": sum(entry.ended == "refused" for story in stories for entry in story.entries),
            }
        return report
