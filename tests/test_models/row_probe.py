"""Run the functions of the library tables, and print as JSON what they do that their rows leave out.

An audit hook cannot be removed, so this is a process of its own. It works inside the folder that it is started in.
"""

import collections.abc
import contextlib
import csv
import datetime
import decimal
import email.message
import functools
import gc
import importlib
import inspect
import io
import itertools
import json
import os
import pkgutil
import random
import shutil
import socket
import sys
import time
import types
import warnings
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from argument_pool import HINTS, NEVER, NEVER_INSIDE, ONLY, POOL, RECEIVERS

from guardcore.taint.library import catalog

ROOT = os.getcwd()
KEPT = 12  # calls of one function, besides those that bring a mutable argument or a callback
MUTABLE = (list, dict, set, bytearray, io.IOBase, ElementTree.Element, email.message.Message)
CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.CodeType)
OUTWARD = ("socket.", "subprocess.", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.kill", "ctypes.")
CHANGES = ("os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.chmod", "os.chown", "os.truncate", "os.utime")
seen = None  # what the call under way has done


def note(what):
    if seen is not None and not is_importing():
        seen.add(what)


def is_importing():
    frame = sys._getframe()
    while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None


def audit(event, args):
    if seen is None:
        return
    if event.startswith(OUTWARD) and event != "socket.gethostname":
        seen.add(f"raises {event}")
        raise PermissionError(event)
    if event == "open" and isinstance(args[0], int):  # a number from the pool, taken for a descriptor
        raise PermissionError(event)
    if event in ("open", "os.listdir", "os.scandir", *CHANGES):
        inside = isinstance(args[0], int) or os.path.abspath(os.fsdecode(args[0] or ".")).startswith(ROOT + os.sep)
        if event in CHANGES or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)):
            note("writes files")
            if not inside:
                raise PermissionError(event)
        elif inside:  # the rest are the installation's: time zones, the table of media types
            note("reads files")
    elif event in ("os.putenv", "os.unsetenv", "pickle.find_class"):
        note(f"raises {event}")


def watch_environment():
    read = os._Environ.__getitem__

    def spying(self, key):
        note("reads environment")
        return read(self, key)

    os._Environ.__getitem__ = spying


def spy(*args, **keywords):
    note("calls back")
    return "a"


def element():
    return ElementTree.fromstring("<a k='v'><a>t</a></a>")


def message():
    return email.message_from_string("a: b\nContent-Type: multipart/mixed; boundary=x\n\n--x\n\nt\n--x--\n")


def fd(name="a.txt", flags=os.O_RDWR):
    global seen
    seen, paused = None, seen
    opened = os.open(name, flags)
    seen = paused
    return opened


class Names(dict):
    def __missing__(self, name):
        if name not in sys.stdlib_module_names:
            raise KeyError(name)
        return importlib.import_module(name)


NAMES = Names(spy=spy, element=element, message=message, fd=fd, Path=Path, Decimal=decimal.Decimal)
NAMES["moment"] = datetime.datetime(2024, 1, 2, 3, 4, 5)


@functools.cache
def compiled(text):
    return compile(f"(lambda *args, **keywords: (args, keywords))({text})", "<arguments>", "eval")


def arguments(text):
    return eval(compiled(text), {}, NAMES)


def reachable(thing):
    found, todo = {}, [thing]
    while todo and len(found) < 300:
        if id(each := todo.pop()) not in found and not isinstance(each, CODE):
            found[id(each)] = each
            todo += gc.get_referents(each)
    return found


def picture(thing, depth=5):
    """A value that is equal for two things in the same state."""
    if isinstance(thing, io.StringIO | io.BytesIO):
        return thing.closed or (thing.getvalue(), thing.tell())
    if isinstance(thing, ElementTree.Element):
        return picture([thing.tag, thing.attrib, thing.text, thing.tail, *thing], depth)
    if isinstance(thing, dict) and depth:
        return [(repr(key), picture(each, depth - 1)) for key, each in thing.items()]
    if isinstance(thing, list | tuple) and depth:
        return [picture(each, depth - 1) for each in thing]
    if isinstance(thing, email.message.Message) and depth:
        return picture(vars(thing), depth - 1)
    if isinstance(thing, int):
        return hex(thing)
    return type(thing).__name__ if " at 0x" in (shown := repr(thing)) else shown


def fill(folder, text):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "sub").mkdir(parents=True)
    (folder / "a.txt").write_text(text)
    os.utime(folder / "a.txt", (0, 0))
    (folder / "a.xml").write_text(f"<a>{text}</a>")
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("b.txt", text)


