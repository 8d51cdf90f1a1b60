"""Composes programs in which skipped code would have run later, when what it reads has changed."""

import itertools
import textwrap
import tomllib
from pathlib import Path

from . import programs

TABLES = tomllib.loads(Path(__file__).with_name("later.toml").read_text("utf-8"))


def _program(way, state):
    body = way.replace("DO", state["do"]).replace("CHANGE", state["change"])
    body = f"own, rest, h, late = [], [], 0, 0\n{state['start']}\n{programs.FAILS}\n{body}\ndelete('s1', own)\n"
    source = f"{TABLES['prelude']}def main():\n{textwrap.indent(body, '    ')}main()\n"
    return programs.Program(source, "h = VALUE", "", False, (0, 1), frozenset({"chain/later"}))


def each_template():
    return [_program(*pair) for pair in itertools.product(TABLES["ways"].values(), TABLES["changes"].values())]
