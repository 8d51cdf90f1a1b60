"""What library code, and code that is not known, would have done in the ghost walk."""

from __future__ import annotations

import functools
import pathlib
import sys
import types
from typing import Any

from ..bytecode import peek
from ..bytecode.listing import Op
from ..library import argument_calls, catalog, unchecked
from . import (
    atoms,
    callees,
    effects,
    ghost_calls,
    ghost_classes,
    ghost_iteration,
    ghost_models,
    ghost_objects,
    ghost_overrides,
    ghost_state,
    iterators,
    logs,
    marks,
    members,
    natives,
    stages,
)
from .atoms import DATA, UNKNOWN, Args, Closure, Fresh, Method, Value, is_live, known, union
from .computed import readings
from .ghost_heap import TooMuch, World
from .holding import key_of

_PLAIN_TYPES = (str, bytes, int, float, list, dict, set, tuple, pathlib.Path, types.GeneratorType)
PLAIN_METHODS = frozenset(name for cls in _PLAIN_TYPES for name in dir(cls)) | {
    "group",
    "groups",
    "write",
    "read",
    "close",
}
_CONTAINER_METHODS = frozenset("append add extend update get pop popleft setdefault __getitem__".split())
_SCALAR = frozenset(
    f"builtins.{name}"
    for name in """len str repr int float bool isinstance issubclass hasattr print any all round abs format range
    id hash callable""".split()
)
NEVER_RETURN = ("sys.exit", "os._exit", "os.abort", "_sitebuiltins.Quitter.__call__")
_KEEP_CALLABLES = ("builtins.type", "builtins.next", "builtins.property", "builtins.vars", "functools.partial")
ADDS = ("append", "add", "insert", "extend", "update", "setdefault", "appendleft", "__setitem__")
#: They may give back one of their arguments.
_PICKERS = ("builtins.next", "builtins.max", "builtins.min", "builtins.sum", "math.prod", "functools.reduce")
_TEXT_METHODS = frozenset(dir(str)) - frozenset(dir(list)) - frozenset(dir(pathlib.Path)) | {"replace", "decode"}
_STATEFUL = tuple(
    f"{name}."
    for name in """email zipfile tarfile tempfile subprocess urllib gzip http smtplib calendar shelve enum.EnumDict
    enum._EnumDict""".split()
)
_IMPLIED = {
    **dict.fromkeys(
        ("builtins.print", "builtins.str", "builtins.repr", "builtins.format"), ("__str__", "__repr__", "__format__")
    ),
    **dict.fromkeys(("builtins.len", "builtins.bool"), ("__len__", "__bool__")),
    **dict.fromkeys(("builtins.int", "builtins.float", "builtins.hash"), ("__int__", "__float__", "__hash__")),
}
_COMBINING = {"builtins.sum": ("__add__", "__radd__"), "math.prod": ("__mul__", "__rmul__")}
#: They make or change a class, or reach variables that the code does not name.
_NOT_FOLLOWED = frozenset(
    f"builtins.{name}" for name in "type type.__new__ type.__subclasses__ __build_class__ locals vars eval exec".split()
) | {"dataclasses.dataclass"}
#: Their results hold none of the objects that they are given, or only what a callback returns.
_GIVE_THEIR_OWN = tuple(
    f"{name}."
    for name in """logging warnings json re pprint posixpath genericpath pathlib shutil subprocess os threading asyncio
    weakref sqlite3""".split()
)
COMPARING = ("__eq__", "__lt__", "__gt__", "__hash__")
#: Their native code changes only its receiver, a stream, or what `natives.py` lists.
_KNOWN_NATIVES = frozenset(
    """builtins math operator itertools functools heapq bisect collections os io csv re sqlite3 time datetime decimal
    _thread _asyncio _queue contextvars weakref _weakref json hashlib _hashlib struct array random _random sys types
    zlib _abc socket select signal atexit gc warnings _warnings typing _typing unicodedata binascii threading""".split()
)
#: They take only a text, and give one.
_QUOTING = ("_json.encode_basestring", "_json.encode_basestring_ascii")
_REFLECTIVE = ("inspect.get", "inspect.BoundArguments.", "re.Scanner", "warnings.warn", "_warnings.warn")
#: They neither look into the object that they store, nor give anything.
_STORE_ONE = ("append", "appendleft", "add", "insert")
#: They run what they are handed at a later time, or wait while other threads run.
_SCHEDULERS = tuple(
    f"{name}."
    for name in "asyncio _asyncio atexit concurrent _queue sched signal threading _thread weakref _weakref".split()
)
_WAITING = ("wait", "wait_for", "join", "get", "result", "acquire", "__enter__", "__exit__", "shutdown")
_LAZY = (
    "itertools.",
    *(f"builtins.{name}" for name in "map filter iter zip enumerate reversed".split()),
    *(f"{cls}.{view}" for cls in ("builtins.dict", "collections.OrderedDict") for view in ("keys", "values", "items")),
)
_BY_KEY = ("pop", "remove", "move_to_end", "getitem", "delitem", "__getitem__", "__delitem__", "__missing__")
#: Their errors hold their first argument, or a part of it.
_BLAMING = ("operator.itemgetter", "subprocess.")
_KEEP_HOOKS = ("json.JSON", "json.decoder.", "json.encoder.", "email.parser.", "email.feedparser.")
_GIVEN_A_RECORD = ("filter", "handle", "callHandlers")
#: A change to their result is one to their receiver.
_SAME_BEHIND = ("__enter__", "cursor", "cast", "getbuffer")


