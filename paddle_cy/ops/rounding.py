"""Moving values to the nearest allowed one: `round` for a number of decimals, and `clip` for a range."""

from __future__ import annotations

import operator
import sys
from typing import Any, SupportsIndex, cast

import numpy as np

from paddle_cy._cpu._elementwise import ElementwiseKernel
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._registry import Spec, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor, as_order, is_fortran, method
from paddle_cy._typing import ArrayLike, DTypeLike
from paddle_cy.ops.elementwise import maximum, minimum, rint
from paddle_cy.ops.host import numpy_op
from paddle_cy.ops.movement import astype
from paddle_cy.ops.operands import (
    NUMBERS,
    as_operands,
    common_dtype,
    common_shape,
    compute_dtype,
    deliver,
    inexact_dtype,
    is_recorded,
    real_dtype,
)
from paddle_cy.ops.ufunc import as_mask, deliver_where

__all__ = ["clip", "round"]


@register
@method
def round(x: ArrayLike, /, decimals: SupportsIndex = 0, out: ArrayLike | None = None) -> Tensor:
    """Rounds to so many decimal places, and a tie to the even digit.

    >>> pc.round(pc.asarray([0.5, 1.5, 2.25]))
    Tensor([0., 2., 2.], dtype=float64)
    """
    x, decimals = as_tensor(x), operator.index(decimals)
    if decimals >= 0 and x.dtype.kind in "iu":
        return deliver(x.copy()._as_scalar(True), out)
    if decimals == 0:
        return rint(x, out)
    if x.dtype.kind == "c":
        # Complex arithmetic would round twice, and spread an infinite part to the other.
        parts = round(x.reshape(-1, 1).view(real_dtype(x.dtype)), decimals)
        return deliver(parts.contiguous().view(x.dtype).reshape(x.shape), out)
    wide = astype(x, compute_dtype(inexact_dtype(x.dtype)), copy=False)
    scale = 10.0 ** max(decimals, -decimals) if -309 < decimals < 309 else np.inf
    rounded = rint(wide * scale) / scale if decimals > 0 else rint(wide / scale) * scale
    return deliver(astype(rounded, x.dtype, copy=False), out)


def _decompose_clip(x: Any, low: Any, high: Any) -> Tensor:
    dtype = common_dtype(x, low, high)
    return minimum(maximum(astype(x, dtype, copy=False), low), high)


def _clip_dtypes(*operands: Any) -> tuple[Any, ...]:
    dtype = common_dtype(*operands)
    return (dtype,) * 3, (compute_dtype(dtype),) * 3, dtype


_CLIP_UFUNC = getattr(sys.modules.get("numpy._core.umath"), "clip", None)  # np.clip's, which is not public
_CLIP = numpy_op(
    "clip",
    np.clip,
    lambda *operands: Spec(common_shape(*operands), common_dtype(*operands)),
    native=lambda name, fallback: ElementwiseKernel(name, fallback, _clip_dtypes, _CLIP_UFUNC, cheap=True),
    decompose=_decompose_clip,
)


def _bound_in(value: Any, dtype: DTypeLike, casting: str) -> Any:
    if value is None or (type(value) in NUMBERS and common_dtype(dtype, value) == common_dtype(dtype)):
        return value
    return astype(value, dtype, copy=False, casting=casting)


@register
@method
@spelled
def clip(
    x: ArrayLike,
    /,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: ArrayLike | None = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
    where: ArrayLike = True,
    order: str | None = "K",
    subok: bool = True,
) -> Tensor:
    """`x` limited to the range from `min` to `max` (or `a_min` to `a_max`). Either may be left out.

    It computes in `dtype`. `casting` rules the casts to that and to `out`, and `where` what is written.
    `order` lays out a new result.
    """
    if a_min is not None or a_max is not None:
        if min is not None or max is not None:
            raise ValueError("give `min` and `max`, or `a_min` and `a_max`, not both")
        min, max = a_min, a_max
    x = as_tensor(x)
    if as_order(order) not in ("K", None):
        fortran = is_fortran(x, order)
        result = clip(x, min, max, out, dtype=dtype, casting=casting, where=where)
        return result if out is not None else result.copy("F") if fortran else result.contiguous()
    if x.dtype.kind in "iu":
        # A bound that the dtype cannot reach limits nothing, and must not overflow.
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    if dtype is None and casting in ("no", "equiv"):
        dtype = common_dtype(*as_operands(x, *(each for each in (min, max) if each is not None)))
    if dtype is not None:
        x, min, max = (_bound_in(each, dtype, casting) for each in (x, min, max))
    if where is not True:
        return deliver_where(clip(x, min, max), out, as_mask(where, x.place), casting)
    if casting != "same_kind":
        return deliver(clip(x, min, max), out, casting, spreads=True)
    if min is None:
        return deliver(x.copy()._as_scalar(True), out) if max is None else minimum(x, max, out)
    if max is None:
        return maximum(x, min, out)
    operands, kernel = as_operands(x, min, max), cast("ElementwiseKernel", _CLIP.cpu)
    written = None if out is None else kernel.write(operands, out)
    if isinstance(out, Tensor) and any(map(is_recorded, operands)):
        # The assignment would spoil an operand that the rules save.
        operands = tuple(x.copy() if getattr(x, "_storage", None) is out._storage else x for x in operands)
    return deliver(_CLIP(*operands), out, spreads=True) if written is None else written
