"""Convolution and pooling, from Paddle's arguments to the ops that slide windows over images."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from paddle_cy._exchange._convert import as_tensor
from paddle_cy._registry import Op, register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.nn._options import check_choice, refuse
from paddle_cy.nn.functional._convolution import CONV2D
from paddle_cy.nn.functional._pooling import ADAPTIVE_AVG_POOL2D, AVG_POOL2D, MAX_POOL2D
from paddle_cy.ops.operands import as_setting

__all__ = ["adaptive_avg_pool2d", "avg_pool2d", "conv1d", "conv2d", "max_pool2d"]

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
        CONV2D,
        x,
        data_format,
        *([weight] if bias is None else [weight, bias]),
        stride=as_pair("stride", stride),
        padding=as_padding(padding, data_format),
        dilation=as_pair("dilation", dilation),
        groups=operator.index(groups),
    )


def as_row(what: str, given: Pair) -> tuple[int, int]:
    """A setting for sequences as that for images of one row."""
    sizes = tuple(given) if isinstance(given, Sequence) else (given,)
    if len(sizes) != 1 or operator.index(sizes[0]) < 1:
        raise ValueError(f"{what} must be one positive integer, got {given!r}")
    return 1, operator.index(sizes[0])


def as_row_padding(given: Any, data_format: str) -> str | tuple[int, ...]:
    check_choice("data_format", data_format, "NCL", "NLC")
    if isinstance(given, str):
        return as_padding(given, "NCHW")
    sides = list(given) if isinstance(given, Sequence) else [given]
    if len(sides) == 3 and all(isinstance(each, Sequence) for each in sides):
        batch, channels, length = (sides[data_format.index(axis)] for axis in "NCL")
        sides = [] if any((*batch, *channels)) else list(length)
    if len(sides) not in (1, 2) or min(map(operator.index, sides)) < 0:
        raise ValueError(f"padding must give borders of 0 or more for the length, got {given!r}")
    return 0, 0, sides[0], sides[-1]


@register
def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """`conv2d` for sequences, with a weight of shape [out, in / groups, length]."""
    source, filters = as_tensor(x), as_tensor(weight)
    if source.ndim != 3 or filters.ndim != 3:
        raise ValueError(
            f"the input and the weight need 3 axes, got shapes {source.shape} and {filters.shape}"
        )
    geometry = as_row("stride", stride), as_row_padding(padding, data_format), as_row("dilation", dilation)
    axis, layout = data_format.index("L"), data_format.replace("L", "HW")
    return conv2d(source.expand_dims(axis), filters.expand_dims(2), bias, *geometry, groups, layout).squeeze(
        axis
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
    return _on_images(MAX_POOL2D, x, data_format, **geometry)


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
    return _on_images(AVG_POOL2D, x, data_format, exclusive=bool(exclusive), divisor=divisor, **geometry)


@register
def adaptive_avg_pool2d(
    x: ArrayLike, output_size: int | Sequence[int | None], data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The means of an even grid of `output_size` windows over each image. None keeps a side as it is."""
    check_choice("data_format", data_format, "NCHW", "NHWC")
    images = as_tensor(x)
    size: Any = output_size
    if isinstance(size, Sequence) and len(size) == 2 and images.ndim == 4:
        size = [
            images.shape[data_format.index(axis)] if n is None else n
            for axis, n in zip("HW", size, strict=True)
        ]
    return _on_images(ADAPTIVE_AVG_POOL2D, images, data_format, size=as_pair("output_size", size))
