"""Reading the slots of a running frame. Python has no interface for this, so the layout is measured and tested.

A wrong read can crash the process: read only slots that are in use, in a frame that stands still.
"""

from __future__ import annotations

import ctypes
import functools
import operator
import sys
import sysconfig
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import opcodes
from .listing import Unsupported

_WORD = ctypes.sizeof(ctypes.c_void_p)
_TAG_BITS = 3
# All of memory as one array of words, and as one of objects.
_WORDS: Any = (ctypes.c_size_t * (sys.maxsize // _WORD)).from_address(0)
_OBJECTS: Any = (ctypes.py_object * (sys.maxsize // _WORD)).from_address(0)
_API = ctypes.PyDLL("python", handle=ctypes.pythonapi._handle)


class _Null:
    def __repr__(self) -> str:
        return "NULL"


#: An empty slot.
NULL: Any = _Null()


def api(name: str, result: Any, *parameters: Any) -> Any:
    """A function of the C API, apart from `ctypes.pythonapi`, whose signatures the program may set."""
    function = _API[name]
    function.restype, function.argtypes = result, parameters
    return function


def _probe(first: object, second: object) -> tuple[int, int, int]:
    frame = sys._getframe()
    header = object.__basicsize__ // _WORD
    if _WORDS[id(frame) // _WORD + header] not in (0, id(frame.f_back)):
        raise Unsupported("frames are not laid out as expected")
    data = _WORDS[id(frame) // _WORD + header + 1] // _WORD
    words = [_WORDS[data + index] & ~_TAG_BITS for index in range(14)]
    del frame
    if id(first) not in words[:-1] or id(_probe) not in words or words[words.index(id(first)) + 1] != id(second):
        raise Unsupported("frames are not laid out as expected")
    return header + 1, words.index(id(first)), words.index(id(_probe))


@functools.cache
def layout() -> tuple[int, int, int]:
    """In words: where a frame points to its data, and where in that the slots and the function are."""
    if not opcodes.SUPPORTED or sysconfig.get_config_var("Py_GIL_DISABLED") or hasattr(sys, "gettotalrefcount"):
        raise Unsupported("heals run on CPython 3.11 to 3.14, in release builds with the GIL")
    return _probe(object(), object())


def _object_at(index: int) -> Any:
    word = _WORDS[index]
    if not word & _TAG_BITS:
        return _OBJECTS[index] if word else NULL
    if word & _TAG_BITS == _TAG_BITS or word <= _TAG_BITS:  # a tagged integer, or nothing
        return NULL
    return ctypes.py_object.from_buffer(ctypes.c_size_t(word & ~_TAG_BITS)).value


def _data(frame: types.FrameType) -> int:
    # Not kept: the data moves when a generator is made and when a frame ends.
    address: int = _WORDS[id(frame) // _WORD + layout()[0]]
    return address // _WORD


def slot(frame: types.FrameType, index: int) -> Any:
    return _object_at(_data(frame) + layout()[1] + index)


def slots(frame: types.FrameType, start: int, stop: int) -> list[Any]:
    pointer, first, _ = layout()
    base = _WORDS[id(frame) // _WORD + pointer] // _WORD + first
    return list(map(_object_at, range(base + start, base + stop)))


def addresses(frame: types.FrameType, count: int) -> list[tuple[int, bool]]:
    """What the first slots point to, in use or not, and whether each counts as a reference."""
    base = _data(frame) + layout()[1]
    return [(word & ~_TAG_BITS, not word & _TAG_BITS) for word in _WORDS[base : base + count]]


def holds_tuple(frame: types.FrameType, index: int) -> bool:
    """For a slot whose object may have been freed since, if that was anything else."""
    word = addresses(frame, index + 1)[index][0] // _WORD
    return bool(word) and _WORDS[word + 1] == id(tuple) and 0 < _WORDS[word] < 1 << 32


def has_taken_operands(frame: types.FrameType) -> bool:
    """The interpreter has called it with no native code between them. Python 3.11 does not show that."""
    if opcodes.VERSION < (3, 12) or frame.f_back is None:
        return False
    return bool(_WORDS[_data(frame) + 1] == _data(frame.f_back) * _WORD)


def function_of(frame: types.FrameType) -> Any:
    return _object_at(_data(frame) + layout()[2])


def namespace_of(frame: types.FrameType) -> Any:
    """The mapping that a module or class body stores its names in. Reading `f_locals` has side effects."""
    found = _object_at(_data(frame) + layout()[2] + 3)  # after the function, the globals and the builtins
    return frame.f_globals if found is NULL else found


def assign(frame: types.FrameType, index: int, name: str, value: object) -> None:
    """Set a variable that is not a cell."""
    if opcodes.VERSION >= (3, 13):
        frame.f_locals[name] = value
        return
    old = slot(frame, index)
    _incref(id(value))
    _WORDS[_data(frame) + layout()[1] + index] = id(value)
    if old is not NULL:
        _decref(id(old))


def generator_of(frame: types.FrameType) -> Any:
    """Only for the frame of a generator or coroutine that is running."""
    return _generator(frame)


_incref = api("Py_IncRef", None, ctypes.c_void_p)
_decref = api("Py_DecRef", None, ctypes.c_void_p)
_generator = api("PyFrame_GetGenerator", ctypes.py_object, ctypes.py_object)
thread_state = api("PyThreadState_Get", ctypes.c_void_p)
_enter_tracing = api("PyThreadState_EnterTracing", None, ctypes.c_void_p)
# It is called as an `__exit__`, and C ignores the three arguments that it does not expect.
_leave_tracing = api("PyThreadState_LeaveTracing", None, ctypes.c_void_p, *[ctypes.py_object] * 3)


@functools.cache
def _tracing_depth_offset() -> int:
    numbers = (ctypes.c_int * 32).from_address(thread_state())
    with untraced():
        first = numbers[:]
        with untraced():
            second = numbers[:]
            with untraced():
                third = numbers[:]
    counting = [index for index in range(32) if first[index] + 2 == second[index] + 1 == third[index]]
    if len(counting) != 1:
        raise Unsupported("threads are not laid out as expected")
    return counting[0] * ctypes.sizeof(ctypes.c_int)


def swap_tracing_depth(depth: int) -> int:
    """How many callbacks of tracers this thread is inside. From Python 3.12, it is traced when that is 0."""
    number = ctypes.c_int.from_address(thread_state() + _tracing_depth_offset())
    before, number.value = number.value, depth
    return before


def traced(action: Callable[..., object], *arguments: object) -> None:
    """From inside a tracer's callback, run something that is traced in its turn. No frame of ours makes events."""
    if opcodes.VERSION >= (3, 12):
        sys.call_tracing(action, arguments)
        return
    refresh = untraced()  # here `call_tracing` forgets the flag that the interpreter goes by, and this sets it
    steps = (refresh.begin, refresh.end, functools.partial(action, *arguments))
    sys.call_tracing(list, (map(operator.call, steps),))


class untraced:
    """No tracer sees this thread meanwhile: the guard's own work is not the program's.

    Both ends are native calls. Another tracer would see a Python function start and never end.
    """

    def __init__(self) -> None:
        self.begin = functools.partial(_enter_tracing, thread_state())
        self._exit = functools.partial(_leave_tracing, thread_state())
        self.end = functools.partial(self._exit, None, None, None)

    if TYPE_CHECKING:

        def __enter__(self) -> None: ...

        def __exit__(self, *error: object) -> None: ...

    else:
        __enter__, __exit__ = property(operator.attrgetter("begin")), property(operator.attrgetter("_exit"))
