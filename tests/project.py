"""A small program in a temporary folder, and the ways to run and judge it."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from guardcore import guard

CASES = Path(__file__).parent / "cases"
REPOSITORY = Path(__file__).parent.parent


class Project:
    """Starts with `ops.py` and the `sinks.toml` that protects it."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("ops.py", "sinks.toml"):
            shutil.copyfile(CASES / name, folder / name)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
        return path

    def site(self, name="main.py"):
        lines = (self.folder / name).read_text("utf-8").split("\n")
        (line,) = [number for number, text in enumerate(lines, 1) if text.endswith("# crash")]
        return f"{self.folder / name}:{line}"

    def python(self, *arguments, **options):
        command = [sys.executable, "-B", *map(str, arguments)]
        environment = os.environ | {"PYTHONHASHSEED": "0"} | options.pop("env", {})
        return subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=120, **options
        )

    def command(self, *arguments, **options):
        return self.python("-P", "-m", "guardcore", *arguments, **options)

    def run(self, heal, *options, program=("main.py",), **more):
        """`guardcore run`, with the heal in a file outside the project."""
        path = self.folder.with_name(f"{self.folder.name}-heal.py")
        path.write_text(textwrap.dedent(heal), "utf-8")
        return self.python(
            Path(sys.executable).with_name("guardcore"), "run", "--heal", path, *options, *program, **more
        )

    def ledger(self):
        return [json.loads(line) for line in (self.folder / ".guardcore/ledger.jsonl").read_text().splitlines()]

    def traceback(self):
        crashed = self.python("main.py")
        assert "Traceback" in crashed.stderr, crashed.stdout
        return crashed.stderr

    def check(self, heal, sinks=None, **options):
        if not {"at", "traceback", "error"} & options.keys():
            options["at"] = self.site()
        return guard.check(heal, sinks, roots=[self.folder], **options)


def rules(verdict):
    return {finding.rule for finding in verdict.findings}
