"""Reading and searching the project's files for a healer: inside the roots, without hidden files or secrets."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from .._secrets import Secrets
from ..sinks import text
from ..taint.source.finder import Finder, is_within

_MAX_BYTES = 2 << 20
_LINES, _MATCHES, _WIDTH = 200, 50, 300
_KEY_FILES = (".pem", ".key", ".p12", ".pfx", ".jks", ".env", "id_rsa", "id_ecdsa", "id_ed25519")
_KEY_NAMES = ("secret", "secrets", "credentials", "password", "passwords", "token")


def is_shown(real: str, finder: Finder) -> bool:
    """Of a path with its links resolved."""
    inside = [real[len(root) :] for root in finder.roots if is_within(real, root)]
    name = os.path.basename(real).lower()
    return (
        finder.in_roots(real)
        and any(f"{os.sep}." not in os.sep + rest for rest in inside)
        and not name.endswith(_KEY_FILES)
        and (name.partition(".")[0] not in _KEY_NAMES or name.endswith(".py"))
        and (os.path.isfile(real) or os.path.isdir(real))
    )


def name_of(path: str, finder: Finder) -> str:
    """As `read` takes it."""
    return os.path.relpath(path, finder.roots[0]) if is_within(path, finder.roots[0]) else path


def read(name: str, line: int, finder: Finder, secrets: Secrets) -> str:
    try:
        paths = [os.path.realpath(os.path.join(root, name)) for root in finder.roots]
    except ValueError:  # no file can have this name
        paths = []
    path = next((each for each in paths if is_shown(each, finder)), None)
    if path is None:
        return f"There is no file {name!r:.200} under the roots. Hidden files and keys are not shown."
    if os.path.isdir(path):
        entries = [each for each in _entries(path) if is_shown(os.path.realpath(each), finder)]
        lines = [os.path.basename(each) + os.sep * os.path.isdir(each) for each in entries]
    elif (content := content_of(path)) is None:
        return f"{name} cannot be read as text of at most {_MAX_BYTES:,} bytes."
    else:
        lines = numbered(content, path, secrets)
    first = max(line, 1) - 1
    more = [f"({len(lines):,} lines in all; read on from line {first + _LINES + 1})"] * (len(lines) > first + _LINES)
    return "\n".join([*lines[first : first + _LINES], *more]) or f"({len(lines):,} lines in all)"


def numbered(content: str, path: str, secrets: Secrets) -> list[str]:
    lines = secrets.redact(content, is_code=path.endswith(".py")).removesuffix("\n").split("\n")
    return [f"{number:>4} {line[:_WIDTH]}{'...' * (len(line) > _WIDTH)}" for number, line in enumerate(lines, 1)]


def search(wanted: str, finder: Finder, secrets: Secrets, is_wanted: Callable[[], bool]) -> str:
    """It looks at the redacted text, or else a match would give a secret away."""
    found: list[str] = []
    wanted = wanted.strip().casefold()
    for path in _files(finder) if wanted else ():
        if len(found) > _MATCHES or not is_wanted():
            return "\n".join([*found[:_MATCHES], "(there are more; search for a longer text)"])
        if wanted in (content := content_of(path) or "").casefold():
            lines = secrets.redact(content, is_code=path.endswith(".py")).split("\n")
            matches = [(number, line) for number, line in enumerate(lines, 1) if wanted in line.casefold()]
            found += [
                f"{name_of(path, finder)}:{number}: {line.strip()[:_WIDTH]}" for number, line in matches[:_MATCHES]
            ]
    return "\n".join(found) or "(no match)"


def _files(finder: Finder) -> Iterator[str]:
    """The source comes before the data."""
    yield from (path for path in finder.project_files() if is_shown(path, finder))
    pending = list(finder.roots)
    for folder in pending:
        for path in (each for each in _entries(folder) if not os.path.islink(each) and is_shown(each, finder)):
            if not os.path.isdir(path):
                yield from [path] * (not path.endswith((".py", ".pyc")))
            elif path not in finder.roots and not os.path.exists(os.path.join(path, "pyvenv.cfg")):
                pending.append(path)


def _entries(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError:
        return []


def content_of(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError:
        return None
    content = text.decode(data, errors="replace") if len(data) <= _MAX_BYTES else "\0"
    return None if "\0" in content else content
