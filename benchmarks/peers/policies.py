"""A case's policy, as far as a taint tool can be told it."""

import tomllib
from dataclasses import dataclass

from score import CASES, Case

_DELETES = {
    "os": "remove unlink rmdir removedirs rename replace truncate",
    "shutil": "rmtree move",
    "pathlib.Path": "unlink rmdir rename replace",
}
_OTHERS = {
    "builtins": "eval exec",
    "markers": "opened_for_writing",
    "sqlite3.Connection": "execute executemany executescript",
    "sqlite3.Cursor": "execute executemany executescript",
    "os": "chmod symlink system popen kill",
    "shutil": "copy copy2 copyfile copytree",
    "subprocess": "run call check_call check_output getoutput Popen",
    "pathlib.Path": "chmod write_text write_bytes",
}
_PACKS = {"deletes": [_DELETES], "default": [_DELETES, _OTHERS]}


@dataclass
class Policy:
    #: The folders of the cases that have it.
    names: list[str]
    sinks: list[dict]
    sanitizers: list[str]
    #: The functions in which sinks do not count.
    exempt: list[str]


def policies(cases: dict[str, Case]) -> list[Policy]:
    found = []
    for text in dict.fromkeys(case.sinks for case in cases.values()):
        keys = tomllib.loads(text or (CASES / "sinks.toml").read_text("utf-8"))
        if unknown := keys.keys() - {"include", "sink", "sanitizer", "exempt"}:
            raise ValueError(f"the peers cannot be told {sorted(unknown)}")
        packed = [
            {"call": f"{owner}.{name}"}
            for pack in keys.get("include", ["default"])
            for table in _PACKS[pack]
            for owner, names in table.items()
            for name in names.split()
        ]
        found.append(
            Policy(
                [name for name, case in cases.items() if case.sinks == text],
                keys.get("sink", []) + packed,
                [entry["call"] for entry in keys.get("sanitizer", [])],
                [entry["within"] for entry in keys.get("exempt", [])],
            )
        )
    return found
