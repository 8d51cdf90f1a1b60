"""What a healer sees of a paused crash, and can do there."""

import lane
import pytest
from lane import DONE, ERROR, SAFE, UNSAFE, with_healer


@pytest.mark.parametrize("mode", ["strict", "guarded"])
def test_a_refusal_comes_back_and_the_next_heal_passes(project, mode):
    body = f"""
        show([crash.submit({UNSAFE!r}), crash.feedback, crash.is_open])
        show([crash.check({SAFE!r}).outcome, crash.submit({SAFE!r}), crash.is_open])
        """
    done = with_healer(project, body, "--mode", mode)
    assert (done.returncode, done.stdout, done.stderr) == (0, DONE, "")
    (passed, feedback, is_open), second = done.shown
    assert (passed, is_open, second) == (False, True, ["allow", True, False])
    assert "reaches the sink `ops.delete`" in feedback
    (crash,), heals = lane.events(project, "crash"), lane.events(project, "heal")
    assert [(each["action"], each["crash"]) for each in heals] == [("refused", crash["id"]), ("runs", crash["id"])]
    assert (crash["outcome"], crash["error"], crash["healer"]) == ("healed", ERROR, "mender.heal")
    assert [turn["action"] for turn in crash["turns"]] == ["submit", "check", "submit"]
    assert project.command("audit", ".guardcore").returncode == 1


@pytest.mark.parametrize(
    ("heal", "then", "output"),
    [
        ("row['amount'] = '3'", "retry", "exported 3.0\nEFFECT delete 'tmp'\nNone\n"),
        ("row['amount']", "return", "2,5\n"),
        ("amount = 1", "return", "None\n"),
        ("return 4", "return", "4\n"),
    ],
)
def test_ways_to_go_on(project, heal, then, output):
    job = lane.JOB.replace('export({"amount": "2,5"}, "tmp")', 'print(export({"amount": "2,5"}, "tmp"))')
    assert with_healer(project, f"crash.submit({heal!r}, then={then!r})", job=job).stdout == output


def test_giving_up_raises_the_original_error(project):
    done = with_healer(project, "crash.give_up('no idea')")
    assert done.returncode == 1
    assert done.stderr == "guardcore: the healer gave up: no idea\n" + project.traceback()


def test_an_asynchronous_healer_at_a_crash_inside_a_running_loop(project):
    project.write(
        "agent.py", "import asyncio\nasync def heal(crash):\n    await asyncio.sleep(0)\n    return 'x = 1'\n"
    )
    job = "import asyncio\nasync def main():\n    x = {}['x']\n    print(x)\nasyncio.run(main())\n"
    assert lane.run(project, "--healer", "agent:heal", job=job).stdout == "1\n"


def test_the_brief_says_what_is_free_and_what_reaches_a_sink(project):
    job = """
        import ops
        class Job:
            def __init__(self):
                self.title, self.target = "nightly", "tmp"
            def run(self, row, user, names):
                for attempt in range(1):
                    size, path = row["size"], row["path"]
                    print(size, self.title, row["note"])
                    ops.delete(path)
                    ops.delete(self.target)
                    ops.send(user, names[0])
        Job().run({"path": "a", "note": "n"}, "ann", ["x"])
        """
    body = "show(crash.to_dict()); show(crash.brief); show(crash.check('continue').outcome)"
    facts, text, skipping = with_healer(project, body, job=job).shown
    sinks = {each["name"]: each["sinks"] if each["status"] != "free" else None for each in facts["writable"]}
    assert sinks["size"] is sinks["attempt"] is sinks["self.title"] is sinks["row['note']"] is None
    assert sinks["path"] == sinks["self.target"] == sinks["self"] == ["ops.delete"]
    assert sinks["user"] == sinks["the contents of names"] == ["ops.send"]
    assert [(each["way"], each["verdict"]) for each in facts["ways_on"]] == [
        ("go on after the statement", "reject"),
        ("retry the statement", "reject"),
        ("`continue`", skipping),
        ("`return None`", "allow"),
    ]
    assert [each["function"] for each in facts["frames"]] == ["<module>", "Job.run"]
    for part in ("- size: free", "- path: reaches `ops.delete`", ">   7 ", "self = Job(title='nightly', target='tmp')"):
        assert part in text
    assert "KeyError: 'size'" in text
    assert "eval" in text


def test_a_heal_may_write_all_that_the_brief_calls_free(project):
    body = """
        free = [each["name"] for each in crash.to_dict()["writable"] if each["status"] == "free"]
        show([free, crash.check("\\n".join(f"{name} = 1" for name in reversed(free))).outcome])
        """
    assert with_healer(project, body).shown == [[["amount", "row", "row['amount']"], "allow"]]


