"""The way not taken: walk code that healed state kept from running, and label all that it would have written.

The walk runs none of the program's code. It follows bytecode with sets of live objects, so it tells apart the same
objects and fields as the monitor does. A check or a write of protected state on the way is a violation.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..bytecode import listing, memory, peek
from ..bytecode.listing import Listing, Op
from ..bytecode.regions import Region
from . import (
    atoms,
    callees,
    effects,
    ghost_calls,
    ghost_iteration,
    ghost_models,
    ghost_objects,
    ghost_steps,
    lifetimes,
    marks,
    members,
    natives,
    pools,
    rivals,
    samples,
    survey_targets,
)
from .atoms import DATA, UNKNOWN, Args, Value, union
from .callees import Call
from .delays import Delay
from .ghost_heap import World
from .labels import Label
from .others import Known, Others, one_question
from .shadow import Shadow
from .survey import Survey

if TYPE_CHECKING:
    from .engine import Monitor

_READ_ONLY_MODULES = ("dataclasses", "pprint", "json", "json.encoder", "json.decoder", "copy", "reprlib", "textwrap")
_TOO_LARGE = "too large to walk"
_BUILDING = ("build", "build_dict")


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
    monitor: Monitor,
    shadow: Shadow,
    label: Label,
    start: Op,
    region: Region,
    slots: list[Any],
    *,
    wary: bool = False,
    dropped: Sequence[Any] = (),
) -> Ending:
    """`wary`: part of the code has run already, so the heap does not show which way it went.

    A survey stands for the way taken too, so it also gets the slots that this way has `dropped`.
    """
    world = World(monitor, shadow, label, wary=wary)
    if (
        not wary
        and shadow.frame.f_globals.get("__name__") in _READ_ONLY_MODULES
        and not _may_copy_by_hook(shadow, world)
    ):
        return _own_work(world, region, slots)
    if region.too_large or _TOO_LARGE in shadow.code.derived:
        return _survey(monitor, shadow, label, region, [*slots, *dropped])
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
    walker = ghost_steps.Walker(world, shadow.code, frame.f_globals, region.ops, region.free)
    walker.namespace, walker.shadow = (memory.namespace_of(frame),), shadow
    walker.joins = _open_joins(shadow, region)
    world.is_in_order = not (wary or monitor.threaded or frame.f_code.co_flags & peek.SUSPENDS)
    if not world.attempt(lambda: walker.run(start, _with_element(world, shadow.code, start, state))):
        region.too_large = True
        if callees.is_standard_scope(frame.f_globals):  # its other branches would cost as much
            shadow.code.derived[_TOO_LARGE] = True
        return _survey(monitor, shadow, label, region, [*slots, *dropped])
    left = [each for end in walker.ends for value in end[max(region.base, variables) :] for each in value]
    found = Known(atoms.references((*left, *world.thrown)))
    results = Known(atoms.references((*walker.returned, *walker.yielded)))
    if frame.f_code.co_flags & inspect.CO_GENERATOR:  # it would have come in a `StopIteration`
        rivals.note_native(monitor, shadow, label, walker.returned)
    for kept in lifetimes.with_endings(monitor, world.references.values()):
        lifetimes.decided(monitor, shadow, kept, label)
    shadow.unsure |= {slot for slot in walker.stored if slots[slot] is memory.NULL and not wary}
    for slot in walker.stored:
        written = Known(atoms.references(walker.stored[slot]))
        shadow.labels[slot] = world.note().among(written).joined(before[slot])
        lifetimes.decided(monitor, shadow, slots[slot], label)
    return Ending(found, walker.exits or world.may_raise, may_fail=walker.may_fail, results=results)


def _open_joins(shadow: Shadow, walked: Region) -> dict[Op, tuple[int, Value]]:
    """An error in one arm of `a if healed else b` skips code that could have got the other arm's value."""
    found: dict[Op, tuple[int, Value]] = {}
    for active in shadow.regions:
        join, base = active.region.join, active.region.base
        if active.strong and join and join.depth > base and join in walked.ops:
            lowest, others = found.get(join, (base, UNKNOWN))
            found[join] = min(base, lowest), union([others, tuple(active.label.alternatives(None))])
    return found


def _with_element(world: World, code: Listing, start: Op, state: list[Value]) -> list[Value]:
    """The body of a loop starts with an element on the stack."""
    head = code.ops[start.index - 1]
    if not head.is_loop or head.next is not start:
        return state
    if head.kind == "advance":
        return [*state[:-1], ghost_iteration.advance(world, state[-2], head)]
    return [*state[:-1], (world.fresh(head, ghost_objects.parts(world, state[-2], head, [])),)]


