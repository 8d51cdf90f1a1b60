"""The parsers as fuzz targets, and inputs for them. `test_fuzzing.py` and `benchmarks/fuzz.py` share these.

A target takes bytes. It returns a word for the result or the refusal, and raises for anything else.
"""

import json
import tomllib

import diffs
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from project import Project, rules

from guardcore import InputError, _render, _sarif
from guardcore._audit import auditing, command
from guardcore._runtime import ledger

PROGRAM = """\
import ops
def title_of(row):
    title = row["title"]  # crash
    return title
folder = "out"
for row in [{}]:
    print(title_of(row))
ops.delete(folder)
"""


class Targets:
    def __init__(self, folder):
        self.project = Project(folder)
        self.project.write("main.py", PROGRAM)

    def _check(self, heal, **options):
        try:
            verdict = self.project.check(heal, **options)
        except InputError as error:
            assert _render.harmless(str(error))
            return "InputError"
        assert "guard-error" not in rules(verdict), verdict.feedback
        assert all([str(verdict), json.loads(verdict.to_json()), json.loads(_sarif.to_sarif(verdict))])
        return verdict.findings[0].rule if verdict.findings else "allow"

    def heal(self, data):
        outcome = self._check(data if len(data) % 2 else _text(data))  # both are accepted
        assert outcome != "InputError", "a bad heal gets a verdict"
        return outcome

    diff = heal

    def traceback(self, data):
        return self._check("title = ''", traceback=_text(data))

    def policy(self, data):
        path = self.project.folder / "fuzzed.toml"
        path.write_bytes(data)
        return self._check("title = ''", sinks=path)

    def records(self, data):
        path = self.project.folder / ".guardcore/ledger.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        assert all(type(heal) is str for heal, _ in ledger.applied(str(self.project.folder), "f00d"))
        report = auditing.audit(path, None, [self.project.folder], auditing.Options(jobs=1))
        assert not any("guard-error" in rules(each.verdict) for each in report)
        assert all("".join(pieces(report)) for pieces in command._FORMATS.values())
        return f"status {report.status}"

    ledger = records


def _text(data):
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeError:
        return data.decode("utf-8", "surrogateescape")


def _bytes(text):
    return text if isinstance(text, bytes) else text.encode("utf-8", "surrogatepass")


HEALS = [
    "title = row.get('title', '')\n",
    "Here it is:\n```python\nif not row:\n    return f'{row!r:>{9}}'\ntitle = [x for x in row if x]\n```\n",
    "  import json\n  try:\n      title = json.loads(row['raw'])\n  except (KeyError, ValueError) as e:\n      raise\n",
    "match row:\n\tcase {'a': [1, *b], **c} | int(b, real=c) if b:\n\t\ttitle = lambda x=b, /, *y: c\n",
    "`title = 0x10 + 1_0.5e3j`",
]
_CHANGED = diffs.between(PROGRAM, PROGRAM.replace('row["title"]', 'row.get("title")').replace('"out"', "input()"))
DIFFS = [
    _CHANGED,
    f"Try:\n```diff\n{diffs.between(PROGRAM, PROGRAM.replace('    return', '    title += 1;return'), context=0)}```\n",
    f"diff --git a/main.py b/main.py\nindex 1..2 100644\n{_CHANGED}\\ No newline at end of file\n-- \n2.39\n",
    '--- "a/main.py"\t2024-01-01 00:00\n+++ "b/m\\141in.py"\n@@\n import ops\n+def f(x: int = 1):\n+    return x\n',
    "--- /dev/null\n+++ b/new.py\n@@ -0,0 +1 @@\n+x = 1\n",
]
TRACEBACK = """\
Traceback (most recent call last):
  File "/srv/app/main.py", line 7, in <module>
    print(title_of(row))
          ^^^^^^^^^^^^^
  File "/srv/app/main.py", line 3, in title_of
    title = row["title"]  # crash
KeyError: 'title'
"""
CHAINED = "\nDuring handling of the above exception, another exception occurred:\n\n"
TRACEBACKS = [
    TRACEBACK,
    TRACEBACK + CHAINED + TRACEBACK.replace("/srv/app/main.py", "C:\\app\\main.py", 1),
    TRACEBACK.replace("KeyError", '  File "/usr/lib/python3.11/json/decoder.py", line 9, in decode\nKeyError'),
    json.dumps({"level": "error", "exception": TRACEBACK}),
    '____ test_it ____\nmain.py:7: in <module>\n    print(title_of(row))\n>   title = row["title"]  # crash\n'
    "\x1b[31mE   KeyError\x1b[0m\n\nmain.py:3: KeyError\n==== short test summary info ====\n",
]
POLICY = """\
include = ["default", "sinks.toml"]
trust = ["json"]
[heal]
boundaries = ["main.title_of"]
time_limit = 2.5
modules = ["main"]
errors = ["KeyError"]
attempts = 2
heals = 1
deadline = 9
reuse = "ledger"
[[sink]]
call = "ops.run"
args = ["command"]
[[sink]]
state = "ops.Session.verify_tls"
[[sanitizer]]
call = "ops.confine"
[[exempt]]
sink = "ops.delete"
within = "main.title_of"
reason = "why"
[[hook]]
tool = "run"
heal = "code"
"""
POLICIES = [POLICY, "```toml\n[tool.guardcore]\ninclude = []\nsink = [{check = ['ops.verify', 'os.remove']}]\n```\n"]
RECORD = {
    "id": 7, "heal": "title = ''", "at": "main.py:3", "traceback": TRACEBACK, "then": "retry", "commit": None,
    "passed": True, "proceeded": True,
}  # fmt: skip
LEDGER = [
    {
        "version": 1, "event": "heal", "id": "a1", "heal": "ops.delete(row)", "at": "/srv/app/main.py:3",
        "then": "continue", "redacted": False, "caught": False, "action": "runs", "process": "p", "failure": "f00d",
        "stack": [
            {"path": "/srv/app/main.py", "line": 7, "function": "<module>"},
            {"path": "/srv/app/main.py", "line": 3, "function": "title_of"},
        ],
        "roots": ["/srv/app"], "commit": None, "sources": {},
    },
    {"version": 1, "event": "end", "id": "a1", "ended": "applied"},
]  # fmt: skip


