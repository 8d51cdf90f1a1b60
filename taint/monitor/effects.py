"""The hooks that an instruction may run without naming them, and whether the program has any with effects."""

from __future__ import annotations

import functools
import itertools
import sys
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..bytecode import listing, peek
from ..bytecode.listing import Op
from ..library import argument_calls
from . import callees
from .heirs import Heirs, function_in

if TYPE_CHECKING:
    from .protected import Protected


def _special(names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in names.split())


_EQUAL = _special("eq hash")
#: Native code may take any object for a number or for bytes. Few classes have these, so all operations ask.
_STANDING_FOR = _special("index bytes buffer release_buffer")
_ORDER = _EQUAL | _special("ne lt le gt ge")
_TRUTH = _special("bool len")
_TEXT = _special("format str repr")
_NUMBER = _special("index int float complex neg pos invert abs round trunc floor ceil")
_ITERATION = _special("iter aiter await reversed length_hint")
_COLLECTING = _ITERATION | _special("len")
_ITEM = _special("getitem missing index") | _EQUAL
#: What native code may ask of anything that it is handed, at any depth.
PASSIVE = _ORDER | _TRUTH | _TEXT | _NUMBER | _STANDING_FOR
_ASKED = PASSIVE | _special("add radd mul rmul bytes fspath buffer getstate reduce reduce_ex copy deepcopy")
_MAPPING = _special("getitem missing") | {"keys"}
#: What the standard library calls on any object that it is handed as a file.
STREAM_METHODS = ("write", "read", "readline", "flush")
#: Stands for every property.
ANY_PROPERTY = "*"
ATTRIBUTE = _special("getattr getattribute")
_DUCK_METHODS = frozenset(("keys", "items", "append", "extend", *STREAM_METHODS))
#: They take a collection apart, and may fill another, by its own methods.
_TAKE_APART = ("copy.", "pickle.", "json.", "pprint.")
_BY_KIND = {
    **dict.fromkeys(("truth", "branch"), _TRUTH),
    **dict.fromkeys(("build", "build_dict", "add"), _EQUAL),
    **dict.fromkeys(("iterate", "unpack"), _ITERATION | _special("getitem")),
    **dict.fromkeys(("store_item", "delete_item"), _EQUAL | _special("index")),
    **dict.fromkeys(("call", "call_spread"), _ASKED | _ITERATION | _MAPPING),
    "extend": _COLLECTING | _EQUAL | _MAPPING,
    "advance": _ASKED | _ITERATION,
    "load_item": _ITEM,
    "contains": _EQUAL | _STANDING_FOR | _ITERATION | _special("contains getitem"),
    "match_class": ATTRIBUTE | _special("instancecheck") | {ANY_PROPERTY},
    "match_keys": _MAPPING | _EQUAL,
}
#: The library's functions that ask for less than all, by the last part of their names.
_BY_VERB = {
    verb: names
    for verbs, names in {
        "append appendleft insert popleft copy items keys values clear reverse id callable type super": _special(""),
        "list tuple iter enumerate zip reversed extend deque": _ITERATION | _special("getitem len"),
        "len bool any all": _TRUTH | _ITERATION,
        "get pop setdefault add discard remove index count hash": _EQUAL | _special("index"),
        "set frozenset dict update fromkeys": _EQUAL | _ITERATION | _MAPPING,
        "sorted sort min max heappush heappop": _ORDER | _COLLECTING,
        "isinstance issubclass": _special("instancecheck subclasscheck"),
        "str repr print": _TEXT,
        "setattr delattr hasattr": PASSIVE | _special("bytes buffer"),
    }.items()
    for verb in verbs.split()
}
TAKE_FILES = ("builtins.print", "csv.", "json.", "pickle.", "pprint.", "shutil.copyfileobj", "traceback.print")
BY_NAME = ("builtins.getattr", "builtins.hasattr")
_READ_ATTRIBUTES = ("builtins.str.format", "operator.attrgetter", *BY_NAME, "string.")
ANY_ATTRIBUTE = ATTRIBUTE | {ANY_PROPERTY}
#: `null` comes before a call of anything but a global or a method.
_WRITING = frozenset("store_attribute store_item delete_item store_name store_cell enter import null".split())
_COMPUTING = frozenset(
    """abs all any bool float format frozenset hash id int isinstance issubclass len max min repr round sorted str sum
    super tuple type iter reversed AttributeError IndexError KeyError TypeError ValueError""".split()
)
_MAKING_KEYS = "cmp_to_key"
#: Stands for a member whose code is not known.
_UNSEEN = (compile("", "", "exec"), True)
_READING = frozenset((*dir(str), "get", "keys", "values", "items", "copy")) - {"__setattr__", "__delattr__", "__init__"}


