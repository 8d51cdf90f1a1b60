"""Dataclasses, named tuples and enumerations: classes whose methods are generated from their fields."""

from __future__ import annotations

import re

from ...ir import nodes as ir
from .. import annotating, arguments, attributes, calls, classes, containers, iteration, reading, unread, watch
from ..args import Args
from ..heap import RESHAPED, Class, Function, Module, Obj
from ..run import Run
from ..values import (
    ABSENT,
    NONE,
    NOTHING,
    Const,
    Native,
    Unknown,
    Value,
    constant,
    join,
    join_all,
    native,
    one,
    unknown,
)
from .registry import Models

models = Models()
INIT = native("_model.init_record")
_OPTIONS = ("init", "kw_only", "compare", "_options")
_PSEUDO = re.compile(r"""['"]?(?:\w+\.)?(ClassVar|InitVar|KW_ONLY)\b""")
_FIRST_NAME = re.compile(r"""['"]?([\w.]+)""")


def _pseudo(annotation: str) -> str:
    found = _PSEUDO.match(annotation)
    return found[1] if found else ""


def _pseudo_by_alias(run: Run, annotation: str) -> str:
    """`dataclass` looks the first name up in the class's module, also in an annotation that is a text."""
    found = _FIRST_NAME.match(annotation)
    value = one(run.frame.visible.module)
    for name in found[1].split(".") if found else ():
        holders = (atom for atom in value.atoms if isinstance(atom, Module) and not atom.modelled)
        value = join_all(run.heap.get(each, name) for each in holders).tainted(value.taint)
    annotating.evaluated(run, value)
    names = {atom.name.rpartition(".")[2] for atom in value.atoms if isinstance(atom, Native | Class | Unknown)}
    return _pseudo(names.pop()) if len(names) == 1 else ""


def _reshape(run: Run, cls: Class) -> None:
    cls.watched = True
    run.write(cls, RESHAPED, NONE)


@models.function("_model.reshaped")
def _reshaped(run: Run, args: Args) -> Value:
    """Gives the class, which has gained special methods that no model shows."""
    for cls in _classes(args.get(0)):
        _reshape(run, cls)
    return args.get(0)


def _classes(value: Value) -> list[Class]:
    return [atom for atom in value.atoms if isinstance(atom, Class)]


def _is_field(atom: object) -> bool:
    return isinstance(atom, Obj) and isinstance(atom.cls, Class) and atom.cls.name == "dataclasses.Field"


@models.function("_model.as_dataclass")
def _make_dataclass(run: Run, args: Args) -> Value:
    """Arguments: the class, whether to write `__init__`, whether its fields are keyword-only, and other options."""
    options = [*args.rest()]
    for cls in _classes(args.get(0)):
        _reshape(run, cls)
        inherited = [base for base in reversed(cls.mro[1:]) if isinstance(base, Class) and base.fields is not None]
        fields = dict.fromkeys(name for base in inherited for name in base.fields or ())
        keyword_only = args.get(2).constants() == [True]
        declared = [
            name for name, slot in cls.slots.items() if isinstance(name, str) and any(map(_is_field, slot.value.atoms))
        ]
        for name, annotation in (
            {**dict.fromkeys(declared, ""), **dict(cls.annotations)}.items() if not cls.annotations else cls.annotations
        ):
            pseudo = _pseudo(annotation) or _pseudo_by_alias(run, annotation)
            keyword_only = keyword_only or pseudo == "KW_ONLY"
            if pseudo in ("", "InitVar"):
                fields[name] = None
                _declare(run, cls, name, keyword_only, pseudo == "InitVar")
        cls.fields = tuple(fields)
        described = (each for name in fields for each in run.heap.get(cls, ("field", name)).atoms if _is_field(each))
        options += [run.heap.get(each, name) for each in described if isinstance(each, Obj) for name in _OPTIONS]
        matched = [constant(name) for name in fields if _role(run, cls, name)[0] != "keyword"]
        if "__match_args__" not in cls.slots:
            run.initialise(cls, "__match_args__", containers.sequence(run, "tuple", matched, cls))
        if "__init__" not in cls.slots and args.get(1).constants() != [False]:
            run.initialise(cls, "__init__", one(run.bound(INIT, cls)))
    return args.get(0).tainted(reading.holds(run, options))


