"""Draws refusal.svg from what the command prints on a terminal: `python docs/picture.py`."""

import contextlib
import html
import os
import pty
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

HERE = Path(__file__).parent
HEAL, WORDS = 'folder = ""', ["guardcore", "check", "-", "--at", "export.py:19"]
COLUMNS, CHARACTER, LINE, MARGIN = 88, 8.4, 20, 18
#: By the terminal's number for each.
COLOURS = {1: "#ff7b72", 2: "#56d364", 3: "#e3b341", 4: "#79c0ff", 6: "#56d4dd"}
PLAIN, DIM, BACKGROUND = "#e6edf3", "#9198a1", "#161b22"


def printed() -> str:
    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    command = [sys.executable, "-P", "-m", *WORDS]
    subprocess.run(command, input=HEAL.encode(), stdout=theirs, cwd=HERE / "example", env=environment)
    os.close(theirs)
    output = b""
    with contextlib.suppress(OSError):  # how a terminal says that the other side is closed
        while piece := os.read(ours, 4096):
            output += piece
    os.close(ours)
    return output.decode().replace("\r\n", "\n").rstrip("\n")


def spans(line: Text, console: Console) -> Iterator[str]:
    for text, style, _ in line.render(console):
        number = style.color.number if style and style.color else None
        colour = COLOURS[number] if number else DIM if style and style.dim else PLAIN
        weight = ' font-weight="bold"' if style and style.bold else ""
        yield f'<tspan fill="{colour}"{weight}>{html.escape(text, quote=False)}</tspan>'


def picture() -> str:
    console = Console()
    typed = Text.assemble(("$ ", "dim"), (f"echo {shlex.quote(HEAL)} | {shlex.join(WORDS)}\n", "bold"))
    lines = (typed + Text.from_ansi(printed())).wrap(console, COLUMNS)
    width, height = round(COLUMNS * CHARACTER) + 2 * MARGIN, len(lines) * LINE + 2 * MARGIN
    rows = (
        f'<text x="{MARGIN}" y="{MARGIN + number * LINE - 5}" xml:space="preserve">'
        f"{''.join(spans(line, console))}</text>"
        for number, line in enumerate(lines, 1)
        if line
    )
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13.9">'
    )
    return "\n".join([head, f'<rect width="100%" height="100%" rx="8" fill="{BACKGROUND}"/>', *rows, "</svg>\n"])


if __name__ == "__main__":
    (HERE / "refusal.svg").write_text(picture(), "utf-8")
