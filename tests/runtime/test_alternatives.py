"""Two look-ups of one method are one alternative. Otherwise the alternatives multiply with each walk."""

import types
import typing

import pytest

from guardcore.taint.monitor import atoms, holding


class Job:
    def run(self):
        pass

    def stop(self):
        pass


@pytest.mark.parametrize("once", [lambda things: holding.distinct(things).values(), lambda each: atoms.union([each])])
@pytest.mark.parametrize("bind", [lambda method: method.__format__, lambda method: types.MethodType(print, method)])
def test_method_of_a_method(once, bind):
    job, other = Job(), Job()
    assert len(once((bind(job.run), bind(job.run)))) == 1
    assert len(once((bind(job.run), bind(job.stop), bind(other.run)))) == 3


def test_an_object_whose_weak_references_would_dangle_is_kept():
    held = holding.hold(typing.ParamSpecArgs("first"), 0)
    later = [typing.ParamSpecArgs("later") for _ in range(9)]  # one of them would take its place in memory
    assert holding.got(held).__origin__ == "first"
    assert all(each is not holding.got(held) for each in later)