def _declare(run: Run, cls: Class, name: str, keyword_only: bool, passed_on: bool) -> None:
    given = classes.lookup(run, cls, name, natives_too=False)
    default, factory, converter, settable = (
        Value(tuple(a for a in given.atoms if not _is_field(a)), given.taint),
        NOTHING,
        NOTHING,
        True,
    )
    for field in given.atoms:
        if isinstance(field, Obj) and _is_field(field):
            default = join(default, run.heap.get(field, "default"))
            factory = join(factory, run.heap.get(field, "default_factory").present())
            converter = join(converter, run.heap.get(field, "_converter").present())
            settable = run.heap.get(field, "init").constants() != [False]
            keyword_only = keyword_only or run.heap.get(field, "kw_only").constants() == [True]
            run.initialise(cls, ("field", name), one(field))
            if run.heap.get(field, "compare").constants() == [False]:
                cls.uncompared |= {name}
            run.heap.put(cls, name, default if default.atoms else ABSENT, replace=True)
    for part, value in (("default", default.present()), ("factory", factory), ("converter", converter)):
        run.initialise(cls, (part, name), value)
    role = "unset" if not settable else "keyword" if keyword_only else "positional"
    run.initialise(cls, ("role", name), constant((role, passed_on)))


def _part(run: Run, cls: Class, part: str, name: str) -> Value:
    holder = next((base for base in cls.mro if isinstance(base, Class) and ("role", name) in base.slots), cls)
    return run.heap.get(holder, (part, name)).present()


def _role(run: Run, cls: Class, name: str) -> tuple[str, bool]:
    """How `__init__` takes the field, and whether it only passes it on to `__post_init__`."""
    role: tuple[str, bool] = (_part(run, cls, "role", name).constants() or [("positional", False)])[0]
    return role


def _bound(run: Run, cls: Class, args: Args) -> tuple[dict[str, Value], list[Value]]:
    """Each field's value, and the values that only go on to `__post_init__`."""
    fields = classes.fields_of(cls)
    roles = {name: _role(run, cls, name) for name in fields}
    node = run.frame.node

    def default(name: str) -> Value:
        run.frame.node = (node, name)
        return join(_part(run, cls, "default", name), calls.call(run, _part(run, cls, "factory", name), Args()))

    parameters = ir.Parameters(
        tuple(name for name in fields if roles[name][0] == "positional"),
        keyword_only=tuple(name for name in fields if roles[name][0] == "keyword"),
    )
    # attrs takes a private field's argument without the underscore.
    keywords = {
        f"_{name}" if f"_{name}" in fields and name not in fields else name: v for name, v in args.keywords.items()
    }
    values = arguments.bind(
        run, parameters, Args(args.positional, keywords, args.more, args.more_keywords, args.shape), default
    )
    values.update({name: value for name in fields if roles[name][0] == "unset" and (value := default(name)).atoms})
    for name in values:
        if (converter := _part(run, cls, "converter", name)).atoms:
            run.frame.node = (node, name, "converter")
            values[name] = calls.call(run, converter, Args([values[name]]))
    run.frame.node = node
    passed = [values.pop(name) for name in fields if roles[name][1] and name in values]
    return values, passed


@models.function(INIT.name)
def _init_record(run: Run, args: Args) -> Value:
    """The `__init__` that was generated for the first argument, called on the second."""
    for cls in _classes(args.get(0)):
        _init_fields(run, cls, args.get(1), args.rest().rest())
    return NONE


def _init_fields(run: Run, cls: Class, record: Value, args: Args) -> None:
    values, passed = _bound(run, cls, args)
    for name, value in values.items():
        attributes.store(run, record, name, value)
    for atom in record.atoms:
        for name in ("__post_init__", "__attrs_post_init__"):
            if hook := attributes.special(run, atom, name):
                calls.call_surely(run, hook, Args(passed))


def _of_unread(run: Run, args: Args) -> Value:
    records = (each for each in args.get(0).atoms if isinstance(each, Unknown))
    return join_all(unread.operate(run, each, [one(each, args.get(0).taint)], "listing its fields") for each in records)


@models.function("_model.field_names")
def _field_names(run: Run, args: Args) -> Value:
    names = _of_unread(run, args)
    for atom in args.get(0).atoms:
        cls = atom if isinstance(atom, Class) else classes.type_of(atom)
        fields = [base.fields for base in classes.mro(cls) if isinstance(base, Class) and base.fields] if cls else []
        names = join(names, containers.sequence(run, "tuple", list(map(constant, fields[0] if fields else ())), cls))
    return names.tainted(args.get(0).taint)


