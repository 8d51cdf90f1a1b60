"""Reading and writing attributes, by Python's own rules for classes and descriptors."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING

from ..library import unchecked
from ..source import stdlib
from . import (
    annotating,
    calls,
    classes,
    containers,
    control,
    functions,
    modules,
    natives,
    opaque,
    operators,
    overrides,
    reading,
    unread,
    untracked,
    watch,
)
from .args import Args
from .heap import ANY_NAME, INNER, REST, SEQUENCES, SIZE, Class, Function, Generator, Module, Obj
from .run import Run
from .values import (
    ABSENT,
    DATA,
    MISSING,
    NONE,
    NOTHING,
    SCALAR,
    SLICE,
    Bound,
    Const,
    Native,
    Scalar,
    Unknown,
    Value,
    constant,
    either,
    guessed,
    is_slice,
    join,
    join_all,
    native,
    one,
    unknown,
)

if TYPE_CHECKING:
    from .values import Atom

_FUNCTION_TEXTS = {"__name__", "__qualname__", "__doc__", "__module__", "__type_params__"}
_INTERNALS = {"__globals__", "__closure__", "__code__", "__defaults__", "__kwdefaults__", "__builtins__"}
_PROGRESS = {f"{kind}_{state}" for kind in ("gi", "cr", "ag") for state in ("running", "suspended")}
_UNFOLLOWED = {"__context__", "__args__", "__metadata__", *_PROGRESS}
_CHANGING = {*dir(list), *dir(dict), *dir(set)}
_FRAMES = {"tb_frame", "gi_frame", "cr_frame", "ag_frame", "gi_yieldfrom", "cr_await", "ag_await"}


def load(run: Run, owner: Value, name: str) -> Value:
    return _or_fail(run, owner, name, find(run, owner, name))


def method(run: Run, owner: Value, name: str) -> Value:
    """Like `load`, for an attribute that is called at once."""
    found = find(run, owner, name, calling=True)
    if run.lenient and found.atoms == ABSENT.atoms:
        change_as_meant(run, owner)
    return _or_fail(run, owner, name, found)


def change_as_meant(run: Run, given: Value) -> None:
    """The function that a failing statement lacks may have changed these objects in any way."""
    for atom in given.atoms:
        if isinstance(atom, Obj):
            for key in (ANY_NAME, REST, SIZE):
                run.write(atom, key, NOTHING)


def _or_fail(run: Run, owner: Value, name: str, found: Value) -> Value:
    if owner.taint or MISSING in found.atoms:
        control.operated_on(run, owner.taint or found.taint, may_raise=True)
    if not found.atoms or MISSING in found.atoms or SCALAR in owner.atoms:
        watch.unresolved_name(run, name, owner, found)
    is_slot = any(isinstance(atom, Class) and "__slots__" in atom.slots for atom in owner.atoms)
    if (is_slot or not run.is_failing) and _is_inexplicable(owner, name, found) and not run.frame.will_run_again:
        # Either the program fails here, or the analysis has missed something. Only the second would be dangerous.
        taint = either(found.taint, guessed(reading.holds(run, [owner])))
        return one(unknown(f"the object does not seem to have `.{name}`"), taint)
    return found.present()


def _is_inexplicable(owner: Value, name: str, found: Value) -> bool:
    if found.atoms == ABSENT.atoms:
        builtin = (*SEQUENCES, "dict")
        return all(isinstance(a, Obj) and (a.cls or a.approximate or a.kind not in builtin) for a in owner.atoms)
    methods = [atom.receiver for atom in found.atoms if isinstance(atom, Bound)]
    only_scalars = bool(methods) and all(isinstance(atom, Scalar | Const) for atom in owner.atoms)
    # A heal may give a value any method. But no text takes elements, so a model may have made one of a container.
    is_container = name in _CHANGING and any(isinstance(atom, Scalar) for atom in owner.atoms)
    return only_scalars and (is_container or not owner.taint) and not natives.is_scalar_method(name)


def is_vague(run: Run, atom: Atom, names: list[str]) -> bool:
    """The analysis does not know all of its attributes, or code decides whether one exists."""
    if not isinstance(atom, Obj):
        return not isinstance(atom, Const)
    if run.frame.standin:
        return atom.kind in ("opaque", "data") or atom.escaped is not None
    order = atom.mro if isinstance(atom, Class) else classes.mro(atom.cls) if atom.cls else ()
    generated = any(isinstance(base, Class) and (base.standin or base.fields is not None) for base in order)
    members = [each for name in names for each in classes.lookup(run, order[0], name).atoms] if order else []
    computed = any(special(run, each, "__get__") or isinstance(each, Unknown) for each in members)
    loose = atom.kind in ("opaque", "data", "function", "module", "generator", "iterator") or atom.escaped is not None
    return generated or computed or loose or atom.approximate or ANY_NAME in atom.slots


def fail_if_absent(run: Run, owner: Value, name: str) -> None:
    """In a `try`, reading an attribute is a way to ask for it, and is decided where `hasattr` would be."""
    frame = run.frame
    if not frame.catchers[-1].handles or frame.standin or run.lenient or run.changes or owner.options().taint:
        return
    if owner.atoms and all(_surely_lacks(run, atom, name) for atom in owner.atoms):
        control.operated_on(run, owner.taint)
        raise control.raise_error(run, DATA)


def _surely_lacks(run: Run, atom: Atom, name: str) -> bool:
    if isinstance(atom, Bound):
        atom = atom.function
    if isinstance(atom, Unknown) or (isinstance(atom, Obj) and (atom.escaped or atom.kind in ("opaque", "super"))):
        return False
    has_more = isinstance(atom, Class) or (isinstance(atom, Obj) and classes.is_exception(atom))
    if (has_more or name.startswith("__") or is_vague(run, atom, [name])) and not _is_own_invention(run, name):
        return False
    if not isinstance(atom, Obj):
        return not (isinstance(atom, Const) and hasattr(atom.value, name))
    if atom.cls is None and not isinstance(atom, Class | Function):
        return atom.kind in (*SEQUENCES, "dict") and natives.container_attribute(run, atom, name) is ABSENT
    if special(run, atom, "__getattr__") or special(run, atom, "__getattribute__"):
        return False
    classes_of = [each for each in (atom, atom.cls) if isinstance(each, Class | Native)]
    found = [own(run, atom, name), *(classes.lookup(run, each, name) for each in classes_of)]
    return all(each.atoms == ABSENT.atoms and not each.taint for each in found)


def _is_own_invention(run: Run, name: str) -> bool:
    """Nothing in the standard library has an attribute like `__mypackage_hook__`, unless the program gives it one."""
    location = run.frame.module.location
    if location is None or location.origin == "stdlib":
        return False
    package = location.name.partition(".")[0]
    return name.startswith((f"_{package}_", f"__{package}_")) and name.strip("_") != package


def find(run: Run, owner: Value, name: str, *, calling: bool = False) -> Value:
    """The attribute, with `MISSING` if it may not exist."""
    run.spend(len(owner.atoms))
    if run.healed_by and not run.frame.standin and (name in _UNFOLLOWED or (name == "obj" and SCALAR in owner.atoms)):
        return unread.unfollowed(run, f"what the interpreter keeps in `.{name}` is not followed")
    if name in ("__annotate__", "__annotate_func__") or (name in annotating.LAZY_ATTRIBUTES and SCALAR in owner.atoms):
        return join(annotating.read(run), ABSENT)
    if len(owner.atoms) == 1 and not owner.taint:
        return _find(run, owner.atoms[0], name, calling)
    result = Value((), owner.taint)
    with run.under(owner.taint):
        for atom in owner.atoms:
            mark = run.heap.now
            value = _find(run, atom, name, calling)
            run.heap.rejoin(mark)
            result = join(result, Value(value.atoms, guessed(value.taint)) if len(owner.atoms) > 1 else value)
    return result


def _find(run: Run, atom: Atom, name: str, calling: bool) -> Value:
    if name in _FRAMES or (name in _INTERNALS and isinstance(atom, Function)):
        return unread.reflection(run, atom, name)
    if isinstance(atom, Module):
        return modules.attribute(run, atom, name)
    if isinstance(atom, Class):
        hook = special(run, atom, "__getattribute__")
        return join(calls.call(run, hook, Args([constant(name)])) if hook else NOTHING, of_class(run, atom, name))
    if isinstance(atom, Function):
        return _of_function(run, atom, name)
    if isinstance(atom, Obj):
        if atom.kind == "opaque":
            return opaque.attribute(run, atom, name)
        if atom.kind == "super":
            return _of_super(run, atom, name)
        if atom.cls is None:
            return natives.container_attribute(run, atom, name)
        hook = special(run, atom, "__getattribute__")
        found = calls.call(run, hook, Args([constant(name)])) if hook else of_instance(run, atom, name)
        return _with_fallback(run, atom, name, join(found, ABSENT) if hook else found)
    if isinstance(atom, Native):
        return natives.attribute(run, atom, name)
    if isinstance(atom, Unknown):
        return unread.attribute(run, atom, name)
    if isinstance(atom, Bound):
        if name in ("__self__", "__func__"):
            return one(atom.receiver if name == "__self__" else atom.function)
        return _find(run, atom.function, name, calling)
    if isinstance(atom, Const) and not hasattr(atom.value, name) and not is_slice(atom):
        return ABSENT
    if atom is SLICE and name in ("start", "stop", "step"):
        return join(DATA, run.heap.get(operators.slice_bounds(run), INNER).present())
    value = one(run.bound(native(f"<scalar>.{name}"), atom)) if calling or natives.takes_callback(name) else DATA
    return join(value, ABSENT) if isinstance(atom, Scalar) and not calling else value


def own(run: Run, obj: Obj, name: str) -> Value:
    """What the object itself holds under the name."""
    value = run.heap.get(obj, name)
    if ANY_NAME in obj.slots:
        loose = run.heap.get(obj, ANY_NAME)
        value = join(value, Value(loose.atoms, guessed(loose.taint)))
    return Value(value.atoms, guessed(value.taint)) if obj.many and value.taint else value


def of_instance(run: Run, obj: Obj, name: str) -> Value:
    """`object.__getattribute__`."""
    assert obj.cls
    if name == "__dict__":
        return join(view(run, obj), _own_namespace(run, obj))
    inherited, mine = classes.lookup(run, obj.cls, name), own(run, obj, name)
    if name == "__class__" and inherited is ABSENT:
        return join(one(obj.cls), mine.present())
    shadowed = MISSING not in mine.atoms and (not obj.many or classes.always_sets(run, obj, name))
    if _is_replaced(obj.cls, name):
        _may_refuse(run, inherited)
        shadowed = shadowed and not _has_native_fields(obj.cls)  # its own value is read through the member
    if shadowed and obj.kind == "tuple":  # a subclass's member hides a field
        shadowed = not classes.lookup(run, obj.cls, name, natives_too=False).present().atoms
    overriding = [atom for atom in inherited.atoms if _is_data_descriptor(run, atom)]
    result = Value((), inherited.taint if overriding or not shadowed else None)
    if not overriding or len(overriding) < len(inherited.atoms):
        result = join(result, mine.present())
    for atom in overriding if shadowed else inherited.atoms:
        # The object's own attribute, if it has one, keeps a getter without a setter from running.
        hiding = mine.taint if MISSING in mine.atoms and atom not in overriding and _has_getter(run, atom) else None
        with run.under(either(inherited.taint, hiding)), control.noting_errors(run) as errors:
            result = join(result, bind(run, atom, obj, obj.cls))
        if errors.risk and run.changes and special(run, obj, "__getattr__"):  # a getter that fails falls back on it
            result = join(result, ABSENT.tainted(errors.risk))
    if mine is ABSENT and INNER in obj.slots and classes.is_exception(obj) and not _is_code(inherited):
        result = join(result, run.heap.get(obj, INNER))  # `filename`, `code` and the like are its arguments
    if SCALAR in inherited.atoms and _is_library_property(obj.cls, name):  # it may use the object's special methods
        result = result.tainted(reading.everything(run, [one(obj)]))
    if mine is ABSENT and MISSING in inherited.atoms and (cause := _given_away(obj.cls)) and not run.frame.standin:
        result = join(result, bind(run, cause, obj, obj.cls))  # unread code may have given the class a property
    if obj.escaped and _open_to_change(obj, name, mine, inherited):
        result = join(result, one(obj.escaped))
    if MISSING in result.atoms and mine is ABSENT:
        return classes.unmodelled_attribute(run, obj, name) or result
    return result


def _own_namespace(run: Run, obj: Obj) -> Value:
    """What a class gives in the place of its objects' `__dict__`, as a proxy does."""
    if not isinstance(obj.cls, Class):
        return NOTHING
    members = classes.lookup(run, obj.cls, "__dict__", natives_too=False).present()
    with run.under(members.taint):
        return join_all(bind(run, each, obj, obj.cls) for each in members.atoms).tainted(members.taint)


