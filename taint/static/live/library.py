"""Live objects of the standard library, made anew from their stand-ins."""

from __future__ import annotations

import functools
import gc
import io
import logging
import os
import pathlib
import queue
import sys
import types
from typing import TYPE_CHECKING, Any

from ...bytecode import peek
from ...library import catalog
from ...source import stdlib
from .. import modules
from ..heap import INNER, Obj
from ..values import DATA, Value, constant

if TYPE_CHECKING:
    from .mirror import Mirror

_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)


def image(mirror: Mirror, thing: Any) -> Value | None:
    """An object of the standard library, made anew from its stand-in."""
    kind, value = type(thing), mirror.value
    if thing is os.environ or thing is getattr(os, "environb", os.environ):
        return modules.external(mirror.run, "os.environ")
    if kind is property:
        return mirror.call("builtins.property", *map(mirror.local, (thing.fget, thing.fset, thing.fdel)))
    if peek.is_exactly(thing, (classmethod, staticmethod)):
        return mirror.call(f"builtins.{kind.__name__}", value(thing.__func__))
    if kind is functools.partial:
        keywords = {name: value(each) for name, each in thing.keywords.items()}
        return mirror.call("functools.partial", value(thing.func), *map(value, thing.args), **keywords)
    if kind is functools._lru_cache_wrapper:
        return _cache(mirror, thing)
    if peek.is_exactly(thing, (queue.Queue, queue.LifoQueue, queue.PriorityQueue)):
        made = mirror.call(peek.class_name(kind))
        mirror.call("builtins.setattr", made, constant("queue"), value(thing.queue))
        return made
    if kind is functools.cached_property:
        made = mirror.call("functools.cached_property", value(thing.func))
        mirror.call("builtins.setattr", made, constant("attrname"), value(thing.attrname))
        return made
    if peek.is_exactly(thing, (logging.Logger, logging.RootLogger)):
        if thing is not logging.root and logging.root.manager.loggerDict.get(thing.name) is not thing:
            _copy_listeners(mirror, [thing])  # it was made without `getLogger`
        return modules.external(mirror.run, "logging.root")
    name = catalog.canonical(peek.class_name(kind))
    if name in ("pathlib.Path", "pathlib.PurePath") and peek.is_a(thing, pathlib.PurePath):
        return mirror.call(name, value(str(thing)))
    if peek.is_exactly(thing, _FILES):
        return _file(mirror, thing)
    if name in ("io.StringIO", "io.BytesIO", "random.Random", "threading.Event"):
        return mirror.call(name)
    if name in ("_thread.lock", "_thread.RLock"):
        return mirror.call("threading.Lock")
    if name == "sqlite3.Connection":
        is_plain = thing.row_factory is None or thing.row_factory is stdlib.lookup("sqlite3.Row")
        return mirror.call(name, DATA) if is_plain and not mirror.mention(catalog.SQL_CALLBACKS) else None
    if name.startswith(("guardcore.", "typing.")) or peek.is_exactly(thing, (types.GenericAlias, types.UnionType)):
        return DATA
    row = catalog.model(name)
    return DATA if row and row.returns == "scalar" and stdlib.lookup(peek.class_name(kind)) is kind else None


def _cache(mirror: Mirror, cached: Any) -> Value:
    """A cache shows its entries only to the collector, and not which of them are results."""
    own = (cached.__wrapped__, vars(cached))
    parts = [each for each in gc.get_referents(cached) if not peek.is_a(each, type) and all(each is not o for o in own)]
    held = [item for each in parts for item in (each.values() if type(each) is dict else ())]
    entries = [each for each in (*parts, *held) if not peek.class_name(type(each)).startswith("functools._lru")]
    maker = "functools.cache" if type(cached).cache_info(cached).maxsize is None else "functools.lru_cache"
    made = mirror.call(maker, mirror.value(cached.__wrapped__))
    for atom in made.atoms:
        if isinstance(atom, Obj):
            mirror.run.heap.preset(atom, INNER, mirror.any_of(entries))
    return made


def _file(mirror: Mirror, file: Any) -> Value | None:
    """A text file, its buffer and the raw file under that are one object."""
    raw = _raw(file)
    for name in ("__stdout__", "__stderr__", "stdin"):
        if raw is _raw(getattr(sys, f"__{name.strip('_')}__")):
            return modules.external(mirror.run, f"sys.{name}")
    if type(raw) is not io.FileIO:
        return None
    if raw is not file:
        return mirror.value(raw)
    return mirror.call("io._opened", mirror.value(raw.name), constant("r" if raw.mode == "rb" else "a"))


def _raw(file: Any) -> Any:
    while peek.is_exactly(file, _FILES) and type(file) is not io.FileIO:
        file = file.buffer if type(file) is io.TextIOWrapper else file.raw
    return file


def is_console(stream: object) -> bool:
    """What pytest captures is only shown."""
    is_standard = stream is sys.__stdout__ or stream is sys.__stderr__ or stream is sys.__stdin__
    return is_standard or peek.class_name(type(stream)).startswith("_pytest.")


def copy_log_handlers(mirror: Mirror) -> None:
    every = (logging.root, *logging.root.manager.loggerDict.values())
    _copy_listeners(mirror, [each for each in every if peek.is_a(each, logging.Logger)])


def _copy_listeners(mirror: Mirror, loggers: list[Any]) -> None:
    root = modules.external(mirror.run, "logging.root")
    handlers = [handler for logger in loggers for handler in vars(logger)["handlers"]]
    for holder in (*loggers, *handlers):
        for check in vars(holder).get("filters", ()):
            mirror.call("logging.Logger.addFilter", root, mirror.value(check))
    for handler in handlers:
        if mirrored := _handler(mirror, handler):
            mirror.call("logging.Logger.addHandler", root, mirrored)


def _handler(mirror: Mirror, handler: object) -> Value | None:
    state, name = vars(handler), peek.class_name(type(handler))
    own_formatter = not peek.is_exactly(state.get("formatter"), (type(None), logging.Formatter))
    if name.startswith("_pytest.") or name == "logging.NullHandler":
        return None
    if name.startswith("logging.") and "baseFilename" in state and not own_formatter:
        return mirror.call("logging.FileHandler", mirror.value(state["baseFilename"]))
    if name == "logging.StreamHandler" and not own_formatter:
        return None if is_console(state["stream"]) else mirror.call(name, mirror.value(state["stream"]))
    return mirror.unknown(handler, name)
