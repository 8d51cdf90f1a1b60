"""One object of each class among many alternatives.

Most instructions only ask whether some class is among them. To list a large table for each would take quadratic time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..bytecode import peek
from .fresh import Fresh, Method
from .holding import distinct, got, hold
from .others import Others, one_question

#: Beyond the first objects, samples serve one more question for so many. Then they are taken anew: the heap changes.
_ALWAYS_LISTED, _OBJECTS_FOR_EACH_USE = 200, 32
_MAX_KEPT = 256


class _Samples:
    def __init__(self, part: Others) -> None:
        with one_question() as question:
            before, things = question.work, part()
            self.uses = (max(len(things), question.work - before) - _ALWAYS_LISTED) // _OBJECTS_FOR_EACH_USE
        by_class = dict(zip(map(id, map(type, things)), things, strict=True))
        made = (each for each in things if type(each) is Fresh or type(each) is Method)
        self.held = [hold(_emptied(each), 0) for each in (*by_class.values(), *made)]


def _emptied(thing: Any) -> Any:
    """A sample keeps nothing else alive."""
    return type(thing)() if peek.is_exactly(thing, (list, tuple, dict, set)) else thing


_kept: dict[int, _Samples] = {}


def where(others: Others | None, test: Callable[[Any], object]) -> list[Any]:
    """Those that pass a test which goes by their class."""
    found: list[Any] = []
    with one_question():
        for part in others.parts() if others else ():
            found += filter(test, part() if part.is_few() else _unless_ruled_out(part, test))
    return list(distinct(found).values())


def _unless_ruled_out(part: Others, test: Callable[[Any], object]) -> list[Any]:
    samples = _kept.get(key := hash(part))
    if samples and samples.uses > 0:
        samples.uses -= 1
    else:
        _kept.clear() if len(_kept) >= _MAX_KEPT else None
        samples = _kept[key] = _Samples(part)
    return part() if any(each is None or test(each) for each in map(got, samples.held)) else []


def let_go() -> list[object]:
    held: list[object] = list(_kept.values())
    _kept.clear()
    return held
