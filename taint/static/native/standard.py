"""Builtin functions that ask about a value, and those that lead out of what can be analyzed."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from ...ir import nodes as ir
from ...library import catalog
from .. import (
    attributes,
    calls,
    classes,
    containers,
    control,
    iteration,
    modules,
    opaque,
    operators,
    reading,
    reimports,
    site,
    truth,
    unread,
    untracked,
    variables,
)
from ..args import Args
from ..frames import Dead
from ..heap import INNER, MAPPINGS, SEQUENCES, Class, Function, Obj
from ..run import Run
from ..values import (
    ABSENT,
    DATA,
    FALSE,
    MISSING,
    NONE,
    NOTHING,
    TRUE,
    Bound,
    Const,
    Taint,
    Unknown,
    Value,
    constant,
    data,
    either,
    guessed,
    is_unbounded,
    join,
    join_all,
    names_in,
    native,
    one,
    unknown,
)
from . import objects
from .registry import Models

if TYPE_CHECKING:
    from ..values import Atom

models = Models()


def standin(run: Run, name: str) -> Value:
    """A helper from the stand-in for the builtins."""
    return modules.variable(run, modules.library(run, "builtins"), name)


@models.function("builtins.len")
def _len(run: Run, args: Args) -> Value:
    value = args.get(0)
    taint = value.taint
    for atom in value.atoms:
        if hook := attributes.special(run, atom, "__len__"):
            taint = either(taint, calls.call(run, hook.tainted(value.taint), Args()).taint)
        elif isinstance(atom, Obj) and atom.kind in (*SEQUENCES, *MAPPINGS):
            taint = either(taint, containers.shape(run, atom))
        else:
            taint = either(taint, reading.compared(run, [one(atom, value.taint)]))
    control.operated_on(run, taint, may_raise=value.taint is not None)
    known = containers.exact(run, value)
    return constant(len(known)) if known is not None and not taint and not run.lenient else data(taint)


@models.function("builtins.bool")
def _bool(run: Run, args: Args) -> Value:
    yes, no, taint = truth.split(run, args.get(0, "", FALSE))
    return data(taint) if yes and no else TRUE if yes else FALSE


def _class_test(run: Run, args: Args, of_class: bool) -> Value:
    value, wanted = args.get(0), args.get(1)
    naming = reading.compared(run, [Value(tuple(filter(_is_tuple, wanted.atoms)), wanted.taint)])
    taint = either(value.taint, naming)
    if unfit := taint if of_class else naming:  # it may be no class
        control.operated_on(run, unfit)
    kinds, asked = classes.flatten(run, wanted).atoms, False
    for kind in kinds:
        if hook := attributes.special(run, kind, "__subclasscheck__" if of_class else "__instancecheck__"):
            asked = True
            answer = calls.call(run, hook.tainted(taint), Args([value]))
            taint = either(either(taint, answer.taint), truth.split(run, answer)[2])
        elif run.box and kind is run.box.obj:
            asked, taint = True, either(taint, opaque.operate(run, run.box.obj, Args([value])).taint)
        elif isinstance(kind, Class) and native("typing.Protocol") in kind.bases:
            asked_for = [name for name in attributes.names(run, kind) if name in kind.slots or name[:2] != "__"]
            declared = (name for base in kind.mro if isinstance(base, Class) for name, _ in base.annotations)
            for name in (*asked_for, *declared):
                found = attributes.find(run, value, name, calling=True)
                asked, taint = True, either(taint, found.taint if MISSING in found.atoms else None)
        elif isinstance(kind, Unknown) and value.taint and not of_class:  # it may be a protocol
            objects.computed(run, value, deep=False)
        elif virtual := _virtual_subclasses(run, kind, value):
            asked, taint = True, either(taint, virtual)
    for atom in value.atoms:
        if isinstance(atom, Obj) and atom.kind in ("opaque", "data"):
            taint = either(taint, run.heap.get(atom, INNER).taint)
    if is_unbounded(taint) or (taint and asked):
        return data(taint)
    # Several candidates for the class itself are alternatives; the members of one tuple all count.
    members = containers.positions(run, wanted.atoms[0]) if len(wanted.atoms) == 1 else None
    certain = len(kinds) == 1 or (members is not None and all(len(each.atoms) == 1 for each in members))
    answers: list[bool | None] = []
    for atom in value.atoms:
        each = [classes.is_subclass(atom, kind) if of_class else classes.is_instance(run, atom, kind) for kind in kinds]
        answers.append(True if certain and any(each) else False if each and set(each) == {False} else None)
    return operators.boolean(answers, taint)


def _virtual_subclasses(run: Run, kind: Atom, value: Value) -> Taint | None:
    """Whether a heal had a say in what an abstract class counts as its subclasses."""
    is_abstract = (
        "<registered>" in kind.slots if isinstance(kind, Class) else catalog.is_inert(getattr(kind, "name", ""))
    )
    taint = run.heap.get(classes.registry(run), INNER).taint if is_abstract else None
    for hook in (
        classes.lookup(run, kind, "__subclasshook__", natives_too=False).atoms if isinstance(kind, Class) else ()
    ):
        if isinstance(hook, Obj):
            asked = join(value, Value(tuple(dict.fromkeys(filter(None, map(classes.type_of, value.atoms))))))
            taint = either(taint, calls.call(run, attributes.bind(run, hook, None, kind), Args([asked])).taint)
    return taint


def _is_tuple(atom: object) -> bool:
    return isinstance(atom, Obj) and atom.kind == "tuple"


models["builtins.isinstance"] = lambda run, args: _class_test(run, args, of_class=False)
models["builtins.issubclass"] = lambda run, args: _class_test(run, args, of_class=True)


@models.function("builtins.callable")
def _callable(run: Run, args: Args) -> Value:
    value = args.get(0)
    answers = [
        True if isinstance(a, Function | Class | Bound) else False if isinstance(a, Const) else None
        for a in value.atoms
    ]
    return data(value.taint) if value.taint else operators.boolean(answers)


@models.function("builtins.id")
def _id(run: Run, args: Args) -> Value:
    return data(args.get(0).taint)


@models.function("builtins.hash", "_model.compared")
def _hash(run: Run, args: Args) -> Value:
    taint = reading.compared(run, args)
    control.operated_on(run, taint)
    return data(taint)


@models.function("builtins.int", "builtins.float")
def _number(run: Run, args: Args) -> Value:
    taint = reading.as_number(run, args)
    control.operated_on(run, taint)
    return data(taint)


@models.function("builtins.slice")
def _slice(run: Run, args: Args) -> Value:
    return operators.any_slice(run, args)


def _numeric(name: str) -> None:
    """`abs(x)` and the like return whatever the object's own method does."""

    @models.function(f"builtins.{name}")
    def model(run: Run, args: Args) -> Value:
        result, rest = operators.through_hooks(run, f"__{name}__", args.get(0), args.positional[1:])
        if rest.atoms or not result.atoms:
            result = join(result, data(reading.everything(run, [rest, *args.rest()])))
        control.operated_on(run, result.taint)
        return result


