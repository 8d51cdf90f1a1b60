"""The state of one pass over the program, and the few things that every operation needs from it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import attrs

from ..ir import nodes as ir
from ..source.files import SourceFile
from ..source.finder import Finder
from .args import Args
from .frames import FREE, Catcher, Context, Control, Frame, Region
from .heap import Class, Function, Generator, Heap, Key, Kind, Module, Obj, Slot
from .results import Flow, Gate, OutOfBudget, Question, Step
from .values import Bound, Taint, Unknown, Value, bounded, either

if TYPE_CHECKING:
    from guardcore.sinks.policy import Sink

    from ..source.targets import Targets
    from .functions import Activation
    from .lifetimes import Suspension
    from .live.mirror import Mirror
    from .live.pending import Pending
    from .reimports import Import
    from .sealed.box import Box
    from .tasks import Task
    from .values import Atom

T = TypeVar("T", bound=Obj)
_START = ir.Code("module", "<start>", SourceFile("", ""), 1, lambda: ir.Body(()))


@attrs.frozen
class Passed:
    """A logged operation that matters if it is skipped: a check, a write of protected state, or unread code."""

    what: Sink | Unknown
    path: str
    line: int


#: A write to the heap, a write to a local, something that must not be skipped, or the start of a task.
Entry: TypeAlias = "Slot | tuple[Frame, str] | Passed | Task"


class Run:
    def __init__(
        self,
        question: Question,
        finder: Finder,
        targets: Targets,
        readable: frozenset[str],
        budget: int,
        on_watched_write: Callable[[Run, Obj, Key, Value], None],
    ) -> None:
        self.on_watched_write = on_watched_write
        #: While an earlier heal is followed, this is that heal's.
        self.question = question
        self.questions = (question, *question.earlier)
        self.site_files = {each.file for each in self.questions}
        self.finder = finder
        self.targets = targets
        #: Installed packages and standard modules whose source is read.
        self.readable = readable
        self.budget = budget
        self.steps = 0
        self.nesting = 0
        #: A library is being loaded, and what it makes counts as having been there all along.
        self.timeless = False
        #: The parts of the heap's journal in which one was.
        self.timeless_spans: list[range] = []
        self.heap = Heap()
        self.modules: dict[str, Module] = {}
        #: The program's modules that have been followed. `imported` has a slot for each, absent on paths that did not.
        self.imports: dict[Module, Import] = {}
        self.imported = Obj("cells")
        #: By library, the standard modules that are read from source beside their models.
        self.library_sources: dict[str, list[Module]] = {}
        self.has_import_hooks = False
        #: Some annotation holds code that may have an effect.
        self.annotations_act = False
        self.frame = self.base_frame(FREE)
        self.tasks: list[Task] = []
        self.tasks_checked = 0
        self.in_task = False
        self.exit_tasks: list[Task] = []
        self.unfinished: dict[Generator, None] = {}
        self.suspended: dict[Generator, Suspension] = {}
        #: What the loops under way iterate over.
        self.looped_over: list[Value] = []
        self.finalizers: dict[Obj, dict[Task, None]] = {}
        #: The installed packages that the program imports, and that are not read.
        self.unread_packages: dict[str, None] = {}
        #: Objects whose lifetime a heal has a say in.
        self.fickle: dict[Obj, Taint] = {}
        #: Healed references that locals have held, and how much of the journal has been searched for others.
        self.references: list[Value] = []
        self.references_checked = 0
        #: The package around the site, if it is taken as one sealed object.
        self.box: Box | None = None
        self.live: Mirror | None = None
        self.pending: Pending | None = None

        #: Kept from the first time that the site is reached.
        self.log: list[Entry] = []
        self.logging = False
        self.reached = False
        self.changes: set[tuple[str, int]] = set()
        #: The methods that an edit has added to each class.
        self.added_methods: dict[Atom, dict[str, Taint]] = {}
        self.changed_classes: dict[Atom, Taint] = {}
        #: Counts the calls that an edit may cause to raise `StopIteration`.
        self.stops = 0
        #: Counts those that end the process at once.
        self.endings = 0
        #: The functions whose definition an edit removes.
        self.replaced: dict[ir.Code, Taint] = {}
        self.protocols: list[Class] = []
        #: For a module that the heal or the omitted code was first to import: what that wrote to other objects.
        self.moved_imports: dict[Module, tuple[list[Slot], Taint]] = {}
        self.sanitizing = 0
        #: For an error that the program caught: the frame and the failed statement, and whether its handler runs.
        self.asked: tuple[Frame, ir.Line] | None = None
        self.asking = False
        self.defined: dict[Function, None] = {}
        self.healed_by: Taint | None = None
        #: The heal, or something that it called, is running.
        self.healing: Taint | None = None
        #: The failed statement is running, to learn what it should have done, so nothing ends its path.
        self.lenient = False
        #: Any statement may be healed later, so none is sure to end its path by failing.
        self.goes_on = False
        #: The code has already run on the live objects, and may have met them in another state.
        self.recalling = False
        #: The last result that a sanitizer gave to the heal itself.
        self.vouched: Value | None = None
        #: What each copy was made from.
        self.originals: dict[Obj, Obj] = {}
        self.made_by_heal: set[Obj] = set()
        #: Counts operations on healed state.
        self.operations = 0
        #: The sinks under way that protect only some arguments, with all that those lead to.
        self.narrowed: tuple[tuple[Sink, frozenset[Atom]], ...] = ()
        #: Counts what a remembered call could not repeat.
        self.volatile = 0

        #: Things that the policy's names turned out to be bound to.
        self.marks: dict[Atom, tuple[str, ...]] = {}
        #: Objects held by protected state.
        self.guarded: dict[Obj, Sink] = {}
        self.inside: tuple[Sink, ...] = ()
        self.lifted = False
        self.constructing: list[Obj] = []
        #: For a cache that healed state filled: what the cached function read, and when.
        self.cache_inputs: dict[Obj, tuple[set[Obj | Slot], int]] = {}
        self.advancing: set[Obj] = set()
        #: For each function, the steps that its calls have taken and how many there were.
        self.costs: dict[Function, tuple[int, int]] = {}
        self.shared_contexts: dict[Hashable, Context] = {}
        #: The calls under way that recursion has come back to from the running call, each with its round.
        self.reentered: dict[Activation, int] = {}
        #: Generators and coroutines that are the body of a sink, with the call that made them.
        self.unstarted_sinks: dict[Generator, tuple[list[Sink], Atom, Args]] = {}
        #: The attributes that were read from unknown objects.
        self.unknown_attributes: set[str] = set()
        self.sink_calls: list[Sink] = []
        #: Variables that functions in the hands of unread code can see.
        self.seen_by_unread: dict[tuple[Obj, str], Unknown] = {}
        #: The libraries into which the program has put code of its own.
        self.hooked: dict[str, Unknown] = {}
        self.frames_exposed = False
        #: A class of the program's can stand for a number, bytes or a path.
        self.has_conversions = False
        #: Where the program first ran or installed code of its own that is not followed.
        self.untracked: Step | None = None
        self.exposure: tuple[int, Taint | None] = (0, None)
        #: Variables and attributes that such functions may assign.
        self.loose_names: dict[str, Unknown] = {}

        self.flows: dict[tuple[object, ...], tuple[Flow, Taint | None]] = {}
        self.wanted: dict[str, None] = {}
        self.unread_uses: dict[str, int] = {}
        self.files: dict[str, None] = {}
        self.entered: set[ir.Code] = set()
        self.assumptions: dict[str, None] = {}
        self.exemptions: dict[str, None] = {}
        self.singletons: dict[Hashable, Obj] = {}
        self._bound: dict[tuple[Atom, Atom], Bound] = {}

    def base_frame(self, control: Control, context: Context | None = None) -> Frame:
        """The frame under a program, a thread or an import."""
        frame = Frame(_START, _START.body, Module("module", name=""), context or Context(), None, control, _START.file)
        frame.catchers.append(Catcher(0))
        return frame

    @property
    def spent(self) -> int:
        return self.steps + self.heap.work // 4

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.spent > self.budget:
            raise OutOfBudget

    def new(self, kind: Kind, tag: Hashable = None, cls: Atom | None = None) -> Obj:
        return self.allocate((kind, tag, cls), lambda: Obj(kind, cls))

    def allocate(self, tag: Hashable, make: Callable[[], T]) -> T:
        """The object that stands for what the current operation makes."""
        objects, key = self.frame.context.objects, (self.frame.node, tag)
        obj = objects.get(key)
        if obj is None:
            obj = objects[key] = make()
            obj.approximate = self.frame.standin
            obj.born = 0 if self.timeless else self.heap.now
            self.heap.touch(obj)
            if self.healing:
                self.made_by_heal.add(obj)
        elif not obj.many:
            obj.many = True
            self.heap.touch(obj)
        self.heap.reads.add(obj)
        return obj  # type: ignore[return-value]

    def singleton(self, name: Hashable, kind: Kind = "opaque", cls: Atom | None = None) -> Obj:
        """State that is there from the start: the file system, a library's hidden state."""
        if name not in self.singletons:
            self.singletons[name] = Obj(kind, cls, many=True)
        return self.singletons[name]

    def bound(self, function: Atom, receiver: Atom) -> Bound:
        key = (function, receiver)
        if key not in self._bound:
            self._bound[key] = Bound(function, receiver)
        return self._bound[key]

    def write(self, obj: Obj, key: Key, value: Value, *, replace: bool = False) -> None:
        """A write by the program: it takes on the branch that it runs under."""
        frame = self.frame
        if frame.regions or frame.inherited.branch:
            control = frame.control
            if obj.born < control.since and value is not self.vouched:
                value = value.tainted(control.branch)
        if value.taint:
            value = Value(value.atoms, self.step(value.taint, _describe(obj, key)))
        slot = self.heap.put(
            obj, key, value, replace=replace, initial=replace and (not obj.many or obj in self.constructing)
        )
        if self.logging:
            self.log.append(slot)
        if obj.watched or (self.healed_by and obj.cls and obj.is_buffer):
            self.on_watched_write(self, obj, key, value)

    def initialise(self, obj: Obj, key: Key, value: Value) -> None:
        """Fill a slot of an object that the current operation has just made."""
        self.heap.put(obj, key, value, initial=True)
        if obj.watched:
            self.on_watched_write(self, obj, key, value)

    def place(self) -> tuple[str, int]:
        frame = self.frame.visible
        return frame.file.path, frame.line.first

    def step(self, taint: Taint, note: str) -> Taint:
        """The path, one step longer if it has come to another line."""
        path, line = self.place()
        if not path or (taint.line == line and taint.path == path):
            return taint
        return Taint(taint, path, line, note, taint.sure, taint.bounded)

    def as_control(self, taint: Taint) -> Taint:
        """A choice among ways that are all followed. An edit may also stand for code that is not there to follow."""
        return taint if self.question.changes else bounded(taint)

    @contextmanager
    def under(self, taint: Taint | None) -> Iterator[None]:
        """Run one operation as chosen by `taint`."""
        if taint is None:
            yield
            return
        frame = self.frame
        region = Region(self.as_control(taint), frame.depth, self.heap.now)
        frame.regions = (*frame.regions, region)
        try:
            yield
        finally:
            frame.regions = tuple(each for each in frame.regions if each is not region)

    def report(
        self,
        rule: str,
        message: str,
        taint: Taint | None,
        *,
        sink: str = "",
        sure: bool = True,
        gate: Gate | None = None,
        place: tuple[str, int] | None = None,
    ) -> None:
        """Record a reason not to allow the heal, at the current line unless `place` says otherwise."""
        path, line = place or self.place()
        sure = sure and (taint is None or taint.sure)
        key = (rule, sink, path, line)
        if key not in self.flows or (sure and not self.flows[key][0].sure):
            steps = (Step(path, line, message),) if path else ()
            flow = Flow(rule, gate or ("acts" if self.healing else "taint"), message, steps, sink, sure)
            self.flows[key] = (flow, taint)

    @property
    def is_failing(self) -> bool:
        """The statement is known to fail, which explains an operation that makes no sense. Else a model is at fault."""
        return self.lenient and not self.goes_on

    @property
    def influence(self) -> Taint | None:
        """Whatever healed state decides that the current operation runs."""
        return either(self.frame.control.any, self.healing)


def _describe(obj: Obj, key: Key) -> str:
    if isinstance(key, str):
        return f"stored in `{key}`" if obj.kind in ("module", "cells") else f"stored in `.{key}`"
    return f"stored in a {obj.kind}" if obj.kind in ("list", "dict", "set") else "stored in an object"
