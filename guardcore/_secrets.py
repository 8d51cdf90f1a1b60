"""Telling credentials by their name or their shape, and taking them out of text."""

from __future__ import annotations

import bisect
import functools
import itertools
import json
import os
import re
import urllib.parse
from collections.abc import Callable, Iterator, Sequence

HIDDEN = "<redacted>"
#: A shorter value is hidden where it is named, but would match too much elsewhere.
_MIN_LENGTH = 4
_MIN_INSIDE_A_WORD = 8
_MAX_DEPTH = 6
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_SECRET_WORDS = frozenset(
    "pw pwd pass token jwt auth authorization bearer cookie cookies creds otp totp pin cvv sessionid sig".split()
)
_SECRET_PARTS = re.compile(
    r"passw(or)?d|passphrase|passcode|secret(?!ar)|credential|(access|auth|api|csrf|refresh)token(?!s|iz)|sessionid|"
    r"(api|access|account|app|auth|client|consumer|deploy|encryption|fernet|hmac|licen[cs]e|master|private|service|"
    r"session|shared|signing|ssh|subscription|webhook)key"
)
#: `token_file` says where a secret is, and `password_length` something about one.
_ABOUT_ONE = frozenset(
    """
    file path dir folder sock url uri endpoint name type kind count length size limit env error exception warning rate
    ratio ttl timeout expiry expires at method mode scheme required enabled usage index ids port
    """.split()
)
_SHAPES = re.compile(
    r"""
    (?P<key>-----BEGIN[A-Z ]{0,40}PRIVATE[ ]KEY[A-Z ]{0,10}-----(?s:.*?)(?:-----END[A-Z ]{0,60}-----|\Z))
    | (?<![A-Za-z0-9])(?P<issued>
        (?:AKIA|ASIA)[A-Z0-9]{16}
        | (?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|whsec_|xox[a-z]-|AIza|ya29\.|pypi-|SG\.)[\w.-]{16,}
        | (?:hf|npm)_[A-Za-z0-9]{30,}
        | eyJ[\w-]{8,}+(?:\.[\w-]*+){0,4}
      )
    | ://[^\s:/'"]{0,200}+:(?P<in_address>(?![{$]|%[s(])(?:[^\s/'"]{1,200}|(?!\d+/)[^\s@'"]{1,200}))@
    | ://(?P<as_user>[A-Za-z0-9]{20,200}+)@
    | (?<!mailto):(?P<before_host>(?![{$%])[^\s/@'":\]]{1,200}+)@(?!sha\d)[\w.-]{1,200}+(?::\d|[/(])
    | \w/(?P<oracle>[^\s/@'"{$%]{1,200}+)@(?://|[\w.-]{1,200}+:\d+/)
    | (?:Account|SharedAccess)Key=(?P<azure>[\w+/=]{8,})
    | \b(?:mysql\w*|mariadb[\w-]*)\b[^\n]{0,300}?(?:[ ]-p['"]?|['"]-p)(?P<mysql>[^\s'",{$][^\s'"]*)
    | (?:\b(?:sshpass|docker[ '",]+login|mongo\w*)\b[^\n]{0,200}?[ '"]-p | \bredis-cli\b[^\n]{0,200}?[ '"]-a)
      (?:[ ]['"]?|['"],[ ]?['"])(?P<option>[^\s'"{$][^\s'"]*)
    | \bcurl\b[^\n]{0,300}?[ '"](?:-u|--user)[ '",]{1,4}[^\s:'"]{0,200}:(?P<curl>[^\s'"{$][^\s'"]*)
    | (?:\.login|\.authenticate|Auth)\([^,()\n]{1,200},\s{0,40}b?['"](?P<login>[^\n'"]+)
    | \b(?i:authorization)['"]?:[ ]['"]?[A-Z][\w-]{1,20}[ ](?P<after_scheme>[^\s'"{$%][^\s'"]*)
    | \b(?:Set-)?Cookie:[ ](?P<cookies>[\w.-]+=[^\s'"{$%][^\n'"]*)
    | hooks\.slack\.com/services/(?P<webhook>[\w/]+)
    | \b(?:[Bb]earer|Basic)[ ](?P<in_header>(?![A-Za-z][a-z]*\b(?![-.=+/]\w))[\w.~+/=-]{6,})
    """,
    re.VERBOSE,
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+/_-]{32,}")
_PLAIN_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_NAME = r"(?<![\w-])(?P<name>[\w-]{2,80}+)"
_NAMES = re.compile(_NAME)
# These match right after a secret's name.
_QUOTED = re.compile(
    r"""\\?["']?\]?(?:[ ]?:[ ]?(?:str|bytes))?[ \t]{0,40}(?:[:=]=?|(?<=["']),)[ \t]{0,40}
    (?=[bru]{0,2}(?P<quote>\"{3}|'{3}|\\?["'])(?P<value>(?:(?!(?P=quote))(?:\\.|[^\\\n])){1,4096}+))""",
    re.VERBOSE,
)
_BARE = re.compile(
    r"""(?:[ ]?=[ ]?|:[ ]|(?P<spaced>[ ]))(?![bfru]{0,2}\\?["']|=)(?P<value>[^\s"'&;,<(){}\[\]]{1,4096}+)(?![(\[])"""
)
_ASSIGNED = re.compile(r"""["']?\]?(?::[ ]?[\w.\[\] |]{1,80}?)?[ ]{0,40}=(?!=)|["']:\s{0,200}""")
_IN_ANY_TEXT = re.compile(
    r"""
    >\s{0,200}(?P<element>[^<>\s][^<>]{0,4096})</
    | ["']?,?\s{1,200}["']?[Vv]alue["']?[ ]?[:=][ ]?(?:["'](?P<paired>[^\n"']+)|(?P<paired_bare>(?<=:[ ])[^\s"']+$))
    | ["'],[^\n()]{0,200}\bdefault=["'](?P<default>[^\n"']+)
    """,
    re.VERBOSE | re.MULTILINE,
)
_IN_DATA = re.compile(r"""=\$?\{(?P<braced>[^\n}'"]{1,4096})\}|["']:[ ]?(?P<number>\d{3,})""")
_END_OF_A_STRING = re.compile(r"""[ ]?[=:][ ]?["'][ ]?[+,)]""")
_QUOTED_OPTION = re.compile(r"""(?:["'],)?[ ](["'])(?!-)(?P<value>[^\n]{1,4096}?)\1""")
_SETTING = re.compile(r"[ \t]*[:=][ \t]*(?P<value>[^\n]*)")
_BEFORE_A_SETTING = re.compile(r"(?P<indent>[ \t]*)(?:-[ ]|export[ ])?(?:[\w-]+\.)*")
_LINE = re.compile(r"\n+(?P<indent>[ \t]*)(?P<dash>-[ ])?(?P<value>[^\n]*)")
_LITERAL = r""" "{3}(?s:.*?)"{3} | '{3}(?s:.*?)'{3} | "(?:\\.|[^"\\\n])*+" | '(?:\\.|[^'\\\n])*+' | \#[^\n]* """
_LITERALS = re.compile(_LITERAL, re.VERBOSE)
_TOKEN = re.compile(rf"(?P<literal>{_LITERAL}) | [][(){{}},;\n]", re.VERBOSE)
_NO_VALUE_AFTER = re.compile(r"(?:[=!]=|\bin|\b[fF][rR]?|\b[rR][fF])[ ]?\Z")
_SCHEMES = ("Bearer", "Basic", "None", "True", "False")
#: A cookie jar or an `auth` table holds these beside its secrets.
_COMMON = ("true", "false", "none", "http", "https", "basic", "bearer")
_CUT = re.compile(r"""(?<![^\s'"])(?P<head>[^\s'"]{0,200}?)\.\.\.(?P<tail>[^\s'"]{0,200})""")
Span = tuple[int, int]


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name[:200])]
    if not words or words[-1] in _ABOUT_ONE or name == "PWD":
        return False
    is_setting = name.isupper() and len(words) > 1 and words[-1] == "key"
    is_plain = is_setting and words[-2] in ("sort", "primary", "foreign", "cache", "partition", "group", "public")
    return (is_setting and not is_plain) or bool(_SECRET_WORDS & {*words} or _SECRET_PARTS.search("".join(words)))


