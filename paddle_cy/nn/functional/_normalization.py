"""Normalisation by the statistics of a batch, a sample, a group of channels or one channel."""

from __future__ import annotations

import math
import operator
from typing import Any

from paddle_cy._array import _layout
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._program.persistence import mark_persistent
from paddle_cy._registry import register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DType, ShapeLike
from paddle_cy.nn._modes import bookkeeping
from paddle_cy.nn._options import check_choice, refuse
from paddle_cy.nn.functional._composite import Composite, Shape, check_shape, is_given, optional, widened
from paddle_cy.ops.elementwise import rsqrt
from paddle_cy.ops.operands import as_setting, compute_dtype
from paddle_cy.ops.views import moveaxis
from paddle_cy.tracer.autocast import uncast
from paddle_cy.tracer.steps import stagers

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm"]


def _moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the deviations from it and the variance."""
    count = math.prod(x.shape[axis] for axis in axes)
    mean = x.sum(axes, keepdims=True) / count
    deviations = x - mean
    return mean, deviations, (deviations * deviations).sum(axes, keepdims=True) / count


def _standardized(x: Tensor, first_axis: int, epsilon: float) -> Tensor:
    _, deviations, variance = _moments(x, tuple(range(first_axis, x.ndim)))
    return deviations * rsqrt(variance + epsilon)


def _affine(x: Tensor, weight: Any, bias: Any, shape: Shape) -> Tensor:
    x = x * weight.reshape(shape) if is_given(weight) else x
    return x + bias.reshape(shape) if is_given(bias) else x


def _per_channel(x: Tensor) -> Shape:
    return (x.shape[1], *[1] * (x.ndim - 2))


def _channels_shape(x: Tensor, *others: Any, groups: int = 1, epsilon: float) -> Shape:
    for each in others:
        check_shape(f"a weight, bias or statistic for an input of shape {x.shape}", each, x.shape[1:2])
    if groups < 1 or x.shape[1] % groups:
        raise ValueError(f"cannot split {x.shape[1]} channels into {groups} groups")
    return x.shape


def _layer_shape(x: Tensor, *others: Any, normalized_shape: Shape, epsilon: float) -> Shape:
    if not normalized_shape or x.shape[-len(normalized_shape) :] != normalized_shape:
        raise ValueError(
            f"an input of shape {x.shape} does not end in the normalized shape {normalized_shape}"
        )
    for each in others:
        if is_given(each) and each.shape != normalized_shape:
            check_shape("a weight or bias", each, (math.prod(normalized_shape),))
    return x.shape


def _layer_norm(x: Tensor, weight: Any, bias: Any, normalized_shape: Shape, epsilon: float) -> Tensor:
    return _affine(_standardized(x, x.ndim - len(normalized_shape), epsilon), weight, bias, normalized_shape)


def _batch_norm(x: Tensor, mean: Tensor, variance: Tensor, weight: Any, bias: Any, epsilon: float) -> Tensor:
    scale, shape = rsqrt(variance + epsilon), _per_channel(x)
    return _affine(x - mean.reshape(shape), scale * weight if is_given(weight) else scale, bias, shape)


def _group_norm(x: Tensor, weight: Any, bias: Any, groups: int, epsilon: float) -> Tensor:
    grouped = x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    return _affine(_standardized(grouped, 2, epsilon).reshape(x.shape), weight, bias, _per_channel(x))


def _instance_norm(x: Tensor, weight: Any, bias: Any, epsilon: float) -> Tensor:
    return _affine(_standardized(x, 2, epsilon), weight, bias, _per_channel(x))


def _is_compute_dtype(dtype: DType, other: DType) -> bool:
    """`amp.decorate` leaves these layers in float32 between 16-bit ones."""
    return other == compute_dtype(dtype)


_NORM: dict[str, Any] = {"fits": _is_compute_dtype, "autocast": "black"}
_LAYER_NORM = Composite("layer_norm", _layer_norm, _layer_shape, **_NORM)
_BATCH_NORM = Composite("batch_norm", _batch_norm, _channels_shape, **_NORM)
_GROUP_NORM = Composite("group_norm", _group_norm, _channels_shape, **_NORM)
_INSTANCE_NORM = Composite("instance_norm", _instance_norm, _channels_shape, **_NORM)


def has_channels_last(data_format: str) -> bool:
    check_choice("data_format", data_format, "NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC")
    return data_format[1] != "C"


def _channels_first(x: ArrayLike, data_format: str, least_rank: int = 2) -> Tensor:
    source = as_tensor(x)
    if source.ndim < least_rank:
        raise ValueError(f"the input needs at least {least_rank} axes, got shape {source.shape}")
    return moveaxis(source, -1, 1) if has_channels_last(data_format) else source


def _in_format(x: Tensor, data_format: str) -> Tensor:
    return moveaxis(x, 1, -1) if has_channels_last(data_format) else x


@register
def layer_norm(
    x: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Gives the last axes, of `normalized_shape`, mean 0 and variance 1. Weight and bias may be flat."""
    operands = as_tensor(x), optional(weight, 1), optional(bias, 0)
    return _LAYER_NORM(
        *operands, normalized_shape=_layout.as_shape(normalized_shape), epsilon=as_setting("epsilon", epsilon)
    )


@register
def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike,
    running_var: ArrayLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Normalises each channel by the running statistics, or in training by those of the batch.

    Training also updates the running ones in place, keeping `momentum` of them. As in Paddle, the variance
    divides by n. `use_global_stats` says which statistics to use whatever the mode.
    """
    source, running = _channels_first(x, data_format), (as_tensor(running_mean), as_tensor(running_var))
    affine, epsilon = (optional(weight, 1), optional(bias, 0)), as_setting("epsilon", epsilon)
    for statistic in running if type(source) in stagers else ():
        mark_persistent(statistic)  # a program follows them, even if no layer has registered them
    if not training if use_global_stats is None else use_global_stats:
        return _in_format(_BATCH_NORM(source, *running, *affine, epsilon=epsilon), data_format)

    _channels_shape(source, *running, epsilon=epsilon)
    if not source.size:
        raise ValueError(f"a batch of shape {source.shape} has no statistics")
    with uncast:
        mean, _, variance = _moments(widened(source), (0, *range(2, source.ndim)))
    found = mean.reshape(source.shape[1]), variance.reshape(source.shape[1])
    result = _BATCH_NORM(source, *found, *affine, epsilon=epsilon)
    if training:
        with bookkeeping:
            for old, new in zip(running, found, strict=True):
                old[...] = widened(old) * float(momentum) + new * (1 - float(momentum))
    return _in_format(result, data_format)


@register
def group_norm(
    x: ArrayLike,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalises each group of channels of each sample. Weight and bias have a value for each channel."""
    operands = _channels_first(x, data_format), optional(weight, 1), optional(bias, 0)
    result = _GROUP_NORM(*operands, groups=operator.index(num_groups), epsilon=as_setting("epsilon", epsilon))
    return _in_format(result, data_format)


@register
def instance_norm(
    x: ArrayLike,
    running_mean: None = None,
    running_var: None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalises each channel of each sample. It keeps no running statistics."""
    refuse(running_mean=running_mean, running_var=running_var)
    operands = _channels_first(x, data_format, 3), optional(weight, 1), optional(bias, 0)
    return _in_format(_INSTANCE_NORM(*operands, epsilon=as_setting("eps", eps)), data_format)
