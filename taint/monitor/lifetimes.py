"""Healed state decides whether a reference is kept. That shows in weak references, and in when finalizers run."""

from __future__ import annotations

import functools
import gc
import itertools
import operator
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..bytecode import lending, listing, memory, peek
from ..bytecode.listing import Op
from . import atoms, callees, marks
from .delays import Delay
from .holding import OwnReference
from .labels import Label
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_NOT_FREED = (type, types.ModuleType, types.CodeType)
_MANY = 300
#: How many levels behind a stored value are searched, and how many parts of each object.
_NEAR, _FEW = 6, 16
SIGNS = f"__del__|weakref|{lending.SIGNS_OF_VIEWS}"
_KEEPING = frozenset(
    "build build_dict add extend operate load_item call call_spread function return yield raise".split()
)
_PYTHON = (types.FunctionType, types.MethodType)
_WALKED = "<callback>"
_FUNCTION = id(types.FunctionType)
_KEPT_BY_FUNCTION = operator.attrgetter("__closure__", "__defaults__", "__kwdefaults__")


def decided(monitor: Monitor, shadow: Shadow, thing: object, label: Label | None, *, is_kept: bool = False) -> None:
    """It also decides when all that only this object holds is freed. `is_kept`: that could only have been sooner."""
    if not label or marks.is_scalar(thing) or thing is peek.ABSENT:
        return
    watched, finalized = _held_by(monitor.marks, thing)
    for reference in itertools.chain.from_iterable(map(weakref.getweakrefs, watched)):
        if not peek.is_a(reference, OwnReference):
            monitor.marks.set_whole(reference, label.among(None))
            if peek.is_a(table := _weak_container(reference), marks.COLLECTIONS):
                monitor.marks.set_whole(table, label.among(None))
            elif callback := _callback(reference):
                _call_back(monitor, shadow, reference, callback, label)
    for each in finalized:
        if peek.is_exactly(each, peek.SUSPENDED):
            _close(monitor, shadow, each, label, Delay.WAITS if is_kept else Delay.PUT_OFF, is_named=each is thing)
        elif type(each) is memoryview:  # its buffer cannot change its size meanwhile
            for lender in peek.lenders(each):
                monitor.mutate(lender, label.among(None))
        elif type(finalizer := peek.class_attribute(type(each), "__del__")) is types.FunctionType:
            _finalize(monitor, shadow, types.MethodType(finalizer, each), label)
        else:
            _refuse_finalizer(shadow, label)


def kept(monitor: Monitor, shadow: Shadow, given: callees.Argument, deciding: Label | None) -> None:
    """The value is stored. Healed state may decide that, or could have had another stored."""
    value, label = given
    picking = label if label and label.others else None
    if not (cause := deciding or picking) or shadow.role == "plumbing":
        return
    for each in with_endings(monitor, [value]):
        decided(monitor, shadow, each, cause, is_kept=True)
    if picking and picking.others:
        few = (each for part in picking.others.parts() if part.is_few() for each in part() if each is not value)
        others = [*picking.of_classes(value, is_finalized), *(few if monitor.watches_lives else ())]
        for each in with_endings(monitor, others):
            decided(monitor, shadow, each, cause)


def operands_to_watch(shadow: Shadow, op: Op) -> list[callees.Argument]:
    """If the instruction may keep one, or make something that does. A function's own instructions tell that of it."""
    start = op.depth - op.pops
    values = memory.slots(shadow.frame, start, op.depth) if op.kind in _KEEPING else []
    if op.kind.startswith("call") and any(peek.is_exactly(each, _PYTHON) for each in values[:2]):
        return []
    is_lookup = op.kind == "load_item" and op.pops == 2 and type(values[1]) is not slice
    return [] if is_lookup else list(zip(values, shadow.labels[start : op.depth], strict=False))


def handled(monitor: Monitor, shadow: Shadow, things: Iterable[Any], deciding: Label | None) -> None:
    """Healed state has a say in an instruction that may keep these."""
    for each in with_endings(monitor, things) if deciding and shadow.role != "plumbing" else ():
        if not peek.is_exactly(each, peek.SUSPENDED):  # most instructions only advance one
            decided(monitor, shadow, each, deciding, is_kept=True)


def with_endings(monitor: Monitor, things: Iterable[Any]) -> Iterator[Any]:
    """Of these and what lies close behind them, those whose end shows. Far behind lies all of a framework."""
    level, is_watching = [each for each in things if not marks.is_scalar(each)], monitor.watches_lives
    for _ in range(_NEAR):
        behind: list[Any] = []
        for each in (each for each in level if not peek.is_a(each, _NOT_FREED) and not marks.is_shared(each)):
            if type(each) is atoms.Fresh:
                behind += each.parts()
            elif type(each) is atoms.Method:
                behind.append(each.receiver)
            elif type(each) is atoms.Closure:
                behind += (part for value in (*each.cells, each.defaults) for part in value)
            elif not atoms.is_live(each):
                continue
            elif is_finalized(each) or (is_watching and _is_watched(each)):
                yield each
            elif type(each) is types.FunctionType:
                behind += map(peek.cell_content, each.__closure__ or ())
            elif peek.is_a(each, marks.COLLECTIONS):
                behind += gc.get_referents(each) if marks.size_of(each) <= _FEW else ()
            elif is_watching or peek.is_exactly(each, (functools.partial, types.MethodType)):
                behind += gc.get_referents(each)[:_FEW]
        level = list(filter(gc.is_tracked, behind))[: _FEW * _FEW]


def _is_watched(thing: object) -> bool:
    return any(not peek.is_a(each, OwnReference) for each in weakref.getweakrefs(thing))


