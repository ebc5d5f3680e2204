"""Penalties on parameters, for an optimiser's `weight_decay` or a ParamAttr's `regularizer`."""

from __future__ import annotations

from paddle_cy._tensor import Tensor
from paddle_cy.nn._options import in_range
from paddle_cy.ops.elementwise import sign

__all__ = ["L1Decay", "L2Decay", "WeightDecayRegularizer"]


class WeightDecayRegularizer:
    """The base of the penalties."""

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = in_range("the weight decay", coeff)

    def _gradient(self, values: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no rule; use L1Decay or L2Decay")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._coeff})"


class L1Decay(WeightDecayRegularizer):
    """Adds `coeff` times the parameter's sign to its gradient."""

    def _gradient(self, values: Tensor) -> Tensor:
        return sign(values) * self._coeff


class L2Decay(WeightDecayRegularizer):
    """Adds `coeff` times the parameter to its gradient, as a plain number for `weight_decay` does."""

    def _gradient(self, values: Tensor) -> Tensor:
        return values * self._coeff
