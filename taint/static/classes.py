"""Classes: making them, looking names up in them, and making their instances."""

from __future__ import annotations

import functools
import types
from typing import TYPE_CHECKING

from ..ir import nodes as ir
from ..library import catalog
from ..source import stdlib
from . import (
    annotating,
    arguments,
    attributes,
    calls,
    containers,
    control,
    edits,
    functions,
    iteration,
    lifetimes,
    modules,
    natives,
    overrides,
    reading,
    statements,
    unread,
    untracked,
    variables,
    watch,
)
from .args import Args
from .frames import Frame
from .heap import ANY_NAME, INNER, SIZE, Class, Function, Kind, Obj
from .run import Run
from .values import (
    ABSENT,
    DATA,
    MISSING,
    NONE,
    NOTHING,
    Bound,
    Const,
    Marker,
    Native,
    Scalar,
    Unknown,
    Value,
    constant,
    either,
    is_slice,
    is_unbounded,
    join,
    join_all,
    native,
    one,
    unknown,
)

if TYPE_CHECKING:
    from .values import Atom

OBJECT, TYPE, GETATTR = native("builtins.object"), native("builtins.type"), native("builtins.getattr")
SUBCLASSES = Marker("subclasses")
_KINDS: dict[str, Kind] = {
    "builtins.dict": "dict", "builtins.list": "list", "builtins.set": "set", "builtins.frozenset": "set",
    "builtins.tuple": "tuple",
}  # fmt: skip
_TYPES: dict[str, tuple[type, ...]] = {
    "dict": (dict,), "view": (dict,), "list": (list, bytearray), "tuple": (tuple,), "set": (set, frozenset),
}  # fmt: skip
_WITH_UNMODELLED_MIXINS = tuple("Generator .Coroutine View .Annotated .Complex .Real .Rational .Integral".split())
_SCALAR_TYPES = (str, bytes, int, float, complex)


def real(atom: Atom) -> type | None:
    """The standard library's own class, for a class that is known by name."""
    found = stdlib.lookup(atom.name) if isinstance(atom, Native) else None
    return found if isinstance(found, type) else None


def is_class(atom: Atom) -> bool:
    return isinstance(atom, Class) or real(atom) is not None


@functools.cache
def _native_mro(name: str) -> tuple[Atom, ...]:
    cls = real(native(name))
    bases = [catalog.real_name(base) for base in cls.__mro__[1:]] if cls else ["builtins.object"]
    return tuple(map(native, dict.fromkeys([name, *bases])))


def mro(cls: Atom) -> tuple[Atom, ...]:
    return cls.mro if isinstance(cls, Class) else _native_mro(cls.name) if isinstance(cls, Native) else (cls, OBJECT)


def _linearised(bases: tuple[Atom, ...]) -> tuple[Atom, ...]:
    """C3, which goes on past a conflict: the bases are only what the class may have."""
    chains, order = [[*mro(base)] for base in bases] + [[*bases]], []
    while chains := [chain for chain in chains if chain]:
        heads = [chain[0] for chain in chains]
        head = next((each for each in heads if not any(each in chain[1:] for chain in chains)), heads[0])
        order.append(head)
        chains = [[each for each in chain if each is not head] for chain in chains]
    return (*(each for each in order if each is not OBJECT), OBJECT)


def define(run: Run, node: ir.MakeClass) -> Value:
    args, frame = arguments.evaluate(run, node.parts), run.frame
    frame.node = node
    given = [*args.positional, *filter(None, [args.more])]
    chosen = args.keywords.pop("metaclass", NOTHING)
    cls = make(run, f"{frame.module.public_name}.{node.code.qualname}", given, chosen.tainted(args.shape))
    _prepare(run, cls, Args([constant(node.code.name), DATA], args.keywords))
    cls.annotations, cls.standin, cls.completed = node.code.body.annotations, frame.standin, False
    cell = run.new("cells", "__class__")
    inner = Frame(
        node.code, functions.read_body(run, node.code), frame.module, frame.context.enter(node, cls), frame,
        frame.control, frame.file, standin=frame.standin, namespace=cls,
        closure=((frozenset({"__class__"}), cell), *variables.closure(run)),
    )  # fmt: skip
    run.initialise(cell, "__class__", one(cls))
    _, thrown = functions.run_frame(run, inner, lambda: statements.run_block(run, inner.body.block))
    control.pass_on(run, thrown)
    keywords = Args([], args.keywords, None, args.more_keywords)
    if not isinstance(cls.cls, Class):
        return one(complete(run, cls, keywords))
    bases = containers.sequence(run, "tuple", [one(base) for base in cls.bases], "bases")
    made = instantiate(run, cls.cls, keywords.after(constant(node.code.name), bases, attributes.view(run, cls)))
    run.write(cell, "__class__", made, replace=True)
    return made


