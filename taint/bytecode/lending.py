"""Objects that show the memory of another, as a slice of an array does. The collector does not list most such links."""

from __future__ import annotations

import array
import ctypes
import functools
import gc
import io
import mmap
import re
import types
from typing import Any

_SCANNER: type = type(re.compile(b"").scanner(b""))  # type: ignore[attr-defined]
_OF_A_STREAM: type = type(io.BytesIO().getbuffer().obj)
#: By native class, the attribute that leads on. No subclass's own is asked.
LINKS = {
    "builtins.memoryview": "obj",
    "numpy.ndarray": "base",
    "numpy.void": "base",
    "numpy.flatiter": "base",
    "numpy.nditer": "operands",
    "numpy.broadcast": "iters",
}
#: While a view of one of these is alive, it cannot change its size.
RESIZABLE = (bytearray, array.array, mmap.mmap, io.BytesIO)
VIEWING = ("builtins.memoryview", "io.BytesIO.getbuffer", "pickle.PickleBuffer")
SIGNS_OF_VIEWS = "memoryview|getbuffer|from_?buffer|BufferError"
_WORD = ctypes.sizeof(ctypes.c_void_p)


def lenders(thing: Any, base: type, name: str) -> list[Any]:
    """`base` is its native class, and `name` the name of that."""
    if base is _SCANNER:
        return _scanned(thing)
    if base is _OF_A_STREAM or name == "pickle.PickleBuffer":
        return [each for each in gc.get_referents(thing) if each is not base]
    if not (link := LINKS.get(name)):
        return []
    try:
        found = vars(base)[link].__get__(thing)
    except ValueError:  # it has been released
        return []
    return [_behind_a_description(each) for each in (found if type(found) is tuple else [found]) if each is not None]


def objects_in_an_array(thing: Any, base: Any, name: str) -> list[Any]:
    """In a new list, for a numpy array that holds any. No method of a subclass runs."""
    kind = vars(base)["dtype"].__get__(thing) if name == "numpy.ndarray" else None
    if kind is None or not kind.hasobject or kind.kind not in "OV":
        return []
    return [base.view(thing, base).ravel().tolist()]


def _behind_a_description(thing: Any) -> Any:
    """numpy's `as_strided` puts a plain object between the two arrays."""
    own = type.__dict__["__dict__"].__get__(type(thing)).get("__dict__")
    fields = own.__get__(thing) if type(own) is types.GetSetDescriptorType else {}
    return dict.get(fields, "base", thing) if dict.__contains__(fields, "__array_interface__") else thing


def _scanned(scanner: object) -> list[Any]:
    """What `finditer` searches."""
    address = id(scanner) + _place_of_the_text()
    return [ctypes.py_object.from_address(address).value] if ctypes.c_void_p.from_address(address).value else []


@functools.cache
def _place_of_the_text() -> int:
    sample = re.compile(b"").scanner(text := bytearray(1))  # type: ignore[attr-defined]
    places = range(0, _SCANNER.__basicsize__, _WORD)
    return next(each for each in places if ctypes.c_void_p.from_address(id(sample) + each).value == id(text))
