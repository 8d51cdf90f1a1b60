"""A sealed package as the program meets it: one object, which stands for its modules and for all that they make.

It may be handed plain data only. It keeps all of that, and from the crash on it may write healed state into it.
"""

from __future__ import annotations

import attrs

from ...ir import nodes as ir
from .. import calls, classes, control, items, modules, opaque, reading, site, statements, tasks
from ..args import Args
from ..heap import INNER, KEYS, REST, SIZE, Obj
from ..native.registry import Models
from ..run import Run
from ..values import DATA, NONE, Const, Marker, Scalar, Taint, Value, data, either, guessed, native, one

models = Models()
_PLAIN = ("list", "tuple", "set", "dict", "data")


@attrs.define(eq=False)
class Box:
    package: str
    #: The site, in the package.
    origin: Taint
    obj: Obj = attrs.Factory(lambda: Obj("opaque", opaque.SEALED, many=True))
    imported: dict[str, None] = attrs.Factory(dict)
    #: The attributes that the program reads from it.
    asked: set[str] = attrs.Factory(set)
    #: The program has put an object of its own in the place of `sys.stdout` or `sys.stderr`.
    is_redirected: bool = False


def enter(run: Run, box: Box, name: str) -> Value:
    box.imported[name] = None
    return use(run, box, [])


def attribute(run: Run, box: Box, name: str) -> Value:
    box.asked.add(name)
    return use(run, box, [])


def use(run: Run, box: Box, operands: list[Value]) -> Value:
    """Any operation that runs the package's code."""
    taint = either(reading.holds(run, operands), run.influence)
    run.write(box.obj, INNER, Value(_plain(run, box, operands), taint))
    result = _churn(run, box)
    control.throw(run, one(box.obj), None)
    control.operated_on(run, result.taint)
    return result


def seen_by_model(run: Run, box: Box, result: Value) -> Value:
    """A model that does not know the package's objects finds nothing in one, where the real function would."""
    return (result if result.atoms else one(box.obj)).tainted(guessed(run.heap.get(box.obj, INNER).taint))


def _plain(run: Run, box: Box, values: list[Value]) -> tuple[Obj, ...]:
    """The containers among the values, at any depth."""
    atoms = dict.fromkeys(atom for value in reading.contents(run, values) for atom in value.atoms)
    found = tuple(atom for atom in atoms if isinstance(atom, Obj) and atom.kind in _PLAIN and not atom.cls)
    if not all(atom in found or atom is box.obj or isinstance(atom, Const | Scalar | Marker) for atom in atoms):
        run.report("unread-code", f"`{box.package}` is handed more than plain data", None, sure=False)
    return found


def _churn(run: Run, box: Box) -> Value:
    """The package may change all that it holds, and give out any of it."""
    inner = run.heap.get(box.obj, INNER).present()
    held = _plain(run, box, [inner])
    taint = reading.holds(run, [inner])
    anything = Value((box.obj, *DATA.atoms, *held), taint and attrs.evolve(taint, sure=False, bounded=False))
    run.write(box.obj, INNER, Value(held, anything.taint))
    for obj in held:
        if obj.kind != "tuple":
            for key in (REST, KEYS, *(each for each in list(run.heap.slots(obj)) if isinstance(each, Const))):
                run.write(obj, key, anything)
            run.write(obj, SIZE, data(anything.taint))
            if obj.kind == "dict":
                items.remove_any(run, obj, anything.taint)
    return anything


@models.function("_model.churn")
def _between_statements(run: Run, args: Args) -> Value:
    """Its code also runs where the program only tests or shows one of its values. It may print."""
    assert run.box
    anything = _churn(run, run.box)
    for name in ("sys.stdout", "sys.stderr"):
        stream = modules.external(run, name)
        run.box.is_redirected |= any(
            getattr(classes.type_of(atom), "name", "") != "sys._Console" for atom in stream.atoms
        )
        with run.under(anything.taint):
            calls.call_method(run, stream, "write", Args([data(anything.taint)]))
            calls.call_method(run, stream, "flush", Args())
    return NONE


def start(run: Run, box: Box) -> None:
    run.box = box
    tasks.spawn(run, one(native("_model.churn")))


def fail_inside(run: Run, box: Box, node: ir.Line) -> None:
    """The crash and the heal happen somewhere in this statement of the program's."""
    site.heal_region(run, run.frame.depth, box.origin)
    run.reached = True
    run.write(box.obj, INNER, Value((), box.origin))
    tasks.interleave(run)
    statements.run_block(run, node.body)
