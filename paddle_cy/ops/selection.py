"""Choosing elements by index or by condition: take, take_along_axis, nonzero and where."""

from __future__ import annotations

from typing import Any, SupportsIndex, cast, overload

import numpy as np

from paddle_cy._array import _dtype, _layout, _movement, _views
from paddle_cy._cpu._elementwise import ElementwiseKernel
from paddle_cy._exchange._convert import adopt, as_tensor, convert
from paddle_cy._exchange._export import host_view
from paddle_cy._index import _selection
from paddle_cy._registry import Op, Spec, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor, method
from paddle_cy._typing import ArrayLike
from paddle_cy.ops.host import host_result
from paddle_cy.ops.indexing import refuse_to_infer
from paddle_cy.ops.operands import BOOL, READY, Operand, as_operands, common_dtype, common_shape, deliver
from paddle_cy.ops.partials import Partials

__all__ = ["nonzero", "take", "take_along_axis", "where"]

_WHOLE = slice(None)


def _infer_where(condition: Operand, x: Operand, y: Operand) -> Spec:
    return Spec(common_shape(condition, x, y), common_dtype(x, y))


def _where_dtypes(condition: Operand, x: Operand, y: Operand) -> tuple[Any, ...]:
    dtype = common_dtype(x, y)
    return (BOOL, dtype, dtype), (BOOL, dtype, dtype), dtype


def _where_elsewhere(*operands: Operand) -> Tensor:
    """For pinned and device memory. What the CPU's kernel refuses raises here."""
    spec, place = _infer_where(*operands), _movement.common_place(operands)
    if place.is_gpu_place():
        from paddle_cy.cuda._elementwise import select

        return select(spec.dtype, *operands)
    arrays = (
        host_view(_views.broadcast_to(convert(each, dtype, place, None), spec.shape))
        for each, dtype in zip(operands, _where_dtypes(*operands)[0], strict=True)
    )
    return host_result(np.where(*arrays), spec.dtype, place)


_WHERE: Op = Op(
    "where",
    infer=_infer_where,
    cpu=ElementwiseKernel("where", _where_elsewhere, _where_dtypes, None, cheap=True),
    cuda=_where_elsewhere,
    derivative=Partials(None, lambda t, x1: _WHERE(x1, t, 0), lambda t, x1: _WHERE(x1, 0, t)),
)
_NONZERO = Op(
    "nonzero",
    infer=lambda x: refuse_to_infer("nonzero's result"),
    cpu=_selection.nonzero,
    cuda=_selection.nonzero,
)


def _as_indices(indices: ArrayLike, length: int, mode: str) -> Tensor:
    tensor: Tensor = as_tensor(indices)
    kind = _dtype.kind_of(tensor.dtype)
    if kind in "fc" and (tensor.size or hasattr(indices, "dtype")):
        raise TypeError(f"indices must be integers, got {tensor.dtype}")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    if kind not in "iu" or mode != "raise":
        tensor = tensor.astype("int64", copy=False)
    if mode == "raise" or not length:
        return tensor
    return tensor % length if mode == "wrap" else tensor.clip(0, length - 1)


@register
@method
def take(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    axis: SupportsIndex | None = None,
    out: ArrayLike | None = None,
    mode: str = "raise",
) -> Tensor:
    """A copy of the elements at the indices along an axis, or of the flattened tensor for `axis=None`.

    An index out of range raises IndexError, unless `mode` is "wrap" or "clip".

    >>> pc.take(pc.arange(6).reshape(2, 3), [2, 0], axis=1)
    Tensor([[2, 0],
            [5, 3]], dtype=int64)
    """
    source: Tensor = as_tensor(x)
    if axis is None or source.ndim == 0:
        source = source.reshape(-1)
    along = _layout.normalize_axis(0 if axis is None else axis, source.ndim)
    index = _as_indices(indices, source.shape[along], mode)
    before = (_WHOLE,) * along
    result = source[(*before, index)] if index.ndim else source[(*before, index[None])].squeeze(along)
    return deliver(result._as_scalar(True), out)


@register
def take_along_axis(x: ArrayLike, /, indices: ArrayLike, axis: SupportsIndex | None = -1) -> Tensor:
    """From each line of `x` along an axis, the elements at the matching line of `indices`.

    >>> pc.take_along_axis(pc.arange(6).reshape(2, 3), [[2], [0]])
    Tensor([[2],
            [3]], dtype=int64)
    """
    source: Tensor = as_tensor(x).reshape(-1) if axis is None else as_tensor(x)
    index = as_tensor(indices)
    along = _layout.normalize_axis(0 if axis is None else axis, source.ndim)
    if _dtype.kind_of(index.dtype) not in "iu":
        raise IndexError(f"indices must be integers, got {index.dtype}")
    if index.ndim != source.ndim:
        raise ValueError(f"indices of shape {index.shape} do not have the rank of shape {source.shape}")
    key = [
        index if other == along else adopt(np.arange(side)).reshape(side, *[1] * (source.ndim - other - 1))
        for other, side in enumerate(source.shape)
    ]
    return source[tuple(key)]


@register
@method
@spelled
def nonzero(x: ArrayLike, /) -> tuple[Tensor, ...]:
    """The coordinates of the non-zero elements in C order: an int64 tensor for each axis.

    >>> pc.nonzero([0, 3, 0, 4])
    (Tensor([1, 3], dtype=int64),)
    """
    return cast("tuple[Tensor, ...]", _NONZERO(as_tensor(x)))


@overload
def where(condition: ArrayLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Tensor: ...
@register
def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Any:
    """`x` where the condition holds and `y` elsewhere. With the condition alone, it is `nonzero`.

    >>> pc.where([True, False], pc.ones(2, "float16"), 0.5)
    Tensor([1. , 0.5], dtype=float16)
    """
    if x is None or y is None:
        if x is not y:
            raise ValueError("give both `x` and `y`, or neither")
        return nonzero(condition)
    if type(condition) is Tensor and type(x) in READY and type(y) in READY:
        return _WHERE.apply((condition, x, y), {})._as_scalar(False)
    return _WHERE(*as_operands(condition, x, y))._as_scalar(False)
