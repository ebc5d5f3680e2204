"""Functions that make tensors. `place=` and `device=` are two names for where."""

from __future__ import annotations

from typing import Any

import numpy as np

from paddle_cy import _convert, _dtype, _movement
from paddle_cy._place import PlaceLike, as_place, either_place
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DTypeLike, ShapeLike
from paddle_cy.ops.movement import astype

__all__ = ["arange", "array", "asarray", "empty", "full", "ones", "to_tensor", "zeros"]


def to_tensor(
    data: ArrayLike, dtype: DTypeLike = None, place: PlaceLike | None = None, stop_gradient: bool = True
) -> Tensor:
    """A C-ordered copy of `data`. As in Paddle, Python floats become float32; arrays keep their dtype.

    >>> pc.to_tensor([1.0, 2.5])
    Tensor([1. , 2.5], dtype=float32)
    """
    place = either_place(place, None)
    if dtype is None:
        tensor = _convert.convert_like_paddle(data, place)
    else:
        tensor = _convert.convert(data, dtype, place, True)
    if not stop_gradient:
        tensor._grad_state = True
    return tensor


def asarray(
    obj: ArrayLike,
    /,
    dtype: DTypeLike = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """`obj` as a tensor, sharing its memory where it can. `copy=False` shares or raises ValueError."""
    if dtype is None and place is None and device is None and not copy and isinstance(obj, Tensor):
        return obj
    place = either_place(place, device)
    if isinstance(obj, Tensor) and copy is not False:
        return astype(obj, obj.dtype if dtype is None else dtype, copy=bool(copy), device=place)
    return _convert.convert(obj, dtype, place, copy)


def array(
    obj: ArrayLike,
    /,
    dtype: DTypeLike = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
    copy: bool | None = True,
    ndmin: int = 0,
) -> Tensor:
    """`asarray` that copies by default, with leading unit axes up to `ndmin`."""
    tensor = asarray(obj, dtype, place=place, device=device, copy=copy)
    return tensor.expand_dims(tuple(range(ndmin - tensor.ndim))) if ndmin > tensor.ndim else tensor


def empty(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """A tensor whose values are not set; float64 by default."""
    return _movement.empty(shape, dtype, as_place(either_place(place, device)))


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """A tensor of zeros; float64 by default."""
    return _movement.empty(shape, dtype, as_place(either_place(place, device)), True)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """A tensor of ones; float64 by default."""
    return full(shape, 1.0, dtype, place=place, device=device)


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """A tensor filled with a value, whose dtype is the default."""
    if dtype is None:
        fill_value = _convert.as_tensor(fill_value)
        dtype = fill_value.dtype
    result = empty(shape, dtype, place=place, device=device)
    result[...] = fill_value
    return result


def arange(
    start: Any = None,
    /,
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
    bounds = [0 if start is None else start, stop, 1 if step is None else step]
    bounds = [bound.item() if isinstance(bound, Tensor) else bound for bound in bounds]
    dtype = None if dtype is None else _dtype.as_dtype(dtype)
    # Stepping in 16 bits would repeat the first step's rounding error in every element.
    half = dtype is not None and dtype.name in ("float16", "bfloat16")
    values = np.arange(*bounds, dtype=np.float64 if half else dtype)
    return _convert.convert(_convert.adopt(values), dtype, as_place(either_place(place, device)), None)
