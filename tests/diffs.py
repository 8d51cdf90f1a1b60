"""Diffs for the tests: of two texts, and of a labelled case."""

import ast
import difflib
import textwrap


def between(old, new, name="main.py", context=3):
    lines = difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{name}", f"b/{name}", n=context)
    return "".join(lines)


def of_case(stage, heal):
    """The edit that puts the heal in the place of the failed statement. None if that is no Python."""
    old = stage.site.read_text("utf-8")
    covering = [
        node
        for node in ast.walk(ast.parse(old))
        if isinstance(node, ast.stmt) and node.lineno <= stage.line <= node.end_lineno
    ]
    failed = max(covering, key=lambda node: node.lineno)
    lines = old.split("\n")
    margin = lines[failed.lineno - 1][: failed.col_offset]
    lines[failed.lineno - 1 : failed.end_lineno] = [textwrap.indent(textwrap.dedent(heal).strip("\n"), margin)]
    new = "\n".join(lines)
    try:
        compile(new, "edited", "exec")
    except SyntaxError:
        return None
    root = next(each for each in stage.roots if stage.site.is_relative_to(each))
    return between(old, new, stage.site.relative_to(root).as_posix())
