"""The arguments of one call."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import attrs

from .values import ABSENT, MISSING, NOTHING, Taint, Value, join, join_all


@attrs.define
class Args:
    positional: list[Value] = attrs.Factory(list)
    #: A value that includes `MISSING` may not have been given.
    keywords: dict[str, Value] = attrs.Factory(dict)
    #: Any number of further positional arguments.
    more: Value | None = None
    #: Any number of further keywords, under names that are not known.
    more_keywords: Value | None = None
    #: A heal chose which arguments there are.
    shape: Taint | None = None

    def after(self, *first: Value) -> Args:
        return Args([*first, *self.positional], self.keywords, self.more, self.more_keywords, self.shape)

    def rest(self) -> Args:
        return Args(self.positional[1:], self.keywords, self.more, self.more_keywords, self.shape)

    def map(self, change: Callable[[Value], Value]) -> Args:
        return Args(
            [change(value) for value in self.positional],
            {name: change(value) for name, value in self.keywords.items()},
            self.more and change(self.more),
            self.more_keywords and change(self.more_keywords),
            self.shape,
        )

    def __iter__(self) -> Iterator[Value]:
        yield from self.positional
        yield from (value.present() for value in self.keywords.values())
        yield from filter(None, (self.more, self.more_keywords))
        if self.shape:
            yield Value((), self.shape)

    def find(self, index: int | None, name: str = "") -> Value:
        """The argument at this position or under this name. It includes `MISSING` if it may not be given."""
        if index is not None and index < len(self.positional):
            return self.positional[index]
        value = self.keywords.get(name, ABSENT)
        if MISSING in value.atoms:
            spread = (self.more if index is not None else None, self.more_keywords if name else None)
            value = join(value, join_all(filter(None, spread))).tainted(self.shape)
        return value

    def get(self, index: int | None, name: str = "", default: Value = NOTHING) -> Value:
        value = self.find(index, name)
        return join(value.present(), default) if MISSING in value.atoms else value

    def has(self, index: int | None, name: str = "") -> bool:
        """Whether it may be given."""
        return self.find(index, name).atoms != ABSENT.atoms

    def lacks(self, index: int | None, name: str = "") -> bool:
        """Whether it may be left out."""
        return MISSING in self.find(index, name).atoms
