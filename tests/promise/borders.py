"""Each idiom where influence begins and where it ends: in the heal, the failed statement, a sink or a sanitizer."""

import ast
import dataclasses
import re
import textwrap
import tomllib
from pathlib import Path

from . import chains, halves, idioms, programs

_CLEAN, _CHOSEN, _CARRIED = (chains.TABLES[start]["one"][0] for start in ("clean", "chosen", "carried"))
_BRANCH = chains.TABLES["decided"]["branch"][0]
_TABLES = tomllib.loads(Path(__file__).with_name("sites.toml").read_text("utf-8"))
_SITES = [*(("", each) for each in _TABLES["statements"]), *_TABLES["jumps"]]
_END = re.compile(r"( *)end = (.*)\n *delete\('s1', end\)")
#: What takes the place of a chain's end. Only the last is handed anything that leads to healed state.
_READERS = {
    "audit_by('s1', look)": False,
    "delete('s1', confine_by(look))": False,
    "run_by('s1', look)": True,
}


def _with_sinks(program, source):
    names = ", ".join(name for name in ("audit_by", "confine_by", "run_by") if name in source)
    return dataclasses.replace(program, source=source.replace("from kit import ", f"from kit import {names}, ", 1))


def _read_inside(make, rest=""):
    """The chain's end, and the rest of an idiom, run inside a sink or a sanitizer."""
    for reader, in_function in _READERS.items():
        program = make(in_function)
        indent, read = (found := _END.search(program.source)).groups()
        shared = sorted({*re.findall(r"\b(?:v1|t1_\w*)", program.source)} & programs.words(rest))
        lines = [f"{'nonlocal' if in_function else 'global'} {', '.join(shared)}"] * bool(shared)
        look = textwrap.indent("\n".join([*lines, rest, f"return {read}"]), "    ")
        ending = textwrap.indent(f"def look():\n{look}\n{reader}", indent)
        yield _with_sinks(program, program.source.replace(found[0], ending))


def _as_step(nodes):
    return re.sub("IN|OUT|TMP", lambda found: {"IN": "v1", "OUT": "v2", "TMP": "t1_"}[found[0]], ast.unparse(nodes))


def _read():
    for changing in idioms.of("changing"):
        healed = idioms.with_healed_value(changing)
        steps = (changing, [_CLEAN], _BRANCH) if healed == tuple(changing) else (healed, [_CLEAN])
        yield from _read_inside(lambda inside, steps=steps: idioms.program(*steps, in_function=inside))
    for text in (*idioms.of("passing"), *idioms.of("computing")):
        for before, after in [*halves.cuts(text)][-1:]:
            steps = (("", "0", "pass", "v2"), [_CARRIED, ast.unparse(before)])
            yield from _read_inside(
                lambda inside, steps=steps: idioms.program(*steps, in_function=inside), _as_step(after)
            )


def _at_the_site():
    for definitions, new, change, read in idioms.of("changing"):
        healed = idioms.with_healed_value((definitions, new, change, read))[2].replace("IN", "own")
        if re.search(r"\bh\b", healed):
            failing = re.sub(r"\bh\b", "FAILS", healed, count=1)
        elif isinstance((body := ast.parse(healed).body)[-1], ast.Expr):
            failing = f"{ast.unparse(body[:-1])}\nFAILS, {ast.unparse(body[-1])}"
        else:
            failing = None
        if failing:
            program = idioms.program((definitions, new, f"h = 7\n{failing}", read), [_CLEAN])
            source = program.source.replace(programs.FAILS, "pass").replace("FAILS", programs.FAILS)
            yield dataclasses.replace(program, source=source, heal="u = VALUE", values=(7, 8))
        program = idioms.program((definitions, new, "pass", read), [_CLEAN])
        yield dataclasses.replace(program, heal=re.sub(r"\bh\b", "VALUE", healed), values=(7, 8))


def _with_site(text, jump, sink=""):
    body = textwrap.indent(text.replace("FAILS", programs.FAILS), "    ")
    source = f"N = 0\ndef work(own, rest, yes, no):\n{body}\nown, rest = [], []\nresult = work(own, rest, 1, 0)\n{sink}"
    return programs.Program(programs.head(source) + source, "u = VALUE", jump, False, (7, 8))


def each_site():
    """Each form of statement as the one that fails, and each jump. The heal writes nothing that matters."""
    return [_with_site(text, jump, "delete('s1', [result, own, rest])\n") for jump, text in _SITES]


def _sinks_at_the_site():
    rows = [
        (jump, text) for jump, text in _SITES if "own.append(" in text and "while" not in text and "(own)" not in text
    ]
    for sink in ("audit", "delete"):
        yield from (_with_site(text.replace("own.append(", f"{sink}('s1', "), jump) for jump, text in rows)


def each_border():
    return [*_read(), *_at_the_site(), *each_site(), *_sinks_at_the_site()]
