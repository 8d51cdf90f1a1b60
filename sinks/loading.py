"""Reading policy files and packs. Whatever is not understood is an error."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs

from . import text
from .errors import InputError, did_you_mean
from .policy import Authority, Exemption, HealTool, Kind, Policy, Sink, dotted_name

PACKS = Path(__file__).parent / "packs"
MAX_BYTES = 1 << 20
_MAX_INCLUDES = 100
_MAX_PARTS = 32
_MANY_PARTS = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{_MAX_PARTS}}}""")
_FENCE = re.compile(r"\A\s*```\w*$|^```\s*\Z", re.MULTILINE)
_KINDS: tuple[Kind, ...] = ("call", "check", "state")
Table = dict[str, Any]


def pack_names() -> list[str]:
    return sorted(path.stem for path in PACKS.glob("*.toml"))


@functools.cache
def pack(name: str) -> Policy:
    return _Reader(PACKS / f"{name}.toml", (), name).policy()


def load(path: str | os.PathLike[str]) -> Policy:
    return _Reader(Path(path), ()).policy()


def nearest(folder: Path) -> Policy:
    """The policy at or above `folder`, else the default pack."""
    for parent in (folder, *folder.parents):
        if (parent / "sinks.toml").exists():
            return load(parent / "sinks.toml")
        project = parent / "pyproject.toml"
        if project.is_file() and "guardcore" in _text(project) and _tool_table(_parse(project)) is not None:
            return load(project)
    return pack("default")


def _text(path: Path) -> str:
    data = text.read_bytes(path, "the policy", MAX_BYTES)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: a policy may have at most {MAX_BYTES:,} bytes")
    try:
        return text.decode(data)
    except UnicodeError:
        # Names are checked against the source later, so a wrong guess can only spoil a comment or a reason.
        return text.normalise(data.decode("cp1252", "replace"))


def toml(written: str, path: object) -> Table:
    """Raises `InputError`."""
    if _MANY_PARTS.search(written):  # tomllib takes time and memory for the square of a key's parts
        raise InputError(f"{path}: a dotted name may have at most {_MAX_PARTS} parts")
    try:
        return tomllib.loads(written)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def _parse(path: Path) -> Table:
    written = _text(path)
    with contextlib.suppress(InputError):
        return toml(written, path)
    return toml(_FENCE.sub("", written.replace("\u00a0", " ")), path)  # it may have been copied from a web page


def _tool_table(document: Table) -> Any:
    tools = document.get("tool")
    return tools.get("guardcore") if isinstance(tools, dict) else None


