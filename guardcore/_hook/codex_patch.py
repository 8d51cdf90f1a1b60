"""The patch format of Codex's `apply_patch`.

Codex takes the first place that fits, and looks ever more loosely. A chunk counts here only if the first loose fit is
also exact, so that Codex cannot put it elsewhere.
"""

from __future__ import annotations

import os
import re

import attrs

from .._edits.edit import DoesNotApply, Edit, current_text, lines_of, obstacle_at, places_of
from .._verdict import shortened

_SECTION = re.compile(r"\*\*\* (Add|Delete|Update) File: (.+)")
_IGNORED_IN_A_LOOSE_FIT = re.compile(r"[^!-~]|['\"-]")
_MAX_CHUNKS = 500


@attrs.define
class _Chunk:
    #: Lines that come somewhere before it, such as that of its function.
    anchors: list[str] = attrs.Factory(list)
    old: list[str] = attrs.Factory(list)
    new: list[str] = attrs.Factory(list)
    at_end: bool = False


def edits(patch: str, folder: str) -> list[Edit]:
    lines = patch.replace("\r\n", "\n").strip().split("\n")
    if lines[0].rstrip() != "*** Begin Patch" or lines[-1] != "*** End Patch" or len(lines) < 3:
        raise DoesNotApply("a patch goes from `*** Begin Patch` to `*** End Patch`")
    if any("\r" in line or "\0" in line for line in lines):
        raise DoesNotApply("the patch has a carriage return or a null character in the middle of a line")
    starts = [index for index, line in enumerate(lines) if _SECTION.fullmatch(line)]
    if starts[:1] != [1]:
        raise DoesNotApply("the patch does not start with `*** Update File:`")
    found: dict[str, Edit] = {}
    for start, end in zip(starts, [*starts[1:], len(lines) - 1], strict=True):
        action, name = lines[start][4:].split(" File: ", 1)
        path, body = os.path.realpath(os.path.join(folder, name.strip())), lines[start + 1 : end]
        if path != os.path.realpath(os.path.normpath(os.path.join(folder, name.strip()))):
            raise DoesNotApply(f"{name} goes up from a link, so that it may mean two files")
        found[path] = _edit(action, path, body, found.get(path))
    return list(found.values())


def _edit(action: str, path: str, body: list[str], earlier: Edit | None) -> Edit:
    moves = any(line.startswith("*** Move to:") for line in body)
    obstacle = "is deleted" if action == "Delete" else "is moved" if moves else obstacle_at(path)
    if obstacle or (earlier and earlier.obstacle):
        return earlier if earlier and earlier.obstacle else Edit(path, obstacle=obstacle)
    if action == "Add":
        if not all(line.startswith("+") for line in body):
            raise DoesNotApply("each line of an added file starts with `+`")
        return Edit(path, "".join(f"{line[1:]}\n" for line in body))
    return Edit(path, _applied(_chunks(body), earlier.text if earlier else current_text(path), shortened(path)))


def _chunks(body: list[str]) -> list[_Chunk]:
    chunks = [_Chunk()]
    for line in body:
        chunk = chunks[-1]
        if line == "@@" or line.startswith("@@ "):
            chunks += [_Chunk()] if chunk.old or chunk.new else []
            chunks[-1].anchors += filter(None, [line[3:]])
        elif line == "*** End of File":
            chunk.at_end = True
        elif line[:1] not in ("", " ", "+", "-") or (line.lstrip().startswith(("*** ", "@@")) and line[0] == " "):
            raise DoesNotApply(f"the patch has a line that is not understood: `{line[:80]}`")
        elif chunk.at_end and line:
            raise DoesNotApply("the patch goes on after `*** End of File`")
        elif not chunk.at_end:
            chunk.old += [line[1:]] * (line[:1] != "+")
            chunk.new += [line[1:]] * (line[:1] != "-")
    if len(chunks) > _MAX_CHUNKS:
        raise DoesNotApply(f"the patch has more than {_MAX_CHUNKS} chunks")
    return [chunk for chunk in chunks if chunk.old or chunk.new]


def _applied(chunks: list[_Chunk], text: str, name: str) -> str:
    lines = lines_of(text)
    loose = list(map(_loose, lines))
    result: list[str] = []
    appended: list[str] = []
    done = 0
    for number, chunk in enumerate(chunks, 1):
        if not chunk.old and (chunk.anchors or appended or lines[-1:] == [""]):
            raise DoesNotApply(f"chunk {number} of {name} needs a line of context")
        if not chunk.old:
            appended = chunk.new
            continue
        if chunk.old[-1] == "" and len(chunk.old) > 1 and not places_of(list(map(_loose, chunk.old)), loose, done):
            chunk.old, chunk.new = chunk.old[:-1], chunk.new[: -1 if chunk.new[-1:] == [""] else None]
        start = _place(chunk, lines, loose, done)
        if start is None:
            raise DoesNotApply(f"chunk {number} of {name} does not fit one place letter for letter; give more context")
        result += [*lines[done:start], *chunk.new]
        done = start + len(chunk.old)
    return "".join(f"{line}\n" for line in (*result, *lines[done:], *appended))


def _place(chunk: _Chunk, lines: list[str], loose: list[str], start: int) -> int | None:
    starts = {start}
    for anchor in chunk.anchors:
        fits = [_first([anchor], lines, each) for each in starts]
        fits += [_first([anchor.strip()], [line.strip() for line in lines], each) for each in starts]
        fits += [_first([_loose(anchor)], loose, each) for each in starts]
        starts = {each + 1 for each in fits if each is not None}
    if chunk.at_end and starts:
        starts = {max(len(lines) - len(chunk.old), *starts)}
    places = {_first(list(map(_loose, chunk.old)), loose, each) for each in starts}
    places |= {_first(chunk.old, lines, each) for each in starts}
    return places.pop() if len(places) == 1 else None


def _first(wanted: list[str], lines: list[str], start: int) -> int | None:
    return next(iter(places_of(wanted, lines, start)), None)


def _loose(line: str) -> str:
    return _IGNORED_IN_A_LOOSE_FIT.sub("", line)
