"""What the guard is asked, and what it has in hand once it has answered."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any

import attrs

if TYPE_CHECKING:
    from ._site import Site
    from ._tracebacks import PrintedFrame
    from ._verdict import Verdict
    from .taint.source.finder import Finder
    from .taint.source.targets import Targets
    from .taint.static.results import Question


@attrs.frozen
class Request:
    """The arguments of `guard.check`, as they were given."""

    patch: object
    sinks: Any = None
    error: BaseException | None = None
    at: str | None = None
    traceback: str | None = None
    roots: Any = None
    then: str = "continue"
    caller: types.FrameType | None = None
    python: str | None = None
    #: For a crash at which the program is paused.
    paused: Paused | None = None
    #: In the place of `roots` and `python`.
    finder: Finder | None = None
    #: For a recorded heal: its stack, whether the program's own handler asked, and the heals that had run before.
    stack: tuple[PrintedFrame, ...] = ()
    caught: bool = False
    earlier: tuple[Question, ...] = ()
    #: Nobody has named the roots, so the site's folder may be added to them.
    has_default_roots: bool = attrs.Factory(lambda self: self.roots is None and not self.finder, takes_self=True)


@attrs.frozen
class Paused:
    """It holds no frame: the analysis leaves cycles behind, which would keep the frame's objects alive."""

    script: str
    #: The running code and its lines, outermost first, and the column at which the failed statement starts.
    stack: tuple[tuple[types.CodeType, int], ...]
    column: int
    #: Of the source that the frame runs.
    digest: str
    #: The heals that have run in this process. None if they cannot all be followed.
    earlier: tuple[Question, ...] | None


@attrs.frozen
class Case:
    """A verdict, with what it was made from."""

    verdict: Verdict
    site: Site | None = None
    targets: Targets | None = None
    question: Question | None = None
    #: The work that it took.
    steps: int = 0
