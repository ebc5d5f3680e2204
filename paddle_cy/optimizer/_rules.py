"""The update rules. Each works in place, in ops that run on every place."""

from __future__ import annotations

import math
from collections.abc import Callable

from paddle_cy._tensor import Tensor
from paddle_cy.ops.elementwise import divide, maximum, multiply, sqrt
from paddle_cy.ops.operands import FLOAT32, compute_dtype
from paddle_cy.optimizer import _adam
from paddle_cy.optimizer._base import Clip, Decay, Optimizer, Parameters, penalized
from paddle_cy.optimizer._groups import Group
from paddle_cy.optimizer._stored import Slots
from paddle_cy.optimizer.lr import LRScheduler
from paddle_cy.regularizer import WeightDecayRegularizer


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
        learning_rate: float | LRScheduler = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, multi_precision, name)

    def _update(self, values: Tensor, grad: Tensor, slots: Slots, rate: float, group: Group) -> None:
        values -= grad * rate


class Momentum(Optimizer):
    """Steps against a velocity, which keeps `momentum` of itself and gains each gradient."""

    _tensor_slots = ("velocity",)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = True,
        *,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        settings = {"momentum": momentum, "use_nesterov": use_nesterov}
        super().__init__(
            learning_rate, parameters, weight_decay, grad_clip, multi_precision, name, **settings
        )

    def _update(self, values: Tensor, grad: Tensor, slots: Slots, rate: float, group: Group) -> None:
        velocity = slots["velocity"]
        velocity *= group["momentum"]
        velocity += grad
        values -= (grad + velocity * group["momentum"] if group["use_nesterov"] else velocity) * rate


class Adam(Optimizer):
    """Steps against the running mean of the gradient, over the root of the running mean of its square.

    With `amsgrad` it takes the largest such mean so far. `lazy_mode` and `use_multi_tensor` have no effect.
    """

    _tensor_slots: tuple[str, ...] = ("moment1", "moment2")
    _unused_slots = ("moment2_max",)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        *,
        multi_precision: bool = True,
        lazy_mode: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(
            learning_rate, parameters, weight_decay, grad_clip, multi_precision, name, **settings
        )
        if amsgrad:
            self._tensor_slots += self._unused_slots

    def _number_slots(self, group: Group) -> dict[str, float]:
        return {"beta1_pow_acc": group["beta1"], "beta2_pow_acc": group["beta2"]}

    def _fuses(self, values: Tensor) -> bool:
        """The kernel's one pass takes four fifths of the time of three, at 4 million elements."""
        return compute_dtype(values.dtype) != FLOAT32 and super()._fuses(values)

    def _update(self, values: Tensor, grad: Tensor, slots: Slots, rate: float, group: Group) -> None:
        first, second = slots["moment1"], slots["moment2"]
        beta1, beta2, largest = group["beta1"], group["beta2"], slots.get("moment2_max")
        # Both corrections for the moments' start at zero are folded into these two numbers.
        correction = math.sqrt(1 - slots["beta2_pow_acc"])
        epsilon = group["epsilon"] * correction
        rate = rate * correction / (1 - slots["beta1_pow_acc"])
        slots["beta1_pow_acc"] *= beta1
        slots["beta2_pow_acc"] *= beta2
        if largest is None and _adam.try_update(values, grad, first, second, beta1, beta2, epsilon, rate):
            return
        term = grad * (1 - beta1)
        first *= beta1
        first += term
        multiply(grad, 1 - beta2, term)
        term *= grad
        second *= beta2
        second += term
        sqrt(second if largest is None else maximum(largest, second, largest), term)
        term += epsilon
        divide(first, term, term)
        term *= rate
        values -= term


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameter itself, if `apply_decay_param_fun(its name)` agrees."""

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: float = 0.01,
        *,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None,
        multi_precision: bool = True,
        lazy_mode: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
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
            amsgrad=amsgrad,
            name=name,
        )
        if any(isinstance(group["weight_decay"], WeightDecayRegularizer) for group in self._groups):
            raise TypeError("AdamW's weight_decay is a number, since it does not join the gradient")
        self._decays = apply_decay_param_fun

    def _decay(self, parameter: Tensor, values: Tensor, grad: Tensor, rate: float, group: Group) -> Tensor:
        grad = penalized(grad, values, getattr(parameter, "regularizer", None))
        if self._decays is None or self._decays(parameter.name):
            values *= 1 - rate * group["weight_decay"]
        return grad
