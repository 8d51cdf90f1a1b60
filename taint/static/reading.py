"""What native code sees when it is handed a value, and which of the program's special methods it runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal

from . import attributes, calls, classes, containers, iteration, unread
from .args import Args
from .frames import Catcher
from .heap import KEYS, REST, SEQUENCES, Class, Function, Generator, Module, Obj
from .run import Run
from .sealed import box
from .values import DATA, Bound, Native, Taint, Unknown, Value, either, guessed, join_all, one

if TYPE_CHECKING:
    from .values import Atom

Mode = Literal["str", "text", "equal", "compare", "number", "all"]
_TEXT = ("__format__", "__str__", "__repr__")
_COMPARE = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__hash__")
_CONVERT = (
    "__fspath__", "__int__", "__float__", "__index__", "__complex__", "__bytes__", "__bool__", "__len__", "__abs__",
    "__round__", "__trunc__", "__floor__", "__ceil__", "__getstate__", "__reduce__", "__conform__", "__buffer__",
)  # fmt: skip
_WITH_AN_ARGUMENT = ("__format__", "__getitem__", "__buffer__")
#: A function or a generator stands for an object of theirs, whose text has its arguments.
_SHOWING_THEIR_STATE = ("operator.", "itertools.count", "itertools.repeat")
_NAMES = ("__name__", "__qualname__", "__module__")
#: Its classes have no fields, and go by their subclass's methods.
_ABSTRACT = "collections.abc.mixins"
_HOOKS = {
    "str": _TEXT, "text": _TEXT, "equal": ("__eq__", "__hash__"), "compare": _COMPARE,
    "number": ("__int__", "__float__", "__index__", "__complex__", "__trunc__", "__buffer__"),
    "all": (*_TEXT, *_COMPARE, *_CONVERT),
}  # fmt: skip


def asked_along_with(name: str) -> frozenset[str]:
    """Wherever native code would run one of these special methods, this module runs the named one too."""
    return frozenset(next((group for group in (_TEXT, _COMPARE) if name in group), ()))


def holds(run: Run, values: Iterable[Value]) -> Taint | None:
    """Healed state at any depth. Runs nothing."""
    taint = None
    for value in contents(run, values):
        if value.taint:
            taint = either(taint, value.taint)
            if value.taint.sure:
                break
    return taint


def in_errors(run: Run, catcher: Catcher) -> Taint | None:
    """Healed state that causes an error which it has collected, or that one holds."""
    return either(holds(run, [catcher.raised]), catcher.risk)


def contents(run: Run, values: Iterable[Value]) -> Iterator[Value]:
    """The values, and every value that can be reached from them."""
    pending, seen = list(values), set()
    for value in pending:
        yield value
        for atom in value.atoms:
            if isinstance(atom, Bound):
                pending.append(Value((atom.receiver, atom.function)))
            elif isinstance(atom, Obj) and atom not in seen:
                seen.add(atom)
                pending += _parts(run, atom)


def make_lasting(run: Run, value: Value) -> None:
    """These objects can be reached from now on without a healed reference, whatever branch made them."""
    for held in contents(run, [value]):
        for atom in held.atoms:
            if isinstance(atom, Obj):
                atom.born = 0


def _parts(run: Run, obj: Obj) -> list[Value]:
    if (isinstance(obj, Module) and obj.modelled) or (isinstance(obj, Class) and obj.standin and "<" not in obj.name):
        return []
    if obj.fill and not run.heap.holds_healed:  # a live object that nothing has touched
        return []
    parts = _fields(run, obj)
    if isinstance(obj, Function):
        used = obj.code.mentions()[0] if obj.closure else ()
        for names, cells in obj.closure:
            parts += [run.heap.get(cells, name) for name in sorted(names) if name in used or name[0] == "$"]
    elif isinstance(obj, Generator):
        parts.append(one(obj.function))
    elif isinstance(obj, Class):
        parts.append(Value(obj.bases))
    elif isinstance(obj.cls, Class):
        parts.append(one(obj.cls))
    return parts


def _fields(run: Run, obj: Obj, leaving: frozenset[str] = frozenset()) -> list[Value]:
    fields = [
        run.heap.get(obj, key)
        for key in list(run.heap.slots(obj))
        if key is not classes.SUBCLASSES and key not in leaving
    ]
    run.spend(1)
    if obj.many and obj.kind != "data":
        return [Value(value.atoms, guessed(value.taint)) if value.taint else value for value in fields]
    return fields


def text(run: Run, values: Iterable[Value], *, plain: bool = False) -> Taint | None:
    """Made into text. With `plain`, by `str`, which does not show what only `repr` would."""
    return _read(run, values, "str" if plain else "text")


def compared(run: Run, values: Iterable[Value]) -> Taint | None:
    return _read(run, values, "compare")


def equated(run: Run, values: Iterable[Value]) -> Taint | None:
    """Hashed, or tested for equality, as keys and members are."""
    return _read(run, values, "equal")


def as_number(run: Run, values: Iterable[Value]) -> Taint | None:
    return _read(run, values, "number")


def everything(run: Run, values: Iterable[Value]) -> Taint | None:
    """Read in any way, and used up if it is an iterator."""
    return _read(run, values, "all")


def _read(run: Run, values: Iterable[Value], mode: Mode) -> Taint | None:
    given = list(values)
    pending = [(value, None if mode == "str" else value.taint) for value in given]
    taint, seen, unaffected, unknowns = None, set[tuple[Obj, bool]](), list[Obj](), dict[Unknown, None]()
    for index, (value, via) in enumerate(pending):
        taint, via = either(taint, value.taint), either(via, value.taint)
        run.heap.work += len(value.atoms)
        for atom in value.atoms:
            if isinstance(atom, Unknown):
                unread.operate(run, atom, [Value((), via)], "reading a value")
                unknowns[atom] = None
            elif isinstance(atom, Bound) and mode in ("all", "text", "str"):
                pending.append((one(atom.receiver), via))
            elif isinstance(atom, Obj) and (atom, bool(via)) not in seen:
                seen.add((atom, bool(via)))
                inner: Mode = "text" if mode == "str" and index >= len(given) else mode
                parts = _shown(run, atom, inner, via, given)
                counted = either(via, containers.shape(run, atom)) if atom.kind in (*SEQUENCES, "dict") else via
                pending += [(part, counted) for part in parts]
                unaffected += [atom] * (not via and atom.kind != "function")
    # One difference ends a comparison, so anything in it may decide whether another object is asked.
    for atom in unknowns if taint and mode in ("equal", "compare") else ():
        unread.operate(run, atom, [Value((), taint)], "comparing a value")
    for obj in unaffected if taint and mode not in ("str", "text") else ():
        _call_hooks(run, _hooks(run, obj, mode), taint, given)
    return taint


def _call_hooks(run: Run, hooks: dict[str, Value], via: Taint | None, given: list[Value]) -> list[Value]:
    results = []
    for name, hook in hooks.items():
        others = [DATA] if name in _WITH_AN_ARGUMENT else [_with_elements(run, given)] if name in _COMPARE[:-1] else []
        mark = run.heap.now
        results.append(calls.call(run, hook.tainted(via), Args(others)))
        run.heap.rejoin(mark)
    return results


def among_keys(run: Run, table: Obj, key: Value) -> None:
    """A dict or a set compares the key with those that it holds."""
    held = run.heap.get(table, KEYS if table.kind == "dict" else REST)
    objects = tuple(
        atom for atom in held.atoms if isinstance(atom, Unknown) or (isinstance(atom, Obj) and _may_compare(run, atom))
    )
    shape = containers.shape(run, table)
    if objects or (shape and any(isinstance(atom, Obj) for atom in key.atoms)):
        equated(run, [key, Value(objects, shape)])


def _may_compare(run: Run, key: Obj) -> bool:
    """Comparing it may run code of the program's."""
    return key.kind in SEQUENCES or (
        isinstance(key.cls, Class) and (classes.shows_fields(key) or bool(own(run, key, "__eq__")))
    )


