"""Reading, writing and deleting items, and asking whether one is there."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import attributes, calls, classes, containers, control, iteration, opaque, operators, reading, unread, watch
from .args import Args
from .heap import ANY_NAME, KEYS, MAPPINGS, REST, SEQUENCES, SIZE, Class, Function, Obj
from .run import Run
from .values import (
    ABSENT,
    DATA,
    FALSE,
    MISSING,
    NOTHING,
    TRUE,
    VAGUE,
    Const,
    Native,
    Scalar,
    Taint,
    Unknown,
    Value,
    bounded,
    constant,
    data,
    either,
    guessed,
    is_slice,
    item_key,
    join,
    join_all,
    names_in,
    one,
    unknown,
)

if TYPE_CHECKING:
    from .values import Atom


def load(run: Run, owner: Value, key: Value) -> Value:
    result = Value((), owner.taint)
    with run.under(owner.taint):
        for atom in owner.atoms:
            mark = run.heap.now
            value = _load(run, atom, key)
            if len(owner.atoms) > 1:
                run.heap.rejoin(mark)
                value = Value(value.atoms, guessed(value.taint))
            result = join(result, value)
    # The `KeyError` holds the key.
    absent = either(result.taint, reading.holds(run, [key])) if MISSING in result.atoms else None
    control.operated_on(run, either(either(owner.taint, key.taint), absent))
    return result.present()


def _load(run: Run, atom: Atom, key: Value) -> Value:
    if hook := attributes.special(run, atom, "__getitem__"):
        return calls.call(run, hook, Args([key]))
    if isinstance(atom, Class):
        hook = classes.lookup(run, atom, "__class_getitem__", natives_too=False).present()
        bound = (
            one(run.bound(each, atom)) if isinstance(each, Function) else attributes.bind(run, each, None, atom)
            for each in hook.atoms  # the interpreter makes a plain function a class method
        )
        return join(one(atom), calls.call(run, join_all(bound).tainted(hook.taint), Args([key])))
    if isinstance(atom, Unknown):
        return one(atom) if atom.name and not run.logging else unread.operate(run, atom, [key], "reading an item")
    if isinstance(atom, Obj):
        return (
            opaque.operate(run, atom, Args([key]), changes=False) if atom.kind == "opaque" else stored(run, atom, key)
        )
    if isinstance(atom, Native):
        return one(atom, reading.holds(run, [key]))  # `list[int]`
    if isinstance(atom, Const) and atom.value is None:
        return ABSENT
    if isinstance(atom, Const) and isinstance(atom.value, str) and (part := _part_of_text(atom.value, key)):
        return part
    return Value((*DATA.atoms, MISSING), reading.everything(run, [key]))


def _part_of_text(text: str, key: Value) -> Value | None:
    match key.constants():
        case [int(index)] if -len(text) <= index < len(text):
            return constant(text[index])
        case [tuple(bounds)]:
            return constant(text[slice(*bounds)])
    return None


def stored(run: Run, obj: Obj, key: Value) -> Value:
    """The item as the builtin container has it, with `MISSING` if it may not be there."""
    if obj.kind in ("list", "tuple"):
        return _at_index(run, obj, key)
    if obj.kind == "function":
        return one(obj)  # `enumerate[int]`, where a stand-in function takes the place of a class
    if obj.kind not in MAPPINGS:
        return data(reading.holds(run, [one(obj), key])) if obj.kind == "instance" else NOTHING
    if obj.kind == "data" and any(map(is_slice, key.atoms)):
        return one(obj, key.taint)
    value = look_up(run, obj, key)
    if MISSING in value.atoms and (hook := attributes.special(run, obj, "__missing__")):
        mark = run.heap.now
        with run.under(presence(run, obj, key, value)):
            made = calls.call(run, hook, Args([key]))
        run.heap.rejoin(mark)
        return join(value.present(), made)
    if run.lenient and not value.present().atoms:  # the key that was meant may be any of them
        return join(value, join(Value((*DATA.atoms, VAGUE)), containers.elements(run, obj)))
    return value


def look_up(run: Run, obj: Obj, key: Value) -> Value:
    keys = key.options().constants()
    if obj.kind == "dict":
        reading.among_keys(run, obj, key)
    if keys is None:
        found = containers.stored_entries(run, obj)
        by_identity = all(isinstance(atom, Obj) and atom.kind in ("class", "function", "tuple") for atom in key.atoms)
        value = found.rest if by_identity else found.values()
        maybe = guessed(either(value.taint, found.shape))
        chosen = reading.equated(run, [key])
        control.operated_on(run, chosen)  # it may have no hash
        if chosen and not by_identity:
            chosen = bounded(chosen)
        return Value(join(value, ABSENT).atoms, either(chosen, maybe))
    holder = containers.viewed(run, obj) if obj.kind == "view" else obj
    if obj.kind == "view" and isinstance(holder, Class) and "__dict__" in keys:
        return classes.bare_field(run)
    rest = run.heap.get(holder, ANY_NAME if obj.kind == "view" else REST).present()
    value = Value(rest.atoms, rest.taint if obj.kind == "data" else guessed(rest.taint))
    if obj.kind == "data" and any(isinstance(each, int) for each in keys):  # it may be a list
        value = value.tainted(containers.shape(run, obj))
    for each in keys:
        item = run.heap.get(*containers.slot_of(run, obj, item_key(each)))
        value = join(value, Value(item.atoms, guessed(item.taint)) if obj.many or len(keys) > 1 else item)
    return (join(value, Value((holder.escaped, MISSING))) if holder.escaped else value).tainted(key.taint)


def presence(run: Run, obj: Obj, key: Value, found: Value) -> Taint | None:
    """Whether a heal chose if the key is there."""
    if key.constants() is None:
        return either(reading.equated(run, [key]), containers.shape(run, obj))
    return found.taint if MISSING in found.atoms and containers.shape(run, obj) else None


def _at_index(run: Run, obj: Obj, key: Value) -> Value:
    known, result = containers.positions(run, obj), NOTHING
    for atom in key.atoms or DATA.atoms:
        index = atom.value if isinstance(atom, Const) and known is not None and not key.taint else None
        if known is not None and isinstance(index, tuple):
            result = join(result, containers.sequence(run, obj.kind, known[slice(*index)], obj))
        elif known is not None and isinstance(index, int) and -len(known) <= index < len(known):
            result = join(result, known[index])
        else:
            element = containers.elements(run, obj)
            chosen = either(reading.everything(run, [one(atom, key.taint)]), containers.shape(run, obj))
            if is_slice(atom):
                result = join(result, containers.collection(run, obj.kind, element, chosen, "slice"))
            else:
                result = join(result, Value((*element.atoms, MISSING), either(chosen, guessed(element.taint))))
    return result


def store(run: Run, owner: Value, key: Value, value: Value) -> None:
    if owner.atoms == DATA.atoms:  # no scalar takes items, so a model has been too simple
        unread.operate(run, unknown("the object does not seem to take items"), [owner, key, value], "writing an item")
    control.operated_on(run, either(owner.taint, key.taint))
    with run.under(owner.taint):
        for atom in owner.atoms:
            mark = run.heap.now
            if hook := attributes.special(run, atom, "__setitem__"):
                calls.call(run, hook, Args([key, value]))
            elif isinstance(atom, Unknown):
                unread.operate(run, atom, [key, value], "writing an item")
            elif isinstance(atom, Obj):
                put(run, atom, key, value)
            if len(owner.atoms) > 1:
                run.heap.rejoin(mark)


def put(run: Run, obj: Obj, key: Value, value: Value, *, replace: bool = True) -> None:
    """Write into the builtin container itself. With a `MISSING` value, remove."""
    keys, removing = key.constants(), value.atoms == ABSENT.atoms
    if obj.kind == "dict":
        reading.among_keys(run, obj, key)
    if obj.kind == "opaque":
        if (declared := opaque.declared_methods(run, obj, "__delitem__" if removing else "__setitem__")).atoms:
            calls.call(run, declared, Args([key, value.present()]))
        opaque.operate(run, obj, Args([key, value.present()]))
    elif obj.kind == "tuple":  # it fails, but the failed statement was to change it
        run.write(obj, SIZE, NOTHING)
    elif obj.kind == "instance" and not removing:
        run.write(obj, ANY_NAME, value.tainted(key.taint))
    elif obj.kind == "list" or (obj.kind == "data" and any(map(is_slice, key.atoms))):
        _put_at_index(run, obj, key, value)
    elif obj.kind == "view":
        owner = containers.viewed(run, obj)
        for name in keys or [None]:
            watch.before_store(run, owner, name, value.tainted(key.taint))
            run.write(owner, name or ANY_NAME, value.tainted(key.taint), replace=replace and len(keys or "") == 1)
    elif obj.kind in MAPPINGS and keys is not None:
        for each in map(item_key, keys):
            if removing or MISSING in run.heap.get(obj, each).atoms:
                run.write(obj, SIZE, DATA)
            run.write(obj, each, value, replace=replace and len(keys) == 1 and obj.kind == "dict")
        if obj.kind == "data" and any(isinstance(each, int) for each in keys):  # -1 may be any position
            run.write(obj, REST, value)
    elif obj.kind == "dict" and key.options().constants():
        with run.under(key.taint):
            put(run, obj, key.options(), value.tainted(key.taint), replace=False)
            run.write(obj, SIZE, data(key.taint))
    elif obj.kind in MAPPINGS:
        taint = reading.equated(run, [key])
        control.operated_on(run, taint)
        if removing:
            remove_any(run, obj, taint)
        else:
            run.write(obj, KEYS, key)
            run.write(obj, REST, value.tainted(taint))
            run.write(obj, SIZE, data(taint))


def remove_any(run: Run, obj: Obj, taint: Taint | None) -> None:
    if obj.kind == "view":
        run.write(containers.viewed(run, obj), ANY_NAME, Value((MISSING,), taint))
        return
    for key in list(run.heap.slots(obj)):
        if isinstance(key, Const):
            run.heap.put(obj, key, ABSENT)
    run.write(obj, REST, Value((), taint))
    run.write(obj, SIZE, data(taint))


def _put_at_index(run: Run, obj: Obj, key: Value, value: Value) -> None:
    known, keys = containers.positions(run, obj), key.constants()
    index = keys[0] if keys and len(keys) == 1 else None
    taint = reading.everything(run, [key])
    control.operated_on(run, containers.shape(run, obj))
    containers.convert(run, obj, value)
    if value.atoms == ABSENT.atoms:
        run.write(obj, SIZE, data(taint))
    elif known is not None and isinstance(index, int) and -len(known) <= index < len(known):
        run.write(obj, item_key(index % len(known)), value, replace=True)
    elif any(map(is_slice, key.atoms)):
        element, extent = iteration.drain(run, value)
        control.operated_on(run, extent)
        containers.add(run, obj, join(element, value) if len(key.atoms) > 1 else element, either(taint, extent))
    else:
        run.write(obj, REST, value.tainted(taint))
        run.heap.put(obj, SIZE, DATA)


def delete(run: Run, owner: Value, key: Value) -> None:
    control.operated_on(run, either(owner.taint, key.taint))
    with run.under(owner.taint):
        for atom in owner.atoms:
            mark = run.heap.now
            if hook := attributes.special(run, atom, "__delitem__"):
                calls.call(run, hook, Args([key]))
            elif isinstance(atom, Unknown):
                unread.operate(run, atom, [key], "deleting an item")
            elif isinstance(atom, Obj):
                if atom.kind in MAPPINGS:
                    control.operated_on(run, presence(run, atom, key, look_up(run, atom, key)))
                put(run, atom, key, ABSENT, replace=False)
            run.heap.rejoin(mark)


def contains(run: Run, owner: Value, key: Value) -> Value:
    result = Value((), either(owner.taint, key.taint))
    with run.under(owner.taint):
        for atom in owner.atoms:
            hook = attributes.special(run, atom, "__contains__")
            result = join(result, calls.call(run, hook, Args([key])) if hook else has(run, atom, key))
    return result if result.atoms else data(result.taint)


def _is_plain_container(atom: Atom) -> bool:
    """It equals no constant."""
    return isinstance(atom, Obj) and atom.kind in ("list", "dict") and not atom.cls and not atom.approximate


def has(run: Run, atom: Atom, key: Value) -> Value:
    if isinstance(atom, Obj) and atom.kind in ("dict", "view"):
        found = look_up(run, atom, key)
        if key.constants() is not None and not found.taint:
            if MISSING not in found.atoms:
                return TRUE
            if found.atoms == ABSENT.atoms and not run.lenient:
                return FALSE
        return data(presence(run, atom, key, found))
    if isinstance(atom, Const) and isinstance(atom.value, str) and (parts := names_in(key)):
        return operators.boolean([part in atom.value for part in parts])
    if isinstance(atom, Const) and isinstance(atom.value, int | float | None) and not run.lenient:
        return NOTHING
    if isinstance(atom, Const | Scalar):
        return data(reading.equated(run, [key]))
    element, extent = iteration.drain(run, one(atom))
    simple = Value(tuple(each for each in element.atoms if not _is_plain_container(each)), element.taint)
    wanted, held = key.constants(), simple.constants() or []
    is_known = wanted and element.atoms and not (element.taint or extent) and len(held) == len(simple.atoms)
    if wanted and is_known and isinstance(atom, Obj) and atom.kind in SEQUENCES:
        if not any(each in held for each in wanted):
            return FALSE
        known = containers.positions(run, atom) or []
        if all(any(each.constants() == [value] for each in known) for value in wanted):
            return TRUE
    taint = either(extent, reading.equated(run, [key, element]))
    if taint and isinstance(atom, Obj) and atom.kind not in SEQUENCES:  # an iterator is used up as far as the match
        iteration.drain(run, one(atom, taint))
    return data(taint)
