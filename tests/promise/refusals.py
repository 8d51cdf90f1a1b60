"""Finds the arguments that the library refuses: a call works with one value in some place, and fails with another."""

import itertools
import textwrap

from . import discovery, ducks, failing

MODULES = (*ducks.MODULES, "asyncio", "abc")
_VALUES = ("7", "'p'", "[7]", "{'p': 7}", "b'p'", "None", "zero", "int", "KeyError()", "iter('')", "(n for n in '')")
_CARRIERS = ("IN", "[IN]", "{'p': IN}", "[('p', IN)]", "Box(IN)", "lambda *_: IN")
_RECEIVERS = ("[1]", "{1: 1}", "{1}", "bytearray(b'p')", "KeyError()", "(n for n in 'p')")
_SPECIAL = ("__setitem__", "__contains__", "__call__", "__iadd__", "__ior__")


def _works(trying, call, value):
    """`FAILED` if it does not end, or reaches beyond the process: the program would really do that."""
    discovery.REFUSED.clear()
    tried = f"try:\n{textwrap.indent(call, '    ')}\nexcept Exception:\n    OUT = False"
    found = trying.run(f"IN, OUT = {value}, True", tried, "OUT")
    return discovery.FAILED if discovery.REFUSED else found


def _first_refusal(trying, calls):
    for call in calls:
        outcomes = {_works(trying, call, each): each for each in reversed(_VALUES)}
        if all(each in outcomes and _works(trying, call, outcomes[each]) is each for each in (True, False)):
            return outcomes[True], call, outcomes[False]
    return None


def _refusals_of(trying, function):
    """One for each position and way of carrying."""
    is_lazy = trying.run(f"hasattr({function}, '__next__')") is True
    for carrier in _CARRIERS:
        lists = itertools.islice(discovery.argument_lists("@"), 15)
        for _, group in itertools.groupby(sorted(lists, key=_position), _position):
            calls = [f"{function}({each.replace('@', carrier)})" for each in group]
            used = (f"next({call}, None)" for call in calls)  # a lazy result fails only then
            if found := _first_refusal(trying, itertools.chain(calls, used if is_lazy else ())):
                yield "computing", found


def _position(arguments):
    return arguments.startswith("@")


def _methods(trying, new):
    names = (each for each in dir(trying.run(new)) if each[0] != "_" or each in _SPECIAL)
    return [f"({new}).{each}" for each in names if callable(trying.run(f"({new}).{each}"))]


def _refusals(trying, name):
    if ducks.LEFT_OUT.match(name):
        return
    name = name.removeprefix("builtins.")
    yield from _refusals_of(trying, name)
    if name == "object":
        receivers = _RECEIVERS
    else:
        made = (f"{name}({each})" for each in itertools.islice(discovery.argument_lists(), 8))
        is_own = "." in name and isinstance(trying.run(name), type) and not issubclass(trying.run(name), BaseException)
        receivers = itertools.islice((each for each in made if trying.run(each) is not discovery.FAILED), is_own)
    for method in (each for new in receivers for each in _methods(trying, new)):
        yield from _refusals_of(trying, method)


def each_refusal(modules=MODULES):
    found = discovery.discover(modules, _refusals)["computing"]
    return [failing.tried("", "1", works, call, fails) for works, call, fails in found]
