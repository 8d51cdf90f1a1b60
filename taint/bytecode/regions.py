"""What runs under a branch, and where its paths join."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from . import listing
from .listing import Handler, Listing, Op

_EXIT = "exit"
_FILLING = frozenset(("append", "add", "extend", "update", "set"))
_MATCHING = ("CHECK_EXC_MATCH", "CHECK_EG_MATCH", "WITH_EXCEPT_START", "END_SEND", "SEND")
_QUIET = frozenset(
    "nop jump constant null blank pop copy swap load_local load_cell load_name branch combine return keep_top".split()
)


@functools.cache
def library() -> Any:
    """networkx takes long to load, and a heal that runs unmonitored does not need it."""
    import networkx

    return networkx


class Region:
    """The operations between a branch and its join."""

    def __init__(self, ops: Iterable[Op], join: Op | None, base: int) -> None:
        self.ops = frozenset(ops)
        #: None if the paths join only when the function ends.
        self.join = join
        #: The stack from this slot upwards may differ between the paths.
        self.base = min((op.depth - op.pops for op in self.ops if op.pushes and not _unwinds(op)), default=base)
        #: Cleanup that runs on every path, although it lies inside.
        self.free: frozenset[Op] = frozenset()
        #: The ways from a healed statement's handler back into it.
        self.detours: set[Op] = set()
        #: A path leaves the function by raising, so the branch also decides whether the rest of the function runs.
        self.guards = False
        #: The paths that come to no join, because they always raise.
        self.doomed: frozenset[Op] = frozenset()
        #: Every path returns the same constant.
        self.same_result = False
        #: It is the rest of a `try` body, with the handlers.
        self.tries = False
        #: The ghost walk has given up on it before.
        self.too_large = False
        #: For each way into it: whether that may return something other than a constant.
        self.giving: dict[Op, bool] = {}
        #: Nothing in it writes or calls.
        self.quiet = all(op.kind in _QUIET for op in self.ops)

    @functools.cached_property
    def reads(self) -> frozenset[int]:
        """The variables whose values it may use. `super()` takes the first without naming it."""
        return frozenset(
            (0, *(slot for op in self.ops if op.kind.endswith("_local") and op.pushes for slot in op.slots))
        )

    @functools.cached_property
    def telling(self) -> frozenset[Op]:
        """The writes by which its cleanup can tell how far it has come, as in `ok = True` before `finally: if ok:`."""
        cleanup = [op for op in self.free if not op.closes]
        read = {place for op in cleanup if op.kind.startswith("load") for place in _places(op)}
        tests = {op.line for op in cleanup if op.kind == "branch"}
        tested = {place for op in cleanup if op.line in tests for place in _places(op)}
        body = self.ops - self.free if read else frozenset()
        filling = {op.line for op in body if op.kind == "store_item" or not _FILLING.isdisjoint(_places(op))}
        lines = {op.line for op in body if op.line in filling and not tested.isdisjoint(_places(op))}
        stores = (op for op in body if op.kind.startswith("store") and not read.isdisjoint(_places(op)))
        return frozenset((*stores, *(op for op in body if op.line in lines)))

    def allow_for(self, pause: Handler) -> None:
        """A statement in it has been healed. The handler ends in code of its own, and in copies of the cleanup."""
        keys = {op.key for op in self.ops}

        def is_detour(op: Op) -> bool:
            is_added = op.pausing or None in op.position or not op.position
            return op is not self.join and op not in self.ops and (is_added or op.key in keys or op in self.free)

        self.detours.update(listing.reach([pause.op], lambda op: filter(is_detour, op.successors())))


def _unwinds(op: Op) -> bool:
    return op.kind in ("push_error", "exit") or op.closes


def real_handler(op: Op) -> Handler | None:
    return next((each for each in op.handlers() if each.kind not in ("pause", "cleanup")), None)


class Graph:
    """The control flow of one code object. An error is an edge only where it is raised outright."""

    def __init__(self, code: Listing) -> None:
        self.code = code
        self._regions: dict[tuple[Op, tuple[Op | None, ...]], Region] = {}
        self._tries = _tries(code)

    def onward(self, op: Op) -> Iterator[Op]:
        yield from op.successors()
        if op.kind in ("raise", "reraise") and (handler := real_handler(op)):
            yield handler.op
        yield from self._tries.get(op, ())

    def _post_dominators(self, ends: tuple[str, ...]) -> dict[object, object]:
        nx = library()
        backwards = nx.DiGraph()
        backwards.add_node(_EXIT)
        for op in self.code.ops:
            following = list(self.onward(op))
            backwards.add_edges_from((each, op) for each in following)
            if op.kind in ends and not following:
                backwards.add_edge(_EXIT, op)
        ending = nx.descendants(backwards, _EXIT)
        for op in self.code.ops:  # a loop with no way out still has its paths join at its head
            if op.target and op.target.index <= op.index and op not in ending:
                heads = (each.target for each in listing.reach([op], self.onward) if _loops(each))
                backwards.add_edge(_EXIT, min(heads, key=lambda head: head.index if head else 0))
        found: dict[object, object] = nx.immediate_dominators(backwards, _EXIT)
        return found | {_EXIT: _EXIT}

    @functools.cached_property
    def _returning(self) -> dict[object, object]:
        return self._post_dominators(("return",))

    @functools.cached_property
    def _ending(self) -> dict[object, object]:
        return self._post_dominators(("return", "raise", "reraise"))

    def region(self, branch: Op, ways: tuple[Op | None, ...]) -> Region:
        """`ways` are the operations at which the paths start. None is a path that leaves the function."""
        if (branch, ways) not in self._regions:
            self._regions[branch, ways] = self._region(branch, ways)
        return self._regions[branch, ways]

    def _region(self, branch: Op, ways: tuple[Op | None, ...]) -> Region:
        starts = [each for each in ways if each]
        tree = self._returning if None in ways else self._tree(branch, starts)
        join = None if None in ways else _nearest(tree, [each for each in starts if each in tree])
        around = set(branch.handlers())

        def inside(op: Op) -> Iterator[Op]:
            # A handler that the branch lies under is entered by an error, which is judged when it comes.
            nested = (each.op for each in op.handlers() if each not in around and each.kind != "pause")
            return (each for each in (*self.onward(op), *nested) if each is not join)

        ops = listing.reach((each for each in starts if each is not join), inside)
        tail = self._shared_tail(ops) if join is None else set()
        region = Region((op for op in ops if op not in tail), join, branch.depth + branch.pushes)
        region.doomed = frozenset(each for each in starts if each not in tree)
        region.guards = any(op.kind == "raise" and op not in self._returning for op in ops)
        region.guards |= bool(region.doomed) and self._is_spelled(branch)  # the other path goes on with an error
        region.free = self.cleanup(branch, region.ops)
        results = {tuple(map(repr, self.code.constant_result(op))) for op in ops if op.kind == "return"}
        region.same_result = len(results) == 1 and results != {()} and None not in ways
        return region

    def _tree(self, branch: Op, starts: list[Op]) -> dict[object, object]:
        """A path that can only raise is a guard clause, and has no part in where the others join.

        It is none if the others may come to the same `raise`, or never return either.
        """
        if not (going := [each for each in starts if each in self._returning]):
            return self._ending
        if (join := _nearest(self._returning, going)) is None:
            return self._returning
        inside = listing.reach(starts, lambda op: () if op is join else op.successors())
        raising = [op for op in inside if op.kind in ("raise", "reraise") and op not in self._returning]
        if not raising:
            return self._returning
        ahead = listing.reach([join], lambda op: () if op is branch else op.successors())
        if branch in ahead:  # a `raise` after the loop is one that all its rounds lead to
            last = max(op.index for op in ahead if _loops(op) or op is branch)
            ahead += [op for op in raising if op.index > last]
        is_shared = not set(map(_ending, raising)).isdisjoint(map(_ending, ahead))
        returns = any(op.kind == "return" for op in listing.reach([join], self.onward))
        return self._returning if returns and not is_shared else self._ending

    def _is_spelled(self, branch: Op) -> bool:
        """It is a test of the program's, and not the one by which an `except` or a `with` lets an error pass."""
        before = {op.name for op in self.code.ops[max(branch.index - 2, 0) : branch.index]}
        return branch.kind in ("branch", "advance") and before.isdisjoint(_MATCHING)

    def _shared_tail(self, ops: list[Op]) -> set[Op]:
        """The compiler copies a short ending into each arm; the paths join where the copies begin."""
        ends, tail = [op for op in ops if op.kind == "return"], set[Op]()
        if len(ends) < 2 or ends[0].name == "RETURN_CONST" or not _are_copies(ends):
            return tail
        entered = {each for op in self.code.ops for each in ([op.target] if op.target else [])}
        while _are_copies(ends) and ends[0].line and ends[0].kind not in ("branch", "advance"):
            tail.update(ends)
            if any(op in entered or self.code.ops[op.index - 1].next is not op for op in ends):
                break
            ends = [self.code.ops[op.index - 1] for op in ends]
        return tail if len(tail) > len(ends) else set()

    def cleanup(self, branch: Op, ops: Iterable[Op]) -> frozenset[Op]:
        """The `finally` and `__exit__` code that runs whichever way the branch goes."""
        among, free = list(ops), set[Op]()
        for handler in (each for each in branch.handlers() if each.kind in ("finally", "with")):
            entries = (each for op in among if handler not in op.handlers() for each in op.successors())
            if any(handler in each.handlers() for each in entries) and self._is_in_loop(handler, among):
                continue  # a later round enters it again, and the branch decides that
            body = self.code.body(handler)
            if handler.kind == "finally":
                keys = {op.key for op in body}
                free.update(op for op in self.code.ops if op.key in keys)
            else:
                free.update(op for op in self.code.ops if op.closes and op.position == body[0].position)
                free.update(body)
        return frozenset(free)

    @staticmethod
    def _is_in_loop(handler: Handler, ops: list[Op]) -> bool:
        return any(_loops(op) and op.target and handler not in op.target.handlers() for op in ops)


