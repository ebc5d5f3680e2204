"""Ops that re-lay data: copies, casts and joins."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, SupportsIndex

from paddle_cy import _public
from paddle_cy._array import _dtype, _layout, _movement, _views
from paddle_cy._exchange._convert import as_tensor, as_tensors, convert, from_numpy
from paddle_cy._place import Place, PlaceLike, as_place
from paddle_cy._registry import FUNCTIONS, Op, Spec, any_traced, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor, as_order, is_fortran, method
from paddle_cy._typing import ArrayLike, DTypeLike
from paddle_cy.ops.derivatives import Linear
from paddle_cy.ops.operands import NUMBERS, assign_result


def _infer_copy(x: Tensor, dtype: DTypeLike = None, place: Place | None = None) -> Spec:
    return Spec(x.shape, x.dtype if dtype is None else _dtype.as_dtype(dtype))


def _infer_concat(*pieces: Tensor, axis: int, dtype: DTypeLike = None, casting: str = "same_kind") -> Spec:
    first = pieces[0].shape
    axis = _layout.normalize_axis(axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for piece in pieces:
        if piece.ndim != len(first) or (piece.shape[:axis], piece.shape[axis + 1 :]) != (before, after):
            raise ValueError(f"cannot concatenate shapes {first} and {piece.shape} along axis {axis}")
    common = _dtype.promote(*(piece.dtype for piece in pieces)) if dtype is None else _dtype.as_dtype(dtype)
    return Spec((*before, sum(piece.shape[axis] for piece in pieces), *after), common)


def _transpose_concat(grad: Tensor, *pieces: Any, axis: int, **_: Any) -> list[Tensor]:
    return grad.split(list(accumulate(piece.shape[axis] for piece in pieces[:-1])), axis)


# Every gradient is taken to its operand's dtype and place, which is all that a cast's transpose does.
_IDENTITY = Linear(lambda grad, x, **_: grad)
# These compute nothing, so autocast would change what the caller asked for by name.
_COPYING: dict[str, Any] = {"derivative": _IDENTITY, "autocast": "exempt", "transparent": True, "order": "C"}
_COPY = Op("copy", infer=_infer_copy, cpu=_movement.copy, cuda=_movement.copy, **_COPYING)
_ASTYPE = Op("astype", infer=_infer_copy, cpu=_movement.copy, cuda=_movement.copy, **_COPYING)
_CONCAT = Op(
    "concat",
    infer=_infer_concat,
    cpu=_movement.concat,
    cuda=_movement.concat,
    derivative=Linear(_transpose_concat, None),
    order="C",
)


@register
def copy(x: ArrayLike, /, order: str | None = "C") -> Tensor:
    """A C-ordered copy, or a Fortran-ordered one for `order="F"`."""
    x = as_tensor(x)
    return _COPY(x.T).T if is_fortran(x, order) else _COPY(x)


@register
def astype(
    x: ArrayLike,
    dtype: DTypeLike,
    /,
    *,
    copy: bool = True,
    device: PlaceLike | None = None,
    order: str | None = "C",
    casting: str = "unsafe",
) -> Tensor:
    """A C-ordered copy in another dtype. With `copy=False`, `x` itself if nothing has to change.

    Floats become integers by truncation; they saturate, and NaN gives 0.
    """
    source, dtype = as_tensor(x), _dtype.as_dtype(dtype)
    place = None if device is None or as_place(device) is source.place else as_place(device)
    if casting != "unsafe" and not _dtype.can_cast(source.dtype, dtype, casting):
        raise TypeError(f"cannot cast from {source.dtype} to {dtype} under the rule {casting!r}")
    fortran = is_fortran(source, order)
    if not copy and dtype == source.dtype and place is None and (not fortran or source.flags.f_contiguous):
        return source
    result = _ASTYPE(source.T if fortran else source, dtype=dtype, place=place)
    return result.T if fortran else result


@register
def ascontiguousarray(x: ArrayLike, /, dtype: DTypeLike = None) -> Tensor:
    """`x` as a C-contiguous tensor of at least one axis, copied only if it has to be."""
    tensor = as_tensor(x) if dtype is None else FUNCTIONS["asarray"](x, dtype)
    return tensor.contiguous() if tensor.ndim else tensor[None]


@register
def concat(
    arrays: Sequence[ArrayLike],
    /,
    axis: SupportsIndex | None = 0,
    out: ArrayLike | None = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Tensor:
    """Joins tensors of any layouts and dtypes along an axis, or flattened for `axis=None`.

    The result is C-ordered. `out`, a tensor or a NumPy array, is filled and returned instead if given.

    >>> pc.concat([pc.arange(2), pc.ones(1, "float32")])
    Tensor([0., 1., 1.], dtype=float64)
    """
    pieces = as_tensors(arrays)
    if axis is None:
        pieces, axis = tuple(map(ravel, pieces)), 0
    if out is None and not any_traced(pieces):
        return _movement.join(pieces, axis, None, dtype, casting)
    axis, dtype = operator.index(axis), dtype if dtype is None else _dtype.as_dtype(dtype)
    if out is None:
        return _CONCAT(*pieces, axis=axis, dtype=dtype, casting=casting)
    if dtype is not None:
        raise TypeError("give `out` or `dtype`, not both")
    target = out if isinstance(out, Tensor) else from_numpy(out)
    if any_traced((target, *pieces)):
        joined = _CONCAT(*pieces, axis=axis, dtype=target.dtype, casting=casting)
        if joined.shape != target.shape:
            raise ValueError(f"`out` has shape {target.shape}, not the result's {joined.shape}")
        assign_result(target, joined, target is out)
    else:
        _movement.join(pieces, axis, target, None, casting)
    return out  # type: ignore[no-any-return]


concatenate = FUNCTIONS["concatenate"] = concat


@register
@spelled
def stack(
    arrays: Sequence[ArrayLike],
    /,
    axis: SupportsIndex = 0,
    out: ArrayLike | None = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Tensor:
    """Joins tensors of one shape along a new axis. The other arguments are `concat`'s."""
    axis, pieces = operator.index(axis), as_tensors(arrays)
    try:
        return concat([piece.expand_dims(axis) for piece in pieces], axis, out, dtype=dtype, casting=casting)
    except ValueError:
        # concat's check catches unequal shapes at no extra cost, but names them with the new axis.
        if other := [piece.shape for piece in pieces if piece.shape != pieces[0].shape]:
            raise ValueError(f"cannot stack the unequal shapes {pieces[0].shape} and {other[0]}") from None
        raise


