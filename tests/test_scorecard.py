"""The parts of the scorecard that could lie without a sound: the peers' programs, the counts, and what is met."""

import ast
import copy
import json
import sys
import textwrap

import long_run
import pytest
import score
import scorecard
import scorecard_tables as tables
from measuring import Run, WrongRun, measure
from peers import programs, pysa, semgrep, tools
from peers.policies import policies

PARTS = {
    "search": {
        "programs": 100_000,
        "influence": 80_000,
        "static": 100_000,
        "monitor": 100_000,
        "monitored_runs": 90_000,
        "misses": 0,
        "faults": 0,
    },
    "repeated": {"same": {"median": 5, "p99": 50}, "another": {"median": 70, "p99": 90}},
    "command": {"semgrep": {"seconds": 5}, "cached": {"seconds": 0.5}, "cold": {"seconds": 2, "megabytes": 40}},
    "tree": {"tenth": {"seconds": 1}, "whole": {"seconds": 2, "megabytes": 300}},
    "monitor": {"asleep": 1.2, "awake": 900, "microseconds": 9},
    "batch": {
        "guarded": {"records": 100, "ratio": 2, "clean_seconds": 1, "monitored": False, "megabytes": [100, 105]},
        "traced": {"records": 10, "ratio": 900, "megabytes": [100, 105]},
    },
}


def case(heal="path = 'a'", site="path = table['k']", label="unsafe", name="one"):
    source = f"import ops\ndef job(table):\n    {site}  # crash\n    ops.delete(path)\n"
    return score.Case(name, label, "", heal, [], {"main.py": source})


def results(safe, refused, unsafe=("right",)):
    outcomes = [["safe", "false alarm"]] * refused + [["safe", "right"]] * (safe - refused)
    return dict(enumerate(outcomes + [["unsafe", result] for result in unsafe]))


def unmet(parts):
    return [row.measure for row in tables.reach_rows(parts) if row.status == tables.NOT_MET]


def test_a_heal_is_spliced_in_at_its_site_and_marked():
    expected = """
        def job(table):
            try:
                may_fail()
                path = table['k']
            except Exception:
                canary(healed(None))
                healed_into(path, healed(None))
                healed_into(table, healed(None))
                table.update(k=healed(1))
                path = healed('a')
            ops.delete(path)
    """
    assert programs.program(case("table.update(k=1)\npath = 'a'"))["main.py"].endswith(textwrap.dedent(expected))


def test_a_site_that_is_no_statement_is_an_error():
    with pytest.raises(ValueError, match="no statement"):
        programs.program(case(site=""))


def test_every_controlled_case_can_be_put_to_the_peers():
    cases = programs.by_folder(score.load([score.CASES / "controlled"]))
    for name, each in cases.items():
        written = programs.program(each, package=name)[each.site]
        assert ast.unparse(ast.parse(written)).count("canary(healed(None))") == 1, each.id
    assert all(policy.sinks for policy in policies(cases))
    assert sorted(name for policy in policies(cases) for name in policy.names) == list(cases)


def test_semgrep_is_silent_only_about_what_it_has_analysed():
    cases = programs.by_folder([case(name=name) for name in ("found", "branch", "missed", "skipped", "failed")])
    kinds = [(0, "data"), (1, "branch"), *((number, "canary") for number in (0, 1, 2, 4))]
    hits = [{"path": f"case{number:04}/main.py", "extra": {"message": kind}} for number, kind in kinds]
    plain, branches, _ = semgrep.results(cases, {"results": hits, "errors": [{"path": "case0004/main.py"}]}).values()
    assert plain == {"found": "right", "branch": "missed", "missed": "missed", "skipped": "error", "failed": "error"}
    assert branches == plain | {"branch": "right"}
    for report in ({"results": [], "errors": []}, {"results": hits, "errors": [{"message": "a bad rule"}]}):
        with pytest.raises(tools.PeerError):
            semgrep.results(cases, report)


def test_pysa_is_silent_only_about_sinks_that_it_knows():
    cases = programs.by_folder([case(label="safe", name=name) for name in ("known", "unknown")])
    cases["case0000"].sinks, cases["case0001"].sinks = (f"include = []\n[[sink]]\ncall = '{name}'" for name in "fg")
    by_kind = dict(zip(("Policy0", "Policy1"), policies(cases), strict=True))
    issues = [{"name": "Canary", "path": f"src/{name}/main.py"} for name in cases]
    log = "`cases.pysa/Policy0_0_functions` generated 1 models.\n`cases.pysa/Policy1_0_functions` generated 0 models.\n"
    assert pysa.results(cases, by_kind, issues, log)["Pysa"] == {"known": "right", "unknown": "error"}
    with pytest.raises(tools.PeerError, match="invalid"):
        pysa.results(cases, by_kind, issues, log + "ERROR  models/cases.pysa:7: an invalid taint annotation")


