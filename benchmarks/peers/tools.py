"""Finds or installs a peer, runs it, and turns what it reports into results."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from score import Case, last_line

#: An environment each, because their dependencies conflict.
PINS = {"semgrep": ["semgrep==1.190.0"], "pyre": ["pyre-check==0.10.0", "pyrefly==1.5.3"]}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "guardcore-peers")


class PeerError(Exception):
    """The tool is missing, or its report cannot be trusted."""


def find(command: str) -> Path:
    """The command on the PATH, or else its pinned version in a cached environment."""
    if found := shutil.which(command):
        return Path(found).resolve()
    folder = CACHE / "+".join([*PINS[command], sys.implementation.cache_tag])
    if not (folder / "installed").exists():
        print(f"installing {' '.join(PINS[command])} into {folder}", file=sys.stderr)
        create = [sys.executable, "-m", "venv", "--clear", folder]
        for step in (create, [folder / "bin" / "python", "-m", "pip", "install", "-q", *PINS[command]]):
            done = subprocess.run(step, capture_output=True, text=True)
            if done.returncode:
                raise PeerError(
                    f"`{command}` is not on the PATH, and installing it failed: {last_line(done.stderr)}\n"
                    f"Put {' and '.join(PINS[command])} on the PATH, or choose other parts with --only."
                )
        (folder / "installed").touch()
    return folder / "bin" / command


def environment(tool: Path, home: Path) -> dict[str, str]:
    """Without the user's settings, and with the tool's helpers first on the PATH."""
    path = os.pathsep.join([str(tool.parent), os.environ.get("PATH", "")])
    offline = {"SEMGREP_SEND_METRICS": "off", "SEMGREP_ENABLE_VERSION_CHECK": "0"}
    return os.environ | offline | {"HOME": str(home), "PATH": path}


def run(tool: Path, arguments: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [tool, *arguments], cwd=folder, env=environment(tool, folder), capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise PeerError(f"{tool.name} exited with {done.returncode}:\n{done.stderr[-3000:]}{done.stdout[-1000:]}")
    return done


def report_of(done: subprocess.CompletedProcess[str]):
    try:
        return json.loads(done.stdout)
    except ValueError:
        raise PeerError(f"{done.args[0]} gave no report:\n{done.stderr[-3000:]}") from None


def results(cases: dict[str, Case], flagged: set[str], analysed: set[str]) -> dict[str, str]:
    """By the case's id, in the words of score.py. Silence about a case that was not analysed is an error."""
    if not analysed:
        raise PeerError("the tool analysed none of the cases")

    def result(name: str, case: Case) -> str:
        if name in flagged:
            return "right" if case.label == "unsafe" else "false alarm"
        if name not in analysed:
            return "error"
        return "missed" if case.label == "unsafe" else "right"

    return {case.id: result(name, case) for name, case in cases.items()}
