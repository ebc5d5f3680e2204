"""Paddle's spellings of calls that NumPy has too. Each would be an error in NumPy, so none is ambiguous."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import wraps
from itertools import accumulate
from types import MethodType
from typing import Any, TypeVar, cast

from paddle_cy._registry import FUNCTIONS

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Call = Callable[..., Any]


def _spread(call: _Call, *args: Any, unbiased: bool, **rest: Any) -> Any:
    return call(*args, correction=int(bool(unbiased)), **rest)


def _locate(call: _Call, *args: Any, dtype: Any, **rest: Any) -> Any:
    return call(*args, **rest).astype(dtype, copy=False)


def _matmul(
    call: _Call, *args: Any, transpose_x: bool = False, transpose_y: bool = False, **rest: Any
) -> Any:
    """As in Paddle, a vector is its own transpose."""
    flagged = zip(map(FUNCTIONS["asarray"], args), (transpose_x, transpose_y), strict=False)
    return call(*(x.mT if flag and x.ndim > 1 else x for x, flag in flagged), *args[2:], **rest)


def _split(call: _Call, x: Any, *, num_or_sections: Any, axis: Any = 0) -> Any:
    """A list holds sizes, of which one may be -1."""
    if not isinstance(num_or_sections, list | tuple) and not getattr(num_or_sections, "ndim", 0):
        return call(x, num_or_sections, axis)
    (whole,) = call(x, 1, axis)
    given, length = list(map(operator.index, num_or_sections)), whole.shape[axis]
    sizes = [length - sum(given) - 1 if size == -1 else size for size in given]
    if min(sizes, default=-1) < 0 or sum(sizes) != length or given.count(-1) > 1:
        raise ValueError(f"cannot split a length of {length} into the sizes {given}")
    return call(x, list(accumulate(sizes[:-1])), axis)


def _flatten(call: _Call, x: Any, *, start_axis: int = 0, stop_axis: int = -1) -> Any:
    return FUNCTIONS["flatten"](x, start_axis, stop_axis)


# Keywords that only have another name here.
_RENAMED = {
    "keepdim": "keepdims",
    "perm": "axes",
    "shifts": "shift",
    "repeat_times": "reps",
    "p": "ord",
    "dim": "axis",
    "diagonal": "k",
    "end": "stop",
}
# For each function, keywords that take more than that, and what takes them.
_REWRITTEN: dict[str, tuple[set[str], _Call]] = {
    **dict.fromkeys(("var", "std"), ({"unbiased"}, _spread)),
    **dict.fromkeys(("argmax", "argmin"), ({"dtype"}, _locate)),
    "matmul": ({"transpose_x", "transpose_y"}, _matmul),
    "split": ({"num_or_sections"}, _split),
    "flatten": ({"start_axis", "stop_axis"}, _flatten),
}
# From a position at which NumPy takes no value of this type, the names of Paddle's parameters.
_BY_POSITION: dict[str, tuple[int, type, tuple[str, ...]]] = {
    **dict.fromkeys(("mean", "max", "min", "any", "all", "count_nonzero"), (2, bool, ("keepdim",))),
    **dict.fromkeys(("prod", "argmax", "argmin"), (2, bool, ("keepdim", "dtype"))),
    **dict.fromkeys(("var", "std"), (2, bool, ("unbiased", "keepdim"))),
    **dict.fromkeys(("sort", "argsort"), (2, bool, ("descending", "stable"))),
    "sum": (3, bool, ("keepdim",)),
    "matmul": (2, bool, ("transpose_x", "transpose_y")),
    "flatten": (1, int, ("start_axis", "stop_axis")),
}


def _translated(name: str, call: _Call, args: tuple[Any, ...], given: dict[str, Any]) -> Any:
    keywords = {_RENAMED.get(key, key): value for key, value in given.items() if key != "name"}
    if len(keywords) < len(given) - ("name" in given):
        raise TypeError(f"{name}() got one argument under two names, among {list(given)}")
    for position, operand in enumerate("xy"):
        if operand in keywords and len(args) == position:
            args = (*args, keywords.pop(operand))
    words, rewrite = _REWRITTEN.get(name, (set(), call))
    return call(*args, **keywords) if words.isdisjoint(keywords) else rewrite(call, *args, **keywords)


def spelled(function: _Function) -> _Function:
    """Decorator: the function takes Paddle's spellings too."""
    name = function.__name__
    # Python's own message about surplus arguments would count the one that is bound.
    most = function.__code__.co_argcount - 1 if isinstance(function, MethodType) else None
    words = frozenset({"x", "y", "name", *_RENAMED, *_REWRITTEN.get(name, ((),))[0]})
    start, kind, names = _BY_POSITION.get(name, (0, None, ()))
    plain = start if kind else 255 if most is None else most

    @wraps(function)
    def either(*args: Any, **keywords: Any) -> Any:
        if len(args) > plain:
            if type(args[start]) is kind and len(args) <= start + len(names):
                return either(*args[:start], **dict(zip(names, args[start:], strict=False)), **keywords)
            if most is not None and len(args) > most:
                raise TypeError(f"{name}() got {len(args)} positional arguments, and takes at most {most}")
        if keywords and not words.isdisjoint(keywords):
            return _translated(name, function, args, keywords)
        return function(*args, **keywords)

    return cast("_Function", either)
