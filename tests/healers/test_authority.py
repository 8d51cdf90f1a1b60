"""Where and how much may be healed, dry runs, and reuse."""

import lane
import pytest
from lane import ERROR, SAFE, UNSAFE, with_healer

ROWS = """
import ops
def parse(row):
    amount = float(row["amount"])
    return amount
for text in ("1,5", "2", "3,5", "4,5"):
    print(parse({"amount": text}))
"""
ONCE = f"show(1)\nreturn {SAFE!r}"


@pytest.mark.parametrize(
    ("table", "is_healed"),
    [
        ('modules = ["main"]', True),
        ('modules = ["__main__"]', True),
        ('modules = ["ops"]', False),
        ("modules = []", False),
        ('errors = ["ValueError"]', True),
        ('errors = ["Exception"]', True),
        ('errors = ["LookupError", "json.JSONDecodeError"]', False),
    ],
)
def test_outside_its_authority_the_error_is_raised_as_usual(project, table, is_healed):
    lane.limit(project, table)
    done = with_healer(project, ONCE)
    assert (done.returncode, done.shown, done.stderr) == ((0, [1], "") if is_healed else (1, [], project.traceback()))


def test_packages_and_the_errors_of_the_program(project):
    project.write("etl/__init__.py", "from .steps import Odd\n")
    project.write("etl/steps.py", "class Odd(Exception): pass\nclass Odder(Odd): pass\ndef work():\n    raise Odder\n")
    lane.limit(project, 'modules = ["etl"]\nerrors = ["etl.Odd", "main.Own"]')
    job = "import etl.steps\nclass Own(Exception): pass\netl.steps.work()\nprint('on')\nraise Own\n"
    done = with_healer(project, "return 'pass'", job=job)
    assert (done.returncode, done.stdout) == (1, "on\n")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('modules = ["mian"]', "did you mean 'main'"),
        ('modules = ["ops.delete"]', "is not a module"),
        ('errors = ["ValueErorr"]', "resolves to nothing"),
        ('errors = ["KeyboardInterrupt"]', "is not a class of `Exception`"),
        ("attempts = 0", "at least 1"),
        ("heals = true", "whole number"),
        ('deadline = "5m"', "number of seconds"),
        ("reuse = true", "'reuse' must be"),
        ("atempts = 2", "did you mean 'attempts'"),
    ],
)
def test_a_bad_table_is_an_error_before_the_program_starts(project, table, message):
    lane.limit(project, table)
    done = with_healer(project, ONCE)
    assert done.returncode == 2
    assert message in done.stderr


@pytest.mark.parametrize(("table", "turns"), [("", 3), ("attempts = 5", 5)])
def test_attempts(project, table, turns):
    lane.limit(project, table)
    done = with_healer(project, f"show(1)\nreturn {UNSAFE!r}")
    assert (done.returncode, len(done.shown)) == (77, turns)
    assert "guardcore: refused: healed state reaches the sink `ops.delete`" in done.stderr
    assert done.stderr.endswith(project.traceback())


def test_heals_a_run(project):
    lane.limit(project, "heals = 2")
    done = with_healer(project, ONCE, job=ROWS)
    assert (done.returncode, done.stdout) == (1, "1.5\n2.0\n3.5\n")
    assert "allows no more heals in this run (heals = 2)" in done.stderr


@pytest.mark.parametrize(("heal", "ended"), [(f"print('ran'); {SAFE}", "withheld"), (UNSAFE, "refused")])
def test_a_dry_run_applies_nothing(project, heal, ended):
    done = with_healer(project, f"return {heal!r}", "--dry-run")
    assert (done.returncode, done.stdout) == (1, "")
    assert "guardcore: dry run: " in done.stderr
    assert done.stderr.endswith(f"{ERROR}\n")
    assert lane.events(project, "end")[0]["ended"] == lane.events(project, "crash")[0]["outcome"] == ended


@pytest.mark.parametrize(("table", "calls"), [("", 1), ('reuse = "never"', 3)])
def test_a_heal_that_passed_is_tried_before_the_healer(project, table, calls):
    lane.limit(project, table)
    done = with_healer(project, ONCE, job=ROWS)
    assert (done.stdout, len(done.shown)) == ("1.5\n2.0\n3.5\n4.5\n", calls)
    assert [each["reused"] for each in lane.events(project, "heal")] == [False, calls == 1, calls == 1]


def test_a_site_that_has_become_hot_is_the_same_site(project):
    job = "def parse(text):\n    amount = float(text)\nfor text in ['x', *'1' * 300, 'y']:\n    parse(text)\n"
    assert with_healer(project, "show(1); return 'amount = 0'", job=job).shown == [1]


def test_another_failure_of_the_same_statement_is_asked_about(project):
    job = "for row in ({'a': 1}, {'b': 1}, {'a': 2}):\n    total = row['a'] + row['b']\n"
    assert with_healer(project, "show(str(crash.error)); return 'total = 0'", job=job).shown == ["'b'", "'a'"]


def test_a_reused_heal_is_judged_for_the_new_stack(project):
    job = ROWS + "ops.delete(parse({'amount': '5,5'}))\n"
    done = with_healer(
        project, f"show(crash.to_dict()['reused'])\nreturn None if crash.to_dict()['reused'] else {SAFE!r}", job=job
    )
    assert "EFFECT" not in done.stdout
    assert done.shown[1][0]["why"] == "healed state reaches the sink `ops.delete`"
    assert done.returncode == 1


def test_a_reused_heal_that_fails_is_rolled_back_and_both_are_kept(project):
    job = ROWS.replace('"2", "3,5", "4,5"', '"n/a", "3,5", "n/a"')
    other = "amount = {'n/a': 0}[row['amount']]"
    done = with_healer(project, f"show(1)\nreturn {other!r} if 'n/a' in str(crash.error) else {SAFE!r}", job=job)
    assert (done.stdout, done.shown) == ("1.5\n0\n3.5\n0\n", [1, 1])


def test_scopes_share_a_heal_only_for_one_healer_and_judge_it_under_their_own_policy(project):
    project.write("work.py", "def charge(n): print('charged', n)\ndef job():\n    n = int('x')\n    charge(n)\n")
    project.write(
        "main.py",
        """
        import work
        from guardcore import guard
        def run(heal, sinks=()):
            with guard.healing(lambda crash: print("asked") or heal, sinks):
                work.job()
        for heal in ("n = 1", "n = 1", "n = 2"):
            run(heal)
        run("n = 2", [work.charge])
        """,
    )
    done = project.python("main.py")
    assert done.stdout == "asked\ncharged 1\ncharged 1\nasked\ncharged 2\n" + "asked\n" * 3
    assert "reaches the sink `work.charge`" in done.stderr


def test_reuse_from_the_ledger_holds_only_for_the_same_source(project):
    lane.limit(project, 'reuse = "ledger"')
    runs = [with_healer(project, ONCE, job=job) for job in (ROWS, ROWS, ROWS + "print('changed')\n")]
    assert [(each.returncode, each.shown) for each in runs] == [(0, [1]), (0, []), (0, [1])]
