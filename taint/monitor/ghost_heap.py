"""The heap as the ghost walk sees it: live objects, and over them what the skipped code would have written."""

from __future__ import annotations

import builtins
import collections
import contextlib
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from guardcore.sinks.policy import Sink

from ..bytecode import memory, peek
from ..bytecode.listing import Op
from . import atoms, callees, iterators, judging, lifetimes, marks, natives, reshaping, rivals, unwalked
from .atoms import DATA, UNKNOWN, Closure, Fresh, Value, union
from .delays import ANY, CLASSES, Delay, Entry, Places
from .fresh import Maker
from .labels import Label, Stop, Violation
from .others import Known, one_question
from .shadow import Shadow

if TYPE_CHECKING:
    from .engine import Monitor

#: Instructions walked, and objects looked at, for one branch.
BUDGET = 50_000
#: Each walk in the standard library that spends its budget halves that of the next one there, so many times.
#: Once a framework has been surveyed, little is left to save, and all walks get that least budget.
_MAX_HALVINGS = 4
_MAX_CALLS = 45
_MAX_EARLIER = 4
_BEHAVIOUR = ("__defaults__", "__kwdefaults__", "__class__", "__bases__", "__code__", "__dict__")


def _holder(owner: object) -> object:
    own = peek.own_dict(owner)
    return owner if own is None else own


class TooMuch(Exception):
    """The walk has spent its budget, or has met code that it cannot follow."""


