"""Composes programs in which healed state decides whether an attribute's getter runs, for each way to read one."""

import itertools
import re
import textwrap
import tomllib
from pathlib import Path

from . import programs

TABLES = tomllib.loads(Path(__file__).with_name("getters.toml").read_text("utf-8"))
PARTS = ("kinds", "routes", "choices")
_MODULES = ("functools", "inspect", "operator", "string", "sys", "types", "typing", "weakref")
_MAIN = f"thing, name, h = OWNER, 'path', 0\n{programs.FAILS}\nCHOICE\ndelete('s1', len(ROWS))\n"


def _program(kind, route, choice):
    choice = re.sub(r"(?m)^( *)ROUTE$", lambda found: textwrap.indent(route, found[1]), choice)
    main = textwrap.indent(_MAIN.replace("CHOICE", choice).replace("OWNER", kind[1]), "    ")
    source = f"{TABLES['prelude'].replace('KIND', kind[0])}def main():\n{main}main()\n"
    imports = "".join(f"import {each}\n" for each in _MODULES if f"{each}." in source)
    source = f"{imports}from kit import SETTINGS, delete\n{source}"
    return programs.Program(source, "h = VALUE", "", False, (0, 1), frozenset({"chain/getter"}))


def _fits(kind, route, choice):
    return "path" not in route or not choice.startswith("name")


def each_combination():
    rows = itertools.product(*map(TABLES.get, PARTS))
    return [_program(*row) for row in rows if _fits(*row)]


def each_template():
    """Each kind with each choice on the plainest route, and each route on a property and on a class's descriptor."""
    kinds, routes, choices = TABLES["kinds"], TABLES["routes"], TABLES["choices"][:3]
    rows = (
        *itertools.product(kinds, routes[:1], choices),
        *itertools.product([kinds[0], kinds[7]], routes[1:], choices),
    )
    return [_program(*row) for row in rows if _fits(*row)]
