"""Parameter, the tensor that a layer learns, and the attributes that it is made with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeAlias

from paddle_cy._array import _dtype
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._place import PlaceLike
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DTypeLike
from paddle_cy.nn._modes import bookkeeping
from paddle_cy.ops.creation import to_tensor
from paddle_cy.tracer import history
from paddle_cy.tracer.tape import State

Fill: TypeAlias = Callable[[Tensor], object]


class ParamAttr:
    """How a layer makes one of its parameters: what `weight_attr` and `bias_attr` take."""

    def __init__(
        self, name: str | None = None, initializer: Fill | None = None, *, trainable: bool = True
    ) -> None:
        self.name, self.initializer, self.trainable = name, initializer, trainable


# A name or an initialiser stands for a ParamAttr with only that. False asks for no parameter.
AttrLike: TypeAlias = ParamAttr | Fill | str | bool | None


def as_attr(attr: AttrLike) -> ParamAttr:
    if isinstance(attr, ParamAttr):
        return attr
    if attr is None or attr is True:
        return ParamAttr()
    if isinstance(attr, str):
        return ParamAttr(attr)
    if not callable(attr):
        raise TypeError(f"expected a ParamAttr, an initialiser or a name for this parameter, got {attr!r}")
    return ParamAttr(initializer=attr)


def _refuse_stale_graph(grad: Tensor) -> NoReturn:
    raise RuntimeError(
        f"a parameter of shape {grad.shape} changed dtype or place after this graph was recorded"
    )


class Parameter(Tensor):
    """A copy of `data` that needs a gradient, registers on a Layer, and hashes by identity.

    >>> pc.nn.Parameter([1.0, 2.0]).stop_gradient
    False
    """

    def __new__(
        cls,
        data: ArrayLike,
        dtype: DTypeLike = None,
        place: PlaceLike | None = None,
        *,
        trainable: bool = True,
        name: str | None = None,
    ) -> Self:
        values = to_tensor(data, dtype, place)
        self = Tensor.__new__(cls, values, None, values.place)
        self.stop_gradient = not trainable or _dtype.kind_of(self.dtype) not in "fc"
        if name is not None:
            self.name = name
        return self

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "name": self.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    @property
    def trainable(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable

    def set_value(self, value: ArrayLike) -> None:
        """Overwrites the values with others of the same shape, outside any gradient history."""
        values = fitted(value, self, self.name)
        with bookkeeping:
            self[...] = values

    def _become(self, values: Tensor, grad: Tensor | None) -> None:
        """Takes over fresh memory of another dtype or place, and stays the object that optimisers hold."""
        old = history.own_state(self)
        new = State(old.wanted)
        new.chosen, new.hooks, new.grad = old.chosen, old.hooks, grad
        old.hooks, old.grad = {None: _refuse_stale_graph}, None
        self._rebind(values)
        history.replace_state(self, new)


def fitted(value: ArrayLike, target: Tensor, name: str) -> Tensor:
    """`value` as a tensor, once it is known that it can be assigned to the whole of `target`."""
    values = as_tensor(value)
    if values.shape != target.shape:
        raise ValueError(f"{name} has shape {target.shape}, but the value for it has {values.shape}")
    if not _dtype.can_cast(values.dtype, target.dtype, "same_kind") and (
        _dtype.kind_of(values.dtype) != _dtype.kind_of(target.dtype)
    ):
        raise TypeError(f"{name} is {target.dtype}, which cannot take a value of {values.dtype}")
    if target._readonly:
        raise ValueError(f"{name} is read-only")
    return values
