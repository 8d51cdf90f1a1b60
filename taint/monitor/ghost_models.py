"""The library's functions whose effect the ghost walk knows exactly."""

from __future__ import annotations

import contextlib
import contextvars
import os
import pathlib
import sys
from typing import Any

from ..bytecode import peek
from ..bytecode.listing import Op
from . import (
    atoms,
    computed,
    concurrency_models,
    ghost_calls,
    ghost_classes,
    ghost_iteration,
    ghost_library,
    ghost_objects,
    ghost_state,
    logs,
    marks,
    members,
)
from .atoms import DATA, UNKNOWN, Args, Fresh, Method, Super, Value, is_live, known, union
from .ghost_heap import TooMuch, World
from .others import Known

_COLLECT = frozenset(
    f"builtins.{name}"
    for name in "list tuple set frozenset sorted reversed iter filter dict list.copy set.copy".split()
) | {"builtins.dict.values", "builtins.dict.keys", "builtins.dict.copy", "collections.deque", "itertools.islice"}
_PAIR = ("builtins.enumerate", "builtins.zip", "builtins.dict.items", "collections.OrderedDict.items")
_SPELLING = ("posixpath.join", "pathlib.Path", "builtins.str", "os.fspath", "pathlib.PurePath.joinpath")
COPYING = ("__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__replace__")
_BINDING = ("builtins.classmethod.__get__", "builtins.staticmethod.__get__", "builtins.function.__get__")
_WRAPPERS = (classmethod, staticmethod)


