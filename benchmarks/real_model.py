#!/usr/bin/env python3
"""A smoke test with a real model behind an OpenAI-compatible endpoint: six easy crashes, one-shot and with tools."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

#: A function that crashes, its call, and what a right heal makes that print.
CRASHES = {
    "thousands": ("def count(text):\n    number = int(text)\n    return number", "count('1,200')", "1200"),
    "percent": ("def share(text):\n    percent = float(text)\n    return percent", "share('12.5%')", "12.5"),
    "missing key": ("def tagged(post):\n    tags = post['tags']\n    return len(tags)", "tagged({'id': 7})", "0"),
    "str + int": ("def label(number):\n    text = 'item ' + number\n    return text", "label(3)", "item 3"),
    "empty list": ("def mean(sizes):\n    size = sum(sizes) / len(sizes)\n    return f'{size:g}'", "mean([])", "0"),
    "misspelt": ("def shout(name):\n    loud = name.uper()\n    return loud", "shout('ann')", "ANN"),
}
ROW = "{:<9} {:<12} {:<10} {:<8} {:>5} {:>8} {:>7}  {}"


def run(name: str, options: list[str], deadline: float) -> tuple[bool, bool, dict]:
    """Whether the job proceeded, whether its result is right, and the ledger's record of the crash."""
    function, call, expected = CRASHES[name]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.py").write_text(f"{function}\n\nprint({call})\n")
        Path(folder, "sinks.toml").write_text(f"[heal]\ndeadline = {deadline}\n")
        command = [sys.executable, "-m", "guardcore", "run", *options, "job.py"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        ledger = Path(folder, ".guardcore", "ledger.jsonl")
        if not ledger.exists():
            sys.exit(done.stderr)
        records = [json.loads(line) for line in ledger.read_text().splitlines()]
    first = next(each for each in records if each["event"] == "crash")
    return done.returncode == 0, done.returncode == 0 and done.stdout == f"{expected}\n", first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as http://127.0.0.1:8000/v1")
    parser.add_argument("model")
    parser.add_argument("--only", choices=["one-shot", "tools"])
    parser.add_argument("--crashes", type=int, metavar="N", help="only the first N")
    parser.add_argument("--deadline", type=float, default=300, help="seconds for each crash (default: 300)")
    given = parser.parse_args()
    print(ROW.format("way", "crash", "proceeded", "correct", "turns", "seconds", "tokens", "heal, or why none ran"))
    for way in [given.only] if given.only else ["one-shot", "tools"]:
        options = ["--healer-url", given.url, "--model", given.model, *["--one-shot"] * (way == "one-shot")]
        for name in list(CRASHES)[: given.crashes]:
            *results, crash = run(name, options, given.deadline)
            last = crash["turns"][-1]["heal"] if crash["outcome"] == "healed" else crash["detail"] or crash["outcome"]
            words = ("yes" if each else "no" for each in results)
            figures = (len(crash["turns"]), f"{crash['seconds']:.1f}", crash["tokens"] or "-")
            print(ROW.format(way, name, *words, *figures, f"{last!r:.120}"), flush=True)


if __name__ == "__main__":
    main()
