"""Live iterators and views of native code, made anew from what they read. How far they have come is not kept."""

from __future__ import annotations

import gc
import sys
from typing import TYPE_CHECKING, Any

from ...bytecode import peek
from .. import calls, modules
from ..args import Args
from ..values import DATA, Value, join

if TYPE_CHECKING:
    from .mirror import Mirror

_OF_SCALARS = ("range_iterator", "longrange_iterator", "str_iterator", "str_ascii_iterator", "bytes_iterator")
_OF_ELEMENTS = (
    "list_iterator", "list_reverseiterator", "tuple_iterator", "set_iterator", "_deque_iterator", "dict_keyiterator",
)  # fmt: skip
_VIEWS = {"dict_keys": "keys", "dict_values": "values", "dict_items": "items"}
_OF_VIEWS = {"dict_valueiterator": "values", "dict_itemiterator": "items"}


def image(mirror: Mirror, thing: Any) -> Value | None:
    kind = type(thing)
    if peek.class_name(kind) == "csv.DictReader":
        return _rows(mirror, thing)
    if not peek.is_native_class(kind):
        return None
    name = peek.type_slot(kind, "__name__")
    if name in _OF_SCALARS:
        return mirror.call("builtins.iter", DATA)
    if name not in (*_OF_ELEMENTS, *_VIEWS, *_OF_VIEWS, "enumerate", "zip", "map", "filter", "reader"):
        return None
    parts = [each for each in peek.referents(thing) if each is not kind]
    if name in _OF_ELEMENTS:  # one that has ended holds nothing
        exact = not parts or peek.is_native_class(type(parts[0]))
        return mirror.call("builtins.iter", mirror.value(parts[0]) if parts else DATA) if exact else None
    if name in (*_VIEWS, *_OF_VIEWS):
        return _view(mirror, [each for each in parts if type(each) is dict], name)
    if kind is enumerate:
        return mirror.call("builtins.enumerate", mirror.value(parts[0]))
    if kind is zip:
        return mirror.call("builtins.zip", *map(mirror.value, parts[0]))
    if kind is map:
        return mirror.call("builtins.map", mirror.value(parts[1]), *map(mirror.value, parts[0]))
    if kind is filter:
        return mirror.call("builtins.filter", mirror.local(parts[1]), mirror.value(parts[0]))
    return mirror.call("csv.reader", _lines(mirror, thing)) if peek.class_name(kind) == "_csv.reader" else None


def _view(mirror: Mirror, mappings: list[Any], name: str) -> Value | None:
    if len(mappings) != 1:
        return None
    with modules.all_along(mirror.run):
        view = calls.call_method(mirror.run, mirror.value(mappings[0]), (_VIEWS | _OF_VIEWS)[name], Args())
    return view if name in _VIEWS else mirror.call("builtins.iter", view)


def _lines(mirror: Mirror, reader: object) -> Value:
    is_source = (each for each in gc.get_referents(reader) if not peek.is_a(each, (type, list)))
    return mirror.any_of(each for each in is_source if peek.class_attribute(type(each), "__next__") is not peek.ABSENT)


def _rows(mirror: Mirror, rows: Any) -> Value | None:
    state = vars(rows)
    if type(rows) is not sys.modules["csv"].DictReader or peek.class_name(type(state.get("reader"))) != "_csv.reader":
        return None
    names = join(mirror.local(None), mirror.value(state["_fieldnames"]))
    more = map(mirror.value, (state["restkey"], state["restval"]))
    return mirror.call("csv.DictReader", _lines(mirror, state["reader"]), names, *more)
