"""The commonest cross entropy, of rows of logits with class numbers, as one step on the tape."""

from __future__ import annotations

from paddle_cy._tensor import Tensor
from paddle_cy.nn.functional._activations import softmax_of
from paddle_cy.nn.functional._composite import (
    Composite,
    Rule,
    Rules,
    Shape,
    any_real,
    check_indices,
    check_shape,
    natively,
    pick,
)
from paddle_cy.nn.functional._vector_math import vector_exp
from paddle_cy.ops.creation import arange
from paddle_cy.ops.elementwise import log, maximum
from paddle_cy.ops.selection import where


def at_labels(x: Tensor, label: Tensor) -> Tensor:
    return pick("labels", x, arange(label.size, place=label.place), indices=label)


def _shape(x: Tensor, label: Tensor, ignore_index: int, reduction: str) -> Shape:
    if x.ndim != 2:
        raise ValueError(f"expected rows of logits, got shape {x.shape}")
    check_indices("labels", label)
    check_shape("the labels", label, x.shape[:1])
    return label.shape if reduction == "none" else ()


def _back_shape(x: Tensor, label: Tensor, grad: Tensor, ignore_index: int) -> Shape:
    if grad.shape != _shape(x, label, ignore_index, "none") or grad.dtype != x.dtype:
        raise ValueError(f"expected a {x.dtype} gradient for each label, got {grad.dtype} of {grad.shape}")
    return x.shape


def _shared(total: Tensor, label: Tensor, ignore_index: int, reduction: str) -> Tensor:
    """For the mean, divided by the rows that count. An empty batch has none, and gives NaN."""
    if reduction != "mean":
        return total
    return total / maximum((label != ignore_index).sum(), min(label.size, 1)).astype(total.dtype)


def _reduced(losses: Tensor, label: Tensor, ignore_index: int, reduction: str) -> Tensor:
    return losses if reduction == "none" else _shared(losses.sum(), label, ignore_index, reduction)


def _losses(x: Tensor, label: Tensor, ignore_index: int, reduction: str) -> Tensor:
    """It needs no logarithms of the other classes, and an ignored row may hold anything."""
    ignored = label == ignore_index
    losses = where(ignored, 0, at_labels(x, where(ignored, 0, label)))
    if x.size:
        x = where(ignored[:, None], 0, x)
        peak = x.detach().max(1, keepdims=True)
        losses = where(ignored, 0, log(vector_exp(x - peak).sum(1)) - (losses - peak[:, 0]))
    return _reduced(losses, label, ignore_index, reduction)


def _slopes(x: Tensor, label: Tensor, ignored: Tensor) -> Tensor:
    is_label = label[:, None] == arange(x.shape[1], place=x.place)
    return softmax_of(where(ignored[:, None], 0, x), 1) - is_label


def _back(x: Tensor, label: Tensor, grad: Tensor, ignore_index: int) -> Tensor:
    ignored = label == ignore_index
    return _slopes(x, label, ignored) * where(ignored, 0, grad)[:, None]


def _tangent(t: Tensor, x: Tensor, label: Tensor, ignore_index: int, reduction: str) -> Tensor:
    ignored = label == ignore_index
    return _reduced(
        where(ignored, 0, (_slopes(x, label, ignored) * t).sum(1)), label, ignore_index, reduction
    )


def _gradient(t: Tensor, x: Tensor, label: Tensor, ignore_index: int, reduction: str) -> Tensor:
    grad = _shared(t, label, ignore_index, reduction).broadcast_to(label.shape)
    return _BACK(x, label, grad, ignore_index=ignore_index)


def _row_kernel(x: Tensor, label: Tensor, *grad: Tensor, ignore_index: int) -> Tensor | None:
    if abs(ignore_index) >= 1 << 53:  # the settings are doubles
        return None
    kernel, shape = ("class_losses_back", x.shape) if grad else ("class_losses", label.shape)
    return natively(kernel, shape, (x, label.astype("int64", copy=False), *grad), (ignore_index,))


def _kernel(x: Tensor, label: Tensor, ignore_index: int, reduction: str) -> Tensor | None:
    losses = _row_kernel(x, label, ignore_index=ignore_index)
    return None if losses is None else _reduced(losses, label, ignore_index, reduction)


_BACK = Composite("class_losses_back", _back, _back_shape, kernel=_row_kernel, fits=any_real)
CLASS_LOSSES = Composite(
    "class_losses",
    _losses,
    _shape,
    kernel=_kernel,
    fits=any_real,
    derivative=Rules(Rule((0, 1), _gradient, _tangent)),
)
