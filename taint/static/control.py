"""How influence travels by control flow: branches, jumps, guard clauses, exceptions and skipped code."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from . import tasks, watch
from .frames import Catcher, Dead, Frame, Path, Region, Skip, join_env
from .heap import Slot
from .run import Entry, Passed, Run
from .values import NOTHING, Taint, Value, either, guessed, join, native, strength

_EXIT = native("builtins.SystemExit")
#: An entry among a path's locals, until the path goes on past an error that would have ended it.
UNFAILED = "$unfailed"


def save(run: Run) -> Path:
    frame = run.frame
    run.heap.work += 4 + len(frame.env) // 2
    return Path(dict(frame.env), frame.regions, frame.guard, run.heap.now)


def resume(run: Run, paths: Iterable[Path | None]) -> None:
    """Go on along all of these at once. Raises `Dead` if there is none."""
    merged = None
    for path in paths:
        if path:
            run.heap.rejoin(path.mark)
            if merged is None:
                merged = Path(dict(path.env), path.regions, path.guard, path.mark)
            else:
                merged.absorb(path)
    if merged is None:
        raise Dead
    frame = run.frame
    frame.env, frame.regions, frame.guard = merged.env, merged.regions, merged.guard


def attempt(run: Run, action: Callable[[], object]) -> Path | None:
    """Run `action` and set its path aside, if it has one."""
    frame = run.frame
    line, depth = frame.line, frame.depth
    try:
        action()
    except Dead:
        return None
    finally:
        frame.line, frame.depth = line, depth
    return Path(frame.env, frame.regions, frame.guard, run.heap.now)


def branch(run: Run, key: object, taint: Taint, depth: int, note: str = "decides a branch") -> Region:
    """Put the current path under `taint` until the construct at `depth` ends."""
    frame = run.frame
    region, taint = frame.branches.get(key), run.as_control(taint)
    if region is None:
        region = frame.branches[key] = Region(run.step(taint, note), depth, 0)
    elif strength(taint) > strength(region.taint):
        region.taint = run.step(taint, note)
    region.since, region.depth = run.heap.now, min(region.depth, depth)
    if region not in frame.regions:
        frame.regions = (*frame.regions, region)
    return region


def leave(run: Run, depth: int) -> None:
    """The paths through the construct at `depth` have joined."""
    frame = run.frame
    if frame.skips:
        for skip in [skip for skip in frame.skips if skip.depth >= depth]:
            frame.skips.remove(skip)
            settle(run, skip)
    if frame.regions:
        for region in frame.regions:
            if region.depth >= depth and region.raises:
                frame.guard = either(frame.guard, region.taint)
        frame.regions = tuple(region for region in frame.regions if region.depth < depth)


def jump(run: Run, kind: str) -> Dead:
    frame = run.frame
    target = {"return": 0, "break": frame.loop_depth, "continue": frame.loop_depth + 1}[kind]
    for skip in frame.skips:
        if skip.depth > target:  # the jump itself may be what is skipped
            skip.depth, skip.region.depth = target, min(skip.region.depth, target)
            skip.region.jumped = True
    for region in frame.regions:
        if region.depth > target:
            region.depth, region.jumped = target, True
        elif kind != "continue":
            region.jumped = True
        if region.skips and not any(skip.region is region and skip.depth <= target for skip in frame.skips):
            begin_skip(run, region, target, region.taint)
    frame.jumps.append((kind, Path(frame.env, frame.regions, frame.guard, run.heap.now)))
    return Dead()


def begin_skip(run: Run, region: Region, depth: int, taint: Taint, first: tuple[int, int] | None = None) -> Skip:
    skip = Skip(region, depth, *(first or (len(run.log), run.heap.now)), taint)
    run.frame.skips.append(skip)
    return skip


@contextmanager
def never_skipped(run: Run, earlier: tuple[Skip, ...]) -> Iterator[None]:
    """Cleanup runs on every way out, so a skip that began inside its statement does not skip it."""
    inner, start = [skip for skip in run.frame.skips if skip not in earlier], len(run.log)
    try:
        yield
    finally:
        for skip in inner:
            skip.spared.append(range(start, len(run.log)))


def show_jumps(run: Run, earlier: tuple[Skip, ...]) -> None:
    """Cleanup comes before the paths join, and sees what a jump inside its statement has left unwritten."""
    for skip in [skip for skip in run.frame.skips if skip not in earlier and not skip.by_error]:
        settle(run, skip)


@contextmanager
def cut_short(run: Run, catcher: Catcher, body_end: int) -> Iterator[None]:
    """Cleanup can see how far the body got before a healed exception. The code after it cannot: it does not run."""
    taint = guessed(either(catcher.raised.taint, catcher.risk))
    start, since = catcher.first or (len(run.log), 0)
    lent: list[tuple[Slot, int, Value]] = []
    for entry in dict.fromkeys(run.log[start:body_end]):
        if isinstance(entry, Slot) and entry.owner.born < since and not entry.value.taint:
            lent.append((entry, entry.stamp, run.heap.put(entry.owner, entry.key, Value((), taint)).value))
        elif isinstance(entry, tasks.Task) and taint:
            tasks.skip(run, entry, taint, since)
        elif isinstance(entry, tuple) and entry[0] is run.frame and catcher.path:
            catcher.path.env[entry[1]] = catcher.path.env.get(entry[1], NOTHING).tainted(taint)
    end = len(run.log)
    try:
        yield
    finally:
        rewritten = set(run.log[end:]) if lent else set()
        for slot, stamp, value in lent:
            if slot.value is value and slot not in rewritten:
                run.heap.take_back(slot, Value(value.atoms), stamp)


def drop_error(run: Run, catcher: Catcher) -> None:
    """A `raise` ends a thread or a task, and the program goes on without what the rest of it would have done."""
    if catcher.first and (taint := guessed(catcher.raised.taint)):
        taint = run.as_control(taint)
        settle(run, Skip(Region(taint, catcher.depth, run.heap.now), catcher.depth, *catcher.first, taint))


def settle(run: Run, skip: Skip) -> None:
    """What the skipped code would have written is the heal's choice."""
    edges = [skip.start, *(edge for span in skip.spared for edge in (span.start, span.stop)), len(run.log)]
    skipped = [entry for start, stop in zip(edges[::2], edges[1::2], strict=True) for entry in run.log[start:stop]]
    run.spend(len(skipped) // 50)
    leave_undone(run, dict.fromkeys(skipped), skip.taint, skip.since)


def leave_undone(run: Run, entries: Iterable[Entry], taint: Taint, since: int) -> None:
    frame = run.frame
    for entry in entries:
        if isinstance(entry, Slot):
            if entry.owner.born < since:
                tainted = Value((), taint)
                run.log.append(run.heap.put(entry.owner, entry.key, tainted))
                watch.wrote_into(run, entry.owner, entry.key, tainted)
        elif isinstance(entry, Passed):
            watch.skipped(run, entry, taint)
        elif isinstance(entry, tasks.Task):
            tasks.skip(run, entry, taint, since)
        elif entry[0] is frame:
            frame.env[entry[1]] = frame.env.get(entry[1], NOTHING).tainted(taint)
            run.references.append(frame.env[entry[1]])
            note_local(frame, entry[1])


def note_local(frame: Frame, name: str) -> None:
    """A handler may see the variable as it is now."""
    for catcher in frame.catchers:
        if catcher.path:
            join_env(catcher.path.env, {name: frame.env[name]})


def operated_on(run: Run, taint: Taint | None, *, may_raise: bool = True) -> None:
    """An operation has run on a value with this taint."""
    frame = run.frame
    if taint:
        run.operations += 1
        _branch_to_handlers(run, taint)
    if may_raise and (taint or frame.regions):
        throw(run, NOTHING, either(taint, frame.branch))


def _branch_to_handlers(run: Run, taint: Taint) -> None:
    depth = run.frame.catching
    if depth is not None:
        maybe = guessed(taint)
        assert maybe
        branch(run, ("try", depth, run.frame.catchers[-1].depth, run.frame.line), maybe, depth, "may raise here")
        throw(run, NOTHING, maybe)


def raise_error(run: Run, error: Value) -> Dead:
    frame = run.frame
    throw(run, error.tainted(either(frame.branch, frame.guard)), None)
    return leave_by_raising(run)


def leave_by_raising(run: Run) -> Dead:
    """The path ends in an exception: for the branches that it is under, that is a guard clause."""
    frame = run.frame
    _make_guards(run, (*frame.regions, *(skip.region for skip in frame.skips if not skip.region.raises)))
    return Dead()


def go_past_error(run: Run) -> None:
    """Also where a heal may get the path past the error, the branches around it are guard clauses."""
    _make_guards(run, run.frame.regions)
    run.frame.env.pop(UNFAILED, None)


def _make_guards(run: Run, regions: Iterable[Region]) -> None:
    depth = run.frame.catching
    for region in regions:
        if depth is None:
            region.raises = True
        else:
            region.depth = min(region.depth, depth)
            for catcher in run.frame.catchers:
                catcher.guard = either(catcher.guard, region.taint)
        region.jumped = True


def throw(run: Run, raised: Value, risk: Taint | None, first: tuple[int, int] | None = None) -> None:
    """Hand an exception, or the risk of one, to the innermost catcher."""
    frame = run.frame
    innermost = frame.catchers[-1]
    innermost.raised = join(innermost.raised, raised)
    if risk and not innermost.risk:
        innermost.risk = guessed(run.step(risk, "may raise here"))
    taint = either(raised.taint, innermost.risk if risk else None)
    if taint is None:
        return
    for catcher in reversed(frame.catchers):
        if catcher.path:
            catcher.path.absorb(Path({}, frame.regions, frame.guard, 0))
        if catcher.first is None:
            catcher.first = first or (len(run.log), run.heap.now)
            if catcher.handles:
                maybe = guessed(run.as_control(taint))
                assert maybe
                region = Region(taint, catcher.depth, run.heap.now, skips=True)
                catcher.skip = begin_skip(run, region, catcher.depth, maybe, catcher.first)
                catcher.skip.by_error = True
        if catcher.handles_all:
            break


def pass_on(run: Run, catcher: Catcher) -> None:
    """Hand on whatever `catcher` collected."""
    if catcher.always:
        go_past_error(run)
    if catcher.raised is not NOTHING or catcher.risk:
        branch_taint = run.frame.branch
        if branch_taint and any(getattr(atom, "cls", None) is _EXIT for atom in catcher.raised.atoms):
            leave_by_raising(run)  # a call that may exit is a guard clause of the branch that it is under
        raised = catcher.raised.tainted(branch_taint) if catcher.raised.atoms else catcher.raised
        throw(run, raised, catcher.risk, catcher.first)


@contextmanager
def noting_errors(run: Run) -> Iterator[Catcher]:
    """Learn what is raised inside. It goes on its way all the same."""
    frame = run.frame
    frame.catchers.append(catcher := Catcher(frame.depth))
    try:
        yield catcher
    finally:
        frame.catchers.pop()
        throw(run, catcher.raised, catcher.risk, catcher.first)


def repeat(run: Run, action: Callable[[], Value]) -> Value:
    """Run `action` any number of times, none included, as native code may run a callback."""
    result = NOTHING
    while True:
        mark = run.heap.now
        result = join(result, action())
        run.heap.rejoin(mark)
        if not run.heap.grew_since(mark):
            return result
