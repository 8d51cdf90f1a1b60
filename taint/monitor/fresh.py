"""What stands for an object that does not exist."""

from __future__ import annotations

from typing import Any


class Fresh:
    """Skipped code would have made it, or the program has dropped it. It may hold live ones."""

    __slots__ = ("cls", "fields", "held", "is_display", "is_tuple")

    def __init__(self, cls: type | None = None) -> None:
        self.cls = cls
        self.held: tuple[Any, ...] = ()
        #: Attributes, constant keys, or a tuple's indexes.
        self.fields: dict[Any, tuple[Any, ...]] = {}
        self.is_tuple = False
        #: It is a list, tuple, set or dict, so what it holds are no attributes.
        self.is_display = False