def _is_replaced(cls: Atom, name: str | None) -> bool:
    """The member need not be the one that the class was made with."""
    changed = (base.replaced for base in classes.mro(cls) if isinstance(base, Class) and base.replaced)
    return any(name is None or name in each or None in each for each in changed)


def _has_native_fields(cls: Atom) -> bool:
    """Its objects may keep attributes in slots, or in a tuple. The analysis takes those for their own."""
    return not all(
        isinstance(base, Class) and not base.standin and base.fields is None and "__slots__" not in base.slots
        for base in classes.mro(cls)
        if base != native("builtins.object")
    )


def _may_refuse(run: Run, member: Value) -> None:
    """Any but a constant could be a native descriptor, which fails on an object that it is not meant for."""
    if member.taint and not all(isinstance(atom, Const | Function | Class) for atom in member.atoms):
        control.operated_on(run, member.taint)


def _given_away(cls: Atom) -> Unknown | None:
    return next((base.escaped for base in classes.mro(cls) if isinstance(base, Class) and base.escaped), None)


def _is_library_property(cls: Atom, name: str) -> bool:
    bases = (base.name for base in classes.mro(cls) if isinstance(base, Native))
    return any(isinstance(stdlib.lookup(f"{base}.{name}"), property) for base in bases)


def _is_code(value: Value) -> bool:
    return any(isinstance(atom, Native | Obj) for atom in value.atoms)


