"""The convolution's op, and one for the gradient of each operand. Each is a product with the windows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

from paddle_cy._array import _movement
from paddle_cy._cpu._backend import run_layer_kernel
from paddle_cy._place import CPU
from paddle_cy._tensor import Tensor
from paddle_cy.nn.functional._composite import Composite, Rule, Rules, Shape, check_shape, is_given, natively
from paddle_cy.nn.functional._sweeps import Sweep, as_images, settings_of, sum_windows, sweeps_of, windows_of
from paddle_cy.ops.operands import FLOAT32

_FEW_WINDOWS, _LARGE_WEIGHT = 32, 1 << 15


def _result_shape(images: Shape, weight: Shape, groups: int, **geometry: Any) -> Shape:
    if len(weight) != 4 or groups < 1 or weight[0] % groups or images[1:2] != (weight[1] * groups,):
        raise ValueError(
            f"an input of shape {images} in {groups} groups does not fit a weight "
            f"[out, in / groups, height, width] of {weight}"
        )
    rows, columns = sweeps_of(images, weight[2:], **geometry)
    return images[0], weight[0], rows.steps, columns.steps


def _conv_shape(x: Tensor, weight: Tensor, bias: Any = 0, **attrs: Any) -> Shape:
    shape = _result_shape(x.shape, weight.shape, **attrs)
    check_shape("the bias", bias, weight.shape[:1])
    return shape


def _back_shape(grad: Tensor, weight: Tensor, shape: Shape, **attrs: Any) -> Shape:
    check_shape("the gradient", grad, _result_shape(shape, weight.shape, **attrs))
    return shape


def _weight_back_shape(x: Tensor, grad: Tensor, shape: Shape, **attrs: Any) -> Shape:
    check_shape("the gradient", grad, _result_shape(x.shape, shape, **attrs))
    return shape


def _matrices(x: Tensor, groups: int, axes: int) -> Tensor:
    """A matrix for each group, with the first `axes` along its rows."""
    return x.reshape(groups, math.prod(x.shape[:axes]) // groups, math.prod(x.shape[axes:]))


def _conv(x: Tensor, weight: Tensor, bias: Any = 0, *, groups: int, **geometry: Any) -> Tensor:
    rows, columns = sweeps_of(x.shape, weight.shape[2:], **geometry)
    sums = _matrices(weight, groups, 1) @ _matrices(windows_of(x, rows, columns, 0), groups, 2)
    sums = sums + _matrices(bias, groups, 1) if is_given(bias) else sums
    return as_images(sums, weight.shape[0], rows, columns, x.shape[0])


def _back(grad: Tensor, weight: Tensor, shape: Shape, groups: int, **geometry: Any) -> Tensor:
    rows, columns = sweeps_of(shape, weight.shape[2:], **geometry)
    windows = _matrices(weight, groups, 1).mT @ _matrices(grad.transpose(1, 2, 3, 0), groups, 1)
    sides = shape[1], rows.size * columns.size, rows.steps * columns.steps, shape[0]
    return sum_windows(windows.reshape(sides), rows, columns)


def _weight_back(x: Tensor, grad: Tensor, shape: Shape, groups: int, **geometry: Any) -> Tensor:
    windows = _matrices(windows_of(x, *sweeps_of(x.shape, shape[2:], **geometry), 0), groups, 2)
    return (_matrices(grad.transpose(1, 2, 3, 0), groups, 1) @ windows.mT).reshape(shape)


def _settings(sums: Shape, weight: Shape, rows: Sweep, columns: Sweep) -> tuple[int, ...] | None:
    """The kernels' vectors run over the windows. With few of them and a large weight, a product is faster."""
    is_product = sums[0] * rows.steps * columns.steps < _FEW_WINDOWS and math.prod(weight) > _LARGE_WEIGHT
    return None if is_product else settings_of(rows, columns)


def _conv_kernel(x: Tensor, weight: Tensor, bias: Any = 0, *, groups: int, **geometry: Any) -> Tensor | None:
    rows, columns = sweeps_of(x.shape, weight.shape[2:], **geometry)
    bias = bias if is_given(bias) else _movement.empty(weight.shape[0], FLOAT32, CPU, True)
    shape = x.shape[0], weight.shape[0], rows.steps, columns.steps
    settings = _settings(shape, weight.shape, rows, columns)
    return natively("convolve", shape, (x, weight, bias), settings) if settings else None


def _phases(sweep: Sweep) -> Iterator[tuple[slice, slice, tuple[int, ...]]]:
    """Elements a step apart meet the same taps, so their gradient is a convolution with those, reversed.

    Yields the elements, the taps, and that convolution's settings.
    """
    period = sweep.step // math.gcd(sweep.step, sweep.gap)
    for last in range(max(sweep.size - period, 0), sweep.size):
        before, first = divmod(last * sweep.gap - sweep.before, sweep.step)
        if first < sweep.length:
            settings = last // period + 1, 1, period * sweep.gap // sweep.step, before
            yield slice(first, None, sweep.step), slice(last, None, -period), settings


def _back_kernel(grad: Tensor, weight: Tensor, shape: Shape, groups: int, **geometry: Any) -> Tensor | None:
    rows, columns = sweeps_of(shape, weight.shape[2:], **geometry)
    if not _settings(grad.shape, weight.shape, rows, columns):
        return None
    phases = list(itertools.product(_phases(rows), _phases(columns)))
    result = _movement.empty(shape, FLOAT32, CPU, len(phases) < rows.step * columns.step)
    bias, grad = _movement.empty(shape[1], FLOAT32, CPU, True), grad.contiguous()
    swapped = weight.reshape(groups, -1, *weight.shape[1:]).transpose(0, 2, 1, 3, 4)
    for (top, high, down), (left, wide, across) in phases:
        taps = swapped[..., high, wide].reshape(shape[1], -1, down[0], across[0])
        run_layer_kernel("convolve", (result[..., top, left], grad, taps, bias), down + across)
    return result


def _weight_back_kernel(x: Tensor, grad: Tensor, shape: Shape, groups: int, **geometry: Any) -> Tensor | None:
    """Between rows the kernel multiplies pixels by 0, so an infinite one spoils taps that never met it."""
    settings = _settings(grad.shape, shape, *sweeps_of(x.shape, shape[2:], **geometry))
    found = natively("convolve_weight", shape, (x, grad), settings) if settings else None
    return None if found is None or math.isnan(found.max()) else found


_BACK = Composite("conv2d_back", _back, _back_shape, kernel=_back_kernel)
_WEIGHT_BACK = Composite("conv2d_weight_back", _weight_back, _weight_back_shape, kernel=_weight_back_kernel)
CONV2D: Composite = Composite(
    "conv2d",
    _conv,
    _conv_shape,
    kernel=_conv_kernel,
    autocast="white",
    derivative=Rules(
        Rule(
            (1,),
            lambda t, x, weight, *_, **attrs: _BACK(t, weight, shape=x.shape, **attrs),
            lambda t, x, weight, *_, **attrs: CONV2D(t, weight, **attrs),
        ),
        Rule(
            (0,),
            lambda t, x, weight, *_, **attrs: _WEIGHT_BACK(x, t, shape=weight.shape, **attrs),
            lambda t, x, *_, **attrs: CONV2D(x, t, **attrs),
        ),
        Rule((), lambda t, *_, **attrs: t.sum((0, 2, 3)), lambda t, *_, **attrs: t.reshape(t.size, 1, 1)),
    ),
)
