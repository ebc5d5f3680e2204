"""Functions that make tensors. `place=` and `device=` are two names for where."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from paddle_cy import _public
from paddle_cy._array import _dtype, _layout, _movement, _views
from paddle_cy._array._backend import backend_for
from paddle_cy._array._strided import alias
from paddle_cy._exchange import _convert
from paddle_cy._place import CPU, Place, PlaceLike, as_place, either_place
from paddle_cy._public import variant
from paddle_cy._registry import any_traced, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor, as_order, is_fortran
from paddle_cy._typing import ArrayLike, DType, DTypeLike, ShapeLike
from paddle_cy.ops.host import quietly
from paddle_cy.ops.movement import astype, concat
from paddle_cy.ops.operands import (
    NUMBERS,
    as_operands,
    common_dtype,
    common_shape,
    compute_dtype,
    inexact_dtype,
    is_narrow,
    is_recorded,
)
from paddle_cy.ops.views import broadcast_arrays


@register
def to_tensor(
    data: ArrayLike, dtype: DTypeLike = None, place: PlaceLike | None = None, stop_gradient: bool = True
) -> Tensor:
    """A C-ordered copy of `data`. As in Paddle, Python floats become float32; arrays keep their dtype.

    >>> pc.to_tensor([1.0, 2.5])
    Tensor([1. , 2.5], dtype=float32)
    """
    place = either_place(place, None)
    if isinstance(data, Tensor):
        tensor = array(data.detach(), dtype, place=place)
    elif dtype is None:
        tensor = _convert.convert_like_paddle(data, place)
    else:
        tensor = _convert.convert(data, dtype, place, True)
    if tensor._traced:
        tensor = tensor.detach()
    if not stop_gradient:
        tensor.stop_gradient = False
    return tensor


@register
def asarray(
    obj: ArrayLike,
    /,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """`obj` as a tensor, sharing its memory where it can. `copy=False` shares or raises ValueError."""
    if order is not None:
        return _in_order(asarray(obj, dtype, place=place, device=device, copy=copy), order, copy)
    if dtype is None and place is None and device is None and not copy and isinstance(obj, Tensor):
        return _as_array(obj) if obj._is_scalar else obj
    place = either_place(place, device)
    if isinstance(obj, Tensor) and copy is not False:
        result = astype(obj, obj.dtype if dtype is None else dtype, copy=bool(copy), device=place)
        return _as_array(obj) if result is obj else result._as_scalar(False)
    return _as_array(_convert.convert(obj, dtype, place, copy))


def _as_array(x: Tensor) -> Tensor:
    """A scalar's memory as a 0-d array. What is traced keeps its identity."""
    return alias(x)._as_scalar(False) if x._is_scalar and not any_traced((x,)) else x


def _in_order(x: Tensor, order: str, copy: bool | None) -> Tensor:
    """`x`, or a copy if it is not contiguous in the order "C" or "F"."""
    walked = x.T if is_fortran(x, order) else x
    if as_order(order) in ("A", "K") or walked.is_contiguous():
        return x
    if copy is False:
        raise ValueError(f"a tensor with strides {x.strides} cannot take order {order!r} without a copy")
    return x.copy(order)


@register
def array(
    obj: ArrayLike,
    /,
    dtype: DTypeLike = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
    copy: bool | None = True,
    order: str | None = None,
    ndmin: int = 0,
) -> Tensor:
    """`asarray` that copies by default, with leading unit axes up to `ndmin`."""
    tensor = asarray(obj, dtype, order, place=place, device=device, copy=copy)
    return tensor.expand_dims(tuple(range(ndmin - tensor.ndim))) if ndmin > tensor.ndim else tensor


def _allocate(shape: ShapeLike, dtype: DTypeLike, order: str | None, place: Place, zeroed: bool) -> Tensor:
    if order in ("C", "c", None):
        return _movement.empty(shape, dtype, place, zeroed)._as_scalar(False)
    if order not in ("F", "f"):
        raise ValueError(f"order must be 'C' or 'F', got {order!r}")
    return alias(_movement.empty(_layout.as_shape(shape)[::-1], dtype, place, zeroed).T)._as_scalar(False)