@register
def slice_concat(x: ArrayLike, keys: Iterable[Any], axis: SupportsIndex | None = 0) -> Tensor:
    """`concat([x[key] for key in keys], axis)` in one call.

    >>> pc.slice_concat(pc.arange(6), [slice(4, None), slice(2)])
    Tensor([4, 5, 0, 1], dtype=int64)
    """
    x = as_tensor(x)
    return concat([x[key] for key in keys], axis)


def _read_in_order(x: Tensor, order: str | None) -> Tensor:
    """A view whose C order is NumPy's `order` of x."""
    if as_order(order) == "K":
        return x.transpose(_views.axes_in_memory(getattr(x, "_twin", x)))
    return x.T if is_fortran(x, order) else x


@register
@method
def ravel(x: ArrayLike, /, order: str | None = "C") -> Tensor:
    """The elements along one contiguous axis, copied only if they have to be."""
    ordered = _read_in_order(as_tensor(x), order)
    return ordered.reshape(-1) if ordered.is_contiguous() else ordered.reshape(-1, copy=True)


@method
@spelled
def flatten(x: Tensor, /, order: str | None = "C") -> Tensor:
    """A copy of the elements along one axis. Given axes, as in `x.flatten(1)`, it is `paddle_cy.flatten`."""
    return _read_in_order(x, order).reshape(-1, copy=True)


@method
def fill(x: Tensor, value: ArrayLike, /) -> None:
    """Sets every element to one number."""
    if type(value) not in NUMBERS and as_tensor(value).ndim:
        raise ValueError(f"fill takes one number, got shape {as_tensor(value).shape}")
    x[...] = value


@register
@method
@spelled
def cast(x: ArrayLike, /, dtype: DTypeLike) -> Tensor:
    """Paddle's name for `astype`."""
    return astype(x, dtype)


@register
@method
def clone(x: ArrayLike, /) -> Tensor:
    """Paddle's name for `copy`."""
    return copy(x)


@register
@method
def numel(x: ArrayLike, /) -> Tensor:
    """The number of elements as a 0-d tensor, as in Paddle. `x.size` is the Python int."""
    x = as_tensor(x)
    return convert(x.size, None, x.place, None)


_public.list_registered(globals())
