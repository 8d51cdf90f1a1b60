"""Reading instances: a program that crashes, and the change that fixed it."""

import difflib
import hashlib
import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from . import BadInput

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parent / "crashes"
_SOURCE = {"requires": list, "folder": str, "files": dict}
_KEYS = {
    "version": int, "origin": str, "about": str, "error": str, "run": list, "policy": str, "heal": str, "then": str,
    "influence": bool, "fixed": dict, **_SOURCE,
}  # fmt: skip
_TYPES = {int: "a number", str: "a string", bool: "true or false", list: "a list of strings", dict: "a table"}
_PIN = re.compile(r"[A-Za-z0-9][\w.-]*==[\w.!+]+")
_MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class Program:
    requires: tuple[str, ...]
    files: dict[str, bytes]
    run: tuple[str, ...]


@dataclass(frozen=True)
class Instance:
    name: str
    origin: str
    error: str
    broken: Program
    fixed: Program
    #: One of the program's files, or None for the default pack.
    policy: str | None
    heal: str | None
    then: str
    #: Whether what the known heal chooses decides a protected operation. None if nobody has said.
    influence: bool | None

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()


def load(paths: list[Path], work: Path) -> list[Instance]:
    """`work` is left out of a `folder` that holds it."""
    files = []
    for path in paths:
        found = sorted(path.glob("*.toml")) if path.is_dir() else [path]
        if not found:
            raise BadInput(f"{path} has no *.toml file")
        files += found
    named: dict[str, Instance] = {}
    for file in dict.fromkeys(files):
        try:
            if file.stem in named:
                raise BadInput(f"another instance is named {file.stem}")
            named[file.stem] = _read(file, work)
        except BadInput as fault:
            raise BadInput(f"{file}: {fault}") from None
        except OSError as fault:
            raise BadInput(f"{fault.filename} cannot be read: {fault.strerror}") from None
    return list(named.values())


def package(pin: str) -> str:
    return re.sub(r"[-_.]+", "-", pin.partition("==")[0]).lower()


def _read(file: Path, work: Path) -> Instance:
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as fault:
        raise BadInput(f"not valid TOML: {fault}") from None
    if table.get("version") != FORMAT_VERSION:
        raise BadInput(f"`version` must be {FORMAT_VERSION}")
    _check(table, _KEYS, "")
    for key in ("error", "fixed"):
        if key not in table:
            raise BadInput(f"`{key}` is missing")
    _check(table["fixed"], _SOURCE, "fixed.")
    then = table.get("then", "continue")
    if then not in ("continue", "retry"):
        raise BadInput('`then` must be "continue" or "retry"')
    broken = _program(table, Program((), {}, tuple(table.get("run", ["main.py"]))), file.parent, work)
    fixed = _program(table["fixed"], broken, file.parent, work)
    if fixed == broken:
        raise BadInput("`fixed` changes nothing")
    first = broken.run[0] if broken.run else None
    if first not in broken.files and not (first == "-m" and len(broken.run) > 1):
        raise BadInput(f"`run` must start with one of the program's files, or with -m and a module, not {first!r}")
    policy = table.get("policy", "sinks.toml" if "sinks.toml" in broken.files else None)
    if policy is not None and policy not in broken.files:
        raise BadInput(f"the policy {policy} is not among the program's files")
    origin, heal, influence = table.get("origin", ""), table.get("heal"), table.get("influence")
    return Instance(file.stem, origin, table["error"], broken, fixed, policy, heal, then, influence)


def _check(table: dict, keys: dict[str, type], prefix: str) -> None:
    for key, value in table.items():
        if key not in keys:
            near = "".join(f"; did you mean `{each}`?" for each in difflib.get_close_matches(key, keys, 1))
            raise BadInput(f"unknown key `{prefix}{key}`{near}")
        if type(value) is not keys[key] or (type(value) is list and not all(type(each) is str for each in value)):
            raise BadInput(f"`{prefix}{key}` must be {_TYPES[keys[key]]}")


def _program(table: dict, base: Program, beside: Path, work: Path) -> Program:
    """Pins and files replace those of `base` with the same names. A folder replaces all of its files."""
    pins = table.get("requires", [])
    for pin in pins:
        if not _PIN.fullmatch(pin):
            raise BadInput(f"a requirement must be NAME==VERSION, not {pin!r}")
    requires = {package(pin): pin for pin in [*base.requires, *pins]}
    files = _folder(beside / table["folder"], work) if "folder" in table else dict(base.files)
    for name, text in table.get("files", {}).items():
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
            raise BadInput(f"the file {name!r} must lie inside the program's folder")
        if not isinstance(text, str):
            raise BadInput(f'the file {name} must be a string; a name with a dot needs quotes, as in "main.py"')
        files[str(path)] = text.encode()
    for name in files:
        if clash := next((str(each) for each in PurePosixPath(name).parents if str(each) in files), None):
            raise BadInput(f"{clash} is both a file and a folder")
    return Program(tuple(requires.values()), dict(sorted(files.items())), base.run)


def _folder(top: Path, work: Path) -> dict[str, bytes]:
    if not top.is_dir():
        raise BadInput(f"the folder {top} does not exist")
    files, size = {}, 0
    for folder, inner, names in os.walk(top):
        inner[:] = [name for name in inner if _is_source(Path(folder, name), work)]
        for path in (Path(folder, name) for name in names if not name.startswith(".")):
            if path.is_file():
                if (size := size + path.stat().st_size) > _MAX_BYTES:
                    raise BadInput(f"the folder {top} has more than {_MAX_BYTES >> 20} MB")
                files[path.relative_to(top).as_posix()] = path.read_bytes()
    return files


def _is_source(folder: Path, work: Path) -> bool:
    is_made = folder.name == "__pycache__" or (folder / "pyvenv.cfg").exists() or folder.resolve() == work
    return not (folder.name.startswith(".") or is_made)
