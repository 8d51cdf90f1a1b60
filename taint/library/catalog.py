"""Looking up what is known of a library name: a row of the tables, or a definition in a stand-in."""

from __future__ import annotations

import ast
import functools
import tomllib
from pathlib import Path
from typing import Any, Literal

import attrs

from ..source import files

_HERE = Path(__file__).parent
STANDINS = _HERE / "standins"
#: A connection does not show what these have given it.
SQL_CALLBACKS = (
    "create_(function|aggregate|window_function|collation)|text_factory"
    "|set_(trace_callback|progress_handler|authorizer)"
)


@attrs.frozen
class Row:
    """What a function does. Everything that it is given reaches its result."""

    #: An immutable value, a new list of those, new nested data, an opaque object of class `type`, the
    #: receiver, `None`, no return at all, or something that cannot be followed.
    returns: Literal["scalar", "list", "data", "object", "self", "nothing", "never", "unknown"] = "scalar"
    type: str = ""
    #: Hidden state that it reads, shared by all rows that give the same name.
    state: str = ""
    #: What it is given also goes into that state, and into its receiver.
    changes: bool = False
    #: It calls the callables that it is given.
    callbacks: bool = False
    #: State of the process that it reads: `environment`, `folder` or `files`.
    reads: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    writes_files: bool = False
    #: Possible sinks that its real code calls.
    calls: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])


def expand(groups: dict[str, str]) -> list[str]:
    return [f"{owner}.{name}" for owner, names in groups.items() for name in names.split()]


def read_table(name: str) -> dict[str, Any]:
    return tomllib.loads((_HERE / "tables" / f"{name}.toml").read_text("utf-8"))


@functools.cache
def rows() -> dict[str, Row]:
    found = {}
    for table in ("pure", "effects"):
        for entry in read_table(table)["model"]:
            names = expand(entry.pop("names"))
            found.update(dict.fromkeys(names, Row(**entry)))
    return found


@functools.cache
def _names() -> dict[str, Any]:
    return read_table("names")


@functools.cache
def model(name: str, *, exact: bool = False) -> Row | None:
    """The row for the name, or for the nearest `owner.*`."""
    if exact or name in rows():
        return rows().get(name)
    owner = name
    while owner := owner.rpartition(".")[0]:
        if row := rows().get(f"{owner}.*"):
            return row
    return None


@functools.cache
def canonical(name: str) -> str:
    """The one name under which the models know something that has several."""
    aliases, head, tail = _names()["aliases"], name, ""
    while head:
        if head in aliases:
            return canonical(aliases[head] + tail)
        head, dot, last = head.rpartition(".")
        tail = dot + last + tail
    return name


def real_name(thing: object) -> str:
    """The name of a class or function of the standard library, by where it is defined."""
    return canonical(f"{getattr(thing, '__module__', '')}.{getattr(thing, '__qualname__', '')}")


def _listed(name: str, patterns: list[str]) -> bool:
    return name in patterns or f"{name.rpartition('.')[0]}.*" in patterns


def is_inert(name: str) -> bool:
    """It only describes types."""
    return _listed(name, _names()["inert"])


def _is_under(name: str, owners: list[str]) -> bool:
    return any(name == each or name.startswith(f"{each}.") for each in owners)


def loads_code(name: str) -> bool:
    return _is_under(name, _names()["loading"])


def hooks_the_interpreter(name: str) -> bool:
    return _is_under(name, _names()["ambient"])


def is_closed(module: str) -> bool:
    """Its stand-in has state of its own, which its real source would not share."""
    return module in _names()["closed"]


def is_small(module: str) -> bool:
    return module in _names()["small"]


def scalar_classes() -> list[str]:
    classes: list[str] = _names()["scalars"]
    return classes


def knows_module(name: str) -> bool:
    return name in _standin_modules() or name in _names()["modules"]


def is_pure(module: str) -> bool:
    """Importing it does nothing, so a heal may."""
    return module in _names()["pure"]


@functools.cache
def _forbidden() -> dict[str, str]:
    table = read_table("forbidden")
    return {name: rule for rule, names in table["rules"].items() for name in names} | dict.fromkeys(
        table["allowed"], ""
    )


def forbidden(name: str) -> str:
    """The rule that a heal breaks by reaching for this name, if any."""
    while name and name not in _forbidden():
        name = name.rpartition(".")[0]
    return _forbidden().get(name, "")


def is_partly_allowed(module: str) -> bool:
    return any(not rule and name.startswith(f"{module}.") for name, rule in _forbidden().items())


@functools.cache
def sealed(group: str) -> frozenset[str]:
    return frozenset(read_table("sealed")[group])


@functools.cache
def _standin_modules() -> frozenset[str]:
    return frozenset(path.stem for path in STANDINS.glob("*.model"))


@functools.cache
def _definitions(module: str) -> dict[str, tuple[files.SourceFile, ast.stmt]]:
    if module not in _standin_modules():
        return {}
    path = STANDINS / f"{module}.model"
    file = files.SourceFile(str(path), path.read_text("utf-8"))
    return {name: (file, node) for node in file.tree.body for name in files.bound_names(node)}


def definition(module: str, name: str) -> tuple[files.SourceFile, ast.stmt] | None:
    return _definitions(module).get(name)


@functools.cache
def stood_in_for(name: str) -> tuple[str, ...]:
    """The library's classes that the model of this name is taken for."""
    if name == "typing._Record":
        return ("difflib.Match",)  # any plain named tuple
    module, _, last = name.rpartition(".")
    nodes = (node for _, node in _definitions(module).values() if isinstance(node, ast.Assign))
    alike = (each for node in nodes if getattr(node.value, "id", "") == last for each in files.bound_names(node))
    aliases = (alias for alias, target in _names()["aliases"].items() if target == name)
    return (f"{module.removesuffix('.mixins')}.{last}", *(f"{module}.{each}" for each in alike), *aliases)


@functools.cache
def attributes_in_standin(module: str) -> frozenset[str]:
    nodes = (node for _, definition in _definitions(module).values() for node in ast.walk(definition))
    return frozenset(each.attr for each in nodes if isinstance(each, ast.Attribute))


def has_standin(name: str) -> bool:
    owner, _, last = name.rpartition(".")
    if definition(owner, last):
        return True
    found = definition(*owner.rpartition(".")[::2])
    return bool(found) and any(last in files.bound_names(node) for node in getattr(found and found[1], "body", ()))
