"""The modules that a skipped import would have loaded. They are compiled, and not run."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from ..bytecode import peek
from ..quiet import quietly
from ..source import disk
from ..source.finder import Finder, Location
from .callees import is_standard
from .names import Names, names_of

#: From a large package, some chain of imports leads to every library, and so to every check that they have.
_FOR_A_LIBRARY = 10


class Module(NamedTuple):
    path: str
    package: str
    names: Names


def resolved(name: str, package: str) -> str:
    """Without the dots of a relative import. '' if that would fail."""
    try:
        return importlib.util.resolve_name(name, package)
    except ImportError:
        return ""


def loaded_by(finder: Finder, name: str, *, is_projects: bool) -> list[Module]:
    """All that the import may lead to. None of it, if a library imports a large package."""
    found: dict[str, Module] = {}
    wanted = {name: None}
    pending = [name]
    for location in (each for name in pending for each in on_the_way_to(finder, name)):
        if location.path not in found and (names := _names_at(location.path)):
            package = location.name if location.folders else location.name.rpartition(".")[0]
            found[location.path] = Module(location.path, package, names)
            new = dict.fromkeys(resolved(each, package) for each in sorted(names.modules))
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
def _names_at(path: str) -> Names | None:
    """None if there is no source, or the import would have failed before it ran any."""
    with contextlib.suppress(OSError, SyntaxError, ValueError), quietly():
        names = names_of(compile(disk.content(path, whole=True), path, "exec", dont_inherit=True))
        if not names.looks_up and all(map(is_standard, names.imported)):  # the texts of a table name nothing
            names.loaded, names.texts = {each.rpartition(".")[2] for each in names.taken}, set()
        return names
    return None
