"""The primitives. Each borrows an op's kernels and derivative, and neither broadcasts nor promotes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from paddle_cy._array import _views
from paddle_cy._exchange import _convert
from paddle_cy._place import CPU, Place, as_place
from paddle_cy._program.program import Block, describe
from paddle_cy._program.staging import guarded_block
from paddle_cy._registry import OPS, Op, Spec
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType, Number

_SAME_NAME = "add pow sqrt exp expm1 log log1p sin cos tanh erf atan2 hypot logaddexp abs floor rint copysign"
_SAME_STRUCTURAL_NAME = "reshape transpose concat scatter scatter_add argmax argsort matmul"
# The name of each primitive without its `_p`, and the op that it stands for.
ELEMENTWISE = {
    **{name: name for name in _SAME_NAME.split()},
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "floor_div": "floor_divide",
    "rem": "remainder",
    "max": "maximum",
    "min": "minimum",
    "nextafter": "nextafter",
    "erfc": "erfc",
    "eq": "equal",
    "ne": "not_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
STRUCTURAL = {
    **{name: name for name in _SAME_STRUCTURAL_NAME.split()},
    "cast": "astype",
    "stop_gradient": "detach",
    "broadcast": "broadcast_to",
    "gather": "getitem",
    "reduce_sum": "sum",
    "reduce_max": "max",
    "cumsum": "cumulative_sum",
    "uniform_random": "rand",
    "normal_random": "randn",
}
STANDS_FOR = {f"{name}_p": OPS[original] for name, original in (ELEMENTWISE | STRUCTURAL).items()}
STANDS_FOR["select_p"] = OPS["where"]


def _alike(*operands: Tensor) -> bool:
    return operands[0].shape == operands[-1].shape and operands[0].dtype == operands[-1].dtype


def _one_dtype(*operands: Tensor) -> bool:
    return all(each.dtype == operands[0].dtype for each in operands)


_AGREEMENTS: dict[str, Callable[..., bool]] = {
    **{f"{name}_p": _alike for name in ELEMENTWISE},
    "select_p": lambda mask, x, y: mask.dtype.kind == "b" and mask.shape == x.shape and _alike(x, y),
    "concat_p": _one_dtype,
    "scatter_p": lambda x, value, *indices: _one_dtype(x, value),
    "scatter_add_p": lambda x, value, *indices: _one_dtype(x, value),
    "matmul_p": lambda x, y: _one_dtype(x, y) and min(x.ndim, y.ndim) > 1 and x.shape[:-2] == y.shape[:-2],
}


def _borrowing(name: str, original: Op) -> Op:
    agree = _AGREEMENTS.get(name)

    def infer(*operands: Any, **attrs: Any) -> Any:
        if agree is not None and not (all(isinstance(x, Tensor) for x in operands) and agree(*operands)):
            given = " and ".join(describe(x) if isinstance(x, Tensor) else repr(x) for x in operands)
            raise TypeError(f"{name} neither broadcasts nor promotes, but got {given}")
        return original.infer(*operands, **attrs)

    return Op(
        name,
        infer=infer,
        cpu=original.cpu,
        cuda=original.cuda,
        derivative=original.derivative,
        views=original.views,
        random=original.random,
        detaches=original.detaches,
    )


def filled(shape: tuple[int, ...], value: Number, dtype: DType, place: Place | None = CPU) -> Tensor:
    """The kernel of `fill_constant_p`: one element, repeated."""
    return _views.broadcast_to(_convert.convert(value, dtype, as_place(place), None), shape)


def _infer_fill(shape: tuple[int, ...], value: Number, dtype: DType, place: Place | None = CPU) -> Spec:
    _convert.convert(value, dtype, CPU, None)  # a number that the dtype cannot hold raises now
    return Spec(shape, dtype)


PRIMITIVES = {name: _borrowing(name, original) for name, original in STANDS_FOR.items()}
PRIMITIVES["fill_constant_p"] = Op("fill_constant_p", infer=_infer_fill, cpu=filled, cuda=filled, views=True)


def current_block() -> Block:
    """The block that the running rule is rewriting."""
    block = guarded_block()
    if block is None:
        raise RuntimeError("a rule can run only while its block is being rewritten")
    return block


def emit(name: str, *operands: Any, **attrs: Any) -> Any:
    """Appends the primitive `name`, given without its `_p`."""
    block = operands[0]._block if operands else current_block()
    return block._append(PRIMITIVES[f"{name}_p"], operands, attrs)


def fill(shape: tuple[int, ...], value: Number, dtype: DType) -> Any:
    return emit("fill_constant", shape=shape, value=value, dtype=dtype, place=None)


def conformed(operand: Any, dtype: DType, shape: tuple[int, ...] | None = None) -> Any:
    """A Variable or a number in the dtype and shape, by explicit primitives."""
    if not isinstance(operand, Tensor):
        return fill(shape or (), operand, dtype)
    operand = operand if operand.dtype == dtype else emit("cast", operand, dtype=dtype)
    return operand if shape in (None, operand.shape) else emit("broadcast", operand, shape=shape)
