"""Composes programs from the typed templates of `grammar.toml`, over a small pool of shared variables."""

import functools
import re
import textwrap
import tomllib
from dataclasses import dataclass
from pathlib import Path

GRAMMAR = tomllib.loads(Path(__file__).with_name("grammar.toml").read_text("utf-8"))
POOL = GRAMMAR["pool"]
FAILS = "SETTINGS['key']"
_NUMBERS = {"a": "1", "b": "2", "c": "3"}
_FIRST_VALUES = (
    _NUMBERS | {"session": "Session()"} | {name: text for each in POOL.values() for name, text in each.items()}
)
VARIABLES = _FIRST_VALUES.keys() - {"session"}
_COMMON = ["box", "list", "dict", "iter", "fn"]
_DEFINITIONS = ("f", "g", "co", "cm", "cls")
_BLOCKS = ("block", "loop", "body", "simple", "risky")
#: They differ in truth, parity or remainder by three, which are what the programs test.
_VALUES = [(0, 1), (0, 5), (1, 2), (3, 4), (2, 7)]
_HOLE = re.compile(r"(^ +)?(?:\$(file|env|thread|async) |([$@])(?!contextlib)([a-z]+))", re.MULTILINE)
_MODULES = """asyncio bisect collections concurrent.futures contextlib contextvars copy csv dataclasses functools heapq
    io itertools json math operator os queue random re threading types typing""".split()
_KIT = re.findall(
    r"^(?:def |async def |class )?(\w+)(?:\(|:| =)",
    Path(__file__).with_name("app").joinpath("kit.py").read_text(),
    re.M,
)


@dataclass(frozen=True)
class Program:
    source: str
    #: `VALUE` stands for what the heal chooses.
    heal: str
    jump: str
    retry: bool
    values: tuple[int, int]
    constructs: frozenset[str] = frozenset()
    #: Whatever may fail lies in a `try` that uses healed state, so an error counts from however deep it comes.
    is_tried: bool = False
    #: Only what was written before an error can show which one it was.
    drops_errors: bool = False

    @property
    def line(self):
        return self.source[: self.source.index(FAILS)].count("\n") + 1

    def heal_with(self, value):
        return f"{self.heal}\n{self.jump}".replace("VALUE", str(value))


@dataclass
class _Scope:
    names: list[str]
    returns: bool
    in_loop: bool = False
    in_function: bool = False


@functools.cache
def _templates(table):
    """Each with its construct, and the kinds that it needs in the pool."""
    return [
        (
            construct,
            text,
            frozenset(re.findall(r"[$@]([a-z]+)", text) + [construct] * (table in ("read", "last"))) & POOL.keys(),
        )
        for construct, texts in GRAMMAR[table].items()
        for text in texts
    ]


def words(text):
    return set(re.findall(r"\w+", text))


