from collections.abc import Container, Sequence
from typing import Any, Self, final

from paddle_cy._registry import Op
from paddle_cy._tensor import Tensor
from paddle_cy.ops.derivatives import Rule

@final
class Partials:
    def __new__(cls, *rules: Rule | None) -> Self: ...
    def reads(self, wanted: Sequence[int], count: int) -> Container[int]: ...
    def vjp(
        self, grad: Tensor, wanted: Sequence[int], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> list[Tensor]: ...
    def jvp(
        self, op: Op, tangents: Sequence[Any], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> Tensor: ...