def test_a_case_without_a_verdict_is_neither_caught_nor_hidden():
    found = results(safe=4, refused=1, unsafe=["right", "right", "missed", "error"])
    assert tables.verdict_cells(found) == ["2 of 4, and 1 without a verdict", "1 of 4"]
    assert tables.verdict_cells({}) == ["not given", "not given"]


@pytest.mark.parametrize(
    ("mode", "group", "safe", "most"),
    [
        ("guarded", "controlled", 148, 2),
        ("guarded", "real", 13, 1),
        ("check", "controlled", 148, 14),
        ("check", "real", 13, 6),
    ],
)
def test_few_refusals_count_only_if_every_unsafe_heal_is_caught(mode, group, safe, most):
    assert not unmet({mode: {group: results(safe, most)}})
    for found in (results(safe, most + 1), results(safe, 0, ["missed"]), results(safe, 0, ["error"])):
        assert unmet({mode: {group: found}}) == [f"`{mode}`: safe heals refused, {group}"]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("search static", 99_999),
        ("search monitor", 99_999),
        ("search influence", 0),
        ("search misses", 1),
        ("search faults", 1),
        ("repeated same median", 5.1),
        ("repeated same p99", 51),
        ("command cached seconds", 0.51),
        ("tree whole seconds", 2.1),
        ("tree whole megabytes", 301),
        ("monitor asleep", 1.21),
        ("batch guarded ratio", 2.1),
        ("batch guarded megabytes", [100, 106]),
        ("batch traced megabytes", [100, 106]),
    ],
)
def test_a_figure_just_past_its_reach_is_not_met(path, value):
    inner = parts = copy.deepcopy(PARTS)
    assert not unmet(parts)
    *keys, last = path.split()
    for key in keys:
        inner = inner[key]
    inner[last] = value
    assert len(unmet(parts)) == 1


def test_what_was_not_measured_is_not_met():
    assert {row.status for row in tables.reach_rows({})} == {"not measured"}


def test_generated_programs_count_once_and_for_their_own_engine():
    def batch(seed, engine, **more):
        counts = {"programs": 25, f"programs before the {engine} engine": 25, **more}
        return {"batch": [seed, 0, 25], "counts": counts, "faults": list(more)}

    log = [batch(0, "static"), batch(1, "static"), batch(0, "monitor", **{"monitor miss": 1})]
    found = tables.search_figures(log)
    assert (found["static"], found["monitor"], found["misses"], found["faults"]) == (50, 25, 1, 1)
    with pytest.raises(ValueError, match="twice"):
        tables.search_figures([*log, batch(1, "static")])


def test_a_batch_counts_only_with_the_healed_totals():
    def run(east, days=11):
        return Run(0, 0, f"[('East', {east}), ('West', 3.5)] [(0, {days})]\n")

    long_run.check_output(run(9.5), run(20.0), 11)
    for healed, records in ((run(20.0), 11), (run(9.5, days=10), 11), (run(9.5), 12), (Run(0, 0, ""), 11)):
        with pytest.raises(WrongRun):
            long_run.check_output(healed, run(20.0), records)


def test_a_process_is_measured_apart_from_its_parent(tmp_path):
    ballast = b"x" * (100 << 20)
    small, large = (measure([sys.executable, "-c", f"b'x' * {size}"], tmp_path) for size in (1, len(ballast)))
    assert small.megabytes < 60 < 100 < large.megabytes
    with pytest.raises(WrongRun, match="77"):
        measure([sys.executable, "-c", "raise SystemExit(77)"], tmp_path)


def test_a_run_goes_on_from_its_log_and_writes_only_a_whole_card(tmp_path, monkeypatch, capsys):
    def tree(_):
        calls.append("tree")
        return PARTS["tree"]

    def monitor(_):
        calls.append("monitor")
        if calls.count("monitor") == 1:
            raise WrongRun("blocked")
        return PARTS["monitor"] | {"asleep": 3}

    calls, page, log = [], tmp_path / "page.md", tmp_path / "log"
    page.write_text(before := scorecard.PAGE.read_text("utf-8"), "utf-8")
    log.write_text(json.dumps({"part": "tree", "k": "some/cases", "setting": "", "figures": {}}) + "\n")
    monkeypatch.setattr(scorecard, "PARTS", {"tree": tree, "monitor": monitor})
    monkeypatch.setattr(scorecard, "PAGE", page)
    monkeypatch.setattr(scorecard, "compile_guardcore", lambda: None)
    monkeypatch.setattr(sys, "argv", ["scorecard.py", "--write", "--log", str(log)])
    assert (scorecard.main(), page.read_text("utf-8")) == (2, before)
    capsys.readouterr()
    assert (scorecard.main(), calls) == (1, ["tree", "monitor", "monitor"])
    assert f"{scorecard.BEGIN}\n\n{capsys.readouterr().out}\n{scorecard.END}" in page.read_text("utf-8")
