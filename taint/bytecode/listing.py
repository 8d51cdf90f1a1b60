"""A code object as a graph of operations, each with its stack depth and the handlers around it."""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import opcodes

_ENDS = ("return", "raise", "reraise", "jump")
_JUMPS = ("jump", "branch", "advance", "send")
#: The method of a constant that a wrapped statement calls when it fails.
PAUSE = "guardcore_failed"


class Unsupported(Exception):
    """Code or an interpreter that cannot be followed."""


class Op:
    """One instruction. `depth` counts the frame's slots in use before it, variables included."""

    __slots__ = (
        "arg",
        "closes",
        "depth",
        "handler",
        "index",
        "jump_depth",
        "kind",
        "line",
        "name",
        "names",
        "next",
        "pausing",
        "pops",
        "position",
        "pushes",
        "shown",
        "slots",
        "target",
        "unwinding",
        "value",
    )  # fmt: skip

    def __init__(self, index: int, instruction: dis.Instruction) -> None:
        if instruction.opname not in opcodes.OPCODES:
            raise Unsupported(f"the opcode {instruction.opname} is unknown")
        kind, pops = opcodes.OPCODES[instruction.opname]
        self.index, self.name, self.arg = index, instruction.opname, instruction.arg or 0
        self.value: Any = instruction.argrepr if self.name == "LOAD_SPECIAL" else instruction.argval
        self.shown = instruction.argrepr
        self.kind = opcodes.VARIANTS.get((self.name, self.shown), kind)
        self.pops = pops if isinstance(pops, int) else pops(self.arg)
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        self.pushes = 1 if self.kind == "call" or self.name == "RETURN_GENERATOR" else self.pops + effect
        self.position = tuple(instruction.positions or ())
        self.line: int = (self.position and self.position[0]) or 0
        self.depth = -1
        self.jump_depth = dis.stack_effect(instruction.opcode, instruction.arg, jump=True)
        self.next: Op | None = None
        self.target: Op | None = None
        self.handler: Handler | None = None
        #: The variables that it names; some instructions have two.
        self.slots: tuple[int, ...] = (self.arg >> 4, self.arg & 15) if self.name.count("_FAST") == 2 else (self.arg,)
        #: The keywords of a call, where they are not an operand, or the names that an import asks for.
        self.names: tuple[str, ...] = ()
        #: It is part of calling `__exit__` after a `with` body has ended well.
        self.closes = False
        #: It is part of the guard's own handler around a statement.
        self.pausing = False
        #: It only tidies up on an error's way to the next handler.
        self.unwinding = False

    def successors(self) -> list[Op]:
        return [each for each in (self.next, self.target) if each]

    def handlers(self) -> Iterator[Handler]:
        """From the innermost outwards."""
        handler = self.handler
        while handler:
            yield handler
            handler = handler.outer

    @property
    def key(self) -> tuple[object, ...]:
        """The same for the copies that the compiler makes of one piece of source."""
        return (self.position, self.kind)

    @property
    def is_loop(self) -> bool:
        """The head of a `for` or an `async for`: `next` starts a round, and `target` follows the last."""
        return self.kind == "advance" or self.name == "GET_ANEXT"

    @property
    def pushes_null(self) -> bool:
        """It loads a callee together with the slot for its `self`."""
        return self.pushes == 2 and self.kind in ("load_name", "load_attribute", "load_super")


class Handler:
    """An entry of the exception table: `except`, `finally`, `with`, the guard's `pause`, or mere `cleanup`."""

    def __init__(self, op: Op, depth: int, lasti: bool) -> None:
        self.op = op
        #: The slots that stay when it is entered.
        self.depth = depth
        self.entry_depth = depth + 1 + lasti
        self.kind = "cleanup"

    @property
    def outer(self) -> Handler | None:
        return self.op.handler