@models.function("_model.fields_as_dict")
def _fields_as_dict(run: Run, args: Args) -> Value:
    result = _of_unread(run, args)
    for atom in args.get(0).atoms:
        cls = classes.type_of(atom)
        fields = [base.fields for base in classes.mro(cls) if isinstance(base, Class) and base.fields] if cls else []
        if fields:
            pairs = [(constant(name), attributes.load(run, one(atom, args.get(0).taint), name)) for name in fields[0]]
            result = join(result, containers.mapping(run, pairs, cls))
    return result


@models.function("_model.make_named_tuple")
def _make_named_tuple(run: Run, args: Args) -> Value:
    """Arguments: the class, and for `namedtuple` its field names and their defaults."""
    for cls in _classes(args.get(0)):
        if args.has(1):
            names = _names(run, args.get(1))
            if names is None:
                cause = unknown("the fields of a named tuple are computed at run time")
                return unread.operate(run, cause, list(args), "a class")
            for name in names:
                run.initialise(cls, ("default", name), iteration.drain(run, args.get(2))[0])
        else:
            names = [name for name, _ in cls.annotations]
            for name in names:
                run.initialise(cls, ("default", name), run.heap.get(cls, name).present())
                run.heap.put(cls, name, ABSENT, replace=True)
        if names or args.has(1):
            cls.fields = tuple(names)
            for name in names:
                run.initialise(cls, ("role", name), constant(("positional", False)))
            for attribute in ("_fields", "__match_args__"):
                run.initialise(cls, attribute, containers.sequence(run, "tuple", list(map(constant, names)), attribute))
    return args.get(0)


def _names(run: Run, value: Value) -> list[str] | None:
    known = containers.exact(run, value)
    firsts = [(containers.exact(run, each) or [each])[0] for each in known] if known is not None else [value]
    texts = [each.constants() for each in firsts]
    if not all(text and len(text) == 1 and isinstance(text[0], str) for text in texts):
        return None
    return " ".join(text[0] for text in texts if text).replace(",", " ").split()


@models.function("_model.new_named_tuple")
def _new_named_tuple(run: Run, args: Args) -> Value:
    result = NOTHING
    for cls in _classes(args.get(0)):
        values, _ = _bound(run, cls, args.rest())
        obj = run.new("tuple", None, cls)
        fields = classes.fields_of(cls)
        containers.fill_positions(run, obj, [values[name] for name in fields])
        for name, value in values.items():
            watch.before_store(run, obj, name, value)
            run.initialise(obj, name, value)
        result = join(result, one(obj))
    return result.tainted(args.get(0).taint)


@models.function("_model.make_members")
def _make_members(run: Run, args: Args) -> Value:
    """Turn the plain attributes of an enumeration into its members, and return those."""
    members, node = list[tuple[Value, Value]](), run.frame.node
    for cls in _classes(args.get(0)):
        for name in [key for key in cls.slots if isinstance(key, str) and not key.startswith("_")]:
            value = run.heap.get(cls, name).present()
            if any(isinstance(atom, Function) or attributes.special(run, atom, "__get__") for atom in value.atoms):
                continue
            run.frame.node = (node, name)
            member = classes.allocate(run, cls, Args())
            if any(isinstance(atom, Function) for atom in classes.lookup(run, cls, "__new__").atoms):
                unread.operate(run, unknown("an enumeration's own `__new__`"), [one(member), value], "making a member")
            member.many = member.many or any(_may_be_equal(value, other) for _, other in members)
            spread = (
                containers.exact(run, value) if all(getattr(a, "kind", "") == "tuple" for a in value.atoms) else None
            )
            for key, each in (
                ("name", constant(name)),
                ("value", value),
                ("_name_", constant(name)),
                ("_value_", value),
            ):
                run.initialise(member, key, each)
            if hook := attributes.special(run, member, "__init__"):
                calls.call_surely(run, hook, Args(spread or [value]))
            aliases = [other for other, same in members if _may_be_equal(value, same)]
            chosen = join_all([value, *(same for _, same in members)]).taint if aliases else None
            run.heap.put(cls, name, join_all([one(member), *aliases]).tainted(chosen), replace=True)
            members.append((one(member), value))
    run.frame.node = node
    shape = join_all(value for _, value in members).taint  # equal values make one member
    return containers.collection(run, "list", join_all(member for member, _ in members), shape)


def _may_be_equal(first: Value, second: Value) -> bool:
    """Two names for one value are one member."""
    return bool(first.taint or second.taint) or any(isinstance(a, Const) and a in second.atoms for a in first.atoms)
