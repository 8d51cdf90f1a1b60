"""Models of the native functions that make, inspect, print or run objects."""

from __future__ import annotations

import operator
import sys
import types
import weakref
from typing import Any

from ..bytecode import peek
from . import (
    atoms,
    attributes,
    class_hooks,
    failures,
    ghost,
    guarded_state,
    hooks,
    iterators,
    judging,
    members,
    natives,
    operations,
    pools,
    reshaping,
)
from .callees import Call
from .labels import Label, any_of, first
from .marks import ANY_KEY, Marks
from .members import may_be_called
from .natives import Native, model
from .others import Known, derived, merged

_STREAM_SETTINGS = ("encoding", "errors", "line_buffering", "write_through")


@model("decimal.setcontext localcontext")
def _set_decimal_context(native: Native) -> None:
    native.gives(native.inputs())
    if label := native.note(native.pending.given or (native.control if "set" in native.call.name else None)):
        native.monitor.outside.state["decimal"] = label


@model("_warnings.warn warn_explicit", "warnings.warn warn_explicit")
def _warn(native: Native) -> None:
    """The filters decide whether it raises, shows the warning, or does nothing."""
    natives.unmodelled(native)
    module, pending = sys.modules.get("warnings"), native.pending
    filters = peek.stored(module, "filters")
    if label := native.marks.attribute(module, "filters") or native.marks.contents([filters]):
        pending.given = pending.control = label.among(None)
        pending.callbacks.append(peek.stored(module, "showwarning"))
        if type(record := peek.stored(module, "_showwarnmsg_impl")) is types.BuiltinMethodType:  # a list's `append`
            native.monitor.mutate(record.__self__, native.note(label))


@model("io.TextIOWrapper.reconfigure")
def _reconfigure(native: Native) -> object:
    """What is written to the console is not followed, but its settings are."""
    if label := native.note(native.inputs(1) or native.control):
        native.marks.make(native[0][0]).attributes |= dict.fromkeys(_STREAM_SETTINGS, label)
    return NotImplemented


@model("builtins.print")
def _print(native: Native) -> None:
    stream, reference = native.call.keywords.get("file", (None, None))
    stream = sys.stdout if stream is None else stream
    pending = native.pending
    pending.given = native.inputs() if not native.call.keywords.get("file") else _printed(native)
    pending.control = reference or native.marks.key(vars(sys), "stdout")
    if peek.own_dict(stream) and (writing := native.marks.key(peek.own_dict(stream), "write")):
        pending.control = pending.control or writing.among(None)
        ghost.go_on(native.monitor, native.shadow, writing, [], list(filter(may_be_called, writing.alternatives(None))))
    native.deciding((stream, pending.control))
    natives.write_stream(native, stream, pending.given or pending.control) if peek.native_base(
        type(stream)
    ) is not object else None

    def finish(result: Any) -> None:
        native.monitor.mutate(stream, native.note(pending.fed)) if iterators.has_native(stream, "write") else None

    pending.finish = finish


def _printed(native: Native) -> Label | None:
    given = [*native.call.arguments, *(each for name, each in native.call.keywords.items() if name != "file")]
    return first(label for _, label in given) or native.marks.contents(value for value, _ in given)


@model(
    "builtins.isinstance issubclass id callable iter aiter anext enumerate zip reversed map filter",
    "builtins.property staticmethod classmethod memoryview object",
    "builtins.object.__new__ __init__ __init_subclass__",
    "builtins.dict.keys values items __iter__ __reversed__ __new__",
    "collections.OrderedDict.keys values items __iter__",
    "builtins.mappingproxy.keys values items", "builtins.mappingproxy", "builtins.list.__iter__ __reversed__ __new__",
    "builtins.tuple.__iter__", "itertools.islice", "builtins.method", "_abc.*", "weakref.ReferenceType", "_weakref.*",
    "weakref.ReferenceType.__call__ __new__ __init__", "contextvars.copy_context", "os.fspath", "_asyncio.*",
    "sys._getframe", "builtins.BaseException.with_traceback", "functools._lru_cache_wrapper",
)  # fmt: skip
def _references(native: Native) -> object:
    """It looks at no content: the result refers to what it was given, or to nothing."""
    call, pending = native.call, native.pending
    native.gives(call.labelled() or (native.marks.whole(native[0][0]) if call.name.endswith(".__call__") else None))
    pending.control, pending.gives = native[0][1], "new"
    if call.name == "builtins.method" and pending.given:
        pending.given = _with_other_methods(native, pending.given)
    if call.name in ("builtins.isinstance", "builtins.type") and (mark := native.marks.of(native[0][0])):
        pending.given = any_of(pending.given, mark.attributes.get("__class__"))
    if call.name in ("builtins.isinstance", "builtins.issubclass"):
        pending.given = pending.given or native.marks.contents(call.values()[1:])
    if call.name in ("builtins.map", "builtins.filter"):
        native.monitor.hand_callables(native.shadow, pending, call.values()[:1])
        pending.callbacks.clear()  # they run when it is advanced
    if "weakref" in call.name and len(call.arguments) > 1 and (label := call.labelled() or native.shadow.runs):
        native.monitor.defer(call.arguments[-1][0], native.note(label))
    return None