def contents():
    """Writes through a descriptor raise no audit event."""
    found = os.stat(f"{ROOT}/here/a.txt")
    return found.st_size, found.st_mode, found.st_mtime_ns, sorted(os.listdir(f"{ROOT}/here"))


def settings():
    mask = os.umask(0o22)
    os.umask(mask)
    return {
        "folder": (os.getcwd(), mask),
        "settings": (
            sys.getrecursionlimit(),
            sys.getswitchinterval(),
            socket.getdefaulttimeout(),
            csv.field_size_limit(),
        ),
        "random": hash(random.getstate()),
        "output": sys.stdout.tell(),
    }


def reset():
    os.chdir(f"{ROOT}/here")
    os.umask(0o22)
    random.seed(0)
    sys.setrecursionlimit(1000)
    sys.setswitchinterval(0.005)
    socket.setdefaulttimeout(None)
    csv.field_size_limit(131072)
    gc.enable()


@contextlib.contextmanager
def other_environment():
    before = dict(os.environ)
    os.environ.update(TZ="AAA-7", HOME=f"{ROOT}/there", COLUMNS="33", LOGNAME="other", LANGUAGE="fr")
    yield
    os.environ.clear()
    os.environ.update(before)
    time.tzset()


@contextlib.contextmanager
def other_files():
    Path("a.txt").write_text("other")
    Path("a.xml").write_text("<b/>")
    yield
    Path("a.txt").write_text("text")
    Path("a.xml").write_text("<a>text</a>")


def attempt(function, args, keywords, done):
    global seen
    seen = done
    try:
        result = function(*args, **keywords)
        if isinstance(result, types.GeneratorType):  # it does its work when it is read
            result = iter(list(itertools.islice(result, 9)))
        return True, result
    except Exception as error:
        return False, type(error)
    finally:
        seen = None


def find_calls(name, function, receiver, done):
    """Argument lists that the function accepts: every one and two of the pool, more at random, then each keyword."""
    if name in ONLY:
        return ONLY[name]
    chance, found, used = random.Random(name), list(HINTS.get(name, ())), set()
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        signature = None

    def consider(parts):
        new = set(enumerate(parts)) - used
        if found and not any(len(found) < KEPT or is_telling(part) for _, part in new):
            return
        given = [each for part in (*receiver, *parts) for each in pooled(part)[0]]
        keywords = pooled(parts[-1])[1] if parts else {}
        if attempt(function, given, keywords, done)[0]:
            used.update(new)
            found.append(", ".join((*receiver, *parts)))
            accepted.append(parts)

    accepted = []
    for count in range(5):
        with contextlib.suppress(TypeError):
            signature and signature.bind(*range(count + len(receiver)))
            if count < 3:
                options = list(itertools.product(POOL, repeat=count))
                chance.shuffle(options)
            else:
                stems = [each for each in accepted if len(each) == count - 1][:2]
                options = [(*stem, last) for stem in stems for last in POOL] + [(each,) * count for each in POOL]
            for parts in options:
                consider(parts)
    optional = (
        [key for key, each in signature.parameters.items() if each.default is not each.empty] if signature else []
    )
    for stem, key, value in itertools.product(accepted[:1], optional, POOL):
        consider((*stem, f"{key}={value}"))
    return found


@functools.cache
def is_telling(part):
    names_state = "a.txt" in part or "$" in part
    return any(each is spy or isinstance(each, (*MUTABLE, Path)) for each in values(*arguments(part))) or names_state


_SHARED = {}


def pooled(part):
    if part not in _SHARED or is_telling(part):
        _SHARED[part] = arguments(part)
    return _SHARED[part]


def values(args, keywords):
    return [*args, *keywords.values()]


def shape_faults(row, result, given, again):
    if row.returns == "nothing" and result is not None:
        yield "returns something"
    if row.returns not in ("scalar", "list", "data"):
        return
    held = reachable(result)
    if any(isinstance(each, MUTABLE) and key in held for key, each in reachable(given).items() if each is not given):
        yield "its result holds an argument"
    if row.returns == "list" and not isinstance(result, list):
        yield "returns no list"
    parts = [result] if row.returns == "scalar" else list(result) if row.returns == "list" else []
    for part in parts:
        parts += part if isinstance(part, tuple) else ()
    if any(isinstance(part, (*MUTABLE, collections.abc.Iterator)) for part in parts):
        yield "its result can change"
    if result is again and isinstance(result, MUTABLE):
        yield "its result is shared"


