"""`guardcore mcp`: JSON-RPC on standard input and output, handed on to the programs that are paused."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import socket
import sys
import time
from typing import Any

from ..sinks.errors import InputError
from . import sockets
from .actions import ACTIONS, Action

_PROTOCOLS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_PARSE_ERROR, _INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS = -32700, -32600, -32601, -32602
#: Some hosts give a tool a minute.
_WAIT_SECONDS, _MAX_WAIT_SECONDS, _POLL_SECONDS = 20, 3600, 0.1
_WHICH = {"crash": {"type": "string", "description": "The crash's id; if left out, the one that `crash` showed last"}}
_CRASH = Action(
    "Show a paused crash: its error, stack and variables, what a heal may write, and the rules. Call this first.",
    {
        "crash": {"type": "string", "description": "The crash's id; if left out, the one that has waited longest"},
        "wait": {"type": "number", "description": f"Seconds to wait for one (default: {_WAIT_SECONDS})"},
    },
    is_bare=True,
)
_TOOLS = [
    {
        "name": name,
        "description": action.description,
        "inputSchema": {**action.schema, "properties": {**_WHICH, **action.arguments}},
        "annotations": {"readOnlyHint": action.changes_nothing, "destructiveHint": False, "openWorldHint": False},
    }
    for name, action in {"crash": _CRASH, **ACTIONS}.items()
]


class _Fault(Exception):
    """A JSON-RPC code, and a message."""


def serve(folder: str) -> int:
    if not os.path.isdir(folder):
        raise InputError(f"{folder} is not a folder")
    server = _Server(sockets.folder_under(os.path.abspath(folder)))
    while line := sys.stdin.buffer.readline(sockets.MAX_MESSAGE):
        if line.strip() and (reply := server.reply(line)):
            print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)
    return 0


class _Server:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        #: It never moves on by itself: a late heal for one crash must not run at the next.
        self._shown = ""

    def reply(self, line: bytes) -> dict[str, Any] | None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            return {"id": None, "error": {"code": _PARSE_ERROR, "message": "the line is not JSON"}}
        if not isinstance(message, dict):
            return {"id": None, "error": {"code": _INVALID_REQUEST, "message": "a message must be an object"}}
        if "id" not in message or "method" not in message:
            return None
        given = message.get("params")
        try:
            return {
                "id": message["id"],
                "result": self._result(message["method"], given if type(given) is dict else {}),
            }
        except _Fault as fault:
            return {"id": message["id"], "error": {"code": fault.args[0], "message": fault.args[1]}}

    def _result(self, method: object, given: dict[str, Any]) -> dict[str, Any]:
        if method == "initialize":
            return {
                "protocolVersion": next(
                    (each for each in _PROTOCOLS if each == given.get("protocolVersion")), _PROTOCOLS[0]
                ),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "guardcore", "version": importlib.metadata.version("guardcore")},
                "instructions": "Repairs Python programs that are paused at a crash. Start with the tool `crash`.",
            }
        if method in ("ping", "tools/list"):
            return {"tools": _TOOLS} if method == "tools/list" else {}
        if method != "tools/call":
            raise _Fault(_NO_SUCH_METHOD, f"there is no method {method!r:.60}")
        name, arguments = given.get("name"), given.get("arguments") or {}
        if name not in ("crash", *ACTIONS) or not isinstance(arguments, dict):
            raise _Fault(_INVALID_PARAMS, f"there is no tool {name!r:.60} with such arguments")
        reply = self._show(arguments) if name == "crash" else self._act(str(name), arguments)
        return {"content": [{"type": "text", "text": reply["text"]}], "isError": bool(reply.get("is_error"))}

    def _show(self, arguments: dict[str, Any]) -> dict[str, Any]:
        wait, wanted = arguments.get("wait"), arguments.get("crash")
        end = time.monotonic() + min(wait if isinstance(wait, int | float) else _WAIT_SECONDS, _MAX_WAIT_SECONDS)
        while True:
            for name in [str(wanted)] if wanted else self._paused():
                if reply := self._ask(name, {"action": "crash"}):
                    self._shown = name
                    return reply
            if wanted or not time.monotonic() < end:
                where = os.path.dirname(os.path.dirname(self._folder))
                return {"text": f"No program under {where} is paused{' at that crash' * bool(wanted)}."}
            time.sleep(_POLL_SECONDS)

    def _act(self, action: str, arguments: dict[str, Any]) -> dict[str, Any]:
        name = str(arguments.get("crash") or self._shown)
        if not name:
            return {"text": "Call `crash` first.", "is_error": True}
        reply = self._ask(name, {"action": action, "arguments": arguments})
        return reply or {"text": "The program is no longer paused at this crash.", "is_error": True}

    def _paused(self) -> list[str]:
        try:
            with os.scandir(self._folder) as entries:
                return [each.name for each in sorted(entries, key=lambda each: each.stat().st_mtime_ns)]
        except OSError:
            return []

    def _ask(self, name: str, request: dict[str, Any]) -> dict[str, Any] | None:
        if not (name.isascii() and name.isalnum()):
            return None
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as peer:
            with sockets.address(self._folder, name) as address:
                try:
                    peer.connect(address)
                except ConnectionRefusedError:  # its program was killed
                    os.unlink(address)
                    return None
            sockets.send(peer, request)
            return sockets.receive(peer)
        return None
