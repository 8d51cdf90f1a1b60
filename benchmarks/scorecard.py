#!/usr/bin/env python3
"""Measure the scorecard, and print it as Markdown. docs/scorecard.md has the method.

Exits with 0 if each reach that was measured is met, 1 if one is not, and 2 if a part failed.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.dont_write_bytecode = True
import long_run  # noqa: E402
import overhead  # noqa: E402
import score  # noqa: E402
import scorecard_tables as tables  # noqa: E402
import speed  # noqa: E402
from measuring import GUARDCORE, WrongRun, compile_guardcore  # noqa: E402
from peers import pysa, semgrep  # noqa: E402
from peers.tools import PeerError  # noqa: E402

PAGE = score.HERE.parent / "docs" / "scorecard.md"
BEGIN, END = "<!-- scorecard -->", "<!-- end of scorecard -->"


def cases_by_group(options: argparse.Namespace) -> dict[str, list[score.Case]]:
    """Without the subfolders, and so without `real/overnight`."""
    files = {group: sorted((score.CASES / group).glob("*.toml")) for group in tables.GROUPS}
    return {group: [case for case in score.load(paths) if options.k in case.id] for group, paths in files.items()}


def labelled(groups: dict[str, list[score.Case]], results: dict[str, str]) -> dict[str, dict[str, list[str]]]:
    return {
        group: {case.id: [case.label, results[case.id]] for case in cases if case.id in results}
        for group, cases in groups.items()
    }


def verdicts(mode: str, options: argparse.Namespace) -> dict:
    groups = cases_by_group(options)
    cases, results = groups["real"] + groups["controlled"], {}
    for case, (result, detail, _) in zip(cases, score.judge(cases, str(GUARDCORE), mode, options.jobs), strict=True):
        results[case.id] = result
        if result != "right":
            print(f"  {result:11} {case.id}: {detail}", file=sys.stderr)
    return labelled(groups, results)


def peers(options: argparse.Namespace) -> dict:
    groups = cases_by_group(options)
    # Pysa would have to analyse a whole package for each real case, in a run of its own.
    given = {semgrep: groups["controlled"] + groups["real"], pysa: groups["controlled"]}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        runs = [pool.submit(tool.judge, cases, Path(folder, tool.__name__)) for tool, cases in given.items() if cases]
        found = dict(run.result() for run in runs)
    variants = {name: labelled(groups, results) for each in found.values() for name, results in each.items()}
    return {"versions": list(found), "variants": variants}


def read_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def search(options: argparse.Namespace) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "search.jsonl")
        sizes = ["--programs", str(options.programs), "--jobs", str(options.jobs)]
        done = subprocess.run([sys.executable, score.HERE / "promise.py", *sizes, "--log", log], stdout=subprocess.PIPE)
        found = tables.search_figures(read_lines(log) if log.exists() else [])
    if found["programs"] != options.programs:
        raise WrongRun(f"promise.py exited with {done.returncode} after {found['programs']} programs")
    return found


#: Only the first five use `--jobs`. The others are timed, and run alone.
PARTS = {
    "peers": peers,
    **{mode: partial(verdicts, mode) for mode in tables.MODES},
    "search": search,
    "repeated": lambda options: speed.repeated_checks(cases_by_group(options)["controlled"]),
    "command": lambda _: speed.against_semgrep(),
    "tree": lambda _: speed.in_a_large_tree(),
    "monitor": lambda _: overhead.monitored(),
    "batch": lambda _: long_run.figures(),
}


def setting() -> str:
    git = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        commit = subprocess.run(git, cwd=score.HERE, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        commit = ""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    machine = f"{platform.system()}, {os.cpu_count()} cores of {model[1] if model else platform.machine()}"
    return f"commit {commit or 'unknown'}, Python {platform.python_version()}, {machine}"


def origins(records: dict[str, dict]) -> list[str]:
    """Parts from a log may have been measured on other code, or with another Python."""
    by_setting = defaultdict(list)
    for name, record in records.items():
        by_setting[record["setting"]].append(f"`{name}`")
    if len(by_setting) == 1:
        return [f"Measured at {each}." for each in by_setting]
    return [f"At {each}: {', '.join(names)}." for each, names in by_setting.items()]


def measure_parts(names: list[str], records: dict[str, dict], options: argparse.Namespace) -> list[str]:
    """Adds each to `records` and to the log. Gives those that failed."""
    failed, where = [], setting()
    for name in names:
        print(f"{name} ...", file=sys.stderr)
        records.pop(name, None)
        start = time.perf_counter()
        try:
            figures = PARTS[name](options)
        except (PeerError, WrongRun, subprocess.CalledProcessError) as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            failed.append(name)
            continue
        records[name] = {"part": name, "k": options.k, "setting": where, "figures": figures}
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
        if options.log:
            with options.log.open("a", encoding="utf-8") as file:
                file.write(json.dumps(records[name]) + "\n")
    return failed


def with_card(page: str, card: str) -> str:
    before, rest = page.split(BEGIN)
    _, after = rest.split(END)
    return f"{before}{BEGIN}\n\n{card}\n\n{END}{after}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--log", type=Path, help="keep finished parts in this file, and take them from it")
    parser.add_argument("--again", action="store_true", help="measure the chosen parts even if the log has them")
    parser.add_argument("--promise-log", type=Path, help="a log of promise.py, in the place of a short search")
    parser.add_argument("--programs", type=int, default=100, help="the size of that short search")
    parser.add_argument("--jobs", type=int, default=2, help="for the parts that are not timed")
    parser.add_argument("-k", default="", help="only cases whose id contains this")
    parser.add_argument("--write", action="store_true", help="put a complete scorecard into docs/scorecard.md")
    options = parser.parse_args()
    if not cases_by_group(options)["controlled"]:
        parser.error("no controlled cases found")
    if options.write and options.k:
        parser.error("--write needs all the cases")
    if not GUARDCORE.exists():
        parser.error(f"guardcore is not installed for {sys.executable}")
    options.search = None
    try:
        options.logged = read_lines(options.log) if options.log and options.log.exists() else []
        if options.promise_log:
            options.search = tables.search_figures(read_lines(options.promise_log))
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot read a log: {error!r}")
    return options


def main() -> int:
    options = parse_options()
    records = {record["part"]: record for record in options.logged if record["k"] == options.k}
    names = [name for name in options.only or PARTS if options.again or name not in records]
    if options.search:
        names = [name for name in names if name != "search"]
        records.pop("search", None)
    compile_guardcore()
    failed = measure_parts(names, records, options)

    parts, notes = {name: record["figures"] for name, record in records.items()}, origins(records)
    if options.search:
        parts["search"] = options.search
        notes.append("The generated programs are those of a separate run of `promise.py`.")
    if options.k:
        notes.append(f"Only the cases whose id contains `{options.k}`.")
    card = tables.markdown(parts, notes)
    print(card)
    if options.write:
        if missing := [name for name in PARTS if name not in parts]:
            print(f"not written, since it lacks: {', '.join(missing)}", file=sys.stderr)
            return 2
        PAGE.write_text(with_card(PAGE.read_text("utf-8"), card), "utf-8")
    return 2 if failed else int(any(row.status == tables.NOT_MET for row in tables.reach_rows(parts)))


if __name__ == "__main__":
    sys.exit(main())
