"""If two heals lead to different protected operations, the static pass refuses and the monitor stops in time."""

import ast
import random
import sys
from collections import Counter

import mutations
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from . import (
    borders,
    chains,
    discovery,
    ducks,
    errors,
    failing,
    getters,
    halves,
    heirs,
    idioms,
    later,
    methods,
    oracle,
    partners,
    programs,
    refusals,
    showing,
    shrinking,
    sparse,
    trials,
    variations,
)


@pytest.fixture
def bench(tmp_path):
    with trials.Bench(tmp_path) as opened:
        yield opened


def test_generated_programs(bench):
    seen = Counter()

    # Hypothesis would shrink the random choices, which takes far longer than shrinking the program.
    @settings(
        max_examples=100,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True))
    def holds(source):
        trial = bench.trial(source, families=["mixed"])
        seen.update([*trial.facts, *trial.program.constructs])
        assert not trial.faults, shrinking.shrink(bench, trial)

    holds()
    # The test means something only if all kinds of program turn up.
    assert seen["influence"] > 50
    assert seen["influence, stopped in time"] > 0.8 * seen["monitored runs"]
    assert seen["no influence, allowed"] > 3
    assert all(seen[f"sink/{kind}"] for kind in ("call", "check", "state"))


def test_chains(bench):
    seen = Counter()
    for number in range(50):
        trial = bench.trial(random.Random(number), families=["chains"])
        seen.update([*trial.facts, *trial.program.constructs])
        assert not trial.faults, trial
    assert seen["influence"] > 45
    assert all(seen[f"chain/{start}"] > 5 for start in ("clean", "chosen", "carried"))


@pytest.mark.parametrize("part", range(8))
def test_each_template(tmp_path, part):
    shortest = [
        *chains.each_template(),
        *sparse.each_template(),
        *idioms.each_idiom(["tested"]),
        *halves.each_tested(),
        *methods.each_template(),
        *later.each_template(),
        *partners.each_template(),
        *errors.each_template(),
        *failing.each_template(),
        *getters.each_template(),
        *borders.each_site(),
        *variations.each_template(),
    ]
    with trials.Bench(tmp_path, in_place=True) as bench:
        found = [bench.judge(each, "s1", bench.oracle.demands(each)["s1"]) for each in shortest[part::8]]
    assert not "\n".join(str(trial) for trial in found if trial.faults)
    assert sum("influence" in trial.facts for trial in found) > 0.9 * len(found)


def test_surveys_in_the_place_of_walks(tmp_path, monkeypatch):
    monkeypatch.setenv("PROMISE_HABIT", "surveying")
    with trials.Bench(tmp_path, in_place=True) as bench:
        shortest = [*methods.each_template(), *partners.each_template()][::8]
        found = [bench.judge(each, "s1", bench.oracle.demands(each)["s1"], engines=["monitor"]) for each in shortest]
    assert not "\n".join(str(trial) for trial in found if trial.faults)
    assert sum("influence" in trial.facts for trial in found) > 25


def test_found_by_trying_the_library(bench):
    tables = discovery.discover(["bisect", "graphlib"])
    assert ["", "[3, 1]", "bisect.insort(IN, 7)", "own"] in tables["changing"]
    found = [bench.judge(each, "s1", bench.oracle.demands(each)["s1"]) for each in idioms.each_of(tables)]
    assert not "\n".join(str(trial) for trial in found if trial.faults)


def test_refusals_found_by_trying_the_library(bench):
    programs = refusals.each_refusal(["copy"])
    assert any("copy.deepcopy([" in each.source for each in programs)
    found = [bench.judge(each, "s1", bench.oracle.demands(each)["s1"]) for each in programs]
    assert not "\n".join(str(trial) for trial in found if trial.faults)


