"""Methods of texts, numbers and the other immutable values that a scalar stands for."""

from __future__ import annotations

import _string  # type: ignore[import-not-found]
import string

from .. import attributes, calls, containers, control, items, iteration, opaque, reading
from ..args import Args
from ..heap import Obj
from ..run import Run
from ..values import NOTHING, Bound, Const, Taint, Unknown, Value, constant, data, either, join, join_all
from . import objects
from .registry import Models

models = Models()
_LISTS = {"split", "rsplit", "splitlines", "findall", "keys", "tolist"}
_DATA = {"groupdict", "_asdict"}
_ITERATORS = {"finditer", "iter_unpack", "hosts", "subnets", "address_exclude"}
_DEFAULTS = {"groups", "groupdict"}
_CALLBACKS = {"sub", "subn"}
NEEDS_NAME = _LISTS | _DATA | _ITERATORS | _CALLBACKS | {"format", "format_map", "join"}
_FOLDED = {"lower", "upper", "strip", "lstrip", "rstrip", "startswith", "endswith", "replace"}


def method(run: Run, name: str, args: Args) -> Value:
    if name in _FOLDED and (folded := _fold(name, args)):
        return folded
    if name in ("format", "format_map"):
        taint = _format(run, name, args)
    elif name == "join":
        element, extent = iteration.drain(run, args.get(1))
        taint = either(extent, reading.compared(run, [args.get(0), element]))
    else:
        taint = reading.everything(run, args)
    if name == "translate" and any(isinstance(atom, Obj) for atom in args.get(1).atoms):
        taint = either(taint, items.load(run, args.get(1), data(taint)).taint)
    if name in _DEFAULTS:  # `match.groups(default)`
        objects = Value(tuple(atom for atom in join_all(args.rest()).atoms if isinstance(atom, Obj | Bound | Unknown)))
        if objects.atoms:
            return containers.collection(run, "data", join(data(taint), objects), taint)
    if name in _CALLBACKS:
        taint = either(taint, opaque.call_back(run, list(args), data(taint)))
    control.operated_on(run, taint)
    if name in _DATA:
        return containers.parsed(run, taint)
    if name in _LISTS or name in _ITERATORS:
        found = containers.collection(run, "list", data(taint), taint)
        return found if name in _LISTS else calls.call_method(run, found, "__iter__", Args())
    return data(taint)


def _fold(name: str, args: Args) -> Value | None:
    known = [value.constants() for value in args]
    texts = [each[0] for each in known if each and len(each) == 1 and isinstance(each[0], str)]
    if not texts or len(texts) != len(known) or args.keywords or args.more:
        return None
    try:
        result = getattr(str, name)(*texts)
    except TypeError:
        return None
    return constant(result) if not isinstance(result, str) or len(result) <= len(texts[0]) else None


def _format(run: Run, name: str, args: Args) -> Taint | None:
    """A template shows only the arguments that it names, and can name their attributes and items."""
    template, given = args.get(0), args.rest()
    taint = either(reading.holds(run, [template]), args.shape)
    texts = [atom.value for atom in template.atoms if isinstance(atom, Const) and isinstance(atom.value, str)]
    if len(texts) < len(template.atoms) or template.taint:
        anything = join_all(given) if name == "format" else items.load(run, given.get(0), data(None))
        return either(
            taint, reading.everything(run, [anything, objects.computed(run, anything.tainted(template.taint))])
        )
    for first, steps in (field for text in texts for field in _fields(text)):
        if name == "format_map":
            value = items.load(run, given.get(0), constant(first))
        elif first == "":
            value = join_all([*given.positional, given.more or NOTHING])
        else:
            value = given.get(first) if isinstance(first, int) else given.get(None, first)
        for is_attribute, key in steps:
            value = attributes.load(run, value, key) if is_attribute else items.load(run, value, constant(key))
        taint = either(taint, reading.text(run, [value]))
    return taint


def _fields(template: str) -> list[tuple[str | int, list[tuple[bool, str]]]]:
    try:
        fields = [(name, spec) for _, name, spec, _ in string.Formatter().parse(template) if name is not None]
        split = [_string.formatter_field_name_split(name) for name, _ in fields]
        found = [(first, list(steps)) for first, steps in split]
    except ValueError:
        return []
    return found + [inner for _, spec in fields if spec for inner in _fields(spec)]


@models.function("_model.placeholder")
def _placeholder(run: Run, args: Args) -> Value:
    """Any name that the text of a `string.Template` has."""
    texts = args.get(0).constants() or [None]
    if not all(isinstance(each, str) for each in texts):
        return data(reading.holds(run, args))
    names = [name for each in texts for name in string.Template(str(each)).get_identifiers()]
    return join_all(constant(name) for name in names or [""]).tainted(args.get(0).taint)


@models.function("builtins.str")
def _str(run: Run, args: Args) -> Value:
    value = args.get(0, "object")
    if len(list(args)) == 1 and all(isinstance(each, str) for each in value.constants() or [None]):
        return value
    taint = either(reading.text(run, [value], plain=True), join_all(args).taint)
    control.operated_on(run, taint, may_raise=len(list(args)) > 1)
    paths = [attributes.special(run, atom, "__fspath__") for atom in value.atoms]
    if not taint and paths and all(hook and reading.is_standin(hook.atoms[0]) for hook in paths):
        return calls.call_method(run, value, "__fspath__", Args())  # keeps the file's name known
    return data(taint)


@models.function("builtins.repr", "builtins.ascii", "builtins.format", "_model.text")
def _text(run: Run, args: Args) -> Value:
    taint = reading.text(run, args)
    control.operated_on(run, taint, may_raise=False)
    return data(taint)


@models.function("_model.plain_text")
def _plain_text(run: Run, args: Args) -> Value:
    taint = reading.text(run, args, plain=True)
    control.operated_on(run, taint, may_raise=False)
    return data(taint)
