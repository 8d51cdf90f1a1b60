"""Which handlers of a running frame would catch an error, and which only hand it on."""

from __future__ import annotations

import contextlib
import sys
import types
from collections.abc import Iterator
from typing import Any

from . import listing, memory, opcodes, peek
from .listing import Handler, Listing, Op

#: The class of an error in flight. `None` is one that could not be worked out.
Raised = type[BaseException] | None
_NEVER_SWALLOW = (
    "_io",
    "_thread",
    "sqlite3",
    "decimal",
    "posix",
    "nt",
    "builtins",
    "mmap",
    "select",
    "_multiprocessing",
)
_MAX_NESTING = 8


def passing(
    frame: types.FrameType, errors: set[Raised], nesting: int = 0, until: object = peek.ABSENT
) -> set[Raised] | None:
    """What leaves the frame when these errors are raised at its current instruction. None if it catches one.

    Nothing, if they come to the `with` of the object `until`.
    """
    code = listing.of(frame.f_code)
    for handler in code.at[max(frame.f_lasti, 0)].handlers():
        if handler.kind == "with":
            exit = exit_among(memory.slots(frame, 0, handler.depth), handler)
            if exit[1] is until:
                return set()
            if can_swallow(exit, errors, nesting):
                return None
        elif handler.kind == "finally" and not hands_on(code, handler):
            return None
        elif handler.kind == "except":
            results = [through_clauses(frame, code, handler, error) for error in errors]
            if None in results:
                return None
            errors = {error for result in results for error in result or ()}
    return errors


def has_handlers(frame: types.FrameType) -> bool:
    """Of the program's own, around its current instruction."""
    op = listing.of(frame.f_code).at[max(frame.f_lasti, 0)]
    return any(handler.kind not in ("pause", "cleanup") for handler in op.handlers())


def through_clauses(
    frame: types.FrameType, code: Listing, handler: Handler, error: Raised, *, surely: bool = False
) -> set[Raised] | None:
    """What goes on. None if a clause may end the error, or with `surely`, if one that may end it is sure to get it."""
    found: set[Raised] = set()
    op = handler.op.next
    while op and op.kind != "reraise" and op.name != "LIST_APPEND":
        while op.next and (op.kind in ("nop", "copy", "swap") or (op.name == "BUILD_LIST" and not op.arg)):
            op = op.next
        if op.name in ("POP_TOP", "LIST_APPEND"):  # a bare `except`, or the end of the `except*` clauses
            if op.name == "LIST_APPEND" or (op.next and op.next.name == "LIST_APPEND"):
                break
            return found | _raised_by(frame, code, handler, op, error) if _always_raises(code, handler, op) else None
        caught, op = evaluate(frame, op)
        while op.kind != "branch":
            op = code.ops[op.index + 1]
        matches = _matches(error, caught)
        if matches is not False:
            if (matches or not surely) and (op.name.endswith("NONE") or not _always_raises(code, handler, op.next)):
                return None
            found |= _raised_by(frame, code, handler, op.next, error)
            if matches:
                return found
        op = op.target
    return found | {error}


def _matches(error: Raised, caught: Any) -> bool | None:
    classes = caught if type(caught) is tuple else (caught,)
    if any(each is BaseException for each in classes):
        return True
    if error is None or not all(peek.is_a(each, type) for each in classes):
        return None
    return any(base is each for base in peek.mro(error) for each in classes)


def _onward(op: Op) -> Iterator[Op]:
    yield from op.successors()
    for each in op.successors():
        if each.handler and each.handler.kind == "except" and each.handler not in op.handlers():
            yield each.handler.op


def _always_raises(code: Listing, handler: Handler, start: Op | None) -> bool:
    key = ("always raises", handler, start)
    if key not in code.derived:
        code.derived[key] = start is not None and set(listing.reach([start], _onward)) <= set(code.body(handler))
    return bool(code.derived[key])


def _raised_by(frame: types.FrameType, code: Listing, handler: Handler, start: Op | None, error: Raised) -> set[Raised]:
    found: set[Raised] = set()
    alias = start.value if start and start.kind.startswith("store") else None
    for op in listing.reach([start] if start else [], _onward):
        if op.kind == "raise" and op.arg:
            first = next(each for each in code.ops[op.index - 1 :: -1] if each.depth == op.depth - op.arg)
            raised = evaluate(frame, first, one=True)[0]
            is_class = peek.is_a(raised, type) and issubclass(raised, BaseException)
            found.add(error if first.value == alias else raised if is_class else None)
        elif op.kind == "raise":
            found.add(error)
    return found


