"""A table of models, filled by a decorator."""

from __future__ import annotations

from collections.abc import Callable

from ..args import Args
from ..heap import Obj
from ..run import Run
from ..values import NOTHING, Value, join

Model = Callable[[Run, Args], Value]
Method = Callable[[Run, Obj, Args], Value]


class Models(dict[str, Model]):
    def function(self, *names: str) -> Callable[[Model], Model]:
        def register(model: Model) -> Model:
            self.update(dict.fromkeys(names, model))
            return model

        return register

    def method(self, *names: str) -> Callable[[Method], Method]:
        """The model is called for each object that the receiver may be."""

        def register(method: Method) -> Method:
            def model(run: Run, args: Args) -> Value:
                receiver, result = args.get(0), NOTHING
                with run.under(receiver.taint):
                    for atom in receiver.atoms:
                        if isinstance(atom, Obj):
                            mark = run.heap.now
                            result = join(result, method(run, atom, args.rest()))
                            if len(receiver.atoms) > 1:
                                run.heap.rejoin(mark)
                return result.tainted(receiver.taint)

            self.update(dict.fromkeys(names, model))
            return method

        return register


def of(cls: str, names: str) -> list[str]:
    return [f"{cls}.{name}" for name in names.split()]
