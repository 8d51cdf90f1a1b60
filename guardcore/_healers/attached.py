"""A healer that is an agent with MCP: the paused program's end of the socket."""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._errors import Refused
from ..sinks.errors import InputError
from . import actions, sockets
from .actions import BadAction, HealerFault
from .processes import Process, Program

if TYPE_CHECKING:
    from .._runtime.crash import Crash

_PROMPT = """\
A Python program is paused at a crash, and you are to repair it through the tools of the MCP server guardcore.
Call its tool `crash` with crash="{id}" to see it. Look around if you need to, then call `submit`. If no heal is right,
call `give_up`. Change no file.
"""
_POLL_SECONDS, _REQUEST_SECONDS, _FAREWELL_SECONDS = 0.05, 2, 3
_MAX_PRINTED = 64 << 20


class Attached:
    def __init__(self, agent: Program | None) -> None:
        if not hasattr(socket, "AF_UNIX"):
            raise InputError("an MCP healer needs Unix sockets, which this platform lacks")
        self._agent = agent

    def __str__(self) -> str:
        return f"the MCP agent {self._agent}" if self._agent else "an MCP agent"

    def __call__(self, crash: Crash) -> None:
        name, agent = crash._story.id, None
        with contextlib.ExitStack() as stack:
            with _listening(sockets.folder_under(crash._folder), name) as server:
                if self._agent:
                    agent = stack.enter_context(self._agent.started(_PROMPT.format(id=name), crash._folder))
                while crash.is_open:
                    _serve(server, crash)
                    if agent and crash.is_open:
                        _check(agent)
            if agent and crash._story.outcome in ("healed", "withheld"):
                agent.has_ended(_FAREWELL_SECONDS)


def _check(agent: Process) -> None:
    if agent.has_ended(0):
        agent.check_status()
        raise HealerFault("the agent ended without a heal that passed")
    if agent.printed > _MAX_PRINTED:
        raise HealerFault(f"the agent printed more than {_MAX_PRINTED >> 20} MB")


@contextlib.contextmanager
def _listening(folder: str, name: str) -> Iterator[socket.socket]:
    """The socket gets its name only when it listens: one that refuses a connection is taken for a dead program's."""
    with socket.socket(socket.AF_UNIX) as server:
        try:
            os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
            os.makedirs(folder, 0o700, exist_ok=True)
            with sockets.address(folder, f".{name}") as address:
                server.bind(address)
                os.chmod(address, 0o600)
            server.listen()
            os.rename(os.path.join(folder, f".{name}"), os.path.join(folder, name))
        except OSError as error:
            raise HealerFault(f"the crash cannot be served: {error}") from None
        server.settimeout(_POLL_SECONDS)
        try:
            yield server
        finally:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(folder, name))


def _serve(server: socket.socket, crash: Crash) -> None:
    with contextlib.suppress(OSError), server.accept()[0] as peer:
        peer.settimeout(_REQUEST_SECONDS)
        if sockets.is_own_user(peer):
            sockets.send(peer, _reply(crash, sockets.receive(peer)))


def _reply(crash: Crash, request: dict[str, Any]) -> dict[str, Any]:
    try:
        if request.get("action") == "crash":
            return {"text": f"Crash {crash._story.id}\n\n{crash.brief}\n\n{crash.feedback}".rstrip()}
        return {"text": actions.perform(crash, request.get("action"), request.get("arguments"))}
    except (BadAction, Refused) as fault:
        return {"text": str(fault), "is_error": True}
