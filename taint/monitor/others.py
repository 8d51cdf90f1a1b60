"""The objects that a reference could have led to, had healed state been different.

A few are listed at once, since the heap may change before the answer is needed. Many are looked up when asked for.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..bytecode import peek
from ..bytecode.peek import is_scalar
from .holding import distinct, got, hold, is_alive, key_of

FEW = 32
_MAX_PARTS = _MAX_DEPTH = _MAX_APART = 6
#: For this many objects, this many levels of attributes are remembered in case the program drops them.
_MAX_IMAGES, _IMAGE_DEPTH = 3, 2
_serials = itertools.count()


class Others:
    __slots__ = ()
    #: How many look-ups that were put off lie behind it.
    depth = 0

    def __call__(self) -> list[Any]:
        raise NotImplementedError

    def is_few(self) -> bool:
        return False

    def parts(self) -> Iterable[Others]:
        return (self,)


class _Listed(Others):
    """It holds its objects itself, until it is pooled with others that have much the same."""

    __slots__ = ("_crowd", "_serial")

    def __init__(self) -> None:
        self._crowd: Former | None = None
        self._serial = next(_serials)

    def __hash__(self) -> int:
        """Unlike its address, this is never another's."""
        return self._serial

    def crowd(self) -> Former | None:
        while self._crowd and self._crowd._crowd:
            self._crowd = self._crowd._crowd
        return self._crowd


class Known(_Listed):
    __slots__ = ("_held", "_keeps")

    def __init__(self, things: Iterable[Any], keeps: object = None) -> None:
        """`keeps` are the collections that they lie in, which the program may drop at once."""
        super().__init__()
        self._keeps = keeps
        found = distinct(each for each in things if not is_scalar(each) and each is not peek.ABSENT)
        depth = _IMAGE_DEPTH if len(found) <= _MAX_IMAGES else 0
        self._held = [hold(each, depth) for each in found.values()]

    def __call__(self) -> list[Any]:
        return crowd() if (crowd := self.crowd()) else [each for each in map(got, self._held) if each is not None]

    def is_few(self) -> bool:
        return len(self._held) <= FEW and not self._crowd

    def parts(self) -> Iterable[Others]:
        return (self.crowd() or self,) if self._held else ()


class Former(_Listed):
    """A set that grows. An object that nothing else holds any more is forgotten."""

    __slots__ = ("_held", "_limit")

    def __init__(self) -> None:
        self._held: dict[object, Any] = {}
        super().__init__()
        self._limit = FEW

    def add(self, things: Iterable[object]) -> None:
        if crowd := self.crowd():
            crowd.add(things)
            return
        for thing in (each for each in things if not is_scalar(each)):
            if len(self._held) >= self._limit:
                self._held = {key: self._held[key] for key in list(self._held) if is_alive(self._held, key)}
                self._limit = FEW + 2 * len(self._held)
            self._held[key_of(thing)] = hold(thing, int(len(self._held) < _MAX_IMAGES))

    def take_over(self, other: Former) -> None:
        (self.crowd() or self)._held.update((other.crowd() or other)._held)

    def count(self) -> int:
        return len((self.crowd() or self)._held)

    def __call__(self) -> list[Any]:
        return [each for each in map(got, list((self.crowd() or self)._held.values())) if each is not None]

    def is_few(self) -> bool:
        return self.count() <= FEW

    def parts(self) -> Iterable[Others]:
        return (self.crowd() or self,)


class Crowd(Former):
    """All that one search has found, with all that lies in those objects."""

    __slots__ = ()


def pool_together(parts: Iterable[Others], found: list[Any]) -> None:
    """A search has met the same objects in many of these parts. From now on each stands for all that it has found."""
    crowd = Crowd()
    crowd.add(found)
    for part in parts:
        if isinstance(part, Poured):
            part.forget_look_ups(crowd)
        elif isinstance(part, Once):
            part.settled = crowd
        elif isinstance(part, Former | Known) and len(part._held) > _MAX_APART and not part._crowd:
            part._crowd = crowd


