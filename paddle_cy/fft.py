"""The Array API's Fourier transforms, computed by NumPy. The 16-bit floats give complex64."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, SupportsIndex

import numpy as np

from paddle_cy import _public
from paddle_cy._array import _dtype, _layout
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._place import PlaceLike, as_place, either_place
from paddle_cy._public import variant
from paddle_cy._registry import Op, Spec
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, Axes, DTypeLike
from paddle_cy.ops.host import host_result, numpy_op
from paddle_cy.ops.operands import common_dtype, deliver, inexact_dtype, real_dtype, sorted_axes
from paddle_cy.ops.rearrange import roll

# A real signal of n points has a Hermitian spectrum, of which n // 2 + 1 points are kept.
_FROM_REAL = ("rfft", "rfftn", "ihfft")
_TO_REAL = ("irfft", "irfftn", "hfft")


def _infer(
    name: str, x: Tensor, axes: Sequence[int], s: Sequence[int] | None = None, norm: str | None = None
) -> Spec:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', got {norm!r}")
    if name in _FROM_REAL and x.dtype.kind == "c":
        raise TypeError(f"{name} needs a real signal, got {x.dtype}")
    if (s is not None and len(s) != len(axes)) or not axes:
        raise ValueError(
            f"{name} needs at least one axis and a length for each, got axes {axes} and lengths {s}"
        )
    lengths = [x.shape[axis] for axis in axes]
    if s is not None:
        lengths = [
            own if given == -1 and name[-1] == "n" else given for own, given in zip(lengths, s, strict=True)
        ]
    elif name in _TO_REAL:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if min(lengths) < 1:
        raise ValueError(f"{name} needs at least one point along each axis, got lengths {lengths}")
    if name in _FROM_REAL:
        lengths[-1] = lengths[-1] // 2 + 1
    shape = dict(enumerate(x.shape)) | dict(zip(axes, lengths, strict=True))
    dtype = inexact_dtype(x.dtype)
    return Spec(tuple(shape.values()), real_dtype(dtype) if name in _TO_REAL else common_dtype(dtype, 1j))


def _one_axis_op(name: str) -> Op:
    def infer(x: Tensor, n: int | None = None, axis: int = -1, norm: str | None = None) -> Spec:
        return _infer(name, x, (_layout.normalize_axis(axis, x.ndim),), None if n is None else (n,), norm)

    return numpy_op(name, getattr(np.fft, name), infer)


def _axes_op(name: str) -> Op:
    return numpy_op(name, getattr(np.fft, name), partial(_infer, name))


def _along_one_axis(
    op: Op,
    x: ArrayLike,
    /,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: str | None = "backward",
    out: ArrayLike | None = None,
) -> Tensor:
    x, n = as_tensor(x), None if n is None else operator.index(n)
    return deliver(op(x, n=n, axis=_layout.normalize_axis(axis, x.ndim), norm=norm), out)


def _along_axes(
    op: Op,
    x: ArrayLike,
    /,
    s: Sequence[SupportsIndex] | None = None,
    axes: Axes | None = None,
    norm: str | None = "backward",
    out: ArrayLike | None = None,
) -> Tensor:
    x, lengths = as_tensor(x), None if s is None else tuple(map(operator.index, s))
    if axes is None:
        axes = tuple(range(-(x.ndim if lengths is None else len(lengths)), 0))
    return deliver(op(x, s=lengths, axes=_layout.normalize_axes(axes, x.ndim), norm=norm), out)


fft = variant(
    _along_one_axis,
    _one_axis_op("fft"),
    "The discrete Fourier transform along an axis, cut or padded to n points.",
)
ifft = variant(_along_one_axis, _one_axis_op("ifft"), "The inverse of `fft`.")
rfft = variant(
    _along_one_axis, _one_axis_op("rfft"), "The first n // 2 + 1 points of the transform of a real signal."
)
irfft = variant(_along_one_axis, _one_axis_op("irfft"), "The inverse of `rfft`: a real signal of n points.")
hfft = variant(
    _along_one_axis,
    _one_axis_op("hfft"),
    "The n real points of the transform of a Hermitian signal, given its first half.",
)
ihfft = variant(_along_one_axis, _one_axis_op("ihfft"), "The inverse of `hfft`.")
fftn = variant(
    _along_axes,
    _axes_op("fftn"),
    "The discrete Fourier transform over several axes, cut or padded to the lengths s.",
)
ifftn = variant(_along_axes, _axes_op("ifftn"), "The inverse of `fftn`.")
rfftn = variant(
    _along_axes, _axes_op("rfftn"), "`fftn` of a real signal, with half of the last axis as in `rfft`."
)
irfftn = variant(_along_axes, _axes_op("irfftn"), "The inverse of `rfftn`.")


def _frequencies(
    function: Callable[..., Any],
    n: SupportsIndex,
    /,
    d: float = 1.0,
    *,
    dtype: DTypeLike = None,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    place = either_place(place, device)
    if _dtype.kind_of(dtype) != "f":
        raise TypeError(f"frequencies need a real floating dtype, got {dtype}")
    return host_result(function(operator.index(n), float(d)), _dtype.as_dtype(dtype), as_place(place))


_FREQUENCIES = "The frequency of each point of `{}`, for n samples that are `d` apart."
fftfreq = variant(_frequencies, np.fft.fftfreq, _FREQUENCIES.format("fft"), "fftfreq")
rfftfreq = variant(_frequencies, np.fft.rfftfreq, _FREQUENCIES.format("rfft"), "rfftfreq")


def _shifted(direction: int, x: ArrayLike, /, axes: Axes | None = None) -> Tensor:
    x = as_tensor(x)
    chosen = sorted_axes(axes, x.ndim)
    return roll(x, tuple(direction * (x.shape[axis] // 2) for axis in chosen), axis=chosen)


_SHIFT = "Moves the zero frequency to the middle of the given axes, or of all of them."
fftshift = variant(_shifted, 1, _SHIFT, "fftshift")
ifftshift = variant(_shifted, -1, "The inverse of `fftshift`.", "ifftshift")

_public.list_registered(globals())
