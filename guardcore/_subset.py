"""The subset of Python that a heal is held to: an allow-list over its concrete syntax tree.

What depends on the value behind a name is checked again during the analysis, in `taint/static/limits.py`.
"""

from __future__ import annotations

import functools
import itertools
import re

import attrs
import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from ._rules import HINTS
from ._verdict import HEAL, Finding, Step
from .taint.library import catalog
from .taint.quiet import quietly

_OPERATORS = """
    Add Subtract Multiply Divide FloorDivide Modulo Power MatrixMultiply LeftShift RightShift BitAnd BitOr BitXor
"""
ALLOWED = frozenset(
    f"""
    Module SimpleStatementLine SimpleStatementSuite IndentedBlock Expr Pass Assign AssignTarget AnnAssign Annotation
    AugAssign Del If Else For While Break Continue Return Raise From Assert Try TryStar ExceptHandler ExceptStarHandler
    Finally With WithItem AsName Import ImportFrom ImportAlias
    Match MatchCase MatchValue MatchSingleton MatchList MatchTuple MatchSequenceElement MatchStar MatchMapping
    MatchMappingElement MatchClass MatchKeywordElement MatchAs MatchOr MatchOrElement
    Name Attribute Subscript SubscriptElement Index Slice Call Arg Lambda Parameters Param ParamStar ParamSlash
    IfExp NamedExpr BinaryOperation BooleanOperation UnaryOperation Comparison ComparisonTarget
    Tuple List Set Dict Element StarredElement DictElement StarredDictElement
    ListComp SetComp DictComp GeneratorExp CompFor CompIf
    Integer Float Imaginary Ellipsis SimpleString ConcatenatedString FormattedString FormattedStringText
    FormattedStringExpression
    {_OPERATORS} {" ".join(f"{name}Assign" for name in _OPERATORS.split())} Plus Minus BitInvert Not And Or
    Equal NotEqual LessThan LessThanEqual GreaterThan GreaterThanEqual In NotIn Is IsNot
    AssignEqual Colon Comma Dot Semicolon LeftParen RightParen LeftSquareBracket RightSquareBracket LeftCurlyBrace
    RightCurlyBrace Comment EmptyLine Newline SimpleWhitespace ParenthesizedWhitespace TrailingWhitespace
    """.split()
)
REFUSED = {
    "FunctionDef": ("definition", "a heal may not define a function"),
    "ClassDef": ("definition", "a heal may not define a class"),
    "TypeAlias": ("definition", "a heal may not define a type alias"),
    "Global": ("scope-declaration", "a heal may not use `global`"),
    "Nonlocal": ("scope-declaration", "a heal may not use `nonlocal`"),
    "Yield": ("suspension", "a heal may not use `yield`"),
    "Await": ("suspension", "a heal may not use `await`"),
    "Asynchronous": ("suspension", "a heal may not use `async`"),
    "ImportStar": ("import", "a heal may not import `*`"),
}
#: They come only inside refused statements, which are reported already.
_INSIDE_REFUSED = {"Decorator", "NameItem", "TypeParameters", "TypeParam", "TypeVar", "TypeVarTuple", "ParamSpec"}
_BY_LITERAL_NAME = ("getattr", "setattr", "hasattr", "delattr")
_READABLE_DUNDERS = {
    "__name__",
    "__qualname__",
    "__doc__",
    "__module__",
    "__class__",
    "__cause__",
    "__context__",
    "__file__",
    "__version__",
    "__members__",
}
_FRAME_PARTS = re.compile(
    r"f_(back|builtins|code|globals|locals|lineno|lasti|trace\w*)|tb_(frame|next)|(gi|cr|ag)_(frame|code|yieldfrom|await)|co_(code|consts)"
)
_REWRITES = {
    "builtins.eval": "Write the expression out, or parse a literal with `ast.literal_eval(...)` or `json.loads(...)`.",
    "builtins.vars": "Name the attributes that you need, as in `obj.name`.",
    "builtins.locals": "Use the variables by name.",
    "builtins.globals": "Use the variables by name.",
    "builtins.dir": 'Ask for one attribute with `hasattr(obj, "name")`.',
    "builtins.__import__": "Write an `import` statement.",
    "operator.attrgetter": "Write a lambda, as in `key=lambda item: item.name`.",
    "operator.methodcaller": "Write a lambda, as in `key=lambda item: item.method()`.",
    "sys.exit": "Use `raise` to give up: the original error then goes on.",
    "builtins.exit": "Use `raise` to give up: the original error then goes on.",
}


