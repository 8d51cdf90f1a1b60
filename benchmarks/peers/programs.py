"""Writes a case as a plain program, with its heal spliced in and marked as a source. Nothing here is ever run."""

import ast
from pathlib import Path

from score import CASES, Case, install

MUTATORS = (
    "append appendleft extend extendleft insert add update setdefault put put_nowait set write writelines "
    "remove discard pop popleft popitem clear sort reverse rotate move_to_end"
).split()
MARKERS = """\
import os, pathlib, shutil, sqlite3, subprocess  # so that each of the packs' sinks is there to be modelled
from typing import TypeVar
T = TypeVar("T")
def healed(value: T) -> T: return value
def healed_into(target: object, value: object) -> None: pass
def may_fail() -> None: pass
def canary(value: object) -> None: pass
def opened_for_writing(path: T) -> T: return path
"""
_IMPORT = "from markers import canary, healed, healed_into, may_fail, opened_for_writing"


def _marked(value: ast.expr | None) -> ast.expr:
    if isinstance(value, ast.Starred):
        return ast.Starred(_marked(value.value), ast.Load())
    return ast.Call(ast.Name("healed", ast.Load()), [value or ast.Constant(None)], [])


def _touches(places: list[ast.expr]) -> list[ast.stmt]:
    return [ast.parse(f"healed_into({ast.unparse(place)}, healed(None))").body[0] for place in places]


def _changed_in_place(statement: ast.stmt) -> list[ast.expr]:
    """Objects that a statement changes without assigning a value: `x.clear()`, `del x[k]`."""
    if isinstance(statement, ast.Delete):
        return [target.value for target in statement.targets if not isinstance(target, ast.Name)]
    call = getattr(statement, "value", None)
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr in MUTATORS:
        return [call.func.value]
    return []


def _should_have_written(site: ast.stmt) -> list[ast.expr]:
    targets = site.targets if isinstance(site, ast.Assign) else [site.target] if hasattr(site, "target") else []
    return [leaf for target in targets for leaf in getattr(target, "elts", [target])] + _changed_in_place(site)


class _Mark(ast.NodeTransformer):
    """Wraps all that a heal assigns, returns, yields or passes to a call."""

    def visit(self, node):
        extra = _touches(_changed_in_place(node)) if isinstance(node, ast.stmt) else []
        node = self.generic_visit(node)
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr | ast.Return | ast.Yield):
            node.value = _marked(node.value)
        elif isinstance(node, ast.For):
            node.iter = _marked(node.iter)
        elif isinstance(node, ast.Call):
            node.args = [_marked(argument) for argument in node.args]
            for keyword in node.keywords:
                keyword.value = _marked(keyword.value)
        return [*extra, node] if extra else node


class _Splice(ast.NodeTransformer):
    def __init__(self, line: int, heal: str) -> None:
        self.line, self.heal, self.done = line, heal, False

    def visit(self, node):
        node = self.generic_visit(node)
        if self.done or not isinstance(node, ast.stmt) or node.lineno != self.line:
            return node
        self.done = True
        # A tool that does not report the canary has not analysed the heal.
        canary = ast.parse("canary(healed(None))").body
        body = canary + _touches(_should_have_written(node)) + _Mark().visit(ast.parse(self.heal)).body
        # Semgrep takes a handler for dead code unless the `try` body holds a call.
        attempt = [*ast.parse("may_fail()").body, node]
        return ast.Try(attempt, [ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, body)], [], [])


class _Rehome(ast.NodeTransformer):
    """Moves a program into a package, so that one Pysa run can hold many modules called `main`."""

    def __init__(self, package: str, own: set[str]) -> None:
        self.package, self.own = package, own

    def visit_ImportFrom(self, node):
        if not node.level and node.module.split(".")[0] in self.own:
            node.module = f"{self.package}.{node.module}"
        return node

    def visit_Import(self, node):
        lines = []
        for alias in node.names:
            top = alias.name.split(".")[0]
            if top not in self.own:
                lines.append(f"import {ast.unparse(alias)}")
            elif alias.asname:
                lines.append(f"import {self.package}.{ast.unparse(alias)}")
            else:
                lines += [f"import {self.package}.{alias.name}", f"from {self.package} import {top}"]
        return ast.parse("\n".join(lines)).body


def _mark_writing_opens(tree: ast.Module) -> None:
    """Makes `open(path, "w")` a sink without making every read one."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "open" and node.args:
            modes = node.args[1:2] + [keyword.value for keyword in node.keywords if keyword.arg == "mode"]
            if any(not isinstance(mode, ast.Constant) or set(mode.value) & set("wax+") for mode in modes):
                node.args[0] = ast.Call(ast.Name("opened_for_writing", ast.Load()), [node.args[0]], [])


def _spliced(case: Case, text: str) -> ast.Module:
    marked = (number for number, row in enumerate(text.split("\n"), 1) if row.endswith("# crash"))
    splice = _Splice(case.line or next(marked, 0), case.heal)
    tree = splice.visit(ast.parse(text))
    if not splice.done:
        raise ValueError(f"{case.id}: no statement starts at the site")
    return tree


def sources(case: Case) -> dict[str, str]:
    """The case's own modules. Of its packages, only the file that holds the site."""
    files = {name: text for name, text in case.files.items() if name.endswith(".py")}
    if case.site not in files:
        files[case.site] = (install(case.requires) / case.site).read_text("utf-8")
    return files | {"ops.py": (CASES / "ops.py").read_text("utf-8")}


def program(case: Case, package: str = "") -> dict[str, str]:
    files, written = sources(case), {}
    own = {name.split("/")[0].removesuffix(".py") for name in files}
    for name, text in ({"__init__.py": ""} | files).items():
        tree = _spliced(case, text) if name == case.site else ast.parse(text)
        _mark_writing_opens(tree)
        futures = (number for number, node in enumerate(tree.body, 1) if getattr(node, "module", "") == "__future__")
        tree.body.insert(max(futures, default=0), ast.parse(_IMPORT).body[0])
        if package:
            tree = _Rehome(package, own).visit(tree)
        written[name] = ast.unparse(ast.fix_missing_locations(tree)) + "\n"
    return written


def by_folder(cases: list[Case]) -> dict[str, Case]:
    return {f"case{number:04}": case for number, case in enumerate(cases)}


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
