"""Imports: the program's modules are run in order; libraries are modelled, read on request, or left unread."""

from __future__ import annotations

import builtins
import functools
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..ir import nodes as ir
from ..ir.statements import module_code, statement_code
from ..library import catalog
from ..source import files, stdlib
from ..source.finder import Location
from . import (
    annotating,
    attributes,
    calls,
    containers,
    control,
    functions,
    limits,
    natives,
    reading,
    reimports,
    search_path,
    statements,
    unread,
    untracked,
    variables,
    watch,
)
from .args import Args
from .frames import FREE, Context, Frame
from .heap import Class, Function, Module, Obj, Slot
from .run import Run
from .sealed import box
from .values import (
    ABSENT,
    DATA,
    MISSING,
    NONE,
    NOTHING,
    Unknown,
    Value,
    constant,
    guessed,
    join,
    native,
    one,
    unknown,
)

if TYPE_CHECKING:
    from .values import Atom

_BUILTIN_NAMES = frozenset(dir(builtins)) | {"exit", "quit", "help"}
_GETATTR = rb" *def __getattr__\((?!self)| *__getattr__ *[=,]"
_MODULE_TEXTS = ("__doc__", "__package__", "__spec__", "__loader__", "__cached__")


def run_import(run: Run, node: ir.Import) -> Value:
    frame, name = run.frame, node.module
    frame.node = node
    if node.level:
        if search_path.is_in_another_package(run, frame.module):
            return _in_doubt(run, "the module sets its `__package__`")
        location, package = frame.module.location, frame.module.public_name.split(".")
        climbed = node.level - bool(location and location.folders)
        name = ".".join([*package[: len(package) - climbed], *filter(None, [name])])
    if name == "__future__":
        return DATA
    if run.healing and frame.file.is_heal:
        limits.check_import(run, name)
    synthetic = name == "builtins" and node.member
    if not (frame.standin or synthetic) and search_path.is_taken_over(run):
        return _in_doubt(run, "the program has replaced `__import__`")
    module = one(library(run, name)) if frame.standin or synthetic else load(run, name)
    if not (frame.standin or synthetic) and any(map(_may_not_load, module.atoms)):
        control.throw(run, DATA, None)
    if node.top:
        return one(library(run, name.partition(".")[0])) if frame.standin else load(run, name.partition(".")[0])
    if node.member == "*":
        _import_all(run, module)
        return NONE
    if not node.member:
        return module
    if not (frame.standin or synthetic):
        reimports.of_a_package(run, f"{name}.{node.member}")
    value = attributes.find(run, module, node.member)
    watch.imported(run, module, node.member, frame.module)
    if MISSING in value.atoms or any(isinstance(atom, Unknown) for atom in value.atoms):
        control.throw(run, DATA, None)
    if value.taint and (run.changes or MISSING in value.atoms):  # it decides whether there is such a name
        control.operated_on(run, value.taint)
    if MISSING in value.atoms and not frame.standin and run.finder.find(f"{name}.{node.member}"):
        return join(value.present(), load(run, f"{name}.{node.member}"))
    if value.present().atoms:
        return value.present()
    loading = [each.module for each in frame.stack() if each.code.kind == "module" and not each.standin]
    if not (run.logging or value.taint) and module.atoms and all(atom in loading for atom in module.atoms):
        raise control.raise_error(run, DATA)  # a circular import, which has come too early
    return _not_found(run, f"{name}.{node.member}")


def _may_not_load(atom: Atom) -> bool:
    if isinstance(atom, Module) and atom.modelled:
        return not catalog.knows_module(atom.name) and stdlib.lookup(atom.name) is stdlib.ABSENT
    return not isinstance(atom, Module)


def _not_found(run: Run, name: str) -> Value:
    """Perhaps the import fails; perhaps the program's environment is not the one that was searched."""
    control.throw(run, DATA, None)
    cause = unknown(f"`{name}` was not found; pass --python or --root for where it is installed", name=name)
    reimports.may_be_first(run, name, cause)
    return one(cause)