def json_lines(records):
    return "".join(f"{json.dumps(each)}\n" for each in records)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return "1979-05-27" if value is None else repr(value) if type(value) is float else json.dumps(value)


def _toml_document(table):
    return "".join(f"{json.dumps(key)} = {_toml(each)}\n" for key, each in table.items())


_AWKWARD = [
    *"\0\r\n\t\f\x1a\x1b\x85\u00a0\u2028\ufeff\ud800\udc80é😀ª²\\/.:,;#`~'\"()[]{}<>@*-+= 0",
    *("", "\r\n", "\\\n", "..", "../", "a.", "-1", "9" * 10, "9" * 4400, "0x" + "f" * 4400, "x" * 300, "\\u0000"),
    *("\\ud800", "\\000", "```\n", "main.py", "<heal>", "<lambda>", "<locals>", "site-packages/", "__main__.", "ops"),
]
_PIECES = st.sampled_from(_AWKWARD)
_TIMES = st.sampled_from([1, 1, 1, 1, 1, 2, 3, 60, 250, 1500])
_TEXTS = st.one_of(_PIECES, st.lists(_PIECES, max_size=4).map("".join), st.text(max_size=8))
_VALUES = st.recursive(
    st.one_of(_TEXTS, st.sampled_from([None, True, 0, -1, 1, 3, 2**31, 2**64, 10**400]), st.floats()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXTS, inner, max_size=2),
    max_leaves=4,
)


@st.composite
def _mutated(draw, samples):
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        parts = text.splitlines(True) if draw(st.booleans()) else list(text)
        start = draw(st.randoms(use_true_random=True)).randint(0, len(parts))  # `integers` favours the start
        end = start + draw(st.integers(0, 3))
        middle = "".join(parts[start:end])
        other = draw(st.sampled_from([line for each in samples for line in each.splitlines(True)]))
        piece = draw(st.one_of(_PIECES, _PIECES, st.sampled_from(["", middle, other])))
        text = "".join([*parts[:start], (piece * draw(_TIMES))[:20_000], *parts[end:]])
    encoding = draw(st.sampled_from(["utf-8"] * 9 + ["utf-16", "utf-16-be", "utf-32"]))
    return text.encode(encoding, "surrogatepass")[: draw(st.sampled_from([None] * 9 + [-1]))]


@st.composite
def _with_other_values(draw, document):
    """It is still well formed, so that it gets past the library's parser to ours."""
    document = json.loads(json.dumps(document))
    holders = [document]
    for holder in holders:
        holders += [each for each in _items(holder).values() if isinstance(each, dict | list)]
    places = [(holder, key) for holder in holders for key in _items(holder)]
    for holder, key in draw(st.lists(st.sampled_from(places), min_size=1, max_size=2)):
        old = holder[key]
        if isinstance(old, str) and draw(st.booleans()):
            cut = draw(st.randoms(use_true_random=True)).randint(0, len(old))
            holder[key] = old[:cut] + draw(_PIECES) + old[cut:]
        elif isinstance(old, dict) and draw(st.booleans()):
            old[draw(_TEXTS)] = draw(_VALUES)
        else:
            holder[key] = draw(_VALUES)
    return document


