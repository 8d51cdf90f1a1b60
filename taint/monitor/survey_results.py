"""What surveyed code could have returned or stored, for the program to call or change later."""

from __future__ import annotations

import enum
import types
from collections.abc import Iterator
from typing import Any

from ..bytecode import listing, peek
from . import atoms, callees, natives, unwalked
from .fresh import Fresh, Maker
from .ghost_heap import TooMuch, World
from .names import Names
from .others import Known, Others, listed
from .survey_search import Search
from .unwalked import Marked, Unwalked

#: No program changes their objects.
_CONSTANT = ("typing.", "enum.")
#: A field of the instances that surveyed code could have made, which a later survey uses again.
_MADE = "<surveyed>"
#: Each later change through a reference that the code could have given goes over them all.
_MAX_LISTED = 200


def _give_up(world: World) -> atoms.Value:
    """The library's models advance all that they are handed, so only the frame's own code counts."""
    pending = world.shadow.pending
    is_another_callee = pending and pending.op.kind.startswith("call") and not pending.native
    if not world.walking and not is_another_callee:
        raise TooMuch
    return ()


class Results(Search):
    def _results(self, defined: list[Unwalked]) -> Others | None:
        """Whatever it has met, and new objects that hold that."""
        owners = [each for each, _ in self._owners if not self._is_standard(each)]
        names = Names(())
        names.loaded = self.loaded
        self.code.met.add(each for each in self._seen.values() if callable(each) and atoms.is_live(each))
        code, is_all_changed = Unwalked(names, {}, {}, self.code.met), self._reads_any and self._stores_any
        is_standard = callees.is_standard_scope(self.world.shadow.frame.f_globals)
        if is_standard or not self._is_small:
            met = [] if is_standard else [code]  # each later call in the library would start a larger survey
            return listed([*unwalked.stand_in([*met, *defined]), *([] if is_all_changed else owners)])
        made = self._stand_in(code, defined)
        earlier = {id(each.cls): each for each in self._seen.values() if type(each) is Fresh and _MADE in each.fields}
        classes = (each for each in owners if peek.is_a(each, type) and not peek.is_a(each, enum.EnumType))
        instances = [earlier.get(id(each)) or Fresh(each) for each in classes]
        for each in instances:
            self._fill(each, made)
        given = listed([*owners, *instances, *self._others()]) or Known(())
        code.given = listed([given, *self._behind()]) or given
        if self.code.is_lazy:
            made.makers[None] = Maker(_give_up, None, False)
        return listed([made, given])

    def _fill(self, instance: Fresh, made: Fresh) -> None:
        """Any attribute that the code or the class's constructors store may be anything."""
        assert instance.cls
        functions = (peek.namespace(each).get("__init__") for each in peek.mro(instance.cls))
        codes = [listing.of(each.__code__) for each in functions if type(each) is types.FunctionType]
        initialised = (op.value for code in codes for op in code.ops if op.kind == "store_attribute")
        for name in (*self.stored, *initialised):
            instance.fields[name] = atoms.union([instance.fields.get(name, ()), (made,)])
        instance.fields[_MADE] = ()
        if (
            self._stores_any
            or peek.native_base(instance.cls) is not object
            or callees.extends_the_library(instance.cls)
        ):
            instance.held = atoms.union([instance.held, (made,)])

    def _stand_in(self, code: Unwalked, defined: list[Unwalked]) -> Fresh:
        """That of an earlier survey, if this one has met it and so all that it stands for. They would pile up."""
        earlier = (each for each in self._seen.values() if type(each) is Fresh and each.cls is None)
        made = next(filter(unwalked.is_surveyed, earlier), None)
        (new,) = unwalked.stand_in([code, *defined])
        if made is None:
            return new
        known = {id(each.names) for each in made.held if type(each) is Unwalked}
        kept = (each for each in made.held if type(each) is not Unwalked or not each.met)
        made.held = (code, *kept, *(each for each in defined if id(each.names) not in known or each.cells))
        made.fields.update(dict.fromkeys(new.fields.keys() - made.fields.keys(), (made,)))
        return made

    def _others(self) -> Iterator[Any]:
        """The objects of the library's classes that it has met."""
        yield from (each for each, _ in self._owners if self._is_standard(each) and self._is_the_programs(each))
        yield from self._logging
        yield from (each for each in self._seen.values() if peek.is_a(each, peek.SUSPENDED))

    def _behind(self) -> Iterator[Any]:
        """Listed openly, any native code would call these functions, and each result would have all in these lists."""
        yield from (each for each, _ in self._owners if type(each) is types.FunctionType)
        containers = [each for each in self._seen.values() if atoms.is_live(each) and natives.is_container(each)]
        if 0 < len(containers) <= _MAX_LISTED:
            yield Marked(list(map(self.monitor.marks.make, containers)))

    def _is_the_programs(self, owner: Any) -> bool:
        """Its class is the standard library's, but it is no part of that."""
        if peek.is_a(owner, type):
            return self.monitor.protected.resolve(callees.class_name(owner)) is not owner
        return not peek.is_a(owner, (types.ModuleType, types.FunctionType)) and not callees.class_name(
            type(owner)
        ).startswith(_CONSTANT)
