"""When a package counts as sealed: neither it nor the heal can reach a sink, the outside, or the program's own code."""

from __future__ import annotations

import abc
import ast
import types

import attrs

from ...bytecode import peek
from ...library import catalog
from ...source import files, stdlib
from ...source.finder import Finder
from ...source.targets import Targets
from ..results import HEAL, Question
from ..run import Run
from ..values import Taint
from .box import Box
from .survey import Survey, Unsealed

#: With these, a heal could come by a class that the package never names.
_NOT_IN_A_HEAL = ("type", "object", "super", "__class__", "mro", "getattr", "setattr", "delattr", "hasattr")
_FIRST_ORDER = (
    "abs",
    "bool",
    "dict",
    "float",
    "int",
    "isinstance",
    "len",
    "list",
    "repr",
    "round",
    "set",
    "str",
    "tuple",
)
_BEYOND_WRITING = ("buffer", "close", "detach", "reconfigure")
_TABLES = (list, dict, set, bytearray)
_METHODS = frozenset().union(*map(dir, (dict, list, set, str))) - {"sort"}


def around(question: Question, finder: Finder) -> tuple[Question, Box] | None:
    """For a crash in an installed package: the question as the program's last frame sees it, and the package."""
    if question.caught or question.earlier or question.supposed:
        return None
    package = finder.module_name(question.file.path).partition(".")[0]
    location = finder.find(package)
    own = [index for index, entry in enumerate(question.stack) if _origin(finder, entry.path) == "project"]
    if not own or location is None or location.origin != "installed" or own[-1] == len(question.stack) - 1:
        return None
    entry = question.stack[own[-1]]
    try:
        file = finder.read(entry.path)
    except files.Unreadable:
        return None
    statements = frozenset((files.first_line(node), node.col_offset) for node, _ in file.statements_at(entry.line))
    seen = attrs.evolve(
        question, file=file, line=entry.line, statements=statements, stack=question.stack[: own[-1] + 1]
    )
    return seen, Box(package, Taint(None, HEAL, 1, "the heal runs", sure=False))


def _origin(finder: Finder, path: str) -> str:
    return finder.locate(path).origin if not path.startswith("<") else "stdlib"


def examine(question: Question, run: Run) -> Survey:
    """Survey the package, given a finished pass that has kept it in a box. Raises `Unsealed`."""
    box, finder = run.box, run.finder
    assert box
    survey, home = Survey(finder), finder.module_name(question.file.path)
    for name in (home, *box.imported):
        survey.load(name)
    heal = question.heal.file.tree
    if home not in survey.modules or survey.modules[home].file is not question.file:
        raise Unsealed("the site is not in the file that an import would find")
    for name in survey.of_heal(home, heal):
        if catalog.forbidden(name) or _group(name) != "plain":
            raise Unsealed(f"the heal uses `{name}`")
    sets_attributes = _check_heal(heal)
    inside = question.stack[len(run.question.stack) :]
    survey.finish({*box.asked, *(entry.function for entry in inside)})
    if any(entry.path not in survey.paths and _origin(finder, entry.path) != "stdlib" for entry in inside):
        raise Unsealed("other code is on the stack")
    if survey.reads_any_attribute and not _calls_only_known_code(heal, survey):
        raise Unsealed("the heal may call what a computed name has led to")
    shared = _used_by_the_program(run)
    for name in survey.used:
        group = _group(name)
        is_fixed = isinstance(thing := stdlib.lookup(name), type) and peek.is_native_class(thing)
        is_changed = group == "changeable" and not is_fixed and (sets_attributes or survey.sets_any_attribute)
        if not group or ((is_changed or group == "stateful") and name.partition(".")[0] in shared):
            raise Unsealed(f"it uses `{name}`")
        if any(_may_change(stdlib.lookup(each), group, survey) for each in _lineage(name)[:-1]):
            raise Unsealed(f"it may change `{name}`")
    may_do_more = box.is_redirected or survey.reads_any_attribute or not survey.mentioned.isdisjoint(_BEYOND_WRITING)
    if may_do_more and any(name.startswith("sys.std") for name in survey.used):
        raise Unsealed("it may do more with a standard stream than write to it")
    _check_sinks(run.targets, survey)
    return survey


