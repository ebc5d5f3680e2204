"""What all families share about arguments: operands, promotion, broadcasting, axes and `out=`."""

from __future__ import annotations

from typing import Any, TypeAlias, cast

import numpy as np

from paddle_cy._array import _dtype, _layout, _movement
from paddle_cy._exchange._convert import as_tensor, as_tensors, from_numpy
from paddle_cy._registry import Spec, has_tangent, register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, Axes, DType, Number, ShapeLike
from paddle_cy.tracer.steps import check_opaque
from paddle_cy.tracer.tape import grad_enabled

Operand: TypeAlias = Tensor | Number

# Compared by exact type: np.float64 is a subclass of float, but has a dtype of its own.
NUMBERS = frozenset({bool, int, float, complex})
READY = NUMBERS | {Tensor}  # the types that an op takes as they are

BOOL, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128 = map(
    _dtype.as_dtype, ("bool", "int64", "uint64", "float16", "float32", "float64", "complex64", "complex128")
)


def as_operands(*values: ArrayLike) -> tuple[Any, ...]:
    """Tensors and Python numbers, with at least one tensor. A NumPy scalar or list joins their device."""
    if all(type(value) in NUMBERS for value in values):
        return tuple(map(as_tensor, values))
    tensors = iter(as_tensors([value for value in values if type(value) not in NUMBERS]))
    return tuple([value if type(value) in NUMBERS else next(tensors) for value in values])


compute_dtype, common_dtype = _dtype.compute_dtype, _dtype.promote


def is_narrow(dtype: DType) -> bool:
    """Whether one of our dtypes is a float that computes in a wider one."""
    return dtype.kind not in "biu" and compute_dtype(dtype).itemsize > dtype.itemsize


def is_inexact(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def inexact_dtype(dtype: DType) -> DType:
    """`dtype` itself if it holds fractions, and otherwise float64."""
    return dtype if is_inexact(dtype) else FLOAT64


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real part."""
    return FLOAT32 if dtype == COMPLEX64 else FLOAT64 if dtype == COMPLEX128 else dtype


@register
def broadcast_shapes(*shapes: ShapeLike) -> tuple[int, ...]:
    """The shape that the given ones broadcast to.

    >>> pc.broadcast_shapes((3, 1), (2,))
    (3, 2)
    """
    given = [_layout.as_shape(shape) for shape in shapes]
    lengths = [1] * max(map(len, given), default=0)
    for shape in given:
        for axis, length in enumerate(shape, -len(shape)):
            if length < 0:
                raise ValueError(f"negative dimensions are not allowed, got shape {shape}")
            if lengths[axis] == 1:
                lengths[axis] = length
            elif length not in (1, lengths[axis]):
                raise ValueError(f"could not broadcast shapes {' and '.join(map(str, given))} together")
    return tuple(lengths)


def common_shape(*operands: Any) -> tuple[int, ...]:
    """The shape that tensors and Python numbers broadcast to."""
    shapes: list[tuple[int, ...]] = [each.shape for each in operands if type(each) not in NUMBERS]
    return shapes[0] if shapes and shapes.count(shapes[0]) == len(shapes) else broadcast_shapes(*shapes)


def sorted_axes(axis: Axes | None, ndim: int) -> tuple[int, ...]:
    """Axes as the records take them: non-negative and ascending. None is all of them."""
    return tuple(range(ndim) if axis is None else sorted(_layout.normalize_axes(axis, ndim)))


def destination(out: ArrayLike, spec: Spec, casting: str = "same_kind", spreads: bool = False) -> Tensor:
    """`out` as a tensor, once it is known to take a result, which with `spreads` may broadcast to it."""
    if not isinstance(out, Tensor | np.ndarray):
        raise TypeError(f"`out` must be a tensor or a NumPy array, got {type(out).__name__}")
    target = out if isinstance(out, Tensor) else from_numpy(out)
    if target._readonly:
        raise ValueError(f"the destination, of shape {target.shape}, is read-only")
    if spec.dtype != target.dtype and not _dtype.can_cast(spec.dtype, target.dtype, casting):
        raise TypeError(
            f"cannot cast the result from {spec.dtype} to {target.dtype} under the rule {casting!r}"
        )
    shape = target.shape
    if shape != spec.shape and not (spreads and broadcast_shapes(shape, spec.shape) == shape):
        raise ValueError(f"the destination has shape {shape}, not the result's {spec.shape}")
    return target


def deliver(
    result: Tensor, out: ArrayLike | None, casting: str = "same_kind", spreads: bool = False
) -> Tensor:
    """A finished result, or `out` once the result has been assigned to it."""
    if out is None:
        return result
    target = destination(out, Spec(result.shape, result.dtype), casting, spreads)
    _movement.common_place((target, result))
    assign_result(target, result, target is out)
    return cast("Tensor", out)


def assign_result(target: Tensor, result: Tensor, keeps_history: bool) -> None:
    """A `target` that only wraps the caller's NumPy array would take its history away with it."""
    if not keeps_history and is_recorded(result) and not result.stop_gradient:
        raise ValueError("a NumPy array cannot hold a result that needs a gradient; detach() the operands")
    target[...] = result


def is_recorded(value: Any) -> bool:
    """Whether `value` is a tensor that an op would now have to pass a gradient to, or a tangent from."""
    if not isinstance(value, Tensor):
        return False
    return (not value.stop_gradient and grad_enabled.get()) or has_tangent(value)


def as_setting(name: str, value: Any) -> float:
    """A number for an op's attributes, which no gradient can reach."""
    if is_recorded(value):
        raise NotImplementedError(f"there is no gradient for `{name}`; give a number, or detach() it")
    if isinstance(value, Tensor):
        check_opaque(f"`{name}`", [value], True)
    return float(value)
