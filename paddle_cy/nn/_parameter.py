"""Parameter, the tensor that a layer learns, and the attributes that it is made with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeAlias

from paddle_cy._array import _dtype
from paddle_cy._place import PlaceLike
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DTypeLike
from paddle_cy.nn._options import in_range
from paddle_cy.ops.creation import to_tensor
from paddle_cy.ops.members import fitted
from paddle_cy.tracer import history
from paddle_cy.tracer.tape import State, replace_state
from paddle_cy.tracer.tracer import get_current_tracer

Fill: TypeAlias = Callable[[Tensor], object]


def unique_name(key: str) -> str:
    return get_current_tracer()._name_scope.generate(key)


class ParamAttr:
    """How a layer makes one of its parameters: what `weight_attr` and `bias_attr` take.

    `learning_rate` multiplies the optimiser's, and `regularizer` stands in for its `weight_decay`.
    `need_clip=False` keeps the gradient from its `grad_clip`. `do_model_average` has no effect.
    """

    # An instance holds only those that differ, as do the pickles of version 0.1.
    learning_rate: float = 1.0
    regularizer: Any = None
    need_clip = True

    def __init__(
        self,
        name: str | None = None,
        initializer: Fill | None = None,
        *,
        trainable: bool = True,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        self.name, self.initializer, self.trainable = name, initializer, trainable
        if regularizer is not None and not hasattr(regularizer, "_gradient"):
            raise TypeError(f"a regularizer is such as regularizer.L2Decay(0.01), got {regularizer!r}")
        rate = in_range("learning_rate", learning_rate)
        given = {"learning_rate": rate, "regularizer": regularizer, "need_clip": bool(need_clip)}
        vars(self).update({key: value for key, value in given.items() if value != getattr(ParamAttr, key)})

    def _make(self, values: Tensor, name: str) -> Parameter:
        parameter = Parameter(values, trainable=self.trainable, name=name)
        if self.learning_rate != 1:
            parameter.optimize_attr["learning_rate"] = self.learning_rate
        vars(parameter).update(
            {key: vars(self)[key] for key in ("regularizer", "need_clip") if key in vars(self)}
        )
        return parameter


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

    # What the optimisers read, as a ParamAttr set them.
    regularizer: Any = None
    need_clip = True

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

    def __hash__(self) -> int:
        return id(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "name": self.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def __deepcopy__(self, memo: dict[int, Any], /) -> Self:
        """The copy has a name of its own, under which an optimiser saves its state."""
        twin = super().__deepcopy__(memo)
        twin.name = self.name + unique_name("_deepcopy")
        return twin

    @property
    def optimize_attr(self) -> dict[str, float]:
        """Its "learning_rate" multiplies the optimiser's for this parameter."""
        settings: dict[str, float] = vars(self).setdefault("optimize_attr", {"learning_rate": 1.0})
        return settings

    @optimize_attr.setter
    def optimize_attr(self, settings: dict[str, float]) -> None:
        vars(self)["optimize_attr"] = settings

    @property
    def trainable(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable

    def set_value(self, value: ArrayLike) -> None:
        """Overwrites the values with others of the same shape, outside any gradient history."""
        super().set_value(fitted(value, self, self.name))

    def _become(self, values: Tensor, grad: Tensor | None) -> None:
        """Takes over fresh memory of another dtype or place, and stays the object that optimisers hold."""
        old = history.own_state(self)
        new = State(old.wanted)
        new.chosen, new.hooks, new.grad = old.chosen, old.hooks, grad
        old.hooks, old.grad = {None: _refuse_stale_graph}, None
        self._rebind(values)
        replace_state(self, new)