def _used_by_the_program(run: Run) -> set[str]:
    """The modules that it names, and those that these import."""
    names = {module.name for module in run.modules.values()}
    found = [stdlib.lookup(module.name) for module in run.modules.values() if module.modelled]
    for thing in (each for module in found if isinstance(module, types.ModuleType) for each in vars(module).values()):
        names.add(str(getattr(thing, "__name__" if isinstance(thing, types.ModuleType) else "__module__", "")))
    return {name.partition(".")[0] for name in names}


def _may_change(thing: object, group: str, survey: Survey) -> bool:
    """All users of the library share this object, and the package may change it, also under another name."""
    if isinstance(thing, _TABLES) or (isinstance(thing, abc.ABCMeta) and "register" in survey.mentioned):
        return True
    if group == "plain" or not isinstance(thing, type) or peek.is_native_class(thing):
        return False
    members = [pair for base in thing.__mro__ if not peek.is_native_class(base) for pair in vars(base).items()]
    tables = {name for name, member in members if isinstance(member, _TABLES)}
    return bool(tables & survey.mentioned) or any(hasattr(thing, name) or name[:2] == "__" for name in survey.written)


def _check_heal(heal: ast.Module) -> bool:
    """Says whether it may set an attribute of another object than `self`."""
    sets_attributes = False
    for node in ast.walk(heal):
        word = getattr(node, "id", None) or getattr(node, "attr", None)
        if isinstance(node, ast.Lambda | ast.Import | ast.ImportFrom) or word in _NOT_IN_A_HEAL:
            raise Unsealed("the heal needs a closer look")
        if isinstance(node, ast.Name | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            on_self = isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
            sets_attributes |= word == "self" or (isinstance(node, ast.Attribute) and not on_self)
    return sets_attributes


def _calls_only_known_code(heal: ast.Module, survey: Survey) -> bool:
    """Builtins that call nothing back, methods of builtin values, and the package's classes."""
    written = {
        getattr(node, "id", None) or getattr(node, "attr", None)
        for node in ast.walk(heal)
        if isinstance(getattr(node, "ctx", None), ast.Store)
    }
    for call in (node for node in ast.walk(heal) if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        known = _FIRST_ORDER if isinstance(call.func, ast.Name) else _METHODS
        if name in written or name in survey.functions or not (name in known or name in survey.classes):
            return False
    return True


def _check_sinks(targets: Targets, survey: Survey) -> None:
    """A sink of the developer's may also lie behind a module's other functions. The packs name the ways in."""
    sinks = [
        (name, sink) for name, keys in targets.by_name.items() for key in keys for sink in targets.sinks.get(key, ())
    ]
    for attribute, found in targets.state.items():
        owners = targets.by_name.items()
        sinks += [(f"{owner}.{attribute}", sink) for sink, key in found for owner, keys in owners if key in keys]
    used = {*survey.used, *(name.partition(".")[0] for name in survey.modules)}
    modules = {_lineage(name)[-1] for name in survey.used} - {"builtins"}
    for name, sink in sinks:
        owners_of_sink = {name.rsplit(".", count)[0] for count in range(name.count(".") + 1)}
        is_behind = not sink.pack and not owners_of_sink.isdisjoint(modules)
        if is_behind or not owners_of_sink.isdisjoint(used) or any(each.startswith(f"{name}.") for each in used):
            raise Unsealed(f"it may reach `{name}`")


def _lineage(name: str) -> list[str]:
    """The name, and each shorter one up to its module's."""
    found = [name]
    while "." in name and not isinstance(stdlib.lookup(name), types.ModuleType):
        found.append(name := name.rpartition(".")[0])
    return found


def _group(name: str) -> str:
    lineage = set(_lineage(name))
    if not lineage.isdisjoint(catalog.sealed("excepted")):
        return ""
    groups = (each for each in ("plain", "changeable", "stateful") if not lineage.isdisjoint(catalog.sealed(each)))
    return "plain" if "builtins" in lineage else next(groups, "")
