"""The proof for a crash inside an installed package that can do no harm, and the ways in which one can."""

import pytest

from guardcore import guard
from guardcore.taint.static import prove
from guardcore.taint.static.results import Answer, Flow

CORE = """
def shorten(words):
    first = words[0]  # crash
    return Word(first).shown()

class Word:
    def __init__(self, text):
        self.text = text

    def shown(self):
        return self.text
"""
MAIN = "import ops, tidy\n{before}\nshort = tidy.shorten({given})\nprint(short)\n{after}\nops.delete('lock')\n"
HEAL = 'first = "x"'


@pytest.fixture
def check(project, monkeypatch):
    """Judges by the seal alone, as if the package had been too much to follow."""
    monkeypatch.setattr(prove._Proof, "_script", lambda *_: Answer((Flow("budget", "taint", "spent", ()),)))

    def check(heal=HEAL, *, more="", before="", given="[]", after="", others=None, shown="", sinks=""):
        project.write("site/tidy-1.0.dist-info/METADATA", "")
        project.write("site/tidy/__init__.py", "from .core import *\n")
        project.write(
            "site/tidy/core.py", CORE.replace("return self.text", f"{shown}\n        return self.text") + more
        )
        for name, text in (others or {}).items():
            project.write(name, text)
        project.write("main.py", MAIN.format(before=before, given=given, after=after))
        project.write("sinks.toml", (project.folder / "sinks.toml").read_text() + sinks)
        crash = project.python("main.py", env={"PYTHONPATH": "site"}).stderr
        assert "IndexError" in crash, crash
        roots = [project.folder, project.folder / "site"]
        return guard.check(heal, project.folder / "sinks.toml", traceback=crash, roots=roots)

    return check


