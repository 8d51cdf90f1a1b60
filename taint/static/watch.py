"""Where the program meets the policy: sinks, sanitizers, exemptions and protected state."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from guardcore.sinks.policy import Sink

from ..ir import nodes as ir
from ..source import stdlib
from . import calls, classes, exports, natives, reading, sanitizers, unread
from .args import Args
from .heap import RESHAPED, Class, Function, Generator, Key, Module, Obj
from .native import outside
from .run import Passed, Run
from .values import MISSING, NOTHING, Bound, Const, Native, Scalar, Taint, Unknown, Value, either, guessed, one, unknown

if TYPE_CHECKING:
    from .values import Atom

_CHANGEABLE = ("list", "set", "dict", "data", "instance", "opaque", "iterator", "generator")
_VERBS = {"call": "sink", "check": "check", "state": "protected state"}


def call_declared(run: Run, atom: Atom, names: tuple[str, ...], args: Args) -> Value:
    """A call of something that the policy names."""
    declared = [sink for name in names for sink in run.targets.sinks.get(name, ())]
    sinks = [sink for sink in declared if not _is_harmless(run, sink, atom, args)]
    sinks.sort(key=lambda sink: (sink.kind != "check", sink.name != getattr(atom, "name", "")))
    with watching(run, sinks, atom, args):
        if cleaning := [name for name in names if name in run.targets.sanitizers]:
            run.sanitizing += 1
            try:
                result = sanitizers.call(run, atom, args, any(run.targets.sanitizers[name] for name in cleaning))
            finally:
                run.sanitizing -= 1
        else:
            result = calls.call_plainly(run, atom, args)
    for made in result.atoms if sinks and isinstance(atom, Function) and not atom.standin else ():
        if isinstance(made, Generator):  # its body runs later
            run.unstarted_sinks[made] = (sinks, atom, args)
        elif isinstance(made, Function) and made.name.startswith(f"{getattr(atom, 'name', '')}.<locals>."):
            for sink in sinks:  # it is a decorator, and its wrapper does the work
                add_mark(run, made, sink.name)
    return result


@contextmanager
def watching(run: Run, sinks: list[Sink], atom: Atom, args: Args) -> Iterator[None]:
    """Judge a call of these sinks, and what their body reads."""
    saved = (run.inside, run.lifted, run.narrowed)
    outer_read = run.heap.healed_read
    try:
        run.lifted = run.lifted or any(_is_exempt(run, sink) for sink in sinks)
        # One finding is enough for a call, and what a refused sink calls in turn would only repeat it.
        run.lifted = run.lifted or any(_judge(run, sink, _inputs(run, sink, atom, args)) for sink in sinks)
        for sink in (each for each in sinks if each.kind == "call" and each.args and not each.pack and run.logging):
            held = reading.contents(run, _protected(run, sink, atom, args))
            run.narrowed = (*run.narrowed, (sink, frozenset(each for value in held for each in value.atoms)))
        run.inside, run.heap.healed_read = (*run.inside, *sinks), None
        yield
        if run.heap.healed_read and not run.lifted:
            _judge_what_it_read(run, atom, sinks, run.heap.healed_read)
    finally:
        run.inside, run.lifted, run.narrowed = saved
        run.heap.healed_read = run.heap.healed_read or outer_read


def watch_further(run: Run, owners: list[Atom], action: Callable[[], Value]) -> Value:
    """Where only some arguments of a sink are protected, so is what their code reads."""
    sinks = [sink for sink, held in run.narrowed if not held.isdisjoint(owners)]
    if not sinks or run.lifted:
        return action()
    outer_read, run.heap.healed_read = run.heap.healed_read, None
    try:
        result = action()
        if (read := run.heap.healed_read) and read.taint:
            message = f"an argument of the sink `{sinks[0].name}` reads healed state"
            run.report("healed-data", message, read.taint, sink=sinks[0].name, sure=False)
        return result
    finally:
        run.heap.healed_read = run.heap.healed_read or outer_read


def _judge(run: Run, sink: Sink, data: Taint | None, *, sure: bool = True) -> bool:
    run.sink_calls.append(sink)
    if sink.kind != "call" and run.logging:
        run.log.append(Passed(sink, *run.place()))
    what = f"the {_VERBS[sink.kind]} `{sink.name}`"
    if run.healing:
        rule, verb = ("heal-writes-state", "writes") if sink.kind == "state" else ("heal-calls-sink", "calls")
        run.report(rule, f"the heal {verb} {what}", run.healing, sink=sink.name, sure=sure)
        return True
    control = run.frame.control.any
    if data and (data.sure or not control):
        run.report("healed-data", f"healed state reaches {what}", data, sink=sink.name, sure=sure)
    elif control:
        verb = "is written" if sink.kind == "state" else "runs"
        run.report("healed-control", f"healed state decides whether {what} {verb}", control, sink=sink.name, sure=sure)
    return bool(data or control)


def judge_effect(run: Run, sink: Sink) -> None:
    """An import that may be the first, and then calls this sink."""
    _judge(run, sink, None, sure=False)


def called_within(run: Run, name: str, data: Taint | None) -> None:
    """A modelled function calls this one."""
    for declared in run.targets.by_name.get(name, ()) if not run.lifted else ():
        for sink in run.targets.sinks.get(declared, ()):
            if not _is_exempt(run, sink):
                _judge(run, sink, data)


def may_call_declared(run: Run, name: str, args: Args) -> None:
    """A model hides its package's insides, where the developer may have declared a sink."""
    hidden = run.targets.hidden.get(name.partition(".")[0], ())
    for sink in hidden if not run.lifted else ():
        if sink not in run.inside:
            _judge(run, sink, reading.holds(run, args), sure=False)


