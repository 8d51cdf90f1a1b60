"""The way not taken: walk code that healed state kept from running, and label all that it would have written.

The walk runs none of the program's code. It follows bytecode with sets of live objects, so it tells apart the same
objects and fields as the monitor does. A check or a write of protected state on the way is a violation.
"""

from __future__ import annotations

import heapq
import operator
import types
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from ..bytecode import listing, memory, opcodes, peek
from ..bytecode.listing import Listing, Op
from ..bytecode.regions import Region, real_handler
from . import atoms, callees, ghost_calls, lifetimes, marks, natives
from .atoms import DATA, UNKNOWN, Closure, Fresh, Value, known, union
from .callees import Call
from .ghost_heap import TooMuch, World
from .labels import Label
from .others import Known, Others, one_question
from .shadow import Shadow
from .survey import Survey

if TYPE_CHECKING:
    from .engine import Monitor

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
    **dict.fromkeys(("TO_BOOL", "UNARY_NOT"), ("__bool__", "__len__")),
    **dict.fromkeys(
        ("FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC", "CONVERT_VALUE"), ("__format__", "__str__", "__repr__")
    ),
    "COMPARE_OP": ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"),
    "CONTAINS_OP": ("__contains__", "__eq__", "__hash__"),
}
_READ_ONLY_MODULES = ("dataclasses", "pprint", "json", "json.encoder", "json.decoder", "copy", "reprlib", "textwrap")
_BUILDING = ("build", "build_dict")
State = list[Value]


class Ending(NamedTuple):
    #: The objects that it would have left on the stack, or raised.
    references: Others | None
    #: A call on the way would have ended the program, or raised whatever happens.
    exits: bool
    #: All that the region could write is labelled, whichever way it goes.
    surveyed: bool = False
    #: An operation on the way could have raised an error.
    may_fail: bool = True
    #: The objects that the function would have returned or yielded.
    results: Others | None = None


def walk(
    monitor: Monitor, shadow: Shadow, label: Label, start: Op, region: Region, slots: list[Any], *, wary: bool = False
) -> Ending:
    """`wary`: part of the code has run already, so the heap does not show which way it went."""
    world = World(monitor, shadow, label, wary=wary)
    if not wary and shadow.frame.f_globals.get("__name__") in _READ_ONLY_MODULES:
        return _own_work(world, region, slots)
    variables = len(shadow.code.variables)
    before = list(shadow.labels)
    with one_question():  # a variable that the code does not read needs no alternatives
        read = [
            each if slot >= variables or slot in region.reads else each and each.among(None)
            for slot, each in enumerate(before)
        ]
        state = [world.loaded(*each) for each in zip(slots[: start.depth], read, strict=False)]
    state = [*((slots[slot],) if slot in shadow.code.cells else each for slot, each in enumerate(state))]
    state += [UNKNOWN] * (start.depth - len(state))
    frame = shadow.frame
    walker = Walker(world, shadow.code, frame.f_globals, region.ops, region.free)
    walker.namespace, walker.shadow = (memory.namespace_of(frame),), shadow
    try:
        if region.too_large:
            raise TooMuch
        world.until_stable(lambda: walker.run(start, _with_element(world, shadow.code, start, state)))
    except TooMuch:
        region.too_large = True
        return _survey(monitor, shadow, label, region, slots)
    left = [each for end in walker.ends for value in end[max(region.base, variables) :] for each in value]
    found = Known(atoms.references((*left, *world.thrown)))
    results = Known(atoms.references((*walker.returned, *walker.yielded)))
    for kept in (each for each in world.references.values() if atoms.is_live(each) and lifetimes.is_finalized(each)):
        lifetimes.decided(monitor, shadow, kept, label)
    shadow.unsure |= {slot for slot in walker.stored if slots[slot] is memory.NULL and not wary}
    for slot in walker.stored:
        written = Known(atoms.references(walker.stored[slot]))
        shadow.labels[slot] = world.note().among(written).joined(before[slot])
        lifetimes.decided(monitor, shadow, slots[slot], label)
    return Ending(found, walker.exits or world.may_raise, may_fail=walker.may_fail, results=results)


def _with_element(world: World, code: Listing, start: Op, state: State) -> State:
    """The body of a loop starts with an element on the stack."""
    head = code.ops[start.index - 1]
    if head.kind != "advance" or head.next is not start:
        return state
    return [*state[:-1], ghost_calls.advance(world, state[-2], head)]


