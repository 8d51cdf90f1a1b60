"""From what an agent sent to the statements that are judged, or to the reason why there are none."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ._verdict import HEAL, Finding, Step
from .sinks import text as encodings
from .taint.quiet import quietly
from .taint.source.files import depth

MAX_CHARACTERS = 16_384
#: UTF-32 takes four bytes for a character.
MAX_BYTES = 4 * MAX_CHARACTERS
#: Of a diff in a file, this counts bytes.
MAX_DIFF_CHARACTERS = 1 << 20
MAX_DEPTH = 50
#: Python does not print a number with more than 4,300 digits.
_MAX_BITS = 14_000
# An open fence matches to the end of the text, so that the search does not start again at each line.
_FENCE = re.compile(r"^[ \t]*(`{3,}+|~{3,}+)[^\n`]*+\n(.*?)(?:(^[ \t]*\1[`~]*+[ \t]*+$)|\Z)", re.MULTILINE | re.DOTALL)
_INLINE_CODE = re.compile(r"(`+)(?:python |py )?([^`\n]+)\1")
_MARGIN = re.compile(r"^[ \t\u00a0]+", re.MULTILINE)
_DIFF = re.compile(r"^[ \t]*(--- .*\n\s*\+\+\+ |diff --git |Binary files .* differ$)", re.MULTILINE)


class BadHeal(Exception):
    def __init__(self, rule: str, message: str, text: str = "", line: int = 0) -> None:
        path = (Step(HEAL, line, message),) if line else ()
        self.finding, self.text = Finding(rule, "input", message, path), text


def clean(patch: object) -> str:
    """The heal's statements, which compile. Raises `BadHeal`."""
    if not isinstance(patch, str | bytes):
        raise BadHeal("empty-heal" if patch is None else "syntax", f"the heal is not text but {type(patch).__name__}")
    if len(patch) > (MAX_BYTES if isinstance(patch, bytes) else MAX_CHARACTERS):
        raise _too_long()
    try:
        text = encodings.decode(patch) if isinstance(patch, bytes) else encodings.normalise(patch)
        text.encode()
    except UnicodeError as error:
        raise BadHeal("syntax", f"the heal is not valid Unicode text: {error}") from None
    if len(text) > MAX_CHARACTERS:
        raise _too_long()
    faults = []
    for candidate in _readings(text):
        try:
            _compile(candidate)
        except BadHeal as fault:
            faults.append(fault)
            if fault.finding.rule != "syntax":
                break
        else:
            return candidate
    if _DIFF.search(text):
        raise BadHeal("syntax", "a diff cannot run in a frame; send the statements that are to run at the site", text)
    fenced = next((fault for fault in faults if "```" not in fault.text and "~~~" not in fault.text), faults[0])
    raise faults[-1] if faults[-1].finding.rule != "syntax" else fenced


def as_diff(patch: object) -> str | None:
    """The text, if it is a diff and not statements that have one in a string."""
    if not isinstance(patch, str | bytes):
        return None
    head = patch[: MAX_DIFF_CHARACTERS + 1]
    try:
        text = (encodings.as_written(head, "surrogateescape") if isinstance(head, bytes) else head).lstrip("\ufeff")
    except UnicodeError:
        return None
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")
    if not _DIFF.search(text):
        return None
    try:
        clean(patch)
    except BadHeal:
        # A diff that was cut at the limit has to stay too long, however its characters and line ends were written.
        return text if len(patch) <= MAX_DIFF_CHARACTERS else text.ljust(MAX_DIFF_CHARACTERS + 1)
    return None


def returning(text: str) -> str:
    """Clean statements, made to return the value of the last."""
    tree = ast.parse(text)
    last = tree.body[-1]
    if isinstance(last, ast.Expr):
        tree.body[-1] = ast.Return(last.value)
        return ast.unparse(tree)
    return text if isinstance(last, ast.Return) else f"{text}return\n"


def _too_long() -> BadHeal:
    return BadHeal("too-large", f"the heal has more than {MAX_CHARACTERS:,} characters")


def _readings(text: str) -> Iterator[str]:
    """The text as it stands comes first, so that a fence inside a string is left alone."""
    blocks = [match[2] for match in _FENCE.finditer(text) if match[3]]
    inline = _INLINE_CODE.fullmatch(text.strip())
    for body in (text, *(blocks if len(blocks) == 1 else ()), *([inline[2]] if inline else ())):
        yield _dedented(body)
        spaced = _MARGIN.sub(lambda margin: margin[0].replace("\u00a0", " ").expandtabs(4), body)
        yield _dedented(spaced)
        first, _, rest = spaced.strip().partition("\n")  # `strip()` took the margin off the first line alone
        if not first.rstrip().endswith(":"):
            yield _dedented(f"{first}\n{_dedented(rest)}")


def _dedented(text: str) -> str:
    lines = text.strip("\n").split("\n")
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    margin = first[: len(first) - len(first.lstrip(" \t"))]
    return "\n".join(line.removeprefix(margin) for line in lines).rstrip() + "\n"


def _compile(text: str) -> None:
    from .taint.ir.parsing import has_too_many_strings  # it loads libcst, which a remembered verdict does without

    # A heal past a limit is not handed on: whatever walks its tree for a report would fail too.
    too_deep = BadHeal("too-large", f"the heal is nested more than {MAX_DEPTH} deep")
    try:
        with quietly():
            tree = ast.parse(text, HEAL)
            if not tree.body:
                raise BadHeal("empty-heal", "the heal has no statement", text)
            if depth(tree) > MAX_DEPTH or has_too_many_strings(text):
                raise too_deep
            numbers = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
            if any(type(each) is int and each.bit_length() > _MAX_BITS for each in numbers):
                raise BadHeal("too-large", f"the heal has a number of more than {_MAX_BITS:,} bits")
            # Inside a loop in a coroutine every jump is legal; the subset says which are allowed.
            frame = ast.parse("async def frame():\n while frame: pass")
            skipped = ast.Global | ast.Nonlocal | ast.ImportFrom
            body = [node for node in tree.body if not isinstance(node, skipped)]
            frame.body[0].body[0].body = body or [ast.Pass(lineno=1, col_offset=0)]  # type: ignore[attr-defined]
            if not any(
                isinstance(node, skipped | ast.Yield | ast.YieldFrom) for each in body for node in ast.walk(each)
            ):
                compile(frame, HEAL, "exec", dont_inherit=True)
    except SyntaxError as error:
        if "too many" in error.msg:
            raise too_deep from None
        raise BadHeal("syntax", f"the heal does not parse: {error.msg}", text, error.lineno or 1) from None
    except ValueError as error:
        raise BadHeal("syntax", f"the heal does not parse: {error}", text, 1) from None
    except (RecursionError, MemoryError):
        raise too_deep from None
