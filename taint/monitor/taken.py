"""Objects that the failed statement had taken from their places, such as the list in `jobs.pop().append(failed)`.

Only the stack led to them, and that is gone. The part that has run is walked to learn which slots held one. Such a
slot stands for any object that the program can still reach: one that it cannot reach no longer matters.
"""

from __future__ import annotations

import functools
import inspect
import sys
import threading
import traceback
import types
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ..bytecode import listing, memory, peek
from ..bytecode.listing import Listing, Op
from . import atoms, ghost, ghost_steps, iterators, marks, natives, unwalked
from .atoms import UNKNOWN, Closure, Fresh, Method, Value, union
from .delays import ANY
from .ghost_heap import World
from .ghost_steps import State
from .labels import Label
from .names import Names
from .others import PutOff
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor
    from .protected import Protected

#: Their elements are numbers and texts, or are made on the spot.
_MAKING = (
    "itertools.count", "builtins.range_iterator", "builtins.str_", "builtins.bytes_iterator", "_io.", "_csv.",
    "sqlite3.Cursor", "posix.",
)  # fmt: skip


class Statement(NamedTuple):
    """How far it had come in one frame."""

    code: Listing
    frame: types.FrameType
    start: Op
    failed: Op
    #: The frame's slots at the start.
    state: State
    #: The `finally` blocks that have run since.
    cleanup: frozenset[Op] = frozenset()
    #: The error, if the failed instruction has raised it itself.
    error: BaseException | None = None


class _Reachable(PutOff):
    """All that the project's frames and modules lead to, by the time that it is asked."""

    __slots__ = ("_protected",)

    def __init__(self, protected: Protected) -> None:
        self._protected = protected

    def look_up(self) -> list[Any]:
        is_projects = self._protected.is_projects
        tops = sys._current_frames().items()
        own = {each: at for at, top in tops for each, _ in traceback.walk_stack(top) if is_projects(each.f_globals)}
        modules = (peek.own_dict(each) or {} for each in list(sys.modules.values()))
        scopes = [*filter(is_projects, modules), *(each.f_globals for each in own)]
        roots = [value for scope in scopes for name, value in scope.items() if not str(name).startswith("__")]
        roots += [value for frame, thread in own.items() for value in _variables(frame, thread)]
        roots += [value for each in roots if self._is_own_class(each) for value in peek.namespace(each).values()]
        found = marks.reachable([each for each in roots if each is not memory.NULL], deep=True)
        return [each for each in found if self._could_be_taken(each)]

    def _is_own_class(self, thing: Any) -> bool:
        module = sys.modules.get(str(peek.stored(thing, "__module__"))) if peek.is_a(thing, type) else None
        return self._protected.is_projects(peek.own_dict(module) or {})

    def _could_be_taken(self, thing: Any) -> bool:
        if type(thing) is types.FunctionType:
            return self._protected.is_projects(thing.__globals__)
        if peek.is_a(thing, type):
            return self._is_own_class(thing)
        return natives.is_changeable(thing) or peek.is_a(thing, types.MethodType)

    def identity(self) -> tuple[object, ...]:
        return (id(self._protected),)


def _variables(frame: types.FrameType, thread: int) -> list[Any]:
    if thread != threading.get_ident():  # its memory may be freed meanwhile
        return list(frame.f_locals.values()) if frame.f_code.co_flags & inspect.CO_OPTIMIZED else []
    return memory.slots(frame, 0, len(listing.of(frame.f_code).variables))


class _Past(World):
    """A walk that labels nothing. A place that it overwrites or takes from may have held `lost`."""

    def __init__(self, monitor: Monitor, shadow: Shadow, label: Label) -> None:
        super().__init__(monitor, shadow, label, wary=True)
        self.muted = True
        self.lost = Fresh()
        self.lost.held = (self.lost,)
        self._emptied: dict[int, set[object]] = {}
        self._only_adds = False

    def afresh(self) -> _Past:
        """With a new budget, and what this one has learnt."""
        world = _Past(self.monitor, self.shadow, self.label)
        world.lost, world._emptied = self.lost, self._emptied
        return world

    @property
    def has_emptied(self) -> bool:
        return bool(self._emptied)

    def spoil(self, statement: Statement, state: State) -> None:
        """The failed instruction and the cleanup may have replaced what the stack was read from."""
        ops, cleanup = statement.code.ops, statement.cleanup
        starts = [op for op in cleanup if ops[op.index - 1] not in cleanup]
        for start, among in (*((op, cleanup) for op in starts), (statement.failed, {statement.failed})):
            self.attempt(functools.partial(_Approach(self, statement, among).run, start, state))

    def _empty(self, owner: object, key: object) -> None:
        keys = self._emptied.setdefault(id(owner), set())
        self._changes += key not in keys
        keys.add(key)

    def _write(self, owner: object, key: object, value: Value) -> Label | None:
        if not self._only_adds:
            self._empty(owner, key)
        return super()._write(owner, key, value)

    def fill_in(self, mapping: Any, key: Value, value: Value) -> None:
        self._only_adds = True
        super().fill_in(mapping, key, value)
        self._only_adds = False

    def change(self, thing: Any, added: Value = (), *, appends: bool = False) -> None:
        before, self._only_adds = self._only_adds, self._only_adds or (appends and type(thing) is list)
        super().change(thing, added, appends=appends)
        self._only_adds = before

    def consume(self, iterator: Any) -> None:
        base = peek.native_base(type(iterator))
        if atoms.is_live(iterator) and base is not object and iterators.is_iterator(iterator):
            None if peek.class_name(base).startswith(_MAKING) else self._empty(iterator, ANY)

    def read(self, owner: object, key: object, value: Any, label: Label | None) -> Value:
        is_lost = not self._emptied.get(id(owner), set()).isdisjoint((key, ANY))
        return union([super().read(owner, key, value, label), (self.lost,) * is_lost])

    def elements(self, value: Value) -> Value:
        return union([super().elements(value), (self.lost,) * any(id(each) in self._emptied for each in value)])


