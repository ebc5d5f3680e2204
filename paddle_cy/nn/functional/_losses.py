"""Losses. Labels and weights may have any real dtype; the result has the input's."""

from __future__ import annotations

import math
import operator
from typing import Any

from paddle_cy._array import _layout
from paddle_cy._exchange._convert import as_tensors
from paddle_cy._registry import register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.nn._options import check_choice
from paddle_cy.nn.functional._activations import LOG_SOFTMAX, log_one_plus_exp
from paddle_cy.nn.functional._composite import (
    Composite,
    Shape,
    any_real,
    check_indices,
    check_shape,
    is_given,
    optional,
    pick,
)
from paddle_cy.ops.creation import arange
from paddle_cy.ops.elementwise import log
from paddle_cy.ops.operands import as_setting, common_shape
from paddle_cy.ops.selection import where
from paddle_cy.ops.views import moveaxis

__all__ = ["binary_cross_entropy_with_logits", "cross_entropy", "mse_loss"]


def check_reduction(reduction: str) -> None:
    check_choice("reduction", reduction, "mean", "sum", "none")


def _reduced_shape(shape: Shape, reduction: str) -> Shape:
    check_reduction(reduction)
    return shape if reduction == "none" else ()


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    return (
        losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.sum() / losses.size
    )


def _like(operand: Any, x: Tensor) -> Any:
    return operand.astype(x.dtype, copy=False) if is_given(operand) and operand.dtype != x.dtype else operand


def _mse_shape(x: Tensor, label: Tensor, reduction: str) -> Shape:
    return _reduced_shape(common_shape(x, label), reduction)


def _mse(x: Tensor, label: Tensor, reduction: str) -> Tensor:
    error = x - _like(label, x)
    return _reduced(error * error, reduction)


def _binary_shape(x: Tensor, label: Tensor, weight: Any, pos_weight: Any, reduction: str) -> Shape:
    check_shape("the label", label, x.shape)
    if (shape := common_shape(x, weight, pos_weight)) != x.shape:
        raise ValueError(f"the weights would spread logits of shape {x.shape} to {shape}")
    return _reduced_shape(x.shape, reduction)


def _binary(x: Tensor, label: Tensor, weight: Any, pos_weight: Any, reduction: str) -> Tensor:
    label = _like(label, x)
    positive = label * _like(pos_weight, x) if is_given(pos_weight) else label
    losses = positive * log_one_plus_exp(-x) + (1 - label) * log_one_plus_exp(x)
    return _reduced(losses * _like(weight, x) if is_given(weight) else losses, reduction)


def _cross_entropy_shape(
    x: Tensor, label: Tensor, weight: Any, reduction: str, soft_label: bool, axis: int, **_: Any
) -> Shape:
    before, classes, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    check_shape("the weight", weight, (classes,))
    if soft_label:
        check_shape("a soft label", label, x.shape)
        return _reduced_shape((*before, 1, *after), reduction)
    check_indices("labels without soft_label", label)
    if label.shape not in (before + after, (*before, 1, *after)):
        raise ValueError(f"labels of shape {label.shape} do not fit classes along axis {axis} of {x.shape}")
    return _reduced_shape(label.shape, reduction)


def _soft_terms(logs: Tensor, label: Tensor, weight: Any, smoothing: float) -> tuple[Tensor, Any]:
    """Each row's loss, and its weight or None."""
    label = label * (1 - smoothing) + smoothing / logs.shape[1] if smoothing else label
    return -(label * logs).sum(1), (label * weight).sum(1) if is_given(weight) else None


def _hard_terms(
    scores: Tensor, label: Tensor, weight: Any, smoothing: float, ignore_index: int, are_logs: bool
) -> tuple[Tensor, Tensor]:
    ignored = label == ignore_index
    label = where(ignored, 0, label)
    picked = pick("labels", scores, arange(label.size, place=label.place), indices=label)
    losses = -(picked if are_logs else log(where(ignored, 1, picked)))
    shares = weight[label] if is_given(weight) else None
    if smoothing:
        losses = losses * (1 - smoothing) - smoothing * (scores if are_logs else log(scores)).mean(1)
        shares = None if shares is None else shares * (1 - smoothing) + smoothing * weight.mean()
    return where(ignored, 0, losses), (~ignored).astype(scores.dtype) if shares is None else where(
        ignored, 0, shares
    )


