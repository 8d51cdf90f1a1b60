"""Code of the program's that runs, or will run, where the pass does not follow it.

What such code changed before the heal is unknown too, so it stands against a proof whether or not it met healed state.
"""

from __future__ import annotations

import sys

from ..library import catalog
from ..source import stdlib
from . import opaque, reading
from .heap import REST, Class, Obj
from .results import Step
from .run import Run
from .values import Const, Native, Unknown, Value, item_key, one, unknown

#: In a logging configuration, these name code.
_FACTORIES = ("class", "()", "listener", "queue")
_EXTERNAL = "ext://"


def lose_track(run: Run, reason: str) -> None:
    """An installed package is assumed to leave the program's own code alone."""
    module = run.frame.visible.module
    if run.untracked is None and (module.location is None or module.is_own):
        run.untracked = Step(*run.place(), reason)


def unfollowed_call(run: Run, name: str, values: list[Value]) -> None:
    """A function of the standard library that has no model may load code, or keep a callback for later."""
    library = name.partition(".")[0].lstrip("_")
    if library not in sys.stdlib_module_names:
        return
    if catalog.loads_code(name):
        lose_track(run, f"`{name}` may load or replace the program's code")
    elif name.startswith("logging.config."):
        if name != "logging.config.dictConfig" or _names_own_code(run, values):
            run.hooked.setdefault("logging", unknown("the configuration of `logging` may name the program's code"))
    elif _has_own_code(values) and not isinstance(stdlib.lookup(name), type):  # an instance keeps it for itself
        kept(run, name)


def kept(run: Run, name: str) -> None:
    """The library's function or variable of this name has been given code of the program's."""
    library = name.partition(".")[0].lstrip("_")
    if catalog.hooks_the_interpreter(name.lstrip("_")):
        lose_track(run, f"what `{name}` is given may run at any time")
    elif library not in ("builtins", "typing"):
        run.hooked.setdefault(library, unknown(f"`{name}` may have kept code of the program's"))


def library_of(run: Run, atom: Obj) -> str:
    """The standard module whose class this is, if the running code is the program's own. Else ''."""
    if not isinstance(atom, Class) or atom.born or run.frame.standin or not run.frame.module.is_own:
        return ""
    library = atom.name.partition(".")[0]
    found = run.finder.find(library) if library else None
    return library if found and found.origin == "stdlib" else ""


def _has_own_code(values: list[Value]) -> bool:
    return any(not isinstance(atom, Native | Unknown) for atom in opaque.callables(values).atoms)


def _names_own_code(run: Run, values: list[Value]) -> bool:
    parts = list(reading.contents(run, values))
    if _has_own_code(parts):
        return True
    for atom in (atom for value in parts for atom in value.atoms):
        if isinstance(atom, Unknown) or (isinstance(atom, Obj) and atom.kind in ("data", "opaque")):
            return True
        is_reference = isinstance(atom, Const) and str(atom.value).startswith(_EXTERNAL)
        if is_reference and not _is_library_name(run, one(atom)):
            return True
        if isinstance(atom, Obj) and atom.kind == "dict":
            named = [run.heap.get(atom, key).present() for key in (*map(item_key, _FACTORIES), REST)]
            if any(value.atoms and not _is_library_name(run, value) for value in named):
                return True
    return False


def _is_library_name(run: Run, value: Value) -> bool:
    names = value.constants()
    found = [run.finder.find(str(name).removeprefix(_EXTERNAL).partition(".")[0]) for name in names or ()]
    return names is not None and all(each and each.origin == "stdlib" for each in found)
