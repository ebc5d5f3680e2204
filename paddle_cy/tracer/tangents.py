"""Forward mode: a tangent is carried beside each value as the ops run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from paddle_cy._registry import Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.account import Follower, without_layout
from paddle_cy.tracer.cells import Cell
from paddle_cy.tracer.engine import run_rule
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.tape import refuse_complex, saved_for


class Level(Follower):
    """The tangents of one call of `jvp`. Calls that are nested each have their own, and cannot mix them up.

    The ops that make a tangent are seen by the levels further out and by the tape, like any others.
    """

    _has_leaves = False  # of its own, so that a hook may be meant for a backward pass within the call

    def seed(self, tensor: Tensor, tangent: Tensor | None) -> None:
        self.cells.set(tensor, Cell(tensor, tangent))

    def derive(self, op: Op, inputs: Any, values: list[Any], attrs: dict[str, Any], result: Any) -> list[Any]:
        values, results = [None, *values[1:]] if op.detaches else values, listed(result)
        if all(each is None for each in values) or all(each.dtype.kind in "biu" for each in results):
            return [None] * len(results)
        if op.derivative is None:
            raise NotImplementedError(f"{op.name} has no derivative; detach() its operands")
        refuse_complex(op.name, (*inputs, *values, result))
        tangent = run_rule(
            math.prod(result.shape), op.derivative.jvp, op, values, inputs, result, without_layout(attrs)
        )
        for saved, value in zip(saved_for(result), (*values, tangent), strict=False):
            if saved is not None:
                self.seed(saved, value)
        return [tangent]

    def see_twin(self, tensor: Tensor, twin: Tensor) -> None:
        self.seed(twin, getattr(self.cells.get(tensor), "value", None))

    def has_tangent(self, operand: Any) -> bool:
        cells = map(self.cells.get, (operand, getattr(operand, "_root", None)))
        return any(cell and cell.base.value is not None and not cell.detached for cell in cells)

    def check_write(self, origin: Tensor, base: Cell) -> None:
        if origin._storage.borrowed and origin.dtype.kind not in "biu":
            raise NotImplementedError("memory that NumPy shares cannot hold a tangent; write to a copy")

    def see_flag(self, tensor: Tensor, stops: bool) -> None:
        super().see_flag(tensor, stops)
        self._has_leaves |= not stops

    def see_hook(self, tensor: Tensor) -> None:
        self.check_opaque("a gradient hook", [tensor], not self._has_leaves)

    def check_opaque(self, what: str, tensors: Sequence[Tensor], floating: bool | None) -> None:
        if floating and any(map(self.has_tangent, tensors)):
            raise NotImplementedError(f"{what} has no forward-mode derivative; detach() its arguments")

    def check_backward(self, accumulates: bool) -> bool:
        if accumulates:
            raise NotImplementedError("backward() would drop the tangents of jvp; use grad() instead")
        return True
