"""Attributes, items and operators in the ghost walk, with the special methods that they call."""

from __future__ import annotations

import functools
import itertools
import types
from collections.abc import Iterable
from typing import Any

from ..bytecode import peek
from ..bytecode.listing import Op
from . import (
    atoms,
    callees,
    effects,
    ghost_calls,
    ghost_classes,
    ghost_iteration,
    ghost_library,
    ghost_overrides,
    marks,
    members,
    natives,
    sharing,
    specials,
    unwalked,
)
from .atoms import DATA, UNKNOWN, Args, Closure, Fresh, Method, Super, Value, is_live, known, union
from .computed import behind_view, kept_hooks, readings
from .ghost_heap import TooMuch, World
from .members import class_of

#: They lead to objects that the walk has not kept track of.
_NOT_TRACKED = ("gi_frame", "cr_frame", "ag_frame", "f_locals", "mapping", "__args__", "__subclasses__")
_VIEWS = (type(vars().keys()), type(vars().items()))


def special(world: World, atom: Any, name: str, op: Op, *given: Value) -> Value | None:
    """Call a special method, if the class has it in Python."""
    cls = class_of(atom)
    method = peek.class_attribute(cls, name) if cls else None
    is_called_as_stored = name == "__get__" and peek.is_wrapped(method)
    if type(method) is types.FunctionType or is_called_as_stored or (cls and peek.borrowed(cls, name)):
        return ghost_calls.call(world, (method,), Args([(atom,), *given], {}), op) or UNKNOWN
    bound = wrapped(world, atom, name, op)
    return ghost_calls.call(world, bound, Args(list(given), {}), op) or UNKNOWN if bound else None


def wrapped(world: World, atom: Any, name: str, op: Op) -> Value:
    """A special method that is neither a function nor native, such as a cached one, as it would be called."""
    cls = class_of(atom)
    member = peek.class_attribute(cls, name) if cls and not peek.is_native_class(cls) else None
    if cls is None or not peek.is_wrapped(member):
        return ()
    return _bound(world, member, atom, cls, name, op)


def described(world: World, member: Any, receiver: Any, op: Op) -> Value:
    """What a method gives as a descriptor, if that takes more than putting the receiver first."""
    if not is_live(member):
        return ()
    cls = class_of(receiver) or object
    has_getter = peek.is_code(peek.class_attribute(type(member), "__get__"))
    return _bound(world, member, receiver, cls, "", op) if has_getter or not callable(member) else ()


def is_slice(atom: Any) -> bool:
    return class_of(atom) is slice


def implied(world: World, names: Iterable[str], operands: Value, op: Op) -> Value:
    """An operator or a builtin calls these special methods. The standard library's are not followed."""
    methods: list[Any] = []
    for atom in operands if names else ():
        for name in names if (cls := class_of(atom)) and not peek.is_native_class(cls) else ():
            method = peek.class_attribute(cls or object, name)
            if type(method) is types.FunctionType and world.monitor.protected.is_programs(method.__code__.co_filename):
                methods.append(Method(method, atom))
            methods += wrapped(world, atom, name, op)
    return ghost_calls.call(world, tuple(methods), Args([], {}, operands), op) if methods else ()


def ask(world: World, names: frozenset[str], operands: Value, op: Op) -> None:
    """Native code may run these hooks of anything that lies in the operands. Only their effects matter."""
    if not (operands := tuple(atoms.references(operands))) or (key := (names, op)) in world.under_way:
        return
    if not world.monitor.protected.effects().in_any(names):
        ghost_overrides.ask(world, names, operands, op)  # an object may have an override of its own
        return
    world.under_way.add(key)
    inside: Value = ()
    while atoms.grows(inside, more := union([inside, operands, world.elements(inside)])):
        inside = more
    heirs = ((cls, atom) for atom in inside if (cls := class_of(atom)) and not peek.is_native_class(cls))
    hooks = (each for cls, atom in heirs for each in specials.asked(cls, names, [atom]) if _is_programs(world, each))
    getters = [*kept_hooks(inside, names), *(readings(inside) if effects.ANY_PROPERTY in names else ())]
    ghost_calls.call(world, (*hooks, *getters), Args([], {}, inside), op)
    ghost_overrides.ask(world, names, inside, op)
    world.under_way.remove(key)


