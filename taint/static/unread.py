"""Python code that was not read. It may do anything, so healed state must never meet it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from . import control, opaque, reading, untracked
from .args import Args
from .frames import Catcher
from .heap import Class, Function, Generator, Module, Obj
from .results import OutOfBudget
from .run import Passed, Run
from .values import Bound, Native, Taint, Unknown, Value, either, guessed, join, one, unknown

if TYPE_CHECKING:
    from .values import Atom

_MAX_NAME_PARTS = 6
_STEPS_AFTER_WANTING = 40_000
_MANY_USES, _MANY_STEPS = 1000, 100_000


def call(run: Run, atom: Unknown, args: Args) -> Value:
    untracked.unfollowed_call(run, atom.name, list(args))
    return operate(run, atom, list(args), f"calling `{atom.name}`" if atom.name else "a call", is_call=True)


def attribute(run: Run, atom: Unknown, name: str) -> Value:
    if not atom.name:
        run.unknown_attributes.add(name)
    if atom.name and atom.name.count(".") < _MAX_NAME_PARTS and not run.influence:
        if run.logging and is_installed(atom.package):  # it may be a property
            operate(run, atom, [], f"reading `.{name}`")
        return one(unknown(atom.reason, atom.package, f"{atom.name}.{name}"))
    result = operate(run, atom, [], f"reading `.{name}`")
    return one(unknown(atom.reason, atom.package, f"{atom.name}.{name}")) if 0 < atom.name.count(".") < 3 else result


def operate(run: Run, atom: Unknown, operands: list[Value], what: str, *, is_call: bool = False) -> Value:
    """Some operation that runs unread code."""
    if atom.package:
        run.assumptions["Unread packages reach the program's state only through what it hands them."] = None
        run.unread_packages |= {atom.package: None} if is_installed(atom.package) else {}
        _count_use(run, atom.package)
    if run.box:  # it may use the sealed package too
        run.report("unread-code", f"cannot follow {what}: {atom.reason}", None, sure=False)
    if run.live:
        operands = [*operands, *run.live.held_by(atom)]
    taint = None
    if run.logging:
        run.log.append(Passed(atom, *run.place()))
        taint = either(run.influence, reading.holds(run, operands))
        if taint is None and (is_call or run.live or is_installed(atom.package)):
            is_unbounded = run.live and run.live.may_hold_anything and run.heap.holds_healed
            taint = exposed(run) or (run.healed_by if is_unbounded else None)
            taint = taint or _in_frames(run, atom.package)
            taint = taint or reading.holds(run, (each.handling for each in run.frame.stack() if each.handling))
            what += " that may see healed state"
        if taint:
            refuse(run, atom, what, taint)
    run.volatile += (is_call and run.logging and not taint) or run.live is not None  # more may be exposed later
    escape(run, operands, atom)
    result = one(unknown(atom.reason, atom.package))
    control.throw(run, result, None)
    return result


def is_installed(package: str) -> bool:
    return bool(package) and package.partition(".")[0] not in sys.stdlib_module_names


def _in_frames(run: Run, package: str) -> Taint | None:
    """Healed state in the variables of the callers, for a package that reads those, as `DataFrame.query` does."""
    if not is_installed(package):
        return None
    variables = (value for frame in run.frame.stack() if not frame.standin for value in frame.env.values())
    taint = reading.holds(run, variables)
    return taint if taint and run.finder.mentions(package, b"f_locals") else None


def _count_use(run: Run, package: str) -> None:
    """Values that may be anything make every branch possible, which can cost more than reading their package."""
    run.unread_uses[package] = uses = run.unread_uses.get(package, 0) + 1
    if uses > _MANY_USES and run.spent > _MANY_STEPS and not run.logging:
        run.wanted[package] = None
        raise OutOfBudget


def refuse(run: Run, atom: Unknown, what: str, taint: Taint | None, place: tuple[str, int] | None = None) -> None:
    if atom.package:
        if not run.wanted:  # this pass is likely to be followed by one that reads more
            run.budget = min(run.budget, run.spent + _STEPS_AFTER_WANTING)
        run.wanted[atom.package] = None
    run.report("unread-code", f"cannot follow {what}: {atom.reason}", taint, sure=False, place=place)


def exposed(run: Run) -> Taint | None:
    """Healed state that code could find without being handed it."""
    heap = run.heap
    if run.exposure[1] is None and heap.holds_healed and run.exposure[0] != heap.now:
        roots = [
            *run.modules.values(),
            *(obj for obj in run.singletons.values() if obj.kind != "tuple"),
            *(run.live.objects() if run.live else ()),
        ]
        reads, heap.reads = heap.reads, set()
        values = [slot.value for obj in roots if obj.kind != "view" for slot in list(obj.slots.values())]
        run.exposure, heap.reads = (heap.now, reading.holds(run, values)), reads
    return run.exposure[1] or (run.healed_by if run.frames_exposed else None)


def escape(run: Run, values: Iterable[Value], cause: Unknown) -> None:
    """Unread code now holds these, and all that can be reached from them."""
    cause = unknown(cause.reason, cause.package)
    pending: list[Atom] = [atom for value in values for atom in value.atoms]
    for atom in pending:
        if isinstance(atom, Bound):
            pending += (atom.function, atom.receiver)
        elif isinstance(atom, Obj) and not atom.escaped and not is_library(atom):
            atom.escaped, atom.watched = cause, True
            run.heap.touch(atom)
            run.spend(1)
            pending += [each for slot in list(run.heap.slots(atom).values()) for each in slot.value.atoms]
            pending += filter(None, [atom.cls, *(atom.bases if isinstance(atom, Class) else ())])
            if isinstance(atom, Generator):
                pending.append(atom.function)
            if isinstance(atom, Function):
                pending += [held for _, held in expose_variables(run, atom, cause)]


def is_library(obj: Obj) -> bool:
    if isinstance(obj, Function):
        return obj.standin and not obj.closure
    return (isinstance(obj, Module) and obj.modelled) or (isinstance(obj, Class) and obj.standin)


def expose_variables(run: Run, function: Function, cause: Unknown) -> list[tuple[str, Atom]]:
    """The function may be called at any time: it reads the variables that it names, and assigns some."""
    for name in sorted(function.code.mentions()[1]):
        run.loose_names.setdefault(name, cause)
    reached: list[tuple[str, Atom]] = []
    for holder, names in variables_named(run, function):
        holder.watched = True
        run.heap.touch(holder)
        for name in names:
            run.seen_by_unread.setdefault((holder, name), cause)
            atoms = run.heap.get(holder, name).atoms if name in run.heap.slots(holder) else ()
            reached += [(name, atom) for atom in atoms if not isinstance(atom, Module)]
    return reached


def variables_named(run: Run, function: Function) -> Iterator[tuple[Obj, list[str]]]:
    """Each scope or module in which the function may look a name up, with those names."""
    used, assigned = function.code.mentions()
    used -= function.code.file.introduced  # only the edit's own statements use them, and those are always followed
    holders = [cells for _, cells in function.closure] + ([] if function.standin else [function.module])
    holders += [module for name, module in run.modules.items() if name.rpartition(".")[2] in used]
    names = sorted(used | assigned)
    for holder in holders:
        if not (isinstance(holder, Module) and holder.modelled):
            yield holder, names
            held = [
                atom for name in names if name in run.heap.slots(holder) for atom in run.heap.get(holder, name).atoms
            ]
            holders += [atom for atom in dict.fromkeys(held) if isinstance(atom, Module) and atom not in holders]


def unsupported(run: Run, reason: str) -> Value:
    """Code that could not be lowered may do anything with its frame."""
    cause = unknown(reason)
    lay_open(run, cause)
    return operate(run, cause, list(run.frame.env.values()), "this code", is_call=True)


def lay_open(run: Run, cause: Unknown) -> None:
    """Unknown code runs in the current frame, and may have bound any name."""
    frame = run.frame.visible
    escape(run, [one(obj) for obj in (frame.module, frame.cells, frame.namespace) if obj], cause)
    run.heap.put(frame.module, "<star>", one(cause))
    for name in frame.env:
        frame.env[name] = join(frame.env[name], one(cause))


def reflection(run: Run, atom: Atom, name: str) -> Value:
    """Frames, code objects and the like lead to everything."""
    run.frames_exposed = True
    cause = unknown(f"`{name}` gives access to the interpreter's own state")
    if name != "__code__":  # that cannot be changed, and leads to nothing that can
        untracked.lose_track(run, cause.reason)
    if run.healed_by:
        refuse(run, cause, "reflection", run.healed_by)
    return one(cause)


def renamed(run: Run, name: Value) -> None:
    """A class, a module or a generator's function gets another name."""
    if taint := either(name.taint, run.frame.control.branch):
        refuse(run, unknown("the interpreter copies it into definitions and messages"), "a healed name", taint)


