"""Special methods and properties that run, or do not, as healed state decides.

No instruction names them: the interpreter calls them on whichever object it is given, and native code on as many
elements as it needs. Most only compute. Those that may do more are walked, like a way not taken.
"""

from __future__ import annotations

import collections
import functools
import operator
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..bytecode import memory, peek
from ..bytecode.listing import Op
from . import atoms, callees, computed, ghost, iterators, marks, members, pools, reshaping, specials
from .computed import MISSING
from .effects import (
    ANY_ATTRIBUTE,
    ANY_PROPERTY,
    ATTRIBUTE,
    BY_NAME,
    PASSIVE,
    asked_by,
    gives_an_object,
    hook_names,
    is_hook,
)
from .labels import Label
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

SPREADING = frozenset(("__iter__", "__getitem__", "keys"))
#: A healed argument decides what they ask of the others.
_ASK_ARGUMENTS = (*BY_NAME, "builtins.isinstance", "builtins.issubclass")
#: Their result is what the special methods of the elements give.
_COMBINING = ("builtins.sum", "math.prod", "itertools.accumulate")
_OPERATORS = tuple(f"operator.{each}" for each in "add sub mul truediv and_ or_ xor matmul concat iadd ior".split())
_CALLS = ("call", "call_spread")


def could_run(monitor: Monitor, shadow: Shadow, pending: Pending, deciding: Label) -> None:
    """`deciding` is the healed state among the instruction's operands, or in what they gave it."""
    op, operands = pending.op, list(zip(pending.values, pending.labels, strict=False))
    is_plain = all(marks.is_scalar(value) and not (label and label.others) for value, label in operands)
    if is_plain or op.kind == "load_attribute" or not is_followed(shadow):
        return
    if is_traced(monitor, pending.call):  # only its `*` and `**` are the interpreter's work
        operands = operands[2:] if op.kind == "call_spread" else []
        others = _with_hooks(operands, SPREADING, pending.values)
        _walk(monitor, shadow, pending, deciding, _hooks(others, SPREADING, pending.values))
        return
    if not (names := _names(pending)):
        return
    has_effects = monitor.protected.effects().in_any(names)
    is_combined = pending.native in _COMBINING or any(each.name.startswith(_OPERATORS) for each in pending.handed)
    if is_searched := (has_effects and looks_inside(pending)) or is_combined:
        returned = pending.returned() if pending.returned else ()
        things = list(_inside(monitor, [*alternatives(operands), *pending.values, *returned]))
    else:
        things = _with_hooks([*operands, *pending.arguments], names, pending.values)
    # What it does with an object of one class counts for the others of that class.
    hooks = _hooks(things, names, [] if is_searched else pending.values)
    hooks += _inherited(monitor, [*things, *_inheriting(monitor, operands)], names) if has_effects else []
    if (is_searched and hooks) or (has_effects and _hooks([value for value, label in operands if label], names, [])):
        pending.control = pending.control or deciding.among(None)
    if op.kind != "load_item" and (factories := _factories(monitor, pending, names & MISSING)):
        hooks, pending.control = [*hooks, *factories], pending.control or deciding.among(None)
    if op.kind == "load_item" and (subscripting := _of_classes(operands[0])):
        hooks, has_effects = [*hooks, *subscripting], True
    given = things if is_searched else _operands(pending)
    is_given = has_effects or any(_hands_on(monitor, each) for each in hooks)
    _walk(monitor, shadow, pending, deciding, hooks, given if is_given else ())


def _factories(monitor: Monitor, pending: Pending, names: frozenset[str]) -> list[Any]:
    """Native code looks up keys in its operands, as `%` does."""
    tables = [each for each in map(computed.behind_view, pending.values) if peek.is_a(each, collections.defaultdict)]
    labels = (monitor.marks.attribute(each, "default_factory") for each in tables if names)
    others = [each for label in labels if label for each in label.alternatives(None) if members.may_be_called(each)]
    return [*computed.kept_hooks(tables, names), *others]


def _operands(pending: Pending) -> Iterator[Any]:
    """With all that they could have been, and the keys of an `itemgetter`."""
    operands = [*zip(pending.values, pending.labels, strict=False), *pending.arguments]
    for each in (*(value for value, _ in operands), *alternatives(operands)):
        yield from marks.reachable([each], deep=False) if type(each) is operator.itemgetter else [each]


