"""The call that a live frame is waiting for, while its statement is evaluated again."""

from __future__ import annotations

import attrs

from ...ir import nodes as ir
from .. import calls, modules
from ..args import Args
from ..frames import Frame
from ..heap import Class, Function, Obj
from ..native import standard
from ..run import Run
from ..values import Value, join, one, unknown


@attrs.define
class Pending:
    caller: Frame
    code: ir.Code
    result: Value
    #: The first argument of the running call.
    receiver: Value
    #: How many calls in the statement could be the running one.
    matches: int = 0

    def result_of(self, run: Run, function: Function) -> Value | None:
        if function.code is not self.code:
            return None
        self.matches += 1
        run.volatile += 1  # the same arguments would not give this result again, so a cache has to keep it
        if function.code.is_async:
            identity = modules.external(run, "_model.either")
            return calls.call(run, standard.standin(run, "_step_later"), Args([identity, self.result]))
        return self.result

    def instance_of(self, cls: Class) -> Value | None:
        """The object whose `__init__` is running."""
        if self.code.name != "__init__" or not all(isinstance(a, Obj) and a.cls is cls for a in self.receiver.atoms):
            return None
        self.matches += 1
        return self.receiver

    def already_called(self, frame: Frame, result: Value) -> Value:
        """A call earlier in the statement has really run before, and then it may have given something else."""
        if self.matches or frame is not self.caller:
            return result
        made_by = {getattr(atom, "cls", None) for atom in (*result.atoms, *self.receiver.atoms)}
        if result.atoms and len(made_by) == 1 and isinstance(made_by.pop(), Class):  # as in `Worker().run()`
            return self.receiver
        return join(result, one(unknown("the frame does not show what an earlier call in this statement returned")))
