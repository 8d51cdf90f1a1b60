"""Composes programs in which an object passes through several steps of `chains.toml`, and is then changed."""

import ast
import re
import textwrap
import tomllib
from pathlib import Path

from . import programs

TABLES = tomllib.loads(Path(__file__).with_name("chains.toml").read_text("utf-8"))
OBJECTS, STEPS = TABLES["object"], TABLES["step"]
NUMBER = {"new": "5", "change": ["own = IN"], "read": "own"}
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef, ast.ImportFrom)
_NAMES = ("IN", "OUT", "TMP")


def _templates(table):
    return [(key, text) for key, texts in table.items() for text in texts]


def filled(text, hole, lines):
    return re.sub(f"( *){hole}", lambda found: textwrap.indent(lines, found[1]), text)


def _split(text):
    """The definitions at its start, and the rest."""
    body = ast.parse(text).body
    count = next(at for at, node in enumerate(body) if not isinstance(node, _DEFINITIONS))
    return [*map(ast.unparse, body[:count])], "\n".join(map(ast.unparse, body[count:]))


def program(subject, texts, wrapper="", cut=0, *, in_function=True, hoists=False, constructs=()):
    """The steps from `cut` on are put into the wrapper. With `hoists`, the definitions that they begin with are not."""
    steps = [
        re.sub("|".join(_NAMES), lambda found, at=at: (f"v{at}", f"v{at + 1}", f"t{at}_")[_NAMES.index(found[0])], text)
        for at, text in enumerate(texts)
    ]
    if wrapper:
        before, inside = _split("\n".join(steps[cut:])) if hoists else ([], "\n".join(steps[cut:]))
        steps[cut:] = [*before, filled(wrapper.replace("TMP", "task").replace("LAST", f"v{cut}"), "BODY", inside)]
    start = [f"{name} = {subject['new']}" for name in ("own", "rest")] + ["SITE"] * ("SITE" not in texts[0])
    body = "\n".join([*start, *steps, f"end = {subject['read']}", "delete('s1', end)"])
    body = filled(body, "SITE", f"h = 0\n{programs.FAILS}")
    if in_function:
        body = f"def main():\n{textwrap.indent(body, '    ')}\nmain()"
    return programs.Program(f"{programs.head(body)}{body}\n", "h = VALUE", "", False, (0, 1), frozenset(constructs))


def generate(random):
    start = random.choice(["clean", "chosen", "chosen", "carried"])
    kind, subject = ("number", NUMBER) if start == "carried" else random.choice(list(OBJECTS.items()))
    form, text = random.choice(_templates(TABLES[start]))
    texts, least = [text], random.choice([0, 1, 1, 2, 2, 3])
    while len(texts) <= least or form != "one":
        form, text = random.choice(_templates(STEPS[form] if len(texts) < least else {"one": STEPS[form]["one"]}))
        texts.append(text)
    texts.append(random.choice(subject["change"]))
    is_decided = start == "clean" or (start == "chosen" and random.random() < 0.15)
    how, wrapper = random.choice(_templates(TABLES["decided"])) if is_decided else (start, "")
    constructs = {f"chain/{each}" for each in (kind, start, how)}
    cut = random.randrange(1, len(texts))
    return program(subject, texts, wrapper, cut, in_function=random.random() < 0.7, constructs=constructs)


def each_template():
    """The shortest programs in which each template is skipped, and passes on a healed choice or value."""
    rows, branch = OBJECTS["list"], TABLES["decided"]["branch"][0]
    clean, chosen, carried = (TABLES[start]["one"][0] for start in ("clean", "chosen", "carried"))

    def ending(form, subject=rows):
        return [*STEPS[form]["one"][:1] * (form != "one"), subject["change"][0]]

    for form, table in STEPS.items():
        into = STEPS["one"][form][:1] * (form != "one")
        for after, text in _templates(table):
            yield program(rows, [clean, *into, text, *ending(after)], branch, 1 + len(into))
            yield program(rows, [TABLES["chosen"][form][0], text, *ending(after)])
            yield program(NUMBER, [carried, *into, text, *ending(after, NUMBER)])
    for subject in OBJECTS.values():
        for change in subject["change"]:
            yield program(subject, [clean, change], branch, 1)
            yield program(subject, [chosen, change])
    for start, subject in (("chosen", rows), ("carried", NUMBER)):
        for form, text in _templates(TABLES[start]):
            yield program(subject, [text, *ending(form, subject)])