def by_name(world: World, name: str, receivers: Value, args: Args, op: Op) -> Value:
    """A method of something that does not exist, or a function that is not known."""
    for sink in (each for each in world.monitor.targets.checks_named.get(name, ()) if not each.pack):
        world.skipped(sink)
    if ghost_state.may_write(name, args) and not world.muted:
        world.monitor.outside.any_file = world.monitor.outside.any_file or world.note()
    made = [each for each in receivers if type(each) is Fresh]
    given = union(args.all())
    for each in made if name not in PLAIN_METHODS or name in iterators.RESUMING else ():
        world.put(each, peek.ABSENT, world.make_again(each))
    ghost_objects.ask(world, effects.asked_by(f"builtins.str.{name}"), union([given, tuple(made)]), op)
    ghost_objects.raise_with(world, given if name in _BY_KEY else (), op)
    if name in logs.VERBS:
        ghost_state.log(world, world.elements(tuple(made)), union([given, tuple(made)]), op)
    if name in ("get", "pop") and args.positional and len(made) == len(receivers):
        return union([*(world.item(each, args.get(0)) for each in made), args.get(1)])
    if name in ADDS or name not in PLAIN_METHODS:
        added = _added(
            world, name, given if name in ADDS else tuple(each for each in given if not peek.is_a(each, type)), op
        )
        for each in made:
            world.put(each, peek.ABSENT, added)
        if name and any(each is DATA for each in receivers) and (objects := tuple(atoms.references(given))):
            world.fresh("unknown", objects)
    for each in filter(is_live, receivers) if world.wary and name not in natives.READ_ONLY else ():
        world.change(each, given)  # it lacks the method that was meant to do something to it
    is_standard = callees.is_standard_scope(world.scope)
    if is_standard and name not in PLAIN_METHODS and any(_is_programs_handler(each) for each in given):
        raise TooMuch
    if name not in PLAIN_METHODS and len(made) < len(receivers) and not is_standard:
        for each in (atom for atom in given if not callable(atom)):
            world.change(each)
    _call_special_methods(world, name, args.after(receivers), op)
    if name in iterators.RESUMING:
        for each in made:
            world.put(each, peek.ABSENT, given)
        _send(world, name, given, op)
        _stop(world, tuple(made), op)
    if name in _STORE_ONE and len(made) == len(receivers):
        return UNKNOWN
    if name in _TEXT_METHODS:
        ghost_iteration.advance(world, given, op)
        return UNKNOWN
    calls_back = name in ("sort", "start", "submit", "map") or name not in PLAIN_METHODS
    may_keep = not is_standard or f"{world.scope.get('__name__')}.".startswith(_SCHEDULERS)
    with world.putting_off(name not in PLAIN_METHODS and may_keep):
        classes = tuple(filter(ghost_classes.is_programs, given)) if calls_back else ()
        found = anything(world, union([tuple(made), given]), args, op, calls_back=calls_back, classes=classes)
    return union([found, given]) if name in ("get", "pop", "setdefault") else found


