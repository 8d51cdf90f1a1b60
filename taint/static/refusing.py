"""The healed state that a library function may refuse. A model lacks most of the real function's checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..library import unchecked
from . import control, natives, reading
from .args import Args
from .heap import Function, Obj
from .run import Run
from .values import Marker, Value, join_all

if TYPE_CHECKING:
    from .values import Native


#: Tainted when a heal chose whether the object has been closed, started or the like.
STAGE = Marker("stage")


def check(run: Run, callee: Function | Native, args: Args) -> None:
    if isinstance(callee, Function) and _has_receiver(callee):
        _check_stage(run, callee.name, args.get(0))
    _check_arguments(run, callee, args)


def _check_stage(run: Run, method: str, receiver: Value) -> None:
    for obj in (each for each in receiver.atoms if isinstance(each, Obj) and each.kind == "instance"):
        if not method.endswith(".__init__") and (taint := run.heap.get(obj, STAGE).taint):
            control.operated_on(run, taint)
        if unchecked.changes_stage(method):
            run.write(obj, STAGE, Value((), receiver.taint))


def _check_arguments(run: Run, callee: Function | Native, args: Args) -> None:
    is_deep = run.heap.holds_healed and unchecked.examines_parts(callee.name)
    if not (is_deep or any(each.taint for each in args)) or _is_the_models_own(run, callee.name):
        return
    examined = _examined(unchecked.takes_any(callee.name), args)
    taint = join_all(Value((), each.taint) for each in examined).taint
    if is_deep and not taint:
        taint = reading.holds(run, examined[_has_receiver(callee) :])
    if taint:
        control.operated_on(run, taint)


def _is_the_models_own(run: Run, function: str) -> bool:
    """A stand-in also calls the functions that the program has given it."""
    spelled = function.removesuffix(".__init__").removesuffix(".__new__").rpartition(".")[2]
    is_implicit = spelled.startswith(("_", "<"))
    return run.frame.standin and (is_implicit or spelled in run.frame.code.mentions()[0])


def _has_receiver(callee: Function | Native) -> bool:
    """Its model knows what that holds."""
    if isinstance(callee, Function):
        return callee.code.parameters.positional[:1] in (("self",), ("cls",))
    return natives.is_method(callee)


def _examined(unexamined: unchecked.Places, args: Args) -> list[Value]:
    found = [value for position, value in enumerate(args.positional) if not unexamined.has(position)]
    if args.more and not unexamined.has_all_from(len(args.positional)):
        found.append(args.more)
    if not unexamined.keywords:
        found += [*(each.present() for each in args.keywords.values()), *filter(None, [args.more_keywords])]
    return [*found, Value((), args.shape)]