def _open_to_change(obj: Obj, name: str, mine: Value, inherited: Value) -> bool:
    """Unread code may set any field, but it replaces no method and knows nothing of a stand-in's fields."""
    if mine is ABSENT:
        return not any(isinstance(atom, Obj) and atom.kind in ("function", "instance") for atom in inherited.atoms)
    return not (name.startswith("_") and isinstance(obj.cls, Class) and obj.cls.standin)


def _with_fallback(run: Run, obj: Obj, name: str, found: Value) -> Value:
    hook = special(run, obj, "__getattr__") if MISSING in found.atoms else None
    if hook is None:
        return found
    mark = run.heap.now
    with run.under(found.taint):
        value = calls.call(run, hook, Args([constant(name)]))
    run.heap.rejoin(mark)
    return join(found, value)


def bind(run: Run, atom: Atom, receiver: Atom | None, cls: Atom) -> Value:
    """What a class attribute becomes when it is read through `receiver`, or through the class if that is None."""
    if receiver is not None and (isinstance(atom, Function) or natives.is_method(atom)):
        return one(run.bound(atom, receiver))
    if isinstance(cls, Class) and classes.is_constructor(atom):
        helper = modules.variable(run, modules.library(run, "builtins"), "_made_by_subclass").atoms[0]
        return one(run.bound(run.bound(helper, cls), atom))
    if isinstance(atom, Unknown) and receiver is not None:
        unread.operate(run, atom, [one(receiver)], "a descriptor")
    if isinstance(atom, Obj) and atom.kind == "instance" and (getter := special(run, atom, "__get__")):
        node, run.frame.node = run.frame.node, (run.frame.node, atom)
        value = calls.call(run, getter, Args([NONE if receiver is None else one(receiver), one(cls)]))
        run.frame.node = node
        return value if value.atoms else join(value, ABSENT)
    return one(atom)


