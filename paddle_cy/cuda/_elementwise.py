"""Elementwise kernels, generated from an op's expression."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from paddle_cy._array._dtype import code_of, kind_of
from paddle_cy._array._movement import empty
from paddle_cy._array._strided import Strided
from paddle_cy.cuda import _copy
from paddle_cy.cuda._launch import Loop, blocks_for, is_large, launch
from paddle_cy.cuda._loops import overlap, view_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor
    from paddle_cy._typing import DType

_TYPES = {"b": "bool", "i": "i64", "u": "i64", "f": "float"}
_WIDE_TYPES = {"u": "u64", "f": "double"}


def compute_type(dtype: DType, op: str) -> str:
    """The C++ type in which values of a dtype compute."""
    kind = kind_of(dtype)
    if kind == "c":
        raise NotImplementedError(f"{op} of {dtype} numbers does not run on a GPU; call .cpu() first")
    return _WIDE_TYPES[kind] if dtype.itemsize == 8 and kind in _WIDE_TYPES else _TYPES[kind]


def broadcast_strides(tensor: Tensor, shape: Sequence[int]) -> list[int]:
    own = [stride * (length > 1) for length, stride in zip(tensor.shape, tensor.strides, strict=True)]
    return [0] * (len(shape) - tensor.ndim) + own


def _number_bits(number: Any, dtype: DType) -> int:
    """A Python number as kernels/arithmetic.cuh's `from_bits` reads it. Integers overflow as in NumPy."""
    kind = kind_of(dtype)
    if kind == "f":
        return int(struct.unpack("q", struct.pack("d", float(number)))[0])
    return int(np.array(number, dtype).astype(np.int64))


def _is_same_view(tensor: Tensor, out: Tensor) -> bool:
    steps = broadcast_strides(tensor, out.shape), broadcast_strides(out, out.shape)
    return (tensor.data_ptr(), tensor.itemsize, steps[0]) == (out.data_ptr(), out.itemsize, steps[1])


def _readable(tensor: Tensor, out: Tensor) -> Tensor:
    if overlap(tensor, out) and not _is_same_view(tensor, out):
        return _copy.converted(tensor, tensor.dtype)
    return _copy.aligned(tensor)


def _lanes(loop: Loop, tensors: Sequence[Tensor | None]) -> int:
    """The most elements for which every tensor's next ones are one aligned access."""
    lanes = _copy.WIDEST
    for tensor, strides in zip(tensors, loop.strides, strict=True):
        if tensor is not None:
            if not strides or strides[-1] != tensor.itemsize:
                return 1
            lanes = min(lanes, _copy.alignment_of(tensor.data_ptr(), strides[:-1]) // tensor.itemsize)
    return math.gcd(lanes, loop.shape[-1])


def compute(
    name: str, expression: str, out: Tensor, operands: Sequence[Any], dtypes: Sequence[DType]
) -> None:
    """out[...] = the expression of tensors and Python numbers, each read as its dtype. `out` may overlap."""
    operands, dtypes = [*operands], [*dtypes]
    for position, (each, dtype) in enumerate(zip(operands, dtypes, strict=True)):
        # A comparison takes any integer, and one beyond the dtype's range compares as infinity does.
        limits = (
            np.iinfo(dtype) if type(each) is int and out.dtype.kind == "b" and dtype.kind in "iu" else None
        )
        if limits is not None and not limits.min <= each <= limits.max:
            operands[position], dtypes[position] = math.inf if each > 0 else -math.inf, np.dtype(float)
    types = [compute_type(dtype, name) for dtype in (out.dtype, *dtypes)]
    numbers = [0] + [
        0 if isinstance(each, Strided) else _number_bits(each, dtype)
        for each, dtype in zip(operands, dtypes, strict=True)
    ]
    if not out.size:
        return
    if not _copy.is_aligned(out):
        result = empty(out.shape, out.dtype, out.place)
        compute(name, expression, result, operands, dtypes)
        _copy.copy(out, result)
        return
    slots: list[Any] = [out, *(each if isinstance(each, Strided) else None for each in operands)]
    for position, each in enumerate(slots[1:], 1):
        if each is not None:
            # A complex operand comes this far only where the op asks for its truth.
            readable = _copy.converted(each, "bool") if each.dtype.kind == "c" else _readable(each, out)
            slots[position] = readable
    strides = [[0] * out.ndim if each is None else broadcast_strides(each, out.shape) for each in slots]
    settings = {"EXPRESSION": expression, "INPUTS": len(operands), "RESULT": types[0]}
    _run(Loop.over(out.shape, *strides), slots, numbers, {**settings, "TYPES": ", ".join(types[1:])})


def _run(loop: Loop, slots: list[Tensor | None], numbers: list[int], settings: dict[str, Any]) -> None:
    size = loop.size
    if is_large(size) and len(loop.shape) == 1 and size % _copy.WIDEST and size > _copy.WIDEST:
        # The odd end of a flat loop goes on its own, so that the rest can take wide accesses.
        whole = size - size % _copy.WIDEST
        ends = [
            None
            if each is None
            else view_of(each._storage, each.data_ptr() + whole * step, (), (), each.dtype)
            for each, (step,) in zip(slots, loop.strides, strict=True)
        ]
        _run(Loop((whole,), loop.strides), slots, numbers, settings)
        _run(Loop((size - whole,), loop.strides), ends, numbers, settings)
        return
    codes = [0 if each is None else code_of(each.dtype) for each in slots]
    lanes = _lanes(loop, slots) if is_large(size) else 1
    dtypes = codes if is_large(size) else [f"arguments.dtypes[{k}]" for k in range(len(slots))]
    loop = loop.in_packs(lanes) if lanes > 1 else loop
    addresses = [0 if each is None else each.data_ptr() for each in slots]
    launch(
        "elementwise.elementwise",
        [each for each in slots if each is not None],
        (loop, *addresses, *codes, *numbers),
        blocks_for(loop.size),
        size,
        **settings,
        DTYPES=", ".join(map(str, dtypes)),
        LANES=lanes,
    )


def _as_words(tensor: Tensor, count: int, dtype: DType) -> Tensor:
    """Each element as `count` words, or repeated if it is only one word wide. Unit axes are dropped."""
    step = dtype.itemsize if tensor.itemsize > dtype.itemsize else 0
    axes = [*zip(tensor.shape, tensor.strides, strict=True), (count, step)]
    shape, strides = ([axis[side] for axis in axes if axis[0] != 1] for side in (0, 1))
    return view_of(tensor._storage, tensor.data_ptr(), shape, strides, dtype)


def select(target: Tensor, condition: Tensor, x: Tensor, y: Tensor) -> None:
    """`where`, which moves bits: as integers of the same width, or as two of them for complex128."""
    word = np.dtype(f"i{min(target.itemsize, 8)}")
    dtypes = (word, condition.dtype, word, word)
    out, *operands = (
        _as_words(tensor, target.itemsize // word.itemsize, dtype)
        for tensor, dtype in zip((target, condition, x, y), dtypes, strict=True)
    )
    compute("where", "a ? b : c", out, operands, dtypes[1:])
