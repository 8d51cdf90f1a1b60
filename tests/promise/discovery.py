"""Finds idioms that no one wrote, by trying the standard library's functions and methods on a few arguments.

A call is kept if it changes an object, or if an object that went in can be got out again. Each callable is tried in a
fork of its own, where an audit hook refuses all that reaches beyond the process.
"""

import contextlib
import importlib
import itertools
import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import types
import warnings
from pathlib import Path

from . import oracle

MODULES = """
argparse array ast base64 binascii bisect calendar codecs collections concurrent.futures configparser contextlib
contextvars copy csv dataclasses decimal difflib email.header email.message email.parser email.utils enum fnmatch
functools graphlib hashlib heapq hmac html.parser http.cookies inspect io itertools json logging logging.handlers math
operator optparse pickle plistlib pprint queue random reprlib sched shlex statistics string struct textwrap threading
traceback types typing urllib.parse weakref wsgiref.headers xml.dom.minidom xml.etree.ElementTree xml.sax.saxutils zlib
""".split()
#: They change the process for later programs, depend on more than their arguments, or wait for another thread. Of the
#: many classes of `ast`, one is enough.
_LEFT_OUT = re.compile(
    r"(logging|random|threading|calendar|decimal|codecs|csv)\.[a-z]|ast\.[A-Za-z]+(?<!Constant)$|.*(Executor|Thread|Timer|Listener|System|msgid|(?<!date)time)"
)
_BEYOND = ("open", "os.", "socket.", "subprocess.", "shutil.", "builtins.input", "_thread.", "time.sleep", "ctypes.")
_PLAIN = ("7", "'p'", "[7]", "{'p': 7}", "b'p'", "None", "zero")
_CARRIERS = ("IN", "[IN]", "{'p': IN}", "Box(IN)", "Record(IN)", "lambda v=IN, *_: v", "[('p', IN)]")
_CHANGEABLE = {
    "[3, 1]": "own",
    "{'p': 1}": "own",
    "bytearray(b'abcdefgh')": "own",
    "Box(1)": "sorted(vars(own).items(), key=str)",
    "iter('pq')": "list(own)",
    "io.StringIO('p\\nq')": "(own.tell(), own.getvalue())",
    "io.BytesIO(b'p\\nq')": "(own.tell(), own.getvalue())",
    "tally()": "own(0)",
}
FAILED = object()
#: What the audit hook has refused in this fork.
REFUSED = []
_SECONDS, _MEMORY = 5, 1 << 29


def argument_lists(one=None):
    """Shortest first. With `one`, it stands in some place of each."""
    for count in range(3):
        for plain in itertools.product(_PLAIN, repeat=count):
            places = range(count + 1) if one else [0]
            yield from (", ".join((*plain[:at], *filter(None, [one]), *plain[at:])) for at in places)


def _public(thing):
    return [name for name in dir(thing) if not name.startswith("_") and not _LEFT_OUT.match(name)]


