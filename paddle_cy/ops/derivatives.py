"""The kinds of derivative. Each gives reverse and forward mode from one rule that is written in ops."""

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
        axes = tuple(
            axis for axis, n in enumerate(grad.shape) if n != 1 and (axis < added or shape[axis - added] == 1)
        )
        grad = (grad.sum(axes, keepdims=True) if axes else grad).reshape(shape)
    return convert_like(grad, like)


def spread_like(tangent: Tensor, like: Any) -> Tensor:
    """Repeats an operand's broadcasting and promotion."""
    tangent = convert_like(tangent, like)
    return tangent if tangent.shape == like.shape else tangent.broadcast_to(like.shape)


def sum_like(terms: list[Tensor], like: Any) -> Tensor:
    return spread_like(sum(terms[1:], terms[0]), like) if terms else zeros_for(like)


class Partials:
    """For an elementwise op: for each operand, `t` times the partial derivative, or None for zero.

    After `t`, a rule names the values that it reads, and only those are saved: `out`, or the operands as
    `x1`, `x2` and `x3`, with `x` for `x1`. An operand that the rule is not for may be a Python number.
    """

    _POSITIONS = {"x": 0, "x1": 0, "x2": 1, "x3": 2, "out": RESULT}  # noqa: RUF012

    def __init__(self, *rules: Rule | None) -> None:
        self._rules = rules
        names = [rule.__code__.co_varnames[1 : rule.__code__.co_argcount] if rule else () for rule in rules]
        self._reads = [[self._POSITIONS[name] for name in each] for each in names]

    def reads(self, wanted: Sequence[int], count: int) -> Container[int]:
        return [read for position in wanted for read in self._reads[position]]

    def _scaled(self, t: Tensor, position: int, values: Sequence[Any]) -> Tensor | None:
        rule = self._rules[position]
        return None if rule is None else rule(t, *[values[read] for read in self._reads[position]])

    def vjp(
        self, grad: Tensor, wanted: Sequence[int], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> list[Tensor]:
        values, gradients = (*operands, result), []
        for position in wanted:
            term, like = self._scaled(grad, position, values), operands[position]
            gradients.append(zeros_for(like) if term is None else reduce_like(term, like))
        return gradients

    def jvp(
        self, op: Op, tangents: Sequence[Any], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> Tensor:
        values = (*operands, result)
        terms = [self._scaled(t, position, values) for position, t in enumerate(tangents) if t is not None]
        return sum_like([term for term in terms if term is not None], result)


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
        gradients = (gradients,) if self._count == 1 else gradients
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
    kept = tuple(1 if axis is None or each in axis else n for each, n in enumerate(x.shape))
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