def _in_doubt(run: Run, reason: str) -> Value:
    untracked.lose_track(run, reason)
    return unread.operate(run, unknown(reason), [], "an import", is_call=True)


def _import_all(run: Run, module: Value) -> None:
    if run.box and run.box.obj in module.atoms:
        box.attribute(run, run.box, "<any>")
    for atom in module.atoms:
        if isinstance(atom, Module) and not atom.modelled:
            listed = run.heap.get(atom, "__all__").present()
            names = [key for key in list(atom.slots) if isinstance(key, str) and (listed.atoms or key[:2] != "__")]
            exact = _listed(run, listed).constants() if listed.atoms else [name for name in names if name[0] != "_"]
            for name in exact or names:
                value = attribute(run, atom, name).present()
                if not value.atoms and run.finder.find(f"{atom.name}.{name}"):
                    value = load(run, f"{atom.name}.{name}")
                if exact or name not in (*_MODULE_TEXTS, "__name__", "__file__", "__all__"):
                    watch.before_store(run, run.frame.module, name, value)
                    run.write(run.frame.module, name, value, replace=exact is not None)
        else:
            real = stdlib.lookup(atom.name) if isinstance(atom, Module) else stdlib.ABSENT
            if isinstance(atom, Module) and real is not stdlib.ABSENT:
                for name in getattr(real, "__all__", [name for name in dir(real) if name[0] != "_"]):
                    variables.store(run, name, attribute(run, atom, name).present())
            else:
                cause = atom if isinstance(atom, Unknown) else _unread(getattr(atom, "name", ""))
                if run.logging:  # it may load the modules that `__all__` names
                    unread.operate(run, cause, [], "an import of all names")
                run.write(run.frame.module, "<star>", one(cause))


def _listed(run: Run, names: Value) -> Value:
    result = NOTHING
    for atom in names.atoms:
        result = join(result, containers.elements(run, atom) if isinstance(atom, Obj) else DATA)
    return result


def load(run: Run, name: str) -> Value:
    """`import name`, with its parents."""
    replacement = run.heap.get(run.singleton("replaced modules", "cells"), name).present()
    if replacement.atoms and not run.finder.find(name):
        return replacement
    return join(_load(run, name), replacement)


def _load(run: Run, name: str) -> Value:
    if run.box and name.partition(".")[0] == run.box.package:
        return box.enter(run, run.box, name)
    parent, _, last = name.rpartition(".")
    package = load(run, parent) if parent else None
    if run.live and (mirrored := run.live.module(name)):
        return one(mirrored)
    reimports.of_a_package(run, name)
    if name in run.modules:
        module = run.modules[name]
        reimports.again(run, module)
        if module.effect:
            watch.judge_effect(run, module.effect)
        if module in run.moved_imports and not (run.healing or run.lenient):
            written, cause = run.moved_imports[module]
            for slot in written:  # without the heal, or with it, this import would be the first
                run.write(slot.owner, slot.key, Value((), cause))
        return one(module)
    if run.logging and (taint := reading.holds(run, [external(run, "sys.path")])):
        unread.refuse(run, unknown("`sys.path` is healed"), f"the import of `{name}`", taint)
    location = run.finder.find(name.partition(".")[0])
    if location is None and not catalog.knows_module(name):
        if search_path.may_find_elsewhere(run, name):
            return _in_doubt(run, f"`{name}` may be found on the search path that the program has changed")
        if run.frame.catching is not None and not run.lenient:  # an optional dependency
            run.assumptions[f"`{name.partition('.')[0]}` is not installed."] = None
            raise control.raise_error(run, DATA)
        return _not_found(run, name)
    if location and not parent and (reason := search_path.doubt(run, name, location, None)):
        return _in_doubt(run, reason)
    if package and len(package.atoms) == 1 and isinstance(package.atoms[0], Unknown) and location:
        return package  # which package it is, is in doubt
    if location is None or not is_read(run, location):
        run.modules[name] = library(run, catalog.canonical(name))
        return one(run.modules[name])
    location = run.finder.find(name)
    if location is None:  # a package may have put it into `sys.modules`
        found = attributes.find(run, package, last).present() if package else NOTHING
        return found if found.atoms else _not_found(run, name)
    if package and (reason := search_path.doubt(run, name, location, package)):
        return _in_doubt(run, reason)
    module = library(run, name) if location.compiled else execute(run, location, name)
    for holder in package.atoms if package else ():
        if isinstance(holder, Module):
            run.heap.put(holder, last, one(module), replace=True, initial=True)
    return one(module)


