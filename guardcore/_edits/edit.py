"""What an edit would make of one file."""

from __future__ import annotations

import difflib
import io
import os
import tokenize

import attrs

from .._verdict import Finding, Step, shortened
from ..sinks import text as encodings
from ..taint.source import files


class DoesNotApply(Exception):
    @property
    def finding(self) -> Finding:
        return Finding("does-not-apply", "input", str(self))


def unsupported(message: str, path: str = "", line: int = 0) -> Finding:
    return Finding("unsupported-edit", "input", message, (Step(path, line, message),) if line else (), certain=False)


@attrs.frozen
class Edit:
    #: With links resolved.
    path: str
    #: The whole file afterwards. It is empty if there is an obstacle.
    text: str = ""
    #: Why the result cannot be analyzed, such as `is deleted`.
    obstacle: str = ""

    def as_diff(self, root: str) -> str:
        name = self.path.removeprefix(root.rstrip(os.sep) + os.sep).replace(os.sep, "/")
        old, new = (name, name) if os.path.isabs(name) else (f"a/{name}", f"b/{name}")
        if self.obstacle:
            return f"--- {old}\n+++ {new}\n"
        stored = _stored_text(self.path)
        lines = difflib.unified_diff(_with_ends(stored), _with_ends(_written_like(stored, self.text)), old, new)
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _with_ends(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


def _written_like(stored: str, text: str) -> str:
    """With the file's own line ends and byte order mark: a patching tool matches those too."""
    mark = "\ufeff" * stored.startswith("\ufeff")
    if "\r" not in stored:
        return mark + text
    old, new = io.StringIO(stored.lstrip("\ufeff"), newline="").readlines(), _with_ends(text)
    end = "\r\n" if 2 * stored.count("\r\n") >= len(old) else "\n"
    result = [line.replace("\n", end) for line in new]
    for first, second, size in difflib.SequenceMatcher(
        None, _with_ends(encodings.normalise(stored)), new
    ).get_matching_blocks():
        result[second : second + size] = old[first : first + size]
    # A lone carriage return could join the line feed after it.
    return mark + "".join(f"{line}\n" if line.endswith("\r") else line for line in result)


def obstacle_at(path: str) -> str:
    if not path.endswith(".py"):
        return "is not a Python file"
    return "" if os.path.isfile(path) else "is a new module"


def current_text(path: str) -> str:
    """The text as Python decodes it, although it may not parse."""
    return encodings.normalise(_stored_text(path))


def _stored_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(files.MAX_BYTES + 1)
        if len(data) > files.MAX_BYTES:
            raise DoesNotApply(f"{shortened(path)} has more than {files.MAX_BYTES:,} bytes")
        return data.decode(tokenize.detect_encoding(io.BytesIO(data).readline)[0].removesuffix("-sig"))
    except (OSError, SyntaxError, UnicodeError) as error:
        raise DoesNotApply(f"{shortened(path)} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def places_of(wanted: list[str], lines: list[str], start: int = 0) -> list[int]:
    """Where these lines stand, in time that is linear in both."""
    haystack, needle = "\n".join(["", *lines[start:], ""]), "\n".join(["", *wanted, ""])
    found, offset, counted = list[int](), haystack.find(needle), 0
    while offset >= 0 and len(found) < 2:
        start, counted = start + haystack.count("\n", counted, offset), offset
        found.append(start)
        offset = haystack.find(needle, offset + 1)
    return found