class Listing:
    def __init__(self, code: types.CodeType) -> None:
        if not opcodes.SUPPORTED:
            raise Unsupported("this version of Python is not supported")
        self.code = code
        cells = [name for name in code.co_cellvars if name not in code.co_varnames]
        self.variables = (*code.co_varnames, *cells, *code.co_freevars)
        self.size = len(self.variables) + code.co_stacksize + 1
        self.cells = frozenset(
            index for index, name in enumerate(self.variables) if name in (*code.co_cellvars, *code.co_freevars)
        )
        self.ops: list[Op] = []
        #: The operation at each offset, also for its prefixes and caches.
        self.at: dict[int, Op] = {}
        self.handlers: list[Handler] = []
        #: What others work out from it.
        self.derived: dict[object, Any] = {}
        self._read()
        self._read_handlers()
        self.entries = {handler.op: handler for handler in self.handlers}
        self._measure()
        for op in (each for each in self.ops if each.name == "GET_ANEXT"):
            op.target = op.handler.op if op.handler else None  # an `async for` ends by an error, which is no failure
        for handler in self.handlers:
            handler.kind = self._classify(handler)
        self._mark_closing()

    def _read(self) -> None:
        instructions = list(dis.get_instructions(self.code))
        ends = [*(each.offset for each in instructions[1:]), len(self.code.co_code)]
        start, names = 0, ()
        for instruction, end in zip(instructions, ends, strict=True):
            if instruction.opname == "KW_NAMES":
                names = self.code.co_consts[instruction.arg or 0]
            if instruction.opname in opcodes.PREFIXES:
                continue
            if instruction.opname != "CALL" or opcodes.VERSION > (3, 11):  # there, PRECALL is the call
                self.ops.append(Op(len(self.ops), instruction))
                self.ops[-1].names, names = names, ()
            self.at.update(dict.fromkeys(range(start, end, 2), self.ops[-1]))
            start = end
        for op, following in zip(self.ops, [*self.ops[1:], None], strict=True):
            op.next = None if op.kind in _ENDS else following
            op.target = self.at[op.value] if op.kind in _JUMPS else None
            if op.kind == "import":
                level, wanted = (each.value for each in self.ops[op.index - 2 : op.index])
                op.shown, op.names = "." * level + op.value, wanted or ()

    def _read_handlers(self) -> None:
        found: dict[int, Handler] = {}
        for entry in dis.Bytecode(self.code).exception_entries:  # type: ignore[attr-defined]
            if entry.target not in found:
                found[entry.target] = Handler(self.at[entry.target], len(self.variables) + entry.depth, entry.lasti)
            for offset in range(entry.start, entry.end, 2):
                self.at[offset].handler = found[entry.target]
        self.handlers = list(found.values())

    def _measure(self) -> None:
        pending = [(self.ops[0], len(self.variables)), *((each.op, each.entry_depth) for each in self.handlers)]
        while pending:
            op, depth = pending.pop()
            if op.depth >= 0:
                if op.depth != depth:
                    raise Unsupported(f"the stack of `{self.code.co_name}` does not add up")
                continue
            op.depth = depth
            if op.next:
                pending.append((op.next, depth - op.pops + op.pushes))
            if op.target:
                pending.append((op.target, depth + op.jump_depth))

    def _classify(self, handler: Handler) -> str:
        first = handler.op.next
        if handler.op.kind != "push_error" or first is None:
            way = self.ops[handler.op.index : handler.op.index + 32]
            way = way[: next(index for index, op in enumerate([*way, None]) if op is None or op.next is None) + 1]
            for op in way if way[-1].kind == "reraise" and handler.op.name != "END_ASYNC_FOR" else ():
                op.unwinding = True
            return "cleanup"
        if first.kind == "exit":
            return "with"
        body = self.body(handler)
        if first.next and first.next.kind == "load_attribute" and first.next.value == PAUSE:
            for op in (handler.op, *body, *reach([handler.outer.op] if handler.outer else [], Op.successors)):
                op.pausing = True
            return "pause"
        matches = (op for op in body if op.kind == "match_error" or op.name == "CHECK_EG_MATCH")
        bare = next(op for op in self.ops[first.index :] if op.kind != "nop").name == "POP_TOP"
        return "except" if bare or any(op.handler is handler.outer for op in matches) else "finally"

    def constant_result(self, op: Op) -> tuple[object, ...]:
        """The constant that this `return` gives, or nothing."""
        source = op if op.name == "RETURN_CONST" else self.ops[op.index - 1]
        joined = source is not op and any(each.target is op for each in self.ops)
        return (source.value,) if (source is op or source.kind == "constant") and not joined else ()

    def loop_of(self, op: Op) -> Op | None:
        """The head of the loop whose next element this instruction asks or waits for."""
        head = self.ops[op.index - 2] if op.kind == "send" else op
        return head if head.is_loop and (head is op or head.kind != "advance") else None

    def body(self, handler: Handler) -> list[Op]:
        """The operations that run while this handler has the error."""
        if ("body", handler) not in self.derived:
            self.derived["body", handler] = self._body(handler)
        found: list[Op] = self.derived["body", handler]
        return found

    @staticmethod
    def _body(handler: Handler) -> list[Op]:
        own = handler.outer

        def onward(op: Op) -> Iterator[Op]:
            following = [*op.successors(), *([op.handler.op] if op.handler and op.handler is not own else [])]
            return (
                each
                for each in following
                if (own and own in each.handlers()) or (each.kind == "nop" and each.depth > handler.depth)
            )

        return reach([handler.op.next] if handler.op.next else [], onward)

    def _mark_closing(self) -> None:
        places = {each.op.next.position for each in self.handlers if each.kind == "with" and each.op.next}
        for op in self.ops if places else ():
            before = self.ops[max(op.index - 3, 0) : op.index]
            if op.kind == "call" and op.position in places and all(_is_none_at(each, op) for each in before):
                for each in self.ops[op.index :]:
                    each.closes = True
                    if each.name == "POP_TOP":
                        break


def _is_none_at(op: Op, call: Op) -> bool:
    return op.kind == "constant" and op.value is None and op.position == call.position


def reach(starts: Iterable[Op], onward: Callable[[Op], Iterable[Op]]) -> list[Op]:
    found = dict.fromkeys(starts)
    pending = list(found)
    while pending:
        for op in onward(pending.pop()):
            if op not in found:
                found[op] = None
                pending.append(op)
    return list(found)


class _ByIdentity:
    """Code objects compare by content, which is slow and leaves out the file."""

    def __init__(self, code: types.CodeType) -> None:
        self.code = code

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.code is self.code


@functools.lru_cache(maxsize=16384)
def _listing(key: _ByIdentity) -> Listing:
    return Listing(key.code)


def of(code: types.CodeType) -> Listing:
    return _listing(_ByIdentity(code))
