"""A heal as a function that has the variables of the paused frame, with the scoping of code written there."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import inspect
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .._site import Site
from .._verdict import HEAL
from ..taint.bytecode import listing, memory, peek
from ..taint.quiet import quietly
from ..taint.source import files
from . import wrapping

_JUMP, _VALUE, _EXPIRED = "@jump", "@value", "@expired"
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class CannotRun(Exception):
    """The heal does something that cannot be done to this frame."""


class Loan(NamedTuple):
    """A variable that the heal has a copy of. It lives in a slot of the frame, or else in a class body's namespace."""

    cell: types.CellType
    slot: int | None
    scope: Any
    name: str


def _name(name: str, context: type[ast.expr_context] = ast.Load) -> ast.Name:
    return ast.Name(name, context())


class _Rewriter(ast.NodeTransformer):
    """Jumps become notes for the statement's own handler, which makes them."""

    def __init__(self, receiver: str | None, *, timed: bool) -> None:
        self.receiver, self.timed = receiver, timed
        self.loops = 0
        self.jumps: set[str] = set()

    def _jump(self, node: ast.stmt, way: str, value: ast.expr | None = None) -> list[ast.stmt]:
        self.jumps.add(way)
        noted = {_VALUE: value or ast.Constant(None), _JUMP: ast.Constant(way)}
        steps: list[ast.stmt] = [ast.Assign([_name(name, ast.Store)], each) for name, each in noted.items()]
        return [ast.copy_location(each, node) for each in (*steps, ast.Return(None))]

    def visit_Return(self, node: ast.Return) -> Any:
        return self._jump(node, "returning", node.value and self.visit(node.value))

    def visit_Break(self, node: ast.Break) -> Any:
        return node if self.loops else self._jump(node, "breaking")

    def visit_Continue(self, node: ast.Continue) -> Any:
        return node if self.loops else self._jump(node, "continuing")

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> Any:
        otherwise, node.orelse = node.orelse, []
        self.loops += 1
        self.generic_visit(node)
        self.loops -= 1
        node.orelse = self.block(otherwise)
        if self.timed:  # a heal that catches its time-out still may not go round again
            node.body.insert(0, ast.copy_location(ast.If(_name(_EXPIRED), [ast.Raise(_name(_EXPIRED))], []), node))
        return node

    visit_For = visit_AsyncFor = visit_While = _loop

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        self.generic_visit(node)
        return ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args and self.receiver:
            node.args = [_name("__class__"), _name(self.receiver)]
        return node

    def _definition(self, node: ast.stmt) -> Any:
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _definition

    def _declaration(self, node: ast.stmt) -> Any:
        return ast.copy_location(ast.Pass(), node)

    visit_Global = visit_Nonlocal = _declaration

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        body: list[ast.stmt] = self.visit(ast.Module(statements, [])).body
        return body


