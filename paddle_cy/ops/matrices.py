"""The diagonals and triangles of matrices."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, SupportsIndex

from paddle_cy._array import _layout, _views
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._index._indexing import get_item
from paddle_cy._place import PlaceLike
from paddle_cy._public import variant
from paddle_cy._registry import register
from paddle_cy._tensor import Tensor, method
from paddle_cy._typing import ArrayLike, DTypeLike
from paddle_cy.ops import reductions
from paddle_cy.ops.creation import arange, zeros
from paddle_cy.ops.indexing import scatter
from paddle_cy.ops.selection import where
from paddle_cy.ops.views import moveaxis, view_op
from paddle_cy.tracer.tape import Outline, zeros_for

__all__ = ["diagonal", "eye", "trace", "tril", "triu"]


def _flat_diagonal(rows: int, columns: int, offset: int) -> slice:
    """Where a diagonal lies in a flattened matrix."""
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    start = offset if offset >= 0 else -offset * columns
    return slice(start, start + length * (columns + 1), columns + 1)


@register
def eye(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: DTypeLike = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """An N by M matrix with ones on the diagonal that is `k` above the main one; float64 by default."""
    matrix = zeros((N, N if M is None else M), dtype, place=place, device=device)
    rows, columns = matrix.shape
    matrix.reshape(-1)[_flat_diagonal(rows, columns, operator.index(k))] = 1
    return matrix


def _last(ndim: int, axis1: int, axis2: int) -> list[int]:
    return [*(axis for axis in range(ndim) if axis not in (axis1, axis2)), axis1, axis2]


def _cut_diagonal(x: Tensor, offset: int, axis1: int, axis2: int) -> Tensor:
    corner = (..., slice(max(-offset, 0), None), slice(max(offset, 0), None))
    return _views.diagonal(get_item(_views.transpose(x, _last(x.ndim, axis1, axis2)), corner))


def _gather_diagonal(x: Tensor, offset: int, axis1: int, axis2: int) -> Tensor:
    matrices = moveaxis(x, (axis1, axis2), (-2, -1))
    *batch, rows, columns = matrices.shape
    return matrices.reshape(*batch, rows * columns)[..., _flat_diagonal(rows, columns, offset)]


def _spread_diagonal(grad: Tensor, x: Any, offset: int, axis1: int, axis2: int) -> Tensor:
    *batch, rows, columns = (x.shape[axis] for axis in _last(len(x.shape), axis1, axis2))
    flat = zeros_for(Outline((*batch, rows * columns), grad.dtype, grad.place))
    spread = scatter(flat, (..., _flat_diagonal(rows, columns, offset)), grad)
    return moveaxis(spread.reshape(*batch, rows, columns), (-2, -1), (axis1, axis2))


_DIAGONAL = view_op("diagonal", _cut_diagonal, _spread_diagonal, decompose=_gather_diagonal)


@register
@method
def diagonal(
    x: ArrayLike, /, offset: SupportsIndex = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1
) -> Tensor:
    """A read-only view of the diagonals across two axes, which give way to a new last axis."""
    x, offset = as_tensor(x), operator.index(offset)
    if x.ndim < 2:
        raise ValueError(f"a diagonal needs two axes, got shape {x.shape}")
    axis1, axis2 = _layout.normalize_axes((axis1, axis2), x.ndim)
    return _DIAGONAL(x, offset=offset, axis1=axis1, axis2=axis2)


@register
@method
def trace(
    x: ArrayLike,
    /,
    offset: SupportsIndex = 0,
    axis1: SupportsIndex = 0,
    axis2: SupportsIndex = 1,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
) -> Tensor:
    """The sums of the diagonals across two axes."""
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1, dtype, out)


def _triangle(keeps: Callable[..., Any], x: ArrayLike, /, k: SupportsIndex = 0) -> Tensor:
    x, k = as_tensor(x), operator.index(k)
    if not x.ndim:
        raise ValueError("a 0-d tensor has no triangle")
    rows, columns = x.shape[-2:] if x.ndim > 1 else x.shape * 2
    k = min(max(k, -rows), columns)
    edge, column = arange(k, k + rows, place=x.place)[:, None], arange(columns, place=x.place)
    return where(keeps(column, edge), x, False)


_TRIANGLE = "A copy with zeros {} the diagonal that is `k` above the main one, in the last two axes."
tril = variant(_triangle, operator.le, _TRIANGLE.format("above"), "tril")
triu = variant(_triangle, operator.ge, _TRIANGLE.format("below"), "triu")
