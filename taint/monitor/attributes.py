"""Reading and writing attributes."""

from __future__ import annotations

import functools
import traceback
import types
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from ..library import unchecked
from . import (
    atoms,
    blind_spots,
    callees,
    calls,
    describing,
    frame_locals,
    ghost,
    guarded_state,
    hooks,
    iterators,
    judging,
    lifetimes,
    marks,
    members,
    mistimed,
    natives,
    pools,
    reshaping,
    sharing,
    specials,
    unwalked,
)
from .callees import Argument, Call
from .delays import Delay
from .effects import is_hook
from .labels import Label, any_of
from .others import AfterJoin, Known, Others, derived, merged, settled
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_PLAIN_METHODS = frozenset(name for cls in (str, bytes, int, float, list, dict, set) for name in dir(cls))


def _behind_proxy(monitor: Monitor, pending: Pending, owner: Argument) -> Argument:
    """Using a weak proxy fails once its object has gone."""
    if (thing := peek.behind_proxy(owner[0])) is not owner[0]:
        pending.risk = pending.risk or monitor.marks.whole(owner[0])
    return thing, owner[1]


def load(monitor: Monitor, shadow: Shadow, pending: Pending, owner: Argument, name: str) -> None:
    thing, reference = owner = _behind_proxy(monitor, pending, owner)
    if reference and name in monitor.targets.checks_named and not marks.is_scalar(thing):
        sink = monitor.targets.checks_named[name][0]
        judging.stop(
            shadow, "skipped-check", f"healed state decides whether `.{name}` is {judging.what(sink)}", reference, sink
        )
    if name == "__dict__":
        guarded_state.dictionary_shown(monitor, thing)
    if name == "f_locals" and type(thing) is types.FrameType:
        frame_locals.before_read(monitor, shadow, thing)
    if made := _by_native_code(monitor, owner, name):
        calls.invoke(monitor, shadow, pending, made)
        pending.risk = pending.risk or made.label
        return
    pending.control = reference
    if reference and (reference.others or monitor.marks.of(thing)):
        if _is_method(thing, name):
            reference = reference.among(derived(reference.others, _methods, name))
        else:
            others = derived(reference.others, _alternatives, (monitor.marks, name, id(type(thing))))
            if type(thing) is slice or _is_native_field(type(thing), name):
                others = merged(others, reference.others)  # they may be what it was made of
            reference = reference.among(merged(others, *monitor.marks.alternatives_at(thing, name)))
    if made_of := members.behind_super(thing, name):
        pending.gives, after = "exact", (made_of[0], monitor.marks.attribute(thing, "__thisclass__"))
        load_inherited(monitor, shadow, pending, after, (made_of[1], reference), name)
        return
    found = label_of(monitor, thing, name)
    if choosing := found and monitor.marks.descriptor(thing, name):
        found = _under_any_member(pending, thing, name, choosing).joined(found)
    if monitor.mistimed and not found:
        found = shadow.step(mistimed.in_attribute(monitor, shadow, thing, name), "it decides when this is imported")
    found, stored = _as_read(monitor, thing, name, found) if found else (None, None)
    pending.given, pending.gives = any_of(found, reference), "exact"
    if found and (getter := _hidden_getter(thing, name)):
        pending.control = pending.control or found
        ghost.go_on(monitor, shadow, found, [], [getter])
    if (
        peek.class_attribute(type(thing), "__getattr__") is not peek.ABSENT
        and type(peek.class_attribute(type(thing), name)) is property
    ):
        pending.finish = lambda result: pending.given or pending.fed or pending.touched
    elif monitor.threaded and not pending.given:  # another thread may write it between now and the read
        pending.finish = lambda result: any_of(pending.given, pending.fed, label_of(monitor, thing, name))
    hooks.could_compute(monitor, shadow, pending, owner, name)
    if stored and specials.getters(peek.class_attribute(type(thing), name), thing):
        pending.control = pending.control or monitor.marks.class_attribute(type(thing), name)
        pending.risk = pending.risk or pending.control
    if (stored := stored or choosing) and stored.others:
        hooks.could_describe(monitor, shadow, pending, (thing, stored), name)


