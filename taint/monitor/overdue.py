"""Skipped code that would have run later, and may still be due. It is walked again when its places change.

By then it could find other objects there, or write over a clean value.
"""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..bytecode import memory, peek
from ..bytecode.listing import Op
from . import atoms, ghost_steps, marks, natives
from .atoms import Value, union
from .delays import ANY, CLASSES, Delay, Entry, Places, Surveyed
from .ghost_heap import BUDGET, World
from .holding import OwnReference
from .labels import Label
from .others import FEW, Known
from .shadow import Shadow
from .survey import Survey

if TYPE_CHECKING:
    from .engine import Monitor

#: For all the walks of one piece of code, without a small allowance for each. After that it is surveyed.
_BUDGET, _ALLOWANCE = 20 * BUDGET, 1000
_STEPS_BETWEEN_LOOKS = 256
_STORES = frozenset("store_name store_cell store_attribute store_item delete_item".split())
#: They put nothing into their first argument. Python code that they run is seen by itself.
_INSPECTING = frozenset(f"builtins.{name}" for name in "getattr hasattr isinstance issubclass".split())
_NOTHING: tuple[Value, Known] = ((), Known(()))
#: What is changed: its id, the key, and whether an object may go in.
Change = tuple[int, object, bool]


class _Code:
    """All that has been put off from one instruction on."""

    def __init__(self, entry: Entry, label: Label) -> None:
        self.entry, self.label = entry._replace(state=[]), label
        self.slots: list[tuple[Value, Known]] = [_NOTHING] * len(entry.state)
        self.places = Places()
        #: The frames and generators that would have waited. With none left, it is no longer due.
        self.frames: set[types.FrameType] = set()
        self.generators: dict[int, OwnReference] = {}
        self.spent = self.additions = 0
        #: What the other variables hold is not kept alive.
        self._used = {slot for op in entry.ops or entry.code.ops if op.kind.endswith("_local") for slot in op.slots}
        self._used |= {*entry.code.cells, 0, *range(len(entry.code.variables), len(entry.state))}

    def state(self) -> list[Value]:
        return [union([plain, tuple(others())]) or atoms.UNKNOWN for plain, others in self.slots]

    def add(self, state: list[Value], places: Places) -> None:
        self.additions += 1
        self.places.add(places)
        for slot in (each for each in self._used if each < len(state)):
            (plain, others), value = self.slots[slot], state[slot]
            things = [*others(), *atoms.references(value)]
            more = tuple(each for each in value if not atoms.references((each,)))
            self.slots[slot] = union([plain, more]), Known(things)
            self.spent += max(len(things) - FEW, 0)

    def is_over(self) -> bool:
        self.generators = {key: each for key, each in list(self.generators.items()) if each() is not None}
        return self.entry.delay is Delay.WAITS and not (self.frames or self.generators)

    def comes_before(self, frame: types.FrameType) -> bool:
        """What a function does after its branch, it would have done after the skipped code too."""
        waiting = [*self.frames, *(peek.frame_of(each()) for each in list(self.generators.values()))]
        return self.entry.delay is Delay.WAITS and set(_stack(frame)).issuperset(waiting)


class _Surveyed:
    """The same for code that is too much to walk. It is due for good."""

    def __init__(self, start: Surveyed, label: Label, places: Places) -> None:
        self.start, self.label, self.places = start, label, places

    def is_over(self) -> bool:
        return False

    def comes_before(self, frame: types.FrameType) -> bool:
        return False


