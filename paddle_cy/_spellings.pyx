# cython: binding=True
"""Paddle's spellings of calls that NumPy has too. Each would be an error in NumPy, so none is ambiguous.

It is compiled, so that the wrapper costs little. The briefest calls, such as `concat`, go without it.
"""

from cpython.object cimport PyObject_Call, PyObject_CallObject

from paddle_cy._registry cimport functions

import operator
from functools import wraps
from itertools import accumulate
from types import MethodType


def _spread(call, *args, unbiased, **rest):
    return call(*args, correction=int(bool(unbiased)), **rest)


def _locate(call, *args, dtype, **rest):
    return call(*args, **rest).astype(dtype, copy=False)


def _matmul(call, *args, transpose_x=False, transpose_y=False, **rest):
    """As in Paddle, a vector is its own transpose."""
    operands = list(args)
    for position, flag in zip(range(len(args)), (transpose_x, transpose_y)):
        if flag and (x := functions["asarray"](args[position])).ndim > 1:
            operands[position] = x.mT
    return call(*operands, **rest)


def _split(call, x, *, num_or_sections, axis=0):
    """A list holds sizes, of which one may be -1."""
    if not isinstance(num_or_sections, (list, tuple)) and not getattr(num_or_sections, "ndim", 0):
        return call(x, num_or_sections, axis)
    (whole,) = call(x, 1, axis)
    given, length = list(map(operator.index, num_or_sections)), whole.shape[axis]
    left = length - sum(given) - 1
    sizes = [left if size == -1 else size for size in given]
    if min(sizes, default=-1) < 0 or sum(sizes) != length or given.count(-1) > 1:
        raise ValueError(f"cannot split a length of {length} into the sizes {given}")
    return call(x, list(accumulate(sizes[:len(sizes) - 1])), axis)


def _flatten(call, x, *, start_axis=0, stop_axis=-1):
    return functions["flatten"](x, start_axis, stop_axis)


def _nonzero(call, x, *, as_tuple):
    return call(x) if as_tuple else functions["stack"](call(x), 1)


# Keywords that only have another name here.
cdef dict RENAMED = {
    "keepdim": "keepdims", "perm": "axes", "shifts": "shift", "repeat_times": "reps", "p": "ord",
    "dim": "axis", "diagonal": "k", "end": "stop",
}
# For each function, keywords that take more than that, and what takes them.
cdef dict REWRITTEN = {
    **dict.fromkeys(("var", "std"), ({"unbiased"}, _spread)),
    **dict.fromkeys(("argmax", "argmin"), ({"dtype"}, _locate)),
    "matmul": ({"transpose_x", "transpose_y"}, _matmul),
    "nonzero": ({"as_tuple"}, _nonzero),
    "split": ({"num_or_sections"}, _split),
    "flatten": ({"start_axis", "stop_axis"}, _flatten),
}
# From a position at which NumPy takes no value of this type, the names of Paddle's parameters.
cdef dict BY_POSITION = {
    **dict.fromkeys(("mean", "max", "min", "any", "all", "count_nonzero"), (2, bool, ("keepdim",))),
    **dict.fromkeys(("prod", "argmax", "argmin"), (2, bool, ("keepdim", "dtype"))),
    **dict.fromkeys(("var", "std"), (2, bool, ("unbiased", "keepdim"))),
    **dict.fromkeys(("sort", "argsort"), (2, bool, ("descending", "stable"))),
    "sum": (3, bool, ("keepdim",)),
    "matmul": (2, bool, ("transpose_x", "transpose_y")),
    "flatten": (1, int, ("start_axis", "stop_axis")),
}


cdef object call_translated(str name, object call, tuple args, dict given):
    keywords = {RENAMED.get(key, key): value for key, value in given.items() if key != "name"}
    if len(keywords) < len(given) - ("name" in given):
        raise TypeError(f"{name}() got one argument under two names, among {list(given)}")
    for position, operand in enumerate(("x", "y")):
        if operand in keywords and len(args) == position:
            args = (*args, keywords.pop(operand))
    words, rewrite = REWRITTEN.get(name, (set(), call))
    return call(*args, **keywords) if words.isdisjoint(keywords) else rewrite(call, *args, **keywords)


def spelled(function):
    """Decorator: the function takes Paddle's spellings too."""
    cdef str name = function.__name__
    # Python's own message about surplus arguments would count the one that is bound.
    cdef Py_ssize_t most = function.__code__.co_argcount - 1 if isinstance(function, MethodType) else 255
    cdef frozenset words = frozenset({"x", "y", "name", *RENAMED, *REWRITTEN.get(name, ((),))[0]})
    cdef Py_ssize_t start
    cdef tuple names
    start, kind, names = BY_POSITION.get(name, (0, None, ()))

    def either(*args, **keywords):
        if start < len(args) <= start + len(names) and type(args[start]) is kind:
            named = dict(**dict(zip(names, args[start:])), **keywords)
            return call_translated(name, function, args[:start], named)
        if len(args) > most:
            raise TypeError(f"{name}() got {len(args)} positional arguments, and takes at most {most}")
        if not keywords:
            return PyObject_CallObject(function, args)
        for key in keywords:
            if key in words:
                return call_translated(name, function, args, keywords)
        return PyObject_Call(function, args, keywords)

    return wraps(function)(either)