@model("sys.exc_info exception")
def _current_error(native: Native) -> None:
    label = failures.of_current_error(native.monitor, native.shadow)
    native.gives(label.also(Known([pools.as_list(native.marks, label.others)])) if label and label.others else label)
    native.pending.gives = "new"


def _with_other_methods(native: Native, label: Label) -> Label:
    """Either part could have been another. A call takes the receiver's alternatives from the method's label."""
    (function, choosing), (receiver, picking) = native[0], native[1]
    receivers = [receiver, *(picking.alternatives(receiver) if picking else ())]
    functions = choosing.alternatives(function) if choosing else []
    return label.joined(picking).also(Known(atoms.Method(each, owner) for each in functions for owner in receivers))


@model("builtins.locals")
def _locals(native: Native) -> None:
    labels, pending = native.monitor.in_variables(native.shadow), native.pending
    native.gives(first(labels.values()))

    def finish(result: Any) -> Label | None:
        for name, label in labels.items():
            native.marks.set_key(result, name, label)
        return pending.given

    pending.finish = finish


@model("builtins.vars")
def _vars(native: Native) -> None:
    if not native.call.arguments:
        _locals(native)
        return
    guarded_state.dictionary_shown(native.monitor, native[0][0])
    _references(native)
    if label := native.pending.given:  # it could have been another object's
        label = label.among(derived(label.others, _namespace, None))
        native.pending.given, native.pending.gives = label, "exact"
        native.marks.add_candidates(peek.own_dict(native[0][0]), merged(*native.marks.alternatives_in(native[0][0])))


def _namespace(thing: Any, _: None) -> list[Any]:
    return [thing if type(thing) is atoms.Fresh else peek.own_dict(thing)]


@model("builtins.super")
def _super(native: Native) -> None:
    _references(native)
    pending, picking = native.pending, native[0][1]

    def finish(result: Any) -> Label | None:
        if picking and picking.others:
            native.marks.make(result).attributes["__thisclass__"] = picking
        return any_of(pending.given, pending.fed)

    pending.finish = finish


@model("builtins.type")
def _type(native: Native) -> object:
    if len(native.call.arguments) != 1:
        return _class(native)
    _references(native)
    if label := native.pending.given:
        native.gives(label.among(derived(label.others, attributes.class_of, None)))
        native.pending.gives = "exact"
    return None


@model("builtins.type.__subclasses__")
def _subclasses(native: Native) -> object:
    cls, picking = native[0]
    for other in picking.of_classes(cls, lambda each: peek.is_a(each, type)) if picking else ():
        native.pending.could_get(type.__subclasses__(other))
    return NotImplemented


@model("builtins.__build_class__", "builtins.type.__new__")
def _class(native: Native) -> None:
    pending, heap, given = native.pending, native.marks, [value for value, _ in native.call.arguments]
    bases = [each for each in given if type(each) is tuple]
    native.gives(native.call.labelled() or heap.contents(bases))
    pending.risk = operations.in_slots(heap, given)
    if label := native.note(native.control or pending.given):
        others = [each for value, picking in native.call.arguments if picking for each in picking.alternatives(value)]
        natives.extend_family(native.monitor, [*given, *others, *(each for part in bases for each in part)], label)
    given_bases = [(each, heap.element(part, each, at)) for part in bases for at, each in enumerate(part)]
    parents = [*native.call.all(), *given_bases]
    if native.call.keywords:  # the call fails if no base takes them
        class_hooks.could_run(native.monitor, native.shadow, object, parents)

    def label_members(classes: list[Any]) -> Label | None:
        """`__set_name__` and `__init_subclass__` get the class before the call has ended."""
        classes = [*classes, *(part for each in classes if type(each) is tuple for part in each)]  # a wrapper's `*`
        for cls in (each for each in classes if peek.is_a(each, type)):
            if any(type(each) is str and each == peek.type_slot(cls, "__name__") for each in given):
                copy_members(cls)
        return class_hooks.picking_a_wrapped(heap, [*given, *pending.values[len(pending.labels) :]])

    def copy_members(cls: type) -> None:
        for namespace in (*given, *pending.values[len(pending.labels) :]):
            heap.copy_keys(peek.class_dict(cls), namespace) if peek.is_a(namespace, dict) else None
        if mark := heap.of(peek.class_dict(cls)):
            heap.note_described(mark.thing, [ANY_KEY] if mark.whole or mark.every else list(mark.keys))

    def finish(result: Any) -> Label | None:
        if peek.is_a(result, type):
            copy_members(result)
            class_hooks.could_run(native.monitor, native.shadow, result, parents)
            guarded_state.given_namespace(native.monitor, native.shadow, result, peek.class_dict(result))
            if native.control:  # it shows that there is no clean reference to the class
                heap.set_key(peek.class_dict(result), "__module__", native.note(native.control.among(None)))
            elif layout := native.note(operations.in_slots(heap, [peek.class_dict(result)])):
                reshaping.decide(heap, [result], layout.among(None))
        native.monitor.protected.classes_changed()
        native.monitor.standing = None  # it may be an heir of a class that was surveyed
        return any_of(pending.given, pending.fed)

    pending.prepare, pending.finish = label_members, finish


