"""The classic PyLayer, whose passes work on NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from paddle_cy import autograd
from paddle_cy._array import _dtype, _movement
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._place import CPU, PlaceLike
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.core import LoDTensor
from paddle_cy.ops.creation import array
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.tracer import get_current_tracer


def to_variable(value: ArrayLike, place: PlaceLike | None = None) -> Tensor:
    """A copy of an array that, if it is floating, receives gradients. A tensor is returned as it is."""
    if isinstance(value, Tensor):
        return value
    tensor = array(value, place=place)
    tensor.stop_gradient = _dtype.kind_of(tensor.dtype) != "f"
    return tensor


def _holders(tensors: Sequence[Tensor]) -> tuple[LoDTensor, ...]:
    """Copies, so that nothing the user does to them reaches the graph."""
    return tuple(
        _movement.copy(each, "float32" if each.dtype.name in _dtype.ADD_ON_NAMES else None, CPU).get_tensor()
        for each in tensors
    )


def _tensors(returned: Any, like: Tensor | None) -> list[Tensor | None]:
    place = None if like is None else like.place
    return [None if each is None else array(each, place=place) for each in listed(returned)]


class _Bridge(autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        ctx.layer, *inputs = args
        outputs = _tensors(ctx.layer.forward(_holders(inputs)), inputs[0] if inputs else None)
        if any(each is None for each in outputs):
            raise TypeError(f"{ctx.layer.__name__}.forward must return arrays, got None")
        ctx.save_for_backward(*inputs, *outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if autograd.is_grad_enabled():
            raise NotImplementedError(
                f"{ctx.layer.__name__} works on arrays, so its gradient cannot be differentiated; "
                "use autograd.PyLayer"
            )
        return _tensors(ctx.layer.backward(_holders((*ctx.saved_tensor(), *grads))), grads[0])


class PyLayer:
    """Subclass it with static `forward(inputs)` and `backward(inputs)`, and call an instance.

    Both get one tuple of LoDTensors, which NumPy can read, and return an array or a list of them.
    `backward`'s tuple holds the inputs, the outputs and the outputs' gradients; it returns one array for
    each input. bfloat16 and float8 arrive as float32.
    """

    _bridge: ClassVar[type[_Bridge]] = _Bridge

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._bridge = type(cls.__name__, (_Bridge,), {})  # so that errors name the user's class

    @staticmethod
    def forward(inputs: tuple[LoDTensor, ...]) -> Any:
        raise NotImplementedError("a PyLayer must define a static forward(inputs)")

    @staticmethod
    def backward(inputs: tuple[LoDTensor, ...]) -> Any:
        raise NotImplementedError("a PyLayer must define a static backward(inputs)")

    def __call__(self, *inputs: Any) -> list[Tensor]:
        """Takes the tensors one by one or as a list, and returns a list."""
        return get_current_tracer().py_trace(self, listed(inputs[0]) if len(inputs) == 1 else inputs)

    @classmethod
    def _run_traced(cls, inputs: Sequence[ArrayLike]) -> list[Tensor]:
        outputs: list[Tensor] = cls._bridge.apply(cls, *map(as_tensor, inputs))
        return outputs