def _prepare(run: Run, cls: Class, args: Args) -> None:
    """A metaclass may give the namespace in which the body runs."""
    hooks = lookup(run, cls.cls, "__prepare__", natives_too=False).present() if cls.cls else NOTHING
    for hook in (each for each in hooks.atoms if isinstance(each, Obj) and cls.cls):
        namespace = calls.call(run, attributes.bind(run, hook, None, cls.cls or TYPE), args)
        if any(
            isinstance(each, Obj) and isinstance(each.cls, Class) and not each.cls.standin for each in namespace.atoms
        ):
            cause = unknown("a class body that runs in a mapping of the program's")
            unread.operate(run, cause, [namespace, one(cls)], "making a class")
        calls.call_method(run, attributes.view(run, cls), "update", Args([namespace]))


def make(run: Run, name: str, given: list[Value], metaclass: Value = NOTHING) -> Class:
    """An empty class."""
    bases = tuple(base for value in given for atom in value.atoms if (base := _as_base(run, atom)))
    cls = run.allocate(("class", bases), lambda: Class("class", name=name))
    cls.bases = tuple(base for base in bases if base is not cls)
    cls.mro, cls.uncertain = (cls, *_linearised(cls.bases)), any(len(value.atoms) > 1 for value in given)
    for atom in (each for value in given for each in value.atoms):
        if hook := attributes.special(run, atom, "__mro_entries__"):
            unread.call(run, unknown("`__mro_entries__` is not followed"), Args([hook]))
    if chosen := join_all([*given, metaclass]).taint:
        run.initialise(cls, ANY_NAME, Value((), chosen))
        control.operated_on(run, chosen)
    candidates = [*metaclass.atoms, *(base.cls for base in cls.mro if isinstance(base, Class) and base.cls)]
    metaclasses = [each for each in candidates if isinstance(each, Class)]
    cls.cls = max(metaclasses, key=lambda each: len(each.mro)) if metaclasses else None
    own = [each for each in metaclasses if not each.standin]
    if own and (cls.uncertain or len(metaclass.atoms) > 1) and (chosen or not {*own} <= {*mro(cls.cls or TYPE)}):
        untracked.lose_track(run, "a class may have one of several metaclasses")
    if cls.cls and any(isinstance(each, Function) for each in lookup(run, cls.cls, "mro", natives_too=False).atoms):
        untracked.lose_track(run, "a metaclass decides the order of the bases")
    for atom in (*cls.mro, *metaclass.atoms):
        if isinstance(atom, Unknown | Function):
            cause = atom if isinstance(atom, Unknown) else unknown("a metaclass that is a function")
            cls.mro = cls.mro if cause in cls.mro else (*cls.mro[:-1], cause, OBJECT)
    return cls


def _as_base(run: Run, atom: Atom) -> Atom | None:
    if isinstance(atom, Native):
        if isinstance(origin := getattr(stdlib.lookup(atom.name), "__origin__", None), type):  # an alias of `typing`
            return _as_base(run, modules.external(run, catalog.real_name(origin)).atoms[0])
        if mixin := modules.abstract_base(run, atom.name):
            return mixin
        if catalog.is_inert(atom.name) and atom.name.endswith(_WITH_UNMODELLED_MIXINS):
            return unknown(f"the methods that `{atom.name}` gives have no model")
        cls, model = real(atom), catalog.model(atom.name)
        plain = cls and (cls.__module__ == "builtins" or issubclass(cls, BaseException))
        if plain or (model and model.returns == "scalar") or catalog.is_inert(atom.name):
            return atom
        overrides.note_base(run, atom.name)
        return unknown(f"the base class `{atom.name}` has no model for subclasses", atom.name.partition(".")[0])
    if isinstance(atom, Obj) and not isinstance(atom, Class):
        return unknown(f"the base class `{getattr(atom, 'name', atom.kind)}` has no model for subclasses")
    return atom if isinstance(atom, Class | Unknown) else None