def unfollowed(run: Run, reason: str) -> Value:
    """Something of the program's that the pass has not kept track of, so it may be healed."""
    run.volatile += 1
    return one(unknown(reason), guessed(run.healed_by))


def patched_library(run: Run, name: str, value: Value) -> None:
    cause = unknown(f"the model of `{name.rpartition('.')[0]}` does not know what `{name}` is used for")
    operate(run, cause, [value], "writing a library's setting")
    library, _, setting = name.partition(".")
    if opaque.callables([value]).atoms and (library != "builtins" or setting.startswith("__")):
        run.hooked.setdefault(library, cause)
        untracked.kept(run, name)


def may_call_hook(run: Run, name: str, args: Args) -> None:
    """A model knows nothing of the code or data that the program has put into its library."""
    library = name.partition(".")[0]
    if name == "logging._log" and (cause := _hooked_by_a_package(run, b"def emit(", [*args])):
        operate(run, cause, list(args), "logging")
    if run.frame.standin:
        return
    if cause := run.hooked.get(library):
        operate(run, cause, list(args), f"calling `{name}`", is_call=True)
    if taint := _in_variables_of(run, library):
        refuse(run, unknown(f"its model does not read the variables of `{library}`"), f"calling `{name}`", taint)


def _hooked_by_a_package(run: Run, sign: bytes, given: list[Value]) -> Unknown | None:
    """Healed state is about to meet a hook that an unread package may have put in, as an error reporter does."""
    if not (run.logging and run.unread_packages and (run.influence or reading.holds(run, given))):
        return None
    package = next((each for each in run.unread_packages if run.finder.mentions(each, sign)), "")
    return unknown(f"`{package}` was not read, and may have put in a hook", package) if package else None


def _in_variables_of(run: Run, library: str) -> Taint | None:
    """Healed state in the data of a standard module that is read from source beside its models."""
    sources = run.library_sources.get(library, ()) if run.heap.holds_healed else ()
    values = [slot.value for module in sources for slot in list(run.heap.slots(module).values())]
    plain = [each for each in values if not any(isinstance(atom, Function | Module) for atom in each.atoms)]
    return reading.holds(run, plain) if plain else None


def uncaught(run: Run, library: str, catcher: Catcher) -> None:
    """The library hands an error that nothing catches to a hook."""
    errors = [catcher.raised.tainted(catcher.risk)]
    cause = run.hooked.get(library) or _hooked_by_a_package(run, f"{library}.excepthook =".encode(), errors)
    if cause and (taint := reading.in_errors(run, catcher)):
        refuse(run, cause, "an error that nothing catches", taint)


def is_unmodelled(obj: Obj) -> bool:
    return obj.kind == "opaque" and isinstance(obj.cls, Native) and obj.cls.name.endswith("()")
