"""Code that runs without being called from the frames that are followed: other threads, handlers and finalizers."""

from __future__ import annotations

import atexit
import gc
import itertools
import signal
import sys
import threading
import traceback
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from ...bytecode import peek
from .. import control, modules, reading, tasks, unread
from ..heap import Pipe
from ..results import Step
from ..run import Run
from ..values import DATA, Taint, Value, either, one, unknown
from . import settings, stacks

if TYPE_CHECKING:
    from .resuming import Chain

_RUNS_BY_ITSELF = r"atexit|signal\.signal|import signal|from signal|weakref|__del__|excepthook"
#: The interpreter keeps what these are given where no mirror finds it.
_KEPT_NATIVELY = (
    r"register_error|codecs(\.| import\W[\w\s,]*)register|addaudithook|set_asyncgen_hooks|set(profile|trace)"
)
_MAX_REACHED = 5000
_PLAIN_START = ["run", "_bootstrap_inner", "_bootstrap"]


@attrs.define
class Threads:
    """The program's frames in the other threads. Each run of them that no library frame parts is a task."""

    chains: list[Chain] = attrs.Factory(list)
    #: Why the chains are not all that those threads will do.
    unfollowed: str = ""
    #: The threads and tasks that may run code of the program's which no chain shows.
    waiting: list[object] = attrs.Factory(list)

    def start(self, run: Run) -> None:
        assert run.live
        if found := run.live.mention(_KEPT_NATIVELY):
            run.untracked = Step("", 0, f"a hook of the interpreter's may have been registered: {found}")
        _lay_open(run, self.waiting)
        for module in (sys, threading):
            home = str(peek.stored(hook := module.excepthook, "__module__")).partition(".")[0]
            if type(hook) is types.FunctionType and unread.is_installed(home) and home != "guardcore":
                run.unread_packages[home] = None
        for number in signal.valid_signals():
            if settings.is_own(run.live, handler := signal.getsignal(number)):
                run.live.call("signal.signal", DATA, run.live.value(handler))
        for chain in self.chains:
            steps = Pipe("iterator", step=lambda chain=chain: self._follow(run, chain))  # type: ignore[misc]
            tasks.spawn(run, run.live.call("functools.partial", modules.external(run, "builtins.next"), one(steps)))

    def _follow(self, run: Run, chain: Chain) -> tuple[Value, Taint | None]:
        from . import resuming

        with control.noting_errors(run) as thrown:
            result = resuming.resume(run, chain, resuming.from_a_wait)
        if self.unfollowed and (taint := either(reading.holds(run, [result]), reading.in_errors(run, thrown))):
            unread.refuse(run, unknown(self.unfollowed), "healed state back to the caller", taint)
        return DATA, None


def threads(run: Run, own: Chain, *, are_still: bool) -> Threads:
    """All but the thread of this chain, and the guard's."""
    from . import resuming

    assert run.live
    found, guards = Threads(), {each.ident for each in threading.enumerate() if each.name == "guardcore"}
    for ident, top in sys._current_frames().items():
        frames = list(traceback.walk_stack(top))
        if ident in guards or any(frame is own[0].frame for frame, _ in frames):
            continue
        runs = [(is_own, [*part]) for is_own, part in itertools.groupby(frames, lambda each: _is_own(run, each[0]))]
        last = runs[-1][1][-1:] if runs[-1][0] else runs[-1][1]
        is_followed = sum(is_own for is_own, _ in runs) == 1 and is_outermost(last)
        for part in (part for is_own, part in runs if is_own):
            chain, _ = resuming.chain_of(run, part, is_still=are_still)
            if chain and (callee := next((each for each, _ in frames if each.f_back is chain[0].frame), None)):
                chain[0].waits_on.extend(stacks.receiver(callee, is_still=are_still))
            found.chains += [chain] * bool(chain)
            is_followed = is_followed and len(chain) == len(part)
        if not is_followed:
            found.unfollowed, run.live.is_settled = "other threads are running", False
            found.waiting += [each for each in threading.enumerate() if each.ident == ident]
            run.assumptions["Library code in other threads does not replace the program's objects or functions."] = None
    if any(live.code.is_async for live in own) and (tasks_ := _other_tasks(run)):
        found.waiting, run.live.is_settled = [*found.waiting, *tasks_], False
    return found