for _name in ("abs", "round", "divmod", "pow"):
    _numeric(_name)


@models.function("builtins.globals")
def _globals(run: Run, args: Args) -> Value:
    return attributes.view(run, run.frame.visible.module)


@models.function("builtins.locals")
def _locals(run: Run, args: Args) -> Value:
    frame = run.frame
    if frame.namespace:
        return attributes.view(run, frame.namespace)
    shared = [name for names, _ in frame.closure for name in names if name in frame.code.mentions()[0]]
    names = [name for name in sorted({*frame.env, *frame.body.cells, *shared}) if not ir.is_temporary(name)]
    values = [variables.load(run, name) for name in names]
    pairs = [(constant(name), join(value, ABSENT)) for name, value in zip(names, values, strict=True)]
    return containers.mapping(run, pairs, None, guessed(join_all(values).taint))


@models.function("builtins.vars")
def _vars(run: Run, args: Args) -> Value:
    found = attributes.load(run, args.get(0), "__dict__") if args.has(0) else NOTHING
    return join(found, _locals(run, args)) if args.lacks(0) else found


@models.function("builtins.dir")
def _dir(run: Run, args: Args) -> Value:
    owners = [atom for atom in args.get(0).atoms if isinstance(atom, Obj)]
    taint = reading.holds(run, [Value(tuple(owners), args.get(0).taint)])
    hooks = (attributes.special(run, each, "__dir__") for each in owners if isinstance(each.cls, Class))
    given = join_all(calls.call(run, each.tainted(args.get(0).taint), Args()) for each in hooks if each)
    names, extent = iteration.drain(run, given)
    taint = either(either(taint, extent), reading.compared(run, [names]))
    return containers.collection(run, "list", join(names, DATA).tainted(taint), taint)


