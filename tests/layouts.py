"""The same program with its lines broken elsewhere."""

import ast
import io
import itertools
import tokenize


def _is_simple(node):
    return not hasattr(node, "body") and not isinstance(node, ast.Match)


def packed(text, apart=0):
    """Simple statements share a line, with their header if the block has no others. The line `apart` stays alone."""
    lines, joints = text.split("\n"), {}
    for node in ast.walk(ast.parse(text)):
        for block in (getattr(node, field, None) for field in ("body", "orelse", "finalbody")):
            if not isinstance(block, list) or not block:
                continue
            joining = [each for each in block if _is_simple(each) and each.lineno != apart]
            if joining == block and not isinstance(node, ast.Module):
                joints[block[0].lineno] = " "
            for before, after in itertools.pairwise(block):
                if before in joining and after in joining:
                    joints[after.lineno] = "; "
    return "".join(joints[at] + line.lstrip() if at in joints else "\n" + line for at, line in enumerate(lines, 1))


def spread(text):
    """A line ends after each opening bracket."""
    lines, quoted, ends = text.split("\n"), 0, []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        kind = tokenize.tok_name[token.type]
        quoted += kind.endswith("STRING_START") - kind.endswith("STRING_END")
        if kind == "OP" and token.string in "([{" and not quoted:
            ends.append(token.end)
    for line, column in reversed(ends):
        lines[line - 1] = f"{lines[line - 1][:column]}\n{lines[line - 1][column:]}"
    return "\n".join(lines)


LAYOUTS = ("packed", "spread", "both")


def _same_line(old, new, line):
    pairs = zip(ast.walk(ast.parse(old)), ast.walk(ast.parse(new)), strict=True)
    covering = [
        pair for pair in pairs if isinstance(pair[0], ast.stmt) and pair[0].lineno <= line <= pair[0].end_lineno
    ]
    return next((each for each in covering if each[0].lineno == line), covering[-1])[1].lineno


def laid_out(text, layout, site, *, apart=False):
    """The new text, and the new line of the site. With `apart`, no other statement joins that line."""
    new = ast.unparse(ast.parse(text)) + "\n"
    if layout != "spread":
        new = packed(new, _same_line(text, new, site) * apart)
    if layout != "packed":
        new = spread(new)
    return new, _same_line(text, new, site)
