"""Tensors that a PyLayer reaches through a closure or an attribute, and not as its arguments."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any

from paddle_cy._registry import Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer import steps
from paddle_cy.tracer.engine import leaves_behind
from paddle_cy.tracer.history import has_inexact_dtype, needs_gradient, root_of, source_of
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.observers import Observer, observer
from paddle_cy.tracer.tape import State, grad_enabled, state_numbers


class Reads(Observer):
    """The tensors from before a call that need a gradient, and of which the call makes floating values."""

    def __init__(self) -> None:
        super().__init__()
        self.close()  # the ops on such tensors come through the hook anyway
        self._start = next(state_numbers)
        self.shapes: dict[State, tuple[int, ...]] = {}
        self.recorded: set[State] = set()  # those that it read with gradients on
        self.accumulated = False  # whether the call has run a `backward()` of its own

    def during(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        token = observer.set(self)
        try:
            return function(*args, **kwargs)
        finally:
            observer.reset(token)

    def _is_new(self, tensor: Tensor) -> bool:
        state = tensor._grad_state
        return state is not None and state.number > self._start

    def _note(self, tensors: Sequence[Tensor]) -> None:
        for tensor in filter(needs_gradient, tensors):
            if (
                not self._is_new(tensor)
                and not self._is_new(root_of(tensor))
                and (state := source_of(tensor))
            ):
                self.shapes[state] = tensor.shape
                if grad_enabled.get():
                    self.recorded.add(state)

    def see(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        result = steps.interpret(op, inputs, attrs)
        if op.name != "detach" and any(map(has_inexact_dtype, inputs[:1] if op.writes else listed(result))):
            self.see_values([each for each in inputs[op.writes :] if isinstance(each, Tensor)])
        return result

    def see_values(self, tensors: Sequence[Tensor]) -> None:
        self._note(tensors)

    def check_opaque(self, what: str, tensors: Sequence[Tensor], floating: bool | None) -> None:
        if floating:
            self._note(tensors)

    def check_backward(self, accumulates: bool) -> bool:
        self.accumulated |= accumulates
        return True


class ForwardReads(Reads):
    """Programs and forward mode refuse a PyLayer on their values, however it comes by them."""

    def see_values(self, tensors: Sequence[Tensor]) -> None:
        steps.check_opaque("a PyLayer", tensors, True)
        super().see_values(tensors)


def _sum_of(leaf: State) -> tuple[Tensor | None, int]:
    return leaf.grad, 0 if leaf.grad is None else leaf.grad._storage.version


class Closure:
    """What a PyLayer's `forward` has read beside its arguments and its declared constants.

    `backward` cannot return their gradients. It can add them to `grad` itself, as recomputation does.
    """

    def __init__(self, name: str, reads: Reads, accounted: Container[State | None]) -> None:
        self._name, self._recorded = name, reads.recorded
        self.shapes = {state: shape for state, shape in reads.shapes.items() if state not in accounted}

    def refusal(self, state: State, reason: str) -> RuntimeError:
        tensor = "a tensor" if state.name is None else repr(state.name)
        return RuntimeError(
            f"{self._name}.forward read {tensor} of shape {self.shapes[state]} that needs a gradient but is "
            f"no argument, and {reason}; pass it to apply(), or detach() it if it is a constant"
        )

    def run_backward(self, wanted: Sequence[State], backward: Callable[..., Any], *arguments: Any) -> Any:
        """What `backward` returns, once it has seen to the gradient of each wanted tensor."""
        leaves = {state: leaves_behind([state]) for state in wanted}
        before = {leaf: _sum_of(leaf) for each in leaves.values() for leaf in each}
        reads = Reads()
        returned = reads.during(backward, *arguments)

        def has_changed(leaf: State) -> bool:
            (old, then), (new, now) = before[leaf], _sum_of(leaf)
            return new is not old or now != then

        for state in wanted:
            # A pass over the same computation may rightly find that a tensor had no part in the result.
            replayed = reads.accumulated and (state in reads.shapes or state in self._recorded)
            if not replayed and not any(map(has_changed, leaves[state])):
                raise self.refusal(state, "backward gave it none")
        return returned
