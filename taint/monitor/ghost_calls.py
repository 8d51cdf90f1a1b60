"""Calls in the ghost walk, written out or implied by an attribute, an item or an operator."""

from __future__ import annotations

import functools
import gc
import importlib.util
import operator
import sys
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..bytecode import listing, memory, peek
from ..bytecode.listing import Op
from ..library import catalog
from . import atoms, callees, calls, ghost, ghost_library, ghost_steps, iterators, marks, natives
from .atoms import DATA, UNKNOWN, Closure, Fresh, Method, Super, Value, is_live, known, union
from .callees import Call
from .ghost_heap import TooMuch, World

#: Their Python code changes nothing of the program's, apart from streams, files, and through callbacks.
_NOT_WALKED = frozenset(
    """logging warnings _py_warnings json re textwrap traceback pprint posixpath genericpath pathlib shutil subprocess
    copy enum typing dataclasses glob fnmatch string statistics inspect gettext base64 urllib email
    uuid decimal fractions datetime calendar tomllib platform locale codecs importlib reprlib numbers""".split()
)
_WALKED = ("logging.handlers.", "logging.Handler.", "logging.Formatter", "codecs.Buffered", "codecs.Stream")
_MAX_CONTEXTS = 6
#: They lead to objects that the walk has not kept track of.
_NOT_TRACKED = ("gi_frame", "cr_frame", "ag_frame", "f_locals", "mapping", "__args__", "__subclasses__")
#: The library calls the methods that a subclass of these overrides.
_FRAMEWORKS = ("logging.", "json.", "string.", "email.")
_OTHER_ERRORS = ("__context__", "__cause__")


class Args(NamedTuple):
    positional: list[Value]
    keywords: dict[str, Value]
    #: From `*` and `**`: it may go to any parameter.
    more: Value = ()

    def after(self, *first: Value) -> Args:
        return self._replace(positional=[*first, *self.positional])

    def all(self) -> list[Value]:
        return [*self.positional, *self.keywords.values(), self.more]

    def rest(self) -> Value:
        """All but the first."""
        return union([*self.all()[1:], self.more])

    def get(self, index: int, name: str = "") -> Value:
        return self.positional[index] if index < len(self.positional) else self.keywords.get(name, self.more)


def class_of(atom: Any) -> type | None:
    return atom.cls if type(atom) is Fresh else type(atom) if is_live(atom) else None


def _special(world: World, atom: Any, name: str, op: Op, *given: Value) -> Value | None:
    """Call a special method, if the class has it in Python."""
    cls = class_of(atom)
    method = peek.class_attribute(cls, name) if cls else None
    if type(method) is not types.FunctionType and not (cls and peek.borrowed(cls, name)):
        return None
    return call(world, (method,), Args([(atom,), *given], {}), op) or UNKNOWN


def is_slice(atom: Any) -> bool:
    return class_of(atom) is slice


def implied(world: World, names: Iterable[str], operands: Value, op: Op) -> Value:
    """An operator or a builtin calls these special methods. Only the program's own are followed."""
    methods = []
    for atom in operands if names else ():
        for name in names if (cls := class_of(atom)) and not peek.is_native_class(cls) else ():
            method = peek.class_attribute(cls or object, name)
            if (
                type(method) is types.FunctionType
                and world.monitor.protected.origin(method.__code__.co_filename) == "project"
            ):
                methods.append(Method(method, atom))
    return call(world, tuple(methods), Args([], {}, operands), op) if methods else ()


