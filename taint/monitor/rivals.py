"""The errors that skipped code would have raised. A handler could have got one of them, with all that it holds."""

from __future__ import annotations

import traceback
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..bytecode import peek
from ..bytecode.listing import Handler
from . import atoms, callees
from .atoms import Fresh, Method, Value
from .labels import Label
from .others import Former, Known

if TYPE_CHECKING:
    from .engine import Monitor
    from .shadow import Shadow

_WITH_FRAMES = (BaseException, types.TracebackType, types.FrameType)


class Rivals:
    """For one handler. A loop may skip any number of them, so all but the last are kept as classes and objects."""

    __slots__ = ("_classes", "_held", "_last", "label")

    def __init__(self, label: Label) -> None:
        self.label = label
        self._classes: dict[int, type | None] = {}
        self._held, self._last = Former(), Known(())

    def add(self, errors: list[Any], held: list[Any]) -> None:
        earlier = [each for each in self._last() if type(each) is Fresh]
        self._classes |= {id(each.cls): each.cls for each in earlier}
        self._last = Known(errors)
        self._held.add(held)

    def errors(self) -> list[Any]:
        inside = Fresh()
        inside.held = (inside, *self._held())
        earlier = [Fresh(cls) for cls in self._classes.values()]
        for each in earlier:
            each.held = inside.held
        return [*self._last(), *earlier]


def note(monitor: Monitor, shadow: Shadow, label: Label, thrown: Value) -> None:
    """For all the handlers around the frame's instruction, also in its callers."""
    errors = list(map(_kept, atoms.references(thrown)))
    held = _held_by(errors)
    if not held and not any(map(_has_members, errors)):
        return
    for frame, _ in traceback.walk_stack(shadow.frame):
        outer = shadow if frame is shadow.frame else monitor.shadows.get(frame)  # one that is ending has been taken off
        if outer and outer.role == "traced":
            handlers = (each for each in outer.op.handlers() if each.kind not in ("pause", "cleanup"))
            for handler in (*handlers, *[None] * ends_a_task(monitor, outer)):
                outer.rivals.setdefault(handler, Rivals(label.among(None))).add(errors, held)


def ends_a_task(monitor: Monitor, shadow: Shadow) -> bool:
    """A scheduler has called it, and keeps its error for whoever asks."""
    caller = monitor.shadows.get(shadow.frame.f_back) if shadow.frame.f_back else None
    return shadow.role == "traced" and caller is not None and (caller.role == "plumbing" or is_in_pool(caller))


def is_in_pool(shadow: Shadow) -> bool:
    """Its handler only keeps the error for whoever asks for the result."""
    return str(shadow.frame.f_globals.get("__name__")).startswith("concurrent.futures.")


def take(shadow: Shadow, handler: Handler | None) -> Label | None:
    """The label for the handler's error, if it could have been another."""
    found = shadow.rivals.pop(handler, None)
    return found.label.among(Known(found.errors())) if found else None


def note_native(monitor: Monitor, shadow: Shadow, label: Label, held: Iterable[Any]) -> None:
    """The interpreter would have raised one that holds these, as a `KeyError` holds its key."""
    if objects := tuple(each for each in atoms.references(held) if not atoms.is_constant(each)):
        error = Fresh()
        error.held = (error, *objects)
        note(monitor, shadow, label, (error,))


def _kept(error: Any) -> Any:
    """The traceback of one that has really been raised would keep frames alive."""
    if not peek.is_a(error, BaseException) or vars(BaseException)["__traceback__"].__get__(error) is None:
        return error
    copy, inside = Fresh(type(error)), Fresh()
    parts = atoms.references((*vars(BaseException)["args"].__get__(error), *peek.attributes_of(error).values()))
    copy.held = inside.held = (inside, *(each for each in parts if not peek.is_a(each, _WITH_FRAMES)))
    return copy


def _held_by(errors: list[Any]) -> list[Any]:
    """What could be changed or called through them."""
    pending, seen, found = list(errors), set(), []
    for each in pending:
        if id(each) not in seen:
            seen.add(id(each))
            if type(each) is Fresh:
                pending += atoms.references(each.parts())
            elif type(each) is Method and type(each.function) is str:
                pending += atoms.references([each.receiver])
            elif not atoms.is_constant(each) and not peek.is_a(each, type):
                found.append(each)
    return found


def _has_members(error: Any) -> bool:
    """Its class has code or objects that a handler could use."""
    bases = peek.mro(error.cls) if type(error) is Fresh and error.cls else ()
    own = (peek.namespace(each) for each in bases if not callees.is_standard(peek.class_name(each)))
    return any(
        peek.is_code(member) if str(name).startswith("__") else not atoms.is_constant(member)
        for space in own
        for name, member in space.items()
        if name != "__init__"
    )
