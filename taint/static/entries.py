"""What a mapping holds, apart from any one object."""

from __future__ import annotations

import attrs

from .values import ABSENT, DATA, MISSING, NOTHING, Const, Taint, Value, either, join, join_all, one


@attrs.define
class Entries:
    #: By constant key; `MISSING` where the key may be absent.
    known: dict[Const, Value] = attrs.Factory(dict)
    rest: Value = NOTHING
    #: The keys of `rest`.
    keys: Value = NOTHING
    shape: Taint | None = None

    def update(self, other: Entries) -> None:
        for key, value in other.known.items():
            kept = self.known.get(key, ABSENT)
            self.known[key] = join(value.present(), kept) if MISSING in value.atoms else value
        self._add_rest(other)

    def either(self, other: Entries) -> None:
        for key in dict.fromkeys((*self.known, *other.known)):
            self.known[key] = join(self.known.get(key, ABSENT), other.known.get(key, ABSENT))
        self._add_rest(other)

    def _add_rest(self, other: Entries) -> None:
        self.rest, self.keys = join(self.rest, other.rest), join(self.keys, other.keys)
        self.shape = either(self.shape, other.shape)

    def tainted(self, taint: Taint | None) -> Entries:
        if taint is None:
            return self
        known = {key: value.tainted(taint) for key, value in self.known.items()}
        return Entries(known, self.rest.tainted(taint), self.keys.tainted(taint), either(self.shape, taint))

    def all_keys(self) -> Value:
        texts = (one(key) if isinstance(key.value, str) else DATA for key in self.known)
        return join(self.keys, join_all(texts))

    def values(self) -> Value:
        return join(self.rest, join_all(self.known.values())).present()