def complete(run: Run, cls: Class, keywords: Args) -> Class:
    """What `type.__new__` does once the namespace is filled."""
    cls.completed = True
    if "__slots__" in cls.slots:
        control.operated_on(run, layout := reading.holds(run, [run.heap.get(cls, "__slots__")]))
        if layout and not run.frame.branch:  # otherwise there is no clean reference to the class
            untracked.lose_track(run, "healed state decides the slots of a class")
    for parent in cls.bases:
        if isinstance(parent, Class) and not parent.standin:
            run.write(parent, SUBCLASSES, one(cls, run.heap.get(cls, ANY_NAME).taint))
    for name in [key for key in cls.slots if isinstance(key, str) or key is ANY_NAME]:
        member = run.heap.get(cls, name)
        for atom in member.atoms:
            if hook := attributes.special(run, atom, "__set_name__"):
                node, run.frame.node = run.frame.node, (run.frame.node, name)
                spelled = constant(name) if isinstance(name, str) else DATA.tainted(member.taint)
                calls.call_surely(run, hook.tainted(member.taint), Args([one(cls), spelled]))
                run.frame.node = node
    if not cls.standin:
        overrides.cover(run, cls)
    watch.mark_overrides(run, cls)
    edits.check_overrides(run, cls)
    for cause in cls.mro:
        if isinstance(cause, Unknown):
            unread.operate(run, cause, [one(cls), *keywords], "deriving a class")
    _tell_bases(run, cls, keywords)
    return cls


def _tell_bases(run: Run, cls: Class, keywords: Args) -> None:
    found = lookup(run, cls, "__init_subclass__", after=cls, natives_too=False)
    deciding = either(found.taint, run.heap.get(cls, ANY_NAME).taint if cls.uncertain else None)
    for atom in found.atoms:
        mark = run.heap.now
        if isinstance(atom, Function):
            calls.call_surely(run, one(atom, deciding), keywords.after(one(cls)))
        elif isinstance(atom, Obj):
            calls.call(run, attributes.bind(run, atom, None, cls).tainted(deciding), keywords)
        if len(found.atoms) > 1:
            run.heap.rejoin(mark)


def lookup(run: Run, cls: Atom, name: str, *, after: Atom | None = None, natives_too: bool = True) -> Value:
    """The class attribute, unbound, with `MISSING` if there may be none."""
    order, found, settles, certain = mro(cls), NOTHING, not getattr(after, "uncertain", False), False
    for base in order[order.index(after) + 1 :] if after else order:
        if isinstance(base, Obj):
            value = attributes.own(run, base, name) if ANY_NAME in base.slots else run.heap.get(base, name)
            if value is ABSENT:
                settles = settles and not getattr(base, "uncertain", False)
                continue
        elif isinstance(base, Native):
            member = _member(base.name, name)
            if member is None:
                continue
            if not natives_too:
                break
            value = member
        else:
            value = Value((base, MISSING))
        if MISSING not in value.atoms and settles:
            return value if found is NOTHING else join(found, value)
        found, certain = join(found, value.present()), certain or isinstance(base, Native)
        settles = settles and not getattr(base, "uncertain", False)
    return ABSENT if found is NOTHING else found if certain else join(found, ABSENT)


@functools.cache
def _member(owner: str, name: str) -> Value | None:
    cls = real(native(owner))
    if cls is None or name not in vars(cls) or name in ("__class__", "__dict__") or catalog.is_inert(owner):
        return None
    return one(native(f"{owner}.{name}")) if callable(getattr(cls, name, None)) else DATA


def is_constructor(atom: Atom) -> bool:
    """A class method of a library class, such as `dict.fromkeys`, which makes an instance of a subclass too."""
    owner, _, name = atom.name.rpartition(".") if isinstance(atom, Native) else ("", "", "")
    cls = real(native(owner)) if owner and not name.startswith("__") else None
    return cls is not None and isinstance(vars(cls).get(name), classmethod | types.ClassMethodDescriptorType)


