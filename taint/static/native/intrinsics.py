"""The helpers that stand-ins import from `_model` to say what real code does."""

from __future__ import annotations

import os
import sys
import sysconfig

from ...ir import nodes as ir
from .. import (
    attributes,
    calls,
    classes,
    containers,
    control,
    generators,
    handlers,
    items,
    iteration,
    lifetimes,
    opaque,
    operators,
    reading,
    tasks,
    unread,
)
from ..args import Args
from ..frames import Catcher
from ..heap import INNER, REST, SIZE, Class, Function, Generator, Obj
from ..run import Passed, Run
from ..values import (
    ABSENT,
    DATA,
    FALSE,
    MISSING,
    NONE,
    NOTHING,
    TRUE,
    Scalar,
    Unknown,
    Value,
    constant,
    data,
    either,
    guessed,
    join,
    join_all,
    names_in,
    one,
    unknown,
)
from .registry import Models

models = Models()


@models.function("_model.scalar")
def _scalar(run: Run, args: Args) -> Value:
    """Some text or number that depends on all of the arguments."""
    taint = reading.everything(run, args)
    control.operated_on(run, taint)
    return data(taint)


@models.function("_model.data")
def _data(run: Run, args: Args) -> Value:
    """New lists, dicts and scalars that depend on all of the arguments."""
    return containers.parsed(run, _scalar(run, args).taint)


@models.function("_model.maybe")
def _maybe(run: Run, args: Args) -> Value:
    """True or false, depending on the arguments."""
    return data(reading.compared(run, args))


@models.function("_model.either")
def _either(run: Run, args: Args) -> Value:
    """Any one of the arguments."""
    return join_all(args)


@models.function("_model.nothing")
def _nothing(run: Run, args: Args) -> Value:
    """No value at all: the start of a variable that only `either` adds to."""
    return NOTHING


@models.function("_model.chosen_by")
def _chosen_by(run: Run, args: Args) -> Value:
    """The first argument, picked by comparing the others."""
    taint = reading.compared(run, args.rest())
    control.operated_on(run, taint)
    return args.get(0).tainted(taint)


@models.function("_model.element")
def _element(run: Run, args: Args) -> Value:
    """Any element of the arguments, whose order and number may decide which."""
    result = NOTHING
    for value in args:
        element, extent = iteration.drain(run, value)
        result = join(result, element.tainted(extent))
    return result


@models.function("_model.rearrange")
def _rearrange(run: Run, args: Args) -> Value:
    """The order or number of the first argument's items now depends on the others."""
    taint = reading.compared(run, args.rest())
    control.operated_on(run, taint) if taint else None
    for atom in args.get(0).atoms:
        if isinstance(atom, Unknown):
            unread.operate(run, atom, [data(either(taint, args.get(0).taint))], "moving its items")
        elif isinstance(atom, Obj):
            run.write(atom, SIZE, data(either(taint, args.get(0).taint)))
            if attributes.special(run, atom, "__setitem__") and atom.kind == "instance":
                owner = one(atom, args.get(0).taint)
                items.store(run, owner, data(taint), items.load(run, owner, data(taint)))
    return NONE


@models.function("_model.hidden")
def _hidden(run: Run, args: Args) -> Value:
    """The named state of a library, as in the tables. Further arguments change it."""
    state = run.singleton(("state", (args.get(0).constants() or [""])[0]))
    if args.has(1):
        run.write(state, INNER, Value((), reading.everything(run, args.rest())))
    return data(run.heap.get(state, INNER).taint)


@models.function("_model.python_version")
def _python_version(run: Run, args: Args) -> Value:
    """The major and the minor number, which are known if the program runs on the guard's own interpreter."""
    is_own = run.finder.stdlib == os.path.realpath(sysconfig.get_path("stdlib"))
    return containers.sequence(run, "tuple", [constant(each) if is_own else DATA for each in sys.version_info[:2]])


@models.function("_model.wait_until")
def _wait_until(run: Run, args: Args) -> Value:
    """The caller goes on only when these allow it, which is a guard clause in the caller."""
    frame, taint = run.frame.visible, guessed(reading.compared(run, args))
    frame.guard = either(frame.guard, taint)
    run.heap.put(run.singleton(("state", "waiting")), INNER, Value((), taint))  # others can ask if it has ended
    run.volatile += 1
    return NONE


@models.function("_model.spawn")
def _spawn(run: Run, args: Args) -> Value:
    """The callable runs beside the program from now on."""
    tasks.spawn(run, args.get(0))
    return NONE


@models.function("_model.when_freed")
def _when_freed(run: Run, args: Args) -> Value:
    lifetimes.finalize(run, args.get(0), args.get(1))
    return NONE


@models.function("_model.at_exit")
def _at_exit(run: Run, args: Args) -> Value:
    tasks.at_exit(run, args.get(0))
    return NONE


