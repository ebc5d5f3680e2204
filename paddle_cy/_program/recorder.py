"""The one recorder: it writes the account's pure ops into a block. Its values are the variables' names."""

from __future__ import annotations

from typing import Any

from paddle_cy._program.program import Block
from paddle_cy._registry import OPERAND, OPS, Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.account import Follower, without_layout
from paddle_cy.tracer.lists import listed


class Recorder(Follower):
    """A tensor with no value is a constant, and so is whatever is made of constants alone."""

    records = True

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block

    def live_name(self, tensor: Tensor) -> str | None:
        """The name under which each run reads the tensor afresh, if it does."""
        name, version = self.block._lifted.get(tensor) or (None, None)
        return name if version == "live" and name in self.block.vars else None

    def constant(self, tensor: Tensor) -> Any:
        return self.block._lift(tensor, False)._name

    def note(self, tensor: Tensor, value: Any, written: bool) -> None:
        if written and type(value) is str and (name := self.live_name(tensor)):
            self.block._updates[name] = value

    def derive(self, op: Op, inputs: Any, values: list[Any], attrs: dict[str, Any], result: Any) -> list[Any]:
        if not op.random and all(each is None for each in values):
            return [None] * len(listed(result))
        return self.emit(op, *self.operands(inputs, values, attrs), len(listed(result)))

    def emit(self, op: Op, operands: list[Any], attrs: dict[str, Any], count: int) -> list[Any]:
        return [each._name for each in listed(self.block._append(op, operands, attrs))]

    def operands(self, inputs: Any, values: list[Any], attrs: dict[str, Any]) -> tuple[list[Any], Any]:
        """Values and numbers, and the attributes. A constant mask becomes indices, which fixes the shapes."""
        pairs = list(zip(inputs, values, strict=True))
        if OPERAND in attrs.get("key", ()):
            first, key = len(pairs) - attrs["key"].count(OPERAND), []
            pairs, indices = pairs[:first], iter(pairs[first:])
            for item in attrs["key"]:
                if item != OPERAND:
                    key.append(item)
                elif (pair := next(indices))[1] is not None or pair[0].dtype.kind != "b":
                    pairs.append(pair)
                    key.append(item)
                elif pair[0].ndim:
                    pairs += [(each, None) for each in OPS["nonzero"].run((pair[0],), {})]
                    key += [item] * pair[0].ndim
                else:
                    key.append(bool(pair[0]))
            attrs = {"key": tuple(key)}
        operands = [value or (self.constant(x) if isinstance(x, Tensor) else x) for x, value in pairs]
        return operands, without_layout(attrs)
