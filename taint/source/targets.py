"""The policy, resolved against the program's source and indexed for the analysis."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from guardcore.sinks.errors import InputError, did_you_mean
from guardcore.sinks.policy import Exemption, Policy, Sink

from ..ir import nodes as ir
from ..library import catalog
from . import stdlib
from .finder import Finder
from .names import Found, Resolver, names_for

#: Exempting one of these also exempts writing to the file that it opens.
_OPENERS = ("builtins.open", "pathlib.Path.open")
_FILE_METHODS = ("io.TextIOWrapper.write", "io.TextIOWrapper.writelines", "io.TextIOWrapper.truncate")


@functools.lru_cache(maxsize=16)
def _pack_index(sinks: tuple[Sink, ...]) -> tuple[dict[str, tuple[str, ...]], dict[str, tuple[Sink, ...]]]:
    """The packs' hundreds of calls need no source, so they are indexed once."""
    by_name: dict[str, tuple[str, ...]] = {}
    declared: dict[str, tuple[Sink, ...]] = {}
    for sink in sinks:
        declared[sink.name] = (*declared.get(sink.name, ()), sink)
        for name in dict.fromkeys([sink.name, catalog.canonical(sink.name)]):
            by_name[name] = (*by_name.get(name, ()), sink.name)
    return by_name, declared


