"""Random tensors, with Paddle's signatures. Every place draws from one NumPy generator."""

from __future__ import annotations

import math
import operator
import os
import threading
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from paddle_cy._array import _dtype, _layout
from paddle_cy._place import CPU, Place, PlaceLike, as_place, either_place
from paddle_cy._public import variant
from paddle_cy._registry import Op, Spec
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType, DTypeLike, ShapeLike
from paddle_cy.ops.host import host_result
from paddle_cy.ops.inspection import finfo, iinfo
from paddle_cy.ops.operands import FLOAT32, FLOAT64, INT64, UINT64, compute_dtype, is_narrow

__all__ = ["rand", "randint", "randn", "randperm", "seed", "uniform"]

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


def uniform(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    min: float = 0.0,
    max: float = 1.0,
    seed: int = 0,
    name: str | None = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """Uniform values from `min` up to but not including `max`. A `seed` other than 0 fixes them."""
    shape, dtype = _infer(_layout.as_shape(shape), FLOAT32 if dtype is None else _dtype.as_dtype(dtype))
    place, wide, low, high = either_place(place, device), compute_dtype(dtype), float(min), float(max)
    if not (low <= high and math.isfinite(high - low)):
        raise ValueError(f"min and max must be finite and in order, got {min} and {max}")
    if seed:
        shares = host_result(np.random.default_rng(seed).random(shape, wide), wide, as_place(place))
    else:
        shares = rand(shape, wide, place=place)
    last = np.nextafter(dtype.type(high), dtype.type(low))
    half = shares * (high / 2 - low / 2)  # the whole width may overflow, and rounding may reach `max`
    return (half + low + half).astype(dtype, copy=False).clip(None, float(last))


def _integers(dtype: DTypeLike, low: int, high: int) -> DType:
    found = INT64 if dtype is None else _dtype.as_dtype(dtype)
    if found.kind not in "iu":
        raise TypeError(f"random integers need an integer dtype, got {found}")
    if low < iinfo(found).min or high - 1 > iinfo(found).max:
        raise OverflowError(f"{found} cannot hold the integers from {low} up to {high}")
    return found


def randint(
    low: SupportsIndex = 0,
    high: SupportsIndex | None = None,
    shape: ShapeLike = (1,),
    dtype: DTypeLike = None,
    name: str | None = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """Integers from `low` up to but not including `high`, or without `high` from 0 up to `low`."""
    start, stop = map(operator.index, (0, low) if high is None else (low, high))
    if start >= stop:
        raise ValueError(f"there is no integer from {start} up to {stop}")
    dtype, count = _integers(dtype, start, stop), stop - start

    def below(limit: int) -> Tensor:
        return (rand(shape, FLOAT64, place=place, device=device) * float(limit)).astype(UINT64)

    offsets = below(count)
    if count > 1 << 32:  # a float has too few bits to reach each integer as often as the others
        offsets = offsets + below(1 << 32)
        offsets = offsets % count if count < 1 << 64 else offsets
    return (offsets + start % (1 << 64)).astype(dtype)


def randperm(
    n: SupportsIndex,
    dtype: DTypeLike = "int64",
    name: str | None = None,
    *,
    place: PlaceLike | None = None,
    device: PlaceLike | None = None,
) -> Tensor:
    """The numbers from 0 to n - 1 in random order."""
    count, dtype = operator.index(n), INT64 if dtype is None else _dtype.as_dtype(dtype)
    if _dtype.kind_of(dtype) != "f":
        _integers(dtype, 0, count)
    order = rand([count], FLOAT64, place=CPU).argsort(stable=False)
    return order.to(as_place(either_place(place, device))).astype(dtype, copy=False)
