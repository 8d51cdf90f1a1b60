"""A module's body runs at its first import, and which import that is may depend on the path taken."""

from __future__ import annotations

import sys
from collections.abc import Callable

import attrs

from ..library import catalog
from . import control, unread
from .frames import Context
from .heap import Module, Obj, Slot, unchanged
from .run import Passed, Run
from .values import ABSENT, MISSING, TRUE, Unknown, unknown

#: With the name of a module: tainted if healed state decides which import of it is the first.
_TIMING = "timing"
#: A statement at the top of a module that replaces part of the standard library, or looks for the script.
_TAKING_OVER = rb"(?:[\w.]+, *)*(?:%b)\.\w+(?:, *[\w.]+)* *= |(?:import|from) [\w, ]*__main__" % b"|".join(
    each.encode() for each in sorted(sys.stdlib_module_names)
)


@attrs.frozen
class Import:
    """What a module's body did when it was last followed."""

    body: Callable[[Context], None]
    context: Context
    #: What it looked at outside the module, and when it ended.
    reads: set[Obj | Slot]
    ended: int
    #: It changed older objects, or called a sink or unread code.
    acts: bool


def follow(run: Run, module: Module, body: Callable[[Context], None], context: Context | None = None) -> None:
    heap, context = run.heap, context or Context()
    start, calls, outer, heap.reads = heap.now, _calls(run), heap.reads, set()
    spans = len(run.timeless_spans)
    earlier = run.imports.pop(module, None)  # a circular import finds it under way

    def is_outside(place: Obj | Slot) -> bool:
        if isinstance(place, Module) and place.modelled:  # it gains a slot for each name that is first used
            return False
        owner = place.owner if isinstance(place, Slot) else place
        return owner is not module and owner is not run.imported and owner.born < module.born

    try:
        body(context)
        heap.put(run.imported, module.name, TRUE, replace=True, initial=True)
        run.write(run.imported, (_TIMING, module.name), TRUE)
    finally:
        loading = {at for span in run.timeless_spans[spans:] for at in span}
        writes = (entry[0] for at, entry in enumerate(heap.journal[start:], start) if entry and at not in loading)
        acts = bool(earlier and earlier.acts) or _calls(run) != calls or any(map(is_outside, writes))
        run.imports[module] = Import(body, context, set(filter(is_outside, heap.reads)), heap.now, acts)
        outer |= heap.reads
        heap.reads = outer


def again(run: Run, module: Module) -> None:
    """If this import may be the first, follow the body once more, unless it would do just what it did."""
    earlier = run.imports.get(module)
    if earlier is None or MISSING not in run.heap.get(run.imported, module.name).atoms:
        return
    run.heap.reads |= earlier.reads
    is_same = unchanged(earlier.reads, earlier.ended)
    if earlier.acts or not is_same:
        start = control.save(run)
        timing = None if is_same else run.heap.get(run.imported, (_TIMING, module.name)).taint
        with run.under(timing):
            done = control.attempt(run, lambda: follow(run, module, earlier.body, earlier.context))
        control.resume(run, [start, done])
        run.heap.put(run.imported, module.name, TRUE, replace=True)


def of_a_package(run: Run, name: str) -> None:
    """An installed module counts as loaded all along. That is wrong if healed state decides whether it ever is."""
    location = run.finder.find(name)
    if location is None or location.origin != "installed" or catalog.knows_module(name) or name.startswith("guardcore"):
        return
    if (package := name.partition(".")[0]) not in run.readable:
        run.unread_packages[package] = None
        if location.path and run.finder.has_line(location.path, _TAKING_OVER):
            unread.refuse(run, unknown(f"`{package}` was not read", package), "what its import changes", None)
    if location.path:
        may_be_first(run, name, unknown(f"the body of `{name}` may read and change what other modules hold"))


def may_be_first(run: Run, name: str, cause: Unknown) -> None:
    if MISSING in run.heap.get(run.imported, name).atoms and not (run.live and name in sys.modules):
        if run.logging:
            run.log.append(Passed(cause, *run.place()))
        if run.logging and (taint := run.influence or unread.exposed(run)):
            unread.refuse(run, cause, "a first import", taint)
        run.heap.put(run.imported, name, TRUE, replace=True, initial=True)


def forget(run: Run, names: list[str] | None) -> None:
    """They leave `sys.modules`. An import then makes a second module, for which the first has to stand too."""
    for module in [each for each in run.imports if names is None or each.name in names]:
        module.many = True
        run.imports[module] = attrs.evolve(run.imports[module], acts=True)
        run.heap.put(run.imported, module.name, ABSENT)


def _calls(run: Run) -> int:
    return len(run.sink_calls) + sum(run.unread_uses.values())