def hook_names(op: Op) -> frozenset[str]:
    """Of the hooks that the instruction may run."""
    if op.kind == "load_attribute":
        return ATTRIBUTE | {op.value}
    if op.name in ("BUILD_TUPLE", "BUILD_LIST", "LIST_APPEND"):
        return frozenset()
    if op.kind != "operate":
        return _BY_KIND.get(op.kind, frozenset())
    if op.name != "BINARY_OP":
        return _ORDER | _STANDING_FOR if op.name == "COMPARE_OP" else _TEXT | _NUMBER
    own = callees.operator_methods(op.shown)
    names = frozenset((*own, *(f"__r{name[2:]}" for name in own[-1:]))) | _STANDING_FOR
    return names | (_TEXT | _NUMBER | _MAPPING if "%" in op.shown else _EQUAL | _special("len" * (op.shown == "+=")))


@functools.cache
def asked_by(function: str) -> frozenset[str]:
    """The same for a function of the library."""
    owner, _, verb = function.rpartition(".")
    is_native = function.startswith(("builtins.", "collections.", "heapq."))
    names = _BY_VERB.get(verb, _BY_KIND["call"]) if is_native else _BY_KIND["call"]
    names |= argument_calls.operators(function) | (_STANDING_FOR if verb not in ("id", "type", "super") else set())
    if owner in ("builtins", "operator", "math", "copy"):
        names |= _special(f"{verb.strip('_')} r{verb.strip('_')}")
    if function.startswith(_TAKE_APART):
        names |= {"items", "append", "extend", "__setitem__"} if owner == "copy" else {"items"}
    if function.startswith(TAKE_FILES):
        names |= frozenset(STREAM_METHODS)
    return names | ANY_ATTRIBUTE if function.startswith(_READ_ATTRIBUTES) or verb == "__getattribute__" else names


def members_named(cls: type, names: frozenset[str]) -> list[types.FunctionType]:
    if ANY_PROPERTY in names:
        own = (name for base in peek.mro(cls)[:-1] for name in peek.namespace(base) if type(name) is str)
        names |= {name for name in own if not name.startswith("__") and name not in _DUCK_METHODS}
    return [function for name in sorted(names) if (function := code_of(peek.class_attribute(cls, name), name))]


def code_of(member: Any, name: str) -> types.FunctionType | None:
    """What runs without being called by name: a special method, or a descriptor's getter."""
    member = member if (inner := peek.chained(member)) is None else inner
    if peek.is_a(member, property):
        member = vars(property)["fget"].__get__(member)
    elif type(member) is functools.cached_property:
        member = member.func
    elif peek.is_a(member, types.DynamicClassAttribute):
        member = peek.stored(member, "fget")
    elif not name.startswith("__") and name not in _DUCK_METHODS:
        member = peek.class_attribute(type(member), "__get__")
    elif peek.is_exactly(member, (functools.partialmethod, functools.singledispatchmethod)):
        member = member.func
    elif type(member) is callees.CACHED:
        member = peek.stored(member, "__wrapped__")
    return member if type(member) is types.FunctionType else None


def is_wrapped_hook(member: Any, name: str) -> bool:
    """A property under a name such as `items` is mostly data, and counts for its getter alone."""
    return peek.is_wrapped(member) and (name.startswith("__") or (name in _DUCK_METHODS and not code_of(member, name)))


def is_hook(member: Any, name: str) -> bool:
    return bool(code_of(member, name)) or is_wrapped_hook(member, name) or is_unusual(member)


def fallback_of(module: Any) -> Any:
    """The `__getattr__` of a module that is not the standard library's."""
    own = peek.own_dict(module) if peek.is_a(module, types.ModuleType) else None
    hook = own.get("__getattr__") if own and not callees.is_standard_scope(own) else None
    return hook if callable(hook) else None


def is_unusual(member: Any) -> bool:
    """Reading it runs code that is not just a function of the object."""
    if peek.is_a(member, property):
        getter = vars(property)["fget"].__get__(member)
        return type(member) is not property or (callable(getter) and type(getter) is not types.FunctionType)
    return has_own_getter(member) and type(member) is not functools.cached_property


def has_own_getter(member: Any) -> bool:
    return type(peek.class_attribute(type(member), "__get__")) is types.FunctionType or peek.chained(member) is not None


def _is_hook_name(name: object) -> bool:
    return type(name) is str and (name.startswith("__") or name in _DUCK_METHODS) and name not in ATTRIBUTE


def all_classes() -> list[type]:
    classes, seen = list[type]([object]), set[int]()
    for cls in classes:
        for each in list[type](type.__subclasses__(cls)):
            if id(each) not in seen:
                seen.add(id(each))
                classes.append(each)
    return classes


