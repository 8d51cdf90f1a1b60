"""Calls: from the caller's stack to the callee's parameters, and back."""

from __future__ import annotations

import collections
import copy
import sys
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from guardcore.sinks.policy import Sink

from ..bytecode import memory, opcodes, peek
from ..bytecode.listing import Op
from ..library import catalog
from . import (
    atoms,
    callees,
    collection_models,
    concurrency_models,
    control,
    ghost,
    hooks,
    iterators,
    judging,
    marks,
    mistimed,
    natives,
    object_models,
    operations,
    other_calls,
    pools,
    reshaping,
    specials,
    stages,
)
from .callees import Argument, Call
from .containers import Access
from .labels import Label, any_of, first
from .others import Known
from .shadow import Active, Context, Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: Summaries that look at no content of their arguments.
_BY_REFERENCE = ("abc.", "typing.", "importlib.", "_frozen_importlib", "logging.", "inspect.is", "asyncio.")
#: Those among them that read nested collections.
_READING_DEEPLY = ("typing.NamedTuple", "typing.TypedDict", "logging.getLevelName")
#: By module, the variables that the program can change and that summarised functions read.
_SETTINGS = {
    "calendar": ("c",),
    "html": ("_html5",),
    "logging": ("_levelToName", "_nameToLevel"),
    "mimetypes": ("_db",),
    "textwrap": ("TextWrapper",),
    "urllib.parse": ("uses_relative", "uses_netloc", "uses_params"),
    "xml.etree.ElementTree": ("_namespace_map",),
}
#: All calls share it, so it takes no mark.
_NO_ARGUMENTS = ()
_EXITS = ("__exit__", "__aexit__")
_FILLED_LATER = (list, dict, set, collections.deque, bytearray)
_BUILT_IN = (*_FILLED_LATER, tuple, frozenset, str, bytes, int, float)
assert all((collection_models, concurrency_models, object_models))  # importing them fills the table of models


def split_callee(operands: list[Argument]) -> tuple[Argument, list[Argument]]:
    (lower, _), (upper, _) = operands[:2]
    if lower is memory.NULL:
        return operands[1], operands[2:]
    return operands[0], operands[2:] if upper is memory.NULL else operands[1:]


