"""Telling credentials by their name or their shape, and taking them out of text."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator

HIDDEN = "<redacted>"
#: A shorter value is hidden where it is named, but would match too much elsewhere.
_MIN_LENGTH = 4
_MIN_INSIDE_A_WORD = 8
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
_ABOUT_ONE = frozenset("file path dir folder sock url uri endpoint name type kind count length size limit env".split())
_SHAPES = re.compile(
    r"""
    (?P<key>-----BEGIN[A-Z ]{0,40}PRIVATE[ ]KEY[A-Z ]{0,10}-----(?s:.*?)(?:-----END[A-Z ]{0,60}-----|\Z))
    | (?<![A-Za-z0-9])(?P<issued>
        (?:AKIA|ASIA)[A-Z0-9]{16}
        | (?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|whsec_|xox[a-z]-|AIza|ya29\.|pypi-|SG\.)[\w.-]{16,}
        | (?:hf|npm)_[A-Za-z0-9]{30,}
        | eyJ[\w-]{8,}+(?:\.[\w-]*+){0,4}
      )
    | ://[^\s:/@'"]{0,200}+:(?P<in_address>(?![{$%])[^\s/'"]{1,200})@
    | hooks\.slack\.com/services/(?P<webhook>[\w/]+)
    | \b(?:[Bb]earer|Basic)[ ](?P<in_header>(?![A-Za-z][a-z]*\b(?![-.=+/]\w))[\w.~+/=-]{6,})
    """,
    re.VERBOSE,
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+/_-]{32,}")
_PLAIN_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_NAME = r"(?<![\w-])(?P<name>[\w-]{2,80}+)"
_QUOTED = re.compile(
    _NAME
    + r"""\\?["']?\]?(?:[ ]?:[ ]?(?:str|bytes))?[ \t]{0,40}(?:[:=]=?|(?<=["']),)[ \t]{0,40}
    (?=[bru]{0,2}(?P<quote>\"{3}|'{3}|\\?["'])(?P<value>(?:(?!(?P=quote))(?:\\.|[^\\\n])){1,4096}+))""",
    re.VERBOSE,
)
_BARE = re.compile(
    _NAME + r"""(?:[ ]?=[ ]?|:[ ]|(?P<spaced>[ ]))(?=(?P<value>[^\s"'&;,<(){}\[\]]{1,4096}+)(?![("'\[]))"""
)
_SCHEMES = ("Bearer", "Basic", "None", "True", "False")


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
    for match in _QUOTED.finditer(text):
        # After a comma, a name is more likely the next in a list of keys.
        is_listed = match[0].rstrip().endswith(",") and (match["value"].isalpha() or is_secret_name(match["value"]))
        if is_secret_name(match["name"]) and not is_listed:
            yield match.span("value")
    for match in _BARE.finditer(text):
        if match["spaced"] and not (match["name"].startswith("--") and match["value"][0] != "-"):
            continue
        in_query = text[match.start() - 1 : match.start()] in ("?", "&", ";")
        if (in_query or not is_code) and is_secret_name(match["name"]) and match["value"] not in _SCHEMES:
            yield match.span("value")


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
        if len(secret) >= _MIN_LENGTH and secret != HIDDEN and secret.lower() not in ("true", "false", "none"):
            self._known |= {secret.encode(errors="replace").decode(), repr(secret)[1:-1]}

    def learn(self, text: str) -> None:
        for start, end in spans(text):
            if end - start >= _MIN_INSIDE_A_WORD or text[end : end + 1] == "@":
                self.add(text[start:end])

    def spans(self, text: str, *, is_code: bool = False) -> list[tuple[int, int]]:
        """In order, and apart."""
        known = (
            match.span()
            for secret in list(self._known)
            if secret in text
            for match in re.finditer(_pattern(secret), text)
        )
        merged: list[tuple[int, int]] = []
        for start, end in sorted(itertools.chain(known, spans(text, is_code=is_code))):
            if merged and start <= merged[-1][1]:
                start, before = merged.pop()
                end = max(end, before)
            merged.append((start, end))
        return merged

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

    def command(self, words: Iterable[str]) -> list[str]:
        return [
            HIDDEN if before[:2] == "--" and "=" not in before and is_secret_name(before) else self.redact(word)
            for before, word in itertools.pairwise(["", *words])
        ]


def _pattern(secret: str) -> str:
    return re.escape(secret) if len(secret) >= _MIN_INSIDE_A_WORD else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
