"""Evaluating the arguments of a call, and binding them to parameters."""

from __future__ import annotations

from collections.abc import Callable

from ..ir import nodes as ir
from . import containers, control, expressions, iteration
from .args import Args
from .run import Run
from .values import DATA, MISSING, NOTHING, Value, constant, data, either, join, join_all


def evaluate(run: Run, parts: tuple[ir.Part, ...]) -> Args:
    args = Args()
    for part in parts:
        value = expressions.evaluate(run, part.value)
        run.frame.node = part
        if isinstance(part.key, ir.Constant):
            args.keywords[str(part.key.value)] = value
        elif part.stars == 2:
            _spread_keywords(run, args, value)
        elif (known := containers.exact(run, value) if part.stars else [value]) is not None and not args.more:
            args.positional += known
        else:
            if part.stars:
                value, extent = iteration.drain(run, value)
                args.shape = either(args.shape, extent)
                control.operated_on(run, extent)
            args.more = join(args.more or NOTHING, value)
    return args


def _spread_keywords(run: Run, args: Args, value: Value) -> None:
    entries = containers.entries(run, value)
    for key, each in entries.known.items():
        if isinstance(key.value, str):
            earlier, each = args.keywords.get(key.value), join(each, entries.rest)  # a computed key may be this one
            args.keywords[key.value] = join(earlier, each) if earlier else each
    if entries.rest.atoms or entries.rest.taint:
        args.more_keywords = join(args.more_keywords or NOTHING, entries.rest)
    args.shape = either(args.shape, either(entries.shape, entries.keys.taint))
    control.operated_on(run, entries.shape)


def bind(run: Run, parameters: ir.Parameters, args: Args, default: Callable[[str], Value]) -> dict[str, Value]:
    """A call that does not fit is bound as far as it goes: a mistake in a model must not hide a flow."""
    bound = dict(zip(parameters.positional, args.positional, strict=False))
    by_name = (*parameters.positional[parameters.positional_only :], *parameters.keyword_only)
    # A default may stand where the failed statement meant to pass something, under a wrong name.
    mistaken = DATA if run.lenient and not parameters.double_star and args.keywords.keys() - by_name else NOTHING
    for index, name in enumerate((*parameters.positional, *parameters.keyword_only)):
        if name not in bound:
            value = args.find(index if index < len(parameters.positional) else None, name if name in by_name else "")
            bound[name] = join(value.present(), join(default(name), mistaken)) if MISSING in value.atoms else value
    if parameters.star:
        extra = args.positional[len(parameters.positional) :]
        bound[parameters.star] = (
            containers.collection(run, "tuple", join_all([*extra, args.more]), args.shape, "*")
            if args.more
            else containers.sequence(run, "tuple", extra, "*")
        )
    if parameters.double_star:
        pairs: list[tuple[Value | None, Value]] = [
            (constant(name), value) for name, value in args.keywords.items() if name not in by_name
        ]
        if args.more_keywords:
            pairs.append((data(args.shape), args.more_keywords))
        bound[parameters.double_star] = containers.mapping(run, pairs, "**", args.shape)
    return bound
