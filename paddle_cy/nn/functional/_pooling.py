"""The ops that reduce each window of each channel to its largest element or its mean."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from paddle_cy._tensor import Tensor
from paddle_cy.nn.functional._composite import Composite, Rule, Rules, Shape, check_shape, natively
from paddle_cy.nn.functional._convolution import CONV2D
from paddle_cy.nn.functional._sweeps import Sweep, as_images, settings_of, sum_windows, sweeps_of, windows_of
from paddle_cy.ops.creation import arange, asarray, ones
from paddle_cy.ops.selection import take_along_axis, where

_WIDE = 4  # elements of a window's row from which summing blocks is faster than convolving


def _pool_shape(x: Tensor, exclusive: bool = True, divisor: float | None = None, **geometry: Any) -> Shape:
    rows, columns = sweeps = sweeps_of(x.shape, **geometry)
    for each in sweeps:
        if each.gap != 1 or max(each.before, each.overhang) >= each.size:
            raise ValueError(f"padding {geometry['padding']} holds a whole window of {geometry['kernel']}")
    return (*x.shape[:2], rows.steps, columns.steps)


def _back_shape(x: Tensor, grad: Tensor, **geometry: Any) -> Shape:
    check_shape("the gradient", grad, _pool_shape(x, **geometry))
    return x.shape


def _winners(x: Tensor, windows: Tensor, **geometry: Any) -> Tensor:
    """The first of equal elements gets the whole gradient, where `max` would share it. Padding never does."""
    rows, columns = sweeps_of(x.shape, **geometry)
    skipped = [np.maximum(each.before - each.positions[0], 0) for each in (rows, columns)]
    first = (skipped[0][:, None] * columns.size + skipped[1]).reshape(-1, 1)
    winners = windows.argmax(1, keepdims=True)
    return where(winners == 0, asarray(first, place=x.place), winners) if first.any() else winners


def _max_pool(x: Tensor, t: Tensor | None = None, **geometry: Any) -> Tensor:
    """The largest element of each window, or what `t` has in its place."""
    rows, columns = sweeps_of(x.shape, **geometry)
    windows = windows_of(x, rows, columns, -math.inf)
    source = windows if t is None else windows_of(t, rows, columns, 0)
    largest = take_along_axis(source, _winners(x, windows, **geometry), 1)
    return as_images(largest, x.shape[1], rows, columns, x.shape[0])


def _max_pool_back(x: Tensor, grad: Tensor, **geometry: Any) -> Tensor:
    rows, columns = sweeps_of(x.shape, **geometry)
    winners = _winners(x, windows_of(x.detach(), rows, columns, -math.inf), **geometry)
    wins = winners == arange(rows.size * columns.size, place=x.place).reshape(-1, 1, 1)
    return sum_windows(where(wins, grad.transpose(1, 2, 3, 0).reshape(winners.shape), 0), rows, columns)


def _max_pool_kernel(x: Tensor, *grad: Tensor, **geometry: Any) -> Tensor | None:
    rows, columns = sweeps_of(x.shape, **geometry)
    settings = settings_of(rows, columns)
    if not settings:
        return None
    if grad:
        return natively("max_pool_back", x.shape, (x, *grad), settings)
    return natively("max_pool", (*x.shape[:2], rows.steps, columns.steps), (x,), settings)


def _window_sums(x: Tensor, rows: Sweep, columns: Sweep) -> Tensor:
    """Wide windows side by side are blocks. Others are a convolution with ones, each channel as an image."""
    if rows.tiles and columns.tiles and (columns.size >= _WIDE or columns.steps == 1):
        blocks = x[..., : rows.reach, : columns.reach]
        return blocks.reshape(*x.shape[:2], rows.steps, rows.size, columns.steps, columns.size).sum((3, 5))
    sums = CONV2D(
        x.reshape(x.shape[0] * x.shape[1], 1, *x.shape[2:]),
        ones((1, 1, rows.size, columns.size), x.dtype, place=x.place),
        stride=(rows.step, columns.step),
        padding=(rows.before, rows.overhang, columns.before, columns.overhang),
        dilation=(1, 1),
        groups=1,
    )
    return sums.reshape(*x.shape[:2], rows.steps, columns.steps)


def _avg_pool(x: Tensor, exclusive: bool, divisor: float | None, **geometry: Any) -> Tensor:
    rows, columns = sweeps_of(x.shape, **geometry)
    counts = np.outer(rows.counts(exclusive), columns.counts(exclusive))
    divisor = divisor or (int(counts.max()) if counts.min() == counts.max() else None)
    return _window_sums(x, rows, columns) / (divisor or asarray(counts, x.dtype, place=x.place))


def _adaptive_shape(x: Tensor, size: Shape) -> Shape:
    if x.ndim != 4 or 0 in x.shape[2:]:
        raise ValueError(f"expected a batch of images that are not empty, got shape {x.shape}")
    return (*x.shape[:2], *size)


def _bin_means(x: Tensor, axis: int, bins: int) -> Tensor:
    """Each bin takes every element that its even share of the axis touches."""
    length, after = x.shape[axis], x.shape[axis + 1 :]
    if length % bins == 0:
        return x.reshape(*x.shape[:axis], bins, length // bins, *after).mean(axis + 1)
    edges = np.arange(bins + 1) * length
    starts, counts = edges[:-1] // bins, -(-edges[1:] // bins) - edges[:-1] // bins
    taps, spread = np.arange(counts.max()), (..., *[None] * len(after))
    positions, used = np.minimum(starts[:, None] + taps, length - 1), taps < counts[:, None]
    members = where(asarray(used[spread], place=x.place), x.take(asarray(positions, place=x.place), axis), 0)
    return members.sum(axis + 1) / asarray(counts[spread], x.dtype, place=x.place)


def _adaptive_avg_pool(x: Tensor, size: Shape) -> Tensor:
    return (
        x.mean((2, 3), keepdims=True) if size == (1, 1) else _bin_means(_bin_means(x, 2, size[0]), 3, size[1])
    )


_MAX_POOL_BACK = Composite("max_pool2d_back", _max_pool_back, _back_shape, kernel=_max_pool_kernel)
MAX_POOL2D = Composite(
    "max_pool2d",
    _max_pool,
    _pool_shape,
    kernel=_max_pool_kernel,
    derivative=Rules(
        Rule(
            (0,),
            lambda t, x, **geometry: _MAX_POOL_BACK(x, t, **geometry),
            lambda t, x, **geometry: _max_pool(x, t, **geometry),
        )
    ),
)
AVG_POOL2D = Composite("avg_pool2d", _avg_pool, _pool_shape)
ADAPTIVE_AVG_POOL2D = Composite("adaptive_avg_pool2d", _adaptive_avg_pool, _adaptive_shape)
