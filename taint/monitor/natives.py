"""Calls of native code.

Without a model, healed input taints the result, all that the call could change, and its callbacks.
"""

from __future__ import annotations

import contextvars
import gc
import io
import pathlib
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from ..library import catalog
from . import attributes, callees, iterators, judging, marks, outside, protected
from .callees import Call
from .containers import Access
from .labels import Label, first, weakly
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: Their native code reads no attribute of a Python object, except in the functions after them.
_SHALLOW = ("builtins.", "math.", "operator.", "itertools.", "heapq.", "bisect.", "collections.", "os.", "io.", "csv.")
_READS_ATTRIBUTES = ("builtins.str.format", "operator.attrgetter", "operator.methodcaller", "builtins.object.__")
CHANGE_FIRST_ARGUMENT = (
    "heapq.",
    "bisect.insort",
    "operator.i",
    "operator.setitem",
    "operator.delitem",
    "_elementtree.SubElement",
)
_CHANGE_ANY_ARGUMENT = ("readinto", "recv_into", "pack_into", "_count_elements", "pickle.dump", "marshal.dump")
_UNCHANGING = (
    str, bytes, int, float, complex, tuple, frozenset, range, slice, type, types.FunctionType, types.ModuleType,
    types.MappingProxyType, types.BuiltinFunctionType, types.MethodType, property, super, types.CodeType,
)  # fmt: skip
READ_ONLY = frozenset(
    """get keys values items copy index count getvalue getbuffer digest hexdigest fileno tell readable writable seekable
    isatty flush getstate find findall findtext iter iterfind itertext decode hex startswith endswith union intersection
    difference symmetric_difference issubset issuperset isdisjoint qsize empty cursor tolist tobytes join split strip
    __enter__ __exit__ __call__ __repr__ __str__ __format__ __hash__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__ __len__
    __iter__ __contains__ __getitem__ __reduce__ __sizeof__ __init_subclass__ __get__ __dir__ __add__ __or__""".split()
)


class Native(Access):
    def __init__(self, monitor: Monitor, shadow: Shadow, pending: Pending, call: Call) -> None:
        super().__init__(monitor, shadow, pending)
        self.control = self.control or (call.label and call.label.among(None))
        self.call: Call = call
        self.decides = self.decides or len(call.wrappers) > 1  # a scheduler may be running a callback

    def __getitem__(self, index: int) -> callees.Argument:
        return self.call.find(index)

    def inputs(self, start: int = 0) -> Label | None:
        """The arguments from this one on, as code sees them that compares or hashes them."""
        given = self.call.all()[start:]
        return first(label for _, label in given) or self.marks.contents(value for value, _ in given)

    def gives(self, label: Label | None) -> None:
        self.pending.given = label or self.call.label


Model = Callable[[Native], object]
MODELS: dict[str, Model] = {}


def model(*names: str) -> Callable[[Model], Model]:
    """A name may end in several members: `owner.first second`."""

    def register(function: Model) -> Model:
        for name in names:
            owner, _, members = name.rpartition(".")
            MODELS.update(dict.fromkeys((f"{owner}.{member}" for member in members.split()), function))
        return function

    return register


def call(monitor: Monitor, shadow: Shadow, pending: Pending, call: Call) -> None:
    if shadow.context.healing:
        judging.heal_calls_native(monitor, shadow, call)
    native = Native(monitor, shadow, pending, call)
    found = MODELS.get(call.name) or MODELS.get(f"{call.name.rpartition('.')[0]}.*")
    if (call.spread and "Task" not in call.name) or found is None or found(native) is NotImplemented:
        _unmodelled(native)
    pending.given = pending.given or call.label


def changes_receiver(name: str, receiver: object) -> bool:
    row = catalog.model(name)
    if name.rpartition(".")[2] in READ_ONLY or peek.is_a(receiver, _UNCHANGING) or (row and not row.changes):
        return False
    return not name.startswith(("builtins.object.", "sqlite3.Connection."))


