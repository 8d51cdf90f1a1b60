"""Code that runs without being called from the frames that are followed: other threads, handlers and finalizers."""

from __future__ import annotations

import gc
import itertools
import os
import re
import sys
import threading
import traceback
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from ...bytecode import peek
from ...source import files
from .. import modules, reading, tasks, unread
from ..heap import Pipe
from ..run import Run
from ..values import DATA, Taint, Value, one, unknown
from . import stacks

if TYPE_CHECKING:
    from .resuming import Chain

_RUNS_BY_ITSELF = re.compile(r"atexit|signal\.signal|import signal|from signal|weakref|__del__|excepthook")
_PLAIN_START = ["run", "_bootstrap_inner", "_bootstrap"]


@attrs.define
class Threads:
    """The program's frames in the other threads. Each run of them that no library frame parts is a task."""

    chains: list[Chain] = attrs.Factory(list)
    #: Why the chains are not all that those threads will do.
    unfollowed: str = ""

    def start(self, run: Run) -> None:
        assert run.live
        for chain in self.chains:
            steps = Pipe("iterator", step=lambda chain=chain: self._follow(run, chain))  # type: ignore[misc]
            tasks.spawn(run, run.live.call("functools.partial", modules.external(run, "builtins.next"), one(steps)))

    def _follow(self, run: Run, chain: Chain) -> tuple[Value, Taint | None]:
        from . import resuming

        result = resuming.resume(run, chain, resuming.from_a_wait)
        if self.unfollowed and (taint := reading.holds(run, [result])):
            unread.refuse(run, unknown(self.unfollowed), "healed state back to the caller", taint)
        return DATA, None


def threads(run: Run, own: types.FrameType, *, are_still: bool) -> Threads:
    """All but the thread of this frame, and the guard's."""
    from . import resuming

    assert run.live
    found, guards = Threads(), {each.ident for each in threading.enumerate() if each.name == "guardcore"}
    for ident, top in sys._current_frames().items():
        frames = list(traceback.walk_stack(top))
        if ident in guards or any(frame is own for frame, _ in frames):
            continue
        runs = [(is_own, [*part]) for is_own, part in itertools.groupby(frames, lambda each: _is_own(run, each[0]))]
        last = runs[-1][1][-1:] if runs[-1][0] else runs[-1][1]
        is_followed = sum(is_own for is_own, _ in runs) == 1 and is_outermost(last)
        for part in (part for is_own, part in runs if is_own):
            chain, _ = resuming.chain_of(run, part, is_still=are_still)
            found.chains += [chain] * bool(chain)
            is_followed = is_followed and len(chain) == len(part)
        if not is_followed:
            found.unfollowed, run.live.is_settled = "other threads are running", False
            run.assumptions["Library code in other threads does not replace the program's objects or functions."] = None
    return found


def _is_own(run: Run, frame: types.FrameType) -> bool:
    assert run.live
    path = frame.f_code.co_filename
    return run.live.is_read(path) and run.finder.in_roots(os.path.realpath(path))


def is_outermost(frames: Sequence[tuple[types.FrameType, int]]) -> bool:
    """Nothing of the program's follows when the frames above these have ended."""
    names = [frame.f_code.co_name for frame, _ in frames]
    modules_ = {str(frame.f_globals.get("__name__")) for frame, _ in frames}
    if modules_ == {"threading"}:
        return names in (_PLAIN_START, _PLAIN_START[1:])
    is_script = names[-1] == "<module>" and modules_ == {"__main__"}
    return is_script or all(stacks.is_launcher(frame) for frame, _ in frames)


def handlers(run: Run) -> str:
    """Why code may read the heap that no frame calls."""
    for module in list(sys.modules.values()):
        path = vars(module).get("__file__") if type(module) is types.ModuleType else None
        if type(path) is str and path.endswith(".py") and run.finder.in_roots(os.path.realpath(path)):
            try:
                found = _RUNS_BY_ITSELF.search(files.read(os.path.realpath(path)).text)
            except files.Unreadable as error:
                return str(error)
            if found and run.live and run.live.is_read(path):
                return f"{os.path.basename(path)} may have registered a handler or finalizer (`{found[0]}`)"
    for each in gc.get_objects():
        if peek.is_exactly(each, peek.SUSPENDED) and (frame := stacks.waiting(each)) and _is_own(run, frame):
            return f"`{frame.f_code.co_name}` is suspended, and may go on or clean up at any time"
    return ""
