"""The methods of the program's subclasses that library code, which is not walked, would have called."""

from __future__ import annotations

import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from ..bytecode import peek
from ..bytecode.listing import Op
from ..library import self_calls
from . import atoms, callees, effects, ghost_calls, ghost_classes, ghost_library, ghost_objects, logs, marks
from .atoms import UNKNOWN, Args, Fresh, Method, Value, is_live, union
from .ghost_heap import World
from .members import class_of

#: They run only the special methods that `effects.py` lists, and `ask` follows those.
_PLAIN = ("builtins", "abc", "typing")
#: Their objects carry the program's, and call none of their overrides.
_CARRYING = tuple(
    f"{name}."
    for name in """threading _thread asyncio _asyncio concurrent queue _queue weakref contextvars collections enum
    functools itertools types""".split()
)
_PRINTING = ("builtins.print", "builtins.input", "pprint.pp", "traceback.print", "warnings.warn", "logging.")
_WARNING = ("_warnings.warn", "_warnings.warn_explicit", "warnings.warn")
_STORING = tuple(f"collections.OrderedDict.{name}" for name in ("__init__", "update", "setdefault", "__ior__"))
#: `ghost_state.schedule` calls it.
_STARTED = ("threading.Thread", "run")


def call(world: World, function: str, args: Args, op: Op, *, native: bool) -> Value:
    if function in _WARNING:  # native code that goes on in Python
        function, native = "warnings.warn", False
    if function.startswith(_PRINTING) and (function != "builtins.print" or "file" not in args.keywords):
        streams = union(world.attribute(sys, name) for name in ("stdout", "stderr"))
        ghost_objects.implied(world, effects.STREAM_METHODS, streams, op)
        _through(world, list(streams), [], [], op)
    if function in _STORING:
        heirs, stored = _heirs(args.get(0)), args.rest()
        ghost_classes.fill(world, heirs, world.elements(world.elements(stored)) + stored, op)
        return ghost_objects.implied(world, ("__contains__", "__getitem__"), heirs, op)
    package, verb = function.partition(".")[0], function.rpartition(".")[2]
    if package in _PLAIN or not callees.is_standard(package):
        return ()
    things = [each for value in args.all() for each in value]
    things += logs.handlers() if package == "logging" and verb in logs.VERBS else []
    patches = () if native else tuple(world.monitor.protected.heirs().put_into(package))
    patched = atoms.references(_once(world, ("patches", package), patches, args.all(), op))
    return union([tuple(patched), _through(world, things, [verb] * (package == "collections"), args.all(), op)])


def ask(world: World, names: frozenset[str], things: Value, op: Op) -> Value:
    """The interpreter or native code asks these things for these special methods, which may be the library's."""
    heirs, results = world.monitor.protected.heirs(), [ask_natively(world, names, things, op)]
    for cls, alike in _by_class(world, things):
        for member in heirs.entries(cls, names) if heirs.overrides(cls) else ():
            methods = tuple(Method(member, each) for each in alike) if ghost_calls.is_walked(world, member) else ()
            results.append(_once(world, id(member), methods, [things], op))
    return union(results)


def ask_natively(world: World, names: frozenset[str], things: Value, op: Op) -> Value:
    """The same for an instruction whose special methods the walk follows itself, where they are Python code."""
    results = []
    for cls, alike in _by_class(world, things):
        entries = world.monitor.protected.heirs().entries(cls, names)
        if verbs := [each.__name__ for each in entries if not ghost_calls.is_walked(world, each)]:
            results.append(_through(world, alike, verbs, [things], op))
    return union(results)


def _by_class(world: World, things: Value) -> Iterable[tuple[type, list[Any]]]:
    """Those of the library's classes."""
    heirs, found = world.monitor.protected.heirs(), dict[int, tuple[type, list[Any]]]()
    for thing in things:
        if (cls := class_of(thing)) and heirs.bases(cls):
            found.setdefault(id(cls), (cls, []))[1].append(thing)
    return found.values()


def _heirs(value: Value) -> Value:
    return tuple(each for each in value if ghost_classes.is_programs(class_of(each)))