@model("builtins.len bool", "builtins.list.__len__", "builtins.dict.__len__", "_queue.SimpleQueue.qsize empty")
def _size(native: Native) -> None:
    native.gives(natives.size(native.monitor, native[0]))
    native.pending.control, native.pending.gives = native[0][1], "new"


@model("builtins.getattr hasattr", "builtins.object.__getattribute__", "builtins.type.__getattribute__")
def _getattr(native: Native) -> object:
    thing, (name, picking) = native[0][0], native[1]
    if type(name) is not str:
        return NotImplemented
    attributes.load(native.monitor, native.shadow, native.pending, native[0], name)
    if picking:
        owners = merged(Known([thing]), native[0][1].others if native[0][1] else None)
        picking = picking.among(derived(owners, _any_attribute, native.marks))
    pending = native.pending
    if picking and pending.call:  # the getter is traced, and the instruction now counts as its call
        pending.control = pending.control or picking.among(None)
        hooks.could_read_any(native.monitor, native.shadow, pending, thing, picking)
    if found := any_of(picking, pending.given):  # it also decides whether the default is given
        pending.given = found.joined(native[2][1]).also(Known([native[2][0]]))
    elif peek.stored(thing, name) is peek.ABSENT:
        pending.given = native[2][1]
    if len(native.call.arguments) > 2 or native.call.name == "builtins.hasattr":  # it ends an `AttributeError`
        default = native[2]
        pending.finish = lambda result: (
            pending.given or pending.fed or pending.touched or (default[1] if result is default[0] else None)
        )
    return None


@model("operator.attrgetter.__call__", "operator.methodcaller.__call__")
def _by_getter(native: Native) -> None:
    """It would have read another object's attribute, or called another method."""
    natives.unmodelled(native)
    (thing, reference), pending = native[1], native.pending
    if label := pending.given or (native.control if type(native[0][0]) is operator.methodcaller else None):
        owners = list(map(peek.behind_proxy, [thing, *(reference.alternatives(thing) if reference else ())]))
        results = ghost.go_on(native.monitor, native.shadow, label, [owners], [native[0][0]])
        pending.given = pending.given and pending.given.also(Known(results))


def _any_attribute(thing: Any, heap: Marks) -> list[Any]:
    names = [key for each in (thing, *peek.mro(type(thing))[:-1]) for key in peek.own_dict(each) or ()]
    found = [each for name in names if type(name) is str and name[:2] != "__" for each in members.read(thing, name)]
    return [*found, *heap.alternatives_in(peek.own_dict(thing))]


@model(
    "builtins.setattr delattr",
    *(f"{cls}.__setattr__ __delattr__" for cls in ("builtins.object", "builtins.type", "weakref.ProxyType")),
)
def _setattr(native: Native) -> object:
    (thing, _), (name, picking) = native[0], native[1]
    if type(name) is not str:
        return NotImplemented
    if picking:
        for each in native.monitor.targets.state:
            judging.before_store(native.monitor, native.shadow, thing, each, (None, picking))
        picking = picking.among(Known([native[2][0], peek.stored(thing, name)])).joined(native[2][1])
        others = native[0][1].alternatives(thing) if native[0][1] else []
        others += [peek.behind_proxy(each) for each in (thing, *others) if peek.is_exactly(each, weakref.ProxyTypes)]
        for owner in (thing, *others):
            hooks.could_set_any(native.monitor, native.shadow, native.pending, owner, picking)
        for owner in (thing, *filter(atoms.is_live, others)):
            native.marks.note_class(owner, [ANY_KEY])
            native.marks.set_whole(owner, native.note(picking))
            native.marks.set_whole(peek.own_dict(owner), native.note(picking))
    raw = native.call.owner not in (None, weakref.ProxyType)
    reference = native[0][1] or (native.call.label and native.call.label.among(None))
    attributes.store(native.monitor, native.shadow, native.pending, (thing, reference), name, native[2], raw=raw)
    native.pending.risk = native.pending.risk or reference or picking
    return None


