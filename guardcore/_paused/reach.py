"""Which places at the site a heal is free to write. This is advice: each heal is still judged as a whole."""

from __future__ import annotations

import argparse
import ast
import keyword
import sys
import types
from collections.abc import Iterator
from typing import Any

import attrs

from .. import _checking
from .._request import Case, Request
from .._verdict import HEAL
from ..taint.bytecode import peek
from ..taint.source.finder import Finder
from ..taint.static import prove, threads
from ..taint.static.results import Flow
from . import stack, values

_PARTS = 12
_MAX_ROUNDS = 24


@attrs.frozen
class Place:
    """A variable, or a key or attribute in one."""

    name: str
    variable: str
    #: A statement that makes it healed.
    write: str
    #: None until it is known to be free, or to reach these.
    sinks: tuple[str, ...] | None = None


def places_at(statement: ast.stmt, variables: dict[str, Any], finder: Finder) -> list[Place]:
    """What the failed statement was to write comes first."""
    found = [*_targets(statement)]
    for name, value in variables.items():
        found += [Place(name, name, f"{name} = {name}"), *_parts(name, value, finder)]
    return list({place.name: place for place in found}.values())


def _targets(statement: ast.stmt) -> Iterator[Place]:
    written = [*getattr(statement, "targets", ()), getattr(statement, "target", None)]
    for node in written if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign) else ():
        for part in ast.walk(node) if node else ():
            if isinstance(part, ast.Name | ast.Attribute | ast.Subscript) and isinstance(part.ctx, ast.Store):
                name = ast.unparse(part)
                yield Place(name, name, f"{name} = {name}")


def _has_parts(value: Any, finder: Finder) -> bool:
    """The fields of a library's object are no place for a heal, and reading one would leave the others unproved."""
    module = sys.modules.get(peek.type_slot(type(value), "__module__"))
    is_own = type(module) is types.ModuleType and stack.is_own(vars(module), finder)
    return peek.is_a(value, (dict, types.SimpleNamespace, argparse.Namespace)) or (
        is_own and not peek.is_a(value, tuple)
    )


def _parts(name: str, value: Any, finder: Finder) -> Iterator[Place]:
    for key, _ in values.parts(value, _PARTS) if _has_parts(value, finder) else ():
        if type(key) is str and len(key) <= 40 and (peek.is_a(value, dict) or _is_attribute(key)):
            part = f"{name}[{key!r}]" if peek.is_a(value, dict) else f"{name}.{key}"
            yield Place(part, name, f"{part} = {part}")
    if peek.is_exactly(value, (list, set)) or (type(value) is dict and len(value) > _PARTS):
        yield Place(f"the contents of {name}", name, f"{name}.clear()")


def _is_attribute(name: str) -> bool:
    return name.isidentifier() and name.isascii() and not keyword.iskeyword(name) and not name.startswith("__")


def followed(places: list[Place], case: Case) -> list[Place]:
    """Write all of them at once, take out those from which a path starts, and go on until the rest is proved."""
    site, targets = case.site, case.targets
    found = {place.name: place for place in places}
    remaining, spent = list(places), case.steps
    for _ in range(_MAX_ROUNDS):
        if not (site and targets and case.question and remaining) or spent > prove.BUDGET:
            break
        text = "".join(f"{line}\n" for line in ["pass", *(place.write for place in remaining)])
        answer = threads.on_fresh_stack(
            lambda text=text: prove.prove(  # type: ignore[misc]
                attrs.evolve(_checking.question_for(text, site, Request(text)), supposed=True), targets
            )
        )
        spent += answer.steps
        if not answer.flows:
            found |= {place.name: attrs.evolve(place, sinks=()) for place in remaining}
            break
        blamed: dict[int, list[str]] = {}
        for flow in answer.flows:
            if 2 <= _line_in_the_heal(flow) < len(remaining) + 2:
                blamed.setdefault(_line_in_the_heal(flow) - 2, []).extend([flow.sink] if flow.sink else [])
        if not blamed:
            break
        for index, sinks in blamed.items():
            found[remaining[index].name] = attrs.evolve(remaining[index], sinks=tuple(dict.fromkeys(sinks)) or None)
        remaining = [place for index, place in enumerate(remaining) if index not in blamed]
    return list(found.values())


def _line_in_the_heal(flow: Flow) -> int:
    return next((step.line for step in flow.path if step.file == HEAL and step.line > 1), 0)
