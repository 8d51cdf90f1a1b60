"""astroid, set up so that it reads source and never imports or runs anything.

The set-up is process-wide and astroid can be wrong, so only the `sinks` command uses this. No verdict does.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import astroid
from astroid.builder import AstroidBuilder
from astroid.manager import AstroidManager

from .taint.library import catalog
from .taint.source import files
from .taint.source.finder import Finder, Location

Node = Any


class Inference:
    def __init__(self, finder: Finder, names: Iterable[str]) -> None:
        """`names` are the dotted names that matter. A standard module is built from those and its stand-in."""
        self._finder, self._names = finder, sorted(names)
        manager = AstroidManager()
        self._builder = AstroidBuilder(manager, apply_transforms=False)
        self._modules: dict[str, Node] = {"builtins": manager.builtins_module}
        # Left to itself, astroid imports C modules and asks the finders on `sys.meta_path`.
        AstroidManager.ast_from_module_name = lambda _, name, *more, **options: self._import(name)

    def module(self, path: str) -> Node:
        """Raises `Unreadable`."""
        name = self._finder.module_name(path)
        known = self._modules.get(name)
        return known if known and known.file == path else self._build(name, files.read(path).text, path)

    def _build(self, name: str, text: str, path: str) -> Node:
        self._modules.setdefault(name, None)  # a cycle of imports ends here
        try:
            module = self._builder.string_build(text, name, path)
        except (astroid.AstroidError, RecursionError) as error:
            raise files.Unreadable(f"{path} cannot be read: {type(error).__name__}") from None
        module.package = path.endswith("__init__.py") or not path
        self._modules[name] = self._modules[name] or module
        return module

    def _import(self, name: str) -> Node:
        if name not in self._modules:
            top = self._finder.find(name.partition(".")[0])
            try:
                if top is None or top.origin == "stdlib":
                    self._library(name)
                elif location := self._finder.find(name):
                    self._source(location)
            except files.Unreadable:
                pass
        if self._modules.get(name) is None:
            raise astroid.AstroidImportError(modname=name)
        return self._modules[name]

    def _source(self, location: Location) -> None:
        self._build(location.name, files.read(location.path).text if location.path else "", location.path)

    def _library(self, name: str) -> None:
        known = catalog.canonical(name)
        standin = catalog.STANDINS / f"{known}.model"
        members: dict[str, list[str]] = {}
        for full in self._names:
            if full.startswith(f"{known}."):
                first, *rest = full.removeprefix(f"{known}.").split(".")
                members.setdefault(first, []).extend(rest[:1])
        stubs = [
            f"class {first}:\n    pass\n" + "".join(f"    def {method}(self): pass\n" for method in methods)
            for first, methods in members.items()
            if not catalog.definition(known, first) and (first[0].isupper() or first == known or not methods)
        ]
        if stubs or standin.exists() or members:
            self._build(name, "\n".join([standin.read_text("utf-8") if standin.exists() else "", *stubs]), "")

    def names(self, node: Node) -> list[str]:
        """The dotted names of what an expression may be. A method also has those of the methods it overrides."""
        if isinstance(node, astroid.nodes.Name) and node.lookup(node.name)[0] is self._modules["builtins"]:
            return [f"builtins.{node.name}"]
        found = []
        for value in self._infer(node):
            if isinstance(value, astroid.Instance) and not isinstance(value, astroid.BoundMethod):
                continue
            if isinstance(value, astroid.nodes.LocalsDictNodeNG | astroid.UnboundMethod):
                found.append(value.qname())
                owner = value.parent.frame() if value.parent else None
                found += [f"{base}.{value.name}" for base in self._lineage(owner)]
        return [catalog.canonical(name) for name in found]

    def owners(self, node: Node) -> list[str]:
        """The dotted names of the module or the classes that an expression's attributes belong to."""
        values = [value._proxied if isinstance(value, astroid.Instance) else value for value in self._infer(node)]
        modules = [value.name for value in values if isinstance(value, astroid.nodes.Module)]
        return [catalog.canonical(name) for name in (*modules, *(n for value in values for n in self._lineage(value)))]

    def _lineage(self, cls: Node) -> list[str]:
        if not isinstance(cls, astroid.nodes.ClassDef):
            return []
        try:
            return [each.qname() for each in (cls, *cls.ancestors())]
        except (astroid.AstroidError, RecursionError):
            return [cls.qname()]

    @staticmethod
    def _infer(node: Node) -> list[Node]:
        try:
            return [value for value in node.infer() if value is not astroid.Uninferable]
        except Exception:  # astroid raises all kinds on code that it does not expect; a person reads the result
            return []