def _own_work(world: World, region: Region, slots: list[Any]) -> Ending:
    """Such code changes only what it is building and the stream that it writes to, and calls the program's hooks."""
    shadow = world.shadow
    values = [peek.cell_content(each) if type(each) is types.CellType else each for each in slots]
    count = callees.parameter_count(shadow.frame.f_code)
    built = {
        op.next.slots[0]
        for op in shadow.code.ops
        if op.kind in _BUILDING and op.next and op.next.kind.startswith("store")
    }
    built |= {op.depth - op.pops - op.arg for op in region.ops if op.kind in ("add", "extend")}
    for slot, value in enumerate(values):
        if slot in built and slot >= count:
            world.marks.set_whole(value, world.note())
        elif natives.streams_behind(value)[:1]:
            world.monitor.mutate(value, world.note())
    for op in (each for each in region.ops if each.kind == "store_local"):
        for slot in op.slots[: op.pops or 1]:
            shadow.labels[slot] = world.note()
    own = (each for each in values if type(each) is types.FunctionType)
    if hooks := [each for each in own if world.monitor.protected.origin(each.__code__.co_filename) == "project"]:
        go_on(world.monitor, shadow, world.label, [], hooks)
    return Ending(None, False)


def _survey(monitor: Monitor, shadow: Shadow, label: Label, region: Region, slots: list[Any]) -> Ending:
    world, frame = World(monitor, shadow, label, wary=True), shadow.frame
    ops = [op for op in region.ops if op not in region.free]
    named = {slot for op in ops if op.kind.endswith(("_local", "_cell")) for slot in op.slots}
    named |= {0, *shadow.code.cells, *range(len(shadow.code.variables), len(slots))}
    values = [slots[slot] for slot in named if slot < len(slots) and slots[slot] is not memory.NULL]
    others = [each for label_ in shadow.labels[: len(slots)] if label_ for each in label_.alternatives(None)]
    cells = {shadow.code.variables[slot]: slots[slot] for slot in shadow.code.cells}
    Survey(world).run(ops, [memory.namespace_of(frame), frame.f_globals], cells, [*values, *others])
    for op in (each for each in ops if each.kind == "store_local"):
        for slot in op.slots[: op.pops or 1]:
            shadow.labels[slot] = world.note()
    return Ending(None, False, surveyed=True)


def call_instead(monitor: Monitor, shadow: Shadow, made: Call, others: list[Any]) -> Others | None:
    """Healed state has picked the callee, and could have picked any of these. Gives what they would have returned."""
    results: list[Value] = []
    assert made.label
    candidates = tuple(each for each in others if _may_act(each) and not _is_same_method(each, made))
    if shadow.role == "plumbing" or shadow.surveyed:
        return None
    for method in filter(_is_plain_method, others):
        if method.__name__ not in natives.READ_ONLY and natives.is_changeable(method.__self__):
            monitor.mutate(method.__self__, shadow.step(made.label.among(None), "it could have been changed instead"))
            monitor.marks.add_former(
                method.__self__, made.values()[type(made.function) is types.MethodDescriptorType :]
            )
    if candidates:
        world = World(monitor, shadow, made.label.among(None), wary=False)
        given = [world.loaded(*each) for each in made.arguments]
        named = {name: world.loaded(*each) for name, each in made.keywords.items()}
        options = [given, given[1:]] if given and type(made.function) is not types.MethodType else [given]
        is_method = any(
            peek.is_exactly(each, (types.MethodType, types.BuiltinMethodType, atoms.Method)) for each in candidates
        )
        ways = [ghost_calls.Args(each, named) for each in options[: 1 + is_method]]
        try:
            world.until_stable(
                lambda: results.extend(ghost_calls.call(world, candidates, each, shadow.op) for each in ways)
            )
        except TooMuch:
            Survey(World(monitor, shadow, world.label, wary=True)).run([], [{}], {}, [*candidates, *made.values()])
    return Known(atoms.references(union(results))) if results else None


def go_on(monitor: Monitor, shadow: Shadow, label: Label, things: list[Any], functions: list[Any]) -> list[Any]:
    """Healed state has decided how far native code advanced these things, and how often it called these functions.

    Gives the objects that they would have yielded or returned.
    """
    results: list[Value] = []
    if shadow.role == "plumbing" or shadow.surveyed:
        return []
    world = World(monitor, shadow, label.among(None), wary=False)

    def follow() -> None:
        given = ghost_calls.advance(world, tuple(things), shadow.op)
        results.extend([given, ghost_calls.call(world, tuple(functions), ghost_calls.Args([], {}, given), shadow.op)])

    try:
        world.until_stable(follow)
    except TooMuch:
        Survey(World(monitor, shadow, world.label, wary=True)).run([], [{}], {}, [*things, *functions])
    return atoms.references(union(results))