@models.function("builtins.eval", "builtins.exec")
def _eval(run: Run, args: Args) -> Value:
    cause = unknown("it is made at run time, by `eval` or `exec`")
    untracked.lose_track(run, "code is made at run time, by `eval` or `exec`")
    operands = list(args)
    if args.lacks(1, "globals"):
        operands += run.frame.env.values()
        unread.lay_open(run, cause)
    return unread.operate(run, cause, operands, "code", is_call=True)


@models.function("builtins.__import__", "importlib.import_module", "_model.import_module")
def _import(run: Run, args: Args) -> Value:
    names = names_in(args.get(0, "name"))
    if names is None or any(name.startswith(".") for name in names):
        cause = unknown("the module's name is computed at run time")
        untracked.lose_track(run, "the name of an imported module is computed at run time")
        unread.escape(run, [one(module) for module in run.modules.values()], cause)
        return unread.operate(run, cause, list(args), "an import", is_call=True)
    result = NOTHING
    for name in names:
        with contextlib.suppress(Dead):
            result = join(result, join(modules.load(run, name), modules.load(run, name.partition(".")[0])))
    return result


@models.function("_model.replace_module")
def _replace_module(run: Run, args: Args) -> Value:
    """`sys.modules[name] = module`: from now on, an import of the name may give that object."""
    names = names_in(args.get(0))
    if names is None:
        untracked.lose_track(run, "a module is put into `sys.modules` under a computed name")
        return unread.operate(run, unknown("a module is put into `sys.modules`"), list(args), "imports", is_call=True)
    for name in names:
        run.write(run.singleton("replaced modules", "cells"), name, args.get(1))
    return NONE


@models.function("_model.forget_module")
def _forget_module(run: Run, args: Args) -> Value:
    reimports.forget(run, names_in(args.get(0)))
    if run.live or run.influence or args.get(0).taint:
        return unread.operate(
            run, unknown("a module is taken out of `sys.modules`"), list(args), "imports", is_call=True
        )
    return NONE


@models.function(
    "sys._getframe",
    "inspect.currentframe",
    "inspect.stack",
    "sys._current_frames",
    "gc.get_objects",
    "gc.get_referrers",
    "sys.settrace",
    "sys.setprofile",
)
def _frames(run: Run, args: Args) -> Value:
    found = unread.reflection(run, NONE.atoms[0], "frames")
    unread.escape(run, args, next(atom for atom in found.atoms if isinstance(atom, Unknown)))
    return join(found, DATA)


@models.function("guardcore.guard.check")
def _guard_check(run: Run, args: Args) -> Value:
    """In a handler whose live error is being judged, the case that matters is the one where the heal is allowed."""
    if run.asking:
        site.heal_here(run)
        return modules.external(run, "guardcore._allowed")
    return containers.parsed(run, reading.holds(run, args))


@models.function("guardcore.guard.apply")
def _guard_apply(run: Run, args: Args) -> Value:
    if run.asked and modules.external(run, "guardcore._allowed").atoms[0] in args.get(0).atoms:
        site.heal_here(run)
    return NONE
