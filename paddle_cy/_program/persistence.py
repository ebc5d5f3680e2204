"""Which tensors a program reads afresh in each run: parameters, buffers and those that need a gradient."""

from __future__ import annotations

import weakref

from paddle_cy._tensor import Tensor
from paddle_cy.tracer.tape import needs_gradient, root_of

_buffers: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def mark_persistent(tensor: Tensor) -> None:
    """Says that a tensor is a layer's state, although it is no Parameter."""
    _buffers[id(tensor)] = tensor


def is_state(tensor: Tensor) -> bool:
    """Whether a tensor is a parameter, a buffer or a leaf that needs a gradient, whatever it was made of."""
    is_leaf = tensor._root is None and needs_gradient(tensor) and tensor._grad_state.node is None
    return type(tensor) is not Tensor or id(tensor) in _buffers or is_leaf


def is_persistent(tensor: Tensor) -> bool:
    """Whether a program refers to the tensor itself, and not to a copy of the values that it has now."""
    root = root_of(tensor)
    is_held = type(root) is not Tensor or id(root) in _buffers or id(tensor) in _buffers
    return is_held or needs_gradient(tensor)