def is_changeable(thing: object) -> bool:
    if thing is None or peek.is_a(thing, (*_UNCHANGING, pathlib.PurePath)) or protected.is_console(thing):
        return False
    row = catalog.model(callees.class_name(peek.native_base(type(thing))))
    return not (row and row.returns == "scalar")


def changed_arguments(call: Call) -> list[Any]:
    name, values = call.name, call.values()
    if not callees.is_standard(name) or any(part in name for part in _CHANGE_ANY_ARGUMENT):
        return values
    if name.startswith(CHANGE_FIRST_ARGUMENT) and not name.startswith(("operator.is", "operator.in", "operator.item")):
        return values[:1]
    return values[:1] if call.owner and values and changes_receiver(name, values[0]) else []


def _unmodelled(native: Native) -> None:
    monitor, shadow, pending, call = native.monitor, native.shadow, native.pending, native.call
    values, name = call.values(), call.name
    shallow = name.startswith(_SHALLOW) and not name.startswith(_READS_ATTRIBUTES)
    shallow = shallow and not any(
        callable(each) and iterators.has_native(each, "__call__") and type(each) not in _PLAIN for each in values
    )
    deep = monitor.marks.fields if callees.is_standard(name) else monitor.marks.holds
    pending.inspects = monitor.marks.contents if shallow else deep
    inputs = call.labelled() or pending.inspects(values) or _in_classes(monitor, name, values)
    given = monitor.outside.native_call(call, native.note(inputs), native.note(native.control)) or inputs
    given = given and given.among(None)
    if name.startswith("decimal."):
        given = given or decimal_context(monitor)
    pending.given = pending.control = given
    pending.stops_early = True
    for argument in call.all()[bool(call.owner) :]:
        only_holds = name.startswith(("itertools.", "os.", "io.")) and not name.endswith(".writelines")
        if iterators.is_iterator(argument[0]) and not only_holds:
            native.source(argument).advanced(native.note(given))
    monitor.hand_callables(shadow, pending, [each for each in values[bool(call.owner) :] if callable(each)])
    if call.owner and given and call.name.endswith("__call__"):  # it may keep the program's hooks
        monitor.hand_callables(
            shadow, pending, [each for each in gc.get_referents(values[0]) if type(each) is types.FunctionType]
        )
    changed = changed_arguments(call)
    for argument in call.all():
        if any(argument[0] is each for each in changed):
            native.deciding(argument)

    def change(label: Label | None) -> None:
        for each in changed if label else ():
            monitor.mutate(each, native.note(label), deep=not callees.is_standard(name))

    def finish(result: Any) -> Label | None:
        if fed := pending.fed or pending.pace:
            change(fed)
            monitor.outside.native_call(call, native.note(fed), None)
        if name in ("builtins.open", "io.FileIO", "os.open"):
            monitor.outside.native_call(call, native.note(inputs), native.note(native.control))  # it exists now
        return _picked(monitor, pending.given or fed, result, call)

    for each in changed:
        _write_files_behind(native, each, inputs)
    change(inputs or native.control)
    if not name.startswith(_SHALLOW) and (label := inputs or shadow.runs):
        for each in filter(callable, values[bool(call.owner) :]):
            monitor.defer(each, native.note(label))
    pending.finish = finish


def _picked(monitor: Monitor, label: Label | None, result: object, call: Call) -> Label | None:
    """If the result is one of the objects that it was handed, it could have been any of them."""
    if not label or marks.is_scalar(result):
        return label
    handed = [each for each in call.values() if not marks.is_scalar(each)]
    if all(each is not result for each in handed):
        parts = (iterators.members(each) for each in handed if peek.is_a(each, marks.COLLECTIONS))
        handed = [each for part in parts for each in part if not marks.is_scalar(each)]
    if all(each is not result for each in handed):
        return label
    others = [each for value, own in call.all() if own for each in own.alternatives(value)]
    return label.among(weakly([*handed, *others]))


_PLAIN = (type, types.FunctionType, types.MethodType, types.BuiltinFunctionType, types.MethodDescriptorType)