def is_read(run: Run, location: Location) -> bool:
    if location.compiled or location.name == "guardcore":
        return False
    if location.origin == "stdlib":
        return f"={location.name}" in run.readable
    return location.origin == "project" or location.name in run.readable


def execute(run: Run, location: Location, name: str, key: str = "") -> Module:
    """Run a module's body."""
    public = run.targets.finder.module_name(location.path) if location.path else name
    module = run.modules[key or name] = Module("module", name=name, location=location, public_name=public)
    module.born = 0 if location.origin != "project" else run.heap.now
    run.heap.preset(module, "__name__", constant(name))
    run.heap.preset(module, "__file__", DATA)
    if name != "__main__":
        run.heap.preset(module, "__package__", constant(name if location.folders else name.rpartition(".")[0]))
    if not location.path:
        return module
    try:
        file = run.finder.read(location.path)
    except files.Unreadable as error:
        run.heap.preset(module, "<star>", one(unknown(str(error))))
        unread.operate(run, unknown(str(error)), [], "importing")
        if location.origin == "project":
            untracked.lose_track(run, str(error))
        return module
    run.files[file.path] = None
    run.spend(len(file.lines))
    if location.origin == "project":
        sinks, start = len(run.sink_calls), len(run.log)
        reimports.follow(run, module, lambda context: _run_body(run, module, module_code(file), context))
        if (run.healing or run.lenient) and (cause := guessed(run.healed_by)):
            slots = [each for each in dict.fromkeys(run.log[start:]) if isinstance(each, Slot)]
            older = [each for each in slots if each.owner is not module and each.owner.born < module.born]
            run.moved_imports[module] = (older, cause)
        if run.logging:
            reading.make_lasting(run, one(module))
        if len(run.sink_calls) > sinks and any(frame.function for frame in run.frame.stack()):
            module.effect = run.sink_calls[-1]
    else:
        with all_along(run):
            _run_body(run, module, module_code(file), Context())
    _ask_for_sinks(run, module)
    return module


def _ask_for_sinks(run: Run, module: Module) -> None:
    """A sink behind the module's `__getattr__` can also be reached under the name that it has elsewhere."""
    for name, _ in run.targets.members(module.public_name) if "__getattr__" in module.slots else ():
        if name not in module.slots:
            start = control.save(run)
            control.resume(run, [start, control.attempt(run, functools.partial(attribute, run, module, name))])


def _run_body(run: Run, module: Module, code: ir.Code, context: Context, *, standin: bool = False) -> None:
    frame = Frame(
        code, functions.read_body(run, code) if not standin else code.body, module, context, run.frame,
        run.frame.control, code.file, standin=standin, namespace=module,
    )  # fmt: skip
    lenient, run.lenient = run.lenient, False
    try:
        _, thrown = functions.run_frame(run, frame, lambda: statements.run_block(run, frame.body.block))
    finally:
        run.lenient = lenient
    control.pass_on(run, thrown)


@contextmanager
def all_along(run: Run) -> Iterator[None]:
    """Load a library as if that had happened before the program began: it is housekeeping."""
    heap = run.heap
    saved = (run.frame, run.timeless, run.logging, run.healing, run.inside, heap.shared_before, heap.healed_read)
    run.frame, run.timeless, run.logging, run.healing, run.inside = run.base_frame(FREE), True, False, None, ()
    mark, heap.shared_before = heap.now, 0
    try:
        yield
    finally:
        heap.forget_replaced(mark)
        run.timeless_spans.append(range(mark, heap.now))
        run.frame, run.timeless, run.logging, run.healing, run.inside, heap.shared_before, heap.healed_read = saved