def _has_getter(run: Run, atom: Atom) -> bool:
    return isinstance(atom, Obj) and atom.kind == "instance" and special(run, atom, "__get__") is not None


def _is_data_descriptor(run: Run, atom: Atom) -> bool:
    is_instance = isinstance(atom, Obj) and atom.kind == "instance"
    return is_instance and any(special(run, atom, name) for name in ("__set__", "__delete__"))


def special(run: Run, atom: Atom, name: str) -> Value | None:
    """A special method that readable code gives the object's class, bound to it."""
    if not isinstance(atom, Obj) or not isinstance(atom.cls, Class) or atom.kind == "super":
        return None
    found = classes.lookup(run, atom.cls, name, natives_too=False)
    result = Value((), found.taint)
    for each in found.atoms:
        if isinstance(each, Unknown):
            if name not in ("__getattribute__", "__get__", "__set__", "__delete__"):
                result = join(result, one(run.bound(each, atom)))
        elif each is not MISSING and not isinstance(each, Const):
            result = join(result, bind(run, each, atom, atom.cls) if name != "__get__" else one(run.bound(each, atom)))
    return result if result.atoms else None


def of_class(run: Run, cls: Class, name: str, *, falls_back: bool = True) -> Value:
    if name == "__dict__":
        return join(view(run, cls), _own_namespace(run, cls))
    found = classes.lookup(run, cls, name)
    result = Value((), found.taint)
    if not run.frame.standin and _may_be_a_bare_field(cls, name, found):
        result = join(result, classes.bare_field(run))
    _may_refuse(run, found.present()) if _is_replaced(cls, name) else None
    for atom in found.atoms:
        with run.under(found.taint):
            result = join(result, bind(run, atom, None, cls))
    if isinstance(cls.cls, Class) and MISSING not in result.atoms:  # a descriptor of the metaclass comes first
        of_metaclass = classes.lookup(run, cls.cls, name, natives_too=False)
        for atom in (each for each in of_metaclass.atoms if _is_data_descriptor(run, each)):
            with run.under(of_metaclass.taint):
                result = join(result, bind(run, atom, cls, cls.cls).tainted(of_metaclass.taint))
    if MISSING in result.atoms:
        if builtin := classes.type_attribute(run, cls, name):
            return join(result.present(), builtin)
        if isinstance(cls.cls, Class):
            of_metaclass = classes.lookup(run, cls.cls, name).present()
            for atom in of_metaclass.atoms:
                with run.under(of_metaclass.taint):
                    result = join(result, bind(run, atom, cls, cls.cls).tainted(of_metaclass.taint))
            result = _with_fallback(run, cls, name, result) if falls_back else result
        if not result.present().atoms:
            return classes.unmodelled_attribute(run, cls, name) or result
    if cls.escaped and not any(isinstance(atom, Function) for atom in found.atoms):
        result = join(result, one(cls.escaped))
    return result