def _is_programs_handler(atom: Any) -> bool:
    cls = members.class_of(atom)
    return cls is not None and callees.extends_the_library(cls)


def _send(world: World, verb: str, given: Value, op: Op) -> None:
    world.sent(given)
    if verb.endswith("throw"):
        world.throw(ghost_classes.raised(world, given, op))


def _has_ended_early(world: World, generator: Any) -> bool:
    """It could still be waiting, but its variables are gone."""
    return peek.is_a(generator, peek.SUSPENDED) and not peek.frame_of(generator) and bool(world.marks.of(generator))


def _stop(world: World, generators: Value, op: Op) -> None:
    """The result of a generator comes in a `StopIteration`."""
    if results := atoms.references(world.elements(tuple(each for each in generators if type(each) is Fresh))):
        world.throw(world.nested((op, "stop"), tuple(results)))


def _added(world: World, verb: str, given: Value, op: Op) -> Value:
    """What a method of this name may put into its object: the arguments, their elements, or the parts of pairs."""
    if verb in _STORE_ONE:
        return given
    iterates = verb in ("extend", "extendleft", "update", "__init__", "__iadd__")
    elements = ghost_iteration.advance(world, given, op) if iterates else world.elements(given)
    return union([given, elements, world.elements(elements) if verb in ("update", "__init__") else ()])


def anything(world: World, given: Value, args: Args, op: Op, *, calls_back: bool = True, classes: Value = ()) -> Value:
    """Unmodelled code calls the functions that it is handed, and these classes, and gives back any of it."""
    held = ghost_iteration.advance(world, union(args.all()), op)
    held = union([held, world.elements(given)])
    handed, classes = (args._replace(more=()), ()) if op in world.calling_back else (args, classes)
    functions = tuple(each for value in handed.all() for each in value if calls_back and is_function(each))
    results = calling_back(world, (*functions, *classes), union([held, given]), op, are_bound=True)
    ghost_classes.fill(world, results if classes else (), union([held, given]), op)
    held = union([held, results])
    kept = union([held, tuple(each for each in given if not atoms.is_constant(each))])
    if len(kept) == 1:
        return held
    return union([held, world.nested(op, kept)])


def calling_back(world: World, functions: Value, given: Value, op: Op, *, are_bound: bool = False) -> Value:
    """A callback is taken to get anything in any place. So in its turn it calls only those that `are_bound` to it."""
    if op in world.calling_back and not are_bound:
        return ()
    if not (new := {key: each for each in functions if (key := (op, key_of(each))) not in world.under_way}):
        return ()
    world.under_way.update(new)
    world.calling_back.append(op)
    result = ghost_calls.call(world, tuple(new.values()), Args([], {}, given), op)
    world.calling_back.pop()
    world.under_way.difference_update(new)
    return result


def is_function(atom: Any) -> bool:
    if type(atom) is Method:
        return type(atom.function) is not str or (type(atom.receiver) is Fresh and atom.function in _CONTAINER_METHODS)
    if type(atom) is Fresh:
        return atom.cls is not None and peek.class_attribute(atom.cls, "__call__") is not peek.ABSENT
    return type(atom) is Closure or (is_live(atom) and callable(atom) and not peek.is_a(atom, type))


def is_callback(atom: Any) -> bool:
    return is_function(atom) or ghost_classes.is_programs(atom)


def can_hold(cls: type, name: str) -> bool:
    """Objects could be put into an instance later."""
    row = catalog.model(name)
    return all(cls is not each for each in (*peek.SCALARS, type)) and not (row and row.returns == "scalar")


