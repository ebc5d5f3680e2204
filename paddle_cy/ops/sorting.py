"""Sorting, searching in what is sorted, and the set functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from paddle_cy import _public
from paddle_cy._array import _layout
from paddle_cy._array._movement import common_place
from paddle_cy._exchange._convert import as_tensor, convert
from paddle_cy._registry import OPS, Op, Spec, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor, attach, method
from paddle_cy._typing import ArrayLike
from paddle_cy.ops.host import host_array, host_result, numpy_op, quietly
from paddle_cy.ops.indexing import refuse_to_infer
from paddle_cy.ops.operands import BOOL, INT64, NUMBERS, as_operands, common_dtype, is_narrow, is_recorded
from paddle_cy.ops.selection import take_along_axis
from paddle_cy.tracer.autocast import uncast


def _sorted(array: Any, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    # Only zeros of both signs can show whether a sort was stable, and the other sort is the vectorised one.
    stable = stable and (array.dtype.kind == "c" or (array.dtype.kind == "f" and _has_negative_zero(array)))
    if descending:
        return np.flip(np.sort(np.flip(array, axis), axis, stable=stable), axis)
    return np.sort(array, axis, stable=stable)


def _has_negative_zero(array: Any) -> bool:
    return bool(np.signbit(array[array == 0]).any())


def _sorting_order(array: Any, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    # NumPy's loops stop at an element that they have seen, and run on if another thread has changed it.
    array = array.copy("K")
    if descending:
        # Reversing before and after keeps equal elements in their order.
        return array.shape[axis] - 1 - np.flip(np.argsort(np.flip(array, axis), axis, stable=stable), axis)
    return np.argsort(array, axis, stable=stable)


def _decompose_sort(x: Tensor, axis: int = -1, **attrs: bool) -> Tensor:
    return take_along_axis(x, _ARGSORT(x, axis=axis, **attrs), axis=axis)


def _infer_searchsorted(x1: Tensor, x2: Any, side: str = "left") -> Spec:
    if x1.ndim != 1:
        raise ValueError(f"searchsorted needs a 1-D tensor to search, got shape {x1.shape}")
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', got {side!r}")
    return Spec(getattr(x2, "shape", ()), INT64)


_SORT = numpy_op("sort", _sorted, lambda x, **_: Spec(x.shape, x.dtype), decompose=_decompose_sort)
_ARGSORT = numpy_op("argsort", _sorting_order, lambda x, **_: Spec(x.shape, INT64))
_SEARCHSORTED = numpy_op("searchsorted", np.searchsorted, _infer_searchsorted)
_ISIN = numpy_op("isin", np.isin, lambda x1, x2, **_: Spec(getattr(x1, "shape", ()), BOOL))


def _order(
    op: Op, x: ArrayLike, axis: SupportsIndex | None, kind: str | None, descending: bool, stable: bool | None
) -> Tensor:
    if kind is not None:
        if not isinstance(kind, str):
            raise TypeError(f"the kind of sort must be a string, got {kind!r}")
        if kind[:1].lower() not in ("q", "h", "m", "s"):  # NumPy reads no further
            raise ValueError(f"the kind of sort must be 'quick', 'heap', 'merge' or 'stable', got {kind!r}")
        stable = kind[0].lower() in "ms"
    x = as_tensor(x)
    if axis is None:
        x, axis = x.reshape(-1), 0
    return op(x, axis=_layout.normalize_axis(axis, x.ndim), descending=bool(descending), stable=bool(stable))


@register
@spelled
def sort(
    x: ArrayLike,
    /,
    axis: SupportsIndex | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """A copy sorted along an axis. NaN is larger than every number."""
    return _order(_SORT, x, axis, kind, descending, stable)


@uncast
def _sort_in_place(
    x: Tensor, /, axis: SupportsIndex = -1, kind: str | None = None, *, stable: bool | None = True
) -> None:
    """Sorts the tensor itself along an axis."""
    x[...] = sort(x, _layout.normalize_axis(axis, x.ndim), kind, stable=stable)


attach("sort", _sort_in_place)


@register
@method
@spelled
def argsort(
    x: ArrayLike,
    /,
    axis: SupportsIndex | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The positions that would sort `x` along an axis.

    >>> pc.argsort(pc.asarray([1, 3, 1]), descending=True)
    Tensor([1, 0, 2], dtype=int64)
    """
    x = as_tensor(x)
    return _order(_ARGSORT, x if x.ndim else x[None], axis, kind, descending, stable)


