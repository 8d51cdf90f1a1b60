"""`guard.healing` as a decorator. The monitor traces this module as part of the program."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from ..sinks.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])


def wrap(scope: AbstractContextManager[Any], function: F) -> F:
    """A generator is inside the scope while it runs, and its consumer is not."""
    if not callable(function) or inspect.isclass(function):
        raise InputError(f"`guard.healing` decorates a function, not a {type(function).__name__}")

    def plain(*args: Any, **keywords: Any) -> Any:
        with scope:
            return function(*args, **keywords)

    async def coroutine(*args: Any, **keywords: Any) -> Any:
        with scope:
            return await function(*args, **keywords)

    def generator(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        with scope:
            inner = function(*args, **keywords)
        resume, given = inner.send, None
        while True:
            try:
                with scope:
                    value = resume(given)
            except StopIteration as end:
                return end.value
            try:
                resume, given = inner.send, (yield value)
            except BaseException as error:
                resume, given = inner.throw, error

    async def asynchronous_generator(*args: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        with scope:
            inner = function(*args, **keywords)
        resume, given = inner.asend, None
        while True:
            try:
                with scope:
                    value = await resume(given)
            except StopAsyncIteration:
                return
            try:
                resume, given = inner.asend, (yield value)
            except BaseException as error:
                resume, given = inner.athrow, error

    kinds: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
        (inspect.iscoroutinefunction, coroutine),
        (inspect.isgeneratorfunction, generator),
        (inspect.isasyncgenfunction, asynchronous_generator),
    ]
    chosen = next((wrapper for is_kind, wrapper in kinds if is_kind(function)), plain)
    return cast(F, functools.wraps(function)(chosen))