def library(run: Run, name: str) -> Module:
    key = f"<library> {name}"
    if key not in run.modules:
        run.modules[key] = Module("module", name=name, public_name=name, modelled=True)
        if run.live:
            run.live.adopt(run.modules[key])
    return run.modules[key]


def is_builtin(name: str) -> bool:
    return name in _BUILTIN_NAMES


def builtin(run: Run, name: str, standin: bool) -> Value:
    """A name that the module does not define."""
    module = library(run, "builtins")
    found = variable(run, module, name) if is_builtin(name) or name in module.slots else ABSENT
    if name in _MODULE_TEXTS or name == "__path__":
        return _description(run.frame.module, name)
    if name == "__builtins__":
        return unread.reflection(run, module, name)
    if name == "__annotations__":  # they are not followed, and an edit may change them
        return DATA.tainted(guessed(run.healed_by))
    return found if standin else join(found, run.heap.get(run.frame.module, "<star>").present())


def _description(module: Module, name: str) -> Value:
    module.shows_path |= name in ("__path__", "__spec__")
    return DATA


def variable(run: Run, module: Module, name: str) -> Value:
    if module.modelled and name not in module.slots and not _define(run, module, name):
        return ABSENT
    value = attributes.own(run, module, name)
    loose = run.loose_names.get(name) or run.loose_names.get(f".{name}")
    if loose and (module, name) in run.seen_by_unread:
        return join(value, one(loose))
    if module.escaped and not any(isinstance(atom, Function | Class | Module) for atom in value.atoms):
        return join(value, one(module.escaped))
    return value


def attribute(run: Run, module: Module, name: str) -> Value:
    if name == "__dict__":
        return unread.reflection(run, module, name) if module.modelled else attributes.view(run, module)
    value = variable(run, module, name)
    if module.name == "sys" and name in search_path.HOOKS and run.frame.module.is_own:
        run.has_import_hooks = True
    if module.modelled:
        if run.logging and name != "__getattr__" and _computes_attributes(run, module):
            unread.operate(run, _unread(module.name), [], f"reading `.{name}`")
        return value if value is not ABSENT else _from_library(run, module, name)
    if MISSING in value.atoms:
        if name in _MODULE_TEXTS or name == "__path__":
            return _description(module, name)
        if name == "__annotations__":
            return annotating.read(run)
        value = join(value, run.heap.get(module, "<star>").present())
        computed = calls.call(run, run.heap.get(module, "__getattr__").present(), Args([constant(name)]))
        if computed.atoms:
            watch.found_stored(run, module, name, computed)
        value = join(value, computed)
    return value


def _computes_attributes(run: Run, module: Module) -> bool:
    """It is an installed module that was not read, and has a `__getattr__`."""
    is_unread = unread.is_installed(module.name) and not catalog.knows_module(module.name) and not run.frame.standin
    location = run.finder.find(module.name) if is_unread else None
    return bool(location and location.path and run.finder.has_line(location.path, _GETATTR))


def _define(run: Run, module: Module, name: str) -> bool:
    """Run the statement of a stand-in that defines the name, if there is one."""
    definition = catalog.definition(module.name, name)
    if definition is None:
        if module.name != "builtins":
            return False
        run.heap.preset(module, name, _resolve(run, module, name))
        return True
    if getattr(definition[1], "module", None) == "_model":
        run.heap.preset(module, name, one(native(f"_model.{name}")))
        return True
    with all_along(run):
        _run_body(run, module, statement_code(*definition), Context(), standin=True)
    watch.mark_library(run, f"{module.name}.{name}", run.heap.get(module, name))
    return True


