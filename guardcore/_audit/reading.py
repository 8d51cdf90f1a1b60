"""From files and folders to a stream of records. A bad one becomes a fault, and costs no other."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO

from ..sinks import text as encodings
from ..sinks.errors import InputError
from . import healguard, ledgers, records
from .records import BadRecord, Ending, Fault, Record

MAX_RECORD_CHARACTERS = 16 << 20
MAX_TRACE_BYTES = 256 << 20
Item = Record | Ending | Fault
_SUFFIXES = (".jsonl", ".ndjson")
_TRACE = "trace.json"
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff\x1a]*")
_NO_RECORD = re.compile(r"\s*+(```\w*|\[|\]|\[\])?[\s\x1a]*")
_DECODER = json.JSONDecoder()


def files_at(path: str) -> Iterator[str]:
    """Raises `InputError` if there is nothing to read."""
    if path == "-" or (os.path.exists(path) and not os.path.isdir(path)):
        yield path
        return
    if not os.path.isdir(path):
        raise InputError(f"there are no records at {path}: no such file or folder")
    is_empty = True
    for folder, subfolders, names in os.walk(path):
        hidden = {each for each in subfolders if each.startswith(".") and each != ".guardcore"}
        subfolders[:] = sorted(set(subfolders) - hidden - {"node_modules", "site-packages"})
        # HealGuard keeps logs in JSON Lines beside a trace.
        for name in [_TRACE] if _TRACE in names else sorted(each for each in names if each.endswith(_SUFFIXES)):
            is_empty = False
            yield os.path.join(folder, name)
    if is_empty:
        raise InputError(f"there are no records in {path}: it has no .jsonl file and no {_TRACE}")


def items(sources: Iterable[Any], advance: Callable[[int], object]) -> Iterator[Item]:
    """`sources` are paths and records. `advance` is told how many bytes have been read."""
    ledger = ledgers.Ledger()
    for number, source in enumerate(sources, 1):
        if not isinstance(source, str | os.PathLike):
            yield from _items_of(dict(source) if isinstance(source, Mapping) else source, "<records>", number, ledger)
            continue
        for path in files_at(os.fspath(source)):
            try:
                if os.path.basename(path) == _TRACE:
                    yield from _trace(path)
                    advance(os.path.getsize(path))
                    continue
                with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
                    for line, data in _values(_lines(file, advance)):
                        yield from _items_of(data, path, line, ledger)
            except OSError as error:
                yield Fault(path, 1, f"it cannot be read: {error.strerror or error}")


def _items_of(data: Any, file: str, line: int, ledger: ledgers.Ledger) -> Iterator[Item]:
    try:
        if isinstance(data, BadRecord):
            raise data
        if not isinstance(data, dict) or not all(isinstance(key, str) for key in data):
            raise BadRecord("this is no heal record: it is not a JSON object")
        item = ledger.read(data, file, line) if ledgers.is_entry(data) else records.plain(data, file, line)
    except BadRecord as error:
        item = Fault(file, line, str(error))  # type: ignore[assignment]
    yield from filter(None, [item])


def _lines(file: BinaryIO, advance: Callable[[int], object]) -> Iterator[str | None]:
    """None stands for a line that is too long."""
    head = file.peek(64)[:64] if isinstance(file, io.BufferedReader) else b""
    encoding = encodings.encoding_of(head[: len(head) // 2 * 2])
    text = io.TextIOWrapper(file, encoding, "surrogateescape" if encoding == "utf-8" else "replace")
    try:
        while line := text.readline(MAX_RECORD_CHARACTERS):
            advance(len(line))
            is_cut = len(line) == MAX_RECORD_CHARACTERS and not line.endswith("\n")
            while is_cut and (rest := text.readline(MAX_RECORD_CHARACTERS)) and not rest.endswith("\n"):
                advance(len(rest))
            yield None if is_cut else line
    finally:
        with contextlib.suppress(ValueError):
            text.detach()


def _values(lines: Iterator[str | None]) -> Iterator[tuple[int, Any]]:
    """Each JSON value with its first line. One that is spread over lines ends at a brace as far in as its first."""
    pending: list[str] = []
    first = size = margin = 0
    for number, line in itertools.chain(enumerate(lines, 1), [(0, "{")]):
        line = line and line.lstrip("\ufeff")
        is_inside = bool(line) and line is not None and not line[: margin + 1].strip()
        if pending and line and (is_inside or line.lstrip().startswith("}")) and size < MAX_RECORD_CHARACTERS:
            pending.append(line)
            size += len(line)
            if is_inside:
                continue
            line = "\n"
        if pending:
            yield from _parsed("".join(pending), first)
            pending = []
        if line is None:
            yield number, BadRecord(f"the line has more than {MAX_RECORD_CHARACTERS:,} characters")
        elif line.strip() == "{":
            pending, first, size, margin = [line], number, 0, line.index("{")
        elif not _NO_RECORD.fullmatch(line):
            yield from _parsed(line, number)


def _parsed(text: str, line: int) -> Iterator[tuple[int, Any]]:
    if not text.isascii() and re.search("[\udc80-\udcff]", text):
        yield line, BadRecord("the line is not UTF-8; save the file in that encoding")
        return
    position = _skip(text, 0)
    while position < len(text):
        try:
            value, position = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            is_torn = error.pos >= len(text.rstrip()) or error.msg.startswith(("Unterminated", "Invalid control"))
            what = "the record is torn" if is_torn else "this is not JSON"
            yield line, BadRecord(f"{what}: {error.msg.removesuffix(' at')} at column {error.colno}")
            return
        except (RecursionError, ValueError) as error:
            yield line, BadRecord(f"this JSON cannot be read: {str(error)[:80]}")
            return
        is_batch = isinstance(value, list) and value and all(isinstance(each, dict) for each in value)
        yield from ((line, each) for each in (value if is_batch else [value]))
        position = _skip(text, position)


def _skip(text: str, position: int) -> int:
    match = _BETWEEN_RECORDS.match(text, position)
    return match.end() if match else position


def _trace(path: str) -> Iterator[Item]:
    folder = os.path.dirname(os.path.abspath(path))
    output, file = None, os.path.join(os.path.dirname(path), "output.json")
    try:
        output = _document(file) if os.path.exists(file) else None
    except BadRecord as error:
        yield Fault(file, error.args[1], error.args[0])
    try:
        yield from healguard.read(_document(path), output, "/".join(folder.split(os.sep)[-3:]), path)
    except BadRecord as error:
        yield Fault(path, (*error.args, 1)[1], error.args[0])


def _document(path: str) -> Any:
    if os.path.getsize(path) > MAX_TRACE_BYTES:
        raise BadRecord(f"the file has more than {MAX_TRACE_BYTES:,} bytes", 1)
    try:
        with open(path, "rb") as file:
            return json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise BadRecord(f"this is not JSON: {getattr(error, 'msg', error)}", getattr(error, "lineno", 1)) from None