class _Approach(ghost_steps.Walker):
    """It walks up to the failed instruction."""

    def __init__(self, world: World, statement: Statement, ops: Collection[Op]) -> None:
        super().__init__(world, statement.code, statement.frame.f_globals, ops)
        self.namespace, self._failed = (memory.namespace_of(statement.frame),), statement.failed
        self.arrived: State = [()] * statement.failed.depth

    def _flow(self, op: Op | None, state: State) -> None:
        if op is self._failed:
            self.arrived = [union(each) for each in zip(self.arrived, state, strict=False)]
        super()._flow(op, state)


def _stack_at_failure(monitor: Monitor, shadow: Shadow, label: Label, statement: Statement) -> State | None:
    """The slots before the failed instruction, if one may have led to an object that has lost its place."""
    world, failed, variables = _Past(monitor, shadow, label), statement.failed, len(statement.code.variables)
    found = _approach(world, statement)
    if any(map(atoms.references, found[variables : failed.depth - failed.pops])):
        world.afresh().spoil(statement, found)
        found = _approach(world.afresh(), statement) if world.has_emptied else found
    if _has_failed_on_a_plain_value(statement):
        found[-1] = (atoms.DATA,)
    if not any(each is world.lost for each in _within(union(found[variables:]))):
        return None
    reachable = _Reachable(monitor.protected)
    world.lost.held = (world.lost, unwalked.Unwalked(Names(()), {}, {}, reachable, reachable))
    return [*statement.state[:variables], *found[variables:]]


def _has_failed_on_a_plain_value(statement: Statement) -> bool:
    """As in `find(key).lower()`, where nothing was found."""
    error, failed = statement.error, statement.failed
    is_lookup = type(error) is AttributeError and failed.kind == "load_attribute" and error.name == failed.value
    return is_lookup and marks.is_scalar(getattr(error, "obj", error))


def _approach(world: _Past, statement: Statement) -> State:
    code, _, start, failed, state, cleanup, _ = statement
    before, variables = _before(code, start, failed), len(code.variables)
    hidden = {op.arg for op in code.ops if op.name == "LOAD_FAST_AND_CLEAR"}  # a comprehension puts these back
    stores = (op for op in (*before, *cleanup) if op.kind == "store_local")
    replaced = {slot for op in stores for slot in op.slots[: op.pops or 1]} - hidden
    state = [union([each, (world.lost,)]) if slot in replaced else each for slot, each in enumerate(state)]
    walker = _Approach(world, statement, before)
    if world.attempt(lambda: walker.run(start, state)):
        return walker.arrived
    return [*state[:variables], *[(world.lost,)] * (failed.depth - variables)]


def _before(code: Listing, start: Op, failed: Op) -> set[Op]:
    """The instructions that may have run, those of a comprehension's earlier rounds included."""
    later = code.ops[failed.index :]
    loops = (op.index for op in later if op.target and start.index < op.target.index <= failed.index)
    return set(code.ops[start.index : max(loops, default=failed.index) + 1]) - {failed}


def _has_lost(values: Iterable[Value]) -> bool:
    return any(type(each) is Fresh and unwalked.is_surveyed(each) for each in _within(union(values)))


def _within(value: Value) -> Iterator[Any]:
    pending, seen = list(value), set()
    for each in pending:
        if id(each) not in seen:
            seen.add(id(each))
            yield each
            if type(each) is Fresh:
                pending += each.parts()
            elif peek.is_a(each, Method):
                pending.append(each.receiver)
            elif type(each) is Closure:
                pending += union([*each.cells, each.defaults])


def rest_of(
    monitor: Monitor, shadow: Shadow, label: Label, statement: Statement, returned: Value | None
) -> tuple[Op, State] | None:
    """Walks the failed instruction on such objects. Gives where to walk on from, and the slots, if any are left.

    `returned` is what the failed instruction would have given, if it ran a function of the program's. That still has
    the operands in its variables, and is walked with them.
    """
    if not (state := _stack_at_failure(monitor, shadow, label, statement)):
        return None
    failed = statement.failed
    split = failed.depth - failed.pops
    is_in_operands = _has_lost(state[split:])
    if is_in_operands and returned is None:
        ghost.operate_in(monitor, shadow, label, statement.frame, failed, state)
    result = returned if is_in_operands and returned else UNKNOWN
    if failed.next and (_has_lost(state[:split]) or atoms.references(result)):
        return failed.next, [*state[:split], *[result] * failed.pushes]
    return None