def spans(text: str, *, is_code: bool = False) -> Iterator[tuple[int, int]]:
    """Where the text has the shape of a secret. In code, `password=given` shows a variable and not a value."""
    yield from (match.span(match.lastgroup or 0) for match in _SHAPES.finditer(text))
    yield from (match.span() for match in _LONG_WORD.finditer(text) if _looks_random(match[0]))
    is_prose = _in_literals(text) if is_code else lambda _: True
    for name in _NAMES.finditer(text):
        if is_secret_name(name[0]):
            yield from _named(text, name, is_prose, is_code=is_code)


def _in_literals(code: str) -> Callable[[int], bool]:
    """Tells whether a position is in a string or a comment."""
    edges = functools.cache(lambda: [edge for match in _LITERALS.finditer(code) for edge in match.span()])
    return lambda position: bisect.bisect(edges(), position) % 2 == 1


def _named(text: str, name: re.Match[str], is_prose: Callable[[int], bool], *, is_code: bool) -> Iterator[Span]:
    """The values that follow a secret's name."""
    start, end = name.span()
    is_option = name[0].startswith("--")
    # In `"password=" + given + " host=db"`, the quote after the name ends a string.
    if is_code and _END_OF_A_STRING.match(text, end) and is_prose(start):
        return
    if (match := _QUOTED.match(text, end)) and not match["value"].isspace():
        # After a comma, a name is more likely the next in a list of keys.
        value = match["value"]
        if not (match[0].rstrip().endswith(",") and (value.isalpha() or value[0] == "-" or is_secret_name(value))):
            yield match.span("value")
    if is_option and (match := _QUOTED_OPTION.match(text, end)):
        yield match.span("value")
    if (match := _BARE.match(text, end)) and (value := match["value"]) not in _SCHEMES:
        is_value = text[start - 1 : start] in ("?", "&", ";") or is_prose(start)
        is_placeholder = is_code and value[0] in "%$?:"
        if is_value and not is_placeholder and (not match["spaced"] or (is_option and value[0] != "-")):
            yield match.span("value")
    if match := _IN_ANY_TEXT.match(text, end) or (None if is_code else _IN_DATA.match(text, end)):
        yield match.span(match.lastgroup or 0)
    if match := _ASSIGNED.match(text, end):
        yield from _literals_of_value(text, match.end())
    if not is_code:
        yield from _setting(text, start, end)


