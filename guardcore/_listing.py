"""The inventory of sinks, for a person and as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator

import attrs

from ._inventory import Inventory
from ._render import Span, counted
from ._verdict import shortened
from .sinks.policy import Sink

FORMAT_VERSION = 1


def to_json(inventory: Inventory) -> str:
    policy = inventory.policy
    sinks = [
        {"kind": sink.kind, "name": sink.name, "args": sink.args, "pack": sink.pack or None}
        | {"uses": [attrs.asdict(use) for use in inventory.uses.get(sink, ())]}
        for sink in policy.sinks
    ]
    document = {
        "version": FORMAT_VERSION,
        "policy": policy.origin or None,
        "sinks": sinks,
        "sanitizers": policy.sanitizers,
        "exemptions": [attrs.asdict(each) for each in policy.exemptions],
        "trust": policy.trust,
        "suggestions": [attrs.asdict(each) for each in inventory.suggestions],
        "unreadable": inventory.unreadable,
    }
    return json.dumps(document, indent=2)


def lines(inventory: Inventory, *, everything: bool) -> Iterator[list[Span]]:
    policy = inventory.policy
    yield [("Policy: ", "bold"), (shortened(policy.origin) or "none found, so the default pack", "")]
    for pack in dict.fromkeys(["", *(sink.pack for sink in policy.sinks)]):
        sinks = [sink for sink in policy.sinks if sink.pack == pack]
        shown = [sink for sink in sinks if everything or not pack or sink in inventory.uses]
        if sinks:
            used = sum(sink in inventory.uses for sink in sinks)
            yield []
            yield [
                (f"Pack {pack}" if pack else "Declared", "bold"),
                (f": {counted(len(sinks), 'sink')}, {used} used", ""),
            ]
        for sink in shown:
            yield from _sink(inventory, sink)
    others = [
        *(f"Sanitizer: {name}" for name in policy.sanitizers),
        *(f"Exempt: {each.sink} within {each.within} ({each.reason})" for each in policy.exemptions),
        *(f"Trusted: {name}" for name in policy.trust),
        *(f"Not searched: {shortened(problem)}" for problem in inventory.unreadable),
    ]
    yield from ([[], *([(text, "")] for text in others)] if others else ())
    if inventory.suggestions:
        yield []
        yield [("Suggestions", "bold"), (", to copy into the policy if they are right:", "")]
    for each in inventory.suggestions:
        yield []
        yield [(f"# {shortened(each.file)}:{each.line}: {each.reason}", "dim")]
        yield [("[[sink]]", "")]
        yield [(f"{each.kind} = {json.dumps(each.name)}", "")]
        yield from [[(f"args = {json.dumps(each.args)}", "")]] if each.args else ()


def _sink(inventory: Inventory, sink: Sink) -> Iterator[list[Span]]:
    yield [(f"  {sink.kind:6}", "cyan"), (sink.name + (f"({', '.join(sink.args)})" if sink.args else ""), "")]
    for use in inventory.uses.get(sink, ()):
        doubt = "" if use.resolved else " (perhaps: only the name matches)"
        yield [(f"          {shortened(use.file)}:{use.line}", "blue"), (f" in {use.within}{doubt}", "dim")]
