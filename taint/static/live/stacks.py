"""What a live frame holds beside its variables: its loops' iterators, its managers, and the operands under way.

Only the interpreter's own memory shows these. On a build where that cannot be read, `of` gives nothing.
"""

from __future__ import annotations

import functools
import gc
import itertools
import os
import sys
import types
from typing import Any

from ...bytecode import listing, memory, opcodes, peek
from ...ir import nodes as ir

_DECORATING = os.path.join("guardcore", "_runtime", "decorating.py")
#: They call what they wrap once, and hand its result on.
_WRAPPERS = (types.MethodType, functools.partial, functools._lru_cache_wrapper)
#: A special method that one of these runs is run once.
_SINGLE = ("load_attribute", "store_attribute", "load_item", "store_item", "delete_item", "load_super", "import")


def of(frame: types.FrameType, *, is_between_statements: bool = False) -> Stack | None:
    try:
        memory.layout()
        return Stack(frame, is_between_statements)
    except listing.Unsupported:
        return None


def is_launcher(frame: types.FrameType) -> bool:
    """It is one of those that `guardcore run` has below the program's."""
    names = (frame.f_globals.get("__name__"), getattr(frame.f_globals.get("__spec__"), "name", None))
    if any(str(name).startswith(("guardcore.", "runpy")) for name in names):
        return not is_decorator(frame.f_code)
    return frame.f_globals is not vars(sys.modules["__main__"]) and "__main__" in names


def is_decorator(code: types.CodeType) -> bool:
    """The wrapper that `guard.healing` puts around a plain function, which only hands values on."""
    return code.co_name == "plain" and code.co_filename.endswith(_DECORATING)


def waiting(generator: Any) -> types.FrameType | None:
    """The frame of a coroutine that waits, or of a generator that waits and has something to clean up."""
    frame = peek.frame_of(generator)
    if frame is None or frame.f_back:  # it has ended, or is running
        return None
    try:
        around = listing.of(frame.f_code).at[max(frame.f_lasti, 0)].handlers()
        return (
            frame
            if type(generator) is types.CoroutineType or any(each.kind not in ("pause", "cleanup") for each in around)
            else None
        )
    except listing.Unsupported:
        return frame


def content(thing: Any) -> Any:
    return peek.cell_content(thing) if type(thing) is types.CellType else thing


def variables(frame: types.FrameType, *, is_still: bool) -> dict[str, Any]:
    """A cell may be given as the cell. Reading `f_locals` leaves a copy behind that keeps the values alive."""
    if not is_still or of(frame) is None:
        return dict(frame.f_locals)
    code = listing.of(frame.f_code)
    found = zip(code.variables, memory.slots(frame, 0, len(code.variables)), strict=True)
    return {name: thing for name, thing in found if thing is not memory.NULL}


def receiver(frame: types.FrameType, *, is_still: bool) -> list[Any]:
    """The object whose method it runs, if any."""
    found = variables(frame, is_still=is_still) if frame.f_code.co_varnames[:1] == ("self",) else {}
    return [content(found["self"])] if "self" in found else []


def errors_through(frame: types.FrameType) -> list[BaseException]:
    """Each error whose traceback has the frame."""
    errors: list[BaseException] = []
    links: list[Any] = [frame]
    while links:
        holders = gc.get_referrers(*links)
        errors += [each for each in holders if peek.is_a(each, BaseException)]
        links = [each for each in holders if type(each) is types.TracebackType]
    return errors


def has_called(frame: types.FrameType, statement: ir.Line) -> bool:
    """A call in the statement's own lines may have ended before the instruction that is running."""
    try:
        code = listing.of(frame.f_code)
    except listing.Unsupported:
        return True
    inner = [step.first for step in ir.walk(statement.body) if isinstance(step, ir.Line)]
    lines = range(statement.first, max(min(inner, default=statement.last + 1), statement.first + 1))
    before = code.ops[: code.ops.index(code.at[max(frame.f_lasti, 0)])]
    own = itertools.takewhile(lambda op: not op.line or op.line in lines, reversed(before))
    return any(op.kind in ("call", "call_spread") for op in own)