def _in_classes(monitor: Monitor, name: str, values: list[Any]) -> Label | None:
    """A class may be handed over as a bundle of settings, as a dialect is to `csv`."""
    if name.startswith(_SHALLOW) and not name.startswith("csv."):
        return None
    classes = (each if peek.is_a(each, type) else type(each) for each in values)
    own = [peek.class_dict(base) for cls in classes for base in peek.mro(cls) if not peek.is_native_class(base)]
    return monitor.marks.contents([*own, *map(peek.own_dict, values if name.startswith("csv.") else ())])


def streams_behind(thing: Any) -> list[Any]:
    """The native objects that a native writer writes to."""
    found, level = [], [thing]
    for _ in range(4):
        level = [each for each in level if not marks.is_scalar(each) and not peek.is_a(each, marks.COLLECTIONS)]
        found += [each for each in level if peek.is_a(each, (io.IOBase.__base__, bytearray))]  # type: ignore[arg-type]
        level = gc.get_referents(*(each for each in level if _is_wrapper(each)))
    return found


def _is_wrapper(thing: object) -> bool:
    skipped = (type, types.ModuleType, types.FunctionType)
    return peek.native_base(type(thing)) is not object and not peek.is_a(thing, skipped)


def _write_files_behind(native: Native, writer: Any, inputs: Label | None) -> None:
    """A `csv.writer` or `pickle.dump` calls its file's `write` from native code."""
    if peek.is_a(writer, io.IOBase.__base__) and native.call.owner:  # type: ignore[arg-type]
        return
    for stream in streams_behind(writer)[:1]:
        if "read" not in native.call.name and "next" not in native.call.name:
            write_stream(native, stream, inputs)


def write_stream(native: Native, stream: Any, inputs: Label | None) -> None:
    monitor, pending = native.monitor, native.pending
    if outside.descriptor(stream) is not None or protected.is_console(stream):
        write = Call(io.TextIOWrapper.write, None, [(stream, None), ("", inputs)], {})
        write.unwrap(monitor.marks)
        pending.sinks += judging.enter(monitor, native.shadow, write, monitor.protected.declared(write))[1]
    monitor.mutate(stream, native.note(inputs or native.control))


def decimal_context(monitor: Monitor) -> Label | None:
    decimal = sys.modules.get("_decimal")
    return monitor.outside.state.get("decimal") or (monitor.marks.holds([decimal.getcontext()]) if decimal else None)


@model("decimal.setcontext localcontext")
def _set_decimal_context(native: Native) -> None:
    native.gives(native.inputs())
    if label := native.note(native.pending.given or (native.control if "set" in native.call.name else None)):
        native.monitor.outside.state["decimal"] = label


@model("_warnings.warn warn_explicit", "warnings.warn warn_explicit")
def _warn(native: Native) -> None:
    """The filters decide whether it raises, shows the warning, or does nothing."""
    _unmodelled(native)
    module, pending = sys.modules.get("warnings"), native.pending
    filters = peek.stored(module, "filters")
    if label := native.marks.attribute(module, "filters") or native.marks.contents([filters]):
        pending.given = pending.control = label.among(None)
        pending.callbacks.append(peek.stored(module, "showwarning"))
        if type(record := peek.stored(module, "_showwarnmsg_impl")) is types.BuiltinMethodType:  # a list's `append`
            native.monitor.mutate(record.__self__, native.note(label))


@model("builtins.print")
def _print(native: Native) -> None:
    stream, reference = native.call.keywords.get("file", (None, None))
    stream = sys.stdout if stream is None else stream
    pending = native.pending
    pending.given = native.inputs() if not native.call.keywords.get("file") else _printed(native)
    pending.control = reference or native.marks.key(vars(sys), "stdout")
    native.deciding((stream, pending.control))
    write_stream(native, stream, pending.given or pending.control) if peek.native_base(
        type(stream)
    ) is not object else None

    def finish(result: Any) -> None:
        native.monitor.mutate(stream, native.note(pending.fed)) if iterators.has_native(stream, "write") else None

    pending.finish = finish