def library(world: World, name: str, is_method: bool, args: Args, op: Op, *, native: bool = False) -> Value:
    if name in NEVER_RETURN:
        world.may_raise = True
        ghost_objects.raise_with(world, union(args.all()), op)
        return ()
    if (name, op) in world.under_way:  # it was handed itself, or something that leads back to it
        return UNKNOWN
    world.under_way.add((name, op))
    is_named = name.endswith(".__getattribute__") and type(known(args.get(1))) is str
    if name not in effects.BY_NAME and not is_named:  # their models know which property
        ghost_objects.ask(world, effects.asked_by(name), union(args.all()), op)
    if name.startswith(_SCHEDULERS) and world.monitor.threaded and name.rpartition(".")[2] in _WAITING:
        world.become_late()
    with world.putting_off(name.startswith(_SCHEDULERS)):
        result = _modelled(world, name, is_method, args, op, native=native)
    made = ghost_classes.allocated(world, args, op) if name.endswith(".__new__") else ()
    hooked = [_call_kept_hooks(world, name, args, op), ghost_overrides.call(world, name, args, op, native=native)]
    result = union([result, made, *hooked, ghost_classes.ask(world, name, union(args.all()), op)])
    if name.startswith(_LAZY):
        again = functools.partial(library, name=name, is_method=is_method, args=args, op=op, native=native)
        world.made_by(result, (name, op), again, union(args.all()))
    world.under_way.remove((name, op))
    return result


def _modelled(world: World, name: str, is_method: bool, args: Args, op: Op, *, native: bool) -> Value:
    verb, receiver = name.rpartition(".")[2], args.get(0) if is_method else ()
    ghost_objects.raise_with(world, args.rest() if verb in _BY_KEY else (), op)
    if name.startswith(_BLAMING):
        ghost_objects.raise_with(world, union([args.get(0), world.elements(args.get(0))]), op)
    if (result := ghost_models.exact(world, name, args, op)) is not None:
        return result
    row = catalog.model(name)
    world.impure = (
        world.impure
        or bool(row and (row.reads or row.state))
        or name.startswith(("os.", "io.", "pathlib.Path.", "builtins.open"))
    )
    if not world.muted:
        ghost_state.outside_the_process(world, name, args)
        ghost_state.hidden_state(world, name, args)
        stages.change(world.monitor, name, receiver, world.note()) if unchecked.changes_stage(name) else None
    classes = ghost_classes.called_by(name, args)
    if name in ("functools.reduce", "itertools.accumulate"):  # each result goes into the next call
        earlier = world.share((op, "results"), UNKNOWN)
        args = args._replace(more=union([args.more, earlier]))
        world.share((op, "results"), anything(world, union(args.all()), args, op, classes=classes))
    _call_special_methods(world, name, args, op)
    if (
        name in _NOT_FOLLOWED
        or (name.startswith("inspect.get") and name.endswith("locals"))
        or (not row and _is_unknown(name, native=native) and _could_reach_the_program(world, union(args.all())))
    ):
        natives.extend_family(world.monitor, world.elements(union(args.all())), world.note())
        raise TooMuch
    if verb in iterators.RESUMING:
        if atoms.references(args.rest()) and any(_has_ended_early(world, each) for each in receiver):
            raise TooMuch
        _send(world, verb, args.rest(), op)
    if name.startswith("contextlib.") and verb in ("__exit__", "__aexit__"):  # it goes on with its generator
        ghost_iteration.advance(world, ghost_objects.attribute(world, receiver, "gen", op), op)
    if name == "builtins.next":
        _stop(world, args.get(0), op)
    if name.startswith("logging.") and verb in logs.VERBS:
        adapters = tuple(each for each in receiver if is_live(each) and not marks.is_shared(each))
        behind, extra = (ghost_objects.attribute(world, adapters, each, op) for each in ("logger", "extra"))
        ghost_state.log(world, union([receiver, behind]), union([args.rest(), extra]), op)
    elif name.startswith("logging.") and verb in _GIVEN_A_RECORD and not callees.is_standard_scope(world.scope):
        raise TooMuch
    _change_arguments(world, name, receiver, args, op, native=native)
    own_way = (
        (f"__{verb.rstrip('_')}__",) if name.startswith(("builtins.", "operator.", "math.")) and not is_method else ()
    )
    computed = ghost_objects.implied(world, _IMPLIED.get(name, own_way), union(args.all()), op)
    if name == "builtins.print" and "file" not in args.keywords:
        world.change(sys.stdout)
    if name == "builtins.input":
        world.change(sys.stdin)
    if name in _COMBINING:
        terms = union([world.elements(args.get(0)), args.rest()])
        computed = ghost_objects.implied(world, _COMBINING[name], terms, op)
    if name in _PICKERS:
        given = union(args.all() if len(args.positional) > 1 and verb in ("max", "min") else args.all()[1:])
        picked = anything(world, union(args.all()), args, op, calls_back=name != "builtins.next", classes=classes)
        return union([picked, given, computed])
    if is_method and native and verb in _STORE_ONE:
        return UNKNOWN
    if name in _SCALAR:
        ghost_iteration.search(world, union(args.all()), op) if verb in ("any", "all") else None
        return union([UNKNOWN, computed])
    stores = callees.is_standard(name) and (
        verb in ADDS or verb in natives.READ_ONLY or verb in ("pop", "remove", "discard") or name in _KEEP_CALLABLES
    )
    is_the_callee = verb == "__call__" and not stores  # and so no callback of its own
    handed = args._replace(positional=args.positional[1:]) if is_the_callee else args
    result = anything(world, union(args.all()), handed, op, calls_back=not stores, classes=classes)
    if not native and not name.startswith(_GIVE_THEIR_OWN):
        return union([result, computed, all_within(world, name, union(args.all()), op)])
    is_scalar = name.startswith(("builtins.str.", "logging.")) or (row and row.returns == "scalar" and not classes)
    return UNKNOWN if is_scalar else union([result, computed, receiver if verb in _SAME_BEHIND else ()])


