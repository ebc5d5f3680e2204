from collections.abc import Callable, Collection, Sequence
from typing import Any

from paddle_cy._tensor import Tensor
from paddle_cy.tracer.tape import State

def states_behind(seeds: Sequence[State]) -> set[State]: ...
def run_rule(size: int, rule: Callable[..., Any], *arguments: Any) -> Any: ...

class Engine:
    def _gradients(
        self, seeds: Sequence[Any], targets: Collection[State] | None, retain_graph: bool, create_graph: bool
    ) -> dict[State, Tensor]: ...
    def _backward(self, seeds: Sequence[tuple[State, Tensor]], retain_graph: bool) -> None: ...