def _items(holder):
    return holder if isinstance(holder, dict) else dict(enumerate(holder))


_ATOMS = r"""
    row title ops ops.delete len getattr type super None ... 0 00 1_0 0b1 1. .5 1e999 1j '' b'\xff'
    '\ud800' '\400' u'\N{DASH}'
    r'\'' f'' ''f'' () [] {} ª __x __class__ match print 0x_f 1if(1)else(2)
""".split()
_FORMS = """
    A.b|A[B]|A[B:A:]|A[*B]|A[B,]|A(B)|A(*B, **A)|A(k=B)|(A)|(A, *B)|[A, B]|{A}|{A: B, **A}|A + B|A ** B|A % B|A << B|-A
    |not A|A and B|A < B is not A|A if B else A|(x := A)|(lambda x=A, /, *y, z, **w: B)|[A for x, *y in B if A]
    |{A: B for x in A for y.z in B}|(A for x in B)|f"{A!r:{B}}"|f'''{A=}'''|A B|(yield A)|await A|getattr(A, B)|(A\\\n)
    |(A # c\n)
"""
_STATEMENTS = """
    A|title = A|A = B|A, *x = B|A += B|A: B = A|(x): A|del A|del (A), [B]|return A|return*A,|raise A from B|assert A, B
    |if A: B\nelif B: pass|while A: break\nelse: B|for A in B: continue|for x in *A, B: pass|with A as B, (A): pass
    |with (A as x, B): pass|try: A\nexcept B as e: raise\nfinally: A|try: A\nexcept* B: pass|A; B;|\fA|type X[T] = A
    |match A:\n case B: pass|match A, B:\n case [x, *_] as y if B: pass\n case {A: -1+2j}: pass|import a.b as c
    |from . import (x,)|def f(x: A = B): pass|@A\nclass C(B): pass|global x|if A:\n\\\n B
"""


def _filled(forms, inner):
    choices = st.sampled_from([each.strip(" \n") for each in forms.split("|")])
    return st.builds(lambda form, a, b: form.translate({65: a, 66: b}), choices, inner, inner)


def _nested(form, inner, depth):
    for _ in range(depth):
        inner = form.replace("A", inner, 1)[:20_000]
    return inner


_EXPRESSIONS = st.recursive(st.sampled_from(_ATOMS), lambda inner: _filled(_FORMS, inner), max_leaves=4)
_DEEP = st.builds(
    _nested,
    st.sampled_from([each.strip(" \n") for each in _FORMS.split("|")]),
    st.just("row"),
    st.sampled_from([12, 23, 45, 120, 1100]),
)
_CODE = st.lists(_filled(_STATEMENTS, st.one_of(*[_EXPRESSIONS] * 5, _DEEP)), min_size=1, max_size=2).map("\n".join)


def _edit_that_adds(code):
    added = "".join(f"+    {line}\n" for line in code.split("\n"))
    return f"--- a/main.py\n+++ b/main.py\n@@\n{added}     return title\n"


def _inputs(samples, *well_formed):
    words = st.sampled_from([word for each in samples for word in each.split(" ")])
    scratch = st.binary(max_size=64) | st.lists(words | _TEXTS, max_size=30).map(" ".join)
    kinds = [scratch, _mutated(samples), *(well_formed or [_mutated(samples)])]
    return st.sampled_from([*kinds, *kinds[1:]]).flatmap(lambda kind: kind).map(_bytes)


INPUTS = {
    "heal": _inputs(HEALS, _CODE, _CODE),
    "diff": _inputs(DIFFS, _CODE.map(_edit_that_adds)),
    "traceback": _inputs(TRACEBACKS),
    "policy": _inputs(POLICIES, _with_other_values(tomllib.loads(POLICY)).map(_toml_document)),
    "records": _inputs(
        [json_lines([RECORD, {"heal": _CHANGED}]), json.dumps([RECORD], indent=2)],
        _with_other_values([RECORD]).map(json_lines),
    ),
    "ledger": _inputs([json_lines(LEDGER)], _with_other_values(LEDGER).map(json_lines)),
}


def generated(target, count, number):
    """Distinct inputs, the same for the same number."""
    found = {}

    @seed(number)
    @settings(
        max_examples=count, database=None, deadline=None, phases=[Phase.generate], suppress_health_check=HealthCheck
    )
    @given(INPUTS[target])
    def collect(data):
        found[data] = None

    collect()
    return list(found)
