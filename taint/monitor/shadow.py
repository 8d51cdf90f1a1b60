"""What the monitor keeps beside each running frame."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

from ..bytecode import memory
from ..bytecode.listing import Handler, Listing, Op
from .labels import Label, any_of, now
from .others import Former, Known, Others, merged

if TYPE_CHECKING:
    from guardcore.sinks.policy import Sink

    from ..bytecode.regions import Region
    from .callees import Argument, Call
    from .iterators import Source
    from .marks import Mark
    from .rivals import Rivals

#: `summary`: library code that a model stands for. `plumbing`: a scheduler, which carries data but decides nothing.
Role = Literal["traced", "heal", "plumbing", "summary", "guard"]


class Active:
    """A region that the frame is in. A weak one decides that sinks run, but leaves what is written clean."""

    __slots__ = ("is_open", "label", "region", "strong", "surveyed")

    def __init__(self, region: Region, label: Label, *, strong: bool, surveyed: bool = False) -> None:
        self.region, self.label, self.strong = region, label, strong
        #: All that it could write is labelled already, so no branch inside it needs to be looked at.
        self.surveyed = surveyed
        #: In a list, so that labels can share it without keeping the rest alive.
        self.is_open = [True]


class Watch:
    """Notes the healed state that a sink or a sanitizer reads, other than through its arguments."""

    def __init__(self, sink: Sink | None, forgiven: frozenset[int] = frozenset(), *, is_handed: bool = True) -> None:
        self.sink, self.forgiven = sink, forgiven
        self.since = now()
        #: It was handed healed state, so labels that are made later may come from that.
        self.is_handed = is_handed
        #: Where only some arguments are protected, what those lead to. It watches only their code.
        self.through: frozenset[int] | None = None
        self.read: Label | None = None


class Context:
    """What a frame has from its callers."""

    __slots__ = ("healing", "lifted", "watches")

    def __init__(self, healing: Label | None = None, lifted: bool = False, watches: tuple[Watch, ...] = ()) -> None:
        #: It runs as part of a heal.
        self.healing = healing
        #: It runs inside an exempt sink.
        self.lifted = lifted
        self.watches = watches


class Pending:
    """An instruction that is under way. Its result is labelled at the frame's next event."""

    __slots__ = (
        "arguments", "call", "callbacks", "changes", "context", "control", "fed", "finish", "given", "gives", "handed",
        "inspects", "is_blind", "is_searched", "is_unseen", "is_walked_early", "labelled", "labels", "last_returned",
        "native", "op", "pace", "pool", "prepare", "reads_attributes", "relays", "returned", "risk", "sinks",
        "sources", "stops_early", "takes_one", "touched", "values",
    )  # fmt: skip

    def __init__(self, op: Op, values: list[Any], labels: list[Label | None]) -> None:
        self.op, self.values, self.labels = op, values, labels
        #: What goes into the result, and into the arguments of any Python code that it runs.
        self.given: Label | None = None
        #: What decides which Python code it runs.
        self.control: Label | None = None
        #: What that code has returned or yielded, and what decided how often it yields.
        self.fed: Label | None = None
        self.pace: Label | None = None
        #: That code has operated on healed state.
        self.touched: Label | None = None
        #: What decides whether it fails, beside what goes into the result.
        self.risk: Label | None = None
        #: Its operands have been searched for healed state that it hands to Python code.
        self.is_searched = False
        #: Gives the result's label, where that is not just `given` and `fed`.
        self.finish: Callable[[Any], Label | None] | None = None
        #: Labels what native code has made so far, given the arguments with which it calls Python code.
        self.prepare: Callable[[list[Any]], Label | None] | None = None
        #: How native code looks into what Python code returns to it. None if it only passes that on.
        self.inspects: Callable[[list[Any]], Label | None] | None = None
        #: Its rule has labelled the result already, expecting no Python code to run.
        self.labelled = False
        #: It began while the monitor did not look. If it is blind too, its operands can no longer be read.
        self.is_unseen = self.is_blind = False
        self.call: Call | None = None
        #: The name of the native function that it calls, and the arguments, with those that a wrapper has added.
        self.native = ""
        self.arguments: list[Argument] = []
        self.context: Context | None = None
        #: Native sinks that it calls, which see all that is fed to it.
        self.sinks: list[Sink] = []
        self.sources: list[Source] = []
        #: Native callables that it was handed and may call.
        self.handed: list[Call] = []
        #: The same for Python functions.
        self.callbacks: list[Any] = []
        #: Those that are not traced, and may call or advance what they are given.
        self.relays: list[Any] = []
        #: What Python code returns to it may decide whether it asks for more.
        self.stops_early = False
        self.takes_one = False
        #: The loop has been walked while its generator was still running.
        self.is_walked_early = False
        #: The containers that it changes.
        self.changes: list[Any] = []
        #: Which object its result could have been instead: only what its label says, another new one, or any in reach.
        self.gives: Literal["exact", "new", "any"] = "any"
        #: How many levels of attributes are in its reach.
        self.reads_attributes = 0
        #: The objects that Python code has returned or yielded to it, or would have.
        self.returned: Former | None = None
        #: The id of the latest value, which native code may hand on as its own result.
        self.last_returned = 0
        self.pool: Others | None = None

    @property
    def paced(self) -> Label | None:
        """What Python code has told it that decides how many elements come."""
        return self.pace or (self.fed if any(source.filters for source in self.sources) else None)

    @property
    def goes_by_answers(self) -> bool:
        """What Python code returns to it may decide how far it reads its sources."""
        if self.stops_early or not (asking := [each for each in self.sources if each.filters and each.callables]):
            return self.stops_early
        return self.takes_one or self.op.kind in ("advance", "unpack") or any(each.may_end_early for each in asking)

    @property
    def calls_back(self) -> bool:
        return bool(self.handed or self.callbacks or self.relays)

    def could_get(self, things: Iterable[object]) -> None:
        self.returned = self.returned or Former()
        self.returned.add(things)

    def may_give(self, others: Others) -> None:
        """If healed state has a say in the result, that could have been one of these."""
        inner = self.finish

        def finish(result: Any) -> Label | None:
            label = inner(result) if inner else any_of(self.given, self.fed)
            return label and label.also(others)

        self.finish = finish

    def release(self) -> list[Any]:
        """Give up the program's objects. Its closures lead back to it, so they would wait for the collector."""
        held: list[Any] = [
            self.values,
            self.finish,
            self.call,
            self.sources,
            self.handed,
            self.callbacks,
            self.returned,
        ]
        held += [self.changes, self.pool, self.prepare, self.arguments, self.relays]
        self.relays = []
        self.returned, self.changes, self.pool, self.prepare, self.arguments = None, [], None, None, []
        self.values, self.finish, self.call, self.sources, self.handed, self.callbacks = [], None, None, [], [], []
        return held


