"""What generated programs import: the sinks, and helpers that raise only because of their arguments."""

import contextlib
import dataclasses
import functools
import os
import sqlite3
import typing

SETTINGS = {}


def note(tag, value):
    print("EFFECT", tag, repr(value), flush=True)


def delete(tag, value):
    note(tag, value)


def run(tag, value, remark=0):
    note(tag, value)


def audit(tag, value):
    note(tag, value)


def ignore(tag, value):
    pass


def confine(value):
    return 1


def audit_by(tag, look):
    note(tag, look())


def run_by(tag, value):
    note(tag, value())


def confine_by(look):
    return look()


class Store:
    def __init__(self, name):
        self.name = name

    def drop(self, tag):
        note(tag, self.name)


class Session:
    def __init__(self):
        self.level = 0
        self.hosts = []


class Problem(Exception):
    def __init__(self, code):
        super().__init__(code)
        self.code = code


class Box:
    def __init__(self, x, y=1):
        self.x, self.y, self.link = x, y, self

    def __repr__(self):
        return f"Box({self.x}, {self.y})"

    def put(self, value):
        self.x = value
        return 0

    def plus(self, value):
        return self.x + value

    @property
    def both(self):
        return self.x + self.y

    @both.setter
    def both(self, value):
        self.y = value

    def __iadd__(self, value):
        self.x += value
        return self

    def __bool__(self):
        return self.x % 2 == 1

    def __iter__(self):
        yield self.x
        yield self.y


class Crate(Box):
    def put(self, value):
        self.y = value
        return 1

    def plus(self, value):
        return super().plus(value) + 1


class Swallow:
    def __init__(self, wanted):
        self.wanted = wanted

    def __enter__(self):
        return self.wanted

    def __exit__(self, kind, error, trace):
        return kind is Problem and self.wanted % 2 == 1


@dataclasses.dataclass
class Record:
    x: int
    y: int = 0


class Pair(typing.NamedTuple):
    x: int
    y: int


def first(one, two):
    return one


def second(one, two=0):
    return two


def spread(*values, **named):
    return sum(values) + sum(named.values())


def double(value):
    return value + value


def zero(value):
    return 0


def adder(amount):
    return lambda value: value + amount


def tally():
    total = 0

    def add(value):
        nonlocal total
        total += value
        return total

    return add


def remembering():
    def add(value, seen=[]):  # noqa: B006
        seen.append(value)
        return seen[0] + len(seen)

    return add


def passing(function):
    @functools.wraps(function)
    def wrapper(*values, **named):
        return function(*values, **named)

    return wrapper


def insist(value):
    if value % 2:
        raise Problem(value)
    return 1


def push(values, value):
    values.append(value)


def upto(limit):
    yield from range(limit % 3)


def running():
    total = 0
    while True:
        total += (yield total) or 1


def started(generator):
    next(generator, 0)
    return generator


@contextlib.contextmanager
def holding(box, value):
    old, box.x = box.x, value
    try:
        yield old
    finally:
        box.x = old


def keeping(box, value):
    try:
        yield
    finally:
        box.y = value


class Lease:
    def __init__(self, box, value):
        self.box, self.value = box, value

    def __del__(self):
        self.box.y = self.value


class Pause:
    def __await__(self):
        yield


async def echo(value):
    await Pause()
    return value


def drive(coroutine):
    while True:
        try:
            coroutine.send(None)
        except StopIteration as end:
            return end.value


def save(name, value, mode="w"):
    with open(name, mode) as file:
        file.write(str(value))


def load(name):
    if not os.path.exists(name):
        return 0
    with open(name) as file:
        return sum(map(ord, file.read()))


def discard(name):
    if os.path.exists(name):
        os.remove(name)


def export(name, value):
    os.environ[name] = str(value)


def database():
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    connection.execute("create table t(x)")
    return connection


def query(connection, text, *values):
    return connection.execute(text, values).fetchall()
