"""Finds where a number that goes into a call of the library shows again: in the result's text, size or attributes.

A class is also tried through a subclass that adds nothing.
"""

import itertools
import random
import zlib

from . import discovery, ducks

_CARRIERS = ("IN", "IN + 1", "'pq'[IN]", "b'pq'[IN:]", "[7] * IN", "p=IN")
_ALWAYS = ("{}", "str({})", "[len({})]", "bool({})", "list(itertools.islice({}, 9))")
_ATTRIBUTES_FOR_EACH = 3
_HEIR = "class TMP({}):\n    pass"
_OUT = "OUT = zlib.crc32(ascii({}).encode())"


def _depends(trying, expression):
    texts = [trying.run(f"ascii({expression})", IN=each) for each in (0, 1, 0, 1)]
    is_plain = all(each is not discovery.FAILED and " at 0x" not in each for each in texts)
    return is_plain and texts[0] != texts[1] and texts[:2] == texts[2:]


def _ways(trying, call):
    result = trying.run(call, IN=1)
    is_object = result is not discovery.FAILED and type(result).__module__ != "builtins"
    names = [each for each in dir(result) if is_object and not each.startswith("_")]
    random.Random(zlib.crc32(call.encode())).shuffle(names)
    ways = [*(each.format(call) for each in _ALWAYS), f"{call} == {call.replace('IN', '0')}"]
    yield from (each for each in ways[: None if is_object else 1] if _depends(trying, each))
    reads = (f"{call}.{name}{how}" for name in names for how in ("", "()"))
    yield from itertools.islice((each for each in reads if _depends(trying, each)), _ATTRIBUTES_FOR_EACH)


def _idioms(trying, name):
    for carrier in _CARRIERS if not ducks.LEFT_OUT.match(name) else ():
        calls = (f"{name}({each})" for each in itertools.islice(discovery.argument_lists(carrier), 15))
        ways = next(filter(None, (list(_ways(trying, each)) for each in calls)), [])
        yield from (("computing", _OUT.format(each)) for each in ways)
        if trying.run(heir := _HEIR.format(name), "0") is not discovery.FAILED:
            inherited = (each.replace(f"{name}(", "TMP(") for each in ways if each.endswith(")"))
            yield from (
                ("computing", f"{heir}\n{_OUT.format(each)}") for each in itertools.islice(inherited, 1, None, 2)
            )


def discover(modules=ducks.MODULES):
    return discovery.discover(modules, _idioms)