def _literals_of_value(text: str, start: int) -> Iterator[Span]:
    """The strings that the expression at `start` may come to. A key or a call's argument only says where to look."""
    opened: list[str] = []  # for each bracket, the name before it
    for token in _TOKEN.finditer(text, start, start + 2000):
        before, mark = text[max(token.start() - 40, start) : token.start()], token[0][0]
        if len(opened) > _MAX_DEPTH:
            return
        if mark in "([{":
            opened.append(re.split(r"[^\w)\]]", before)[-1])
        elif not token["literal"]:
            if not opened:
                return
            del opened[len(opened) - (mark in ")]}") :]
        elif mark != "#" and not _NO_VALUE_AFTER.search(before) and not text.startswith((":", ".", " %"), token.end()):
            callee, quote = next(filter(None, reversed(opened)), ""), 3 if token[0].startswith(mark * 3) else 1
            is_default = before.endswith("default=") or (callee in ("get", "getenv") and before.rstrip()[-1:] == ",")
            if (not callee or is_default or callee.startswith("Secret")) and token[0][quote:-quote].strip():
                yield token.start() + quote, token.end() - quote


def _setting(text: str, start: int, end: int) -> Iterator[Span]:
    """In INI, YAML and the like, a value runs to the end of its line, or is the block below."""
    line = text.rfind("\n", max(start - 200, 0), start) + 1
    if line or start < 200:
        before, match = _BEFORE_A_SETTING.fullmatch(text, line, start), _SETTING.match(text, end)
        if not (before and match):
            return
        if match["value"].strip("|>+- \r"):
            if match["value"][0] not in "\"'" and match["value"].partition(" ")[0] not in _SCHEMES:
                yield match.start("value"), match.start("value") + len(match["value"].rstrip())
            return
        end = match.end()
        while below := _LINE.match(text, end):
            if len(below["indent"]) + bool(below["dash"] and "-" not in before[0]) <= len(before["indent"]):
                break
            yield from [below.span("value")] * bool(below["value"].strip())
            end = below.end()


