"""`guard.apply`, in the user's own `except` block."""

import textwrap

import pytest


def run(project, body, after=""):
    head = "import ops\nfrom guardcore import guard, Refused, Blocked\n"
    project.write("main.py", head + textwrap.dedent(body) + textwrap.dedent(after))
    done = project.python("main.py")
    assert done.stderr == ""
    return done.stdout.splitlines()


def test_the_loop_of_the_manual(project):
    assert run(
        project,
        """
        def ship(order, heals):
            label, address = None, "dock"
            try:
                label = order["label"]
            except KeyError:
                for heal in heals:
                    verdict = guard.check(heal)
                    if verdict:
                        guard.apply(verdict)
                        break
                    print(verdict.outcome)
                else:
                    raise
            print(label)
            ops.send(address, "go")
        ship({}, ["address = label = 'x'", "label = 'plain'"])
        """,
    ) == ["reject", "plain", "EFFECT send 'dock' 'go'"]


REFUSALS = {
    "twice": ("v = guard.check('x = 1'); guard.apply(v)", "v", "applied already"),
    "rejected": ("v = guard.check('ops.delete(1)')", "v", "the heal calls the sink"),
    "jump": ("v = guard.check('return 1')", "v", "cannot `return`"),
    "retry": ("v = guard.check('d[\"k\"] = 1', then='retry')", "v", "cannot retry"),
    "position": ("v = guard.check('x = 1', at='main.py:5')", "v", "not made for the error"),
    "copy": (
        "import attrs; v = attrs.evolve(guard.check('x = 1'), heal='ops.delete(1)')",
        "v",
        "not made for the error",
    ),
    "earlier failure": (
        "v = d.get('old') or d.setdefault('old', guard.check('x = 1')); d.pop('first', 0) and f(d)",
        "v",
        "not made",
    ),
}


@pytest.mark.parametrize(("before", "verdict", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(project, before, verdict, reason):
    output = run(
        project,
        f"""\
        def f(d):
            try:
                x = d["k"]
            except KeyError:
                {before}
                try:
                    raise
                except KeyError:
                    pass
                try:
                    guard.apply({verdict})
                except Refused as refusal:
                    print(refusal)
        f({{"first": 1}})
        """,
    )
    assert reason in output[0]


def test_a_verdict_is_stale_once_the_handler_has_ended(project):
    output = run(
        project,
        """
        try:
            x = {}["k"]
        except KeyError:
            verdict = guard.check("x = 1")
        try:
            guard.apply(verdict)
        except Refused as refusal:
            print(bool(refusal.verdict), "x" in globals())
        """,
    )
    assert output == ["True False"]


def test_live_facts_are_checked_again(project):
    output = run(
        project,
        """
        class Job:
            path = "tmp"
        def f(a, b):
            try:
                {}["k"]
            except KeyError:
                verdict = guard.check("a.path = 'x'")
                print(verdict.outcome)
                import ctypes
                other = Job.swap(a)
                try:
                    guard.apply(verdict)
                except Refused as refusal:
                    print(refusal)
            ops.delete(b[0].path)
        """.replace("import ctypes\n                other = Job.swap(a)", "b[0] = a"),
        "f(Job(), [Job()])",
    )
    assert output[1:] == ["healed state reaches the sink `ops.delete`", "EFFECT delete 'tmp'"]


def test_a_failed_heal_raises_the_original_error(project):
    output = run(
        project,
        """
        def f(d):
            try:
                x = d["k"]
            except KeyError:
                guard.apply(guard.check("d['k'] = 1\\nx = int(d['k'] * 'x')"))
        d = {}
        try:
            f(d)
        except KeyError as error:
            print(d, *error.__notes__)
        """,
    )
    assert output[0].startswith("{} guardcore: the heal raised ValueError")


@pytest.mark.parametrize(
    ("rest", "last"),
    [
        ("title = 'set'", "EFFECT delete 'tmp'"),
        ("folder = 'set'", "blocked: healed state reaches the sink `ops.delete`"),
    ],
)
def test_the_rest_of_the_try_is_an_omission_under_the_monitor(project, rest, last):
    output = run(
        project,
        f"""
        def f(d):
            folder = title = "tmp"
            try:
                x = d["k"]
                {rest}
            except KeyError:
                guard.apply(guard.check("x = 1"), mode="traced")
            print(x, title)
            ops.delete(folder)
        try:
            f({{}})
        except Blocked as block:
            print("blocked:", block)
        """,
    )
    assert output == ["1 tmp", last]


CUT_SHORT = {
    "taken": ("def work():\n    names = waiting.pop()\n    {}['k']\n    names.append(1)", "work()"),
    "generator": ("def work():\n    {}['k']\n    own.append(1)\n    yield\nsteps = work()", "next(steps)"),
    "cleanup": ("names = []", "try:\n    {}['k']\n    names = [1]\nfinally:\n    own.extend(names)"),
    "manager": ("@contextlib.contextmanager\ndef work():\n    yield\n    own.append(1)", "with work():\n    {}['k']"),
}


@pytest.mark.parametrize(("before", "body"), CUT_SHORT.values(), ids=CUT_SHORT)
def test_code_that_the_error_has_cut_short(project, before, body):
    handler = "verdict = guard.check('x = 1')\nprint(bool(verdict))\nguard.apply(verdict, mode='traced')"
    tried = f"try:\n{textwrap.indent(body, '    ')}\nexcept KeyError:\n{textwrap.indent(handler, '    ')}"
    ending = "try:\n    ops.delete(len(own))\nexcept Blocked:\n    print('blocked')"
    output = run(project, f"import contextlib\nwaiting = [own := []]\n{before}\n{tried}\n{ending}\n")
    assert output == ["False", "blocked"]


def test_a_block_holds_for_the_rest_of_the_process(project):
    output = run(
        project,
        """
        try:
            name = {}["k"]
        except KeyError:
            guard.apply(guard.check("name = 'x'"), mode="traced")
        for each in (name, "clean"):
            try:
                ops.delete(each)
            except Blocked as block:
                print(block.finding.evidence, [step.place for step in block.finding.path])
        """,
    )
    assert output == ["observed ['<heal>:1', 'main.py:8', 'main.py:10']"] * 2
