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
from .run import Run
from .values import Taint, Value, join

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


def spawn(run: Run, action: Value) -> Task:
    new = _task(run, action)
    task = next((each for each in run.tasks if each.context is new.context), new)
    if task is new:
        run.tasks.append(task)
    under, joined = task.control.joined(new.control), join(task.action, action)
    if joined is not task.action or under.level != task.control.level:
        task.action, task.control, task.checked = joined, under, -1
    run.volatile += 1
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
    task.checked = run.heap.now
    with aside(run, task.control, task.context) as task.reads:
        run.frame.file, run.frame.line = task.origin
        calls.call(run, task.action, Args())
        control.drop_error(run, run.frame.catchers[0])
        unread.uncaught(run, "threading", run.frame.catchers[0])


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
    return Task(action, frame.control, context, (frame.visible.file, frame.visible.line))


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
