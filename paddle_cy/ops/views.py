"""Ops that give a view of their operand."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from paddle_cy import _public
from paddle_cy._array import _dtype, _layout, _movement, _views
from paddle_cy._array._strided import alias
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._place import CPU
from paddle_cy._registry import FUNCTIONS, Op, Spec, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor, as_order, attach, is_fortran, method
from paddle_cy._typing import ArrayLike, Axes, DTypeLike, ShapeLike
from paddle_cy.ops.derivatives import Linear, reduce_like
from paddle_cy.ops.operands import common_shape, real_dtype
from paddle_cy.ops.partials import Partials
from paddle_cy.tracer.scope import call_with
from paddle_cy.tracer.tape import grad_enabled

if TYPE_CHECKING:
    from paddle_cy.core import LoDTensor


def phantom(x: Tensor) -> Tensor:
    """A tensor of x's shape and dtype that takes the memory of one element."""
    return _views.broadcast_to(_movement.empty((), x.dtype, CPU, True), x.shape)


def view_op(name: str, kernel: Callable[..., Tensor], transpose: Callable[..., Tensor], **facts: Any) -> Op:
    """The record of a view. Its kernel serves every place, and on a phantom it is the shape rule too."""

    def infer(x: Tensor, **attrs: Any) -> Spec:
        result = kernel(phantom(x), **attrs)
        return Spec(result.shape, result.dtype)

    return Op(name, infer=infer, cpu=kernel, cuda=kernel, derivative=Linear(transpose), views=True, **facts)


def _infer_view(x: Tensor, dtype: DTypeLike) -> Spec:
    row = _views.view(_movement.empty((0, *x.shape[-1:]) if x.ndim else (), x.dtype, CPU), dtype)
    return Spec((*x.shape[:-1], *row.shape[1:]), row.dtype)


def _reshape_back(grad: Tensor, x: Any, **_: Any) -> Tensor:
    return grad.reshape(x.shape)


def _transpose_back(grad: Tensor, x: Any, axes: Sequence[int] | None) -> Tensor:
    return grad.transpose(axes and sorted(range(len(axes)), key=lambda axis: axes[axis] % len(axes)))


def _plain(axes: Axes | None) -> Any:
    """Attributes outlive the call, so a list, an array or a tensor becomes a tuple of ints."""
    return axes if axes is None or type(axes) is int else _layout.as_shape(axes)


_RESHAPE = view_op("reshape", _views.reshape, _reshape_back, reshapes=True, transparent=True)
_TRANSPOSE = view_op("transpose", _views.transpose, _transpose_back, invertible=True)
_SQUEEZE = view_op("squeeze", _views.squeeze, _reshape_back, reshapes=True, transparent=True)
_EXPAND_DIMS = view_op("expand_dims", _views.expand_dims, _reshape_back, reshapes=True)
_FLIP = view_op("flip", _views.flip, lambda grad, x, axis: grad.flip(axis), invertible=True)
_BROADCAST_TO = view_op(
    "broadcast_to", _views.broadcast_to, lambda grad, x, shape: reduce_like(grad, x), transparent=True
)
# With a second operand, the result takes that one's history: it is how a write under `no_grad` is recorded.
_DETACH = Op(
    "detach",
    infer=lambda x, history=None: Spec(x.shape, x.dtype),
    cpu=lambda x, history=None: alias(x),
    cuda=lambda x, history=None: alias(x),
    derivative=Partials(None, lambda t: t),
    views=True,
    detaches=True,
)
_VIEW = Op("view", infer=_infer_view, cpu=_views.view, cuda=_views.view, views=True)


