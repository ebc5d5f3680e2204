"""NumPy functions that the namespace lacks or spells otherwise, written in our ops.

Each takes its operands before a slash, and the rest under NumPy's names. It returns NotImplemented, before
any work, for a form that it leaves to NumPy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from paddle_cy import linalg
from paddle_cy._array import _dtype, _layout, _movement
from paddle_cy._exchange._convert import as_tensor, as_tensors
from paddle_cy._numpy.arguments import NO_VALUE, are_operands, is_array, is_our_dtype, needs_ops
from paddle_cy._registry import FUNCTIONS, Spec
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType
from paddle_cy.ops import elementwise, inspection, matrices, products, rearrange, reductions, rounding
from paddle_cy.ops.creation import arange
from paddle_cy.ops.movement import astype, concat
from paddle_cy.ops.operands import (
    NUMBERS,
    common_dtype,
    compute_dtype,
    deliver,
    destination,
    inexact_dtype,
    is_inexact,
)
from paddle_cy.ops.selection import where as select
from paddle_cy.tracer.autocast import uncast

_Function = Callable[..., Any]


# Shapes and joins


def _with_rank(x: Tensor, rank: int) -> Tensor:
    if x.ndim >= rank:
        return x
    return _with_rank(x, 2)[..., None] if rank == 3 else x.reshape((1,) * (rank - x.ndim) + x.shape)


def at_least(rank: int) -> _Function:
    def function(*arrays: Any) -> Any:
        results = tuple(_with_rank(x, rank) for x in as_tensors(arrays))
        return results[0] if len(results) == 1 else results

    return function


def hstack(arrays: Sequence[Any], /, **options: Any) -> Tensor:
    pieces = [_with_rank(x, 1) for x in as_tensors(arrays)]
    return concat(pieces, 0 if pieces[0].ndim == 1 else 1, **options)


def vstack(arrays: Sequence[Any], /, **options: Any) -> Tensor:
    return concat([_with_rank(x, 2) for x in as_tensors(arrays)], 0, **options)


def dstack(arrays: Sequence[Any], /) -> Tensor:
    return concat([_with_rank(x, 3) for x in as_tensors(arrays)], 2)


def column_stack(arrays: Sequence[Any], /) -> Tensor:
    return concat([x if x.ndim > 1 else x.reshape(-1, 1) for x in as_tensors(arrays)], 1)


def append(x: Any, values: Any, /, axis: Any = None) -> Tensor:
    return concat([x, values], axis)


def flip_along(axis: int) -> _Function:
    return lambda x, /: as_tensor(x).flip(axis)


def rot90(x: Tensor, /, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    first, second = _layout.normalize_axes(tuple(axes), x.ndim)
    if k % 2 == 0:
        return x.flip((first, second) if k % 4 else ())
    return x.flip(second if k % 4 == 1 else first).swapaxes(first, second)


def in_numpys_words(function: Any) -> _Function:
    """NumPy's own code for a function that it writes with slices, transposes and other public functions."""
    return lambda x, /, **options: function.__wrapped__(as_tensor(x), **options)


def diag(x: Tensor, /, k: int = 0) -> Any:
    if x.ndim != 1:
        return matrices.diagonal(x, k) if x.ndim == 2 else NotImplemented
    positions = arange(x.shape[0] + abs(k), place=x.place)
    columns = rearrange.pad(x, (max(k, 0), max(-k, 0)))
    return select(positions[:, None] + k == positions, columns, False)


