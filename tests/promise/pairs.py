"""Each idiom in each position that calls for other rules of the guard. A draw at random meets such a pair seldom."""

import itertools
import textwrap

from . import chains, idioms, sparse

_DECIDED, _CHOSEN = chains.TABLES["decided"], chains.TABLES["chosen"]["one"]
_CLEAN, _SURVEYED, _BRANCH = chains.TABLES["clean"]["one"][0], _DECIDED["surveyed"][0], _DECIDED["branch"][0]
_OF_MANY = next(each for each in _CHOSEN if "range(40)" in each and "dict(" in each)
_ROWS, _BOX = ("", "[1]", "IN.append(7)", "own"), ("", "Box(1)", "IN.x = 7", "own.x")
#: Of another class than the object in whose place they are picked.
_OTHERS = ("[]", "Box(0)", "{}", "None")
#: The static pass does not read the first function, and has no model of the second.
_UNSEEN = ("OUT = dict(inspect.getmembers(types.SimpleNamespace(v=own)))['v']", "OUT = io.text_encoding(own)")
_OR_TEXT = "OUT = {1: own}.get(h, '')"


def each_pair():
    for changing in idioms.of("changing"):
        for wrapper in (_SURVEYED, _DECIDED["generator"][0], _DECIDED["call"][-1]):
            yield idioms.program(changing, [_CLEAN], wrapper)
    for text in idioms.of("passing"):
        yield idioms.program((*_ROWS[:2], sparse.IF_THERE, "own"), [_OR_TEXT, text])
        yield idioms.program(_BOX, [_CLEAN, text], _SURVEYED, hoists=False)
        yield idioms.program(_BOX, [_OF_MANY, text], in_function=False)
        yield idioms.program(_BOX, [_CLEAN, text], _BRANCH, hoists=True, in_function=False)
    starts, steps, ends = (sparse.TABLES[each] for each in ("starts", "steps", "ends"))
    for texts in (*itertools.product(starts, ends), *itertools.product(starts, steps, ends[:1])):
        yield idioms.program((*_ROWS[:2], texts[-1], "own"), texts[:-1])
    for at, (step, end) in enumerate(itertools.product(steps, ends[1:])):
        yield idioms.program((*_ROWS[:2], end, "own"), [starts[at % 2], step])
    yield from _with_another_class()
    yield from _out_of_sight()


def _out_of_sight():
    for step in _UNSEEN:
        for changing in idioms.of("changing"):
            yield idioms.program(idioms.with_healed_value(changing), [step])
            yield idioms.program(changing, [step], _BRANCH)
        for text in idioms.of("passing"):
            yield idioms.program((*_BOX[:2], "IN.x = h", "own.x"), [step, text])


def _with_another_class():
    objects = (("", each["new"], change, each["read"]) for each in chains.OBJECTS.values() for change in each["change"])
    # A queue that is joined waits for ever once its worker has failed.
    changing = [each for each in (*objects, *idioms.of("changing")) if "task_done" not in each[0] + each[2]]
    for other, (definitions, new, change, read) in itertools.product(_OTHERS, changing):
        tried = f"try:\n{textwrap.indent(change, '    ')}\nexcept Exception:\n    pass"
        yield idioms.program((definitions, new, tried, read), [f"OUT = ({other}, own)[h]"])
