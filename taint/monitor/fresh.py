"""What stands for an object that does not exist."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Maker(NamedTuple):
    """A call that a walk has followed. `again` does so in another walk."""

    again: Callable[[Any], tuple[Any, ...]]
    walk: object
    is_late: bool
    #: The callee and the arguments, for a survey in the place of that walk.
    parts: tuple[Any, ...] = ()


class Fresh:
    """Skipped code would have made it, or the program has dropped it. It may hold live ones."""

    __slots__ = ("_fields", "_held", "_makers", "_whole", "cls", "is_display", "is_tuple")

    def __init__(self, cls: type | None = None) -> None:
        self.cls = cls
        self._held: tuple[Any, ...] = ()
        self._fields: dict[Any, tuple[Any, ...]] = {}
        self._makers: dict[object, Maker] = {}
        self._whole: Fresh | None = None
        self.is_tuple = False
        #: It is a list, tuple, set or dict, so what it holds are no attributes.
        self.is_display = False

    def whole(self) -> Fresh:
        """Itself, or the one that it has become part of."""
        found = self
        while found._whole:
            found = found._whole
        if found is not self:
            self._whole = found
        return found

    @property
    def held(self) -> tuple[Any, ...]:
        return self.whole()._held if self._whole else self._held

    @held.setter
    def held(self, value: tuple[Any, ...]) -> None:
        self.whole()._held = value

    @property
    def fields(self) -> dict[Any, tuple[Any, ...]]:
        """Attributes, constant keys, or a tuple's indexes."""
        return self.whole()._fields if self._whole else self._fields

    @property
    def makers(self) -> dict[object, Maker]:
        """If it is lazy, as a generator is: the calls that made it, which a later walk can repeat."""
        return self.whole()._makers if self._whole else self._makers

    def parts(self) -> list[Any]:
        return [each for value in (self.held, *self.fields.values()) for each in value]

    def show(self, other: Fresh) -> None:
        """It is the other's `__dict__`."""
        self._fields = other.fields

    def become_part_of(self, whole: Fresh) -> None:
        """From now on they are one. The caller moves what it held."""
        whole.makers.update(self._makers)
        self._whole, self._held, self._fields, self._makers = whole, (), {}, {}
        self.is_tuple = self.is_display = whole.is_display = False


class Method:
    """`function` is a name if the receiver's class is not known."""

    __slots__ = ("function", "receiver")

    def __init__(self, function: Any, receiver: Any) -> None:
        self.function, self.receiver = function, receiver


class Super(Method):
    """`function` is the class after which the search begins."""

    __slots__ = ()
