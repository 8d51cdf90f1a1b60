"""`guardcore audit`."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator

from .. import _render, _sarif
from .._verdict import shortened
from ..sinks.errors import InputError
from . import auditing, page, reading, report, reviews, terminal
from .report import Report
from .results import judgement_of

#: GitHub shows no more results than this of one upload.
_MAX_RESULTS = 5000
_SHOW_PROGRESS_AFTER = 1.0


def run(options: argparse.Namespace) -> int:
    _validate(options)
    total = _size(options.paths, options.output)
    trail = options.accepted or reviews.DEFAULT
    reasons = reviews.load(trail, must_exist=bool(options.accepted) and not options.accept)
    with _progress(total) as advance:
        chosen = auditing.Options(
            options.python, options.jobs, options.scheduler, options.words, options.time_limit, advance
        )
        result = auditing.audit(options.paths, options.sinks, options.root, chosen)
    report.accept(result, reasons)
    _accept(result, options.accept or [], options.reason, trail)
    if options.format == "text" and not options.output:
        _render.show(terminal.lines(result))
        return result.status
    _write(_FORMATS[options.format](result), options.output)
    for fault in result.errors:
        print(_render.harmless(f"guardcore: {fault.file}:{fault.line}: {fault.message}"), file=sys.stderr)
    return result.status


def _validate(options: argparse.Namespace) -> None:
    if options.reproduce != bool(options.words):
        raise InputError("give the command to reproduce findings with as: --reproduce -- COMMAND")
    if options.words and not shutil.which(options.words[0]):
        raise InputError(f"there is no command {options.words[0]}")
    if bool(options.accept) != bool(options.reason and options.reason.strip()):
        raise InputError("--accept and --reason go together")
    if (options.jobs is not None and not 0 < options.jobs <= 1024) or not 0 < options.time_limit <= 86_400:
        raise InputError("--jobs must be from 1 to 1024, and --time-limit above 0 and at most 86400")
    folder = os.path.dirname(options.output or "") or os.curdir
    if options.output and (os.path.isdir(options.output) or not os.path.isdir(folder)):
        raise InputError(f"cannot write the report to {options.output}: it must be a file in a folder that exists")


def _size(paths: list[str], output: str | None) -> int:
    total = 0
    for file in (each for path in paths for each in reading.files_at(path) if os.path.isfile(each)):
        if output and os.path.exists(output) and os.path.samefile(file, output):
            raise InputError(f"the report would overwrite the records in {file}")
        total += os.path.getsize(file)
    return total


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield lambda size: None
        return
    import threading

    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task("Auditing", total=total or None)
    timer = threading.Timer(_SHOW_PROGRESS_AFTER, bar.start)
    timer.start()
    try:
        yield lambda size: bar.advance(task, size)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()


def _accept(result: Report, fingerprints: list[str], reason: str, trail: str) -> None:
    found = {each: report.find(result, each) for each in fingerprints}
    if missing := [each for each, match in found.items() if match is None]:
        raise InputError(f"these records have no finding {missing[0]}; the report names each finding")
    for fingerprint, match in found.items():
        assert match
        heal, finding = match
        reviews.accept(trail, fingerprint, reason, finding, shortened(heal.verdict.scope.site or "no site"))
        report.accept(result, {fingerprint: reason.strip()})


def _write(pieces: Iterable[str], output: str | None) -> None:
    if not output:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
        return
    try:
        with open(output, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(pieces)
    except OSError as error:
        raise InputError(f"cannot write the report to {output}: {error.strerror}") from None


def _as_sarif(result: Report) -> Iterator[str]:
    entries: dict[str, _sarif.Entry] = {}
    left_out = 0
    for repeats in (each for site in report.sites(result, _MAX_RESULTS) for each in site.worst):
        heal = repeats.first
        for finding, name, reason in zip(
            heal.verdict.findings, judgement_of(heal).fingerprints, heal.accepted, strict=True
        ):
            if len(entries) < _MAX_RESULTS:
                properties = {"heal": heal.id, "repeats": repeats.count, "passed": repeats.passed}
                entries.setdefault(name, _sarif.Entry(heal.verdict, finding, name, reason, properties, heal.file))
            else:
                left_out += 1
    problems = [
        f"{fault.file}:{fault.line}: {fault.message}"
        for fault, _ in zip(result.errors, range(_MAX_RESULTS), strict=False)
    ]
    yield _sarif.document(entries.values(), "audit", {"summary": result.summary, "leftOut": left_out}, problems)
    yield "\n"


_FORMATS: dict[str, Callable[[Report], Iterable[str]]] = {
    "text": lambda result: [f"{result}\n"],
    "json": report.json_pieces,
    "sarif": _as_sarif,
    "html": page.pieces,
}