def _printed(native: Native) -> Label | None:
    given = [*native.call.arguments, *(each for name, each in native.call.keywords.items() if name != "file")]
    return first(label for _, label in given) or native.marks.contents(value for value, _ in given)


@model(
    "builtins.isinstance issubclass id callable super iter aiter anext enumerate zip reversed map filter",
    "builtins.property staticmethod classmethod memoryview object",
    "builtins.object.__new__ __init__ __init_subclass__",
    "builtins.dict.keys values items __iter__ __reversed__ __new__",
    "collections.OrderedDict.keys values items __iter__",
    "builtins.mappingproxy.keys values items", "builtins.mappingproxy", "builtins.list.__iter__ __reversed__ __new__",
    "builtins.tuple.__iter__", "itertools.islice", "builtins.method", "_abc.*", "weakref.ReferenceType", "_weakref.*",
    "weakref.ReferenceType.__call__ __new__ __init__", "contextvars.copy_context", "os.fspath", "_asyncio.*",
    "sys.exc_info exception _getframe", "builtins.BaseException.with_traceback", "functools._lru_cache_wrapper",
)  # fmt: skip
def _references(native: Native) -> object:
    """It looks at no content: the result refers to what it was given, or to nothing."""
    call, pending = native.call, native.pending
    native.gives(call.labelled() or (native.marks.whole(native[0][0]) if call.name.endswith(".__call__") else None))
    pending.control = native[0][1]
    if call.name in ("builtins.isinstance", "builtins.issubclass"):
        pending.given = pending.given or native.marks.contents(call.values()[1:])
    if call.name in ("builtins.map", "builtins.filter"):
        native.monitor.hand_callables(native.shadow, pending, call.values()[:1])
        pending.callbacks.clear()  # they run when it is advanced
    if "weakref" in call.name and len(call.arguments) > 1 and (label := call.labelled() or native.shadow.runs):
        native.monitor.defer(call.arguments[-1][0], native.note(label))
    return None


@model("builtins.locals")
def _locals(native: Native) -> None:
    shadow = native.shadow
    cells = (native.marks.whole(each) for each in native.monitor.cells_of(shadow))
    native.gives(first(shadow.labels[: len(shadow.code.variables)]) or first(cells))


@model("builtins.vars")
def _vars(native: Native) -> None:
    if not native.call.arguments:
        _locals(native)
        return
    _references(native)
    if (label := native.pending.given) and (others := label.others):  # it could have been another object's
        native.pending.given = label.among(lambda: [peek.own_dict(each) for each in others()])


@model("builtins.type")
def _type(native: Native) -> object:
    return _references(native) if len(native.call.arguments) == 1 else NotImplemented


@model("builtins.__build_class__", "builtins.type.__new__")
def _class(native: Native) -> None:
    pending = native.pending
    native.gives(native.call.labelled())
    members = native[3][0]
    if label := native.note(native.control):
        extend_family(native.monitor, native.call.values(), label)

    def finish(result: Any) -> Label | None:
        if peek.is_a(result, type):
            for namespace in (members, *pending.values[len(pending.labels) :]):
                native.marks.copy_keys(peek.class_dict(result), namespace) if peek.is_a(namespace, dict) else None
        return pending.given

    pending.finish = finish


def extend_family(monitor: Monitor, bases: Iterable[Any], label: Label) -> None:
    for base in (each for each in bases if peek.is_a(each, type) and not peek.is_native_class(each)):
        monitor.marks.make(base).attributes["__subclasses__"] = label


@model("builtins.len bool", "builtins.list.__len__", "builtins.dict.__len__", "_queue.SimpleQueue.qsize empty")
def _size(native: Native) -> None:
    native.gives(size(native.monitor, native[0]))
    native.pending.control = native[0][1]


def size(monitor: Monitor, argument: callees.Argument) -> Label | None:
    thing, label = argument
    if label or marks.is_scalar(thing):
        return label
    is_view = "dict_" in peek.type_slot(type(thing), "__name__") or type(thing) is types.MappingProxyType
    return monitor.marks.extent(gc.get_referents(thing)[0] if is_view and peek.is_native_class(type(thing)) else thing)


