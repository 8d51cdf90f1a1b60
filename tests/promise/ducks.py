"""Finds the methods that the library calls on a plain object, by handing it one that has them all and notes them."""

import contextlib
import io
import itertools
import re

from . import discovery, heirs

MODULES = (*heirs.MODULES, "os.path")
_RESULTS = {
    "iter([1])": "__iter__ __reversed__",
    "1": """__len__ __length_hint__ __index__ __int__ __hash__ __round__ __trunc__ __floor__ __ceil__ __abs__ __neg__
        __add__ __radd__ __iadd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __rtruediv__ __or__ __ror__ __and__
        __rand__ __mod__ __rmod__ __pow__ __divmod__ __sizeof__ __enter__ write tell seek get""",
    "True": """__bool__ __eq__ __ne__ __lt__ __gt__ __le__ __ge__ __contains__ __exit__ __instancecheck__
        __subclasscheck__""",
    "1.0": "__float__",
    "1j": "__complex__",
    "'p'": "__str__ __repr__ __format__ __fspath__ lower strip",
    "b'p'": "__bytes__ encode",
    "''": "read readline",
    "[]": "__dir__ items values readlines split",
    "[0]": "keys",
    "None": "__setitem__ __delitem__ __getstate__ __copy__ __deepcopy__ flush close append update",
    "[1][args[0]]": "__getitem__",
    "memoryview(b'p')": "__buffer__",
}
_METHODS = {name: result for result, names in _RESULTS.items() for name in names.split()}
_SYNTAX = """
[*IN]; {*IN}; {**IN}; zero(*IN); TMP, = IN; TMP, *TMP2 = IN; 1 in IN; IN in [1]; IN in {1}; IN in 'p'; IN in range(3)
IN in b'p'; [0][IN:]; 'pq'[IN]; [0, 1][IN] = 1; [0][:] = IN; [1] * IN; IN * 'p'; IN != 1; 1 > IN; [IN] == [1]; not IN
f'{IN!a}'; f'{1:{IN}}'; '%d' % IN; '%f' % IN; '%x' % IN; '%c' % IN; b'%b' % IN; b'%a' % IN; '%*d' % (IN, 1); b'p' + IN
{1: 1}.keys() & IN; {1: 1}.items() - IN; IN | {1: 1}.keys(); b'p' == IN; 1.5 + IN; IN and 1; assert IN
"""
_IN_PLACE = [
    f"TMP = {new}\nTMP {symbol} IN" for new, symbol in (("[1]", "+="), ("[1]", "*="), ("{}", "|="), ("1", "+="))
]
_RECEIVERS = ("'p'", "b'p'", "[1]", "{1: 1}", "{1}", "(1,)", "(7)", "bytearray(b'p')", "range(3)", "re.compile('p')")
LEFT_OUT = re.compile(
    r"builtins\.(eval|exec|compile|breakpoint|help|exit|quit|id|input|print|license|c(redits|opyright))$"
)
_FALLBACKS = 3


def _definition(names, counted):
    lines = ["CALLED = []", "class Duck:"]
    for name in names:
        lines += [f"    def {name}(self, *args):", *["        CALLED.append(self)"] * (name == counted)]
        lines.append(f"        return {_METHODS[name]}")
    return "\n".join(lines)


def _called(trying, use, names):
    """The methods, of these, that it calls. None if it fails."""
    called = []

    def noting(name):
        result = eval(f"lambda *args: {_METHODS[name]}")
        return lambda _, *args: (called.append(name), result(*args))[1]

    spy = type("Duck", (), {name: noting(name) for name in names})
    with contextlib.redirect_stdout(shown := io.StringIO()), contextlib.redirect_stderr(shown):
        found = trying.run(use, "called[:]", IN=spy(), called=called)
    return None if found is discovery.FAILED or shown.getvalue() else list(dict.fromkeys(found))


def _idioms_of(trying, uses):
    """One for each method that one of these calls, also if the object lacks the one that it would rather call."""
    seen = set()
    for use in uses:
        names = dict(_METHODS)
        for _ in range(_FALLBACKS):
            if not (called := _called(trying, use, names)):
                break
            for name in (each for each in called if each not in seen):
                definition = _definition(sorted({*called, *["__hash__"] * ("__eq__" in called)}), name)
                yield "changing", [definition, "Duck()", use, "sum(each is own for each in CALLED)"]
            seen.update(called)
            del names[called[0]]


def _calls(function):
    for carrier in ("IN", "[IN]"):
        yield (f"{function}({each})" for each in itertools.islice(discovery.argument_lists(carrier), 15))


def _idioms(trying, name):
    functions = [name.removeprefix("builtins.")] * (not LEFT_OUT.match(name))
    if name == "builtins.object":
        for use in (*re.split("; |\n", _SYNTAX.strip()), *_IN_PLACE):
            yield from _idioms_of(trying, [use])
        functions += (f"{each}.{method}" for each in _RECEIVERS for method in dir(trying.run(each)) if method[0] != "_")
    for uses in (each for function in functions for each in _calls(function)):
        yield from _idioms_of(trying, uses)


def discover(modules=MODULES):
    return discovery.discover(modules, _idioms)
