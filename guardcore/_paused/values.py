"""Live values as short text, without secrets. None of the program's code runs, so no `repr` can raise or hang."""

from __future__ import annotations

import collections
import enum
import gc
import itertools
import types
from collections.abc import Iterable, Iterator
from typing import Any

from .._secrets import HIDDEN, Secrets, is_secret_name, is_secret_option, spans
from ..taint.bytecode import peek

TEXTS = (str, bytes, bytearray)
CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType)
_LISTS: dict[Any, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", collections.deque: "[]"}
#: Their `repr` is the standard library's, and calls no other.
_PLAIN = frozenset(
    """
    builtins.NoneType builtins.bool builtins.int builtins.float builtins.complex builtins.range builtins.ellipsis
    decimal.Decimal datetime.date datetime.timedelta datetime.timezone zoneinfo.ZoneInfo fractions.Fraction uuid.UUID
    re.Pattern pathlib.PosixPath pathlib.WindowsPath pathlib.PurePosixPath pathlib.PureWindowsPath
    numpy.float64 numpy.float32 numpy.int64 numpy.int32 numpy.bool
    """.split()
)
_SHOWN_PARTS, _SHOWN_ROWS, _SHOWN_DEPTH, _SHOWN_TEXT = 12, 3, 3, 200
_SEARCHED_PARTS, _SEARCHED_TEXT = 200, 4096
#: How many values are searched for secrets at every crash, and how many before a healer sees it.
NEAR, FAR = 1500, 20_000
_VIEWS = ("builtins.dict_keys", "builtins.dict_values", "builtins.dict_items")
_MACHINERY = (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType, types.CodeType, types.FrameType)
_TIMES = ("datetime.datetime", "datetime.time", "pandas.Timestamp", "pandas._libs.tslibs.timestamps.Timestamp")
_TABLES = ("pandas.DataFrame", "pandas.core.frame.DataFrame")
_ARRAYS = ("pandas.Series", "pandas.core.series.Series", "numpy.ndarray")


def _kind(value: object) -> str:
    return peek.class_name(type(value)).replace("._local.", ".")


def is_plain(value: Any) -> bool:
    if _kind(value) in _TIMES:
        return is_plain(value.tzinfo)
    return _kind(value) in _PLAIN and not (type(value) is int and value.bit_length() > 1000)


def text_of(value: Any, limit: int) -> str:
    """The start of a string or of bytes."""
    base: Any = next(each for each in TEXTS if peek.is_a(value, each))
    head = base.__getitem__(value, slice(limit))
    return str.__str__(head) if base is str else head.decode("latin-1")


def _unwrapped(value: Any) -> Any:
    """A plain container for one that has no stored fields to show."""
    if type(value) is types.MappingProxyType:
        return gc.get_referents(value)[0]
    if _kind(value) in _VIEWS:
        return list(itertools.islice(value, FAR))
    return dict(zip(value.keys(), value, strict=False)) if _kind(value) == "sqlite3.Row" else value


def parts(value: Any, limit: int) -> list[tuple[Any, Any]]:
    """The first keys or attributes, each with its value. An element has the key `ABSENT`."""
    value = _unwrapped(value)
    if peek.is_a(value, dict):
        return list(itertools.islice(dict.items(value), limit))
    base = next((each for each in _LISTS if peek.is_a(value, each)), None)
    if base and not peek.is_named_tuple(type(value)):
        return [(peek.ABSENT, each) for each in list(itertools.islice(base.__iter__(value), limit))]
    if peek.is_a(value, (*CODE, *TEXTS, *_MACHINERY)) or is_plain(value):
        return []
    fields = (each for each in peek.attributes_of(value).items() if not peek.is_a(each[1], CODE))
    return list(itertools.islice(fields, limit))


def _with_secrecy(value: Any, limit: int) -> Iterator[tuple[Any, Any, bool]]:
    """The name may stand beside the value: in a pair, in a command, or as in `{"name": ..., "value": ...}`."""
    found, before = parts(value, limit), peek.ABSENT
    for key, part in found:
        if key is peek.ABSENT:
            is_secret = _names_a_secret(before) if len(found) == 2 else type(before) is str and is_secret_option(before)
        elif type(key) is str and key in ("value", "Value"):
            labels = (label for name, label in found if type(name) is str and name.lower() in ("name", "key"))
            is_secret = any(map(_names_a_secret, labels))
        else:
            is_secret = _names_a_secret(key)
        yield key, part, is_secret
        before = part


def _names_a_secret(key: object) -> bool:
    return peek.is_a(key, TEXTS) and is_secret_name(text_of(key, 200))


def texts_in(named: Iterable[tuple[str, Any]], most: int) -> Iterator[tuple[Any, bool]]:
    """The strings and bytes nearest to these variables, and whether a name on the way marks them as secret."""
    pending = collections.deque((value, is_secret_name(name)) for name, value in named)
    seen: dict[tuple[int, bool], object] = {}
    while pending:
        value, is_secret = pending.popleft()
        if (id(value), is_secret) in seen:
            continue
        seen[id(value), is_secret] = value
        if peek.is_a(value, TEXTS):
            yield value, is_secret
        elif type(value) is int:
            yield from [(str(value), True)] if is_secret and value.bit_length() < 1000 else ()
        elif len(seen) + len(pending) < most:
            if peek.is_a(value, type):
                members = list(peek.namespace(value).items())[:_SEARCHED_PARTS]
                pending += [(part, True) for key, part in members if _names_a_secret(key) and peek.is_a(part, TEXTS)]
            limit = _SEARCHED_PARTS if not peek.is_a(value, tuple(_LISTS)) else 2 * _SHOWN_PARTS
            found = list(_with_secrecy(value, limit))
            pending += [(part, is_secret or marked) for _, part, marked in found]
            words = [part for key, part, _ in found if key is peek.ABSENT and type(part) is str]
            if any(word[:1] == "-" for word in words):  # `-p` means a password to some commands only
                line = " ".join(word[:_SHOWN_TEXT] for word in words)
                pending += [(line[start:end], True) for start, end in spans(line)]


def learn(found: Secrets, named: Iterable[tuple[str, Any]], most: int) -> Secrets:
    for value, is_secret in texts_in(named, most):
        text = text_of(value, _SEARCHED_TEXT)
        if is_secret:
            found.add(text)
        if len(text) > 12:
            found.learn(text)
    return found


def shown(value: Any, secrets: Secrets, name: str = "", length: int = 600) -> str:
    try:
        text = _Printer(secrets, length).text(value, _SHOWN_DEPTH, is_secret_name(name), max(_SHOWN_TEXT, length // 3))
    except Exception:  # another thread may be changing it
        return f"<{_class(value)}>"
    return text if len(text) <= length else f"{text[:length]}..."


def _class(value: object) -> str:
    return str(peek.type_slot(type(value), "__name__"))


class _Printer:
    def __init__(self, secrets: Secrets, room: int) -> None:
        self._secrets, self._room = secrets, room

    def text(self, value: Any, depth: int, is_secret: bool, length: int = _SHOWN_TEXT) -> str:
        if peek.is_a(value, TEXTS):
            head = text_of(value, 1 << 20)
            text = HIDDEN if is_secret and head else self._secrets.excerpt(head, length)
            text = repr(text) if peek.is_a(value, str) else f"b{text!a}"
        elif is_plain(value):
            is_hidden = is_secret and type(value) is not bool and value is not None
            text = HIDDEN if is_hidden else self._secrets.excerpt(repr(value), length)
        elif peek.is_a(value, enum.Enum):
            text = f"{_class(value)}.{peek.attributes_of(value)['name']}"
        elif peek.is_a(value, CODE):
            name = peek.type_slot(value, "__name__") if peek.is_a(value, type) else peek.stored(value, "__name__")
            name = value.__name__ if type(value) is types.FunctionType else name
            text = f"<{_class(value)} {name}>" if type(name) is str else f"<{_class(value)}>"
        elif _kind(value) in _TABLES:
            names, cells = value.columns[:FAR].tolist(), value.iloc[:_SHOWN_ROWS, :FAR].to_numpy(dtype=object).tolist()
            rows = [dict(zip(names, row, strict=True)) for row in cells]
            start = f"first={self.text(rows, 2, is_secret)}" if rows else f"columns={self.text(names, 1, False)}"
            return f"{_class(value)}(shape={value.shape}, {start})"
        elif _kind(value) in _ARRAYS:
            is_series = _class(value) == "Series"
            cells = (value.iloc if is_series else value.flat)[:_SHOWN_PARTS].tolist()
            start = self.text(cells, 1, is_secret or (is_series and _names_a_secret(value.name)))
            return f"{_class(value)}(shape={value.shape}, dtype={value.dtype.name}, first={start})"
        elif (inner := _unwrapped(value)) is not value:
            return f"{_class(value)}({self._whole(inner, depth, is_secret)})"
        else:
            return self._whole(value, depth, is_secret)
        self._room -= len(text)
        return text

    def _whole(self, value: Any, depth: int, is_secret: bool) -> str:
        base: Any = next((each for each in (dict, *_LISTS) if peek.is_a(value, each)), None)
        base = None if peek.is_named_tuple(type(value)) else base
        found = list(_with_secrecy(value, _SHOWN_PARTS + 1))
        if base is None and not found:
            return f"<{_kind(value).removeprefix('builtins.')}>"
        texts = []
        for key, part, marked in found[:_SHOWN_PARTS] if depth else ():
            if self._room <= 0:
                break
            self._room -= 2
            label = f"{self.text(key, 1, False)}: " if base is dict else f"{key}=" if type(key) is str else ""
            texts.append(label + self.text(part, depth - 1, is_secret or marked))
        if len(texts) < len(found):
            texts.append(f"... ({base.__len__(value):,} in all)" if base else "...")
        inside = ", ".join(texts) + "," * (base is tuple and len(found) == 1)
        if base is None:
            return f"{_class(value)}({inside})"
        opening, closing = tuple(_LISTS.get(base, "{}"))
        is_literal = peek.is_exactly(value, (dict, list, tuple)) or (type(value) is set and found)
        return f"{opening}{inside}{closing}" if is_literal else f"{_class(value)}({opening}{inside}{closing})"
