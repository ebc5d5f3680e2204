"""Initialisers: the first values of parameters, with Paddle's names and formulas. `name` has no effect."""

from __future__ import annotations

import math

from paddle_cy import _public
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DType
from paddle_cy.nn._modes import bookkeeping
from paddle_cy.nn._options import check_choice
from paddle_cy.ops.creation import array, full
from paddle_cy.ops.operands import compute_dtype
from paddle_cy.ops.random import rand, randn
from paddle_cy.tracer.observers import unobserved


class Initializer:
    """Calling one fills a tensor in place."""

    def _values(self, shape: tuple[int, ...], dtype: DType) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(param)")

    def __call__(self, param: Tensor) -> None:
        with bookkeeping, unobserved():
            param[...] = self._values(param.shape, compute_dtype(param.dtype))


class Constant(Initializer):
    """One value everywhere."""

    def __init__(self, value: float = 0.0) -> None:
        self._value = value

    def _values(self, shape: tuple[int, ...], dtype: DType) -> Tensor:
        return full((), self._value, dtype)


class Assign(Initializer):
    """A copy of given values, which must have the parameter's shape."""

    def __init__(self, value: ArrayLike, name: str | None = None) -> None:
        with bookkeeping:
            self._value = array(value)

    def _values(self, shape: tuple[int, ...], dtype: DType) -> Tensor:
        if self._value.shape != shape:
            raise ValueError(f"values of shape {self._value.shape} do not fit a parameter of shape {shape}")
        return self._value


class Normal(Initializer):
    """Normally distributed values."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std = float(mean), float(std)

    def _values(self, shape: tuple[int, ...], dtype: DType) -> Tensor:
        return randn(shape, dtype) * self._std + self._mean


class Uniform(Initializer):
    """Values spread evenly from `low` to `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        self._low, self._high = float(low), float(high)

    def _values(self, shape: tuple[int, ...], dtype: DType) -> Tensor:
        return rand(shape, dtype) * (self._high - self._low) + self._low


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """The inputs and outputs of a unit, for a matrix [in, out] or a convolution's [out, in, ...]."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    field = math.prod(shape[2:])
    return shape[1] * field, shape[0] * field


def _with_variance(variance: float, uniform: bool) -> Initializer:
    bound = math.sqrt(3 * variance)
    return Uniform(-bound, bound) if uniform else Normal(0, math.sqrt(variance))


class _Xavier(Initializer):
    _uniform = False

    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, gain

    def _values(self, shape: tuple[int, ...], dtype: DType) -> Tensor:
        fan_in, fan_out = _fans(shape)
        total = (self._fan_in or fan_in) + (self._fan_out or fan_out)
        return _with_variance(2 * self._gain**2 / (total or 1), self._uniform)._values(shape, dtype)


class XavierUniform(_Xavier):
    """Uniform values of variance 2 * gain**2 / (fan_in + fan_out). It is the default for weights."""

    _uniform = True


class XavierNormal(_Xavier):
    """Normal values of variance 2 * gain**2 / (fan_in + fan_out)."""


class _Kaiming(Initializer):
    _uniform = False
    # An instance holds only those that differ, as do the pickles of version 0.1.
    _squared_gain, _mode = 2.0, "fan_in"

    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        squares = dict.fromkeys(("linear", "conv1d", "conv2d", "sigmoid"), 1.0)
        squares |= {"relu": 2, "leaky_relu": 2 / (1 + negative_slope**2), "tanh": 25 / 9, "selu": 9 / 16}
        check_choice("nonlinearity", nonlinearity, *squares)
        check_choice("mode", mode, "fan_in", "fan_out")
        if fan_in is not None and mode == "fan_out":
            raise ValueError(f"fan_in={fan_in} cannot go with mode='fan_out'")
        self._fan_in = fan_in
        if (nonlinearity, mode) != ("relu", "fan_in"):
            self._squared_gain, self._mode = squares[nonlinearity], mode

    def _values(self, shape: tuple[int, ...], dtype: DType) -> Tensor:
        fan = self._fan_in or _fans(shape)[self._mode == "fan_out"] or 1
        return _with_variance(self._squared_gain / fan, self._uniform)._values(shape, dtype)


class KaimingUniform(_Kaiming):
    """Uniform values of variance 2 / fan_in for a ReLU, or with the gain of another `nonlinearity`."""

    _uniform = True


class KaimingNormal(_Kaiming):
    """Normal values of variance 2 / fan_in for a ReLU, or with the gain of another `nonlinearity`."""


_public.list_classes(globals())
