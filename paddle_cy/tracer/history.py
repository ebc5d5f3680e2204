"""Giving tensors their histories: results, views that follow their root, and writes as functional ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from paddle_cy._array import _movement, _views
from paddle_cy._array._strided import alias
from paddle_cy._exchange._convert import adopt
from paddle_cy._registry import OPERAND, OPS, Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.tape import OpNode, State


def root_of(tensor: Tensor) -> Tensor:
    """The tensor that a view was first cut from, and for any other the tensor itself."""
    return tensor if tensor._root is None else tensor._root


def has_inexact_dtype(tensor: Tensor) -> bool:
    """Whether it is floating or complex, as whatever has a derivative is."""
    return tensor.dtype.kind not in "biu"


def needs_gradient(tensor: Tensor) -> bool:
    """The opposite of `stop_gradient`."""
    root, state = tensor._root, tensor._grad_state
    if root is None:
        return state is not None and state.wanted
    return not is_stopped(tensor) and needs_gradient(root)


def is_stopped(tensor: Tensor) -> bool:
    """Whether `stop` has been called on the tensor, which matters where it is a view."""
    state = tensor._grad_state
    return state is not None and state.chosen and not state.wanted


def source_of(operand: Any) -> State | None:
    """The up-to-date state of an operand that needs a gradient, and None for any other."""
    if not isinstance(operand, Tensor) or not operand._traced:
        return None
    root, state = operand._root, operand._grad_state
    if root is None:
        return state if state.wanted else None
    if not needs_gradient(operand):
        return None
    if state is None or state.base is not root._grad_state:
        _follow_root(operand, root)
    fresh: State = operand._grad_state
    return fresh


def own_state(tensor: Tensor) -> State:
    """The tensor's up-to-date state, which is made if it has none."""
    state = source_of(tensor) or tensor._grad_state
    if state is None:
        state = State(False)
        tensor._set_grad_state(state, False)
    return state


def replace_state(tensor: Tensor, state: State) -> None:
    """Hooks and gradients belong to the old value; the name and `retain_grads` belong to the tensor."""
    old, root = tensor._grad_state, tensor._root
    if old is not None:
        state.name, state.retains = old.name, old.retains
    if root is not None:
        state.base = root._grad_state
    tensor._set_grad_state(state, state.wanted)


def stop(tensor: Tensor) -> None:
    """Keeps gradients from passing through this tensor, even where it is a view."""
    state = tensor._grad_state
    if state is None or state.node is not None:
        state = State(False)
        replace_state(tensor, state)
    state.wanted, state.chosen = False, True
    tensor._set_grad_state(state, False)


def start(tensor: Tensor) -> None:
    """Makes a tensor that needs no gradient a leaf that does."""
    if not has_inexact_dtype(tensor):
        raise TypeError(f"only a floating tensor can have a gradient, but this one is {tensor.dtype}")
    if not needs_gradient(tensor):
        tensor._leave_root()
        if tensor._grad_state is None or tensor._grad_state.node is not None:
            replace_state(tensor, State(True))
        tensor._grad_state.wanted = True
        tensor._set_grad_state(tensor._grad_state, True)


def record(
    op: Op, inputs: Sequence[Any], attrs: dict[str, Any], result: Tensor, sources: Sequence[State | None]
) -> None:
    """Notes that `result` has the values of `op` on the inputs, whose states were `sources`."""
    replace_state(result, State(True, OpNode(op, inputs, attrs, result, sources)))


def refuse_complex(name: str, operands: Sequence[Any]) -> None:
    for operand in operands:
        if isinstance(operand, Tensor) and operand.dtype.kind == "c":
            raise NotImplementedError(f"{name} has no gradient for complex values; detach() its operands")


# Any view is a gather from its flattened root, and a write through it a scatter. That is slower than the
# ops that made the view, so it serves only where the root's history has changed since.


def _positions(view: Tensor, root: Tensor) -> Tensor:
    """The flat C-order position in the root of each of the view's elements."""
    if view._storage is not root._storage:
        raise RuntimeError(f"this view of shape {view.shape} is from before its base changed dtype or place")
    if view.dtype != root.dtype:
        raise NotImplementedError(
            f"a gradient cannot pass between {root.dtype} and a {view.dtype} view of it"
        )
    offsets = np.array(view._offset - root._offset, np.int64)
    for length, stride in zip(view.shape, view.strides, strict=True):
        offsets = offsets[..., None] + np.arange(length) * stride
    if root.is_contiguous() or not view.size:
        return adopt(offsets // root.itemsize)

    weights = np.cumprod((1, *root.shape[:0:-1]))[::-1]
    axes = [axis for axis in zip(root.strides, root.shape, weights, strict=True) if axis[1] > 1]
    axes.sort(key=lambda axis: abs(axis[0]))
    extent = root.itemsize
    for stride, length, _ in axes:
        if abs(stride) < extent:
            raise NotImplementedError(
                f"a gradient cannot follow views of a tensor whose strides {root.strides} overlap or "
                "interleave; use a copy() of it"
            )
        extent += abs(stride) * (length - 1)
        offsets = offsets - min(stride, 0) * (length - 1)
    positions = np.zeros_like(offsets)
    for stride, length, weight in reversed(axes):
        index, offsets = np.divmod(offsets, abs(stride))
        positions += weight * (index if stride > 0 else length - 1 - index)
    return adopt(positions)


def _flat_outline(root: Tensor) -> Tensor:
    """Carries the history of the flattened root. No rule reads its values."""
    return alias(_views.broadcast_to(_movement.empty((), root.dtype, root.place), root.size))


def _flattened(root: Tensor) -> Tensor:
    flat = _flat_outline(root)
    if source := source_of(root):
        record(OPS["reshape"], (root,), {"shape": flat.shape}, flat, (source,))
        flat._grad_state.node.lasting = True
    return flat


def _follow_root(view: Tensor, root: Tensor) -> None:
    positions, flat = _positions(view, root), _flattened(root)
    record(OPS["getitem"], (flat, positions), {"key": (OPERAND,)}, view, (source_of(flat), None))


def write(op: Op, inputs: Sequence[Any], attrs: dict[str, Any], sources: Sequence[State | None]) -> Tensor:
    """Runs `setitem`, and gives the destination's root the history of a `scatter`."""
    target: Tensor = inputs[0]
    value, indices = inputs[1], inputs[2:]
    root = root_of(target)
    base = source_of(root)
    if base is not None and base.node is None:
        raise ValueError(
            f"cannot write in place to a leaf of shape {root.shape} that needs a gradient, "
            "except under no_grad()"
        )
    if root is not target and is_stopped(target):
        raise RuntimeError(
            "cannot write through a view that stops gradients while they are being recorded for its "
            "base or the value; write under no_grad(), or through a fresh view"
        )
    refuse_complex(op.name, (root, value))
    if root is target:
        op.run(tuple(inputs), attrs)
        record(OPS["scatter"], inputs, attrs, root, sources)
        return root

    positions = OPS["getitem"].run((_positions(target, root), *indices), attrs)
    before, after = _flattened(root), _flat_outline(root)
    op.run(tuple(inputs), attrs)
    scattered = (source_of(before), sources[1], None)
    record(OPS["scatter"], (before, value, positions), {"key": (OPERAND,)}, after, scattered)
    record(OPS["reshape"], (after,), {"shape": root.shape}, root, (source_of(after),))
    return target
