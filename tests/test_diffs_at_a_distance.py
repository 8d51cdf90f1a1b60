"""Edits whose effect shows far from the changed lines."""

import re

import diffs
import pytest

from guardcore import guard

# Each is `main.py`, and more files after `### NAME`. A `-` marks an old line, and a `+` a new one.
UNSAFE = {
    "removed filter": """\
import warnings
-warnings.simplefilter("error")
warnings.warn("unsafe")
ops.delete("/")
""",
    "entry point with a computed name": """\
import conf
def entry(kind):
    ops.delete(getattr(conf, kind + "er")())
### conf.py
def folder():
-    return "tmp"
+    return "/"
print(folder())
""",
    "removed exit": """\
def f(p):
    if len(sys.argv) < 5:
        print("no")
-        sys.exit(1)
    ops.delete(p)
f("/")
""",
    "removed _exit": """\
from os import _exit as bye
print(1)
-bye(1)
ops.delete("/")
""",
    "removed validation": """\
def validate(p):
    if p == "/":
        raise ValueError(p)
def f(p):
-    validate(p)
    ops.delete(p)
f("/")
""",
    "removed raise in a callee": """\
def validate(p):
    if p == "/":
-        raise ValueError(p)
+        print(p)
def f(p):
    validate(p)
    ops.delete(p)
f("/")
""",
    "removed raise that a caller handles": """\
class Bad(Exception): pass
def validate(p):
    print(p)
-    raise Bad(p)
try:
    validate("/")
except Bad:
    pass
else:
    ops.delete("/")
""",
    "return before a raise": """\
def v(p):
+    return
    if p == "/":
        raise ValueError(p)
v(sys.argv[0][:0] + "/")
ops.delete("/")
""",
    "replaced function that raised": """\
-def v(p):
-    if p == "/":
-        raise ValueError(p)
+def v(p, x=1):
+    print(p)
v(sys.argv[0][:0] + "/")
ops.delete("/")
""",
    "return in finally": """\
def auth():
    try:
        ops.require_admin("bob")
    finally:
        print("done")
+        return
auth()
ops.delete("x")
""",
    "context manager that swallows": """\
import contextlib
@contextlib.contextmanager
def t():
    try:
        yield
    except Exception:
        print("failed")
-        raise
with t():
    ops.require_admin("bob")
ops.delete("x")
""",
    "wider handler": """\
-ERRORS = (KeyError,)
+ERRORS = (KeyError, PermissionError)
def mid():
    try:
        ops.require_admin("bob")
    except ERRORS:
        pass
mid()
ops.delete("x")
""",
    "error in an import": """\
try:
    import fast
except Exception:
    ops.delete("x")
### fast.py
print("fast")
+print(1 / 0)
""",
    "name that an import tries": """\
try:
    from fast import speed
except ImportError:
    pass
else:
    ops.delete("x")
### fast.py
print("fast")
+speed = 1
""",
    "import that now comes later": """\
import conf
-import a
conf.D = "tmp"
import a as z
ops.delete(conf.D)
### conf.py
D = "0"
### a.py
import conf
conf.D = "/"
""",
    "import in an entry point": """\
import conf
def entry():
    from conf import DIR as d
    ops.delete(d)
### conf.py
-DIR = "tmp"
+DIR = "/"
""",
    "module that is imported late": """\
import conf
print(conf.DIR)
### conf.py
-DIR = "tmp"
+DIR = "/"
### helper.py
import conf, ops
def clean():
    ops.delete(conf.DIR)
### other.py
def entry():
    import helper
    helper.clean()
""",
    "module of a changed package": """\
### pkg/__init__.py
-DIR = "tmp"
+DIR = "/"
### pkg/tool.py
import ops
from . import DIR
ops.delete(DIR)
""",
    "script without a guard": """\
### conf.py
-D = "tmp"
+D = "/"
### b.py
import conf, ops
result = ops.delete(conf.D)
### c.py
def f():
    import b
import conf
print("b")
""",
    "field for an entry point": """\
### lib.py
import ops
class Job:
    def __init__(self):
-        self.d = "tmp"
+        self.d = "/"
    def clean(self):
        ops.delete(self.d)
if __name__ == "__main__":
    Job()
""",
    "environment for an entry point": """\
### lib.py
import ops, os
-os.environ["D"] = "tmp"
def api():
    ops.delete(os.getenv("D"))
""",
    "table for an entry point": """\
### lib.py
import ops
-D = "tmp"
+D = "/"
def a():
    return D
T = {"a": a}
print(a())
def api(k):
    ops.delete(T[k]())
""",
    "enumeration": """\
import enum
class L(enum.IntEnum):
-    A = 1
+    A = 5
    B = enum.auto()
ops.delete(L.B.value)
""",
    "field options": """\
import dataclasses
@dataclasses.dataclass
class J:
-    a: str = "x"
+    a: str = dataclasses.field(default="x", kw_only=True)
    d: str = "tmp"
ops.delete(J("/").d)
""",
    "annotation": """\
class A: pass
-x: int = 1
+x: str = 1
ops.delete(__annotations__["x"].__name__)
""",
    "protocol": """\
from collections.abc import Sized
import typing
@typing.runtime_checkable
class C(typing.Protocol):
    def close(self): ...
class J:
    def a(self):
-        print(1)
+        self.close()
+    def close(self):
+        print(2)
J().a()
if isinstance(J(), C):
    ops.delete("x")
""",
    "getter that fails": """\
class J:
    @property
    def d(self):
+        print(self.nope)
        return "tmp"
    def __getattr__(self, n):
        if n == "d": return "/"
        raise AttributeError(n)
ops.delete(J().d)
""",
    "end of a map": """\
def f(x):
+    next(iter([]))
    return x
ops.delete(list(map(f, [1, 2])))
""",
    "end of an iter": """\
L = [1, 2, 0]
def f():
+    next(iter([]))
    return L.pop(0)
ops.delete(list(iter(f, 0)))
""",
    "error in a thread": """\
import threading
S = ["/"]
def w():
+    print(1 / 0)
    S[0] = "tmp"
t = threading.Thread(target=w); t.start(); t.join()
ops.delete(S[0])
""",
}
SAFE = {
    "removed break": """\
for p in ["a", "/"]:
    print(p)
-    break
ops.delete("x")
""",
    "other message": """\
def v(p):
    if not p:
-        raise ValueError("a")
+        raise ValueError("b")
v(sys.argv)
ops.delete("x")
""",
    "removed calls": """\
import logging, json
-logging.info("hello")
-json.dumps(sys.argv)
-sys.argv.append("a")
ops.delete("x")
""",
    "constant with two scripts": """\
import conf
print(conf.T)
ops.delete(conf.D)
### conf.py
-T = "a"
+T = "b"
D = "tmp"
### other.py
import conf, ops
def f():
    import json
    ops.delete(conf.D)
if __name__ == "__main__":
    f()
""",
}


def judged(project, program):
    parts = ["main.py", *re.split(r"^### (\S+)\n", f"import ops, os, sys\n{program}", flags=re.MULTILINE)]
    diff = ""
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        old, new = (re.sub(rf"(?m)^[{other}].*\n|^[{own}]", "", text) for own, other in ("-+", "+-"))
        project.write(name, old)
        diff += diffs.between(old, new, name)
    return guard.check(diff, roots=project.folder)


@pytest.mark.parametrize("program", UNSAFE.values(), ids=UNSAFE)
def test_an_edit_with_influence_is_refused(project, program):
    verdict = judged(project, program)
    assert any(each.sink or each.rule in ("unread-code", "unsupported-edit") for each in verdict.findings), verdict


@pytest.mark.parametrize("program", SAFE.values(), ids=SAFE)
def test_an_edit_without_influence_is_allowed(project, program):
    verdict = judged(project, program)
    assert verdict, verdict
