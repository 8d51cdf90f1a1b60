"""Methods of the program's that a library's base class calls, where its stand-in does not."""

from __future__ import annotations

import dis
import functools
import itertools
import types
from collections.abc import Iterable, Iterator

from ..source import stdlib
from . import untracked
from .heap import Class, Function
from .run import Run
from .values import MISSING, Unknown, Value, unknown


def cover(run: Run, cls: Class, names: Iterable[str]) -> None:
    """`names` are those that the class defines. What would call one of them unseen becomes unread code."""
    if any(isinstance(each, Unknown) and "`datetime.tzinfo`" in each.reason for each in cls.mro):
        untracked.lose_track(run, "a date may call the program's time zone")
    bases = [base for base in cls.mro if isinstance(base, Class) and base.standin]
    for name in (each for each in names if bases and not each.startswith("__")):
        real = [base.name for base in bases if callable(getattr(stdlib.lookup(base.name), name, None))]
        if not real:
            continue
        cause = unknown(f"the model of `{real[0]}` does not call `{name}`")
        if not any(name in base.slots for base in bases):
            cls.mro = (*cls.mro[:-1], cause, cls.mro[-1])
        elif unseen := _really_calling(real[0], name) - _calling(name, _in_standins(run, bases)):
            _hide(run, cls, bases[0], sorted(unseen), cause)


def _hide(run: Run, cls: Class, base: Class, methods: list[str], cause: Unknown) -> None:
    """Unread code comes before these methods of the base, as if a mixin had it."""
    mixin = run.allocate(("unseen", cause), lambda: Class("class", name=base.name))
    mixin.mro = (mixin, cls.mro[-1])
    for method in methods:
        run.initialise(mixin, method, Value((cause, MISSING)))
    if mixin not in cls.mro:
        at = cls.mro.index(base)
        cls.mro = (*cls.mro[:at], mixin, *cls.mro[at:])


def _calling(name: str, uses: dict[str, set[str]]) -> frozenset[str]:
    """The methods that lead to this one. `uses` has the names in each."""
    found = [name]
    for callee in found:
        found += [method for method, used in uses.items() if callee in used and method not in found]
    return frozenset(found[1:])


def _in_standins(run: Run, bases: list[Class]) -> dict[str, set[str]]:
    return {
        name: {
            used
            for each in run.heap.get(base, name).atoms
            if isinstance(each, Function)
            for used in each.code.mentions()[0]
        }
        for base in reversed(bases)
        for name in list(base.slots)
        if isinstance(name, str)
    }


@functools.cache
def _really_calling(library_class: str, name: str) -> frozenset[str]:
    cls = stdlib.lookup(library_class)
    members = (each for base in reversed(cls.__mro__) for each in vars(base).items()) if isinstance(cls, type) else ()
    return _calling(name, {method: set(_asked_of_self(member)) for method, member in members})


def _asked_of_self(member: object) -> Iterator[str]:
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    codes = [function.__code__] if isinstance(function, types.FunctionType) else []
    receiver = codes[0].co_varnames[:1] if codes else ()
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
        for load, then in itertools.pairwise(dis.get_instructions(code)):
            loaded = load.argval if isinstance(load.argval, tuple) else (load.argval,)  # two loads may be one
            if then.opname in ("LOAD_ATTR", "LOAD_METHOD") and loaded[-1:] == receiver:
                yield then.argval
