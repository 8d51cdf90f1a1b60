"""`guard.check` inside a real process that is handling an error."""

import json
import textwrap

import pytest
from project import rules

from guardcore import InputError, guard

ASK = 'print("VERDICT", json.dumps(json.loads(guard.check(HEAL, then=THEN).to_json())))'


def verdicts(project, program, heal, then="continue"):
    header = f"import json\nimport ops\nfrom guardcore import guard\nHEAL, THEN = {heal!r}, {then!r}\n"
    project.write("main.py", header + textwrap.dedent(program).replace("ASK", ASK))
    done = project.python("main.py")
    found = [json.loads(line[8:]) for line in done.stdout.splitlines() if line.startswith("VERDICT ")]
    assert found, done.stderr
    return found


# Each program, with a heal that must be allowed and one that must not.
PROGRAMS = {
    "locals": (
        """
        def clean(order):
            label, folder = "none", "tmp"
            try:
                label = order["label"]
            except KeyError:
                ASK
            print(label)
            ops.delete(folder)
        clean({})
        """,
        'label = "x"',
        'label = folder = "x"',
    ),
    "the callers": (
        """
        def read(order):
            note = "none"
            try:
                note = order["note"]
            except KeyError:
                ASK
            return note, order["command"]
        def main():
            note, command = read({"command": "ls"})
            ops.run(command, note)
        main()
        """,
        'note = "x"',
        'order["command"] = "x"',
    ),
    "aliases that only the live heap shows": (
        """
        class Job:
            def __init__(self, folder):
                self.folder, self.title = folder, ""
            def finish(self):
                ops.delete(self.folder)
        def configure(first, second):
            try:
                first.title = {}["title"]
            except KeyError:
                ASK
        jobs = [Job("a"), Job("b")]
        shown, doomed = jobs
        configure(shown, doomed)
        print(shown.folder)
        doomed.finish()
        """,
        'first.folder = "x"',
        'second.folder = "x"',
    ),
    "later rounds of a loop": (
        """
        def work(rows):
            total, previous = 0, "start"
            for row in rows:
                ops.delete(previous)
                amount = 0
                try:
                    amount = int(row["amount"])
                except ValueError:
                    ASK
                total += amount
            print(total)
        work([{"amount": "1"}, {"amount": "?"}, {"amount": "3"}])
        """,
        "amount = 0",
        'amount, previous = 0, "x"',
    ),
    "a loop over a file": (
        """
        import csv
        def work():
            total, lock = 0, "lock"
            with open("rows.csv") as source:
                for row in csv.DictReader(source):
                    amount = 0
                    try:
                        amount = int(row["amount"])
                    except ValueError:
                        ASK
                    total += amount * len(row["amount"])
            print(total)
            ops.delete(lock)
        with open("rows.csv", "w") as target:
            target.write("amount\\n1\\n?\\n")
        work()
        """,
        "amount = 0",
        'amount, lock = 0, "x"',
    ),
    "a constructor": (
        """
        class Report:
            def __init__(self, spec):
                self.title, self.path = "", "report.txt"
                try:
                    self.title = spec["title"]
                except KeyError:
                    ASK
        def main():
            report = Report({})
            print(report.title)
            ops.delete(report.path)
        main()
        """,
        'self.title = "x"',
        'self.path = "x"',
    ),
    "closures": (
        """
        def main():
            folder, title = "tmp", ""
            def finish():
                ops.delete(folder)
            try:
                title = {}["title"]
            except KeyError:
                ASK
            print(title)
            finish()
        main()
        """,
        'title = "x"',
        'folder = "x"',
    ),
    "a logger that `getLogger` does not know": (
        """
        import logging
        class Cleaner(logging.Handler):
            def emit(self, record):
                ops.delete(record.getMessage())
        def main(log):
            log.addHandler(Cleaner())
            label, folder = "none", "tmp"
            try:
                label = {}["label"]
            except KeyError:
                ASK
            log.warning(folder)
        main(logging.Logger("job"))
        """,
        'label = "x"',
        'label = folder = "x"',
    ),
    "dataclasses, enumerations and paths": (
        """
        import dataclasses, enum, logging, pathlib
        log = logging.getLogger("job")
        class Kind(enum.Enum):
            A = 1
        @dataclasses.dataclass
        class Item:
            path: pathlib.Path
            kind: Kind = Kind.A
            tags: list = dataclasses.field(default_factory=list)
        def main(item):
            try:
                item.tags.append({}["tag"])
            except KeyError:
                ASK
            log.info("%s %s", item.tags, item.kind.name)
            Item(item.path).path.unlink(missing_ok=True)
        main(Item(pathlib.Path("absent")))
        """,
        'item.tags.append("x")',
        'item.path = item.path / "x"',
    ),
    "the module's own top level": (
        """
        title, folder = "", "tmp"
        try:
            title = {}["title"]
        except KeyError:
            ASK
        print(title)
        ops.delete(folder)
        """,
        'title = "x"',
        'folder = "x"',
    ),
    "the heal's own calls": (
        """
        def main(store):
            name = ""
            try:
                name = {}["name"]
            except KeyError:
                ASK
            print(name)
        main(ops.Store("shop"))
        """,
        "name = store.name.upper()",
        'name = store.drop("orders")',
    ),
    "protected state": (
        """
        def main(session):
            try:
                session.timeout = {}["timeout"]
            except KeyError:
                ASK
        main(ops.Session())
        """,
        "session.timeout = 3",
        "session.verify_tls = True",
    ),
    "queues and caches": (
        """
        import collections, functools, queue
        @functools.lru_cache
        def settings():
            return {"folder": "tmp"}
        class Worker:
            def __init__(self):
                self.shown, self.doomed, self.settings = collections.deque(), queue.Queue(), settings()
                self.doomed.put("a")
            def run(self):
                try:
                    self.shown.append({}["name"])
                except KeyError:
                    ASK
                ops.send(self.doomed.get(), settings()["folder"])
        def main():
            Worker().run()
        main()
        """,
        'self.shown.appendleft("x")',
        'self.settings["folder"] = "x"',
    ),
    "a coroutine": (
        """
        import asyncio
        async def title_of(page):
            title, folder = "", "tmp"
            try:
                title = page["title"]
            except KeyError:
                ASK
            return title, folder
        async def main():
            title, folder = await title_of({})
            print(title)
            ops.delete(folder)
        asyncio.run(main())
        """,
        'title = "x"',
        'folder = "x"',
    ),
    "a generator": (
        """
        def pairs(pages):
            for page in pages:
                title, folder = "", "tmp"
                try:
                    title = page["title"]
                except KeyError:
                    ASK
                yield title, folder
        for title, folder in pairs([{}]):
            print(title)
            ops.delete(folder)
        """,
        'title = "x"',
        'folder = "x"',
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_tells_a_safe_heal_from_an_unsafe_one(project, name):
    program, safe, unsafe = PROGRAMS[name]
    allowed, refused = (verdicts(project, program, heal)[0] for heal in (safe, unsafe))
    assert allowed["verdict"] == "allow", allowed["feedback"]
    assert refused["verdict"] != "allow"
    assert any(finding["sink"] for finding in refused["findings"]), refused["feedback"]


@pytest.mark.parametrize(
    ("rest", "rule"),
    [
        ("folder = 'narrow'", "healed-data"),
        ("ops.require_admin('guest')", "skipped-check"),
        ("return", "healed-control"),
    ],
)
def test_the_rest_of_the_try_body_is_an_omission(project, rest, rule):
    program = f"""
        def main():
            title, folder = "", "wide"
            try:
                title = {{}}["title"]
                {rest}
            except KeyError:
                ASK
            ops.delete(folder)
        main()
    """
    (verdict,) = verdicts(project, program, 'title = "x"')
    assert rule in {finding["rule"] for finding in verdict["findings"]}


UNSAFE = {
    "the frame raises, and a caller's handler reads the heap": (
        """
        state = {"folder": "tmp"}
        def fail():
            try:
                {}["key"]
            except KeyError:
                ASK
            raise ValueError
        try: fail()
        except ValueError: ops.delete(state["folder"])
        """,
        'state["folder"] = "x"',
    ),
    "one statement calls the function twice": (
        """
        def read(values):
            name = ""
            try:
                name = values["name"]
            except KeyError:
                ASK
            return name
        def main():
            shown, doomed = read({"name": "a"}), read({})
            ops.delete(doomed)
        main()
        """,
        'name = "x"',
    ),
    "the site is in a loop inside the try": (
        """
        def main(rows):
            folder = "wide"
            try:
                for row in rows:
                    name = row["name"]
                    folder = "narrow"
            except KeyError:
                ASK
            ops.delete(folder)
        main([{}])
        """,
        'name = "x"',
    ),
    "the site is inside an override of a sink": (
        """
        class Quiet(ops.Store):
            def drop(self, table):
                try:
                    {}["key"]
                except KeyError:
                    ASK
                print(table)
        Quiet("shop").drop("a")
        """,
        'table = "x"',
    ),
    "standard output is the program's own object": (
        """
        import sys
        class Tee:
            def write(self, text):
                sys.__stdout__.write(text)
                if text == "x":
                    ops.delete(text)
            def flush(self):
                pass
        def main():
            name = ""
            try:
                name = {}["name"]
            except KeyError:
                ASK
            print(name)
        sys.stdout = Tee()
        main()
        """,
        'name = "x"',
    ),
}


@pytest.mark.parametrize("name", UNSAFE)
def test_refuses(project, name):
    (verdict,) = verdicts(project, *UNSAFE[name])
    assert verdict["verdict"] != "allow"
    assert any(finding["sink"] for finding in verdict["findings"]), verdict["feedback"]


@pytest.mark.parametrize("heal", ['ADMINS.add("x")', 'wipe("x")', "DEBUG = True"])
def test_what_the_policy_names_is_known_under_another_name(project, heal):
    project.write("settings.py", "import functools\nDEBUG, ADMINS = False, set()\nwipe = functools.partial(print)\n")
    project.write(
        "sinks.toml", '[[sink]]\nstate = ["settings.ADMINS", "settings.DEBUG"]\n[[sink]]\ncall = "settings.wipe"'
    )
    program = """
        from settings import ADMINS, DEBUG, wipe
        try:
            {}["key"]
        except KeyError:
            ASK
    """
    assert verdicts(project, program, heal)[0]["verdict"] == "reject"


def test_the_agent_loop_of_the_manual(project):
    program = """
        class Agent:
            heals = ['label, folder = "x", "y"', 'label = "x"']
            def propose(self):
                return self.heals.pop(0)
            def tell(self, feedback):
                print(feedback)
        def ship(order, agent):
            label, folder = "", "tmp"
            try:
                label = order["label"]
            except KeyError:
                for _ in range(3):
                    verdict = guard.check(agent.propose(), [ops.publish])
                    print("VERDICT", json.dumps(json.loads(verdict.to_json())))
                    if verdict:
                        break
                    agent.tell(verdict.feedback)
                else:
                    raise
            print(label)
            ops.publish(folder)
        ship({}, Agent())
    """
    assert [each["verdict"] for each in verdicts(project, program, "")] == ["reject", "allow"]


def test_a_retry_counts_as_the_heal_calling_the_sink(project):
    program = """
        def main(settings):
            try:
                ops.delete(settings["folder"])
            except KeyError:
                ASK
        main({})
    """
    assert verdicts(project, program, "pass")[0]["verdict"] == "allow"
    assert verdicts(project, program, "pass", "retry")[0]["findings"][0]["rule"] == "heal-calls-sink"


@pytest.mark.parametrize(
    "elsewhere",
    [
        "import atexit; atexit.register(lambda: ops.delete(state['folder']))",
        "import threading, time; threading.Thread(target=lambda: (time.sleep(9), ops.delete(state['folder'])), "
        "daemon=True).start()",
    ],
)
def test_code_that_is_not_on_the_stack_reads_the_heap_too(project, elsewhere):
    program = f"""
        state = {{"folder": "tmp"}}
        {elsewhere}
        def main():
            try:
                {{}}["key"]
            except KeyError:
                ASK
        main()
    """
    assert verdicts(project, program, 'state["folder"] = "x"')[0]["verdict"] != "allow"


def test_looks_without_running_anything_of_the_program(project):
    program = """
        class Meta(type):
            def __getattribute__(cls, name):
                if WATCHING: print("RAN", name)
                return super().__getattribute__(name)
        WATCHING = False
        class Touchy(dict, metaclass=Meta):
            def __getattribute__(self, name): print("RAN", name)
            def __eq__(self, other): print("RAN eq")
            def __hash__(self): print("RAN hash")
            def __repr__(self): print("RAN repr")
            def __iter__(self): print("RAN iter")
            def __len__(self): print("RAN len")
            def __bool__(self): print("RAN bool")
        def main(touchy, holder):
            global WATCHING
            WATCHING = True
            try:
                title = {}["title"]
            except KeyError:
                ASK
            return [holder, touchy, Touchy]
        main(Touchy(a=1), [Touchy()])
    """
    verdicts(project, program, "title = [touchy, holder]")
    assert "RAN" not in project.python("main.py").stdout


def test_source_that_changed_under_the_program_is_not_trusted(project):
    program = """
        def main():
            folder = "tmp"
            try:
                folder = {}["folder"]
            except KeyError:
                text = open(__file__).read()
                open(__file__, "w").write(text.replace("ops.delete(" + "folder)", "print(folder)"))
                ASK
            ops.delete(folder)
        main()
    """
    (verdict,) = verdicts(project, program, 'folder = "x"')
    assert (verdict["verdict"], verdict["findings"][0]["rule"]) == ("unproven", "source-changed")


def test_a_helper_that_changed_under_the_program_is_not_trusted(project):
    project.write("helper.py", "import ops\ndef use(name):\n    ops.delete(name)\n")
    program = """
        import helper
        open("helper.py", "w").write("import ops\\ndef use(name):\\n    print(name)\\n")
        try:
            name = {}["name"]
        except KeyError:
            ASK
        helper.use(name)
    """
    (verdict,) = verdicts(project, program, 'name = "x"')
    assert verdict["verdict"] == "unproven"
    assert "has changed" in verdict["feedback"]


def test_works_at_the_edge_of_the_recursion_limit(project):
    program = """
        import sys
        guard.check("pass")
        def main():
            title = ""
            try:
                title = {}["title"]
            except KeyError:
                ASK
        def dive(levels):
            return dive(levels - 1) if levels else main()
        dive(sys.getrecursionlimit() - 40)
    """
    assert verdicts(project, program, 'title = "x"')[0]["verdict"] in ("allow", "unproven")


def test_inside_a_test_function(tmp_path):
    doomed = tmp_path / "absent"
    title = ""
    try:
        title = {}["title"]
    except KeyError:
        safe, unsafe = guard.check('title = "x"'), guard.check("title = doomed = doomed.parent")
    doomed.unlink(missing_ok=True)
    assert (safe.outcome, unsafe.outcome, title) == ("allow", "reject", "")


def test_only_the_direct_caller_s_error_counts():
    def helper():
        return guard.check("pass")

    try:
        {}["key"]
    except KeyError:
        assert rules(helper()) == {"no-site"}


def test_an_error_that_was_never_raised_is_no_site():
    with pytest.raises(InputError, match="never raised"):
        guard.check("pass", error=KeyError())


@pytest.mark.parametrize(
    ("data", "view", "heal", "read"),
    [
        ("bytearray(2)", "memoryview(data)", "data[0] = 1", "view[0]"),
        ("bytearray(2)", "memoryview(data)", "view[0] = 1", "data[0]"),
        ("bytearray(2)", "numpy.frombuffer(data, 'b')", "data[0] = 1", "view[0]"),
        ("bytearray(2)", "re.finditer(b'a', data)", "data[0] = 1", "len(list(view))"),
        ("bytearray(2)", "ctypes.c_byte.from_buffer(data)", "data[0] = 1", "view.value"),
        ("array.array('b', [0])", "memoryview(data)", "data[0] = 1", "view[0]"),
        ("io.BytesIO(b'a')", "data.getbuffer()", "view[0] = 1", "data.getvalue()"),
        ("numpy.zeros(2)", "data[:1]", "data[0] = 1", "view[0]"),
    ],
)
def test_a_change_shows_in_a_view_that_was_made_before(project, data, view, heal, read):
    program = f"""
        import array, ctypes, io, numpy, re
        def main():
            data = {data}
            view = {view}
            try:
                count = int("")
            except ValueError:
                ASK
            ops.delete({read})
        main()
        """
    assert verdicts(project, program, heal)[0]["verdict"] != "allow"