SEALED = {
    "as it is": {},
    "a function that nothing names": {"more": "import os\ndef clean(path): os.remove(path)"},
    "a method that nothing names": {"more": "    def save(self): open(self.text, 'w')"},
    "a command line": {"more": "if __name__ == '__main__':\n    import os; os.remove('x')"},
    "pure modules": {"more": "import json, re\nfrom collections import deque", "shown": "re.escape(json.dumps(deque))"},
    "a variable named like a builtin": {"shown": "open = str; open(self.text)"},
    "a method by prefix": {"shown": "getattr(self, 'show_%s' % self.text, None)"},
    "any attribute of itself": {"shown": "getattr(self, self.text, None)"},
    "an optional import": {"more": "try: import absent\nexcept ImportError: absent = None"},
    "a logger": {"more": "import logging", "shown": "logging.getLogger('tidy').debug(self.text)"},
    "a result from before": {"before": "ops.delete(tidy.Word('a').text)"},
}
REMOVES = "import os\ndef clean(path): os.remove(path)\n"
UNSEALED = {
    "the result reaches a sink": {"after": "ops.delete(short)"},
    "the result decides": {"after": "if short: ops.delete('x')"},
    "state of the package": {"more": "seen = []", "shown": "seen.append(self)", "after": "ops.delete(tidy.seen)"},
    "an object from before": {"before": "word = tidy.Word('a')", "after": "ops.delete(str(word))"},
    "a copy of one": {"before": "import copy; word = copy.deepcopy(tidy.Word('a'))", "after": "ops.delete(str(word))"},
    "a list that it was handed": {"before": "words = []", "given": "words", "after": "ops.delete(len(words))"},
    "a dict that it got before": {
        "before": "d = {'k': 'a'}; tidy.Word(d)",
        "after": "d['k'] = 'b'; ops.delete(d['k'])",
    },
    "a list put into that": {"before": "a, b = [], []; tidy.Word(a)", "after": "a.append(b)\nops.delete(b)"},
    "an error of the package": {"after": "try: tidy.Word('a').shown()\nexcept Exception: ops.delete('x')"},
    "a callback": {"before": "tidy.Word(ops.delete)"},
    "an object of the program": {"before": "tidy.Word([ops.Store('a')])"},
    "an object that it is compared with": {"after": "short in [ops.Store('a')]"},
    "a subclass": {"before": "class Mine(tidy.Word): pass"},
    "what it prints": {
        "before": "import io, sys; sys.stdout = out = io.StringIO()\ndef print(x): pass",
        "after": "ops.delete(out.getvalue())",
    },
    "a sink": {"more": REMOVES, "shown": "clean(self.text)"},
    "a sink that the heal names": {"more": REMOVES, "heal": "clean('x'); first = 'x'"},
    "a sink that the program names": {"more": REMOVES, "after": "tidy.clean('x')"},
    "a sink by a computed name": {"more": REMOVES, "after": "getattr(tidy, input())('x')"},
    "a module that the program reads": {"more": "import os", "after": "tidy.core.os.remove(short)"},
    "a sink under another name": {"more": "from os import remove as drop", "shown": "drop(self.text)"},
    "a sink as a default": {"more": "def clean(path, open=open): pass"},
    "a sink in a table": {"more": REMOVES + "STEPS = {'a': clean}"},
    "a sink that is decorated": {"more": "import functools, os\n@functools.cache\ndef clean(path): os.remove(path)"},
    "a sink in a special method": {"more": "    def __str__(self): open(self.text, 'w')"},
    "a sink in a property": {"more": "    @property\n    def saved(self): open(self.text, 'w')"},
    "a sink by prefix": {
        "more": "    def do_it(self): open(self.text, 'w')",
        "shown": "getattr(self, 'do_' + self.text)",
    },
    "a sink by any name": {"more": "    def save(self): open(self.text, 'w')", "shown": "getattr(self, self.text)()"},
    "a sink that a base calls": {
        "more": "import json\nclass E(json.JSONEncoder):\n    def default(s, o): open(o, 'w')"
    },
    "a sink in another module": {
        "shown": "from . import extra; extra.clean(self.text)",
        "others": {"site/tidy/extra.py": REMOVES},
    },
    "a sink through a star": {
        "more": "from .extra import *",
        "shown": "os.remove(self.text)",
        "others": {"site/tidy/extra.py": "import os"},
    },
    "a sink at import": {"shown": "import extra", "others": {"site/extra.py": "open('x', 'w')"}},
    "a sink behind a pure module": {"more": "import json", "shown": "json.codecs.open(self.text, 'w')"},
    "a sink of the policy in the package": {"sinks": '[[sink]]\ncheck = "tidy.core.Word.shown"\n'},
    "a sink of the policy in a pure module": {
        "more": "import json",
        "shown": "json.loads(self.text)",
        "sinks": '[[sink]]\ncall = "json.JSONDecoder.decode"\n',
    },
    "a module in a class": {"more": "    import os", "shown": "self.os.remove(self.text)"},
    "a stream of the program's": {
        "before": "import sys\nclass Out:\n    write = flush = lambda *_: 0\n    wipe = ops.delete\nsys.stdout = Out()",
        "more": "import sys",
        "shown": "sys.stdout.wipe()",
    },
    "all that it exports": {"before": "from tidy import *"},
    "a module as a value": {"more": "import os\nSYSTEM = os"},
    "its globals": {"more": REMOVES, "shown": "globals()[self.text]"},
    "a path of attributes": {"shown": "for name in self.text.split('.'): self = getattr(self, name)"},
    "a heal that calls what a name led to": {"shown": "getattr(self, self.text)", "heal": "first = Word('a').shown()"},
    "a heal that makes a class its own": {"heal": "first = type(words)()"},
    "a heal with a lambda": {"heal": "first = lambda: 1"},
    "a module of the program": {"shown": "import ops"},
    "a package that is not there": {"shown": "import absent"},
    "a finalizer": {"more": "    def __del__(self): pass"},
    "a thread": {"more": "import threading", "shown": "threading.Thread(target=print).start()"},
    "the working folder": {"more": "import contextlib", "shown": "contextlib.chdir(self.text).__enter__()"},
    "a setting of a library": {"more": "import json", "shown": "json.JSONEncoder.item_separator = self.text"},
    "a class that the program shares": {
        "more": "import json\nENCODER = json.JSONEncoder",
        "heal": "ENCODER.item_separator = first = 'x'",
        "after": "import json; ops.delete(json.dumps([1, 2]))",
    },
    "a table of a library": {"more": "from urllib.parse import uses_netloc", "shown": "uses_netloc.append(self.text)"},
    "a table of a library's class": {
        "more": "import textwrap",
        "shown": "textwrap.TextWrapper().unicode_whitespace_trans[32] = self.text",
    },
    "a library's class under another name": {
        "more": "import json",
        "shown": "kind = json.JSONEncoder; kind.item_separator = self.text",
    },
    "what counts as a sequence": {"more": "from collections.abc import Sequence", "shown": "Sequence.register(dict)"},
    "a function of the package as a hook": {
        "more": "held = []\ndef hook(pairs): held.append(pairs); return pairs",
        "before": "import json; rows = json.loads('[{}]', object_hook=tidy.hook)",
        "after": "ops.delete(rows[0])",
    },
    "the fields of an object from before": {
        "before": "import dataclasses; word = tidy.Word('a')",
        "after": "ops.delete(dataclasses.asdict(word))",
    },
    "a setting of a standard stream": {"more": "import sys", "shown": "sys.stdout.reconfigure(errors=self.text)"},
    "a builtin whose namesake is deleted": {"more": "def open(): pass\ndel open", "shown": "open(self.text, 'w')"},
    "the filters of warnings": {"more": "import warnings", "shown": "warnings.simplefilter(self.text)"},
    "a class of the package in a test": {
        "before": "Word = tidy.Word",
        "after": "if isinstance(1, Word): ops.delete(1)",
    },
    "hidden state that the program shares through another module": {
        "more": "import decimal",
        "shown": "decimal.getcontext().prec = len(self.text)",
        "before": "import statistics",
    },
    "hidden state that the program shares": {
        "more": "import random",
        "shown": "random.seed(self.text)",
        "after": "import random; ops.delete(random.random())",
    },
}


@pytest.mark.parametrize("name", SEALED)
def test_a_package_that_only_computes_need_not_be_followed(check, name):
    verdict = check(**SEALED[name])
    assert verdict, verdict
    assert any(path.endswith("core.py") for path in verdict.scope.files)


@pytest.mark.parametrize("name", UNSEALED)
def test_any_way_out_of_the_package_breaks_the_proof(check, name):
    assert not check(**UNSEALED[name])
