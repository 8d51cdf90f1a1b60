"""Lists, tuples, sets, iterators and generators."""

from __future__ import annotations

from .. import (
    calls,
    classes,
    containers,
    control,
    generators,
    handlers,
    items,
    iteration,
    lifetimes,
    operators,
    reading,
)
from ..args import Args
from ..heap import INNER, REST, SIZE, Generator, Kind, Obj
from ..run import Run
from ..values import (
    ABSENT,
    DATA,
    MISSING,
    NONE,
    NOTHING,
    Taint,
    Value,
    data,
    either,
    guessed,
    join,
    join_all,
    native,
    one,
)
from . import standard
from .registry import Model, Models, of

models = Models()
LIST, TUPLE, SET = "builtins.list", "builtins.tuple", "builtins.set"


def _drained(run: Run, values: Args) -> tuple[Value, Taint | None]:
    element, extent = NOTHING, values.shape
    for value in values:
        each, taint = iteration.drain(run, value)
        element, extent = join(element, each), either(extent, taint)
    control.operated_on(run, extent)
    return element, extent


def _constructor(kind: Kind) -> Model:
    def construct(run: Run, args: Args) -> Value:
        known = containers.exact(run, args.get(0)) if args.has(0) else []
        if known is not None and kind != "set" and not args.more:
            return containers.sequence(run, kind, known)
        made = containers.collection(run, kind, *_drained(run, args))
        lifetimes.exhausted(run, args.get(0))
        return made

    return construct


models.update({LIST: _constructor("list"), TUPLE: _constructor("tuple"), SET: _constructor("set")})
models["builtins.frozenset"] = _constructor("set")


@models.method(f"{LIST}.append", f"{SET}.add")
def _append(run: Run, obj: Obj, args: Args) -> Value:
    if not run.recalling or obj.born or obj.cls:  # a live list shows what was added to it
        containers.add(run, obj, args.get(0))
    return NONE


@models.method(f"{LIST}.insert")
def _insert(run: Run, obj: Obj, args: Args) -> Value:
    position = reading.everything(run, [args.get(0)])
    control.operated_on(run, position)
    containers.add(run, obj, args.get(1), position)
    return NONE


@models.method(*of(LIST, "extend __init__"), *of(SET, "update symmetric_difference_update __init__"))
def _extend(run: Run, obj: Obj, args: Args) -> Value:
    iteration.fill(run, args, lambda: containers.add(run, obj, *_drained(run, args)))
    return NONE


@models.method(f"{LIST}.pop", f"{SET}.pop")
def _pop(run: Run, obj: Obj, args: Args) -> Value:
    element = containers.elements(run, obj)
    chosen = either(containers.shape(run, obj), reading.everything(run, [args.get(0)]))
    if obj.kind != "data" or not isinstance(next(iter(args.get(0).constants() or [0])), str):
        run.write(obj, SIZE, data(args.get(0).taint))
    control.operated_on(run, chosen)
    return Value(element.atoms, either(chosen, guessed(element.taint)))


@models.method(f"{LIST}.remove", *of(SET, "remove discard"))
def _remove(run: Run, obj: Obj, args: Args) -> Value:
    taint = reading.equated(run, [args.get(0), containers.elements(run, obj)])
    run.write(obj, SIZE, data(taint))
    control.operated_on(run, either(taint, containers.shape(run, obj)))
    return NONE


@models.method(*of(SET, "difference_update intersection_update"))
def _filter(run: Run, obj: Obj, args: Args) -> Value:
    element, extent = _drained(run, args)
    containers.add(run, obj, element, extent)
    return NONE


@models.method(*of(LIST, "clear reverse"), f"{SET}.clear")
def _rearrange(run: Run, obj: Obj, args: Args) -> Value:
    run.write(obj, SIZE, DATA)
    return NONE


