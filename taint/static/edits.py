"""An edit's changes. Unlike a heal's, their errors reach the program's handlers, and nothing is rolled back."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import attrs

from ..ir import nodes as ir
from ..source import callers, stdlib
from ..source.finder import Location
from . import classes, control, frames, limits, modules, reading, site, statements, unread
from .frames import Frame, Region, Skip, join_env
from .heap import Class, Function, Module, Obj, Slot
from .native import outside
from .run import Run
from .values import Taint, Value, either, guessed, native, unknown

_EXIT = native("builtins.SystemExit")


_BY_COMPUTED_NAME = ("getattr", "globals", "vars", "eval", "exec", "__dict__", "attrgetter", "methodcaller")


def run_change(run: Run, node: ir.Change) -> None:
    """Follow the removed statements, to learn what is no longer done, and then the added ones."""
    frame, place = run.frame, run.place()
    origin = Taint(None, *place, "the edit runs")
    run.volatile += 1
    run.changes.add(place)
    run.reached = True
    if run.sanitizing or run.timeless:
        where = "a sanitizer" if run.sanitizing else "the import of an installed package"
        run.report("unsupported-edit", f"the change runs inside {where}", None, sure=False, gate="acts")
    frame.depth = depth = frame.depth + 1
    try:
        start = control.save(run)
        # A jump keeps the region open, so a new one in each round would keep a loop from settling.
        region = frame.branches.setdefault(node, site.heal_region(run, depth, origin))
        omitted = Taint(None, *place, "the edit decides what the removed code leaves unwritten")
        skip = control.begin_skip(run, region, depth, omitted)
        defined, endings = len(run.defined), run.endings
        with control.noting_errors(run) as old:
            before = site.omit(run, lambda: statements.run_block(run, node.removed))
            old.raised = old.raised.tainted(guessed(origin)) if old.raised.atoms else old.raised
        gone = (each.code for each in list(run.defined)[defined:] if each.code.file is frame.file)
        run.replaced.update(dict.fromkeys(gone, origin))
        could_end = run.endings != endings
        run.heap.rejoin(start.mark, every=True)
        control.resume(run, [start])
        if before:
            join_env(frame.env, before.env)
        control.settle(run, attrs.evolve(skip, depth=depth))
        jumps = len(frame.jumps)
        with control.noting_errors(run) as new:
            after = control.attempt(run, lambda: _run_added(run, node, region))
        if skip.depth >= depth:
            frame.skips.remove(skip)
        going_on = [*filter(None, [after]), *(path for _, path in frame.jumps[jumps:])]
        filters = run.singletons.get(("state", "warnings"))  # with other filters, a warning may no longer raise
        could_end |= any(isinstance(each, Slot) and each.owner is filters for each in run.log[skip.start :])
        if going_on and (could_end or _stopped(node, _kinds(old.raised) - _kinds(new.raised))):
            dropped = guessed(Taint(None, *place, "the edit removes code that could stop the program here"))
            _guard([*going_on, *frame.stack()], dropped)
        control.resume(run, [before, after])
        control.leave(run, depth)
    finally:
        frame.depth = depth - 1


def _guard(places: Iterable[Frame | frames.Path], taint: Taint | None) -> None:
    """Unlike a guard clause on a healed value, one that an edit takes away stood before the callers' sinks too."""
    for each in places:
        each.guard = either(each.guard, taint)


def note_raise(run: Run) -> None:
    """The edit may jump over this `raise`, or have replaced its function."""
    frame = run.frame
    if run.healing or frame.standin:
        return
    own = [region for node, region in frame.branches.items() if isinstance(node, ir.Change)]
    causes = [skip.taint for skip in frame.skips if skip.region in own and skip.depth == 0]
    if cause := next(iter(causes), None) or run.replaced.get(frame.code):
        run.volatile += 1
        _guard(frame.stack(), guessed(run.step(cause, "the edit may keep this from raising")))


def note_handler(run: Run, taint: Taint) -> None:
    """The edit decides which errors a handler stops."""
    run.volatile += 1
    _guard(list(run.frame.stack())[1:], guessed(taint))


def _kinds(raised: Value) -> set[object]:
    return {atom.cls for atom in raised.atoms if isinstance(atom, Obj) and atom.kind == "instance"}


def _stopped(node: ir.Change, lost: set[object]) -> bool:
    """Whether the removed code was a guard. A failure on the way to a value is none: to mend that is the point."""
    for_effect = any(isinstance(each, ir.Assign) and not each.targets for each in ir.walk(node.removed))
    return node.drops_guard or _EXIT in lost or bool(for_effect and lost)


def _expressions(block: ir.Block) -> list[ir.Expr]:
    return [each for step in ir.walk(block) for each in ir.expressions(step)]