def _rows(x: Tensor, axis: int) -> Tensor:
    if x.ndim == 2 and axis == 1:
        return x
    return moveaxis(x, axis, -1).reshape(math.prod(x.shape[:axis] + x.shape[axis + 1 :]), x.shape[axis])


def _cross_entropy(
    x: Tensor,
    label: Tensor,
    weight: Any,
    ignore_index: int,
    reduction: str,
    soft_label: bool,
    axis: int,
    use_softmax: bool,
    label_smoothing: float,
) -> Tensor:
    scores, weight = (
        LOG_SOFTMAX(_rows(x, axis), axis=1) if use_softmax else _rows(x, axis),
        _like(weight, x),
    )
    if soft_label:
        logs = scores if use_softmax else log(scores)
        losses, shares = _soft_terms(logs, _rows(_like(label, x), axis), weight, label_smoothing)
    else:
        flat = label.reshape(label.size)
        losses, shares = _hard_terms(scores, flat, weight, label_smoothing, ignore_index, use_softmax)
    losses = losses * shares if is_given(weight) else losses
    if reduction == "none":
        return losses.reshape(_cross_entropy_shape(x, label, weight, reduction, soft_label, axis))
    if reduction == "sum" or shares is None or not losses.size:
        return _reduced(losses, reduction)
    total = shares.sum()
    return losses.sum() / where(total == 0, 1, total)


_LOSS: dict[str, Any] = {"fits": any_real, "autocast": "black"}
_MSE = Composite("mse_loss", _mse, _mse_shape, **_LOSS)
_BINARY = Composite("binary_cross_entropy_with_logits", _binary, _binary_shape, **_LOSS)
_CROSS_ENTROPY = Composite("cross_entropy", _cross_entropy, _cross_entropy_shape, **_LOSS)


@register
def mse_loss(input: ArrayLike, label: ArrayLike, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The squared differences: their "mean", their "sum", or each of them for "none"."""
    return _MSE(*as_tensors((input, label)), reduction=reduction)


@register
def binary_cross_entropy_with_logits(
    logit: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
    name: str | None = None,
) -> Tensor:
    """The cross entropy of sigmoid(logit). `weight` scales each loss, and `pos_weight` its positive term."""
    weights = optional(weight, 1), optional(pos_weight, 1)
    return _BINARY(*as_tensors((logit, label)), *weights, reduction=reduction)


@register
def cross_entropy(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """The cross entropy of logits, or of probabilities without `use_softmax`, with classes along `axis`.

    A label is a class number, or with `soft_label` a distribution. `weight` has a value for each class. The
    mean divides by the total weight of the labels that are not `ignore_index`, and is 0 if there are none.

    >>> pc.nn.functional.cross_entropy(pc.zeros((3, 2), "float32"), [0, 1, 1])
    Tensor(0.6931472, dtype=float32)
    """
    x, labels = as_tensors((input, label))
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, got {label_smoothing}")
    # Paddle reads floating labels as soft ones when it smooths them.
    soft = bool(soft_label or (label_smoothing and labels.dtype.kind not in "biu"))
    if soft and ignore_index != -100:
        raise ValueError(f"soft labels cannot go with ignore_index={ignore_index}")
    return _CROSS_ENTROPY(
        x,
        labels,
        optional(weight, 1),
        ignore_index=operator.index(ignore_index),
        reduction=reduction,
        soft_label=soft,
        axis=_layout.normalize_axis(axis, x.ndim),
        use_softmax=bool(use_softmax),
        label_smoothing=as_setting("label_smoothing", label_smoothing),
    )
