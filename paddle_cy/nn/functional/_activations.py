"""Activations. Each branch is smooth up to its border, so that derivatives of any order are right there."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from paddle_cy import _public
from paddle_cy._array import _layout
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._registry import register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DTypeLike
from paddle_cy.nn._options import refuse
from paddle_cy.nn.functional._composite import Composite, Rule, Rules, Shape, vector_loop
from paddle_cy.nn.functional._vector_math import (
    log_one_plus_exp,
    logistic,
    normal_cdf,
    normal_density,
    vector_exp,
    vector_tanh,
)
from paddle_cy.ops import elementwise
from paddle_cy.ops.elementwise import isnan, log, maximum
from paddle_cy.ops.operands import FLOAT32, as_setting
from paddle_cy.ops.partials import Partials
from paddle_cy.ops.selection import where
from paddle_cy.tracer.autocast import autocast_policy
from paddle_cy.tracer.tape import RESULT

_FAR = 1000  # past it every gate is 0 or 1, even in float64, and nothing has overflowed yet
_LINEAR, _CUBIC = math.sqrt(8 / math.pi), math.sqrt(8 / math.pi) * 0.044715  # of the approximate gelu


def _gated(x: Tensor, gate: Callable[[Tensor], Tensor]) -> Tensor:
    """x * gate(x), where an infinity meets no zero, in the value or in its derivatives."""
    return maximum(x, -_FAR) * gate(x.clip(-_FAR, _FAR))


def _gelu(x: Tensor, approximate: bool) -> Tensor:
    return _gated(x, (lambda x: logistic(x * (_LINEAR + _CUBIC * x * x))) if approximate else normal_cdf)


def _gelu_slope(t: Tensor, x: Tensor, approximate: bool) -> Tensor:
    x = x.clip(-_FAR, _FAR)
    if not approximate:
        return t * (normal_cdf(x) + x * normal_density(x))
    inner = x * (_LINEAR + _CUBIC * x * x)
    return t * (logistic(inner) * (1 + x * (_LINEAR + 3 * _CUBIC * x * x) * logistic(-inner)))


def _silu_slope(t: Tensor, x: Tensor) -> Tensor:
    return t * (logistic(x) * (1 + x.clip(-_FAR, _FAR) * logistic(-x)))


def _hardswish(x: Tensor) -> Tensor:
    return maximum(x, -_FAR) * where(x <= -3, 0, where(x >= 3, 1, (x + 3) * (1 / 6)))


def _ramp(x: Tensor, top: int) -> Tensor:
    """`clip`, but with a gradient of 0 at the bounds."""
    return where(x <= 0, 0, where(x >= top, top, x))


def _leaky_relu(x: Tensor, negative_slope: float) -> Tensor:
    return where(x > 0, x, x * negative_slope) if negative_slope else where(x <= 0, 0, x)


def _softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    if beta == 1:
        return where(x > threshold, x, log_one_plus_exp(x))
    return where(x * beta > threshold, x, log_one_plus_exp(x * beta) / beta)


def _shape_along(x: Tensor, axis: int) -> Shape:
    _layout.normalize_axis(axis, x.ndim or 1)
    return x.shape


def _total(x: Tensor, axis: int) -> Tensor:
    return x.sum(axis if x.ndim else None, keepdims=True)


def _shifted(x: Tensor, axis: int) -> Tensor:
    """The result does not depend on the shift, so no gradient has to pass through it."""
    return x - x.detach().max(axis if x.ndim else None, keepdims=True) if x.size else x


def softmax_of(x: Tensor, axis: int) -> Tensor:
    powers = vector_exp(_shifted(x, axis))
    return powers / _total(powers, axis)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted = _shifted(x, axis)
    return shifted - log(_total(vector_exp(shifted), axis))


def _used(out: Tensor, grad: Tensor) -> Tensor:
    """A row whose logits are all masked is NaN, but passes none back if the loss leaves it out."""
    return where(isnan(out) & (grad == 0), 0, out)


def _softmax_slope(t: Tensor, x: Any, out: Tensor, axis: int) -> Tensor:
    return out * (t - _total(t * out, axis))


def _pointwise(
    name: str, body: Callable[..., Tensor], slope: Callable[..., Tensor], **fields: Any
) -> Composite:
    """`slope(t, x, **attrs)` is t times the derivative."""
    return Composite(name, body, derivative=Rules(Rule((0,), slope)), **fields)


_GELU_LOOP, _LEAKY_LOOP = (vector_loop(name, lambda *_: None) for name in ("gelu", "leaky_relu"))

_RELU = Composite(
    "relu",
    lambda x: where(x <= 0, 0, x),
    has_loop=True,
    widens=False,
    derivative=Partials(lambda t, out: where(out <= 0, 0, t)),
)
_LEAKY_RELU = _pointwise(
    "leaky_relu",
    _leaky_relu,
    lambda t, x, negative_slope: where(x > 0, t, t * negative_slope),
    kernel=lambda x, negative_slope: _LEAKY_LOOP(x, float(negative_slope)) if negative_slope else None,
)
_GELU = _pointwise(
    "gelu", _gelu, _gelu_slope, kernel=lambda x, approximate: None if approximate else _GELU_LOOP(x)
)
_SILU = _pointwise("silu", lambda x: _gated(x, logistic), _silu_slope, has_loop=True)
_HARDSWISH = _pointwise(
    "hardswish", _hardswish, lambda t, x: t * where(x <= -3, 0, where(x >= 3, 1, x / 3 + 0.5)), has_loop=True
)
_RELU6 = _pointwise("relu6", partial(_ramp, top=6), lambda t, x: where((x <= 0) | (x >= 6), 0, t))
_HARDSIGMOID = Composite("hardsigmoid", lambda x, slope, offset: _ramp(x * slope + offset, 1))
_SOFTPLUS = _pointwise(
    "softplus",
    _softplus,
    lambda t, x, beta, threshold: t * where(x * beta > threshold, 1, logistic(x * beta)),
    autocast="black",
)
_SOFTMAX = Composite(
    "softmax",
    softmax_of,
    _shape_along,
    autocast="black",
    derivative=Rules(
        Rule((RESULT,), lambda t, x, out, axis: _softmax_slope(t, x, _used(out, t), axis), _softmax_slope),
        copied=RESULT,
    ),
)
LOG_SOFTMAX = Composite(
    "log_softmax",
    _log_softmax,
    _shape_along,
    autocast="black",
    derivative=Rules(
        Rule(
            (RESULT,),
            lambda t, x, out, axis: t - vector_exp(_used(out, t)) * _total(t, axis),
            lambda t, x, out, axis: t - _total(vector_exp(out) * t, axis),
        )
    ),
)


@register
def relu(x: ArrayLike, name: str | None = None) -> Tensor:
    """max(x, 0), with a gradient of 0 at 0.

    >>> pc.nn.functional.relu(pc.to_tensor([-1.0, 2.0]))
    Tensor([0., 2.], dtype=float32)
    """
    return _RELU(as_tensor(x))


@register
def relu6(x: ArrayLike, name: str | None = None) -> Tensor:
    """x limited to the range from 0 to 6."""
    return _RELU6(as_tensor(x))


@register
def hardsigmoid(
    x: ArrayLike, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None
) -> Tensor:
    """`slope` * x + `offset`, limited to the range from 0 to 1."""
    return _HARDSIGMOID(as_tensor(x), slope=as_setting("slope", slope), offset=as_setting("offset", offset))


@register
def leaky_relu(x: ArrayLike, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """x where it is positive, and `negative_slope` * x elsewhere."""
    return _LEAKY_RELU(as_tensor(x), negative_slope=as_setting("negative_slope", negative_slope))


@register
def gelu(x: ArrayLike, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """x times the normal distribution function of x, which `approximate` takes from tanh."""
    if approximate not in (True, False, "tanh", "none"):
        raise ValueError(f"approximate must be True, False, 'tanh' or 'none', got {approximate!r}")
    return _GELU(as_tensor(x), approximate=approximate in (True, "tanh"))


@register
def sigmoid(x: ArrayLike, name: str | None = None) -> Tensor:
    """1 / (1 + exp(-x))."""
    return logistic(as_tensor(x))


@register
def silu(x: ArrayLike, inplace: bool = False, name: str | None = None) -> Tensor:
    """x * sigmoid(x)."""
    refuse(inplace=inplace)
    return _SILU(as_tensor(x))


@register
def swish(x: ArrayLike, name: str | None = None) -> Tensor:
    """Another name for `silu`."""
    return silu(x)


@register
def hardswish(x: ArrayLike, name: str | None = None) -> Tensor:
    """x * clip(x + 3, 0, 6) / 6."""
    return _HARDSWISH(as_tensor(x))


def tanh(x: ArrayLike, name: str | None = None) -> Tensor:
    """The hyperbolic tangent. Its last bits may differ from `paddle_cy.tanh`'s, which are NumPy's."""
    source = as_tensor(x)
    # Autocast's custom lists know it as "tanh".
    is_ours = source.dtype == FLOAT32 and autocast_policy.get() is None
    return vector_tanh(source) if is_ours else elementwise.tanh(source)


@register
def softplus(x: ArrayLike, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """log(1 + exp(beta * x)) / beta, and x itself where beta * x is above `threshold`."""
    return _SOFTPLUS(as_tensor(x), beta=as_setting("beta", beta), threshold=float(threshold))


def _cast(x: ArrayLike, dtype: DTypeLike) -> Tensor:
    return as_tensor(x) if dtype is None else as_tensor(x).astype(dtype, copy=False)


@register
def softmax(x: ArrayLike, axis: int = -1, dtype: DTypeLike = None, name: str | None = None) -> Tensor:
    """exp(x) over its sum along an axis. `dtype` casts x first."""
    return _SOFTMAX(_cast(x, dtype), axis=operator.index(axis))


@register
def log_softmax(x: ArrayLike, axis: int = -1, dtype: DTypeLike = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that rounds to 0."""
    return LOG_SOFTMAX(_cast(x, dtype), axis=operator.index(axis))


_public.list_registered(globals(), "tanh", but=("isnan", "log", "maximum"))
