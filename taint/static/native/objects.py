"""`object`, `type`, `super`, attributes by name, and copying."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import attributes, calls, classes, containers, control, iteration, reading, unread, variables, watch
from ..args import Args
from ..frames import Catcher
from ..heap import ANY_NAME, INNER, MAPPINGS, SEQUENCES, SIZE, Class, Function, Generator, Module, Obj
from ..run import Run
from ..values import (
    ABSENT,
    DATA,
    FALSE,
    MISSING,
    NONE,
    NOTHING,
    TRUE,
    Bound,
    Const,
    Native,
    Scalar,
    Unknown,
    Value,
    data,
    either,
    join,
    join_all,
    names_in,
    native,
    one,
    unknown,
)
from .registry import Models

if TYPE_CHECKING:
    from ..values import Atom

models = Models()


def find_named(run: Run, owner: Value, name: Value) -> Value:
    if (names := names_in(name.options())) is not None:
        with run.under(name.taint):
            return join_all(attributes.find(run, owner, each) for each in names).tainted(name.taint)
    result = Value((MISSING,), either(owner.taint, name.taint))
    with run.under(name.taint):
        for atom in owner.atoms:
            result = join(result, _any_attribute(run, one(atom, owner.taint), name))
    return result


def _any_attribute(run: Run, owner: Value, name: Value) -> Value:
    (atom,) = owner.atoms
    modelled = isinstance(atom, Module) and atom.modelled
    if isinstance(atom, Native) or modelled:
        assert isinstance(atom, Native | Module)
        if atom.name in ("logging", "errno", "stat", "string", "math"):
            return DATA
        return one(unknown(f"the name of an attribute of `{atom.name}` is computed at run time"))
    if not isinstance(atom, Obj) or atom.kind == "opaque":
        return attributes.find(run, owner, "<any>")
    candidates = attributes.names(run, atom) + (
        dir(dict) + dir(list) + dir(set) if atom.kind != "instance" and atom.kind in (*SEQUENCES, *MAPPINGS) else []
    )
    result = join(attributes.own(run, atom, "<any>"), one(atom.escaped) if atom.escaped else NOTHING)
    for candidate in candidates:
        if name.options().taint or any(_may_spell(each, candidate) for each in name.atoms):
            mark = run.heap.now
            result = join(result, attributes.find(run, owner, candidate))
            run.heap.rejoin(mark)
    for hook in filter(None, (attributes.special(run, atom, each) for each in ("__getattribute__", "__getattr__"))):
        result = join(result, calls.call(run, hook.tainted(owner.taint), Args([name])))
    if isinstance(atom, Module) and (fallback := run.heap.get(atom, "__getattr__").present()).atoms:
        result = join(result, calls.call(run, fallback.tainted(owner.taint), Args([name])))
    return result


def computed(run: Run, value: Value, *, deep: bool = True) -> Value:
    """All that the program's objects and classes in it give as attributes."""
    values = list(reading.contents(run, [value])) if deep else [value]
    atoms = dict.fromkeys(atom for held in values for atom in held.atoms)
    owners = (each for each in atoms if isinstance(each, Obj) and _is_the_programs(each))
    return join_all(find_named(run, one(each, value.taint), DATA).present() for each in owners)


def _is_the_programs(obj: Obj) -> bool:
    if isinstance(obj, Module):
        return "__getattr__" in obj.slots
    return any(isinstance(each, Class) and not each.standin for each in (obj, obj.cls))


def _may_spell(atom: Atom, name: str) -> bool:
    if isinstance(atom, Scalar):
        return name.startswith(atom.head) and name.endswith(atom.tail)
    return atom.value == name if isinstance(atom, Const) else True


@models.function("builtins.getattr")
def _getattr(run: Run, args: Args) -> Value:
    owner, name = args.get(0), args.get(1)
    found, raised = _find_or_fail(run, owner, name)
    absent = found.taint if MISSING in found.atoms and args.lacks(2) else None
    control.operated_on(run, either(either(owner.taint, name.taint), absent), may_raise=args.lacks(2))
    vague = any(attributes.is_vague(run, atom, names_in(name) or []) for atom in owner.atoms)
    if MISSING not in found.atoms and found.atoms and not vague:
        return found
    return join(found.present(), args.get(2)).tainted(raised.taint)