class _Writer:
    def __init__(self, random):
        self.random = random
        self.kinds = {*random.sample(_COMMON, random.randint(0, 2)), *random.sample(list(POOL), random.randint(1, 2))}
        self.is_global = random.random() < 0.3
        self.scope = _Scope(list(_NUMBERS), returns=not self.is_global)
        self.until_site, self.depth, self.count = random.choice([0, 0, 0, 1, 1, 2, 3]), 0, 0
        #: How many more holes may be filled with something that has holes of its own.
        self.fuel, self.last = 0, ""
        self.functions, self.definitions, self.written = {}, [], []
        self.heal, self.jump, self.retry, self.constructs = "", "", False, set()

    def chance(self, share):
        return self.random.random() < share

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def choose(self, table):
        usable = [each for each in _templates(table) if each[2] <= self.kinds]
        # The few templates of this program's kinds would be lost among those that every program can use.
        special = [each for each in usable if each[2]]
        construct, text, _ = self.random.choice(special if special and self.chance(0.4) else usable)
        self.constructs.add(f"{table}/{construct}")
        return text

    def fill(self, template):
        if "FRESH" in template:
            template = template.replace("FRESH", self.fresh("t"))
        return _HOLE.sub(self._hole, template)

    def _hole(self, match):
        indent, needed, sign, name = match[1] or "", match[2], match[3], match[4]
        if needed:
            return indent
        if sign == "@":
            self.last = self.last if name == "same" else self.random.choice(list(POOL.get(name, _NUMBERS)))
            return indent + self.last
        return textwrap.indent(self.make(name), indent)

    def make(self, table):
        if table in _DEFINITIONS:
            return self.function(table)
        if table in ("block", "loop", "body"):
            return self.block(table)
        if table == "name":
            return self.remembered(self.random.choice(self.scope.names))
        if table == "read":
            return self.random.choice([*self.reads(), *self.scope.names, "0", "0"])
        if table in _BLOCKS:
            self.fuel = self.random.randint(0, 3)
            return self.fill(self.choose(table))
        self.fuel -= 1
        is_leaf = self.fuel < 0 or self.chance(0.35)
        if table == "leaf" or (table == "int" and is_leaf):
            return self.leaf()
        if table in POOL and is_leaf:
            return self.fill(f"@{table}")
        text = self.fill(self.choose(table))
        return self.remembered(text) if table == "place" else text

    def remembered(self, place):
        if re.fullmatch(r"[\w.'\[\]-]+", place):
            self.written.append(place)
        return place

    def leaf(self):
        """Mostly what was written last, so that influence gets far."""
        visible = {*self.scope.names, *_FIRST_VALUES}
        recent = [each for each in self.written[-4:] if re.match(r"\w+", each)[0] in visible]
        return self.random.choice(recent if recent and self.chance(0.65) else [*self.scope.names, "0", "1"])

    def reads(self, table="read"):
        return [self.fill(text) for _, text, kinds in _templates(table) if kinds <= self.kinds]

    def function(self, table):
        known = self.functions.setdefault(table, [])
        if known and (self.chance(0.5) or self.depth > 2):
            return self.random.choice(known)
        name, argument, outer, fuel = self.fresh(table), self.fresh("p"), self.scope, self.fuel
        self.scope = _Scope([*_NUMBERS, argument, argument], returns=True, in_function=True)
        self.written.append(argument)
        self.depth, self.fuel, heal = self.depth + 1, 2 if self.depth < 3 else 0, self.heal
        text = self.fill(self.choose(table).replace("NAME", name).replace("ARG", argument))
        self.depth, self.fuel, self.scope = self.depth - 1, fuel, outer
        head, colon, body = text.partition("):\n")
        heal = self.heal * (heal != self.heal)  # a heal sees only the variables that its function has
        shared = (words(f"{body} {heal}") & _FIRST_VALUES.keys()) | set(re.findall(r"\bf\d+", heal))
        if shared and table != "cls":
            body = f"    {'global' if self.is_global else 'nonlocal'} {', '.join(sorted(shared))}\n{body}"
        self.definitions.append(head + colon + body)
        known.append(name)
        return name

    def block(self, table):
        outer = self.scope.in_loop
        self.scope.in_loop, self.depth = outer or table == "loop", self.depth + (table != "body")
        text = "\n".join(
            self.statement() for _ in range(self.random.choice([1, 1, 2] if table == "block" else [1, 2, 2]))
        )
        self.scope.in_loop, self.depth = outer, self.depth - (table != "body")
        return text + (f"\n{self.sink()}" if self.chance(0.4) else "")

    def jumps(self, result):
        return ["break", "continue"] * 2 * self.scope.in_loop + [f"return {result}"] * self.scope.returns

    def statement(self):
        self.until_site -= 1
        self.fuel = self.random.randint(0, 3)
        if self.until_site == -1:
            return self.site()
        if self.depth and self.chance(0.2) and (jumps := self.jumps("$leaf")):
            jump = self.random.choice(jumps)
            self.constructs.add(f"guard-clause/{jump.split()[0]}")
            return self.fill(f"if $bool:\n    {jump}")
        if self.chance(0.12 if self.scope.in_function else 0.05 * (self.until_site < 0)):
            return self.make("risky")
        if self.chance(
            0.45 / (1 + self.depth) ** 2 * (self.depth < 3) + 0.2 * (self.until_site >= 0 and self.depth < 3)
        ):
            return self.fill(self.choose("compound"))
        return self.make("simple")

    def site(self):
        statement = self.fill(self.choose("site") if self.chance(0.4) else "FAILS").replace("FAILS", FAILS)
        self.fuel = 0
        self.retry = statement != FAILS and self.chance(0.2)
        self.heal = f"{FAILS} = VALUE" if self.retry else self.fill(self.choose("heal"))
        if self.retry:
            self.constructs.add("heal/retry")
        elif (jumps := self.jumps("VALUE")) and self.chance(0.35 if self.depth else 0.03):
            self.jump = self.random.choice(jumps)
            self.constructs.add(f"heal/{self.jump.split()[0]}")
        return statement

    def sink(self, read="$read"):
        text = self.random.choice(_templates("sink"))[1]
        if read != "$read" and "$read" not in text:
            text = "delete(TAG, $read)"
        written = list(self.written)
        text = self.fill(text.replace("$read", read)).replace("TAG", repr(self.fresh("s")))
        self.written = written
        return text

    def program(self):
        statements, after = [], self.random.randint(1, 5)
        while after:
            after -= self.until_site < 0
            statements.append(self.statement())
        used = words("\n".join([*self.definitions, *statements, self.heal]))
        reads = []
        for table in ("last", "read"):
            for kind, text, _ in _templates(table):
                for name in [each for each in POOL[kind] if each in used] or [""] * (
                    kind in self.kinds and not POOL[kind]
                ):
                    reads.append(text.replace(f"@{kind}", name))
                    if table == "last":
                        statements.append(f"end_{name} = {reads.pop()}")
                        reads.append(f"end_{name}")
        statements += [self.sink(each) for each in [*reads, *sorted(used & _NUMBERS.keys()), "0"]]
        body = "\n".join([*self.definitions, *statements])
        used = words(body + " " + self.heal)
        body = "".join(f"{name} = {text}\n" for name, text in _FIRST_VALUES.items() if name in used) + body
        if not self.is_global:
            body = f"def main():\n{textwrap.indent(body, '    ')}\nmain()"
        self.constructs |= {f"pool/{kind}" for kind in self.kinds if used & POOL[kind].keys()}
        self.constructs.add("scope/module" if self.is_global else "scope/function")
        source = f"{head(body + ' ' + self.heal)}{body}\n"
        return Program(
            source, self.heal, self.jump, self.retry, self.random.choice(_VALUES), frozenset(self.constructs)
        )