def _under_any_member(pending: Pending, thing: Any, name: str, choosing: Label) -> Label:
    """Healed state decides which descriptor is asked, if any. One may refuse, or leave it to the object's own value."""
    pending.risk, pending.control = pending.risk or choosing.among(None), pending.control or choosing.among(None)
    found = [*peek.class_members(type(thing), name), *choosing.alternatives(None)]
    return choosing.also(Known(atoms.references(describing.kept_by(thing, name, found))))


def load_inherited(
    monitor: Monitor, shadow: Shadow, pending: Pending, after: Argument, receiver: Argument, name: str
) -> None:
    """Through `super(after, receiver)`."""
    cls, picking = members.searched(after[0], receiver[0]) or object, after[1]
    picking = picking and picking.among(derived(picking.others, members.inherited_after, (Known([cls]), name)))
    found = any_of(monitor.marks.class_attribute(cls, name, after[0]), picking)
    pending.control = pending.control or (found and found.among(None))
    if found and (choosing := monitor.marks.descriptor(receiver[0], name) or picking):
        pending.risk = pending.risk or choosing.among(None)
    if found and found.others:
        hooks.could_describe(monitor, shadow, pending, (receiver[0], found), name)
        found = found.also(derived(found.others, members.in_place_of, (Known([receiver[0]]), name)))
    pending.given = any_of(found, receiver[1])


def _is_native_field(cls: type, name: str) -> bool:
    member = peek.class_attribute(cls, name)
    is_field = peek.is_exactly(member, peek.NATIVE_FIELDS)
    return is_field and peek.is_native_class(cls if name.startswith("__") else member.__objclass__)


def _as_read(monitor: Monitor, thing: Any, name: str, label: Label) -> tuple[Label, Label | None]:
    """The attribute's label with other members bound to the object, and with them as they are if one may run code."""
    is_method = _is_method(thing, name)
    if name == "__class__" and (mark := monitor.marks.of(thing)):
        assigned = mark.attributes.get(name)
        label = label.among(merged(assigned.others if assigned else None, derived(label.others, _class, None)))
    elif is_method and monitor.marks.whole(thing):
        label = label.among(_instead_of_a_method(monitor, thing, name, label))
    if not label.others or (peek.is_native_class(type(thing)) and not is_method and not peek.is_a(thing, type)):
        return label, None
    if _is_own(thing, name) and not peek.is_a(thing, type):
        return label, label if specials.getters(peek.class_attribute(type(thing), name), thing) else None
    instead = derived(label.others, members.in_place_of, (Known([thing]), name))
    return label.among(derived(instead, _callable, None)) if is_method else label.also(instead), label


def _by_native_code(monitor: Monitor, owner: Argument, name: str) -> Call | None:
    """The call that computes the attribute, if it makes no frame that would show it."""
    thing, cls = owner[0], type(owner[0])
    if peek.is_native_class(cls):
        return None
    member = peek.class_attribute(cls, name)
    if type(member) is property and member.fget and type(member.fget) is not types.FunctionType:
        return Call(member.fget, owner[1] or monitor.marks.class_attribute(cls, name), [owner], {})
    hook = peek.borrowed(cls, "__getattr__")
    if hook and peek.stored(thing, name) is peek.ABSENT:
        return Call(hook, owner[1] or monitor.marks.attribute(thing, name), [owner, (name, None)], {})
    return None


def _hidden_getter(thing: Any, name: str) -> Any:
    """Code that runs only if the object lacks the attribute, as that of a `cached_property` does."""
    member = peek.class_attribute(type(thing), name)
    if type(member) is functools.cached_property:
        return types.MethodType(member.func, thing)
    hook = peek.class_attribute(type(thing), "__getattr__") if member is peek.ABSENT else None
    is_missing = type(hook) is types.FunctionType and peek.stored(thing, name) is peek.ABSENT
    return functools.partial(hook, thing, name) if hook and is_missing else None


def label_of(monitor: Monitor, thing: Any, name: str) -> Label | None:
    thing = peek.behind_proxy(thing)
    if members.hands_on(thing, name):
        return any_of(monitor.marks.whole(thing), label_of(monitor, thing.__func__, name))
    if type(thing) is super:
        return monitor.marks.class_attribute(thing.__self_class__, name)  # type: ignore[attr-defined]
    if marks.is_scalar(thing):
        return None
    return any_of(monitor.marks.attribute(thing, name), _worked_out(monitor, thing, name))


