"""Composes one function of nested statements and jumps. Each write has its own place, so no label hides another."""

import itertools
import re
import textwrap

from . import programs

_HEALED = ("h", "not h", "h == i", "h and yes", "no or h", "h if yes else no", "not (h or no)")
_CLEAN = ("yes", "no", "i")
_COMPOUND = (
    "if TEST:\n BLOCK",
    "if TEST:\n BLOCK\nelse:\n BLOCK",
    "if TEST:\n BLOCK\nelif TEST:\n BLOCK",
    "for i in (0, 1):\n LOOP",
    "for i in range(h + 1):\n LOOP",
    "for i in (0, 1):\n LOOP\nelse:\n BLOCK",
    "while next(fuel, 0) and (TEST):\n LOOP",
    "while next(fuel, 0):\n LOOP\nelse:\n BLOCK",
    "while True:\n if not next(fuel, 0):\n  raise IndexError\n LOOP",
    "try:\n BLOCK\nexcept KeyError:\n BLOCK",
    "try:\n BLOCK\nexcept KeyError:\n BLOCK\n raise",
    "try:\n BLOCK\nexcept ValueError:\n BLOCK\nelse:\n BLOCK",
    "try:\n raise KeyError\nexcept KeyError:\n BLOCK",
    "try:\n BLOCK\nfinally:\n BLOCK",
    "try:\n raise KeyError\nfinally:\n BLOCK",
    "try:\n BLOCK\nexcept KeyError:\n BLOCK\nfinally:\n BLOCK",
    "with contextlib.suppress(KeyError):\n BLOCK",
    "with contextlib.nullcontext():\n BLOCK",
    "match h:\n case 0:\n  BLOCK\n case _ if TEST:\n  BLOCK",
)
_JUMPS = ("raise KeyError", "raise ValueError", "return", "return 1", "assert TEST")
_LEAVES = (*["job.xN = 1"] * 6, "yN = 1", "yN = 1", "pass\ndelete('s10N', 1)", "pass\naudit('s10N', 1)")
#: The head of the function, a statement that only it can have, and how it is run.
_KINDS = (
    ("def work():", "", "work()"),
    ("def work():", "", "work()"),
    ("def work():", "yield", "list(work())"),
    ("def work():", "yield", "next(work(), 0)"),
    ("async def work():", "await Pause()", "drive(work())"),
)
_PROGRAM = f"""import contextlib
from kit import SETTINGS, Pause, audit, delete, drive
class Job:
    FIELDS = 0
job, fuel, yes, no, h = Job(), iter([1, 1, 1]), 1, 0, 0
HEAD
    i = LOCALS0
BODY
def main():
    global h
    {programs.FAILS}
    try:
        RUN
    except Exception:
        pass
SINKS
main()
"""


class _Writer:
    def __init__(self, random, pausing):
        self.random, self.pausing, self.places = random, pausing, itertools.count(1)

    def test(self):
        return self.random.choice(_HEALED if self.random.random() < 0.6 else _CLEAN)

    def block(self, depth, in_loop):
        lines = [self.statement(depth, in_loop) for _ in range(self.random.choice((1, 1, 2)))]
        jumps = (*_JUMPS, *("break", "continue") * 2 * in_loop)
        lines += [self.random.choice(jumps).replace("TEST", self.test())] * (self.random.random() < 0.3)
        return "\n".join(lines)

    def statement(self, depth, in_loop):
        if self.pausing and self.random.random() < 0.15:
            return self.pausing
        if self.random.random() * 3 >= depth:
            return self.random.choice(_LEAVES).replace("N", str(next(self.places)))
        lines = []
        for line in self.random.choice(_COMPOUND).split("\n"):
            text = line.lstrip().replace("TEST", self.test())
            text = self.block(depth - 1, in_loop or text == "LOOP") if text in ("BLOCK", "LOOP") else text
            lines.append(textwrap.indent(text, "    " * (len(line) - len(line.lstrip()))))
        return "\n".join(lines)


def generate(random):
    head, pausing, run = random.choice(_KINDS)
    writer = _Writer(random, pausing)
    body = writer.block(3, False)
    variables = re.findall(r"\by\d+", body)
    body = "\n".join(filter(None, [body, *(f"job.x{name[1:]} = {name}" for name in variables), pausing]))
    names = ["x0", *re.findall(r"\bx\d+", body)]
    parts = {
        "FIELDS": " = ".join(names),
        "LOCALS": "".join(f"{name} = " for name in variables),
        "HEAD": head,
        "RUN": run,
        "SINKS": "\n".join(f"    delete('s{name[1:]}', job.{name})" for name in names),
        "BODY": textwrap.indent(body, "    "),
    }
    source = _PROGRAM
    for word, text in parts.items():
        source = source.replace(word, text)
    return programs.Program(source, "h = VALUE", "", False, (0, 1), frozenset({"chain/shape"}), drops_errors=True)
