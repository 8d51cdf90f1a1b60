"""What a skipped call of the library would have changed beside its arguments: files, databases, logs and threads."""

from __future__ import annotations

import threading
from typing import Any

from ..bytecode import peek
from ..bytecode.listing import Op
from ..library import catalog
from . import (
    callees,
    concurrency_models,
    ghost_calls,
    ghost_iteration,
    ghost_library,
    ghost_objects,
    iterators,
    logs,
    marks,
    members,
    natives,
    outside,
)
from .atoms import UNKNOWN, Args, Value, is_live, known, union
from .ghost_heap import TooMuch, World

_RUNNING_A_LOOP = ("run_until_complete", "run_forever", "call_exception_handler")


def may_write(name: str, args: Args) -> bool:
    """As a method of a path or a database that is not known."""
    kind = outside.file_operation(f"pathlib.Path.{name}")
    if kind == "open":
        mode = known(args.get(0, "mode") or ("r",))
        return type(mode) is not str or not set(mode).isdisjoint("wax+")
    if name.startswith("execute"):
        return not str(known(args.get(0))).lstrip().lower().startswith("select")
    return len(args.positional) == 1 if kind == "move" else kind == "write" and name not in ("write", "writelines")


def writes_files(world: World, name: str) -> None:
    """A sink that writes files, but whose arguments do not say which."""
    if not outside.file_operation(catalog.canonical(name)):
        world.monitor.outside.any_file = world.monitor.outside.any_file or world.note()


def outside_the_process(world: World, name: str, args: Args) -> None:
    beyond = world.monitor.outside
    if state := outside.changed_state(name):
        beyond.state[state] = world.note()
    elif name.startswith("sqlite3.") and name.rpartition(".")[2].startswith(("execute", "commit", "rollback")):
        refuse_sql_callbacks(world)
        if not str(known(args.get(1))).lstrip().lower().startswith("select"):
            for handle in args.get(0):
                beyond.write_database(handle, world.note())
    elif kind := outside.file_operation(name):
        mode = known(args.get(1, "mode") or ("r",))
        if kind == "open" and type(mode) is str and set(mode).isdisjoint("wax+"):
            return
        targets = union(args.positional[: 2 if kind == "move" else 1]) or UNKNOWN
        if kind == "any" or not all(map(is_live, targets)):
            beyond.any_file = beyond.any_file or world.note()
        beyond.write(filter(is_live, targets), world.note())


def refuse_sql_callbacks(world: World) -> None:
    """A connection keeps them where nothing can find them."""
    if world.monitor.protected.packages.project_has(catalog.SQL_CALLBACKS):
        world.stop("unread-code", "a statement in SQL is skipped, and it could have called a function of the program's")


def hidden_state(world: World, name: str, args: Args) -> None:
    """What the call changes that no argument shows."""
    if name.startswith("decimal."):
        natives.set_decimal_flags(world.monitor, world.note(), union(args.all()))
    elif name.endswith(".__exit__"):
        for stream in args.get(0):
            natives.note_closing(world.monitor, stream, world.note())
    elif name == "threading.Condition":
        for lock in filter(is_live, args.get(0)):
            world.marks.set_whole(lock, world.note())
    elif name == "abc.ABCMeta.register":
        natives.register(world.monitor, args.get(0), world.note())


def log(world: World, loggers: Value, given: Value, op: Op) -> None:
    record = world.nested(op, union([given, world.elements(given)]))
    ghost_library.calling_back(world, tuple(logs.replaced("_logRecordFactory")), record, op)
    for check in logs.filters(loggers):
        method = (check,) if callable(check) else ghost_objects.attribute(world, (check,), "filter", op)
        ghost_library.calling_back(world, method, record, op)
    for handler in logs.handlers():
        if not logs.only_writes(handler):
            ghost_calls.call(world, ghost_objects.attribute(world, (handler,), "emit", op), Args([record], {}), op)
        elif (stream := peek.stored(handler, "stream")) is not peek.ABSENT:
            world.change(stream)


def _run_loop(world: World, loop: Any, op: Op) -> None:
    """All that waits for it would have run."""
    queues = (peek.stored(loop, name) for name in ("_ready", "_scheduled"))
    handles = [each for queue in queues if peek.is_a(queue, marks.COLLECTIONS) for each in marks.members(queue)]
    callbacks = (*(peek.stored(each, "_callback") for each in handles), peek.stored(loop, "_exception_handler"))
    given = list(marks.reachable([*callbacks, *(peek.stored(each, "_args") for each in handles)], deep=False))
    world.spend(len(given))
    ghost_iteration.advance(world, tuple(each for each in given if peek.is_a(each, peek.SUSPENDED)), op)
    ghost_library.calling_back(world, tuple(filter(callable, callbacks)), union([UNKNOWN, tuple(given)]), op)


def schedule(world: World, verb: str, thing: Any, op: Op) -> None:
    if verb == "start" and issubclass(members.class_of(thing) or object, threading.Thread):
        ghost_calls.call(world, ghost_objects.attribute(world, (thing,), "run", op), Args([], {}), op)
    elif not is_live(thing):
        return
    elif verb in _RUNNING_A_LOOP and callees.class_name(type(thing)).startswith("asyncio."):
        _run_loop(world, thing, op)
    elif verb == "join" and peek.is_a(thing, threading.Thread) and peek.stored(thing, "_target") is not peek.ABSENT:
        raise TooMuch  # the code after it would find what the thread has yet to hand over
    elif verb == "cancel" or (verb in ("set_result", "set_exception") and iterators.is_future(thing)):
        concurrency_models.cancelled(world.monitor, thing, world.note())
        concurrency_models.released(world.monitor, world.scope, world.note())
    elif world.shadow.role != "plumbing" and (
        verb.removesuffix("_lock") in ("acquire", "release")
        or (
            callees.class_name(type(thing)).startswith("_thread.")
            and concurrency_models.is_seen_entering(world.monitor, verb)
        )
    ):
        world.marks.set_whole(thing, world.note())