def _worked_out(monitor: Monitor, thing: Any, name: str) -> Label | None:
    """What native code makes the attribute of."""
    if peek.is_a(thing, peek.SUSPENDED) and name.startswith(("gi_", "cr_", "ag_")):
        return monitor.marks.holds([thing])
    if type(thing) is types.FrameType and name == "f_locals" and (shadow := monitor.shadows.get(thing)):
        return pools.around(monitor.marks, any_of(*monitor.in_variables(shadow).values()))
    if type(thing) is types.FunctionType and name == "__annotations__":  # it is made from a tuple when first asked for
        label = monitor.marks.contents(each for each in peek.referents(thing) if type(each) is tuple)
        if label := pools.around(monitor.marks, label):
            monitor.marks.make(thing).attributes[name] = label
        return label
    descriptor = peek.class_attribute(type(thing), name)
    if type(descriptor) is peek.TUPLE_FIELD:
        return monitor.marks.tuple_field(thing, name)
    if peek.is_exactly(descriptor, peek.NATIVE_FIELDS) and peek.is_a(thing, BaseException):
        return monitor.marks.contents([BaseException.args.__get__(thing)]) if name[:2] != "__" else None  # type: ignore[attr-defined]
    return None if peek.is_exactly(descriptor, peek.METHODS) else _in_shared_memory(monitor, thing, descriptor)


def _in_shared_memory(monitor: Monitor, thing: Any, descriptor: Any) -> Label | None:
    """Native code may read the attribute from memory that has been changed through another object."""
    is_field = descriptor is not peek.ABSENT and peek.native_base(type(thing)) is not object
    if is_field and (marks.is_raw_memory(thing) or peek.lenders(thing)):
        return monitor.marks.contents([thing])
    return monitor.marks.of_group(thing)


def _is_method(thing: Any, name: str) -> bool:
    member = peek.class_attribute(type(thing), name)
    return peek.is_exactly(member, peek.METHODS) and peek.stored(thing, name) is member


def _instead_of_a_method(monitor: Monitor, thing: Any, name: str, whole: Label) -> Others | None:
    """What native code has put into the object takes no method's place. A class may be meant for `__class__`."""
    if peek.is_native_class(type(thing)) and peek.own_dict(thing) is None:
        return None
    exact = (monitor.marks.key(peek.own_dict(thing), name), monitor.marks.class_attribute(type(thing), name))
    return merged(derived(whole.others, _code, None), *(each.others for each in exact if each))


def _code(thing: Any, _: None) -> list[Any]:
    return [thing] if peek.is_a(thing, (types.FunctionType, atoms.Closure, type)) else []


def _class(thing: Any, _: None) -> list[Any]:
    return [thing] if peek.is_a(thing, type) else []


def _is_own(thing: Any, name: str) -> bool:
    return dict.__contains__(peek.own_dict(thing) or {}, name)


def _callable(thing: Any, _: None) -> list[Any]:
    return [thing] if members.may_be_called(thing) else []


def _methods(thing: Any, name: str) -> list[Any]:
    """What a collection that skipped code would have made does to itself concerns no one."""
    if type(thing) is not atoms.Fresh:
        return members.read(thing, name) if atoms.is_live(thing) else []
    if thing.cls or name in thing.fields:
        return [found for each in members.read(thing, name) for found in _callable(each, None)]
    if name in iterators.RESUMING and thing.makers and unwalked.is_surveyed(thing):
        return [thing]
    behind = [method for each in unwalked.given(thing) for method in _methods(each, name) if method is not peek.ABSENT]
    return behind if name in _PLAIN_METHODS else [atoms.Method(name, thing), *behind]


def class_of(thing: Any, _: None) -> list[Any]:
    return [members.class_of(thing)]


