"""pytest's entry point. It is loaded for every run, and loads the guard only if a healer is named."""

from __future__ import annotations

import pytest

from .._healers import options
from ..sinks.errors import InputError

_PREFIX = "--guardcore-"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("guardcore", "healing crashes under test").addoption
    options.declare(add, _PREFIX)
    add(f"{_PREFIX}sinks", metavar="FILE", help="the policy (default: the nearest sinks.toml or pyproject.toml)")
    add(f"{_PREFIX}root", metavar="DIR", action="append", help="a folder of the program's source (default: rootdir)")
    add(f"{_PREFIX}report", metavar="FILE", help="write the results there as JSON")


def pytest_configure(config: pytest.Config) -> None:
    if options.given(vars(config.option), _PREFIX):
        from .healing import Healings
        from .summary import Summary

        try:
            config.pluginmanager.register(Healings(config, options.chosen(vars(config.option), _PREFIX)))
        except InputError as error:
            raise pytest.UsageError(f"guardcore: {error}") from None
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Summary(config.option.guardcore_report))
