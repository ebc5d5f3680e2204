"""The backward pass: orders the tape's nodes by their dependencies and runs them, with no recursion."""

from __future__ import annotations

import os
from _thread import RLock  # `threading` would add a millisecond to every import
from collections import deque
from collections.abc import Collection, Sequence

from paddle_cy._array import _movement
from paddle_cy._array._strided import alias
from paddle_cy._registry import OPS
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.autocast import autocast_policy
from paddle_cy.tracer.observers import observer, observers
from paddle_cy.tracer.tape import Node, State, grad_enabled

# Backward passes on several threads may end at the same leaf, and `+=` releases the GIL.
_accumulating = RLock()


def _renew_lock() -> None:
    global _accumulating
    _accumulating = RLock()


os.register_at_fork(after_in_child=_renew_lock)


def _ordered(seeds: Sequence[State]) -> list[Node]:
    """The nodes behind the seeds, each before those that made its operands."""
    waiting = {state.node: 0 for state in seeds if state.node is not None}
    unvisited = list(waiting)
    while unvisited:
        for source in unvisited.pop().sources:
            if source is not None and (node := source.node) is not None:
                if node in waiting:
                    waiting[node] += 1
                else:
                    waiting[node] = 1
                    unvisited.append(node)
    ready = deque(node for node, count in waiting.items() if not count)
    order = []
    while ready:
        order.append(ready.popleft())
        for source in order[-1].sources:
            if source is not None and (node := source.node) is not None:
                waiting[node] -= 1
                if not waiting[node]:
                    ready.append(node)
    return order


def states_behind(seeds: Sequence[State]) -> set[State]:
    """All that the seeds were made from."""
    return {source for node in _ordered(seeds) for source in node.sources if source is not None}


def leaves_behind(seeds: Sequence[State]) -> set[State]:
    """The leaves that a backward pass from the seeds would reach."""
    return {state for state in (*seeds, *states_behind(seeds)) if state.node is None}


def _freed(node: Node) -> RuntimeError:
    return RuntimeError(
        f"the graph through {node.name} was freed by an earlier backward pass; "
        "pass retain_graph=True to that one"
    )


def _plan(order: list[Node], targets: Collection[State] | None) -> dict[Node, list[int]]:
    """For each node that has to run, the operands whose gradients lead to a target or to any leaf."""
    plan: dict[Node, list[int]] = {}
    for node in reversed(order):
        wanted = [
            position
            for position, source in enumerate(node.sources)
            if source is not None
            and source.wanted
            and (targets is None or source in targets or source.node in plan)
        ]
        if wanted:
            if node.released:
                raise _freed(node)
            if targets is not None:
                node.check_returns(wanted)
            plan[node] = wanted
    return plan


def _after_hooks(state: State, grad: Tensor) -> Tensor:
    """A hook gets a copy, because one tensor may be the gradient of several."""
    for hook in list(state.hooks.values() if state.hooks else ()):
        given = grad.copy()
        returned = hook(given)
        if returned is not None and not isinstance(returned, Tensor):
            raise TypeError(f"a gradient hook must return a tensor or None, got {type(returned).__name__}")
        if returned is not None and (returned.shape, returned.place) != (grad.shape, grad.place):
            raise ValueError(
                f"a gradient hook returned shape {returned.shape} on {returned.place!r} "
                f"for a gradient of shape {grad.shape} on {grad.place!r}"
            )
        grad = given if returned is None else returned.astype(grad.dtype, copy=False)
    return grad


class Engine:
    """Runs backward passes."""

    def _gradients(
        self,
        seeds: Sequence[tuple[State, Tensor]],
        targets: Collection[State] | None,
        retain_graph: bool,
        create_graph: bool,
    ) -> dict[State, Tensor]:
        """The gradients of the targets, or for None of the leaves and of the tensors that retain theirs."""
        watching = observer.get() and [each for each in observers() if each.check_backward(targets is None)]
        watched = observer.set(watching[0] if watching else None)
        recording, casting = grad_enabled.set(create_graph), autocast_policy.set(None)
        try:
            found = self._run(seeds, targets, retain_graph)
            for each in watching or ():
                each.see_backward([state for state, _ in seeds], targets)
            return found
        finally:
            autocast_policy.reset(casting)
            grad_enabled.reset(recording)
            observer.reset(watched)

    def _run(
        self, seeds: Sequence[tuple[State, Tensor]], targets: Collection[State] | None, retain_graph: bool
    ) -> dict[State, Tensor]:
        order = _ordered([state for state, _ in seeds])
        plan = _plan(order, targets)
        pending: dict[Node | None, dict[State, Tensor]] = {}  # the leaves wait under None
        found = {}

        def add(state: State, grad: Tensor) -> None:
            grads = pending.setdefault(state.node, {})
            grads[state] = grads[state] + grad if state in grads else grad

        for state, grad in seeds:
            add(state, grad)
        for node in (*order, None):
            grads = pending.pop(node, {})
            for state, grad in grads.items():
                if state.hooks:
                    grads[state] = grad = _after_hooks(state, grad)
                if (node is None or state.retains) if targets is None else state in targets:
                    found[state] = grad
            if node is not None and node in plan:
                if grads and node.released:  # by a pass that a hook or a PyLayer has run meanwhile
                    raise _freed(node)
                wanted = plan[node]
                for position, result in zip(
                    wanted, node.backward(grads, wanted) if grads else (), strict=False
                ):
                    source = node.sources[position]
                    if source is not None and result is not None:
                        add(source, result)
                if not retain_graph:
                    node.release()
        return found

    def _backward(self, seeds: Sequence[tuple[State, Tensor]], retain_graph: bool) -> None:
        """Adds to `grad` only once the whole pass has succeeded."""
        found = self._gradients(seeds, None, retain_graph, False)
        with _accumulating:
            # A seed, or what a hook returned, may be one of the sums that are about to grow.
            sums = {id(state.grad._storage) for state in found if state.grad is not None}
            for state, grad in found.items():
                if id(grad._storage) in sums:
                    found[state] = _movement.copy(grad)
            for state, grad in found.items():
                if state.grad is None:
                    state.grad = _movement.copy(grad)
                else:
                    OPS["add"].run((state.grad, alias(grad)), {"out": state.grad})
