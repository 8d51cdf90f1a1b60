"""Composes chains in which healed state decides whether there is an object at all, which is changed if there is."""

import re
import textwrap
import tomllib
from pathlib import Path

from . import chains, idioms

TABLES = tomllib.loads(Path(__file__).with_name("sparse.toml").read_text("utf-8"))
_STARTS, _STEPS, _ENDS, _OPTIONAL = (TABLES[each] for each in ("starts", "steps", "ends", "optional"))
_APPENDS = re.compile(r"\b(each|TMP|IN)\.append\(7\)")
IF_THERE = "if not isinstance(IN, int | str | tuple | None):\n    IN.append(7)"
_ROWS = chains.OBJECTS["list"]
#: In the place of the change: one to the object by its own name, and the sink itself.
_UNRELATED = ("own.append(7)", "delete('s1', 5)")


def _program(subject, texts, definitions="", **options):
    return idioms.program((definitions, subject["new"], texts[-1], subject["read"]), texts[:-1], **options)


def generate(random):
    if is_optional := random.random() < 0.4:
        texts = [random.choice(_OPTIONAL), *random.sample(idioms.of("passing"), random.choice([0, 1, 1])), IF_THERE]
    else:
        texts = [random.choice(_STARTS), *random.sample(_STEPS, random.choice([0, 1, 1, 2])), random.choice(_ENDS)]
    options = {
        "in_function": random.random() < 0.7,
        "constructs": {"chain/optional" if is_optional else "chain/sparse"},
    }
    if not _APPENDS.search(texts[-1]) or random.random() < 0.3:
        return _program(_ROWS, texts, **options)
    if random.random() < 0.3:
        return _program(_ROWS, [*texts[:-1], _APPENDS.sub(random.choice(_UNRELATED), texts[-1])], **options)
    subject = random.choice(list(chains.OBJECTS.values()))
    alter = f"def alter(IN):\n{textwrap.indent(random.choice(subject['change']), '    ')}"
    return _program(subject, [*texts[:-1], _APPENDS.sub(r"alter(\1)", texts[-1])], alter, **options)


def each_template():
    """Steps and ends are tried after a collection, and after a generator."""
    found = [*([start, _ENDS[0]] for start in _STARTS), *([start, IF_THERE] for start in _OPTIONAL)]
    for start in _STARTS[:2]:
        found += [*([start, step, _ENDS[0]] for step in _STEPS), *([start, end] for end in _ENDS[1:])]
    found += [[_STARTS[1], _APPENDS.sub(_UNRELATED[1], end)] for end in _ENDS if _APPENDS.search(end)]
    return [_program(_ROWS, texts) for texts in found]
