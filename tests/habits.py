"""The monitor at its extremes: never at rest, at rest whenever it can be, handing back at once, and giving up walks."""

import itertools
import random
from pathlib import Path

from guardcore.taint.monitor import ghost_heap, resting
from guardcore.taint.static import prove, results

_consider, _attempt = resting.Rest.consider, ghost_heap.World.attempt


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


def hand_back_eagerly(folder, tries=4):
    """It tries the static proof before each of the next few statements at which it can."""
    resting.FIRST_WAIT = resting.LONGEST_WAIT = resting.FIRST_PROOF = 0
    left = iter(range(tries))

    def considering(rest, shadow):
        rest._unfit_depth = 1 << 30
        rest.is_proof_due = rest.hands_back and shadow.frame.f_code.co_filename.startswith(folder)
        if rest.can_prove(shadow) and resting._is_idle(shadow) and next(left, None) is not None:
            _consider(rest, shadow)
        rest.is_proof_due = False

    resting.Rest.consider = considering


def give_up_walks(folder):
    """As if the skipped code were a large library's. For every other program, half of the walks go through."""
    stay_awake()
    chance = random.Random(Path(folder, "main.py").read_bytes())
    share = chance.choice((0, 0.5))
    ghost_heap.World.attempt = lambda world, action: chance.random() < share and _attempt(world, action)


def take_up(habit, folder):
    """Switches the first static proof off, so that the monitor has to find everything by itself."""
    unproven = results.Flow("budget", "taint", "the test leaves it to the monitor", ())
    prove.prove = lambda question, targets: results.Answer((unproven,))
    ghost_heap.World.attempt = _attempt
    habits = {"eager": rest_eagerly, "handing": hand_back_eagerly, "surveying": give_up_walks}
    stay_awake() if habit == "awake" else habits[habit](folder)
