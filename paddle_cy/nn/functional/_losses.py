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
from paddle_cy.nn.functional._activations import LOG_SOFTMAX
from paddle_cy.nn.functional._class_losses import CLASS_LOSSES, at_labels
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
from paddle_cy.nn.functional._vector_math import log_one_plus_exp
from paddle_cy.ops.elementwise import isfinite, log
from paddle_cy.ops.operands import as_setting, common_shape
from paddle_cy.ops.selection import where
from paddle_cy.ops.views import moveaxis

__all__ = ["binary_cross_entropy_with_logits", "cross_entropy", "l1_loss", "mse_loss", "nll_loss"]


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


def _weighted(share: Tensor, loss: Tensor) -> Tensor:
    """What has no share counts for nothing, even if its loss is infinite, as a masked logit's is."""
    return share * where((share == 0) & ~isfinite(loss), 0, loss)


def _log_where_used(x: Tensor, unused: Tensor) -> Tensor:
    """An unused probability of 0 would get a gradient of 0 / 0."""
    return log(where(unused & (x == 0), 1, x))


def _mse_shape(x: Tensor, label: Tensor, reduction: str) -> Shape:
    return _reduced_shape(common_shape(x, label), reduction)


def _mse(x: Tensor, label: Tensor, reduction: str) -> Tensor:
    error = x - _like(label, x)
    return _reduced(error * error, reduction)


def _l1(x: Tensor, label: Tensor, reduction: str) -> Tensor:
    return _reduced(abs(x - _like(label, x)), reduction)


def _binary_shape(x: Tensor, label: Tensor, weight: Any, pos_weight: Any, reduction: str) -> Shape:
    check_shape("the label", label, x.shape)
    if (shape := common_shape(x, weight, pos_weight)) != x.shape:
        raise ValueError(f"the weights would spread logits of shape {x.shape} to {shape}")
    return _reduced_shape(x.shape, reduction)


def _binary(x: Tensor, label: Tensor, weight: Any, pos_weight: Any, reduction: str) -> Tensor:
    label = _like(label, x)
    positive = label * _like(pos_weight, x) if is_given(pos_weight) else label
    losses = _weighted(positive, log_one_plus_exp(-x)) + _weighted(1 - label, log_one_plus_exp(x))
    return _reduced(_weighted(_like(weight, x), losses) if is_given(weight) else losses, reduction)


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


def _soft_terms(
    x: Tensor, label: Tensor, weight: Any, smoothing: float, are_logits: bool
) -> tuple[Tensor, Any]:
    """Each row's loss, and its weight or None."""
    label = label * (1 - smoothing) + smoothing / x.shape[1] if smoothing else label
    shares = (label * weight).sum(1) if is_given(weight) else None
    unused = (label == 0) if shares is None else (label == 0) | (shares == 0)[:, None]
    if are_logits:
        masked = (unused & (x == -math.inf)).all(1, keepdims=True)
        logs = LOG_SOFTMAX(where(masked, 0, x), axis=1)
    else:
        logs = _log_where_used(x, unused)
    return -_weighted(label, logs).sum(1), shares


