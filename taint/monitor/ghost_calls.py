"""Calls in the ghost walk."""

from __future__ import annotations

import gc
import importlib.util
import operator
import sys
import types
from typing import Any

from ..bytecode import listing, memory, peek
from ..bytecode.listing import Op
from ..library import catalog
from . import (
    atoms,
    callees,
    ghost,
    ghost_classes,
    ghost_iteration,
    ghost_library,
    ghost_objects,
    ghost_state,
    ghost_steps,
    marks,
    members,
    natives,
    sharing,
    survey,
    unloaded,
    unwalked,
)
from .atoms import DATA, UNKNOWN, Args, Closure, Fresh, Method, Value, is_live, union
from .callees import Call
from .ghost_heap import TooMuch, World

#: Their Python code changes nothing of the program's, apart from streams, files, and through callbacks.
_NOT_WALKED = frozenset(
    """logging warnings _py_warnings json re textwrap traceback pprint posixpath genericpath pathlib shutil subprocess
    copy enum typing dataclasses glob fnmatch string statistics inspect gettext base64 urllib email
    uuid decimal fractions datetime calendar tomllib platform locale codecs importlib pkgutil reprlib numbers""".split()
)
_WALKED = (
    "logging.handlers.", "logging.Handler.", "logging.Formatter", "logging.addLevelName", "codecs.Buffered",
    "codecs.Stream", "calendar.Calendar.setfirstweekday", "typing._BaseGenericAlias.__call__", "enum.property.",
)  # fmt: skip
_MARKING = ("typing.final", "typing.override", "typing.no_type_check")
_MAX_CONTEXTS = 6


def imported(world: World, name: str, level: Value, wanted: Value, scope: dict[str, Any]) -> Value:
    try:
        name = importlib.util.resolve_name("." * level[0] + name, scope.get("__package__"))
    except ImportError:
        return UNKNOWN
    taken = list(wanted[0]) if type(wanted[0]) is tuple else []
    if taken == ["*"] and peek.is_exactly(listed := peek.stored(sys.modules.get(name), "__all__"), (list, tuple)):
        taken = list(listed)
    defined = union(_load(world, each) for each in (name, *(f"{name}.{each}" for each in taken)))
    if name not in sys.modules:
        return union([world.read(sys.modules, name, peek.ABSENT, None), defined])
    return (sys.modules[name if wanted[0] else name.partition(".")[0]], *defined)


def _load(world: World, name: str) -> Value:
    """The body of a module runs at its first import. Gives what stands for all that it defines."""
    if name in sys.modules or world.muted:
        return ()
    if any(
        each.origin == "project" and each.path for each in unloaded.on_the_way_to(world.monitor.targets.finder, name)
    ):
        world.stop("unread-code", f"the import of `{name}` is skipped, and what it would have run cannot be followed")
    if ("import", name) not in world.shared:
        is_projects = world.monitor.protected.is_projects(world.scope)
        modules = unloaded.skipped(world, name, is_projects=is_projects)
        world.share(("import", name), unwalked.stand_in(modules))  # another round sees what they would have changed
        survey.Survey(world).run([], [{}], {}, modules) if modules else None
    return world.shared["import", name]


def spread(world: World, given: list[Value], op: Op) -> Args:
    packed, *named = given
    more = [ghost_iteration.advance(world, each, op) for each in named if each[0] is not memory.NULL]
    if len(packed) == 1 and (width := ghost_steps.width(packed[0])) is not None:
        return Args([world.item(packed[0], (index,)) for index in range(width)], {}, union(more))
    return Args([], {}, union([ghost_iteration.advance(world, packed, op), *more]), is_by_position=not more)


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
            bound = (ghost_objects.described(world, function, each, op) for each in receivers)
            results.append(_call_once(world, function, union(bound), args, op) if peek.is_wrapped(function) else ())
    return union(results)


def _call_once(world: World, wrapper: Any, inner: Value, args: Args, op: Op) -> Value:
    """What a wrapper hands its call to may lead back to it."""
    key, given = (id(wrapper), "wrapper"), tuple(atoms.references(union(args.all())))
    if not inner:
        return ()
    if key in world.under_way:
        if atoms.grows(earlier := world.results.get(key, ()), union([earlier, given])):
            raise TooMuch
        return ()
    world.under_way.add(key)
    world.results[key] = union([given, (wrapper,)])
    result = call(world, inner, args, op)
    world.under_way.remove(key)
    return result


