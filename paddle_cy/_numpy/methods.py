"""The ndarray methods that have no op. Each calls the NumPy function, and so shares its rules."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex, cast

import numpy as np

from paddle_cy._exchange._convert import as_tensor
from paddle_cy._tensor import Tensor, attach, method
from paddle_cy._typing import ArrayLike
from paddle_cy.ops.creation import asarray
from paddle_cy.ops.operands import is_recorded

_numpy = cast("Any", np)  # its stubs say that these functions return ndarrays


@method
def argpartition(x: Tensor, /, kth: ArrayLike, axis: SupportsIndex | None = -1) -> Any:
    """The positions that would `partition` the tensor."""
    return _numpy.argpartition(x, kth, axis)


@method
def partition(x: Tensor, /, kth: ArrayLike, axis: SupportsIndex = -1) -> None:
    """Puts the `kth` elements where sorting would, with the smaller ones before them, in place."""
    x[...] = _numpy.partition(x, kth, operator.index(axis))


@method
def choose(x: Tensor, /, choices: ArrayLike, out: ArrayLike | None = None, mode: str = "raise") -> Any:
    """At each position, the element of the choice that the tensor names there."""
    return _numpy.choose(x, choices, out, mode)


@method
def compress(
    x: Tensor, /, condition: ArrayLike, axis: SupportsIndex | None = None, out: ArrayLike | None = None
) -> Any:
    """The slices along an axis, or the elements, for which the condition holds."""
    return _numpy.compress(condition, x, axis, out)


@method
def put(x: Tensor, /, indices: ArrayLike, values: ArrayLike, mode: str = "raise") -> None:
    """Stores the values, repeated if they are too few, at flat C-order positions."""
    _numpy.put(x, indices, values, mode)


class Flat:
    """`Tensor.flat`: the elements as one sequence in C order, whatever the layout."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor if tensor.ndim else tensor[None]

    def __len__(self) -> int:
        return self._tensor.size

    def __iter__(self) -> Iterator[Tensor]:
        return map(self._tensor.__getitem__, np.ndindex(self._tensor.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if is_recorded(self._tensor):
            raise NotImplementedError("`flat` as an array has no gradient; use ravel(), or detach() first")
        return np.asarray(self._tensor.reshape(-1, copy=copy), dtype, copy=False if copy is False else None)

    def __getitem__(self, key: Any) -> Tensor:
        return self._tensor[np.unravel_index(self._positions(key), self._tensor.shape)]

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        target, positions = self._tensor, self._positions(key)
        if not is_recorded(target) and not is_recorded(values):
            put(target, positions, values)
        elif (given := asarray(values, target.dtype).reshape(-1)).size:
            positions = np.ravel(positions)
            target[np.unravel_index(positions, target.shape)] = given[np.arange(positions.size) % given.size]

    def _positions(self, key: Any) -> Any:
        positions = range(len(self))
        if isinstance(key, slice):
            positions = positions[key]
            return np.arange(positions.start, positions.stop, positions.step)
        if isinstance(key, int | np.integer):
            if not -len(self) <= key < len(self):
                raise IndexError(f"index {key} is out of bounds for a tensor of size {len(self)}")
            return positions[key]
        return as_tensor(np.arange(len(self)))[key].numpy()


attach("flat", property(Flat, lambda x, values: Flat(x).__setitem__(slice(None), values)))