def _hard_terms(
    x: Tensor, label: Tensor, weight: Any, smoothing: float, ignore_index: int, are_logits: bool
) -> tuple[Tensor, Tensor]:
    unused = ignored = label == ignore_index
    label = where(ignored, 0, label)
    if is_given(weight):
        shares = pick("labels", weight, indices=label)
        shares = where(
            ignored, 0, shares * (1 - smoothing) + smoothing * weight.mean() if smoothing else shares
        )
        # A row with a weight of 0 still gives that weight a gradient, if its loss is finite.
        unused = ignored | (
            (shares == 0) & (at_labels(x.detach(), label) == (-math.inf if are_logits else 0))
        )
    else:
        shares = (~ignored).astype(x.dtype)
    if not smoothing:
        if are_logits:
            # Looking up the weights has checked the labels, so none is -1.
            used = where(unused, -1, label.astype("int64"))
            return CLASS_LOSSES(x, used, ignore_index=-1, reduction="none"), shares
        return -log(where(unused, 1, at_labels(x, label))), shares
    x = where(unused[:, None], 1, x)
    logs = LOG_SOFTMAX(x, axis=1) if are_logits else log(x)
    losses = -smoothing * logs.mean(1)
    picked = at_labels(logs, label)
    losses = losses - picked * (1 - smoothing) if smoothing < 1 else losses
    return where(unused, 0, losses), shares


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
    scores, weight = _rows(x, axis), _like(weight, x)
    if soft_label:
        losses, shares = _soft_terms(
            scores, _rows(_like(label, x), axis), weight, label_smoothing, use_softmax
        )
    else:
        flat = label if label.ndim == 1 else label.reshape(label.size)
        if use_softmax and not (label_smoothing or is_given(weight)):
            losses = CLASS_LOSSES(scores, flat, ignore_index=ignore_index, reduction=reduction)
            return losses.reshape(label.shape) if reduction == "none" else losses
        losses, shares = _hard_terms(scores, flat, weight, label_smoothing, ignore_index, use_softmax)
    losses = _weighted(shares, losses) if is_given(weight) else losses
    if reduction == "none":
        return losses.reshape(_cross_entropy_shape(x, label, weight, reduction, soft_label, axis))
    if reduction == "sum" or shares is None or not losses.size:
        return _reduced(losses, reduction)
    total = shares.sum()
    return losses.sum() / where(total == 0, 1, total)


def _nll_shape(x: Tensor, label: Tensor, weight: Any, ignore_index: int, reduction: str) -> Shape:
    if x.ndim < 2:
        raise ValueError(f"the input needs a batch axis and a class axis, got shape {x.shape}")
    _cross_entropy_shape(x, label, weight, reduction, False, 1)
    return _reduced_shape(x.shape[:1] + x.shape[2:], reduction)


def _nll(x: Tensor, label: Tensor, weight: Any, ignore_index: int, reduction: str) -> Tensor:
    flat = label.reshape(label.size)
    ignored = flat == ignore_index
    flat = where(ignored, 0, flat)
    shares = (
        pick("labels", _like(weight, x), indices=flat) if is_given(weight) else (~ignored).astype(x.dtype)
    )
    shares = where(ignored, 0, shares)
    losses = _weighted(shares, -at_labels(_rows(x, 1), flat))
    if reduction != "mean" or not losses.size:
        return _reduced(losses.reshape(x.shape[:1] + x.shape[2:]), reduction)
    total = shares.sum()
    return losses.sum() / where(total == 0, 1, total)


_LOSS: dict[str, Any] = {"fits": any_real, "autocast": "black"}
_MSE = Composite("mse_loss", _mse, _mse_shape, **_LOSS)
_L1 = Composite("l1_loss", _l1, _mse_shape, **_LOSS)
_NLL = Composite("nll_loss", _nll, _nll_shape, **_LOSS)
_BINARY = Composite("binary_cross_entropy_with_logits", _binary, _binary_shape, **_LOSS)
_CROSS_ENTROPY = Composite("cross_entropy", _cross_entropy, _cross_entropy_shape, **_LOSS)


@register
def mse_loss(input: ArrayLike, label: ArrayLike, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The squared differences: their "mean", their "sum", or each of them for "none"."""
    return _MSE(*as_tensors((input, label)), reduction=reduction)


@register
def l1_loss(input: ArrayLike, label: ArrayLike, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The absolute differences: their "mean", their "sum", or each of them for "none"."""
    return _L1(*as_tensors((input, label)), reduction=reduction)


@register
def nll_loss(
    input: ArrayLike,
    label: ArrayLike,
    weight: ArrayLike | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the log-probability of each label, with classes along axis 1. The mean is `cross_entropy`'s."""
    settings = {"ignore_index": operator.index(ignore_index), "reduction": reduction}
    return _NLL(*as_tensors((input, label)), optional(weight, 1), **settings)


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