@models.function("_model.call_back")
def _call_back(run: Run, args: Args) -> Value:
    """Call whatever is callable in the first argument, any number of times, with any number of the second."""
    callbacks, given = opaque.callables([args.get(0)]), Args(more=args.get(1))
    with run.under(guessed(reading.holds(run, [args.get(1)])) if callbacks.atoms else None):  # it decides how often
        return control.repeat(run, lambda: calls.call(run, callbacks, given)).tainted(args.get(0).taint)


@models.function("_model.write_in_parts")
def _write_in_parts(run: Run, args: Args) -> Value:
    """The text goes to the stream in several calls, which a `write` of the program's can count."""
    stream, text = args.get(0), args.get(1)
    write = attributes.method(run, stream, "write")
    is_counted = not all(map(reading.is_standin, write.atoms))
    with run.under(guessed(text.taint) if is_counted else None):
        calls.call(run, write, Args([text]))
    return NONE


@models.function("_model.being_handled")
def _being_handled(run: Run, args: Args) -> Value:
    run.volatile += 1  # it depends on the callers
    return handlers.being_handled(run)


@models.function("_model.unknown")
def _unknown(run: Run, args: Args) -> Value:
    """Give up: the first argument says why, and the others are handed to unknown code."""
    cause = unknown((args.get(0).constants() or [""])[0])
    return unread.operate(run, cause, list(args.rest()), "this call", is_call=True)


@models.function("_model.setting")
def _setting(run: Run, args: Args) -> Value:
    """State that operations anywhere depend on, which the analysis does not follow. The first argument names it."""
    cause = unknown(f"{(args.get(0).constants() or [''])[0]} is not followed")
    if run.logging:
        run.log.append(Passed(cause, *run.place()))
    if taint := either(run.influence, reading.holds(run, args.rest())):
        unread.refuse(run, cause, "a change of hidden state", taint)
    return NONE


@models.function("_model.each")
def _each(run: Run, args: Args) -> Value:
    """A tuple or dict of the function's results, with positions and keys kept apart."""
    function, given, frame = args.get(0), args.get(1), run.frame
    node = frame.node

    def apply(key: object, value: Value) -> Value:
        frame.node = (node, key)
        result = calls.call(run, function, Args([value.present()]))
        frame.node = node
        return join(result, ABSENT) if MISSING in value.atoms else result

    if given.atoms and all(isinstance(atom, Obj) and atom.kind == "dict" for atom in given.atoms):
        found = containers.entries(run, given)
        found.known = {key: apply(key, value) for key, value in found.known.items()}
        found.rest = apply(None, found.rest) if found.rest.atoms else found.rest
        return one(containers.new_dict(run, found))
    if (known := containers.exact(run, given)) is not None:
        return containers.sequence(run, "tuple", [apply(index, value) for index, value in enumerate(known)])
    element, extent = iteration.drain(run, given)
    with run.under(extent):
        results = control.repeat(run, lambda: apply(None, element))
    return containers.collection(run, "tuple", results, extent)


@models.function("_model.extent")
def _extent(run: Run, args: Args) -> Value:
    """Depends on how many elements the iterator has left."""
    return data(iteration.advance(run, args.get(0))[1])


@models.function("_model.is_empty")
def _is_empty(run: Run, args: Args) -> Value:
    """True if the argument has no value, or is a list to which nothing can have been added."""
    value = args.get(0)
    lists = [atom for atom in value.atoms if isinstance(atom, Obj) and atom.kind == "list"]
    return DATA if len(lists) < len(value.atoms) or any(containers.elements(run, a).atoms for a in lists) else TRUE


@models.function("_model.has_own")
def _has_own(run: Run, args: Args) -> Value:
    """Whether readable code gives the object this special method."""
    name = (args.get(1).constants() or [""])[0]
    return operators.boolean([attributes.special(run, atom, name) is not None for atom in args.get(0).atoms])


@models.function("_model.is_query")
def _is_query(run: Run, args: Args) -> Value:
    """True for SQL that is known to begin with SELECT."""
    starts = [getattr(atom, "head", getattr(atom, "value", "")) for atom in args.get(0).atoms]
    certain = not args.get(0).taint and all(str(start).lstrip().upper().startswith("SELECT") for start in starts)
    return TRUE if certain else DATA


@models.function("_model.parts")
def _parts(run: Run, args: Args) -> Value:
    """Anything inside the argument that is no builtin container or scalar."""
    found = NOTHING
    for value in reading.contents(run, args):
        atoms = [a for a in value.atoms if not isinstance(a, Obj) or a.kind in ("instance", "set", "opaque")]
        found = join(found, Value(tuple(atoms), value.taint))
    return found.tainted(args.get(0).taint)


@models.function("_model.put_inside")
def _put_inside(run: Run, args: Args) -> Value:
    """Parsed data, in which the second argument may stand at any depth."""
    if args.get(1).atoms:
        for value in list(reading.contents(run, [args.get(0)])):
            for atom in value.atoms:
                if isinstance(atom, Obj) and atom.kind == "data":
                    run.initialise(atom, REST, args.get(1))
    return join(args.get(0), args.get(1))


