"""Puts a chain of any family inside other code, and lets its sink see less of the object."""

import dataclasses
import re
import textwrap
import tomllib
import warnings
from pathlib import Path

from . import chains, programs

TABLES = tomllib.loads(Path(__file__).with_name("variations.toml").read_text("utf-8"))
AROUND = TABLES["around"]
_AFTER_THE_SITE = rf"(?P=margin){re.escape(programs.FAILS)}\n(?P<chain>(?s:.*?))^"
_CHAIN = re.compile(rf"^(?=(?P<margin> *)){_AFTER_THE_SITE}(?=(?P=margin)(?:end = |delete\('s1'))", re.MULTILINE)
_WHOLE_CHAIN = re.compile(
    rf"^(?P<setup>(?P<margin> *)own = .*\n *rest = .*\n) *h = 0\n{_AFTER_THE_SITE}(?P=margin)end = (?P<read>.*)\n",
    re.MULTILINE,
)
_STARTS = ("clean", "chosen", "carried")
_HEAD = "import contextlib, threading, weakref\nfrom kit import Problem, drive, insist, started\n"
_SINK = re.compile(r"^( *)delete\('s1', (\w+)\)$", re.MULTILINE)


def _filled(template, **parts):
    """Line by line, so that a word in a part is left alone."""
    lines = (re.fullmatch(r"( *)(.*)", each).groups() for each in template.split("\n"))
    return "\n".join(textwrap.indent(parts.get(text, text), margin) for margin, text in lines)


def surrounded(program, around):
    """The same program if it is no chain, or cannot stand there."""
    source, is_repeated = program.source, "SETUP" in around
    found = (_WHOLE_CHAIN if is_repeated else _CHAIN).search(source)
    if program.heal != "h = VALUE" or not found or not found["chain"].strip():
        return program
    margin, parts = found["margin"], {"BODY": textwrap.dedent(found["chain"]).rstrip()}
    parts["OUTER"] = f"{'nonlocal' if margin else 'global'} own" if f"\n{margin}own = " in source else "pass"
    around = around.replace("TMP", "outer")
    if is_repeated:
        parts["SETUP"], around = textwrap.dedent(found["setup"]).rstrip(), around.replace("READ", found["read"])
    lines = textwrap.indent(_filled(around, **parts), margin)
    source = f"{_HEAD}{source[: found.start('chain')]}{lines}\n{source[found.end() :]}"
    try:
        with warnings.catch_warnings(action="ignore"):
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
