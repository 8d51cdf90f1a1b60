"""The variables of a frame that has ended, which a traceback or `sys._getframe` may have kept."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING

from ..bytecode import listing
from . import judging, pools
from .labels import any_of
from .names import TO_LOCALS
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor

_READERS = (*sorted(TO_LOCALS), "capture_locals")
_ANY_READER = "|".join(_READERS)


def left(monitor: Monitor, shadow: Shadow, how: str) -> None:
    frame, protected = shadow.frame, monitor.protected
    if how == "unwind":
        is_read = any(map(protected.is_mentioned, _READERS))
    else:
        is_read = how == "return" and protected.packages.project_has(_ANY_READER)
    if not is_read or not (seen := any_of(*monitor.in_variables(shadow).values())):
        return
    if how == "unwind":
        monitor.marks.make(frame).attributes["f_locals"] = pools.around(monitor.marks, seen) or seen
    else:  # a mark would keep the frame's objects alive, and hardly any such frame is kept
        monitor.returned_with.setdefault(frame.f_code, seen.among(None))


def before_read(monitor: Monitor, shadow: Shadow, frame: types.FrameType) -> None:
    label = monitor.returned_with.get(frame.f_code)
    if label and listing.of(frame.f_code).at[max(frame.f_lasti, 0)].kind == "return":
        message = "it reads the variables of a function that has returned, and those are not followed"
        judging.stop(shadow, "unread-code", message, label)