def _call(world: World, atom: Any, args: Args, op: Op) -> Value:
    if type(atom) is unwalked.Unwalked:
        raise TooMuch
    if type(atom) is Closure:
        return _run(
            world, atom.code, atom.scope, atom.cells, {}, args._replace(more=union([args.more, atom.defaults])), op
        )
    if (picked := _by_getter(world, atom, args, op)) is not None:
        return picked
    if type(atom) is Fresh:
        functions = tuple(filter(_is_callable, atom.held))
        bound = Args([], {}, union([*args.all(), atom.held]))  # a partial puts its own arguments first
        if (id(atom), op) not in world.results:
            world.results[id(atom), op] = UNKNOWN
            method = peek.class_attribute(atom.cls, "__call__") if atom.cls else peek.ABSENT
            if bound_call := ghost_objects.wrapped(world, atom, "__call__", op):
                return call(world, bound_call, args, op) or UNKNOWN
            if method is not peek.ABSENT and method is not vars(staticmethod)["__call__"]:
                return call(world, (method,), args.after((atom,)), op) or UNKNOWN
            return union([call(world, functions, bound, op) if functions else (), atom.held, UNKNOWN])
    if is_live(atom) and not callable(atom) and not world.wary:
        return UNKNOWN  # it would have raised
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
    _refuse_loading(world, made)
    kept = gc.get_referents(*(each for each in made.wrappers if type(each) is callees.CACHED))
    kept += [each for part in kept if type(part) is dict and "__wrapped__" not in part for each in part.values()]
    cached = tuple(each for each in kept if not callable(each) and "lru_list" not in type(each).__name__)
    if any(sink.pack in ("writes", "deletes") and not sink.unless for sink in sinks) and not world.muted:
        ghost_state.writes_files(world, sinks[0].name)
    for cache in (each for each in made.wrappers if type(each) is callees.CACHED and not world.muted):
        natives.count_call(world.monitor, cache, world.note())
        world.may_keep(args.all())
        if type(function) is types.FunctionType and not ghost.is_pure(world.monitor, world.shadow, function):
            world.marks.set_shape(cache, world.note())
        elif type(function) is types.FunctionType and world.monitor.protected.is_programs(
            function.__code__.co_filename
        ):
            natives.could_evict(world.monitor, cache, world.note())
    if type(function) is types.FunctionType:
        name = world.monitor.protected.code_names(function.__code__, function.__globals__)[-1]
        if _is_walked(world, function, name, any(sink.pack and sink.kind == "call" for sink in sinks)):
            cells = [(each,) for each in function.__closure__ or ()]
            defaults = {slot: world.loaded(*each) for slot, each in callees.defaults(function, world.marks).items()}
            result = _run(world, function.__code__, function.__globals__, cells, defaults, args, op)
            _keep_in_caches(world, made, result)
            return union([result, cached])
        return ghost_library.library(world, catalog.canonical(name), "." in function.__qualname__, args, op)
    if any(function is each for each in (*members.GETTERS, operator.itemgetter)):
        getter = world.fresh(op, union(args.all()), cls=function)
        world.put(getter, "names", union(args.all()) if function is operator.attrgetter else args.get(0))
        return (getter,)
    if made.name == "builtins.type.__call__":
        return ghost_classes.instantiate(world, args, op)
    if peek.is_a(function, type) and ghost_classes.is_constructed(function, sinks):
        return ghost_classes.construct(world, function, args, op)
    if type(function) is types.GenericAlias:
        return call(world, (function.__origin__,), args._replace(positional=args.positional[1:]), op)
    if made.name.endswith(".__call__") and (inner := ghost_objects.wrapped(world, function, "__call__", op)):
        return _call_once(world, function, inner, args._replace(positional=args.positional[1:]), op) or UNKNOWN
    if peek.is_builtin(function) and ghost_classes.is_programs(function.__self__) and not made.owner:
        args = args.after((function.__self__,))  # a native class method
    result = ghost_library.library(world, made.name, made.owner is not None, args, op, native=True)
    if behind := tuple(sharing.functions_behind(function)):
        given = args._replace(positional=args.positional[1:]) if made.name.endswith(".__call__") else args
        result = union([result, _call_once(world, function, behind, given, op)])
    if peek.is_a(function, type) and issubclass(function, BaseException):
        return union([result, world.nested(op, union(args.all()))])
    if peek.is_a(function, type) and not peek.is_native_class(function):
        result = union([result, ghost_library.all_within(world, made.name, union(args.all()), op)])
    if (
        peek.is_a(function, type)
        and len(result) == 1
        and result[0] is DATA
        and ghost_library.can_hold(function, made.name)
    ):
        return (DATA, world.fresh(op))
    return result


def _is_callable(atom: Any) -> bool:
    return type(atom) is Method or ghost_library.is_function(atom) or peek.is_a(atom, type)


def _refuse_loading(world: World, made: Call) -> None:
    is_python = type(made.function) is types.FunctionType
    name = catalog.canonical(callees.function_name(made.function)) if is_python else made.name
    if unloaded.loads_code(name):
        load_unknown_code(world)


def load_unknown_code(world: World) -> None:
    """For a library, the survey decides whether that counts."""
    if world.muted or callees.is_standard_scope(world.scope):
        return
    if world.monitor.protected.is_projects(world.scope):
        world.stop("unread-code", unloaded.UNKNOWN_CODE)
    raise TooMuch


