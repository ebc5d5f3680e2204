"""Making a block smaller without changing a bit of its results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from paddle_cy._array import _views
from paddle_cy._program.plan import needed_ops
from paddle_cy._program.program import Block, Operator
from paddle_cy._tensor import Tensor
from paddle_cy.ops.ufunc import Elementwise
from paddle_cy.prim._primitives import STANDS_FOR
from paddle_cy.prim._rewrite import as_block, editing
from paddle_cy.prim._transform import as_variables
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.observers import unobserved

# The operands at which a 1 leaves the other as it is.
_NEUTRAL_ONE = {"multiply": (0, 1), "divide": (1,), "pow": (1,)}
_LARGEST_COMPARED = 1024  # bytes of a constant that is merged with its equals


def _is_uniform(tensor: Tensor) -> bool:
    sides = zip(tensor.shape, tensor.strides, strict=True)
    return tensor.size > 0 and all(length == 1 or not stride for length, stride in sides)


def _first(tensor: Tensor) -> Tensor:
    return tensor[(*[0] * tensor.ndim, ...)]


class _Simplifier:
    """One pass in program order. `same` maps a variable to an earlier one that has its value."""

    def __init__(self, block: Block, outputs: set[str]) -> None:
        self.block, self.outputs = block, outputs
        self.same: dict[Any, str] = {}
        self.seen: dict[Any, tuple[str, ...]] = {}
        self.passed: set[str] = set()  # the results of ops that only pass an operand on
        for name in block._constants:
            self._merge_constant(name)

    def _merge_constant(self, name: str) -> None:
        value = self.block._constants[name]
        distinct = _first(value) if (uniform := _is_uniform(value)) else value
        if distinct.nbytes <= _LARGEST_COMPARED:
            key = value.shape, value.dtype, value.place, uniform, distinct.tobytes()
            (self.same[name],) = self.seen.setdefault(key, (name,))

    def _number(self, operand: Any) -> Any:
        """The one value of all of an operand's elements, if that is known."""
        if type(operand) is not str:
            return operand
        value = self.block._constants.get(operand)
        return _first(value).item() if value is not None and _is_uniform(value) else None

    def _folded(self, op: Operator) -> list[Tensor] | None:
        constants = self.block._constants
        if not all(name in constants for name in op.input_arg_names):
            return None
        values = [constants.get(each, each) for each in op._operands]
        original = STANDS_FOR.get(op.type, op._record)
        pointwise = isinstance(original, Elementwise) or original.name in ("where", "astype", "copy")
        uniform = pointwise and all(_is_uniform(constants[name]) for name in op.input_arg_names)
        if uniform:
            values = [_first(each) if isinstance(each, Tensor) else each for each in values]
        try:
            results = op._record.run(tuple(values), op.attrs)
        except (ArithmeticError, LookupError, ValueError, NotImplementedError):
            return None  # for the run to report, if it gets there
        if uniform:
            return [_views.broadcast_to(results, self.block.vars[op._results[0]].shape)]
        return listed(results)

    def _passed_through(self, op: Operator) -> Any:
        """The operand that the op returns as it is, if there is one."""
        original, operands, result = STANDS_FOR.get(op.type, op._record), op._operands, op._results[0]
        name, found = original.name, None
        if original.transparent and op.attrs.get("place") is None:
            found = operands[0]
        elif name == "where" and (condition := self._number(operands[0])) is not None:
            found = operands[1 if condition else 2]
        elif name in _NEUTRAL_ONE and self.block.vars[result].dtype.kind != "c":
            found = next(
                (operands[1 - k] for k in _NEUTRAL_ONE[name] if self._number(operands[k]) == 1), None
            )
        if type(found) is not str:
            return None
        before, after = self.block.vars[found], self.block.vars[result]
        return found if before.shape == after.shape and before.dtype == after.dtype else None

    def _earliest(self, operand: Any) -> Any:
        earliest: Any = self.same.get(operand, operand)
        if earliest is not operand and earliest != operand:
            # Whatever read a copy depended on its original already, but not whatever read a mere equal.
            self.block._rewired.update([operand] if operand in self.passed else [operand, earliest])
        return earliest

    def simplified(self, op: Operator) -> Operator | None:
        """The op on the earliest equals of its operands, or None if it is no longer needed."""
        operands = tuple(map(self._earliest, op._operands))
        op = Operator(op.block, op._record, operands, op._results, op.attrs)
        if op._record.random:
            return op
        if (values := self._folded(op)) is not None:
            self.block._rewired.update(op.input_arg_names)
            for name, value in zip(op._results, values, strict=True):
                self.block._constants[name] = value
                self._merge_constant(name)
            return None
        if (operand := self._passed_through(op)) is not None:
            earlier: tuple[str, ...] = (operand,)
            self.passed.update(op._results)
            self.block._rewired.update(name for name in op.input_arg_names if name in self.block._constants)
        else:
            # Text tells 1 from 1.0 and True, and 0.0 from -0.0. It hides the sign of a NaN.
            signs = [math.copysign(1, each) for each in operands if isinstance(each, float)]
            earlier = self.seen.setdefault((op.type, repr(operands), repr(op.attrs), *signs), op._results)
        self.same.update(zip(op._results, earlier, strict=True))
        return op if earlier is op._results or not self.outputs.isdisjoint(op._results) else None


def simplify(block: Block, outputs: Tensor | Sequence[Tensor]) -> None:
    """Removes what `outputs` do not need, folds constants, and merges ops that compute the same.

    The outputs and the block's data stay valid; any other Variable may be gone. Random ops are neither folded
    nor merged, and parameters are no constants. A later derivative in an intermediate raises ValueError if
    this has changed which ops read it.
    """
    block = as_block(block)
    with editing(block):
        wanted = {*map(block._name_of, as_variables(outputs, "outputs")), *block._updates.values()}
        with unobserved():
            simplified = map(_Simplifier(block, wanted).simplified, needed_ops(block.ops, wanted)[0])
            block.ops[:], needed = needed_ops([op for op in simplified if op is not None], wanted)
        needed.update(block._feeds, block._updates, (name for op in block.ops for name in op._results))
        for name in [name for name in block.vars if name not in needed]:
            block._forget(name)
        block._rewired &= needed
