"""Reading a package by its names alone, to list all that it can use of the standard library.

A function can run if reachable code mentions its name. Whatever would let code be reached in another way, such as a
module used as a value or an attribute by any computed name, breaks the seal.
"""

from __future__ import annotations

import ast
import builtins
import datetime
import io
import types
from collections.abc import Iterable

import attrs

from ...library import catalog
from ...source import files, stdlib
from ...source.files import SourceFile
from ...source.finder import Finder, Location
from . import spelling
from .spelling import Function

MAX_LINES = 100_000
_MAX_ALIASES = 1000
_BY_NAME = ("getattr", "setattr", "delattr", "hasattr")
_GETTERS = ("operator.attrgetter", "operator.methodcaller")
_FORWARDERS = ("__getattr__", "__getattribute__")
#: With these, a method can be called without being named.
_LISTERS = ("__dict__", "vars", "locals")
#: Library code calls these on what it is handed.
_PROTOCOLS = frozenset(("filter", "handle", "aclose", "asend", "athrow")).union(
    *map(dir, (dict, list, set, str, types.GeneratorType, io.BytesIO, datetime.tzinfo))
)


class Unsealed(Exception):
    """The package may do more than work on what it is handed."""


@attrs.define(eq=False)
class _Module:
    location: Location
    file: SourceFile | None
    #: For each name that an import binds anywhere in the file, the dotted names that it may stand for.
    imports: dict[str, dict[str, None]] = attrs.Factory(dict)
    stars: list[str] = attrs.Factory(list)
    #: The functions and classes at its top level.
    defined: set[str] = attrs.Factory(set)


@attrs.frozen
class _Place:
    module: _Module
    function: Function | None = None
    variables: frozenset[str] = frozenset()
    #: It is inside an `if` or a `try`, where an import may well find nothing.
    optional: bool = False


