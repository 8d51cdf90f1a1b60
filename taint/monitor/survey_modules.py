"""What surveyed code may do to modules: load them, and write their variables other than by name."""

from __future__ import annotations

import sys
import types
from typing import Any

from ..bytecode import peek
from . import callees, reshaping, unloaded
from .ghost_heap import World
from .labels import Label
from .names import TO_LOCALS, Names
from .standing import Reached
from .unwalked import Unwalked

_TO_GLOBALS = frozenset(("__globals__", "f_globals"))
_OWNERS = (type, types.ModuleType)


def _why_unfollowed(names: Names, namespaces: list[Any]) -> str | None:
    if not all(map(TO_LOCALS.isdisjoint, (names.loaded, names.variables, names.texts))):
        return "code that reads a frame's variables is skipped, and what it would have changed cannot be followed"
    return unloaded.UNKNOWN_CODE if unloaded.is_loaded_by(names, namespaces) else None


class Modules:
    def __init__(self, world: World, code: Reached) -> None:
        self._world, self._code = world, code
        #: Those that the project's code holds in a variable, and uses other than to get at an attribute.
        self.named: set[int] = set()
        #: Those that it gets by an import, or as an attribute of another.
        self.plain: set[int] = set()
        #: What the code of libraries imports, and why it cannot be followed. That counts only in a small survey.
        self._lazy: list[str] = []
        self._unfollowed: str | None = None
        self._stored_on: list[tuple[Any, str]] = []
        self._stored_within: set[tuple[str, str]] = set()
        #: The namespaces that it may write to as dictionaries, and whether any function's or frame's is among them.
        self._opened: dict[int, Any] = {}
        self._opens_any = self._library_opens = False

    def add(self, names: Names, scopes: list[Any]) -> list[Any]:
        """Gives the modules that this code imports: loaded ones, and the code of the others."""
        scope, namespaces = scopes[-1], [each for each in scopes if type(each) is dict]
        package = dict.get(scope, "__package__") or ""
        for holder, name in names.stored_on:
            owners = (sys.modules.get(holder), *(each.get(holder) for each in namespaces))
            self._stored_on += [(each, name) for each in owners if peek.is_a(each, _OWNERS)]
        self._stored_within |= names.stored_on
        if names.imports_all or ("globals" in names.variables and names.changed):
            self._opened[id(scope)] = scope
        opens_any = not _TO_GLOBALS.isdisjoint(names.changed)
        loaded = [sys.modules.get(unloaded.resolved(each, package)) for each in names.imported | names.asked_for]
        self.plain.update(map(id, loaded))
        wanted = [unloaded.resolved(each, package) for each in sorted(names.modules)]
        unfollowed = None if callees.is_standard_scope(scope) else _why_unfollowed(names, namespaces)
        if not self._world.monitor.protected.is_projects(scope):
            self._lazy += wanted
            self._unfollowed, self._library_opens = self._unfollowed or unfollowed, self._library_opens or opens_any
            return loaded
        self._opens_any = self._opens_any or opens_any
        if unfollowed:
            self._world.stop("unread-code", unfollowed)
        self.named.update(id(each.get(name)) for each in namespaces for name in names.handed)
        return [*loaded, *self._load(wanted, is_projects=True)]

    def for_libraries(self) -> list[Unwalked]:
        wanted, self._lazy = self._lazy, []
        return self._load(wanted, is_projects=False)

    def count_libraries(self) -> None:
        self._opens_any = self._opens_any or self._library_opens
        if self._unfollowed:
            self._world.stop("unread-code", self._unfollowed)

    def _load(self, wanted: list[str], *, is_projects: bool) -> list[Unwalked]:
        new = [each for each in wanted if (each, is_projects) not in self._code.imports]
        self._code.imports.update((each, is_projects) for each in new)
        return [part for each in new for part in unloaded.skipped(self._world, each, is_projects=is_projects)]

    def mark(self, owners: list[Any], label: Label) -> list[Any]:
        """Gives the classes on which it stores a special method."""
        heap, stored_on = self._world.marks, list(self._stored_on)
        for module in (each for each in owners if type(each) is types.ModuleType):
            own = vars(module) if callees.is_standard_scope(vars(module)) else {}
            stored_on += [(own[holder], name) for holder, name in self._stored_within if holder in own]
        for owner, name in (each for each in stored_on if peek.is_a(each[0], _OWNERS)):
            heap.set_attribute(owner, name, label.joined(heap.attribute(owner, name)), reshapes=label)
        for scope in (each for each, _ in self._code.globals.values()) if self._opens_any else self._opened.values():
            heap.set_whole(scope, label)
        return [owner for owner, name in stored_on if name in reshaping.NAMES]
