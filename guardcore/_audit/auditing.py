"""One audit, from the records to the report."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from .. import _cache_folder, _environment
from ..sinks.errors import InputError
from ..taint.source.targets import Targets
from . import reading, report, reviews, workers
from .auditor import Job
from .records import Fault, Record
from .report import Report


@attrs.frozen
class Options:
    python: str | None = None
    jobs: int | None = None
    scheduler: str | None = None
    #: To reproduce findings with, and the seconds that one run of it may take.
    command: Sequence[str] = ()
    time_limit: float = 120.0
    #: Told how many bytes of the records have been dealt with.
    advance: Callable[[int], object] = lambda size: None


def audit(records: Any, sinks: Any, roots: Any, options: Options) -> Report:
    """Raises `InputError` for a bad policy, root or path. A bad record is in the report."""
    finder = _environment.finder_for(roots, options.python)
    policy = _environment.policy_for(sinks, finder)
    declared = [*(sink.name for sink in policy.sinks), *policy.sanitizers, *(each.within for each in policy.exemptions)]
    if not any(name.startswith("__main__.") for name in (*declared, *policy.boundaries)):  # that needs a record's stack
        Targets(policy, finder)
    sources = [records] if isinstance(records, str | os.PathLike | Mapping) else records
    if not isinstance(sources, Iterable) or isinstance(sources, bytes):
        raise InputError(f"the records must be a path, or several paths or dicts, not a {type(records).__name__}")
    result = Report()

    def heals() -> Iterator[Record]:
        for item in reading.items(sources, options.advance):
            if isinstance(item, Record):
                yield item
            else:
                report.note(result, item)

    workspace = _workspace()
    job = Job(
        policy, finder.roots, finder.search_path, finder.stdlib, os.getcwd(), workspace, tuple(options.command),
        options.time_limit,
    )  # fmt: skip
    try:
        for record, outcome in workers.judged(heals(), job, options.jobs or workers.cores(), options.scheduler):
            if isinstance(outcome, Fault):
                report.note(result, outcome)
            else:
                report.add(result, record, outcome)
    finally:
        shutil.rmtree(workspace, ignore_errors=True)
    return result


def audit_with_reviews(records: Any, sinks: Any, roots: Any) -> Report:
    reasons = reviews.load(reviews.DEFAULT, must_exist=False)
    result = audit(records, sinks, roots, Options())
    report.accept(result, reasons)
    return result


def _workspace() -> str:
    try:
        os.makedirs(folder := _cache_folder.location(), 0o700, exist_ok=True)
        return os.path.realpath(tempfile.mkdtemp(prefix="audit-", dir=folder))
    except OSError:
        return os.path.realpath(tempfile.mkdtemp(prefix="guardcore-audit-"))
