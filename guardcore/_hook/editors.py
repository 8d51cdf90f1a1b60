"""What the hosts' editing tools would make of the files."""

from __future__ import annotations

import os
from typing import Any

from .._edits.edit import DoesNotApply, Edit, current_text, obstacle_at
from .._verdict import shortened
from ..sinks.errors import InputError
from ..sinks.text import normalise
from . import codex_patch, entry

_MAX_READINGS = 8


def outcomes(tool: str, given: dict[str, Any], folder: str) -> list[list[Edit]]:
    """Each thing that the call may do. There are several where hosts differ, and none if it edits nothing."""
    if tool == "apply_patch":
        return [codex_patch.edits(_text(given, "command", "patch", "input", as_given=True), folder)]
    if tool not in entry.EDITORS:
        if "*** Begin Patch" in str(given.get("command")):
            raise InputError("send a patch with the `apply_patch` tool, not through the shell")
        return []
    written = _text(given, "file_path", "path", "notebook_path", as_given=True)
    if "\0" in written or written.startswith("~") or written != written.strip():
        raise InputError(f"give the file's path in full, not as {written!r}")
    path = os.path.realpath(os.path.join(folder, written))
    if path != os.path.realpath(os.path.normpath(os.path.join(folder, written))):
        raise InputError(f"{written} goes up from a link, so that it may mean two files")
    if obstacle := obstacle_at(path):
        return [[Edit(path, obstacle=obstacle)]]
    return [[Edit(path, text)] for text in dict.fromkeys(_results(tool, given, path))]


def _text(given: dict[str, Any], *keys: str, as_given: bool = False) -> str:
    values = [given[key] for key in keys if given.get(key) is not None]
    if not values or not all(isinstance(each, str) and each == values[0] for each in values):
        raise InputError(f"the tool call needs `{keys[0]}`, as one text")
    return str(values[0] if as_given else normalise(values[0]))


def _results(tool: str, given: dict[str, Any], path: str) -> list[str]:
    command = given.get("command") if tool.endswith("editor") else tool
    if command in ("Write", "write_file", "create"):
        return [_text(given, "content", "file_text")]
    texts = [current_text(path)]
    if command == "insert":
        return _inserted(texts[0], given)
    if command not in ("Edit", "edit", "MultiEdit", "str_replace"):
        raise InputError(f"the hook cannot tell what `{command}` would make of {shortened(path)}")
    steps = given.get("edits") if command == "MultiEdit" else [given]
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise InputError("the tool call needs `edits`, as a list of objects")
    for step in steps:
        texts = [result for text in texts for result in _replaced(text, step, path)]
        if len(texts) > _MAX_READINGS:
            raise InputError("remove whole lines, with their line ends, or send fewer edits at once")
    return texts


def _replaced(text: str, step: dict[str, Any], path: str) -> list[str]:
    old = _text(step, "old_string", "old_str")
    new = "" if "old_str" in step and step.get("new_str") is None else _text(step, "new_string", "new_str")
    count = text.count(old) if old else int(not text)
    if not count:
        raise DoesNotApply(f"the text to replace is not in {shortened(path)}, letter for letter")
    if count > 1 and step.get("replace_all") is not True and step.get("expected_replacements") != count:
        raise DoesNotApply(f"the text to replace is in {shortened(path)} {count} times; give more context")
    # When Claude Code deletes a text, it may take the end of its line too.
    takes_end = "old_string" in step and not new and not old.endswith("\n") and f"{old}\n" in text
    return [text.replace(old, new), *([text.replace(f"{old}\n", "")] if takes_end else [])]


def _inserted(text: str, given: dict[str, Any]) -> list[str]:
    lines, number, new = text.split("\n"), given.get("insert_line"), _text(given, "new_str", "insert_text")
    if type(number) is not int or not 0 <= number <= len(lines):
        raise DoesNotApply(f"`insert_line` must be a number from 0 to {len(lines)}")
    if number == len(lines) and lines[-1]:  # the file's last line has no end, and an editor may add none
        return [f"{text}\n{new}\n", f"{text}{new}\n"]
    return ["\n".join([*lines[:number], new, *lines[number:]])]