def _may_be_a_bare_field(cls: Class, name: str, found: Value) -> bool:
    if not classes.may_name_a_field(name) or (MISSING not in found.atoms and SCALAR not in found.atoms):
        return False
    real = (stdlib.lookup(f"{base.name}.{name}") for base in cls.mro if isinstance(base, Native))
    is_field = any(isinstance(base, Class) and name in (base.fields or ()) for base in cls.mro)
    return any(map(inspect.isdatadescriptor, real)) or (is_field and native("builtins.tuple") in cls.mro)


def _of_function(run: Run, function: Function, name: str) -> Value:
    if name == "__dict__":
        return view(run, function)
    value = own(run, function, name)
    if name == "__call__":
        return one(function)
    if name == "__get__":
        return one(run.bound(native("types.MethodType"), function))
    if name == "__annotations__":
        return join(value.present(), annotating.read(run))
    if name in _FUNCTION_TEXTS or name == "__class__":
        return join(value.present(), DATA)
    if function.standin and value is ABSENT and hasattr(stdlib.lookup(function.name), name) and name[:2] != "__":
        return one(unknown(f"`{function.name}.{name}` has no model"))
    return join(value, one(function.escaped)) if function.escaped else value


def _of_super(run: Run, proxy: Obj, name: str) -> Value:
    receivers = run.heap.get(proxy, INNER).present()
    result = Value((), receivers.taint)
    for receiver in receivers.atoms:
        is_class = isinstance(receiver, Class) and proxy.cls in receiver.mro
        cls = receiver if is_class else classes.type_of(receiver)
        if isinstance(receiver, Unknown):
            result = join(result, unread.attribute(run, receiver, name))
        elif isinstance(cls, Class) and proxy.cls in cls.mro:
            found = classes.lookup(run, cls, name, after=proxy.cls)
            result = result.tainted(found.taint)
            for atom in found.atoms:
                plain = name == "__new__" or (is_class and name != "__init_subclass__")
                with run.under(found.taint):
                    result = join(result, bind(run, atom, None if plain else receiver, cls))
            if not found.present().atoms and isinstance(receiver, Obj):
                result = classes.unmodelled_attribute(run, receiver, name) or result
        elif isinstance(proxy.cls, Class):  # the class was rebuilt from its namespace, as `slots=True` does
            for atom in classes.lookup(run, proxy.cls, name, after=proxy.cls).atoms:
                result = join(result, bind(run, atom, None if name == "__new__" else receiver, proxy.cls))
    return result