def _shown(run: Run, obj: Obj, mode: Mode, via: Taint | None, given: list[Value]) -> list[Value]:
    if isinstance(obj, Function | Module) or (isinstance(obj, Class) and not isinstance(obj.cls, Class)):
        is_swallowed = mode == "all" and isinstance(obj, Function) and run.frame.standin  # the real code may keep it
        is_swallowed = is_swallowed or (mode in ("str", "text", "all") and _shows_its_state(obj))
        names = [run.heap.get(obj, name).present() for name in _NAMES if mode in ("str", "text", "all")]
        names += [run.heap.get(obj, "__doc__").present()] if mode == "all" else []
        return [*names, Value((), holds(run, [one(obj)]))] if is_swallowed else names
    if obj.kind in ("generator", "iterator"):
        is_shown = isinstance(obj, Generator) and mode in ("str", "text") and _shows_its_state(obj.function)
        return [_drained(run, obj, via)] if mode == "all" else [Value((), holds(run, [one(obj)]))] * is_shown
    if run.box and obj is run.box.obj:  # its `__eq__` gets the other operands
        return [box.use(run, run.box, given if mode in ("equal", "compare") else [])]
    if obj.kind == "view":
        return _fields(run, containers.viewed(run, obj))
    hooks = _hooks(run, obj, mode)
    parts = _call_hooks(run, hooks, via, given)
    if isinstance(obj, Class):
        return parts
    is_shown_as_a_list = obj.kind == "set" and any(own(run, obj, name) for name in ("__iter__", "__len__"))
    if is_shown_as_a_list or (mode == "all" and (own(run, obj, "__iter__") or _is_used_up_by_reading(run, obj))):
        parts.append(_drained(run, obj, via))
    parts += _looked_up(run, obj, via) if mode == "all" else []
    parts += _through_the_class(run, obj, via)
    if obj.escaped and obj.kind != "tuple":
        parts.append(one(obj.escaped))
    if mode in ("all", "number") or not isinstance(obj.cls, Class | Native):
        return parts + _fields(run, obj)
    if classes.is_exception(obj) or classes.is_scalar(obj):  # the builtin base has ways of its own to show it
        return parts + _fields(run, obj)
    comparing = mode in ("equal", "compare")
    covered = "__eq__" if comparing else "__str__" if mode == "str" and "__str__" in hooks else "__repr__"
    shows_fields = obj.kind != "instance" or classes.shows_fields(obj)
    leaving = obj.cls.uncompared if comparing and isinstance(obj.cls, Class) else frozenset()
    return parts + _fields(run, obj, leaving) if shows_fields and (covered not in hooks or comparing) else parts


