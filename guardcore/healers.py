"""Ready-made healers: `from guardcore import healers`. Each raises `InputError` if it cannot work."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._healers.mini import CrashEnvironment

if TYPE_CHECKING:
    from ._runtime.session import Healer

__all__ = ["CrashEnvironment", "command", "mcp", "mini_swe_agent", "openai"]


def command(line: str | Sequence[str]) -> Healer:
    """Start a command for each turn. It reads the crash as JSON, and prints a JSON action or a heal."""
    from ._healers.command import Command
    from ._healers.processes import Program

    return Command(Program(line))


def openai(url: str, model: str, *, tools: bool = True, api_key: str | None = None) -> Healer:
    """Ask a model behind an OpenAI-compatible endpoint. The key defaults to `GUARDCORE_API_KEY` or `OPENAI_API_KEY`."""
    from ._healers.chat import Chat

    if api_key is None:
        api_key = os.environ.get("GUARDCORE_API_KEY", os.environ.get("OPENAI_API_KEY", ""))
    return Chat(url, model, api_key.strip(), tools=tools)


def mcp(agent: str | Sequence[str] | None = None) -> Healer:
    """Serve each crash to `guardcore mcp`. The command `agent` is started for it, with a prompt on standard input."""
    from ._healers.attached import Attached
    from ._healers.processes import Program

    return Attached(None if agent is None else Program(agent))


def mini_swe_agent(model: Any, **options: Any) -> Healer:
    """Run mini-swe-agent with one of its models, or the name of one. The options go to its `DefaultAgent`."""
    from ._healers.mini import Mini

    return Mini(model, options)