def _run_added(run: Run, node: ir.Change, region: Region) -> None:
    frame = run.frame
    region.since, frame.regions = run.heap.now, tuple(dict.fromkeys((*frame.regions, region)))
    if node.may_raise:
        control.operated_on(run, region.taint)
        if run.in_task:
            _may_end_thread(run, region.taint)
    saved = (frame.file, run.healing, run.lenient, run.lifted)
    frame.file, run.healing, run.lenient, run.lifted = node.file, region.taint, False, False
    start, jumps, owner = len(run.log), len(frame.jumps), frame.namespace
    known = set(owner.slots) if owner else set()
    try:
        end = control.attempt(run, lambda: statements.run_block(run, node.added))
        raising = [catcher.path for catcher in frame.catchers]
        limits.check_lambdas(run, run.log[start:], [end, *raising, *(path for _, path in frame.jumps[jumps:])])
    finally:
        frame.file, run.healing, run.lenient, run.lifted = saved
        run.vouched = None
    if isinstance(owner, Class):
        _note_methods(run, owner, known, region.taint)
    control.resume(run, [end])


def _may_end_thread(run: Run, origin: Taint) -> None:
    """An error ends only its thread. The others go on, and see what it left undone."""
    maybe = guessed(origin)
    assert maybe
    stack = list(run.frame.stack())
    if any(catcher.handles_all for frame in stack for catcher in frame.catchers):
        return
    for frame in stack:
        if frame.function and not frame.standin and not any(skip.taint == maybe for skip in frame.skips):
            frame.skips.append(Skip(Region(maybe, 0, run.heap.now), 0, len(run.log), run.heap.now, maybe))


def _note_methods(run: Run, cls: Class, known: set[object], origin: Taint) -> None:
    run.changed_classes[cls] = origin
    for name in [each for each in cls.slots if each not in known and isinstance(each, str)]:
        run.added_methods.setdefault(cls, {})[name] = origin


def check_overrides(run: Run, cls: Class) -> None:
    """A method that an edit adds may hide one further along in the order of any class that inherits it."""
    if native("typing.Protocol") in cls.bases:
        run.protocols.append(cls)
    if (origin := run.changed_classes.get(cls)) and "enum.Enum" in (getattr(base, "name", "") for base in cls.mro):
        message = f"the edit changes the enumeration `{cls.name}`, whose members depend on each other"
        run.report("unsupported-edit", message, None, sure=False, gate="input", place=(origin.path, origin.line))
    for owner in cls.mro if run.added_methods else ():
        for name, origin in run.added_methods.get(owner, {}).items():
            later = cls.mro[cls.mro.index(owner) + 1 :]
            is_real = any(hasattr(stdlib.lookup(getattr(base, "name", "")), name) for base in later)
            if is_real or classes.lookup(run, cls, name, after=owner).present().atoms:
                message = f"the new method `{name}` may override one that `{cls.name}` inherits"
                place = (origin.path, origin.line)
                run.report("unsupported-edit", message, None, sure=False, gate="input", place=place)


def check_unused_code(run: Run) -> None:
    """An edit stays. A function that this run never calls may be another run's entry point, and see what it wrote."""
    _load_other_users(run)
    _check_protocols(run)
    unused = [each for each in run.defined if _is_own(each) and each.code not in run.entered]
    owners = {each.name.rpartition(".")[0] for each in unused}

    def has_unused(cls: object) -> bool:
        return isinstance(cls, Class) and any(getattr(base, "name", "") in owners for base in cls.mro)

    modules_hold = [atom for each in run.modules.values() for slot in each.slots.values() for atom in slot.value.atoms]
    held = [atom for atom in modules_hold if isinstance(atom, Class) and has_unused(atom)]
    seen = [slot.value for cls in held for base in cls.mro if isinstance(base, Obj) for slot in base.slots.values()]
    seen = [value for value in seen if not all(isinstance(atom, Function) for atom in value.atoms)]
    seen.append(Value((), outside.state(run, ("environment", "folder")) if unused else None))
    fields = [each for each in dict.fromkeys(run.log) if isinstance(each, Slot) and has_unused(each.owner.cls)]
    cause = unknown("nothing under the roots calls it")
    for function in (each for each in unused if _may_find_a_change(run, each)):
        message = f"nothing under the roots calls `{function.code.qualname}`, which may find the change by its name"
        run.report("unread-code", message, None, sure=False, place=(function.code.file.path, function.code.line))
    for function in unused:
        mine = [slot.value for slot in fields if _may_read(function, slot)]
        if taint := reading.holds(run, [*_variables(run, function), *seen, *mine]):
            place = (function.code.file.path, function.code.line)
            unread.refuse(run, cause, f"healed state into `{function.code.qualname}`", taint, place)
            return


def _may_find_a_change(run: Run, function: Function) -> bool:
    """The search for callers goes by names, and does not see one that is computed."""
    nodes = _expressions(function.code.body.block)
    literal = [
        each.callee
        for each in nodes
        if isinstance(each, ir.Call) and len(each.parts) > 1 and isinstance(each.parts[1].value, ir.Constant)
    ]
    words = {getattr(each, "id", None) or getattr(each, "name", None) for each in nodes if each not in literal}
    return bool(run.changes) and not words.isdisjoint(_BY_COMPUTED_NAME)