def is_exception(obj: Obj) -> bool:
    return obj.cls is not None and native("builtins.BaseException") in mro(obj.cls)


def may_name_a_field(name: str) -> bool:
    """Read from a class, these others give the class's own."""
    return not name.startswith("__") or not hasattr(type, name)


def bare_field(run: Run) -> Value:
    """A native field that is read from its class. Another class may take it under any name."""
    return unread.unfollowed(run, "the descriptor of a native field is not followed")


def unmodelled_attribute(run: Run, obj: Obj, name: str) -> Value | None:
    """A stand-in has fewer attributes than the real class, so one that it lacks is unknown and not absent."""
    order = obj.mro if isinstance(obj, Class) else mro(obj.cls) if obj.cls else ()
    bases = [base for base in order if isinstance(base, Class) and base.standin]
    if not bases or name.startswith("__") or run.frame.standin or lookup(run, order[0], "__getattr__") is not ABSENT:
        return None
    if lookup(run, order[0], "_fully_modelled") is not ABSENT:
        return None
    cause = unknown(f"`{bases[0].name}.{name}` has no model")
    # The stand-in may have dropped the argument that the real class keeps there.
    return join(
        unread.operate(run, cause, [one(obj)], f"reading `.{name}`"), join(unread.unfollowed(run, cause.reason), ABSENT)
    )


def type_attribute(run: Run, cls: Class, name: str) -> Value | None:
    if name == "__name__":
        return constant(cls.name.rpartition(".")[2])
    if name in ("__qualname__", "__module__", "__abstractmethods__"):
        return DATA
    if name in ("__mro__", "__bases__"):
        return containers.sequence(run, "tuple", [one(each) for each in (cls.mro if name == "__mro__" else cls.bases)])
    if name == "__class__":
        return one(cls.cls or TYPE)
    if name == "__annotations__":
        return containers.mapping(run, [(constant(field), annotating.read(run)) for field, _ in cls.annotations])
    if name in ("mro", "__subclasses__") or (name == "register" and MISSING in lookup(run, cls, name).atoms):
        return one(run.bound(native(f"builtins.type.{name}"), cls))
    return None


def instantiate(run: Run, cls: Class, args: Args, *, hooks: bool = True) -> Value:
    if hooks and (hook := attributes.special(run, cls, "__call__")):
        return calls.call_surely(run, hook, args)
    if run.pending and (pending := run.pending.instance_of(cls)):
        return pending
    if run.heap.holds_healed and native("abc.ABC") in cls.mro:  # it fails if an abstract method is left
        members = (run.heap.get(cls, name) for name in list(cls.slots) if isinstance(name, str))
        control.operated_on(run, join_all(each for each in members if MISSING in each.atoms).taint)
    made, run.frame.node = NOTHING, (run.frame.node, cls)  # classes that share an `__init__` do not share its objects
    for atom in lookup(run, cls, "__new__").present().atoms:
        made = join(made, calls.call(run, attributes.bind(run, atom, None, cls), args.after(one(cls))))
    for atom in made.atoms:
        if isinstance(atom, Obj) and atom.cls and cls in mro(atom.cls):
            for initialiser in lookup(run, atom.cls, "__init__").present().atoms:
                if initialiser is not native("builtins.object.__init__"):
                    mark = run.heap.now
                    run.constructing.append(atom)
                    bound = attributes.bind(run, initialiser, atom, atom.cls).tainted(made.taint)
                    given = calls.call_surely(run, bound, args)
                    if is_unbounded(given.taint) or (given.taint and given.atoms != NONE.atoms):
                        control.operated_on(run, given.taint)  # any other result is an error
                    run.constructing.pop()
                    if len(made.atoms) > 1:
                        run.heap.rejoin(mark)
    return made.tainted(lookup(run, cls, "__init__").taint)


def always_sets(run: Run, obj: Obj, name: str) -> bool:
    """Whether every object that this one stands for has been given the attribute by its `__init__`."""
    initialisers = lookup(run, obj.cls, "__init__").atoms if obj.cls and obj not in run.constructing else ()
    return bool(initialisers) and all(
        isinstance(each, Function) and name in _set_by(each.code) for each in initialisers
    )


