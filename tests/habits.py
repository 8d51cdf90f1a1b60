"""The monitor at its two extremes: never at rest, and at rest whenever it can be."""

import itertools

from guardcore.taint.monitor import resting

_consider = resting.Rest.consider


def stay_awake():
    resting.FIRST_WAIT = 1 << 60


def rest_eagerly(folder):
    """It tries before each of the program's first instructions, and then before every third for a while."""
    tries = itertools.count()

    def considering(rest, shadow):
        is_programs = shadow.frame.f_code.co_filename.startswith(folder)
        if is_programs and ((count := next(tries)) < 60 or (count < 600 and not count % 3)):
            _consider(rest, shadow)

    resting.FIRST_WAIT = resting.LONGEST_WAIT = 0
    resting.Rest.consider = considering
