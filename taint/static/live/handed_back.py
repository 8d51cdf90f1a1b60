"""The proof from the middle of a monitored run: the healed state that is left can influence nothing from here on."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterable
from typing import Any

import attrs

from ...ir import nodes as ir
from ...source import running
from ...source.targets import Targets
from .. import prove, statements
from ..heap import ANY_NAME, KEYS, MAPPINGS, REST, SIZE, Key, Obj
from ..results import HEAL, Question, StackEntry
from ..run import Run
from ..values import DATA, Taint, Value, const, join, join_all
from . import bystanders, declared, resuming, stacks
from .mirror import Mirror
from .resuming import Live
from .seeking import Seek

#: The objects that a healed place could have led to instead.
Others = list[object]


@attrs.frozen
class Parts:
    """What is healed in one object."""

    #: By attribute, key or index.
    named: dict[Any, Others]
    #: Any of its values, with what else they could have been.
    values: Others | None
    #: Which values it has, or their order.
    shape: bool


@attrs.frozen
class Healed:
    """All the healed state of a process. No frame is under its control, and no operation has it in hand."""

    variables: dict[types.FrameType, dict[str, Others]]
    #: By id. A cell's content is its value.
    parts: dict[int, Parts]
    #: Those objects, and all that lead to them.
    holders: dict[int, Any]


class _Unfit(Exception):
    """The state is not one that the proof can start from."""


def is_harmless(frames: list[tuple[types.FrameType, int]], healed: Healed, targets: Targets) -> bool:
    """The innermost frame stands at the start of a statement, and all other threads stand still."""
    code = running.code_for(frames[0][0].f_code)
    stack = tuple(StackEntry(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames[::-1])
    question = Question(code, code.file, frames[0][1], frozenset(), stack=stack, frames=tuple(frames))
    try:
        return not prove.from_here(question, targets, functools.partial(_follow, healed=healed)).flows
    except _Unfit:
        return False


def _follow(run: Run, healed: Healed) -> None:
    run.live = mirror = Mirror(run)
    frames = run.question.frames
    chain, beyond = resuming.chain_of(run, frames, is_still=True)
    others = bystanders.threads(run, chain, are_still=True)
    everyone = [*chain, *(live for each in others.chains for live in each)]
    is_thread = bystanders.is_all_of_a_thread(chain)
    if (beyond and not is_thread) or others.unfollowed or healed.variables.keys() - {live.frame for live in everyone}:
        raise _Unfit
    declared.find(mirror, [(live.frame, live.variables) for live in everyone])
    run.healed_by = Taint(None, HEAL, 1, "the heal has run")
    _Seeder(run, mirror, healed).seed(everyone)
    run.logging = run.goes_on = True
    resuming.follow(run, chain, None, others, _between_statements)


def _between_statements(run: Run, live: Live) -> None:
    stack = stacks.of(live.frame, is_between_statements=True)

    def arrive(node: ir.Line) -> None:
        if stack is None or not stack.is_spent:  # an error is being handled, or a result is on its way out
            raise _Unfit
        statements.run_block(run, (node,))

    Seek(run, live.line, stack, arrive).block(run.frame.body.block)


@attrs.define
class _Seeder:
    run: Run
    mirror: Mirror
    healed: Healed

    def seed(self, frames: list[Live]) -> None:
        for live in frames:
            self._seed_frame(live)
        self._mirror_holders()
        for key, parts in self.healed.parts.items():
            if key in self.mirror.cell_slots:
                self._put(*self.mirror.cell_slots[key], parts.values or [])
            elif image := self.mirror.plain.get(key):
                self._seed_object(image, parts)
            else:
                raise _Unfit

    def _seed_frame(self, live: Live) -> None:
        """The interpreter and the IR need not agree on which variables are cells."""
        self.mirror.namespace(live.frame.f_globals)
        cells, healed = self.mirror.cells(live.code), dict(self.healed.variables.get(live.frame, {}))
        for name, thing in live.variables.items():
            if type(thing) is types.CellType:
                self.mirror.share(cells, name, thing)
                if parts := self.healed.parts.get(id(thing)):
                    healed[name] = parts.values or []
        for name, others in healed.items():
            if name in live.code.body.locals:
                live.more[name] = self._value(others)
            else:
                self._put(cells, name, others)

    def _mirror_holders(self) -> None:
        """Each has to be reached from the frames, and be shown as it is: no way to healed state may be lost."""
        mirror, waiting = self.mirror, dict(self.healed.holders)
        for module in (each for each in waiting.values() if type(each) is types.ModuleType):
            mirror.value(module)
        while reached := [key for key in waiting if key in mirror.plain]:
            for key in reached:
                self.run.heap.slots(mirror.plain[key])
                del waiting[key]
        if any(key not in mirror.cell_slots and key not in mirror.seen_through for key in waiting):
            raise _Unfit

    def _value(self, others: Iterable[object]) -> Value:
        return join(DATA, join_all(map(self.mirror.value, others))).tainted(self.run.healed_by)

    def _put(self, image: Obj, key: Key, others: Iterable[object]) -> None:
        self.run.heap.put(image, key, self._value(others))

    def _seed_object(self, image: Obj, parts: Parts) -> None:
        slots, is_collection = self.run.heap.slots(image), image.kind in (*MAPPINGS, "list", "tuple", "set")
        if is_collection and image.cls is not None and parts.named:  # they may be its items or its attributes
            parts = Parts({}, [*(parts.values or ()), *(each for one in parts.named.values() for each in one)], True)
        for name, others in parts.named.items():
            is_short_text = type(name) is str and len(name) < 200
            if not is_collection and not is_short_text:
                raise _Unfit
            if not is_collection:
                self._put(image, name, others)
            else:
                is_there = (is_short_text or type(name) is int) and const(name) in slots
                self._put(image, const(name) if is_there or (is_short_text and REST not in slots) else REST, others)
        if parts.values is not None:
            for key in [*(each for each in slots if each not in (SIZE, KEYS)), REST if is_collection else ANY_NAME]:
                self._put(image, key, parts.values)
        if parts.shape and not is_collection:  # an attribute may be missing
            self._put(image, ANY_NAME, [])
        elif parts.shape:
            for key in (SIZE, REST, *([KEYS] if image.kind in MAPPINGS else [])):
                self._put(image, key, [])
