#!/usr/bin/env python3
"""Lower every function of the standard library, Django and sympy to the IR, and count those that fail closed.

Installs the two packages into a temporary folder on first use. Exits with 1 if lowering crashes.
"""

import argparse
import ast
import collections
import gc
import importlib.util
import json
import re
import sys
import sysconfig
import time
import traceback
import zlib
from collections.abc import Iterator
from pathlib import Path

from score import install

from guardcore.taint.ir import nodes as ir
from guardcore.taint.ir import statements
from guardcore.taint.source import files
from guardcore.taint.static import threads

PINS = {"django": "django==5.2", "sympy": "sympy==1.14.0"}
_TESTS = {"test", "tests", "idle_test"}


def sources(tree: str, *, tests: bool) -> list[tuple[str, Path]]:
    """In a fixed order that is as good as random, so that a run which stops early has a fair sample."""
    top = Path(sysconfig.get_path("stdlib")) if tree == "stdlib" else install([PINS[tree]]) / tree
    skipped = {"site-packages", *(() if tests or tree == "django" else _TESTS)}
    found = [(str(path.relative_to(top)), path) for path in top.rglob("*.py")]
    kept = [(name, path) for name, path in found if not skipped & set(Path(name).parts)]
    return sorted(kept, key=lambda each: zlib.crc32(each[0].encode()))


def functions(node: ast.AST, around: tuple[files.Definition, ...] = ()) -> Iterator[tuple]:
    for child in files.child_statements(node):
        if isinstance(child, statements.FunctionNode):
            yield child, around
        yield from functions(child, (*around, child) if isinstance(child, files.Definition) else around)


def refusals(code: ir.Code) -> Iterator[str]:
    """With those of its classes, lambdas and generator expressions, which are lowered with it."""
    for step in ir.walk(code.body.block):
        for each in ir.expressions(step) if isinstance(step, ir.Line) else ():
            if isinstance(each, ir.Unsupported):
                yield each.reason
            elif isinstance(each, ir.MakeClass) or (isinstance(each, ir.MakeFunction) and "<" in each.code.name):
                yield from refusals(each.code)


def lowered(path: Path) -> dict:
    try:
        file = files.SourceFile(str(path), importlib.util.decode_source(path.read_bytes()))
    except (files.Unreadable, SyntaxError, UnicodeError):
        return {"functions": 0, "closed": [], "crashes": [], "invalid": True}
    codes = [statements.module_code(file), *(statements.function_code(file, *each) for each in functions(file.tree))]
    closed, crashes = [], []
    for code in codes:
        try:
            if reason := next(refusals(code), None):
                closed.append([code.kind, code.qualname, reason])
        except Exception:
            crashes.append(f"{path}:{code.line}\n{traceback.format_exc(-2)}")
    return {"functions": len(codes) - 1, "closed": closed, "crashes": crashes, "invalid": False}


def report(tree: str, results: list[dict], total: int, *, verbose: bool) -> int:
    closed = [each for result in results for each in result["closed"]]
    crashes = [each for result in results for each in result["crashes"]]
    modules = sum(kind == "module" for kind, _, _ in closed)
    print(
        f"{tree}: {len(results):,} of {total:,} files ({sum(each['invalid'] for each in results)} are not Python), "
        f"{sum(each['functions'] for each in results):,} functions; {len(closed) - modules} functions and "
        f"{modules} module bodies fail closed; {len(crashes)} crashes"
    )
    reasons = (f"{name}: {why}" if verbose else re.sub(r"^\S+:\d+ ", "", why) for _, name, why in closed)
    for reason, count in collections.Counter(reasons).most_common():
        print(f"    {count:4} {reason}")
    print(*crashes, sep="\n", end="", flush=True)
    return len(crashes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tree", action="append", choices=["stdlib", *PINS], help="default: all")
    parser.add_argument("--tests", action="store_true", help="also the trees' own tests")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="CPU time for each tree")
    parser.add_argument("--resume", type=Path, metavar="FILE", help="keep results there, and skip the files in it")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    print("Python", sys.version.split()[0])
    kept = options.resume.read_text().splitlines() if options.resume and options.resume.exists() else []
    known, crashes = dict(map(json.loads, kept)), 0
    gc.set_threshold(200_000)  # collecting syntax trees would take a third of the time
    for tree in options.tree or ["stdlib", *PINS]:
        paths = [path for _, path in sources(tree, tests=options.tests)]
        end = time.process_time() + options.seconds
        for path in (each for each in paths if str(each) not in known and time.process_time() < end):
            known[str(path)] = result = threads.on_fresh_stack(lambda path=path: lowered(path))
            if options.resume:
                with options.resume.open("a") as file:
                    print(json.dumps([str(path), result]), file=file)
        results = [known[str(path)] for path in paths if str(path) in known]
        crashes += report(tree, results, len(paths), verbose=options.verbose)
    return int(bool(crashes))


if __name__ == "__main__":
    sys.exit(main())