def _parameters(run: Run, sink: Sink, atom: Atom) -> ir.Parameters | None:
    """The signature by which this call's arguments are named."""
    wanted = {*sink.args, *(name for name, _ in sink.unless)}
    function, skipped = atom, 0
    if isinstance(atom, Class):
        function, skipped = next(iter(classes.lookup(run, atom, "__init__").atoms)), 1
    if isinstance(function, Function) and wanted <= set(function.code.parameters.names):
        own = function.code.parameters
        return ir.Parameters(own.positional[skipped:], 0, own.keyword_only, own.star, own.double_star)
    if isinstance(function, Function) and not function.code.parameters.star:
        return None  # an override with parameters of its own
    return run.targets.parameters.get(sink.name)


def _argument(parameters: ir.Parameters, args: Args, name: str) -> list[Value]:
    if name == parameters.star:
        return [*args.positional[len(parameters.positional) :], args.more or NOTHING, Value((), args.shape)]
    if name == parameters.double_star:
        others = [value for key, value in args.keywords.items() if key not in parameters.names]
        return [*others, args.more_keywords or NOTHING, Value((), args.shape)]
    return [args.find(parameters.positional.index(name) if name in parameters.positional else None, name)]


def _is_harmless(run: Run, sink: Sink, atom: Atom, args: Args) -> bool:
    parameters = _parameters(run, sink, atom) if sink.unless else None
    for name, harmless in sink.unless if parameters else ():
        assert parameters
        (value,) = _argument(parameters, args, name)
        given = value.present()
        if not value.taint and all(isinstance(each, Const) and each.value in harmless for each in given.atoms):
            return True
    return False


def _protected(run: Run, sink: Sink, atom: Atom, args: Args) -> list[Value]:
    parameters = _parameters(run, sink, atom) if sink.args else None
    values = [each for name in sink.args for each in _argument(parameters, args, name)] if parameters else list(args)
    if isinstance(atom, Function):
        defaults = [name for name in sink.args or atom.code.parameters.names if ("default", name) in atom.slots]
        values += [run.heap.get(atom, ("default", name)) for name in defaults]
    elif isinstance(atom, Obj) and not isinstance(atom, Class) and not sink.args:
        values.append(one(atom))
    return values


def _inputs(run: Run, sink: Sink, atom: Atom, args: Args) -> Taint | None:
    values = _protected(run, sink, atom, args)
    taint = reading.holds(run, values)
    if run.live and any(isinstance(each, Unknown) for value in reading.contents(run, values) for each in value.atoms):
        taint = either(taint, guessed(unread.exposed(run)))  # it may be any live object
    if isinstance(atom, Native) or getattr(atom, "standin", False):
        taint = either(taint, reading.everything(run, [value.present() for value in values]))
    if isinstance(atom, Native):
        taint = either(taint, guessed(natives.inputs(run, atom.name)))
    return either(taint, outside.state(run, ("folder",)))