class Stack:
    """Ask for the loops and the managers from the outermost inwards."""

    def __init__(self, frame: types.FrameType, is_between_statements: bool) -> None:
        self._frame, self._code = frame, listing.of(frame.f_code)
        self._op = op = self._code.at[max(frame.f_lasti, 0)]
        # A running instruction may have given its own operands away.
        depth = op.depth if is_between_statements else op.depth - op.pops
        self._untaken = set(range(len(self._code.variables), depth))
        self._managers = [each for each in op.handlers() if each.kind == "with"]

    def _take(self, slot: int) -> Any:
        if slot not in self._untaken:
            return peek.ABSENT
        self._untaken.remove(slot)
        return memory.slot(self._frame, slot)

    def iterator(self, header: ir.Line, loop: ir.Loop) -> Any:
        """That of a comprehension in the same lines lies higher. The copies of a `finally` differ, and give none."""
        body = min((step.first for step in ir.walk(loop.body) if isinstance(step, ir.Line)), default=header.last)
        own = [
            op
            for op in self._code.ops
            if op.kind == "advance" and header.first <= op.line < max(body, header.first + 1)
        ]
        lowest = min(own, key=lambda op: op.depth, default=None)
        if lowest is None or any(op.key == lowest.key and op.depth != lowest.depth for op in own):
            return peek.ABSENT
        return self._take(lowest.depth - 1)

    def exit_method(self) -> Any:
        if not self._managers:
            return peek.ABSENT
        depth = self._managers.pop().depth
        function, *rest = (self._take(slot) for slot in range(depth - opcodes.EXIT_SLOTS, depth))
        if not rest or rest[0] is memory.NULL or function is peek.ABSENT:
            return function
        return (
            types.MethodType(function, rest[0]) if type(function) is types.FunctionType else function.__get__(rest[0])
        )

    @property
    def is_spent(self) -> bool:
        """It holds nothing but what has been asked for."""
        return not self._untaken

    @property
    def is_calling(self) -> bool:
        return self._op.kind in ("call", "call_spread")

    @property
    def is_in_a_handler(self) -> bool:
        return any(self._op in self._code.body(each) for each in self._code.handlers if each.kind != "cleanup")

    def operands(self) -> list[Any]:
        """What the running statement has worked out so far, and something else holds too."""
        found = [memory.slot(self._frame, slot) for slot in sorted(self._untaken)]
        found = [
            each.__self__ if peek.is_a(each, (types.MethodType, types.BuiltinMethodType)) else each for each in found
        ]
        # The stack, the list and this question hold each.
        return [
            found[at] for at in range(len(found)) if found[at] is not memory.NULL and sys.getrefcount(found[at]) > 3
        ]

    def calls_once(self, inner: types.FrameType) -> bool:
        """No native code stands between the two frames that may go on to call the function again."""
        op = self._op
        if op.kind not in ("call", "call_spread"):
            return op.kind in _SINGLE
        start = op.depth - op.pops  # the callee's slot stays valid
        callee = memory.slot(self._frame, start)
        callee = memory.slot(self._frame, start + 1) if callee is memory.NULL else callee
        while peek.is_exactly(callee, _WRAPPERS) or (
            type(callee) is types.FunctionType and is_decorator(callee.__code__)
        ):
            callee = (
                callee.__func__
                if type(callee) is types.MethodType
                else getattr(callee, "func", None) or callee.__wrapped__
            )
        if peek.is_a(callee, type):
            return inner.f_code.co_name in ("__init__", "__new__", "__call__") and not peek.is_native_class(callee)
        return callee is memory.function_of(inner) or peek.class_attribute(
            type(callee), "__call__"
        ) is memory.function_of(inner)
