"""The healer of the baselines and of a replay. `guardcore run` loads this file into the program's process."""

import itertools
import json
import os

with open(os.environ["HEALER_SCORECARD_SCRIPT"], encoding="utf-8") as _file:
    _script = json.load(_file)
_heals = (itertools.cycle if _script["repeat"] else iter)(_script["heals"])


def heal(crash):
    """One try at each crash: returning None gives up."""
    text, then = next(_heals, (None, None))
    if text is not None:
        crash.submit(text, then=then)
