"""Where a record could go that skipped code would have logged. Loggers are not told apart."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from ..bytecode import peek
from . import callees

VERBS = frozenset("debug info warning error exception critical log _log handle".split())
_KEEPING = ("QueueHandler", "BufferingHandler", "MemoryHandler")


def handlers() -> list[Any]:
    references = sys.modules["logging"]._handlerList if "logging" in sys.modules else ()
    return [handler for each in list(references) if (handler := each()) is not None]


def filters(loggers: Iterable[Any]) -> list[Any]:
    """Also those of these loggers, which need not be registered."""
    root = peek.stored(sys.modules.get("logging"), "root")
    registered = [root, *root.manager.loggerDict.values()] if root is not peek.ABSENT else []
    lists = (peek.stored(each, "filters") for each in (*loggers, *registered, *handlers()))
    return [each for found in lists if type(found) is list for each in found]


def replaced(maker: str) -> list[Any]:
    """What the program has given `logging` to make its records or loggers with."""
    found = peek.stored(sys.modules.get("logging"), maker)
    return [] if found is peek.ABSENT or (peek.is_a(found, type) and found.__module__ == "logging") else [found]


def only_writes(handler: Any) -> bool:
    """To its stream, if it has one."""
    name = callees.class_name(type(handler))
    return callees.is_standard(name) and not name.endswith(_KEEPING)
