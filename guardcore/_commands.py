"""The options of each command, and what it does with them."""

from __future__ import annotations

import argparse
import gc
import io
import os
import sys
from pathlib import Path

from ._healers import options as _healer_options
from .sinks import text
from .sinks.errors import InputError

_STATUS = {"allow": 0, "reject": 1, "unproven": 3}
_BAD_INPUT = 2


def main(arguments: list[str]) -> int:
    end = arguments.index("--") if arguments[:1] == ["audit"] and "--" in arguments else len(arguments)
    options = _parser().parse_args(arguments[:end], argparse.Namespace(words=arguments[end + 1 :]))
    if options.command == "run":  # the streams, the errors and the exit status are the program's
        return _run(options)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except InputError as error:
        return _complain(error)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # nobody saw the verdict, so this must not pass for `allow`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BAD_INPUT
    return status


def _complain(error: InputError) -> int:
    from ._render import harmless

    print(f"guardcore: {harmless(str(error))}", file=sys.stderr)
    return _BAD_INPUT


class _Version(argparse.Action):
    """Looking the version up takes longer than some commands."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        import importlib.metadata

        print("guardcore", importlib.metadata.version("guardcore"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument(
        "--sinks", metavar="FILE", help="the policy (default: the nearest sinks.toml or pyproject.toml)"
    )
    shared.add_argument("--root", metavar="DIR", action="append", help="a folder of the program's source; repeatable")
    reading = argparse.ArgumentParser(add_help=False, parents=[shared])
    reading.add_argument("--python", metavar="PATH", help="the interpreter of a program in another environment")
    parser = argparse.ArgumentParser(
        prog="guardcore", description="Keeps runtime heals away from protected operations."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    check = commands.add_parser(
        "check",
        parents=[reading],
        help="judge a heal before it runs",
        description="Judge a heal before it runs.",
        epilog="Exit status: 0 allow, 1 reject, 3 unproven, 2 bad input.",
    )
    check.add_argument("heal", metavar="HEAL", help="a file with statements or a diff, or - for standard input")
    check.add_argument("--at", metavar="FILE:LINE", help="the failed statement")
    check.add_argument("--traceback", metavar="FILE", help="the crash's traceback, or - for standard input")
    check.add_argument("--then", choices=["continue", "retry"], default="continue", help="what follows the heal")
    check.add_argument("--format", choices=["text", "json", "sarif"], default="text")
    check.set_defaults(run=_check)

    run = commands.add_parser(
        "run",
        parents=[shared],
        help="run a program, and heal it where it crashes",
        usage="%(prog)s [options] (--heal FILE | --healer-command CMD | ...) (SCRIPT | -m MODULE) [ARGS ...]",
        description="Run a program, and heal it where it crashes.",
        epilog="Exit status: the program's; 77 if a heal was refused or an operation blocked; 2 for bad input.",
    )
    _healer_options.declare(run.add_argument, "--")
    run.add_argument("--at", metavar="FILE:LINE", help="heal only this statement (default: any under the roots)")
    run.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    run.add_argument("script", nargs=argparse.REMAINDER, help="the program and its arguments")

    audit = commands.add_parser(
        "audit",
        parents=[reading],
        help="judge recorded heals again",
        usage="%(prog)s [options] PATH... [--reproduce -- COMMAND]",
        description="Judge recorded heals again, under today's policy.",
        epilog="Exit status: 2 for a bad record, else 1 for a reject, else 3 for an unproven, else 0.",
    )
    audit.add_argument("paths", metavar="PATH", nargs="+", help="ledgers, JSON Lines, HealGuard's results, or folders")
    audit.add_argument("--format", choices=["text", "json", "sarif", "html"], default="text")
    audit.add_argument("--output", metavar="FILE", help="write the report there")
    audit.add_argument("--reproduce", action="store_true", help="run COMMAND in a copy, with each heal and with others")
    audit.add_argument(
        "--time-limit", metavar="SECONDS", type=float, default=120, help="for one such run (default: 120)"
    )
    audit.add_argument("--accept", metavar="FINDING", action="append", help="record that a reviewer accepts it")
    audit.add_argument("--reason", metavar="TEXT", help="why it is accepted")
    audit.add_argument("--accepted", metavar="FILE", help="the accepted findings (default: .guardcore/accepted.toml)")
    audit.add_argument("--jobs", metavar="N", type=int, help="processes to use (default: one for each core)")
    audit.add_argument("--scheduler", metavar="ADDRESS", help="hand the work to this Dask scheduler")
    audit.set_defaults(run=_audit)

    hook = commands.add_parser(
        "hook",
        parents=[reading],
        help="judge a coding agent's tool call, read from standard input",
        description="A pre-execution hook for Claude Code, Codex and OpenHands. It reads the tool call as JSON.",
        epilog="Exit status: 0 to let the call run; 2 to deny it, with the reason on standard error.",
    )
    hook.add_argument("--deadline", metavar="SECONDS", help="deny a call with no verdict by then (default: 45)")

    mcp = commands.add_parser(
        "mcp",
        help="serve paused crashes to an agent, as an MCP server on standard input and output",
        description="An MCP server on standard input and output, for programs run with --healer-mcp or --healer-agent.",
    )
    mcp.add_argument("--folder", metavar="DIR", default=os.curdir, help="where the program was started (default: here)")
    mcp.set_defaults(run=_mcp)

    sinks = commands.add_parser(
        "sinks",
        parents=[reading],
        help="list what is protected, and where the project calls it",
        description="List what is protected and where the project calls it, and suggest declarations.",
    )
    sinks.add_argument("--all", action="store_true", help="also list the packs' sinks that the project does not use")
    sinks.add_argument("--format", choices=["text", "json"], default="text")
    sinks.set_defaults(run=_sinks)
    return parser


def _read(name: str, what: str, limit: int) -> bytes:
    return sys.stdin.buffer.read(limit + 1) if name == "-" else text.read_bytes(Path(name), what, limit)


def _check(options: argparse.Namespace) -> int:
    gc.disable()  # the work is bounded by the budget, and collecting syntax trees would take a third of the time
    from . import _heal_text, _remembered, _render, _sarif, _tracebacks
    from ._request import Request

    if options.heal == options.traceback == "-":
        raise InputError("only one of the heal and the traceback can come from standard input")
    heal = _read(options.heal, "the heal", _heal_text.MAX_DIFF_CHARACTERS)
    traceback = None
    if options.traceback is not None:
        data = _read(options.traceback, "the traceback", _tracebacks.MAX_CHARACTERS)
        if len(data) > _tracebacks.MAX_CHARACTERS:
            raise InputError(f"a traceback may have at most {_tracebacks.MAX_CHARACTERS:,} bytes")
        traceback = text.decode(data, errors="replace")
    verdict = _remembered.verdict(
        Request(heal, options.sinks, None, options.at, traceback, options.root, options.then, python=options.python)
    )
    if options.format == "text":
        _render.show(_render.lines(verdict))
    else:
        print(verdict.to_json() if options.format == "json" else _sarif.to_sarif(verdict))
    return _STATUS[verdict.outcome]


def _run(options: argparse.Namespace) -> int:
    from ._runtime import launcher

    is_module = options.module is not None
    words = [*options.module, *options.script] if is_module else options.script[options.script[:1] == ["--"] :]
    try:
        if not words:
            raise InputError("name the program to run: a script, or -m MODULE")
        late = [word for word in words if word[:2] == "--" and word[2:].partition("=")[0] in _healer_options.HEALERS]
        if late and not _healer_options.given(vars(options), "--"):
            raise InputError(f"put {late[0]} before the program: all that follows {words[0]} is the program's own")
        healer = _healer_options.chosen(vars(options), "--")
        launch = launcher.Launch(healer, options.at, options.sinks, options.mode, options.root, dry_run=options.dry_run)
        program = launch.prepare(words, is_module=is_module)
    except InputError as error:
        return _complain(error)
    return launch.run(program)


def _audit(options: argparse.Namespace) -> int:
    from ._audit import command

    return command.run(options)


def _mcp(options: argparse.Namespace) -> int:
    from ._healers import mcp_server

    return mcp_server.serve(options.folder)


def _sinks(options: argparse.Namespace) -> int:
    from . import _environment, _inventory, _listing, _render

    finder = _environment.finder_for(options.root, options.python)
    inventory = _inventory.take(_environment.policy_for(options.sinks, finder), finder)
    if options.format == "json":
        print(_listing.to_json(inventory))
    else:
        _render.show(_listing.lines(inventory, everything=options.all))
    return 0
