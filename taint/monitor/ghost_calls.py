"""Calls in the ghost walk, written out or implied by an attribute, an item or an operator."""

from __future__ import annotations

import functools
import importlib.util
import os
import pathlib
import sys
import threading
import types
from typing import Any, NamedTuple

from ..bytecode import listing, memory, peek
from ..bytecode.listing import Op
from ..library import catalog
from . import atoms, callees, calls, ghost, iterators, marks, natives, outside
from .atoms import DATA, UNKNOWN, Closure, Fresh, Method, Super, Value, is_live, known, union
from .callees import Call
from .ghost_heap import World

#: Their Python code changes nothing of the program's, apart from streams, files, and through callbacks.
_NOT_WALKED = frozenset(
    """logging warnings _py_warnings json re textwrap traceback pprint posixpath genericpath pathlib shutil subprocess
    tempfile copy enum typing dataclasses glob fnmatch string statistics inspect gettext base64 csv urllib email
    uuid decimal fractions datetime calendar tomllib platform locale codecs importlib reprlib numbers""".split()
)
_PLAIN_TYPES = (str, bytes, int, float, list, dict, set, tuple, pathlib.Path, types.GeneratorType)
_PLAIN_METHODS = frozenset(name for cls in _PLAIN_TYPES for name in dir(cls)) | {
    "group",
    "groups",
    "write",
    "read",
    "close",
}
_COLLECT = frozenset(
    f"builtins.{name}"
    for name in "list tuple set frozenset sorted reversed iter filter dict list.copy set.copy".split()
) | {"builtins.dict.values", "builtins.dict.keys", "builtins.dict.copy", "collections.deque", "itertools.islice"}
_PAIR = ("builtins.enumerate", "builtins.zip", "builtins.dict.items", "collections.OrderedDict.items")
_SCALAR = frozenset(
    f"builtins.{name}"
    for name in "len str repr int float bool isinstance issubclass hasattr print sum any all round abs format range id hash callable".split()
)
_NEVER_RETURN = ("sys.exit", "os._exit", "os.abort", "_sitebuiltins.Quitter.__call__")
_SPELLING = ("posixpath.join", "pathlib.Path", "builtins.str", "os.fspath", "pathlib.PurePath.joinpath")
_MAX_CONTEXTS = 6
_KEEP_CALLABLES = ("builtins.type", "builtins.next", "builtins.property", "builtins.vars", "functools.partial")
_ADDS = ("append", "add", "insert", "extend", "update", "setdefault", "appendleft", "__setitem__")
_TEXT_METHODS = frozenset(dir(str)) - frozenset(dir(list)) - frozenset(dir(pathlib.Path)) | {"replace", "decode"}
_LOGS = ("debug", "info", "warning", "error", "exception", "critical", "log", "_log", "handle")
_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "|": "or", "&": "and", "<<": "lshift", ">>": "rshift"}


class Args(NamedTuple):
    positional: list[Value]
    keywords: dict[str, Value]
    #: From `*` and `**`: it may go to any parameter.
    more: Value = ()

    def after(self, *first: Value) -> Args:
        return self._replace(positional=[*first, *self.positional])

    def all(self) -> list[Value]:
        return [*self.positional, *self.keywords.values(), self.more]

    def get(self, index: int, name: str = "") -> Value:
        return self.positional[index] if index < len(self.positional) else self.keywords.get(name, self.more)


def _class_of(atom: Any) -> type | None:
    return atom.cls if type(atom) is Fresh else type(atom) if is_live(atom) else None


def _special(world: World, atom: Any, name: str, op: Op, *given: Value) -> Value | None:
    """Call a special method, if the class has it in Python."""
    cls = _class_of(atom)
    method = peek.class_attribute(cls, name) if cls else None
    if type(method) is not types.FunctionType:
        return None
    return call(world, (method,), Args([(atom,), *given], {}), op) or UNKNOWN