@models.method(f"{LIST}.sort")
def _sort(run: Run, obj: Obj, args: Args) -> Value:
    element, key = containers.elements(run, obj), args.get(None, "key", NONE)
    with run.under(containers.shape(run, obj)):
        keys = control.repeat(run, lambda: calls.call(run, key, Args([element])))
    if NONE.atoms[0] in key.atoms or DATA.atoms[0] in key.atoms:
        keys = join(keys, element)
    with run.under(containers.shape(run, obj)):
        order = either(reading.compared(run, [keys]), args.get(None, "reverse").taint)
    run.write(obj, SIZE, data(order))
    control.operated_on(run, order)
    return NONE


@models.method(f"{LIST}.copy", f"{SET}.copy")
def _copy(run: Run, obj: Obj, args: Args) -> Value:
    kind = "list" if obj.kind == "data" else obj.kind
    return models[f"builtins.{kind}"](run, Args([one(obj)]))


@models.function(*of(TUPLE, "__eq__ __ne__ __lt__ __le__ __gt__ __ge__ __hash__"))
def _compare_elements(run: Run, args: Args) -> Value:
    """These go past the methods of a subclass, to what the tuples hold."""
    parts = []
    for value in args:
        for atom in value.atoms:
            if isinstance(atom, Obj) and atom.kind == "tuple":
                parts.append(containers.elements(run, atom).tainted(either(value.taint, containers.shape(run, atom))))
            else:
                parts.append(one(atom, value.taint))
    taint = either(join_all(args).taint, reading.compared(run, parts))
    control.operated_on(run, taint)
    return data(taint)


@models.method(*of(LIST, "index count"), *of(TUPLE, "index count"))
def _search(run: Run, obj: Obj, args: Args) -> Value:
    taint = reading.equated(run, [one(obj), *args])
    control.operated_on(run, taint)
    return data(taint)


@models.method(*of(SET, "issubset issuperset isdisjoint"))
def _relate(run: Run, obj: Obj, args: Args) -> Value:
    """The object may be the view of a dictionary, which is held as a list."""
    element, extent = _drained(run, args)
    found = _search(run, obj, args.after(element)).tainted(extent)
    _stop_early(run, args, found.taint)
    return found


def _stop_early(run: Run, sources: Args, deciding: Taint | None) -> None:
    """It reads no further than the first element that settles the answer."""
    for value in sources if deciding else ():
        iteration.drain(run, Value(tuple(filter(iteration.is_lazy, value.atoms)), deciding))


@models.method(*of(SET, "intersection"))
def _intersect(run: Run, obj: Obj, args: Args) -> Value:
    found = _combine(run, obj, args)
    _stop_early(run, args, reading.holds(run, [found]))
    return found


@models.method(*of(SET, "union difference symmetric_difference"))
def _combine(run: Run, obj: Obj, args: Args) -> Value:
    return containers.collection(run, "set", *_drained(run, args.after(one(obj))))


def _of_containers(name: str) -> list[str]:
    return [f"{cls}.{name}" for cls in (LIST, TUPLE, SET, "builtins.dict")]


@models.method(*_of_containers("__getitem__"))
def _get_item(run: Run, obj: Obj, args: Args) -> Value:
    found = items.stored(run, obj, args.get(0))
    control.operated_on(run, found.taint if MISSING in found.atoms else None)
    return found.present()


models.method(*_of_containers("__contains__"))(lambda run, obj, args: items.has(run, obj, args.get(0)))
models.method(*_of_containers("__len__"))(lambda run, obj, args: data(containers.shape(run, obj)))


@models.method(f"{LIST}.__setitem__", "builtins.dict.__setitem__")
def _set_item(run: Run, obj: Obj, args: Args) -> Value:
    items.put(run, obj, args.get(0), args.get(1))
    return NONE


@models.method(f"{LIST}.__delitem__", "builtins.dict.__delitem__")
def _delete_item(run: Run, obj: Obj, args: Args) -> Value:
    items.put(run, obj, args.get(0), ABSENT, replace=False)
    return NONE


@models.method(*_of_containers("__iter__"), *_of_containers("__reversed__"))
def _own_iterator(run: Run, obj: Obj, args: Args) -> Value:
    return _iterator(run, one(obj))


