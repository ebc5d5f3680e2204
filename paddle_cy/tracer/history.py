"""Starting, stopping and replacing a tensor's history."""

from __future__ import annotations

from paddle_cy._tensor import Tensor
from paddle_cy.tracer.account import source_of as source_of
from paddle_cy.tracer.tape import State, is_inexact, needs_gradient as needs_gradient, replace_state


def own_state(tensor: Tensor) -> State:
    """The tensor's up-to-date state, which is made if it has none."""
    state = source_of(tensor) or tensor._grad_state
    if state is None:
        tensor._set_grad_state(state := State(False), False)
    return state


def stop(tensor: Tensor) -> None:
    """Keeps gradients from passing through this tensor, even where it is a view."""
    state = tensor._grad_state
    if state is None or state.node is not None:
        replace_state(tensor, state := State(False))
    state.wanted, state.chosen = False, True
    tensor._set_grad_state(state, False)


def start(tensor: Tensor) -> None:
    """Makes a tensor that needs no gradient a leaf that does."""
    if not is_inexact(tensor):
        raise TypeError(f"only a floating tensor can have a gradient, but this one is {tensor.dtype}")
    if not needs_gradient(tensor):
        tensor._leave_root()
        if tensor._grad_state is None or tensor._grad_state.node is not None:
            replace_state(tensor, State(True))
        tensor._grad_state.wanted = True
        tensor._set_grad_state(tensor._grad_state, True)