@model("builtins.getattr hasattr", "builtins.object.__getattribute__", "builtins.type.__getattribute__")
def _getattr(native: Native) -> object:
    thing, (name, picking) = native[0][0], native[1]
    if type(name) is not str:
        return NotImplemented
    attributes.load(native.monitor, native.shadow, native.pending, native[0], name)
    if picking:
        names = [key for each in (thing, *peek.mro(type(thing))[:-1]) for key in peek.own_dict(each) or ()]
        picking = picking.among(lambda: [attributes.bound(thing, each) for each in names if each[:2] != "__"])
    missing = native[2][1] if peek.stored(thing, name) is peek.ABSENT else None
    pending = native.pending
    pending.given = picking or pending.given or missing
    if len(native.call.arguments) > 2 or native.call.name == "builtins.hasattr":  # it ends an `AttributeError`
        default = native[2]
        pending.finish = lambda result: (
            pending.given or pending.fed or pending.touched or (default[1] if result is default[0] else None)
        )
    return None


@model("builtins.setattr delattr", "builtins.object.__setattr__ __delattr__", "builtins.type.__setattr__")
def _setattr(native: Native) -> object:
    (thing, _), (name, picking) = native[0], native[1]
    if type(name) is not str:
        return NotImplemented
    if picking:
        for each in native.monitor.targets.state:
            judging.before_store(native.monitor, native.shadow, thing, each, (None, picking))
        native.marks.set_whole(thing, native.note(picking))
        native.marks.set_whole(peek.own_dict(thing), native.note(picking))
    raw = native.call.owner is not None
    attributes.store(native.monitor, native.shadow, native.pending, native[0], name, native[2], raw=raw)
    return None


@model("builtins.object.__reduce_ex__ __getstate__")
def _reduce(native: Native) -> object:
    """`copy` takes an object apart with this."""
    thing, pending = native[0][0], native.pending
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

    def finish(result: Any) -> Label | None:
        is_partial = call.name == "functools.partial"
        named = result.keywords if is_partial else vars(result)
        for name, (_, label) in call.keywords.items():
            native.marks.set_key(named, name, native.note(label))
        if not is_partial or result.func is not native[0][0]:  # it has taken in another's parts
            inherited = native.marks.holds(call.values()[:1])
            return first(label for _, label in call.arguments) or inherited
        for index, (_, label) in enumerate(call.arguments[1:]):
            native.marks.set_key(result.args, index, native.note(label))
        return native[0][1]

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

    def finish(result: Any) -> Label | None:
        native.shadow.guarded = native.shadow.guarded or pending.pace
        found = source.extent or pending.fed or pending.pace or source.label_of(result)
        return found or (default[1] if result is default[0] else None)

    pending.finish = finish


#: The labels of context variables, by id. Being one itself, it is copied and switched along with them.
_VARIABLES: contextvars.ContextVar[dict[int, Label | None]] = contextvars.ContextVar("guardcore labels")


#: Those tables that have a label, and that some context still holds.
labelled_contexts: weakref.WeakValueDictionary[int, _Labels] = weakref.WeakValueDictionary()


class _Labels(dict[int, Label | None]):
    pass


def label_variable(variable: object, label: Label | None) -> None:
    if label or id(variable) in _VARIABLES.get({}):
        _VARIABLES.set(labels := _Labels(_VARIABLES.get({}) | {id(variable): label}))
        if any(labels.values()):
            labelled_contexts[id(labels)] = labels


@model("contextvars.ContextVar.set get reset")
def _context_variable(native: Native) -> None:
    (variable, reference), (value, label), verb = native[0], native[1], native.call.name.rpartition(".")[2]
    current = _VARIABLES.get({}).get(id(variable))
    if current:
        native.monitor.note_read(None, current)
    if verb == "get":
        native.pending.finish = lambda result: reference or current or (label if result is value else None)
    else:
        label_variable(variable, native.note(label or reference or native.control))
        native.gives(current)  # the token has the old value