def _compared(x1: ArrayLike, x2: ArrayLike) -> list[Any]:
    """Operands to be compared: a Python number is first rounded to the other's 16-bit float."""
    operands = as_operands(x1, x2)
    dtype, place = common_dtype(*operands), common_place(operands)
    return [
        convert(each, dtype, place, None) if type(each) in NUMBERS and is_narrow(dtype) else each
        for each in operands
    ]


@register
@method
def searchsorted(
    x: ArrayLike, /, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None
) -> Tensor:
    """Where each value would go in the ascending 1-D x, or in `x[sorter]`."""
    x = as_tensor(x)
    if sorter is not None:
        sorter = as_tensor(sorter)
        if sorter.dtype.kind not in "iu":
            raise TypeError(f"`sorter` must hold integers, got {sorter.dtype}")
        if sorter.shape != x.shape:
            raise ValueError(f"`sorter` has shape {sorter.shape}, not {x.shape}")
        x = x[sorter]
    return _SEARCHSORTED(*_compared(x, v), side=side)


@register
def isin(x1: ArrayLike, x2: ArrayLike, /, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Whether each element of x1 is somewhere in x2."""
    return _ISIN(*_compared(x1, x2), assume_unique=bool(assume_unique), invert=bool(invert))


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def _unique_op(name: str, function: Callable[..., Any], *parts: str) -> Callable[[ArrayLike], Any]:
    """The function of an op that gives the distinct values, and after them these parts of `unique_all`."""

    def cpu(x: Tensor) -> Any:
        found = quietly(function, host_array(x))
        values = host_result(found[0] if parts else found, x.dtype, x.place)
        return (values, *(host_result(each, INT64, x.place) for each in found[1:])) if parts else values

    op = Op(name, infer=lambda x: refuse_to_infer(f"the result of {name}"), cpu=cpu)

    def unique(x: ArrayLike) -> Any:
        if not is_recorded(x := as_tensor(x)):
            return op(x)
        found = UniqueAllResult(*OPS["unique_all"](x.detach()))
        values = x.reshape(-1)[found.indices]  # a value's gradient goes to the first element that has it
        return (values, *(getattr(found, part) for part in parts)) if parts else values

    return unique


_UNIQUE_ALL = _unique_op("unique_all", np.unique_all, "indices", "inverse_indices", "counts")
_UNIQUE_COUNTS = _unique_op("unique_counts", np.unique_counts, "counts")
_UNIQUE_INVERSE = _unique_op("unique_inverse", np.unique_inverse, "inverse_indices")
_UNIQUE_VALUES = _unique_op("unique_values", lambda array: np.unique(array, equal_nan=False))


@register
def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """The distinct values, where each first occurs, which of them each element is, and their counts."""
    return UniqueAllResult(*_UNIQUE_ALL(x))


@register
def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The distinct values, and how often each occurs."""
    return UniqueCountsResult(*_UNIQUE_COUNTS(x))


@register
def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The distinct values, and which of them each element is."""
    return UniqueInverseResult(*_UNIQUE_INVERSE(x))


@register
def unique_values(x: ArrayLike, /) -> Tensor:
    """The distinct values in ascending order. Every NaN is distinct."""
    values: Tensor = _UNIQUE_VALUES(x)
    return values


_public.list_registered(globals())