class Overdue:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self.codes: dict[object, _Code | _Surveyed] = {}
        #: The changes that are under way in each frame.
        self._changes: dict[Shadow, list[Change]] = {}
        self._countdown = 0

    def keep(self, world: World) -> None:
        waiter = world.waiter
        if type(waiter) is types.FrameType and waiter.f_code.co_flags & peek.SUSPENDS:
            waiter = memory.generator_of(waiter)
        for key, entry in world.put_off.items():
            code = self.codes.get(key) or self.codes.setdefault(key, _Code(entry, world.label))
            assert isinstance(code, _Code)
            code.add(entry.state, world.places)
            if entry.delay is Delay.WAITS and type(waiter) is types.FrameType:
                code.frames.add(waiter)
            elif entry.delay is Delay.WAITS:
                code.generators[id(waiter)] = self._monitor.asides.refer_to(waiter)

    def keep_surveyed(self, start: Surveyed, label: Label, places: Places) -> None:
        key = (frozenset(start.ops), *map(id, (*start.scopes[-1:] * bool(start.ops), *start.cells.values())))
        if isinstance(earlier := self.codes.get(key), _Surveyed):
            start = start._replace(values=Known([*start.values(), *earlier.start.values()]))
            places.add(earlier.places)
        self.codes[key] = _Surveyed(start, label, places)

    def ended(self, frame: types.FrameType) -> None:
        for code in [each for each in list(self.codes.values()) if isinstance(each, _Code)]:
            code.frames.discard(frame)

    def catch_up(self, shadow: Shadow) -> None:
        """The frame is between two instructions."""
        for each in [each for each in list(self._changes) if each is shadow or each.frame not in self._monitor.shadows]:
            changes = self._changes.pop(each, [])
            for code in list(self.codes.values()):
                is_concerned = any(self._concerns(code, *change) for change in changes)
                if is_concerned and not code.is_over() and not code.comes_before(each.frame):
                    self._walk(code, shadow)
        self._countdown -= 1
        if self._countdown < 0:
            self._countdown = _STEPS_BETWEEN_LOOKS
            walked = (each for each in list(self.codes.values()) if isinstance(each, _Code))
            for code in [each for each in walked if each.is_over() or each.spent > _BUDGET]:
                self._forget(code) if code.is_over() else self._walk(code, shadow)

    def notice(self, shadow: Shadow, op: Op) -> None:
        """The instruction has had its rule, and is about to run."""
        if op.kind in _STORES or (shadow.pending and (shadow.pending.native or op.kind == "operate")):
            codes = list(self.codes.values())
            if changes := [each for each in _changes_of(shadow, op) if any(each[0] in code.places for code in codes)]:
                self._changes[shadow] = changes

    def let_go(self) -> list[object]:
        held: list[object] = [self.codes, self._changes]
        self.codes, self._changes = {}, {}
        return held

    def _concerns(self, code: _Code | _Surveyed, owner: int, key: object, adds_object: bool) -> bool:
        read = code.places.read.get(owner, ())
        if adds_object and read and (key is ANY or ANY in read or key in read):
            return True
        mark = self._monitor.marks.table.get(owner)
        return not all(_is_labelled(mark, each) for each in list(code.places.written.get(owner, ())))

    def _walk(self, code: _Code | _Surveyed, shadow: Shadow) -> None:
        if isinstance(code, _Surveyed):
            ops, scopes, cells, values = code.start
            world = World(self._monitor, shadow, code.label, wary=True)
            Survey(world, is_late=True).run(ops, scopes, cells, values())
            return
        entry, additions, state = code.entry, code.additions, code.state()
        world = World(self._monitor, shadow, code.label, wary=entry.is_wary)
        world.take_up(entry.delay)
        if code.spent > _BUDGET or not world.attempt(lambda: ghost_steps.run_again(world, entry, state)):
            self._survey(code, state, shadow)
            self._forget(code)
            return
        code.spent += max(world.spent - _ALLOWANCE, 0)
        if code.additions == additions:
            code.places = world.places
        else:  # another thread has put off more meanwhile
            code.places.add(world.places)

    def _survey(self, code: _Code, state: list[Value], shadow: Shadow) -> None:
        entry, values = code.entry, atoms.references(union(state))
        ops = entry.ops or entry.code.ops
        survey = Survey(World(self._monitor, shadow, code.label, wary=True), is_late=True)
        survey.run(ops, [entry.scope], {}, values)
        for cell in (each for op in ops if op.kind == "store_cell" for each in state[op.arg]):
            if type(cell) is types.CellType:
                self._monitor.marks.set_cell(cell, survey.label.joined(self._monitor.marks.whole(cell)))

    def _forget(self, code: _Code) -> None:
        self.codes.pop((code.entry.start, code.entry.delay), None)
        held, code.slots = code.slots, [_NOTHING] * len(code.slots)
        self._monitor.asides.drop(held)


def _stack(frame: types.FrameType | None) -> Iterator[types.FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_labelled(mark: marks.Mark | None, key: object) -> bool:
    if mark is None or mark.whole:
        return mark is not None
    return bool(mark.shape or mark.every) if key is ANY else key in mark.keys or key in mark.attributes


def _changes_of(shadow: Shadow, op: Op) -> list[Change]:
    frame, pending, start = shadow.frame, shadow.pending, op.depth - op.pops
    values = memory.slots(frame, start, op.depth)
    is_picked = any(each and each.others for each in (pending.labels if pending else shadow.labels[start : op.depth]))

    def changing(owners: list[Any], key: object, given: list[Any]) -> list[Change]:
        adds_object = is_picked or not all(map(marks.is_scalar, given))
        owners = [peek.behind_proxy(each) for each in owners if not marks.is_scalar(each)]
        found = [id(each) for owner in owners for each in (owner, peek.own_dict(owner)) if each is not None]
        found += [CLASSES] * any(peek.is_a(each, type) for each in owners)
        return [(each, key, adds_object) for each in found]

    match op.kind:
        case "store_name":
            return changing([frame.f_globals], op.value, values)
        case "store_cell":
            return changing([memory.slot(frame, op.arg)], None, values)
        case "store_attribute":
            return changing(values[-1:], op.value, values[:-1] or [peek.ABSENT])  # a deletion may uncover a member
        case "store_item" | "delete_item":
            owner = values.pop(op.kind == "store_item")
            is_named = peek.is_a(owner, dict) and marks.is_scalar(values[-1])
            return changing([owner], values[-1] if is_named else ANY, values)
        case "operate":
            return changing(values[:1], ANY, values[1:]) if op.name == "BINARY_OP" and op.shown.endswith("=") else []
    assert pending
    given = [value for value, _ in pending.arguments]
    if natives.only_reads(pending.native) or pending.native in _INSPECTING:
        return []
    if natives.may_change_anything(pending.native) or natives.fills_an_argument(pending.native):
        return changing(given, ANY, given)
    is_picked = is_picked and len(given) > 1  # a receiver does not go into itself
    return changing(given[:1], ANY, given[1:])