@functools.lru_cache(maxsize=1024)
def _set_by(initialiser: ir.Code) -> frozenset[str]:
    names, receiver = set(), initialiser.parameters.positional[:1]
    for line in initialiser.body.block:
        if any(isinstance(step, ir.Jump) for step in ir.walk((line,))):
            break
        for target in (each for block in ir.children(line) for step in block for each in getattr(step, "targets", ())):
            if (
                isinstance(target, ir.Attribute)
                and isinstance(target.owner, ir.Name)
                and (target.owner.id,) == receiver
            ):
                names.add(target.name)
    return frozenset(names)


def allocate(run: Run, cls: Atom, args: Args) -> Obj:
    """What the `__new__` of a builtin base does."""
    names = [base.name for base in mro(cls) if isinstance(base, Native)]
    kinds: list[Kind] = [_KINDS[name] for name in names if name in _KINDS]
    kind = kinds[0] if kinds else "instance"
    obj = run.new(kind, None, cls)
    if kind == "tuple" or "builtins.frozenset" in names:
        element, extent = iteration.drain(run, args.get(0))
        known = containers.exact(run, args.get(0)) if kind == "tuple" else None
        if known is None:
            containers.add(run, obj, element, extent)
        else:
            containers.fill_positions(run, obj, known)
    elif kind != "instance":
        run.initialise(obj, SIZE, DATA)
    elif "builtins.BaseException" in names:
        natives.fill_exception(run, obj, args)
    elif is_scalar(obj):
        run.initialise(obj, INNER, natives.scalar_method(run, "", args))
    for cause in mro(cls):
        if isinstance(cause, Unknown):
            unread.operate(run, cause, [one(obj), *args], "making an instance")
    if finalizer := attributes.special(run, obj, "__del__"):
        lifetimes.finalize(run, one(obj), finalizer)
    return obj


def is_scalar(obj: Obj) -> bool:
    """An instance of a class that derives from `str`, `int`, `datetime` or the like."""
    return obj.cls is not None and any(_is_scalar_class(base.name) for base in mro(obj.cls) if isinstance(base, Native))


@functools.cache
def _is_scalar_class(name: str) -> bool:
    cls, model = real(native(name)), catalog.model(name)
    if cls is None or catalog.is_inert(name) or issubclass(cls, BaseException):
        return False
    return issubclass(cls, _SCALAR_TYPES) or bool(model and model.returns == "scalar")


def fields_of(cls: Class) -> tuple[str, ...]:
    """Those of the nearest dataclass or named tuple among its bases."""
    return next((base.fields for base in cls.mro if isinstance(base, Class) and base.fields is not None), ())


def shows_fields(obj: Obj) -> bool:
    """Whether its text and its equality come from its fields, with no method of the program."""
    order = mro(obj.cls) if obj.cls else ()
    return any(isinstance(base, Class) and (base.standin or base.fields is not None) for base in order)


def type_of(atom: Atom) -> Atom | None:
    if isinstance(atom, Class):
        return atom.cls or TYPE
    if isinstance(atom, Obj) and atom.kind != "super":
        return atom.cls or (native(f"builtins.{atom.kind}") if atom.kind in ("list", "tuple", "dict", "set") else None)
    return None


def flatten(run: Run, value: Value) -> Value:
    """The classes in a value that may be a tuple of them."""
    found: dict[Atom, None] = {}
    pending, taint = list(value.atoms), value.taint
    for atom in pending:
        if atom not in found and isinstance(atom, Obj) and atom.kind == "tuple":
            members = containers.elements(run, atom).tainted(containers.shape(run, atom))
            pending += members.atoms
            taint = either(taint, members.taint)
        found[atom] = None
    return Value(tuple(atom for atom in found if not (isinstance(atom, Obj) and atom.kind == "tuple")), taint)


