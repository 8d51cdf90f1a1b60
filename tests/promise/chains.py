"""Composes programs in which an object passes through several steps of `chains.toml`, and is then changed."""

import re
import textwrap
import tomllib
from pathlib import Path

from . import programs

TABLES = tomllib.loads(Path(__file__).with_name("chains.toml").read_text("utf-8"))


def _pick(random, table):
    """A template and its key. Each template is as likely as any other."""
    return random.choice([(key, text) for key, texts in table.items() for text in texts])


def _steps(random, start, change):
    form, text = _pick(random, TABLES[start])
    texts, least = [text], random.choice([0, 1, 1, 2, 2, 3])
    while len(texts) <= least or form != "one":
        onward = TABLES["step"][form]
        form, text = _pick(random, onward if len(texts) < least else {"one": onward["one"]})
        texts.append(text)
    names = ("IN", "OUT", "TMP")
    return [
        re.sub("|".join(names), lambda found, at=at: (f"v{at}", f"v{at + 1}", f"t{at}_")[names.index(found[0])], text)
        for at, text in enumerate([*texts, change])
    ]


def _filled(text, hole, lines):
    return re.sub(f"( *){hole}", lambda found: textwrap.indent(lines, found[1]), text)


def generate(random):
    kind, subject = random.choice(list(TABLES["object"].items()))
    start = random.choice(["clean", "chosen", "chosen", "carried"])
    if start == "carried":
        kind, subject = "number", {"new": "5", "change": ["own = IN"], "read": "own"}
    steps = _steps(random, start, random.choice(subject["change"]))
    constructs = {f"chain/{kind}", f"chain/{start}"}
    if start == "clean" or (start == "chosen" and random.random() < 0.15):
        how, wrapper = _pick(random, TABLES["decided"])
        cut = random.randrange(1, len(steps))
        wrapper = wrapper.replace("TMP", "task").replace("LAST", f"v{cut}")
        steps[cut:] = [_filled(wrapper, "BODY", "\n".join(steps[cut:]))]
        constructs.add(f"chain/{how}")
    made = [f"{name} = {subject['new']}" for name in ("own", "rest")]
    body = "\n".join([*made, *["SITE"] * (start != "carried"), *steps, f"end = {subject['read']}", "delete('s1', end)"])
    body = _filled(body, "SITE", f"h = 0\n{programs.FAILS}")
    if random.random() < 0.7:
        body = f"def main():\n{textwrap.indent(body, '    ')}\nmain()"
    return programs.Program(f"{programs.head(body)}{body}\n", "h = VALUE", "", False, (0, 1), frozenset(constructs))
