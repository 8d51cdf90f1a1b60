"""The rules of the subset that depend on what a name holds, and so cannot be checked on the text alone."""

from __future__ import annotations

from collections.abc import Iterable

from ..ir import nodes as ir
from ..library import catalog
from . import reading
from .frames import Path
from .heap import Class, Function, Module, Obj, Slot
from .run import Entry, Run
from .values import Bound, Native, Unknown, Value

_BY_LITERAL_NAME = ("builtins.getattr", "builtins.setattr", "builtins.hasattr", "builtins.delattr")


def check_reach(run: Run, node: ir.Expr, value: Value) -> None:
    for each in value.atoms:
        atom = each.function if isinstance(each, Bound) else each
        if isinstance(atom, Obj) and atom.kind == "instance" and isinstance(atom.cls, Class):
            atom = atom.cls
        if not isinstance(atom, Native | Unknown | Module | Function | Class):
            continue
        if isinstance(atom, Function | Class) and not atom.standin:
            continue
        if isinstance(atom, Module) and (not atom.modelled or catalog.is_partly_allowed(atom.name)):
            continue
        spelled_out = isinstance(node, ir.Name) and atom.name == f"builtins.{node.id}"
        rule = "reflection" if atom.name in _BY_LITERAL_NAME and not spelled_out else catalog.forbidden(atom.name)
        if rule and not (isinstance(node, ir.Import) and node.module == "builtins"):
            name = atom.name.removeprefix("builtins.")
            run.report(rule, f"the heal reaches `{name}`, which a heal may not use", None, gate="subset")


def check_call(run: Run, node: ir.Call, callee: Value) -> None:
    names = {atom.name for atom in callee.atoms if isinstance(atom, Native)}
    plain = not any(part.stars for part in node.parts)
    if not names.isdisjoint(_BY_LITERAL_NAME):
        name = node.parts[1].value if plain and len(node.parts) > 1 else None
        if not isinstance(name, ir.Constant):
            run.report("reflection", "the heal reaches an attribute by a computed name", None, gate="subset")
    if "builtins.type" in names and not (plain and len(node.parts) == 1):
        run.report("definition", "the heal makes a class with `type`", None, gate="subset")


def check_import(run: Run, name: str) -> None:
    loaded = name in run.modules or name == "builtins" or (run.live is not None and run.live.is_loaded(name))
    location = run.finder.find(name.partition(".")[0])
    if not loaded and not (catalog.is_pure(name) and location and location.origin == "stdlib"):
        message = f"the heal imports `{name}`, which is not a pure standard module and which the program has not loaded"
        run.report("import", message, None, gate="subset")


def check_lambdas(run: Run, written: Iterable[Entry], ends: list[Path | None]) -> None:
    """A lambda that outlives the heal is code of the heal's that runs whenever the program calls it."""
    frame = run.frame
    kept = [value for path in ends if path for name, value in path.env.items() if name not in frame.temporaries]
    kept += [entry.value for entry in written if isinstance(entry, Slot) and not _is_scratch(run, entry)]
    for value in reading.contents(run, [*kept, frame.result]):
        for atom in value.atoms:
            if isinstance(atom, Function) and atom.code.file is frame.file and atom.code.name == "<lambda>":
                message = "a lambda outlives the heal"
                run.report("lambda-outlives", message, None, gate="subset", place=(frame.file.path, atom.code.line))


def _is_scratch(run: Run, slot: Slot) -> bool:
    """An object that the heal made counts only if something else holds it; so does a global that it made up."""
    frame = run.frame
    if slot.owner is frame.namespace:
        return slot.key not in frame.body.locals | frame.body.cells
    return slot.owner in run.made_by_heal
