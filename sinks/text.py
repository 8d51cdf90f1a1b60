"""Text as people save it: any Unicode encoding, any line ending."""

import codecs
import os
from pathlib import Path

from .errors import InputError

_MAX_PATH = 4096
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes, errors: str = "strict") -> str:
    return normalise(as_written(data, errors))


def as_written(data: bytes, errors: str = "strict") -> str:
    return data.decode(encoding_of(data), errors)


def encoding_of(data: bytes) -> str:
    """By the byte-order mark, else UTF-16 if every other byte is zero, else UTF-8."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and len(data) % 2 == 0:
        for half, name in ((data[1::2], "utf-16-le"), (data[::2], "utf-16-be")):
            if half.count(0) * 2 > len(half):
                encoding = name
    return encoding


def normalise(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def can_be_path(name: str) -> bool:
    """`realpath` raises for any other name, or takes quadratic time."""
    try:
        return len(name) <= _MAX_PATH and b"\0" not in os.fsencode(name)
    except UnicodeError:
        return False


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    """At most `limit` + 1 bytes, so that the caller can tell a file that is too long."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {what} {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"cannot read {what} {path!r}: {error}") from None