@register
def empty(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: str | None = "C",
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """A tensor whose values are not set; float64 by default."""
    return _allocate(shape, dtype, order, as_place(either_place(place, device)), False)


@register
def zeros(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: str | None = "C",
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor of zeros; float64 by default."""
    return _allocate(shape, dtype, order, as_place(either_place(place, device)), True)


@register
def ones(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: str | None = "C",
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor of ones; float64 by default."""
    return full(shape, 1.0, dtype, order, place=place, device=device)


@register
def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str | None = "C",
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor filled with a value, whose dtype is the default."""
    if dtype is None:
        fill_value = _convert.as_tensor(fill_value)
        dtype = fill_value.dtype
    if isinstance(fill_value, Tensor) and fill_value._traced:  # a Variable cannot be written into a tensor
        where = as_place(either_place(place, device))
        return astype(fill_value.broadcast_to(shape), dtype, device=where, order=order)
    result = empty(shape, dtype, order, place=place, device=device)
    result[...] = fill_value
    return result


@register
@spelled
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """Evenly spaced values from `start` (0 if there is one bound) up to but not including `stop`."""
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError("arange() needs a stop")
    given = [0 if start is None else start, stop, 1 if step is None else step]
    bounds = [bound.item() if isinstance(bound, Tensor) else bound for bound in given]
    dtype = None if dtype is None else _dtype.as_dtype(dtype)
    # Stepping in 16 bits would repeat the first step's rounding error in every element.
    half = dtype is not None and is_narrow(dtype)
    values = np.arange(*bounds, dtype=np.float64 if half else dtype)
    place = as_place(either_place(place, device))
    result: Tensor = _convert.convert(
        _convert.adopt(values), dtype, CPU if place.is_gpu_place() else place, None
    )
    if place.is_gpu_place():
        result = _queued_to(result, place)
    for power, bound in enumerate((start, step)):
        if is_recorded(bound):
            # Adding a zero that has the bound's history keeps NumPy's values to the bit.
            zero = astype(bound - bound.detach(), "float64", device=place).reshape(())
            result = astype(result + zero * arange(result.size, place=place) ** power, result.dtype)
    return result


def _queued_to(values: Tensor, device: Place) -> Tensor:
    """Losses count their rows with `arange`, and a training step should not wait for the device there."""
    backend_for(device)
    from paddle_cy.cuda._transfer import upload

    result = _movement.empty(values.shape, values.dtype, device)
    if result.size:
        upload(result, values, blocking=values.nbytes > 1 << 20)
    return result


def _made_like(
    make: Callable[..., Tensor],
    x: ArrayLike,
    /,
    dtype: DTypeLike = None,
    *,
    shape: ShapeLike | None = None,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
    order: str | None = "C",
    subok: bool = True,
) -> Tensor:
    x, place = _convert.as_tensor(x), either_place(place, device)
    shape = x.shape if shape is None else _layout.as_shape(shape)
    dtype, place = x.dtype if dtype is None else dtype, x.place if place is None else place
    if as_order(order) != "K" or len(shape) != x.ndim or x.is_contiguous():
        return make(shape, dtype, "F" if is_fortran(x, order) else "C", place=place)
    axes = _views.axes_in_memory(x)
    result = make([shape[axis] for axis in axes], dtype, place=place).transpose(np.argsort(axes))
    return alias(result)


_LIKE = "A tensor {}, with the shape, dtype and place of `x`. `order='K'` gives it the layout too."
empty_like = variant(_made_like, empty, _LIKE.format("whose values are not set"), "empty_like")
zeros_like = variant(_made_like, zeros, _LIKE.format("of zeros"), "zeros_like")
ones_like = variant(_made_like, ones, _LIKE.format("of ones"), "ones_like")


@register
@spelled
def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    *,
    shape: ShapeLike | None = None,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
    order: str | None = "C",
    subok: bool = True,
) -> Tensor:
    """A tensor filled with a value, with the shape, dtype and place of `x`. `order` is `empty_like`'s."""
    result = empty_like(x, dtype, shape=shape, place=place, device=device, order=order)
    if isinstance(fill_value, Tensor) and fill_value._traced:
        layout = "F" if result.flags.fnc else "C"
        return full(result.shape, fill_value, result.dtype, layout, place=result.place)
    result[...] = fill_value
    return result


@register
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike = None,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`. Tensors as bounds add axes after the first."""
    if (num := operator.index(num)) < 0:
        raise ValueError(f"the number of points cannot be negative, got {num}")
    place = either_place(place, device)
    if type(start) in NUMBERS and type(stop) in NUMBERS:
        bounds = (bound if type(bound) is complex else float(bound) for bound in (start, stop))
        values, place = _convert.adopt(quietly(np.linspace, *bounds, num, endpoint)), as_place(place)
        natural = values.dtype
    else:
        start, stop = as_operands(start, stop)
        natural = inexact_dtype(common_dtype(start, stop))
        values = _between(start, stop, num, endpoint, compute_dtype(natural))
    if dtype is not None and _dtype.kind_of(dtype) in "iu":
        values = values // 1
    return astype(values, natural if dtype is None else dtype, copy=False, device=place)


def _between(start: Any, stop: Any, num: int, endpoint: bool, dtype: DType) -> Tensor:
    """`linspace` in ops, so that tensors as bounds get their gradients."""
    place, shape = _movement.common_place((start, stop)), common_shape(start, stop)
    start, stop = (asarray(bound, dtype, place=place).broadcast_to(shape) for bound in (start, stop))
    gaps = max(num - bool(endpoint), 1)
    steps = arange(min(num, gaps), dtype=dtype, place=place).reshape(-1, *[1] * len(shape))
    values: Tensor = steps * ((stop - start) / gaps) + start
    return concat([values, stop[None]]) if num > gaps else values


@register
def meshgrid(
    *arrays: ArrayLike, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> tuple[Tensor, ...]:
    """Each vector spread over the grid of them all. "xy" swaps the first two axes, and "ij" does not."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', got {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = tuple(
        _convert.as_tensor(array).reshape([-1 if each == axis else 1 for each in range(len(axes))])
        for array, axis in zip(arrays, axes, strict=True)
    )
    grids = lines if sparse else broadcast_arrays(*lines)
    return tuple(grid.copy() for grid in grids) if copy else grids


_public.list_registered(globals())
