"""Reading a unified diff as git, `diff -u` or an agent writes it. The counts in a hunk's header are only a hint."""

from __future__ import annotations

import codecs
import os
import re
import textwrap
from collections.abc import Iterator, Sequence

import attrs

from .._verdict import shortened
from ..sinks.text import can_be_path
from .edit import DoesNotApply, Edit, current_text, lines_of, obstacle_at, places_of

# An open fence matches to the end of the text, so that the search does not start again at each line.
_FENCE = re.compile(r"^([ \t]*)(`{3,}+|~{3,}+)[^\n`]*+\n(.*?)(?:(^\1\2[`~]*+[ \t]*+$)|\Z)", re.MULTILINE | re.DOTALL)
_HEADER = re.compile(r"^([ \t]*)--- .*\n\1\+\+\+ ", re.MULTILINE)
_HUNK = re.compile(r"@@(?: -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@)?")
_BEYOND_TEXT = re.compile(r"(old mode|new mode|rename from|copy from|new file mode|deleted file mode|GIT binary patch)")
_OTHER_FORMAT = re.compile(r"\*\*\* |\d+(,\d+)?[acd](\d+(,\d+)?)?$|Only in .*: |Binary files .* differ$")
_NOWHERE = "/dev/null"
_MAX_HUNKS = _MAX_FILES = 500
_MAX_LINES = 50_000


@attrs.define
class _Hunk:
    #: Where it says that it starts, counted from 0, and how many old and new lines it says that it has.
    start: int | None
    counts: tuple[int, int] | None
    old: list[str] = attrs.Factory(list)
    new: list[str] = attrs.Factory(list)
    #: Empty lines at its end, which may be context or may only set it apart.
    loose: int = 0
    unterminated: bool = False

    @property
    def is_full(self) -> bool:
        return self.counts == (len(self.old), len(self.new))


@attrs.define
class _File:
    old: str
    new: str
    hunks: list[_Hunk] = attrs.Factory(list)
    obstacle: str = ""


def edits(text: str, roots: Sequence[str]) -> list[Edit]:
    """Raises `DoesNotApply`."""
    if "\r" in text:  # to a patching tool it is a character, and to Python the end of a line
        raise DoesNotApply("the diff has a carriage return in the middle of a line")
    if text.count("\n") > _MAX_LINES:
        raise DoesNotApply(f"the diff has more than {_MAX_LINES:,} lines")
    parsed = list(_files(_unwrapped(text).split("\n")))
    if sum(len(file.hunks) for file in parsed) > _MAX_HUNKS:
        raise DoesNotApply(f"the diff has more than {_MAX_HUNKS} hunks")
    if len(parsed) > _MAX_FILES:
        raise DoesNotApply(f"the diff names more than {_MAX_FILES} files")
    found: dict[str, Edit] = {}
    for file in parsed:
        path = _located(file, roots)
        obstacle = file.obstacle or obstacle_at(path) or (found[path].obstacle if path in found else "")
        if obstacle == "is a new module" and any(hunk.old for hunk in file.hunks):
            raise DoesNotApply(f"there is no file {file.new}")
        if obstacle:
            found[path] = Edit(path, obstacle=obstacle)
        else:
            found[path] = Edit(path, _applied(file, found[path].text if path in found else current_text(path), path))
    return list(found.values())


def _unwrapped(text: str) -> str:
    first = _HEADER.search(text)
    fenced = [match for match in _FENCE.finditer(text) if match[4] and _HEADER.search(match[3])]
    if first and fenced and fenced[0].start() < first.start():
        if _HEADER.search(_FENCE.sub(lambda match: "" if match[4] else match[0], text)):
            raise DoesNotApply("a part of the diff is inside a fence, and a part outside")
        return "".join(textwrap.dedent(match[3]) if match[1] else match[3] for match in fenced)
    return "\n".join(line.removeprefix(first[1]) for line in text.split("\n")) if first else text


def _files(lines: list[str]) -> Iterator[_File]:
    file, hunk, index, last = None, None, 0, ""
    while index < len(lines):
        line, following = lines[index], [*lines[index + 1 : index + 3], "", ""]
        index += 1
        if line.startswith("diff --git "):
            yield from filter(None, [file])
            name = _name(line.rpartition(" b/")[2] if " b/" in line else line.split()[-1])
            file, hunk = _File(name, name), None
        elif line.startswith("--- ") and following[0].startswith("+++ ") and following[1].startswith("@@"):
            from_git = file if file and not file.hunks else None
            yield from filter(None, [file if file is not from_git else None])
            file, hunk = (
                _File(_name(line[4:]), _name(following[0][4:]), [], from_git.obstacle if from_git else ""),
                None,
            )
            file.obstacle = "is deleted" if file.new == _NOWHERE else file.obstacle
            index += 1
        elif match := _HUNK.match(line):
            if file is None:
                raise DoesNotApply(f"line {index} starts a hunk, but no `---` and `+++` lines name its file")
            counts = (int(match[2] or 1), int(match[3] or 1)) if match[1] else None
            hunk = _Hunk(int(match[1]) - bool(counts and counts[0]) if match[1] else None, counts)
            file.hunks.append(hunk)
        elif hunk and hunk.is_full and line == "-- ":  # the signature of `git format-patch`
            hunk = None
        elif hunk and line.startswith("\\"):
            hunk.unterminated = hunk.unterminated or last != "-"
        elif hunk and line[:1] in ("", " ", "+", "-"):
            last = line[:1]
            _add(hunk, line)
        elif _OTHER_FORMAT.match(line):
            yield _File("", f"the file that line {index} is about", [], "is changed in a way that is no unified diff")
        elif file and not hunk and _BEYOND_TEXT.match(line):
            file.obstacle = file.obstacle or ("is a new file" if "new file" in line else "is changed beyond its text")
        elif file and file.hunks and line[:1] in ("+", "-") and line.strip("-"):
            raise DoesNotApply(f"line {index} of the diff is outside every hunk")
        else:
            hunk = None
    yield from filter(None, [file])


