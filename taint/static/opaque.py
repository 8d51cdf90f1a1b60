"""Objects and functions of native code: all that goes in may come out, and may change what it can reach."""

from __future__ import annotations

from ..library import catalog
from . import attributes, calls, containers, control, reading, unread, untracked
from .args import Args
from .heap import ANY_NAME, INNER, REST, SEQUENCES, SIZE, Class, Function, Obj
from .run import Run
from .sealed import box
from .values import (
    DATA,
    NOTHING,
    Bound,
    Native,
    Taint,
    Unknown,
    Value,
    data,
    either,
    guessed,
    join,
    join_all,
    native,
    one,
    unbounded,
)

#: The class of the object that stands for a sealed package.
SEALED = native("<sealed>()")


def attribute(run: Run, obj: Obj, name: str) -> Value:
    assert isinstance(obj.cls, Native)
    if run.box and obj is run.box.obj:
        return box.attribute(run, run.box, name)
    method = native(catalog.canonical(f"{obj.cls.name}.{name}"))
    if (
        catalog.model(method.name, exact=True)
        or run.targets.names_of(method, run.marks)
        or name in ("__enter__", "__exit__")
    ):
        return one(run.bound(method, obj))
    return join(contents(run, obj), declared_methods(run, obj, name))


def declared_methods(run: Run, obj: Obj, name: str) -> Value:
    """Native code with no model may give an object of any class in its package, such as a database's cursor."""
    if not unread.is_unmodelled(obj) or name not in run.targets.last_names:
        return NOTHING
    package = getattr(obj.cls, "name", "").partition(".")[0].lstrip("_")
    return Value(tuple(run.bound(native(each), obj) for each in run.targets.methods_in(package, name)))


def contents(run: Run, obj: Obj) -> Value:
    """Any part of the object. The object stands for its own parts."""
    return join(Value((obj, *DATA.atoms)), run.heap.get(obj, INNER).present())


def operate(run: Run, obj: Obj, args: Args, *, changes: bool = True) -> Value:
    """Any operation on the object."""
    assert isinstance(obj.cls, Native)
    if run.box and obj is run.box.obj:
        return box.use(run, run.box, list(args))
    if unread.is_unmodelled(obj):
        return _through_native_code(run, obj, obj.cls.name, args)
    held = run.heap.get(obj, INNER).present()
    taint = reading.everything(run, [*args, held])
    taint = either(taint, call_back(run, [*args, held], contents(run, obj).tainted(taint)))
    if changes:
        run.write(obj, INNER, Value(tuple(atom for atom in kept(args).atoms if atom is not obj), taint))
    control.operated_on(run, taint)
    return contents(run, obj).tainted(taint)


def kept(args: Args) -> Value:
    """The arguments that a native object may hold on to, and that the program can still change or be called by."""
    return join(
        join_all(Value(tuple(filter(_is_data, value.atoms))) for value in args), Value(callables([*args]).atoms)
    )


def kept_with_elements(run: Run, args: Args) -> Value:
    """A new object may also take its fields from a sequence."""
    sequences = (each for value in args for each in value.atoms if isinstance(each, Obj) and each.kind in SEQUENCES)
    return kept(Args([*args, *(containers.elements(run, each) for each in sequences)]))


def callables(values: list[Value]) -> Value:
    def is_code(atom: object) -> bool:
        callable_instance = isinstance(atom, Obj) and (
            atom.cls is SEALED or (isinstance(atom.cls, Class) and atom.kind == "instance")
        )
        return isinstance(atom, Function | Bound | Class | Unknown | Native) or callable_instance

    return join_all(
        Value(tuple(filter(is_code, value.atoms)), value.taint) for value in values if any(map(is_code, value.atoms))
    )


def call_back(run: Run, values: list[Value], argument: Value) -> Taint | None:
    """Run every callable among the values any number of times, and read what it returns."""
    callbacks = callables(values)
    if not callbacks.atoms:
        return None
    given = Args(more=argument, more_keywords=argument)
    results = control.repeat(run, lambda: calls.call(run, callbacks.tainted(argument.taint), given))
    return reading.everything(run, [results])


def call_unmodelled(run: Run, name: str, args: Args) -> Value:
    untracked.unfollowed_call(run, name, list(args))
    return _through_native_code(run, run.new("opaque", None, native(f"{name}()")), name, args)


def _through_native_code(run: Run, obj: Obj, name: str, args: Args) -> Value:
    """The promise's rule for code that cannot be read and has no model."""
    package, name = name.partition(".")[0], name.removesuffix("()")
    if run.healing and package not in run.targets.policy.trust:
        message = f"the heal runs `{name}`, native code that has no model; add {package!r} to `trust` if it is harmless"
        run.report("untrusted-native-call", message, run.healing, sure=False)
    hidden = run.singleton(("native", package))
    inputs = [*args, run.heap.get(obj, INNER).present()]
    taint = either(reading.everything(run, inputs), reading.holds(run, inputs))
    taint = guessed(either(either(taint, run.heap.get(hidden, INNER).taint), run.frame.control.branch))
    taint = unbounded(taint)  # what it stores is not followed
    if taint:
        run.assumptions[f"Native code of `{package}` passes healed state only to what it returns or is handed."] = None
    reachable = join_all(
        Value(tuple(atom for atom in value.atoms if _is_data(atom))) for value in reading.contents(run, inputs)
    )
    run.write(hidden, INNER, Value((), taint))
    run.write(obj, INNER, join(reachable, callables(list(args))).tainted(taint))
    lists = (each for each in reachable.atoms if isinstance(each, Obj) and each.kind in (*SEQUENCES, "dict", "data"))
    given = join_all([*args, *(containers.elements(run, each) for each in lists)])
    handed = (each for each in given.atoms if isinstance(each, Obj | Bound | Unknown) and not _is_data(each))
    result = Value((obj, *DATA.atoms, *handed), taint)
    for atom in reachable.atoms:
        assert isinstance(atom, Obj)
        _may_change(run, atom, result, direct=any(atom in value.atoms for value in args))
    taint = either(taint, call_back(run, inputs, join(result, reachable)))
    control.operated_on(run, taint)
    return join(result, reachable).tainted(taint)


def _is_data(atom: object) -> bool:
    return isinstance(atom, Obj) and atom.kind in (*SEQUENCES, "dict", "data", "instance", "opaque")


def _may_change(run: Run, obj: Obj, value: Value, direct: bool) -> None:
    if obj.kind == "opaque":
        run.write(obj, INNER, Value((), value.taint))
    elif obj.kind not in ("instance", "tuple"):
        run.write(obj, REST, value)
        run.write(obj, SIZE, data(value.taint))
    elif obj.kind == "instance":
        run.write(obj, ANY_NAME, Value((), value.taint))
        if direct and value.taint:  # it may call any method
            own = isinstance(obj.cls, Class) and not obj.cls.standin
            for name in attributes.names(run, obj):
                if (own and not name.startswith("__")) or name in ("write", "__getattr__", "__getattribute__"):
                    call_back(run, [attributes.special(run, obj, name) or NOTHING], value)
