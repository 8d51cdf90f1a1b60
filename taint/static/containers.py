"""How lists, tuples, sets and dicts are held in the heap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from . import attributes, calls, control, iteration, reading, unread
from .args import Args
from .entries import Entries
from .heap import ANY_NAME, INNER, KEYS, MAPPINGS, REST, SIZE, Class, Key, Kind, Obj
from .run import Run
from .values import (
    ABSENT,
    DATA,
    MISSING,
    NOTHING,
    Const,
    Scalar,
    Taint,
    Unknown,
    Value,
    const,
    constant,
    data,
    either,
    guessed,
    is_unbounded,
    item_key,
    join,
    join_all,
    one,
)

if TYPE_CHECKING:
    from .values import Atom

MAX_POSITIONS = 32
_MAX_PAIRS = 48
_DATA_DEPTH = 4


def sequence(run: Run, kind: Kind, values: Sequence[Value], tag: object = None) -> Value:
    """A list or tuple whose positions are kept apart."""
    if len(values) > MAX_POSITIONS:
        return collection(run, kind, join_all(values), None, tag)
    obj = run.new(kind, (tag, len(values)))
    fill_positions(run, obj, values)
    return one(obj)


def fill_positions(run: Run, obj: Obj, values: Sequence[Value]) -> None:
    for index, value in enumerate(values):
        run.initialise(obj, const(index), value)
    run.initialise(obj, SIZE, constant(len(values)))


def collection(run: Run, kind: Kind, element: Value, shape: Taint | None, tag: object = None) -> Value:
    obj = run.new(kind, tag)
    if kind == "set":  # equal elements fall together
        hashed = reading.equated(run, [element])
        shape = either(shape, hashed)
        control.operated_on(run, hashed)
    run.initialise(obj, REST, element)
    run.initialise(obj, SIZE, data(shape))
    return one(obj)


def mapping(
    run: Run, pairs: Sequence[tuple[Value | None, Value]], tag: object = None, shape: Taint | None = None
) -> Value:
    """A dict. A pair with no key is another mapping to take over."""
    found = Entries(shape=shape)
    for key, value in pairs:
        keys = key.constants() if key else None
        if key is None:
            found.update(entries(run, value))
            control.operated_on(run, value.taint)
        elif keys and len(keys) == 1:
            found.known[item_key(keys[0])] = value
        else:
            taint = reading.equated(run, [key])
            control.operated_on(run, taint)
            found.update(Entries({}, value.tainted(taint), key, taint))
    made = new_dict(run, found, tag)
    if len(pairs) > 1 and any(isinstance(atom, Obj) for atom in found.keys.atoms):
        reading.among_keys(run, made, found.all_keys())
    return one(made)


def new_dict(run: Run, found: Entries, tag: object = None, cls: Atom | None = None) -> Obj:
    obj = run.new("dict", tag, cls)
    for key in list(obj.slots):
        if isinstance(key, Const) and key not in found.known:
            run.heap.put(obj, key, ABSENT)
    for key, value in found.known.items():
        run.initialise(obj, key, join(value, ABSENT) if obj.many and key not in obj.slots else value)
    if found.rest.atoms or found.rest.taint:
        run.initialise(obj, REST, found.rest)
        run.initialise(obj, KEYS, found.keys)
    run.initialise(obj, SIZE, data(found.shape))
    return obj


def parsed(run: Run, taint: Taint | None, tag: object = None) -> Value:
    """Lists, dicts and scalars of unknown shape. Its first few levels are kept apart."""
    levels = [run.new("data", (tag, level)) for level in range(_DATA_DEPTH)]
    for level, below in zip(levels, [*levels[1:], levels[-1]], strict=True):
        level.many = True
        run.initialise(level, REST, Value((*DATA.atoms, below), taint))
        run.initialise(level, KEYS, data(taint))
        run.initialise(level, SIZE, data(taint))
    return Value((*DATA.atoms, levels[0]), taint)


def positions(run: Run, atom: Atom) -> list[Value] | None:
    """The elements one by one, if the length is known."""
    if not isinstance(atom, Obj) or atom.kind not in ("list", "tuple") or (atom.escaped and atom.kind == "list"):
        return None
    size = run.heap.get(atom, SIZE)
    if len(size.atoms) != 1 or not isinstance(size.atoms[0], Const) or attributes.special(run, atom, "__iter__"):
        return None
    known = [run.heap.get(atom, const(index)).present() for index in range(size.atoms[0].value)]
    return [
        Value(value.atoms, either(size.taint, guessed(value.taint) if atom.many else value.taint)) for value in known
    ]


def exact(run: Run, value: Value) -> list[Value] | None:
    """The elements one by one, if no heal could give the value another length."""
    if is_unbounded(value.taint):
        return None
    rows = [positions(run, atom) for atom in value.atoms]
    known = [row for row in rows if row is not None]
    if not known or len(known) < len(rows) or len(set(map(len, known))) > 1:
        return None
    return [join_all(column).tainted(value.taint) for column in zip(*known, strict=True)]


def elements(run: Run, obj: Obj) -> Value:
    """Every item that the container may hold; for a dict, its values."""
    if obj.kind == "view":
        return stored_entries(run, obj).values()
    heap = run.heap
    keys = [key for key in heap.slots(obj) if key is REST or isinstance(key, Const)]
    found = join_all(heap.get(obj, key) for key in keys).present()
    return join(found, one(obj.escaped)) if obj.escaped and obj.kind != "tuple" else found


def window(run: Run, source: Obj, part: str) -> Obj:
    """`keys()`, `values()` or `items()`: a list that is brought up to date with its dict whenever it is read."""
    made = run.new("list", (part, source))

    def refresh() -> None:
        found = stored_entries(run, source)
        if part == "items":
            run.initialise(pair, const(0), found.all_keys())
            run.initialise(pair, const(1), found.values())
        run.initialise(
            made, REST, one(pair) if part == "items" else found.all_keys() if part == "keys" else found.values()
        )
        run.initialise(made, SIZE, data(found.shape))

    pair = run.new("tuple", (part, source))
    run.initialise(pair, SIZE, constant(2))
    made.refresh, made.approximate, made.pairs_of = refresh, True, source if part == "items" else None
    return made


def known_pairs(run: Run, source: Value) -> tuple[list[list[Value]], Value]:
    """Each key with its value, for the `items()` of small dicts whose keys are all known, and the other sources."""
    pairs: dict[Const, Value] = {}
    others = []
    for atom in source.atoms:
        found = stored_entries(run, atom.pairs_of) if isinstance(atom, Obj) and atom.pairs_of else None
        if not found or found.rest.atoms or found.rest.taint or not all(type(key.value) is str for key in found.known):
            others.append(atom)
        else:
            pairs |= {key: join(pairs.get(key, NOTHING), value.present()) for key, value in found.known.items()}
    if len(pairs) > _MAX_PAIRS:
        return [], source
    return [[one(key), value] for key, value in pairs.items() if value.atoms or value.taint], Value(tuple(others))


def shape(run: Run, obj: Obj) -> Taint | None:
    """Whether a heal chose how many items there are, or their order."""
    return stored_entries(run, obj).shape if obj.kind == "view" else run.heap.get(obj, SIZE).taint


def add(run: Run, obj: Obj, element: Value, extent: Taint | None = None) -> None:
    if obj.kind == "set":
        hashed = reading.equated(run, [element])
        extent = either(extent, hashed)
        reading.among_keys(run, obj, element.tainted(extent))
        control.operated_on(run, hashed)
    convert(run, obj, element)
    run.write(obj, REST, element)
    run.write(obj, SIZE, data(extent))


def convert(run: Run, obj: Obj, element: Value) -> None:
    """A `bytearray` is held as a list, but does not take every element."""
    if isinstance(obj.cls, Class) and any(getattr(each, "name", "") == "builtins.bytearray" for each in obj.cls.mro):
        control.operated_on(run, reading.holds(run, [element]))


def reorder(run: Run, obj: Obj) -> None:
    """It gains or loses an attribute. Only its `__dict__` shows their order, so that is kept apart from it."""
    if obj.born < run.frame.control.since or not run.frame.control.branch:
        run.write(run.singleton(("order", obj)), SIZE, NOTHING)


def stored_entries(run: Run, obj: Obj) -> Entries:
    heap = run.heap
    if obj.kind == "view":
        owner = viewed(run, obj)
        known = {const(key): heap.get(owner, key) for key in list(heap.slots(owner)) if isinstance(key, str)}
        rest = heap.get(owner, ANY_NAME).present()
        optional = [value for value in known.values() if MISSING in value.atoms or owner.many]
        order = heap.get(run.singleton(("order", owner)), SIZE)
        found = Entries(known, rest, DATA if rest.atoms else NOTHING, join_all([rest, order, *optional]).taint)
    else:
        owner = obj
        known = {key: heap.get(obj, key) for key in list(heap.slots(obj)) if isinstance(key, Const)}
        found = Entries(known, heap.get(obj, REST).present(), heap.get(obj, KEYS).present(), heap.get(obj, SIZE).taint)
    if owner.escaped:
        found.either(Entries({}, one(owner.escaped), one(owner.escaped)))
    return found


def viewed(run: Run, view: Obj) -> Obj:
    owner = run.heap.get(view, INNER).atoms[0]
    assert isinstance(owner, Obj)
    return owner


def entries(run: Run, value: Value) -> Entries:
    """What `dict(value)` would hold: it takes a mapping, or pairs."""
    found = None
    for atom in value.atoms:
        each = _entries(run, atom, value.taint)
        if found is None:
            found = each
        else:
            found.either(each)
    return (found or Entries()).tainted(value.taint)


def _is_read_by_keys(run: Run, mapping: Obj) -> bool:
    """Native code copies a dictionary's storage, unless it iterates in a way of its own, as an `OrderedDict` does."""
    is_ordered = any(getattr(base, "name", "") == "collections.OrderedDict" for base in getattr(mapping.cls, "mro", ()))
    names = ("__iter__", "keys", "__getitem__") if is_ordered else ("__iter__",)
    return any(attributes.special(run, mapping, name) for name in names)


