"""The tape: a tensor's gradient state, the nodes that link states, and the tensors that nodes save."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from paddle_cy._array import _movement, _views
from paddle_cy._array._strided import alias
from paddle_cy._place import Place
from paddle_cy._registry import Op
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType

grad_enabled: ContextVar[bool] = ContextVar("grad_enabled", default=True)

RESULT = -1  # the result's position among an op's operands
state_numbers = itertools.count()


class Derivative(Protocol):
    """How an op differentiates. `ops/derivatives.py` has the kinds, each giving both modes from one rule."""

    def reads(self, wanted: Sequence[int], count: int) -> Container[int]:
        """Which of `count` operands, and whether RESULT, the wanted operands' gradients take values from."""

    def vjp(
        self, grad: Tensor, wanted: Sequence[int], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> list[Tensor]:
        """The gradient of each wanted operand, with that operand's shape, dtype and place."""

    def jvp(
        self,
        op: Op,
        tangents: Sequence[Tensor | None],
        operands: Sequence[Any],
        result: Any,
        attrs: dict[str, Any],
    ) -> Tensor:
        """The result's tangent. An operand's tangent of None is zero."""


class TangentLevel(Protocol):
    """A level of forward mode, which the tape has to reach even from under an op that the level is seeing."""

    def stop(self, tensor: Tensor) -> None:
        """Is told that the user has set the tensor's `stop_gradient`."""

    def share(self, tensor: Tensor, twin: Tensor) -> None:
        """Is told that the tape holds `twin` in the place of `tensor`."""


tangent_levels: ContextVar[tuple[TangentLevel, ...]] = ContextVar("tangent_levels", default=())


class Outline:
    """What a rule may know of an operand whose values it does not read."""

    __slots__ = ("dtype", "place", "shape")

    def __init__(self, shape: tuple[int, ...], dtype: DType, place: Place) -> None:
        self.shape, self.dtype, self.place = shape, dtype, place


def outline_of(tensor: Tensor) -> Outline:
    return Outline(tensor.shape, tensor.dtype, tensor.place)


def zeros_for(like: Tensor | Outline) -> Tensor:
    """Read-only zeros of an operand's shape, dtype and place, in the memory of one element."""
    return _views.broadcast_to(_movement.empty((), like.dtype, like.place, True), like.shape)


class State:
    """One value's place in the graph. A write gives a tensor a new state; a state never refers to it.

    The tracer sees a tensor when its root is marked as traced. A view's state follows from its root's,
    and `base` tells which of the root's states it was made from.
    """

    __slots__ = (
        "__weakref__",
        "base",
        "chosen",
        "grad",
        "hooks",
        "index",
        "name",
        "node",
        "number",
        "retains",
        "wanted",
    )

    def __init__(self, wanted: bool, node: Node | None = None, index: int = 0) -> None:
        self.wanted = wanted  # the opposite of stop_gradient
        self.node = node  # None for a leaf
        self.index = index  # among the node's results
        self.number = next(state_numbers)  # tells the states that a PyLayer made from those it found
        self.base: State | None = None
        self.chosen = False  # whether the user set stop_gradient
        self.retains = False
        self.name: str | None = None
        self.grad: Tensor | None = None
        self.hooks: dict[object, Callable[[Tensor], Tensor | None]] | None = None


class Saved:
    """A tensor kept for a backward pass, with the values that it had then."""

    __slots__ = ("tensor", "version")

    def __init__(self, tensor: Tensor) -> None:
        storage = tensor._storage
        # Writes from outside bump no version, so memory that others can write to is copied.
        self.tensor = _movement.copy(tensor) if storage.borrowed or storage.exports else alias(tensor)
        storage = self.tensor._storage
        self.version = storage.version
        storage.saves += 1
        for level in tangent_levels.get():
            level.share(tensor, self.tensor)

    def __del__(self) -> None:
        if hasattr(self, "version"):
            self.tensor._storage.saves -= 1

    def restore(self, state: State | None, user: str) -> Tensor:
        """The values, with their history while a backward pass is itself being recorded."""
        tensor = self.tensor
        if tensor._storage.version != self.version:
            raise RuntimeError(
                f"a tensor of shape {tensor.shape} that {user} saved for its gradient was changed in place "
                "afterwards; write to a copy of it instead"
            )
        if state is not None and state.wanted and grad_enabled.get():
            tensor = alias(tensor)
            tensor._set_grad_state(state, True)
            for level in tangent_levels.get():
                level.share(self.tensor, tensor)
        return tensor


class Node:
    """One step of a backward pass. `sources` has the state of each operand that needs a gradient."""

    __slots__ = ("name", "released", "sources")

    def __init__(self, name: str, sources: Sequence[State | None]) -> None:
        self.name, self.sources, self.released = name, sources, False

    def backward(self, grads: dict[State, Tensor], wanted: Sequence[int]) -> Sequence[Tensor | None]:
        """The gradients of the wanted operands, from those of the results that got one."""
        raise NotImplementedError

    def check_returns(self, wanted: Sequence[int]) -> None:
        """Raises if `backward` cannot return a wanted gradient, but only add it to `grad`."""

    def release(self) -> None:
        """Lets go of the saved tensors."""
        self.released = True


class OpNode(Node):
    """The node of an op with a Derivative."""

    __slots__ = ("attrs", "lasting", "op", "operands", "result")

    def __init__(
        self,
        op: Op,
        inputs: Sequence[Any],
        attrs: dict[str, Any],
        result: Tensor,
        sources: Sequence[State | None],
    ) -> None:
        self.name, self.sources, self.released = op.name, sources, False
        self.op, self.attrs = op, attrs
        # A view such as `w.T` may be made once and used in every step, as the tensor itself can.
        self.lasting = op.views and result._root is not None
        wanted = [position for position, state in enumerate(sources) if state is not None]
        reads = op.derivative.reads(wanted, len(inputs))
        self.result = Saved(result) if RESULT in reads else outline_of(result)
        self.operands = operands = list(inputs)
        for position, operand in enumerate(inputs):
            if isinstance(operand, Tensor):
                operands[position] = Saved(operand) if position in reads else outline_of(operand)

    def backward(self, grads: dict[State, Tensor], wanted: Sequence[int]) -> Sequence[Tensor | None]:
        ((state, grad),) = grads.items()
        operands = [
            each.restore(source, self.name) if type(each) is Saved else each
            for each, source in zip(self.operands, self.sources, strict=True)
        ]
        result = self.result.restore(state, self.name) if type(self.result) is Saved else self.result
        derivative: Derivative = self.op.derivative
        return derivative.vjp(grad, wanted, operands, result, self.attrs)

    def release(self) -> None:
        if not self.lasting and not self.released:
            self.released = True
            del self.operands, self.result