def _judge_what_it_read(run: Run, atom: Atom, sinks: list[Sink], read: Value) -> None:
    if isinstance(atom, Native) or (getattr(atom, "standin", False) and all(sink.pack for sink in sinks)):
        return
    for sink in sinks:
        taint = (
            read.taint if sink.kind == "check" else outside.state(run, ("environment",)) if sink.args else read.taint
        )
        if taint:
            message = f"the {_VERBS[sink.kind]} `{sink.name}` reads healed state"
            run.report("healed-data", message, taint, sink=sink.name, sure=sink.kind == "check" and not sink.args)


def _is_exempt(run: Run, sink: Sink) -> bool:
    exemptions = run.targets.exemptions.get(sink.name)
    if not exemptions or run.healing:
        return False
    own = (frame for frame in run.frame.stack() if frame.module.location and frame.module.location.origin == "project")
    frame = next(own, None)
    if frame is None or frame.function is None:
        return False
    for exemption, names in exemptions:
        if any(frame.function.name == name or frame.function.name.startswith(f"{name}.<locals>.") for name in names):
            run.exemptions[f"{exemption.sink} within {exemption.within}: {exemption.reason}"] = None
            return True
    return False


def skipped(run: Run, entry: Passed, taint: Taint) -> None:
    """Something that must happen lies in code that the heal may keep from running."""
    place = (entry.path, entry.line)
    if isinstance(entry.what, Unknown):
        unread.refuse(run, entry.what, "code that the heal skips", taint, place)
    else:
        rule, verb = ("skipped-check", "") if entry.what.kind == "check" else ("skipped-state", "a write to ")
        message = f"{verb}the {_VERBS[entry.what.kind]} `{entry.what.name}` is skipped"
        run.report(rule, message, taint, sink=entry.what.name, place=place, gate="taint")


def unresolved_name(run: Run, name: str, owner: Value, found: Value) -> None:
    """A method of an object that the failed statement lacked, or that the heal replaced, may be a check."""
    if (run.lenient or owner.taint) and not any(isinstance(atom, Obj | Native) for atom in found.atoms):
        for sink in run.targets.checks_named.get(name, ()):
            message = f"`.{name}` may have been meant to call the check `{sink.name}`"
            if not any(isinstance(atom, Bound) and not isinstance(atom.function, Native) for atom in found.atoms):
                run.report("skipped-check", message, owner.taint, sink=sink.name, sure=False)


def before_store(run: Run, owner: Atom, name: str | None, value: Value) -> None:
    """A variable or an attribute is about to be written. A name of None may be any."""
    targets = run.targets
    if isinstance(owner, Module | Class) and name in targets.last_names:
        _mark(run, f"{owner.public_name if isinstance(owner, Module) else owner.name}.{name}", value)
    if (
        run.logging
        and name is not None
        and isinstance(owner, Obj)
        and (taint := either(run.frame.control.branch, value.taint))
    ):
        _judge_replacement(run, owner, name, taint)
    if (name is not None and name not in targets.state) or (run.frame.standin and _is_standin_object(owner)):
        return
    owners = targets.owner_names(owner, run.marks)
    for attribute in targets.state if name is None else [name]:
        for sink, declared_owner in targets.state[attribute]:
            if declared_owner in owners:
                if not run.lifted and not _is_exempt(run, sink):
                    _judge(run, sink, reading.holds(run, [value]), sure=name is not None)
                if name is not None and (sink, name) not in targets.holders:
                    guard(run, value, sink)


def _is_standin_object(owner: Atom) -> bool:
    return isinstance(owner, Obj) and isinstance(owner.cls, Class) and owner.cls.standin


def imported(run: Run, module: Value, name: str, importer: Module) -> None:
    """After `from settings import DEBUG`, the importer's own `DEBUG` is that state too."""
    for _, owner in run.targets.state.get(name, ()):
        if any(owner in run.targets.owner_names(atom, run.marks) for atom in module.atoms):
            add_mark(run, importer, owner)