def all_within(world: World, name: str, given: Value, op: Op) -> Value:
    """Python code that is not walked may give any part of what it is handed, or something new that holds them."""
    found = tuple(each for each in atoms.references(given) if not atoms.is_constant(each))
    classes = [each for each in found if peek.is_a(each, type) and not callees.is_standard(peek.class_name(each))]
    parts: Value = ()
    is_open = not name.startswith(_GIVE_THEIR_OWN)
    while is_open and atoms.grows(parts, found := union([parts, found])):
        parts, live = found, list(filter(is_live, found))
        reached = tuple(marks.reachable([*live, *map(peek.class_dict, classes)], deep=True))
        world.spend(len(reached))
        made = [(*each.defaults, each.own) for each in found if type(each) is Closure]
        found = union([reached, world.elements(found), *made])
    return union([parts, world.nested((op, "parts"), parts)]) if parts else ()


def _change_arguments(world: World, name: str, receiver: Value, args: Args, op: Op, *, native: bool) -> None:
    verb = name.rpartition(".")[2]
    for atom in receiver:
        if not world.muted:
            ghost_state.schedule(world, verb, atom, op)
        if (native and natives.changes_receiver(name, atom) and not name.startswith(("_thread.", "_asyncio."))) or (
            name.startswith("logging.") and verb.startswith(("set", "add"))
        ):
            world.change(atom, _added(world, verb, args.rest(), op), appends=verb in ("append", "extend"))
        elif (
            not native
            and name.startswith(_STATEFUL)
            and not verb.startswith(("get", "is_", "as_", "__get", "__len", "__cont"))
        ):
            parts = (peek.own_dict(atom) or {}).values() if is_live(atom) else world.elements((atom,))
            for each in (atom, *parts):
                world.change(each, args.rest())
    changes_all = not callees.is_standard(name) and native
    streams = [each for each in union(args.all()) if is_live(each) and natives.streams_behind(each)[:1] == [each]]
    first = (
        args.get(0)
        if name.startswith(natives.CHANGE_FIRST_ARGUMENT)
        and not name.startswith(("operator.is", "operator.in", "operator.item"))
        else ()
    )
    is_filled = not receiver or natives.fills_an_argument(name)
    for atom in union(args.all()) if changes_all else (*first, *(streams if is_filled else ())):
        world.change(atom, args.rest())