def call(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    operands = list(zip(pending.values, pending.labels, strict=True))
    names = operands.pop()[0] if op.name == "CALL_KW" else op.names
    (function, label), arguments = split_callee(operands)
    if op.closes and (unraised := any_of(*(each.label for each in shadow.regions if _decides_error(each, op)))):
        arguments[-3:] = [(None, unraised)] * 3
    if op.closes:
        _leave_instead(monitor, shadow, label)
    split = len(arguments) - len(names)
    invoke(
        monitor,
        shadow,
        pending,
        Call(function, label, arguments[:split], dict(zip(names, arguments[split:], strict=True))),
    )


def _decides_error(active: Active, closing: Op) -> bool:
    """Had the branch gone the other way, `__exit__` would be told of an error."""
    region = active.region
    return closing in region.free and (
        region.tries or not active.strong or any(op.kind == "raise" and not op.pausing for op in region.ops)
    )


def call_spread(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    (function, label), ((given, reference), *rest) = split_callee(
        list(zip(pending.values, pending.labels, strict=True))
    )
    made, heap = Call(function, label, [], {}), monitor.marks
    if type(given) is tuple or type(given) is list:
        made.arguments = [(each, heap.element(given, each, index)) for index, each in enumerate(given)]
        made.spread = reference or heap.extent(given)
        mark = heap.of(given)
        if not (reference or (mark and mark.whole)):
            made.unsure = len(given) - mark.stable if mark and mark.shape else 0
    else:
        source = Access(monitor, shadow, pending).source((given, reference))
        made.arguments = [(each, source.label_of(each)) for each in source.elements()]
        made.spread = source.extent or first(label for _, label in made.arguments) or heap.contents([given])
    for named, reference in (each for each in rest if type(each[0]) is dict):
        made.keywords = {name: (each, heap.key(named, name)) for name, each in named.items() if type(name) is str}
        made.spread = made.spread or reference or heap.extent(named)
    made.is_by_position = not any(type(each) is dict for each, _ in rest)
    if made.spread:
        instead = [each.others for each in pending.labels[2:] if each]
        holders, moving = pending.values[2:], made.values()
        if made.unsure is not None:
            holders, moving = holders[1:], [*heap.alternatives_in(given), *moving[len(given) - made.unsure :]]
        made.spread = made.spread.among(pools.within(heap, holders, [*instead, *moving]))
    made.unsure = len(made.arguments) if made.unsure is None else made.unsure  # a receiver goes before them
    invoke(monitor, shadow, pending, made)


def enter_with(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op)
    manager, label = pending.values[0], pending.labels[0]
    hooks.could_write(monitor, shadow, pending, (manager, label), "__enter__", "__exit__", "__aenter__", "__aexit__")
    method = peek.class_attribute(type(manager), "__aenter__" if "ASYNC" in op.name else "__enter__")
    invoke(monitor, shadow, pending, Call(method, label, [(manager, label)], {}))


def _leave_instead(monitor: Monitor, shadow: Shadow, label: Label | None, *error: Any) -> None:
    """Before Python 3.14, the label on `__exit__` is the manager's, and lists other managers."""
    if label and label.others and opcodes.EXIT_SLOTS == 1:
        methods = [each for other in label.alternatives(None) for each in _exits(other)]
        ghost.go_on(monitor, shadow, label, [], methods, arguments=error) if methods else None


def _exits(other: Any) -> list[Any]:
    """A walk leaves the method itself."""
    return [other] if peek.is_exactly(other, (types.MethodType, atoms.Method)) else specials.of(other, *_EXITS)


def exit_with_error(monitor: Monitor, shadow: Shadow, op: Op) -> None:
    pending = shadow.begin(op, 3 + opcodes.EXIT_SLOTS)
    error = (pending.values[-1], pending.labels[-1])
    receiver = [(pending.values[1], pending.labels[1])] if opcodes.EXIT_SLOTS > 1 else []
    arguments = [*(each for each in receiver if each[0] is not memory.NULL), error, error, error]
    _leave_instead(monitor, shadow, pending.labels[0], error[0], *hooks.alternatives([error]))
    invoke(monitor, shadow, pending, Call(pending.values[0], pending.labels[0], arguments, {}))
    if pending.call is None:  # native code gives the same answer after any error
        pending.given, pending.finish = pending.labels[0], None


def invoke(monitor: Monitor, shadow: Shadow, pending: Pending, made: Call) -> None:
    picking, instead = made.label, other_calls.of_other_callees(monitor, shadow, made)
    made.unwrap(monitor.marks)
    if made.label is not picking:  # a wrapper, such as `operator.call`, was handed the callee
        instead = other_calls.of_other_callees(monitor, shadow, made, in_order=False)
    if made.name == "builtins.type.__call__" and made.arguments:
        made.function, made.arguments, made.owner = made.arguments[0][0], made.arguments[1:], None
        made.name = callees.class_name(made.function)
    function = made.function
    sinks: list[Sink] = []
    if not made.label and (reshaped := reshaping.label_of(monitor.marks, function)):
        made.label = reshaped.among(None)
    pending.given = pending.control = made.label and made.label.among(instead)
    if shadow.role == "heal":
        judging.heal_reaches(monitor, shadow, function)
    if names := monitor.protected.declared(made):
        pending.context, sinks = judging.enter(monitor, shadow, made, names)
    is_class = peek.is_a(function, type)
    if shadow.role == "heal":
        _choose_arguments(monitor, shadow, made, callees.constructors(function) if is_class else [function])
    if type(function) is types.FunctionType:
        _python(monitor, shadow, pending, made)
    elif is_class and callees.constructors(function):
        _construct(monitor, shadow, pending, made)
    else:
        made.name = callees.class_name(peek.native_base(function)) if is_class else made.name
        pending.sinks += sinks
        pending.gives = "new" if is_class else "any"
        natives.call(monitor, shadow, pending, made)
        other_calls.of_other_callbacks(monitor, shadow, pending, made)
        other_calls.with_other_arguments(monitor, shadow, pending, made)
    stages.at_call(monitor, shadow, pending, made)
    if instead and type(function) is not types.FunctionType and instead():
        pending.gives = "any"  # whatever a model says of this callee, another would have given something else
        pending.may_give(instead)
    if pending.call and shadow.role != "plumbing" and other_calls.hides_calls(monitor, function):
        other_calls.of_other_callbacks(monitor, shadow, pending, made)
        other_calls.with_other_arguments(monitor, shadow, pending, made)
    if (
        pending.context
        and (cleaning := [each for each in pending.context.watches[-1:] if not each.sink])
        and cleaning[0] not in shadow.context.watches
    ):
        _sanitize(monitor, shadow, pending, cleaning[0])
    if pending.calls_back:
        monitor.judge_handed(shadow, pending, made.labelled() or monitor.marks.holds(made.values()))


def _construct(monitor: Monitor, shadow: Shadow, pending: Pending, made: Call) -> None:
    """`__new__` or `__init__` is in Python. The other may be a native base's, and gets the arguments too."""
    base = peek.native_base(made.function)
    taking = "__init__" if issubclass(base, _FILLED_LATER) else "__new__"
    member = peek.class_attribute(made.function, taking)
    if issubclass(base, _BUILT_IN) and not peek.is_exactly(member, (types.FunctionType, staticmethod)):
        made.name, pending.gives = callees.class_name(base), "new"
        natives.call(monitor, shadow, pending, made)
    elif base is not object and not issubclass(base, marks.COLLECTIONS):
        pending.given = made.labelled()
    else:
        pending.gives = "exact"
    pending.call = made


def _choose_arguments(monitor: Monitor, shadow: Shadow, made: Call, functions: Iterable[Any]) -> None:
    """Another heal could pass other data, and send the program's function another way."""
    codes = (each.__code__ for each in functions if type(each) is types.FunctionType)
    if any(monitor.protected.origin(code.co_filename) == "project" for code in codes):
        chosen = shadow.step(shadow.base, "the heal chooses an argument")

        def labelled(value: Any, label: Label | None) -> Argument:
            is_data = marks.is_scalar(value) or peek.is_exactly(value, marks.COLLECTIONS)
            return value, label or (chosen if is_data else None)

        made.arguments = [labelled(*each) for each in made.arguments]
        made.keywords = {name: labelled(*each) for name, each in made.keywords.items()}


def _python(monitor: Monitor, shadow: Shadow, pending: Pending, made: Call) -> None:
    function, heap = made.function, monitor.marks
    pending.call, pending.gives = made, "exact"
    pending.risk = pending.risk or heap.whole(function)  # it may lack the defaults that the call needs
    if monitor.protected.role(function.__code__, function.__globals__) == "summary" and _may_give_any(monitor, made):
        pending.gives, pending.reads_attributes = "any", 2
    elif (memo := _own_memo(shadow, made)) and (label := memo[1] or heap.contents([memo[0]])):
        pending.given, pending.gives, pending.reads_attributes = any_of(pending.given, label), "any", 2
    if (
        function.__name__ == "cancel"
        and made.arguments
        and shadow.role != "plumbing"
        and monitor.protected.role(function.__code__, function.__globals__) == "plumbing"
    ):
        heap.set_whole(made.arguments[0][0], shadow.step(made.label or shadow.writes, "it is cancelled"))
    if function.__code__.co_flags & peek.SUSPENDS:
        operations.hand_over(monitor, shadow, pending)
        pending.finish = lambda result: _suspend(monitor, shadow, pending, made, result)
    elif monitor.mistimed and not made.wrappers and (early := mistimed.in_result(monitor, shadow, function)):

        def if_plain(result: Any) -> Label | None:
            is_plain = marks.is_scalar(result) or peek.is_exactly(result, marks.COLLECTIONS)
            return any_of(pending.given, pending.fed, early if is_plain else None)

        pending.finish = if_plain
    elif cache := next((each for each in made.wrappers if type(each) is callees.CACHED), None):
        _consult_cache(monitor, shadow, pending, made, cache)

        def finish(result: Any) -> Label | None:
            heap.set_element(cache, result, shadow.step(pending.fed, "it is cached"))
            found = any_of(pending.fed, pending.given) or made.labelled() or heap.element(cache, result)
            filled = heap.extent(cache)  # it decides whether the result is a new object
            return any_of(found, filled.among(None) if filled and _is_changeable(result) else None)

        pending.finish = finish


def _may_give_any(monitor: Monitor, made: Call) -> bool:
    """A table row that calls the result plain is right only for arguments that are."""
    name = monitor.protected.code_names(made.function.__code__, made.function.__globals__)[-1]
    return bool(catalog.model(name)) and not all(map(atoms.is_constant, made.values()))


def _own_memo(shadow: Shadow, made: Call) -> Argument | None:
    """With a memo of the caller's making, a deep copy may hold any object that is in it."""
    if made.function is not copy.deepcopy or shadow.frame.f_globals is vars(copy):
        return None
    return made.find(1, "memo") if shadow.frame.f_code.co_name != "__deepcopy__" else None


def _consult_cache(monitor: Monitor, shadow: Shadow, pending: Pending, made: Call, cache: Any) -> None:
    """If the function is not pure, what the cache holds decides whether it runs, and when it read its inputs."""
    filled = monitor.marks.extent(cache)
    pending.risk = made.labelled() or monitor.marks.contents(made.values())  # it hashes them
    filling = pending.risk or shadow.writes
    if filling:
        natives.count_call(monitor, cache, filling)
    if (filled or filling) and not ghost.is_pure(monitor, shadow, made.function):
        monitor.marks.set_shape(cache, shadow.step(filling, "it decides what is cached"))
        made.label = made.label or filled or filling
        pending.given = pending.control = pending.given or made.label
        if not shadow.writes:
            ghost.call_instead(monitor, shadow, made, [made.function])
    elif monitor.protected.is_programs(made.function.__code__.co_filename):
        natives.could_evict(monitor, cache, filling)


def _is_changeable(thing: object) -> bool:
    return any(map(natives.is_changeable, marks.reachable([thing], deep=False)))


def _suspend(monitor: Monitor, caller: Shadow, pending: Pending, made: Call, generator: Any) -> Label | None:
    """The call has made a generator, whose frame starts later."""
    if frame := peek.frame_of(generator):
        context = pending.context or caller.context
        shadow = monitor.new_shadow(frame, Context(None, context.lifted, context.watches))
        bind(monitor, shadow, caller, made, _spread_by_iterator(monitor, pending))
        shadow.born = made.label if caller.role == "plumbing" else caller.writes or made.label
        if not shadow.is_clean() or pending.context:
            monitor.shadows[frame] = shadow
    return pending.given


def resume(monitor: Monitor, shadow: Shadow, caller: Shadow | None) -> None:
    """A generator or coroutine starts or goes on."""
    if not shadow.context.lifted:  # if it is a sink, its body is the operation
        judge_frame(monitor, shadow, caller)
    is_exit = caller and caller.role == "plumbing" and caller.frame.f_code.co_name in ("__exit__", "__aexit__")
    if caller and is_exit and caller.labels[1] and shadow.pending and memory.slot(caller.frame, 1) is None:
        control.spared(monitor, shadow, shadow.pending.op, caller.labels[1])


def _sanitize(monitor: Monitor, shadow: Shadow, pending: Pending, watch: Any) -> None:
    inner, given = pending.finish, set(map(id, pending.values))

    def finish(result: Any) -> Label | None:
        inner(result) if inner else None
        mark = monitor.marks.of(result)
        if not watch.read and mark and mark.serial > watch.since and id(result) not in given | watch.forgiven:
            monitor.marks.table.pop(id(result))
        if shadow.role == "heal" and not watch.read and not shadow.own:
            shadow.vouched = pending.op.depth - pending.op.pops
        found: Label | None = watch.read
        return found

    pending.finish = finish


def _set_parameter(monitor: Monitor, shadow: Shadow, slot: int, label: Label | None) -> None:
    if label and slot in shadow.code.cells and type(cell := memory.slot(shadow.frame, slot)) is types.CellType:
        monitor.marks.set_cell(cell, label)
    else:
        shadow.labels[slot] = label


def parameters(shadow: Shadow) -> list[Any]:
    found = memory.slots(shadow.frame, 0, callees.parameter_count(shadow.frame.f_code))
    is_cell = [slot in shadow.code.cells and type(each) is types.CellType for slot, each in enumerate(found)]
    return [peek.cell_content(each) if cell else each for each, cell in zip(found, is_cell, strict=True)]


def bind(monitor: Monitor, shadow: Shadow, caller: Shadow, made: Call, fed: Label | None) -> None:
    """The frame is the one that this call names."""
    function, heap = memory.function_of(shadow.frame), monitor.marks
    code, skipped = function.__code__, function is not made.function
    if not (
        made.labelled()
        or fed
        or heap.of(function.__defaults__)
        or heap.of(function.__kwdefaults__)
        or heap.of(function)
    ):
        return
    star, double_star = callees.stars(code)
    values = parameters(shadow)
    bound = callees.bind(function, made, heap, skipped)
    if spread := any_of(made.spread, fed):
        sure = 0 if made.unsure is None else min(skipped + max(len(made.arguments) - made.unsure, 0), code.co_argcount)
        given, bound = bound, {slot: bound.get(slot, [(None, None)]) for slot in range(sure)}
        has_no_keywords = double_star is not None and not fed and made.is_by_position
        defaults = callees.defaults(function, heap)
        for slot in range(sure, len(values) - has_no_keywords):
            default, changed = defaults.get(slot, (None, None))  # it shows if there are fewer arguments
            either = any_of(spread.also(Known([default])), changed, *(each for _, each in given.get(slot, ())))
            label = caller.step(either, f"it is passed to `{code.co_name}`")
            if label and label.others and slot in (star, double_star) and values[slot] is not _NO_ARGUMENTS:
                heap.could_hold(values[slot], label.others, label)  # it is new, whatever it holds
                label = label.among(None)
            _set_parameter(monitor, shadow, slot, label)
    for slot, arguments in bound.items():
        labels = [caller.step(label, f"it is passed to `{code.co_name}`") for _, label in arguments]
        if slot == star:
            for index, label in enumerate(labels, skipped and not code.co_argcount):
                heap.set_key(values[slot], index, label) if label else None
        elif slot == double_star:
            for name in values[slot]:
                heap.set_key(values[slot], name, caller.step(made.keywords.get(name, (0, None))[1], "it is passed on"))
        elif labels[0]:
            _set_parameter(monitor, shadow, slot, labels[0])


def start(monitor: Monitor, shadow: Shadow, caller: Shadow | None, pending: Pending | None) -> None:
    """Label the parameters of a frame that starts, and judge it if native code called it."""
    function, made = memory.function_of(shadow.frame), pending.call if pending else None
    if pending and pending.prepare and (picking := pending.prepare(parameters(shadow))):
        shadow.base = shadow.base or picking.among(None)
    if caller and pending and made and _is_target(made, function):
        shadow.context = pending.context or shadow.context
        bind(monitor, shadow, caller, made, _spread_by_iterator(monitor, pending) if pending.sources else None)
    else:
        _called_back(monitor, shadow, caller, pending, function)
    if shadow.role == "summary":
        _summarize(monitor, shadow, caller)


def _spread_by_iterator(monitor: Monitor, pending: Pending) -> Label | None:
    if not (label := any_of(pending.fed, pending.pace)):
        return None
    pool = pools.of(monitor.marks, pending)
    return label.also(pool, Known([pools.as_list(monitor.marks, pool)]))


def _is_target(made: Call, function: Any) -> bool:
    return made.function is function or (
        peek.is_a(made.function, type) and function in callees.constructors(made.function)
    )


def _called_back(
    monitor: Monitor, shadow: Shadow, caller: Shadow | None, pending: Pending | None, function: Any
) -> None:
    if type(function) is not types.FunctionType:
        return
    values, heap = parameters(shadow), monitor.marks
    deferred = monitor.deferred_for(function, values[:1])
    is_spread = pending and pending.op.kind == "call_spread" and function.__name__ in hooks.SPREADING
    picking = first(pending.labels[2:]) if pending and is_spread else None
    if function.__name__ == "__set_name__" and len(values) > 2 and peek.is_a(values[1], type):
        picking = heap.key(peek.class_dict(values[1]), values[2])
    shadow.base = shadow.base or deferred or (picking and picking.among(None))
    own = callees.defaults(function, heap)
    for slot, value in enumerate(values):
        default = own.get(slot, (None, None))
        found = (
            deferred or (default[1] if default[0] is value else None) or (_passed(pending, value) if pending else None)
        )
        if found and pending and _is_picked(pending, value):
            found = found.also(pools.for_callbacks(heap, pending))
        _set_parameter(monitor, shadow, slot, found)
    if pending and pending.context:
        shadow.context = pending.context
    judge_frame(monitor, shadow, caller)


def judge_frame(monitor: Monitor, shadow: Shadow, caller: Shadow | None) -> None:
    """Judge a function by its parameters, where the call was not seen."""
    function, values, heap = memory.function_of(shadow.frame), parameters(shadow), monitor.marks
    made = Call(function, shadow.base, [], {})
    for slot, value in enumerate(values):
        name, label = function.__code__.co_varnames[slot], shadow.labels[slot]
        label = label or (heap.whole(memory.slot(shadow.frame, slot)) if slot in shadow.code.cells else None)
        if slot < function.__code__.co_argcount or slot in callees.stars(function.__code__):
            made.arguments.append((value, label))
        else:
            made.keywords[name] = (value, label)
    if names := monitor.protected.declared(made):
        shadow.context = judging.enter(monitor, caller or shadow, made, names)[0]


def _is_picked(pending: Pending, value: Any) -> bool:
    """Native code has taken the argument out of something that healed state has a say in."""
    is_healed = pending.gives != "exact" and bool(pending.given or pending.fed or pending.pace)
    return is_healed and all(each is not value for each in pending.values)


def _passed(pending: Pending, value: Any) -> Label | None:
    """The label of an argument that native code passes on."""
    same = [label for each, label in zip(pending.values, pending.labels, strict=False) if each is value]
    if same and (pending.op.kind not in ("call", "call_spread") or not marks.is_scalar(value)):
        return any_of(*same)
    stars = first(label for label in pending.labels) if type(value) is tuple or type(value) is dict else None
    if pending.op.kind in ("load_attribute", "store_attribute"):
        return first(pending.labels)
    carried = pending.fed if not pending.sources or any(each.iterators for each in pending.sources) else None
    found = pending.given or stars or carried or first(source.label_of(value) for source in pending.sources)
    return any_of(found, *same)


def _log_level(monitor: Monitor, logger: Any) -> Label | None:
    found = monitor.marks.attribute(logger, "disabled") or monitor.marks.attribute(
        peek.stored(logger, "manager"), "_disable"
    )
    while not found and peek.is_a(logger, sys.modules["logging"].Logger):
        found = monitor.marks.attribute(logger, "level") or monitor.marks.attribute(logger, "parent")
        logger = None if peek.stored(logger, "level") else peek.stored(logger, "parent")
    return found


def _summarize(monitor: Monitor, shadow: Shadow, caller: Shadow | None) -> None:
    frame = shadow.frame
    shadow.pending = pending = Pending(shadow.op, [], [])
    if caller and caller.role == "summary" and caller.pending:
        pending.given = caller.pending.given
    else:
        cells = [monitor.marks.whole(each) for each in monitor.cells_of(shadow)]
        pending.given = first(shadow.labels) or first(cells)
        values = parameters(shadow)
        name = monitor.protected.code_names(frame.f_code, frame.f_globals)[0]
        if name == "logging.Logger.isEnabledFor":
            pending.given = pending.given or _log_level(monitor, values[0])
        elif name == "abc.ABCMeta.register":
            if label := pending.given or shadow.base:
                natives.register(monitor, values[:1], label.among(None))
            earlier = filter(None, map(monitor.marks.of, values))  # it refuses a cycle
            pending.given = pending.given or first(each.attributes.get(natives.REGISTRY) for each in earlier)
        elif name.startswith(_BY_REFERENCE) and name not in _READING_DEEPLY:
            if name.startswith("abc.ABCMeta.__") and (mark := monitor.marks.of(values[0])):
                pending.given = pending.given or mark.attributes.get(natives.REGISTRY)
            owners = (each for value in values for each in (value, *peek.mro(type(value))))
            own = map(peek.own_dict, owners) if name.startswith(("typing._ProtocolMeta.", "abc.ABCMeta.__")) else ()
            pending.given = pending.given or monitor.marks.extents([*values, *own])
            if name.startswith("typing.") and name != "typing.cast":  # what it is subscripted with stays in the alias
                pending.given = pending.given or monitor.marks.contents(each for each in values if type(each) is tuple)
        else:
            pending.inspects = monitor.marks.holds
            pending.given = pending.given or monitor.marks.holds(values)
            for each in _SETTINGS.get(str(frame.f_globals.get("__name__")), ()):
                held = [value := frame.f_globals.get(each), peek.own_dict(value)]
                pending.given = pending.given or monitor.marks.key(frame.f_globals, each) or monitor.marks.holds(held)
            if name.startswith("linecache."):
                pending.given = pending.given or monitor.outside.read(values)
            monitor.hand_callables(shadow, pending, list(filter(callable, values)))
            if pending.given and pending.callbacks:
                ghost.go_on(monitor, shadow, pending.given, [], pending.callbacks)
            if pending.handed and (pending.given or shadow.base):
                monitor.judge_handed(shadow, pending, pending.given)
            pending.handed.clear()
            for each in filter(iterators.is_iterator, values):
                iterators.Source(monitor, each, None).advanced(shadow.base or pending.given)
            for value, label in zip(values, shadow.labels, strict=False):
                is_advanced = iterators.is_iterator(value)
                others = hooks.alternatives([(value, label)])
                if label and (others := [each for each in others if is_advanced or iterators.may_advance(each)]):
                    ghost.go_on(monitor, shadow, label, others, [])
    pending.control = pending.given