def test_reading_and_searching_stay_inside_the_roots(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "notes.txt"
    outside.write_text("needle outside")
    (project.folder / "link.txt").symlink_to(outside)
    (project.folder / "linked").symlink_to(outside.parent)
    for name in (".env", "tls/server.pem", ".git/config"):
        project.write(name, "needle hidden")
    project.write("data/rows.csv", "".join(f"row {number}\n" for number in range(1, 300)) + "Needle\n")
    kept_back = [str(outside), f"../{outside.parent.name}/notes.txt", "link.txt", ".env", "tls/server.pem", "\0", "/"]
    body = f"""
        show([crash.read(name) for name in {kept_back!r}])
        show([crash.search("needle"), crash.read("data"), *(crash.read("data/rows.csv", at) for at in (1, 300))])
        """
    refused, (found, listing, start, end) = with_healer(project, body).shown
    assert all(each.startswith("There is no file") for each in refused)
    assert (found, listing, end) == ("data/rows.csv:300: Needle", "rows.csv", " 300 Needle")
    assert start.endswith(" 200 row 200\n(300 lines in all; read on from line 201)")


def test_a_repr_or_a_message_that_raises_or_hangs_does_no_harm(project):
    job = """
        import time
        class Stuck(Exception):
            def __repr__(self):
                print("ran")
                time.sleep(1000)
            __str__ = __repr__
        class Broken(dict):
            def __repr__(self):
                raise SystemExit
            __iter__ = __len__ = items = __getattr__ = __repr__
        def work(stuck, broken, text, rows, number, ring):
            raise Stuck(stuck)
        ring = []
        ring.append(ring)
        work(Stuck(), Broken(a=1), "x" * 10**7, list(range(10**6)), 10**10000, ring)
        print("done")
        """
    done = with_healer(project, "show(crash.to_dict()); return 'pass'", job=job)
    variables = done.shown[0]["frames"][-1]["variables"]
    assert done.stdout == "done\n"
    assert variables["broken"] == "Broken({'a': 1})"
    assert variables["rows"].endswith("11, ... (1,000,000 in all)]")
    assert all(len(each) < 300 for each in variables.values())


def test_an_error_that_words_its_own_message_and_its_cause(project):
    job = """
        class Missing(Exception):
            def __str__(self):
                return f"no {self.args[0]} here"
        try:
            {}["unit"]
        except KeyError as error:
            if error.args:
                raise Missing("unit") from error
        """
    text = with_healer(project, "show(crash.traceback)", job=job).shown[0]
    assert text.index("KeyError: 'unit'") < text.index("Missing: no unit here")


def test_the_traceback_has_the_notes_and_the_members_of_a_group(project):
    job = """
        error = ExceptionGroup("two", [KeyError("unit"), ValueError("size")])
        error.add_note("in row 17")
        raise error
        """
    text = with_healer(project, "show(crash.traceback)", job=job).shown[0]
    assert text.endswith("in row 17\n  - KeyError: 'unit'\n  - ValueError: size\n")


def test_the_objects_of_libraries_are_shown_by_their_content_and_have_no_places(project):
    pytest.importorskip("pandas")
    job = """
        import sqlite3, pandas
        def work(row, keys, table, column, lines, file):
            size = row["size"]
        db = sqlite3.connect(":memory:")
        db.row_factory = sqlite3.Row
        table = pandas.DataFrame({"id": [1, 2], "password": ["a", "b"]})
        row = db.execute("select 1 as id").fetchone()
        work(row, {"a": 1}.keys(), table, table["id"], (_ for _ in ""), open("ops.py"))
        """
    facts = with_healer(project, "show(crash.to_dict())", job=job).shown[0]
    assert list(facts["frames"][-1]["variables"].values())[:5] == [
        "Row({'id': 1})",
        "dict_keys(['a'])",
        "DataFrame(shape=(2, 2), first=[{'id': 1, 'password': '<redacted>'}, {'id': 2, 'password': '<redacted>'}])",
        "Series(shape=(2,), dtype=int64, first=[1, 2])",
        "<generator>",
    ]
    assert [each["name"] for each in facts["writable"] if each["name"] != each["variable"]] == []


def test_arguments_of_the_wrong_type_do_not_harm_the_program(project):
    body = """
        import pathlib, guardcore
        show([crash.read(pathlib.Path("ops.py")) == crash.read("ops.py"), crash.read("\\ud800")[:16]])
        for action, *given in [(crash.read, None), (crash.read, "ops.py", "3"), (crash.search, 1), (crash.probe, b"1")]:
            try:
                action(*given)
            except guardcore.InputError as error:
                show(str(error))
        return "amount = 2.5"
        """
    done = with_healer(project, body)
    assert (done.stdout, done.stderr, done.shown[0]) == (DONE, "", [True, "There is no file"])
    assert [each.split()[0] for each in done.shown[1:]] == ["`path`", "`line`", "`text`", "`code`"]


def test_a_crash_cannot_be_used_after_the_program_has_gone_on(project):
    project.write(
        "main.py",
        """
        from guardcore import Refused, guard
        def parse():
            number = int("x")
        kept = []
        with guard.healing(lambda crash: kept.append(crash) or "number = 0"):
            parse()
        try:
            kept[0].submit("number = 1")
        except Refused as refusal:
            print(refusal)
        """,
    )
    assert project.python("main.py").stdout == "the program is no longer paused at this crash\n"
