"""The update rules. Each works in place, in ops that run on every place."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from paddle_cy._tensor import Tensor
from paddle_cy.ops.elementwise import divide, multiply, sqrt
from paddle_cy.ops.operands import FLOAT32, compute_dtype
from paddle_cy.optimizer import _adam
from paddle_cy.optimizer._base import Optimizer, Slots, in_range


class SGD(Optimizer):
    """Steps against the gradient.

    >>> w = pc.nn.Parameter([1.0])
    >>> optimizer = pc.optimizer.SGD(0.25, [w])
    >>> (w * w).backward()
    >>> optimizer.step()
    >>> w.tolist()
    [0.5]
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: float | None = None,
        grad_clip: None = None,
        multi_precision: bool = True,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, multi_precision)

    def _update(self, values: Tensor, grad: Tensor, slots: Slots) -> None:
        values -= grad * self._learning_rate


class Momentum(Optimizer):
    """Steps against a velocity, which keeps `momentum` of itself and gains each gradient."""

    _tensor_slots = ("velocity",)

    def __init__(
        self,
        learning_rate: float = 0.001,
        momentum: float = 0.9,
        parameters: Iterable[Tensor] | None = None,
        use_nesterov: bool = False,
        weight_decay: float | None = None,
        grad_clip: None = None,
        multi_precision: bool = True,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, multi_precision)
        self._momentum, self._use_nesterov = in_range("momentum", momentum), bool(use_nesterov)

    def _update(self, values: Tensor, grad: Tensor, slots: Slots) -> None:
        velocity = slots["velocity"]
        velocity *= self._momentum
        velocity += grad
        values -= (grad + velocity * self._momentum if self._use_nesterov else velocity) * self._learning_rate


class Adam(Optimizer):
    """Steps against the running mean of the gradient, over the root of the running mean of its square."""

    _tensor_slots = ("moment1", "moment2")

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: float | None = None,
        grad_clip: None = None,
        *,
        multi_precision: bool = True,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, multi_precision)
        self._beta1, self._beta2 = in_range("beta1", beta1, 1), in_range("beta2", beta2, 1)
        self._epsilon = in_range("epsilon", epsilon)

    def _number_slots(self) -> dict[str, float]:
        return {"beta1_pow_acc": self._beta1, "beta2_pow_acc": self._beta2}

    def _fuses(self, values: Tensor) -> bool:
        """The kernel's one pass takes four fifths of the time of three, at 4 million elements."""
        return compute_dtype(values.dtype) != FLOAT32 and super()._fuses(values)

    def _update(self, values: Tensor, grad: Tensor, slots: Slots) -> None:
        first, second = slots["moment1"], slots["moment2"]
        # Both corrections for the moments' start at zero are folded into these two numbers.
        correction = math.sqrt(1 - slots["beta2_pow_acc"])
        epsilon = self._epsilon * correction
        rate = self._learning_rate * correction / (1 - slots["beta1_pow_acc"])
        slots["beta1_pow_acc"] *= self._beta1
        slots["beta2_pow_acc"] *= self._beta2
        if _adam.try_update(values, grad, first, second, self._beta1, self._beta2, epsilon, rate):
            return
        term = grad * (1 - self._beta1)
        first *= self._beta1
        first += term
        multiply(grad, 1 - self._beta2, term)
        term *= grad
        second *= self._beta2
        second += term
        sqrt(second, term)
        term += epsilon
        divide(first, term, term)
        term *= rate
        values -= term


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameter itself, if `apply_decay_param_fun(its name)` agrees."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Tensor] | None = None,
        weight_decay: float = 0.01,
        *,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: None = None,
        multi_precision: bool = True,
    ) -> None:
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            weight_decay,
            grad_clip,
            multi_precision=multi_precision,
        )
        self._decays = apply_decay_param_fun

    def _decay(self, parameter: Tensor, values: Tensor, grad: Tensor) -> Tensor:
        if self._decays is None or self._decays(parameter.name):
            values *= 1 - self._learning_rate * self._weight_decay
        return grad