def other_hooks(monitor: Monitor, shadow: Shadow, target: callees.Argument, *names: str) -> None:
    """Healed state could have picked an object of another class, which has code of its own for this."""
    thing, label = target
    hooks = []
    for other in label.alternatives(thing) if label else ():
        for name in names if atoms.is_live(other) and type(other) is not type(thing) else ():
            member = peek.class_attribute(type(other), name)
            hook = member.fset if type(member) is property else member if name.startswith("__") else None
            hooks += [types.MethodType(hook, other)] if type(hook) is types.FunctionType else []
    if label and hooks:
        go_on(monitor, shadow, label, [], hooks)


def is_pure(monitor: Monitor, shadow: Shadow, function: types.FunctionType) -> bool:
    """It changes nothing, and reads only its arguments. A library's cached functions are taken to be so."""
    if monitor.protected.origin(function.__code__.co_filename) != "project":
        return True
    derived = listing.of(function.__code__).derived
    if "pure" not in derived:
        world = World(monitor, shadow, Label(None, "", 0, ""), wary=True)
        world.muted = True
        try:
            world.until_stable(
                lambda: ghost_calls.call(world, (function,), ghost_calls.Args([], {}, UNKNOWN), shadow.op)
            )
        except TooMuch:
            world.impure = True
        derived["pure"] = not world.impure
    return bool(derived["pure"])


def _is_plain_method(callee: Any) -> bool:
    """Of a text or a collection. It changes nothing else, and what it gives is found without a walk."""
    return type(callee) is types.BuiltinMethodType and peek.is_a(callee.__self__, (str, bytes, *marks.COLLECTIONS))


def _may_act(callee: Any) -> bool:
    if atoms.is_live(callee):
        return callable(callee) and not _is_plain_method(callee)
    return callee is not DATA and callee is not memory.NULL


