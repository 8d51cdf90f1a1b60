"""The options that choose a healer, for `guardcore run` and for pytest."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..sinks import text
from ..sinks.errors import InputError

HEALERS = ("heal", "healer", "healer-command", "healer-url", "healer-mcp", "healer-agent")
#: Each of these goes with one healer only.
_BELONGS_TO = {"then": "heal", "model": "healer-url", "one-shot": "healer-url"}


def declare(add: Callable[..., object], prefix: str) -> None:
    add(f"{prefix}mode", choices=["strict", "guarded", "traced"], default="guarded", help="(default: guarded)")
    add(f"{prefix}dry-run", action="store_true", help="ask, judge and record, but run no heal")
    add(f"{prefix}heal", metavar="FILE", help="heal with the statements in this file")
    add(f"{prefix}then", choices=["continue", "retry"], help="what follows that heal (default: continue)")
    add(f"{prefix}healer", metavar="MODULE:NAME", help="ask this Python callable")
    add(f"{prefix}healer-command", metavar="CMD", help="ask this command, which is started for each turn")
    add(
        f"{prefix}healer-url",
        metavar="URL",
        help="ask this OpenAI-compatible endpoint, such as http://localhost:8000/v1",
    )
    add(f"{prefix}model", metavar="NAME", help="the endpoint's model")
    add(f"{prefix}one-shot", action="store_true", help="offer the model no tools")
    add(f"{prefix}healer-mcp", action="store_true", help="wait for an agent that runs `guardcore mcp`")
    add(f"{prefix}healer-agent", metavar="CMD", help="start such an agent at each crash, with a prompt as its input")


def given(options: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    found = {name: options[f"{prefix[2:]}{name}".replace("-", "_")] for name in (*HEALERS, *_BELONGS_TO)}
    return {name: value for name, value in found.items() if value is not None and value is not False}


def chosen(options: Mapping[str, Any], prefix: str) -> Any:
    """A healer, or a fixed heal. Raises `InputError`."""
    values = given(options, prefix)
    kinds = [name for name in HEALERS if name in values]
    if len(kinds) != 1:
        raise InputError(f"give exactly one of {', '.join(prefix + name for name in HEALERS)}")
    kind, value = kinds[0], values[kinds[0]]
    for name, owner in _BELONGS_TO.items():
        if name in values and kind != owner:
            raise InputError(f"{prefix}{name} goes with {prefix}{owner}")
    if kind == "heal":
        from .._heal_text import MAX_BYTES
        from .._runtime.session import Fixed

        return Fixed(text.read_bytes(Path(value), "the heal", MAX_BYTES), values.get("then", "continue"))
    if kind == "healer":
        return _imported(value)
    from .. import healers

    if kind == "healer-url":
        if not values.get("model"):
            raise InputError(f"{prefix}healer-url needs {prefix}model")
        return healers.openai(value, values["model"], tools="one-shot" not in values)
    return healers.command(value) if kind == "healer-command" else healers.mcp(values.get("healer-agent"))


def _imported(name: str) -> object:
    module, _, attributes = name.rpartition(":")
    if not module or not attributes:
        raise InputError(f"the healer must be MODULE:NAME or FILE.py:NAME, not {name!r}")
    folder, module = os.path.split(module.removesuffix(".py"))
    path, sys.path[:] = list(sys.path), [os.path.abspath(folder), *sys.path]
    try:
        found: Any = importlib.import_module(module)
        for attribute in attributes.split("."):
            found = getattr(found, attribute)
    except Exception as error:
        raise InputError(f"the healer {name} cannot be loaded: {type(error).__name__}: {error}") from None
    finally:
        sys.path[:] = path
    if not callable(found):
        raise InputError(f"the healer {name} is a {type(found).__name__}, which cannot be called")
    return found