class Either(Others):
    __slots__ = ("options",)

    def __init__(self, options: Iterable[Others] = ()) -> None:
        self.options = list(options)

    def __call__(self) -> list[Any]:
        with one_question():
            return [each for part in self.parts() for each in part()]

    def parts(self) -> Iterable[Others]:
        return [part for each in self.options for part in each.parts()]


class AfterJoin(Either):
    """What a variable could hold instead, once a branch that wrote it has ended. Until then there is no doubt."""

    __slots__ = ("_branches",)

    def __init__(self, options: Iterable[Others], branches: list[list[bool]]) -> None:
        """Each branch is its `Active.is_open`."""
        self.options, self._branches = list(options), branches

    def _is_open(self) -> bool:
        return bool(self._branches) and [False] not in self._branches

    def parts(self) -> Iterable[Others]:
        return (self,) if self._is_open() else super().parts()

    def __call__(self) -> list[Any]:
        return [] if self._is_open() else super().__call__()

    def is_few(self) -> bool:
        return True


#: From an object and a key, to objects or to `Others` for more.
Step = Callable[[Any, Any], Iterable[Any]]


class PutOff(Others):
    """A look-up in the heap, which may lead back to it. Those that do the same are equal, and do not pile up."""

    __slots__ = ()

    def look_up(self) -> list[Any]:
        raise NotImplementedError

    def identity(self) -> tuple[object, ...]:
        raise NotImplementedError

    def __call__(self) -> list[Any]:
        with one_question() as question:
            return question.answer(self)

    def settle(self, found: list[Any]) -> None:
        """It has been looked up whole."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PutOff) and type(other) is type(self) and self.identity() == other.identity()

    def __hash__(self) -> int:
        return hash(self.identity())


class Once(PutOff):
    """It stands for what an instruction could have given, so its first answer holds for good."""

    __slots__ = ("depth", "settled", "source")
    kind: type[Known] = Known

    def __init__(self, source: Others) -> None:
        self.source, self.depth = source, source.depth + 1
        self.settled: Others | None = None

    def settle(self, found: list[Any]) -> None:
        self.settled = self.kind(found, keeps=self.source)

    def __call__(self) -> list[Any]:
        return self.settled() if self.settled else super().__call__()

    def parts(self) -> Iterable[Others]:
        return self.settled.parts() if self.settled else (self,)

    def __eq__(self, other: object) -> bool:
        """One that is made later may find more."""
        return self is other or (
            isinstance(other, Once) and not (self.settled or other.settled) and super().__eq__(other)
        )

    __hash__ = PutOff.__hash__


class _Question:
    def __init__(self) -> None:
        self._answers: dict[PutOff, list[Any]] = {}
        self._open: set[PutOff] = set()
        #: Those that have led back to one that was open, and so lack its objects.
        self._partial: set[PutOff] = set()
        #: How often an answer has been given that was not whole.
        self.cuts = 0
        #: How many objects it has looked into.
        self.work = 0

    def answer(self, part: PutOff) -> list[Any]:
        if part in self._answers:
            self.cuts += part in self._open or part in self._partial
            return self._answers[part]
        self._answers[part], cuts = [], self.cuts
        self._open.add(part)
        found = self._answers[part] = list(distinct(part.look_up()).values())
        self._open.remove(part)
        if self._open and cuts != self.cuts:
            self._partial.add(part)
            return found
        while self._partial and not self._open:
            del self._answers[self._partial.pop()]
        part.settle(found)
        return found


_asking = threading.local()


@contextlib.contextmanager
def one_question() -> Iterator[_Question]:
    """The heap stands still meanwhile, so no look-up is made twice."""
    outer = getattr(_asking, "question", None)
    _asking.question = outer or _Question()
    try:
        yield _asking.question
    finally:
        _asking.question = outer


def is_asked() -> bool:
    """A question is under way, so nothing changes before a look-up that is put off now."""
    return getattr(_asking, "question", None) is not None


class Later(Once):
    __slots__ = ("key", "step")

    def __init__(self, source: Others, step: Step, key: Any) -> None:
        super().__init__(source)
        self.step, self.key = step, key

    def look_up(self) -> list[Any]:
        with one_question() as question:
            question.work += len(sources := self.source())
        found = [part for each in sources for part in self.step(each, self.key)]
        more = dict.fromkeys(part for each in found if peek.is_a(each, Others) for part in each.parts())
        return [*(each for each in found if not peek.is_a(each, Others)), *_all_in(list(more))]

    def identity(self) -> tuple[object, ...]:
        return self.source, self.step, self.key


def _all_in(parts: list[Others]) -> list[Any]:
    parts = list(dict.fromkeys(part for each in parts for part in each.parts()))
    searching = next((each for each in parts if hasattr(each, "look_up_with")), None)
    if searching is not None:  # one search serves all that are alike
        found: list[Any] = searching.look_up_with(parts)
        return found
    return [each for part in parts for each in part()]


def listed(found: Iterable[Any], keeps: object = None) -> Others | None:
    """Of objects and `Others`, as a step gives them."""
    things: list[Any] = []
    more: list[Any] = []
    for each in found:
        (more if peek.is_a(each, Others) else things).append(each)
    return merged(Known(things, keeps), *more)


def derived(source: Others | None, step: Step, key: Any) -> Others | None:
    """What the step gives for each of them."""

    def found() -> Iterator[Any]:
        for part in source.parts() if source else ():
            if part.is_few():
                yield from (result for each in part() for result in step(each, key))
            else:
                yield Later(shallow(part), step, key)

    return listed(found()) if source else None


def shallow(part: Others) -> Others:
    """Each step of a walk along links would add a level."""
    return part if part.depth < _MAX_DEPTH else Known(part())


def merged(*options: Others | None) -> Others | None:
    """All of them. Where a loop would pile up parts, they are poured into one that grows."""
    parts = list(dict.fromkeys(part for each in options if each for part in each.parts()))
    if len(parts) <= _MAX_PARTS:
        return Either(parts) if len(parts) > 1 else parts[0] if parts else None
    growing = next((each for each in parts if type(each) is Poured and each.is_large), None) or Poured()
    kept = [each for each in parts if type(each) is AfterJoin][-_MAX_PARTS + 1 :]
    for each in parts:
        if each is not growing and each not in kept:
            growing.pour(each)
    return Either([growing, *kept])


class Poured(PutOff):
    """Many parts as one."""

    __slots__ = ("_former", "_put_off", "_serial")

    def __init__(self) -> None:
        self._former, self._serial = Former(), next(_serials)
        self._put_off: dict[Others, None] = {}

    @property
    def is_large(self) -> bool:
        """Too large to copy. Those who share it get all that is poured into it from now on."""
        return self._former.count() > 4 * FEW

    def pour(self, others: Others) -> None:
        for part in settled(others):
            if type(part) is Poured and not part.is_large:
                self._former.take_over(part._former)
                self._put_off |= part._put_off
            elif part.is_few():
                self._former.add(part())
            elif part is not self:
                self._put_off[part] = None
        if len(self._put_off) > FEW:  # they lead to much the same, so they are looked up together
            parts, self._put_off = list(self._put_off), {}
            with one_question():
                self._former.add(distinct(_all_in(parts)).values())

    def identity(self) -> tuple[object, ...]:
        return (self._serial,)

    def look_up(self) -> list[Any]:
        return _all_in(self.pieces())

    def forget_look_ups(self, crowd: Former) -> None:
        if self._put_off:
            self._former, self._put_off = crowd, {}

    def parts(self) -> Iterable[Others]:
        return self._former.parts() if self._former.crowd() and not self._put_off else (self,)

    def pieces(self) -> list[Others]:
        return [self._former, *self._put_off]

    def is_few(self) -> bool:
        return not self._put_off and self._former.is_few()


def settled(others: Others | None) -> list[Others]:
    """The same, whether or not the branches have ended."""
    parts = others.parts() if others else ()
    return [each for part in parts for each in (settled(Either(part.options)) if type(part) is AfterJoin else [part])]