@model("contextvars.Context.*")
def _context(native: Native) -> None:
    native.gives(native.call.labelled() or first(native[0][0].get(_VARIABLES, {}).values()))


@model("_thread.lock.*", "_thread.RLock.*")
def _lock(native: Native) -> None:
    """Waiting for a lock is timing. Asking whether it is held is not."""
    lock, verb = native[0][0], native.call.name.rpartition(".")[2]
    asks = verb == "locked" or (verb == "acquire" and len(native.call.all()) > 1)
    native.gives(native.call.labelled() or (native.marks.whole(lock) if asks else None))
    if (
        verb in ("acquire", "release")
        and native.shadow.role != "plumbing"
        and native.monitor.protected.origin(native.shadow.frame.f_code.co_filename) != "stdlib"
    ):
        native.marks.set_whole(lock, native.note(native.control))


@model("_thread.start_new_thread start_joinable_thread")
def _start_thread(native: Native) -> object:
    native.monitor.threaded = True
    thread = getattr(native[0][0], "__self__", None)
    if not peek.is_a(thread, threading.Thread):
        if sys.version_info < (3, 12):
            native.monitor.lost("Python 3.11 traces only threads that `threading` starts")
        return NotImplemented
    started(native.monitor, thread, native.note(native.call.labelled() or native.shadow.runs))
    return None


def started(monitor: Monitor, thread: Any, label: Label | None) -> None:
    for name in ("run", "_target") if label else ():
        monitor.marks.set_attribute(thread, name, label)


@model("builtins.TaskStepMethWrapper.__call__", "_asyncio.TaskStepMethWrapper.__call__")
def _step_task(native: Native) -> None:
    """The task's coroutine goes on, with the labels that it has."""


@model("_asyncio.Future", "_asyncio.Task", "_asyncio.Future.*", "_asyncio.Task.*")
def _future(native: Native) -> None:
    monitor, call = native.monitor, native.call
    verb = call.name.rpartition(".")[2]
    if verb in ("set_result", "set_exception", "cancel"):
        cancelled(monitor, native[0][0], native.note(call.labelled() or native.control), stops=verb == "cancel")
    elif verb == "add_done_callback":
        monitor.defer(native[1][0], native.note(native[1][1] or native.control))
    elif verb == "Task" and (label := native[0][1]):
        monitor.stay_under(native[0][0], label)
    elif verb in ("result", "exception", "done", "cancelled"):
        native.gives(native[0][1] or outcome(monitor, native[0][0], of_result=verb == "result"))


def cancelled(monitor: Monitor, future: Any, label: Label | None, *, stops: bool = True) -> None:
    monitor.marks.set_whole(future, label) if stops else monitor.marks.set_every(future, label)
    if label and stops and (coroutine := _coroutine(future)):
        monitor.stay_under(coroutine, label)


def outcome(monitor: Monitor, future: Any, *, of_result: bool = True) -> Label | None:
    if not of_result:
        return monitor.marks.whole(future)
    return monitor.marks.element(future, None) or monitor.outcome_of(_coroutine(future))


def _coroutine(future: Any) -> Any:
    base: Any = peek.native_base(type(future))
    return base.get_coro(future) if base.__name__ == "Task" else None


@model("sys.monitoring.set_events register_callback free_tool_id clear_tool_id")
def _monitoring(native: Native) -> None:
    if native.monitor.is_named_by(native[0][0]):
        judging.stop(native.shadow, "lost-sight", "the monitor has lost sight of the program: it is switched off", None)


@model("gc.collect")
def _collect(native: Native) -> None:
    """Garbage that only labels keep alive has to go too, and that cannot be done during the program's collection."""
    native.monitor.collect()


@model("builtins.exec eval")
def _exec(native: Native) -> None:
    """The code is traced like any other, but sees this frame's variables through a copy."""
    if len(native.call.arguments) == 1:
        _locals(native)
    native.pending.given = native.pending.control = native.call.labelled() or native.pending.given