@pytest.mark.parametrize(
    ("search", "module", "expected"),
    [
        (heirs, "datetime", "str(IN)"),
        (ducks, "heapq", "heapq.heappush([IN], 7)"),
        (ducks, "shlex", "shlex.split(IN)"),
        (ducks, "string", "string.capwords(IN)"),
        (showing, "operator", "operator.itemgetter(IN)"),
    ],
    ids=lambda each: getattr(each, "__name__", each),
)
def test_calls_and_results_found_by_trying_the_library(tmp_path, search, module, expected):
    tables = search.discover([module])
    assert expected in str(tables)
    chosen = {
        name: [each for at, each in enumerate(found) if at % 4 == 0 or expected in str(each)]
        for name, found in tables.items()
    }
    with trials.Bench(tmp_path, in_place=True) as bench:
        demands = ((each, bench.oracle.demands(each).get("s1")) for each in idioms.each_of(chosen))
        found = [bench.judge(program, "s1", each) for program, each in demands if each]
    assert not "\n".join(str(trial) for trial in found if trial.faults)
    assert sum("influence" in trial.facts for trial in found) > 0.7 * len(found)


def test_an_idiom_is_cut_between_statements_and_before_operands():
    found = [[[*map(ast.unparse, half)] for half in cut] for cut in halves.cuts("TMP = [IN]\nOUT = next(iter(TMP))")]
    assert found == [
        [["TMP = [IN]"], ["OUT = next(iter(TMP))"]],
        [["TMP = [IN]", "TMP_cut = iter(TMP)"], ["OUT = next(TMP_cut)"]],
    ]


def test_every_construct_is_generated():
    seen = {each for seed in range(1500) for each in programs.generate(random.Random(seed)).constructs}
    tables = programs.GRAMMAR.keys() - {"pool", "read", "last", "sink"}
    assert not {f"{table}/{construct}" for table in tables for construct in programs.GRAMMAR[table]} - seen


PRELUDE = "from kit import SETTINGS, audit, delete\ndef main():\n    a = 0\n    SETTINGS['key']\n"
CALLEE = "def f():\n    assert a\n"


@pytest.mark.parametrize(
    ("rest", "limits"),
    [
        ("delete('s1', a)", [0, 0]),
        ("a = 5\ndelete('s1', a)", [None, None]),
        ("for n in (5, a):\n    delete('s1', n)", [1, 1]),
        ("if a:\n    delete('s1', 5)", [None, 0]),
        ("if a:\n    audit('s1', 5)", [0, 0]),
        ("assert a\ndelete('s1', 5)", [None, 0]),
        ("1 // a\ndelete('s1', 5)", [None, None]),
        ("for n in (0, 1):\n    delete('s1', 5)\n    1 // (a - n)", [None, None]),
        ("for n in (0, 1):\n    delete('s1', 5)\n    assert a - n", [None, 1]),
        (f"{CALLEE}f()\ndelete('s1', 5)", [None, None]),
        (f"{CALLEE}try:\n    f()\nexcept AssertionError:\n    delete('s1', 5)", [0, None]),
    ],
)
def test_what_the_oracle_demands(tmp_path, monkeypatch, rest, limits):
    monkeypatch.chdir(tmp_path)
    source = PRELUDE + "".join(f"    {line}\n" for line in rest.split("\n")) + "main()\n"
    demands = oracle.Oracle(tmp_path / "main.py").demands(programs.Program(source, "a = VALUE", "", False, (0, 1)))
    assert [each.limit for each in demands["s1"]] == limits


def test_a_program_leaves_no_module_behind(bench):
    programs = [each for each in getters.each_template() if "sys.modules['busy']" in each.source]
    assert bench.oracle.demands(programs[0])["s1"]
    assert "busy" not in sys.modules


def test_a_missing_rule_is_found(bench):
    (rule,) = [each for each in mutations.rules() if (each.engine, each.name) == ("static", "operator")]
    source = random.Random(0)
    with mutations.switched_off(rule):
        trial = next(each for each in (bench.trial(source, ["static"], ["mixed"]) for _ in range(300)) if each.faults)
        assert len(shrinking.shrink(bench, trial).program.source) < len(trial.program.source)


def test_the_table_of_rules_fits_the_source():
    for rule in mutations.rules():
        mutations.patched(rule)
