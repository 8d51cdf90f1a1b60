"""Composes programs in which healed state decides whether something inside a `try` fails."""

import dataclasses
import itertools
import re
import textwrap
import tomllib
from pathlib import Path

from . import idioms, programs
from .partners import put

TABLES = tomllib.loads(Path(__file__).with_name("failing.toml").read_text("utf-8"))
_PARTS = ("operations", "carriers", "catchers")
_MODULES = """array asyncio bisect collections collections.abc concurrent.futures contextlib decimal functools heapq
    queue sys types""".split()
#: Few idioms take one of these in the place of a number.
_UNFIT = ("None", "[]")
#: An idiom with one of these might then never end.
_ENDLESS = re.compile(r"count\(|cycle\(|repeat\(|while |Thread|Queue|\.wait\(|Future|future|iter\(lambda")


def _program(operation, carrier, catcher):
    (works, fails, text), (before, body) = operation, carrier
    is_async = "await " in body or "async " in body
    lines = f"rows, h = [], 0\n{programs.FAILS}\nv = ({works}, {fails})[h]\n{before}\n{put(catcher, 'BODY', body)}"
    main = f"{'async ' * is_async}def main():\n{textwrap.indent(lines, '    ')}\n"
    source = put(TABLES["prelude"] + main + ("asyncio.run(main())\n" if is_async else "main()\n"), "OPERATION", text)
    imports = "".join(f"import {name}\n" for name in _MODULES if f"{name}." in source)
    source = f"{imports}from kit import SETTINGS, audit, delete\n{source}"
    return programs.Program(source, "h = VALUE", "", False, (0, 1), frozenset({"chain/failing"}), is_tried=True)


def generate(random):
    return _program(*(random.choice(TABLES[part]) for part in _PARTS))


def each_template():
    """Each entry with the plainest of the other lists, and each operation in a callee, with a sink in the handler."""
    plainest = {part: TABLES[part][0] for part in _PARTS}
    rows = [(plainest | {part: entry}).values() for part in _PARTS for entry in TABLES[part]]
    rows += [(each, TABLES["carriers"][1], TABLES["catchers"][3]) for each in TABLES["operations"][1:]]
    return list(itertools.starmap(_program, rows))


def each_idiom():
    """Each idiom that takes a number, given something else."""
    rows = [("", "1", "1", text) for text in (*idioms.of("computing"), *idioms.of("passing"))]
    for changing in idioms.of("changing"):
        definitions, new, change, _ = idioms.with_healed_value(changing)
        if change != changing[2]:
            rows.append((definitions, new, "7", re.sub(r"\bh\b", "IN", change.replace("IN", "own"))))
    return [tried(*row, unfit) for unfit in _UNFIT for row in rows if not _ENDLESS.search("".join(row))]


def tried(definitions, new, works, text, fails):
    statement = f"try:\n{textwrap.indent(text, '    ')}\nexcept Exception:\n    has_failed = 1"
    steps = [f"has_failed = 0\nOUT = ({works}, {fails})[h]", statement]
    return dataclasses.replace(idioms.program((definitions, new, "pass", "has_failed"), steps), is_tried=True)
