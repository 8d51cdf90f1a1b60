"""What the arguments of a request mean here: the roots, the search path, the policy and the site's file."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs

from . import _declarations
from ._declarations import Sink
from .sinks import loading
from .sinks.errors import InputError
from .sinks.policy import Policy
from .taint.source import disk
from .taint.source.finder import Finder

# It imports nothing that a project file could stand in for.
_ASK_FOR_PATH = "import os, sys; print(os.path.dirname(os.__file__), *filter(None, sys.path), sep='\\n')"


def finder_for(roots: Any, python: str | None = None) -> Finder:
    given = _listed(roots)
    for root in given:
        if not isinstance(root, str | os.PathLike):
            raise InputError(f"a root is the path of a folder, not {root!r:.60}")
        if not os.path.isdir(root):
            raise InputError(f"the root {os.fspath(root)} is not a folder")
    stdlib, *search_path = (
        _search_path(python) if python else ["", *(each for each in sys.path if isinstance(each, str))]
    )
    real = [os.path.realpath(root) for root in given or [os.curdir]]
    return Finder(list(dict.fromkeys(real)), [os.path.realpath(folder) for folder in search_path], stdlib)


def _listed(given: Any) -> list[Any]:
    """An argument that may be nothing, one thing or several."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | os.PathLike)
    return list(given) if is_several else [] if given is None else [given]


def _search_path(python: str) -> list[str]:
    import subprocess

    inside = (os.path.join(python, *parts) for parts in (("bin", "python"), ("Scripts", "python.exe")))
    command = [next(filter(os.path.isfile, inside), python), "-c", _ASK_FOR_PATH]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(f"cannot run the interpreter {python}: {getattr(error, 'strerror', None) or error}") from None
    folders = os.fsdecode(done.stdout).splitlines()
    if not folders or not os.path.isfile(os.path.join(folders[0], "os.py")):
        raise InputError(f"{python} is not a Python interpreter")
    return folders


def policy_for(sinks: Any, finder: Finder) -> Policy:
    if isinstance(sinks, Policy):
        return sinks
    if isinstance(sinks, _declarations.Policy):
        return sinks._declared
    if isinstance(sinks, str | os.PathLike):
        return loading.load(sinks)
    added = tuple((each if isinstance(each, Sink) else Sink.call(each))._declared for each in _listed(sinks))
    nearest = loading.nearest(Path(finder.roots[0]))
    return attrs.evolve(nearest, sinks=(*nearest.sinks, *added), origin="") if added else nearest


def main_file() -> str:
    """The file that runs as `__main__` in this process, as Python names it, or nothing."""
    path = getattr(sys.modules.get("__main__"), "__file__", None)
    return path if isinstance(path, str) else ""


def position(at: object, roots: Iterable[str]) -> tuple[str, str, int]:
    """For `FILE:LINE`: the file as it was named, its real path, and the line."""
    name, _, number = str(at).strip().rpartition(":")
    if not name or not number.isascii() or not number.isdigit() or len(number) > 9:
        raise InputError(f"the site must be FILE:LINE, not {at!r}")
    path = next(filter(disk.is_file, (os.path.join(folder, name) for folder in ("", *roots))), None)
    if path is None:
        raise InputError(f"the site's file does not exist: {name}")
    return name, disk.real(path), int(number)