def _through_the_class(run: Run, obj: Obj, via: Taint | None) -> list[Value]:
    """The generated methods of a dataclass read its fields as attributes, so its members have a say."""
    if obj.kind != "instance" or not isinstance(obj.cls, Class):
        return []
    fields = classes.fields_of(obj.cls)
    members = ((name, classes.lookup(run, obj.cls, name, natives_too=False)) for name in fields)
    names = [name for name, member in members if member.taint or any(isinstance(each, Obj) for each in member.atoms)]
    return [attributes.find(run, one(obj, via), name).present() for name in names]


def _shows_its_state(function: Obj) -> bool:
    return isinstance(function, Function) and function.standin and function.name.startswith(_SHOWING_THEIR_STATE)


def _looked_up(run: Run, obj: Obj, via: Taint | None) -> list[Value]:
    """What it gives as a mapping or a sequence."""
    is_mapping = obj.kind == "dict" or attributes.special(run, obj, "keys") is not None
    names = ["keys", "items"] * is_mapping + ["__length_hint__", "__getitem__"]
    return _call_hooks(run, {name: hook for name in names if (hook := own(run, obj, name))}, via, [])


def _with_elements(run: Run, given: list[Value]) -> Value:
    """Containers are compared element by element."""
    pending, seen = [*given], set()
    for value in pending:
        for atom in value.atoms:
            if isinstance(atom, Obj) and atom.kind in (*SEQUENCES, "dict") and atom not in seen:
                seen.add(atom)
                pending.append(containers.elements(run, atom).tainted(value.taint))
    return join_all(pending)


def _is_used_up_by_reading(run: Run, obj: Obj) -> bool:
    """An iterator of the program's, or a stream."""
    hook = attributes.special(run, obj, "__next__")
    return hook is not None and not all(map(_is_builtin, hook.atoms))


def _hooks(run: Run, obj: Obj, mode: Mode) -> dict[str, Value]:
    if not isinstance(obj.cls, Class):
        return {}
    hooks = {name: hook for name in _HOOKS[mode] if (hook := own(run, obj, name))}
    if mode == "str" and "__str__" in hooks:
        hooks.pop("__repr__", None)
    return hooks


def own(run: Run, obj: Obj, name: str) -> Value | None:
    """A special method that is not a stand-in's: those show no more than the object's fields."""
    hook = attributes.special(run, obj, name)
    return hook if hook and not all(_is_the_librarys(atom, obj) for atom in hook.atoms) else None


def _is_the_librarys(hook: Atom, obj: Obj) -> bool:
    """A class may also have a function of the library's, or a method of another object, under a special name."""
    return isinstance(hook, Bound) and hook.receiver is obj and (is_standin(hook) or _is_builtin(hook))


def _is_builtin(atom: Atom) -> bool:
    return isinstance(atom.function if isinstance(atom, Bound) else atom, Native)


def is_standin(atom: Atom) -> bool:
    """A method of a stand-in's class. One that a decorator has made runs the function that it was given."""
    function = atom.function if isinstance(atom, Bound) else None
    if not isinstance(function, Function) or not function.standin:
        return False
    return function.module.name != _ABSTRACT and not _is_nested(function.code.qualname)


def _is_nested(qualname: str) -> bool:
    return qualname.rpartition(".")[0].endswith("<locals>")


def _drained(run: Run, obj: Obj, via: Taint | None) -> Value:
    element, extent = iteration.drain(run, one(obj, via))
    return element.tainted(extent)