def _is_programs(world: World, hook: Any) -> bool:
    function = hook.function if type(hook) is Method else hook
    return type(function) is not types.FunctionType or world.monitor.protected.is_programs(
        function.__code__.co_filename
    )


def attribute(world: World, owner: Value, name: str, op: Op) -> Value:
    world.spend(len(owner) // 2)
    if name in _NOT_TRACKED or (name == "obj" and any(each is DATA for each in owner)):  # an `AttributeError`'s
        raise TooMuch
    if name in members.ANCESTRY and len(owner) > 1:  # a class may stand for an heir that was not made
        bases = (DATA, *(base for each in owner if peek.is_a(each, type) for base in peek.mro(each)))
        return union([bases if name == "__base__" else (DATA, world.fresh(op, bases))])
    owner = world.place_of(owner, is_written=name in ghost_library.ADDS)
    return union(
        [*(_attribute(world, atom, name, op) for atom in owner), world.thrown if name in members.OTHER_ERRORS else ()]
    )


def any_attribute(world: World, owner: Value, op: Op) -> Value:
    """Under a name that is not known."""
    world.spend(50 * len(owner))
    names = {
        each
        for atom in owner
        if (cls := class_of(atom))
        for holder in (*(peek.mro(atom)[:-1] if peek.is_a(atom, type) else [atom]), *peek.mro(cls)[:-1])
        if is_live(holder)
        for each in (*(peek.own_dict(holder) or ()), *world.names_given_to(holder))
    }
    fallbacks = (special(world, atom, hook, op, UNKNOWN) or () for atom in owner for hook in sorted(effects.ATTRIBUTE))
    return union(
        [
            world.elements(tuple(each for each in owner if type(each) is Fresh)),
            *(attribute(world, owner, each, op) for each in sorted(names) if each[:2] != "__"),
            *fallbacks,
            ghost_library.calling_back(
                world, tuple(filter(None, map(effects.fallback_of, owner))), UNKNOWN, op, are_bound=True
            ),
        ]
    )


def _attribute(world: World, atom: Any, name: str, op: Op) -> Value:
    computed = special(world, atom, "__getattribute__", op, (name,))
    return union([computed or (), plain_attribute(world, atom, name, op)])


def _in_native_field(world: World, atom: Any, name: str, op: Op) -> Value:
    """What native code could have put into a field is noted for the whole object. The field may also hold it."""
    if not is_live(atom) or name in ("__class__", "__dict__") or not world.marks.of(atom):
        return ()
    member = peek.class_attribute(peek.native_base(type(atom)), name)
    if not peek.is_exactly(member, peek.NATIVE_FIELDS):
        return ()
    parts = tuple(world.marks.candidates(atom))
    return union([parts, world.nested((op, "field"), parts)]) if parts else ()


def plain_attribute(world: World, atom: Any, name: str, op: Op) -> Value:
    views = (atom,) if is_live(atom) and sharing.may_be_a_view(atom, name) else ()
    return union([_looked_up(world, atom, name, op), _in_native_field(world, atom, name, op), views])


def _looked_up(world: World, atom: Any, name: str, op: Op) -> Value:
    if type(atom) is Super:
        return inherited(world, (atom.function,), (atom.receiver,), name, op)
    if made_of := members.behind_super(atom, name):
        after = world.loaded(made_of[0], world.marks.attribute(atom, "__thisclass__"))
        receivers = union([made_of[1:], _in_native_field(world, atom, "__self__", op)])
        return inherited(world, after, receivers, name, op)
    if type(atom) is Method and name == "__self__":
        return (atom.receiver,)
    if type(atom) is Method and name in ("__func__", "__call__") and type(atom.function) is not str:
        return (atom.function if name == "__func__" else atom,)
    if members.hands_on(atom, name) or (type(atom) is Method and type(atom.function) is not str):
        return plain_attribute(world, atom.function if type(atom) is Method else atom.__func__, name, op)
    if type(atom) is Method:  # an attribute of an attribute that is not known
        atom = atom.receiver if type(atom.receiver) is Fresh else DATA
    if type(atom) is Closure:
        if name in ("__defaults__", "__kwdefaults__", "__closure__", "__globals__", "__annotations__"):
            raise TooMuch
        if name == "__dict__" or name == "__call__":
            return (atom.own if name == "__dict__" else atom,)
        atom = atom.own
    cls = class_of(atom)
    if type(atom) is Fresh and atom.is_display:
        return (Method(name, atom),) if name in ghost_library.PLAIN_METHODS else UNKNOWN
    if type(atom) is Fresh and cls is None and unwalked.is_surveyed(atom) and name not in atom.fields:
        return _of_surveyed(world, atom, name, op)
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
        is_own = member is not peek.ABSENT and not peek.is_exactly(member, peek.NATIVE_FIELDS)
        return union([namespace(world, atom), _bound(world, member, atom, cls, name, op) if is_own else ()])
    if type(atom) is Fresh:
        return _of_fresh(world, atom, cls, name, op)
    found = peek.stored(atom, name)
    if name == "__annotations__" and type(atom) is types.FunctionType:
        raise TooMuch
    if (field := peek.native_field(atom, name)) is not peek.ABSENT:
        return world.read(atom, name, field, world.marks.attribute(atom, name))
    if peek.is_a(atom, type) and (found is not member or _is_for_its_instances(atom, name)):
        comes_first = specials.setters(member, atom) or peek.is_a(member, property)  # a metaclass's descriptor
        of_metaclass = _bound(world, member, atom, cls, name, op) if comes_first else ()
        return union([_all_bound(world, world.attribute(atom, name), None, atom, name, op), of_metaclass])
    if found is peek.ABSENT and peek.is_exactly(atom, marks.COLLECTIONS) and not world.wary:
        return UNKNOWN  # it would have raised
    if found is peek.ABSENT:
        computed = special(world, atom, "__getattr__", op, (name,))
        if peek.is_a(atom, types.ModuleType):
            hooks = tuple(filter(ghost_library.is_function, world.attribute(atom, "__getattr__")))
            computed = ghost_library.calling_back(world, hooks, (name,), op)
        given = tuple(each for each in world.attribute(atom, name) if each is not DATA)
        return union([computed or (Method(name, atom),), given, _replacing(world, atom, cls, name, op)])
    if type(member) is property or (
        found is member and peek.class_attribute(type(member), "__get__") is not peek.ABSENT
    ):
        own = tuple(atoms.references(world.own_attribute(atom, name)))
        return union([_bound(world, member, atom, cls, name, op), own, _replacing(world, atom, cls, name, op)])
    return union([world.attribute(atom, name), _replacing(world, atom, cls, name, op)])


def _is_for_its_instances(cls: type, name: str) -> bool:
    """A method that its metaclass has too, as `type.__setattr__`, is not bound to it."""
    return peek.is_exactly(peek.class_attribute(cls, name), peek.METHODS)


def _of_surveyed(world: World, made: Fresh, name: str, op: Op) -> Value:
    """A method of any object that the survey has met, or else the stand-in again."""
    things = unwalked.given(made)
    world.spend(len(things) // 2)
    having = [
        each for each in things if peek.is_exactly(peek.class_attribute(class_of(each) or object, name), peek.METHODS)
    ]
    if having or name in ghost_library.PLAIN_METHODS:
        return (
            Method(name, made),
            *(Method(peek.class_attribute(class_of(each) or object, name), each) for each in having),
        )
    return made.held


def _replacing(world: World, atom: Any, cls: type, name: str, op: Op) -> Value:
    """What it gives if healed state or the skipped code has put another member into its class."""
    return _all_bound(world, tuple(atoms.references(world.written_to_class(cls, name))), atom, cls, name, op)


def _all_bound(world: World, found: Value, atom: Any, cls: type, name: str, op: Op) -> Value:
    return union(_bound(world, each, atom, cls, name, op) for each in found)


def namespace(world: World, atom: Any) -> Value:
    """Its `__dict__`."""
    if type(atom) is Closure:
        return (atom.own,)
    if type(atom) is not Fresh or atom.cls is None:
        return (peek.own_dict(atom),) if is_live(atom) else (atom,)
    view = world.fresh((atom, "__dict__"), atom.held)
    view.show(atom)
    world.put(atom, "__dict__", (view,))
    return atom.fields["__dict__"]


def _of_fresh(world: World, made: Fresh, cls: type, name: str, op: Op) -> Value:
    member = peek.class_attribute(cls, name)
    own = union([made.fields.get(name, ()), *(view.held for view in made.fields.get("__dict__", ()))])
    if peek.is_exactly(member, (peek.TUPLE_FIELD, types.GetSetDescriptorType, types.MemberDescriptorType)):
        whole = (made,) if name in ("args", "exceptions") else ()
        return union([own, made.held if peek.native_base(cls) is not object else (), whole, UNKNOWN])
    own = union([own, world.written_to_class(cls, name), _replacing(world, made, cls, name, op)])
    if member is not peek.ABSENT:
        return union([own, _bound(world, member, made, cls, name, op)])
    computed = None if name in made.fields else special(world, made, "__getattr__", op, (name,))
    return union([own, computed or (), made.held or UNKNOWN])


def _bound(world: World, member: Any, atom: Any, cls: type, name: str, op: Op) -> Value:
    if peek.is_a(member, staticmethod):
        return (peek.wrapped(member),)
    if (inner := peek.chained(member)) is not None:
        return _bound(world, inner, cls, type(cls), name, op)
    if peek.is_a(member, classmethod) or type(member) is types.ClassMethodDescriptorType:
        return (Method(peek.wrapped(member) if peek.is_a(member, classmethod) else member, cls),)
    if type(member) is Fresh and member.cls is None and (wrapped := _wrapped_code(member)):
        receivers = (cls,) if atom is None else (atom, cls)  # it may be a property, or a class method
        given = ghost_library.calling_back(world, wrapped, receivers, op) if atom is not None else ()
        return union([(member, *(Method(each, cls) for each in wrapped)), given])
    if atom is None:
        return special(world, member, "__get__", op, (None,), (cls,)) or (member,)
    if peek.is_a(member, property):
        return ghost_calls.call(world, (vars(property)["fget"].__get__(member),), Args([(atom,)], {}), op) or UNKNOWN
    if type(member) is functools.cached_property:
        value = ghost_calls.call(world, (member.func,), Args([(atom,)], {}), op) or UNKNOWN
        world.set_attribute(atom, name, value)
        return value
    if (computed := special(world, member, "__get__", op, (atom,), (cls,))) is not None:
        return computed
    binds = peek.class_attribute(type(member), "__get__") is not peek.ABSENT and type(member) is not types.MethodType
    if type(member) is Closure or (binds and callable(member)):
        return (Method(member, atom),)
    if is_live(atom) and type(member) is types.GetSetDescriptorType:
        return union([UNKNOWN, tuple(members.computed_natively(atom))])
    return UNKNOWN if binds else world.loaded(member, None)


def _wrapped_code(member: Fresh) -> Value:
    """The functions of a descriptor that skipped code would have made."""
    return tuple(each for each in member.held if peek.is_exactly(each, (types.FunctionType, Closure)))


def classes_among(value: Value) -> Value:
    return tuple(each for each in value if peek.is_a(each, type)) or UNKNOWN


def inherited(world: World, after: Value, receiver: Value, name: str, op: Op) -> Value:
    found: list[Value] = []
    for start, atom in itertools.product(classes_among(after), receiver):
        cls = members.searched(start, atom)
        stored = world.inherited(cls, name, start) if cls else ()
        bound = _all_bound(world, stored, None if atom is cls else atom, cls, name, op) if cls else ()
        found.append(bound or (Method(name, DATA),))
    return union(found)


def delete_attribute(world: World, owner: Value, name: str, op: Op, *, raw: bool = False) -> None:
    for atom in owner:
        member = peek.class_attribute(class_of(atom) or object, name)
        if peek.is_a(member, property):
            ghost_calls.call(world, (vars(property)["fdel"].__get__(member),), Args([(atom,)], {}), op)
        special(world, member, "__delete__", op, (atom,))
        _through_other_descriptors(world, atom, name, (), op)
        None if raw else special(world, atom, "__delattr__", op, (name,))
        shown = tuple(members.hidden(atom, name))
        if (cls := class_of(atom)) and not peek.is_a(atom, type):
            shown = union([shown, _all_bound(world, tuple(peek.class_members(cls, name)), atom, cls, name, op)])
        world.set_attribute(atom, name, (DATA, *shown))


def _through_other_descriptors(world: World, atom: Any, name: str, value: Value, op: Op) -> None:
    """Those that healed state or the skipped code could have put into its class."""
    for other in atoms.references(world.written_to_class(cls, name)) if (cls := class_of(atom)) else ():
        code = _wrapped_code(other) if type(other) is Fresh and not other.cls else specials.setters(other, atom)
        ghost_library.calling_back(world, tuple(code), union([(atom,), value]), op)


def set_any_attribute(world: World, atom: Any, value: Value, op: Op, *, raw: bool) -> None:
    given = union([UNKNOWN, (atom,), value])
    ghost_library.calling_back(world, tuple(specials.all_setters(atom)), given, op)
    None if raw else special(
        world, atom, "__setattr__" if value else "__delattr__", op, UNKNOWN, *[value] * bool(value)
    )
    world.set_any_attribute(atom, value)


def set_attribute(world: World, owner: Value, name: str, value: Value, op: Op, *, raw: bool = False) -> None:
    """`raw` is `object.__setattr__`, which the class's own `__setattr__` has no part in."""
    for atom in world.place_of(union([owner, *map(unwalked.given, owner)]), is_written=True):
        cls = class_of(atom)
        member = peek.class_attribute(cls, name) if cls else None
        _through_other_descriptors(world, atom, name, value, op)
        if cls and natives.drives_handlers(cls):  # it calls them where no instruction shows it
            ghost_library.calling_back(world, tuple(filter(ghost_library.is_function, value)), UNKNOWN, op)
        if peek.is_a(member, property):
            ghost_calls.call(world, (vars(property)["fset"].__get__(member),), Args([(atom,), value], {}), op)
        elif special(world, member, "__set__", op, (atom,), value) is None and (
            raw or special(world, atom, "__setattr__", op, (name,), value) is None
        ):
            world.set_attribute(atom, name, value)


def item(world: World, container: Value, key: Value, op: Op) -> Value:
    found = []
    raise_with(world, key, op)
    for atom in world.place_of(container):
        computed = special(world, atom, "__getitem__", op, key)
        if peek.is_a(atom, type) and (hooks := specials.of_class(atom, "__class_getitem__")):
            computed = ghost_calls.call(world, tuple(hooks), Args([key], {}), op)
        elif peek.is_a(atom, type) and computed is None:  # an alias, such as `list[key]`
            found.append((atom, *world.nested(op, key)))
        if computed is None and any(map(is_slice, key)):
            is_viewed = is_live(atom) and sharing.gives_views(atom)
            found.append((atom if is_viewed else world.fresh(op, world.elements((atom,))),))
        found.append(_missing(world, behind_view(atom), key, op))
        found.append(computed or (() if all(map(is_slice, key)) else world.item(atom, key)))
    return union(found) or UNKNOWN


def raise_with(world: World, held: Value, op: Op) -> None:
    """Native code may raise an error that holds these, as a `KeyError` holds its key."""
    if objects := tuple(each for each in atoms.references(held) if not atoms.is_constant(each) and not is_slice(each)):
        world.throw(world.nested((op, "error"), objects))


def _missing(world: World, atom: Any, key: Value, op: Op) -> Value:
    """What a dictionary would have made for a key that it lacks."""
    cls = class_of(atom)
    if not cls or not issubclass(cls, dict) or peek.class_attribute(cls, "__missing__") is peek.ABSENT:
        return ()
    if is_live(atom) and known(key) is not peek.ABSENT and dict.__contains__(atom, known(key)):
        return ()
    made = special(world, atom, "__missing__", op, key)
    if made is None:
        factory = world.attribute(atom, "default_factory") if is_live(atom) else atom.held
        made = ghost_library.calling_back(world, tuple(filter(ghost_library.is_callback, factory)), (), op)
    world.fill_in(atom, key, union([made, UNKNOWN]))
    return made


def set_item(world: World, container: Value, key: Value, value: Value | None, op: Op) -> None:
    raise_with(world, () if value else key, op)
    for atom in world.place_of(container, is_written=True):
        if (
            special(world, atom, "__setitem__" if value else "__delitem__", op, key, *([value] if value else []))
            is None
        ):
            world.set_item(atom, key, value)


def binary(world: World, left: Value, symbol: str, right: Value, op: Op) -> Value:
    in_place, names = symbol.endswith("="), callees.operator_methods(symbol)
    if symbol[0] in "|&-^" and any(map(_may_be_a_view, (*left, *right))):
        ghost_iteration.search(world, union([left, right]), op)  # the keys of a dictionary combine with any iterable
    found = [UNKNOWN, *(special(world, atom, f"__r{names[-1][2:]}", op, left) or () for atom in right)]
    found += [_missing(world, behind_view(atom), UNKNOWN, op) for atom in right if symbol[0] == "%"]
    for atom in left:
        computed = next(filter(None, (special(world, atom, name, op, right) for name in names)), None)
        if computed is None and in_place and not atoms.is_constant(atom) and atom is not DATA:
            added = ghost_iteration.advance(world, right, op)
            world.change(
                atom, union([added, world.elements(added)]) if symbol == "|=" else added, appends=symbol == "+="
            )
            computed = (atom,)
        found.append(computed or ())
    found.append(ghost_classes.by_operator(world, union([left, right]), names[-1], op))
    found.append(tuple(each for each in (*left, *right) if is_live(each) and sharing.group_of(each)))
    held = world.elements(union([left, right]))
    is_collection = any(type(each) is Fresh or peek.is_a(each, marks.COLLECTIONS) for each in (*left, *right))
    return union([*found, (world.fresh(op, held),) if len(held) > 1 or (is_collection and not in_place) else ()])


def _may_be_a_view(atom: Any) -> bool:
    return peek.is_a(atom, _VIEWS) or (type(atom) is Fresh and atom.cls is None)


def parts(world: World, subject: Value, op: Op, keywords: list[Value]) -> Value:
    """What a pattern may take out of it. Asking an asynchronous iterator for its next gives its elements."""
    if op.name == "GET_ANEXT":
        return union(
            [
                ghost_iteration.advance(world, subject, op),
                *(world.elements(special(world, each, "__anext__", op) or ()) for each in subject),
            ]
        )
    if op.kind == "match_keys":
        return item(world, subject, UNKNOWN, op)
    lists = [*union(keywords), *(peek.class_attribute(class_of(atom) or object, "__match_args__") for atom in subject)]
    names = dict.fromkeys(name for each in lists if type(each) is tuple and keywords for name in each)
    return union([subject, world.elements(subject), *(attribute(world, subject, name, op) for name in names)])


def enter(world: World, manager: Value, is_async: bool, op: Op) -> list[Value]:
    """Gives its `__exit__`, and what it has entered."""
    prefix = "__a" if is_async else "__"
    entered = ghost_calls.call(world, attribute(world, manager, f"{prefix}enter__", op), Args([], {}), op)
    leave = attribute(world, manager, f"{prefix}exit__", op)
    ghost_calls.call(world, leave, Args([UNKNOWN, world.thrown, UNKNOWN], {}), op)
    return [leave, entered or UNKNOWN]