def is_instance(run: Run, atom: Atom, cls: Atom) -> bool | None:
    """None if that is not certain."""
    wanted = real(cls)
    if cls is OBJECT:
        return True
    if not (wanted or isinstance(cls, Class)) or isinstance(atom, Marker) or is_slice(atom):
        return None
    if _is_modelled(atom) and not run.frame.standin and (wanted or (isinstance(cls, Class) and cls.standin)):
        return None
    if isinstance(atom, Obj) and atom.kind not in ("opaque", "data", "super") and (own := atom.cls):
        if real(own) is OSError and wanted and wanted is not OSError and issubclass(wanted, OSError):
            return None  # it picks a subclass by its number
        exact = run.frame.standin and isinstance(cls, Class) and cls.standin and not _has_unknown_base(own)
        return cls in mro(own) if exact else is_subclass(own, cls)
    if isinstance(cls, Class):
        return False if _is_nominal(cls) and not isinstance(atom, Unknown) and not _is_vague(atom, cls) else None
    assert wanted
    if isinstance(atom, Const):
        return isinstance(atom.value, wanted) if type(wanted) is type else None
    if isinstance(atom, Scalar):
        return False if wanted in (list, dict, set) else None
    if isinstance(atom, Obj) and atom.kind in _TYPES and type(wanted) is type:
        answers = {issubclass(each, wanted) for each in _TYPES[atom.kind]}
        return True if wanted.__name__ == atom.kind != "set" else answers.pop() if len(answers) == 1 else None
    if isinstance(atom, Class | Function | Bound) and wanted.__module__ == "builtins":
        return (
            isinstance(atom, Class)
            if wanted is type
            else False
            if wanted in (*_SCALAR_TYPES, list, dict, tuple)
            else None
        )
    return None


def registry(run: Run) -> Obj:
    """What has been registered with any abstract class."""
    return run.singleton(("state", "abstract classes"))


def register(run: Run, args: Args) -> Value:
    if earlier := run.heap.get(registry(run), INNER).taint:  # it refuses a cycle
        control.operated_on(run, earlier)
    run.write(registry(run), INNER, Value((), args.get(0).taint))
    return args.get(0)


def _is_modelled(atom: Atom) -> bool:
    """A stand-in has the behaviour of the real class, but not its place among the library's classes."""
    if not isinstance(atom, Obj):
        return False
    order = mro(atom.cls) if atom.cls else ()
    return any(isinstance(base, Class) and base.standin for base in order) or (atom.approximate and not order)


def _is_vague(atom: Atom, cls: Class) -> bool:
    """Scalars and opaque objects also stand for library objects, and for errors that native code raised."""
    return cls.standin and (isinstance(atom, Scalar | Native) or (isinstance(atom, Obj) and atom.kind == "opaque"))


def _has_unknown_base(cls: Atom) -> bool:
    return any(isinstance(each, Unknown) for each in mro(cls))


def is_subclass(cls: Atom, base: Atom) -> bool | None:
    order = mro(cls)
    if base in order:
        return base is cls or not any(isinstance(each, Class) and each.uncertain for each in order) or None
    if isinstance(base, Class) and not base.standin and _is_nominal(base) and _is_no_class_of_the_program(cls):
        return False
    if _has_unknown_base(cls) or not is_class(cls):
        return None
    if isinstance(base, Class):
        both_standins = base.standin and any(isinstance(each, Class) and each.standin for each in order)
        return False if _is_nominal(base) and not both_standins else None
    wanted = real(base)
    standin = any(isinstance(each, Class) and each.standin for each in order)
    return False if wanted and type(wanted) is type and (wanted.__module__ == "builtins" or not standin) else None


def _is_no_class_of_the_program(atom: Atom) -> bool:
    if isinstance(atom, Obj) and not isinstance(atom, Class) and atom.kind != "opaque":
        return atom.cls is None or not (TYPE in mro(atom.cls) or _has_unknown_base(atom.cls))
    return isinstance(atom, Const | Scalar | Bound)


def _is_nominal(cls: Class) -> bool:
    """Only inheritance makes an instance of it: it is no protocol and has no say in `isinstance`."""
    meta = cls.cls.mro if isinstance(cls.cls, Class) else ()
    hooks = any(
        "__instancecheck__" in each.slots or "__subclasscheck__" in each.slots
        for each in meta
        if isinstance(each, Class)
    )
    virtual = any(
        isinstance(base, Unknown) or (isinstance(base, Class) and "__subclasshook__" in base.slots) for base in cls.mro
    )
    return not (hooks or virtual or native("typing.Protocol") in cls.bases or "<registered>" in cls.slots)
