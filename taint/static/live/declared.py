"""Finding at once what the policy names in a live process, so that it is known under any other name too."""

from __future__ import annotations

import ast
import sys
import types

from ...bytecode import peek
from ...source import files
from .. import modules, watch
from ..heap import Module, Obj
from ..values import one
from . import stacks
from .mirror import Mirror


def find(mirror: Mirror, frames: list[tuple[types.FrameType, dict[str, object]]]) -> None:
    """Each frame comes with its variables."""
    run = mirror.run
    for name in ("sys", "threading"):  # their hooks run although no code names them
        modules.library(run, name)
    homes = _homes(mirror)
    for module in homes.values():
        run.heap.slots(module)
    scopes = (frame.f_globals if frame.f_code.co_name == "<module>" else own for frame, own in frames)
    things = (stacks.content(thing) for scope in scopes for thing in list(scope.values()))
    held = [mirror.value(thing) for thing in things if thing is not peek.ABSENT]
    if any(sink.kind == "state" and not sink.pack for sink in run.targets.policy.sinks):
        for module in dict.fromkeys(mirror.namespace(frame.f_globals) for frame, _ in frames):
            _follow_imports(mirror, module, homes)
        for atom in (atom for value in held for atom in value.atoms):
            if isinstance(atom, Obj) and atom.kind == "instance":  # the heal may reach its state by another way
                run.heap.slots(atom)


def _homes(mirror: Mirror) -> dict[str, Module]:
    """The loaded modules in which the policy names something."""
    declared = mirror.run.targets.by_name
    packages = {"__main__", *(name.partition(".")[0] for name in declared)}
    loaded = [vars(each) for each in list(sys.modules.values()) if type(each) is types.ModuleType]
    own = [names for names in loaded if str(names.get("__name__")).partition(".")[0] in packages]
    found = [mirror.namespace(names) for names in own if mirror.is_read(names.get("__file__"))]
    return {module.name: module for module in found if any(name.startswith(module.public_name) for name in declared)}


def _follow_imports(mirror: Mirror, module: Module, homes: dict[str, Module]) -> None:
    assert module.location
    for node in files.scope_statements(files.read(module.location.path).tree.body):
        if isinstance(node, ast.ImportFrom) and node.module in homes:
            for alias in node.names:
                watch.imported(mirror.run, one(homes[node.module]), alias.name, module)