def view(run: Run, obj: Obj) -> Value:
    """The object's `__dict__`."""
    shown = run.singleton(("view", obj), "view")
    if INNER not in shown.slots:
        shown.born = obj.born
        run.heap.preset(shown, INNER, one(obj))
    return one(shown)


def names(run: Run, obj: Obj) -> list[str]:
    """Every attribute that readable code has given the object or its classes."""
    cls = obj if isinstance(obj, Class) else obj.cls
    holders = [obj, *(cls.mro if isinstance(cls, Class) else ())]
    keys = (key for holder in holders if isinstance(holder, Obj) for key in run.heap.slots(holder))
    return list(dict.fromkeys(key for key in keys if isinstance(key, str)))


def store(run: Run, owner: Value, name: str | None, value: Value, *, hooks: bool = True) -> None:
    """Write an attribute, or delete it if the value is `MISSING`. A name of None is one that is not known."""
    control.operated_on(run, owner.taint)
    deleting = value.atoms == ABSENT.atoms
    if owner.atoms == DATA.atoms:  # an error from native code, or a model that is too simple
        unread.operate(run, unknown("the object is held as a plain value"), [owner, value], "writing an attribute")
    with run.under(owner.taint):
        for atom in owner.atoms:
            mark = run.heap.now
            hook = special(run, atom, "__delattr__" if deleting else "__setattr__") if hooks else None
            if hook:
                watch.before_store(run, atom, name, value)
                calls.call_surely(run, hook, Args([DATA if name is None else constant(name), value][: 2 - deleting]))
            else:
                _store(run, atom, name, value, deleting)
            if len(owner.atoms) > 1:
                run.heap.rejoin(mark)