def _may_copy_by_hook(shadow: Shadow, world: World) -> bool:
    """In an object that healed state could have picked. Its copy may then be any other."""

    def has_hook(thing: Any) -> bool:
        cls = members.class_of(thing)
        if cls and any(peek.is_wrapped(peek.class_attribute(cls, name)) for name in ghost_models.COPYING):
            return not callees.is_standard(peek.class_name(cls))
        hooks = effects.members_named(cls, frozenset(ghost_models.COPYING)) if cls else []
        return any(world.monitor.protected.is_programs(each.__code__.co_filename) for each in hooks)

    others = [each.others for each in shadow.labels if each] if shadow.frame.f_globals["__name__"] == "copy" else []
    return bool(samples.where(pools.within(world.marks, [], filter(None, others)), has_hook))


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
        else:
            label = shadow.labels[slot]
            for each in (value, *(label.alternatives(value) if label else ())):
                world.monitor.mutate(each, world.note()) if natives.streams_behind(each) else None
    for op in (each for each in region.ops if each.kind == "store_local"):
        for slot in op.slots[: op.pops or 1]:
            shadow.labels[slot] = world.note().joined(shadow.labels[slot])
    given = [(value, label) for value, label in zip(values, shadow.labels, strict=False) if value is not peek.ABSENT]
    names = effects.asked_by("copy.deepcopy")
    if world.monitor.protected.effects().in_any(names) and not world.attempt(
        lambda: ghost_objects.ask(world, names, union(world.loaded(*each) for each in given), shadow.op)
    ):
        return _survey(world.monitor, shadow, world.label, region, slots)
    own = (each for each in values if type(each) is types.FunctionType)
    if hooks := [each for each in own if world.monitor.protected.is_programs(each.__code__.co_filename)]:
        go_on(world.monitor, shadow, world.label, [], hooks)
    return Ending(None, False)


def _survey(monitor: Monitor, shadow: Shadow, label: Label, region: Region, slots: list[Any]) -> Ending:
    ops = [op for op in region.ops if op not in region.free]
    targets = [] if monitor.standing else survey_targets.among(monitor.marks, shadow, ops, slots)
    apart = {op for each in targets for op in (each.load, each.store)}
    survey = _survey_ops(World(monitor, shadow, label, wary=True), [op for op in ops if op not in apart], slots)
    if any(survey.has_met(cls) for each in targets for cls in peek.mro(type(each.owner))[:-1]):  # it may get a hook
        survey = _survey_ops(World(monitor, shadow, label, wary=True), ops, slots)
    survey_targets.write(survey.world, targets, survey.label)
    for op in (each for each in ops if each.kind == "store_local"):
        for slot in op.slots[: op.pops or 1]:
            shadow.labels[slot] = survey.label.joined(shadow.labels[slot])
    return Ending(survey.label.others, False, surveyed=True, results=survey.label.others)


def _survey_ops(world: World, ops: list[Op], slots: list[Any]) -> Survey:
    shadow, frame = world.shadow, world.shadow.frame
    named = {slot for op in ops if op.kind.endswith(("_local", "_cell")) for slot in op.slots}
    if any(op.kind == "load_name" and op.value in ("locals", "vars", "eval", "exec") for op in ops):
        named |= set(range(len(slots)))
    named |= {0, *shadow.code.cells, *range(len(shadow.code.variables), len(slots))}
    values = [slots[slot] for slot in named if slot < len(slots) and slots[slot] is not memory.NULL]
    labels = (shadow.labels[slot] for slot in named if slot < len(slots))
    with one_question():
        others = [each for label_ in labels if label_ for each in label_.alternatives(None)]
    cells = {shadow.code.variables[slot]: slots[slot] for slot in shadow.code.cells}
    (survey := Survey(world)).run(ops, [memory.namespace_of(frame), frame.f_globals], cells, [*values, *others])
    return survey


def call_instead(
    monitor: Monitor, shadow: Shadow, made: Call, others: list[Any], *, in_order: bool = True
) -> Others | None:
    """Healed state has picked the callee, and could have picked any of these. Gives what they would have returned.

    Without `in_order`, any argument may go to any parameter.
    """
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
        is_method = _has_receiver(shadow) or any(
            peek.is_a(each, (types.MethodType, types.BuiltinMethodType, atoms.Method)) for each in candidates
        )
        ways = [Args(each, named) for each in options[: 1 + is_method]]
        if made.spread or not in_order:
            ways = [Args([], {}, union([*ways[0].all(), world.loaded(DATA, made.spread) if made.spread else ()]))]
        if not _attempt(
            world, lambda: results.extend(ghost_calls.call(world, candidates, each, shadow.op) for each in ways)
        ):
            passed = atoms.references(union(ways[0].all()))
            results.append(_survey_instead(world, [*candidates, *made.values(), *passed]))
    return Known(atoms.references(union(results))) if results else None


def call_with_any(monitor: Monitor, shadow: Shadow, made: Call) -> list[Any]:
    """Healed state decides which arguments it gets. Gives what it could have returned."""
    assert made.spread
    world, results = World(monitor, shadow, made.spread.among(None), wary=False), list[Value]()
    with one_question():
        given = union([world.loaded(DATA, made.spread), *(world.loaded(*each) for each in made.all())])
    if not world.attempt(
        lambda: results.append(ghost_calls.call(world, (made.function,), Args([], {}, given), shadow.op))
    ):
        results.append(_survey_instead(world, [made.function, *given]))
    return atoms.references(union(results))