class Failure:
    """An error that healed state caused, and the frame's slots when it came."""

    def __init__(self, op: Op, label: Label, slots: list[Any], could_give: Others | None) -> None:
        self.op, self.label, self.slots, self.could_give = op, label, slots, could_give
        #: Those of the stack, by slot. A handler overwrites the frame's own.
        self.labels: dict[int, Label | None] = {}
        #: Otherwise healed state has only decided that no other error came first.
        self.could_work = True
        #: Those of the branches that it has cut short.
        self.joins: tuple[Op, ...] = ()
        self.entered = False


class Shadow:
    __slots__ = (
        "base", "born", "code", "context", "could_give", "decided", "depth", "failure", "frame", "guarded", "handed",
        "labels", "leaving", "offset", "op", "own", "pace", "pending", "regions", "result", "resumed", "rivals", "role",
        "surveyed", "surveyed_above", "touched", "unsure", "vouched", "walked", "weak",
    )  # fmt: skip

    def __init__(self, frame: types.FrameType, code: Listing, role: Role, context: Context) -> None:
        self.frame, self.code, self.role, self.context = frame, code, role, context
        #: One for each slot of the frame. The content of a cell is labelled in the marks.
        self.labels: list[Label | None] = [None] * code.size
        self.op: Op = code.at[max(frame.f_lasti, 0)]
        self.offset = 1 << 60
        self.pending: Pending | None = None
        self.regions: list[Active] = []
        #: For each handler that has been walked, the count of writes to the heap then, and the serials of the labels.
        self.walked: dict[Handler, tuple[int, list[int | None]]] = {}
        #: The errors that each handler could have got, and has not been walked with. None stands for a scheduler's.
        self.rivals: dict[Handler | None, Rivals] = {}
        #: For a handler: the healed state that its body has handed to other code, and `Handing.count` at the last look.
        self.handed: dict[Handler, tuple[Label, int]] = {}
        #: That of the error with which it is ending a task.
        self.leaving: Mark | None = None
        #: Control by the frame's own branches: the strong ones, and all.
        self.own: Label | None = None
        self.weak: Label | None = None
        #: The same from its callers.
        self.base: Label | None = None
        self.decided: Label | None = None
        #: Control that stays with a generator, whoever resumes it.
        self.born: Label | None = None
        #: What decides how often a generator yields.
        self.pace: Label | None = None
        self.result: Label | None = None
        #: What it would have returned or yielded on the ways not taken, and what it has yielded under healed control.
        self.could_give: Others | None = None
        self.touched: Label | None = None
        #: What has decided that it did not raise.
        self.guarded: Label | None = None
        self.failure: Failure | None = None
        #: After a heal in this frame: the labels of what the handler around the statement asks the guard.
        self.resumed: dict[str, Label | None] | None = None
        #: In a heal, the slot with the clean result of a sanitizer: storing it is no choice of the heal.
        self.vouched: int | None = None
        #: The variables that a healed branch has bound or deleted, or would have.
        self.unsure: frozenset[int] = frozenset()
        self.surveyed = self.surveyed_above = False
        self.depth = 0

    @property
    def writes(self) -> Label | None:
        """The label that control puts on a write to the heap."""
        return self.own or self.base

    @property
    def runs(self) -> Label | None:
        """What decides that the current instruction runs."""
        return self.weak or self.base or self.decided

    def step(self, label: Label | None, note: str) -> Label | None:
        return label and Label(label, self.frame.f_code.co_filename, self.op.line or self.frame.f_lineno or 0, note)

    def begin(self, op: Op, count: int | None = None) -> Pending:
        """Hold the instruction's operands until it has ended."""
        start = op.depth - (op.pops if count is None else count)
        self.pending = Pending(op, memory.slots(self.frame, start, op.depth), self.labels[start : op.depth])
        return self.pending

    def could_yield(self, things: Iterable[object]) -> None:
        self.could_give = merged(self.could_give, Known(things))

    def is_clean(self) -> bool:
        is_influenced = self.regions or self.born or self.pace or self.handed
        return not (is_influenced or self.context.watches or any(self.labels[: self.op.depth]))
