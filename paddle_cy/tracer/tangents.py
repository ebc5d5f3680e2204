"""Forward mode: a tangent is carried beside each value as the ops run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from paddle_cy._array._strided import alias
from paddle_cy._registry import OPS, Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer import steps
from paddle_cy.tracer.cells import ByIdentity, Cell, Cut, is_view, without_layout
from paddle_cy.tracer.history import has_inexact_dtype, refuse_complex
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.observers import Observer, observer
from paddle_cy.tracer.scope import call_with
from paddle_cy.tracer.tape import zeros_for


class _TangentCell(Cell):
    """Its value is a tangent, or None for zero."""

    __slots__ = ()

    def run(self, op: Op, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        return op.apply(operands, attrs)

    def cut_again(self, cut: Cut) -> Any:
        if cut.parent.value is None or cut.op.name == "detach" or self.outline.dtype.kind in "biu":
            return None
        if cut.op.derivative is None:
            raise NotImplementedError(f"{cut.op.name} has no derivative; detach() its operand")
        return super().cut_again(cut)


class Level(Observer):
    """The tangents of one call of `jvp`. Calls that are nested each have their own, and cannot mix them up.

    The ops that make a tangent are seen by the levels further out and by the tape, like any others.
    """

    def __init__(self) -> None:
        super().__init__()
        self._cells, self._originals = ByIdentity(), ByIdentity()

    def close(self) -> None:
        super().close()
        self._cells.clear()
        self._originals.clear()

    def seed(self, tensor: Tensor, tangent: Tensor) -> None:
        self._cells.set(tensor, _TangentCell(tensor, tangent))

    def stop(self, tensor: Tensor) -> None:
        """From here on it counts as a detached view, while what the tape has saved keeps its tangent."""
        cell = self._cells.get(self._original(tensor))
        if cell is not None and cell.base.value is not None:
            detached = self._originals.set(tensor, alias(tensor))
            self._cells.set(detached, _TangentCell(tensor, None, Cut(cell, OPS["detach"], (), {})))

    def share(self, tensor: Tensor, twin: Tensor) -> None:
        self._originals.set(twin, self._original(tensor))

    def _original(self, tensor: Tensor) -> Tensor:
        original: Tensor | None = self._originals.get(tensor)
        return tensor if original is None else original

    def _cell_of(self, tensor: Tensor) -> Cell:
        tensor = self._original(tensor)
        cell: Cell = self._cells.get(tensor) or self._cells.set(tensor, _TangentCell(tensor))
        return cell

    def tangent_of(self, operand: Any) -> Tensor | None:
        """To be called while this level is not the current observer."""
        if not isinstance(operand, Tensor):
            return None
        operand = self._original(operand)
        cell, root = self._cells.get(operand), operand._root
        base = None if root is None else self._cells.get(root)
        if base is not None and base.value is not None and (cell is None or cell.base is not base.base):
            raise NotImplementedError(_OLD_VIEW.format(operand.shape))
        tangent: Tensor | None = cell and cell.read()
        return tangent

    def see(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        tangents = list(map(self.tangent_of, inputs))
        moves = any(each is not None for each in tangents)
        if op.writes:
            return (
                self._write(op, inputs, attrs, tangents[1]) if moves else steps.interpret(op, inputs, attrs)
            )
        if moves and op.derivative is None and op.decompose is not None:
            return call_with(observer, self, steps.decomposed, op, inputs, attrs)
        result, tangent = steps.interpret(op, inputs, attrs), None
        attrs = without_layout(attrs)
        if moves and op.name != "detach" and any(map(has_inexact_dtype, listed(result))):
            if op.derivative is None:
                raise NotImplementedError(f"{op.name} has no derivative; detach() its operands")
            refuse_complex(op.name, (*inputs, result))
            tangent = op.derivative.jvp(op, tangents, inputs, result, attrs)
        if is_view(op, inputs, result):
            cut = Cut(self._cell_of(inputs[0]), op, inputs[1:], attrs)
            self._cells.set(result, _TangentCell(result, tangent, cut))
        elif tangent is not None:
            self.seed(result, tangent)
        return result

    def _write(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], tangent: Tensor | None) -> Any:
        target = inputs[0]
        if not has_inexact_dtype(target):
            return steps.interpret(op, inputs, attrs)
        cell = self._cell_of(target)
        base = cell.base
        if target._root is not None and self._cell_of(target._root).base is not base:
            raise NotImplementedError(_OLD_VIEW.format(target.shape))
        if target._storage.borrowed and tangent is not None:
            raise NotImplementedError("memory that NumPy shares cannot hold a tangent; write to a copy")
        cell.check_writable()
        refuse_complex(op.name, inputs[:2])
        result = steps.interpret(op, inputs, attrs)
        if base.value is None:
            base.value = zeros_for(base.outline)
            base.stamp += 1
        cell.write(0 if tangent is None else tangent, inputs[2:], attrs["key"])
        return result

    def check_opaque(self, what: str, tensors: Sequence[Tensor], floating: bool | None) -> None:
        cells = (self._cells.get(self._original(each)) for each in tensors)
        if floating and any(cell is not None and _may_move(cell) for cell in cells):
            raise NotImplementedError(f"{what} has no forward-mode derivative; detach() its arguments")

    def check_backward(self, accumulates: bool) -> bool:
        if accumulates:
            raise NotImplementedError("backward() would drop the tangents of jvp; use grad() instead")
        return True


def _may_move(cell: Cell) -> bool:
    return cell.base.value is not None and all(cut.op.name != "detach" for cut in cell.cuts())


_OLD_VIEW = "a tangent cannot follow a write between a base and a view of shape {} that was cut outside jvp"