def _from_library(run: Run, module: Module, name: str) -> Value:
    value = _resolve(run, module, name)
    if value is not ABSENT and name not in module.slots and catalog.definition(module.name, name) is None:
        watch.mark_library(run, f"{module.name}.{name}", value)
        if not any(isinstance(atom, Obj) and atom.kind != "module" for atom in value.atoms):
            run.heap.preset(module, name, value)
    return value


def external(run: Run, name: str) -> Value:
    """A library's function, class or module by its dotted name."""
    first, *rest = name.split(".")
    value = one(library(run, first))
    for part in rest:
        value = attributes.find(run, value, part).present()
    return value


def _resolve(run: Run, module: Module, last: str) -> Value:
    name = f"{module.name}.{last}"
    if catalog.canonical(name) != name:
        return external(run, catalog.canonical(name))
    if natives.is_known(name):
        return one(native(name))
    if catalog.knows_module(name):
        return one(library(run, name))
    top = module.name.partition(".")[0]
    location = run.finder.find(top)
    if stdlib.lookup(top) is stdlib.ABSENT:
        own = run.finder.find(module.name)
        if (own and own.compiled) or catalog.model(name):
            return one(native(name))
        return one(_unread(name, top if location and location.origin == "installed" and top != "guardcore" else ""))
    return _from_stdlib(run, module, last)


def _from_stdlib(run: Run, module: Module, last: str) -> Value:
    name = f"{module.name}.{last}"
    real = stdlib.lookup(name)
    if real is stdlib.ABSENT:  # perhaps on another platform, or in another version
        return Value((_unread(name, ""), MISSING))
    if isinstance(real, types.ModuleType):
        return one(library(run, catalog.canonical(real.__name__)))
    if real is NotImplemented or real is Ellipsis:
        return constant(real)
    if real is None or isinstance(real, str | bytes | int | float | frozenset | tuple):
        return DATA
    home = catalog.real_name(real)
    if isinstance(real, type) and (issubclass(real, BaseException) or module.name == "builtins"):
        return one(native(home if stdlib.lookup(home) is real else name))
    if home != name and stdlib.lookup(home) is real and (natives.is_known(home) or catalog.has_standin(home)):
        return external(run, home)
    if catalog.model(name) or catalog.is_inert(name):
        return one(native(name)) if callable(real) or catalog.is_inert(name) else DATA
    location = run.finder.find(module.name)
    if isinstance(real, types.BuiltinFunctionType) or location is None or location.compiled:
        return one(native(name))
    if catalog.is_closed(module.name):
        return one(unknown(f"`{name}` has no model", name=name))
    if module.name not in run.readable and not catalog.is_small(module.name):
        return one(_unread(name, module.name))
    found = attribute(run, _real_module(run, location), last)
    # It is there, so the source gets it in a way that was not followed.
    return found if found.present().atoms else one(unknown(f"`{name}` has no model", name=name))


def _real_module(run: Run, location: Location) -> Module:
    key = f"<source> {location.name}"
    if key not in run.modules:
        run.library_sources.setdefault(location.name.partition(".")[0], []).append(
            execute(run, location, location.name, key)
        )
    return run.modules[key]


def _unread(name: str, package: str | None = None) -> Unknown:
    top = name.partition(".")[0]
    return unknown(f"`{package or top}` was not read", top if package is None else package, name)


def abstract_base(run: Run, name: str) -> Class | None:
    """The real class for a base from `collections.abc` that brings methods of its own."""
    owner, _, last = name.rpartition(".")
    if owner != "collections.abc" or catalog.definition("collections.abc.mixins", last) is None:
        return None
    found = variable(run, library(run, "collections.abc.mixins"), last).atoms[0]
    return found if isinstance(found, Class) else None


def patch(run: Run, module: Module, name: str | None, value: Value) -> None:
    """The program sets a library's variable. Its stand-in sees that, but a model by table does not."""
    if name is not None and name not in module.slots:
        run.heap.preset(module, name, attribute(run, module, name))
    if name is None or catalog.definition(module.name, name) is None:
        unread.patched_library(run, f"{module.name}.{name}", value)
