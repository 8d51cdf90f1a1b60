"""Calls of native code.

Without a model, healed input taints the result, all that the call could change, and its callbacks.
"""

from __future__ import annotations

import collections
import gc
import io
import itertools
import pathlib
import sys
import types
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..bytecode import lending, peek
from ..library import catalog
from . import atoms, callees, iterators, judging, marks, members, outside, protected, sharing
from .callees import Call
from .containers import Access
from .fresh import Fresh
from .labels import Label, first
from .shadow import Pending, Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: Their native code reads no attribute of a Python object, except in the functions after them.
_SHALLOW = ("builtins.", "math.", "operator.", "itertools.", "heapq.", "bisect.", "collections.", "os.", "io.", "csv.")
_READS_ATTRIBUTES = ("builtins.str.format", "operator.attrgetter", "operator.methodcaller", "builtins.object.__")
#: Their results hold none of the objects that they are given.
_GIVE_THEIR_OWN = tuple("sqlite3. io. os. re. builtins.open builtins.str. builtins.bytes. _json.Encoder.".split())
_GIVE_AN_ARGUMENT = ("re.Match.groups", "re.Match.groupdict", "io.text_encoding")
_DRAINING = (".writelines", ".product", ".permutations", ".combinations", ".combinations_with_replacement")
#: They look up keys in a mapping, which a `defaultdict` then has.
LOOK_UP = ("format_map", "translate", "substitute", "safe_substitute")
#: They write to the targets and handlers that they keep.
_PARSERS = ("pyexpat.xmlparser", "xml.etree.ElementTree.XMLParser")
_CALLING = ("map", "filter", "sort", "sorted", "min", "max", "defaultdict")
REGISTRY = "<registry>"
CHANGE_FIRST_ARGUMENT = (
    "heapq.",
    "bisect.insort",
    "operator.i",
    "operator.setitem",
    "operator.delitem",
    "_elementtree.SubElement",
)
_CHANGE_ANY_ARGUMENT = (
    "ctypes.",
    "readinto",
    "recv_into",
    "pack_into",
    "_count_elements",
    "pickle.dump",
    "marshal.dump",
)
#: Most of what a survey meets. They take a short cut.
SURELY_UNCHANGING = (types.FunctionType, types.CodeType, tuple, type, types.GetSetDescriptorType)
_UNCHANGING = (
    str, bytes, int, float, complex, tuple, frozenset, range, slice, type, types.FunctionType, types.ModuleType,
    types.MappingProxyType, types.BuiltinFunctionType, types.MethodType, property, super, types.CodeType,
)  # fmt: skip
READ_ONLY = frozenset(
    """get keys values items copy index count getvalue getbuffer digest hexdigest fileno tell readable writable seekable
    isatty getstate find findall findtext iter iterfind itertext decode hex startswith endswith union intersection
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
    native, pending.native, pending.arguments = Native(monitor, shadow, pending, call), call.name, call.all()
    found = MODELS.get(call.name) or MODELS.get(f"{call.name.rpartition('.')[0]}.*")
    if call.name.endswith(".__next__") and call.name.startswith(("builtins.", "itertools.")):
        found = MODELS["builtins.next"]
    if (call.spread and "Task" not in call.name) or found is None or found(native) is NotImplemented:
        unmodelled(native)
    pending.given = pending.given or call.label
    if call.name in lending.VIEWING:
        _lend(native)


def _lend(native: Native) -> None:
    """Healed state may decide that a buffer gets a view, and so cannot change its size."""
    thing, picking = native[0]
    others = picking.alternatives(thing) if picking else []
    if label := picking if others else native.control:
        for each in (each for each in (thing, *others) if peek.is_a(each, lending.RESIZABLE)):
            native.monitor.mutate(each, native.note(label.among(None)))


def may_call_back(call: Call) -> bool:
    """False if it only stores or compares the callables that it is given."""
    if call.name == "builtins.iter":
        return len(call.arguments) > 1
    return call.name not in MODELS or call.name.rpartition(".")[2] in _CALLING


def only_reads(name: str) -> bool:
    """Of a native method. A queue's `get` takes the element out."""
    return name.rpartition(".")[2] in READ_ONLY and name != "_queue.SimpleQueue.get"


def changes_receiver(name: str, receiver: object) -> bool:
    row = catalog.model(name)
    if only_reads(name) or peek.is_a(receiver, _UNCHANGING) or (row and not row.changes):
        return False
    return not name.startswith(("builtins.object.", "sqlite3.Connection."))


def is_changeable(thing: object) -> bool:
    if thing is None or peek.is_a(thing, (*_UNCHANGING, pathlib.PurePath)) or protected.is_console(thing):
        return False
    row = catalog.model(callees.class_name(peek.native_base(type(thing))))
    return not (row and row.returns == "scalar") and not sharing.is_constant(thing)


def is_container(thing: object) -> bool:
    """Native code may change it in place."""
    if peek.is_exactly(thing, SURELY_UNCHANGING) or peek.native_base(type(thing)) is object:
        return False
    return not callable(thing) and is_changeable(thing)


def drives_handlers(cls: type) -> bool:
    return callees.class_name(cls).startswith(_PARSERS)


def may_change_anything(name: str) -> bool:
    return not callees.is_standard(name) or name.startswith(_PARSERS)


def fills_an_argument(name: str) -> bool:
    return any(part in name for part in _CHANGE_ANY_ARGUMENT)


def changed_by_callback(call: Call, operands: Iterable[Any]) -> list[Any]:
    """Native code calls it with whatever it finds in the operands, so any of that may be its first argument."""
    if call.arguments and not call.name.startswith("operator.methodcaller"):
        return changed_arguments(call)
    probe = Call(call.function, None, [*call.arguments, ([], None)], {})
    probe.name, probe.owner = call.name, call.owner
    found = marks.reachable(filter(atoms.is_live, operands), deep=False) if changed_arguments(probe) else ()
    return [each for each in found if not callable(each) and peek.native_base(type(each)) is not object]


def changed_arguments(call: Call) -> list[Any]:
    name, values = call.name, call.values()
    if name == "operator.methodcaller.__call__":
        (verb,) = members.named_by(values[0])
        return [each for each in values[1:] if verb not in READ_ONLY and peek.native_base(type(each)) is not object]
    if name.rpartition(".")[2] in LOOK_UP or name == "operator.itemgetter.__call__":
        return [each for each in values if peek.is_a(each, collections.defaultdict)]
    if may_change_anything(name) or fills_an_argument(name):
        return values
    if name == "array.array.tofile":
        return values[1:]
    if name.startswith(CHANGE_FIRST_ARGUMENT) and not name.startswith(("operator.is", "operator.in", "operator.item")):
        return values[:1]
    return values[:1] if call.owner and values and changes_receiver(name, values[0]) else []


def unmodelled(native: Native) -> None:
    monitor, shadow, pending, call = native.monitor, native.shadow, native.pending, native.call
    values, name = call.values(), call.name
    shallow = name.startswith(_SHALLOW) and not name.startswith(_READS_ATTRIBUTES)
    shallow = shallow and not any(
        callable(each) and iterators.has_native(each, "__call__") and type(each) not in _PLAIN for each in values
    )
    deep = monitor.marks.fields if callees.is_standard(name) else monitor.marks.holds
    pending.inspects = monitor.marks.contents if shallow else deep
    pending.reads_attributes = 0 if shallow else 2
    is_record = peek.is_a(call.function, type) and issubclass(call.function, tuple)
    row, may_hold = catalog.model(name), is_record or name.startswith(_GIVE_AN_ARGUMENT)
    if not may_hold and (name.startswith(_GIVE_THEIR_OWN) or (row and row.returns in ("scalar", "list", "data"))):
        pending.gives = "exact"
    inputs = call.labelled() or pending.inspects(values) or _in_classes(monitor, name, values)
    inputs = inputs or monitor.marks.groups.get(name.partition(".")[0])
    if name == "builtins.input":
        inputs = inputs or monitor.marks.key(vars(sys), "stdin") or monitor.marks.holds([sys.stdin])
    given = monitor.outside.native_call(call, native.note(inputs), native.note(native.control)) or inputs
    given = given and given.among(None)
    if name.startswith("decimal."):
        given = given or decimal_context(monitor)
        others = (each for value, label in call.all() if label for each in label.alternatives(value))
        set_decimal_flags(monitor, given or native.control, itertools.chain(values, others))
    if name.endswith(".__exit__") and values:
        note_closing(monitor, values[0], native.note(call.label or native.control))
    pending.given = pending.control = given
    pending.stops_early = True
    for argument in call.all()[bool(call.owner) :]:
        only_holds = name.startswith(("itertools.", "os.", "io.")) and not name.endswith(_DRAINING)
        if iterators.is_iterator(argument[0]) and not only_holds:
            native.source(argument).advanced(native.note(given))
    monitor.hand_callables(shadow, pending, [each for each in values[bool(call.owner) :] if callable(each)])
    if call.owner and (given or native.control) and values and _may_keep_hooks(values[0]):
        monitor.hand_callables(shadow, pending, _kept_hooks(monitor, values[0]))
    changed = [*changed_arguments(call), *([sys.stdin] if name == "builtins.input" else [])]
    for argument in call.all():
        if any(argument[0] is each for each in changed):
            cause = native.deciding(argument) or inputs
            if peek.is_a(argument[0], marks.COLLECTIONS) and (cause or native.is_watched(argument[0])):
                native.loses(argument[0], marks.members(argument[0]), cause)  # it may take any element out
        elif argument[1] and peek.is_a(argument[0], io.IOBase.__base__):  # type: ignore[arg-type]
            native.deciding(argument)  # what it makes may use the stream later

    def change(label: Label | None) -> None:
        for each in changed if label else ():
            monitor.mutate(each, native.note(label), deep=may_change_anything(name))

    def finish(result: Any) -> Label | None:
        if fed := pending.fed or pending.pace:
            change(fed)
            monitor.outside.native_call(call, native.note(fed), None)
        if name in ("builtins.open", "io.FileIO", "os.open"):
            monitor.outside.native_call(call, native.note(inputs), native.note(native.control))  # it exists now
        for each in changed if inputs or fed else ():
            native.gains(each)
        return pending.given or (fed.among(None) if fed and pending.gives != "any" else fed)

    for each in changed:
        _write_files_behind(native, each, inputs)
    change(inputs or native.control)
    if not name.startswith(_SHALLOW) and (label := inputs or shadow.runs):
        for each in filter(callable, values[bool(call.owner) :]):
            monitor.defer(each, native.note(label))
    pending.finish = finish


HOOKS = (types.FunctionType, types.MethodType, types.BuiltinMethodType)
_WITHOUT_HOOKS: Any = (*marks.COLLECTIONS, *_UNCHANGING, *peek.SUSPENDED, BaseException, io.IOBase.__base__)
_PLAIN = (type, types.FunctionType, types.MethodType, types.BuiltinFunctionType, types.MethodDescriptorType)


def _kept_hooks(monitor: Monitor, thing: Any) -> list[Any]:
    """A pickler has its own in a table, and could have had another."""
    is_pickler = callees.class_name(peek.native_base(type(thing))).endswith("pickle.Pickler")
    parts = [*gc.get_referents(thing), *(monitor.marks.candidates(thing) if is_pickler else ())]
    for table in [each for each in parts if is_pickler and peek.is_exactly(each, (dict, Fresh))]:
        parts += table.parts() if type(table) is Fresh else [*table.values(), *monitor.marks.candidates(table)]
    return [each for each in parts if peek.is_a(each, (*HOOKS, atoms.Closure))]


def _may_keep_hooks(receiver: object) -> bool:
    return not peek.is_a(receiver, _WITHOUT_HOOKS) and not sharing.is_constant(receiver)


def _in_classes(monitor: Monitor, name: str, values: list[Any]) -> Label | None:
    """A class may be handed over as a bundle of settings, as a dialect is to `csv`."""
    if name.startswith(_SHALLOW) and not name.startswith(("csv.", "operator.attrgetter", "operator.methodcaller")):
        return None
    classes = (each if peek.is_a(each, type) else type(each) for each in values if not sharing.is_constant(each))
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
    if peek.is_a(writer, io.IOBase.__base__) and native.call.owner and writer is native[0][0]:  # type: ignore[arg-type]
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
    context = decimal.getcontext() if decimal else None
    mark = monitor.marks.of(context)
    own = (mark and mark.any()) or (monitor.marks.holds([context.traps]) if context else None)
    return monitor.outside.state.get("decimal") or own


def set_decimal_flags(monitor: Monitor, label: Label | None, given: Iterable[Any] = ()) -> None:
    """A label on them keeps the monitor awake for good, so it is set only if the program could read them."""
    if label and (decimal := sys.modules.get("_decimal")) and monitor.protected.is_mentioned(".flags"):
        for context in (decimal.getcontext(), *(each for each in given if peek.is_a(each, decimal.Context))):
            monitor.marks.set_whole(context.flags, label.among(None))


def note_closing(monitor: Monitor, stream: Any, label: Label | None) -> None:
    if label and peek.is_a(stream, io.IOBase.__base__):  # type: ignore[arg-type]
        monitor.marks.make(stream).attributes["closed"] = label.among(None)


def count_call(monitor: Monitor, cache: object, label: Label) -> None:
    """A label on a library's cache keeps the monitor awake for good, so it is set only if the program could read it."""
    if monitor.protected.is_mentioned(".cache_info"):
        monitor.marks.make(cache).attributes["cache_info"] = label.among(None)


def could_evict(monitor: Monitor, cache: Any, label: Label | None) -> None:
    """Healed state decides that the cache gets an entry, which may push out another."""
    if label and (info := callees.CACHED.cache_info(cache)).maxsize and 2 * info.currsize >= info.maxsize:
        monitor.marks.set_shape(cache, label.among(None))


def extend_family(monitor: Monitor, bases: Iterable[Any], label: Label) -> None:
    for base in (each for each in bases if peek.is_a(each, type) and not peek.is_native_class(each)):
        monitor.marks.make(base).attributes["__subclasses__"] = label


def register(monitor: Monitor, classes: Iterable[Any], label: Label) -> None:
    """Healed state decides what counts as an instance of these abstract classes, and so of their bases."""
    for base in (each for cls in classes if peek.is_a(cls, type) for each in peek.mro(cls)[:-1]):
        monitor.marks.make(base).attributes[REGISTRY] = label


def size(monitor: Monitor, argument: callees.Argument) -> Label | None:
    thing, label = argument
    if label or marks.is_scalar(thing):
        return label
    if not peek.is_exactly(thing, marks.COLLECTIONS) and sharing.gives_views(thing):
        return monitor.marks.contents([thing])
    is_view = "dict_" in peek.type_slot(type(thing), "__name__") or type(thing) is types.MappingProxyType
    return monitor.marks.extent(gc.get_referents(thing)[0] if is_view and peek.is_native_class(type(thing)) else thing)