def evaluate(frame: types.FrameType, op: Op, *, one: bool = False) -> tuple[Any, Op]:
    """The value of a dotted name or a tuple of them, and the operation after it."""
    stack: list[Any] = []
    while op.next:
        if op.kind == "load_attribute" and stack:
            stack.append(peek.stored(stack.pop(), op.value))
        elif one and stack:
            break
        elif op.kind == "load_name":
            scopes = (memory.namespace_of(frame), frame.f_globals, frame.f_builtins)
            stack.append(next((each[op.value] for each in scopes if type(each) is dict and op.value in each), None))
        elif op.kind == "load_local":
            stack += [memory.slot(frame, index) for index in op.slots]
        elif op.kind == "load_cell":
            stack.append(peek.cell_content(memory.slot(frame, op.arg)))
        elif op.kind == "constant":
            stack.append(op.value)
        elif op.name == "BUILD_TUPLE" and 0 < op.arg <= len(stack):
            stack[-op.arg :] = [tuple(stack[-op.arg :])]
        elif op.kind not in ("nop", "null"):
            break
        op = op.next
    if one or op.kind == "match_error" or op.name == "CHECK_EG_MATCH":
        return (stack[0] if len(stack) == 1 else None), op
    while op.next and op.kind != "match_error" and op.name != "CHECK_EG_MATCH":
        op = op.next
    return None, op


def hands_on(code: Listing, handler: Handler) -> bool:
    return _always_raises(code, handler, handler.op.next)


def exit_among(slots: list[Any], handler: Handler) -> tuple[Any, Any]:
    """The `__exit__` that a running `with` holds, and its object."""
    function, *rest = slots[handler.depth - opcodes.EXIT_SLOTS : handler.depth]
    return _unbound(function) if not rest or rest[0] is memory.NULL else (function, rest[0])


def _unbound(method: Any) -> tuple[Any, Any]:
    if type(method) is types.MethodType:
        return method.__func__, method.__self__
    return method, method.__self__ if peek.is_builtin(method) else None


def can_swallow(exit: tuple[Any, Any], errors: set[Raised], nesting: int = 0) -> bool:
    """When in doubt, it can."""
    function, manager = exit
    if type(function) is not types.FunctionType:
        return peek.type_slot(peek.native_base(type(manager)), "__module__") not in _NEVER_SWALLOW or manager is None
    if nesting > _MAX_NESTING:
        return True
    if function is contextlib.suppress.__exit__:
        return any(_matches(error, peek.stored(manager, "_exceptions")) is not False for error in errors)
    if function.__qualname__.partition(".")[0] in ("_GeneratorContextManager", "_AsyncGeneratorContextManager"):
        generator = peek.stored(manager, "gen")
        waiting = getattr(generator, "gi_frame", None) or getattr(generator, "ag_frame", None)
        return waiting is None or passing(waiting, errors, nesting + 1) is None
    if function is contextlib.ExitStack.__exit__ or function is contextlib.AsyncExitStack.__aexit__:
        callbacks = [_unbound(each) for _, each in peek.stored(manager, "_exit_callbacks")]
        return any(can_swallow(each, errors, nesting + 1) for each in callbacks)
    if function.__qualname__ == "TaskGroup.__aexit__" and "asyncio" in sys.modules:
        return False
    return not _returns_nothing(function.__code__, manager, nesting)


def must_swallow(exit: tuple[Any, Any], error: Raised) -> bool:
    """When in doubt, it need not."""
    function, manager = exit
    if function is contextlib.suppress.__exit__:
        return bool(_matches(error, peek.stored(manager, "_exceptions")))
    if function is contextlib._GeneratorContextManager.__exit__:
        waiting = getattr(peek.stored(manager, "gen"), "gi_frame", None)
        return waiting is not None and _ends_it(waiting, error)
    if type(function) is not types.FunctionType:
        return False
    code = listing.of(function.__code__)
    results = (code.constant_result(op) for op in code.ops if op.kind == "return" and not op.pausing)
    return not _has_raise(code) and all(each and each[0] for each in results)


def _ends_it(frame: types.FrameType, error: Raised) -> bool:
    code = listing.of(frame.f_code)
    clauses = (each for each in code.at[max(frame.f_lasti, 0)].handlers() if each.kind == "except")
    return not _has_raise(code) and any(
        through_clauses(frame, code, each, error, surely=True) is None for each in clauses
    )


def _has_raise(code: Listing) -> bool:
    return any(op.kind == "raise" and not op.pausing for op in code.ops)


def _returns_nothing(running: types.CodeType, manager: object, nesting: int) -> bool:
    """Every `return` gives a false constant, or what another `__exit__` or a `close` gives."""
    code = listing.of(running)
    for op in (each for each in code.ops if each.kind == "return" and not each.pausing):
        if op.name == "RETURN_CONST":
            source = op
        else:
            before = code.ops[op.index - 1 :: -1]
            source = next(each for each in before if not each.closes and each.kind not in ("swap", "pop", "nop"))
        if source.kind in ("call", "call_spread") and nesting <= _MAX_NESTING:
            if not _delegates(code, source, manager, nesting):
                return False
        elif source.kind not in ("constant", "return") or source.value:
            return False
    return True


def _delegates(code: Listing, call: Op, manager: object, nesting: int) -> bool:
    """`return self.inner.__exit__(...)`, where that one swallows nothing."""
    first = next(each for each in code.ops[call.index - 1 :: -1] if each.depth == call.depth - call.pops)
    ops = [each for each in code.ops[first.index : call.index] if each.kind != "null"]
    if ops[0].kind != "load_local" or ops[0].slots != (0,):
        return False
    owner = found = manager
    for op in ops[1:]:
        if op.kind != "load_attribute":
            break
        owner, found = found, peek.stored(found, op.value)
    return found is not manager and not can_swallow((found, owner), {None}, nesting + 1)
