import libcst
import pytest
from project import rules

from guardcore import _subset

PROGRAM = """
import json
import operator
import sys
from os import path as paths

import guardcore
import ops

run_text = eval
TABLE = {"peek": getattr, "frame": sys._getframe}
HOOKS = []

class Order:
    def __init__(self):
        self._note, self.__secret, self.items = "", 1, [2, 1]

    def total(self, rows, vars):
        for row in rows:
            value = row["value"]  # crash
            key = None
            print(value, key)

Order().total([{}], {})
"""


@pytest.fixture
def check(project):
    project.write("main.py", PROGRAM)
    return project.check


@pytest.mark.parametrize(
    "heal",
    [
        "value = other = 0",
        "value: int = 0\nvalue += 1",
        "value, *rest = [1, 2]\ndel rest",
        "if (size := len(row)) > 1:\n    value = size\nelif not row:\n    value = -1\nelse:\n    value = ~0",
        "for each in row:\n    if each:\n        break\n    continue\nelse:\n    value = 0",
        "value = 3\nwhile value:\n    value -= 1",
        "try:\n    value = int('x')\nexcept (ValueError, TypeError) as error:\n"
        "    value = str(error)\nfinally:\n    pass",
        "import contextlib\nwith contextlib.suppress(KeyError):\n    value = row['other']",
        "match row:\n    case {'a': [first, *_], **rest} if first:\n        value = rest\n    case int(n) | n:\n"
        "        value = n",
        "assert row is not None, 'no row'\nvalue = 0",
        "if row:\n    raise ValueError('no') from None\nvalue = 0",
        "continue",
        "break",
        "return None",
        "value = [x for x in rows if x], {k: v for k, v in row.items()}, {1}, sum(n for n in self.items)",
        "value = f'{row!r:>{10}} {len(rows)=}' 'more'",
        "value = sorted(self.items, key=lambda n: -n)[0]",
        "pick = lambda a, b=1: a or b\nvalue = pick(0)",
        "value = list(map(lambda n: n + 1, self.items))",
        "value = getattr(self, '_note', None)\nsetattr(self, '_note', 'x')\nhasattr(self, '__len__')",
        "self._note = self.__secret",
        "value = type(row).__name__ + self.__class__.__name__ + __name__",
        "value = json.loads('1') or paths.basename('a/b') or sys.maxsize",
        "import re\nfrom datetime import datetime\nimport os.path\nvalue = re.sub('a', 'b', str(datetime.now()))",
        "import ops\nvalue = ops.confine('x')",
        "value = vars.get('x')",
        "dir = 'a'\nvalue = dir + 'b'",
        "print('falling back', file=sys.stderr)\nvalue = 'é'",
    ],
)
def test_takes_what_agents_write(check, heal):
    verdict = check(heal)
    assert verdict, verdict


@pytest.mark.parametrize(
    ("heal", "rule"),
    [
        ("def f(): pass", "definition"),
        ("async def f(): pass", "definition"),
        ("class C: pass", "definition"),
        ("value = type('C', (), {})", "definition"),
        ("make = type\nvalue = make('C', (), {})", "definition"),
        ("[0 for getattr in ()]\nvalue = getattr(self, '__di' + 'ct__')", "reflection"),
        ("import os\nvalue = os.sys.modules", "interpreter-access"),
        ("global value", "scope-declaration"),
        ("nonlocal value", "scope-declaration"),
        ("yield 1", "suspension"),
        ("value = await row", "suspension"),
        ("value = [x async for x in row]", "suspension"),
        ("value = eval('1')", "dynamic-code"),
        ("exec('value = 1')", "dynamic-code"),
        ("e = eval", "dynamic-code"),
        ("value = run_text('1')", "dynamic-code"),
        ("import builtins\nvalue = builtins.eval('1')", "dynamic-code"),
        ("from builtins import eval as e", "dynamic-code"),
        ("value = list(map(run_text, ['1']))", "dynamic-code"),
        ("value = \uff45\uff56\uff41\uff4c('1')", "non-ascii-name"),
        ("value = getattr(self, row['name'])", "reflection"),
        ("value = getattr(*[self, 'items'])", "reflection"),
        ("peek = getattr", "reflection"),
        ("value = TABLE['peek'](self, 'items')", "reflection"),
        ("value = getattr(self, '__dict__')", "reflection"),
        ("value = self.__dict__", "reflection"),
        ("value = ().__class__.__bases__", "reflection"),
        ("self.__class__ = dict", "reflection"),
        ("value = self.total.__globals__", "reflection"),
        ("value = globals()", "reflection"),
        ("value = __builtins__", "reflection"),
        ("value = operator.attrgetter('items')(self)", "reflection"),
        ("match self:\n    case Order(__dict__=value):\n        pass", "reflection"),
        ("value = sys._getframe()", "interpreter-access"),
        ("value = TABLE['frame']()", "interpreter-access"),
        ("s = sys\nvalue = s.modules", "interpreter-access"),
        ("sys.settrace(None)", "interpreter-access"),
        ("import inspect", "interpreter-access"),
        ("import importlib", "interpreter-access"),
        ("value = __import__('os')", "interpreter-access"),
        ("value = (x for x in rows).gi_frame", "interpreter-access"),
        ("value = guardcore.guard", "guard-access"),
        ("from guardcore import guard", "guard-access"),
        ("import smtplib", "import"),
        ("import never_loaded", "import"),
        ("from json import *", "import"),
        ("key = lambda: 1", "lambda-outlives"),
        ("HOOKS.append(lambda: 1)", "lambda-outlives"),
        ("self.items = map(lambda n: n, [1])", "lambda-outlives"),
        ("return [lambda: 1]", "lambda-outlives"),
    ],
)
def test_refuses_under_any_alias(check, heal, rule):
    verdict = check(heal)
    assert verdict.outcome == "reject"
    assert rule in rules(verdict), verdict


def test_reports_every_fault_at_once_with_its_line_and_a_rewrite(check):
    verdict = check("global a\nvalue = eval('1')\nvalue = self.__dict__\ndef f(): pass")
    assert [(each.path[0].line, each.rule) for each in verdict.findings] == [
        (1, "scope-declaration"),
        (2, "dynamic-code"),
        (3, "reflection"),
        (4, "definition"),
    ]
    assert "json.loads" in verdict.findings[1].hint


def test_a_fault_of_the_subset_does_not_hide_a_flow(check):
    verdict = check("value = self.__dict__\nops.delete('x')")
    assert rules(verdict) == {"reflection", "heal-calls-sink"}


@pytest.mark.parametrize("heal", ["return", "break", "continue"])
def test_a_jump_needs_somewhere_to_go(project, heal):
    project.write("main.py", "value = {}['k']  # crash\n")
    assert rules(project.check(heal)) == {"misplaced-jump"}


def test_syntax_that_nobody_has_reviewed_is_refused(monkeypatch):
    monkeypatch.setattr(_subset, "ALLOWED", _subset.ALLOWED - {"IfExp"})
    (fault,) = _subset.faults.__wrapped__("a = 1 if b else 2\n", _subset.Surroundings())
    assert fault.rule == "unknown-syntax"


def test_the_lists_name_real_nodes():
    assert [name for name in (*_subset.ALLOWED, *_subset.REFUSED) if not hasattr(libcst, name)] == []