def _of_classes(container: callees.Argument) -> list[Any]:
    cls, label = container
    others = label.of_classes(cls, lambda each: peek.is_a(each, type)) if label else []
    return [hook for each in others for hook in specials.of_class(each, "__class_getitem__")]


def could_be_relayed(monitor: Monitor, shadow: Shadow, pending: Pending, generator: Any, sent: Label | None) -> None:
    """`yield from` hands what is sent or thrown on to an iterator, which healed state may have picked."""
    while (frame := peek.frame_of(generator)) and (inner := _delegate(generator)) is not None:
        waiting = monitor.shadows.get(frame)
        picking = waiting.labels[waiting.code.at[frame.f_lasti].depth - 2] if waiting else None
        if label := picking or (sent if specials.relaying(inner) else None):  # None is not sent, but advances it
            pending.control = pending.control or label.among(None)
            others = [*(picking.alternatives(inner) if picking else ()), *[inner] * bool(specials.relaying(inner))]
            generators = [each for each in others if iterators.may_advance(each) and not specials.relaying(each)]
            methods = [method for each in others for method in specials.relaying(each)]
            given = atoms.references(_operands(pending))
            pools.could_be_given(
                monitor.marks, pending, ghost.go_on(monitor, shadow, label, generators, methods, arguments=given)
            )
        generator = inner


def _delegate(generator: Any) -> Any:
    return generator.gi_yieldfrom if type(generator) is types.GeneratorType else getattr(generator, "cr_await", None)


