"""The Array API's linear algebra, on stacks of matrices in the last two axes. LAPACK's part is NumPy's."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, SupportsIndex, overload

import numpy as np
from numpy.linalg import LinAlgError as LinAlgError

from paddle_cy import _public
from paddle_cy._array import _dtype, _layout
from paddle_cy._cpu._reduction import ReductionKernel
from paddle_cy._exchange._convert import as_tensor, as_tensors
from paddle_cy._registry import Op, Spec, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, Axes, DType, DTypeLike
from paddle_cy.ops import matrices, products
from paddle_cy.ops.host import numpy_op
from paddle_cy.ops.movement import astype, stack
from paddle_cy.ops.operands import (
    NUMBERS,
    as_operands,
    as_setting,
    broadcast_shapes,
    common_dtype,
    compute_dtype,
    inexact_dtype,
    real_dtype,
    sorted_axes,
)
from paddle_cy.ops.products import matmul as matmul, tensordot as tensordot, vecdot as vecdot
from paddle_cy.ops.reductions import count_nonzero, norm_root, reduced_shape
from paddle_cy.ops.views import matrix_transpose as matrix_transpose, moveaxis, unstack


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _sides(x: Tensor, square: bool = False) -> tuple[int, int]:
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise LinAlgError(f"expected {'square ' * square}matrices in the last two axes, got shape {x.shape}")
    return x.shape[-2], x.shape[-1]


def _widened(x: Tensor) -> Tensor:
    return astype(x, compute_dtype(inexact_dtype(x.dtype)), copy=False)


def _same(dtype: DType) -> DType:
    return dtype


def _complex(dtype: DType) -> DType:
    return common_dtype(dtype, 1j)


def _matrix_op(name: str, *results: tuple[str, Callable[[DType], DType]], square: bool = True) -> Op:
    """The record of one of NumPy's functions of a matrix of m rows and n columns.

    Each result is given by its last axes and its dtype rule. `k` is the shorter side, and `M` and `N` are
    `m` and `n` in a complete factorisation and `k` in a reduced one.
    """

    def infer(x: Tensor, *_: Any, **attrs: Any) -> Any:
        m, n = _sides(x, square)
        k, complete = min(m, n), attrs.get("full_matrices", name == "svd") or attrs.get("mode") == "complete"
        sides = {"m": m, "n": n, "k": k, "M": m if complete else k, "N": n if complete else k}
        dtype = inexact_dtype(x.dtype)
        specs = tuple(
            Spec((*x.shape[:-2], *(sides[side] for side in axes)), rule(dtype)) for axes, rule in results
        )
        return specs if len(specs) > 1 else specs[0]

    return numpy_op(name, getattr(np.linalg, name), infer)


_CHOLESKY = _matrix_op("cholesky", ("nn", _same))
_DET = _matrix_op("det", ("", _same))
_EIG = _matrix_op("eig", ("n", _complex), ("nn", _complex))
_EIGH = _matrix_op("eigh", ("n", real_dtype), ("nn", _same))
_EIGVALS = _matrix_op("eigvals", ("n", _complex))
_EIGVALSH = _matrix_op("eigvalsh", ("n", real_dtype))
_INV = _matrix_op("inv", ("nn", _same))
_SLOGDET = _matrix_op("slogdet", ("", _same), ("", real_dtype))
_PINV = _matrix_op("pinv", ("nm", _same), square=False)
_QR = _matrix_op("qr", ("mM", _same), ("Mn", _same), square=False)
_SVD = _matrix_op("svd", ("mM", _same), ("k", real_dtype), ("Nn", _same), square=False)
_SVDVALS = _matrix_op("svdvals", ("k", real_dtype), square=False)


def _infer_solve(x1: Tensor, x2: Tensor) -> Spec:
    if not x2.ndim or x2.shape[-2:][0] != _sides(x1, square=True)[0]:
        raise ValueError(
            f"cannot solve matrices of shape {x1.shape} for right-hand sides of shape {x2.shape}"
        )
    dtype = _dtype.promote(inexact_dtype(x1.dtype), inexact_dtype(x2.dtype))
    return Spec((*broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), *x2.shape[-2:]), dtype)


def _infer_norm(x: Tensor, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Spec:
    return Spec(reduced_shape(x.shape, axis, keepdims), real_dtype(inexact_dtype(x.dtype)))


def _decompose_norm(x: Tensor, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    sizes = abs(_widened(x))
    if ord == math.inf:
        length = sizes.max(axis, keepdims=keepdims, initial=None if x.size else 0)
    elif ord == -math.inf:
        length = sizes.min(axis, keepdims=keepdims)
    elif ord in (0, 1):
        length = (sizes if ord else sizes != 0).sum(axis, keepdims=keepdims)
    else:
        total = (sizes**ord).sum(axis, keepdims=keepdims)
        length = norm_root(total, lambda power: power ** (1 / ord)) if ord > 0 else total ** (1 / ord)
    return astype(length, _infer_norm(x).dtype, copy=False)


def _with_own_kernels(name: str, fallback: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The Euclidean norm of real floats is one threaded pass of ours."""
    euclidean = ReductionKernel(
        lambda x, axis, keepdims, _: fallback(x, axis=axis, keepdims=keepdims), "squares", takes_root=True
    )

    def kernel(x: Tensor, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Any:
        if ord == 2:
            return euclidean(x, axis, keepdims)
        return fallback(x, axis=axis, keepdims=keepdims, ord=ord)

    return kernel


_SOLVE = numpy_op("solve", np.linalg.solve, _infer_solve)
_VECTOR_NORM = numpy_op(
    "vector_norm",
    np.linalg.vector_norm,
    _infer_norm,
    _with_own_kernels,
    decompose=_decompose_norm,
    autocast="black",
)


@register
def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `L @ L.conj().mT == x`, or its conjugate transpose."""
    return _CHOLESKY(as_tensor(x), upper=bool(upper))


@register
def det(x: ArrayLike, /) -> Tensor:
    """The determinant."""
    return _DET(as_tensor(x))


@register
def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its magnitude."""
    return SlogdetResult(*_SLOGDET(as_tensor(x)))


@register
def eig(x: ArrayLike, /) -> EigResult:
    """Eigenvalues, and eigenvectors as columns. Both are always complex."""
    return EigResult(*_EIG(as_tensor(x)))


@register
def eigvals(x: ArrayLike, /) -> Tensor:
    """Eigenvalues, always complex."""
    return _EIGVALS(as_tensor(x))


@register
def eigh(x: ArrayLike, /, UPLO: str = "L") -> EigResult:
    """Ascending eigenvalues and eigenvectors of a Hermitian matrix, read from the triangle `UPLO`."""
    return EigResult(*_EIGH(as_tensor(x), UPLO=UPLO))


@register
def eigvalsh(x: ArrayLike, /, UPLO: str = "L") -> Tensor:
    """Ascending eigenvalues of a Hermitian matrix, read from the triangle `UPLO`."""
    return _EIGVALSH(as_tensor(x), UPLO=UPLO)


@register
def inv(x: ArrayLike, /) -> Tensor:
    """The inverse. A singular matrix raises LinAlgError."""
    return _INV(as_tensor(x))


def _tolerance(x: Tensor, rtol: ArrayLike | None) -> Any:
    if rtol is None:
        return max(_sides(x)) * float(np.finfo(compute_dtype(inexact_dtype(x.dtype))).eps)
    return as_operands(x, rtol)[1]


@register
def pinv(x: ArrayLike, /, rcond: ArrayLike | None = None, *, rtol: ArrayLike | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` (or `rcond`) times the largest count as zero."""
    if rcond is not None and rtol is not None:
        raise ValueError("give `rcond` or `rtol`, not both")
    x = as_tensor(x)
    return _PINV(x, _tolerance(x, rtol if rcond is None else rcond))


@register
def matrix_rank(x: ArrayLike, /, tol: ArrayLike | None = None, *, rtol: ArrayLike | None = None) -> Tensor:
    """How many singular values exceed `tol`, or `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("give `tol` or `rtol`, not both")
    x = as_tensor(x)
    if x.ndim < 2:
        return count_nonzero(x.any())
    values, limit = svdvals(_widened(x)), _tolerance(x, rtol if tol is None else tol)
    limit = limit if type(limit) in NUMBERS else limit[..., None]
    return count_nonzero(values > (values[..., :1] * limit if tol is None else limit), -1)


@overload
def qr(x: ArrayLike, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(x: ArrayLike, /, mode: Literal["r"]) -> Tensor: ...
@register
def qr(x: ArrayLike, /, mode: str = "reduced") -> QRResult | Tensor:
    """Orthonormal Q and upper triangular R with `Q @ R == x`. "complete" makes Q square; "r" omits it."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    return qr(x).R if mode == "r" else QRResult(*_QR(as_tensor(x), mode=mode))


@overload
def svd(x: ArrayLike, /, full_matrices: bool = True, compute_uv: Literal[True] = True) -> SVDResult: ...
@overload
def svd(x: ArrayLike, /, full_matrices: bool = True, *, compute_uv: Literal[False]) -> Tensor: ...
@register
def svd(x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Tensor:
    """The singular value decomposition, with the values descending; or, without `compute_uv`, `svdvals`."""
    return SVDResult(*_SVD(as_tensor(x), full_matrices=bool(full_matrices))) if compute_uv else svdvals(x)


@register
def svdvals(x: ArrayLike, /) -> Tensor:
    """The singular values, descending."""
    return _SVDVALS(as_tensor(x))


@register
def solve(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The solution of `x1 @ result == x2`, where x2 is one vector or a stack of matrices.

    >>> pc.linalg.solve(2 * pc.eye(2), pc.asarray([1.0, 4.0]))
    Tensor([0.5, 2. ], dtype=float64)
    """
    return _SOLVE(as_tensor(x1), as_tensor(x2))


@register
def matrix_power(x: ArrayLike, n: SupportsIndex, /) -> Tensor:
    """`x` multiplied by itself to a whole power. A negative one uses the inverse."""
    x, n = as_tensor(x), operator.index(n)
    side, _ = _sides(x, square=True)
    if n == 0:
        return matrices.eye(side, dtype=x.dtype, place=x.place).broadcast_to(x.shape).copy()
    base = inv(_widened(x)) if n < 0 else astype(x, compute_dtype(x.dtype), copy=False)
    power = base
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return astype(power, inexact_dtype(x.dtype) if n < 0 else x.dtype, copy=False)


@register
@spelled
def vector_norm(
    x: ArrayLike, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """The norm of order `ord` over the given axes, or all of them."""
    x = as_tensor(x)
    return _VECTOR_NORM(
        x, axis=sorted_axes(axis, x.ndim), keepdims=bool(keepdims), ord=as_setting("ord", ord)
    )


@register
@spelled
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: float | str | None = "fro") -> Tensor:
    """The norm of order "fro", "nuc", or 1, 2 or infinity with either sign."""
    x = as_tensor(x)
    _layout.normalize_axis(-2, x.ndim)
    if ord in ("fro", None):
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        sizes = svdvals(_widened(x))
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = abs(_widened(x)).sum(-2 if ord in (1, -1) else -1)
    else:
        raise ValueError(f"{ord!r} is not the order of a matrix norm")
    length = vector_norm(sizes, axis=-1, ord=1 if isinstance(ord, str) else math.copysign(math.inf, ord))
    return astype(length.expand_dims((-2, -1)) if keepdims else length, _infer_norm(x).dtype, copy=False)


@register
@spelled
def norm(
    x: ArrayLike, /, ord: float | str | None = None, axis: Axes | None = None, keepdims: bool = False
) -> Tensor:
    """NumPy's `vector_norm` for one axis and `matrix_norm` for two. By default, the 2-norm of everything."""
    x = as_tensor(x)
    axes = tuple(range(x.ndim)) if axis is None else _layout.normalize_axes(axis, x.ndim)
    if not isinstance(ord, str) and (len(axes) == 1 or (ord is None and axis is None)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"there is no norm of order {ord!r} over axes {axes} of shape {x.shape}")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return result.expand_dims(axes) if keepdims else result


@register
def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: SupportsIndex = -1) -> Tensor:
    """Cross products of the vectors of length 3 along an axis. The other axes broadcast."""
    x1, x2 = as_tensors((x1, x2))
    dtype = _dtype.promote(x1.dtype, x2.dtype)
    a, b = (unstack(astype(x, compute_dtype(dtype), copy=False), axis=axis) for x in (x1, x2))
    if len(a) != 3 or len(b) != 3:
        raise ValueError(f"a cross product needs vectors of length 3, got shapes {x1.shape} and {x2.shape}")
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return astype(stack(parts, axis), dtype, copy=False)


# The main namespace has the next three names too, with NumPy's older meanings.


def diagonal(x: ArrayLike, /, *, offset: SupportsIndex = 0) -> Tensor:
    """A read-only view of the diagonal that is `offset` above the main one."""
    return matrices.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: SupportsIndex = 0, dtype: DTypeLike = None) -> Tensor:
    """The sum of the diagonal that is `offset` above the main one."""
    return matrices.trace(x, offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """The outer product of two vectors."""
    x1, x2 = as_tensors((x1, x2))
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"an outer product needs two vectors, got shapes {x1.shape} and {x2.shape}")
    return products.outer(x1, x2)


_SHARED = ("matmul", "matrix_transpose", "tensordot", "vecdot")
_public.list_registered(globals(), "LinAlgError", *_SHARED, "diagonal", "outer", "trace")