def found_stored(run: Run, owner: Obj, name: str, value: Value) -> None:
    """A live object has held this since before the failure."""
    if isinstance(owner, Module | Class):
        _mark(run, f"{owner.public_name if isinstance(owner, Module) else owner.name}.{name}", value, settled=True)
    for sink, declared_owner in run.targets.state.get(name, ()):
        if declared_owner in run.targets.owner_names(owner, run.marks) and (sink, name) not in run.targets.holders:
            guard(run, value, sink)


def guard(run: Run, value: Value, sink: Sink) -> None:
    """Changing an object in place changes the protected state that holds it."""
    for held in reading.contents(run, [value]):
        for atom in held.atoms:
            if isinstance(atom, Obj) and atom.kind in _CHANGEABLE:
                run.guarded.setdefault(atom, sink)
                atom.watched = True


def _judge_replacement(run: Run, owner: Obj, name: str, taint: Taint) -> None:
    cls = owner if isinstance(owner, Class) else owner.cls
    old = [*run.heap.slots(owner)[name].value.atoms] if name in run.heap.slots(owner) else []
    if isinstance(cls, Class) and name in run.targets.checks_named:
        old += classes.lookup(run, cls, name).atoms
    for atom in old:
        for declared in run.targets.names_of(atom.function if isinstance(atom, Bound) else atom, run.marks):
            for sink in run.targets.sinks.get(declared, ()):
                if sink.kind == "check":
                    run.report("replaced-check", f"the check `{sink.name}` is replaced", taint, sink=sink.name)


def wrote_into(run: Run, obj: Obj, key: Key, value: Value) -> None:
    """A write to a buffer, or to an object that protected state or unread code holds."""
    exports.changing(run, obj)
    if not obj.watched:
        return
    if key is RESHAPED and value.taint:
        unread.refuse(run, unknown("its model does not add them"), "the special methods of a decorator", value.taint)
    if sink := run.guarded.get(obj):
        if not run.lifted and not _is_exempt(run, sink):
            _judge(run, sink, reading.holds(run, [value]), sure=not obj.many)
        guard(run, value, sink)
    cause = obj.escaped or (run.seen_by_unread.get((obj, key)) if isinstance(key, str) else None)
    if cause:
        if run.logging and (taint := reading.holds(run, [value])):
            unread.refuse(run, cause, "healed state into an object that unread code holds", taint)
        unread.escape(run, [Value(tuple(atom for atom in value.atoms if not isinstance(atom, Module)))], cause)


def _mark(run: Run, name: str, value: Value, *, settled: bool = False) -> None:
    """Whatever a declared name is bound to is that sink, also when it is a partial, a wrapper or an object."""
    for declared in run.targets.by_name.get(name, ()):
        for atom in value.atoms:
            cleans = declared in run.targets.sanitizers
            if (
                isinstance(atom, Const | Scalar)
                or atom is MISSING
                or (cleans and ((run.logging and not settled) or isinstance(atom, Bound)))
            ):
                continue
            add_mark(run, atom.function if isinstance(atom, Bound) else atom, declared)


def add_mark(run: Run, atom: Atom, declared: str) -> None:
    if declared not in run.marks.get(atom, ()):
        run.marks[atom] = (*run.marks.get(atom, ()), declared)
        run.heap.touch(atom if isinstance(atom, Obj) else None)


def mark_library(run: Run, name: str, value: Value) -> None:
    """The standard library has some functions under several names."""
    for declared, real in run.targets.stdlib_objects:
        if stdlib.lookup(name) is real:
            for atom in value.atoms:
                add_mark(run, atom, declared)


def mark_overrides(run: Run, cls: Class) -> None:
    """Whatever the class has under the name of a base's sink is that sink, also if a mixin brings it."""
    for base in cls.mro[1:-1] if not cls.standin else ():
        for name, declared in run.targets.members(getattr(base, "name", "")):
            for atom in classes.lookup(run, cls, name, natives_too=False).present().atoms:
                wrapped = run.heap.get(atom, "__func__").present().atoms if isinstance(atom, Obj) else ()
                for function in (atom, *wrapped):
                    if isinstance(function, Obj) and not getattr(function, "standin", False):
                        add_mark(run, function, declared)
