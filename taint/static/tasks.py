"""Code that runs without being called from here: threads, tasks, finalizers and exit handlers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from ..ir import nodes as ir
from ..source.files import SourceFile
from . import calls, control, generators, unread
from .args import Args
from .frames import Context, Control
from .heap import Obj, Slot, unchanged
from .run import Entry, Run
from .values import Taint, Value, join, strength

#: Later than any object is made.
_FOR_EVER = 1 << 60


@attrs.define(eq=False)
class Task:
    """A callable that may run, again, at any moment from its start to the end of the program."""

    action: Value
    control: Control
    context: Context
    #: Where it was started, for findings inside library code.
    origin: tuple[SourceFile, ir.Line]
    reads: set[Obj | Slot] = attrs.Factory(set)
    checked: int = -1
    #: A heal may have skipped the code that starts it.
    skipped: Taint | None = None
    #: When that code ran, and what the task has made: without the task, those objects would not be there.
    skipped_at: range = range(_FOR_EVER)
    made: set[Obj] = attrs.Factory(set)


def spawn(run: Run, action: Value) -> Task:
    new = _task(run, action)
    task = next((each for each in run.tasks if each.context is new.context), new)
    if task is new:
        run.tasks.append(task)
    under, joined = task.control.joined(new.control), join(task.action, action)
    if joined is not task.action or under.level != task.control.level:
        task.action, task.control, task.checked = joined, under, -1
    run.volatile += 1
    if run.logging:
        run.log.append(task)
    if run.logging and not run.in_task:
        task.checked = -1  # what it writes is part of what a heal may skip
    if task.checked < 0:
        run.tasks_checked = 0
    interleave(run)
    return task


def put_under(run: Run, task: Task, taint: Taint) -> None:
    """A heal has a say in when the task runs."""
    if not task.control.branch:
        task.control, task.checked = task.control.joined(Control(taint, _FOR_EVER)), -1
        run.tasks_checked = 0


def skip(run: Run, task: Task, taint: Taint, since: int) -> None:
    """All that it would write from now on is the heal's choice too."""
    task.skipped_at = range(max(task.skipped_at.start, since), min(task.skipped_at.stop, run.heap.now))
    if strength(taint) > strength(task.skipped):
        task.skipped, task.checked, run.tasks_checked = taint, -1, 0


def interleave(run: Run) -> None:
    """Let every task see the store as it is now."""
    heap = run.heap
    while not run.in_task and not run.timeless and run.tasks_checked != heap.now:
        run.tasks_checked = heap.now
        run.volatile += 1
        for task in run.tasks:
            if task.checked < 0 or not unchanged(task.reads, task.checked):
                _run_task(run, task)
        if any(task.checked < 0 for task in run.tasks):
            run.tasks_checked = 0


def _run_task(run: Run, task: Task) -> None:
    task.checked = now = run.heap.now
    start = len(run.log)
    with aside(run, task.control, task.context) as task.reads:
        run.frame.file, run.frame.line = task.origin
        calls.call(run, task.action, Args())
        control.drop_error(run, run.frame.catchers[0])
        unread.uncaught(run, "threading", run.frame.catchers[0])
        entries = list(dict.fromkeys(run.log[start:]))
        task.made.update(each.owner for each in entries if isinstance(each, Slot) and each.owner.born >= now)
        if task.skipped:
            control.leave_undone(run, [each for each in entries if _shows(task, each)], task.skipped, now)


def _shows(task: Task, entry: Entry) -> bool:
    if isinstance(entry, Slot):
        return entry.owner not in task.made and entry.owner.born not in task.skipped_at
    return not isinstance(entry, tuple)


@contextmanager
def aside(run: Run, under: Control, context: Context | None = None) -> Iterator[set[Obj | Slot]]:
    """Run code that may or may not run here, on a stack of its own. Gives what it reads."""
    heap = run.heap
    saved = (run.frame, run.healing, run.lenient, run.inside, run.lifted, heap.reads, heap.healed_read)
    run.frame = run.base_frame(under, context)
    run.healing, run.lenient, run.inside, run.lifted, heap.reads = None, False, (), False, set()
    run.in_task, heap.shared_before = True, heap.now
    mark = heap.now
    try:
        yield heap.reads
        heap.rejoin(mark, every=True)
    finally:
        run.frame, run.healing, run.lenient, run.inside, run.lifted, heap.reads, heap.healed_read = saved
        run.in_task, heap.shared_before = False, 0


def at_exit(run: Run, action: Value) -> None:
    if run.logging:  # learn now what would be lost if the registration were skipped
        spawn(run, action)
    else:
        run.exit_tasks.append(_task(run, action))


def _task(run: Run, action: Value) -> Task:
    frame = run.frame
    context = frame.context.enter(frame.node, run.singleton("tasks"))
    # What the program makes after the branch is there without the task too.
    under = attrs.evolve(frame.control, since=_FOR_EVER) if frame.control.branch else frame.control
    return Task(action, under, context, (frame.visible.file, frame.visible.line))


def finish(run: Run) -> None:
    """The program ends: exit handlers run in any order, and suspended generators are closed."""
    unread.uncaught(run, "sys", run.frame.catchers[0])
    run.tasks += run.exit_tasks
    run.tasks_checked = 0
    while True:
        mark = run.heap.now
        for generator in list(run.unfinished):
            generators.resume(run, generator)
        interleave(run)
        run.heap.rejoin(mark, every=True)
        if not run.heap.grew_since(mark):
            return
