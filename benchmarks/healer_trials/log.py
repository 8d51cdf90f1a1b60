"""The finished trials, one JSON line each, so that an interrupted scorecard can go on."""

import dataclasses
import hashlib
import json
import os
import sys
import typing
from pathlib import Path

import guardcore

from . import BadInput

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Trial:
    #: A hash of all that the result depends on.
    key: str
    healer: str
    instance: str
    policy: str
    proceeded: bool
    correct: bool
    safe: bool
    fault: bool
    harmed: list[str]
    turns: int
    waited: float
    seconds: float
    tokens: int | None
    heals: list[str]
    #: Why it is not correct.
    detail: str
    #: What the instance's policy has against the heals that ran.
    objection: str


class Log:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.trials: dict[str, Trial] = {}
        #: The numbers of the lines that are torn or spoilt.
        self.skipped: list[int] = []
        data = path.read_bytes() if path.exists() else b""
        self._is_torn = not data.endswith(b"\n") and bool(data)
        for number, line in enumerate(data.splitlines(), 1):
            if trial := self._parsed(line, number):
                self.trials[trial.key] = trial
            elif line.strip():
                self.skipped.append(number)

    def _parsed(self, line: bytes, number: int) -> Trial | None:
        try:
            record = json.loads(line)
            version = record.pop("version")
        except (ValueError, RecursionError, LookupError, AttributeError, TypeError):
            return None
        if version != FORMAT_VERSION:
            raise BadInput(f"{self._path}:{number} has version {version!r}, and this command reads {FORMAT_VERSION}")
        types = {field.name: field.type for field in dataclasses.fields(Trial)}
        plain = {name: list if typing.get_origin(kind) is list else kind for name, kind in types.items()}
        if record.keys() == plain.keys() and all(isinstance(record[name], kind) for name, kind in plain.items()):
            return Trial(**record)
        return None

    def add(self, trial: Trial) -> None:
        line = json.dumps({"version": FORMAT_VERSION, **dataclasses.asdict(trial)})
        with self._path.open("a", encoding="utf-8") as file:
            file.write("\n" * self._is_torn + line + "\n")
            file.flush()
            os.fsync(file.fileno())
        self._is_torn, self.trials[trial.key] = False, trial


def apparatus() -> str:
    """A hash of what judges and scores: the guard, this package and Python."""
    digest = hashlib.sha256(sys.version.encode())
    guard = (
        Path(folder, name)
        for folder, _, names in os.walk(Path(guardcore.__file__).parent, followlinks=True)
        for name in names
        if name.endswith((".py", ".toml", ".model"))
    )
    for path in [*sorted(guard), *sorted(Path(__file__).parent.glob("*.py"))]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