def _places(op: Op) -> Iterable[object]:
    """The variables, or the name of the attribute, that it reads or writes."""
    if op.kind.endswith(("_local", "_cell")):
        return op.slots
    return [op.value] if op.kind.endswith(("_name", "_attribute")) else []


def _ending(op: Op) -> object:
    """The same for the compiler's copies of it."""
    return op.kind if op.kind == "reraise" else (op.kind, op.key)


def _are_copies(ops: list[Op]) -> bool:
    """One position is not enough: code can be compiled without columns, or from a tree that a program made."""
    return len({(op.key, op.name.partition("_FAST")[0], op.arg, op.names) for op in ops}) == 1


def _tries(code: Listing) -> dict[Op, list[Op]]:
    """Where a `try` is entered, its handlers: they lie on the way to whatever follows."""
    found: dict[Op, list[Op]] = {}
    for op in code.ops:
        for first in (each for each in op.successors() if each.handler is not op.handler):
            around = set(op.handlers())
            entered = [new.op for new in first.handlers() if new.kind == "except" and new not in around]
            # A `try` that shares its line has no instruction of its own, and the one before it may be a branch.
            found.setdefault(op if op.kind == "nop" else first, []).extend(entered)
    return found


def _loops(op: Op) -> bool:
    return op.target is not None and op.target.index <= op.index


def _nearest(tree: dict[object, object], starts: list[Op]) -> Op | None:
    chains = []
    for start in starts:
        chain: list[object] = [start]
        while chain[-1] != _EXIT:
            chain.append(tree[chain[-1]])
        chains.append(chain)
    shared = set.intersection(*map(set, chains)) if chains else set()
    join = next((each for each in chains[0] if each in shared), None) if chains else None
    return join if isinstance(join, Op) else None


def graph_of(code: Listing) -> Graph:
    if Graph not in code.derived:
        code.derived[Graph] = Graph(code)
    graph: Graph = code.derived[Graph]
    return graph
