"""The members that Paddle's tensor has and an ndarray lacks: the math functions, and `set_value`."""

from __future__ import annotations

from paddle_cy._array import _dtype
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._tensor import Tensor, attach, method
from paddle_cy._typing import ArrayLike
from paddle_cy.ops import elementwise, matrices, products, rearrange, reductions, scans, views
from paddle_cy.tracer.scope import call_with
from paddle_cy.tracer.tape import grad_enabled

_METHODS = {
    elementwise: """
        abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift
        bitwise_or bitwise_right_shift bitwise_xor ceil copysign cos cosh divide equal erf exp expm1 floor
        floor_divide greater greater_equal hypot isfinite isinf isnan less less_equal log log10 log1p log2
        logaddexp logical_and logical_not logical_or logical_xor maximum minimum mod multiply negative
        nextafter not_equal pow reciprocal remainder rsqrt sign signbit sin sinh sqrt square subtract tan
        tanh trunc
    """,
    products: "matmul outer tensordot",
    rearrange: "roll tile",
    matrices: "tril triu",
    reductions: "count_nonzero",
    scans: "diff",
    views: "moveaxis unstack",
}
for _family, _names in _METHODS.items():
    for _name in _names.split():
        attach(_name, getattr(_family, _name))


def fitted(value: ArrayLike, target: Tensor, name: str) -> Tensor:
    """`value` as a tensor, once it is known that it can be assigned to the whole of `target`."""
    values = as_tensor(value)
    if values.shape != target.shape:
        raise ValueError(f"{name} has shape {target.shape}, but the value for it has {values.shape}")
    if not _dtype.can_cast(values.dtype, target.dtype, "same_kind") and (
        _dtype.kind_of(values.dtype) != _dtype.kind_of(target.dtype)
    ):
        raise TypeError(f"{name} is {target.dtype}, which cannot take a value of {values.dtype}")
    if target._readonly:
        raise ValueError(f"{name} is read-only")
    return values


@method
def set_value(x: Tensor, /, value: ArrayLike) -> None:
    """Overwrites the values with others of the same shape, outside any gradient history."""
    call_with(grad_enabled, False, x.__setitem__, ..., fitted(value, x, "the tensor"))