def _entries(run: Run, atom: Atom, taint: Taint | None) -> Entries:
    if isinstance(atom, Unknown):
        anything = unread.operate(run, atom, [one(atom, taint)], "reading a mapping")
        return Entries({}, anything, anything)
    if isinstance(atom, Const) and not run.lenient:
        return Entries()
    if isinstance(atom, Scalar | Const):
        return Entries({}, DATA, DATA)
    if isinstance(atom, Obj) and atom.kind in MAPPINGS and not _is_read_by_keys(run, atom):
        return stored_entries(run, atom)
    if attributes.special(run, atom, "keys") or (isinstance(atom, Obj) and atom.kind == "dict"):
        keys, extent = iteration.drain(run, calls.call_method(run, one(atom, taint), "keys", Args()))
        values = calls.call_method(run, one(atom, taint), "__getitem__", Args([keys]))
        return Entries({}, values.tainted(extent), keys, either(extent, keys.taint))
    pairs, extent = iteration.drain(run, one(atom, taint))
    columns = exact(run, pairs)
    if columns is None or len(columns) != 2:
        columns = [iteration.drain(run, pairs)[0]] * 2
    extent = either(extent, reading.equated(run, columns[:1]))
    if (names := columns[0].constants()) and not extent:
        return Entries({item_key(name): join(columns[1], ABSENT) for name in names})
    return Entries({}, columns[1].tainted(extent), columns[0], extent)


def slot_of(run: Run, obj: Obj, key: Const) -> tuple[Obj, Key]:
    return (viewed(run, obj), key.value) if obj.kind == "view" else (obj, key)
