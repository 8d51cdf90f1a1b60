"""Reading compiled code and running frames."""

import argparse
import asyncio.base_events
import contextlib
import dis
import sys
import types
import typing
from pathlib import Path

import pytest

from guardcore._runtime import wrapping
from guardcore.taint.bytecode import listing, memory, opcodes, regions
from guardcore.taint.monitor import steps

# The compiler never leaves these in code.
UNUSED = {"CACHE", "RESERVED", "INTERPRETER_EXIT", "EXIT_INIT_CHECK", "ENTER_EXECUTOR", "ANNOTATIONS_PLACEHOLDER"}


def codes(code):
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from codes(each)


def test_every_opcode_has_a_rule():
    real = {name for name, number in dis.opmap.items() if number < 256 and not name.startswith("INSTRUMENTED")}
    assert real - UNUSED - set(opcodes.PREFIXES) <= set(opcodes.OPCODES)
    assert {kind for kind, _ in opcodes.OPCODES.values()} | set(opcodes.VARIANTS.values()) == set(steps.RULES)


@pytest.mark.parametrize("module", [argparse, asyncio.base_events, contextlib, typing], ids=lambda each: each.__name__)
def test_library_code_can_be_wrapped_and_listed(module):
    path = Path(module.__file__)
    pauses = 0
    for code in codes(wrapping.compile_wrapped(path.read_text("utf-8"), str(path))):
        listed = listing.Listing(code)
        pauses += sum(handler.kind == "pause" for handler in listed.handlers)
        for op in (each for each in listed.ops if each.depth >= 0):
            assert len(listed.variables) <= op.depth - op.pops <= op.depth <= listed.size
            if op.kind == "branch" and not op.pausing and module is contextlib:
                region = regions.graph_of(listed).region(op, (op.next, op.target))
                assert region.join not in region.ops
    assert pauses > 100


def test_slots_hold_the_variables_and_the_stack():
    def look():
        frame = sys._getframe(1)
        code = listing.of(frame.f_code)
        op = code.at[frame.f_lasti]
        return memory.slots(frame, 0, op.depth - op.pops)

    def caller(first, second):
        return [second, look()]

    one, other = object(), object()
    assert caller(one, other)[1][:2] == [one, other]
    assert caller(one, other)[1][-1] is other
