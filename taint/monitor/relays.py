"""Native callbacks that call or advance what they are given, as in `map(next, streams)`. No instruction shows that."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from . import ghost, ghost_library, hooks, iterators, pools, samples
from .callees import Call
from .labels import Label
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_MODULES = ("functools.", "itertools.", "heapq.", "bisect.", "operator.methodcaller")
_VERBS = frozenset(
    """list tuple set frozenset dict deque bytes bytearray sorted next any all sum min max map filter iter zip enumerate
    call contains countOf indexOf iadd iconcat ior extend extendleft update join sort sub subn writelines fromkeys union
    intersection difference issubset issuperset isdisjoint fsum prod send throw __next__ __iadd__ __init__""".split()
)
#: They give no operand to a callable that they are handed. `asyncio.run` hands its own methods to each of them.
_NOT_CALLING = ("builtins.int", "signal.signal", "sys.set_asyncgen_hooks")


def is_one(made: Call) -> bool:
    return made.name.startswith(_MODULES) or made.name.rpartition(".")[2] in _VERBS


def follow(monitor: Monitor, shadow: Shadow, pending: Pending, deciding: Label) -> None:
    """Healed state decides what they get, or how often."""
    if pending.native in _NOT_CALLING or not hooks.is_followed(shadow):
        return
    if not (pool := pools.for_callbacks(monitor.marks, pending)):
        return
    own = {*map(id, pending.relays), *(id(each) for source in pending.sources for each in source.iterators)}
    found = (each for each in samples.where(pool, _may_act) if id(each) not in own)
    if acting := [each for each in found if iterators.may_advance(each) or ghost_library.is_callback(each)]:
        pending.relays, pending.control = [], pending.control or deciding.among(None)
        advanced = [*filter(iterators.may_advance, acting), pools.as_list(monitor.marks, pool)]
        functions = [each for each in acting if not iterators.may_advance(each)]
        pools.could_be_given(monitor.marks, pending, ghost.go_on(monitor, shadow, deciding, advanced, functions))


def _may_act(thing: Any) -> bool:
    """It goes by the class, so it cannot tell one class from another."""
    return iterators.may_advance(thing) or ghost_library.is_function(thing) or peek.is_a(thing, type)
