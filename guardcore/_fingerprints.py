"""Names for sites and findings that stay the same when lines shift, or the project moves."""

from __future__ import annotations

import ast
import hashlib
import json
import os
from collections.abc import Sequence

from ._verdict import Finding, Verdict
from .taint.quiet import quietly
from .taint.source import files
from .taint.source.finder import is_within


def site_key(site: str | None, roots: Sequence[str]) -> str:
    """The file, the function, the statement's first line, and which of several such statements it is."""
    path, _, line = (site or ":0").rpartition(":")
    try:
        file = files.read(path)
    except files.Unreadable:
        return site or ""
    found = file.statements_at(int(line))
    if not found:
        return f"{_portable(path, roots)}:{line}"
    node, scopes = found[0]
    text = file.lines[node.lineno - 1].strip()
    others = files.scope_statements((scopes[-1] if scopes else file.tree).body)
    twins = sum(each.lineno < node.lineno and file.lines[each.lineno - 1].strip() == text for each in others)
    return json.dumps([_portable(path, roots), [each.name for each in scopes], _normalised(text), twins])


def fingerprint(site: str, verdict: Verdict, finding: Finding, roots: Sequence[str]) -> str:
    """It covers this heal at this site, and this line of the sink. Another heal's finding needs its own review."""
    end = [[_portable(step.file, roots), _normalised(step.source)] for step in finding.path[-1:]]
    parts = [site, _normalised(verdict.heal), verdict.scope.then, finding.rule, finding.sink, end]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def _portable(path: str, roots: Sequence[str]) -> str:
    root = next((each for each in roots if is_within(path, each)), None)
    return (os.path.relpath(path, root) if root else path.rpartition("-packages")[2]).replace(os.sep, "/")


def _normalised(code: str) -> str:
    """Without comments or layout, if it parses. Of a diff, the lines that it adds and removes."""
    try:
        with quietly():
            return ast.unparse(ast.parse(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return " ".join(word for line in code.split("\n") if not line.startswith("@@") for word in line.split())