def _other_tasks(run: Run) -> list[object]:
    handle = getattr(sys.modules.get("asyncio"), "Handle", types.CoroutineType)
    found = [each for each in gc.get_objects() if peek.is_a(each, (types.CoroutineType, handle))]
    return [each for each in found if type(each) is not types.CoroutineType or _is_waiting(run, each)]


def _lay_open(run: Run, holders: list[object]) -> None:
    """What these hold may be called or changed at any moment, in a way that is not followed."""
    assert run.live
    cause, seen, found = unknown("another thread or task may run at any time"), set(map(id, holders)), []
    for holder in holders:
        if len(seen) > _MAX_REACHED:
            run.report("unread-code", "other threads or tasks hold too much to follow", None, sure=False)
            return
        is_running = peek.is_exactly(holder, peek.SUSPENDED) and not stacks.waiting(holder)
        is_own = settings.is_own(run.live, holder)
        found += [holder] * (is_own or peek.is_exactly(holder, settings.TABLES))
        if not (is_running or peek.is_a(holder, (type, types.ModuleType, types.FunctionType, types.FrameType))):
            parts = {id(each): each for each in gc.get_referents(holder) if gc.is_tracked(each) or type(each) is dict}
            holders += [each for key, each in parts.items() if key not in seen]
            seen |= parts.keys()
    unread.escape(run, map(run.live.value, found), cause)


def _is_own(run: Run, frame: types.FrameType) -> bool:
    assert run.live
    return run.live.is_own(frame.f_code.co_filename)


def _is_waiting(run: Run, thing: object) -> bool:
    return (
        peek.is_exactly(thing, peek.SUSPENDED) and (frame := stacks.waiting(thing)) is not None and _is_own(run, frame)
    )


def is_outermost(frames: Sequence[tuple[types.FrameType, int]]) -> bool:
    """Nothing of the program's follows when the frames above these have ended."""
    names = [frame.f_code.co_name for frame, _ in frames]
    modules_ = {str(frame.f_globals.get("__name__")) for frame, _ in frames}
    if modules_ == {"threading"}:
        return names in (_PLAIN_START, _PLAIN_START[1:])
    is_script = names[-1] == "<module>" and modules_ == {"__main__"}
    return is_script or all(stacks.is_launcher(frame) for frame, _ in frames)


def is_all_of_a_thread(chain: Chain) -> bool:
    rest = list(traceback.walk_stack(chain[-1].frame))[1:]
    return bool(rest) and is_outermost(rest)


def only_reports_errors(chain: Chain) -> bool:
    """What has called the chain hands its errors to no code of the program's."""
    caller = chain[-1].frame.f_back
    return is_all_of_a_thread(chain) or (caller is not None and caller.f_globals.get("__name__") == "_pytest.python")


class _Listing(list[object]):
    """It notes all that it is compared with, and is equal to nothing."""

    def __eq__(self, other: object) -> bool:
        self.append(other)
        return False


def _exit_handlers() -> list[object]:
    """`atexit` shows them only to something that it is asked to remove."""
    atexit.unregister(found := _Listing())  # type: ignore[arg-type]
    return list(found)


def _may_hold_state(run: Run, handler: object) -> bool:
    """Its arguments cannot be seen, so it is enough that it needs some."""
    assert run.live
    function = handler.__func__ if type(handler) is types.MethodType else handler
    if type(function) is not types.FunctionType:
        return True
    if str(function.__module__).partition(".")[0] in ("guardcore", "_pytest", "coverage"):
        return False
    is_bound, is_standard = function is not handler, run.finder.in_stdlib(function.__code__.co_filename)
    needed = function.__code__.co_argcount - len(function.__defaults__ or ()) - (is_bound and is_standard)
    return needed > 0 or settings.is_own(run.live, handler) or (bool(function.__closure__) and not is_standard)


def handlers(run: Run) -> str:
    """Why code may read the heap that no frame calls."""
    assert run.live
    if found := run.live.mention(_RUNS_BY_ITSELF):
        return f"a handler or finalizer may have been registered: {found}"
    if any(_may_hold_state(run, each) for each in _exit_handlers()):
        return "a package has registered an exit handler, with objects of the program's"
    for each in gc.get_objects():
        if _is_waiting(run, each):
            return f"`{each.__name__}` is suspended, and may go on or clean up at any time"
    return ""