def _add(hunk: _Hunk, line: str) -> None:
    if not line:
        hunk.loose += 1
        return
    hunk.old += [""] * hunk.loose + [line[1:]] * (line[0] != "+")
    hunk.new += [""] * hunk.loose + [line[1:]] * (line[0] != "-")
    hunk.loose = 0


def _name(written: str) -> str:
    if quoted := re.match(r'"((?:[^"\\]|\\.)*)"', written):  # git escapes the bytes of an unusual name
        try:
            return os.fsdecode(codecs.escape_decode(os.fsencode(quoted[1]))[0])
        except ValueError:
            return written
    return re.split(r"\t| \d{4}-\d\d-\d\d \d\d:", written)[0].strip()


def _located(file: _File, roots: Sequence[str]) -> str:
    """The file that is changed. Tools differ in which name they take, so only one may fit."""
    if not (can_be_path(file.old) and can_be_path(file.new)):
        raise DoesNotApply("a file's name is too long, or has a null character or another that no name can have")
    bases = list(dict.fromkeys([*roots, os.getcwd()]))

    def existing(name: str) -> list[str]:
        prefixed = re.match("[abciwo]/", name) and file.old[:2] != file.new[:2]
        for spelling in (name[2:], name) if prefixed else (name, name.partition("/")[2]):
            paths = [os.path.realpath(os.path.join(base, spelling)) for base in bases]
            if found := [path for path in dict.fromkeys(paths) if os.path.isfile(path)]:
                return found
        return []

    new, old = (existing(name) if name != _NOWHERE else [] for name in (file.new, file.old))
    if file.old == _NOWHERE and new:
        raise DoesNotApply(f"{shortened(new[0])} exists already")
    is_backup = not file.old.endswith(".py")
    # `diff -u old.py new.py` names two files, and applies to the first.
    found = old if old and not (is_backup and new) else new
    if len(found) > 1:
        raise DoesNotApply(f"{file.new} could be {' or '.join(found[:2])}; give its whole path")
    if found and new and found != new and _fits(file, new[0]):
        raise DoesNotApply(f"the diff names two files, {file.old} and {file.new}, and may be meant for either")
    return found[0] if found else os.path.abspath(os.path.join(roots[0], file.new.removeprefix("b/")))


def _fits(file: _File, path: str) -> bool:
    lines = lines_of(current_text(path))
    return all(places_of(hunk.old, lines) and not places_of(hunk.new, lines) for hunk in file.hunks)


def _applied(file: _File, text: str, path: str) -> str:
    lines, placed = lines_of(text), []
    for number, hunk in enumerate(file.hunks, 1):
        placed.append((_place(hunk, lines, f"hunk {number} of {shortened(path)}"), number, hunk))
    result: list[str] = []
    done, is_terminated = 0, text.endswith("\n") or not text
    for start, number, hunk in sorted(placed):
        if start < done:
            raise DoesNotApply(f"hunk {number} of {shortened(path)} overlaps another")
        result += [*lines[done:start], *hunk.new]
        done = start + len(hunk.old)
        if hunk.unterminated and done < len(lines):
            raise DoesNotApply(f"hunk {number} of {shortened(path)} says that the file ends where it does not")
        is_terminated = not hunk.unterminated if done == len(lines) else is_terminated
    return "\n".join([*result, *lines[done:]]) + "\n" * is_terminated


def _place(hunk: _Hunk, lines: list[str], what: str) -> int:
    if hunk.start == 0 and hunk.old and hunk.old[0].startswith("\ufeff"):  # the file's byte order mark
        hunk.old[:1], hunk.new[:1] = [hunk.old[0][1:]], [line.removeprefix("\ufeff") for line in hunk.new[:1]]
    start = hunk.start if hunk.old or hunk.is_full else None
    if start is not None and 0 <= start <= len(lines) and lines[start : start + len(hunk.old)] == hunk.old:
        return start
    if not hunk.old:
        raise DoesNotApply(f"{what} has no context, and its line numbers do not place it")
    found = places_of(hunk.old, lines)
    if len(found) > 1:
        raise DoesNotApply(f"{what} is not at the line that it names, and fits several others; give more context")
    if not found:
        present = set(lines)
        missing = next((line for line in hunk.old if line not in present), None)
        why = "its lines are not in that order" if missing is None else f"there is no line `{missing.strip()[:80]}`"
        if missing is not None and any(line.strip() == missing.strip() for line in lines):
            why = f"`{missing.strip()[:80]}` has other spaces around it"
        if hunk.new and places_of(hunk.new, lines):
            why += "; it has the change already, and a diff is judged against the files before it"
        raise DoesNotApply(f"{what} does not match the file: {why}")
    return found[0]
