"""Paddle's names for what has another name here, or needs no doing."""

from __future__ import annotations

from paddle_cy._place import PlaceLike
from paddle_cy._tensor import Tensor, attach
from paddle_cy._typing import ArrayLike
from paddle_cy.ops.creation import array
from paddle_cy.ops.elementwise import greater, less, remainder
from paddle_cy.ops.members import fitted
from paddle_cy.ops.placement import set_device

__all__ = ["assign", "disable_static", "floor_mod", "greater_than", "less_than"]

floor_mod, greater_than, less_than = remainder, greater, less
for _name in ("floor_mod", "greater_than", "less_than"):
    attach(_name, globals()[_name])


def assign(x: ArrayLike, output: Tensor | None = None) -> Tensor:
    """A copy of `x`, or `output` once x's values are written to it. Gradients pass through either."""
    if output is None:
        return array(x)
    if not isinstance(output, Tensor):
        raise TypeError(f"the output must be a tensor, got {type(output).__name__}")
    output[...] = fitted(x, output, "the output")
    return output


def disable_static(place: PlaceLike | None = None) -> None:
    """Ops on tensors always run at once, so all that this does is `set_device(place)`, if given a place."""
    if place is not None:
        set_device(place)
