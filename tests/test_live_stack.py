"""`guard.check` on a live error, where the frames hold more than their variables show."""

import pytest
from test_live import verdicts

UNSAFE = {
    "an earlier call in the caller's statement wrote the same place": (
        """
        def reset():
            global path
            path = "clean"
        def work(_):
            global path
            try:
                {}["k"]
            except KeyError:
                ASK
        def main():
            work(reset())
            ops.delete(path)
        main()
        """,
        'path = "x"',
    ),
    "the callee has rebound what its result is added to": (
        """
        class A:
            def __init__(self):
                self.rows = self.old = []
            def parse(self):
                self.rows = []
                v = ""
                try:
                    {}["k"]
                except KeyError:
                    ASK
                return v
            def run(self):
                self.rows.append(self.parse())
                ops.delete(self.old)
        A().run()
        """,
        'v = "x"',
    ),
    "native code calls the function again": (
        """
        state = {"p": "a"}
        def work(n):
            ops.delete(state["p"])
            try:
                1 / n
            except ZeroDivisionError:
                ASK
        def main():
            list(map(work, [0, 1]))
        main()
        """,
        'state["p"] = "x"',
    ),
    "an instance's attributes are held as a dictionary": (
        """
        class B: pass
        def main():
            b = B(); b.p = "a"; d = vars(b)
            try:
                {}["k"]
            except KeyError:
                ASK
            ops.delete(b.p)
        main()
        """,
        'd["p"] = "x"',
    ),
    "a suspended generator cleans up later": (
        """
        state = {"p": "a"}
        def g():
            try:
                yield
            finally:
                ops.delete(state["p"])
        def main():
            i = g(); next(i)
            try:
                {}["k"]
            except KeyError:
                ASK
        main()
        """,
        'state["p"] = "x"',
    ),
    "another thread will change what the frame tests": (
        """
        import threading
        go = threading.Event()
        mode = "dry"
        def flip():
            global mode
            go.wait()
            mode = "wet"
        def main():
            t = threading.Thread(target=flip)
            t.start()
            p = "a"
            try:
                {}["k"]
            except KeyError:
                ASK
            go.set()
            t.join()
            if mode == "wet":
                ops.delete(p)
        main()
        """,
        'p = "x"',
    ),
}
# Each with a safe heal and an unsafe one. No variable names what the loop or the `with` holds.
ON_THE_STACK = {
    "a loop over a temporary list": "for job in sorted(load(), key=str):",
    "a loop over pairs": "for _, job in zip(range(9), {'k': load()[0]}.values()):",
    "a loop over the rows of a file": "for job in csv.DictReader(['path', 'tmp']):",
    "a manager": "with Lease(load()[0]) as job:",
}
HOLDING = """
import csv
class Lease:
    def __init__(self, job): self.job = job
    def __enter__(self): return self.job
    def __exit__(self, *error): pass
def load():
    return [{"path": "tmp"}]
load = eval("load")  # the source does not show what this is, so the answer has to come from the live frames
def main():
    notes = []
    HEADER
        try:
            notes.append(job["note"])
        except KeyError:
            ASK
        ops.delete(job["path"])
main()
"""


@pytest.mark.parametrize("name", UNSAFE)
def test_is_not_allowed(project, name):
    assert verdicts(project, *UNSAFE[name])[0]["verdict"] != "allow"


@pytest.mark.parametrize("name", ON_THE_STACK)
def test_what_only_the_stack_holds_is_followed(project, name):
    program = HOLDING.replace("HEADER", ON_THE_STACK[name])
    allowed, refused = (verdicts(project, program, heal)[0] for heal in ("notes.append('x')", "job['path'] = 'x'"))
    assert allowed["verdict"] == "allow", allowed["feedback"]
    assert "ops.delete" in [each["sink"] for each in refused["findings"]]
