"""Whether an import finds the file that the finder does, given what the program has done to the import system."""

from __future__ import annotations

from ..source.finder import Location
from . import attributes, modules
from .heap import Function, Module
from .run import Run
from .values import FALSE, Value

#: The variables of `sys` through which a program takes over imports.
HOOKS = ("meta_path", "path_hooks", "path_importer_cache")


def is_taken_over(run: Run) -> bool:
    """Even a module that is loaded may then not be the one that an import gives."""
    slot = modules.library(run, "builtins").slots.get("__import__")
    return slot is not None and any(isinstance(atom, Function) and not atom.standin for atom in slot.value.atoms)


def doubt(run: Run, name: str, location: Location, package: Value | None) -> str:
    """Why a first import of the name may load something else, or ''."""
    if run.has_import_hooks and not location.compiled:
        return f"the program has import hooks, which may decide what `{name}` is"
    if package is None:
        is_moved = _may_be_shadowed(run, location)
    else:
        is_moved = any(_may_have_moved(run, atom) for atom in package.atoms if isinstance(atom, Module))
        is_moved = is_moved and _has_rival(run, location)
    return f"more than one module may be found as `{name}`, depending on the search path" if is_moved else ""


def may_find_elsewhere(run: Run, name: str) -> bool:
    """For a module that the finder does not find."""
    return (run.has_import_hooks or _is_changed(run)) and bool(run.finder.modules_named(name.partition(".")[0]))


def _has_rival(run: Run, location: Location) -> bool:
    return any(path != location.path for path in run.finder.modules_named(location.name.rpartition(".")[2]))


def _has_been(run: Run, change: str) -> bool:
    slot = modules.library(run, "sys").slots.get("path")
    return slot is not None and attributes.find(run, slot.value, change).atoms != FALSE.atoms


def _is_changed(run: Run) -> bool:
    return _has_been(run, "reordered") or _has_been(run, "extended") or "site" in run.modules


def _may_be_shadowed(run: Run, location: Location) -> bool:
    if location.compiled and location.origin == "stdlib":
        return False
    if _has_been(run, "reordered"):
        return _has_rival(run, location)
    if location.origin != "project" or run.finder.comes_first(location):
        return False
    # That the roots are on the search path at all is a guess.
    if _is_changed(run):
        return _has_rival(run, location)
    own = [folder for folder in run.finder.search_path if run.finder.in_roots(folder)]
    first = run.finder.find_in(location.name, own)
    return first is not None and bool(first.path) and first.path != location.path


def _may_have_moved(run: Run, package: Module) -> bool:
    if package.location is None or package.location.origin != "project":
        return False
    is_namespace = not package.location.path
    return package.shows_path or "__path__" in package.slots or (is_namespace and _is_changed(run))


def is_in_another_package(run: Run, module: Module) -> bool:
    """A relative import starts from `__package__`, which the program can set."""
    if "__package__" not in run.frame.file.text or not (value := run.heap.get(module, "__package__").present()).atoms:
        return False
    is_package = bool(module.location and module.location.folders)
    return value.constants() != [module.public_name if is_package else module.public_name.rpartition(".")[0]]
