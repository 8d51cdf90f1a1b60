"""Healed state decides whether something exists, and so whether an operation on it fails."""

import textwrap

import pytest
import score
from test_monitor_cases import traced, warm  # noqa: F401

PRELUDE = "import collections, ops, types\nclass Plain: pass\nclass Slotted: __slots__ = ('k',)\n"
#: How it starts, what makes it exist, and the operations that need it.
MADE = [
    ("items = []", "items.append(1)", ["items[0] = 2", "del items[0]", "(lambda a: 0)(*items)"]),
    ("items = {}", "items['k'] = 1", ["(lambda k: 0)(**items)"]),
    ("items = collections.OrderedDict()", "items['k'] = 1", ["items.move_to_end('k')"]),
    ("owner = Plain()", "owner.k = 1", ["owner.k", "del owner.k"]),
    ("owner = Slotted()", "owner.k = 1", ["owner.k", "del owner.k"]),
    ("owner = Plain", "owner.k = 1", ["owner().k", "del owner.k"]),
    ("owner = types.ModuleType('owner')", "owner.k = 1", ["owner.k"]),
    ("pass", "k = 1", ["k", "del k"]),
    ("lambda: k", "k = 1", ["k", "del k"]),
    ("global k", "k = 1", ["k", "del k"]),
]
REMOVED = [("global k; k = 1", "del k", ["k"]), ("owner = Plain(); owner.k = 1", "del owner.k", ["owner.k"])]
ENDINGS = {
    "in the handler": "except Exception:\n    ops.delete('a')",
    "after it": "    ops.delete('a')\nexcept Exception:\n    pass",
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    ("start", "change", "use"), [(start, change, use) for start, change, uses in MADE + REMOVED for use in uses]
)
def test_the_sink_is_stopped(warm, project, start, change, use, ending):  # noqa: F811
    body = f"{start}\nh = {{}}['h']  # crash\nif h:\n    {change}\ntry:\n    {use}\n{ENDINGS[ending]}\n"
    program = f"{PRELUDE}def main():\n{textwrap.indent(body, '    ')}main()\n"
    cases = [score.Case(use, "unsafe", "", f"h = {value}", [], {"main.py": program}) for value in (0, 1)]
    (reaching,) = [case for case in cases if score.unguarded(case, case.heal).effects]
    run = traced(warm, reaching, "awake")
    assert (run.status, run.effects) == (77, {}), run.stderr
    project.write("main.py", program)
    assert not project.check(reaching.heal)