@models.function("builtins.hasattr")
def _hasattr(run: Run, args: Args) -> Value:
    owner, names = args.get(0), names_in(args.get(1))
    found, raised = _find_or_fail(run, owner, args.get(1))
    if taint := either(raised.taint, found.taint if MISSING in found.atoms or not names else owner.taint):
        return data(taint)
    if (
        raised.atoms
        or not names
        or not found.atoms
        or any(attributes.is_vague(run, atom, names) for atom in owner.atoms)
    ):
        return DATA
    return FALSE if found.atoms == ABSENT.atoms and not run.lenient else DATA if MISSING in found.atoms else TRUE


def _find_or_fail(run: Run, owner: Value, name: Value) -> tuple[Value, Value]:
    """The attribute, and what a property raises instead."""
    run.frame.catchers.append(catcher := Catcher(run.frame.depth, handles_all=True))
    try:
        found = find_named(run, owner, name)
    finally:
        run.frame.catchers.pop()
    control.pass_on(run, catcher)
    return found, catcher.raised.tainted(catcher.risk)


def _store(run: Run, args: Args, value: Value, hooks: bool) -> Value:
    name = args.get(1)
    names: list[str | None] = [*(names_in(name) or ())]
    for each in names or [None]:
        mark = run.heap.now
        with run.under(name.taint):
            attributes.store(run, args.get(0), each, value.tainted(name.taint), hooks=hooks)
        if len(name.atoms) > 1:
            run.heap.rejoin(mark)
    return NONE


models["builtins.setattr"] = lambda run, args: _store(run, args, args.get(2), hooks=True)
models["builtins.delattr"] = lambda run, args: _store(run, args, ABSENT, hooks=True)
for _owner in ("object", "type", "BaseException"):
    models[f"builtins.{_owner}.__setattr__"] = lambda run, args: _store(run, args, args.get(2), hooks=False)
    models[f"builtins.{_owner}.__delattr__"] = lambda run, args: _store(run, args, ABSENT, hooks=False)
for _name in ("object.__init__", "object.__init_subclass__", "type.__init__", "object.__subclasshook__"):
    models[f"builtins.{_name}"] = lambda run, args: NONE


@models.method("builtins.object.__getattribute__")
def _get_plainly(run: Run, obj: Obj, args: Args) -> Value:
    names = names_in(args.get(0)) or attributes.names(run, obj)
    with run.under(args.get(0).taint):
        if isinstance(obj, Class):
            found = join_all(attributes.of_class(run, obj, name, falls_back=False) for name in names)
        elif obj.cls and not isinstance(obj, Module | Function) and obj.kind != "opaque":
            found = join_all(attributes.of_instance(run, obj, name) for name in names)
        else:
            found = find_named(run, one(obj), args.get(0))
    return found.present().tainted(args.get(0).taint)


@models.method("builtins.object.__getstate__")
def _get_state(run: Run, obj: Obj, args: Args) -> Value:
    return attributes.view(run, obj)


@models.function("builtins.object.__reduce__", "builtins.object.__reduce_ex__")
def _reduce(run: Run, args: Args) -> Value:
    return unread.call(run, unknown("`__reduce__` is not followed"), args)


@models.function("builtins.object")
def _object(run: Run, args: Args) -> Value:
    return one(run.new("instance", None, classes.OBJECT))


@models.function("builtins.super")
def _super(run: Run, args: Args) -> Value:
    frame = run.frame
    if args.has(0):
        owners, receiver = args.get(0), args.get(1)
    else:
        owners = variables.load(run, "__class__")
        receiver = join_all(variables.load(run, name) for name in frame.code.parameters.positional[:1])
    result = Value((), owners.taint)
    for cls in owners.atoms:
        if isinstance(cls, Class):
            proxy = run.new("super", receiver.atoms, cls)
            run.initialise(proxy, INNER, receiver)
            result = join(result, one(proxy))
        elif isinstance(cls, Unknown):
            result = join(result, unread.operate(run, cls, [receiver], "`super`"))
    return result


