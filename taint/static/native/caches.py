"""`functools.cache`: a call that may not run, and may give the result of an earlier one.

Filling a cache is no write as long as no later result depends on it.
"""

from __future__ import annotations

from .. import calls, classes, control, reading
from ..args import Args
from ..heap import INNER, SIZE, Module, Obj, Slot, unchanged
from ..run import Run
from ..values import NONE, NOTHING, TRUE, Marker, Value, data, either, guessed, join
from .registry import Models

models = Models()
#: Set if the cache may lose an entry.
_EVICTS = Marker("evicts")


@models.method("_model.cached_call")
def _cached_call(run: Run, cache: Obj, args: Args) -> Value:
    heap, volatile, mark = run.heap, run.volatile, run.heap.now
    key = reading.equated(run, args.rest())
    control.operated_on(run, key)
    # Which entries there are decides whether the body runs.
    filled = guessed(either(heap.get(cache, SIZE).taint, key))
    outer_read, heap.healed_read = heap.healed_read, None
    outer_reads, heap.reads = heap.reads, set()
    with run.under(filled):
        result = calls.call(run, args.get(0), args.rest())
    inputs: set[Obj | Slot] = {each for each in heap.reads if isinstance(each, Slot) and each.owner.born < mark}
    shaped = heap.healed_read is not None or run.volatile != volatile
    heap.healed_read, heap.reads = heap.healed_read or outer_read, heap.reads | outer_reads
    heap.rejoin(mark)

    earlier_inputs, since = run.cache_inputs.setdefault(cache, (set(), heap.now))
    stale = None if unchanged(earlier_inputs, since) else filled
    if not stale and heap.get(cache, _EVICTS).present().atoms and any(map(_is_changeable, result.atoms)):
        stale = filled  # it decides whether the result is a new object
    earlier_inputs |= inputs
    earlier = heap.get(cache, INNER).present()
    heap.put(cache, INNER, Value(result.atoms, guessed(result.taint) if shaped else None))
    if run.logging:
        reading.make_lasting(run, result)
    run.write(cache, SIZE, Value((), key))
    if keeping := heap.get(cache, SIZE).taint:  # it holds the arguments
        run.references += [value.tainted(keeping) for value in args.rest() if run.finalizers]
    return join(result, earlier).tainted(either(stale, key if earlier.atoms else None))


def _is_changeable(atom: object) -> bool:
    return isinstance(atom, Obj) and not isinstance(atom, Module) and not classes.is_scalar(atom)


@models.method("_model.may_evict")
def _may_evict(run: Run, cache: Obj, args: Args) -> Value:
    run.heap.put(cache, _EVICTS, TRUE)
    return NONE


@models.method("_model.cache_state")
def _cache_state(run: Run, cache: Obj, args: Args) -> Value:
    run.write(cache, SIZE, NOTHING)
    return data(guessed(run.heap.get(cache, SIZE).taint))