@models.function("_model.holds_record")
def _holds_record(run: Run, args: Args) -> Value:
    atoms = [atom for value in reading.contents(run, args) for atom in value.atoms]
    return DATA if any(isinstance(atom, Class) and atom.fields is not None for atom in atoms) else FALSE


@models.function("_model.copy_attributes")
def _copy_attributes(run: Run, args: Args) -> Value:
    """The first function gets the attributes of the second."""
    for source in args.get(1).atoms:
        for name in attributes.names(run, source) if isinstance(source, Function) else ():
            if isinstance(source, Function) and name != "__wrapped__":
                value = run.heap.get(source, name).present().tainted(args.get(1).taint)
                with run.under(args.get(1).taint):  # another function may lack it
                    attributes.store(run, args.get(0), name, value)
    return NONE


@models.function("_model.dotted")
def _dotted(run: Run, args: Args) -> Value:
    """An attribute by a name that may have dots in it."""
    names, getter = names_in(args.get(1)), one(classes.GETATTR)
    if names is None:
        return unread.operate(run, unknown("the attribute's path is computed at run time"), list(args), "`attrgetter`")
    result = NOTHING
    for name in names:
        value = args.get(0)
        for part in name.split("."):
            value = calls.call(run, getter, Args([value, constant(part)]))
        result = join(result, value)
    return result


@models.function("_model.declare_argument")
def _declare_argument(run: Run, args: Args) -> Value:
    """Store argparse's argument under the attribute name that its flags or `dest` give it."""
    flags = [names_in(each) for each in containers.exact(run, args.get(1)) or []]
    spelled = [each[0] for each in flags if each and len(each) == 1]
    name = args.get(2)
    if name.atoms == NONE.atoms:
        first = next((flag for flag in spelled if flag.startswith("--")), spelled[0] if spelled else "")
        known = spelled and len(spelled) == len(flags)
        name = constant(first.lstrip("-").replace("-", "_") if first[:1] == "-" else first) if known else DATA
    for table in args.get(0).atoms:
        if isinstance(table, Obj):
            earlier = items.look_up(run, table, name).present()
            items.put(run, table, name.tainted(reading.holds(run, [args.get(1)])), join(earlier, args.get(3)))
    return NONE


@models.function("_model.awaited")
def _awaited(run: Run, args: Args) -> Value:
    return generators.wait_for(run, args.get(0))


@models.function("_model.handing_on")
def _handing_on(run: Run, args: Args) -> Value:
    """What a call returns and what it raises, as a future keeps them. That is no `try`."""
    run.frame.catchers.append(catcher := Catcher(run.frame.depth, handles_all=True))
    try:
        result = calls.call(run, args.get(0), Args())
    finally:
        run.frame.catchers.pop()
    control.drop_error(run, catcher)
    return containers.sequence(run, "tuple", [result, join(catcher.raised, data(catcher.risk))])


@models.function("_model.rethrow")
def _rethrow(run: Run, args: Args) -> Value:
    error = args.get(0)
    raised = tuple(atom for atom in error.atoms if not isinstance(atom, Scalar))
    control.throw(run, Value(raised, error.taint) if raised else NOTHING, error.taint)
    return NONE


@models.method("_model.enter_generator")
def _enter_generator(run: Run, generator: Obj, args: Args) -> Value:
    if not isinstance(generator, Generator):
        return iteration.advance(run, one(generator))[0]
    generators.resume(run, generator)
    run.unfinished.pop(generator, None)
    if isinstance(run.frame.visible.node, ir.With):  # the statement keeps it alive, and finishes it
        run.suspended.pop(generator, None)
    return run.heap.get(generator, REST).present()


@models.method("_model.leave_generator")
def _leave_generator(run: Run, generator: Obj, args: Args) -> Value:
    if not isinstance(generator, Generator):
        return iteration.advance(run, one(generator))[0]
    entered_by_hand = generator in run.suspended
    generators.resume(run, generator, NONE, args.get(0))
    run.unfinished.pop(generator, None)
    if entered_by_hand:
        lifetimes.exhausted(run, one(generator))
    else:
        run.suspended.pop(generator, None)
    return DATA


@models.function("_model.blur")
def _blur(run: Run, args: Args) -> Value:
    """The object, which stands for several that are not told apart."""
    for obj in (each for each in args.get(0).atoms if isinstance(each, Obj)):
        obj.many = True
    return args.get(0)


@models.function("_model.since_heal")
def _since_heal(run: Run, args: Args) -> Value:
    """Something that any heal may have changed in a way that is not followed, such as which objects are alive."""
    run.heap.get(run.singleton("heal"), INNER)  # so that it is asked again after the heal
    return data(guessed(run.healed_by))
