"""Names and assignment targets."""

from __future__ import annotations

from collections.abc import Iterable

from ..ir import nodes as ir
from . import attributes, containers, control, expressions, items, iteration, modules, site, unread, watch
from .frames import Frame
from .heap import ANY_NAME, Closure, Module, Obj
from .run import Run
from .values import ABSENT, MISSING, NOTHING, Value, either, join, native, one

#: An entry among a path's locals that lists those which may have no value.
_UNBOUND = "$unbound"


def may_be_unbound(frame: Frame, names: Iterable[str]) -> None:
    listed = Value(tuple(native(name) for name in sorted(names) if not ir.is_temporary(name)))
    if listed.atoms:
        frame.env[_UNBOUND] = join(frame.env.get(_UNBOUND, NOTHING), listed)


def load(run: Run, name: str) -> Value:
    frame = run.frame
    value = frame.env.get(name)
    if value is not None and (name not in frame.temporaries or run.healing or ir.is_temporary(name)):
        if value.taint and native(name) in frame.env.get(_UNBOUND, NOTHING).atoms:
            control.operated_on(run, value.taint)
        return value
    home = _home(frame, name)
    found = NOTHING if home is None else _read(run, home, name)
    if MISSING in found.atoms and home is frame.namespace and home is not frame.module:
        found = join(found.present(), _read(run, _enclosing(frame, name), name))
    if MISSING in found.atoms and home is not frame.cells:
        found = join(found, modules.builtin(run, name, frame.standin))
    if found.taint and home and (MISSING in found.atoms or ANY_NAME in home.slots) and not frame.standin:
        control.operated_on(run, found.taint)
    return join(value, found.present()) if value else found.present()


def _read(run: Run, home: Obj, name: str) -> Value:
    if isinstance(home, Module):
        return modules.variable(run, home, name)
    value = run.heap.get(home, name)
    loose = run.loose_names.get(name) if (home, name) in run.seen_by_unread else None
    return join(value, one(loose)) if loose else value


def _home(frame: Frame, name: str) -> Obj | None:
    """The object that holds the variable, or None if it is a plain local."""
    body = frame.body
    if name in body.globals:
        return frame.module
    if frame.namespace and not ir.is_temporary(name) and name not in body.nonlocals:
        return frame.namespace
    if name in body.cells:
        return frame.cells
    if name in body.locals:
        return None
    return _enclosing(frame, name)


def _enclosing(frame: Frame, name: str) -> Obj:
    return next((cells for names, cells in frame.closure if name in names), frame.module)


def closure(run: Run) -> Closure:
    """What a function or class that is defined here can see."""
    frame = run.frame
    outer = frame.closure
    if frame.body.globals:
        outer = ((frame.body.globals, frame.module), *outer)
    if frame.cells:
        shared = frame.body.cells
        outer = ((frozenset(filter(ir.is_temporary, shared)) if frame.namespace else shared, frame.cells), *outer)
    if frame.mirror and frame.file.is_heal:
        outer = ((frame.temporaries | (frozenset() if frame.namespace else frame.body.locals), frame.mirror), *outer)
    return outer


def store(run: Run, name: str, value: Value) -> None:
    frame = run.frame
    if run.healing and frame.file.is_heal and not ir.is_temporary(name):
        value = site.chosen(run, value)
    home = _home(frame, name)
    if name in frame.temporaries:
        if (
            home and home is not frame.module and not ir.is_temporary(name)
        ):  # a free variable: the heal may be writing the cell
            run.write(home, name, value)
        home = None
    if home:
        if name == "__name__" and home is frame.module:
            unread.renamed(run, value)
        watch.before_store(run, home, name, value)
        run.write(home, name, value, replace=True)
        return
    if frame.regions and value is not run.vouched:
        value = value.tainted(frame.branch)
    if value.taint and not ir.is_temporary(name):
        value = Value(value.atoms, run.step(value.taint, f"assigned to `{name}`"))
    old, frame.env[name] = frame.env.get(name), value
    if (unbound := frame.env.get(_UNBOUND)) and (atom := native(name)) in unbound.atoms:
        frame.env[_UNBOUND] = Value(tuple(each for each in unbound.atoms if each is not atom))
    if value.taint:
        run.references += (value, old.tainted(value.taint)) if old else (value,)
    if len(frame.catchers) > 1:
        control.note_local(frame, name)
    if frame.mirror:
        run.heap.put(frame.mirror, name, value)
    if run.logging:
        run.log.append((frame, name))


def assign(run: Run, target: ir.Expr, value: Value) -> None:
    if isinstance(target, ir.Name):
        store(run, target.id, value)
        return
    if run.healing and run.frame.file.is_heal and not isinstance(target, ir.Build):
        value = site.chosen(run, value)
    if isinstance(target, ir.Attribute):
        owner = expressions.evaluate(run, target.owner)
        run.frame.node = target
        attributes.store(run, owner, target.name, value)
    elif isinstance(target, ir.Item):
        owner, key = expressions.evaluate(run, target.owner), expressions.evaluate(run, target.key)
        run.frame.node = target
        items.store(run, owner, key, value)
    elif isinstance(target, ir.Build):
        _unpack(run, target, value)
    else:
        unread.unsupported(run, "an assignment target that is not known")


def _unpack(run: Run, target: ir.Build, value: Value) -> None:
    run.frame.node = target
    count, starred = len(target.parts), any(part.stars for part in target.parts)
    columns, shape = [NOTHING] * count, value.taint
    for atom in value.atoms:
        known = containers.positions(run, atom)
        if known is not None and not starred:
            if len(known) == count:
                columns = [join(column, each) for column, each in zip(columns, known, strict=True)]
            continue
        element, extent = iteration.drain(run, one(atom, value.taint))
        if extent and not starred and iteration.is_lazy(atom):  # it stops at the first element too many
            element = join(element, iteration.drain(run, one(atom, extent))[0])
        shape = either(shape, extent)
        row = [element] * count
        if known is not None and len(known) >= count - 1:
            star = next(index for index, part in enumerate(target.parts) if part.stars)
            row = [*known[:star], element, *known[len(known) - (count - star - 1) :]]
        columns = [join(column, each) for column, each in zip(columns, row, strict=True)]
    control.operated_on(run, shape)
    for part, column in zip(target.parts, columns, strict=True):
        run.frame.node = part
        piece = containers.collection(run, "list", column, shape) if part.stars else column.tainted(shape)
        assign(run, part.value, piece)


def delete(run: Run, target: ir.Expr) -> None:
    if isinstance(target, ir.Name):
        load(run, target.id)
        store(run, target.id, NOTHING if _home(run.frame, target.id) is None else ABSENT)
        may_be_unbound(run.frame, [target.id])
        if _UNBOUND in run.frame.env:
            control.note_local(run.frame, _UNBOUND)
    elif isinstance(target, ir.Attribute):
        owner = expressions.evaluate(run, target.owner)
        run.frame.node = target
        attributes.store(run, owner, target.name, ABSENT)
    elif isinstance(target, ir.Item):
        owner, key = expressions.evaluate(run, target.owner), expressions.evaluate(run, target.key)
        run.frame.node = target
        items.delete(run, owner, key)
    else:
        unread.unsupported(run, "a deletion that is not known")
