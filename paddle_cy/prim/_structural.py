"""Lowering the ops that move, pick, reduce or multiply elements, and raising `fill_constant_p` again."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from paddle_cy._registry import OPERAND, OPS
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType, Number
from paddle_cy.ops.operands import BOOL, broadcast_shapes, compute_dtype, is_inexact, sorted_axes
from paddle_cy.ops.selection import where
from paddle_cy.prim._primitives import STRUCTURAL, conformed, current_block, emit, filled
from paddle_cy.prim._rewrite import ORIG2PRIM, PRIM2ORIG


def _reshaped(x: Tensor, shape: tuple[int, ...]) -> Any:
    return x if x.shape == shape else emit("reshape", x, shape=shape)


def _as_reshape(name: str, x: Tensor, **attrs: Any) -> Any:
    return emit("reshape", x, shape=OPS[name].infer(x, **attrs).shape)


def _flip(x: Tensor, axis: Any = None) -> Any:
    axes = sorted_axes(axis, x.ndim)
    key = (slice(None, None, -1 if each in axes else None) for each in range(x.ndim))
    return emit("gather", x, key=(*key, ...))


def _concat(*pieces: Tensor, **attrs: Any) -> Any:
    dtype = OPS["concat"].infer(*pieces, **attrs).dtype
    return emit("concat", *(conformed(piece, dtype) for piece in pieces), axis=attrs["axis"])


def _spread(value: Any, dtype: DType, shape: tuple[int, ...]) -> Any:
    """An assigned value may have more unit axes in front than its destination has axes."""
    if isinstance(value, Tensor) and value.ndim > len(shape):
        value = _reshaped(value, value.shape[value.ndim - len(shape) :])
    return conformed(value, dtype, shape)


def _scatter(name: str, x: Tensor, value: Any, *indices: Tensor, key: tuple[Any, ...]) -> Any:
    dtype = compute_dtype(x.dtype) if name == "scatter_add" else x.dtype
    if not any(index.dtype == BOOL for index in indices):
        value = _spread(value, dtype, OPS["getitem"].infer(x, *indices, key=key).shape)
        return conformed(emit(name, conformed(x, dtype), value, *indices, key=key), x.dtype)
    if name != "scatter" or len(indices) > 1 or getattr(value, "size", 1) != 1:
        return NotImplemented
    # One value under one mask needs no shape that depends on the mask.
    (mask,), value = indices, _spread(value, dtype, ())
    if key == (OPERAND,):
        return where(_reshaped(mask, mask.shape + (1,) * (x.ndim - mask.ndim)), value, x)
    marked = emit(name, conformed(False, BOOL, x.shape), conformed(True, BOOL), mask, key=key)
    return where(marked, value, x)


def _total(original: str, name: str, x: Tensor, dtype: DType | None = None, **attrs: Any) -> Any:
    result = OPS[original].infer(x, dtype=dtype, **attrs).dtype
    wide = result if x.dtype == result else compute_dtype(result)
    return conformed(emit(name, conformed(x, wide), dtype=wide, **attrs), result)


def _reversed_order(x: Tensor) -> Tensor:
    """The largest element becomes the smallest, with no overflow. Doing it twice changes nothing."""
    if x.dtype == BOOL:
        return ~x
    return -x if is_inexact(x.dtype) else (-1 if x.dtype.kind == "i" else int(np.iinfo(x.dtype).max)) - x


def _matmul(x: Tensor, y: Tensor) -> Any:
    shape, dtype = OPS["matmul"].infer(x, y)
    left, right = x.shape if x.ndim > 1 else (1, *x.shape), y.shape if y.ndim > 1 else (*y.shape, 1)
    if len(right) == 2:  # one product serves the whole batch
        left = (int(np.prod(left[:-1])), left[-1])
    batch = broadcast_shapes(left[:-2], right[:-2])
    operands = (conformed(_reshaped(z, own), dtype, batch + own[-2:]) for z, own in ((x, left), (y, right)))
    return _reshaped(emit("matmul", *operands), shape)


def _raise_fill(shape: tuple[int, ...], value: Number, dtype: DType, place: Any = None) -> Any:
    return OPS["broadcast_to"](current_block()._lift(filled((), value, dtype), False), shape=shape)


# An op becomes its primitive as it is, unless it has a rule below.
ORIG2PRIM.update({original: partial(emit, name) for name, original in STRUCTURAL.items()})
ORIG2PRIM.update({name: partial(_as_reshape, name) for name in ("reshape", "squeeze", "expand_dims")})
ORIG2PRIM.update({name: partial(_scatter, name) for name in ("scatter", "scatter_add")})
ORIG2PRIM.update(
    copy=lambda x, **_: emit("cast", x, dtype=x.dtype),
    flip=_flip,
    concat=_concat,
    sum=partial(_total, "sum", "reduce_sum"),
    cumulative_sum=partial(_total, "cumulative_sum", "cumsum"),
    min=lambda x, **attrs: _reversed_order(OPS["max"](_reversed_order(x), **attrs)),
    argmin=lambda x, **attrs: OPS["argmax"](_reversed_order(x), **attrs),
    any=lambda x, **attrs: OPS["sum"](x != 0, **attrs) != 0,
    all=lambda x, **attrs: OPS["sum"](x == 0, **attrs) == 0,
    matmul=_matmul,
)
PRIM2ORIG["fill_constant_p"] = _raise_fill
