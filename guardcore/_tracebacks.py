"""Reading the frames out of a traceback's text, as Python, a log or pytest prints it."""

from __future__ import annotations

import re

import attrs

from .sinks import text as encodings
from .sinks.errors import InputError

MAX_CHARACTERS = 4_000_000
_MAX_LINE = 4000
_MAX_PYTEST_PATH = 404
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FRAME = re.compile(r'File "(?P<path>[^"\n]+)", line (?P<line>\d{1,9}), in (?P<function>[^\s",]+)')
_PYTEST_END = re.compile(r":(?P<line>\d{1,9}):(?: in (?P<function>\S+)| [\w.]*)?\s*$")
_PYTEST_FRAME = re.compile(
    r"(?:^|\s)(?P<path>[^\s:][^:\n]{0,400}?\.py|[A-Za-z]:\\[^:\n]{1,400}\.py)" + _PYTEST_END.pattern
)
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_PYTEST_TITLE = re.compile(r"_{3,} \S.* _{3,}$")
_ERROR_LINE = re.compile(
    r"(^|\s)[A-Za-z_][\w.]*(Error|Exception|Exit|Interrupt|Iteration|Warning)\b|^[A-Za-z_][\w.]*(: |$)"
)


@attrs.frozen
class PrintedFrame:
    path: str
    line: int
    function: str
    #: The source line as printed, perhaps behind a log's prefix. Empty if it was not printed.
    source: str = ""


@attrs.define
class Printed:
    """The frames of one exception, outermost first."""

    frames: list[PrintedFrame] = attrs.Factory(list)
    #: It was raised while the one before it was being handled.
    chained: bool = False


def parse(text: str) -> list[Printed]:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a traceback may have at most {MAX_CHARACTERS:,} characters")
    text = _COLOUR.sub("", encodings.normalise(text))
    if 'File \\"' in text or ("\\n  File " in text and "\n  File " not in text):  # it is a string in a JSON log
        text = re.sub(r"\\(.)", lambda escape: {"n": "\n", "r": "", "t": "\t"}.get(escape[1], escape[1]), text)
    lines = [line[:_MAX_LINE].replace("\u00a0", " ") for line in text.split("\n")]
    is_native = any('File "' in line and _FRAME.search(line) for line in lines)
    by_pytest = not is_native or any(line.startswith("E  ") for line in lines)
    found = (_exceptions(lines, by_pytest=True) if by_pytest else []) or _exceptions(lines, by_pytest=False)
    if not found:
        raise InputError('the traceback has no frames, such as: File "job.py", line 12, in run')
    return found


def _exceptions(lines: list[str], by_pytest: bool) -> list[Printed]:
    found, marked = [Printed()], ""
    for index, line in enumerate(lines):
        if not line:
            continue
        following = next((each for each in lines[index + 1 : index + 3] if each.strip()), "")
        if any(phrase in line for phrase in _CHAINED):
            found.append(Printed(chained=True))
        elif found[-1].frames and (_PYTEST_TITLE.match(line) if by_pytest else "most recent call last" in line):
            found.append(Printed())
        elif not by_pytest:
            if 'File "' in line and (match := _FRAME.search(line)):
                found[-1].frames.append(_frame(match, _source(line, following)))
        elif line.startswith(">"):
            marked = line[1:]
        elif line.startswith(("---", "===")) and found[-1].frames:
            found.append(Printed())
            if "short test summary" in line or "warnings summary" in line:
                break
        elif ".py:" in line and not line.startswith(("E ", "  ")) and (match := _pytest_frame(line)):
            found[-1].frames.append(_frame(match, following if match["function"] and following[:1] == " " else marked))
            marked = ""
    return [each for each in found if each.frames]


def _pytest_frame(line: str) -> re.Match[str] | None:
    """The pattern looks far ahead from every space, so it starts only where a path that ends well can."""
    end = line.rfind(".py:")
    drive = line.rfind(":", 0, end) - len(" C")
    return _PYTEST_END.match(line, end + 3) and _PYTEST_FRAME.search(line, max(end - _MAX_PYTEST_PATH, drive, 0))


def _frame(match: re.Match[str], source: str) -> PrintedFrame:
    if not encodings.can_be_path(match["path"]):
        raise InputError(f"the traceback has a path that no file can have: {match['path']!a:.200}")
    return PrintedFrame(match["path"], int(match["line"]), match["function"] or "", source.strip())


def _source(line: str, following: str) -> str:
    """The line under a frame is its source, unless it is the next frame or the error."""
    column = line.index('File "')
    if _FRAME.search(following) or "Previous line repeated" in following:
        return ""
    indented = following[max(column - 2, 0) : column + 2].isspace() or following.startswith("\t")
    return following if indented or not _ERROR_LINE.search(following.strip()) else ""
