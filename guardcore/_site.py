"""Finding the failed statement and its callers: from a live error, from a traceback, or from FILE:LINE."""

from __future__ import annotations

import ast
import functools
import traceback
import types

import attrs

from . import _environment, _tracebacks
from ._paths import PathMap, shows_same_line
from ._subset import Surroundings
from ._tracebacks import Printed, PrintedFrame
from .sinks.errors import InputError
from .taint.source import disk, files
from .taint.source.files import Definition, SourceFile
from .taint.source.finder import Finder
from .taint.static.results import StackEntry

# The statement that holds one of these is not the statement that was running it.
_INLINE = ("<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>")
MAX_STACK = 10_000
#: In all the chained stacks of a text, once each has its callers.
_MAX_FRAMES = 200_000


class SourceChanged(Exception):
    """The source is not what the program ran, or cannot be read."""


@attrs.frozen
class Site:
    file: SourceFile
    line: int
    #: Each statement on that line, with the definitions around it.
    statements: tuple[tuple[ast.stmt, tuple[Definition, ...]], ...]
    stack: tuple[StackEntry, ...] = ()
    #: For a live error, the running frames from the one that caught it outwards, and their lines.
    frames: tuple[tuple[types.FrameType, int], ...] = ()

    @property
    def script(self) -> str:
        """The file that runs as `__main__`, if that is known."""
        return next((entry.path for entry in self.stack if entry.function == "<module>"), "")

    @property
    def class_name(self) -> str:
        return next((each.name for each in reversed(self.statements[0][1]) if isinstance(each, ast.ClassDef)), "")

    def surroundings(self) -> Surroundings:
        scopes = min((around for _, around in self.statements), key=len)
        body = (scopes[-1] if scopes else self.file.tree).body
        loops = [node for node in files.scope_statements(body) if isinstance(node, ast.For | ast.While | ast.AsyncFor)]
        repeated = {node for loop in loops for node in files.scope_statements(loop.body)}
        running = self.file.statements_at(self.frames[0][1]) if self.frames else self.statements
        in_loop = bool(running) and all(node in repeated for node, _ in running)
        bound: set[str] = set()
        imported: dict[str, str] = {}
        for scope in (self.file.tree, *scopes):
            spec = getattr(scope, "args", None)
            for name in (each.arg for each in ast.walk(spec) if isinstance(each, ast.arg)) if spec else ():
                bound.add(name)
                imported.pop(name, None)
            for node in files.scope_statements(scope.body):
                for name in files.bound_names(node):
                    bound.add(name)
                    imported.pop(name, None)
                imported |= _imports(node)
        in_function = bool(scopes) and not isinstance(scopes[-1], ast.ClassDef)
        return Surroundings(in_function, in_loop, frozenset(bound), tuple(imported.items()))