def attribute(world: World, owner: Value, name: str, op: Op) -> Value:
    world.spend(len(owner) // 4)
    return union(_attribute(world, atom, name, op) for atom in owner)


def _attribute(world: World, atom: Any, name: str, op: Op) -> Value:
    if type(atom) is Super:
        return inherited(world, (atom.function,), (atom.receiver,), name, op)
    if type(atom) is Method:  # an attribute of an attribute that is not known
        atom = atom.receiver if type(atom.receiver) is Fresh else DATA
    cls = _class_of(atom)
    if cls is None:
        held = union([atom.fields.get(name, ()), atom.held]) if type(atom) is Fresh else ()
        return (*(each for each in held if each is not DATA), Method(name, atom))
    member = peek.class_attribute(cls, name)
    if type(atom) is Fresh:
        own = atom.fields.get(name, ())
        return union(
            [own, _bound(world, member, atom, cls, name, op) if member is not peek.ABSENT else atom.held or UNKNOWN]
        )
    found = peek.stored(atom, name)
    if peek.is_a(atom, type) and found is not member:
        return (
            world.attribute(atom, name)
            if not hasattr(type(found), "__get__")
            else _bound(world, found, None, atom, name, op)
        )
    if found is peek.ABSENT:
        computed = _special(world, atom, "__getattr__", op, (name,))
        return union(
            [computed or (Method(name, atom),), [each for each in world.attribute(atom, name) if each is not DATA]]
        )  # type: ignore[list-item]
    if type(member) is property or (
        found is member and peek.class_attribute(type(member), "__get__") is not peek.ABSENT
    ):
        return _bound(world, member, atom, cls, name, op)
    return world.attribute(atom, name)


def _bound(world: World, member: Any, atom: Any, cls: type, name: str, op: Op) -> Value:
    if type(member) is staticmethod:
        return (member.__func__,)
    if type(member) is classmethod or type(member) is types.ClassMethodDescriptorType:
        return (Method(getattr(member, "__func__", member), cls),)
    if atom is None:
        return (member,)
    if peek.is_a(member, property):
        return call(world, (property.fget.__get__(member),), Args([(atom,)], {}), op) or UNKNOWN  # type: ignore[attr-defined]
    if type(member) is functools.cached_property:
        return call(world, (member.func,), Args([(atom,)], {}), op) or UNKNOWN
    if (computed := _special(world, member, "__get__", op, (atom,), (cls,))) is not None:
        return computed
    if callable(member) and not peek.is_a(member, type):
        return (Method(member, atom),)
    return UNKNOWN if peek.class_attribute(type(member), "__get__") is not peek.ABSENT else world.loaded(member, None)


def inherited(world: World, after: Value, receiver: Value, name: str, op: Op) -> Value:
    found: list[Value] = []
    for atom in receiver:
        cls = atom if peek.is_a(atom, type) else _class_of(atom)
        member = peek.class_attribute(cls, name, after[0]) if cls else peek.ABSENT
        found.append(
            _bound(world, member, atom, cls, name, op) if cls and member is not peek.ABSENT else (Method(name, DATA),)
        )
    return union(found)


def set_attribute(world: World, owner: Value, name: str, value: Value, op: Op) -> None:
    for atom in owner:
        cls = _class_of(atom)
        member = peek.class_attribute(cls, name) if cls else None
        if type(member) is property:
            call(world, (member.fset,), Args([(atom,), value], {}), op)
        elif _special(world, member, "__set__", op, (atom,), value) is None:
            if _special(world, atom, "__setattr__", op, (name,), value) is None:
                world.set_attribute(atom, name, value)


def item(world: World, container: Value, key: Value, op: Op) -> Value:
    found = []
    for atom in container:
        if peek.is_a(atom, dict) and peek.class_attribute(type(atom), "__missing__") is not peek.ABSENT:
            if known(key) is peek.ABSENT or not dict.__contains__(atom, known(key)):
                world.set_item(atom, key, UNKNOWN)
        computed = _special(world, atom, "__getitem__", op, key)
        if computed is None and type(key[0]) is slice:
            computed = (world.fresh(op, world.elements((atom,))),)
        found.append(computed or world.item(atom, key))
    return union(found)


def set_item(world: World, container: Value, key: Value, value: Value | None, op: Op) -> None:
    for atom in container:
        if (
            _special(world, atom, "__setitem__" if value else "__delitem__", op, key, *([value] if value else []))
            is None
        ):
            world.set_item(atom, key, value)


def binary(world: World, left: Value, symbol: str, right: Value, op: Op) -> Value:
    in_place, name = symbol.endswith("="), _OPERATORS.get(symbol.rstrip("="), "")
    found = [UNKNOWN]
    for atom in left:
        computed = _special(world, atom, f"__i{name}__", op, right) if in_place else None
        computed = computed or _special(world, atom, f"__{name}__", op, right)
        if computed is None and in_place and not atoms.is_constant(atom) and atom is not DATA:
            world.change(atom, advance(world, right, op), appends=symbol == "+=")
            computed = (atom,)
        found.append(computed or ())
    held = world.elements(union([left, right]))
    return union([*found, (world.fresh(op, held),) if len(held) > 1 else ()])


def iterate(world: World, iterable: Value, op: Op) -> Value:
    method = {"GET_AWAITABLE": "__await__", "GET_AITER": "__aiter__"}.get(op.name, "__iter__")
    return union(_special(world, atom, method, op) or (atom,) for atom in iterable)


def advance(world: World, iterator: Value, op: Op) -> Value:
    """All that it may give."""
    found = [world.elements(iterator)]
    for atom in iterator:
        world.consume(atom)
        if (computed := _special(world, atom, "__next__", op)) is None and (
            made := _special(world, atom, "__iter__", op)
        ):
            computed = world.elements(made)
        found.append(computed or ())
        if is_live(atom) and peek.native_base(type(atom)) is not object and not peek.is_a(atom, marks.COLLECTIONS):
            parts = list(marks.reachable([atom], deep=False))
            found += [_resume(world, each) for each in parts if peek.is_a(each, iterators.SUSPENDED)]
            functions = tuple(each for each in parts if peek.is_exactly(each, (types.FunctionType, types.MethodType)))
            found.append(_calling_back(world, functions, found[0], op))
    return union(found)


def _resume(world: World, generator: Any) -> Value:
    frame = calls.frame_of(generator)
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
    walker = ghost.run_function(world, frame.f_code, frame.f_globals, state, start)
    return union([walker.yielded, walker.returned])


def parts(world: World, subject: Value, op: Op) -> Value:
    """What a pattern may take out of it. Asking an asynchronous iterator for its next gives its elements."""
    if op.name == "GET_ANEXT":
        return union(
            [
                advance(world, subject, op),
                *(world.elements(_special(world, each, "__anext__", op) or ()) for each in subject),
            ]
        )
    fields = [
        tuple((peek.own_dict(atom) or {}).values()) for atom in subject if is_live(atom) and op.kind == "match_class"
    ]
    return union([subject, world.elements(subject), *fields])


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
        return UNKNOWN
    return (sys.modules[name if wanted[0] else name.partition(".")[0]],)


def spread(world: World, given: list[Value], op: Op) -> Args:
    packed, *named = given
    more = [advance(world, each, op) for each in named if each[0] is not memory.NULL]
    if len(packed) == 1 and (width := ghost.width(packed[0])) is not None:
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
            results.append(_by_name(world, function, tuple(receivers), args, op))
        else:
            results.append(call(world, (function,), args.after(tuple(receivers)), op))
    return union(results)


def _call(world: World, atom: Any, args: Args, op: Op) -> Value:
    if type(atom) is Closure:
        return _run(
            world, atom.code, atom.scope, atom.cells, {}, args._replace(more=union([args.more, atom.defaults])), op
        )
    if type(atom) is Fresh:
        functions = tuple(
            each for each in atom.held if type(each) in (Closure, Method) or (is_live(each) and callable(each))
        )
        bound = args._replace(more=union([args.more, atom.held]))
        if (id(atom), op) not in world.results:
            world.results[id(atom), op] = UNKNOWN
            return _special(world, atom, "__call__", op, *args.positional) or union(
                [call(world, functions, bound, op), UNKNOWN]
            )
    if not is_live(atom) or not callable(atom):
        return _by_name(world, "", UNKNOWN, args, op)
    receivers = [each for each in args.get(0) if is_live(each)][:1] if args.positional else []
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
    for cache in (each for each in made.wrappers if type(each) is callees.CACHED and not world.muted):
        if type(function) is types.FunctionType and not ghost.is_pure(world.monitor, world.shadow, function):
            world.marks.set_shape(cache, world.note())
    if type(function) is types.FunctionType:
        name = world.monitor.protected.code_names(function.__code__, function.__globals__)[-1]
        if _is_walked(world, function, name, any(sink.pack and sink.kind == "call" for sink in sinks)):
            cells = [(each,) for each in function.__closure__ or ()]
            defaults = {slot: world.loaded(*each) for slot, each in callees.defaults(function, world.marks).items()}
            return _run(world, function.__code__, function.__globals__, cells, defaults, args, op)
        return _library(world, catalog.canonical(name), "." in function.__qualname__, args, op)
    if peek.is_a(function, type) and _is_constructed(world, function, sinks):
        return _construct(world, function, args, op)
    return _library(world, made.name, made.owner is not None, args, op, native=True)


def _is_walked(world: World, function: types.FunctionType, name: str, is_sink: bool) -> bool:
    protected = world.monitor.protected
    if name.startswith("os._Environ.") or name == "threading.Thread.run":
        return True
    if is_sink or protected.role(function.__code__, function.__globals__) != "traced" or name in _NEVER_RETURN:
        return False
    if protected.origin(function.__code__.co_filename) != "stdlib":
        return True
    return name.partition(".")[0] not in _NOT_WALKED and not name.startswith(("os.", "asyncio.tasks."))


def _is_constructed(world: World, cls: type, sinks: list[Any]) -> bool:
    top = callees.class_name(cls).partition(".")[0]
    if any(sink.pack for sink in sinks) or peek.is_native_class(cls):
        return False
    return top not in _NOT_WALKED and top != "threading" and not catalog.model(callees.class_name(cls))


def _construct(world: World, cls: type, args: Args, op: Op) -> Value:
    made = world.fresh(op, cls=cls)
    if peek.native_base(cls) is not object:
        world.put(made, peek.ABSENT, union([*args.all(), world.elements(union(args.all()))]))
    for function in callees.constructors(cls):
        _call(world, function, args.after((cls,) if function.__name__ == "__new__" else (made,)), op)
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
    for slot, rest in ((star, args.positional[code.co_argcount :]), (double_star, list(args.keywords.values()))):
        if slot is not None:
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
    place = world.place
    walker = ghost.run_function(world, code, scope, state)
    world.place = place
    world.walking.pop()
    result = walker.returned
    if code.co_flags & calls.SUSPENDS:
        result = (world.fresh((op, id(code)), union([walker.yielded, result])),)
    if (id(code), 0) in world.shared:
        world.share((id(code), "result"), result)
    world.results[key] = result
    return result


def _by_name(world: World, name: str, receivers: Value, args: Args, op: Op) -> Value:
    """A method of something that does not exist, or a function that is not known."""
    for sink in (each for each in world.monitor.targets.checks_named.get(name, ()) if not each.pack):
        world.skipped(sink)
    if outside.file_operation(f"pathlib.Path.{name}") == "write" and name != "write" and not world.muted:
        world.monitor.outside.any_file = world.monitor.outside.any_file or world.note()
    made = [each for each in receivers if type(each) is Fresh]
    given = union(args.all())
    if name in ("get", "pop") and args.positional and len(made) == len(receivers):
        return union([*(world.item(each, args.get(0)) for each in made), *args.positional[1:]])
    if name in _ADDS or name not in _PLAIN_METHODS:
        added = given if name in ("append", "add") else union([given, world.elements(given)])
        for each in made:
            world.put(each, peek.ABSENT, added)
    for each in filter(is_live, receivers):
        world.change(each, given)  # it lacks the method that was meant to do something to it
    if name not in _PLAIN_METHODS and len(made) < len(receivers):
        for each in (atom for atom in given if not callable(atom)):
            world.change(each)
    if name in _TEXT_METHODS:
        advance(world, given, op)
        return UNKNOWN
    return _anything(
        world,
        union([tuple(made), given]),
        args,
        op,
        calls_back=name in ("sort", "start", "submit", "map") or name not in _PLAIN_METHODS,
    )


def _anything(world: World, given: Value, args: Args, op: Op, *, calls_back: bool = True) -> Value:
    """Unmodelled code calls what it is handed, and gives back any of it."""
    held = advance(world, union(args.all()), op)
    held = union([held, world.elements(given)])
    functions = tuple(each for value in args.all() for each in value if calls_back and _is_function(each))
    held = union([held, _calling_back(world, functions, union([held, given]), op)])
    kept = union([held, tuple(each for each in given if not atoms.is_constant(each))])
    return union([held, (world.fresh(op, kept),) if len(kept) > 1 else ()])


def _calling_back(world: World, functions: Value, given: Value, op: Op) -> Value:
    if not functions or ("", op) in world.under_way:
        return ()
    world.under_way.add(("", op))
    result = call(world, functions, Args([], {}, given), op)
    world.under_way.remove(("", op))
    return result


def _is_function(atom: Any) -> bool:
    if type(atom) is Method:
        return type(atom.function) is not str
    return type(atom) is Closure or (is_live(atom) and callable(atom) and not peek.is_a(atom, type))


def _library(world: World, name: str, is_method: bool, args: Args, op: Op, *, native: bool = False) -> Value:
    if name in _NEVER_RETURN:
        world.may_raise = True
        return ()
    if (name, op) in world.under_way:  # it was handed itself, or something that leads back to it
        return UNKNOWN
    world.under_way.add((name, op))
    result = _modelled(world, name, is_method, args, op, native=native)
    world.under_way.remove((name, op))
    return result


def _modelled(world: World, name: str, is_method: bool, args: Args, op: Op, *, native: bool) -> Value:
    verb, receiver = name.rpartition(".")[2], args.get(0) if is_method else ()
    if (result := _exact(world, name, args, op)) is not None:
        return result
    row = catalog.model(name)
    world.impure = (
        world.impure
        or bool(row and (row.reads or row.state))
        or name.startswith(("os.", "io.", "pathlib.Path.", "builtins.open"))
    )
    if not world.muted:
        _outside(world, name, args)
    if name == "builtins.__build_class__" and not world.muted:
        natives.extend_family(world.monitor, union(args.all()), world.note())
    if name.startswith("logging.") and verb in _LOGS:
        _log(world, op)
    for atom in receiver:
        if is_live(atom) and not world.muted:
            _schedule(world, verb, atom, op)
        if (native and natives.changes_receiver(name, atom) and not name.startswith(("_thread.", "_asyncio."))) or (
            name.startswith("logging.") and verb.startswith(("set", "add"))
        ):
            added = union(args.all()[1:])
            added = added if verb in ("append", "add") else union([added, world.elements(added)])
            world.change(atom, added, appends=verb in ("append", "extend"))
    changes_all = not callees.is_standard(name) and native
    streams = [each for each in union(args.all()) if is_live(each) and natives.streams_behind(each)[:1] == [each]]
    first = args.get(0) if name.startswith(natives.CHANGE_FIRST_ARGUMENT) and not name.startswith("operator.") else ()
    for atom in union(args.all()) if changes_all else (*first, *(streams if not is_method else ())):
        world.change(atom, union(args.all()[1:]))
    if name in _SCALAR and not any(iterators.is_iterator(each) for each in union(args.all()) if is_live(each)):
        return UNKNOWN
    stores = (
        verb in _ADDS or verb in natives.READ_ONLY or verb in ("pop", "remove", "discard") or name in _KEEP_CALLABLES
    )
    result = _anything(world, union(args.all()), args, op, calls_back=not stores)
    is_scalar = name in _SCALAR or name.startswith(("builtins.str.", "logging.")) or (row and row.returns == "scalar")
    return UNKNOWN if is_scalar else union([result, receiver if verb == "__enter__" else ()])


def _exact(world: World, name: str, args: Args, op: Op) -> Value | None:
    """The functions whose effect is known exactly."""
    verb, key = name.rpartition(".")[2], known(args.get(1))
    constants = [known(each) for each in args.positional]
    if (
        name in _SPELLING
        and constants
        and all(type(each) is str or peek.is_a(each, pathlib.Path) for each in constants)
    ):
        joined = os.path.join(*constants)
        return (pathlib.Path(joined) if name.startswith("pathlib.") else joined,)
    if name in _COLLECT or name in _PAIR:
        held = advance(world, union(args.positional), op)
        _calling_back(world, tuple(filter(_is_function, union(args.all()))), held, op)
        pairs = (world.fresh((op, "pair"), held),) if name in _PAIR else held
        return (world.fresh(op, pairs),)
    if name == "builtins.super" and len(args.positional) == 2:
        return tuple(Super(args.get(0)[0], each) for each in args.get(1))
    if verb in ("getattr", "__getattribute__") and type(key) is str:
        return union([attribute(world, args.get(0), key, op), *args.positional[2:]])
    if name == "builtins.getattr":
        names = {
            each
            for atom in args.get(0)
            if (cls := _class_of(atom))
            for owner in (atom, *peek.mro(cls)[:-1])
            if is_live(owner)
            for each in peek.own_dict(owner) or ()
        }
        return union(
            [UNKNOWN, *(attribute(world, args.get(0), each, op) for each in sorted(names) if each[:2] != "__")]
        )
    if verb in ("setattr", "delattr", "__setattr__", "__delattr__"):
        for atom in args.get(0):
            if type(key) is not str:
                world.change(atom, args.get(2))
            elif verb.startswith("__"):
                world.set_attribute(atom, key, args.get(2))
            else:
                set_attribute(world, (atom,), key, args.get(2) or UNKNOWN, op)
        return (None,)
    if name in ("contextvars.ContextVar.set", "contextvars.ContextVar.reset"):
        for variable in args.get(0) if not world.muted else ():
            natives.label_variable(variable, world.note())
        return UNKNOWN
    if name.startswith(("builtins.dict.", "collections.OrderedDict.")):
        return _dictionary(world, verb, args)
    return None


def _dictionary(world: World, verb: str, args: Args) -> Value | None:
    mappings, key = args.get(0), args.get(1)
    if verb in ("get", "__getitem__", "pop", "setdefault", "__setitem__", "__delitem__"):
        found = union([*(world.item(atom, key) for atom in mappings), *args.positional[2:]])
        for atom in mappings if verb not in ("get", "__getitem__") else ():
            world.set_item(atom, key, (args.get(2) or UNKNOWN) if verb.strip("_").startswith("set") else None)
        return found
    if verb == "update" and not args.more:
        keyed = {(name,): value for name, value in args.keywords.items()}
        for other in key:
            is_plain = type(other) is dict and not world.marks.extent(other) and not world.wary
            if not is_plain and (type(other) is not Fresh or other.held or other.is_tuple):
                return None
            keyed |= {(each,): world.item(other, (each,)) for each in (other if is_plain else other.fields)}
        for atom in mappings:
            for each, value in keyed.items():
                world.set_item(atom, each, value)
        return (None,)
    return None


def _log(world: World, op: Op) -> None:
    """A record would have gone to the handlers. Those of the standard library only write to their streams."""
    for handler in filter(None, (each() for each in list(sys.modules["logging"]._handlerList))):
        if not callees.is_standard(callees.class_name(type(handler))):
            call(world, attribute(world, (handler,), "emit", op), Args([UNKNOWN], {}), op)
        elif (stream := peek.stored(handler, "stream")) is not peek.ABSENT:
            world.change(stream)


def _schedule(world: World, verb: str, thing: Any, op: Op) -> None:
    if verb == "start" and peek.is_a(thing, threading.Thread):
        call(world, attribute(world, (thing,), "run", op), Args([], {}), op)
    elif verb == "cancel" or (verb in ("set_result", "set_exception") and iterators.is_future(thing)):
        natives.cancelled(world.monitor, thing, world.note())
    elif verb in ("acquire", "release") and world.shadow.role != "plumbing":
        world.marks.set_whole(thing, world.note())


def _outside(world: World, name: str, args: Args) -> None:
    beyond = world.monitor.outside
    if state := outside.changed_state(name):
        beyond.state[state] = world.note()
    elif name.startswith("sqlite3.") and name.rpartition(".")[2].startswith(("execute", "commit", "rollback")):
        if not str(known(args.get(1))).lstrip().lower().startswith("select"):
            for handle in args.get(0):
                beyond.write_database(handle, world.note())
    elif kind := outside.file_operation(name):
        mode = known(args.get(1, "mode") or ("r",))
        if kind == "open" and type(mode) is str and set(mode).isdisjoint("wax+"):
            return
        targets = union(args.positional[: 2 if kind == "move" else 1]) or UNKNOWN
        if kind == "any" or not all(map(is_live, targets)):
            beyond.any_file = beyond.any_file or world.note()
        beyond.write(filter(is_live, targets), world.note())
