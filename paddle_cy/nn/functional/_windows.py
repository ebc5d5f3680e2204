"""Convolution and pooling, which both gather the windows of an image and then reduce them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from paddle_cy._exchange._convert import as_tensor
from paddle_cy._registry import Op, register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.nn._options import check_choice, refuse
from paddle_cy.nn.functional._composite import Composite, Shape, check_shape, is_given
from paddle_cy.ops.creation import asarray
from paddle_cy.ops.operands import as_setting
from paddle_cy.ops.rearrange import pad
from paddle_cy.ops.selection import take_along_axis

__all__ = ["avg_pool2d", "conv2d", "max_pool2d"]

Pair: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int] | Sequence[Sequence[int]]


def as_pair(what: str, given: Pair) -> tuple[int, ...]:
    pair = tuple(map(operator.index, given if isinstance(given, Sequence) else (given, given)))
    if len(pair) != 2 or min(pair) < 1:
        raise ValueError(f"{what} must be a positive integer or a pair of them, got {given!r}")
    return pair


def as_padding(given: Any, data_format: str) -> str | tuple[int, ...]:
    """Paddle's forms as "SAME", or as the top, bottom, left and right."""
    check_choice("data_format", data_format, "NCHW", "NHWC")
    if isinstance(given, str):
        check_choice("padding", given.upper(), "SAME", "VALID")
        return "SAME" if given.upper() == "SAME" else (0, 0, 0, 0)
    sides = list(given) if isinstance(given, Sequence) else [given] * 4
    if len(sides) == 4 and all(isinstance(each, Sequence) and len(each) == 2 for each in sides):
        batch, channels, rows, columns = (sides[data_format.index(axis)] for axis in "NCHW")
        sides = [] if any((*batch, *channels)) else [*rows, *columns]
    elif len(sides) == 2:
        sides = [sides[0], sides[0], sides[1], sides[1]]
    if len(sides) != 4 or min(map(operator.index, sides)) < 0:
        raise ValueError(f"padding must give the height and width borders of 0 or more, got {given!r}")
    return tuple(map(operator.index, sides))


class _Sweep(NamedTuple):
    """How windows move along one axis of an image."""

    length: int
    before: int
    after: int
    positions: Any  # in the padded axis, of each element of the kernel in each window

    @property
    def steps(self) -> int:
        return int(self.positions.shape[1])

    @property
    def overhang(self) -> int:
        """What the last window needs after the image, which with ceil_mode is more than `after`."""
        return max(int(self.positions[-1, -1]) + 1 - self.before - self.length, 0)

    def counts(self, exclusive: bool) -> Any:
        """How many elements of each window lie in the image, or in the image and its padding."""
        start, end = (self.before, 0) if exclusive else (0, self.after)
        return ((self.positions >= start) & (self.positions < self.before + self.length + end)).sum(0)


