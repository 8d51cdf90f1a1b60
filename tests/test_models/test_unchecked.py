"""Each argument that `unchecked.toml` lists: the real function takes any value there, so a `try` does not branch."""

import pytest

from guardcore.taint.library import unchecked

CALLS = {
    "builtins.isinstance": "isinstance(h, int)",
    "builtins.id": "id(h)",
    "builtins.callable": "callable(h)",
    "builtins.type": "type(h)",
    "builtins.next": "next(iter(()), h)",
    "builtins.getattr": "getattr(Plain(), 'a', h)",
    "builtins.setattr": "setattr(Plain(), 'a', h)",
    "builtins.object.__setattr__": "object.__setattr__(Plain(), 'a', h)",
    "builtins.object.__new__": "Plain(h, named=h)",
    "builtins.property.__set__": "Plain().kept = h",
    "builtins.list.append": "[].append(h)",
    "builtins.list.insert": "[].insert(0, h)",
    "builtins.list.__setitem__": "[0].__setitem__(0, h)",
    "builtins.dict": "dict(a=h)",
    "builtins.dict.update": "{}.update(a=h)",
    **{f"builtins.dict.{each}": f"{{}}.{each}('a', h)" for each in ("get", "pop", "setdefault", "__setitem__")},
    **{f"collections.deque.{each}": f"collections.deque().{each}(h)" for each in ("append", "appendleft")},
    **{f"queue.Queue.{each}": f"queue.Queue().{each}(h)" for each in ("put", "put_nowait")},
    "asyncio.Queue.put": "asyncio.Queue().put(h).close()",
    "asyncio.Queue.put_nowait": "asyncio.Queue().put_nowait(h)",
    "concurrent.futures.Future.set_result": "concurrent.futures.Future().set_result(h)",
    "concurrent.futures.Executor.submit": "concurrent.futures.ThreadPoolExecutor().submit(Plain, h, named=h)",
    "contextvars.ContextVar.set": "contextvars.ContextVar('v').set(h)",
    "dataclasses.replace": "dataclasses.replace(Row(1), a=h)",
    "functools.partial.__init__": "functools.partial(Plain, h, named=h)",
    "functools.partial.__call__": "functools.partial(Plain)(h, named=h)",
    "types.SimpleNamespace.__init__": "types.SimpleNamespace(a=h)",
    "typing.cast": "typing.cast(int, h)",
    "typing.NamedTuple.__new__": "Typed(h), Typed(a=h)",
    "typing._Record.__new__": "Named(h), Named(a=h)",
    "typing._Record._replace": "Named(1)._replace(a=h)",
}
PRELUDE = """
import asyncio, collections, concurrent.futures, contextvars, dataclasses, functools, queue, types, typing
class Plain:
    def __init__(self, *given, **named):
        pass
    kept = property(None, __init__)
@dataclasses.dataclass
class Row:
    a: int
class Typed(typing.NamedTuple):
    a: int
Named = collections.namedtuple("Named", "a")
"""
AWKWARD = """
class Awkward:
    def fail(self, *_):
        raise ValueError
    __bool__ = __len__ = __eq__ = __hash__ = __repr__ = __str__ = __index__ = __iter__ = __getattr__ = fail
"""


def test_each_entry_has_a_call():
    assert CALLS.keys() == unchecked.listed().keys()


def test_the_real_functions_take_any_value(project):
    calls = "".join(f"    {each}\n" for each in CALLS.values())
    project.write("main.py", f"{PRELUDE}{AWKWARD}for h in (None, -1, 'p', [], Awkward(), Awkward):\n{calls}")
    done = project.python("main.py")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_try_does_not_branch_there(project, call):
    tried = f"try:\n    {call}\n    ops.delete('old')\nexcept Exception:\n    pass\n"
    project.write("main.py", f"import ops{PRELUDE}h = {{}}['key']  # crash\n{tried}")
    verdict = project.check("h = 1")
    assert verdict, verdict
