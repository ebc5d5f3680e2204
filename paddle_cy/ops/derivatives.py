"""The kinds of derivative. Each gives reverse and forward mode from one rule that is written in ops.

That of elementwise ops is in `partials.pyx`.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any

from paddle_cy._registry import FUNCTIONS, Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.tape import RESULT, zeros_for as zeros_for

Rule = Callable[..., Any]


def where(condition: Any, x: Any, y: Any) -> Tensor:
    """`where` for the rules of families that it is itself built on."""
    result: Tensor = FUNCTIONS["where"](condition, x, y)
    return result


def convert_like(value: Tensor, like: Any) -> Tensor:
    if value.dtype is like.dtype and value.place is like.place:
        return value
    result: Tensor = FUNCTIONS["astype"](value, like.dtype, copy=False, device=like.place)
    return result


def reduce_like(grad: Tensor, like: Any) -> Tensor:
    """Undoes an operand's broadcasting and promotion."""
    shape = like.shape
    if grad.shape != shape:
        added = grad.ndim - len(shape)
        axes = [k for k, n in enumerate(grad.shape) if n != 1 and (k < added or shape[k - added] == 1)]
        grad = (grad.sum(tuple(axes), keepdims=True) if axes else grad).reshape(shape)
    return convert_like(grad, like)


def spread_like(tangent: Tensor, like: Any) -> Tensor:
    """Repeats an operand's broadcasting and promotion."""
    tangent = convert_like(tangent, like)
    return tangent if tangent.shape == like.shape else tangent.broadcast_to(like.shape)


def sum_like(terms: list[Tensor], like: Any) -> Tensor:
    return spread_like(sum(terms[1:], terms[0]), like) if terms else zeros_for(like)


class Linear:
    """For an op that is linear in its first `count` operands together, or in all for None.

    `transpose(grad, *operands, **attrs)` returns their gradients, a lone one by itself. It may read the
    other operands, which are indices, but only the shape, dtype and place of the linear ones.
    """

    def __init__(self, transpose: Rule, count: int | None = 1) -> None:
        self._transpose, self._count = transpose, count

    def reads(self, wanted: Sequence[int], count: int) -> Container[int]:
        return range(self._count or count, count)

    def vjp(
        self, grad: Tensor, wanted: Sequence[int], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> list[Tensor]:
        gradients = self._transpose(grad, *operands, **attrs)
        if self._count == 1:
            return [reduce_like(gradients, operands[0])]
        return [reduce_like(gradients[position], operands[position]) for position in wanted]

    def jvp(
        self, op: Op, tangents: Sequence[Any], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> Tensor:
        count = self._count or len(operands)
        linear = [
            tangent if tangent is not None else zeros_for(operand) if hasattr(operand, "shape") else 0
            for tangent, operand in zip(tangents[:count], operands[:count], strict=True)
        ]
        return op(*linear, *operands[count:], **attrs)


class Bilinear:
    """For an op that is linear in each of two operands: the transpose in each, `rule(grad, x1, x2)`."""

    def __init__(self, first: Rule, second: Rule) -> None:
        self._transposes = first, second

    def reads(self, wanted: Sequence[int], count: int) -> Container[int]:
        return [1 - position for position in wanted]

    def vjp(
        self, grad: Tensor, wanted: Sequence[int], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> list[Tensor]:
        return [
            reduce_like(self._transposes[position](grad, *operands, **attrs), operands[position])
            for position in wanted
        ]

    def jvp(
        self, op: Op, tangents: Sequence[Any], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> Tensor:
        pairs = (tangents[0], operands[1]), (operands[0], tangents[1])
        return sum_like([op(a, b, **attrs) for a, b in pairs if a is not None and b is not None], result)


def unreduce(reduced: Tensor, x: Any, axis: tuple[int, ...] | None = None, **_: Any) -> Tensor:
    """A reduction's result repeated to the shape of its operand: the transpose of `sum`."""
    kept = tuple([1 if axis is None or each in axis else n for each, n in enumerate(x.shape)])
    return (reduced if reduced.shape == kept else reduced.reshape(kept)).broadcast_to(x.shape)


class Weights:
    """For a reduction: `rule(x, out, axis)` is the result's partial derivative in each element of x.

    `out` comes repeated to the shape of x.
    """

    def __init__(self, rule: Rule) -> None:
        self._rule = rule

    def reads(self, wanted: Sequence[int], count: int) -> Container[int]:
        return 0, RESULT

    def _weighted(self, t: Tensor, x: Tensor, result: Tensor, axis: tuple[int, ...] | None) -> Tensor:
        weights = self._rule(x, unreduce(result, x, axis), axis)
        # An infinite gradient must not reach the elements that had no part in the result.
        return where(weights == 0, 0, t * weights)

    def vjp(
        self, grad: Tensor, wanted: Sequence[int], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> list[Tensor]:
        (x,), axis = operands, attrs.get("axis")
        return [convert_like(self._weighted(unreduce(grad, x, axis), x, result, axis), x)]

    def jvp(
        self, op: Op, tangents: Sequence[Any], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> Tensor:
        terms = self._weighted(tangents[0], operands[0], result, attrs.get("axis"))
        return convert_like(terms.sum(attrs.get("axis"), keepdims=attrs.get("keepdims", False)), result)
