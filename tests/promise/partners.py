"""Composes programs in which healed state decides whether a method that is not named gets hold of the other operand."""

import itertools
import re
import textwrap
import tomllib
from pathlib import Path

from . import programs

TABLES = tomllib.loads(Path(__file__).with_name("partners.toml").read_text("utf-8"))
_USES = [(each["head"], use) for each in TABLES["method"] for use in each["uses"]]
_MAIN = f"""own, rest, got, h = Busy(), Idle(), [], 0
rows = Rows()
{programs.FAILS}
CHOICE
AFTER
delete('s1', len(rows))
"""
_MODULES = "bisect collections contextlib copy functools heapq itertools math operator".split()


def put(source, word, text):
    return re.sub(rf"(?m)^( *){word}$", lambda found: textwrap.indent(text, found[1]), source)


def _program(use, choice, effect, wrapper):
    (head, use), (body, after) = use, effect
    main = put(put(_MAIN, "CHOICE", choice if "USE" in choice else f"{choice}\nUSE"), "USE", TABLES["attempt"])
    source = f"{TABLES['prelude']}def main():\n{textwrap.indent(main, '    ')}main()\n"
    methods = {name: f"{head}\n{textwrap.indent(text, '    ')}" for name, text in (("IDLE", "pass"), ("BUSY", body))}
    methods["BUSY"] += f"\nNAME = {wrapper}" * (wrapper != "NAME" and "@" not in head)
    for word, text in {"TRIED": use, "AFTER": after, **methods}.items():
        source = put(source, word, text)
    source = source.replace("NAME", re.findall(r"def (\w+)", head)[-1])
    imports = "".join(f"import {name}\n" for name in _MODULES if f"{name}." in source)
    source = f"{imports}from kit import SETTINGS, delete\n{source}"
    return programs.Program(source, "h = VALUE", "", False, (0, 1), frozenset({"chain/partner"}))


def generate(random):
    wrappers = TABLES["wrappers"][: random.choice((1, None))]
    return _program(*map(random.choice, (_USES, TABLES["choices"], TABLES["effects"], wrappers)))


def each_template():
    """Each use with the plainest choice and effect, the plainest use with all of them, and each method wrapped once."""
    choices, effects, (plain, *wrappers) = TABLES["choices"], TABLES["effects"], TABLES["wrappers"]
    rows = [*itertools.product(_USES, choices[:1], effects[:1]), *itertools.product(_USES[:1], choices, effects)]
    firsts = [(each["head"], each["uses"][0]) for each in TABLES["method"]]
    rows = [(*row, plain) for row in rows]
    rows += [(use, choices[0], effects[0], wrapper) for use, wrapper in zip(firsts, itertools.cycle(wrappers[::-1]))]
    return [_program(*row) for row in rows]
