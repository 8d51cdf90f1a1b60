"""Verdicts on source, kept with all that they were made from. One is used again only if none of that has changed.

It imports the analysis only when it has to ask, since that takes longer than most checks.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import json
import os
import sys
from collections.abc import Hashable
from typing import Any

import attrs

from . import _cache_folder, _environment
from ._request import Request
from ._verdict import Finding, Scope, Step, Verdict
from .taint.source import disk

_IN_MEMORY = 256
#: Of a key's hex digits, these name its file. So there are at most 4,096, and a new one takes an old one's place.
_NAME_DIGITS = 3
_verdicts: dict[Hashable, tuple[Verdict, disk.Seen]] = {}


def verdict(request: Request) -> Verdict:
    """For a caller it is kept in memory, and for the command in the user's cache folder. Raises `InputError`."""
    finder = _environment.finder_for(request.roots, request.python)
    policy = _environment.policy_for(request.sinks, finder)
    in_memory = request.caller is not None
    texts = (request.patch, request.at, request.traceback, request.then, _environment.main_file() if in_memory else "")
    places = (request.has_default_roots, finder.roots, finder.search_path, finder.stdlib, _current_folder())
    key = (*texts, *places, policy)
    is_plain = all(type(each) in (str, bytes, type(None)) for each in texts)
    known = None if not is_plain else _verdicts.get(key) if in_memory else _load(_digest(key))
    if known and disk.is_unchanged(known[1]):
        return known[0]
    from . import _checking

    with disk.noting() as seen:
        case = _checking.hear(attrs.evolve(request, sinks=policy, finder=finder))
    # A diff has no question, and nor has a failure of the guard.
    if is_plain and case.question:
        _keep(key, case.verdict, seen) if in_memory else _store(_digest(key), case.verdict, seen)
    return case.verdict


def _current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""


def _keep(key: Hashable, found: Verdict, seen: disk.Seen) -> None:
    _verdicts[key] = (found, seen)
    for oldest in list(_verdicts)[:-_IN_MEMORY]:
        _verdicts.pop(oldest, None)


@functools.cache
def _version() -> str:
    """Of the format and of the analysis: any change to the guard, its parser or the interpreter makes another."""
    parser = importlib.util.find_spec("libcst")
    paths = [parser.origin if parser and parser.origin else __file__]
    for folder, inner, names in os.walk(os.path.dirname(__file__), followlinks=True):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        paths += (os.path.join(folder, name) for name in sorted(names))
    states = ((each.st_mtime_ns, each.st_ctime_ns, each.st_size) for each in map(os.stat, paths))
    return ascii([sys.version, sys.base_prefix, sys.path, *zip(paths, states, strict=True)])


def _digest(key: Hashable) -> str:
    return hashlib.sha256((_version() + ascii(key)).encode()).hexdigest()


def _load(digest: str) -> tuple[Verdict, disk.Seen] | None:
    data = _cache_folder.load("verdicts", digest[:_NAME_DIGITS], digest.encode())
    with contextlib.suppress(ValueError, LookupError, TypeError):
        stored, seen = json.loads(data or b"")
        findings = (
            Finding(**_frozen({**each, "path": [Step(**step) for step in each["path"]]})) for each in stored["findings"]
        )
        found = Verdict(stored["heal"], tuple(findings), Scope(**_frozen(stored["scope"])))
        return found, {(kind, path): summary for kind, path, summary in seen}
    return None


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in fields.items()}


def _store(digest: str, found: Verdict, seen: disk.Seen) -> None:
    data = json.dumps([attrs.asdict(found), [[*look, summary] for look, summary in seen.items()]])
    _cache_folder.store("verdicts", digest[:_NAME_DIGITS], digest.encode(), data.encode())
