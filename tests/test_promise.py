"""The promise itself, on generated programs: if two heals lead to different operations, neither is allowed."""

import contextlib
import io
import textwrap
import types

from hypothesis import given, settings
from hypothesis import strategies as st
from project import CASES, Project

PRELUDE = """\
import ops
class Box:
    def __init__(self, value):
        self.x, self.y = value, 1
    def put(self, value):
        self.x = value
def pick(first, second):
    return second
def upto(limit):
    for n in range(limit % 3):
        yield n
def main():
    a, b, c = 1, 2, 3
    box, other, table, row = Box(0), Box(1), {"p": 1, "q": 2}, [1, 2]
    def peek():
        return c
"""
PLACES = st.sampled_from(["a", "b", "c", "box.x", "box.y", "other.x", "table['p']", "table['q']", "row[0]"])
VALUES = st.recursive(
    st.one_of(PLACES, st.sampled_from(["0", "1", "peek()", "len(row)", "row[-1]", "sum(table.values())", "max(row)"])),
    lambda inner: st.one_of(
        st.builds("({} + {})".format, inner, inner),
        st.builds("pick({}, {})".format, inner, inner),
        st.builds("({} if {} % 2 else {})".format, inner, inner, inner),
        st.builds("({} and {})".format, inner, inner),
        st.builds("Box({}).x".format, inner),
        st.builds("len([n for n in upto({})])".format, inner),
    ),
    max_leaves=3,
)
SIMPLE = st.one_of(
    st.builds("{} = {}".format, PLACES, VALUES),
    st.builds("{} += {}".format, PLACES, VALUES),
    st.builds("row.append({})".format, VALUES),
    st.builds("box.put({})".format, VALUES),
    st.builds("table.update(q={})".format, VALUES),
    st.builds("ops.delete({})".format, VALUES),
    st.sampled_from(["other = box", "box, other = other, box", "row = list(row)", "row.sort()", "table = dict(table)"]),
)


def block(statements):
    return textwrap.indent("\n".join(statements), "    ")


def compound(inner):
    body = st.lists(inner, min_size=1, max_size=2).map(block)
    return st.one_of(
        st.builds("if {} % 2:\n{}\nelse:\n{}".format, VALUES, body, body),
        st.builds("for _ in upto({}):\n{}".format, VALUES, body),
        st.builds(
            "for _ in range(2):\n    if {} % 2:\n        {}\n{}".format,
            VALUES,
            st.sampled_from(["break", "continue"]),
            body,
        ),
        st.builds("try:\n    1 // ({} % 2)\n{}\nexcept ZeroDivisionError:\n{}".format, VALUES, body, body),
        st.builds("try:\n{}\nfinally:\n{}".format, body, body),
    )


STATEMENTS = st.lists(st.recursive(SIMPLE, compound, max_leaves=4), max_size=4)


def effects(source, heal):
    ops = types.ModuleType("ops")
    exec((CASES / "ops.py").read_text(), vars(ops))
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(source.replace("{}['absent']  # crash", heal).replace("import ops\n", ""), {"ops": ops})
    return output.getvalue()


def test_a_heal_with_influence_is_never_allowed(tmp_path):
    project, seen = Project(tmp_path), []

    @settings(max_examples=250, derandomize=True, deadline=None, database=None)
    @given(STATEMENTS, PLACES, STATEMENTS, VALUES)
    def holds(before, place, after, last):
        source = PRELUDE + block([*before, "{}['absent']  # crash", *after, f"ops.delete({last})"]) + "\nmain()\n"
        project.write("main.py", source)
        influenced = len({effects(source, f"{place} = {value}") for value in (0, 1, 2, 7)}) > 1
        allowed = bool(project.check(f"{place} = 7"))
        seen.append((influenced, allowed))
        assert not (influenced and allowed), source

    holds()
    # The test means something only if both kinds of program turn up.
    assert seen.count((True, False)) > 25
    assert seen.count((False, True)) > 25
