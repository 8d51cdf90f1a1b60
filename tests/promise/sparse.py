"""Composes chains in which healed state decides whether an iterable holds an object, and each element is changed."""

import tomllib
from pathlib import Path

from . import chains

TABLES = tomllib.loads(Path(__file__).with_name("sparse.toml").read_text("utf-8"))
_STARTS, _STEPS, _ENDS = TABLES["starts"], TABLES["steps"], TABLES["ends"]


def generate(random):
    texts = [random.choice(_STARTS), *random.sample(_STEPS, random.choice([0, 1, 1, 2])), random.choice(_ENDS)]
    in_function = random.random() < 0.7
    return chains.program(chains.OBJECTS["list"], texts, in_function=in_function, constructs={"chain/sparse"})


def each_template():
    """Steps and ends are tried after a collection, and after a generator."""
    found = [[start, _ENDS[0]] for start in _STARTS]
    for start in _STARTS[:2]:
        found += [*([start, step, _ENDS[0]] for step in _STEPS), *([start, end] for end in _ENDS[1:])]
    return [chains.program(chains.OBJECTS["list"], texts) for texts in found]