def attribute(world: World, owner: Value, name: str, op: Op) -> Value:
    world.spend(len(owner) // 2)
    if name in _NOT_TRACKED or (name == "obj" and "AttributeError" in world.shadow.frame.f_code.co_names):
        raise TooMuch
    owner = world.place_of(owner, is_written=name in ghost_library.ADDS)
    return union(
        [*(_attribute(world, atom, name, op) for atom in owner), world.thrown if name in _OTHER_ERRORS else ()]
    )


def _attribute(world: World, atom: Any, name: str, op: Op) -> Value:
    computed = _special(world, atom, "__getattribute__", op, (name,))
    return union([computed or (), plain_attribute(world, atom, name, op)])


def plain_attribute(world: World, atom: Any, name: str, op: Op) -> Value:
    if type(atom) is Super:
        return inherited(world, (atom.function,), (atom.receiver,), name, op)
    if type(atom) is Method and name == "__self__":
        return (atom.receiver,)
    if type(atom) is Method and name in ("__func__", "__call__") and type(atom.function) is not str:
        return (atom.function if name == "__func__" else atom,)
    if type(atom) is Method:  # an attribute of an attribute that is not known
        atom = atom.receiver if type(atom.receiver) is Fresh else DATA
    if type(atom) is Closure:
        if name in ("__defaults__", "__kwdefaults__", "__closure__", "__globals__", "__annotations__"):
            raise TooMuch
        if name == "__dict__" or name == "__call__":
            return (atom.own if name == "__dict__" else atom,)
        atom = atom.own
    cls = class_of(atom)
    if cls is None:
        held = union([atom.fields.get(name, ()), atom.held]) if type(atom) is Fresh else ()
        world.spend(len(held) // 2)
        if type(atom) is Fresh and (hooks := atom.fields.get("__getattr__")):  # a module's
            held = union([held, ghost_library.calling_back(world, hooks, (name,), op)])
        return (*(each for each in held if each is not DATA), Method(name, atom))
    member = peek.class_attribute(cls, name)
    if name == "__class__":
        return (cls,)
    if name == "__dict__":
        return namespace(world, atom)
    if type(atom) is Fresh:
        return _of_fresh(world, atom, cls, name, op)
    found = peek.stored(atom, name)
    if name == "__annotations__" and type(atom) is types.FunctionType:
        raise TooMuch
    if (field := peek.native_field(atom, name)) is not peek.ABSENT:
        return world.read(atom, name, field, world.marks.attribute(atom, name))
    if peek.is_a(atom, type) and found is not member:
        return (
            world.attribute(atom, name)
            if not hasattr(type(found), "__get__")
            else _bound(world, found, None, atom, name, op)
        )
    if found is peek.ABSENT and peek.is_exactly(atom, marks.COLLECTIONS) and not world.wary:
        return UNKNOWN  # it would have raised
    if found is peek.ABSENT:
        computed = _special(world, atom, "__getattr__", op, (name,))
        if peek.is_a(atom, types.ModuleType) and (hook := peek.stored(atom, "__getattr__")) is not peek.ABSENT:
            computed = ghost_library.calling_back(world, (hook,), (name,), op)
        return union(
            [computed or (Method(name, atom),), tuple(each for each in world.attribute(atom, name) if each is not DATA)]
        )
    if type(member) is property or (
        found is member and peek.class_attribute(type(member), "__get__") is not peek.ABSENT
    ):
        return _bound(world, member, atom, cls, name, op)
    return world.attribute(atom, name)


def namespace(world: World, atom: Any) -> Value:
    """Its `__dict__`."""
    if type(atom) is Closure:
        return (atom.own,)
    if type(atom) is not Fresh or atom.cls is None:
        return (peek.own_dict(atom),) if is_live(atom) else (atom,)
    view = world.fresh((atom, "__dict__"), atom.held)
    view.fields = atom.fields
    world.put(atom, "__dict__", (view,))
    return atom.fields["__dict__"]


def _of_fresh(world: World, made: Fresh, cls: type, name: str, op: Op) -> Value:
    member = peek.class_attribute(cls, name)
    own = union([made.fields.get(name, ()), *(view.held for view in made.fields.get("__dict__", ()))])
    if peek.is_exactly(member, (peek.TUPLE_FIELD, types.GetSetDescriptorType, types.MemberDescriptorType)):
        whole = (made,) if name in ("args", "exceptions") else ()
        return union([own, made.held if peek.native_base(cls) is not object else (), whole, UNKNOWN])
    own = union([own, world.written_to_class(cls, name)])
    if member is not peek.ABSENT:
        return union([own, _bound(world, member, made, cls, name, op)])
    computed = None if name in made.fields else _special(world, made, "__getattr__", op, (name,))
    return union([own, computed or (), made.held or UNKNOWN])


def _bound(world: World, member: Any, atom: Any, cls: type, name: str, op: Op) -> Value:
    if type(member) is staticmethod:
        return (member.__func__,)
    if type(member) is classmethod or type(member) is types.ClassMethodDescriptorType:
        return (Method(getattr(member, "__func__", member), cls),)
    if atom is None:
        return (member,)
    if peek.is_a(member, property):
        return call(world, (vars(property)["fget"].__get__(member),), Args([(atom,)], {}), op) or UNKNOWN
    if type(member) is functools.cached_property:
        value = call(world, (member.func,), Args([(atom,)], {}), op) or UNKNOWN
        world.set_attribute(atom, name, value)
        return value
    if (computed := _special(world, member, "__get__", op, (atom,), (cls,))) is not None:
        return computed
    if callable(member) and not peek.is_a(member, type):
        return (Method(member, atom),)
    return UNKNOWN if peek.class_attribute(type(member), "__get__") is not peek.ABSENT else world.loaded(member, None)


def inherited(world: World, after: Value, receiver: Value, name: str, op: Op) -> Value:
    found: list[Value] = []
    for atom in receiver:
        cls = atom if peek.is_a(atom, type) else class_of(atom)
        member = peek.class_attribute(cls, name, after[0]) if cls else peek.ABSENT
        found.append(
            _bound(world, member, atom, cls, name, op) if cls and member is not peek.ABSENT else (Method(name, DATA),)
        )
    return union(found)


def delete_attribute(world: World, owner: Value, name: str, op: Op) -> None:
    for atom in owner:
        member = peek.class_attribute(class_of(atom) or object, name)
        if peek.is_a(member, property):
            call(world, (vars(property)["fdel"].__get__(member),), Args([(atom,)], {}), op)
        _special(world, member, "__delete__", op, (atom,))
        _special(world, atom, "__delattr__", op, (name,))
        world.set_attribute(atom, name, UNKNOWN)


def set_attribute(world: World, owner: Value, name: str, value: Value, op: Op) -> None:
    for atom in world.place_of(owner, is_written=True):
        cls = class_of(atom)
        member = peek.class_attribute(cls, name) if cls else None
        if peek.is_a(member, property):
            call(world, (vars(property)["fset"].__get__(member),), Args([(atom,), value], {}), op)
        elif (
            _special(world, member, "__set__", op, (atom,), value) is None
            and _special(world, atom, "__setattr__", op, (name,), value) is None
        ):
            world.set_attribute(atom, name, value)


def item(world: World, container: Value, key: Value, op: Op) -> Value:
    found = []
    for atom in world.place_of(container):
        computed = _special(world, atom, "__getitem__", op, key)
        if peek.is_a(atom, type) and type(hook := peek.class_attribute(atom, "__class_getitem__")) is classmethod:
            computed = call(world, (Method(hook.__func__, atom),), Args([key], {}), op)
        if computed is None and any(map(is_slice, key)):
            found.append((world.fresh(op, world.elements((atom,))),))
        found.append(_missing(world, atom, key, op))
        found.append(computed or (() if all(map(is_slice, key)) else world.item(atom, key)))
    return union(found) or UNKNOWN


def _missing(world: World, atom: Any, key: Value, op: Op) -> Value:
    """What a dictionary would have made for a key that it lacks."""
    cls = class_of(atom)
    if not cls or not issubclass(cls, dict) or peek.class_attribute(cls, "__missing__") is peek.ABSENT:
        return ()
    if is_live(atom) and known(key) is not peek.ABSENT and dict.__contains__(atom, known(key)):
        return ()
    made = _special(world, atom, "__missing__", op, key)
    if made is None:
        factory = world.attribute(atom, "default_factory") if is_live(atom) else atom.held
        made = ghost_library.calling_back(world, tuple(filter(ghost_library.is_function, factory)), (), op)
    world.set_item(atom, key, union([made, UNKNOWN]))
    return made


def set_item(world: World, container: Value, key: Value, value: Value | None, op: Op) -> None:
    for atom in world.place_of(container, is_written=True):
        if (
            _special(world, atom, "__setitem__" if value else "__delitem__", op, key, *([value] if value else []))
            is None
        ):
            world.set_item(atom, key, value)


def binary(world: World, left: Value, symbol: str, right: Value, op: Op) -> Value:
    in_place, names = symbol.endswith("="), callees.operator_methods(symbol)
    found = [UNKNOWN, *(_special(world, atom, f"__r{names[-1][2:]}", op, left) or () for atom in right)]
    for atom in left:
        computed = next(filter(None, (_special(world, atom, name, op, right) for name in names)), None)
        if computed is None and in_place and not atoms.is_constant(atom) and atom is not DATA:
            added = advance(world, right, op)
            world.change(
                atom, union([added, world.elements(added)]) if symbol == "|=" else added, appends=symbol == "+="
            )
            computed = (atom,)
        found.append(computed or ())
    held = world.elements(union([left, right]))
    is_collection = any(type(each) is Fresh or peek.is_a(each, marks.COLLECTIONS) for each in (*left, *right))
    return union([*found, (world.fresh(op, held),) if len(held) > 1 or (is_collection and not in_place) else ()])


def iterate(world: World, iterable: Value, op: Op) -> Value:
    method = {"GET_AWAITABLE": "__await__", "GET_AITER": "__aiter__"}.get(op.name, "__iter__")
    return union(_special(world, atom, method, op) or (atom,) for atom in iterable)


def advance(world: World, iterator: Value, op: Op) -> Value:
    """All that it may give."""
    found = [world.elements(world.place_of(iterator))]
    world.spend(len(iterator))
    for atom in iterator:
        world.consume(atom)
        found.append(_by_special_methods(world, atom, op))
        if is_live(atom) and peek.native_base(type(atom)) is not object and not peek.is_a(atom, marks.COLLECTIONS):
            parts = list(marks.reachable([atom], deep=False))
            world.spend(len(parts) // 2)
            found += [_resume(world, each) for each in parts if peek.is_a(each, peek.SUSPENDED)]
            functions = tuple(each for each in parts if peek.is_exactly(each, (types.FunctionType, types.MethodType)))
            found.append(ghost_library.calling_back(world, functions, found[0], op))
    held = union(found)
    return union([held, _wrapped(world, iterator, held, op)])


def _by_special_methods(world: World, atom: Any, op: Op) -> Value:
    """Its elements, and also its values if it is a mapping, since that is all one here."""
    cls = class_of(atom)
    if cls is None or peek.is_native_class(cls) or (key := (id(atom), "advance")) in world.under_way:
        return ()
    world.under_way.add(key)
    found = _special(world, atom, "__next__", op)
    if found is None and (made := _special(world, atom, "__iter__", op)):
        found = advance(world, made, op)
    is_indexed = peek.class_attribute(cls, "__iter__") is peek.ABSENT and found is None
    if is_indexed or peek.class_attribute(cls, "keys") is not peek.ABSENT:
        found = union([found or (), _special(world, atom, "__getitem__", op, UNKNOWN) or ()])
    world.under_way.remove(key)
    return found or ()


def _wrapped(world: World, iterator: Value, held: Value, op: Op) -> Value:
    """The tuples that native iterators make of what they read."""
    parts = [each for atom in iterator if is_live(atom) for each in iterators.wrappers(atom)]
    if not parts:
        return ()
    if len(parts) > 1 or not iterators.makes_pairs(parts[0]):
        return world.nested((op, "tuple"), held)
    pair = world.fresh((op, "pair of a live iterator"))
    pair.is_tuple = True
    mappings = (
        [each for each in marks.reachable(iterator, deep=False) if peek.is_a(each, dict)]
        if type(parts[0]) is not enumerate
        else []
    )
    world.spend(len(mappings))
    world.put(pair, 0, (DATA, *atoms.references(key for each in mappings for key in dict.keys(each))))
    world.put(pair, 1, held)
    return (pair,)


def search(world: World, among: Value, op: Op) -> None:
    """The operation iterates over it, unless it is a collection, which that does not change."""
    others = tuple(each for each in among if class_of(each) and not peek.is_a(each, marks.COLLECTIONS))
    if others := tuple(each for each in others if not marks.is_scalar(each)):
        advance(world, others, op)


def _resume(world: World, generator: Any) -> Value:
    frame = peek.frame_of(generator)
    running = any(getattr(generator, name, False) for name in ("gi_running", "cr_running"))
    if frame is None or running or id(frame) in world.results:
        return ()
    world.results[id(frame)] = ()
    if not world.muted:
        world.monitor.stay_under(generator, world.note())
    code = listing.of(frame.f_code)
    at = code.at[max(frame.f_lasti, 0)]
    start = at.next if at.kind == "yield" and at.next else at
    labels = world.monitor.shadows[frame].labels if frame in world.monitor.shadows else [None] * code.size
    live = memory.slots(frame, 0, max(start.depth - 1, len(code.variables)))
    state = [(each,) if slot in code.cells else world.loaded(each, labels[slot]) for slot, each in enumerate(live)]
    walker = ghost_steps.run_function(world, frame.f_code, frame.f_globals, state, start)
    if not world.muted:
        world.monitor.shadows[frame].could_yield(atoms.references(walker.yielded))
    return union([walker.yielded, walker.returned])


def parts(world: World, subject: Value, op: Op, keywords: list[Value]) -> Value:
    """What a pattern may take out of it. Asking an asynchronous iterator for its next gives its elements."""
    if op.name == "GET_ANEXT":
        return union(
            [
                advance(world, subject, op),
                *(world.elements(_special(world, each, "__anext__", op) or ()) for each in subject),
            ]
        )
    if op.kind == "match_keys":
        return item(world, subject, UNKNOWN, op)
    lists = [*union(keywords), *(peek.class_attribute(class_of(atom) or object, "__match_args__") for atom in subject)]
    names = dict.fromkeys(name for each in lists if type(each) is tuple and keywords for name in each)
    return union([subject, world.elements(subject), *(attribute(world, subject, name, op) for name in names)])


def enter(world: World, manager: Value, is_async: bool, op: Op) -> Value:
    prefix = "__a" if is_async else "__"
    entered = call(world, attribute(world, manager, f"{prefix}enter__", op), Args([], {}), op)
    call(world, attribute(world, manager, f"{prefix}exit__", op), Args([UNKNOWN] * 3, {}), op)
    return entered or UNKNOWN


def imported(world: World, name: str, level: Value, wanted: Value, scope: dict[str, Any]) -> Value:
    try:
        name = importlib.util.resolve_name("." * level[0] + name, scope.get("__package__"))
    except ImportError:
        return UNKNOWN
    if name not in sys.modules:
        location = world.monitor.targets.finder.find(name)
        if location and location.origin == "project" and not world.muted:
            world.stop(
                "unread-code", f"the import of `{name}` is skipped, and what it would have run cannot be followed"
            )
        return world.read(sys.modules, name, peek.ABSENT, None)
    return (sys.modules[name if wanted[0] else name.partition(".")[0]],)


def spread(world: World, given: list[Value], op: Op) -> Args:
    packed, *named = given
    more = [advance(world, each, op) for each in named if each[0] is not memory.NULL]
    if len(packed) == 1 and (width := ghost_steps.width(packed[0])) is not None:
        return Args([world.item(packed[0], (index,)) for index in range(width)], {}, union(more))
    return Args([], {}, union([advance(world, packed, op), *more]))


def call(world: World, callee: Value, args: Args, op: Op) -> Value:
    """Gives nothing if no callee comes back."""
    world.spend(len(callee) + sum(map(len, args.all())) // 4)
    methods: dict[object, tuple[Any, list[Any]]] = {}
    for atom in (each for each in callee if type(each) is Method):
        key = atom.function if type(atom.function) is str else id(atom.function)
        methods.setdefault(key, (atom.function, []))[1].append(atom.receiver)
    results = [_call(world, atom, args, op) for atom in callee if type(atom) is not Method]
    for function, receivers in methods.values():
        if type(function) is str:
            results.append(ghost_library.by_name(world, function, tuple(receivers), args, op))
        else:
            results.append(call(world, (function,), args.after(tuple(receivers)), op))
    return union(results)


def _call(world: World, atom: Any, args: Args, op: Op) -> Value:
    if type(atom) is Closure:
        return _run(
            world, atom.code, atom.scope, atom.cells, {}, args._replace(more=union([args.more, atom.defaults])), op
        )
    if (picked := _by_getter(world, atom, args, op)) is not None:
        return picked
    if type(atom) is Fresh:
        functions = tuple(
            each for each in atom.held if type(each) in (Closure, Method) or (is_live(each) and callable(each))
        )
        bound = Args([], {}, union([*args.all(), atom.held]))  # a partial puts its own arguments first
        if (id(atom), op) not in world.results:
            world.results[id(atom), op] = UNKNOWN
            if atom.cls and (method := peek.class_attribute(atom.cls, "__call__")) is not peek.ABSENT:
                return call(world, (method,), args.after((atom,)), op) or UNKNOWN
            return union([call(world, functions, bound, op) if functions else atom.held, UNKNOWN])
    if not is_live(atom) or not callable(atom):
        return ghost_library.by_name(world, "", UNKNOWN, args, op)
    receivers = [each for each in args.get(0) if is_live(each)][:1] if args.positional else []
    world.spend(3 + sum(map(len, args.all())) // 2)
    made = Call(atom, None, [], {})
    made.unwrap(world.marks)
    args = args.after(*(world.loaded(*each) for each in made.arguments))
    args = args._replace(keywords={name: world.loaded(*each) for name, each in made.keywords.items()} | args.keywords)
    made.arguments += [(each, None) for each in receivers]
    sinks = world.monitor.protected.sinks(world.monitor.protected.declared(made))
    world.impure = world.impure or bool(sinks)
    for sink in (each for each in sinks if each.kind == "check"):
        world.skipped(sink)
    function = made.function
    kept = gc.get_referents(*(each for each in made.wrappers if type(each) is callees.CACHED))
    kept += [each for part in kept if type(part) is dict and "__wrapped__" not in part for each in part.values()]
    cached = tuple(each for each in kept if not callable(each) and "lru_list" not in type(each).__name__)
    if any(sink.pack in ("writes", "deletes") and not sink.unless for sink in sinks) and not world.muted:
        ghost_library.writes_files(world, sinks[0].name)
    for cache in (each for each in made.wrappers if type(each) is callees.CACHED and not world.muted):
        natives.count_call(world.monitor, cache, world.note())
        if type(function) is types.FunctionType and not ghost.is_pure(world.monitor, world.shadow, function):
            world.marks.set_shape(cache, world.note())
    if type(function) is types.FunctionType:
        name = world.monitor.protected.code_names(function.__code__, function.__globals__)[-1]
        if _is_walked(world, function, name, any(sink.pack and sink.kind == "call" for sink in sinks)):
            cells = [(each,) for each in function.__closure__ or ()]
            defaults = {slot: world.loaded(*each) for slot, each in callees.defaults(function, world.marks).items()}
            result = _run(world, function.__code__, function.__globals__, cells, defaults, args, op)
            _keep_in_caches(world, made, result)
            return union([result, cached])
        return ghost_library.library(world, catalog.canonical(name), "." in function.__qualname__, args, op)
    if function is operator.attrgetter or function is operator.methodcaller:
        getter = world.fresh(op, union(args.all()), cls=function)
        world.put(getter, "names", union(args.all()) if function is operator.attrgetter else args.get(0))
        return (getter,)
    if peek.is_a(function, type) and _is_constructed(world, function, sinks):
        return _construct(world, function, args, op)
    result = ghost_library.library(world, made.name, made.owner is not None, args, op, native=True)
    if (
        peek.is_a(function, type)
        and len(result) == 1
        and result[0] is DATA
        and ghost_library.can_hold(function, made.name)
    ):
        return (DATA, world.fresh(op))
    return result


def _keep_in_caches(world: World, made: Call, result: Value) -> None:
    """A later call would have got this object, with all that was done to it."""
    is_own = world.monitor.protected.origin(made.function.__code__.co_filename) == "project"
    if is_own and not world.muted and any(type(each) is Fresh and not each.is_tuple for each in result):
        for cache in (each for each in made.wrappers if type(each) is callees.CACHED):
            world.marks.set_every(cache, world.note())


def _by_getter(world: World, getter: Any, args: Args, op: Op) -> Value | None:
    """What an `attrgetter` or a `methodcaller` gives. None for any other callee."""
    if (cls := class_of(getter)) is not operator.attrgetter and cls is not operator.methodcaller:
        return None
    if type(getter) is Fresh:
        names, given = getter.fields.get("names", UNKNOWN), getter.held
    else:
        given = tuple(marks.reachable([getter], deep=False))[1:]
        maker, spelled = getter.__reduce__()[:2]
        names = getattr(maker, "args", None) or spelled[: None if cls is operator.attrgetter else 1]
    found = []
    for name in names:
        value = args.get(0)
        for part in name.split(".") if type(name) is str else [DATA]:
            value = ghost_library.library(world, "builtins.getattr", False, Args([value, (part,)], {}), op)
        found.append(value)
    if cls is operator.methodcaller:
        return call(world, union(found), Args([], {}, union([given, UNKNOWN])), op) or UNKNOWN
    return union([*found, world.nested(op, union(found)) if len(names) > 1 else UNKNOWN])


def _is_walked(world: World, function: types.FunctionType, name: str, is_sink: bool) -> bool:
    protected = world.monitor.protected
    if name.startswith("os._Environ.") or name == "threading.Thread.run":
        return True
    if name.startswith("_weakrefset."):
        return protected.origin(world.place[0]) != "stdlib"
    if (
        is_sink
        or name == "functools.update_wrapper"
        or protected.role(function.__code__, function.__globals__) != "traced"
        or name in ghost_library.NEVER_RETURN
    ):
        return False
    if protected.origin(function.__code__.co_filename) != "stdlib":
        return True
    return _is_followed(name) and not name.startswith(("os.", "asyncio.tasks."))


def _is_followed(name: str) -> bool:
    return name.partition(".")[0] not in _NOT_WALKED or name.startswith(_WALKED)


def _is_constructed(world: World, cls: type, sinks: list[Any]) -> bool:
    name = callees.class_name(cls)
    if any(sink.pack for sink in sinks) or peek.is_native_class(cls):
        return False
    return _is_followed(name) and not name.startswith(("threading.", "weakref.finalize")) and not catalog.model(name)


def _construct(world: World, cls: type, args: Args, op: Op) -> Value:
    if any(callees.class_name(each).startswith(_FRAMEWORKS) for each in peek.mro(cls)[1:]) and not issubclass(
        cls, BaseException
    ):
        raise TooMuch
    made = world.fresh(op, cls=cls)
    if peek.native_base(cls) is not object:
        world.put(made, peek.ABSENT, union([*args.all(), world.elements(union(args.all()))]))
    found: Value = (made,)
    for function in reversed(callees.constructors(cls)):
        if function is peek.class_attribute(cls, "__init__"):
            _call(world, function, args.after(found), op)
        else:  # it may give an object that is there already
            found = union([found, tuple(atoms.references(_call(world, function, args.after((cls,)), op)))])
    _special(world, made, "__del__", op)
    return found


def copied(world: World, original: Any, op: Op) -> Value:
    """A shallow copy of an instance shares its parts."""
    if not is_live(original):
        return (original,)
    made = world.fresh(op, world.elements((original,)), cls=type(original))
    for name in peek.attributes_of(original):
        world.put(made, name, world.attribute(original, name))
    return (made,)


def _run(
    world: World,
    code: types.CodeType,
    scope: dict[str, Any],
    cells: list[Value],
    defaults: dict[int, Value],
    args: Args,
    op: Op,
) -> Value:
    compiled = listing.of(code)
    state: list[Value] = [UNKNOWN] * (len(compiled.variables) - len(cells)) + cells
    star, double_star = callees.stars(code)
    unexpected = double_star is None and any(callees.keyword_slot(code, name) is None for name in args.keywords)
    if unexpected or (star is None and len(args.positional) > code.co_argcount):  # who knows what was meant
        args = args._replace(more=union([UNKNOWN, *args.keywords.values(), *args.positional[code.co_argcount :]]))
    for slot in range(code.co_argcount + code.co_kwonlyargcount):
        given = args.positional[slot] if slot < min(len(args.positional), code.co_argcount) else None
        given = given or args.keywords.get(code.co_varnames[slot]) or union([defaults.get(slot, ()), args.more])
        state[slot] = given or UNKNOWN
    for place, rest in ((star, args.positional[code.co_argcount :]), (double_star, list(args.keywords.values()))):
        if place is not None:
            slot = place
            packed = world.fresh((op, id(code), slot), union([*rest, args.more]) if slot != star or args.more else ())
            packed.is_tuple = slot == star and not args.more
            for index, value in enumerate(rest if packed.is_tuple else ()):
                world.put(packed, index, value)
            state[slot] = (packed,)
    own = len(state) - len(cells)
    is_recursive = id(code) in world.walking
    if is_recursive or world.contexts[id(code)] >= _MAX_CONTEXTS or (id(code), 0) in world.shared:
        state = [world.share((id(code), slot), value) for slot, value in enumerate(state)]
        key: object = (id(code), world.muted)
        if is_recursive or key in world.results:  # the next round walks it with these arguments too
            return world.share((id(code), "result"), UNKNOWN)
    else:
        key = (id(code), world.muted, *map(atoms.identity, state))
        if key in world.results:
            return world.results[key]
    world.contexts[id(code)] += 1
    for slot in (each for each in compiled.cells if each < own):
        state[slot] = (world.fresh((id(code), slot), state[slot]),)
    world.walking.append(id(code))
    before = world.place
    walker = ghost_steps.run_function(world, code, scope, state)
    world.place = before
    world.walking.pop()
    result = walker.returned
    if code.co_flags & calls.SUSPENDS:
        result = (world.fresh((op, id(code)), union([walker.yielded, result])),)
    if (id(code), 0) in world.shared:
        world.share((id(code), "result"), result)
    world.results[key] = result
    return result
