"""Limits on gradients, for an optimiser's `grad_clip`."""

from __future__ import annotations

import math
from collections.abc import Iterable

from paddle_cy._array import _dtype
from paddle_cy._place import Place
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType
from paddle_cy.nn._modes import bookkeeping
from paddle_cy.nn._options import as_number
from paddle_cy.ops.operands import FLOAT32, FLOAT64

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]


class _Clip:
    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def __call__(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> list[tuple[Tensor, Tensor]]:
        """Pairs of a parameter and its clipped gradient. No `grad` changes, and `need_clip=False` exempts."""
        pairs = [(p, grad, getattr(p, "need_clip", True)) for p, grad in params_grads if grad is not None]
        with bookkeeping:
            clipped = iter(self._clip([grad for _, grad, needed in pairs if needed]))
        return [(parameter, next(clipped) if needed else grad) for parameter, grad, needed in pairs]


class ClipGradByValue(_Clip):
    """Keeps each element between `min`, which is -`max` by default, and `max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max = as_number("max", max)
        self.min = -self.max if min is None else as_number("min", min)
        if not self.min <= self.max:
            raise ValueError(f"no value lies between {self.min} and {self.max}")

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        return [grad.clip(self.min, self.max) for grad in grads]


def _sum_of_squares(grads: list[Tensor], least: DType) -> float:
    """It waits once for each place."""
    totals: dict[Place, Tensor] = {}
    for grad in grads:
        flat = grad.astype(_dtype.promote(grad.dtype, least), copy=False).reshape(-1)
        totals[flat.place] = flat @ flat + totals[flat.place] if flat.place in totals else flat @ flat
    return sum(map(float, totals.values()))


def _norm(grads: list[Tensor]) -> float:
    total = _sum_of_squares(grads, FLOAT32)
    # The gradients that most need clipping have squares beyond float32.
    return math.sqrt(_sum_of_squares(grads, FLOAT64) if total == math.inf else total)


class _ByNorm(_Clip):
    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = as_number("clip_norm", clip_norm)
        if not self.clip_norm > 0:
            raise ValueError(f"clip_norm must be positive, got {clip_norm}")

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        norm = _norm(grads)
        return grads if norm <= self.clip_norm else [grad * (self.clip_norm / norm) for grad in grads]


class ClipGradByNorm(_ByNorm):
    """Scales down each gradient whose Euclidean norm is above `clip_norm`."""

    def _clip(self, grads: list[Tensor]) -> list[Tensor]:
        return [_ByNorm._clip(self, [grad])[0] for grad in grads]


class ClipGradByGlobalNorm(_ByNorm):
    """Scales down all gradients alike if their joint norm is above `clip_norm`. The rest has no effect."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        super().__init__(clip_norm)
