"""NumPy as the CPU's kernel: it computes on zero-copy views, and in float32 for the 16-bit floats."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from typing import Any

import numpy as np

from paddle_cy._array import _movement
from paddle_cy._array._deferral import is_strict
from paddle_cy._exchange._convert import adopt
from paddle_cy._exchange._export import host_view
from paddle_cy._place import CPU, Place
from paddle_cy._registry import Op, Spec
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType
from paddle_cy.ops.operands import compute_dtype

# NumPy keeps its error state in a context variable, and entering a context is far cheaper than np.errstate.
_SILENT = Context()
_SILENT.run(np.seterr, all="ignore")


def quietly(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Calls NumPy with its floating-point warnings off, unless a fused function has asked for errors."""
    if is_strict():
        return function(*arguments, **keywords)
    return _SILENT.copy().run(function, *arguments, **keywords)


def host_array(x: Any, dtype: DType | None = None) -> Any:
    """A tensor's values for NumPy to compute on, in `dtype` or else their own compute dtype."""
    if not isinstance(x, Tensor):
        return x
    dtype = compute_dtype(x.dtype) if dtype is None else dtype
    return host_view(x if x.dtype == dtype else _movement.copy(x, dtype, CPU), False)


def host_result(array: Any, dtype: DType, place: Place) -> Tensor:
    """What NumPy has just computed, rounded to `dtype`, on the operands' place."""
    result = adopt(array)
    return result if result.dtype == dtype and place is CPU else _movement.copy(result, dtype, place)


def numpy_op(
    name: str,
    function: Callable[..., Any],
    infer: Callable[..., Any],
    native: Callable[[str, Callable[..., Any]], Callable[..., Any]] | None = None,
    **fields: Any,
) -> Op:
    """The record of an op whose CPU kernel is a function of arrays that returns fresh arrays.

    `native(name, fallback)` makes a kernel of ours to stand in front of that one.
    """

    def cpu(*operands: Any, **attrs: Any) -> Any:
        place, specs = _movement.common_place(operands), infer(*operands, **attrs)
        results = quietly(function, *map(host_array, operands), **attrs)
        if isinstance(specs, Spec):
            return host_result(results, specs.dtype, place)
        return tuple(host_result(each, spec.dtype, place) for each, spec in zip(results, specs, strict=True))

    return Op(name, infer=infer, cpu=native(name, cpu) if native else cpu, **fields)
