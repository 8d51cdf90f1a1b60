"""What a dotted name of the policy resolves to, from source alone."""

from __future__ import annotations

import ast
import builtins
import inspect
import sys
from collections.abc import Iterator

import attrs

from guardcore.sinks.errors import InputError, did_you_mean

from ..ir import nodes as ir
from ..library import catalog
from . import files, stdlib
from .finder import Finder, Location

_MAX_HOPS = 12


@attrs.frozen
class Found:
    """One thing that the name may stand for."""

    name: str
    #: A module, a definition, or the statement that assigns a variable. None if there is no source to look at.
    node: ast.AST | None = None
    module: Location | None = None
    #: The object itself, if it is part of the standard library.
    real: object = stdlib.ABSENT

    @property
    def parameters(self) -> ir.Parameters | None:
        if isinstance(self.node, ast.FunctionDef | ast.AsyncFunctionDef):
            return parameters_of(self.node.args)
        return _real_parameters(self.real) if callable(self.real) else None


def parameters_of(spec: ast.arguments) -> ir.Parameters:
    return ir.Parameters(
        tuple(arg.arg for arg in (*spec.posonlyargs, *spec.args)),
        len(spec.posonlyargs),
        tuple(arg.arg for arg in spec.kwonlyargs),
        spec.vararg.arg if spec.vararg else None,
        spec.kwarg.arg if spec.kwarg else None,
    )


def _real_parameters(function: object) -> ir.Parameters | None:
    try:
        listed = inspect.signature(function).parameters.values()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None

    def named(*kinds: object) -> tuple[str, ...]:
        return tuple(each.name for each in listed if each.kind in kinds)

    kind = inspect.Parameter
    star, double_star = (next(iter(named(each)), None) for each in (kind.VAR_POSITIONAL, kind.VAR_KEYWORD))
    positional = named(kind.POSITIONAL_ONLY, kind.POSITIONAL_OR_KEYWORD)
    return ir.Parameters(positional, 0, named(kind.KEYWORD_ONLY), star, double_star)