class Targets:
    """Raises `InputError` for a name of the developer's that resolves to nothing."""

    def __init__(self, policy: Policy, finder: Finder, script: str = "") -> None:
        self.policy = policy
        self.finder = finder
        self.script = script
        self._resolver = Resolver(finder, script)
        #: For each name that the analysis may meet, the declared names that it stands for.
        self.by_name: dict[str, tuple[str, ...]]
        self.sinks: dict[str, tuple[Sink, ...]]
        plain = tuple(sink for sink in policy.sinks if sink.pack and sink.kind == "call")
        by_name, sinks = _pack_index(plain)
        self.by_name, self.sinks = by_name.copy(), sinks.copy()
        #: Each sanitizer, and whether its first argument is a receiver.
        self.sanitizers: dict[str, bool] = {}
        self.parameters: dict[str, ir.Parameters] = {}
        #: By attribute name: each sink, and the key under which its owner is in `by_name`.
        self.state: dict[str, list[tuple[Sink, str]]] = {}
        #: Those entries of `state` that are not the sink itself but the variable that holds its owner.
        self.holders: set[tuple[Sink, str]] = set()
        self.checks_named: dict[str, list[Sink]] = {}
        self.exemptions: dict[str, list[tuple[Exemption, list[str]]]] = {}
        #: By package: sinks that lie inside modelled library code.
        self.hidden: dict[str, list[Sink]] = {}
        self.stdlib_objects: list[tuple[str, object]] = []

        for sink in (each for each in policy.sinks if not each.pack or each.kind != "call"):
            (self._add_state if sink.kind == "state" else self._add_call)(sink)
        for name in policy.sanitizers:
            found = self._resolve_callable("sanitizer", name)
            self._index(name, self._names(found))
            self.sanitizers[name] = any(map(self._has_receiver, found))
        for exemption in policy.exemptions:
            self._add_exemption(exemption)
        self.boundaries = {
            each for name in policy.boundaries for each in self._names(self._resolve_callable("boundary", name))
        }
        for name in policy.authority.modules or ():
            if not any(isinstance(each.node, ast.Module | None) for each in self._resolve("module", name)):
                raise self._error("module", name, "is not a module or a package")
        #: The classes of the errors that may be healed, under the names that they have when they run.
        self.errors = {each for name in policy.authority.errors or () for each in self._error_names(name)}
        self.last_names = {name.rpartition(".")[2] for name in self.by_name}

    def members(self, owner: str) -> list[tuple[str, str]]:
        """The sinks in a class: the name of each there, and its declared name."""
        prefix = f"{owner}."
        inside = [name for name in self.by_name if name.startswith(prefix) and "." not in name[len(prefix) :]]
        return [(name[len(prefix) :], each) for name in inside for each in self.by_name[name] if each in self.sinks]

    def methods_in(self, package: str, name: str) -> list[str]:
        """The sinks of this name in the classes of a package."""
        inside = (each for each in self.by_name if each.startswith(f"{package}.") and each.endswith(f".{name}"))
        return [each for each in inside if each.count(".") > 1 and any(map(self.sinks.get, self.by_name[each]))]

    def _error_names(self, name: str) -> Iterable[str]:
        for found in self._resolve_callable("error", name):
            real = found.real
            is_error = isinstance(real, type) and issubclass(real, Exception)
            if isinstance(found.node, ast.FunctionDef) or (real is not stdlib.ABSENT and not is_error):
                raise self._error("error", name, "is not a class of `Exception`")
            yield from [f"{real.__module__}.{real.__qualname__}"] if isinstance(real, type) else names_for(found)

    def _has_receiver(self, found: Found) -> bool:
        owner = found.name.rpartition(".")[0]
        decorators = [getattr(each, "id", "") for each in getattr(found.node, "decorator_list", ())]
        return "staticmethod" not in decorators and self.finder.find(owner) is None and not owner.endswith("<locals>")

    def _error(self, what: str, name: str, problem: object) -> InputError:
        where = f"{self.policy.origin}: " if self.policy.origin else ""
        return InputError(f"{where}the {what} {name!r} {problem}")

    def _resolve(self, what: str, name: str) -> list[Found]:
        try:
            return self._resolver.resolve(name)
        except InputError as error:
            raise self._error(what, name, f"resolves to nothing: {error}") from None

    def _resolve_callable(self, what: str, name: str) -> list[Found]:
        found = self._resolve(what, name)
        if all(map(_is_not_callable, found)):
            raise self._error(what, name, "is not a function or a class; declare a variable as `state`")
        return found

    @staticmethod
    def _names(found: Iterable[Found]) -> list[str]:
        return [name for each in found for name in names_for(each)]

    def _index(self, declared: str, names: Iterable[str]) -> None:
        for name in dict.fromkeys(names):
            if declared not in self.by_name.get(name, ()):
                self.by_name[name] = (*self.by_name.get(name, ()), declared)

    def _add_call(self, sink: Sink) -> None:
        self.sinks[sink.name] = (*self.sinks.get(sink.name, ()), sink)
        self._index(sink.name, [sink.name, catalog.canonical(sink.name)])
        if sink.kind == "check":
            self.checks_named.setdefault(sink.name.rpartition(".")[2], []).append(sink)
        if sink.pack:
            return
        found = self._resolve_callable("sink", sink.name)
        self._index(sink.name, self._names(found))
        for each in found:
            if each.real is not stdlib.ABSENT:
                self.stdlib_objects.append((sink.name, each.real))
                if not any(catalog.has_standin(name) or catalog.model(name) for name in names_for(each)):
                    self.hidden.setdefault(each.name.partition(".")[0], []).append(sink)
        signatures = list(filter(None, map(self._signature, found)))
        if signatures:
            self.parameters[sink.name] = signatures[-1]
        known = {name for signature in signatures for name in signature.names}
        for name in sink.args if signatures else ():
            if name not in known:
                hint = did_you_mean(name, known) or f"; it has {', '.join(signatures[-1].names) or 'none'}"
                raise self._error("sink", sink.name, f"has no parameter {name!r}{hint}")
        if sink.args and not signatures:
            raise self._error("sink", sink.name, "has no signature to check `args` against; leave `args` out")

    def _signature(self, found: Found) -> ir.Parameters | None:
        if not isinstance(found.node, ast.ClassDef):
            return found.parameters
        own = next((each.parameters for each in self._resolver.member(found, "__init__", 0) if each.node), None)
        return own and ir.Parameters(own.positional[1:], 0, own.keyword_only, own.star, own.double_star)

    def _add_state(self, sink: Sink) -> None:
        owner, _, attribute = sink.name.rpartition(".")
        if not owner:
            raise self._error("state", sink.name, "needs its module or class, as in 'settings.DEBUG'")
        places = [sink.name, catalog.canonical(f"{catalog.canonical(owner)}.{attribute}")]
        if not sink.pack:
            self._resolve("state", sink.name)
            places += [f"{name}.{attribute}" for name in self._names(self._resolve("state", owner))]
            places += [each.name for each in self._resolve("state", sink.name) if each.real is stdlib.ABSENT]
        key = f"owner of {sink.name}"
        self._index(key, (place.rpartition(".")[0] for place in places))
        for name in dict.fromkeys(place.rpartition(".")[2] for place in places):
            self.state.setdefault(name, []).append((sink, key))
        for found in self._resolve("state", owner) if not sink.pack else ():
            if isinstance(found.node, ast.Assign | ast.AnnAssign):  # replacing the owner replaces the state too
                module, _, variable = found.name.rpartition(".")
                self._index(f"holder of {sink.name}", [module])
                self.state.setdefault(variable, []).append((sink, f"holder of {sink.name}"))
                self.holders.add((sink, variable))

    def _add_exemption(self, exemption: Exemption) -> None:
        within = self._names(self._resolve_callable("exempt function", exemption.within))
        declared = {sink.name for sink in self.policy.sinks}
        names = [exemption.sink, catalog.canonical(exemption.sink)]
        if exemption.sink not in declared:
            names += self._names(self._resolve("exempt sink", exemption.sink))
        names += _FILE_METHODS if any(name in _OPENERS for name in names) else ()
        lifted = {each for name in names for each in (name, *self.by_name.get(name, ()))} & declared
        if not lifted:
            raise self._error(
                "exempt sink", exemption.sink, f"is not protected{did_you_mean(exemption.sink, declared)}"
            )
        for name in lifted:
            self.exemptions.setdefault(name, []).append((exemption, within))

    def names_of(self, thing: Any, marks: Mapping[Any, tuple[str, ...]]) -> tuple[str, ...]:
        """The declared names that a function or class stands for. A class stands for its bases too."""
        found = marks.get(thing, ())
        for each in getattr(thing, "mro", None) or (thing,):
            if each is not thing:
                found += marks.get(each, ())
            found += self.by_name.get(getattr(each, "name", ""), ())
        return tuple(dict.fromkeys(found)) if len(found) > 1 else found

    def owner_names(self, thing: Any, marks: Mapping[Any, tuple[str, ...]]) -> tuple[str, ...]:
        """The same for an object whose attribute is written."""
        own = self.by_name.get(getattr(thing, "public_name", ""), ())
        return (*own, *self.names_of(thing, marks), *self.names_of(getattr(thing, "cls", None), marks))


def _is_not_callable(found: Found) -> bool:
    if found.real is not stdlib.ABSENT:
        return not callable(found.real)
    literal = isinstance(getattr(found.node, "value", None), ast.List | ast.Dict | ast.Set | ast.Tuple | ast.JoinedStr)
    constant = getattr(getattr(found.node, "value", None), "value", None)
    return isinstance(found.node, ast.Module) or literal or isinstance(constant, str | int | float | bytes)