def _looks_random(word: str) -> bool:
    """Names and paths are made of long runs of one kind of letter. A hash has one case."""
    runs = _PLAIN_RUN.findall(word)
    is_mixed = word != word.lower() and word != word.upper()
    return is_mixed and sum(map(len, runs)) < 2.7 * len(runs) and len(re.findall("[/_-]", word)) <= len(word) // 10


class Secrets:
    """Those of the environment, and those that it is told of, are hidden wherever they turn up."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        for name, value in dict(os.environ).items():
            if is_secret_name(name):
                self.add(value)

    def add(self, secret: str) -> None:
        secret = secret.strip()
        if len(secret) >= _MIN_LENGTH and secret != HIDDEN and secret.lower() not in _COMMON:
            plain = secret.encode(errors="replace").decode()
            self._known |= {plain} if plain in self._known else {plain, repr(secret)[1:-1], *_escaped(plain)}

    def learn(self, text: str, *, is_sure: bool = False) -> None:
        """In just any text, a short word after a secret's name is more likely prose."""
        for start, end in spans(text):
            if is_sure or end - start >= _MIN_INSIDE_A_WORD or text[end : end + 1] == "@":
                self.add(text[start:end])

    def spans(self, text: str, *, is_code: bool = False) -> list[tuple[int, int]]:
        """In order, and apart. A password such as `postgres` may also be a name in the code, which stays."""
        is_prose = _in_literals(text) if is_code else lambda _: True
        known = (
            match.span()
            for secret in list(self._known)
            if secret in text
            for match in re.finditer(_pattern(secret), text)
            if not (secret.isalpha() and len(secret) < 2 * _MIN_INSIDE_A_WORD) or is_prose(match.start())
        )
        merged: list[tuple[int, int]] = []
        for start, end in sorted(itertools.chain(known, self._halves(text), spans(text, is_code=is_code))):
            if merged and start <= merged[-1][1]:
                start, before = merged.pop()
                end = max(end, before)
            merged.append((start, end))
        return merged

    def _halves(self, text: str) -> Iterator[Span]:
        """A library that shortens a value for its message, as pydantic does, leaves the start or the end."""
        for match in _CUT.finditer(text) if "..." in text else ():
            for half, is_part in (("head", str.startswith), ("tail", str.endswith)):
                if len(match[half]) >= _MIN_LENGTH and any(is_part(each, match[half]) for each in list(self._known)):
                    yield match.span(half)

    def redact(self, text: str, *, is_code: bool = False) -> str:
        """Every line keeps its number."""
        parts, position = [], 0
        for start, end in self.spans(text, is_code=is_code):
            parts += [text[position:start], HIDDEN, "\n" * text.count("\n", start, end)]
            position = end
        return "".join([*parts, text[position:]])

    def excerpt(self, text: str, length: int, *, is_code: bool = False) -> str:
        """Cut after redacting, so that no secret is left in part."""
        shown = self.redact(text[: length + 4096], is_code=is_code)
        is_whole = len(shown) <= length and len(text) <= length + 4096
        return shown if is_whole else f"{shown[: min(length, max(len(shown) - 64, 0))]}... ({len(text):,} characters)"

    def command(self, words: Sequence[str]) -> list[str]:
        self.learn(" ".join(words), is_sure=True)
        pairs = itertools.pairwise(["", *words])
        return [
            HIDDEN if is_secret_option(before) and word[:2] != "--" else self.redact(word) for before, word in pairs
        ]


def is_secret_option(word: str) -> bool:
    """The next word of the command is its value."""
    return word[:2] == "--" and "=" not in word and is_secret_name(word)


def _escaped(secret: str) -> list[str]:
    """As it stands in a URL or in JSON, or outside the URL that it came from."""
    if secret.isascii() and secret.isalnum():
        return []
    forms = [urllib.parse.quote(secret, ""), urllib.parse.quote_plus(secret), urllib.parse.unquote(secret)]
    return [each for each in (*forms, json.dumps(secret)[1:-1]) if len(each) >= _MIN_LENGTH]


def _pattern(secret: str) -> str:
    exact = re.escape(secret)
    return exact if len(secret) >= _MIN_INSIDE_A_WORD else rf"(?:(?<![^\W_])|(?<=-\w)){exact}(?![^\W_])"
