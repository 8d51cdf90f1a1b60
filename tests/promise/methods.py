"""Composes programs in which healed state decides which method runs, for each way to define one."""

import itertools
import re
import textwrap
import tomllib
from pathlib import Path

from . import programs

TABLES = tomllib.loads(Path(__file__).with_name("methods.toml").read_text("utf-8"))
TABLES["owners"] = ["()", ""]
_PARTS = ("members", "owners", "choices", "uses", "others", "effects")
_MAIN = f"""own, rest, rows, h = BusyCALL, IdleCALL, [], 0
{programs.FAILS}
CHOICE
delete('s1', (len(rows), len(LOG), own.count, Root.count))
"""


def _program(member, owner, choice, use, other, effect):
    choice = choice if "USE" in choice else f"{choice}\nUSE"
    choice = re.sub(r"(?m)^( *)USE$", lambda found: textwrap.indent(use, found[1]), choice)
    source = f"{TABLES['prelude']}def main():\n{textwrap.indent(_MAIN.replace('CHOICE', choice), '    ')}main()\n"
    for word, text in {"MEMBER": member, "CALL": owner, "OTHER": other, "EFFECT": effect}.items():
        source = source.replace(word, text)
    source = f"import functools, operator\nfrom kit import SETTINGS, delete\n{source}"
    return programs.Program(source, "h = VALUE", "", False, (0, 1), frozenset({"chain/method"}))


def generate(random):
    return _program(*(random.choice(TABLES[part]) for part in _PARTS))


def each_template():
    """Each entry with the plainest of the other lists, on an instance and on a class."""
    plainest = {part: TABLES[part][0] for part in _PARTS}
    rows = (
        tuple((plainest | {"owners": owner, part: entry}).values())
        for owner, part in itertools.product(TABLES["owners"], _PARTS)
        for entry in TABLES[part]
    )
    return [_program(*row) for row in dict.fromkeys(rows)]
