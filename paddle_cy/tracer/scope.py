"""Setting context variables for a `with` block or for each call of a decorated function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
_P = ParamSpec("_P")
_Result = TypeVar("_Result")
Values: TypeAlias = dict[ContextVar[Any], Any]

# What each open block replaced. Keeping it in the context lets threads and tasks share one Scope.
_open: ContextVar[tuple[tuple[Scope, Values], ...]] = ContextVar("open_scopes", default=())


def _swap(values: Values) -> Values:
    replaced = {variable: variable.get() for variable in values}
    for variable, value in values.items():
        variable.set(value)
    return replaced


def call_with(
    variable: ContextVar[Any],
    value: Any,
    function: Callable[_P, _Result],
    /,
    *args: _P.args,
    **kwargs: _P.kwargs,
) -> _Result:
    """Sets one variable for one call, which is far cheaper than a Scope."""
    token = variable.set(value)
    try:
        return function(*args, **kwargs)
    finally:
        variable.reset(token)


class Scope:
    """A context manager and decorator. `values()` is called on each entry for what to set."""

    def __init__(self, values: Callable[[], Values]) -> None:
        self._values = values

    def __enter__(self) -> None:
        _open.set((*_open.get(), (self, _swap(self._values()))))

    def __exit__(self, *exception: object) -> None:
        # A suspended generator may leave its block out of order, or in a context that never entered it.
        blocks = _open.get()
        for position in reversed(range(len(blocks))):
            if blocks[position][0] is self:
                replaced, later = blocks[position][1], []
                # A block that began after this one stays in force, and will restore what this one replaced.
                for scope, its in blocks[position + 1 :]:
                    later.append((scope, {each: replaced.get(each, old) for each, old in its.items()}))
                    replaced = {each: old for each, old in replaced.items() if each not in its}
                _swap(replaced)
                _open.set((*blocks[:position], *later))
                return

    def __call__(self, function: _Function) -> _Function:
        if not callable(function):
            raise TypeError(f"only a function can be decorated, got {function!r}")

        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return await function(*arguments, **keywords)

        if inspect.isgeneratorfunction(function):
            wrapper = self._around_generator(function)
        elif inspect.isasyncgenfunction(function):
            wrapper = self._around_async_generator(function)
        else:
            wrapper = coroutine if inspect.iscoroutinefunction(function) else call
        return cast("_Function", functools.wraps(function)(wrapper))

    def _around_generator(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            values, inner = self._values(), function(*arguments, **keywords)
            resume, message = inner.send, None
            while True:
                try:
                    with _resumed(values):
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = inner.send, (yield item)
                except BaseException as error:
                    resume, message = inner.throw, error

        return call

    def _around_async_generator(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def call(*arguments: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
            values, inner = self._values(), function(*arguments, **keywords)
            resume, message = inner.asend, None
            while True:
                try:
                    with _resumed(values):
                        item = await resume(message)
                except StopAsyncIteration:
                    return
                try:
                    resume, message = inner.asend, (yield item)
                except BaseException as error:
                    resume, message = inner.athrow, error

        return call


@contextmanager
def _resumed(values: Values) -> Iterator[None]:
    """A generator's values hold only while it runs, and it finds them again as it left them."""
    outside = _swap(values)
    try:
        yield
    finally:
        values.update(_swap(outside))