class _Trying:
    def __init__(self, kit):
        self.scope = vars(kit) | {name: sys.modules[name] for name in sys.stdlib_module_names & sys.modules.keys()}

    def run(self, *steps, **names):
        """The value of the last step."""
        scope = self.scope | names
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        try:
            exec("\n".join(steps[:-1]), scope)
            return eval(steps[-1], scope)
        except BaseException:
            return FAILED
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def shown(self, new, change, read):
        text = self.run(f"own = IN = {new}", change, f"repr({read})")
        return None if text is FAILED or " at 0x" in text else text

    def changes(self, new, change, read):
        before, after = self.shown(new, "", read), self.shown(new, change, read)
        if None in (before, after) or before == after:
            return False
        return all((self.shown(new, "", read), self.shown(new, change, read)) == (before, after) for _ in range(8))

    def way_out(self, setup, start, depth=2):
        """An expression that goes on from `start`, and gives the object that went in."""
        marker = [1]
        found = self.run(setup, start, IN=marker)
        if found is marker or found is FAILED or not depth or isinstance(found, str | bytes | int | float | None):
            return start if found is marker else None
        steps = ["{}[0]", "{}['p']", "{}()", "next(iter({}))"]
        if type(found) not in (list, tuple, dict, type, types.ModuleType):
            steps += [f"{{}}.{name}" for name in _public(found)]
        is_method = isinstance(found, types.MethodType | types.BuiltinMethodType)
        steps = ["{}()", "{}('p')"] if is_method else steps
        return next(
            filter(None, (self.way_out(setup, each.format(start), depth - 1 + is_method) for each in steps)), None
        )

    def function(self, name):
        for new, read in _CHANGEABLE.items():
            calls = (f"{name}({each})" for each in argument_lists("IN"))
            if change := next((each for each in calls if self.changes(new, each, read)), None):
                yield "changing", ["", new, change, read]
        for carrier in _CARRIERS:
            ways = (self.way_out("", f"{name}({each})") for each in argument_lists(carrier))
            if way := next(filter(None, ways), None):
                yield "passing", f"OUT = {way}"

    def methods(self, name):
        made = (f"{name}({each})" for each in (*argument_lists(), "io.StringIO('p\\nq')", "io.BytesIO(b'p\\nq')"))
        for new in itertools.islice((each for each in made if self.run(each) is not FAILED), 1):
            names = _public(self.run(new))
            reads = [f"own.{each}{call}" for each in names for call in ("", "()", "('p')")]
            reads = [each for each in ("own", "list(itertools.islice(own, 9))", *reads) if self.shown(new, "", each)]
            for method in (each for each in names if callable(self.run(f"{new}.{each}"))):
                yield from self._method(new, method, random.Random(method).sample(reads, len(reads)))

    def _method(self, new, method, reads):
        calls = (f"IN.{method}({each})" for each in argument_lists())
        working = list(itertools.islice((each for each in calls if self.shown(new, each, "0")), 3))
        pairs = itertools.product(working, reads)
        if found := next((each for each in pairs if self.changes(new, *each)), None):
            yield "changing", ["", new, *found]
        for given in itertools.islice(argument_lists("IN"), 15):
            setup = f"TMP = {new}\nTMP2 = TMP.{method}({given})"
            if self.run(setup, "0", IN=[1]) is not FAILED and (
                way := self.way_out(setup, "TMP2") or self.way_out(setup, "TMP")
            ):
                yield "passing", f"{setup}\nOUT = {way}"
                return


def _refuse(event, _):
    if event.startswith(_BEYOND):
        REFUSED.append(event)
        raise PermissionError(event)


def _interrupt(*_):
    raise KeyboardInterrupt


def _changes_and_ways(trying, name):
    return itertools.chain(trying.function(name), trying.methods(name))


def _try(search, name, kit, results):
    sys.stdin = sys.stdout = sys.stderr = open(os.devnull, "r+")  # noqa: SIM115
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, _interrupt)
    sys.modules["kit"], sys.argv[1:], trying = kit, [], _Trying(kit)
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    sys.addaudithook(_refuse)
    for found in search(trying, name):
        results.send(found)


def _callables(module):
    members = getattr(module, "__all__", None) or _public(module)
    names = (f"{module.__name__}.{each}" for each in members if callable(getattr(module, each, None)))
    return [each for each in names if not _LEFT_OUT.match(each)]


def _found_in_a_fork(search, name, kit):
    forking = multiprocessing.get_context("fork")
    results, sending = forking.Pipe(duplex=False)
    process = forking.Process(target=_try, args=(search, name, kit, sending))
    process.start()
    sending.close()
    with contextlib.suppress(EOFError):
        while results.poll(_SECONDS):
            yield results.recv()
    process.kill()
    process.join()


def discover(modules=MODULES, search=_changes_and_ways):
    """Tables like those of `idioms.toml`. They differ between versions of Python."""
    imported = {name: importlib.import_module(name) for name in (*MODULES, *modules)}
    kit, tables = oracle.Oracle(Path("main.py")).kit, {"passing": [], "computing": [], "changing": []}
    for name in (each for module in modules for each in _callables(imported[module])):
        for table, idiom in _found_in_a_fork(search, name, kit):
            tables[table].append(idiom)
    return tables
