"""A buffer cannot change its size while a view of it is alive. The analysis does not follow which views are."""

from __future__ import annotations

from ..bytecode import lending
from . import control
from .heap import Obj
from .run import Run


def changing(run: Run, obj: Obj) -> None:
    """After the heal, the change may fail as healed state decides."""
    if run.healed_by and obj.is_buffer and obj not in run.constructing and _makes_views(run):
        control.operated_on(run, run.healed_by)


def _makes_views(run: Run) -> bool:
    finder = run.finder
    if "makes views" not in finder.derived:
        pattern = f".*(?:{lending.SIGNS_OF_VIEWS})".encode()
        finder.derived["makes views"] = any(finder.has_line(each, pattern) for each in finder.project_files())
    return bool(finder.derived["makes views"])
