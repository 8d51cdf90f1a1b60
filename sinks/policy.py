"""The policy: sinks, sanitizers, exemptions and trusted packages."""

from __future__ import annotations

import functools
import types
import unicodedata
from collections.abc import Callable
from typing import Any, Literal

import attrs

from .errors import InputError

Kind = Literal["call", "check", "state"]
Target = str | Callable[..., object]


def dotted_name(target: Target) -> str:
    """The name under which a function, method or class is defined. Runs none of its code."""
    if isinstance(target, str):
        name = unicodedata.normalize("NFKC", target.strip())
        if not all(part.isidentifier() or part == "<locals>" for part in name.split(".")):
            raise InputError(f"{target!r} is not a dotted name such as 'billing.charge'")
        return name
    if isinstance(target, functools.partial):
        return dotted_name(target.func)
    if isinstance(target, types.MethodType):
        return dotted_name(target.__func__)
    if isinstance(target, types.MethodDescriptorType):
        return f"{dotted_name(target.__objclass__)}.{target.__name__}"
    if isinstance(target, types.BuiltinFunctionType) and target.__module__ is None:
        owner = target.__self__
        return f"{dotted_name(owner if isinstance(owner, type) else type(owner))}.{target.__name__}"
    if isinstance(target, types.FunctionType | types.BuiltinFunctionType | type | functools._lru_cache_wrapper):
        return dotted_name(f"{target.__module__}.{target.__qualname__}")
    raise InputError(f"a sink is a dotted name, a function or a class, not a {type(target).__name__}")


@attrs.frozen(cache_hash=True)
class Sink:
    """One protected operation."""

    kind: Kind
    name: str
    args: tuple[str, ...] = ()
    #: The pack that declares it, or "" for the developer's own.
    pack: str = ""
    #: Parameters, each with the constant values for which the call is harmless.
    unless: tuple[tuple[str, tuple[object, ...]], ...] = ()


@attrs.frozen
class Exemption:
    """Lifts one sink, and the sinks that it calls, inside one function of the program."""

    sink: str
    within: str
    reason: str


@attrs.frozen
class HealTool:
    """An agent's tool that runs heals, and the keys of its input that hold what `guard.check` takes."""

    name: str
    heal: str = "heal"
    at: str = "at"
    traceback: str = "traceback"
    then: str = "then"


@attrs.frozen
class Authority:
    """Where crashes may be healed, and how much. None sets no limit."""

    modules: tuple[str, ...] | None = None
    errors: tuple[str, ...] | None = None
    #: Heals that a healer may submit for one crash, and the seconds that it has for them.
    attempts: int = 3
    deadline: float = 300
    #: Heals that may run in one process.
    heals: int | None = None
    #: Where a heal that has passed is looked for, before the healer is asked.
    reuse: Literal["never", "run", "ledger"] = "run"


@attrs.frozen
class Policy:
    """Everything that a developer declares."""

    sinks: tuple[Sink, ...] = ()
    sanitizers: tuple[str, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
    trust: tuple[str, ...] = ()
    boundaries: tuple[str, ...] = ()
    #: The file that it came from, for messages.
    origin: str = ""
    #: Seconds that one heal may run. None is the default.
    time_limit: float | None = None
    tools: tuple[HealTool, ...] = ()
    #: The files that it was read from, without the packs.
    files: tuple[str, ...] = attrs.field(default=(), eq=False)
    #: The fields of `Authority` that it sets.
    limits: tuple[tuple[str, Any], ...] = ()

    @property
    def authority(self) -> Authority:
        return Authority(**dict(self.limits))
