"""The ndarray members that have no op. Most call NumPy's, and so share its rules."""

from __future__ import annotations

import operator
import pickle
from contextlib import nullcontext
from os import PathLike
from types import GenericAlias
from typing import Any, Self, SupportsIndex, cast

import numpy as np

from paddle_cy._array._dtype import as_dtype
from paddle_cy._numpy._protocols import QuickMethod
from paddle_cy._numpy.fallback import rebuilt, snapshot
from paddle_cy._tensor import Tensor, attach, method
from paddle_cy._typing import ArrayLike, DTypeLike
from paddle_cy.ops.creation import asarray, empty_like
from paddle_cy.ops.operands import is_recorded, real_dtype

_numpy = cast("Any", np)  # its stubs say that these functions return ndarrays


@method
def argpartition(
    x: Tensor, /, kth: ArrayLike, axis: SupportsIndex | None = -1, kind: str = "introselect"
) -> Any:
    """The positions that would `partition` the tensor."""
    return _numpy.argpartition(x, kth, axis, kind)


@method
def partition(x: Tensor, /, kth: ArrayLike, axis: SupportsIndex = -1, kind: str = "introselect") -> None:
    """Puts the `kth` elements where sorting would, with the smaller ones before them, in place."""
    x[...] = _numpy.partition(x, kth, operator.index(axis), kind)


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


def _conjugate_booleans(x: Tensor, /) -> Tensor | None:
    """The ufunc makes them int8, and ndarray's method keeps them."""
    return x.copy() if x.dtype == bool else None


attach("conj", QuickMethod(Tensor.conj, _conjugate_booleans))
attach("conjugate", Tensor.conj)


def _base(x: Tensor) -> Any:
    """The tensor that a view was first cut from, the owner of borrowed memory, or else None."""
    if x._root is not None or not x._storage.borrowed:
        return x._root
    x.data_ptr()  # others can now write to it unseen
    return x._storage.owner


def _ctypes(x: Tensor) -> Any:
    """NumPy's `ctypes` helper for the same memory."""
    array = x.numpy(copy=False)
    x._storage.keep_exported()  # an address outlives the array
    return array.ctypes


attach("base", property(_base))
attach("ctypes", property(_ctypes))
attach("data", property(memoryview, doc="A memoryview of the same memory."))
attach("__class_getitem__", classmethod(GenericAlias))


@method
def setflags(
    x: Tensor, /, write: bool | None = None, align: bool | None = None, uic: bool | None = None
) -> None:
    """Sets the `flags` named `writeable`, `aligned` and `writebackifcopy`. Only the first can change."""
    for key, value in (("X", uic), ("A", align), ("W", write)):
        if value is not None:
            x.flags[key] = value


@method
def tofile(x: Tensor, fid: Any, /, sep: str = "", format: str = "%s") -> None:
    """Writes the elements to a file or a path in C order: as bytes, or with `sep` as text."""
    x.numpy().tofile(fid, sep, format)


@method
def dumps(x: Tensor, /) -> bytes:
    """The tensor's pickle."""
    return pickle.dumps(x)


@method
def dump(x: Tensor, /, file: Any) -> None:
    """Writes the tensor's pickle to a file or a path."""
    data = dumps(x)
    with open(file, "wb") if isinstance(file, str | PathLike) else nullcontext(file) as opened:
        opened.write(data)


def _bytes_of(x: Tensor) -> Tensor:
    """A view with each element's bytes along a new last axis."""
    return x[..., None].view("uint8")


@method
def byteswap(x: Tensor, /, inplace: bool = False) -> Tensor:
    """The elements with their bytes reversed. The two parts of a complex number are reversed separately."""
    result = x if inplace else empty_like(x, order="A")._as_scalar(x._is_scalar)
    source, target = (_bytes_of(each[..., None].view(real_dtype(x.dtype))) for each in (x, result))
    target[...] = source.flip(-1)
    return result


@method
def getfield(x: Tensor, /, dtype: DTypeLike, offset: SupportsIndex = 0) -> Tensor:
    """A view, as `dtype`, of the bytes that lie `offset` into each element."""
    start, field = operator.index(offset), as_dtype(dtype)
    if not 0 <= start <= x.itemsize - field.itemsize:
        raise ValueError(f"an element of {x.dtype} has no room for {field} at offset {start}")
    return _bytes_of(x)[..., start : start + field.itemsize].view(dtype)[..., 0]


@method
def setfield(x: Tensor, val: ArrayLike, /, dtype: DTypeLike, offset: SupportsIndex = 0) -> None:
    """Assigns to `getfield(dtype, offset)`."""
    getfield(x, dtype, offset)[...] = val


def _comparison(compare: Any) -> Any:
    return lambda flat, other: compare(flat.base.reshape(-1), other)


class Flat:
    """`Tensor.flat`: the elements as one sequence in C order, whatever the layout. It is its own iterator."""

    index = 0  # of the element that comes next
    __eq__, __ne__, __lt__ = map(_comparison, (operator.eq, operator.ne, operator.lt))
    __le__, __gt__, __ge__ = map(_comparison, (operator.le, operator.gt, operator.ge))

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    @property
    def base(self) -> Tensor:
        return self._tensor

    @property
    def coords(self) -> tuple[int, ...]:
        """`index` as a position along each axis."""
        rest, coords = self.index, []
        for length in self._tensor.shape[:0:-1]:
            rest, position = divmod(rest, length or 1)
            coords.append(position)
        return (rest, *coords[::-1])[: self._tensor.ndim]

    def copy(self) -> Tensor:
        return self._tensor.flatten()

    def __len__(self) -> int:
        return self._tensor.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Tensor:
        if self.index >= self._tensor.size:
            raise StopIteration
        element = self._tensor[self.coords]
        self.index += 1
        return element

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if is_recorded(self._tensor):
            raise NotImplementedError("`flat` as an array has no gradient; use ravel(), or detach() first")
        return np.asarray(self._tensor.reshape(-1, copy=copy), dtype, copy=False if copy is False else None)

    def __getitem__(self, key: Any) -> Tensor:
        source = self._with_axes()
        return source[np.unravel_index(self._positions(key), source.shape)]

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        if type(key) is tuple and not key:
            raise IndexError("cannot assign to `flat[()]`; write `flat[...]`")
        target, positions = self._with_axes(), self._positions(key)
        if not is_recorded(target) and not is_recorded(values):
            put(target, positions, values)
        elif (given := asarray(values, target.dtype).reshape(-1)).size:
            positions = np.ravel(positions)
            target[np.unravel_index(positions, target.shape)] = given[np.arange(positions.size) % given.size]

    def _with_axes(self) -> Tensor:
        return self._tensor if self._tensor.ndim else self._tensor[None]

    def _positions(self, key: Any) -> Any:
        self.index = 0  # as in NumPy
        positions = range(len(self))
        if isinstance(key, slice):
            positions = positions[key]
            return np.arange(positions.start, positions.stop, positions.step)
        if isinstance(key, int | np.integer) and type(key) is not bool:
            if not -len(self) <= key < len(self):
                raise IndexError(f"index {key} is out of bounds for a tensor of size {len(self)}")
            return positions[key]
        # NumPy counts a mask, and then trusts a second reading of it.
        key = rebuilt(key, lambda each: snapshot(each.numpy() if isinstance(each, Tensor) else each))
        return np.arange(len(self)).flat[key]


attach("flat", property(Flat, lambda x, values: Flat(x).__setitem__(slice(None), values)))