class Effects:
    """Which hooks of the program's may do more than compute. It goes by names, so it is quick and errs towards yes."""

    def __init__(self, protected: Protected) -> None:
        self._hooks: dict[str, list[tuple[types.CodeType, bool]]] = {}
        self._methods: set[str] = set()
        self._answers: dict[frozenset[str], bool] = {}
        #: By their ids, the classes whose library code may call an override.
        self.inheriting: set[int] = set()
        #: Some special method is native code, or is wrapped so that its code is not known.
        self.has_wrapped = False
        for cls in itertools.filterfalse(peek.is_native_class, all_classes()):
            if not callees.is_standard(name := peek.class_name(cls)) and not protected.packages.is_the_guards(name):
                self._add(protected, cls)
                self._add_overrides(protected.heirs(), cls)
        if protected.packages.project_has(_MAKING_KEYS):
            self._hooks.setdefault("__lt__", []).append(_UNSEEN)
        if any(map(fallback_of, list(sys.modules.values()))):
            self._hooks.setdefault(ANY_PROPERTY, []).append(_UNSEEN)

    def _add_overrides(self, heirs: Heirs, cls: type) -> None:
        """Each counts for all the special methods that the class has from the library."""
        found = [function_in(peek.class_attribute(cls, name)) for name in heirs.overrides(cls)]
        hooks = [
            (each.__code__, not _COMPUTING.isdisjoint(each.__globals__))
            if type(each) is types.FunctionType
            else _UNSEEN
            for each in found
        ]
        for user in [cls, *heirs.keepers(cls)] if hooks else ():
            self.inheriting.add(id(user))
            for name in (name for base in heirs.bases(user) for name in peek.namespace(base) if _is_hook_name(name)):
                self._hooks.setdefault(name, []).extend(hooks)

    def _add(self, protected: Protected, cls: type) -> None:
        for name, member in [each for each in peek.namespace(cls).items() if type(each[0]) is str]:
            function = code_of(member, name) or member
            if is_wrapped_hook(member, name) and (function is member or peek.is_a(member, property)):
                self._hooks.setdefault(name, []).append(_UNSEEN)
                self.has_wrapped = self.has_wrapped or name in _ASKED
            if function is member and peek.is_a(member, property) and is_unusual(member):
                for key in (name, ANY_PROPERTY):
                    self._hooks.setdefault(key, []).append(_UNSEEN)
            if type(function) is types.FunctionType and protected.is_programs(function.__code__.co_filename):
                if function is member and not name.startswith("__"):
                    self._methods.add(name)
                if code_of(member, name):
                    is_doubtful = not _COMPUTING.isdisjoint(function.__globals__)
                    is_doubtful = is_doubtful or type(member) is functools.cached_property
                    for key in (name, *[ANY_PROPERTY] * (function is not member)):
                        self._hooks.setdefault(key, []).append((function.__code__, is_doubtful))

    def in_any(self, names: frozenset[str]) -> bool:
        if names not in self._answers:
            self._answers[names] = self._search(names)
        return self._answers[names]

    @functools.cached_property
    def comparisons_hand_on(self) -> bool:
        """One of them may give an object."""
        return any(gives_an_object(code) for name in _ORDER - {"__hash__"} for code, _ in self._hooks.get(name, ()))

    def _search(self, names: frozenset[str]) -> bool:
        pending, seen = list(names), set(names)
        for name in pending:
            for code, is_doubtful in self._hooks.get(name, ()):
                ops = list(_operations(code))
                if is_doubtful or not all(map(self._only_computes, ops)):
                    return True
                new = {each for op in ops for each in hook_names(op)} - seen
                seen |= new
                pending += new
        return False

    def _only_computes(self, op: Op) -> bool:
        if not op.pushes_null:
            return op.kind not in _WRITING and not (op.name == "BINARY_OP" and op.shown.endswith("="))
        if op.kind != "load_name":
            return op.value in _READING and op.value not in self._methods
        return op.value in _COMPUTING


def gives_an_object(code: types.CodeType, *, or_compares: bool = False) -> bool:
    """Most hooks give a constant, or what a comparison gives."""
    ops = listing.of(code).ops
    returns = [op for op in ops if op.kind == "return" and op.pops and not op.pausing]
    sources = (each for op in returns for each in ops if op in (each.next, each.target))
    return not all(
        each.kind == "constant" or each.value == "NotImplemented" or (each.name == "COMPARE_OP" and not or_compares)
        for each in sources
    )


def _operations(code: types.CodeType) -> Iterator[Op]:
    for op in (each for each in listing.of(code).ops if not each.pausing):
        yield from _operations(op.value) if type(op.value) is types.CodeType else [op]