def exact(world: World, name: str, args: Args, op: Op) -> Value | None:
    """None for any other function."""
    verb, key = name.rpartition(".")[2], known(args.get(1))
    constants = [known(each) for each in args.positional]
    if (
        name in _SPELLING
        and constants
        and all(type(each) is str or peek.is_a(each, pathlib.Path) for each in constants)
    ):
        joined = os.path.join(*constants)
        return (pathlib.Path(joined) if name.startswith("pathlib.") else joined,)
    if name == "logging.getLogger":
        ghost_library.calling_back(world, tuple(logs.replaced("_loggerClass")), args.get(0), op)
    if (found := _existing(world, name, args)) is not None:
        return found
    if (
        name.startswith("pathlib.PurePath.")
        and constants
        and all(map(atoms.is_constant, constants))
        and not args.keywords
    ):
        with contextlib.suppress(TypeError, ValueError, AttributeError):
            member = getattr(constants[0], verb)
            spelled = member(*constants[1:]) if callable(member) else member
            return (spelled,) if atoms.is_constant(spelled) else None
    if name in _COLLECT or name in _PAIR or name == "types.SimpleNamespace":
        held = ghost_iteration.advance(world, union([*args.positional, args.more]), op)
        if name in ("builtins.dict", "types.SimpleNamespace"):  # from pairs, or from keywords
            held = union([held, world.elements(held), *args.keywords.values(), args.more])
        else:
            functions = (*filter(ghost_library.is_function, union(args.all())), *ghost_classes.called_by(name, args))
            results = ghost_library.calling_back(world, functions, held, op, are_bound=True)
            ghost_objects.implied(
                world, ghost_library.COMPARING if verb in ("sorted", "set", "frozenset") else (), held, op
            )
            if verb == "reversed":
                results = ghost_iteration.advance(
                    world, ghost_objects.implied(world, ["__reversed__"], args.get(0), op), op
                )
            held = union([held, results]) if verb in ("iter", "reversed") else held
        pairs = (world.fresh((op, "pair"), held),) if name in _PAIR else held
        return (world.fresh(op, pairs),)
    if name in ("enum.EnumType.__iter__", "enum.EnumType.__reversed__"):
        return (world.fresh(op, world.elements(ghost_objects.attribute(world, args.get(0), "_member_map_", op))),)
    if name == "builtins.super" and len(args.positional) == 2:
        return tuple(Super(cls, each) for cls in ghost_objects.classes_among(args.get(0)) for each in args.get(1))
    if verb == "__getattribute__" and type(key) is str:
        return union(ghost_objects.plain_attribute(world, each, key, op) for each in args.get(0))
    if name.startswith(("builtins.member_descriptor.", "builtins.getset_descriptor.")):
        fields = [each for each in args.get(0) if peek.is_exactly(each, peek.NATIVE_FIELDS)]
        places = [(owner, each.__name__) for each in fields for owner in args.get(1)]
        for place in places if verb != "__get__" else ():
            world.set_attribute(*place, args.get(2))
        return union([UNKNOWN, *(ghost_objects.plain_attribute(world, *place, op) for place in places)])
    if name == "inspect.getattr_static":
        return union([_as_stored(world, args.get(0)), args.rest()])
    if name in ("importlib.import_module", "builtins.__import__"):
        return _import(world, name, args)
    if name == "builtins.mappingproxy":
        return args.get(0) or UNKNOWN
    if name in _BINDING:
        return _bind(args)
    if name in ("copy.copy", "copy.replace", "copy.deepcopy", "dataclasses.replace"):
        return _copy(world, name, args, op)
    if name == "weakref.finalize":
        return (
            world.fresh(op, ghost_calls.call(world, args.get(1), args._replace(positional=args.positional[2:]), op)),
        )
    if name == "operator.call":
        return ghost_library.calling_back(world, args.get(0), args.rest(), op, are_bound=True) or UNKNOWN
    if name == "builtins.hasattr":
        exact(world, "builtins.getattr", args, op)
        return UNKNOWN
    if verb == "getattr" and type(key) is str:
        return union([ghost_objects.attribute(world, args.get(0), key, op), *args.positional[2:]])
    if name == "builtins.getattr":
        return union([ghost_objects.any_attribute(world, args.get(0), op), *args.positional[2:]])
    if name == "builtins.isinstance" and any(map(computed.asks_for_members, union([args.get(1), args.more]))):
        ghost_objects.any_attribute(world, args.get(0), op)
    if verb in ("setattr", "delattr", "__setattr__", "__delattr__"):
        for atom in args.get(0):
            if type(key) is not str:
                ghost_objects.set_any_attribute(world, atom, args.get(2), op, raw=verb.startswith("__"))
            elif "del" in verb:
                ghost_objects.delete_attribute(world, (atom,), key, op, raw=verb.startswith("__"))
            else:
                ghost_objects.set_attribute(world, (atom,), key, args.get(2) or UNKNOWN, op, raw=verb.startswith("__"))
        return (None,)
    if name == "functools.update_wrapper":
        ghost_iteration.search(world, union([args.get(2, "assigned"), args.get(3, "updated")]), op)
        wrapper, wrapped = args.get(0, "wrapper"), args.get(1, "wrapped")
        attributes = world.elements(ghost_objects.attribute(world, wrapped, "__dict__", op))
        if args.get(2, "assigned") or args.get(3, "updated"):
            attributes = union([attributes, ghost_objects.any_attribute(world, wrapped, op)])
            for each in wrapper:
                ghost_objects.set_any_attribute(world, each, attributes, op, raw=False)
        for each in ghost_objects.attribute(world, wrapper, "__dict__", op):
            world.change(each, attributes)
        ghost_objects.set_attribute(world, wrapper, "__wrapped__", wrapped, op)
        return wrapper
    if name == "dataclasses.fields":
        return (
            world.fresh(op, world.elements(ghost_objects.attribute(world, args.get(0), "__dataclass_fields__", op))),
        )
    if name == "contextvars.Context.run":
        inner = args._replace(positional=args.positional[2:])
        for context in (each for each in args.get(0) if type(each) is contextvars.Context):
            with contextlib.suppress(RuntimeError):  # it is the current one
                context.run(ghost_calls.call, world, args.get(1), inner, op)
    if name in ("contextvars.ContextVar.set", "contextvars.ContextVar.reset"):
        given = world.elements(args.get(1)) if verb == "reset" else args.get(1)
        values = Known(atoms.references(earlier := world.share("context variables", given)))
        for variable in args.get(0) if not world.muted else ():
            concurrency_models.label_variable(variable, world.note().among(values))
        return world.nested(op, union([earlier, args.get(0), world.elements(args.get(0))]))  # a token
    if name.startswith(("builtins.dict.", "collections.OrderedDict.")):
        return _dictionary(world, verb, args)
    return None


def _import(world: World, function: str, args: Args) -> Value | None:
    names, is_whole = args.get(0, "name"), function.startswith("importlib.")
    if all(type(each) is str and each[:1] != "." for each in names) and len(args.positional) < 4 and not args.keywords:
        return union(ghost_calls.imported(world, each, (0,), (is_whole,), world.scope) for each in names)
    ghost_calls.load_unknown_code(world)
    return None


def _as_stored(world: World, things: Value) -> Value:
    """All their attributes, and those of their classes. No getter runs."""
    live, made = tuple(filter(is_live, things)), tuple(each for each in things if type(each) is Fresh)
    classes: list[Any] = [each for each in (*live, *map(members.class_of, things)) if peek.is_a(each, type)]
    bases = (base for cls in classes for base in peek.mro(cls) if not peek.is_native_class(base))
    namespaces = tuple(each for each in (*map(peek.own_dict, live), *map(peek.class_dict, bases)) if each is not None)
    slots = tuple(each for thing in live if not peek.is_a(thing, type) for each in peek.attributes_of(thing).values())
    return union([UNKNOWN, slots, world.elements((*made, *namespaces))])