class Survey:
    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        self.modules: dict[str, _Module] = {}
        #: The names in the standard library that reachable code uses.
        self.used: dict[str, None] = {}
        self.absent: dict[str, None] = {}
        self.lines = 0
        #: Code may set attributes of objects that are not its own.
        self.sets_any_attribute = False
        #: Code reads attributes under any name, though only of `self` or of a class that it names.
        self.reads_any_attribute = False
        #: The names of all classes that its code defines, and of all functions and methods.
        self.classes: set[str] = set()
        self.functions: set[str] = set()
        #: The attributes that its code sets or deletes, other than those of `self`.
        self.written: set[str] = set()
        self.mentioned: set[str] = set()
        self._prefixes: tuple[str, ...] = ()
        self._lists_methods = False
        self._pending: list[tuple[_Place, ast.AST]] = []
        #: The functions that nothing but their name leads to, and whether each is a method.
        self._named_only: dict[ast.AST, bool] = {}
        self._unreached: dict[Function, _Place] = {}

    @property
    def paths(self) -> list[str]:
        return [module.file.path for module in self.modules.values() if module.file]

    def load(self, name: str) -> _Module | None:
        """An installed module, with its parents. None for one of the standard library, or one that is not there."""
        if name in self.modules:
            return self.modules[name]
        parent = name.rpartition(".")[0]
        location = self.finder.find(name) if not parent or self.load(parent) else None
        if location is None or location.origin == "stdlib":
            return None
        if location.origin == "project" or location.compiled:
            raise Unsealed(f"it imports `{name}`")
        module = self.modules[name] = _Module(location, self._read(location))
        if module.file:
            self._outline(module, module.file.tree)
            self._pending.append((_Place(module), module.file.tree))
        return module

    def of_heal(self, name: str, heal: ast.Module) -> list[str]:
        """Follow a heal in this module, and give the names in the standard library that its own text uses."""
        others, pending, self.used, self._pending = self.used, self._pending, {}, []
        self._note_imports(self.modules[name], heal)
        work: list[tuple[_Place, ast.AST]] = [(_Place(self.modules[name]), heal)]
        for place, node in work:
            work += self._visit(place, node)
        own, self.used, self._pending = list(self.used), others | self.used, pending + self._pending
        return own

    def finish(self, asked: Iterable[str]) -> None:
        """Follow all that can run, given the attributes that the program reads."""
        names = sorted(asked)
        for name in names:
            self._mention(name)
        while self._pending:
            while self._pending:
                inner = self._visit(*self._pending.pop())
                self._pending += inner
            for module in list(self.modules.values()):
                for name in names:  # the program may read it from any module
                    self._use(module.location.name, [name], may_be_module=True)
            for function in [each for each in self._unreached if self._is_reached(each)]:
                self._pending += self._body(self._unreached.pop(function), function)

    def _read(self, location: Location) -> SourceFile | None:
        try:
            file = self.finder.read(location.path) if location.path else None
        except files.Unreadable as error:
            raise Unsealed(str(error)) from None
        self.lines += len(file.lines) if file else 0
        if self.lines > MAX_LINES:
            raise Unsealed("it is too large")
        return file

    def _outline(self, module: _Module, tree: ast.Module) -> None:
        self._note_imports(module, tree)
        module.defined = {node.name for node in tree.body if isinstance(node, files.Definition)}
        for node in files.scope_statements(tree.body):
            if isinstance(node, Function) and not node.decorator_list:
                self._named_only[node] = False
            elif isinstance(node, ast.ClassDef) and not node.decorator_list:
                for each in node.body:
                    if isinstance(each, Function) and all(map(spelling.only_binds, each.decorator_list)):
                        self._named_only[each] = True

    def _note_imports(self, module: _Module, tree: ast.Module) -> None:
        pending = list(tree.body)
        for node in pending:
            is_skipped = isinstance(node, ast.If) and spelling.never_holds(node.test)
            pending += getattr(node, "orelse", ()) if is_skipped else files.child_statements(node)
            for bound, target in spelling.imported(module.location, node):
                if bound == "*":
                    module.stars.append(target.removesuffix(".*"))
                else:
                    module.imports.setdefault(bound, {})[target] = None

    def _is_reached(self, function: Function) -> bool:
        name = function.name
        if name in self.mentioned or name in _PROTOCOLS or name.startswith("__") or name[0] == name[-1] == "_":
            return True
        return self._named_only[function] and (self._lists_methods or name.lower().startswith(self._prefixes))

    def _mention(self, name: str) -> None:
        if name in catalog.sealed("attributes") or name == "<any>":
            raise Unsealed(f"it mentions `{name}`")
        self.mentioned.add(name)
        self._lists_methods |= name in _LISTERS

    def _visit(self, place: _Place, node: ast.AST) -> list[tuple[_Place, ast.AST]]:
        """Gives what is left to visit."""
        inner: Iterable[ast.AST] = ast.iter_child_nodes(node)
        if isinstance(node, ast.Name | ast.Attribute):
            inner = self._chain(place, node)
        elif isinstance(node, ast.Call):
            inner = self._by_name(place, node) or inner
        elif isinstance(node, Function | ast.Lambda):
            return self._function(place, node)
        elif isinstance(node, spelling.Comprehension):
            inside = attrs.evolve(place, variables=place.variables | spelling.loop_variables(node))
            first = node.generators[0]
            parts = [*(each for each in inner if each is not first), first.target, *first.ifs]
            return [(place, first.iter), *((inside, each) for each in parts)]
        elif isinstance(node, ast.If | ast.Try):
            place = attrs.evolve(place, optional=True)
            if isinstance(node, ast.If) and spelling.never_holds(node.test):
                inner = node.orelse
            elif isinstance(node, ast.If) and isinstance(node.test, ast.Name):
                inner = [*node.body, *node.orelse]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self._import(place, node)
        elif isinstance(node, ast.ClassDef):
            # A metaclass, or a base from the library, may call any method.
            self._lists_methods |= bool(node.keywords) or not all(self._is_own(place, base) for base in node.bases)
            if any(isinstance(each, ast.Import | ast.ImportFrom) for each in files.scope_statements(node.body)):
                raise Unsealed(f"`{node.name}` has an import among its attributes")
            self.classes.add(node.name)
            place = attrs.evolve(place, function=None)
        elif isinstance(node, ast.Compare) and all(isinstance(each, ast.Is | ast.IsNot) for each in node.ops):
            inner = [each for each in inner if not isinstance(each, ast.Name)]  # a module is not handed on by that
        elif isinstance(node, ast.MatchClass):
            self._lists_methods |= bool(node.patterns)
            for name in node.kwd_attrs:
                self._mention(name)
        return [(place, each) for each in inner]

    def _function(self, place: _Place, node: Function | ast.Lambda) -> list[tuple[_Place, ast.AST]]:
        if isinstance(node, ast.Lambda):
            inside = _Place(place.module, None, spelling.variables(node, place.variables))
            return [(place, node.args), (inside, node.body)]
        heading = [(place, each) for each in (node.args, node.returns, *node.decorator_list) if each]
        self.functions.add(node.name)
        if node.name in catalog.sealed("attributes"):
            raise Unsealed(f"it defines `{node.name}`")
        if node not in self._named_only:
            return [*heading, *self._body(place, node)]
        self._unreached[node] = place
        return [*heading]

    def _body(self, place: _Place, function: Function) -> list[tuple[_Place, ast.AST]]:
        inside = _Place(place.module, function, spelling.variables(function, place.variables))
        return [(inside, each) for each in function.body]

    def _import(self, place: _Place, node: ast.Import | ast.ImportFrom) -> None:
        members = [target for _, target in spelling.imported(place.module.location, node)]
        dotted = [each.name for each in node.names if "." in each.name] if isinstance(node, ast.Import) else []
        for name in (*members, *dotted):
            top = name.partition(".")[0]
            if self.finder.find(top) is None:
                if not place.optional:
                    raise Unsealed(f"`{top}` was not found")
                self.absent[top] = None
            elif name.endswith(".*") and (package := self.load(name[:-2])) and package.location.folders:
                raise Unsealed("it imports all of a package, which may load more modules")
            self.load(name)

    def _is_own(self, place: _Place, base: ast.expr) -> bool:
        """The base class calls no method that is not special, other than those that the package's code names."""
        first, names = spelling.chain(base)
        if not isinstance(first, ast.Name) or first.id in place.variables:
            return False
        if targets := self._targets(place.module, first.id):
            return not any(self._use(target, names) for target in targets) and not names
        return not names and first.id != "type" and (first.id in place.module.defined or hasattr(builtins, first.id))

    def _chain(self, place: _Place, node: ast.Name | ast.Attribute) -> list[ast.AST]:
        """A name and the attributes after it."""
        base, names = spelling.chain(node)
        is_written = not isinstance(node.ctx, ast.Load)
        for name in names:
            self._mention(name)
            if name in _FORWARDERS:
                raise Unsealed(f"it mentions `{name}`")
        if is_written and names and not (len(names) == 1 and _is_self(place, base)):
            self.written.add(names[-1])
        if not isinstance(base, ast.Name):
            return [base]
        if base.id in place.variables or (is_written and not names):
            return []
        self._mention(base.id)
        targets = self._targets(place.module, base.id)
        if hasattr(builtins, base.id):  # a definition of that name may not have run yet, or be deleted
            if base.id in _BY_NAME or (base.id in ("locals", "vars") and not _has_plain_locals(place)):
                raise Unsealed(f"it uses `{base.id}`")
            targets.append(f"builtins.{base.id}")
        for target in targets:
            if self._use(target, names) and is_written:
                raise Unsealed(f"it writes to `{target}`")
        return []

    def _by_name(self, place: _Place, call: ast.Call) -> list[ast.expr]:
        """For `getattr` and its like, what is left to visit. Nothing for any other call."""
        base, names = spelling.chain(call.func)
        if call.keywords or not call.args or any(isinstance(each, ast.Starred) for each in call.args):
            return []
        if len(names) == 1 and names[0] in _FORWARDERS:
            self._attribute_named(place, call.args[-1])
            return [base, *call.args]
        if not isinstance(base, ast.Name) or base.id in place.variables:
            return []
        targets = self._targets(place.module, base.id)
        if base.id in _BY_NAME and len(call.args) > 1 and not (names or targets):
            self._mention(base.id)
            owner, name = call.args[:2]
            if base.id in ("getattr", "hasattr") and isinstance(name, ast.Constant):
                named = ast.Attribute(owner, str(name.value), ast.Load())
                return [named, *call.args[2:]]
            if base.id == "getattr":
                self._attribute_named(place, name, is_fixed=_is_fixed(place, owner))
            elif base.id != "hasattr":
                self.sets_any_attribute |= not _is_self(place, owner)
            return call.args
        if len(targets) == 1 and (getter := ".".join([targets[0], *names])) in _GETTERS:
            self.used[getter] = None
            for name in call.args if getter.endswith("attrgetter") else call.args[:1]:
                for part in str(name.value).split(".") if isinstance(name, ast.Constant) else ["<any>"]:
                    self._attribute_named(place, ast.Constant(part))
            return call.args
        return []

    def _attribute_named(self, place: _Place, name: ast.expr, *, is_fixed: bool = False) -> None:
        function = place.function
        if isinstance(name, ast.Constant) and name.value not in _FORWARDERS:
            self._mention(str(name.value))
        elif not (function and function.name in _FORWARDERS and spelling.is_passed_on(name, function)):
            prefix = spelling.prefix(name, function).lower()
            if prefix.startswith("__") or any(each.startswith(prefix) for each in catalog.sealed("attributes")):
                if not is_fixed:  # step by step, a healed path could lead anywhere
                    raise Unsealed("it reads an attribute by a computed name")
                self.reads_any_attribute = True
            self._prefixes += (prefix,)

    def _targets(self, module: _Module, name: str) -> list[str]:
        """What the name may have been imported as."""
        starred = (each for each in module.stars if self._may_have(each, name, {module}))
        return [*module.imports.get(name, ()), *(f"{source}.{name}" for source in starred)]

    def _may_have(self, source: str, name: str, seen: set[_Module]) -> bool:
        module = self.load(source)
        if module is None:
            return name[0] != "_" and stdlib.lookup(f"{source}.{name}") is not stdlib.ABSENT
        further = (self._may_have(each, name, seen | {module}) for each in module.stars)
        return module not in seen and (name in module.imports or any(further))

    def _use(self, target: str, names: list[str], *, may_be_module: bool = False) -> bool:
        """Follow a dotted name through the package's imports. Says whether it may end in the standard library."""
        pending, is_outside = [(*target.split("."), *names)], False
        for parts in pending:
            if len(pending) > _MAX_ALIASES:
                raise Unsealed("its imports go round in a circle")
            module = self.load(parts[0])
            if module is None and self.finder.find(parts[0]):
                self._use_library(parts)
                is_outside = True
            is_rebound = False
            for index, part in enumerate(parts[1:], 2):
                if module is None:
                    break
                self._mention(part)
                name = f"{module.location.name}.{part}"
                aliases, module = [each for each in self._targets(module, part) if each != name], self.load(name)
                is_rebound = aliases == [f"{name}.{part}"]  # `from .parse import parse`
                found = ((*each.split("."), *(() if is_rebound else parts[index:])) for each in aliases)
                pending += [each for each in found if each not in pending]
            if module and not (may_be_module or is_rebound):
                raise Unsealed(f"it uses the module `{module.location.name}` as a value")
        return is_outside

    def _use_library(self, parts: tuple[str, ...]) -> None:
        name = parts[0]
        for part in parts[1:]:
            owner, name = stdlib.lookup(name), f"{name}.{part}"
            if isinstance(found := stdlib.lookup(name), types.ModuleType):
                name = found.__name__
            elif found is not stdlib.ABSENT and not _is_public(owner, part):
                raise Unsealed(f"it uses `{name}`")
        name = catalog.canonical(name)
        if isinstance(stdlib.lookup(name), types.ModuleType) or name.startswith(_GETTERS):
            raise Unsealed(f"it uses `{name}` as a value")
        self.used[name] = None


def _is_public(owner: object, name: str) -> bool:
    """It is not private, nor something that a module has only imported."""
    if name[0] == "_" or not isinstance(owner, types.ModuleType):
        return name[0] != "_" or name.endswith("__")
    home = getattr(getattr(owner, name), "__module__", owner.__name__)
    return name in getattr(owner, "__all__", [name]) or home == owner.__name__


def _is_self(place: _Place, node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and place.function is not None and spelling.is_receiver(node.id, place.function)


def _is_fixed(place: _Place, owner: ast.expr) -> bool:
    """It cannot be what an earlier `getattr` gave."""
    if not isinstance(owner, ast.Name) or place.function is None:
        return False
    return spelling.is_receiver(owner.id, place.function) or (
        owner.id not in place.variables and not spelling.is_global_in(owner.id, place.module.file)
    )


def _has_plain_locals(place: _Place) -> bool:
    """No module is among the variables here."""
    around = place.function
    return around is not None and not any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(around))
