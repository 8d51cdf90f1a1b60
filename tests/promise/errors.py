"""Composes programs in which healed state decides which error a handler gets, and so which objects it can reach."""

import itertools
import textwrap
import tomllib
from pathlib import Path

from . import programs
from .partners import put

TABLES = tomllib.loads(Path(__file__).with_name("errors.toml").read_text("utf-8"))
_PARTS = ("errors", "bodies", "handlers")
_MAIN = f"""rows, h = [], 0
{programs.FAILS}
try:
    HANDLER
except Exception:
    pass
for each in KEPT:
    change(getattr(each, 'rows', None))
delete('s1', len(rows))
"""
_MODULES = ("asyncio", "concurrent.futures", "contextlib", "sys")


def _program(error, body, handler):
    source = f"{TABLES['prelude']}def main():\n{textwrap.indent(_MAIN, '    ')}main()\n"
    for word, text in {"HANDLER": handler, "BODY": body, "HANDLE": error[1]}.items():
        source = put(source, word, text)
    imports = "".join(f"import {name}\n" for name in _MODULES if f"{name}." in source)
    source = f"{imports}from kit import SETTINGS, delete\n{source.replace('ERROR', error[0])}"
    return programs.Program(source, "h = VALUE", "", False, (0, 1), frozenset({"chain/error"}))


def generate(random):
    return _program(*(random.choice(TABLES[part]) for part in _PARTS))


def each_template():
    """Each entry with the plainest of the other lists."""
    plainest = {part: TABLES[part][0] for part in _PARTS}
    rows = ((plainest | {part: entry}).values() for part in _PARTS for entry in TABLES[part])
    return list(itertools.starmap(_program, rows))
