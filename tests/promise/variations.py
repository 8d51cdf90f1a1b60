"""Puts a chain of any family inside other code, and lets its sink see less of the object."""

import dataclasses
import re
import textwrap
import tomllib
from pathlib import Path

from . import chains, programs

TABLES = tomllib.loads(Path(__file__).with_name("variations.toml").read_text("utf-8"))
AROUND = TABLES["around"]
_CHAIN = re.compile(rf"^( *){re.escape(programs.FAILS)}\n(.*?)^\1(?:end = |delete\('s1')", re.MULTILINE | re.DOTALL)
_STARTS = ("clean", "chosen", "carried")
_HEAD = "import contextlib, threading, weakref\nfrom kit import Problem, drive, insist, started\n"
_SINK = re.compile(r"^( *)delete\('s1', (\w+)\)$", re.MULTILINE)


def surrounded(program, around):
    """The same program if it is no chain, or cannot stand there."""
    if program.heal != "h = VALUE" or not (found := _CHAIN.search(program.source)) or not found[2].strip():
        return program
    margin, chain = found.groups()
    outer = f"{'nonlocal' if margin else 'global'} own" if f"\n{margin}own = " in program.source else "pass"
    around = around.replace("TMP", "outer").replace("OUTER", outer)
    lines = textwrap.indent(chains.filled(around, "BODY", "CHAIN"), margin)
    inside = re.sub("( *)CHAIN", lambda at: textwrap.indent(textwrap.dedent(chain).rstrip(), at[1]), lines)
    source = f"{_HEAD}{program.source[: found.start(2)]}{inside}\n{program.source[found.end(2) :]}"
    try:
        compile(source, "main.py", "exec")
    except SyntaxError:
        return program
    return dataclasses.replace(program, source=source)


def varied(random, program, places=tuple(AROUND)):
    place = random.choice(places)
    made = surrounded(program, random.choice(AROUND[place]))
    if made is program:
        return program
    part = random.choice(TABLES["parts"]).replace("IN", r"\2")
    source = _SINK.sub(rf"\1delete('s1', {part})", made.source)
    return dataclasses.replace(made, source=source, constructs=made.constructs | {f"around/{place}"})


def each_template():
    """A choice, a value and a skipped change in each place."""
    rows, (clean, chosen, carried) = chains.OBJECTS["list"], (chains.TABLES[each]["one"] for each in _STARTS)
    picks = (*chosen[:2], next(each for each in chosen if each.startswith("OUT = getattr")))
    plain = [chains.program(rows, [each, rows["change"][0]]) for each in picks]
    plain.append(chains.program(chains.NUMBER, [carried[0], *chains.NUMBER["change"]]))
    plain.append(chains.program(rows, [clean[0], rows["change"][0]], chains.TABLES["decided"]["branch"][0], 1))
    return [surrounded(each, around) for texts in AROUND.values() for around in texts for each in plain]