@models.function("builtins.type")
def _type(run: Run, args: Args) -> Value:
    made = _new_class(run, args.after(one(classes.TYPE))) if args.has(1) else NOTHING
    if args.has(1) and args.get(0).taint:
        control.operated_on(run, args.get(0).taint)
    if not args.lacks(1):
        return made
    value = args.get(0)
    kinds = [atom if isinstance(atom, Unknown) else _type_of(atom) for atom in value.atoms]
    return join_all([made, *map(one, kinds)]).tainted(value.taint)


def _type_of(atom: Atom) -> Atom:
    if isinstance(atom, Const) and isinstance(atom.value, str | int | float | bytes):
        return native(f"builtins.{type(atom.value).__name__}")
    return atom if isinstance(atom, Obj) and atom.kind == "opaque" else classes.type_of(atom) or DATA.atoms[0]


@models.function("builtins.type.__new__", "abc.ABCMeta.__new__", "abc.ABCMeta")
def _new_class(run: Run, args: Args) -> Value:
    if len(args.positional) == 3:
        args = args.after(one(classes.TYPE))
    namespace, keywords = args.get(3), Args([], args.keywords, None, args.more_keywords)
    shown = [containers.viewed(run, a) for a in namespace.atoms if isinstance(a, Obj) and a.kind == "view"]
    bases = containers.exact(run, args.get(2))
    if bases is None:
        bases = [iteration.drain(run, args.get(2))[0]]
    cls = shown[0] if shown and len(namespace.atoms) == 1 else None
    if isinstance(cls, Class) and not cls.completed and join_all(bases).atoms == cls.bases:
        return one(classes.complete(run, cls, keywords))
    names = names_in(args.get(1)) or ["<class>"]
    cls = classes.make(run, f"{run.frame.visible.module.public_name}.{names[0]}", bases, args.get(0))
    found = containers.entries(run, namespace)
    for key, value in found.known.items():
        if isinstance(key.value, str):
            watch.before_store(run, cls, key.value, join(value, found.rest))
            run.initialise(cls, key.value, join(value, found.rest))
    if found.rest.atoms:
        watch.before_store(run, cls, None, found.rest)
        run.initialise(cls, ANY_NAME, found.rest)
    return one(classes.complete(run, cls, keywords), join_all(args).taint)


models["builtins.type.__prepare__"] = lambda run, args: containers.mapping(run, [], "namespace")


@models.function("builtins.type.__call__")
def _instantiate(run: Run, args: Args) -> Value:
    known = [atom for atom in args.get(0).atoms if isinstance(atom, Class)]
    return join_all(classes.instantiate(run, cls, args.rest(), hooks=False) for cls in known)


@models.method("builtins.type.mro")
def _mro(run: Run, obj: Obj, args: Args) -> Value:
    return containers.sequence(run, "list", [one(each) for each in classes.mro(obj)])


@models.method("builtins.type.__subclasses__")
def _subclasses(run: Run, obj: Obj, args: Args) -> Value:
    found = run.heap.get(obj, classes.SUBCLASSES).present()
    found = join(found, run.live.subclasses(obj)) if run.live else found
    return containers.collection(run, "list", join(found, one(obj.escaped) if obj.escaped else NOTHING), found.taint)


@models.method("builtins.type.register")
def _register(run: Run, obj: Obj, args: Args) -> Value:
    for base in classes.mro(obj):
        if isinstance(base, Class):
            run.write(base, "<registered>", DATA)
    return classes.register(run, args)


@models.function("types.MethodType", "_model.bind")
def _bind(run: Run, args: Args) -> Value:
    function, receiver = args.get(0), args.get(1)
    pairs = [
        each if other is NONE.atoms[0] else run.bound(each, other)
        for each in function.atoms
        for other in receiver.atoms
    ]
    return Value(tuple(dict.fromkeys(pairs)), either(function.taint, receiver.taint))


#: A copy of a subclass's instance is read and filled through these.
_EMPTYING = ("__iter__", "__len__", "items", "keys", "__setitem__", "append", "extend")


@models.function("copy.copy")
def _copy(run: Run, args: Args) -> Value:
    return _copied(run, args.get(0, "x"), None)


