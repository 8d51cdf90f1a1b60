"""What is protected, where the project uses it, and what else may deserve a declaration."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

import attrs
from astroid import nodes

from ._inference import Inference, Node
from .sinks.policy import Policy, Sink
from .taint.library import catalog
from .taint.source import files
from .taint.source.finder import Finder
from .taint.source.targets import Targets

_CHECK_WORDS = re.compile(
    r"(^|_)(check|verify|validate|require|ensure|assert|authori[sz]e|authenticate|permit|guard)(_|$)"
)
_DENIALS = re.compile(r"Permission|Forbidden|Unauthori[sz]ed|Denied|Auth|Signature|Checksum|Integrity")


@attrs.frozen(order=True)
class Use:
    file: str
    line: int
    within: str
    #: False if only the method's name matches, because the receiver could not be inferred.
    resolved: bool = True


@attrs.frozen
class Suggestion:
    kind: str
    name: str
    args: tuple[str, ...]
    reason: str
    file: str
    line: int


@attrs.define
class Inventory:
    policy: Policy
    uses: dict[Sink, list[Use]] = attrs.Factory(dict)
    suggestions: list[Suggestion] = attrs.Factory(list)
    unreadable: list[str] = attrs.Factory(list)


def take(policy: Policy, finder: Finder) -> Inventory:
    targets = Targets(policy, finder)
    survey = _Survey(targets, Inference(finder, targets.by_name), Inventory(policy))
    for path in finder.project_files():
        try:
            survey.visit(survey.inference.module(path))
        except files.Unreadable as error:
            survey.inventory.unreadable.append(str(error))
        except RecursionError:
            survey.inventory.unreadable.append(f"{path} is nested too deeply")
    for uses in survey.inventory.uses.values():
        uses[:] = sorted(set(uses))
    return survey.inventory


@attrs.define
class _Survey:
    targets: Targets
    inference: Inference
    inventory: Inventory

    def visit(self, module: Node) -> None:
        wrapped: dict[Node, list[tuple[Sink, Node]]] = {}
        for node in module.nodes_of_class((nodes.Name, nodes.Attribute, nodes.AssignAttr, nodes.Subscript)):
            for sink, resolved in self._sinks_at(node):
                use = Use(module.file, node.lineno, node.frame().qname(), resolved)
                self.inventory.uses.setdefault(sink, []).append(use)
                if resolved and sink.kind == "call" and _is_callee(node):
                    wrapped.setdefault(node.frame(), []).append((sink, node.parent))
        name = os.path.basename(module.file)
        if not name.startswith(("test_", "conftest")) and not name.endswith("_test.py"):
            for function in module.nodes_of_class(nodes.FunctionDef):
                if isinstance(function.parent.frame(), nodes.Module | nodes.ClassDef):
                    self.inventory.suggestions += self._suggest(function, wrapped.get(function, []))

    def _declared(self, names: list[str]) -> list[Sink]:
        declared = dict.fromkeys(each for name in names for each in self.targets.by_name.get(name, ()))
        return [sink for name in declared for sink in self.targets.sinks.get(name, ())]

    def _sinks_at(self, node: Node) -> Iterator[tuple[Sink, bool]]:
        if isinstance(node, nodes.AssignAttr):
            owners = self.inference.owners(node.expr) if node.attrname in self.targets.state else []
            keys = {key for owner in owners for key in self.targets.by_name.get(owner, ())}
            for sink, key in self.targets.state.get(node.attrname, ()):
                if key in keys or not (owners or sink.pack):
                    yield sink, key in keys
            return
        if isinstance(node, nodes.Subscript):
            if node.ctx.name != "Load" and "environ" in node.value.as_string():
                method = "__setitem__" if node.ctx.name == "Store" else "__delitem__"
                names = [f"{owner}.{method}" for owner in self.inference.owners(node.value)]
                yield from ((sink, True) for sink in self._declared(names))
            return
        written = node.attrname if isinstance(node, nodes.Attribute) else node.name
        spelled = written in self.targets.last_names or written == "unlink"
        if (not spelled and not _is_callee(node)) or isinstance(node.parent, nodes.Attribute):
            return
        names = self.inference.names(node) if spelled or isinstance(node, nodes.Name) else []
        if isinstance(node, nodes.Attribute) and spelled:
            names += [
                catalog.canonical(f"{owner}.{written}") for owner in self.inference.owners(node.expr) if not names
            ]
        sinks = [sink for sink in self._declared(names) if not _is_harmless(sink, node)]
        exact = [sink for sink in sinks if sink.name.endswith(f".{written}")]
        yield from ((sink, True) for sink in (exact or sinks)[:1] + [each for each in sinks if not each.pack])
        if not names and spelled and _is_callee(node) and isinstance(node, nodes.Attribute):
            yield from ((sink, False) for sink in self._by_method_name(node))

    def _by_method_name(self, node: Node) -> list[Sink]:
        """The project's sinks of this name, else a method of a library that the module imports."""
        named = [sink for sink in self.targets.policy.sinks if sink.name.endswith(f".{node.attrname}")]
        imports = [each for each in node.root().body if isinstance(each, nodes.Import | nodes.ImportFrom)]
        packages = {
            (getattr(each, "modname", "") or name).partition(".")[0] for each in imports for name, _ in each.names
        }
        methods = (sink for sink in named if sink.name.split(".")[-2][0].isupper() and not _is_harmless(sink, node))
        library = [sink for sink in methods if sink.name.partition(".")[0] in packages and sink.pack != "network"]
        return [sink for sink in named if not sink.pack and sink.kind != "state"] or library[:1]

    def _suggest(self, function: Node, calls: list[tuple[Sink, Node]]) -> list[Suggestion]:
        name, place = function.qname(), (function.root().file, function.lineno)
        if name in self.targets.by_name or function.name.startswith("__"):
            return []
        raises = [each.as_string() for each in function.nodes_of_class((nodes.Raise, nodes.Assert))]
        text = function.as_string()
        if any(map(_DENIALS.search, raises)) or "compare_digest" in text:
            return [Suggestion("check", name, (), "it denies access, or compares a digest", *place)]
        if _CHECK_WORDS.search(function.name) and raises:
            return [Suggestion("check", name, (), "it is named like a check, and raises", *place)]
        parameters = [each for each in function.argnames() if each not in ("self", "cls")]
        for sink, call in calls:
            passed = {each.name for each in call.nodes_of_class(nodes.Name)}
            if args := tuple(each for each in parameters if each in passed):
                reason = f"it passes {', '.join(args)} to {sink.name}"
                return [Suggestion("call", name, args if len(args) < len(parameters) else (), reason, *place)]
        return []


def _is_callee(node: Node) -> bool:
    return isinstance(node.parent, nodes.Call) and node.parent.func is node


def _is_harmless(sink: Sink, node: Node) -> bool:
    """A file that is opened for reading."""
    if not sink.unless or not _is_callee(node):
        return False
    (parameter, harmless), call = sink.unless[0], node.parent
    position = 0 if sink.name == "pathlib.Path.open" else 1
    given = [*call.args[position : position + 1], *(each.value for each in call.keywords if each.arg == parameter)]
    return all(isinstance(each, nodes.Const) and each.value in harmless for each in given)
