"""Activations. Each branch is smooth up to its border, so that derivatives of any order are right there."""

from __future__ import annotations

import math
import operator
from collections.abc import Container, Sequence
from typing import Any

from paddle_cy import _public
from paddle_cy._array import _layout
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._registry import Op, register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DTypeLike
from paddle_cy.nn._options import refuse
from paddle_cy.nn.functional._composite import Composite, Shape, widened
from paddle_cy.ops import elementwise
from paddle_cy.ops.derivatives import Partials, convert_like
from paddle_cy.ops.elementwise import erf, exp, log, log1p
from paddle_cy.ops.operands import as_setting
from paddle_cy.ops.selection import where
from paddle_cy.tracer.tape import RESULT


def _sigmoid(x: Tensor) -> Tensor:
    negative = x < 0
    small = exp(where(negative, x, -x))
    return where(negative, small, 1) / (1 + small)


def log_one_plus_exp(x: Tensor) -> Tensor:
    negative = x < 0
    return where(negative, 0, x) + log1p(exp(where(negative, x, -x)))


def _softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = x * beta
    return where(scaled > threshold, x, log_one_plus_exp(scaled) / beta)


def _gelu(x: Tensor, approximate: bool) -> Tensor:
    if not approximate:
        return x * (0.5 + 0.5 * erf(x * math.sqrt(0.5)))
    near = x.clip(-30, 30)  # past where the gate saturates, and before the cube overflows
    return x * _sigmoid(math.sqrt(8 / math.pi) * near * (1 + 0.044715 * near * near))


def _hardswish(x: Tensor) -> Tensor:
    return x * where(x <= -3, 0, where(x >= 3, 1, (x + 3) / 6))


def _shape_along(x: Tensor, axis: int) -> Shape:
    _layout.normalize_axis(axis, x.ndim or 1)
    return x.shape


def _shifted(x: Tensor, axis: int | None) -> Tensor:
    """The result does not depend on the shift, so no gradient has to pass through it."""
    return x - x.detach().max(axis, keepdims=True) if x.size else x


def _softmax(x: Tensor, axis: int) -> Tensor:
    along = axis if x.ndim else None
    powers = exp(_shifted(x, along))
    return powers / powers.sum(along, keepdims=True)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    along = axis if x.ndim else None
    shifted = _shifted(x, along)
    return shifted - log(exp(shifted).sum(along, keepdims=True))


class _LogSoftmaxDerivative:
    """One step on the tape in place of five, for the sake of every cross entropy."""

    def reads(self, wanted: Sequence[int], count: int) -> Container[int]:
        return (RESULT,)

    def vjp(
        self, grad: Tensor, wanted: Sequence[int], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> list[Tensor]:
        wide = widened(grad)
        total = wide.sum(attrs["axis"] if grad.ndim else None, keepdims=True)
        return [convert_like(wide - exp(widened(result)) * total, grad)]

    def jvp(
        self, op: Op, tangents: Sequence[Any], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> Tensor:
        wide = widened(tangents[0])
        mean = (exp(widened(result)) * wide).sum(attrs["axis"] if wide.ndim else None, keepdims=True)
        return convert_like(wide - mean, result)


_RELU = Composite(
    "relu",
    lambda x: where(x <= 0, 0, x),
    widens=False,
    derivative=Partials(lambda t, out: where(out <= 0, 0, t)),
)
_LEAKY_RELU = Composite("leaky_relu", lambda x, negative_slope: where(x > 0, x, x * negative_slope))
_GELU = Composite("gelu", _gelu)
_SIGMOID = Composite("sigmoid", _sigmoid)
_SILU = Composite("silu", lambda x: x * _sigmoid(x))
_HARDSWISH = Composite("hardswish", _hardswish)
_SOFTPLUS = Composite("softplus", _softplus, autocast="black")
_SOFTMAX = Composite("softmax", _softmax, _shape_along, autocast="black")
LOG_SOFTMAX = Composite(
    "log_softmax", _log_softmax, _shape_along, autocast="black", derivative=_LogSoftmaxDerivative()
)


@register
def relu(x: ArrayLike, name: str | None = None) -> Tensor:
    """max(x, 0), with a gradient of 0 at 0.

    >>> pc.nn.functional.relu(pc.to_tensor([-1.0, 2.0]))
    Tensor([0., 2.], dtype=float32)
    """
    return _RELU(as_tensor(x))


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
    return _SIGMOID(as_tensor(x))


@register
def silu(x: ArrayLike, inplace: bool = False, name: str | None = None) -> Tensor:
    """x * sigmoid(x)."""
    refuse(inplace=inplace)
    return _SILU(as_tensor(x))


@register
def hardswish(x: ArrayLike, name: str | None = None) -> Tensor:
    """x * clip(x + 3, 0, 6) / 6."""
    return _HARDSWISH(as_tensor(x))


def tanh(x: ArrayLike, name: str | None = None) -> Tensor:
    """The hyperbolic tangent: `paddle_cy.tanh` with Paddle's signature."""
    return elementwise.tanh(x)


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


_public.list_registered(globals(), "tanh", but=("erf", "exp", "log", "log1p"))
