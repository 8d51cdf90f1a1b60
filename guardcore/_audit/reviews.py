"""The findings that a reviewer has accepted. Only the report reads this file; no verdict does."""

from __future__ import annotations

import datetime
import json
import os
import re
import tomllib
from pathlib import Path

from .._verdict import Finding
from ..sinks import loading, text
from ..sinks.errors import InputError, did_you_mean

DEFAULT = os.path.join(".guardcore", "accepted.toml")
_VERSION = 1
_MAX_BYTES = 16 << 20
_KEYS = ("finding", "reason", "about", "date")


def load(path: str, *, must_exist: bool) -> dict[str, str]:
    """The reason for each fingerprint."""
    if not must_exist and not os.path.exists(path):
        return {}
    data = text.read_bytes(Path(path), "the accepted findings", _MAX_BYTES)
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} has more than {_MAX_BYTES:,} bytes")
    document = loading.toml(text.decode(data, "replace"), path)
    if document and document.get("version") != _VERSION:
        raise InputError(f"{path}: this guardcore reads only files that start with `version = {_VERSION}`")
    entries = document.get("accepted", [])
    if set(document) - {"version", "accepted"} or not isinstance(entries, list):
        raise InputError(f"{path}: besides `version`, it may have only [[accepted]] tables")
    for number, entry in enumerate(entries, 1):
        for key in entry if isinstance(entry, dict) else ():
            if key not in _KEYS:
                raise InputError(f"{path}: unknown key {key!r} in entry {number}{did_you_mean(key, _KEYS)}")
        if not isinstance(entry, dict) or not all(
            isinstance(entry.get(key), str) and entry[key].strip() for key in _KEYS[:2]
        ):
            raise InputError(f"{path}: entry {number} needs a 'finding' and a 'reason', as text")
    return {entry["finding"].strip(): entry["reason"] for entry in entries}


def accept(path: str, fingerprint: str, reason: str, finding: Finding, site: str) -> None:
    """Adds to the file, so that the reviewers' own comments stay. The last entry for a finding counts."""
    entry = {
        "finding": fingerprint,
        "about": f"{finding.message}, from {site}",
        "reason": reason.strip(),
        "date": datetime.date.today().isoformat(),
    }
    added = "\n[[accepted]]\n" + "".join(f"{key} = {_quoted(value)}\n" for key, value in entry.items())
    try:
        old = text.decode(Path(path).read_bytes(), "replace") if os.path.exists(path) else ""
        head = "" if tomllib.loads(old) else f"version = {_VERSION}\n"
        os.makedirs(os.path.dirname(path) or os.curdir, 0o700, exist_ok=True)
        partial = f"{os.path.realpath(path)}.{os.getpid()}"
        Path(partial).write_text(head + old.rstrip("\n") + "\n" * bool(old) + added, "utf-8", "replace")
        os.replace(partial, os.path.realpath(path))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _quoted(value: str) -> str:
    return re.sub("\x7f", r"\\u007f", json.dumps(value, ensure_ascii=False))