def _may_read(method: Function, field: Slot) -> bool:
    """Whether the method, or another that it names, names this field of its own object."""
    cls = field.owner.cls
    order = [base for base in cls.mro if isinstance(base, Class)] if isinstance(cls, Class) else []
    if method.name.rpartition(".")[0] not in (base.name for base in order):
        return False
    members = [(key, atom) for base in order for key, slot in base.slots.items() for atom in slot.value.atoms]
    found = [method]
    for each in found:
        names = each.code.mentions()[0]
        if field.key in names or not isinstance(field.key, str):
            return True
        for atom in (atom for key, atom in members if key in names and isinstance(atom, Obj)):
            wrapped = (inner for slot in atom.slots.values() for inner in slot.value.atoms)  # as by `property`
            found += [inner for inner in (atom, *wrapped) if isinstance(inner, Function) and inner not in found]
    return False


def _load_other_users(run: Run) -> None:
    """A module that this run does not load may be run by itself or imported late, and see a healed global."""
    if not unread.exposed(run):
        return
    own = [each for each in run.modules.values() if each.location and each.location.origin == "project"]
    changed = {path for path, _ in run.changes}
    paths = [each.location.path for each in own if each.location and each.location.path in changed]
    for path in dict.fromkeys(user for each in paths for user in _other_users(run, each)):
        if path not in run.files:
            name = run.finder.module_name(path)
            found = run.finder.find(name)
            if found and found.path == path:
                control.attempt(run, partial(modules.load, run, name))
            else:
                control.attempt(run, partial(modules.execute, run, Location(name, path), name, path))


def _other_users(run: Run, path: str) -> list[str]:
    """The files that may import this one, apart from the scripts that surely do: those have a run of their own."""
    if _other_users not in run.finder.derived:
        run.finder.derived[_other_users] = {each: _text(each) for each in run.finder.project_files()}
    texts: dict[str, str] = run.finder.derived[_other_users]
    found, late = [path], set()
    for each in found:
        word = re.escape(run.finder.module_name(each).rpartition(".")[2])
        folder = each.removesuffix("__init__.py")  # a package's modules load it without naming it
        naming, at_top = re.compile(rf"\b{word}\b"), re.compile(rf"^(from|import) .*\b{word}\b", re.MULTILINE)
        for other, text in texts.items():
            if other not in found and (other.startswith(folder) or naming.search(text)):
                found.append(other)
                late |= {other} if each in late or not at_top.search(text) else set()
    entries = callers.entries(run.finder, callers.Unit(path), run.budget // 4)
    return [each for each in found if each in late or not entries or each not in entries.scripts]


def _text(path: str) -> str:
    try:
        return unicodedata.normalize("NFKC", Path(path).read_bytes().decode("utf-8", "replace"))
    except OSError:
        return ""


def _check_protocols(run: Run) -> None:
    """With one method more, a class may meet a protocol that `isinstance` tests."""
    for name, origin in (each for methods in run.added_methods.values() for each in methods.items()):
        for protocol in (cls for cls in run.protocols if name in cls.slots):
            message = f"the new method `{name}` belongs to the protocol `{protocol.name}`"
            run.report("unsupported-edit", message, None, sure=False, gate="input", place=(origin.path, origin.line))


def _variables(run: Run, first: Function) -> list[Value]:
    """Those that the function names, and that the functions which they hold name."""
    functions, found = {first: None}, []
    pending = [first]
    for function in pending:
        named_here = unread.variables_named(run, function)
        values = [run.heap.get(scope, name) for scope, names in named_here for name in names if name in scope.slots]
        values += [slot.value for slot in function.slots.values()]
        values = [
            Value(tuple(atom for atom in each.atoms if not isinstance(atom, Module)), each.taint) for each in values
        ]
        values += _imported(run, function)
        found += values
        for atom in (atom for value in reading.contents(run, values) for atom in value.atoms):
            if isinstance(atom, Function) and _is_own(atom) and atom not in functions:
                functions[atom] = None
                pending.append(atom)
    return found


def _imported(run: Run, function: Function) -> list[Value]:
    """What the function's own imports may take from the modules that are loaded."""
    nodes = [each for each in _expressions(function.code.body.block) if isinstance(each, ir.Import)]
    words = {word for node in nodes for word in (*node.module.split("."), node.member)}
    names = words | function.code.mentions()[0]
    own = [each for each in run.modules.values() if each.location and each.location.origin == "project"]
    sources = [each for each in own if each.name.rpartition(".")[2] in words or any(node.level for node in nodes)]
    values = [slot.value for module in sources for key, slot in module.slots.items() if key in names]
    return [Value(tuple(atom for atom in each.atoms if not isinstance(atom, Module)), each.taint) for each in values]


def _is_own(function: Function) -> bool:
    return function.module.location is not None and function.module.location.origin == "project"
