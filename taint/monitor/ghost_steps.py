"""What each instruction would have done, in one frame of the ghost walk."""

from __future__ import annotations

import heapq
import operator
import sys
import types
from collections.abc import Collection
from typing import Any

from ..bytecode import listing, memory, opcodes, peek
from ..bytecode.listing import Listing, Op
from ..bytecode.regions import real_handler
from . import (
    atoms,
    effects,
    ghost_calls,
    ghost_classes,
    ghost_iteration,
    ghost_library,
    ghost_objects,
    ghost_overrides,
    specials,
)
from .atoms import DATA, UNKNOWN, Args, Closure, Fresh, Value, known, union
from .delays import Entry
from .ghost_heap import TooMuch, World
from .shadow import Shadow

_EMPTY: Value = (memory.NULL,)
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CANNOT_RAISE = frozenset(
    "nop jump constant null blank pop copy swap load_local store_local load_cell store_cell".split()
)
#: They run no code, or fail only for a name that is not bound.
_SELDOM_RAISE = frozenset("load_name store_name return keep_top function".split())
_IMPLIED = {
    "UNARY_NEGATIVE": ("__neg__",),
    "UNARY_INVERT": ("__invert__",),
    **dict.fromkeys(("UNARY_POSITIVE", "CALL_INTRINSIC_1"), ("__pos__",)),
    **dict.fromkeys(("TO_BOOL", "UNARY_NOT"), ("__bool__", "__len__")),
    **dict.fromkeys(
        ("FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC", "CONVERT_VALUE"), ("__format__", "__str__", "__repr__")
    ),
    "COMPARE_OP": ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"),
    "CONTAINS_OP": ("__contains__", "__eq__", "__hash__"),
}
#: What they give holds their operands, at some depth.
_WRAPPING = ("CHECK_EG_MATCH", "CLEANUP_THROW", "BUILD_INTERPOLATION", "BUILD_TEMPLATE")
_LOOKING_INSIDE = frozenset("operate contains build_dict load_item store_item delete_item".split())
State = list[Value]


