"""The modules that a skipped import would have loaded. They are compiled, and not run."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import attrs

from ..bytecode import peek
from ..library import catalog
from ..quiet import quietly
from ..source import disk
from ..source.finder import Finder, Location
from .callees import is_standard
from .names import Names, names_of
from .unwalked import Unwalked

if TYPE_CHECKING:
    from .ghost_heap import World

#: From a large package, some chain of imports leads to every library, and so to every check that they have.
_FOR_A_LIBRARY = 10
_RUNNING = ("builtins.exec", "builtins.eval", "shelve.Shelf.__getitem__")
_EXECUTING = (".module_from_spec", ".exec_module", ".load_module")
#: The static pass cannot tell what they give, but they run no code that is not there to see.
_HARMLESS = (
    "ctypes.", "inspect.", "marshal.", "importlib.machinery", "importlib.metadata.entry_points", "shelve.", "site.get",
    "timeit.default_timer",
)  # fmt: skip
UNKNOWN_CODE = "code that would have been loaded is skipped, and cannot be followed"


def resolved(name: str, package: str) -> str:
    """Without the dots of a relative import. '' if that would fail."""
    try:
        return importlib.util.resolve_name(name, package)
    except ImportError:
        return ""


def loads_code(function: str) -> bool:
    """Which code that is does not show before it runs."""
    if function.startswith(("importlib.", "_frozen_importlib")) and function.endswith(_EXECUTING):
        return True
    return function in _RUNNING or (catalog.loads_code(function) and not function.startswith(_HARMLESS))


def is_loaded_by(names: Names, scopes: list[dict[str, Any]]) -> bool:
    """The code mentions a function that loads other code."""
    modules = set(names.imported)
    functions = {f"builtins.{each}" for each in names.variables.difference(*scopes)} | names.taken
    for thing in (scope[name] for scope in scopes for name in names.variables if name in scope):
        if type(thing) is types.ModuleType:
            modules.add(catalog.canonical(thing.__name__))
        elif type(thing) is types.FunctionType or peek.is_builtin(thing):
            functions.add(catalog.canonical(f"{thing.__module__}.{thing.__qualname__}"))
    for module in filter(is_standard, modules):
        known = peek.own_dict(sys.modules.get(module)) or names.loaded
        functions |= {f"{module}.{name}" for name in names.loaded.intersection(known)}
    functions |= {f"importlib.util.{name}" for name in names.loaded if "importlib" in modules}
    return names.computes_import or any(map(loads_code, functions))


def skipped(world: World, name: str, *, is_projects: bool) -> list[Unwalked]:
    """All that the import may lead to. None of it, if a library imports a large package."""
    found: dict[str, Unwalked] = {}
    pending, wanted = [name], {name: None}
    for location in (each for name in pending for each in on_the_way_to(world.monitor.targets.finder, name)):
        world.monitor.mistimed.setdefault(location.name, world.note())
        package = location.name if location.folders else location.name.rpartition(".")[0]
        if location.path not in found and (module := _read(location.path, package)):
            found[location.path] = module
            new = dict.fromkeys(resolved(each, package) for each in sorted(module.names.modules))
            pending += [each for each in new if each not in wanted]
            wanted |= new
        if len(found) > _FOR_A_LIBRARY and not is_projects:
            return []
    return list(found.values())


def on_the_way_to(finder: Finder, name: str) -> Iterator[Location]:
    """It and the packages around it, if they are not loaded and not the standard library's."""
    parts, folders = name.split("."), list(sys.path)
    for count, last in enumerate(parts if all(parts) and name not in sys.modules else (), 1):
        if (module := sys.modules.get(prefix := ".".join(parts[:count]))) is not None:
            path = peek.stored(module, "__path__")
            listed = path if type(path) is list or path is peek.ABSENT else peek.stored(path, "_path")
            folders = listed if type(listed) is list else []
            continue
        found = finder.find_in(last, [os.path.abspath(each) for each in folders if type(each) is str])
        found = found or finder.find(prefix)
        if found is None or found.origin == "stdlib" or prefix in sys.builtin_module_names:
            return
        yield attrs.evolve(found, name=prefix)
        folders = list(found.folders)


@functools.cache
def _read(path: str, package: str) -> Unwalked | None:
    """None if there is no source, or the import would have failed before it ran any."""
    with contextlib.suppress(OSError, SyntaxError, ValueError), quietly():
        names = names_of(compile(disk.content(path, whole=True), path, "exec", dont_inherit=True))
        if not names.looks_up and all(map(is_standard, names.imported)):  # the texts of a table name nothing
            names.loaded, names.texts = {each.rpartition(".")[2] for each in names.taken}, set()
        return Unwalked(names, {"__package__": package, "__file__": path}, {})
    return None
