"""The record of a function that is a short composite of ops, and what their bodies share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from paddle_cy._array._strided import alias
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._registry import Op, Spec
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DType
from paddle_cy.ops.operands import FLOAT32, NUMBERS, is_inexact, is_narrow
from paddle_cy.ops.selection import where

Shape = tuple[int, ...]


def same_shape(x: Tensor, *_: Any, **__: Any) -> Shape:
    return x.shape


class Composite(Op):
    """An op whose `body` is both its kernel and its decomposition. Neither may read values.

    `shape` checks the operands and gives the result's shape. The result has the dtype of the operand at
    `leader`, and `fits(its dtype, another's)` says which other floating operands can go with that. The body
    gets 16-bit floats as float32, unless it only selects values and so has `widens=False`.
    """

    def __init__(
        self,
        name: str,
        body: Callable[..., Tensor],
        shape: Callable[..., Shape] = same_shape,
        *,
        fits: Callable[[DType, DType], bool] | None = None,
        leader: int = 0,
        widens: bool = True,
        **fields: Any,
    ) -> None:
        kernel = self._fused if "derivative" in fields else self._decompose
        super().__init__(
            name, infer=self._infer, cpu=kernel, cuda=kernel, decompose=self._decompose, **fields
        )
        self.body, self.shape, self.fits, self.leader, self.widens = body, shape, fits, leader, widens

    def _dtype(self, operands: tuple[Any, ...]) -> DType:
        dtype: DType = operands[self.leader].dtype
        if dtype.kind in "biuc":
            raise TypeError(f"{self.name} takes real floating values, got {dtype}")
        for each in operands:
            other = getattr(each, "dtype", dtype)
            if other is not dtype and other != dtype and not (self.fits and self.fits(dtype, other)):
                raise ValueError(f"{self.name} cannot combine a {dtype} input with {other}; cast one of them")
        return dtype

    def _infer(self, *operands: Any, **attrs: Any) -> Spec:
        return Spec(self.shape(*operands, **attrs), self._dtype(operands))

    def _decompose(self, *operands: Any, **attrs: Any) -> Tensor:
        self.shape(*operands, **attrs)
        dtype = self._dtype(operands)
        if dtype.itemsize > 2 or not self.widens:
            return self.body(*operands, **attrs)
        return self.body(*map(widened, operands), **attrs).astype(dtype)

    def _fused(self, *operands: Any, **attrs: Any) -> Tensor:
        """A result that gets a history of its own cannot be a view of the body's temporary."""
        return alias(self._decompose(*operands, **attrs))


def widened(x: Any) -> Any:
    return x.astype(FLOAT32) if is_given(x) and is_narrow(x.dtype) else x


def any_real(dtype: DType, other: DType) -> bool:
    return other.kind != "c"


def optional(operand: ArrayLike | None, neutral: int) -> Any:
    """An operand that is left out stands in the record as the number that would change nothing."""
    return neutral if operand is None else as_tensor(operand)


def is_given(operand: Any) -> bool:
    return type(operand) not in NUMBERS


def check_shape(what: str, operand: Any, shape: Shape) -> None:
    if is_given(operand) and operand.shape != shape:
        raise ValueError(f"{what} must have shape {shape}, got {operand.shape}")


def check_indices(what: str, indices: Tensor) -> None:
    if is_inexact(indices.dtype) or indices.dtype.kind == "b":
        raise TypeError(f"{what} must be integers, got {indices.dtype}")


def pick(what: str, x: Tensor, *before: Tensor, indices: Tensor) -> Tensor:
    """`x[*before, indices]`, where a negative index is as much an error as one past the end."""
    count, signed = x.shape[len(before)], indices.astype("int64", copy=False)
    try:
        return x[(*before, where(signed < 0, count, signed))]
    except IndexError:
        wrong = indices[(signed < 0) | (signed >= count)]
        raise IndexError(f"{what} must be from 0 to {count - 1}, got {wrong.item(0)}") from None