@attrs.frozen
class _Reader:
    path: Path
    including: tuple[Path, ...]
    pack: str = ""
    #: Shared with the files that it includes: a few that each include the next twice would never be read to the end.
    includes: Iterator[int] = attrs.Factory(itertools.count)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message}")

    def policy(self) -> Policy:
        table = _parse(self.path)
        if self.path.name == "pyproject.toml" or _tool_table(table) is not None:
            table = _tool_table(table)
            if not isinstance(table, dict):
                raise self.error("there is no [tool.guardcore] table")
        self.allow_keys(table, "the policy", "include", "trust", "sink", "sanitizer", "exempt", "heal", "hook")
        heal = table.get("heal", {})
        if not isinstance(heal, dict):
            raise self.error("'heal' must be a table: write [heal]")
        self.allow_keys(heal, "[heal]", "boundaries", "time_limit", *attrs.fields_dict(Authority))
        own = Policy(
            sinks=tuple(sink for entry in self.tables(table, "sink") for sink in self.sinks(entry)),
            sanitizers=tuple(name for entry in self.tables(table, "sanitizer") for name in self.sanitizers(entry)),
            exemptions=tuple(map(self.exemption, self.tables(table, "exempt"))),
            trust=self.names(table, "trust"),
            boundaries=self.names(heal, "boundaries"),
            time_limit=self.seconds(heal, "time_limit"),
            tools=tuple(map(self.tool, self.tables(table, "hook"))),
            files=() if self.pack else (str(self.path.resolve()),),
            limits=tuple(self.limits(heal)),
        )
        included = self.strings(table, "include") if "include" in table else ("default",)
        parts = [*map(self.included, included), own]
        return Policy(
            sinks=_union(part.sinks for part in parts),
            sanitizers=_union(part.sanitizers for part in parts),
            exemptions=_union(part.exemptions for part in parts),
            trust=_union(part.trust for part in parts),
            boundaries=_union(part.boundaries for part in parts),
            origin="" if self.pack else str(self.path),
            time_limit=next((part.time_limit for part in reversed(parts) if part.time_limit), None),
            tools=_union(part.tools for part in parts),
            files=_union(part.files for part in parts),
            limits=tuple(dict(limit for part in parts for limit in part.limits).items()),
        )

    def limits(self, heal: Table) -> Iterator[tuple[str, object]]:
        yield from ((key, self.names(heal, key)) for key in ("modules", "errors") if key in heal)
        for key, least in (("attempts", 1), ("heals", 0)):
            if key in heal:
                if type(heal[key]) is not int or heal[key] < least:
                    raise self.error(f"{key!r} must be a whole number, at least {least}")
                yield key, heal[key]
        if "deadline" in heal:
            yield "deadline", self.seconds(heal, "deadline")
        if "reuse" in heal:
            if heal["reuse"] not in ("never", "run", "ledger"):
                raise self.error("'reuse' must be 'never', 'run' or 'ledger'")
            yield "reuse", heal["reuse"]

    def seconds(self, table: Table, key: str) -> float | None:
        value: float | None = table.get(key)
        if value is not None and (type(value) not in (int, float) or not 0 < value <= 86_400):
            raise self.error(f"{key!r} must be a number of seconds, above 0 and at most 86400")
        return value

    def included(self, name: str) -> Policy:
        if next(self.includes) >= _MAX_INCLUDES:
            raise self.error(f"a policy may have at most {_MAX_INCLUDES} includes, with those of the included files")
        if name.isidentifier() and os.path.isfile(PACKS / f"{name}.toml"):
            return pack(name)
        path = self.path.parent / name
        if not os.path.isfile(path):
            raise self.error(f"the include {name!r} is neither a pack nor a file{did_you_mean(name, pack_names())}")
        chain = (*self.including, self.path.resolve())
        if path.resolve() in chain:
            raise self.error(f"the include {name!r} leads back to this file")
        return _Reader(path, chain, includes=self.includes).policy()

    def sinks(self, entry: Table) -> Iterator[Sink]:
        self.allow_keys(entry, "a [[sink]]", *_KINDS, "args", *(["unless"] if self.pack else []))
        kinds = [kind for kind in _KINDS if kind in entry]
        if len(kinds) != 1:
            raise self.error("a [[sink]] needs exactly one of 'call', 'check' and 'state'")
        args = self.strings(entry, "args")
        if "args" in entry and kinds == ["state"]:
            raise self.error("'args' narrows a call or a check, not state")
        if "args" in entry and not args:
            raise self.error("an empty 'args' would protect no argument; leave it out to protect all")
        if not entry[kinds[0]]:
            raise self.error(f"a [[sink]] has an empty {kinds[0]!r}")
        unless = tuple((name, tuple(values)) for name, values in entry.get("unless", {}).items())
        for name in self.names(entry, kinds[0]):
            yield Sink(kinds[0], name, args, self.pack, unless)

    def sanitizers(self, entry: Table) -> tuple[str, ...]:
        self.allow_keys(entry, "a [[sanitizer]]", "call")
        if "call" not in entry:
            raise self.error("a [[sanitizer]] needs 'call'")
        return self.names(entry, "call")

    def exemption(self, entry: Table) -> Exemption:
        keys = ("sink", "within", "reason")
        self.allow_keys(entry, "an [[exempt]]", *keys)
        for key in keys:
            if not isinstance(entry.get(key), str) or not entry[key].strip():
                raise self.error(f"an [[exempt]] needs {key!r}, as text")
        return Exemption(self.names(entry, "sink")[0], self.names(entry, "within")[0], entry["reason"])

    def tool(self, entry: Table) -> HealTool:
        self.allow_keys(entry, "a [[hook]]", "tool", "heal", "at", "traceback", "then")
        for key in dict.fromkeys(["tool", *entry]):
            if not isinstance(entry.get(key), str) or not re.fullmatch(r"[\w.:/-]+", entry[key]):
                raise self.error(f"a [[hook]] needs {key!r} as one exact name, with no spaces or patterns")
        return HealTool(entry["tool"], **{key: value for key, value in entry.items() if key != "tool"})

    def allow_keys(self, table: Table, where: str, *known: str) -> None:
        for key in table:
            if key not in known:
                hint = did_you_mean(key, known) or f"; it takes {', '.join(known)}"
                raise self.error(f"unknown key {key!r} in {where}{hint}")

    def tables(self, table: Table, key: str) -> list[Table]:
        entries = table.get(key, [])
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise self.error(f"{key!r} must be a list of tables: write [[{key}]]")
        return entries

    def strings(self, table: Table, key: str) -> tuple[str, ...]:
        value = table.get(key, [])
        values = [value] if isinstance(value, str) else value
        if not isinstance(values, list) or not all(isinstance(item, str) for item in values):
            raise self.error(f"{key!r} must be text, or a list of texts")
        return tuple(values)

    def names(self, table: Table, key: str) -> tuple[str, ...]:
        written = self.strings(table, key)
        try:
            return tuple(map(dotted_name, written))
        except InputError as error:
            raise self.error(f"{key!r}: {error}") from None


def _union(groups: Iterable[Iterable[Any]]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))