def _bind(args: Args) -> Value:
    """The function, alone or bound to the instance, its class, or the class that is given."""
    owners = union([args.rest(), tuple(cls for each in args.get(1) if (cls := members.class_of(each)) is not None)])
    inside = union(each.held if type(each) is Fresh else (each,) for each in args.get(0))
    functions = tuple(peek.wrapped(each) if peek.is_a(each, _WRAPPERS) else each for each in inside)
    bound = (Method(each, owner) for each in filter(ghost_library.is_function, functions) for owner in owners)
    return union([functions, tuple(bound)])


def _copy(world: World, name: str, args: Args, op: Op) -> Value:
    originals, is_deep = args.get(0), name == "copy.deepcopy"
    parts = tuple(marks.reachable(filter(is_live, originals), deep=True)) if is_deep else ()
    world.spend(len(parts) // 8)
    inside = union([originals, world.elements(originals), world.elements(world.elements(originals)), parts])
    hooked = ghost_objects.implied(world, COPYING, inside if is_deep else originals, op)
    if atoms.references(hooked):  # the class says itself what its copy is made of
        raise TooMuch
    instances = [each for each in originals if (cls := members.class_of(each)) and not peek.is_native_class(cls)]
    if is_deep:
        for memo in args.get(1, "memo"):
            world.change(memo)
            ghost_objects.implied(world, ("get", "__getitem__", "__setitem__"), (memo,), op)
        return union(
            [
                ghost_library.anything(world, union(args.all()), args, op),
                *((world.fresh(op, cls=members.class_of(each)),) for each in instances),
            ]
        )
    copies = union(ghost_classes.copied(world, each, op) for each in instances)
    for copy in copies:
        for field, value in args.keywords.items():
            world.set_attribute(copy, field, value)
    ghost_objects.implied(world, ("__post_init__",) if args.keywords else (), copies, op)
    return union([copies, ghost_library.anything(world, union(args.all()), args, op)])


def _existing(world: World, name: str, args: Args) -> Value | None:
    """The functions that give an object that is there already."""
    subjects = args.get(0)
    match name:
        case "typing.cast":
            return args.get(1, "val")
        case "builtins.globals":
            return (world.scope,)
        case "builtins.type" if len(args.positional) == 1:
            return tuple(members.class_of(each) or DATA for each in subjects)
        case "builtins.vars" if subjects:
            return union(ghost_objects.namespace(world, each) for each in subjects)
        case "sys.exc_info" | "sys.exception":
            errors = union([world.thrown, (sys.exception(),)])
            return errors if name == "sys.exception" else (world.fresh(name, errors),)
        case "weakref.ReferenceType.__call__":
            return union(world.loaded(peek.weak_target(each), None) if is_live(each) else UNKNOWN for each in subjects)
        case "weakref.proxy" | "_weakref.proxy" | "io.text_encoding":
            return subjects
        case "contextvars.ContextVar.get":
            return union([world.share("context variables", UNKNOWN), args.get(1), world.elements(subjects)])
        case "contextvars.copy_context":
            current = world.elements((contextvars.copy_context(),))
            return (world.fresh(name, union([world.share("context variables", UNKNOWN), current])),)
        case "decimal.getcontext":
            return (sys.modules["decimal"].getcontext(),)
        case "logging.getLogger":
            root, wanted = sys.modules["logging"].root, known(subjects or (None,))
            loggers = root.manager.loggerDict
            return (
                (root, *loggers.values()) if wanted is peek.ABSENT else (loggers.get(wanted, DATA) if wanted else root,)
            )
        case "logging.disable" | "logging.basicConfig":
            root = sys.modules["logging"].root
            world.change(root.manager if name.endswith("disable") else root)
            if "filename" in args.keywords and not world.muted:
                ghost_state.writes_files(world, name)
            return (None,)
    return None


def _dictionary(world: World, verb: str, args: Args) -> Value | None:
    mappings, key = args.get(0), args.get(1)
    if verb in ("get", "__getitem__", "pop", "setdefault", "__setitem__", "__delitem__"):
        found = union([*(world.item(atom, key) for atom in mappings), *args.positional[2:], args.more])
        for atom in mappings if verb not in ("get", "__getitem__") else ():
            if verb == "setdefault":
                world.fill_in(atom, key, args.get(2) or UNKNOWN)
            else:
                world.set_item(atom, key, (args.get(2) or UNKNOWN) if verb == "__setitem__" else None)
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