def _operator(name: str) -> Model:
    def model(run: Run, args: Args) -> Value:
        return join_all(
            operators.on_container(run, name.removeprefix("i"), atom, args.get(1), name.startswith("i"))
            for atom in args.get(0).atoms
            if isinstance(atom, Obj)
        ).tainted(args.get(0).taint)

    return model


for _name in ("add", "iadd", "mul", "imul", "or", "ior", "and", "iand", "sub", "isub", "xor", "ixor"):
    models.update({f"{cls}.__{_name}__": _operator(_name) for cls in (LIST, TUPLE, SET, "builtins.dict")})


def _iterator(run: Run, source: Value) -> Value:
    made = run.new("iterator")
    run.initialise(made, INNER, Value(tuple(atom for atom in source.atoms if atom is not made), source.taint))
    return one(made)


@models.function("builtins.iter", "builtins.aiter")
def _iter(run: Run, args: Args) -> Value:
    until = calls.call(run, standard.standin(run, "_call_until"), args) if args.has(1) else NOTHING
    if not args.lacks(1):
        return until
    source = iteration.start(run, args.get(0))
    control.operated_on(run, source.taint)
    own = tuple(
        atom for atom in source.atoms if isinstance(atom, Obj) and atom.kind in ("generator", "iterator", "instance")
    )
    others = Value(tuple(atom for atom in source.atoms if atom not in own))
    return join_all([until, Value(own, source.taint), _iterator(run, others) if others.atoms else NOTHING])


@models.function("builtins.next", "<iterator>.__next__")
def _next(run: Run, args: Args) -> Value:
    element, extent = iteration.advance_once(run, args.get(0))
    control.operated_on(run, extent, may_raise=args.lacks(1))
    if args.lacks(1):
        _stop_iteration(run, args.get(0), extent)
    return join(element, args.get(1)).tainted(extent)


def _stop_iteration(run: Run, source: Value, extent: Taint | None) -> None:
    """The error that ends a generator carries what the generator returns."""
    if (run.changes and run.healing) or (extent and not run.frame.standin):
        run.stops, run.volatile = run.stops + 1, run.volatile + 1
    outcome = generators.outcome(run, source)
    if outcome.atoms != NONE.atoms or outcome.taint:
        error = classes.allocate(run, native("builtins.StopIteration"), Args([outcome]))
        control.throw(run, one(error, extent), None)


@models.function("<iterator>.__iter__", "<iterator>.__aiter__", "<iterator>.__await__")
def _itself(run: Run, args: Args) -> Value:
    return args.get(0)


@models.method("<iterator>.send")
def _send(run: Run, obj: Obj, args: Args) -> Value:
    return _resumed(run, obj, args.get(0), NOTHING)


@models.method("<iterator>.throw", "<iterator>.close")
def _throw(run: Run, obj: Obj, args: Args) -> Value:
    error = handlers.instantiated(run, args.get(0), args.rest())
    return _resumed(run, obj, NONE, join_all([error, *args, DATA]))


def _resumed(run: Run, obj: Obj, sent: Value, thrown: Value) -> Value:
    if not isinstance(obj, Generator):
        return NOTHING
    generators.resume(run, obj, sent, thrown)
    if obj.function.code.is_async:  # driven by hand, it may wait at any `await`
        lifetimes.suspend(run, obj)
    extent = either(run.heap.get(obj, SIZE).taint, run.heap.get(obj, generators.POSITION).taint)
    if extent and not thrown.atoms:  # it decides where the generator has stopped
        with run.under(extent):
            generators.resume(run, obj, sent)
    control.operated_on(run, extent)
    _stop_iteration(run, one(obj), extent)
    return join(
        run.heap.get(obj, REST).present(), run.heap.get(obj, generators.RESULT).present() if thrown.atoms else NOTHING
    ).tainted(extent)


def _asynchronous(name: str) -> Model:
    return lambda run, args: calls.call(run, standard.standin(run, "_step_later"), args.after(one(native(name))))


models["builtins.anext"] = models["<iterator>.__anext__"] = _asynchronous("builtins.next")
models["<iterator>.asend"] = _asynchronous("<iterator>.send")
models["<iterator>.athrow"] = models["<iterator>.aclose"] = _asynchronous("<iterator>.throw")
