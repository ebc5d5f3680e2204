"""Linear maps, embeddings and dropout."""

from __future__ import annotations

import math
import operator
from collections.abc import Container, Sequence
from typing import Any

from paddle_cy._exchange._convert import as_tensor, as_tensors
from paddle_cy._registry import Op, register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, Axes, DType
from paddle_cy.cuda import _module as device_module
from paddle_cy.nn._options import check_choice, check_positive, refuse
from paddle_cy.nn.functional._composite import (
    Composite,
    Shape,
    any_real,
    check_indices,
    check_shape,
    is_given,
    pick,
    widened,
)
from paddle_cy.ops.creation import arange
from paddle_cy.ops.derivatives import Rule, convert_like, sum_like
from paddle_cy.ops.operands import FLOAT32, as_setting, is_narrow, sorted_axes
from paddle_cy.ops.random import rand
from paddle_cy.ops.selection import where

__all__ = ["dropout", "embedding", "linear", "one_hot"]


def _linear_shape(x: Tensor, weight: Tensor, bias: Any = 0) -> Shape:
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[:1]:
        raise ValueError(f"an input of shape {x.shape} does not fit a weight [in, out] of {weight.shape}")
    check_shape("the bias", bias, weight.shape[1:])
    return x.shape[:-1] + weight.shape[1:]


def _as_rows(x: Tensor) -> Tensor:
    """One large product is quicker than a stack of small ones."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _is_narrower(dtype: DType, other: DType) -> bool:
    return is_narrow(other) and other.itemsize < dtype.itemsize


def _linear(x: Tensor, weight: Tensor, bias: Any = 0) -> Tensor:
    if is_narrow(x.dtype):  # the product reads the weight as it lies
        return _linear(widened(x), weight, widened(bias)).astype(x.dtype)
    product = x @ weight if x.ndim <= 2 else (_as_rows(x) @ weight).reshape(*x.shape[:-1], weight.shape[1])
    return product + bias if is_given(bias) else product


def _linear_on_device(x: Tensor, weight: Tensor, bias: Any = 0) -> Tensor:
    """Narrow floats go into the product as they are, which tensor cores need, and come out as float32."""
    if not is_narrow(x.dtype):
        return _linear(x, weight, bias)
    rows = _as_rows(x)
    product: Tensor = device_module("matmul").matmul(rows, weight, (len(rows), weight.shape[1]), FLOAT32)
    product = product + widened(bias) if is_given(bias) else product
    return product.reshape(*x.shape[:-1], weight.shape[1]).astype(x.dtype)


def _embedding_shape(x: Tensor, weight: Tensor, padding_idx: int | None) -> Shape:
    check_indices("ids", x)
    return (*x.shape, weight.shape[1])


def _embedding(x: Tensor, weight: Tensor, padding_idx: int | None) -> Tensor:
    rows = pick("ids", weight, indices=x.reshape(x.size)).reshape(*x.shape, weight.shape[1])
    return rows if padding_idx is None else where((x == padding_idx).expand_dims(-1), 0, rows)


def _dropout(x: Tensor, p: float, axis: tuple[int, ...], upscale: bool) -> Tensor:
    draws = rand([n if each in axis else 1 for each, n in enumerate(x.shape)], place=x.place)
    return where(draws < p, 0, x / (1 - p) if upscale and p < 1 else x)


class _LinearDerivative:
    """Half the steps on the tape of a product and a sum, and none of their broadcasting."""

    def reads(self, wanted: Sequence[int], count: int) -> Container[int]:
        return [1 - position for position in wanted if position < 2]

    def vjp(
        self, grad: Tensor, wanted: Sequence[int], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> list[Tensor]:
        x, weight, rows = operands[0], operands[1], _as_rows(grad)
        rules: list[Rule] = [lambda: grad @ weight.T, lambda: _as_rows(x).T @ rows, lambda: rows.sum(0)]
        return [convert_like(rules[position](), operands[position]) for position in wanted]

    def jvp(
        self, op: Op, tangents: Sequence[Any], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> Tensor:
        rules: list[Rule] = [lambda t: t @ operands[1], lambda t: operands[0] @ t, lambda t: t]
        terms = [rule(t) for rule, t in zip(rules, tangents, strict=False) if t is not None]
        return sum_like(terms, result)


_LINEAR = Composite(
    "linear",
    _linear,
    _linear_shape,
    device_body=_linear_on_device,
    fits=_is_narrower,
    widens=False,
    autocast="white",
    derivative=_LinearDerivative(),
)
_EMBEDDING = Composite("embedding", _embedding, _embedding_shape, fits=any_real, leader=1, widens=False)
_DROPOUT = Composite("dropout", _dropout, random=True)


@register
def linear(x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, name: str | None = None) -> Tensor:
    """x @ weight + bias, with a weight of shape [in, out], which may be of a narrower float than x."""
    if bias is None:
        return _LINEAR(*as_tensors((x, weight)))
    return _LINEAR(*as_tensors((x, weight, bias)))


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= operator.index(padding_idx) < rows:
        raise ValueError(f"padding_idx must be from {-rows} to {rows - 1}, got {padding_idx}")
    return None if padding_idx is None else operator.index(padding_idx) % rows


@register
def embedding(
    x: ArrayLike,
    weight: ArrayLike,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    *,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rows of `weight` at the ids `x`. The row at `padding_idx` reads as zeros and gets no gradient."""
    refuse(max_norm=max_norm, sparse=sparse, scale_grad_by_freq=scale_grad_by_freq)
    table = as_tensor(weight)
    if table.ndim != 2:
        raise ValueError(f"an embedding's weight must have two axes, got shape {table.shape}")
    return _EMBEDDING(as_tensor(x), table, padding_idx=padding_row(padding_idx, table.shape[0]))


def one_hot(x: ArrayLike, num_classes: int = -1, name: str | None = None) -> Tensor:
    """A float32 row for each id, with a 1 at that id. By default the largest id is the last class."""
    ids = as_tensor(x)
    check_indices("ids", ids)
    count = max(int(ids.max()), 0) + 1 if num_classes == -1 else num_classes
    check_positive(num_classes=count)
    classes = arange(count, place=ids.place)
    checked = pick("ids", classes, indices=ids.reshape(ids.size))
    return (checked.reshape(*ids.shape, 1) == classes).astype(FLOAT32)


def check_dropout(p: float, mode: str, inplace: bool) -> None:
    refuse(inplace=inplace)
    check_choice("mode", mode, "upscale_in_train", "downscale_in_infer")
    if not 0 <= p <= 1:
        raise ValueError(f"p must be from 0 to 1, got {p}")


@register
def dropout(
    x: ArrayLike,
    p: float = 0.5,
    axis: Axes | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Zeroes elements with probability `p`, drawing along `axis` only if that is given.

    The rest are divided by 1 - p. With "downscale_in_infer", results outside training are multiplied instead.
    """
    check_dropout(p, mode, inplace)
    source, upscale = as_tensor(x), mode == "upscale_in_train"
    axes = sorted_axes(axis, source.ndim)
    if training and p:
        return _DROPOUT(source, p=as_setting("p", p), axis=axes, upscale=upscale)
    return source if upscale or not p else source * (1 - as_setting("p", p))