def advanced(monitor: Monitor, shadow: Shadow, iterators: list[Any], label: Label) -> None:
    """Had healed state not had it advanced now, a generator could have run the same code later."""
    for generator in (each for each in iterators if type(each) is types.GeneratorType):
        _close(monitor, shadow, generator, label, Delay.WAITS, is_named=True)


def _callback(reference: Any) -> Any:
    return vars(weakref.ref)["__callback__"].__get__(reference) if peek.is_a(reference, weakref.ref) else None


def _call_back(monitor: Monitor, shadow: Shadow, reference: Any, callback: Any, label: Label) -> None:
    from . import ghost

    mark = monitor.marks.make(reference)
    if _WALKED in mark.attributes or _is_housekeeping(callback):
        return
    mark.attributes[_WALKED] = label.among(None)
    if type(callback) is weakref.finalize and (entry := vars(weakref.finalize)["_registry"].get(callback)):
        callback = functools.partial(entry.func, *entry.args, **(entry.kwargs or {}))
    ghost.go_on(monitor, shadow, label, [[reference]], [callback], delay=Delay.PUT_OFF)


def _is_housekeeping(callback: Any) -> bool:
    """The standard library only drops an entry from a table of its own."""
    if type(callback) is types.FunctionType:
        return callees.is_standard_scope(callback.__globals__)
    return peek.is_builtin(callback) and callback.__name__ == "_destroy"


def _weak_container(reference: Any) -> object:
    """The table of the weak dictionary or set that would lose its entry. Its callback has it as a default."""
    callback = _callback(reference)
    if type(callback) is not types.FunctionType or callback.__module__ not in ("weakref", "_weakrefset"):
        return None
    owners = (each() for each in callback.__defaults__ or () if type(each) is weakref.ref)
    return peek.stored(next(owners, None), "data")


def is_finalized(thing: object) -> bool:
    finalizer = None if marks.is_scalar(thing) else peek.class_attribute(type(thing), "__del__")
    return peek.is_code(finalizer) or peek.is_exactly(thing, (*peek.SUSPENDED, memoryview))


def _held_by(heap: marks.Marks, thing: Any) -> tuple[list[Any], list[Any]]:
    """Of all that it keeps alive: those with weak references, and those that run code or free a buffer as they go."""
    found: dict[int, Any] = {}
    finalized, level = list[Any](), {id(thing): thing}
    if peek.is_a(thing, type) and not peek.is_native_class(thing):  # other classes stay in their modules
        level |= {id(each): each for each in peek.namespace(thing).values()}
    while level:
        things = _not_searched(heap, level, len(found)) if found else list(level.values())
        kinds = list(map(id, map(type, things)))
        samples = dict(zip(kinds, things, strict=True)).items()
        closed = {kind for kind, each in samples if peek.is_a(each, _NOT_FREED) or marks.is_shared(each)}
        ending = {kind for kind, each in samples if is_finalized(each)}
        finalized += itertools.compress(things, map(ending.__contains__, kinds))
        functions = itertools.compress(things, map(_FUNCTION.__eq__, kinds))
        holders = itertools.compress(things, map(operator.not_, map((closed | {_FUNCTION}).__contains__, kinds)))
        parts = gc.get_referents(
            *holders, *filter(None, itertools.chain.from_iterable(map(_KEPT_BY_FUNCTION, functions)))
        )
        found |= level
        level = dict(zip(map(id, tracked := list(filter(gc.is_tracked, parts))), tracked, strict=True))
        level = {key: level[key] for key in itertools.filterfalse(found.__contains__, level)}
    watched = filter(weakref.getweakrefcount, found.values())
    return [each for each in watched if each is thing or not peek.is_a(each, _NOT_FREED)], finalized


def _not_searched(heap: marks.Marks, level: dict[int, Any], before: int) -> list[Any]:
    """Many objects may lead to the same large collection or long chain. It is searched again once it has grown."""
    things = list(level.values())
    is_a_milestone = before // _MANY < (before + len(things)) // _MANY
    for index, each in enumerate(things[:_MANY]):
        size = marks.size_of(each) if peek.is_exactly(each, marks.COLLECTIONS) else 0
        if (mark := heap.of(each)) and mark.searched_at == size:
            things[index] = None
        elif size > _MANY or (is_a_milestone and not index):
            heap.make(each).searched_at = size
    return things


def _close(monitor: Monitor, shadow: Shadow, generator: Any, label: Label, delay: Delay, *, is_named: bool) -> None:
    """`is_named`: the reference leads to the generator itself, so the program could also have gone on with it."""
    from . import ghost

    frame = peek.frame_of(generator)
    if frame is None or not monitor.protected.is_programs(frame.f_code.co_filename) or frame.f_back:
        return
    around = listing.of(frame.f_code).at[max(frame.f_lasti, 0)].handlers()
    known = monitor.shadows.get(frame)
    if (is_named or any(each.kind not in ("pause", "cleanup") for each in around)) and not (known and known.born):
        monitor.stay_under(generator, label.among(None))
        ghost.go_on(monitor, shadow, label, [generator], [], delay=delay)


def _finalize(monitor: Monitor, shadow: Shadow, method: types.MethodType, label: Label) -> None:
    from . import ghost

    is_programs = monitor.protected.is_programs(method.__func__.__code__.co_filename)
    if is_programs and not monitor.deferred_for(method.__func__, [method.__self__]):
        monitor.defer(method, label.among(None))
        ghost.go_on(monitor, shadow, label, [], [method], delay=Delay.PUT_OFF)


def _refuse_finalizer(shadow: Shadow, label: Label) -> None:
    """The frame of a wrapped one cannot be told from others when it runs."""
    from . import judging

    judging.stop(shadow, "unread-code", "healed state decides when a `__del__` runs that is no plain function", label)
