"""The batched matrix product."""

from __future__ import annotations

from typing import TYPE_CHECKING

from paddle_cy._array._dtype import code_of
from paddle_cy._array._movement import empty
from paddle_cy.cuda import _copy
from paddle_cy.cuda._elementwise import broadcast_strides, compute_type
from paddle_cy.cuda._launch import Loop, is_large, launch
from paddle_cy.cuda._reduce import STORED_AS, reduce

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor

_TILE = 64
# A long sum for few results, as in a weight's gradient, is cut into spans so that more blocks can share it.
_SPAN = 2048
_ENOUGH_TILES = 128


def _panel(tensor: Tensor, axis: int | None, depth_axis: int) -> tuple[int, ...]:
    length, stride = (1, 0) if axis is None else (tensor.shape[axis], tensor.strides[axis])
    return tensor.data_ptr(), code_of(tensor.dtype), length, stride, tensor.strides[depth_axis]


def matmul(out: Tensor, left: Tensor, right: Tensor) -> None:
    """Fills a C-ordered `out` of the product's shape and dtype. Either operand may be a vector."""
    accumulator = compute_type(out.dtype, "matmul")
    accumulator = accumulator if accumulator in ("float", "double") else "i64"
    if not out.size:
        return
    left, right = _copy.aligned(left), _copy.aligned(right)
    rows = _panel(left, -2 if left.ndim > 1 else None, -1)
    columns = _panel(right, -1, -2) if right.ndim > 1 else _panel(right, None, 0)
    batch = out.shape[: out.ndim - (left.ndim > 1) - (right.ndim > 1)]
    tiles = out.size // (rows[2] * columns[2]) * -(-rows[2] // _TILE) * -(-columns[2] // _TILE)
    depth = left.shape[-1]
    spans = -(-depth // _SPAN) if depth > _SPAN and tiles < _ENOUGH_TILES and out.ndim < 64 else 1
    target = out if spans == 1 else empty((spans, *out.shape), STORED_AS[accumulator], out.place)

    steps = [broadcast_strides(each, (*batch, 0, 0))[:-2] for each in (left, right)]
    loop = Loop.over(batch, target.strides[target.ndim - out.ndim :], *steps)
    known = is_large(max(left.size, right.size, out.size))
    spanning = (depth if spans == 1 else _SPAN, spans, out.size * target.itemsize)
    launch(
        "matmul.matmul",
        (target, left, right),
        [loop, *rows, *columns, target.data_ptr(), code_of(target.dtype), depth, *spanning],
        tiles * spans,
        tiles * spans,
        ACCUMULATOR=accumulator,
        TILE=_TILE,
        LEFT_DTYPE=rows[1] if known else "arguments.left.dtype",
        RIGHT_DTYPE=columns[1] if known else "arguments.right.dtype",
    )
    if spans > 1:
        reduce("matmul", "a + b", 0, out, target, (0,), target.dtype)