class Resolver:
    def __init__(self, finder: Finder, script: str = "") -> None:
        self.finder = finder
        self.script = script

    def resolve(self, name: str, hops: int = 0) -> list[Found]:
        """Raises `InputError`, with the nearest name, if there is no such thing."""
        first, *rest = name.split(".")
        found = self._top(first)
        for index, part in enumerate(rest):
            owners, found = found, [each for owner in found for each in self.member(owner, part, hops)]
            if not found:
                owner = ".".join([first, *rest[:index]])
                known = {each for one in owners for each in self._member_names(one)}
                raise InputError(f"{owner!r} has no {part!r}{did_you_mean(part, known, f'{owner}.')}")
        return found

    def _top(self, name: str) -> list[Found]:
        if name == "__main__" and self.script:
            return [self._module(Location(self.finder.module_name(self.script), self.script))]
        if location := self.finder.find(name):
            return [self._module(location)]
        if hasattr(builtins, name):
            return [Found(f"builtins.{name}", real=getattr(builtins, name))]
        own, installed = (
            {entry.removesuffix(".py") for folder in folders for entry in self.finder.listing(folder)}
            for folders in (self.finder.roots, self.finder.folders())
        )
        hint = did_you_mean(name, own) or did_you_mean(name, installed | sys.stdlib_module_names)
        raise InputError(f"there is no module {name!r} under the roots or installed{hint}")

    def _module(self, location: Location) -> Found:
        name = self.finder.module_name(location.path) if location.path else location.name
        real = stdlib.lookup(location.name) if location.origin == "stdlib" else stdlib.ABSENT
        try:
            tree = (
                files.read(location.path).tree if location.path else None if location.compiled else ast.Module([], [])
            )
        except files.Unreadable:
            tree = None
        return Found(name, tree, location, real)

    def member(self, owner: Found, part: str, hops: int) -> list[Found]:
        name, node = f"{owner.name}.{part}", owner.node
        if part == "<locals>":
            return [attrs.evolve(owner, name=name)]
        if owner.real is not stdlib.ABSENT:
            return self._real_member(owner, part)
        if hops > _MAX_HOPS or node is None:  # compiled or unreadable: there is nothing to check the name against
            return [Found(name)] if hops <= _MAX_HOPS else []
        if isinstance(node, ast.Assign | ast.AnnAssign):
            made = node.value.func if isinstance(node.value, ast.Call) else None
            classes = [each for each in self._named(owner, made, hops) if isinstance(each.node, ast.ClassDef)]
            found = [each for cls in classes for each in self.member(cls, part, hops + 1)]
            return [Found(name), *found] if found or not classes else []
        found = list(self._bindings(owner, part, hops))
        if isinstance(node, ast.Module) and owner.module and (child := self.finder.find(f"{owner.module.name}.{part}")):
            found.append(self._module(child))
        if isinstance(node, ast.ClassDef) and not found:
            if part in _instance_attributes(node):
                return [Found(name)]
            found = [each for base in self._bases(owner, hops) for each in self.member(base, part, hops + 1)]
        dynamic = not found and part != "__getattr__" and any(self._bindings(owner, "__getattr__", hops))
        declared = (
            (each.names for each in ast.walk(node) if isinstance(each, ast.Global)) if not found and not hops else ()
        )
        return [Found(name)] if dynamic or any(part in names for names in declared) else found

    def _real_member(self, owner: Found, part: str) -> list[Found]:
        name = f"{owner.name}.{part}"
        real = stdlib.lookup(name)
        if real is not stdlib.ABSENT:
            return [Found(name, real=real)]
        if isinstance(owner.real, type) and (location := self.finder.find(owner.real.__module__)) and location.path:
            classes = [each for each in ast.walk(files.read(location.path).tree) if isinstance(each, ast.ClassDef)]
            if any(each.name == owner.real.__name__ and part in _instance_attributes(each) for each in classes):
                return [Found(name)]
        return []

    def _bindings(self, owner: Found, part: str, hops: int) -> Iterator[Found]:
        name = f"{owner.name}.{part}"
        for node in files.scope_statements(getattr(owner.node, "body", [])):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    if alias.name == "*" or (alias.asname or alias.name) == part:
                        source = f"{self._origin(owner, node)}.{part if alias.name == '*' else alias.name}"
                        yield from self._quietly(source, hops) or ([] if alias.name == "*" else [Found(source)])
            elif part in files.bound_names(node):
                if isinstance(node, ast.Import):
                    alias = next(each for each in node.names if (each.asname or each.name.partition(".")[0]) == part)
                    yield from self._quietly(alias.name if alias.asname else part, hops)
                    continue
                same = self._named(owner, node.value, hops) if isinstance(node, ast.Assign) else []
                yield from same or [Found(name, node, owner.module)]

    def _origin(self, owner: Found, node: ast.ImportFrom) -> str:
        if not node.level or owner.module is None:
            return node.module or ""
        package = owner.module.name.split(".")
        climbed = node.level - bool(owner.module.folders)
        return ".".join([*package[: len(package) - climbed], *filter(None, [node.module])])

    def _quietly(self, name: str, hops: int) -> list[Found]:
        try:
            return self.resolve(name, hops + 1) if hops < _MAX_HOPS else []
        except InputError:
            return []

    def _named(self, owner: Found, node: ast.expr | None, hops: int) -> list[Found]:
        """What an expression that is only a dotted name stands for in the owner's module."""
        if isinstance(node, ast.Subscript):
            return self._named(owner, node.value, hops)
        if isinstance(node, ast.Attribute):
            return [
                each for one in self._named(owner, node.value, hops) for each in self.member(one, node.attr, hops + 1)
            ]
        if not isinstance(node, ast.Name) or owner.module is None or hops >= _MAX_HOPS:
            return []
        scopes = [owner] if isinstance(owner.node, ast.ClassDef) else []
        found = [
            each for scope in (*scopes, self._module(owner.module)) for each in self._bindings(scope, node.id, hops + 4)
        ]
        return found or self._quietly(f"builtins.{node.id}", hops)

    def _bases(self, owner: Found, hops: int) -> list[Found]:
        assert isinstance(owner.node, ast.ClassDef)
        return [each for base in owner.node.bases for each in self._named(attrs.evolve(owner, node=None), base, hops)]

    def _member_names(self, owner: Found) -> set[str]:
        if owner.real is not stdlib.ABSENT:
            return set(dir(owner.real))
        body = getattr(owner.node, "body", [])
        names = {name for node in files.scope_statements(body) for name in files.bound_names(node)}
        if isinstance(owner.node, ast.ClassDef):
            return names | _instance_attributes(owner.node)
        folders = owner.module.folders if owner.module and isinstance(owner.node, ast.Module) else ()
        return names | {entry.removesuffix(".py") for folder in folders for entry in self.finder.listing(folder)}


def _instance_attributes(cls: ast.ClassDef) -> set[str]:
    stores = (node for node in ast.walk(cls) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    slots = (node for node in cls.body if isinstance(node, ast.Assign) and "__slots__" in files.bound_names(node))
    texts = {str(part.value) for node in slots for part in ast.walk(node) if isinstance(part, ast.Constant)}
    return {node.attr for node in stores} | texts


def names_for(found: Found) -> list[str]:
    """Every name under which the analysis may meet it."""
    if found.real is stdlib.ABSENT:
        return [found.name, catalog.canonical(found.name)]
    home = catalog.real_name(found.real)
    return [catalog.canonical(found.name), *([home] if stdlib.lookup(home) is found.real else [])]