def _keep_in_caches(world: World, made: Call, result: Value) -> None:
    """A later call would have got this object, with all that was done to it."""
    is_own = world.monitor.protected.is_programs(made.function.__code__.co_filename)
    if is_own and not world.muted and any(type(each) is Fresh and not each.is_tuple for each in result):
        for cache in (each for each in made.wrappers if type(each) is callees.CACHED):
            world.marks.set_every(cache, world.note())


def _by_getter(world: World, getter: Any, args: Args, op: Op) -> Value | None:
    """What an `attrgetter`, an `itemgetter` or a `methodcaller` gives. None for any other callee."""
    cls = members.class_of(getter)
    if cls is operator.itemgetter and type(getter) is Fresh:
        items = ghost_objects.item(world, args.get(0), union([UNKNOWN, getter.held]), op)
        return union([items, world.nested(op, items)])
    if all(cls is not each for each in members.GETTERS):
        return None
    if type(getter) is Fresh:
        names, given = getter.fields.get("names", UNKNOWN), getter.held
    else:
        given = tuple(marks.reachable([getter], deep=False))[1:]
        names = tuple(members.named_by(getter))
    found = []
    for name in names:
        value = args.get(0)
        for part in name.split(".") if type(name) is str else [DATA]:
            value = ghost_library.library(world, "builtins.getattr", False, Args([value, (part,)], {}), op)
        found.append(value)
    if cls is operator.methodcaller:
        return call(world, union(found), Args([], {}, union([given, UNKNOWN])), op) or UNKNOWN
    return union([*found, world.nested(op, union(found)) if len(names) > 1 else UNKNOWN])


def is_walked(world: World, member: Any) -> bool:
    if type(member) is not types.FunctionType:
        return False
    return _is_walked(world, member, world.monitor.protected.code_names(member.__code__, member.__globals__)[-1], False)


def _is_walked(world: World, function: types.FunctionType, name: str, is_sink: bool) -> bool:
    protected = world.monitor.protected
    if name.startswith("os._Environ.") or name == "threading.Thread.run" or name in _MARKING:
        return True
    if name.startswith("_weakrefset."):
        return protected.origin(world.place[0]) != "stdlib"
    origin = protected.origin(function.__code__.co_filename)
    if (
        (is_sink and origin != "project")  # the program's override of one may do anything
        or name == "functools.update_wrapper"
        or protected.role(function.__code__, function.__globals__) != "traced"
        or name in ghost_library.NEVER_RETURN
    ):
        return False
    if origin != "stdlib":
        return True
    # A model goes by the arguments, and a closure has more than those.
    return (is_followed(name) or "<locals>" in name) and not name.startswith(("os.", "asyncio.tasks."))


def is_followed(name: str) -> bool:
    return name.partition(".")[0] not in _NOT_WALKED or name.startswith(_WALKED)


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
            more = () if slot == double_star and args.is_by_position else args.more
            packed = world.fresh((op, id(code), slot), union([*rest, more]) if slot != star or more else ())
            world.keywords |= {id(packed)} if slot == double_star else set()
            packed.is_tuple = slot == star and not args.more
            for index, value in enumerate(rest if packed.is_tuple else ()):
                world.put(packed, index, value)
            state[slot] = (packed,)
    own = len(state) - len(cells)
    is_recursive = id(code) in world.walking
    if is_recursive or world.contexts[id(code)] >= _MAX_CONTEXTS or (id(code), 0) in world.shared:
        state = [world.share((id(code), slot), value) for slot, value in enumerate(state)]
        key: object = (id(code), world.muted, world.is_prompt, world.delay)
        if is_recursive or key in world.results:  # the next round walks it with these arguments too
            return world.share((id(code), "result"), UNKNOWN)
    else:
        key = (id(code), world.muted, world.is_prompt, world.delay, *map(atoms.identity, state))
        if key in world.results:
            return world.results[key]
    world.contexts[id(code)] += 1
    for slot in (each for each in compiled.cells if each < own):
        state[slot] = (world.fresh((id(code), slot), state[slot]),)
    world.walking.append(id(code))
    before = world.place, world.is_in_order
    world.is_in_order = world.is_in_order and not code.co_flags & peek.SUSPENDS
    with world.putting_off(code.co_name == "__del__"):
        walker = ghost_steps.run_function(world, code, scope, state)
    world.place, world.is_in_order = before
    world.walking.pop()
    result = walker.returned
    if code.co_flags & peek.SUSPENDS:
        result = (world.fresh((op, id(code)), union([walker.yielded, result])),)
        function = Closure(code, scope)
        function.cells, function.defaults = cells, union(defaults.values())
        parts = (function, *union(args.all()))
        world.made_by(result, key, lambda later: _run(later, code, scope, cells, defaults, args, op), parts)
    if (id(code), 0) in world.shared:
        world.share((id(code), "result"), result)
    world.results[key] = result
    return result