def _sweeps(
    shape: Shape,
    kernel: Shape,
    stride: Shape,
    padding: Any,
    dilation: Shape = (1, 1),
    ceil_mode: bool = False,
) -> list[_Sweep]:
    if len(shape) != 4:
        raise ValueError(f"expected a batch of images with four axes, got shape {shape}")
    sweeps = []
    for axis, (length, size, step, gap) in enumerate(zip(shape[2:], kernel, stride, dilation, strict=True)):
        span = (size - 1) * gap + 1
        if padding == "SAME":
            total = max((length - 1) // step * step + span - length, 0)
            before, after = total // 2, total - total // 2
        else:
            before, after = padding[2 * axis : 2 * axis + 2]
        room = before + length + after - span
        steps = (room + (step - 1 if ceil_mode else 0)) // step + 1
        steps -= ceil_mode and (steps - 1) * step >= before + length
        if min(steps, size, length) < 1:
            raise ValueError(
                f"a kernel of {kernel} does not fit images of {shape[2:]} with padding {padding}"
            )
        sweeps.append(
            _Sweep(length, before, after, np.arange(0, span, gap)[:, None] + np.arange(steps) * step)
        )
    return sweeps


def _windows(x: Tensor, rows: _Sweep, columns: _Sweep, fill: float) -> Tensor:
    """[channel, element of the kernel, window, image]. With the batch last, the gather moves whole runs."""
    borders = (0, 0), (rows.before, rows.overhang), (columns.before, columns.overhang), (0, 0)
    padded = x.transpose(1, 2, 3, 0)
    padded = pad(padded, borders, constant_values=fill) if any(map(any, borders)) else padded.copy()
    channels, height, width, batch = padded.shape
    positions = rows.positions[:, None, :, None] * width + columns.positions[None, :, None, :]
    return padded.reshape(channels, height * width, batch)[
        :, positions.reshape(-1, rows.steps * columns.steps)
    ]


def _images(values: Tensor, channels: int, rows: _Sweep, columns: _Sweep, batch: int) -> Tensor:
    return values.reshape(channels, rows.steps, columns.steps, batch).transpose(3, 0, 1, 2).copy()


def _conv_shape(x: Tensor, weight: Tensor, bias: Any = 0, *, groups: int, **geometry: Any) -> Shape:
    if (
        weight.ndim != 4
        or groups < 1
        or weight.shape[0] % groups
        or x.shape[1:2] != (weight.shape[1] * groups,)
    ):
        raise ValueError(
            f"an input of shape {x.shape} in {groups} groups does not fit a weight "
            f"[out, in / groups, height, width] of {weight.shape}"
        )
    check_shape("the bias", bias, weight.shape[:1])
    rows, columns = _sweeps(x.shape, weight.shape[2:], **geometry)
    return x.shape[0], weight.shape[0], rows.steps, columns.steps


def _conv(x: Tensor, weight: Tensor, bias: Any = 0, *, groups: int, **geometry: Any) -> Tensor:
    rows, columns = _sweeps(x.shape, weight.shape[2:], **geometry)
    (filters, channels, height, width), batch = weight.shape, x.shape[0]
    depth = channels * height * width
    windows = _windows(x, rows, columns, 0).reshape(groups, depth, rows.steps * columns.steps * batch)
    sums = weight.reshape(groups, filters // groups, depth) @ windows
    sums = sums + bias.reshape(groups, filters // groups, 1) if is_given(bias) else sums
    return _images(sums, filters, rows, columns, batch)


def _pool_shape(x: Tensor, exclusive: bool = True, divisor: float | None = None, **geometry: Any) -> Shape:
    rows, columns = _sweeps(x.shape, **geometry)
    if not (rows.counts(True).all() and columns.counts(True).all()):
        raise ValueError(f"padding {geometry['padding']} holds a whole window of {geometry['kernel']}")
    return (*x.shape[:2], rows.steps, columns.steps)


def _max_pool(x: Tensor, **geometry: Any) -> Tensor:
    """The first of equal elements gets the whole gradient, where `max` would share it."""
    rows, columns = _sweeps(x.shape, **geometry)
    windows = _windows(x, rows, columns, -np.inf)
    largest = take_along_axis(windows, windows.argmax(1, keepdims=True), 1)
    return _images(largest, x.shape[1], rows, columns, x.shape[0])


def _avg_pool(x: Tensor, exclusive: bool, divisor: float | None, **geometry: Any) -> Tensor:
    rows, columns = _sweeps(x.shape, **geometry)
    counts = np.outer(rows.counts(exclusive), columns.counts(exclusive)).reshape(-1, 1)
    means = _windows(x, rows, columns, 0).sum(1) / (divisor or asarray(counts, x.dtype, place=x.place))
    return _images(means, x.shape[1], rows, columns, x.shape[0])


_CONV2D = Composite("conv2d", _conv, _conv_shape, autocast="white")
_MAX_POOL2D = Composite("max_pool2d", _max_pool, _pool_shape, widens=False)
_AVG_POOL2D = Composite("avg_pool2d", _avg_pool, _pool_shape)


def _on_images(op: Op, x: ArrayLike, data_format: str, *others: ArrayLike, **attrs: Any) -> Tensor:
    images, operands = as_tensor(x), map(as_tensor, others)
    if data_format == "NCHW" or images.ndim != 4:
        return op(images, *operands, **attrs)
    return op(images.transpose(0, 3, 1, 2), *operands, **attrs).transpose(0, 2, 3, 1)


@register
def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The cross-correlation of images with a weight of shape [out, in / groups, height, width].

    `padding` is "SAME", "VALID", one width, [height, width], [top, bottom, left, right] or a pair per axis.
    """
    return _on_images(
        _CONV2D,
        x,
        data_format,
        *([weight] if bias is None else [weight, bias]),
        stride=as_pair("stride", stride),
        padding=as_padding(padding, data_format),
        dilation=as_pair("dilation", dilation),
        groups=operator.index(groups),
    )


def pool_geometry(
    kernel_size: Pair, stride: Pair | None, padding: Padding, ceil_mode: bool, data_format: str
) -> dict[str, Any]:
    if ceil_mode and isinstance(padding, str) and padding.upper() == "VALID":
        raise ValueError(f"padding {padding!r} cannot go with ceil_mode")
    return {
        "kernel": as_pair("kernel_size", kernel_size),
        "stride": as_pair("stride", kernel_size if stride is None else stride),
        "padding": as_padding(padding, data_format),
        "ceil_mode": bool(ceil_mode),
    }


@register
def max_pool2d(
    x: ArrayLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The largest element of each window. `ceil_mode` keeps a last window that hangs over the edge."""
    refuse(return_mask=return_mask)
    geometry = pool_geometry(kernel_size, stride, padding, ceil_mode, data_format)
    return _on_images(_MAX_POOL2D, x, data_format, **geometry)


@register
def avg_pool2d(
    x: ArrayLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window, which counts no padding if `exclusive`."""
    if divisor_override is not None and not divisor_override > 0:
        raise ValueError(f"divisor_override must be positive, got {divisor_override}")
    divisor = None if divisor_override is None else as_setting("divisor_override", divisor_override)
    geometry = pool_geometry(kernel_size, stride, padding, ceil_mode, data_format)
    return _on_images(_AVG_POOL2D, x, data_format, exclusive=bool(exclusive), divisor=divisor, **geometry)
