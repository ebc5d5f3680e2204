"""The batched matrix product."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from paddle_cy._array import _movement, _views
from paddle_cy._array._dtype import code_of
from paddle_cy.cuda import _copy, _cublas, _reduce
from paddle_cy.cuda._chain import compute_type
from paddle_cy.cuda._launch import Loop, is_large, launch
from paddle_cy.cuda._loops import address_of
from paddle_cy.cuda._plans import bound, plan_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor
    from paddle_cy._typing import DType

_TILE = 64
# A long sum for few results, as in a weight's gradient, is cut into spans so that more blocks can share it.
_SPAN = 2048
_ENOUGH_TILES = 128
_STORED_AS = {"i64": np.dtype("int64"), "float": np.dtype("float32"), "double": np.dtype("float64")}


def _panel(tensor: Tensor, axis: int | None, depth_axis: int) -> tuple[int, ...]:
    length, stride = (1, 0) if axis is None else (tensor.shape[axis], tensor.strides[axis])
    return code_of(tensor.dtype), length, stride, tensor.strides[depth_axis]


def matmul(left: Tensor, right: Tensor, shape: tuple[int, ...], dtype: DType) -> Tensor:
    """The C-ordered product, whose shape and dtype the caller has found. Either operand may be a vector."""
    if math.prod(shape) * left.shape[-1] >= _cublas.LARGE_FROM:
        _movement.common_place((left, right))
        rows = left if left.ndim > 1 else _views.reshape(left, (1, -1))
        result = _cublas.multiply(
            rows, right if right.ndim > 1 else _views.reshape(right, (-1, 1)), shape, dtype
        )
        if result is not None:
            return result
    return _multiply(left, right, shape, dtype)  # type: ignore[no-any-return]


@bound
def _multiply(left: Tensor, right: Tensor, shape: tuple[int, ...], dtype: DType) -> Tensor:
    accumulator = compute_type(dtype, "matmul")
    accumulator = accumulator if accumulator in ("float", "double") else "i64"
    if not (size := math.prod(shape)):
        return plan_of(left).temporary(shape, dtype)
    left, right = _copy.aligned(left), _copy.aligned(right)
    rows = _panel(left, -2 if left.ndim > 1 else None, -1)
    columns = _panel(right, -1, -2) if right.ndim > 1 else _panel(right, None, 0)
    batch = shape[: len(shape) - (left.ndim > 1) - (right.ndim > 1)]
    tiles = math.prod(batch) * -(-rows[1] // _TILE) * -(-columns[1] // _TILE)
    depth = left.shape[-1]
    spans = -(-depth // _SPAN) if depth > _SPAN and tiles < _ENOUGH_TILES and len(shape) < 64 else 1
    target = plan_of(left).temporary(
        *((shape, dtype) if spans == 1 else ((spans, *shape), _STORED_AS[accumulator]))
    )

    steps = [_copy.broadcast_strides(each, (*batch, 0, 0))[:-2] for each in (left, right)]
    loop = Loop.over(batch, target.strides[spans > 1 :], *steps)
    known = is_large(max(left.size, right.size, size))
    spanning = (depth if spans == 1 else _SPAN, spans, size * target.itemsize)
    launch(
        "matmul.matmul",
        target,
        [*map(address_of, (target, left, right))],
        [loop, *rows, *columns, code_of(target.dtype), depth, *spanning],
        tiles * spans,
        tiles * spans,
        ACCUMULATOR=accumulator,
        TILE=_TILE,
        LEFT_DTYPE=rows[0] if known else "arguments.left.dtype",
        RIGHT_DTYPE=columns[0] if known else "arguments.right.dtype",
    )
    if spans > 1:
        total = _reduce.Fold("matmul", "wrapping(a) + b", 0, target.dtype, dtype)
        target = _reduce.run(total, target, (0,), False)
    return target
