"""Dicts."""

from __future__ import annotations

from .. import containers, control, items, iteration
from ..args import Args
from ..entries import Entries
from ..heap import Obj
from ..run import Run
from ..values import ABSENT, MISSING, NONE, Value, data, item_key, join, one
from .registry import Models, of

models = Models()
DICT = "builtins.dict"


def _given(run: Run, args: Args) -> Entries:
    """The entries of `dict(source, **keywords)`."""
    found = containers.entries(run, args.get(0)) if args.has(0) else Entries()
    if args.has(0) and args.lacks(0):
        found.either(Entries())
    found.update(Entries({item_key(name): value for name, value in args.keywords.items()}))
    if args.more_keywords:
        found.update(Entries({}, args.more_keywords, data(args.shape), args.shape))
    control.operated_on(run, found.shape)
    return found


@models.function(DICT)
def _construct(run: Run, args: Args) -> Value:
    return one(containers.new_dict(run, _given(run, args)))


@models.method(*of(DICT, "update __init__"))
def _update(run: Run, obj: Obj, args: Args) -> Value:
    iteration.fill(run, [args.get(0)], lambda: _put_all(run, obj, args))
    return NONE


def _put_all(run: Run, obj: Obj, args: Args) -> None:
    found = _given(run, args)
    for key, value in found.known.items():
        with run.under(found.shape if MISSING in value.atoms else None):
            items.put(run, obj, one(key), value.present(), replace=MISSING not in value.atoms)
    if found.rest.atoms or found.rest.taint:
        items.put(run, obj, join(found.keys, data(found.shape)), found.rest)


@models.method(f"{DICT}.get")
def _get(run: Run, obj: Obj, args: Args) -> Value:
    found = items.look_up(run, obj, args.get(0))
    control.operated_on(run, args.get(0).taint, may_raise=False)
    return join(found.present(), args.get(1, "default", NONE)) if MISSING in found.atoms else found


@models.method(f"{DICT}.setdefault")
def _set_default(run: Run, obj: Obj, args: Args) -> Value:
    key, default = args.get(0), args.get(1, "", NONE)
    found = items.look_up(run, obj, key)
    if MISSING not in found.atoms:
        return found
    with run.under(items.presence(run, obj, key, found)):
        items.put(run, obj, key, default, replace=found.atoms == ABSENT.atoms)
    return join(found.present(), default)


@models.method(f"{DICT}.pop")
def _pop(run: Run, obj: Obj, args: Args) -> Value:
    key = args.get(0)
    found = items.look_up(run, obj, key)
    control.operated_on(run, items.presence(run, obj, key, found), may_raise=args.lacks(1))
    if found.atoms != ABSENT.atoms or run.recalling:
        items.put(run, obj, key, ABSENT)
    return join(found.present(), args.get(1)) if MISSING in found.atoms else found


@models.method(*of(DICT, "popitem clear"))
def _pop_any(run: Run, obj: Obj, args: Args) -> Value:
    found = containers.stored_entries(run, obj)
    items.remove_any(run, obj, found.shape)
    control.operated_on(run, found.shape)
    return containers.sequence(run, "tuple", [found.all_keys(), found.values()]).tainted(found.shape)


@models.method(f"{DICT}.copy")
def _copy(run: Run, obj: Obj, args: Args) -> Value:
    return one(containers.new_dict(run, containers.stored_entries(run, obj)))


def _view(name: str) -> None:
    @models.method(f"{DICT}.{name}")
    def model(run: Run, obj: Obj, args: Args) -> Value:
        return one(containers.window(run, obj, name))


for _name in ("keys", "values", "items"):
    _view(_name)


@models.function(f"{DICT}.fromkeys")
def _from_keys(run: Run, args: Args) -> Value:
    keys, extent = iteration.drain(run, args.get(0))
    return containers.mapping(run, [(join(keys, data(extent)), args.get(1, "", NONE))], None, extent)
