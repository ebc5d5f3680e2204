"""Hands large float products to cuBLAS, where it is installed."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import operator
import os
from ctypes import c_int, c_longlong, c_void_p
from typing import TYPE_CHECKING, Any, NamedTuple

from paddle_cy._array._movement import empty
from paddle_cy.cuda import _compiler, _copy
from paddle_cy.cuda._driver import Device, device_of
from paddle_cy.cuda._launch import Loop, hold_borrowed
from paddle_cy.cuda._loops import address_of, is_aligned

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor
    from paddle_cy._typing import DType

# Multiply-adds below which the call costs the host more than our own kernel costs the device.
LARGE_FROM = 1 << 21
_FEWEST_USES = 16  # of each element of an operand, to pay for copying it into a form that cuBLAS can read
_MOST_CALLS = 64  # for a batch that no one stride crosses
_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}  # cudaDataType
_COMPUTE_32F, _COMPUTE_64F, _DEFAULT_ALGORITHM = 68, 70, -1
_NO_REDUCED_PRECISION = 16  # the math mode: no TF32, and partial sums that stay in float32
_DECLINED = (3, 8, 15)  # no memory for it, another architecture, not supported


class _Matrix(NamedTuple):
    """An operand as cuBLAS can read it: either its depth or its other side is dense."""

    tensor: Tensor
    is_deep: bool
    leading: int


@functools.cache
def _start(device: Device) -> tuple[Any, c_void_p] | None:
    """The product's function and a handle. cuBLAS of NVRTC's version serves the same drivers and cards."""
    chosen = os.environ.get("PADDLE_CY_CUBLAS")
    if chosen == "off":
        return None
    try:
        library = ctypes.CDLL(chosen or _compiler.library_path("cublas", device.compiler.version[0]))
    except OSError as error:
        if chosen:
            raise ValueError(f"PADDLE_CY_CUBLAS={chosen} is neither 'off' nor a library: {error}") from None
        return None
    handle, gemm = c_void_p(), library.cublasGemmStridedBatchedEx
    with device.context:
        if library.cublasCreate_v2(ctypes.byref(handle)):
            return None
        if library.cublasSetMathMode(handle, _NO_REDUCED_PRECISION):
            return None
    matrix: list[Any] = [c_void_p, c_int, c_int, c_longlong]
    gemm.argtypes = [c_void_p, *[c_int] * 5, c_void_p, *matrix, *matrix, c_void_p, *matrix, *[c_int] * 3]
    return gemm, handle


def _in_place(x: Tensor, dtype: DType, side: int, depth: int) -> _Matrix | None:
    if x.dtype != dtype or not is_aligned(x) or min(x.strides) < 0:
        return None
    for dense, other in ((depth, side), (side, depth)):
        leading = x.strides[other] // x.itemsize if x.shape[other] > 1 else x.shape[dense]
        if (x.shape[dense] == 1 or x.strides[dense] == x.itemsize) and x.shape[dense] <= leading < 2**31:
            return _Matrix(x, dense == depth, leading)
    return None


def _readable(x: Tensor, dtype: DType, side: int, depth: int, work: int) -> _Matrix | None:
    matrix = _in_place(x, dtype, side, depth)
    if matrix is None and work >= _FEWEST_USES * x.size:
        return _in_place(_copy.converted(x, dtype), dtype, side, depth)
    return matrix


def _arguments(index: tuple[int, ...], x: Tensor, leading: int, strides: tuple[int, ...]) -> tuple[int, ...]:
    """The matrices along the batch's last axis, at an index of its others."""
    address = address_of(x) + sum(map(operator.mul, index, strides))
    return address, _TYPES[x.dtype.name], leading, sum(strides[-1:]) // x.itemsize


def _operand_dtype(left: Tensor, right: Tensor, result: DType) -> DType:
    """Tensor cores take 16-bit floats for a float32 result too, and bfloat16 holds every float8 value."""
    wider, other = sorted((left.dtype, right.dtype), key=lambda dtype: -dtype.itemsize)
    is_held = other == wider or (wider.name == "bfloat16" and other.name.startswith("float8"))
    return wider if result.name == "float32" and wider.name in _TYPES and is_held else result


def multiply(left: Tensor, right: Tensor, shape: tuple[int, ...], dtype: DType) -> Tensor | None:
    """The product of stacks of matrices, in C order and as `shape`. None leaves it to our own kernel."""
    (rows, depth), columns, device = left.shape[-2:], right.shape[-1], device_of(left.place)
    work = math.prod(shape) * depth
    if dtype.name not in _TYPES or max(math.prod(shape), depth) >= 2**31 or not (started := _start(device)):
        return None
    given = _operand_dtype(left, right, dtype)
    second = _readable(left, given, -2, -1, work)
    if second is None or (first := _readable(right, given, -1, -2, work)) is None:
        return None
    batch = shape[: max(left.ndim, right.ndim) - 2]
    out = empty(shape, dtype, left.place)
    tensors = (out, first.tensor, second.tensor)
    steps = [_copy.broadcast_strides(each, (*batch, 0, 0))[:-2] for each in tensors[1:]]
    loop = Loop.over(batch, out.strides[: len(batch)], *steps)
    if math.prod(loop.shape[:-1]) > _MOST_CALLS:
        return None

    # cuBLAS is column-major, so it is asked for the transpose: right.mT @ left.mT.
    (gemm, handle), is_double = started, dtype.itemsize == 8
    one, zero = (ctypes.byref((ctypes.c_double if is_double else ctypes.c_float)(n)) for n in (1, 0))
    sides = (first.is_deep, not second.is_deep, columns, rows, depth)
    how = (math.prod(loop.shape[-1:]), _COMPUTE_64F if is_double else _COMPUTE_32F, _DEFAULT_ALGORITHM)
    operands = [*zip(tensors, (columns, first.leading, second.leading), loop.strides, strict=True)]
    status = 0
    with device.context:
        for index in itertools.product(*map(range, loop.shape[:-1])):
            c, a, b = (_arguments(index, *operand) for operand in operands)
            status = status or gemm(handle, *sides, one, *a, *b, zero, *c, *how)
    hold_borrowed(device, tensors)
    if status and status not in _DECLINED:
        raise RuntimeError(f"CUDA: cuBLAS failed with status {status}; PADDLE_CY_CUBLAS=off does without it")
    return None if status else out
