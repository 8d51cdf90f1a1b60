"""The closed set of operations that Python is lowered to. Analyses see these and never syntax.

Nodes compare by identity: a node is a place in the program.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal

import attrs

from ..source.files import SourceFile


@attrs.frozen(eq=False)
class Constant:
    value: object


@attrs.frozen(eq=False)
class Name:
    id: str


@attrs.frozen(eq=False)
class Attribute:
    owner: Expr
    name: str


@attrs.frozen(eq=False)
class Item:
    owner: Expr
    key: Expr


@attrs.frozen(eq=False)
class Part:
    """An argument or an element: plain, keyed, or spread with `*` or `**`."""

    value: Expr
    key: Expr | None = None
    stars: int = 0


@attrs.frozen(eq=False)
class Call:
    callee: Expr
    parts: tuple[Part, ...]


@attrs.frozen(eq=False)
class Build:
    """A display. As the target of an assignment, a tuple unpacks."""

    kind: Literal["tuple", "list", "set", "dict"]
    parts: tuple[Part, ...]


@attrs.frozen(eq=False)
class Operation:
    """An operator, named after its special method where it has one: `add`, `iadd`, `lt`, `not`, `is`, `await`."""

    name: str
    operands: tuple[Expr, ...]


@attrs.frozen(eq=False)
class Choice:
    """`then if test else otherwise`. A missing arm stands for the test's own value, as in `and` and `or`."""

    test: Expr
    then: Expr | None
    otherwise: Expr | None


@attrs.frozen(eq=False)
class Do:
    """Statements inside an expression: a comprehension, `:=`, a pattern."""

    body: Block
    result: Expr


@attrs.frozen(eq=False)
class MakeFunction:
    code: Code
    defaults: tuple[tuple[str, Expr], ...] = ()


@attrs.frozen(eq=False)
class MakeClass:
    code: Code
    parts: tuple[Part, ...]


@attrs.frozen(eq=False)
class Import:
    """The module, or its `member`, or with `top` the package that `import a.b` binds. `*` binds all members."""

    module: str
    level: int = 0
    member: str = ""
    top: bool = False


@attrs.frozen(eq=False)
class Unsupported:
    """Code that could not be lowered. Running it fails closed."""

    reason: str
    #: It is known to import, call and store nothing beyond its frame.
    is_contained: bool = False


Expr = (
    Constant | Name | Attribute | Item | Call | Build | Operation | Choice | Do
    | MakeFunction | MakeClass | Import | Unsupported
)  # fmt: skip


@attrs.frozen(eq=False)
class Assign:
    """With no targets, evaluates the value and drops it."""

    targets: tuple[Expr, ...]
    value: Expr


@attrs.frozen(eq=False)
class Delete:
    target: Expr


@attrs.frozen(eq=False)
class If:
    test: Expr
    then: Block
    otherwise: Block = ()


@attrs.frozen(eq=False)
class Loop:
    """`for target in head`, or `while head` when there is no target."""

    target: Expr | None
    head: Expr
    body: Block
    otherwise: Block = ()
    #: The head is an iterator already, as in a generator expression.
    is_started: bool = False


@attrs.frozen(eq=False)
class Handler:
    classes: Expr | None
    name: str | None
    body: Block


@attrs.frozen(eq=False)
class Try:
    body: Block
    handlers: tuple[Handler, ...]
    otherwise: Block = ()


@attrs.frozen(eq=False)
class Finally:
    body: Block
    cleanup: Block


@attrs.frozen(eq=False)
class With:
    manager: Expr
    target: Expr | None
    body: Block
    is_async: bool = False


@attrs.frozen(eq=False)
class Jump:
    kind: Literal["return", "break", "continue"]
    value: Expr | None = None


@attrs.frozen(eq=False)
class Raise:
    error: Expr | None
    cause: Expr | None = None


@attrs.frozen(eq=False)
class Change:
    """What an edit has put in the place of what."""

    removed: Block
    added: Block
    #: The file that the added statements count as being in.
    file: SourceFile
    #: One of the two can fail.
    may_raise: bool
    #: A `raise` or an `assert` is among the removed statements.
    drops_guard: bool


@attrs.frozen(eq=False)
class Line:
    """One statement of the source, and the operations that it became."""

    first: int
    last: int
    column: int
    body: Block


Stmt = Assign | Delete | If | Loop | Try | Finally | With | Jump | Raise | Change | Line
Block = tuple[Stmt, ...]


@attrs.frozen
class Parameters:
    positional: tuple[str, ...] = ()
    positional_only: int = 0
    keyword_only: tuple[str, ...] = ()
    star: str | None = None
    double_star: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.positional, *self.keyword_only, *filter(None, (self.star, self.double_star)))


@attrs.frozen(eq=False)
class Body:
    """The operations of one scope, and where its names live."""

    block: Block
    #: Bound here and seen by no nested scope.
    locals: frozenset[str] = frozenset()
    #: Bound here and perhaps read or written by a nested scope.
    cells: frozenset[str] = frozenset()
    globals: frozenset[str] = frozenset()
    nonlocals: frozenset[str] = frozenset()
    #: Annotated names in order, each with the text of its annotation.
    annotations: tuple[tuple[str, str], ...] = ()
    yields: bool = False


@attrs.define(eq=False, repr=False)
class Code:
    """A module, class, function or heal. Its body is lowered when it is first needed."""

    kind: Literal["module", "class", "function", "heal"]
    qualname: str
    file: SourceFile
    line: int
    _lower: Callable[[], Body]
    parameters: Parameters = Parameters()
    is_async: bool = False
    #: Every variable and attribute name in its text, and those among them that it may assign from outside.
    mentions: Callable[[], tuple[frozenset[str], frozenset[str]]] = lambda: (frozenset(), frozenset())
    _body: Body | None = None

    @property
    def body(self) -> Body:
        if self._body is None:
            self._body = self._lower()
        return self._body

    @property
    def name(self) -> str:
        return self.qualname.rpartition(".")[2]


def is_temporary(name: str) -> bool:
    """Lowering names its own variables so that no identifier can collide with them."""
    return name[0] == "$"


def children(node: Stmt) -> tuple[Block, ...]:
    """The blocks directly inside a statement."""
    match node:
        case Line() | With():
            return (node.body,)
        case If():
            return (node.then, node.otherwise)
        case Change():
            return (node.removed, node.added)
        case Loop():
            return (node.body, node.otherwise)
        case Try():
            return (node.body, *(handler.body for handler in node.handlers), node.otherwise)
        case Finally():
            return (node.body, node.cleanup)
    return ()


def walk(block: Block) -> list[Stmt]:
    """Every statement in the block, at any depth."""
    found = list(block)
    for node in found:
        for inner in children(node):
            found += inner
    return found


def covers(block: Block, line: int) -> bool:
    """Whether a statement of the block is on this line."""
    return any(isinstance(step, Line) and step.first <= line <= step.last for step in walk(block))


def expressions(statement: Stmt) -> Iterator[Expr]:
    """Every expression of the statement itself, at any depth, but none of the lines nested in it."""
    pending: list[object] = [statement]
    for node in pending:
        if isinstance(node, Expr):
            yield node
        if isinstance(node, tuple):
            pending += node
        elif isinstance(node, Expr | Stmt | Part | Handler) and (node is statement or not isinstance(node, Line)):
            pending += attrs.astuple(node, recurse=False) if not isinstance(node, Constant) else ()