class Walker:
    """One frame of the walk."""

    def __init__(
        self,
        world: World,
        code: Listing,
        scope: dict[str, Any],
        ops: Collection[Op] | None = None,
        free: Collection[Op] = (),
    ) -> None:
        self.world, self.code, self.scope, self.ops, self.free = world, code, scope, ops, free
        self.namespace: Value = (scope,)
        #: The real frame, if this is it.
        self.shadow: Shadow | None = None
        #: Where the real frame's open branches join: the first slot that their other ways fill, and with what.
        self.joins: dict[Op, tuple[int, Value]] = {}
        self.stored: dict[int, Value] = {}
        self.ends: list[State] = []
        self.returned: Value = ()
        self.yielded: Value = ()
        self.exits = self.may_fail = False
        #: Only an error can end it. Otherwise its cleanup is walked on the way out that has none.
        self.only_fails = False
        self._is_own = world.monitor.protected.origin(code.code.co_filename) == "project"

    def run(self, start: Op, state: State) -> None:
        world, state = self.world, [*state[: start.depth], *[UNKNOWN] * (start.depth - len(state))]
        if world.needs_entry and world.monitor.protected.is_programs(self.code.code.co_filename):
            entry = Entry(self.code, self.scope, self.ops, self.free, start, state, world.delay, world.wary)
            with world.entering(entry):
                self._run(start, state)
        else:
            self._run(start, state)

    def _run(self, start: Op, state: State) -> None:
        self._states: dict[Op, State] = {}
        self._queue: list[int] = []
        self._flow(start, state)
        muted = self.world.muted
        while self._queue:
            op = self.code.ops[heapq.heappop(self._queue)]
            self.world.spend(1 + sum(map(len, self._states[op])) // 64)
            self.world.muted, self.world.scope = muted or op in self.free, self.scope
            if self.shadow or self._is_own:
                self.world.place = (self.code.code.co_filename, op.line)
            self._step(op, list(self._states[op]))
        self.world.muted = muted

    def _flow(self, op: Op | None, state: State) -> None:
        if op is None:
            return
        if self.ops is not None and op not in self.ops:
            self.ends.append(state)
            return
        state = [*state[: op.depth], *[UNKNOWN] * (op.depth - len(state))]
        if op in self.joins:
            base, others = self.joins[op]
            state[base:] = [union([each, others]) for each in state[base:]]
        if old := self._states.get(op):
            state = [
                before if before is after else union([before, after]) for before, after in zip(old, state, strict=True)
            ]
            if not any(
                before is not after and atoms.grows(before, after) for before, after in zip(old, state, strict=True)
            ):
                return
        elif op in self._states:
            return
        self._states[op] = state
        if op.index not in self._queue:
            heapq.heappush(self._queue, op.index)

    def _step(self, op: Op, state: State) -> None:
        if self._is_own and op.name.startswith("DELETE_") and type(op.value) is str:
            self.world.monitor.unsure_names.add(op.value)
        if op.name == "MAKE_CELL" and self.code.ops[op.index - 1].name == "LOAD_FAST_AND_CLEAR":  # a comprehension's
            state[op.arg] = (self.world.fresh(op),)
        if op.kind == "raise" and op.pops:
            self.world.throw(ghost_classes.raised(self.world, union(state[-op.pops :]), op))
            for error in (each for each in state[-2] if peek.is_a(each, BaseException)) if op.pops == 2 else ():
                self.world.set_attribute(error, "__cause__", state[-1])
        elif op.kind in ("raise", "reraise"):
            self.world.throw(state[-1] if op.kind == "reraise" else (sys.exception(),))
        handler = real_handler(op) if op.kind not in _CANNOT_RAISE else None
        if (
            handler
            and (handler.kind == "except" or op.kind in ("raise", "reraise", "yield") or self.only_fails)
            and (self.ops is None or handler.op in self.ops)
        ):
            padding = [UNKNOWN] * (handler.entry_depth - handler.depth - 1)
            self._flow(handler.op, [*state[: handler.depth], *padding, self.world.thrown])
        self.may_fail = self.may_fail or not (
            op.kind in _CANNOT_RAISE or op.kind in _SELDOM_RAISE or op.pausing or op in self.free
        )
        if op.kind == "raise" and not self.shadow and not (handler and handler.kind == "except") and self._is_own:
            self.world.may_raise = True
        split = len(state) - op.pops
        state, operands = state[:split], state[split:]
        if op.kind in _LOOKING_INSIDE or op.name in ("BUILD_SET", "SET_ADD", "MAP_ADD", "LIST_EXTEND"):
            ghost_objects.ask(self.world, effects.hook_names(op) & effects.PASSIVE, union(operands), op)
        if op.kind in _LOOKING_INSIDE or op.kind in ("truth", "branch"):
            ghost_overrides.ask_natively(self.world, effects.hook_names(op), union(operands), op)
        if op.kind == "branch":
            self._branch(op, state, operands[0])
        elif op.kind == "advance":
            self._flow(op.next, [*state, ghost_iteration.advance(self.world, state[-1], op)])
            self._flow(op.target, state)
        elif op.kind == "send":
            relaying = tuple(method for each in state[-1] for method in specials.relaying(each))
            relayed = ghost_library.calling_back(
                self.world, relaying, union([self.world.sent(), self.world.thrown]), op
            )
            result = union([ghost_iteration.advance(self.world, state[-1], op), relayed])
            self.yielded = union([self.yielded, result])
            self._waits()
            assert op.target
            self._flow(op.target, [*state[: op.target.depth - 1], result])
        elif op.kind == "return":
            self.returned = union([self.returned, operands[0] if operands else (op.value,)])
        elif (results := self._results(op, state, operands)) is not None:
            for way in op.successors():
                self._flow(way, [*state, *results, *[UNKNOWN] * (op.pushes - len(results))])

    def _waits(self) -> None:
        """Other code runs before the real frame goes on."""
        if self.shadow:
            self.world.become_late()

    def _branch(self, op: Op, state: State, tested: Value) -> None:
        jumps_if = "TRUE" in op.name or op.name.endswith("IF_NONE")
        value, outcome = known(tested), None
        ghost_objects.implied(self.world, () if op.name.endswith("NONE") else _IMPLIED["TO_BOOL"], tested, op)
        if op.pausing:
            outcome = False
        elif op.name.endswith("NONE"):
            outcome = self._is(tested, (None,))
        elif value is not peek.ABSENT:
            outcome = bool(value)
        elif self.world.is_empty(tested):
            outcome = False
        if outcome is None or outcome == jumps_if:
            self._flow(op.target, [*state, tested])
        if outcome is None or outcome != jumps_if:
            self._flow(op.next, state)

    def _is(self, left: Value, right: Value) -> bool | None:
        if len(left) != 1 or len(right) != 1 or not all(map(atoms.is_live, (*left, *right))):
            return None
        if (self.world.wary or self.world.is_late) and not all(map(atoms.is_constant, (*left, *right))):
            return None
        return left[0] is right[0] if left[0] is None or right[0] is None else None

    def _results(self, op: Op, state: State, operands: list[Value]) -> list[Value] | None:
        """What the instruction leaves on the stack; the rest is unknown. None if it does not come back."""
        world = self.world
        match op.kind:
            case "constant":
                return [(op.value,)]
            case "blank" | "import_star" if op.name == "LOAD_BUILD_CLASS" or op.kind == "import_star":
                raise TooMuch
            case "null":
                return [_EMPTY]
            case "copy":
                return [state[-op.arg]]
            case "swap":
                state[-1], state[-op.arg] = state[-op.arg], state[-1]
            case "push_error":
                world.throw(operands[0])
                return [UNKNOWN, operands[0]]
            case "keep_top" | "to_tuple":
                return operands[-1:]
            case "load_local" | "store_local" | "load_cell" | "store_cell" | "load_name" | "store_name":
                return self._variable(op, state, operands)
            case "load_attribute" | "import_from":
                return _callee(op, ghost_objects.attribute(world, operands[0] if operands else state[-1], op.value, op))
            case "load_super":
                return _callee(op, ghost_objects.inherited(world, operands[1], operands[2], op.value, op))
            case "store_attribute" if op.pops == 1:
                ghost_objects.delete_attribute(world, operands[0], op.value, op)
            case "store_attribute":
                ghost_objects.set_attribute(world, operands[1], op.value, operands[0], op)
            case "load_item":
                key = operands[1] if op.pops == 2 else self._slice(op, operands[1:])
                return [ghost_objects.item(world, operands[0], key, op)]
            case "store_item":
                value, key = operands[0], operands[2] if op.pops == 3 else self._slice(op, operands[2:])
                if not all(map(atoms.is_constant, key)):  # it may be a slice
                    ghost_iteration.search(world, value, op)
                if any(map(ghost_objects.is_slice, key)):
                    value = union([value, world.elements(value)])
                ghost_objects.set_item(world, operands[1], key, value, op)
            case "delete_item":
                ghost_objects.set_item(world, operands[0], operands[1], None, op)
            case "combine" if op.name == "BUILD_SLICE":
                return [self._slice(op, operands)]
            case "combine" if op.name in _WRAPPING:
                return [union([*operands, world.nested(op, union(operands))])] * op.pushes
            case "operate" | "combine" | "contains" | "truth":
                return [self._operate(op, operands)]
            case "build" | "build_dict":
                return [self._build(op, operands)]
            case "add" | "extend":
                added = operands[-1] if op.kind == "add" else ghost_iteration.advance(world, operands[0], op)
                for target in state[-op.arg]:
                    world.change(target, added, appends=True)
            case "unpack":
                return self._unpack(op, operands[0])
            case "iterate":
                return [ghost_iteration.iterate(world, operands[0], op)]
            case "yield":
                self.yielded = union([self.yielded, operands[0]])
                self._waits()
                return [world.sent()]
            case "call" | "call_spread":
                return self._call(op, state, operands)
            case "function":
                return [self._function(op, operands)]
            case "import":
                return [ghost_calls.imported(world, op.value, operands[0], operands[1], self.scope)]
            case "enter":
                return ghost_objects.enter(world, operands[0], "ASYNC" in op.name, op)
            case "exit":
                leave, *receiver = state[-3 - opcodes.EXIT_SLOTS : -3]
                manager = tuple(each for value in receiver for each in value if each is not memory.NULL)
                given = [manager] * bool(manager) + [UNKNOWN, world.thrown, UNKNOWN]
                ghost_calls.call(world, leave, Args(given, {}), op)
            case "match_class" | "match_keys" | "inspect":
                if op.kind == "match_class":
                    ghost_calls.call(world, (isinstance,), Args(operands[:2], {}), op)
                subject = operands[0] if operands else state[-2 if op.kind == "match_keys" else -1]
                return [(world.fresh(op, ghost_objects.parts(world, subject, op, operands[2:])), DATA)]
        return []

    def _slice(self, op: Op, bounds: list[Value]) -> Value:
        return (self.world.fresh(op, union(bounds), cls=slice),)

    def _variable(self, op: Op, state: State, operands: list[Value]) -> list[Value]:
        world, value = self.world, operands[-1] if operands else UNKNOWN
        if op.kind == "load_local":
            return [tuple(DATA if each is memory.NULL else each for each in state[slot]) for slot in op.slots]
        if op.kind == "store_local":
            for slot, value in zip(op.slots, operands[::-1] or [UNKNOWN], strict=False):
                earlier, state[slot] = state[slot], value
                if self.shadow and not world.muted and slot not in self.code.cells:
                    for each in filter(atoms.is_live, earlier):  # the code after this finds what a finalizer has done
                        with world.putting_off(True):
                            ghost_objects.special(world, each, "__del__", op)
                    self.stored[slot] = union([self.stored.get(slot, ()), value])
                    world.refer(value)
            return [state[op.slots[1]]] if op.pushes else []
        if op.kind == "load_cell":
            return [union(map(world.cell, state[op.arg]))]
        if op.kind == "store_cell":
            for cell in state[op.arg]:
                world.set_cell(cell, value)
            return []
        scopes = [(self.scope,)] if op.name.endswith("_GLOBAL") else [self.namespace, (self.scope,)]
        if op.kind == "store_name":
            world.set_name(scopes[0][0], op.value, value)
            return []
        return _callee(op, world.name([each[0] for each in scopes], op.value))

    def _operate(self, op: Op, operands: list[Value]) -> Value:
        if op.kind == "truth" and self.world.is_empty(operands[0]):
            return (op.name != "TO_BOOL",)
        constants = [known(each) for each in operands]
        given = union(operands)
        if op.name in ("COMPARE_OP", "CONTAINS_OP") and all(map(atoms.references, operands)):
            given = union([given, self.world.elements(given)])
        computed = ghost_objects.implied(self.world, _IMPLIED.get(op.name, ()), given, op)
        if op.kind == "contains":
            ghost_iteration.search(self.world, operands[1], op)
        if op.name == "IS_OP":
            same = self._is(*operands)
            return UNKNOWN if same is None else (same != bool(op.arg),)
        if (
            all(each is not peek.ABSENT for each in constants)
            and (result := _evaluate(op, constants)) is not peek.ABSENT
        ):
            return (result,)
        if op.name != "BINARY_OP":
            return union([UNKNOWN, computed])
        return ghost_objects.binary(self.world, operands[0], op.shown, operands[1], op)

    def _build(self, op: Op, operands: list[Value]) -> Value:
        made = self.world.fresh(op)
        made.is_display = True
        self.world.may_keep(operands)
        if op.name == "BUILD_TUPLE":
            made.is_tuple, keys = True, [(index,) for index in range(len(operands))]
        elif op.name == "BUILD_MAP":
            keys, operands = operands[::2], operands[1::2]
        else:
            keys = [(key,) for key in operands.pop()[0]] if op.kind == "build_dict" else [UNKNOWN] * len(operands)
        for key, value in zip(keys, operands, strict=True):
            self.world.put(made, known(key), value)
        return (made,)

    def _unpack(self, op: Op, packed: Value) -> list[Value]:
        exact = [each for each in packed if op.name != "UNPACK_EX" and width(each) == op.arg]
        rest = tuple(each for each in packed if all(each is not other for other in exact))
        anything = union([ghost_iteration.advance(self.world, rest, op)]) if rest else ()
        if op.name == "UNPACK_EX":
            anything = union([anything, (self.world.fresh(op, anything),)])
        parts = [[self.world.item(each, (index,)) for each in exact] for index in range(op.pushes)]
        return [union([anything, *each]) for each in reversed(parts)]

    def _call(self, op: Op, state: State, operands: list[Value]) -> list[Value] | None:
        if op.closes and opcodes.EXIT_SLOTS == 1:  # `enter` has stood for it, or the real path runs it
            return []
        names = operands.pop()[0] if op.name == "CALL_KW" else op.names
        lower, upper, *given = operands
        if all(each is memory.NULL for each in lower):
            callee = upper
        else:
            callee, given = lower, given if any(each is memory.NULL for each in upper) else [upper, *given]
        if op.kind == "call_spread":
            args = ghost_calls.spread(self.world, given, op)
        else:
            split = len(given) - len(names)
            args = Args(given[:split], dict(zip(names, given[split:], strict=True)))
        if not given and callee[0] is super and "__class__" in self.code.variables:
            slots = (self.code.variables.index("__class__"), 0)
            args = args.after(
                *(union(map(self.world.cell, state[at])) if at in self.code.cells else state[at] for at in slots)
            )
        result = ghost_calls.call(self.world, callee, args, op)
        self.exits = self.exits or not result
        return [result] if result else None

    def _function(self, op: Op, operands: list[Value]) -> Value:
        *extras, (made, *_) = operands
        if type(made) is types.CodeType:
            made = self.world.closures.setdefault(op, Closure(made, self.scope))
        for flag, extra in zip((flag for flag in (1, 2, 4, 8, 16) if op.arg & flag), extras, strict=False):
            if flag == 8 and type(extra[0]) is Fresh:
                made.cells = [extra[0].fields.get(index, ()) for index in range(len(made.cells))]
            elif flag in (1, 2):
                made.defaults = union([made.defaults, self.world.elements(extra)])
        return (made,)


def width(atom: Any) -> int | None:
    return len(atom) if type(atom) is tuple else len(atom.fields) if type(atom) is Fresh and atom.is_tuple else None


def _callee(op: Op, value: Value) -> list[Value]:
    if not op.pushes_null:
        return [value]
    return [value, _EMPTY] if opcodes.CALLEE_FIRST else [_EMPTY, value]


def _evaluate(op: Op, values: list[Any]) -> Any:
    """Enough to decide a test, and to spell a key or the name of a file."""
    try:
        if op.name == "COMPARE_OP":
            return _COMPARISONS[op.value](*values)
        if op.kind == "truth":
            return bool(values[0]) == (op.name == "TO_BOOL")
        if op.kind == "contains":
            return (values[0] in values[1]) != bool(op.arg)
        if op.name == "BINARY_OP" and op.shown in ("+", "/") and not any(type(each) is tuple for each in values):
            return operator.add(*values) if op.shown == "+" else operator.truediv(*values)
        if op.name == "BUILD_STRING" or (op.name in ("FORMAT_VALUE", "FORMAT_SIMPLE") and not op.arg):
            return "".join(map(format, values))
    except (TypeError, ValueError, ArithmeticError):
        pass
    return peek.ABSENT


def run_function(
    world: World, code: types.CodeType, scope: dict[str, Any], state: State, start: Op | None = None
) -> Walker:
    compiled = listing.of(code)
    walker = Walker(world, compiled, scope)
    walker.run(start or compiled.ops[0], state)
    if not walker.returned and code.co_exceptiontable:
        walker.only_fails = True
        walker.run(start or compiled.ops[0], state)
    return walker


def run_again(world: World, entry: Entry, state: State) -> None:
    if entry.ops is None:
        run_function(world, entry.code.code, entry.scope, state, entry.start)
    else:
        Walker(world, entry.code, entry.scope, entry.ops, entry.free).run(entry.start, state)