def _is_unknown(name: str, *, native: bool) -> bool:
    """Nothing says what it does with the objects that it is handed."""
    is_listed = name in natives.MODELS or name.partition(".")[0] in _KNOWN_NATIVES or name in _QUOTING
    return name.startswith(_REFLECTIVE) or (native and callees.is_standard(name) and not is_listed)


def _could_reach_the_program(world: World, given: Value) -> bool:
    pending, seen = list(given), set()
    for atom in pending:
        if type(atom) is Fresh and (atom.cls is None or peek.is_native_class(atom.cls)):
            pending += [] if id(atom) in seen else world.elements((atom,))
            seen.add(id(atom))
        elif atom is not DATA and not atoms.is_constant(atom) and not peek.is_a(atom, type):
            return True
    metaclasses = (type(each) for each in pending if peek.is_a(each, type))
    return bool(readings(pending)) or any(map(ghost_classes.is_programs, metaclasses))


def _call_kept_hooks(world: World, name: str, args: Args, op: Op) -> Value:
    """An object of the library keeps a file's `write`, a row factory, or a hook that it was made with."""
    receivers = tuple(filter(is_live, args.get(0)))
    if name.startswith(("csv.writer.", "pickle.Pickler.", "sqlite3.")):
        kept = (part for each in receivers for part in members.computed_natively(each))
        hooks = tuple(each for each in kept if peek.is_a(each, natives.HOOKS) or ghost_classes.is_programs(each))
    elif name == "pprint.PrettyPrinter.pprint":
        hooks = ghost_objects.attribute(world, ghost_objects.attribute(world, args.get(0), "_stream", op), "write", op)
    elif name.startswith(_KEEP_HOOKS):
        names = ((each, key) for each in receivers for key in peek.own_dict(each) or ())
        hooks = tuple(filter(is_callback, union(world.attribute(*each) for each in names if type(each[1]) is str)))
    else:
        return ()
    results = calling_back(world, hooks, union([UNKNOWN, args.rest(), world.elements(args.rest())]), op)
    return union([results, world.nested((op, "hooks"), results)]) if atoms.references(results) else ()


def _has_own(world: World, thing: Any, method: str) -> bool:
    return world.monitor.protected.heirs().is_code(peek.class_attribute(members.class_of(thing) or object, method))


def _call_special_methods(world: World, name: str, args: Args, op: Op) -> None:
    """Library code uses what it is handed as a file or a mapping, or compares it."""
    verb, given = name.rpartition(".")[2], union(args.all())
    for each in args.get(0) if name.startswith("io.") and verb == "__exit__" else ():
        ghost_objects.special(world, each, "close", op)
    if handed := tuple(each for each in given if ghost_classes.is_programs(members.class_of(each))):
        for method in sorted(argument_calls.methods(name, world.monitor.protected.resolve(name))):
            having = tuple(each for each in handed if _has_own(world, each, method))
            found = ghost_objects.attribute(world, having, method, op) if having else ()
            calling_back(world, tuple(filter(is_function, found)), union([UNKNOWN, given]), op)
    if name.startswith(effects.TAKE_FILES):
        ghost_objects.implied(world, effects.STREAM_METHODS, given, op)
        for made in (each for each in given if type(each) is Fresh and "write" in each.fields):
            calling_back(world, made.fields["write"], UNKNOWN, op)
    if name in ("dataclasses.asdict", "dataclasses.astuple"):
        world.spend(len(fields := tuple(marks.reachable(filter(is_live, given), deep=True))) // 8)
        ghost_objects.ask(world, effects.asked_by("copy.deepcopy"), fields, op)
    if verb in natives.LOOK_UP or verb == "getitem":
        ghost_objects.item(world, tuple(filter(members.class_of, given)), UNKNOWN, op)
    if verb in ("index", "count", "remove", "sort", "min", "max"):
        ghost_objects.implied(world, COMPARING, union([given, world.elements(given)]), op)
