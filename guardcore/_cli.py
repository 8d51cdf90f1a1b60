"""The `guardcore` command."""

from __future__ import annotations

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import _render
from .sinks import text
from .sinks.errors import InputError

_STATUS = {"allow": 0, "reject": 1, "unproven": 3}
_BAD_INPUT = 2


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except InputError as error:
        print(f"guardcore: {_render.harmless(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # nobody saw the verdict, so this must not pass for `allow`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BAD_INPUT
    return status


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument(
        "--sinks", metavar="FILE", help="the policy (default: the nearest sinks.toml or pyproject.toml)"
    )
    shared.add_argument("--root", metavar="DIR", action="append", help="a folder of the program's source; repeatable")
    shared.add_argument("--python", metavar="PATH", help="the interpreter of a program in another environment")
    parser = argparse.ArgumentParser(
        prog="guardcore", description="Keeps runtime heals away from protected operations."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    check = commands.add_parser(
        "check",
        parents=[shared],
        help="judge a heal before it runs",
        description="Judge a heal before it runs.",
        epilog="Exit status: 0 allow, 1 reject, 3 unproven, 2 bad input.",
    )
    check.add_argument("heal", metavar="HEAL", help="a file with the heal's statements, or - for standard input")
    check.add_argument("--at", metavar="FILE:LINE", help="the failed statement")
    check.add_argument("--traceback", metavar="FILE", help="the crash's traceback, or - for standard input")
    check.add_argument("--then", choices=["continue", "retry"], default="continue", help="what follows the heal")
    check.add_argument("--format", choices=["text", "json", "sarif"], default="text")
    check.set_defaults(run=_check)

    sinks = commands.add_parser(
        "sinks",
        parents=[shared],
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
    from . import _checking, _heal_text, _sarif, _tracebacks

    if options.heal == options.traceback == "-":
        raise InputError("only one of the heal and the traceback can come from standard input")
    heal = _read(options.heal, "the heal", 4 * _heal_text.MAX_CHARACTERS)
    traceback = None
    if options.traceback is not None:
        data = _read(options.traceback, "the traceback", _tracebacks.MAX_CHARACTERS)
        if len(data) > _tracebacks.MAX_CHARACTERS:
            raise InputError(f"a traceback may have at most {_tracebacks.MAX_CHARACTERS:,} bytes")
        traceback = text.decode(data, errors="replace")
    request = _checking.Request(
        heal,
        options.sinks,
        at=options.at,
        traceback=traceback,
        roots=options.root,
        then=options.then,
        python=options.python,
    )
    verdict = _checking.judge(request)
    if options.format == "text":
        _render.show(_render.lines(verdict))
    else:
        print(verdict.to_json() if options.format == "json" else _sarif.to_sarif(verdict))
    return _STATUS[verdict.outcome]


def _sinks(options: argparse.Namespace) -> int:
    from . import _environment, _inventory, _listing

    finder = _environment.finder_for(options.root, options.python)
    inventory = _inventory.take(_environment.policy_for(options.sinks, finder), finder)
    if options.format == "json":
        print(_listing.to_json(inventory))
    else:
        _render.show(_listing.lines(inventory, everything=options.all))
    return 0