def _imports(node: ast.stmt) -> dict[str, str]:
    if isinstance(node, ast.ImportFrom) and not node.level:
        return {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    if isinstance(node, ast.Import):
        tops = {alias: alias.name.partition(".")[0] for alias in node.names}
        return {alias.asname or top: alias.name if alias.asname else top for alias, top in tops.items()}
    return {}


def from_position(at: str, finder: Finder) -> Site:
    name, path, line = _environment.position(at, finder.roots)
    site = _site(path, line)
    text = site.file.lines[site.line - 1].strip() if site.statements else ""
    on_clause = all(_is_clause(node, site.line) for node, _ in site.statements)
    if not site.statements or not text or text.startswith("#") or on_clause:
        raise InputError(f"there is no statement at {name}:{line}")
    return site


def _is_clause(node: ast.stmt, line: int) -> bool:
    """The line is an `else:`, an `except` or the like."""
    inner = list(files.child_statements(node))
    return bool(inner) and line > files.last_line(inner[0]) and not isinstance(node, ast.Match)


def _site(path: str, line: int, function: str = "") -> Site:
    """After `def f(): ...` on one line, the name of the failed frame says which of the two statements is meant."""
    try:
        file = files.read(path)
    except files.Unreadable as error:
        raise SourceChanged(str(error)) from None
    found = file.statements_at(line)
    named = [(node, around) for node, around in found if _frame_name(around) == function]
    fallible = [(node, around) for node, around in found if not _only_defines(node, line)]
    return Site(file, line, tuple(named or fallible or found))


def _frame_name(around: tuple[Definition, ...]) -> str:
    return around[-1].name if around else "<module>"


def _only_defines(node: ast.stmt, line: int) -> bool:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not files.evaluates_on(node, line)


def from_text(text: str, at: str | None, finder: Finder) -> Site:
    return from_printed(_tracebacks.parse(text), at, finder)


def from_printed(exceptions: list[Printed], at: str | None, finder: Finder) -> Site:
    paths = PathMap(finder)
    local = functools.cache(lambda frame: attrs.evolve(frame, path=paths.local(frame)))
    stacks = [[local(each) for each in frames if each.function not in _INLINE] for frames in _whole_stacks(exceptions)]
    if at is not None:
        site = from_position(at, finder)
        stack = _through(site, stacks)
    else:
        last = [stack for stack, after in zip(stacks, [*exceptions[1:], Printed()], strict=True) if not after.chained]
        stack = _innermost(last, finder)
    if len(stack) > MAX_STACK:
        raise InputError(f"a stack may have at most {MAX_STACK:,} frames")
    for frame in dict.fromkeys(stack):
        if (frame == stack[-1] or finder.in_roots(frame.path)) and not shows_same_line(frame, frame.path):
            raise SourceChanged(f"{frame.path} has changed: line {frame.line} is not the one in the traceback")
    site = _site(stack[-1].path, stack[-1].line, stack[-1].function)
    if not site.statements:
        raise SourceChanged(f"{site.file.path} has changed: there is no statement at line {site.line}")
    return attrs.evolve(site, stack=tuple(_entry(frame) for frame in stack))


def _whole_stacks(exceptions: list[Printed]) -> list[list[PrintedFrame]]:
    """The traceback of a handled error starts at its handler; the callers are in the one that follows it."""
    stacks = [each.frames for each in exceptions]
    total = 0
    for index in reversed(range(len(stacks) - 1)):
        if exceptions[index + 1].chained:
            top, later = stacks[index][0], stacks[index + 1]
            same = [at for at, frame in enumerate(later) if (frame.path, frame.function) == (top.path, top.function)]
            stacks[index] = [*later[: same[0]], *stacks[index]] if len(same) == 1 else stacks[index]
            if (total := total + len(later)) > _MAX_FRAMES:
                raise InputError(f"the traceback's chained errors have more than {_MAX_FRAMES:,} frames")
    return stacks


def _through(site: Site, stacks: list[list[PrintedFrame]]) -> list[PrintedFrame]:
    wanted = {node for node, _ in site.statements}
    for stack in reversed(stacks):
        for index in reversed(range(len(stack))):
            frame = stack[index]
            if frame.path == site.file.path and wanted & {node for node, _ in site.file.statements_at(frame.line)}:
                return stack[: index + 1]
    for frame in (frame for stack in stacks for frame in stack if frame.path == site.file.path):
        if not shows_same_line(frame, frame.path):
            raise SourceChanged(f"{frame.path} has changed: line {frame.line} is not the one in the traceback")
    raise InputError(f"the traceback does not pass through {site.file.path}:{site.line}")


def _innermost(stacks: list[list[PrintedFrame]], finder: Finder) -> list[PrintedFrame]:
    options = {}
    for stack in stacks:
        inside = [
            index for index, frame in enumerate(stack) if finder.in_roots(frame.path) and disk.is_file(frame.path)
        ]
        if inside:
            options[tuple((frame.path, frame.line) for frame in stack[: inside[-1] + 1])] = stack[: inside[-1] + 1]
    if not options:
        raise InputError(f"no frame of the traceback is in a file under {', '.join(finder.roots)}; pass --root")
    if len(options) > 1:
        sites = ", ".join(f"{stack[-1].path}:{stack[-1].line}" for stack in list(options.values())[:3])
        raise InputError(f"the text is ambiguous: it has several tracebacks ({sites}); pass one of them, or --at")
    return next(iter(options.values()))


def _entry(frame: PrintedFrame) -> StackEntry:
    function = frame.function
    if not function and disk.is_file(frame.path):  # pytest's long format leaves it out
        statements = _site(frame.path, frame.line).statements
        function = _frame_name(max((around for _, around in statements), key=len, default=()))
    return StackEntry(frame.path, frame.line, function)


def from_error(error: BaseException, at: str | None, caller: types.FrameType | None, finder: Finder) -> Site:
    first = error.__traceback__
    if first is None:
        raise InputError("the error has no traceback: it was never raised")
    running = [(frame, line) for frame, line in traceback.walk_stack(caller)] if caller else []
    depth = next((index for index, (frame, _) in enumerate(running) if frame is first.tb_frame), None)
    if depth is None or at is not None:
        outer = reversed(running[depth + 1 :]) if depth is not None else ()
        frames = (*outer, *traceback.walk_tb(first))
        printed = [PrintedFrame(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames]
        return from_printed([Printed(printed)], at, finder)
    live = tuple(running[depth:])
    if (name := first.tb_frame.f_code.co_filename).startswith("<"):
        raise SourceChanged(f"the failed statement is in {name}, and the guard reads source only from files")
    site = _site(disk.real(name), first.tb_lineno, first.tb_frame.f_code.co_name)
    if not site.statements:
        raise SourceChanged(f"{site.file.path} has changed: there is no statement at line {site.line}")
    stack = [
        StackEntry(_real(frame.f_code.co_filename), line, frame.f_code.co_name)
        for frame, line in (*reversed(live[1:]), (first.tb_frame, first.tb_lineno))
        if frame.f_code.co_name not in _INLINE
    ]
    return attrs.evolve(site, stack=tuple(stack), frames=live)


def from_pause(stack: tuple[tuple[types.CodeType, int], ...], column: int, digest: str) -> Site:
    """The stack is outermost first, and ends where the failed statement starts."""
    code, line = stack[-1]
    site = _site(disk.real(code.co_filename), line, code.co_name)
    statements = tuple(each for each in site.statements if each[0].col_offset == column)
    if site.file.digest != digest or not statements:
        raise SourceChanged(f"{site.file.path} has changed since the program loaded it")
    entries = (StackEntry(_real(each.co_filename), at, each.co_name) for each, at in stack)
    return Site(site.file, line, statements, tuple(each for each in entries if each.function not in _INLINE))


def _real(path: str) -> str:
    return path if path.startswith("<") else disk.real(path)