def _through(world: World, things: list[Any], verbs: list[str], given: list[Value], op: Op) -> Value:
    """Calls the overrides of these objects, and of those that they hold. `verbs` are the methods that run, if known."""
    results = []
    for holder, cls in list(_within(world, things)):
        members = [(holder, each) for each in _overridden(world, holder, cls) if _may_call(world, cls, verbs, each)]
        for thing, name in (*members, *_kept(world, holder, cls)):
            if (key := ("override", (id(thing), name))) not in world.under_way:
                world.under_way.add(key)
                found = ghost_objects.attribute(world, (thing,), name, op)
                methods = tuple(filter(ghost_library.is_callback, found))
                results += [found, _once(world, key, methods, given, op)]
                world.under_way.remove(key)
    return tuple(each for each in atoms.references(union(results)) if type(each) is not Method)


def _once(world: World, site: object, methods: Value, given: list[Value], op: Op) -> Value:
    if not methods or (site, op) in world.under_way:
        return ()
    world.under_way.add((site, op))
    arguments = union([UNKNOWN, *given])
    result = ghost_calls.call(world, methods, Args([], {}, union([arguments, world.elements(arguments)])), op)
    world.under_way.remove((site, op))
    return result


def _overridden(world: World, thing: Any, cls: type) -> list[str]:
    """In its class, or by an attribute of its own."""
    heirs = world.monitor.protected.heirs()
    own = (peek.own_dict(thing) or {}) if is_live(thing) else {}
    names = [*own, *(world.names_given_to(thing) if is_live(thing) else thing.fields)]
    replacing = (each for each in names if type(each) is str and callable(peek.class_attribute(cls, each)))
    return [*heirs.overrides(cls), *(each for each in replacing if each not in own or heirs.is_code(own[each]))]


def _kept(world: World, holder: Any, cls: type) -> Iterator[tuple[Any, str]]:
    """The program's functions that it keeps for the library's code, and the methods of objects that it keeps so."""
    heirs = world.monitor.protected.heirs()
    if not is_live(holder) or _only_carries(heirs.bases(cls)) or peek.is_a(holder, BaseException):
        return
    own = {name: each for name, each in (peek.own_dict(holder) or {}).items() if type(name) is str}
    kept = {name: each for name, each in own.items() if heirs.is_known_to(cls, name)}
    yield from ((holder, name) for name, each in kept.items() if callable(each) and heirs.is_code(each))
    for part in (*kept.values(), *(peek.referents(holder) if peek.is_native_class(cls) else ())):
        names = heirs.methods(type(part)) if ghost_classes.is_programs(type(part)) else ()
        yield from ((part, name) for name in names if name in effects.STREAM_METHODS or heirs.is_asked_by(cls, name))


def _only_carries(bases: list[type]) -> bool:
    return bool(bases) and callees.class_name(bases[-1]).startswith((*_CARRYING, "logging.Manager"))


def _may_call(world: World, cls: type, verbs: list[str], name: str) -> bool:
    bases = world.monitor.protected.heirs().bases(cls)
    if any((callees.class_name(each), name) == _STARTED for each in bases):
        return False
    is_native = verbs and all(each.__module__ == "collections" and peek.is_native_class(each) for each in bases)
    return not is_native or any(name in self_calls.of_native(bases[0], verb) for verb in verbs)


def _within(world: World, things: list[Any]) -> Iterator[tuple[Any, type]]:
    """The objects of the library's classes among these, and all such that they hold."""
    heirs, seen = world.monitor.protected.heirs(), set()
    pending = list(things)
    for thing in pending:
        cls = class_of(thing)
        bases = heirs.bases(cls) if cls and not peek.is_a(thing, types.ModuleType) else []
        if id(thing) in seen or not (bases or (type(thing) is Fresh and cls is None)):
            continue
        seen.add(id(thing))
        yield from [(thing, cls)] if cls else []
        if not _only_carries(bases):
            parts = _parts(thing)
            parts += [part for each in parts if peek.is_exactly(each, marks.COLLECTIONS) for part in _parts(each)]
            parts += [each.__self__ for each in parts if peek.is_a(each, (types.MethodType, types.BuiltinMethodType))]
            world.spend(len(parts) // 16)
            pending += parts


def _parts(atom: Any) -> list[Any]:
    if not is_live(atom):
        return atom.parts() if type(atom) is Fresh else []
    if callees.class_name(peek.native_base(type(atom))) in ("datetime.datetime", "datetime.time"):
        return [vars(peek.native_base(type(atom)))["tzinfo"].__get__(atom)]  # the collector does not see it
    return [*peek.referents(atom), *(peek.own_dict(atom) or {}).values()]