class World:
    def __init__(self, monitor: Monitor, shadow: Shadow, label: Label, *, wary: bool) -> None:
        self.monitor, self.marks, self.shadow, self.label, self.wary = monitor, monitor.marks, shadow, label, wary
        self.place = (shadow.frame.f_code.co_filename, shadow.op.line)
        #: The real path runs this code too, so it is followed but changes nothing.
        self.muted = False
        #: No generator or thread lies between the branch and the code that is being walked.
        self.is_in_order = False
        #: That of the code that is being walked, the least from now on, and that of the entry which covers it.
        self.delay = self._least_delay = self._noted_delay = Delay.NONE
        #: The frame or the generator that would have waited.
        self.waiter: object = shadow.frame
        self.put_off: dict[tuple[Op, Delay], Entry] = {}
        self.places = Places()
        self.references: dict[int, Any] = {}
        #: The globals of the code that is being walked.
        self.scope = shadow.frame.f_globals
        self.closures: dict[Op, Closure] = {}
        #: The dictionaries that it has made for a `**` parameter. Whatever changes one leaves something in it.
        self.keywords: set[int] = set()
        #: The results of this round's calls.
        self.results: dict[object, Value] = {}
        self.under_way: set[tuple[object, object]] = set()
        #: The instructions whose callbacks are being walked.
        self.calling_back: list[Op] = []
        #: The functions that are being walked, and the parameters that all their calls share once there are many.
        self.walking: list[int] = []
        self.contexts: collections.Counter[int] = collections.Counter()
        self.shared: dict[object, Value] = {}
        #: A function of the program's would have raised, or ended the process, on some path.
        self.may_raise = False
        #: It has read something that can change, written something, or met a sink.
        self.impure = False
        self._written: dict[tuple[int, object], Value] = {}
        self._made: dict[object, Fresh] = {}
        self._own: set[int] = set()
        self._token = object()
        self._taken_in: dict[int, Fresh] = {}
        self._changes = self.spent = 0
        self._merged_before = atoms.merged()
        self._is_standard = callees.is_standard_scope(self.scope)
        halvings = _MAX_HALVINGS if monitor.standing else monitor.spent_budgets * self._is_standard
        self._budget = BUDGET >> min(halvings, _MAX_HALVINGS)

    def until_stable(self, action: Callable[[], object]) -> None:
        """What one round writes, an earlier read may have missed."""
        seen = -1
        with one_question():
            while seen != self._changes:
                seen = self._changes
                self.results.clear()
                self.contexts.clear()
                action()
        if "thrown" in self.shared and not self.muted:
            rivals.note(self.monitor, self.shadow, self.label, self.thrown)
        if self.put_off:
            self.monitor.overdue.keep(self)

    def attempt(self, action: Callable[[], object]) -> bool:
        """False if it is too much. Not raised, since a running generator holds the error that is being handled,
        and would lead a survey through it to the monitor's own objects."""
        try:
            with self.monitor.analysing:
                self.until_stable(action)
        except TooMuch:
            return False
        return True

    @property
    def is_late(self) -> bool:
        """The code would have run at a later time, when numbers and texts in the heap may be others."""
        return bool(self.delay)

    def become_late(self) -> None:
        """The code waits here. The next round takes all of it as late."""
        self._changes += not self._least_delay
        self._least_delay = Delay.WAITS
        self.delay = max(self.delay, Delay.WAITS)

    def take_up(self, delay: Delay) -> None:
        """This walk repeats one of late code."""
        self.delay = self._noted_delay = delay

    @contextlib.contextmanager
    def putting_off(self, is_put_off: bool) -> Iterator[None]:
        before, self.delay = self.delay, Delay.PUT_OFF if is_put_off else self.delay
        yield
        self.delay = max(before, self._least_delay)

    @property
    def needs_entry(self) -> bool:
        return self.delay > self._noted_delay and not self.muted

    @contextlib.contextmanager
    def entering(self, entry: Entry) -> Iterator[None]:
        if known := self.put_off.get((entry.start, entry.delay)):
            entry = entry._replace(state=[union(each) for each in zip(known.state, entry.state, strict=True)])
        self.put_off[entry.start, entry.delay] = entry
        before, self._noted_delay = self._noted_delay, entry.delay
        yield
        self._noted_delay = before

    def _reads(self, owner: int, key: object) -> None:
        if self._noted_delay and not self.muted:
            self.places.read.setdefault(owner, set()).add(key)

    def made_by(self, lazy: Value, site: object, again: Callable[[World], Value], parts: Value) -> None:
        """What these do when they are advanced depends on the heap at that time."""
        for each in (each for each in lazy if type(each) is Fresh and id(each) in self._own):
            each.makers[site] = Maker(again, self._token, self.is_late, parts)

    def make_again(self, lazy: Fresh) -> Value:
        """Gives what it would yield, if it was made for another time than this."""
        stale = {(id(lazy), site, self.is_late): each for site, each in lazy.makers.items() if self._is_stale(each)}
        makers = [each for key, each in stale.items() if key not in self.results]
        self.results |= dict.fromkeys(stale, ())
        return self.elements(union(each.again(self) for each in makers)) if makers else ()

    def _is_stale(self, maker: Maker) -> bool:
        return maker.walk is not self._token or (self.is_late and not maker.is_late)

    def spend(self, amount: int) -> None:
        self.spent += amount
        self._afford(0)

    def _afford(self, to_merge: int) -> None:
        merged = atoms.merged() - self._merged_before + to_merge
        if self.spent + merged // 10 > self._budget or len(self.walking) > _MAX_CALLS:
            self.monitor.spent_budgets += self._is_standard
            raise TooMuch

    def note(self) -> Label:
        return Label(
            self.label, *self.place, "this is skipped, and what it would have written is left unwritten"
        ).among(None)

    def stop(self, rule: str, message: str, sink: Sink | None = None) -> NoReturn:
        raise Stop(
            Violation(rule, message, Label(self.label, *self.place, message).path(), sink.name if sink else None)
        )

    def skipped(self, sink: Sink) -> None:
        if not self.muted and not judging.is_exempt(self.monitor, self.shadow, sink):
            rule, what = ("skipped-check", "") if sink.kind == "check" else ("skipped-state", "a write to ")
            self.stop(rule, f"{what}{judging.what(sink)} is skipped", sink)

    def refer(self, value: Value) -> None:
        self.references |= {id(each): each for each in value}

    def may_keep(self, values: list[Value]) -> None:
        for value in values if self.monitor.watches_lives and not self.muted else ():
            self.refer(tuple(each for each in value if not peek.is_exactly(each, peek.SUSPENDED)))

    def fresh(self, site: object, held: Value = (), cls: type | None = None) -> Fresh:
        made = self._made.setdefault((site, id(cls)), Fresh(cls))
        self._own.add(id(made))
        self.put(made, peek.ABSENT, held)
        return made

    def place_of(self, value: Value, *, is_written: bool = False) -> Value:
        """Where nothing is known of an object, one stands for all such, so that what is put into it is found again."""
        if any(each is not DATA and type(each) is not atoms.Method for each in value):
            return value
        unknown = self.fresh("unknown")
        return (
            (*value, unknown)
            if is_written or any(map(atoms.references, (unknown.held, *unknown.fields.values())))
            else value
        )

    def nested(self, site: object, held: Value) -> Value:
        """Something new that holds these, at any depth."""
        made = self.fresh(site, held)
        self.put(made, peek.ABSENT, (made,))
        return (made,)

    def put(self, made: Fresh, key: Any, value: Value) -> None:
        old = made.held if key is peek.ABSENT else made.fields.get(key, ())
        new = union([old, value])
        self.spend(len(new) // 4)
        if atoms.grows(old, new):
            self._changes += 1
        if key is peek.ABSENT:
            made.held = new
        else:
            made.fields[key] = new

    def share(self, key: object, value: Value) -> Value:
        """All that has been given under this key."""
        old = self.shared.get(key, ())
        new = self.shared[key] = union([old, value])
        self._changes += atoms.grows(old, new)
        return new

    @property
    def thrown(self) -> Value:
        return self.shared.get("thrown", UNKNOWN)

    def sent(self, more: Value = ()) -> Value:
        """What any generator may have been sent."""
        return self.share("sent", (DATA, *atoms.references(more)))

    def throw(self, errors: Value) -> None:
        """Any handler on the way may get one of these."""
        if held := tuple(each for each in atoms.references(errors) if not peek.is_a(each, type)):
            self.share("thrown", (DATA, *held))

    def loaded(self, value: Any, label: Label | None) -> Value:
        """A live value. If it is healed, it could have been any other."""
        if type(value) is atoms.OneOf:
            return union([tuple(value), self.loaded(DATA, label)])
        if value is memory.NULL:
            return (value,)
        if value is not None and peek.behind_proxy(value) is None:  # any use of it fails
            return DATA, self.fresh("dead proxy")
        if (value := peek.behind_proxy(value)) is peek.ABSENT:
            return UNKNOWN
        return union([(value, DATA), tuple(label.alternatives(value))]) if label else (value,)

    def read(self, owner: object, key: object, value: Any, label: Label | None) -> Value:
        self._reads(id(owner), key)
        is_open = (self.wary and marks.is_scalar(value)) or (self.is_late and not label and atoms.is_constant(value))
        found = UNKNOWN if is_open else self.loaded(value, label)
        is_settled = type(key) is str and key.isupper() and atoms.is_constant(value)
        self.impure = self.impure or not (
            is_settled or callable(value) or peek.is_a(value, (types.ModuleType, re.Pattern))
        )
        written = [self._written.get((id(owner), each), ()) for each in (key, ANY)]
        return union([found, *written]) if any(written) else found

    def _write(self, owner: object, key: object, value: Value) -> Label | None:
        """Gives the label for the place, unless the walk is muted."""
        old = self._written.get((id(owner), key), ())
        new = self._written[id(owner), key] = union([old, value, UNKNOWN])
        self._changes, self.impure = self._changes + atoms.grows(old, new), True
        held = atoms.references(new)
        self.refer(tuple(held))
        if self.muted:
            return None
        if self._noted_delay:
            self.places.written.setdefault(id(owner), set()).add(key)
        for sink, name in mark.guard if (mark := self.marks.of(owner)) else ():
            if name is None or name == key or key is ANY:
                self.skipped(sink)
        return self.note().among(Known(held) if held else None)

    @property
    def is_prompt(self) -> bool:
        """The code would run now, with nothing before it that the walk has not seen. A callback may run at any time."""
        return self.is_in_order and not self.under_way and not self.is_late

    def is_empty(self, value: Value) -> bool:
        return bool(value) and all(map(self._is_empty, value))

    def _is_empty(self, thing: Any) -> bool:
        if id(thing) in self.keywords:
            return thing.whole() is thing and not thing.held and not thing.fields
        if not self.is_prompt or not peek.is_exactly(thing, (list, dict, set)) or len(thing) or self.marks.of(thing):
            return False
        return all(owner != id(thing) for owner, _ in self._written)

    def _drop(self, thing: object, label: Label | None) -> None:
        lifetimes.decided(self.monitor, self.shadow, thing, label)

    def cell(self, cell: Any) -> Value:
        if type(cell) is types.CellType:
            return self.read(cell, None, peek.cell_content(cell), self.marks.whole(cell))
        return cell.held or UNKNOWN if type(cell) is Fresh else UNKNOWN

    def set_cell(self, cell: Any, value: Value) -> None:
        if type(cell) is Fresh:
            self.put(cell, peek.ABSENT, value)
        elif type(cell) is types.CellType and (label := self._write(cell, None, value)):
            self._drop(peek.cell_content(cell), label)
            self.marks.set_cell(cell, label.joined(self.marks.whole(cell)))

    def name(self, scopes: list[Any], name: str) -> Value:
        for scope in (*scopes, vars(builtins)):
            self._reads(id(scope), name)
            if type(scope) is Fresh and name in scope.fields:
                return scope.fields[name]
            if peek.is_a(scope, dict) and (name in scope or (id(scope), name) in self._written):
                return self.read(scope, name, dict.get(scope, name, peek.ABSENT), self.marks.key(scope, name))
        return UNKNOWN

    def set_name(self, scope: Any, name: str, value: Value) -> None:
        module = sys.modules.get(dict.get(scope, "__name__", "")) if type(scope) is dict else None
        if module is not None and peek.own_dict(module) is scope:
            self.set_attribute(module, name, value)
        else:
            self.set_item(scope, (name,), value)

    def attribute(self, owner: Any, name: str) -> Value:
        label = self.marks.attribute(owner, name)
        if element := self.marks.tuple_field(owner, name):
            label = element.joined(label)
        found = self.read(_holder(owner), name, peek.stored(owner, name), label)
        return union([found, self.written_to_class(owner if peek.is_a(owner, type) else type(owner), name)])

    def names_given_to(self, owner: Any) -> list[str]:
        """The attributes that it may have only because of healed state, or of the skipped code."""
        holder = _holder(owner)
        self._reads(id(holder), ANY)
        names = [name for each, name in self._written if each == id(holder)]
        names += mark.keys if (mark := self.marks.of(holder)) else ()
        return [each for each in names if type(each) is str]

    def own_attribute(self, owner: Any, name: str) -> Value:
        """What could hide the member of its class, because of healed state or of the skipped code."""
        own = peek.own_dict(owner)
        self._reads(id(own), name)
        mark = self.marks.of(own) if own is not None else None
        label = mark.keys.get(name) if mark else None
        return union([self._written.get((id(own), name), ()), tuple(label.alternatives(None)) if label else ()])

    def inherited(self, cls: type, name: str, after: type) -> Value:
        """The members that `super` may find, as they are stored."""
        holders = [each for each in map(peek.class_dict, peek.classes_after(cls, after)) if name in each]
        label = self.marks.class_attribute(cls, name, after)
        found = self.read(holders[0], name, holders[0][name], label) if holders else ()
        return union([found, self.written_to_class(cls, name, after)])

    def written_to_class(self, cls: type, name: str, after: type | None = None) -> Value:
        """What the class has under this name only because of healed state, or of the skipped code."""
        bases = [peek.class_dict(each) for each in peek.classes_after(cls, after) if not peek.is_native_class(each)]
        label = self.marks.class_attribute(cls, name, after)
        self._reads(CLASSES, name)
        written = (self._written.get((id(each), name), ()) for each in bases)
        return union([*written, tuple(label.alternatives(None)) if label else ()])

    def set_attribute(self, owner: Any, name: str, value: Value) -> None:
        file = str(dict.get(self.scope, "__file__"))
        if not self.muted and judging.is_unfollowed(self.monitor, file, owner, name, list(value)):
            self.stop("unread-code", judging.UNFOLLOWED)
        self._set_attribute(owner, name, value)
        if not self.muted and (name in _BEHAVIOUR or (name in reshaping.NAMES and peek.is_a(owner, type))):
            raise TooMuch  # it changes what later code does

    def set_any_attribute(self, owner: Any, value: Value) -> None:
        self.change(owner, value)
        if peek.is_a(owner, type) and not self.muted:
            reshaping.decide(self.marks, [owner], self.note())
            if any(callable(each) or not atoms.is_live(each) for each in atoms.references(value)):
                raise TooMuch  # it could run as a special method
        if atoms.is_live(owner) and not marks.is_scalar(owner):
            for sink in (
                each for name in self.monitor.targets.state for each in self.monitor.protected.state(owner, name)
            ):
                self.skipped(sink)
            self.marks.note_class(owner, [marks.ANY_KEY])
            self.change(peek.own_dict(owner), value)

    def _set_attribute(self, owner: Any, name: str, value: Value) -> None:
        if type(owner) is Closure:
            self.put(owner.own, name, value)
        elif type(owner) is Fresh:
            self.put(owner, name, value)
        elif not atoms.is_live(owner):
            for sink, _ in self.monitor.targets.state.get(name, ()):
                self.skipped(sink) if not sink.pack else None
        elif atoms.is_live(owner) and not marks.is_scalar(owner):
            for sink in self.monitor.protected.state(owner, name):
                self.skipped(sink)
            if marks.is_raw_memory(owner):
                self.change(owner)
            if label := self._write(_holder(owner), name, value):
                self._drop(peek.stored(owner, name), label)
                label = label.joined(self.marks.attribute(owner, name))
                self.marks.set_attribute(owner, name, label, reshapes=label)

    def item(self, container: Any, key: Value) -> Value:
        index = atoms.known(key)
        if type(container) is Fresh:
            if index in container.fields:
                return union([container.fields[index], container.held])
        elif peek.is_a(container, dict) and index is not peek.ABSENT and dict.__contains__(container, index):
            found = self.read(container, index, dict.get(container, index), self.marks.key(container, index))
            mark = self.marks.of(container)  # healed keys may have put any of its candidates here
            return union([found, tuple(mark.candidates())]) if mark and mark.shape and mark.candidates else found
        elif (
            peek.is_exactly(container, (list, tuple))
            and type(index) is int
            and -len(container) <= index < len(container)
            and not self.marks.position(container, index)
            and not (self.wary and type(container) is list)
        ):
            label = self.marks.element(container, container[index], index % len(container))
            self._reads(id(container), ANY)
            return self.read(container, index, container[index], label)
        return self.elements((container,))

    def elements(self, value: Value) -> Value:
        ids = set(map(id, value))
        for thing in filter(atoms.is_live, atoms.references(value)) if self._noted_delay else ():
            for each in [thing] if peek.is_a(thing, marks.COLLECTIONS) else marks.reachable([thing], deep=False):
                self._reads(id(each), ANY)
        written = (each for (owner, _), each in self._written.items() if owner in ids)
        found = union([atoms.elements(value, self.marks, self._afford), *written])
        self.spend((len(found) + len(value) + len(self._written) // 8) // 2)
        is_crowded = sum(type(each) is Fresh and id(each) not in self._own for each in found) > _MAX_EARLIER
        return self._merged(found) if is_crowded else found

    def _merged(self, value: Value) -> Value:
        """The objects that earlier walks have made, as one for each class."""
        return union(
            (self._stand_in(each) if type(each) is Fresh and id(each) not in self._own else each,) for each in value
        )

    def _stand_in(self, earlier: Fresh) -> Fresh:
        made = self.fresh("earlier", cls=earlier.cls)
        if id(earlier) not in self._taken_in:
            self._taken_in[id(earlier)] = earlier
            made.makers.update(earlier.makers)
            self.put(made, peek.ABSENT, self._merged(earlier.held))
            for key, value in list(earlier.fields.items()):
                self.put(made, key if earlier.cls else peek.ABSENT, self._merged(value))
        return made

    def fill_in(self, mapping: Any, key: Value, value: Value) -> None:
        """Only if it lacks the key."""
        self.set_item(mapping, key, value)

    def set_item(self, container: Any, key: Value, value: Value | None) -> None:
        index = atoms.known(key)
        if type(container) is Fresh:
            self.put(container, index, value or ())
            for each in self._behind(container):
                self.set_item(each, key, value)
        elif peek.is_a(container, dict) and index is not peek.ABSENT:
            if label := self._write(container, index, value or ()):
                self._drop(dict.get(container, index), label)
                label = label.joined(self.marks.key(container, index))
                reshapes = value is None or not dict.__contains__(container, index)
                self.marks.set_key(container, index, label, reshapes=label if reshapes else None)
        elif type(container) is tuple and type(index) is int and container:  # it was meant to be changed
            self.marks.set_key(container, index % len(container), self._write(container, ANY, value or ()))
        elif type(container) is list and value and type(index) is int and -len(container) <= index < len(container):
            self.marks.set_element(container, container[index], label := self._write(container, ANY, value))
            self._drop(container[index], label)
        else:
            self.change(container, value or ())

    def change(self, thing: Any, added: Value = (), *, appends: bool = False) -> None:
        """It would have been changed in place."""
        if type(thing) is Fresh:
            self.put(thing, peek.ABSENT, added or (UNKNOWN if id(thing) in self.keywords else ()))
            for each in self._behind(thing):
                self.change(each, added, appends=appends)
        elif atoms.is_live(thing) and natives.is_changeable(thing) and (label := self._write(thing, ANY, added)):
            self.marks.add_candidates(thing, label.others)
            if appends and type(thing) is list:
                self.marks.set_shape(thing, label.among(None), stable=len(thing))
            else:
                self._drop(thing if peek.is_a(thing, marks.COLLECTIONS) else None, label)
                self.monitor.mutate(thing, label.among(None))
                self.marks.set_whole(peek.own_dict(thing) if peek.native_base(type(thing)) is object else None, label)

    def _behind(self, made: Fresh) -> list[Any]:
        """The containers that it stands for, if it is such a stand-in."""
        things = unwalked.given(made)
        self.spend(len(things))
        return [each for each in things if atoms.is_live(each) and natives.is_container(each)]

    def consume(self, iterator: Any) -> None:
        """It would have been advanced."""
        if not self.muted and atoms.is_live(iterator) and iterators.is_iterator(iterator):
            iterators.Source(self.monitor, iterator, None).advanced(self.note())
