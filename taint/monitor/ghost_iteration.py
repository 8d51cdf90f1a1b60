"""Iteration in the ghost walk: generators, native iterators, and the special methods behind them."""

from __future__ import annotations

import types
from typing import Any

from ..bytecode import listing, memory, peek, regions
from ..bytecode.listing import Op
from . import (
    atoms,
    callees,
    ghost_calls,
    ghost_library,
    ghost_objects,
    ghost_overrides,
    ghost_steps,
    iterators,
    marks,
)
from .atoms import DATA, UNKNOWN, Args, Fresh, Value, is_live, union
from .ghost_heap import World
from .members import class_of

_CALLING = ("itertools.", "builtins.filter", "builtins.callable_iterator")
_ITERATING = frozenset(("__iter__", "__next__"))
#: To iterate over one runs nothing that it holds.
_RUNNING_NOTHING = (*marks.COLLECTIONS, str, bytes, int, float, property, types.FunctionType, types.CellType)


def iterate(world: World, iterable: Value, op: Op) -> Value:
    method = {"GET_AWAITABLE": "__await__", "GET_AITER": "__aiter__"}.get(op.name, "__iter__")
    return union(ghost_objects.special(world, atom, method, op) or (atom,) for atom in iterable)


def advance(world: World, iterator: Value, op: Op) -> Value:
    """All that it may give."""
    found = [world.elements(world.place_of(iterator))]
    world.spend(len(iterator))
    for atom in iterator:
        world.consume(atom)
        found.append(ghost_overrides.ask_natively(world, _ITERATING, (atom,), op))
        found += [_by_special_methods(world, atom, op), world.make_again(atom) if type(atom) is Fresh else ()]
        if is_live(atom) and peek.native_base(type(atom)) is not object and not peek.is_a(atom, _RUNNING_NOTHING):
            found.append(_through_native(world, atom, found[0], op))
    held = union(found)
    return union([held, _wrapped(world, iterator, held, op)])


def _through_native(world: World, iterator: Any, elements: Value, op: Op) -> Value:
    """What it gives by running the generators, objects and functions behind it."""
    parts = list(marks.reachable([iterator], deep=False))
    world.spend(len(parts) // 2)
    world.throw(tuple(each for each in parts if peek.is_a(each, BaseException)))  # a future's
    found = [elements, *(_resume(world, each, op) for each in parts if peek.is_a(each, peek.SUSPENDED))]
    found += [_by_special_methods(world, each, op) for each in iterators.sources_of(parts)]
    is_lazy = callees.class_name(type(iterator)).startswith(_CALLING) or type(iterator) is map
    if not any(map(iterators.does_more_than_pass_on, parts)):
        functions = tuple(each for each in parts if peek.is_exactly(each, (types.FunctionType, types.MethodType)))
        return union([*found, ghost_library.calling_back(world, functions, union(found), op, are_bound=is_lazy)])
    if (key := (id(iterator), "advance")) in world.under_way:
        return union(found)
    world.under_way.add(key)
    functions = tuple(each for each in parts if callable(each) and not iterators.is_own_class(each, parts))
    given = world.share((op, "given", id(iterator)), union(found))  # a result may go into the next call
    given = union([given, world.elements(given)])
    results = union([given, ghost_library.calling_back(world, functions, given, op, are_bound=is_lazy)])
    world.share((op, "given", id(iterator)), results)
    results = union([results, advance(world, results, op)])
    world.under_way.remove(key)
    return results


def _by_special_methods(world: World, atom: Any, op: Op) -> Value:
    """Its elements, and also its values if it is a mapping, since that is all one here."""
    cls = class_of(atom)
    if cls is None or peek.is_native_class(cls) or (key := (id(atom), "advance")) in world.under_way:
        return ()
    world.under_way.add(key)
    found = ghost_objects.special(world, atom, "__next__", op)
    if found and op.kind == "send":  # `yield from` gives what its `StopIteration` holds
        found = union([found, world.elements(tuple(each for each in world.thrown if type(each) is Fresh))])
    if found is None and (made := ghost_objects.special(world, atom, "__iter__", op)):
        found = advance(world, made, op)
    is_indexed = peek.class_attribute(cls, "__iter__") is peek.ABSENT and found is None
    if (keys := peek.class_attribute(cls, "keys")) is not peek.ABSENT and world.monitor.protected.heirs().is_code(keys):
        listed = ghost_calls.call(world, ghost_objects.attribute(world, (atom,), "keys", op), Args([], {}), op)
        found = union([found or (), advance(world, listed, op)])
    if is_indexed or keys is not peek.ABSENT:
        found = union([found or (), ghost_objects.special(world, atom, "__getitem__", op, UNKNOWN) or ()])
    world.under_way.remove(key)
    return found or ()


def _wrapped(world: World, iterator: Value, held: Value, op: Op) -> Value:
    """The tuples that native iterators make of what they read."""
    parts = [each for atom in iterator if is_live(atom) for each in iterators.wrappers(atom)]
    if not parts:
        return ()
    if len(parts) > 1 or not iterators.makes_pairs(parts[0]):
        return world.nested((op, "tuple"), held)
    pair = world.fresh((op, "pair of a live iterator"))
    pair.is_tuple = True
    mappings = (
        [each for each in marks.reachable(iterator, deep=False) if peek.is_a(each, dict)]
        if type(parts[0]) is not enumerate
        else []
    )
    world.spend(len(mappings))
    world.put(pair, 0, (DATA, *atoms.references(key for each in mappings for key in dict.keys(each))))
    world.put(pair, 1, held)
    return (pair,)


def search(world: World, among: Value, op: Op) -> None:
    """The operation iterates over it, unless it is a collection, which that does not change."""
    others = tuple(each for each in among if class_of(each) and not peek.is_a(each, marks.COLLECTIONS))
    if others := tuple(each for each in others if not marks.is_scalar(each)):
        advance(world, others, op)


def _resume(world: World, generator: Any, op: Op) -> Value:
    frame = peek.frame_of(generator)
    running = any(getattr(generator, name, False) for name in ("gi_running", "cr_running"))
    if frame is None and world.wary:  # the failure may be what has ended it
        world.change(generator)
    if frame is None or running or id(frame) in world.results:
        return ()
    world.results[id(frame)] = ()
    if not world.muted:
        world.monitor.stay_under(generator, world.note())
    code = listing.of(frame.f_code)
    at = code.at[max(frame.f_lasti, 0)]
    start = at.next if at.kind == "yield" and at.next else at
    labels = world.monitor.shadows[frame].labels if frame in world.monitor.shadows else [None] * code.size
    live = memory.slots(frame, 0, max(start.depth - 1, len(code.variables)))
    state = [(each,) if slot in code.cells else world.loaded(each, labels[slot]) for slot, each in enumerate(live)]
    ways = [([*state, world.sent()], start)]
    if handler := regions.real_handler(at):  # it may be closed, or be thrown an error
        padding = [UNKNOWN] * (handler.entry_depth - handler.depth - 1)
        ways.append(([*state[: handler.depth], *padding, world.thrown], handler.op))
    walkers = [ghost_steps.run_function(world, frame.f_code, frame.f_globals, *each) for each in ways]
    yielded, returned = union(each.yielded for each in walkers), union(each.returned for each in walkers)
    if not world.muted:
        world.monitor.shadows[frame].could_yield(atoms.references(yielded))
    ghost_objects.raise_with(world, returned, op)
    return union([yielded, returned])