def _bound(node: ast.AST) -> Iterator[str]:
    """The names that it binds in the scope that it runs in."""
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.alias) and node.name != "*":
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(name := getattr(node, "rest", None) or getattr(node, "name", None), str):
        yield name
    if isinstance(node, _COMPREHENSIONS):
        yield from (each.target.id for each in wrapping.own_nodes(node) if isinstance(each, ast.NamedExpr))
    elif not isinstance(node, files.Definition | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


class HealCode:
    def __init__(self, text: str, site: Site, frame: types.FrameType, *, retry: bool) -> None:
        self.frame, self._class_name = frame, site.class_name
        statement, self._around = site.statements[0]
        running = frame.f_code
        has_super = "__class__" in running.co_freevars and running.co_argcount
        rewriter = _Rewriter(running.co_varnames[0] if has_super else None, timed=True)
        heal = ast.parse(text, HEAL).body
        deleted = [
            each.id
            for node in heal
            for each in ast.walk(node)
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Del)
        ]
        blocks = [rewriter.block(heal)]
        rewriter.timed = False
        blocks += [rewriter.block([copy.deepcopy(statement)])] if retry else []
        self.jumps = rewriter.jumps
        #: `await` or `yield`, if the retry has to suspend the frame.
        self.suspends = wrapping.suspension(statement) if retry else ""
        self.cells = {name: types.CellType(None) for name in (_JUMP, _VALUE, _EXPIRED)}
        self.loans: list[Loan] = []
        self._globals: set[str] = set()
        self._share([node for block in blocks for node in block])
        own = {loan.name for loan in self.loans} | set(running.co_cellvars) | set(running.co_freevars)
        if lost := next((name for name in deleted if self._mangled(name) in own), None):
            raise CannotRun(f"a heal may not delete the local variable `{lost}`; assign None to it")
        self.heal = self._function(blocks[0], HEAL, "")
        self.retry = self._function(blocks[1], running.co_filename, self.suspends) if retry else None

    def _mangled(self, name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__") and self._class_name.strip("_")
        return f"_{self._class_name.lstrip('_')}{name}" if is_private else name

    def _declared(self, kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
        nodes = files.scope_statements(self._around[-1].body) if self._around else ()
        return {self._mangled(name) for node in nodes if isinstance(node, kind) for name in node.names}

    def _share(self, statements: list[ast.stmt]) -> None:
        frame, variables = self.frame, listing.of(self.frame.f_code).variables
        stored = {self._mangled(name) for node in statements for name in _bound(node)}
        used = {self._mangled(each.id) for node in statements for each in ast.walk(node) if isinstance(each, ast.Name)}
        outer = {
            self._mangled(name)
            for scope in self._around[:-1]
            if not isinstance(scope, ast.ClassDef)
            for name in _locals_of(scope)
        }
        in_class = bool(self._around) and isinstance(self._around[-1], ast.ClassDef)
        namespace = memory.namespace_of(frame) if in_class else {}
        declared_global, declared_nonlocal = self._declared(ast.Global), self._declared(ast.Nonlocal)
        for name in sorted((stored | used) - set(self.cells)):
            is_free = name in frame.f_code.co_freevars
            if not self._around or name in declared_global:
                self._globals.add(name)
            elif in_class and name not in declared_nonlocal and (name in stored or name in namespace):
                self._lend(name, None, namespace)
            elif (
                name in variables
                and not (is_free and name in stored and name not in declared_nonlocal)
                and (is_free or not in_class)
            ):
                if variables.index(name) in listing.of(frame.f_code).cells:
                    self.cells[name] = memory.slot(frame, variables.index(name))
                else:
                    self._lend(name, variables.index(name), None)
            elif name in stored or name in outer:  # an outer variable that the frame did not capture is out of reach
                self.cells[name] = types.CellType()

    def _lend(self, name: str, slot: int | None, scope: Any) -> None:
        self.cells[name] = types.CellType()
        self.loans.append(Loan(self.cells[name], slot, scope, name))

    def _current(self, loan: Loan) -> Any:
        found = loan.scope.get(loan.name, memory.NULL) if loan.slot is None else memory.slot(self.frame, loan.slot)
        return peek.ABSENT if found is memory.NULL else found

    def borrow(self) -> None:
        for loan in self.loans:
            if (value := self._current(loan)) is not peek.ABSENT:
                loan.cell.cell_contents = value

    def give_back(self) -> None:
        for loan in self.loans:
            value = peek.cell_content(loan.cell)
            if value is peek.ABSENT or value is self._current(loan):
                continue
            if loan.slot is None:
                loan.scope[loan.name] = value
            else:
                memory.assign(self.frame, loan.slot, loan.name, value)

    def _function(self, body: list[ast.stmt], path: str, suspends: str) -> types.FunctionType:
        running = self.frame.f_code
        module = ast.parse(
            f"class {self._class_name or '_'}:\n def outer():\n  {'async ' * (suspends == 'await')}def heal(): pass"
        )
        outer: Any = module.body[0].body[0]  # type: ignore[attr-defined]
        ended = ast.Assign([_name(_JUMP, ast.Store)], ast.Constant(None))
        outer.body[0].body = [
            ast.Nonlocal(list(self.cells)),
            *([ast.Global(sorted(self._globals))] if self._globals else []),
            *body,
            ended,
        ]
        outer.body.insert(0, ast.Assign([_name(name, ast.Store) for name in self.cells], ast.Constant(None)))
        ast.copy_location(ended, body[-1])
        flags = running.co_flags & __future__.annotations.compiler_flag
        try:
            with quietly():
                code = compile(ast.fix_missing_locations(module), path, "exec", flags, dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise CannotRun(f"it cannot be compiled for this frame: {error}") from None
        for _ in range(3):
            code = next(each for each in code.co_consts if inspect.iscode(each))
        code = code.replace(co_name=running.co_name, co_qualname=running.co_qualname if path != HEAL else HEAL)
        # The monitor knows a running retry by its code, and several can be suspended at once.
        code = code if suspends else _first_alike(code, path, code.co_qualname)
        return types.FunctionType(
            code, self.frame.f_globals, None, None, tuple(self.cells[name] for name in code.co_freevars)
        )

    @property
    def jump(self) -> str:
        return self.cells[_JUMP].cell_contents or ""

    @property
    def result(self) -> types.CellType:
        return self.cells[_VALUE]

    def expire(self, error: BaseException) -> None:
        self.cells[_EXPIRED].cell_contents = error

    def forget(self) -> None:
        """Let go of the heal's temporaries. The frame's own cells are left as they are."""
        self.cells, self.loans, self.retry = {}, [], None
        del self.heal


@functools.lru_cache(maxsize=256)
def _first_alike(code: types.CodeType, path: str, name: str) -> types.CodeType:
    """What is worked out from a code object is kept with it. A heal that runs again should not add to that."""
    return code


def _locals_of(function: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterable[str]:
    declared = {
        name for node in files.scope_statements(function.body) if isinstance(node, ast.Global) for name in node.names
    }
    parameters = (each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg))
    return {*parameters, *(name for node in function.body for name in _bound(node))} - declared
