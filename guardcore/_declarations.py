"""The public `Policy` and `Sink`. Each hides the record in `sinks/policy.py` that the engines read."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Self

import attrs

from .sinks import policy
from .sinks.errors import InputError
from .sinks.policy import Kind, Target


@attrs.frozen(init=False, repr=False)
class Policy:
    """What is protected, as a file declares it."""

    __module__ = "guardcore"
    _declared: policy.Policy

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        raise InputError("a policy is made with `Policy.load(path)`")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a policy file, or the `[tool.guardcore]` table of a `pyproject.toml`."""
        from .sinks import loading

        if not isinstance(path, str | os.PathLike):
            raise InputError(f"a policy is loaded from a path, not from {path!r:.60}")
        made = object.__new__(cls)
        object.__setattr__(made, "_declared", loading.load(path))
        return made

    def __repr__(self) -> str:
        return f"Policy.load({self._declared.origin!r})"


@attrs.frozen(init=False, repr=False)
class Sink:
    """One protected operation."""

    __module__ = "guardcore"
    _declared: policy.Sink

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        raise InputError("a sink is made with `Sink.call`, `Sink.check` or `Sink.state`")

    @classmethod
    def call(cls, target: Target, *, args: Iterable[str] = ()) -> Self:
        """A function that healed state must not reach, or decide to run. `args` narrows it to these parameters."""
        return cls._of("call", target, args)

    @classmethod
    def check(cls, target: Target, *, args: Iterable[str] = ()) -> Self:
        """A function that healed state must not reach, and that a heal must not skip."""
        return cls._of("check", target, args)

    @classmethod
    def state(cls, name: str) -> Self:
        """An attribute or module variable that a heal must not write or influence."""
        if not isinstance(name, str):
            raise InputError("protected state is given by its dotted name, such as 'settings.DEBUG'")
        return cls._of("state", name, ())

    @classmethod
    def _of(cls, kind: Kind, target: Target, args: Iterable[str]) -> Self:
        names = tuple(args) if isinstance(args, Iterable) and not isinstance(args, str) else (args,)
        if not all(isinstance(each, str) for each in names):
            raise InputError(f"`args` takes the names of parameters, not {args!r:.60}")
        made = object.__new__(cls)
        object.__setattr__(made, "_declared", policy.Sink(kind, policy.dotted_name(target), names))
        return made

    def __repr__(self) -> str:
        sink = self._declared
        return f"Sink.{sink.kind}({sink.name!r}{f', args={list(sink.args)}' if sink.args else ''})"
