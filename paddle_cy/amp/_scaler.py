"""Loss scaling, which keeps small float16 gradients from rounding to zero."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

from paddle_cy._exchange._convert import as_tensor
from paddle_cy._place import CPU
from paddle_cy._tensor import Tensor
from paddle_cy.nn._modes import bookkeeping
from paddle_cy.nn.functional._composite import widened
from paddle_cy.ops.creation import to_tensor
from paddle_cy.ops.elementwise import isfinite
from paddle_cy.optimizer import Optimizer
from paddle_cy.tracer.autocast import uncast

# The scale and its reciprocal must both be float32 numbers.
_LEAST, _MOST = 2.0**-126, 2.0**126


def _checked_scale(scale: float) -> float:
    if not _LEAST <= scale <= _MOST:
        raise ValueError(f"the loss scale must be positive and fit float32, got {scale}")
    return float(scale)


class GradScaler:
    """Multiplies the loss by a scale, and divides the gradients by it before a step.

    A step with a non-finite gradient is skipped, and the scale then shrinks. It grows after
    `incr_every_n_steps` good ones. A step is `scale(loss).backward()`, `step(optimizer)` and `update()`.
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 65536.0,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        if not 0 < decr_ratio < 1 < incr_ratio:
            raise ValueError(f"expected 0 < decr_ratio < 1 < incr_ratio, got {decr_ratio} and {incr_ratio}")
        # Each of these has the value for good steps, and then that for bad ones.
        self._ratios = float(incr_ratio), float(decr_ratio)
        self._periods = operator.index(incr_every_n_steps), operator.index(decr_every_n_nan_or_inf)
        self._counts = [0, 0]
        if min(self._periods) < 1:
            raise ValueError(f"the numbers of steps between changes must be positive, got {self._periods}")
        self._enabled, self._dynamic = bool(enable), bool(use_dynamic_loss_scaling)
        self._scale = _checked_scale(init_loss_scaling)
        # Since the last update: whether each unscaled optimiser has a non-finite gradient, and who stepped.
        self._overflowed: dict[Optimizer, bool] = {}
        self._stepped: set[Optimizer] = set()

    def is_enable(self) -> bool:
        """Whether it scales at all. If not, `step` only calls the optimiser's."""
        return self._enabled

    def get_loss_scaling(self) -> float:
        """The present scale."""
        return self._scale if self._enabled else 1.0

    def scale(self, var: Tensor) -> Tensor:
        """The loss times the scale, in float32 if it had 16 bits."""
        if not self._enabled:
            return var
        with uncast:
            scaled: Tensor = widened(as_tensor(var)) * self._scale
        return scaled

    def _unscale(self, optimizer: Optimizer) -> dict[int, Tensor]:
        """Returns, by position, the float32 quotients of the 16-bit gradients."""
        if optimizer in self._overflowed:
            raise RuntimeError("this optimiser's gradients are unscaled already; call update() first")
        wide_grads, finite = {}, True
        with bookkeeping:
            for position, parameter in enumerate(optimizer._parameters):
                if (grad := parameter.grad) is not None and not parameter.stop_gradient:
                    wide = widened(grad)
                    wide /= self._scale
                    if wide is not grad:
                        grad[...] = wide_grads[position] = wide
                    finite = finite and bool(isfinite(grad).all())
        self._overflowed[optimizer] = not finite
        return wide_grads

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale ahead of `step`, so that they can be read or clipped."""
        if self._enabled:
            self._unscale(optimizer)

    def step(self, optimizer: Optimizer) -> None:
        """Unscales the gradients unless `unscale_` has, and steps the optimiser if they are all finite."""
        if not self._enabled:
            optimizer.step()
            return
        if optimizer in self._stepped:
            raise RuntimeError("this optimiser has stepped already; call update() first")
        wide_grads = {} if optimizer in self._overflowed else self._unscale(optimizer)
        self._stepped.add(optimizer)
        if not self._overflowed[optimizer]:
            optimizer._wide_grads = wide_grads
            try:
                optimizer.step()
            finally:
                optimizer._wide_grads = {}

    def update(self) -> None:
        """Ends a step of all optimisers, and adjusts the scale for the next."""
        if self._overflowed and self._dynamic:
            bad = any(self._overflowed.values())
            self._counts[bad], self._counts[not bad] = self._counts[bad] + 1, 0
            if self._counts[bad] >= self._periods[bad]:
                self._counts[bad] = 0
                self._scale = min(max(self._scale * self._ratios[bad], _LEAST), _MOST)
        self._overflowed.clear()
        self._stepped.clear()

    def minimize(self, optimizer: Optimizer, loss: Tensor | None = None) -> None:
        """`step` and then `update`. It follows the scaled loss's `backward()`."""
        self.step(optimizer)
        self.update()

    def state_dict(self) -> dict[str, Tensor]:
        """The scale, and the counts of good and bad steps since it last changed."""
        values = {"scale": self._scale, "incr_count": self._counts[0], "decr_count": self._counts[1]}
        return {key: to_tensor(value, "float64", CPU) for key, value in values.items()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resumes from a `state_dict`."""
        scale, *counts = (as_tensor(state_dict[key]).item() for key in ("scale", "incr_count", "decr_count"))
        self._scale, self._counts = _checked_scale(scale), list(map(int, counts))