def _alternatives(thing: Any, how: tuple[marks.Marks, str, int]) -> list[Any]:
    """The last of `how` is the class of the real owner, whose properties are traced."""
    heap, name, traced = how
    if name == "__class__":
        return class_of(thing, None)
    if name in members.ANCESTRY and peek.is_a(thing, type):  # it may stand for an heir that was not made
        return [peek.mro(thing), *peek.mro(thing)]
    if type(thing) is atoms.Fresh:
        chained = [thing] * (name in members.OTHER_ERRORS)  # a walk lists them side by side
        return [*members.read(thing, name), *_in_its_class(heap, thing, name), *chained]
    if type(thing) is atoms.Method:
        if name in ("__self__", "__func__"):
            return [thing.receiver if name == "__self__" else thing.function]
        return _alternatives(thing.function, how)
    if members.hands_on(thing, name):
        return _alternatives(thing.__func__, how)
    if type(thing) is atoms.Closure:
        return members.read(thing.own, name)
    if not atoms.is_live(thing := peek.behind_proxy(thing)):
        return []
    own = peek.own_dict(thing)
    if name == "__dict__":
        return [own]
    if (field := peek.native_field(thing, name)) is not peek.ABSENT:
        return [field]
    if sharing.may_be_a_view(thing, name):
        return [thing, *members.computed_natively(thing), *heap.alternatives_at(thing, name)]
    if type(peek.class_attribute(type(thing), name)) is types.GetSetDescriptorType:
        return [*members.computed_natively(thing), *members.read(thing, name), *heap.alternatives_at(thing, name)]
    computed = pools.computed_by(heap, thing, name) if id(type(thing)) != traced and name[:2] != "__" else []
    computed += _in_its_class(heap, thing, name)
    return [*members.read(thing, name), *computed, *heap.alternatives_at(own, name), *heap.alternatives_at(thing, name)]


def _in_its_class(heap: marks.Marks, thing: Any, name: str) -> list[Any]:
    """What its class could have had under this name."""
    cls = thing if peek.is_a(thing, type) else members.class_of(thing)
    label = heap.class_attribute(cls, name) if cls else None
    return [label.others] if label and label.others else []


def store(
    monitor: Monitor,
    shadow: Shadow,
    pending: Pending,
    owner: Argument,
    name: str,
    value: Argument,
    *,
    raw: bool = False,
) -> None:
    """`raw` is `object.__setattr__`, which the class's own `__setattr__` has no part in."""
    thing, reference = owner = _behind_proxy(monitor, pending, owner)
    name = describing.field_name(thing, name)
    hook = "__delattr__" if value[0] is peek.ABSENT else "__setattr__"
    hooks.could_write(monitor, shadow, pending, owner, name, *[hook] * (not raw))
    taking = hooks.could_set(monitor, shadow, pending, thing, name)
    deciding = reference or taking or (None if shadow.vouched is not None else shadow.writes)
    judging.before_store(monitor, shadow, thing, name, (value[0], value[1] or reference))
    label = shadow.step(value[1] or (deciding and deciding.among(None)), f"it is written to `.{name}`")
    if label and name.startswith("__"):
        file, values = shadow.frame.f_code.co_filename, [value[0], *label.alternatives(value[0])]
        if judging.is_unfollowed(monitor, file, thing, name, values):
            judging.stop(shadow, "unread-code", judging.UNFOLLOWED, label)
        if name in reshaping.NAMES and peek.is_a(thing, type) and not _is_being_imported(monitor, shadow, thing):
            _reshape(monitor, shadow, thing, label, [peek.class_attribute(thing, name), *values[1:]])
    if name in ("__defaults__", "__kwdefaults__"):  # the parameters get this label
        label = pools.around(monitor.marks, label)
    if type(thing) is types.FrameType and name.startswith("f_trace"):
        blind_spots.for_a_frame(monitor, shadow, value[0])
    guarded_state.changed_in_place(monitor, shadow, thing)
    if monitor.standing:
        monitor.standing.written(thing)
    if peek.is_a(thing, (type, types.ModuleType)) and _may_run_unnamed(monitor, thing, name, value[0]):
        monitor.protected.classes_changed()
    pending.control, pending.risk = reference or taking, pending.risk or taking
    if name == "__dict__" and peek.is_a(value[0], dict):
        guarded_state.given_namespace(monitor, shadow, thing, value[0])
    if name == "__dict__" and label:  # later writes to the object go into that dictionary
        for each in (value[0], *label.alternatives(value[0])):
            monitor.mutate(each, label)
    if value[1] and callable(value[0]) and peek.is_native_class(type(thing)) and natives.drives_handlers(type(thing)):
        ghost.go_on(monitor, shadow, value[1], [], list(filter(callable, value[1].alternatives(None))))
    for other in map(peek.behind_proxy, unwalked.spelled_out(reference.alternatives(thing)) if reference else ()):
        if atoms.is_live(other) and not marks.is_scalar(other) and other is not peek.ABSENT:
            judging.before_store(monitor, shadow, other, name, (None, label))
            either = Known([peek.stored(other, name), value[0]])
            kept = label and label.also(either).joined(monitor.marks.attribute(other, name))
            monitor.marks.set_attribute(other, name, kept, reshapes=deciding)
            monitor.mutate(other, label) if marks.is_raw_memory(other) else None
    descriptor = peek.class_attribute(type(thing), name)
    by_python = type(descriptor) is property or not iterators.has_native(descriptor, "__set__")
    given = [value] * (value[0] is not peek.ABSENT)
    if choosing := monitor.marks.descriptor(thing, name):  # one of them might refuse
        pending.risk = pending.risk or choosing.among(None)
    if not given:  # it fails if there is none
        pending.given = pending.given or monitor.marks.attribute(thing, name)
    if not raw and (native := peek.borrowed(type(thing), hook)):
        calls.invoke(monitor, shadow, pending, Call(native, reference, [owner, (name, None), *given], {}))
    elif type(descriptor) is property and given and descriptor.fset and type(descriptor.fset) is not types.FunctionType:
        calls.invoke(monitor, shadow, pending, Call(descriptor.fset, reference, [owner, *given], {}))
    elif not by_python and (raw or iterators.has_native(thing, hook)):
        if label and deciding and (shadow.own or not shadow.context.healing):
            held = (peek.stored(thing, name), monitor.marks.attribute(thing, name))
            label = overwriting(label, shadow, held, label if value[1] else None)
            label = label if _is_own(thing, name) else label.also(Known(members.hidden(thing, name)))
        if _is_converted(thing, descriptor):
            pending.risk = pending.risk or value[1] or monitor.marks.contents([value[0]])
        lifetimes.decided(monitor, shadow, peek.stored(thing, name), deciding)
        lifetimes.kept(monitor, shadow, value, deciding)
        monitor.marks.set_attribute(thing, name, label, reshapes=deciding)
        if label and marks.is_raw_memory(thing):
            monitor.mutate(thing, label)


