"""The matrix product, and the products that are made of it."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex, cast

import numpy as np

from paddle_cy._array import _dtype, _layout, _movement
from paddle_cy._cpu._matmul import MatmulKernel
from paddle_cy._exchange._convert import as_tensors
from paddle_cy._exchange._export import host_view
from paddle_cy._registry import Op, Spec, any_traced, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor, method
from paddle_cy._typing import ArrayLike, Axes
from paddle_cy.ops.derivatives import Bilinear
from paddle_cy.ops.elementwise import conj, multiply
from paddle_cy.ops.host import quietly
from paddle_cy.ops.operands import broadcast_shapes, compute_dtype, deliver, destination
from paddle_cy.ops.panels import multiply_into, suits_blas
from paddle_cy.ops.views import moveaxis
from paddle_cy.tracer.steps import apply_for_write

__all__ = ["dot", "matmul", "outer", "tensordot", "vecdot"]


def _infer_matmul(x1: Tensor, x2: Tensor) -> Spec:
    left, right = x1.shape, x2.shape
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise ValueError(f"cannot multiply matrices of shapes {left} and {right}")
    batch = left[:-2] if left[:-2] == right[:-2] else broadcast_shapes(left[:-2], right[:-2])
    columns = right[-1:] if len(right) > 1 else ()
    return Spec((*batch, *left[-2:-1], *columns), _dtype.promote(x1.dtype, x2.dtype))


def _matmul_on_host(x1: Tensor, x2: Tensor) -> Tensor:
    (shape, dtype), place = _infer_matmul(x1, x2), _movement.common_place((x1, x2))
    wide = compute_dtype(dtype)
    result = _movement.empty(shape, wide, place)
    quietly(multiply_into, host_view(result), host_view(x1, False), host_view(x2, False))
    return result if wide is dtype else _movement.copy(result, dtype)


def _matmul_on_device(x1: Tensor, x2: Tensor) -> Tensor:
    from paddle_cy.cuda._matmul import matmul

    return matmul(x1, x2, *_infer_matmul(x1, x2))


def _as_matrices(grad: Tensor, x1: Any, x2: Any) -> Tensor:
    """The gradient with the axes that vector operands have taken from the product."""
    grad = grad if len(x2.shape) > 1 else grad.expand_dims(-1)
    return grad if len(x1.shape) > 1 else grad.expand_dims(-2)


def _transpose_first(grad: Tensor, x1: Any, x2: Tensor) -> Tensor:
    return _MATMUL(_as_matrices(grad, x1, x2), x2.mT if x2.ndim > 1 else x2.expand_dims(0))


def _transpose_second(grad: Tensor, x1: Tensor, x2: Any) -> Tensor:
    grad, rows = _as_matrices(grad, x1, x2), x1 if x1.ndim > 1 else x1.expand_dims(0)
    if len(x2.shape) <= 2 < rows.ndim:
        # One product sums over the batch, with no gradient held for each matrix in it.
        count = math.prod(rows.shape[:-1])
        grad, rows = grad.reshape(count, grad.shape[-1]), rows.reshape(count, rows.shape[-1])
    product = _MATMUL(rows.mT, grad)
    return product if len(x2.shape) > 1 else product.squeeze(-1)


_MATMUL: Op = Op(
    "matmul",
    infer=_infer_matmul,
    cpu=MatmulKernel(_matmul_on_host),
    cuda=_matmul_on_device,
    autocast="white",
    order="C",
    derivative=Bilinear(_transpose_first, _transpose_second),
)


@register
@spelled
def matmul(x1: ArrayLike, x2: ArrayLike, /, out: ArrayLike | None = None) -> Tensor:
    """x1 @ x2: the product of matrices, vectors, or stacks of matrices that broadcast."""
    x1, x2 = as_tensors((x1, x2))
    if out is None:
        return _MATMUL(x1, x2)
    spec = _infer_matmul(x1, x2)
    target = destination(out, spec)
    on_device = _movement.common_place((target, x1, x2)).is_gpu_place()
    wide = compute_dtype(spec.dtype)
    if on_device or any_traced((target, x1, x2)) or not all(suits_blas(x, wide) for x in (target, x1, x2)):
        return deliver(apply_for_write(_MATMUL, (x1, x2), target), out)
    quietly(np.matmul, host_view(x1, False), host_view(x2, False), host_view(target))
    target._storage.note_write()
    return cast("Tensor", out)


@register
def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: SupportsIndex | Sequence[Axes] = 2) -> Tensor:
    """Sums products over pairs of axes: two lists of them, or so many of x1's last and x2's first."""
    x1, x2 = as_tensors((x1, x2))
    given: Any = axes
    if not isinstance(given, Sequence):
        if (count := operator.index(given)) < 0:
            raise ValueError(f"cannot contract a negative number of axes, got {count}")
        given = tuple(range(-count, 0)), tuple(range(count))
    first, second = (_layout.normalize_axes(each, x.ndim) for each, x in zip(given, (x1, x2), strict=True))
    summed = [x1.shape[axis] for axis in first]
    if summed != [x2.shape[axis] for axis in second]:
        raise ValueError(f"cannot contract axes {first} of shape {x1.shape} with {second} of {x2.shape}")
    rows = [axis for axis in range(x1.ndim) if axis not in first]
    columns = [axis for axis in range(x2.ndim) if axis not in second]
    heights, widths = [x1.shape[axis] for axis in rows], [x2.shape[axis] for axis in columns]
    left = x1.transpose((*rows, *first)).reshape(math.prod(heights), math.prod(summed))
    right = x2.transpose((*second, *columns)).reshape(math.prod(summed), math.prod(widths))
    return matmul(left, right).reshape((*heights, *widths))


@register
@method
def dot(x: ArrayLike, /, b: ArrayLike, out: ArrayLike | None = None) -> Tensor:
    """NumPy's product, over the last axis of x and the last but one of b."""
    x1, x2 = as_tensors((x, b))
    if not x1.ndim or not x2.ndim:
        return multiply(x1, x2, out)
    return matmul(x1, x2, out) if x2.ndim <= 2 else deliver(tensordot(x1, x2, (-1, -2)), out)


@register
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: SupportsIndex = -1) -> Tensor:
    """Dot products of the vectors along an axis, with x1 conjugated. The other axes broadcast."""
    x1, x2 = as_tensors((x1, x2))
    if axis != -1 or not x1.ndim or not x2.ndim:
        x1, x2 = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if x1.shape[-1] != x2.shape[-1]:
        raise ValueError(f"cannot multiply vectors of lengths {x1.shape[-1]} and {x2.shape[-1]}")
    x1 = conj(x1) if x1.dtype.kind == "c" else x1
    return matmul(x1.expand_dims(-2), x2.expand_dims(-1)).squeeze((-2, -1))._as_scalar(True)


@register
def outer(x1: ArrayLike, x2: ArrayLike, /, out: ArrayLike | None = None) -> Tensor:
    """The matrix of all products of an element of x1 and one of x2."""
    x1, x2 = as_tensors((x1, x2))
    return multiply(x1.reshape(-1, 1), x2.reshape(1, -1), out)