def _store(run: Run, atom: Atom, name: str | None, value: Value, deleting: bool) -> None:
    if isinstance(atom, Unknown):
        watch.before_store(run, atom, name, value)
        unread.operate(run, atom, [value], "writing an attribute")
    elif isinstance(atom, Native):
        unread.patched_library(run, f"{atom.name}.{name}", value)
    elif isinstance(atom, Generator):
        unread.operate(run, unknown("a generator is renamed"), [value], "writing an attribute")
    elif isinstance(atom, Obj):
        watch.before_store(run, atom, name, value)
        if name in ("__class__", "__dict__", "__bases__") or name in _INTERNALS:
            cause = unknown(f"`{name}` is replaced")
            if name in ("__class__", "__bases__", "__code__") and not run.frame.standin:
                untracked.lose_track(run, cause.reason)
            replaced = unread.operate(run, cause, [one(atom), value], "writing an attribute")
            for parameter in atom.code.parameters.names if isinstance(atom, Function) else ():
                run.write(atom, ("default", parameter), replaced, replace=False)
        elif atom.kind == "opaque":
            opaque.operate(run, atom, Args([value]))
        elif not _call_setters(run, atom, name, value, deleting):
            if isinstance(atom, Module) and atom.modelled:
                modules.patch(run, atom, name, value)
            elif library := untracked.library_of(run, atom) or overrides.replaced_in(run, atom, name, value):
                unread.patched_library(run, f"{library}.{name}", value)
            elif not run.frame.standin and _is_beyond_the_model(run, atom, name):
                unread.patched_library(run, f"{getattr(atom.cls, 'name', '')}.{name}", Value((), value.taint))
            if name in ("__name__", "__qualname__") and _hands_its_name_on(run, atom, value):
                unread.renamed(run, value)
            if value.taint and not run.frame.standin and _is_converted(atom, name):
                control.operated_on(run, value.taint)
            if isinstance(atom, Class) and atom.completed:
                atom.replaced |= {name}
                if name in ("__get__", "__set__", "__delete__") and not run.frame.standin:
                    untracked.lose_track(run, f"a class is given `{name}` after it was made")
            if deleting and name is not None:
                control.operated_on(run, own(run, atom, name).taint)
            if run.healed_by and name is not None and (deleting or MISSING in own(run, atom, name).atoms):
                containers.reorder(run, atom)
            run.write(atom, ANY_NAME if name is None else name, value, replace=name is not None)


def _is_converted(obj: Obj, name: str | None) -> bool:
    """The library looks at the value of this attribute, and may refuse it."""
    bases = (each for each in classes.mro(obj.cls) if getattr(each, "standin", True)) if obj.cls else ()
    real = [each for base in bases if isinstance(each := stdlib.lookup(getattr(base, "name", "")), type)]
    if name is None or name.startswith("__"):
        return True
    if any(map(unchecked.examines_attributes, real)):
        return True
    return any(inspect.isdatadescriptor(inspect.getattr_static(each, name, None)) for each in real)


def _hands_its_name_on(run: Run, obj: Obj, name: Value) -> bool:
    """A function does so to its generators and coroutines. `functools.wraps` renames one that it has just made."""
    if isinstance(obj, Function) and (name.taint or not run.frame.standin):
        return obj.code.is_async or functions.read_body(run, obj.code).yields
    return isinstance(obj, Class | Module)


def _is_beyond_the_model(run: Run, obj: Obj, name: str | None) -> bool:
    """The real class may have a setting of that name, which its stand-in's methods would not read."""
    if not (isinstance(obj.cls, Class) and obj.cls.standin) or name in run.heap.slots(obj):
        return False
    members = (key for base in obj.cls.mro if isinstance(base, Class) for key in base.slots if isinstance(key, str))
    known = {key for key in members if not key.startswith("_") or key == "__getattr__"}
    return bool(known) and known.isdisjoint((name, "__getattr__"))


def _call_setters(run: Run, obj: Obj, name: str | None, value: Value, deleting: bool) -> bool:
    """Run the descriptors that take the write, and say whether nothing else can."""
    if not isinstance(obj.cls, Class):
        return False
    found = NOTHING
    for each in names(run, obj.cls) if name is None else [name]:
        found = join(found, classes.lookup(run, obj.cls, each, natives_too=False))
    setters = [atom for atom in found.atoms if _is_data_descriptor(run, atom)]
    if found.taint and _is_replaced(obj.cls, name):
        _may_refuse(run, found.present())
        if _has_native_fields(obj.cls):  # the write may fail, or go to another place
            control.operated_on(run, found.taint)
            run.write(obj, ANY_NAME, value.tainted(found.taint), replace=False)
    for atom in found.atoms:
        if isinstance(atom, Unknown):
            unread.operate(run, atom, [one(obj), value], "a descriptor")
    is_certain, mark = name is not None and 0 < len(setters) == len(found.atoms), run.heap.now
    if setters:
        args = Args([one(obj)] if deleting else [one(obj), value])
        calls.call_method(run, Value(tuple(setters), found.taint), "__delete__" if deleting else "__set__", args)
    if not is_certain:  # what a setter overwrites stays if the write goes elsewhere
        run.heap.rejoin(mark)
    return is_certain