def _is_converted(owner: Any, descriptor: Any) -> bool:
    """Native code looks at the value of this attribute, and may refuse it."""
    if peek.is_exactly(descriptor, (types.GetSetDescriptorType, types.MemberDescriptorType)):
        return peek.is_native_class(descriptor.__objclass__)
    setter = peek.class_attribute(type(owner), "__setattr__")
    if type(setter) is types.WrapperDescriptorType and unchecked.examines_attributes(setter.__objclass__):
        return True
    return marks.is_raw_memory(owner)


def _may_run_unnamed(monitor: Monitor, owner: Any, name: str, value: Any) -> bool:
    if peek.is_a(owner, type):
        return is_hook(value, name) or monitor.protected.heirs().is_code(value)
    is_called = name == "__getattr__" or callees.is_standard_scope(peek.own_dict(owner) or {})
    return is_called and monitor.protected.heirs().is_code(value)


def _is_being_imported(monitor: Monitor, shadow: Shadow, cls: type) -> bool:
    """What a module's body defines is the same whenever it runs, unless it branches on healed state itself."""
    for frame, _ in traceback.walk_stack(shadow.frame):
        if (outer := monitor.shadows.get(frame)) and outer.own:
            return False
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == peek.stored(cls, "__module__"):
            return bool(outer and outer.base)
    return False


def _reshape(monitor: Monitor, shadow: Shadow, cls: type, label: Label, others: list[Any]) -> None:
    """A library gives the class a special method. `others` are those that could have run in its place."""
    reshaping.decide(monitor.marks, [cls], label.among(None))
    if methods := [each for each in others if peek.is_exactly(each, (types.FunctionType, atoms.Closure))]:
        ghost.go_on(monitor, shadow, label, [], methods, delay=Delay.PUT_OFF)


def overwriting(
    label: Label, shadow: Shadow, held: Argument, new: Label | None = None, *, is_private: bool = False
) -> Label:
    """Had the branch gone the other way, the place would hold what it held. The walk has added what that way writes.

    `new` is the written value's own label. `is_private`: only code under the branch can read it until the branch ends.
    """
    old, before = held
    earlier = merged(*settled(before.others if before else None), Known(atoms.references([old])))
    if earlier and is_private and shadow.own:
        # They need not nest: the rest of a `try` outlasts the `if` that has made it a branch.
        earlier = AfterJoin([earlier], [each.is_open for each in shadow.regions if each.strong])
    return (new or label).among(merged(earlier, new.others if new else None))