@attrs.frozen
class Surroundings:
    """What the validator needs to know about the site. The defaults are for a heal that has none."""

    in_function: bool = True
    in_loop: bool = True
    #: Names that the program binds, which therefore are not the builtins of the same name.
    bound: frozenset[str] = frozenset()
    #: Names that the program binds by importing, each with the dotted name that it stands for.
    imported: tuple[tuple[str, str], ...] = ()


@functools.lru_cache(maxsize=256)
def faults(text: str, around: Surroundings) -> tuple[Finding, ...]:
    """All that takes the heal outside the subset. The text has passed the limits on size and depth."""
    try:
        module = cst.parse_module(text)
    except (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError, SyntaxError):
        return (Finding("unknown-syntax", "subset", "the heal uses syntax that the validator does not read"),)
    validator = _Validator(around)
    module.visit(validator)
    if not validator.faults:
        return ()
    positions = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    found = (
        Finding(rule, "subset", message, (Step(HEAL, positions[node].start.line, message),), hint=hint or HINTS[rule])
        for node, rule, message, hint in validator.faults
    )
    return tuple(dict.fromkeys(found))


class _Validator(cst.CSTVisitor):
    def __init__(self, around: Surroundings) -> None:
        super().__init__()
        self.around = around
        self.faults: list[tuple[cst.CSTNode, str, str, str]] = []
        self.bound = set(around.bound)
        self.imported = dict(around.imported)
        self.parents: list[cst.CSTNode] = []

    def refuse(self, node: cst.CSTNode, rule: str, message: str, hint: str = "") -> None:
        self.faults.append((node, rule, message, hint))

    def on_visit(self, node: cst.CSTNode) -> bool:
        kind = type(node).__name__
        if kind in REFUSED:
            self.refuse(node, *REFUSED[kind])
        elif kind not in ALLOWED and kind not in _INSIDE_REFUSED:
            self.refuse(node, "unknown-syntax", f"`{kind}` is syntax that a heal may not use")
        elif isinstance(node, cst.Name):
            self._name(node)
        elif isinstance(node, cst.Attribute) and not self._inside(cst.Import, cst.ImportFrom):
            self._attribute_name(node, node.attr.value)
            self._dotted(node)
        elif isinstance(node, cst.Call):
            self._call(node)
        elif isinstance(node, cst.Import | cst.ImportFrom):
            self._import(node)
        elif isinstance(node, cst.Return | cst.Break | cst.Continue):
            self._jump(node)
        elif isinstance(node, cst.MatchKeywordElement):
            self._attribute_name(node, node.key.value)
        self.parents.append(node)
        return True

    def on_leave(self, original_node: cst.CSTNode) -> None:
        self.parents.pop()

    def on_visit_attribute(self, node: cst.CSTNode, attribute: str) -> None:
        pass

    def on_leave_attribute(self, original_node: cst.CSTNode, attribute: str) -> None:
        pass

    def _inside(self, *kinds: type) -> bool:
        return any(isinstance(parent, kinds) for parent in self.parents)

    def _is_target(self, node: cst.CSTNode) -> bool:
        for parent in reversed(self.parents):
            if not isinstance(parent, cst.Tuple | cst.List | cst.Element | cst.StarredElement):
                binds = isinstance(parent, cst.AsName | cst.Param | cst.MatchAs | cst.MatchStar)
                return getattr(parent, "name" if binds else "target", None) is node
            node = parent
        return False

    def _name(self, node: cst.Name) -> None:
        name, parent = node.value, self.parents[-1]
        if not name.isascii():  # Python would normalise it to a name that the checks here do not see
            self.refuse(node, "non-ascii-name", f"the name `{name}` is not ASCII")
        is_label = node in (getattr(parent, "attr", None), getattr(parent, "keyword", None))
        if is_label or isinstance(parent, cst.MatchKeywordElement) or self._inside(cst.Import, cst.ImportFrom):
            return
        if _is_dunder(name) and (self._is_target(node) or name not in ("__name__", "__file__", "__doc__")):
            self.refuse(
                node,
                catalog.forbidden(f"builtins.{name}") or "reflection",
                f"a heal may not use `{name}`",
                _REWRITES.get(f"builtins.{name}", ""),
            )
        elif self._is_target(node):
            self.bound.add(name)
            self.imported.pop(name, None)
        elif name in _BY_LITERAL_NAME and name not in self.bound and getattr(parent, "func", None) is not node:
            self.refuse(node, "reflection", f"`{name}` may only be called directly, with a literal name")
        else:
            self._dotted(node)

    def _resolved(self, node: cst.BaseExpression) -> str:
        if isinstance(node, cst.Attribute):
            owner = self._resolved(node.value)
            return owner and f"{owner}.{node.attr.value}"
        if not isinstance(node, cst.Name):
            return ""
        return self.imported.get(node.value, "" if node.value in self.bound else f"builtins.{node.value}")

    def _dotted(self, node: cst.Name | cst.Attribute) -> None:
        """Check the whole of a dotted name, at its end."""
        if not isinstance(self.parents[-1], cst.Attribute):
            self._reach(node, self._resolved(node))

    def _reach(self, node: cst.CSTNode, name: str) -> None:
        if rule := catalog.forbidden(catalog.canonical(name)):
            self.refuse(node, rule, f"a heal may not use `{name.removeprefix('builtins.')}`", _REWRITES.get(name, ""))

    def _attribute_name(self, node: cst.CSTNode, name: str) -> None:
        if _FRAME_PARTS.fullmatch(name) or name == "__traceback__":
            self.refuse(node, "interpreter-access", f"a heal may not reach frames through `.{name}`")
        elif _is_dunder(name) and (name not in _READABLE_DUNDERS or self._is_target(node)):
            hint = "Use the operator or builtin that it stands for, or name the attribute that you need."
            self.refuse(node, "reflection", f"a heal may not use `.{name}`", hint)

    def _call(self, node: cst.Call) -> None:
        callee = self._resolved(node.func).removeprefix("builtins.")
        if callee == "type" and (len(node.args) != 1 or node.args[0].star):
            self.refuse(node, "definition", "a heal may not make a class with `type`")
        if callee in _BY_LITERAL_NAME:
            given = node.args[1].value if len(node.args) > 1 and not (node.args[0].star or node.args[1].star) else None
            with quietly():
                name = given.evaluated_value if isinstance(given, cst.SimpleString) else None
            if not isinstance(name, str):
                self.refuse(node, "reflection", f"`{callee}` needs a literal name")
            elif _is_dunder(name) and callee in ("setattr", "delattr"):
                self.refuse(node, "reflection", f"a heal may not write `.{name}`")
            elif callee != "hasattr":
                self._attribute_name(node, name)

    def _import(self, node: cst.Import | cst.ImportFrom) -> None:
        if isinstance(node.names, cst.ImportStar):
            return
        package = ""
        if isinstance(node, cst.ImportFrom):
            package = (
                "." * len(node.relative) + (cst.Module([]).code_for_node(node.module) if node.module else "") + "."
            )
            if package == "__future__.":
                self.refuse(node, "import", "a heal may not import from `__future__`", "Leave the import out.")
        for alias in node.names:
            name = package + alias.evaluated_name
            bound = alias.evaluated_alias or alias.evaluated_name.partition(".")[0]
            self.imported[bound] = name if package or alias.asname else bound
            self.bound.add(bound)
            if package and (_is_dunder(alias.evaluated_name) or name.removeprefix("builtins.") in _BY_LITERAL_NAME):
                self.refuse(alias, "reflection", f"a heal may not import `{alias.evaluated_name}`")
            elif not catalog.is_partly_allowed(name):
                self._reach(alias, name)

    def _jump(self, node: cst.Return | cst.Break | cst.Continue) -> None:
        if isinstance(node, cst.Return):
            if not self.around.in_function:
                self.refuse(node, "misplaced-jump", "the site is not in a function, so the heal cannot `return`")
            return
        chain = [*self.parents, node]
        own_loop = any(
            isinstance(outer, cst.For | cst.While) and outer.body is inner for outer, inner in itertools.pairwise(chain)
        )
        if not own_loop and not self.around.in_loop:
            word = type(node).__name__.lower()
            hint = "Use `return`, or assign a value and let the program go on." if self.around.in_function else ""
            self.refuse(node, "misplaced-jump", f"the site is not in a loop, so the heal cannot `{word}`", hint)


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")