@register
@spelled
def reshape(x: ArrayLike, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape: a view where the strides allow one. One length may be -1."""
    x = as_tensor(x)
    if order != "C":
        if as_order(order) == "K":
            raise ValueError("order 'K' is not permitted for reshaping")
        if is_fortran(x, order):
            return reshape(x.T, _layout.as_shape(shape)[::-1], copy=copy).T
    return _RESHAPE(x, shape=_layout.as_shape(shape), copy=copy)


@register
def flatten(
    x: ArrayLike, start_axis: SupportsIndex = 0, stop_axis: SupportsIndex = -1, name: str | None = None
) -> Tensor:
    """Paddle's: merges the axes from `start_axis` to `stop_axis`, both included. A view where `reshape` is.

    >>> pc.flatten(pc.ones((2, 3, 4)), 1).shape
    (2, 12)
    """
    x = as_tensor(x)
    start, stop = (_layout.normalize_axis(axis, x.ndim or 1) for axis in (start_axis, stop_axis))
    if start > stop:
        raise ValueError(f"start_axis {start_axis} comes after stop_axis {stop_axis} in shape {x.shape}")
    shape = x.shape
    return reshape(x, (*shape[:start], math.prod(shape[start : stop + 1]), *shape[stop + 1 :]))


@register
@spelled
def transpose(x: ArrayLike, /, axes: Sequence[SupportsIndex] | None = None) -> Tensor:
    """A view with the axes in the given order, or reversed."""
    return _TRANSPOSE(as_tensor(x), axes=None if axes is None else _layout.as_shape(axes))


@register
@spelled
def squeeze(x: ArrayLike, /, axis: Axes | None = None) -> Tensor:
    """A view without the given unit axes, or without all of them."""
    return _SQUEEZE(as_tensor(x), axis=_plain(axis))


@register
def expand_dims(x: ArrayLike, /, axis: Axes = 0) -> Tensor:
    """A view with unit axes at the given positions of the result."""
    return _EXPAND_DIMS(as_tensor(x), axis=_plain(axis))


@register
@spelled
def flip(x: ArrayLike, /, axis: Axes | None = None) -> Tensor:
    """A view reversed along the given axes, or along all of them."""
    return _FLIP(as_tensor(x), axis=_plain(axis))


@register
def broadcast_to(x: ArrayLike, /, shape: ShapeLike) -> Tensor:
    """A read-only view repeated to `shape`."""
    return _BROADCAST_TO(as_tensor(x), shape=_layout.as_shape(shape))


@register
def view(x: Tensor, dtype: DTypeLike) -> Tensor:
    """`Tensor.view`, for the tracer."""
    dtype = _dtype.as_dtype(dtype)
    return x[...] if dtype == x.dtype else _VIEW(x, dtype=dtype)


@register
@method
def detach(x: Tensor, /) -> Tensor:
    """The same memory, with no gradient history. It shares the version counter."""
    return call_with(grad_enabled, False, _DETACH, x)


@method
def get_tensor(self: Tensor) -> LoDTensor:
    """A LoDTensor that shares this tensor's memory."""
    from paddle_cy.core import LoDTensor

    return LoDTensor._sharing(self)


@register
@method
@spelled
def split(x: ArrayLike, /, indices_or_sections: ShapeLike, axis: SupportsIndex = 0) -> list[Tensor]:
    """Views of equal sections, or of the parts between cut points, along an axis.

    >>> [part.tolist() for part in pc.split(pc.arange(5), [1, 3])]
    [[0], [1, 2], [3, 4]]
    """
    x = as_tensor(x)
    axis = _layout.normalize_axis(axis, x.ndim)
    length = x.shape[axis]
    given: Any = indices_or_sections
    if hasattr(given, "__len__") and getattr(given, "ndim", None) != 0:
        cuts = [0, *given, length]
    else:
        sections = int(given)
        if sections != float(given) or sections <= 0 or length % sections:
            raise ValueError(f"cannot split a length of {length} into {given} equal sections")
        cuts = [length // sections * section for section in range(sections + 1)]
    whole = (slice(None),) * axis
    return [x[(*whole, slice(start, stop))] for start, stop in pairwise(cuts)]


permute_dims = FUNCTIONS["permute_dims"] = transpose


@register
def moveaxis(x: ArrayLike, /, source: Axes, destination: Axes) -> Tensor:
    """A view with some axes moved to new positions, and the rest in their order."""
    x = as_tensor(x)
    moved, positions = _layout.normalize_axes(source, x.ndim), _layout.normalize_axes(destination, x.ndim)
    if len(moved) != len(positions):
        raise ValueError(f"cannot move the axes {moved} to the positions {positions}")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for position, axis in sorted(zip(positions, moved, strict=True)):
        order.insert(position, axis)
    return transpose(x, order)


@register
@method
def swapaxes(x: ArrayLike, /, axis1: SupportsIndex, axis2: SupportsIndex) -> Tensor:
    """A view with two axes exchanged."""
    x = as_tensor(x)
    order = list(range(x.ndim))
    first, second = _layout.normalize_axis(axis1, x.ndim), _layout.normalize_axis(axis2, x.ndim)
    order[first], order[second] = second, first
    return transpose(x, order)


@register
def matrix_transpose(x: ArrayLike, /) -> Tensor:
    """A view with the last two axes exchanged."""
    x = as_tensor(x)
    if x.ndim < 2:
        raise ValueError(f"a matrix transpose needs two axes, got shape {x.shape}")
    return x.T if x.ndim == 2 else swapaxes(x, -1, -2)


attach("mT", property(matrix_transpose))


@register
@spelled
def unstack(x: ArrayLike, /, *, axis: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """A view at each position along an axis."""
    rows = moveaxis(x, axis, 0)
    return tuple(rows[position, ...] for position in range(rows.shape[0]))


@register
def broadcast_arrays(*arrays: ArrayLike) -> tuple[Tensor, ...]:
    """The tensors in their common shape: each as it is, or as a read-only view."""
    tensors = [as_tensor(array) for array in arrays]
    shape = common_shape(*tensors)
    return tuple(x if x.shape == shape else x.broadcast_to(shape) for x in tensors)


@register
@method
@spelled
def unsqueeze(x: ArrayLike, /, axis: Axes) -> Tensor:
    """Paddle's `expand_dims`, which inserts several axes one after another."""
    result = as_tensor(x)
    given: Any = axis
    for each in tuple(given) if isinstance(given, Sequence) or np.ndim(given) else (given,):
        result = result.expand_dims(each)
    return result


def _part(x: Tensor, which: int) -> Tensor:
    if x.ndim == 64:  # no room for one more axis; but some are units, or else there are no elements
        return _part(x.squeeze() if x.size else x.reshape(0), which).reshape(x.shape)
    return x[..., None].view(real_dtype(x.dtype))[..., which]


@register
def real(x: ArrayLike, /) -> Tensor:
    """A view of the real parts."""
    x = as_tensor(x)
    return _part(x, 0) if x.dtype.kind == "c" else x


@register
def imag(x: ArrayLike, /) -> Tensor:
    """A view of the imaginary parts, which for a real dtype are read-only zeros."""
    x = as_tensor(x)
    if x.dtype.kind == "c":
        return _part(x, 1)
    return _movement.empty((), x.dtype, x.place, True).broadcast_to(x.shape)


attach("real", property(real, lambda x, value: real(x).__setitem__(..., value)))
attach("imag", property(imag, lambda x, value: imag(x).__setitem__(..., value)))


_public.list_registered(globals(), but=("detach", "view"))
