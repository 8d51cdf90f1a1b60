"""Finds the overrides that the standard library calls, by using a subclass of each of its classes that notes them."""

import contextlib
import inspect
import io
import itertools
import random
import re
import types
import zlib

from . import discovery

_MORE = "asyncio builtins cmd collections.abc datetime fractions gettext ipaddress pathlib uuid"
MODULES = (*discovery.MODULES, *_MORE.split())
#: An empty collection would call less.
_FILLED = ("{'p': 7}", "[7]", "int, {'p': 7}")
#: They make an object of the classes that no plain argument does.
_ARGUMENTS = (
    "2000, 1, 1", "io.StringIO('p\\nq')", "io.BytesIO(b'p\\nq')", "logging.getLogger('p')",
    "'p', 1, '', 1, '', (), None", "int=7", "'10.0.0.0/30'",
)  # fmt: skip
_GENERAL_USES = """
str(IN); repr([IN]); f'{IN}'; f'{IN:d}'; '%s' % (IN,); len(IN); bool(IN); hash(IN); int(IN); float(IN); bytes(IN)
round(IN); abs(IN); list(IN); dict(IN); sorted([IN, IN]); list(reversed(IN)); next(IN); -IN; IN + 1; 1 + IN; IN + IN
IN - IN; IN * 2; IN / 'p'; IN | IN; IN & IN; IN == 7; IN == IN; IN < IN; 'p' in IN; IN['p']; IN[0]; IN['p'] = 7; IN()
del IN['p']; [*IN]; {**IN}; with IN: pass; copy.copy(IN); copy.deepcopy(IN); print(7, file=IN); json.dump(7, IN)
json.dumps(IN); pprint.pformat(IN)
"""
_NOT_NOTED = re.compile(
    r"__(init|new|del|class|dict|getattribute|setattr|delattr|init_subclass|subclasshook|class_getitem)__"
)
_MEMBERS_FOR_EACH_USE = 2
_METHOD = """CALLED = []
class Heir({base}):
    {head}
        CALLED.append(self)
        return super().{member}{arguments}"""


def _members(base):
    """Each that a subclass may override, and whether it is a property."""
    for name in itertools.filterfalse(_NOT_NOTED.fullmatch, dir(base)):
        member = inspect.getattr_static(base, name, None)
        if any(member is vars(each).get(name) for each in (object, BaseException)):
            continue
        if isinstance(member, property | types.GetSetDescriptorType):
            yield from [(name, True)] * (not name.startswith("__"))
        elif isinstance(member, types.FunctionType | types.MethodDescriptorType | types.WrapperDescriptorType):
            yield name, False


def _spy(base, members, called):
    running = []

    def noting(name, is_property):
        def member(self, *args, **keywords):
            if running or not name.startswith("__"):  # `hooks.toml` has the interpreter's own calls
                called.append((self, name))
            running.append(name)
            try:
                found = getattr(super(spy, self), name)
                return found if is_property else found(*args, **keywords)
            finally:
                running.pop()

        return property(member, lambda self, value: getattr(base, name).__set__(self, value)) if is_property else member

    spy = type(base)("Heir", (base,), {name: noting(name, is_property) for name, is_property in members.items()})
    return spy


def _definition(base, member, is_property):
    head = f"@property\n    def {member}(self):" if is_property else f"def {member}(self, *args, **keywords):"
    return _METHOD.format(base=base, head=head, member=member, arguments="(*args, **keywords)" * (not is_property))


def _uses(trying, new, members, spy):
    def works(use):
        with contextlib.redirect_stdout(shown := io.StringIO()), contextlib.redirect_stderr(shown):
            return trying.run(f"IN = {new}", use, "0", Heir=spy) is not discovery.FAILED and not shown.getvalue()

    yield from filter(works, re.split("; |\n", _GENERAL_USES.strip()))
    for name in (each for each in members if not each.startswith("_")):
        calls = (f"IN.{name}({each})" for each in (*discovery.argument_lists(), "IN"))
        yield from itertools.islice(filter(works, [f"IN.{name}"] if members[name] else calls), 1)


def _idioms(trying, name):
    base, called = trying.run(name), []
    members = dict(_members(base)) if isinstance(base, type) else {}
    spy = trying.run("make()", make=lambda: _spy(base, members, called)) if members else None
    filled = _FILLED if hasattr(base, "__len__") and hasattr(base, "__iter__") else ()
    arguments = (*filled, *discovery.argument_lists(), *_ARGUMENTS) if isinstance(spy, type) else ()
    made = (f"Heir({each})" for each in arguments)
    for new in itertools.islice((each for each in made if trying.run(each, Heir=spy) is not discovery.FAILED), 1):
        for use in _uses(trying, new, members, spy):
            steps = (f"IN = {new}", "called.clear()", use, "{name for owner, name in called if owner is IN}")
            noted = trying.run(*steps, Heir=spy, called=called)
            unnamed = sorted(each for each in noted if f".{each}" not in use) if noted is not discovery.FAILED else []
            random.Random(zlib.crc32(f"{name}{use}".encode())).shuffle(unnamed)
            for member in unnamed[:_MEMBERS_FOR_EACH_USE]:
                definition = _definition(name, member, members[member])
                yield "changing", [definition, new, use, "sum(each is own for each in CALLED)"]


def discover(modules=MODULES):
    return discovery.discover(modules, _idioms)
