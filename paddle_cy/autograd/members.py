"""Tensor's gradient members."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from paddle_cy._array import _movement
from paddle_cy._array._strided import alias
from paddle_cy._tensor import Tensor, attach, method
from paddle_cy._typing import ArrayLike
from paddle_cy.autograd import gradients
from paddle_cy.tracer import history
from paddle_cy.tracer.account import Follower
from paddle_cy.tracer.observers import observers, tell
from paddle_cy.tracer.tape import State, stagers
from paddle_cy.tracer.tracer import get_current_tracer


def _get_stop_gradient(self: Tensor) -> bool:
    """False for a tensor that needs a gradient. Clearing it makes a leaf; setting it cuts the history."""
    return not history.needs_gradient(self)


def _is_only_view(x: Tensor) -> bool:
    """Whether nothing else can reach what it was cut from, as when `tile` reshapes a result of its own."""
    holds = 2  # the view's, and the argument's
    for each in observers.get():
        cell = each.cells.get(x) if isinstance(each, Follower) else None
        while cell is not None and cell.cut is not None:
            holds, cell = holds + (cell.origin is x._root), cell.cut.parent
    return x._root is not None and sys.getrefcount(x._root) == holds


def _set_stop_gradient(self: Tensor, stop_gradient: bool) -> None:
    tell("see_flag", self, bool(stop_gradient))
    if stop_gradient and not self._readonly and _is_only_view(self):
        self._leave_root()  # or it could not be written to, for the sake of that base's history
    (history.stop if stop_gradient else history.start)(self)
    history.own_state(self).chosen = True


def _get_grad(self: Tensor) -> Tensor | None:
    """The sum of the gradients that backward passes have left on a leaf, or None."""
    state: State | None = self._grad_state
    return None if state is None else state.grad


def _set_grad(self: Tensor, grad: Tensor | None) -> None:
    if grad is not None:
        if not isinstance(grad, Tensor):
            raise TypeError(f"a gradient is a tensor or None, got {type(grad).__name__}")
        if grad is _get_grad(self):  # `t.grad *= 2` ends here
            return
        if grad.shape != self.shape:
            raise ValueError(f"a gradient of shape {grad.shape} does not fit a tensor of shape {self.shape}")
        # Later passes add to it in place.
        grad = _movement.copy(grad, self.dtype, self.place)
    history.own_state(self).grad = grad


def _get_name(self: Tensor) -> str:
    """A name, made on first use unless one was set."""
    state = history.own_state(self)
    if state.name is None:
        state.name = get_current_tracer().generate_unique_name()
    return state.name


def _set_name(self: Tensor, name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a name is a string, got {name!r}")
    history.own_state(self).name = name


def _is_leaf(self: Tensor) -> bool:
    """Whether the tensor has no gradient history."""
    state = history.source_of(self)
    return state is None or state.node is None


attach("stop_gradient", property(_get_stop_gradient, _set_stop_gradient))
attach("grad", property(_get_grad, _set_grad))
attach("name", property(_get_name, _set_name))
attach("is_leaf", property(_is_leaf))


@method
def backward(self: Tensor, grad_tensor: ArrayLike | None = None, retain_graph: bool = False) -> None:
    """Adds to the `grad` of every leaf behind this tensor, starting from `grad_tensor` or from ones.

    >>> x = pc.to_tensor([1.0, 2.0], stop_gradient=False)
    >>> (x * x).sum().backward()
    >>> x.grad
    Tensor([2., 4.], dtype=float32)
    """
    gradients.backward(self, [grad_tensor], retain_graph)


@method
def clear_gradient(self: Tensor, set_to_zero: bool = True) -> None:
    """Zeroes `grad`, or with False sets it to None."""
    if (grad := _get_grad(self)) is not None:
        if set_to_zero:
            alias(grad)[...] = 0
        else:
            self._grad_state.grad = None


attach("_clear_gradient", clear_gradient)
attach("clear_grad", clear_gradient)


def _state_for(tensor: Tensor, action: str) -> State:
    if type(tensor) in stagers:
        raise NotImplementedError(f"a program has no Python in it, so it cannot {action} a Variable")
    state = history.source_of(tensor)
    if state is None:
        raise RuntimeError(f"cannot {action} a tensor with stop_gradient=True")
    tell("see_hook", tensor)
    return state


@method
def retain_grads(self: Tensor) -> None:
    """Has backward passes leave a `grad` on this tensor although it is no leaf."""
    _state_for(self, "retain the gradient of").retains = True


class HookHandle:
    """What `register_hook` returns."""

    def __init__(self, hooks: dict[object, Any]) -> None:
        self._hooks, self._key = hooks, object()

    def remove(self) -> bool:
        """Takes the hook off, and tells whether it was still on."""
        return self._hooks.pop(self._key, None) is not None


@method
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
    """Calls `hook` once in each backward pass with this tensor's gradient. A returned tensor replaces it."""
    if not callable(hook):
        raise TypeError(f"a hook must be callable, got {hook!r}")
    state = _state_for(self, "register a hook on")
    if state.hooks is None:
        state.hooks = {}
    handle = HookHandle(state.hooks)
    state.hooks[handle._key] = hook
    return handle