def could_have_others(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    """The class of an operand could have been given other special methods."""
    if (label := reshaping.label_operands(monitor.marks, shadow, op)) and label.others and is_followed(shadow):
        operands = memory.slots(shadow.frame, op.depth - op.pops, op.depth)
        ghost.go_on(monitor, shadow, label, [[each for each in operands if each is not memory.NULL]], label.others())


def _names(pending: Pending) -> frozenset[str]:
    if pending.call and peek.stored(pending.call.function, "__module__") == "linecache":
        return frozenset()  # it is handed a module's globals, and takes only the name and the loader
    if pending.native in BY_NAME and any(type(name) is str and not label for name, label in pending.arguments[1:2]):
        return frozenset()  # `could_compute` goes by that name
    names = asked_by(pending.native) if pending.native else hook_names(pending.op)
    names = names.union(*(asked_by(each.name) for each in pending.handed))
    if pending.native == "builtins.isinstance" and any(map(computed.asks_for_members, pending.values[3:])):
        names |= ANY_ATTRIBUTE
    names |= PASSIVE if any(source.filters for source in pending.sources) else set()
    return names | hook_names(pending.op) if pending.op.kind == "call_spread" else names


def _with_hooks(operands: list[callees.Argument], names: frozenset[str], asked: list[Any]) -> list[Any]:
    """Of the alternatives."""
    known: dict[int, bool] = {}
    differing = computed.differing(names)

    def has_hooks(thing: Any) -> bool:
        if peek.is_a(thing, differing):
            return True
        if (key := id(members.class_of(thing))) not in known:
            known[key] = bool(_hooks([thing], names, asked))
        return known[key]

    return [each for value, label in operands if label for each in label.of_classes(value, has_hooks)]


def _hooks(things: list[Any], names: frozenset[str], asked: list[Any]) -> list[Any]:
    """Those of the `asked` objects' classes are traced, unless they are wrapped: that may make no frame."""
    hooks = [*computed.kept_hooks(things, names), *(computed.readings(things) if ANY_PROPERTY in names else ())]
    for cls, alike in _by_class(things):
        is_asked = any(type(each) is cls for each in asked)
        hooks += specials.asked(cls, names - MISSING, alike, only_wrapped=is_asked)
        hooks += specials.asked(cls, MISSING, alike) if names >= MISSING else []
    return hooks


def _inheriting(monitor: Monitor, operands: list[callees.Argument]) -> list[Any]:
    """The alternatives whose library code may call an override."""
    classes = monitor.protected.effects().inheriting
    chosen = ((value, label) for value, label in operands if label and classes)
    return [each for value, label in chosen for each in label.of_classes(value, lambda it: id(type(it)) in classes)]


def _inherited(monitor: Monitor, things: list[Any], names: frozenset[str]) -> list[Any]:
    """The native methods by which the library would reach their overrides."""
    heirs, classes = monitor.protected.heirs(), monitor.protected.effects().inheriting
    return [
        atoms.Method(member, thing)
        for thing in things
        if (cls := members.class_of(thing)) and id(cls) in classes
        for member in heirs.entries(cls, names)
        if type(member) is not types.FunctionType
    ]


def is_traced(monitor: Monitor, call: callees.Call | None) -> bool:
    function = call and call.function
    if type(function) is not types.FunctionType:
        return bool(call)
    return monitor.protected.role(function.__code__, function.__globals__) != "summary"


def could_compute(monitor: Monitor, shadow: Shadow, pending: Pending, owner: callees.Argument, name: str) -> None:
    """Another owner's attribute may be a property, or not be cached yet."""
    thing, label = owner
    if not label or not label.others or not is_followed(shadow):
        return
    has_effects = monitor.protected.effects().in_any(ATTRIBUTE | {name})
    getters, others = [], [*map(peek.behind_proxy, label.of_classes(thing, functools.partial(_may_compute, name)))]
    for cls, alike in _by_class(others):
        member = peek.class_attribute(cls, name)
        is_always = is_hook(member, name) or is_hook(peek.class_attribute(cls, "__getattribute__"), "__")
        is_lazy = type(member) is functools.cached_property
        if is_lazy or (member is peek.ABSENT and is_hook(peek.class_attribute(cls, "__getattr__"), "__")):
            lacking = [each for each in alike if name not in (peek.own_dict(each) or ())]
            getters += lacking if has_effects or cls is not type(thing) else []
        if is_always and not is_lazy and cls is not type(thing):
            getters += alike
    getters += [
        each for each in others if peek.is_a(each, type) and specials.getters(peek.class_attribute(each, name), each)
    ]
    getters += [each for each in others if _asks_its_hook(each, name)]
    _walk(monitor, shadow, pending, label, [functools.partial(getattr, each, name) for each in getters])


def _asks_its_hook(module: Any, name: str) -> bool:
    own = peek.own_dict(module) if peek.is_a(module, types.ModuleType) else None
    return own is not None and name not in own and "__getattr__" in own


def _may_compute(name: str, thing: Any) -> bool:
    if peek.is_a(thing, type) or not (cls := members.class_of(thing)) or peek.is_native_class(cls):
        return peek.is_a(thing, (type, types.ModuleType, *weakref.ProxyTypes))
    return any(is_hook(peek.class_attribute(cls, each), each) for each in (name, *ATTRIBUTE))


def could_describe(monitor: Monitor, shadow: Shadow, pending: Pending, replaced: tuple[Any, Label], name: str) -> None:
    """The attribute could have been left to a descriptor. `replaced` is its owner, and its own label."""
    thing, label = replaced
    if is_followed(shadow):
        others = members.with_inherited(label.alternatives(None), name)
        _walk(monitor, shadow, pending, label, [getter for each in others for getter in specials.getters(each, thing)])


def could_write(monitor: Monitor, shadow: Shadow, pending: Pending, target: callees.Argument, *names: str) -> None:
    """Healed state could have picked an object of another class, which has code of its own for this."""
    thing, label = target
    hooks = []
    for other in label.of_classes(thing, lambda each: type(each) is not type(thing)) if label else ():
        for name in names if (cls := members.class_of(other)) and cls is not type(thing) else ():
            member = peek.class_attribute(cls or object, name)
            hooks += specials.setters(member, other)
            hooks += specials.bound(member, other) if name.startswith("__") else []
    if label and hooks:
        _walk(monitor, shadow, pending, label, hooks, _operands(pending))


def could_set(monitor: Monitor, shadow: Shadow, pending: Pending, thing: Any, name: str) -> Label | None:
    """Gives the healed state that decides whether a descriptor takes the write to this attribute, and which."""
    if not (label := monitor.marks.class_attribute(type(thing), name)):
        return None
    others = members.with_inherited(label.alternatives(None), name)
    hooks = [hook for each in others for hook in specials.setters(each, thing)]
    _walk(monitor, shadow, pending, label, hooks, _operands(pending))
    return label.among(None) if hooks or specials.setters(peek.class_attribute(type(thing), name), thing) else None


def could_read_any(monitor: Monitor, shadow: Shadow, pending: Pending, thing: Any, naming: Label) -> None:
    """Healed state decides which of its attributes is read."""
    _walk(monitor, shadow, pending, naming, _hooks([thing], ANY_ATTRIBUTE, []))


def could_set_any(monitor: Monitor, shadow: Shadow, pending: Pending, thing: Any, naming: Label) -> None:
    """Healed state decides which of its attributes is written."""
    _walk(monitor, shadow, pending, naming, specials.all_setters(thing), _operands(pending))


def is_followed(shadow: Shadow) -> bool:
    return shadow.role != "plumbing" and not shadow.surveyed and not shadow.op.pausing


def alternatives(operands: list[callees.Argument]) -> list[Any]:
    return [each for value, label in operands if label for each in label.alternatives(value)]


def _walk(
    monitor: Monitor, shadow: Shadow, pending: Pending, deciding: Label, hooks: list[Any], operands: Iterable[Any] = ()
) -> None:
    """A hook that takes an argument may get any of the operands."""
    given = atoms.references(operands) if any(map(_takes_more, hooks)) else []
    results = ghost.go_on(monitor, shadow, deciding, [], hooks, arguments=given) if hooks else []
    if pending.op.kind not in ("iterate", "load_attribute") and any(map(_gives_an_iterator, hooks)):
        advanced = [each for each in results if _has_own_next(monitor, each)]  # any other shows what it holds
        results += ghost.go_on(monitor, shadow, deciding, advanced, []) if advanced else []
    if results and (pending.op.kind == "operate" or pending.native in _COMBINING):
        pending.gives = "any"
    pools.could_be_given(monitor.marks, pending, results)


def _takes_more(hook: Any) -> bool:
    function = hook.function if type(hook) is atoms.Method else None
    return type(function) is not types.FunctionType or callees.parameter_count(function.__code__) > 1


def _hands_on(monitor: Monitor, hook: Any) -> bool:
    """Its result may be an argument, or hold one."""
    if type(hook) is not atoms.Method or type(hook.function) is not types.FunctionType:
        return True
    return gives_an_object(hook.function.__code__, or_compares=monitor.protected.effects().comparisons_hand_on)


def _has_own_next(monitor: Monitor, thing: Any) -> bool:
    return monitor.protected.heirs().is_code(peek.class_attribute(members.class_of(thing) or object, "__next__"))


def _gives_an_iterator(hook: Any) -> bool:
    """A wrapped one has no name to go by."""
    if type(hook) is not atoms.Method or type(hook.function) is not types.FunctionType:
        return True
    cls = members.class_of(hook.receiver) or object
    return any(peek.class_attribute(cls, name) is hook.function for name in ("__iter__", "__reversed__"))


def looks_inside(pending: Pending) -> bool:
    """Native code goes through what the operands hold, for as long as it sees fit."""
    kind = pending.op.kind
    if kind in ("load_item", "store_item", "delete_item"):
        return peek.is_a(pending.values[kind == "store_item"], dict)
    if kind in _CALLS:
        is_direct = pending.native in BY_NAME and kind == "call" and any(map(peek.is_builtin, pending.values[:2]))
        deciding = pending.labels[3:] if is_direct else (*pending.labels[2:], pending.given)
        is_open = (pending.native in _ASK_ARGUMENTS or pending.native.endswith(".__getattribute__")) and any(deciding)
        is_keyed = any(peek.is_a(each, (dict, set, frozenset)) for each in pending.values)
        return bool(pending.inspects or pending.sources or pending.call or is_keyed or is_open)
    return bool(pending.inspects) or kind == "build_dict" or pending.op.name in ("BUILD_SET", "SET_ADD", "MAP_ADD")


def _inside(monitor: Monitor, things: list[Any]) -> Iterator[Any]:
    seen: dict[int, Any] = {}
    while things := [each for each in things if id(each) not in seen]:
        made = [each for each in things if type(each) is atoms.Fresh]
        found = [*made, *marks.reachable(filter(atoms.is_live, things), deep=False)]
        found += [peek.behind_proxy(each) for each in found if peek.is_exactly(each, weakref.ProxyTypes)]
        found = [each for each in found if id(each) not in seen]
        seen |= {id(each): each for each in (*things, *found)}
        yield from found
        things = [other for each in found for other in monitor.marks.candidates(each)]
        things += [part for each in made for value in (each.held, *each.fields.values()) for part in value]


def _by_class(things: Iterable[Any]) -> list[tuple[type, list[Any]]]:
    """The instances of classes that are written in Python."""
    found: dict[int, tuple[type, list[Any]]] = {}
    for thing in things:
        if (cls := members.class_of(thing)) and not peek.is_native_class(cls):
            found.setdefault(id(cls), (cls, []))[1].append(thing)
    return list(found.values())