@model("builtins.member_descriptor.__get__ __set__ __delete__", "builtins.getset_descriptor.__get__ __set__ __delete__")
def _field(native: Native) -> None:
    (descriptor, picking), (owner, reference) = native[0], native[1]
    place = (native.monitor, native.shadow, native.pending, (owner, reference or picking), descriptor.__name__)
    attributes.load(*place) if native.call.name.endswith("get__") else attributes.store(*place, native[2], raw=True)


@model("builtins.object.__reduce_ex__ __getstate__")
def _reduce(native: Native) -> object:
    """`copy` takes an object apart with this."""
    thing, pending = native[0][0], native.pending
    pending.reads_attributes = 1
    mark, own = native.marks.of(thing), peek.own_dict(thing)
    if peek.native_base(type(thing)) is not object or (mark and mark.any()):
        return NotImplemented

    def finish(result: Any) -> Label | None:
        for state in result[2:3] if type(result) is tuple else [result]:
            native.marks.copy_keys(state, own) if state is not own and type(state) is dict else None
        return native.call.labelled() or pending.fed

    pending.finish = finish
    return None


@model("types.SimpleNamespace", "functools.partial")
def _record(native: Native) -> None:
    call = native.call
    native.pending.given, native.pending.gives = native[0][1], "new"

    def finish(result: Any) -> Label | None:
        is_partial = call.name == "functools.partial"
        named = result.keywords if is_partial else vars(result)
        for name, (_, label) in call.keywords.items():
            native.marks.set_key(named, name, native.note(label))
        if not is_partial:
            native.marks.copy_keys(named, native[0][0]) if peek.is_a(native[0][0], dict) else None
            return native[0][1] or native.marks.contents(call.values()[: len(call.arguments)])
        inner = Call(native[0][0], None, call.arguments[1:], {})
        if result.func is not inner.function:  # it has taken in another partial's parts
            inner.open_partial(inner.function, native.marks)
        for name, (_, label) in inner.keywords.items():
            native.marks.set_key(named, name, label) if name not in call.keywords else None
        for index, (_, label) in enumerate(inner.arguments):
            native.marks.set_key(result.args, index, native.note(label))
        return native[0][1] or inner.label or inner.spread

    native.pending.finish = finish


@model("builtins.next", "builtins.generator.send __next__ throw close", "builtins.coroutine.send throw close")
def _next(native: Native) -> None:
    source, pending = native.source(native[0]), native.pending
    sent = native[1][1] if native.call.owner else None
    pending.takes_one = True
    pending.given = (
        pending.given or sent or (native.marks.holds(native.call.values()[1:]) if "throw" in native.call.name else None)
    )
    default = native[1] if not native.call.owner else (peek.ABSENT, None)
    native.shadow.guarded = native.shadow.guarded or source.extent
    if native.call.owner:
        if native[1][0] is not None:  # one that has not started takes only None
            pending.risk = source.extent or native.monitor.in_suspended(native[0][0], False)
        hooks.could_be_relayed(native.monitor, native.shadow, pending, native[0][0], sent)
    if native.call.owner and source.extent and native.shadow.role != "plumbing":  # it may wait at any `yield`
        for each in atoms.references([native[1][0], *hooks.alternatives([native[1]])]):
            native.monitor.mutate(each, native.note(source.extent.among(None)), deep=True)
    if native.call.name.endswith((".close", ".throw")):  # one that has not started ends without running
        native.marks.set_whole(native[0][0], native.deciding(native[0]))

    def finish(result: Any) -> Label | None:
        native.shadow.guarded = native.shadow.guarded or pending.pace
        found = source.extent or pending.fed or pending.pace or source.label_of(result)
        pending.gives = "any" if source.extent or pending.pace or source.filters else "exact"
        return found or (default[1] if result is default[0] else None)

    pending.finish = finish


@model("gc.collect")
def _collect(native: Native) -> None:
    """Garbage that only labels keep alive has to go too, and that cannot be done during the program's collection."""
    native.monitor.collect()


@model("builtins.exec eval")
def _exec(native: Native) -> None:
    """The code is traced like any other, but sees this frame's variables through a copy."""
    seen = native.monitor.in_variables(native.shadow).values() if len(native.call.arguments) == 1 else ()
    native.pending.given = native.pending.control = any_of(native.call.labelled(), *seen)
    if native[0][1] and len(native.call.arguments) > 1:  # the text decides what is defined
        native.monitor.mutate(native.call.arguments[-1][0], native.note(native[0][1].among(None)))
