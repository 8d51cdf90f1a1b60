"""Each idiom cut in two. Its first half runs, so the guard meets a real partial, generator or future half-way.

Healed state then decides whether the second half runs, which of two first halves it goes on from, or which arguments
are spread into a call.
"""

import ast
import copy
import itertools
import textwrap
import tomllib
from pathlib import Path

from . import chains, idioms

_CLEAN, _DECIDED = chains.TABLES["clean"]["one"][0], chains.TABLES["decided"]
_WRAPPERS = (_DECIDED["branch"][0], _DECIDED["surveyed"][0])
_CUT, _HALF = "TMP_cut", "TMP_half"
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef, ast.Import, ast.ImportFrom)
_OWN_SCOPE = (ast.Lambda, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp, ast.stmt, ast.pattern)
_OBJECTS = (ast.Call, ast.Attribute, ast.Subscript, ast.List, ast.Tuple, ast.Dict, ast.Lambda, ast.GeneratorExp)


def _names(nodes):
    """The idiom's own variables among them."""
    found = (getattr(each, "id", None) or getattr(each, "name", None) for node in nodes for each in ast.walk(node))
    return {each for each in found if isinstance(each, str) and each.startswith(("IN", "TMP", "OUT"))}


def _operands(node):
    """The parts of a statement that give an object, and could be worked out before it."""
    for child in ast.iter_child_nodes(node):
        is_read = not isinstance(getattr(child, "ctx", None), ast.Store | ast.Del)
        is_whole = isinstance(node, ast.Expr | ast.Assign) or any(type(each) is ast.Slice for each in ast.walk(child))
        if isinstance(child, _OBJECTS) and is_read and _names([child]) and not is_whole:
            yield child
        if not isinstance(child, _OWN_SCOPE):
            yield from _operands(child)


def _taken_out(statement, index):
    statement = copy.deepcopy(statement)
    operand = [*_operands(statement)][index]
    before = ast.parse(f"{_CUT} = ({ast.unparse(operand)})").body[0]
    operand.__class__, operand.id, operand.ctx = ast.Name, _CUT, ast.Load()
    return before, statement


def cuts(text):
    """Pairs of lists of statements."""
    body = ast.parse(text).body
    for at, statement in enumerate(body):
        if at and not isinstance(body[at - 1], _DEFINITIONS):
            yield body[:at], body[at:]
        is_closed = isinstance(statement, (*_DEFINITIONS, ast.While))  # a loop would test the same for ever
        for index, _ in enumerate(() if is_closed else _operands(statement)):
            before, rest = _taken_out(statement, index)
            yield [*body[:at], before], [rest, *body[at + 1 :]]


def _texts(text):
    for halves in (each for each in cuts(text) if _names(each[1]) != {"OUT"}):
        first, second = ("\n".join(map(ast.unparse, each)) for each in halves)
        yield from (f"{first}\n{chains.filled(each, 'BODY', second)}" for each in _WRAPPERS)
        if handed := ", ".join(sorted(_names(halves[0]) & _names([ast.parse(second)]))):
            half = f"def {_HALF}(IN):\n{textwrap.indent(first, '    ')}\n    return {handed}"
            yield f"{half}\n{handed} = ({_HALF}(rest), {_HALF}(own))[h]\n{second}"


def _both_ways(text):
    """The first half ends in a branch whose ways do the same with different objects."""
    for (*before, last), after in cuts(text):
        if "IN" in _names([last]):
            ways = (textwrap.indent(f"IN = {each}\n{ast.unparse(last)}", "    ") for each in ("own", "rest"))
            yield "\n".join([*map(ast.unparse, before), "if h:", "\nelse:\n".join(ways), *map(ast.unparse, after)])


def _spread(text):
    """A call gets its arguments from one of two tuples, or its keywords from one of two dictionaries."""
    for index, field in itertools.product(range(len(_calls(ast.parse(text)))), ("args", "keywords")):
        call = _calls(tree := ast.parse(text))[index]
        if "IN" in _names(getattr(call, field)):
            given = ", ".join(map(ast.unparse, getattr(call, field)))
            packed = f"*[({given},)" if field == "args" else f"**[dict({given})"
            ways = f"{packed.replace('IN', 'rest')}, {packed.lstrip('*')[1:].replace('IN', 'own')}][h]"
            setattr(call, field, getattr(ast.parse(f"f({ways})").body[0].value, field))
            yield ast.unparse(tree)


def _calls(tree):
    return [each for each in ast.walk(tree) if isinstance(each, ast.Call)]


def _changes():
    for form in (_texts, _both_ways, _spread):
        for idiom in idioms.of("passing"):
            yield from (("", "Box(1)", text, "own.x") for text in form(f"{idiom}\nOUT.x = 7"))
        for definitions, new, change, read in idioms.of("changing"):
            yield from ((definitions, new, text, read) for text in form(change))


def each_half():
    return (idioms.program(each, [_CLEAN]) for each in _changes())


def each_tested():
    tested = tomllib.loads(Path(__file__).with_name("halves.toml").read_text("utf-8"))["tested"]
    return (idioms.program(each, [_CLEAN]) for each in tested)
