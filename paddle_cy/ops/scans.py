"""Running sums and products along an axis, and the differences that undo a running sum."""

from __future__ import annotations

import operator
from typing import Any, SupportsIndex

import numpy as np

from paddle_cy._array import _layout
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._public import variant
from paddle_cy._registry import Op, Spec, register
from paddle_cy._tensor import Tensor, method
from paddle_cy._typing import ArrayLike, DType, DTypeLike
from paddle_cy.ops.creation import full
from paddle_cy.ops.derivatives import Linear
from paddle_cy.ops.host import numpy_op
from paddle_cy.ops.movement import concat
from paddle_cy.ops.operands import BOOL, NUMBERS, common_dtype, compute_dtype, deliver, is_narrow
from paddle_cy.ops.reductions import accumulated_in, total_dtype

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff"]


def _scan_op(name: str, ufunc: np.ufunc, **fields: Any) -> Op:
    def infer(x: Tensor, axis: int = 0, dtype: DType | None = None) -> Spec:
        _layout.normalize_axis(axis, x.ndim)
        return Spec(x.shape, total_dtype(x.dtype) if dtype is None else dtype)

    def scan(array: Any, axis: int = 0, dtype: DType | None = None) -> Any:
        return ufunc.accumulate(array, axis, None if dtype is None else compute_dtype(dtype))

    return numpy_op(name, scan, infer, autocast="black", **fields)


def _transpose_sum(grad: Tensor, x: Any, axis: int = 0, dtype: DType | None = None) -> Tensor:
    return _CUMULATIVE_SUM(grad.flip(axis), axis=axis, dtype=None).flip(axis)


def _decompose_prod(x: Tensor, axis: int = 0, dtype: DType | None = None) -> Tensor:
    """Doubles the reach of each product in turn. With no division, zeros need no special case."""
    dtype = total_dtype(x.dtype) if dtype is None else dtype
    lines, reach = x.astype(compute_dtype(dtype), copy=False).swapaxes(axis, 0), 1
    while reach < lines.shape[0]:
        lines, reach = concat([lines[:reach], lines[reach:] * lines[:-reach]]), 2 * reach
    return lines.swapaxes(0, axis).astype(dtype)


_CUMULATIVE_SUM: Op = _scan_op("cumulative_sum", np.add, derivative=Linear(_transpose_sum))
_CUMULATIVE_PROD = _scan_op("cumulative_prod", np.multiply, decompose=_decompose_prod)


def _slab(x: Tensor, axis: int) -> tuple[int, ...]:
    return (*x.shape[:axis], 1, *x.shape[axis + 1 :])


def _scan(
    op: Op,
    x: ArrayLike,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    x, dtype = accumulated_in(as_tensor(x), dtype, out)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{op.name} needs an axis for a tensor of shape {x.shape}")
    axis = _layout.normalize_axis(0 if axis is None else axis, x.ndim or 1)
    result = op(x if x.ndim else x[None], axis=axis, dtype=dtype)
    if include_initial:
        start = full(_slab(result, axis), op is _CUMULATIVE_PROD, result.dtype, place=x.place)
        result = concat([start, result], axis)
    return deliver(result, out, "unsafe")


def _scan_flattened(
    op: Op,
    x: ArrayLike,
    /,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
) -> Tensor:
    return _scan(op, as_tensor(x).reshape(-1) if axis is None else x, axis=axis, dtype=dtype, out=out)


_SUMS = """Running sums along an axis, which only a 1-D tensor may leave out.

    >>> pc.cumulative_sum(pc.arange(1, 4), include_initial=True)
    Tensor([0, 1, 3, 6], dtype=int64)
    """
_PRODUCTS = "Running products along an axis, which only a 1-D tensor may leave out."
cumulative_sum = variant(_scan, _CUMULATIVE_SUM, _SUMS)
cumulative_prod = variant(_scan, _CUMULATIVE_PROD, _PRODUCTS)
_FLATTENED = "Running {} along an axis, or of the flattened tensor."
cumsum = method(variant(_scan_flattened, _CUMULATIVE_SUM, _FLATTENED.format("sums"), "cumsum"))
cumprod = method(variant(_scan_flattened, _CUMULATIVE_PROD, _FLATTENED.format("products"), "cumprod"))


def _edge(value: ArrayLike, x: Tensor, axis: int) -> Tensor:
    """What `diff` joins to an end of x. A scalar stands for a whole slab."""
    if type(value) in NUMBERS:
        dtype = common_dtype(x, value) if is_narrow(x.dtype) else as_tensor(value).dtype
        return full(_slab(x, axis), value, dtype, place=x.place)
    edge = as_tensor(value)
    return edge if edge.ndim else edge.broadcast_to(_slab(x, axis))


@register
def diff(
    x: ArrayLike,
    /,
    n: SupportsIndex = 1,
    axis: SupportsIndex = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
    """Differences of neighbours along an axis, taken `n` times."""
    result, n = as_tensor(x), operator.index(n)
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative, got {n}")
    if n == 0:
        return result
    axis = _layout.normalize_axis(axis, result.ndim)
    if prepend is not None or append is not None:
        before, after = ([] if each is None else [_edge(each, result, axis)] for each in (prepend, append))
        result = concat([*before, result, *after], axis)
    dtype, whole = result.dtype, (slice(None),) * axis
    if n > 1:
        result = result.astype(compute_dtype(dtype), copy=False)
    for _ in range(min(n, result.shape[axis] + 1)):
        later, earlier = result[(*whole, slice(1, None))], result[(*whole, slice(-1))]
        result = later != earlier if dtype == BOOL else later - earlier
    return result.astype(dtype, copy=False)