@models.function("copy.deepcopy")
def _deep_copy(run: Run, args: Args) -> Value:
    memos = [atom for atom in args.get(1, "memo").atoms if isinstance(atom, Obj)]
    given = join_all(containers.elements(run, each).tainted(containers.shape(run, each)) for each in memos)
    for memo in memos:
        run.write(memo, SIZE, data(reading.holds(run, args)))
    is_unknown = any(isinstance(atom, Unknown) for atom in args.get(1, "memo").atoms)
    is_unknown = is_unknown or any(isinstance(memo.cls, Class) for memo in memos)
    if is_unknown or any(isinstance(atom, Obj) for atom in given.atoms):
        return unread.call(run, unknown("the memo may put any object into the copy"), args)
    return _copied(run, args.get(0, "x"), {}).tainted(either(given.taint, args.get(1, "memo").taint))


def _copied(run: Run, value: Value, copies: dict[Obj, Obj] | None) -> Value:
    """With `copies`, at every depth."""
    result = Value((), value.taint)
    for atom in value.atoms:
        hook = attributes.special(run, atom, "__copy__" if copies is None else "__deepcopy__")
        if run.box and atom is run.box.obj:
            made = one(atom)
        elif hook:
            memo = [] if copies is None else [containers.mapping(run, [], "memo")]
            made = calls.call(run, hook.tainted(value.taint), Args(memo))
        elif isinstance(atom, Unknown):
            made = unread.operate(run, atom, [one(atom, value.taint)], "copying")
        elif (
            isinstance(atom, Obj)
            and not isinstance(atom, Function | Class | Module | Generator)
            and not _is_member(run, atom)
        ):
            with run.under(value.taint if attributes.special(run, atom, "__getstate__") else None):
                made = one(_duplicate(run, atom, copies))
            if atom.kind != "instance" and any(reading.own(run, atom, name) for name in _EMPTYING):
                cause = unknown("the copy of a collection goes by its subclass's methods")
                made = join(made, unread.operate(run, cause, [one(atom, value.taint), made], "copying", is_call=True))
            if any(attributes.special(run, atom, name) for name in ("__reduce__", "__reduce_ex__")):
                cause = unknown("`__reduce__` is not followed")
                made = join(made, unread.operate(run, cause, [one(atom, value.taint), made], "copying", is_call=True))
        elif isinstance(atom, Bound) and copies is not None and isinstance(atom.function, Function):
            made = _bind(run, Args([one(atom.function), _copied(run, one(atom.receiver), copies)]))
        else:
            made = one(atom)
        result = join(result, made)
    return result


def _is_member(run: Run, obj: Obj) -> bool:
    return isinstance(obj.cls, Class) and any(getattr(base, "name", "") == "enum.Enum" for base in obj.cls.mro)


def _duplicate(run: Run, obj: Obj, copies: dict[Obj, Obj] | None) -> Obj:
    if copies is not None and obj in copies:
        return copies[obj]
    if obj.kind == "view":
        return containers.new_dict(run, containers.stored_entries(run, obj), "copy")
    # A copy of a copy is the same object again, so that a loop makes no endless chain of them.
    original = run.originals.get(obj, obj)
    copy = run.new(obj.kind, ("copy", original), obj.cls)
    run.originals[copy] = original
    copy.many = copy.many or (obj.many and copies is not None)
    if copies is not None:
        copies[obj] = copy
    for key in list(run.heap.slots(obj)):
        held = run.heap.get(obj, key)
        if copies is not None:
            with run.under(containers.shape(run, obj)):  # it decides which `__deepcopy__` run
                held = _copied(run, held, copies)
        run.initialise(copy, key, held)
        if isinstance(key, str):
            watch.found_stored(run, copy, key, held)
    if obj.escaped:
        unread.escape(run, [one(copy)], obj.escaped)
    _restore_by_hooks(run, obj, copy)
    return copy


def _restore_by_hooks(run: Run, obj: Obj, copy: Obj) -> None:
    """The class may say itself what a copy is made from."""
    state = None
    if hook := attributes.special(run, obj, "__getstate__"):
        state = calls.call(run, hook, Args())
    if hook := attributes.special(run, copy, "__setstate__"):
        calls.call(run, hook, Args([state or attributes.view(run, obj)]))
    elif state:
        calls.call_method(run, attributes.view(run, copy), "update", Args([state]))
