"""Frames, and the paths through them: where each forks, where it joins, and what it runs under."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import attrs

from ..ir import nodes as ir
from ..source.files import SourceFile
from .heap import Closure, Function, Generator, Module, Obj
from .values import NEVER, NOTHING, Taint, Value, either, join, strength

if TYPE_CHECKING:
    from .functions import Activation, Memo


class Dead(Exception):
    """The path being followed does not go on from here."""


@attrs.define(eq=False)
class Region:
    """The code that runs under a branch on healed state. All paths out of the branch share one region."""

    taint: Taint
    #: The depth of the construct at whose end the paths join. A jump out of the region lowers it.
    depth: int
    #: Objects made since then can be reached only through healed references, so their fields stay clean.
    since: int
    #: A path leaves it by raising: a guard clause.
    raises: bool = False
    jumped: bool = False
    #: Not all paths are under it, so what a jump out of it skips has to be recorded.
    skips: bool = False


@attrs.define(eq=False)
class Skip:
    """Code that healed state may keep from running: whatever is logged from `start` until `depth` ends."""

    region: Region
    depth: int
    start: int
    since: int
    taint: Taint
    spared: list[range] = attrs.Factory(list)
    #: It is an error that skips the code, on its way to a handler.
    by_error: bool = False


@attrs.define(eq=False)
class Path:
    """A path that is set aside, to be joined or followed later."""

    env: dict[str, Value]
    regions: tuple[Region, ...]
    guard: Taint | None
    mark: int

    def absorb(self, other: Path) -> bool:
        """Join `other` into this one, and say whether that added anything."""
        grew = join_env(self.env, other.env) or strength(other.guard) > strength(self.guard)
        self.guard = either(self.guard, other.guard)
        if other.regions != self.regions:
            added = [region for region in other.regions if region not in self.regions]
            self.regions, grew = (*self.regions, *added), grew or bool(added)
        return grew


def join_env(env: dict[str, Value], other: dict[str, Value]) -> bool:
    grew = False
    for name, value in other.items():
        old = env.get(name)
        if old is not value:
            env[name] = new = value if old is None else join(old, value)
            grew = grew or new is not old
    return grew


@attrs.define(eq=False)
class Catcher:
    """Collects what is raised in a `try`, a `with` or a whole call."""

    depth: int
    #: The state of the frame wherever something may have been raised. None if no handler can see the frame.
    path: Path | None = None
    #: It has handlers, so that an operation on healed state inside it is a branch.
    handles: bool = False
    handles_all: bool = False
    #: Healed state that its body has handed to other code.
    handed: Taint | None = None
    #: What `raise` statements raised.
    raised: Value = NOTHING
    #: Why any other operation may have raised, if a heal had a say in it.
    risk: Taint | None = None
    #: The log's length and the heap's time when healed state first might have raised.
    first: tuple[int, int] | None = None
    skip: Skip | None = None
    #: The failure that is being judged happened in its body.
    omission: Skip | None = None
    #: The same for a `with` or a `finally`, whose cleanup is then told of an error.
    failure: Taint | None = None
    #: What decides a `raise` in its body, which is a guard clause unless the error is stopped.
    guard: Taint | None = None
    #: It is a whole call, which was followed past an error on every path.
    always: bool = False


@attrs.define(eq=False)
class Context:
    """A chain of calls. Objects and results are kept apart by it."""

    parent: Context | None = None
    key: tuple[object, object] = (None, None)
    children: dict[tuple[object, object], Context] = attrs.Factory(dict)
    objects: dict[Hashable, Obj] = attrs.Factory(dict)
    active: Activation | None = None
    #: By the conditions that the call ran under.
    memos: dict[tuple[object, ...], Memo] = attrs.Factory(dict)
    #: The last recursive call under each of those, and the arguments that it began with.
    recursions: dict[tuple[object, ...], tuple[dict[str, Value], Activation]] = attrs.Factory(dict)
    #: The arguments of all calls so far, if several callers share the context.
    bindings: dict[str, Value] = attrs.Factory(dict)

    def enter(self, node: object, function: Function | Obj) -> Context:
        """The context of a call from here. Recursion folds back into the context that it repeats."""
        key = (node, function)
        if key not in self.children:
            earlier = [each for each in self._chain() if each.key[1] is function]
            same = [each for each in earlier if each.key == key]
            standin = isinstance(function, Function) and function.standin
            folded = same or (earlier if len(earlier) > 1 and not standin else [])
            self.children[key] = folded[0] if folded else Context(self, key)
        return self.children[key]

    def _chain(self) -> Iterable[Context]:
        context: Context | None = self
        while context:
            yield context
            context = context.parent


@attrs.frozen
class Control:
    """What a call runs under, from all of its callers."""

    #: Decides whether it runs: taints what it writes, and the sinks that it reaches.
    branch: Taint | None = None
    since: int = 0
    #: A guard clause: it concerns the sinks alone.
    guard: Taint | None = None

    @property
    def any(self) -> Taint | None:
        return either(self.branch, self.guard)

    def joined(self, other: Control) -> Control:
        return Control(either(self.branch, other.branch), max(self.since, other.since), either(self.guard, other.guard))

    @property
    def level(self) -> tuple[int, int]:
        return strength(self.branch), strength(self.guard)


FREE = Control()
NO_LINE = ir.Line(1, 1, -1, ())


@attrs.define(eq=False)
class Frame:
    code: ir.Code
    body: ir.Body
    module: Module
    context: Context
    caller: Frame | None
    inherited: Control
    file: SourceFile
    function: Function | None = None
    generator: Generator | None = None
    standin: bool = False
    closure: Closure = ()
    cells: Obj | None = None
    #: Where the names of a module or class body live.
    namespace: Obj | None = None
    #: A copy of the locals for the lambdas and generator expressions of a heal.
    mirror: Obj | None = None
    #: Names that a heal bound although the frame has no such variable.
    temporaries: frozenset[str] = frozenset()
    started: int = 0

    env: dict[str, Value] = attrs.Factory(dict)
    regions: tuple[Region, ...] = ()
    guard: Taint | None = None
    line: ir.Line = NO_LINE
    #: The operation being run, which names the objects that it makes.
    node: object = None
    depth: int = 0
    loop_depth: int = 0
    jumps: list[tuple[str, Path]] = attrs.Factory(list)
    skips: list[Skip] = attrs.Factory(list)
    catchers: list[Catcher] = attrs.Factory(list)
    branches: dict[object, Region] = attrs.Factory(dict)
    result: Value = NEVER
    #: The exception being handled.
    handling: Value | None = None

    @property
    def branch(self) -> Taint | None:
        """The branch on healed state that this path is under, within the frame."""
        taint = None
        for region in self.regions:
            taint = either(taint, region.taint)
        return taint

    @property
    def control(self) -> Control:
        if not self.regions and not self.guard:
            return self.inherited
        since = max((region.since for region in self.regions), default=0)
        return self.inherited.joined(Control(self.branch, since, self.guard))

    @property
    def catching(self) -> int | None:
        """The depth of the outermost `try` here that an error raised now can reach."""
        depth = None
        for catcher in reversed(self.catchers):
            if catcher.handles:
                depth = catcher.depth
            if catcher.handles_all:
                break
        return depth

    @property
    def will_run_again(self) -> bool:
        """A recursive call has brought new arguments, whose effects the next round will show."""
        return any(frame.context.active and frame.context.active.grew for frame in self.stack())

    @property
    def visible(self) -> Frame:
        """The nearest frame of real source."""
        frame = self
        while frame.standin and frame.caller:
            frame = frame.caller
        return frame

    def stack(self) -> Iterable[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller
