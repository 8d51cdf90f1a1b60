"""`guard.healing`, with no launcher."""

import textwrap

import pytest

JOBS = """
import ops
def parse(text):
    number = int(text)
    return number
def purge(request):
    folder = request["folder"]
    ops.delete(folder)
def stubborn(request):
    try:
        purge(request)
    except KeyboardInterrupt:
        pass
def careful(text):
    try:
        return parse(text)
    except ValueError:
        return "handled"
"""


def run(project, body, status=0):
    project.write("jobs.py", JOBS)
    project.write("main.py", "import jobs, ops\nfrom guardcore import guard, Blocked\n" + textwrap.dedent(body))
    done = project.python("main.py")
    assert done.returncode == status, done.stderr
    return done.stdout.splitlines() if not status else done.stderr


@pytest.mark.parametrize("mode", ["strict", "guarded", "traced"])
def test_context_manager_and_decorator(project, mode):
    output = run(
        project,
        f"""
        healing = guard.healing(lambda crash: "number = 0", mode="{mode}")
        @healing
        def own(text):
            number = float(text)
            return number
        with healing:
            print(jobs.parse("x"), jobs.careful("x"))
        print(own("x"), own.__name__)
        try:
            jobs.parse("x")
        except ValueError:
            print("outside")
        ops.delete("lock")
        """,
    )
    assert output == ["0 handled", "0 own", "outside", "EFFECT delete 'lock'"]


def test_a_handler_outside_the_scope_does_not_count(project):
    body = """
        try:
            with guard.healing(lambda crash: "number = 0"):
                print(jobs.parse("x"))
        except ValueError:
            print("handled")
        """
    assert run(project, body) == ["0"]


def test_coroutines_generators_threads_and_late_imports(project):
    project.write("late.py", "number = int('x')\n")
    output = run(
        project,
        """
        import asyncio, threading
        healing = guard.healing(lambda crash: "number = 0")
        @healing
        async def waits():
            await asyncio.sleep(0)
            return jobs.parse("x")
        @healing
        def yields():
            yield jobs.parse("x")
        print(asyncio.run(waits()), *yields())
        with healing:
            import late
            thread = threading.Thread(target=lambda: print(jobs.parse("x"), late.number))
            thread.start()
            thread.join()
        """,
    )
    assert output == ["0 0", "0 0"]


def test_the_healer_sees_the_crash_and_gets_feedback(project):
    output = run(
        project,
        """
        def healer(crash):
            if not crash.feedback:
                print(type(crash.error).__name__, crash.site.endswith("jobs.py:3"), crash.traceback.count("File"))
                return "number = eval(text)"
            print("[dynamic-code]" in crash.feedback)
            return crash.check("text = '7'", then="retry")
        with guard.healing(healer):
            print(jobs.parse("x"))
        """,
    )
    assert output == ["ValueError True 2", "True", "7"]


@pytest.mark.parametrize(
    ("answer", "turns", "note"),
    [
        ("None", 1, "'folder'"),
        ("\"folder = 'x'\"", 3, "guardcore: refused: healed state reaches the sink `ops.delete`"),
        ("1 / 0", 1, "guardcore: the healer raised ZeroDivisionError: division by zero"),
        ("guard.check('pass', at='jobs.py:3')", 3, "not made for this crash; use `crash.check`"),
    ],
)
def test_the_original_error_goes_on(project, answer, turns, note):
    body = f"""
        import sys
        with guard.healing(lambda crash: print("turn", file=sys.stderr) or {answer}):
            jobs.stubborn({{}})
        """
    stderr = run(project, body, status=1)
    assert stderr.count("turn\n") == turns
    assert stderr.rstrip().endswith(note)
    assert "KeyError: 'folder'" in stderr
    assert "guardcore/" not in stderr


def test_no_other_heal_after_one_that_cannot_be_undone(project):
    body = """
        import sys
        def f(rows):
            row = rows.first
        with guard.healing(lambda crash: print("turn", file=sys.stderr) or "row = next(rows) / 0"):
            f(iter([1, 2, 3]))
        """
    stderr = run(project, body, status=1)
    assert stderr.count("turn\n") == 1
    assert "could not be undone" in stderr


def test_a_worker_goes_on_after_a_block(project):
    output = run(
        project,
        """
        @guard.healing(lambda crash: "folder = 'home'", mode="traced")
        def handle(request):
            try:
                jobs.purge(request)
            except Blocked:
                try:
                    ops.delete("second try")
                except BaseException:
                    print("swallowed")
        for request in ({"folder": "a"}, {}, {"folder": "b"}, {}):
            try:
                handle(request)
            except Blocked as block:
                print(block)
                ops.send("admin", "a job was blocked")
        """,
    )
    blocked = ["swallowed", "healed state reaches the sink `ops.delete`", "EFFECT send 'admin' 'a job was blocked'"]
    assert output == ["EFFECT delete 'a'", *blocked, "EFFECT delete 'b'", *blocked]


def test_healed_state_stays_healed_after_the_scope(project):
    body = """
        @guard.healing(lambda crash: "number = 0", mode="traced")
        def read():
            return jobs.parse("x")
        ops.delete(read())
        """
    assert "guardcore.Blocked: healed state reaches the sink `ops.delete`" in run(project, body, status=1)


@pytest.mark.parametrize(("target", "status"), [("path", 1), ("'lock'", 0)])
def test_a_monitored_heal_does_not_revive_what_an_earlier_proof_took_for_dead(project, target, status):
    body = f"""
        def main(token=None):
            try:
                path = {{}}["path"]
            except KeyError:
                guard.apply(guard.check("path = 'a'"))
            if token is None:
                raise ValueError("no token")
            ops.delete({target})
        heals = iter(["token = 'anon'", None])
        with guard.healing(lambda crash: next(heals)):
            main()
        """
    outcome = run(project, body, status)
    assert "ValueError: no token" in outcome if status else outcome[-1] == "EFFECT delete 'lock'"


@pytest.mark.parametrize("mode", ["strict", "guarded", "traced"])
def test_two_heals_that_are_harmless_alone(project, mode):
    body = f"""
        class Node:
            path, child = "tmp", None
        def link(a, b):
            a.child = {{}}["child"]
        def rename(a):
            {{}}["name"]
        a, b = Node(), Node()
        a.child = Node()
        heals = iter(["a.child = b", "a.child.path = 'home'", None])
        with guard.healing(lambda crash: next(heals), mode="{mode}"):
            link(a, b)
            print("linked", file=__import__("sys").stderr)
            rename(a)
        ops.delete(b.path)
        """.replace('__import__("sys")', "sys").replace("class Node", "import sys\n        class Node")
    stderr = run(project, body, status=1)
    assert "linked" in stderr
    assert "healed state reaches the sink `ops.delete`" in stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("None", "must be callable"),
        ("print, mode='fast'", "the mode must be"),
        ("print, ['ops.delet']", "did you mean"),
    ],
)
def test_bad_arguments(project, call, message):
    assert message in run(project, f"guard.healing({call})", status=1)