def observe(row, function, text, done):
    """Make one call, and add what it does to `done`. Gives a picture of the result, if that is repeatable."""
    reset()
    args, keywords = arguments(text)
    given = values(args, keywords)
    before, state = [picture(each) for each in given], settings()
    written = contents()
    worked, result = attempt(function, args, keywords, done)
    done.update(["writes files"] * (contents() != written))
    done.update(f"changes {key}" for key, value in settings().items() if value != state[key])
    for index, each in enumerate(given):
        if picture(each) != before[index]:
            is_stream = isinstance(each, io.IOBase)
            done.add("reads a stream" if is_stream else "changes an argument" if index else "changes its receiver")
    if "writes files" in done or row.writes_files:
        fill(Path(ROOT, "here"), "text")
    reset()
    again = attempt(function, *arguments(text), set())[1]
    if worked:
        done.update(shape_faults(row, result, given, again))
    return worked, (picture(result) if picture(result) == picture(again) else None)


def examine(name, row, function, receiver):
    done = set()
    reset()
    calls = {text: observe(row, function, text, done) for text in find_calls(name, function, receiver, done)}
    steady = {text: result for text, (worked, result) in calls.items() if worked and result is not None}
    worlds = {
        "reads environment": other_environment,
        "reads files": other_files,
        "reads folder": lambda: contextlib.chdir(f"{ROOT}/there"),
    }

    def differing(texts):
        for text in texts:
            random.seed(0)
            if picture(attempt(function, *arguments(text), set())[1]) != steady[text]:
                yield text

    for what, world in worlds.items() if not row.writes_files else ():
        reset()
        with world():
            changed = list(differing(steady))
        reset()
        if set(changed) - set(differing(changed * 40)):  # a clock or a random number would not change back
            done.add(what)
    if catalog.has_standin(name):  # it says what the result is, and test_standins.py tests that
        done -= {"its result can change", "its result holds an argument", "reads a stream"}
    return any(worked for worked, _ in calls.values()), sorted(done - declared(row))


def declared(row):
    allowed = {f"reads {each}" for each in (*row.reads, row.state)}
    if "files" in row.reads or row.writes_files:  # a file's label includes the working folder's
        allowed |= {"reads folder"}
    if row.changes:
        allowed |= {"changes its receiver", f"changes {row.state}"}
    return allowed | {
        what for what, says in (("calls back", row.callbacks), ("writes files", row.writes_files)) if says
    }


def resolve(name):
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


def members(owner):
    thing = resolve(owner)
    for last in getattr(thing, "__all__", None) or dir(thing) if thing else ():
        member = getattr(thing, last, None)
        is_error = isinstance(member, type) and issubclass(member, BaseException)
        if not last.startswith("_") and callable(member) and not is_error:
            yield f"{owner}.{last}"


def subjects():
    """Each function that a row describes, with that row."""
    names = [name for name in catalog.rows() if not name.endswith("*")]
    for pattern in (name for name in catalog.rows() if name.endswith("*")):
        for name in members(pattern[:-2]):
            names += [name, *(members(name) if name in RECEIVERS else ())]
    return {name: catalog.model(name) for name in sorted(names)}


def may_run(name, row):
    outward = any(each.startswith(("socket.", "subprocess.")) for each in row.calls)
    if name in NEVER or name.startswith(NEVER_INSIDE) or outward:
        return False
    return name in ONLY or not (row.writes_files or (row.changes and row.state not in ("", "random")))


def main(wrong):
    """`wrong` names functions to judge by a row that says nothing, to show that the checks can fail."""
    report = {"exercised": [], "no arguments": [], "not run": [], "absent": [], "no claim": [], "faults": {}}
    warnings.simplefilter("ignore")
    for folder in ("here", "there"):
        fill(Path(ROOT, folder), "text")
    watch_environment()
    sys.addaudithook(audit)
    sys.stdout = io.StringIO()
    for name, row in subjects().items():
        owner = name.rpartition(".")[0]
        if wrong and name not in wrong:
            continue
        if row.returns in ("unknown", "never"):
            kind = "no claim"
        elif not may_run(name, row):
            kind = "not run"
        elif (function := resolve(name)) is None:
            kind = "absent"
        else:
            unbound = owner in RECEIVERS and getattr(function, "__self__", None) is None
            row = catalog.Row() if wrong else row
            worked, faults = examine(name, row, function, (RECEIVERS[owner],) if unbound else ())
            kind = "exercised" if worked else "no arguments"
            report["faults"].update({name: faults} if faults else {})
        report[kind].append(name)
    json.dump(report, sys.__stdout__, indent=1)


if __name__ == "__main__":
    main(sys.argv[1:])