def head(text):
    """The imports that the text needs."""
    used = words(text)
    lines = [f"import {name}" for name in _MODULES if name.partition(".")[0] in used]
    lines.append(f"from kit import {', '.join(name for name in _KIT if name in used or name == 'Problem')}")
    if "ERRORS" in used:
        lines.append("ERRORS = (Problem, ArithmeticError, ValueError, IndexError, AssertionError)")
    return "\n".join(lines) + "\n"


def asking(program, value):
    """The source, with the failing statement in a `try` whose handler asks the guard."""
    lines, first = program.source.split("\n"), program.line - 1
    margin = re.match(" *", lines[first])[0]
    last = next(
        at for at in range(first + 1, len(lines)) if lines[at][: len(margin) + 1].strip() or at == len(lines) - 1
    )
    question = f"asked.check({program.heal_with(value)!r}, then={'retry' if program.retry else 'continue'!r})"
    inner = [f"    {line}" for line in lines[first:last]]
    lines[first:last] = [f"{margin}try:", *inner, f"{margin}except KeyError:", f"{margin}    {question}"]
    return "\n".join(["from guardcore import guard as asked", *lines])


def generate(random):
    """A program with many sinks, each on a line of its own and tagged. None of them changes what the rest does."""
    return _Writer(random).program()
