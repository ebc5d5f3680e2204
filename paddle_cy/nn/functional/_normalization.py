"""Normalisation by the statistics of a batch, a sample, a group of channels or one channel."""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from paddle_cy._array import _layout
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._program.persistence import mark_persistent
from paddle_cy._registry import register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DType, ShapeLike
from paddle_cy.nn._modes import bookkeeping
from paddle_cy.nn._options import check_choice, refuse
from paddle_cy.nn.functional._composite import (
    Composite,
    Rule,
    Rules,
    Shape,
    check_shape,
    in_passes,
    is_given,
    natively,
    optional,
    widened,
)
from paddle_cy.ops.elementwise import maximum, minimum, rsqrt
from paddle_cy.ops.operands import FLOAT64, as_setting, compute_dtype
from paddle_cy.ops.views import moveaxis
from paddle_cy.tracer.steps import stagers

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm"]


_WITHIN = (0, 2)  # the axes of a group, in values of [outer, group, inner]


def _mean(x: Tensor) -> Tensor:
    return x.sum(_WITHIN, keepdims=True) / (x.shape[0] * x.shape[2])


def _standard_parts(x: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """The standardized values, and each group's 1 / sqrt(variance + epsilon).

    Values are first taken from about their mean, so that a large one costs no precision, and measured in half
    their range, so that no square overflows. Neither changes the result, so no gradient passes through them.
    """
    halves = x * 0.5
    fixed = halves.detach()
    low, high = fixed.min(_WITHIN, keepdims=True), fixed.max(_WITHIN, keepdims=True)
    centre = minimum(maximum((fixed / (x.shape[0] * x.shape[2])).sum(_WITHIN, keepdims=True), low), high)
    unit = maximum(high - low, max(math.sqrt(abs(epsilon)), float(np.finfo(x.dtype).tiny)))
    deviations = (halves - centre) / unit
    deviations = deviations - _mean(deviations)
    scale = rsqrt(_mean(deviations * deviations) + epsilon / 4 / unit / unit)
    return deviations * scale, scale * 0.5 / unit


def _standardize_back(x: Tensor, t: Tensor, epsilon: float) -> Tensor:
    if not x.size:
        return t * x
    y, scale = _standard_parts(x, epsilon)
    return (t - _mean(t) - y * _mean(t * y)) * scale


def _on_groups(kernel: str, x: Tensor, *grad: Tensor, epsilon: float) -> Tensor | None:
    return natively(kernel, x.shape, (x, *grad), (epsilon, False))


def _groups_shape(x: Tensor, *others: Tensor, epsilon: float) -> Shape:
    if x.ndim != 3 or any(each.shape != x.shape for each in others):
        raise ValueError(f"expected values of one shape with three axes, got {x.shape}")
    return x.shape


_STANDARDIZE_BACK = Composite(
    "standardize_back", _standardize_back, _groups_shape, kernel=partial(_on_groups, "standardize_back")
)
_STANDARDIZE = Composite(
    "standardize",
    lambda x, epsilon: _standard_parts(x, epsilon)[0] if x.size else x.copy(),
    _groups_shape,
    kernel=partial(_on_groups, "standardize"),
    derivative=Rules(Rule((0,), lambda t, x, epsilon: _STANDARDIZE_BACK(x, t, epsilon=epsilon))),
)


def _rows(x: Tensor, first_axis: int) -> Tensor:
    """With the axes from `first_axis` on as a group."""
    return x.reshape(1, math.prod(x.shape[:first_axis]), math.prod(x.shape[first_axis:]))


def _channels(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def _standardized(x: Tensor, first_axis: int, epsilon: float) -> Tensor:
    return _STANDARDIZE(_rows(x, first_axis), epsilon=epsilon).reshape(x.shape)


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
    return _affine(_standardized(x, -len(normalized_shape), epsilon), weight, bias, normalized_shape)


def _layer_kernel(
    x: Tensor, weight: Any, bias: Any, normalized_shape: Shape, epsilon: float
) -> Tensor | None:
    if not (is_given(weight) and is_given(bias)):
        return None
    rows = _rows(x, -len(normalized_shape))
    result = natively("standardize", rows.shape, (rows, weight, bias), (epsilon, True))
    return None if result is None else result.reshape(x.shape)


def _layer_slope(t: Tensor, x: Tensor, normalized_shape: Shape, epsilon: float) -> Tensor:
    first_axis = -len(normalized_shape)
    return _STANDARDIZE_BACK(_rows(x, first_axis), _rows(t, first_axis), epsilon=epsilon).reshape(x.shape)


def _layer_rules() -> Rules:
    def weighted(t: Tensor, weight: Any, normalized_shape: Shape, **_: Any) -> Tensor:
        return _affine(t, weight, 0, normalized_shape)

    def summed(t: Tensor, like: Any, normalized_shape: Shape, **_: Any) -> Tensor:
        return t.sum(tuple(range(t.ndim - len(normalized_shape)))).reshape(like.shape)

    return Rules(
        Rule(
            (0, 1),
            lambda t, x, weight, _, **attrs: _layer_slope(weighted(t, weight, **attrs), x, **attrs),
            lambda t, x, weight, _, **attrs: weighted(_layer_slope(t, x, **attrs), weight, **attrs),
        ),
        Rule(
            (0,),
            lambda t, x, weight, _, **attrs: summed(t * _layer_norm(x, 1, 0, **attrs), weight, **attrs),
            lambda t, x, *_, **attrs: _layer_norm(x, t, 0, **attrs),
        ),
        Rule(
            (),
            lambda t, x, _, bias, **attrs: summed(t, bias, **attrs),
            lambda t, *_, normalized_shape, epsilon: t.reshape(normalized_shape),
        ),
    )


def _batch_norm(x: Tensor, mean: Any, variance: Any, weight: Any, bias: Any, epsilon: float) -> Tensor:
    """With the statistics left out, it uses the batch's."""
    shape = _per_channel(x)
    if not is_given(mean):
        return _affine(_STANDARDIZE(_channels(x), epsilon=epsilon).reshape(x.shape), weight, bias, shape)
    scale = rsqrt(variance + epsilon)
    return _affine(x - mean.reshape(shape), scale * weight if is_given(weight) else scale, bias, shape)


def _follow_batch(x: Tensor, mean: Tensor, variance: Tensor, momentum: float) -> Tensor:
    wide = _channels(x).astype(FLOAT64)
    centre = _mean(wide)
    deviations = wide - centre
    for old, new in ((mean, centre), (variance, _mean(deviations * deviations))):
        old[...] = widened(old) * momentum + new.reshape(old.shape) * (1 - momentum)
    return x


def _group_norm(x: Tensor, weight: Any, bias: Any, groups: int, epsilon: float) -> Tensor:
    grouped = x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    return _affine(_standardized(grouped, 2, epsilon).reshape(x.shape), weight, bias, _per_channel(x))


def _instance_norm(x: Tensor, weight: Any, bias: Any, epsilon: float) -> Tensor:
    return _affine(_standardized(x, 2, epsilon), weight, bias, _per_channel(x))


def _is_compute_dtype(dtype: DType, other: DType) -> bool:
    """`amp.decorate` leaves these layers in float32 between 16-bit ones."""
    return other == compute_dtype(dtype)


_NORM: dict[str, Any] = {"fits": _is_compute_dtype, "autocast": "black"}
_LAYER_NORM = Composite(
    "layer_norm", _layer_norm, _layer_shape, kernel=_layer_kernel, derivative=_layer_rules(), **_NORM
)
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
    result = _BATCH_NORM(source, 0, 1, *affine, epsilon=epsilon)
    if training:
        with bookkeeping:
            in_passes(_follow_batch, source, *running, float(momentum))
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