def pad(x: Any, /, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if mode == "constant" and options.keys() <= {"constant_values"}:
        return rearrange.pad(x, pad_width, **options)
    repeats = mode in rearrange.REPEATING_MODES and not options
    return rearrange.pad(x, pad_width, mode) if repeats and needs_ops(x) else NotImplemented


# Stores


def copyto(target: Any, source: Any, /, casting: str = "same_kind", where: Any = True) -> Any:
    if not is_array(target):
        return NotImplemented
    source = source if type(source) in NUMBERS else as_tensor(source)
    dtype = common_dtype(target.dtype, source) if type(source) in NUMBERS else source.dtype
    tensor = destination(target, Spec(target.shape, dtype), casting)
    _movement.common_place((tensor, source))
    if type(source) in NUMBERS:
        source = FUNCTIONS["full"]((), source, tensor.dtype, place=tensor.place)
    while source.ndim > tensor.ndim and source.shape[0] == 1:
        source = source[0, ...]
    if where is not True:
        with uncast:
            source = select(where, astype(source, tensor.dtype, copy=False), tensor)
    deliver(source, target, "unsafe", spreads=True)
    return None


# Questions about dtypes


def result_type(*given: Any) -> Any:
    known = all(type(each) in NUMBERS or is_array(each) or is_our_dtype(each) for each in given)
    return inspection.result_type(*given) if known else NotImplemented


def can_cast(x: Any, /, to: Any, casting: str = "safe") -> Any:
    return inspection.can_cast(x, to, casting) if is_array(x) and is_our_dtype(to) else NotImplemented


def common_type(*arrays: Any) -> Any:
    if not all(map(is_array, arrays)):
        return NotImplemented
    return _dtype.promote(*(inexact_dtype(each.dtype) for each in arrays)).type


# Arithmetic


def clip(
    x: Any,
    /,
    a_min: Any = NO_VALUE,
    a_max: Any = NO_VALUE,
    out: Any = None,
    min: Any = NO_VALUE,
    max: Any = NO_VALUE,
    **options: Any,
) -> Any:
    if options and not (options.keys() <= {"dtype", "casting", "where"} and needs_ops(x, a_min, a_max, out)):
        return NotImplemented
    named = {"a_min": a_min, "a_max": a_max, "min": min, "max": max}
    bounds = {name: value for name, value in named.items() if value is not NO_VALUE}
    if bounds.keys() == {"a_min", "a_max"}:
        return rounding.clip(x, a_min, a_max, out, **options)
    return (
        rounding.clip(x, out=out, **bounds, **options) if bounds.keys() <= {"min", "max"} else NotImplemented
    )


@uncast
def nan_to_num(x: Tensor, /, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    # On a widened copy NumPy would put float32's limits, which round to infinity.
    if _dtype.kind_of(x.dtype) != "f" or not are_operands((nan,)):
        return NotImplemented
    largest = inspection.finfo(x.dtype).max
    result = x
    for found, value in (
        (elementwise.isnan(x), nan),
        (x == math.inf, largest if posinf is None else posinf),
        (x == -math.inf, -largest if neginf is None else neginf),
    ):
        result = select(found, FUNCTIONS["asarray"](value, x.dtype, place=x.place), result)
    return deliver(result._as_scalar(True), None if copy else x)


def inner(x1: Any, x2: Any, /) -> Tensor:
    x1, x2 = as_tensors((x1, x2))
    if not x1.ndim or not x2.ndim:
        return elementwise.multiply(x1, x2)
    return products.tensordot(x1, x2, (-1, -1))._as_scalar(True)


def vdot(x1: Any, x2: Any, /) -> Tensor:
    return products.vecdot(*(x.reshape(-1) for x in as_tensors((x1, x2))))


def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Tensor:
    return products.tensordot(x1, x2, axes.tolist() if is_array(axes) else axes)


def kron(x1: Any, x2: Any, /) -> Tensor:
    x1, x2 = as_tensors((x1, x2))
    rank = max(x1.ndim, x2.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (x1, x2))
    blocks = elementwise.multiply(
        x1.reshape([n for side in left for n in (side, 1)]),
        x2.reshape([n for side in right for n in (1, side)]),
    )
    return blocks.reshape([a * b for a, b in zip(left, right, strict=True)])


def einsum(*arguments: Any, **options: Any) -> Any:
    named = isinstance(arguments[0], str)
    operands = arguments[1:] if named else arguments[: len(arguments) // 2 * 2 : 2]
    if not are_operands(operands) or not options.keys() <= {"out", "dtype", "casting", "optimize"}:
        return NotImplemented
    if len(operands) == 1 and not needs_ops(operands):
        return NotImplemented  # NumPy gives a view when nothing is summed
    return FUNCTIONS["einsum"](*arguments, **options)


# Reductions


def like_a_ufunc_reduction(reduce: _Function) -> _Function:
    """NumPy lets these name the axis 0 or -1 of a 0-d array."""

    @wraps(reduce)
    def function(x: Any, axis: Any = None, **options: Any) -> Any:
        x = as_tensor(x)
        return reduce(x, axis if x.ndim or axis not in (0, -1) else None, **options)

    return function


def unstable_by_default(sort: _Function) -> _Function:
    return lambda x, /, axis=-1, kind=None, stable=None: sort(x, axis, kind, stable=stable)


def ptp(x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tensor:
    largest, smallest = (pick(x, axis, keepdims=keepdims) for pick in (reductions.max, reductions.min))
    return elementwise.subtract(largest, smallest, out)


def nansum(x: Tensor, /, **options: Any) -> Any:
    return like_a_ufunc_reduction(reductions.sum)(select(elementwise.isnan(x), False, x), **options)


def nanmean(
    x: Tensor, /, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    return reductions.mean(x, axis, dtype, out, keepdims, where=~elementwise.isnan(x))


def _wide(x: Tensor, dtype: DType) -> Tensor:
    return astype(x, compute_dtype(dtype), copy=False)


def average(x: Tensor, /, axis: Any = None, weights: Any = None, keepdims: bool = False) -> Any:
    if weights is None:
        return reductions.mean(x, axis, keepdims=keepdims)
    weights = as_tensor(weights)
    if weights.shape != x.shape:
        if type(axis) is not int or weights.shape != (x.shape[_layout.normalize_axis(axis, x.ndim)],):
            return NotImplemented
        weights = weights.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)).broadcast_to(x.shape)
    dtype = _dtype.promote(x.dtype if is_inexact(x.dtype) else "float64", weights.dtype)
    x, weights = _wide(x, dtype), _wide(weights, dtype)
    result = (x * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)
    return astype(result, dtype, copy=False)


# Linear algebra


def norm(x: Tensor, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = tuple(range(x.ndim)) if axis is None else _layout.normalize_axes(axis, x.ndim)
    is_vector_norm = (ord is None and axis is None) or (len(axes) == 1 and not isinstance(ord, str))
    return linalg.norm(x, ord, axis, keepdims) if is_vector_norm or len(axes) == 2 else NotImplemented


def qr(x: Any, /, mode: Any = "reduced") -> Any:
    return linalg.qr(x, mode) if mode in ("reduced", "complete") else NotImplemented


def svd(x: Any, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return linalg.svd(x, full_matrices) if compute_uv else linalg.svdvals(x)


def pinv(x: Any, /) -> Tensor:
    return linalg.pinv(x, rtol=1e-15)
