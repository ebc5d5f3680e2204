"""One elementwise op: it waits under `fuse`, and otherwise runs as a chain of its own."""

from __future__ import annotations

import functools
import math
import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from paddle_cy._array import _movement, _views
from paddle_cy._array._dtype import kind_of
from paddle_cy._array._strided import Strided
from paddle_cy._exchange._convert import convert
from paddle_cy._place import CPU
from paddle_cy.cuda import _copy
from paddle_cy.cuda._chain import Chain, Formula, Step, compute_type, launch_map
from paddle_cy.cuda._deferring import defer_map
from paddle_cy.cuda._launch import is_large
from paddle_cy.cuda._loops import address_of, before_write, clashes, is_aligned, view_of
from paddle_cy.cuda._plans import bound, plan_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor
    from paddle_cy._typing import DType

_BOOL, _FLOAT64 = np.dtype(bool), np.dtype(float)


@functools.cache
def formula_for(
    name: str, expressions: tuple[str, str], dtypes: tuple[DType, ...], result: DType, is_cheap: bool
) -> Formula:
    """The first expression is for floats, and the second for the rest."""
    for dtype in (result, *dtypes):
        compute_type(dtype, name)
    return Formula(name, expressions[kind_of(dtypes[0]) != "f"], dtypes, result, is_cheap)


def _encoded(formula: Formula, operands: tuple[Any, ...]) -> tuple[Formula, tuple[Any, ...]]:
    """Numbers as kernels/arithmetic.cuh's `from_bits` reads them. Integers overflow as in NumPy."""
    encoded, dtypes = [*operands], [*formula.dtypes]
    for position, each in enumerate(operands):
        dtype = dtypes[position]
        if isinstance(each, Strided):
            continue
        if type(each) is int and formula.result == _BOOL and dtype.kind in "iu":
            # A comparison takes any integer, and one beyond the dtype's range compares as infinity does.
            limits = np.iinfo(dtype)
            if not limits.min <= each <= limits.max:
                each, dtype = math.inf if each > 0 else -math.inf, _FLOAT64
                dtypes[position] = dtype
                formula = formula._replace(dtypes=tuple(dtypes))
        if kind_of(dtype) == "f":
            encoded[position] = struct.pack("d", float(each))
        else:
            encoded[position] = np.array(each, dtype).astype(np.int64).tobytes()
    return formula, tuple(encoded)


def compute(formula: Formula, operands: tuple[Any, ...], out: Tensor | None = None) -> Tensor:
    """The formula of tensors and Python numbers. `out` may overlap them, and have another dtype."""
    for position, each in enumerate(operands):
        if not isinstance(each, Strided):
            if type(each) is not bytes:
                formula, operands = _encoded(formula, operands)
                return compute(formula, operands, out)
        elif each.dtype.kind == "c" and not formula.selects:  # the op only asks for its truth
            operands = (*operands[:position], _copy.converted(each, _BOOL), *operands[position + 1 :])
    result = defer_map(formula, operands, out)
    if result is not None:
        return result
    if out is None:
        return _run(formula, None, *operands)  # type: ignore[no-any-return]
    if out.dtype != formula.result or not is_aligned(out):
        _movement.assign(out, _run(formula, None, *operands))
        return out
    before_write(out)
    _run(formula, out, *[_copy.converted(x, x.dtype) if clashes(x, out) else x for x in operands])
    out._storage.note_write()
    return out


def _common_shape(tensors: list[Tensor]) -> tuple[int, ...]:
    shapes, rank = [each.shape for each in tensors], max(each.ndim for each in tensors)
    sides = [set(side) - {1} for side in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)]
    if any(len(side) > 1 for side in sides):
        raise ValueError(f"could not broadcast shapes {' and '.join(map(str, shapes))} together")
    return tuple(side.pop() if side else 1 for side in sides)


def _laid_like(tensors: list[Tensor], dtype: DType) -> Tensor:
    order = _views.axes_in_memory(*tensors)
    packed = plan_of(tensors[0]).temporary([tensors[0].shape[axis] for axis in order], dtype)
    strides = [packed.strides[order.index(axis)] for axis in range(packed.ndim)]
    return view_of(packed._storage, address_of(packed), tensors[0].shape, strides, dtype)


@bound
def _run(formula: Formula, out: Tensor | None, *given: Any) -> Tensor | None:
    """A number comes as its placeholder, which is an int."""
    shape = _common_shape([each for each in (out, *given) if each is not None and not isinstance(each, int)])
    operands = [x if isinstance(x, int) else _copy.spread(_copy.aligned(x), shape) for x in given]
    tensors = [each for each in operands if not isinstance(each, int)]
    target = out
    if target is None and formula.selects:
        target = _laid_like(tensors, formula.result)
    elif target is None:
        target = plan_of(tensors[0]).temporary(shape, formula.result)
    if target.size:
        steps = [Step("number", _BOOL) if isinstance(x, int) else Step("load", x.dtype) for x in operands]
        steps.append(Step("apply", formula.result, tuple(range(len(steps))), formula))
        steps.append(Step("store", formula.result, (len(operands),)))
        launch_map(Chain(steps, [*operands, target], is_large(target.size)))
    return target if out is None else None


def select(dtype: DType, *given: Any) -> Tensor:
    """`where`, which moves bits. A number that fits one of a kernel's arguments travels as one."""
    place, dtypes, operands = _movement.common_place(given), (_BOOL, dtype, dtype), list[Any]()
    for each, wanted in zip(given, dtypes, strict=True):
        if isinstance(each, Strided):
            operands.append(each if each.dtype == wanted else _movement.copy(each, wanted))
        elif wanted.itemsize > 8:
            operands.append(convert(each, wanted, place, None))
        else:
            operands.append(convert(each, wanted, CPU, None).tobytes().ljust(8, b"\0"))
    return compute(Formula("where", "", dtypes, dtype, selects=True), tuple(operands))
