"""The healers to be scored: how to start one from another folder, and how to tell that it has changed."""

import argparse
import ast
import hashlib
import importlib.machinery
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import BadInput
from .instances import Instance
from .stage import GUARDCORE_RUN

#: The options of `guardcore run` that choose a healer, each with the name of its value.
OPTIONS = {
    "heal": "FILE", "then": "WAY", "healer": "MODULE:NAME", "healer-command": "CMD", "healer-url": "URL",
    "model": "NAME", "one-shot": None, "healer-mcp": None, "healer-agent": "CMD",
}  # fmt: skip
BASELINES = {"give-up": "give up", "pass": "pass", "return-none": "return None", "known": "known heal"}
_COMMANDS = ("healer-command", "healer-agent")
Start = tuple[list[str], dict[str, str]]


@dataclass(frozen=True)
class Baseline:
    kind: str

    @property
    def name(self) -> str:
        return f"scripted: {BASELINES[self.kind]}"

    @property
    def digest(self) -> str:
        return self.kind

    def start(self, instance: Instance, work: Path) -> Start:
        if self.kind == "known":
            heals = [] if instance.heal is None else [(instance.heal, instance.then)]
        else:
            heals = [] if self.kind == "give-up" else [(BASELINES[self.kind], "continue")]
        return scripted(heals, work, repeat=True)


@dataclass(frozen=True)
class Given:
    name: str
    digest: str
    options: list[str]

    def start(self, instance: Instance, work: Path) -> Start:
        return self.options, {}


Contender = Baseline | Given


def scripted(heals: list[tuple[str, str]], work: Path, *, repeat: bool) -> Start:
    """The options and the variables for a healer that offers these heals in turn."""
    script = work / "script.json"
    script.write_text(json.dumps({"heals": heals, "repeat": repeat}), "utf-8")
    healer = Path(__file__).resolve().with_name("scripted_healer.py")
    return [f"--healer={healer}:heal"], {"HEALER_SCORECARD_SCRIPT": str(script)}


def declare(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the healer, as for `guardcore run`")
    for name, value in OPTIONS.items():
        group.add_argument(f"--{name}", **({"metavar": value} if value else {"action": "store_const", "const": True}))


def given(arguments: argparse.Namespace) -> Given | None:
    values = {name: value for name in OPTIONS if (value := getattr(arguments, name.replace("-", "_"))) is not None}
    if not values:
        return None
    _validate(values)
    digest = hashlib.sha256(repr((values, arguments.name)).encode())
    for path in sorted(_sources(values)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    portable = {name: _from_anywhere(name, value) for name, value in values.items()}
    return Given(arguments.name or _name(values), digest.hexdigest(), _words(portable))


def _words(values: dict) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in values.items()]


def _validate(values: dict) -> None:
    """The guard knows best which healers it accepts."""
    with tempfile.NamedTemporaryFile(suffix=".py") as empty:
        command = [*GUARDCORE_RUN, f"--sinks={os.devnull}", *_words(values), empty.name]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        why = done.stderr.strip().rpartition("\n")[2].removeprefix("guardcore: ").removeprefix("guardcore run: error: ")
        raise BadInput(why or f"loading the healer ends the process with status {done.returncode}")


def _name(values: dict) -> str:
    """It goes into the log, so it has no arguments and no URL, where a key could be."""
    if "model" in values:
        return values["model"] + ", one-shot" * ("one-shot" in values)
    if command := next((values[name] for name in _COMMANDS if name in values), None):
        words = shlex.split(command)
        return " ".join(os.path.basename(each) for each in [words[0], *filter(os.path.isfile, words[1:2])])
    return os.path.basename(values.get("healer") or values.get("heal") or "an MCP agent")


def _from_anywhere(name: str, value: str) -> str:
    if name in ("heal", "healer"):
        return os.path.join(os.getcwd(), value)
    if name in _COMMANDS:  # it starts where the user is, and does not see the instance's old packages
        restore = 'cd "$1" && export PYTHONPATH="$2" && shift 2 && exec "$@"'
        here = [os.getcwd(), os.environ.get("PYTHONPATH", "")]
        return shlex.join(["sh", "-c", restore, "healer", *here, *shlex.split(value)])
    return value


def _sources(values: dict) -> set[Path]:
    """The files that the options name, and the Python files beside them that those import."""
    named = [Path(values["heal"])] if "heal" in values else []
    if "healer" in values:
        folder, module = os.path.split(values["healer"].rpartition(":")[0].removesuffix(".py"))
        named += _module(module, [os.path.abspath(folder), *sys.path])
    for words in (shlex.split(values[name]) for name in _COMMANDS if name in values):
        candidates = [shutil.which(words[0]) or "", *(word.rpartition("=")[2] for word in words[1:])]
        named += [Path(each) for each in candidates if os.path.isfile(each)]
        if "-m" in words[:-1]:
            named += _module(words[words.index("-m") + 1], [os.getcwd(), *sys.path])
    found: set[Path] = set()
    while named:
        if (path := named.pop().resolve()) not in found:
            found.add(path)
            named += [each for module in _imports(path) for each in _module(module, [str(path.parent), os.getcwd()])]
    return found


def _module(name: str, folders: list[str]) -> list[Path]:
    """All the files of its top package."""
    spec = importlib.machinery.PathFinder.find_spec(name.partition(".")[0], folders)
    if spec and spec.submodule_search_locations:
        return [path for each in spec.submodule_search_locations for path in Path(each).rglob("*.py")]
    return [Path(spec.origin)] if spec and spec.origin else []


def _imports(path: Path) -> Iterator[str]:
    try:
        nodes = ast.walk(ast.parse(path.read_bytes())) if path.suffix == ".py" else ()
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
