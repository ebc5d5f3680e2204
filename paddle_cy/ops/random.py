"""Random tensors, with Paddle's signatures. Every place draws from one NumPy generator."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from paddle_cy._array import _dtype, _layout
from paddle_cy._place import Place, PlaceLike, as_place, either_place
from paddle_cy._public import variant
from paddle_cy._registry import Op, Spec
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType, DTypeLike, ShapeLike
from paddle_cy.ops.host import host_result
from paddle_cy.ops.inspection import finfo
from paddle_cy.ops.operands import FLOAT32, compute_dtype, is_narrow

__all__ = ["rand", "randn", "seed"]

# Made on first use, because NumPy imports its `random` only then.
_generator: np.random.Generator | None = None
_forking = threading.local()


def generator() -> np.random.Generator:
    global _generator
    if _generator is None:
        _generator = np.random.default_rng()
    return _generator


def seed(seed: SupportsIndex) -> None:
    """Restarts the random numbers, so that the same calls give the same tensors.

    Each child that is forked later gets numbers of its own, which the seed and the order of the forks fix.
    """
    global _generator
    if (number := operator.index(seed)) < 0:
        raise ValueError(f"a seed cannot be negative, got {number}")
    _generator = np.random.default_rng(number)


def _before_fork() -> None:
    # Spawning counts the children, and leaves the parent's own numbers as they were.
    _forking.generator = None if _generator is None else _generator.spawn(1)[0]


def _after_fork() -> None:
    global _generator
    _generator = _forking.generator


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


def _uniform(shape: tuple[int, ...], dtype: DType) -> Any:
    values = generator().random(shape, compute_dtype(dtype))
    if not is_narrow(dtype):
        return values
    # Rounding to nearest would sometimes give 1, so step down to a grid that the dtype holds exactly.
    spacing = finfo(dtype).epsneg
    return np.floor(values / spacing) * spacing


def _normal(shape: tuple[int, ...], dtype: DType) -> Any:
    return generator().standard_normal(shape, compute_dtype(dtype))


def _infer(shape: tuple[int, ...], dtype: DType = FLOAT32, place: Place | None = None) -> Spec:
    if _dtype.kind_of(dtype) != "f":
        raise TypeError(f"random values need a real floating dtype, got {dtype}")
    if min(shape, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed, got shape {shape}")
    return Spec(shape, dtype)


def _random_op(name: str, draw: Callable[..., Any]) -> Op:
    def kernel(shape: tuple[int, ...], dtype: DType = FLOAT32, place: Place | None = None) -> Tensor:
        return host_result(draw(*_infer(shape, dtype)), dtype, as_place(place))

    return Op(name, infer=_infer, cpu=kernel, cuda=kernel, random=True)


def _draw(
    op: Op,
    shape: ShapeLike,
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    place, dtype = either_place(place, device), FLOAT32 if dtype is None else _dtype.as_dtype(dtype)
    return op(shape=_layout.as_shape(shape), dtype=dtype, place=as_place(place))


_RAND, _RANDN = _random_op("rand", _uniform), _random_op("randn", _normal)
_UNIFORM = "Uniform values from 0 up to but not including 1; float32 by default. `name` has no effect."
rand = variant(_draw, _RAND, _UNIFORM)
randn = variant(_draw, _RANDN, "Standard normal values; float32 by default. `name` has no effect.")
