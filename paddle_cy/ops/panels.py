"""A product by BLAS of operands that it cannot read as they lie, which are converted a panel at a time."""

from __future__ import annotations

import itertools
import math
from typing import Any, TypeAlias

import numpy as np

from paddle_cy._array._movement import copy
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._exchange._export import host_view
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType

Array: TypeAlias = "np.ndarray[Any, Any]"

# In elements. BLAS packs the other operand again for each panel, which makes smaller ones slower.
_LEAST_PANEL, _MOST_PANEL = 1 << 19, 1 << 22
_DEPTH = 1 << 12  # a longer sum may be cut, at the price of adding up its parts


def suits_blas(x: Array | Tensor, dtype: DType) -> bool:
    return x.dtype == dtype and x.flags.aligned


def _converted(x: Array, dtype: DType) -> Array:
    """The copy lies in the same order, so that nothing is transposed."""
    if suits_blas(x, dtype):
        return x
    if x.ndim > 1 and abs(x.strides[-2]) < abs(x.strides[-1]) and x.shape[-2] > 1:
        return _converted(x.mT, dtype).mT
    converted: Array = host_view(copy(as_tensor(x), dtype), False)
    return converted


def _spans(length: int, most: int) -> list[slice]:
    step = -(-length // -(-length // most))
    return [slice(start, start + step) for start in range(0, length, step)]


def multiply_into(out: Array, x1: Array, x2: Array) -> None:
    """`np.matmul(x1, x2, out)`, computed in the dtype of a fresh C-ordered `out`."""
    dtype = out.dtype
    sizes = [0 if suits_blas(x, dtype) else x.size for x in (x1, x2)]
    if not out.size:
        return
    panel = min(max(max(sizes) // 4, _LEAST_PANEL), _MOST_PANEL)
    if max(sizes) <= panel:
        np.matmul(_converted(x1, dtype), _converted(x2, dtype), out)
    elif x2.ndim == 1:
        multiply_into(out[..., None], x1, x2[:, None])
    elif x1.ndim == 1:
        multiply_into(out[..., None, :], x1[None], x2)
    elif out.ndim == 2:
        _multiply_matrices(out, x1, x2, panel)
    elif x2.ndim == 2 and sizes[1] > panel:  # one weight for the whole stack
        rows = math.prod(x1.shape[:-1])
        _multiply_matrices(out.reshape(rows, -1), x1.reshape(rows, -1), x2, panel)
    else:
        most = panel * len(out) // max(sizes)
        for part in _spans(len(out), most) if most > 1 else range(len(out)):
            whole = slice(None) if most > 1 else 0
            pieces = [x if x.ndim < out.ndim else x[part if len(x) > 1 else whole] for x in (x1, x2)]
            multiply_into(out[part], *pieces)


def _multiply_matrices(out: Array, x1: Array, x2: Array, panel: int) -> None:
    dtype, (rows, columns) = out.dtype, out.shape
    longest = max(side for side, x in ((rows, x1), (columns, x2)) if not suits_blas(x, dtype))
    depths = _spans(len(x2), max(_DEPTH, panel // longest))
    most = panel // depths[0].stop
    for depth, down in itertools.product(depths, _spans(rows, rows if suits_blas(x1, dtype) else most)):
        left = _converted(x1[down, depth], dtype)
        for across in _spans(columns, columns if suits_blas(x2, dtype) else most):
            right = _converted(x2[depth, across], dtype)
            if depth.start:
                out[down, across] += left @ right
            else:
                np.matmul(left, right, out[down, across])
            del right
        del left
