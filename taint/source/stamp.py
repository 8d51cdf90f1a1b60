"""Code that the guard compiled says which source it came from."""

from __future__ import annotations

import hashlib
import types


def digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


class Stamp:
    """A constant of such code."""

    def __init__(self, source_digest: str) -> None:
        self.digest = source_digest


def of(code: types.CodeType) -> Stamp | None:
    for constant in code.co_consts:
        if (
            found := constant
            if isinstance(constant, Stamp)
            else of(constant)
            if type(constant) is types.CodeType
            else None
        ):
            return found
    return None
