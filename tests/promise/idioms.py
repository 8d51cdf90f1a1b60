"""Composes chains from the idioms of `idioms.toml` and `hooks.toml`."""

import dataclasses
import re
import textwrap
import tomllib
from pathlib import Path

from . import chains, programs

TABLES = tomllib.loads(Path(__file__).with_name("idioms.toml").read_text("utf-8"))
HOOKS = tomllib.loads(Path(__file__).with_name("hooks.toml").read_text("utf-8"))["hook"]
_COUNTING = """TMP = []
class TMP0:
    n = 0
{method}
class TMP1:
    v = n = 0
TMP2, TMP3, TMP4 = TMP0(), TMP0(), TMP1()
{use}
OUT = len(TMP)"""
_ROWS = ("", "[1]", "IN.append(7)", "own")
_NUMBER = ("", chains.NUMBER["new"], chains.NUMBER["change"][0], chains.NUMBER["read"])
_CLEAN, _CHOSEN, _CARRIED = (chains.TABLES[start]["one"][0] for start in ("clean", "chosen", "carried"))
_BRANCH = chains.TABLES["decided"]["branch"][0]
_WRITTEN = re.compile(r"""(?<![\w.'"])7\b""")


def _counting_calls():
    for hook in HOOKS:
        method = textwrap.indent(f"{hook['head']}\n    TMP.append(1)\n    return {hook['gives']}", "    ")
        yield from (_COUNTING.format(method=method, use=use) for use in hook["uses"])


TABLES["computing"]["tested"] += _counting_calls()


def of(table, parts=("tested", "more")):
    return [each for part in parts for each in TABLES[table].get(part, ())]


def program(changing, steps, wrapper="", **options):
    definitions, new, change, read = changing
    made = chains.program({"new": new, "read": read}, [*steps, change], wrapper, int(bool(wrapper)), **options)
    body = f"{definitions}\n" * bool(definitions) + re.sub(r"\A((import|from kit|ERRORS) .*\n)+", "", made.source)
    modules = [name for name in TABLES["modules"].split() if re.search(rf"(?<![\w.]){re.escape(name)}\.", body)]
    head = programs.head(body)
    imports = "".join(f"import {name}\n" for name in modules) + head[head.index("from kit") :]
    return dataclasses.replace(made, source=imports + body)


def with_healed_value(changing):
    return (*changing[:2], _WRITTEN.sub("h", changing[2]), changing[3])


def generate(random):
    start = random.choice(["clean", "chosen", "carried", "written"])
    steps = random.sample(of("passing"), random.choice([1, 1, 2]))
    options = {"in_function": random.random() < 0.7, "constructs": {f"idiom/{start}"}}
    changing = random.choice(of("changing"))
    if start == "carried":
        return program(_NUMBER, [_CARRIED, *steps, random.choice(of("computing"))], **options)
    if start == "written":
        return program(with_healed_value(changing), [_CLEAN, *steps], **options)
    if start == "chosen":
        return program(changing, [random.choice(chains.TABLES["chosen"]["one"]), *steps], **options)
    wrapper = random.choice(random.choice(list(chains.TABLES["decided"].values())))
    hoists = "LAST" not in wrapper and random.random() < 0.5
    return program(changing, [_CLEAN, *steps], wrapper, hoists=hoists, **options)


def each_idiom(parts=("tested", "more")):
    return each_of({table: of(table, parts) for table in ("passing", "computing", "changing")})


def each_of(tables):
    """The shortest programs in which each is skipped, and passes on or changes what healed state chose."""
    for text in tables["passing"]:
        yield program(_NUMBER, [_CARRIED, text])
        yield program(_ROWS, [_CHOSEN, text])
        yield program(_ROWS, [_CLEAN, text], _BRANCH, hoists=True)
    for text in tables["computing"]:
        yield program(_NUMBER, [_CARRIED, text])
    for changing in tables["changing"]:
        yield program(changing, [_CLEAN], _BRANCH)
        yield program(changing, [_CHOSEN])
        if _WRITTEN.search(changing[2]):
            yield program(with_healed_value(changing), [_CLEAN])