def _is_same_method(other: Any, made: Call) -> bool:
    if type(other) is not types.MethodType:
        return False
    return other.__func__ is made.function and other.__self__ is made.find(0)[0]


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
        self.stored: dict[int, Value] = {}
        self.ends: list[State] = []
        self.returned: Value = ()
        self.yielded: Value = ()
        self.exits = self.may_fail = False
        self._is_own = world.monitor.protected.origin(code.code.co_filename) == "project"

    def run(self, start: Op, state: State) -> None:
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
        if op.kind == "raise" and op.pops:
            self.world.throw(state[-op.pops])
        handler = real_handler(op) if op.kind not in _CANNOT_RAISE else None
        if (
            handler
            and (handler.kind == "except" or op.kind in ("raise", "reraise"))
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
        if op.kind == "branch":
            self._branch(op, state, operands[0])
        elif op.kind == "advance":
            self._flow(op.next, [*state, ghost_calls.advance(self.world, state[-1], op)])
            self._flow(op.target, state)
        elif op.kind == "send":
            result = ghost_calls.advance(self.world, state[-1], op)
            self.yielded = union([self.yielded, result])
            assert op.target
            self._flow(op.target, [*state[: op.target.depth - 1], result])
        elif op.kind == "return":
            self.returned = union([self.returned, operands[0] if operands else (op.value,)])
        elif (results := self._results(op, state, operands)) is not None:
            self._flow(op.next or op.target, [*state, *results, *[UNKNOWN] * (op.pushes - len(results))])

    def _branch(self, op: Op, state: State, tested: Value) -> None:
        jumps_if = "TRUE" in op.name or op.name.endswith("IF_NONE")
        value, outcome = known(tested), None
        ghost_calls.implied(self.world, () if op.name.endswith("NONE") else _IMPLIED["TO_BOOL"], tested, op)
        if op.pausing:
            outcome = False
        elif op.name.endswith("NONE"):
            outcome = self._is(tested, (None,))
        elif value is not peek.ABSENT:
            outcome = bool(value)
        if outcome is None or outcome == jumps_if:
            self._flow(op.target, [*state, tested])
        if outcome is None or outcome != jumps_if:
            self._flow(op.next, state)

    def _is(self, left: Value, right: Value) -> bool | None:
        if len(left) != 1 or len(right) != 1 or not all(map(atoms.is_live, (*left, *right))):
            return None
        if self.world.wary and not all(map(atoms.is_constant, (*left, *right))):
            return None
        return left[0] is right[0] if left[0] is None or right[0] is None else None

    def _results(self, op: Op, state: State, operands: list[Value]) -> list[Value] | None:
        """What the instruction leaves on the stack; the rest is unknown. None if it does not come back."""
        world = self.world
        match op.kind:
            case "constant":
                return [(op.value,)]
            case "null":
                return [_EMPTY]
            case "copy":
                return [state[-op.arg]]
            case "swap":
                state[-1], state[-op.arg] = state[-op.arg], state[-1]
            case "push_error":
                return [UNKNOWN, operands[0]]
            case "keep_top" | "to_tuple":
                return operands[-1:]
            case "load_local" | "store_local" | "load_cell" | "store_cell" | "load_name" | "store_name":
                return self._variable(op, state, operands)
            case "load_attribute" | "import_from":
                return _callee(op, ghost_calls.attribute(world, operands[0] if operands else state[-1], op.value, op))
            case "load_super":
                return _callee(op, ghost_calls.inherited(world, operands[1], operands[2], op.value, op))
            case "store_attribute":
                ghost_calls.set_attribute(world, operands[-1], op.value, operands[0] if op.pops > 1 else UNKNOWN, op)
            case "load_item":
                return [ghost_calls.item(world, operands[0], operands[1] if op.pops == 2 else (slice(None),), op)]
            case "store_item":
                value = operands[0]
                if op.pops != 3 or any(not atoms.is_constant(each) for each in operands[2]):  # it may be a slice
                    ghost_calls.search(world, value, op)
                if op.pops != 3 or self._is_slice(op):
                    value = union([value, world.elements(value)])
                ghost_calls.set_item(world, operands[1], operands[2] if op.pops == 3 else UNKNOWN, value, op)
            case "delete_item":
                ghost_calls.set_item(world, operands[0], operands[1], None, op)
            case "operate" | "combine" | "contains" | "truth":
                return [self._operate(op, operands)]
            case "build" | "build_dict":
                return [self._build(op, operands)]
            case "add" | "extend":
                added = operands[-1] if op.kind == "add" else ghost_calls.advance(world, operands[0], op)
                for target in state[-op.arg]:
                    world.change(target, added, appends=True)
            case "unpack":
                return self._unpack(op, operands[0])
            case "iterate":
                return [ghost_calls.iterate(world, operands[0], op)]
            case "yield":
                self.yielded = union([self.yielded, operands[0]])
            case "call" | "call_spread":
                return self._call(op, state, operands)
            case "function":
                return [self._function(op, operands)]
            case "import":
                return [ghost_calls.imported(world, op.value, operands[0], operands[1], self.scope)]
            case "enter":
                return [UNKNOWN, ghost_calls.enter(world, operands[0], "ASYNC" in op.name, op)]
            case "match_class" | "match_keys" | "inspect":
                subject = operands[0] if operands else state[-2 if op.kind == "match_keys" else -1]
                return [(world.fresh(op, ghost_calls.parts(world, subject, op)), DATA)]
        return []

    def _is_slice(self, store: Op) -> bool:
        key = self.code.ops[store.index - 1]
        return key.name == "BUILD_SLICE" or type(key.value) is slice

    def _variable(self, op: Op, state: State, operands: list[Value]) -> list[Value]:
        world, value = self.world, operands[-1] if operands else UNKNOWN
        if op.kind == "load_local":
            return [tuple(DATA if each is memory.NULL else each for each in state[slot]) for slot in op.slots]
        if op.kind == "store_local":
            for slot, value in zip(op.slots, operands[::-1] or [UNKNOWN], strict=False):
                state[slot] = value
                if self.shadow and not world.muted and slot not in self.code.cells:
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
        constants = [known(each) for each in operands]
        ghost_calls.implied(self.world, _IMPLIED.get(op.name, ()), union(operands), op)
        if op.kind == "contains":
            ghost_calls.search(self.world, operands[1], op)
        if op.name == "IS_OP":
            same = self._is(*operands)
            return UNKNOWN if same is None else (same != bool(op.arg),)
        if (
            all(each is not peek.ABSENT for each in constants)
            and (result := _evaluate(op, constants)) is not peek.ABSENT
        ):
            return (result,)
        if op.name != "BINARY_OP":
            return UNKNOWN
        return ghost_calls.binary(self.world, operands[0], op.shown, operands[1], op)

    def _build(self, op: Op, operands: list[Value]) -> Value:
        made = self.world.fresh(op)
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
        anything = union([ghost_calls.advance(self.world, rest, op)]) if rest else ()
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
            args = ghost_calls.Args(given[:split], dict(zip(names, given[split:], strict=True)))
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
                made.defaults = self.world.elements(extra)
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
    if not code.co_flags & 1:  # a class body has names of its own
        walker.namespace = (world.fresh(compiled.ops[0]),)
    walker.run(start or compiled.ops[0], state)
    return walker