def operate_instead(monitor: Monitor, shadow: Shadow, label: Label, operands: list[callees.Argument]) -> Others | None:
    """The frame's instruction, on all that these operands could have been. Gives what it would have given."""
    world, op = World(monitor, shadow, label.among(None), wary=False), shadow.op
    below = op.depth - len(operands)
    with one_question():
        given = [world.loaded(*each) for each in operands]
    state = [*((each,) for each in memory.slots(shadow.frame, 0, below)), *given]
    walker = ghost_steps.Walker(world, shadow.code, shadow.frame.f_globals, {op})
    if not _attempt(world, lambda: walker.run(op, state)):
        return Known(_survey_instead(world, atoms.references(union(given)), op))
    return Known(atoms.references(union(value for end in walker.ends for value in end[below:])))


def _has_receiver(shadow: Shadow) -> bool:
    """The interpreter has put the object in front of the arguments, which it does only for a plain method."""
    pending = shadow.pending
    return bool(pending and pending.op.kind == "call" and all(each is not memory.NULL for each in pending.values[:2]))


def go_on(
    monitor: Monitor,
    shadow: Shadow,
    label: Label,
    things: list[Any],
    functions: list[Any],
    *,
    delay: Delay = Delay.NONE,
    arguments: Sequence[Any] = (),
) -> list[Any]:
    """Healed state has decided how far native code advanced these things, and how often it called these functions.

    Gives the objects that they would have yielded or returned. If the code waits, the one thing is its generator.
    The functions get what the things give, and any of `arguments`.
    """
    results: list[Value] = []
    if shadow.role == "plumbing" or shadow.surveyed:
        return []
    world = World(monitor, shadow, label.among(None), wary=False)
    world.delay = delay
    if delay is Delay.WAITS:
        (world.waiter,) = things

    def follow() -> None:
        world.sent(tuple(arguments))
        if errors := tuple(each for each in arguments if peek.is_a(each, BaseException)):
            world.throw(errors)
        given = ghost_iteration.advance(world, tuple(things), shadow.op)
        passed = union([given, (DATA, *arguments)]) if arguments else given
        results.extend([given, ghost_calls.call(world, tuple(functions), Args([], {}, passed), shadow.op)])

    if not _attempt(world, follow):
        results.append(_survey_instead(world, [*things, *functions, *arguments], is_late=delay is Delay.PUT_OFF))
    return atoms.references(union(results))


def go_on_from(
    monitor: Monitor, shadow: Shadow, label: Label, ended: types.FrameType, start: Op, state: list[Value]
) -> Value:
    """An error has left this frame. Gives what it would have returned.

    A second call may not find what this one had taken into its variables.
    """
    world, ends = World(monitor, shadow, label, wary=True), list[ghost_steps.Walker]()
    if _attempt(
        world, lambda: ends.append(ghost_steps.run_function(world, ended.f_code, ended.f_globals, state, start))
    ):
        return union([ends[-1].returned, ends[-1].yielded])
    return _survey_instead(world, [memory.function_of(ended), *atoms.references(union(state))])


def operate_in(
    monitor: Monitor, shadow: Shadow, label: Label, frame: types.FrameType, op: Op, state: list[Value]
) -> None:
    """One instruction of a frame that has failed."""
    world = World(monitor, shadow, label, wary=True)
    walker = ghost_steps.Walker(world, listing.of(frame.f_code), frame.f_globals, {op})
    if not _attempt(world, lambda: walker.run(op, state)):
        _survey_instead(world, atoms.references(union(state[op.depth - op.pops :])), op)


def _survey_instead(world: World, things: list[Any], *ops: Op, is_late: bool = False) -> Value:
    """In the place of a walk that was too much. Gives what the code could have given."""
    survey = Survey(World(world.monitor, world.shadow, world.label, wary=True), is_late=is_late)
    survey.run(ops, [{}], {}, things)
    return tuple(survey.label.alternatives(None))


def _attempt(world: World, action: Callable[[], object]) -> bool:
    """Not in code that has been too much before."""
    return _TOO_LARGE not in world.shadow.code.derived and world.attempt(action)


def is_pure(monitor: Monitor, shadow: Shadow, function: types.FunctionType) -> bool:
    """It changes nothing, and reads only its arguments. The standard library's cached functions are so."""
    if not monitor.protected.is_programs(function.__code__.co_filename):
        return True
    derived = listing.of(function.__code__).derived
    if "pure" not in derived:
        world = World(monitor, shadow, Label(None, "", 0, ""), wary=True)
        world.muted = True
        is_walked = world.attempt(lambda: ghost_calls.call(world, (function,), Args([], {}, UNKNOWN), shadow.op))
        derived["pure"] = is_walked and not world.impure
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
