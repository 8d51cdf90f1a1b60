"""A heal as people and agents really send it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import rules

from guardcore import _heal_text, guard

HEAL = 'if not title:\n    title = "é"\nnote = 1\n'
SAVED = {
    "fenced": f"```python\n{HEAL}```",
    "fenced, with prose": f"Here is the fix:\n\n```py\n{HEAL}```\nThat should do it.",
    "fenced with tildes, indented": "  ~~~\n" + "".join(f"  {line}\n" for line in HEAL.splitlines()) + "  ~~~\n",
    "indented": "".join(f"        {line}\n" for line in HEAL.splitlines()),
    "blank lines around": f"\n\n{HEAL}\n  \n",
    "CRLF": HEAL.replace("\n", "\r\n"),
    "CR": HEAL.replace("\n", "\r"),
    "BOM": "\ufeff" + HEAL,
    "no-break spaces": HEAL.replace("    ", "\u00a0" * 4),
    "UTF-8 with BOM": HEAL.encode("utf-8-sig"),
    "UTF-16": HEAL.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian, no BOM": HEAL.encode("utf-16-be"),
    "UTF-32": HEAL.encode("utf-32"),
}


@pytest.fixture
def check(project):
    project.write("main.py", "import ops\ntitle = folder = ''\ntitle = {}['title']  # crash\nops.delete(folder)\n")
    return project.check


@pytest.mark.parametrize("form", SAVED)
def test_gives_the_clean_result(check, form):
    assert check(SAVED[form]) == check(HEAL)
    assert check(SAVED[form]).outcome == "allow"


@pytest.mark.parametrize(
    "heal",
    [
        "\tif title:\n\t\ttitle = 1\n\tfolder = 2",
        "if title:\n\ttitle = 1\n    folder = 2",
        "title = 1\n        folder = 2",
        "`folder = 2`",
    ],
)
def test_tabs_and_lost_margins_hide_no_statement(check, heal):
    assert rules(check(heal)) == {"healed-data"}


def test_a_fence_inside_a_string_is_part_of_the_heal(check):
    assert rules(check('folder = """\n```\ntitle = 1\n```\n"""')) == {"healed-data"}


def test_a_coding_cookie_hides_no_statement():
    assert _heal_text.clean(b"# coding: utf-7\n# +AAo-folder = 1\npass").startswith("# coding")


@pytest.mark.parametrize("heal", ["", "  \n", "# nothing\n", "```\n```", None])
def test_an_empty_heal_is_rejected(check, heal):
    assert (check(heal).outcome, rules(check(heal))) == ("reject", {"empty-heal"})


@pytest.mark.parametrize(
    ("heal", "line", "cause"),
    [
        ("title = 1\ntitle = = 2", 2, "invalid syntax"),
        ("```\ntitle = 1\nprint(a=1, a=2)\n```", 2, "keyword argument repeated"),
        ("title = 'a\0'", 1, "null"),
    ],
)
def test_an_unparsable_heal_is_rejected_with_line_and_cause(check, heal, line, cause):
    (finding,) = check(heal).findings
    assert (finding.rule, finding.path[0].line) == ("syntax", line)
    assert cause in finding.message


@pytest.mark.parametrize("heal", [b"\xff\xfe\x00", b"title = '\xe9'", "title = '\ud800'", 42])
def test_what_is_not_text_is_rejected(check, heal):
    assert rules(check(heal)) == {"syntax"}


@pytest.mark.parametrize(
    "heal",
    [
        "title = 1\n" * 5000,
        "title = " + " or ".join(["a"] * 3000),
        "title = " + "-" * 10_000 + "1",
        "title = " + "[" * 199 + "]" * 199,
        "title = " + "(" * 1000 + "1" + ")" * 1000,
        "title = " + "''" + " ''" * 4000,
        "title = a" + ".b" * 5000,
        "import a" + ".b" * 5000,
        "title = [a " + "for a in a " * 1000 + "]",
        "title = " + "1<" * 5000 + "1",
    ],
    ids=lambda heal: heal[:24],
)
def test_a_heal_past_the_limits_is_refused_and_crashes_nothing(check, heal):
    assert rules(check(heal)) == {"too-large"}


PIECES = [
    "title",
    "folder",
    " = ",
    "(",
    ")",
    "[",
    "]",
    "\n",
    "    ",
    "if ",
    ":",
    "1",
    "'",
    "```",
    ".",
    ",",
    "lambda",
    "*",
]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.one_of(st.text(max_size=40), st.binary(max_size=40), st.lists(st.sampled_from(PIECES)).map("".join)))
def test_any_text_gets_a_verdict(heal):
    assert guard.check(heal).outcome in ("reject", "unproven")
