"""Tensors that a PyLayer reaches through a closure or an attribute, and not as its arguments."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from typing import Any

from paddle_cy._registry import Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer import steps
from paddle_cy.tracer.cells import ByIdentity
from paddle_cy.tracer.engine import states_behind
from paddle_cy.tracer.history import source_of
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.observers import Observer, observers
from paddle_cy.tracer.scope import call_with
from paddle_cy.tracer.tape import State, grad_enabled, is_inexact, root_of, state_numbers


class Reads(Observer):
    """Notes the tensors that need a gradient, and of which a call makes floating values.

    Where those values go is not followed. `no_grad()`, `detach()` and NumPy are all usual ways to compute
    a PyLayer's output, so none of them shows that a tensor was meant as a constant.
    """

    def __init__(self) -> None:
        self.shapes: dict[State, tuple[int, ...]] = {}
        self.recorded: set[State] = set()  # those that it read with gradients on

    def _note(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            if state := source_of(tensor):
                self.shapes[state] = tensor.shape
                if grad_enabled.get():
                    self.recorded.add(state)

    def see(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], result: Any, prepared: Any) -> None:
        read = [each for each in inputs[op.writes or op.detaches :] if isinstance(each, Tensor)]
        if any(map(is_inexact, inputs[:1] if op.writes else listed(result))):
            self.see_values(read)

    def see_values(self, tensors: Sequence[Tensor]) -> None:
        self._note(tensors)

    def check_opaque(self, what: str, tensors: Sequence[Tensor], floating: bool | None) -> None:
        if floating:
            self._note(tensors)

    def see_opaque(self, tensors: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        self._note(results)  # an inner PyLayer's history has what it read with gradients off


class ForwardReads(Reads):
    """Programs and forward mode refuse a PyLayer on their values, however it comes by them."""

    def __init__(self) -> None:
        super().__init__()
        self.start = next(state_numbers)
        self.new_leaves: dict[State, weakref.ref[Tensor]] = {}
        self._detached_from = ByIdentity()

    def _note(self, tensors: Sequence[Tensor]) -> None:
        super()._note(tensors)
        for root in map(root_of, tensors):
            if (state := source_of(root)) and state.node is None and state.number > self.start:
                self.new_leaves[state] = weakref.ref(root)

    def see(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], result: Any, prepared: Any) -> None:
        super().see(op, inputs, attrs, result, prepared)
        if op.detaches:
            self._detached_from.set(result, inputs[0]._grad_state)

    def see_values(self, tensors: Sequence[Tensor]) -> None:
        steps.check_opaque("a PyLayer", tensors, True)
        super().see_values(tensors)

    def number_of(self, output: Tensor) -> int | None:
        """That of the state which an output has, or had before it was detached."""
        state = source_of(output) or self._detached_from.get(output)
        return None if state is None else state.number


class BackwardReads(Reads):
    """Also notes the backward passes that the call runs."""

    def __init__(self) -> None:
        super().__init__()
        self.reached: set[State] = set()  # by a `backward()`
        self.passed_over: set[State] = set()  # behind the outputs of a `pc.grad`, which fills no `grad`
        self.targets: set[State] = set()  # the inputs of a `pc.grad`

    def see_backward(self, seeds: Sequence[State], targets: Collection[State] | None) -> None:
        (self.reached if targets is None else self.passed_over).update(states_behind(seeds))
        self.targets.update(targets or ())


def _sum_of(leaf: State) -> tuple[Tensor | None, int]:
    return leaf.grad, 0 if leaf.grad is None else leaf.grad._storage.version


class Closure:
    """What a PyLayer's `forward` has read beside its arguments and its declared constants.

    `backward` cannot return their gradients. It can add them to `grad` itself, as recomputation does.
    """

    def __init__(
        self, name: str, reads: ForwardReads, accounted: Container[State | None], outputs: Sequence[Tensor]
    ) -> None:
        self._name, self._start, self._accounted = name, reads.start, accounted
        self._new_leaves = reads.new_leaves
        self.shapes = {
            origin: reads.shapes.get(origin, reads.shapes[state])
            for origin, state in self._origins(reads.shapes).items()
            if not self._is_temporary(origin)
        }
        self._recorded = set(self._origins(reads.recorded))
        # The states themselves would keep alive a graph that `forward` has let go of.
        self._outputs = {reads.number_of(each) for each in outputs if is_inexact(each)}

    def _origins(self, states: Iterable[State]) -> dict[State, State]:
        """The leaves and the states from before `forward` that these lead to, each with one that does.

        An old tensor may have a new state: a write makes one, as does a view that catches up with its root.
        """
        found, seen = {}, set()
        for first in states:
            unvisited = [first]
            while unvisited:
                state = unvisited.pop()
                if state in seen or state in self._accounted:
                    continue
                seen.add(state)
                if state.node is None or state.number < self._start:
                    found[state] = first
                else:
                    unvisited += filter(None, state.node.sources)
        return found

    def _is_temporary(self, state: State) -> bool:
        """Whether `forward` made this leaf and nobody is left to read its `grad`."""
        return state in self._new_leaves and self._new_leaves[state]() is None

    def _is_stand_in(self, state: State, reads: BackwardReads) -> bool:
        """Whether `forward` made this leaf, and no Parameter, for `backward` to ask `pc.grad` about."""
        return (
            state in reads.targets and state in self._new_leaves and type(self._new_leaves[state]()) is Tensor
        )

    def _replayed(self, reads: BackwardReads) -> set[State]:
        """What a `backward()` has reached, or has rightly found to have no part in the result."""
        if not reads.reached:
            return set()
        recorded = set(self._origins(reads.recorded))
        if self._outputs <= {state.number for state in reads.reached}:
            recorded |= self._recorded  # the pass went through the graph that `forward` kept
        return reads.reached | (recorded - reads.passed_over)

    def refusal(self, state: State, reason: str) -> RuntimeError:
        tensor = "a tensor" if state.name is None else repr(state.name)
        return RuntimeError(
            f"{self._name}.forward read {tensor} of shape {self.shapes[state]} that needs a gradient but is "
            f"no argument, and {reason}; pass it to apply(). If it is a constant, give it to "
            "ctx.mark_non_differentiable, or detach() it before any other op, as in w.detach().T; "
            "no_grad() and detaching a result do not count"
        )

    def run_backward(self, wanted: Sequence[State], backward: Callable[..., Any], *arguments: Any) -> Any:
        """What `backward` returns, once it has seen to the gradient of each wanted tensor."""
        leaves = {state: [s for s in states_behind([state]) if s.wanted and not s.node] for state in wanted}
        before = {leaf: _sum_of(leaf) for each in leaves.values() for leaf in each}
        reads = BackwardReads()
        returned = call_with(observers, (*observers.get(), reads), backward, *arguments)
        replayed = self._replayed(reads)

        def has_changed(leaf: State) -> bool:
            (old, then), (new, now) = before[leaf], _sum_of(leaf)
            return new is not old or now != then

        for state in wanted:
            if state in replayed or self._is_temporary(state) or self._is_stand_in(state, reads):
                continue
            filled = list(map(has_changed, leaves[state]))
            if not all(filled):
                partly = "backward filled the grad of only some of the leaves that it came from"
                raise self.refusal(state, partly if any(filled) else "backward gave it none")
        return returned
