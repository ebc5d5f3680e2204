"""Paddle's low-level door: LoDTensor, and the wire mapping in which uint16 means bfloat16."""

from __future__ import annotations

import enum
import itertools
import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from paddle_cy import _public
from paddle_cy._array import _dtype, _layout, _movement
from paddle_cy._array._strided import alias
from paddle_cy._exchange import _convert, _export
from paddle_cy._place import CPU, CPUPlace, CUDAPinnedPlace, CUDAPlace, Place, PlaceLike, XPUPlace, as_place
from paddle_cy._tensor import Tensor
from paddle_cy._typing import Array, ArrayLike, DType, DTypeLike, ShapeLike

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "DenseTensor",
    "LoDTensor",
    "Place",
    "Tracer",
    "VarDesc",
    "XPUPlace",
    "dtype_to_py_dtype_str",
    "tensor_to_py_array",
]


class VarDesc:
    """Paddle's namespace for VarType."""

    class VarType(enum.Enum):
        """Paddle's dtype names and numbers. A member works wherever a dtype is taken."""

        BOOL = 0
        INT16 = 1
        INT32 = 2
        INT64 = 3
        FP16 = 4
        FP32 = 5
        FP64 = 6
        UINT8 = 20
        INT8 = 21
        BF16 = 22
        COMPLEX64 = 23
        COMPLEX128 = 24
        UINT16 = 36
        UINT32 = 37
        UINT64 = 38

        @property
        def dtype(self) -> DType:
            return _dtype.as_dtype(self.name.lower().replace("fp", "float").replace("bf", "bfloat"))


def _check_carried(dtype: DType) -> None:
    if dtype.name in _dtype.ADD_ON_NAMES and dtype.name != "bfloat16":
        raise ValueError(
            f"paddle_cy.core cannot carry a {dtype} tensor, because no buffer format names it; "
            "use .astype('bfloat16') for the values or .view('uint8') for the bits"
        )
    if dtype == np.uint16:
        raise ValueError(
            "paddle_cy.core cannot carry a uint16 tensor, because uint16 means bfloat16 there; "
            "use .astype('int32') for the values or .view('bfloat16') for the bits"
        )


def _wire_dtype(dtype: DType) -> DType:
    _check_carried(dtype)
    return np.dtype(np.uint16) if dtype.name == "bfloat16" else dtype


def dtype_to_py_dtype_str(dtype: DTypeLike) -> str:
    """The buffer format in which a dtype leaves through this module.

    >>> [pc.core.dtype_to_py_dtype_str(name) for name in ("float16", "bfloat16", "float32")]
    ['e', 'H', 'f']
    """
    return _wire_dtype(_dtype.as_dtype(dtype)).char


def tensor_to_py_array(tensor: Tensor | LoDTensor, need_deep_copy: bool = False) -> Array:
    """Paddle's TensorToPyArray: a view of host memory unless a deep copy is asked for, a copy of a device's.

    bfloat16 leaves as uint16, and an uninitialised LoDTensor as an empty array.
    """
    if isinstance(tensor, LoDTensor):
        if not tensor._is_initialized():
            return np.empty(0, np.float32)
        tensor = tensor._as_tensor()
    elif not isinstance(tensor, Tensor):
        raise TypeError(f"expected a Tensor or a LoDTensor, got {type(tensor).__name__}")
    wire = _wire_dtype(tensor.dtype)
    if not need_deep_copy:
        return _export.to_numpy(tensor, None).view(wire)
    array = np.empty(tensor.shape, wire)
    _movement.assign(_convert.from_numpy(array.view(tensor.dtype)), tensor)
    return array


def _read_levels(levels: Iterable[Iterable[SupportsIndex]]) -> list[list[int]]:
    return [[operator.index(number) for number in level] for level in levels]


class LoDTensor:
    """A rebindable holder of a tensor and its level-of-detail offsets. It starts uninitialised.

    >>> t = pc.core.LoDTensor()
    >>> t.set([[1.0], [2.0], [3.0]], pc.CPUPlace())
    >>> t.set_recursive_sequence_lengths([[2, 1]])
    >>> t.shape(), t.lod()
    ([3, 1], [[0, 2, 3]])
    """

    __slots__ = ("__weakref__", "_data", "_dims", "_lod")

    def __init__(self, recursive_sequence_lengths: Iterable[Iterable[SupportsIndex]] = ()) -> None:
        self._data: Tensor | None = None
        self._dims: tuple[int, ...] = (0,)  # may differ from the data's shape after `_set_dims`
        self._lod: list[list[int]] = []
        self.set_recursive_sequence_lengths(recursive_sequence_lengths)

    @classmethod
    def _holding(cls, data: Tensor) -> LoDTensor:
        holder = cls()
        holder._data, holder._dims = data, data.shape
        return holder

    @classmethod
    def _sharing(cls, tensor: Tensor) -> LoDTensor:
        """`Tensor.get_tensor`."""
        _check_carried(tensor.dtype)
        return cls._holding(alias(tensor))

    def _held(self) -> Tensor:
        if self._data is None:
            raise ValueError("this LoDTensor is not initialised; call set() first")
        return self._data

    def _as_tensor(self) -> Tensor:
        """The held memory in the current dims. `asarray` knows this method."""
        data, size = self._held(), math.prod(self._dims)
        if data.shape == self._dims:
            return data[...]
        if size > data.size:
            raise ValueError(f"dims {self.shape()} outgrow the {data.size} elements that are allocated")
        return data.reshape(-1, copy=False)[:size].reshape(self._dims)

    def set(self, array: ArrayLike, place: PlaceLike, zero_copy: bool = False) -> None:
        """Takes the shape, dtype and values of `array`, in which uint16 means bfloat16.

        With `zero_copy`, a C-contiguous array on the CPU is shared instead of copied.
        """
        place = as_place(place)
        try:
            data = _convert.as_tensor(array)
        except TypeError as error:
            raise ValueError(str(error)) from None
        if data.dtype == np.uint16 and not isinstance(array, Tensor):
            data = data.view("bfloat16")
        _check_carried(data.dtype)
        shares = zero_copy and place is CPU and data.place is CPU and data.is_contiguous()
        self._data = data if shares else _movement.copy(data, None, place)
        self._dims = data.shape

    def shape(self) -> list[int]:
        return list(self._dims)

    def _dtype(self) -> VarDesc.VarType:
        name = "float32" if self._data is None else self._data.dtype.name
        return VarDesc.VarType[name.replace("bfloat", "bf").replace("float", "fp").upper()]

    def _place(self) -> Place:
        return self._held().place

    def _is_initialized(self) -> bool:
        return self._data is not None

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> Array:
        if copy is False and self._data is not None and self._data.place.is_gpu_place():
            raise ValueError(f"a LoDTensor on {self._place()!r} cannot reach NumPy without a copy")
        values = tensor_to_py_array(self, bool(copy))
        return np.asarray(values, dtype, copy=False if copy is False else None)

    def __repr__(self) -> str:
        if self._data is None:
            return "LoDTensor(uninitialised)"
        held = f"dtype={self._data.dtype}, place='{self._data.place}'"
        return f"LoDTensor(shape={self.shape()}, {held}, lod={self._lod})"

    # Elements and slices

    def _element_of(self, dtype: str, offset: SupportsIndex) -> Tensor:
        data = self._as_tensor()
        if data.dtype != dtype:
            raise ValueError(f"this accessor is for {dtype}, but the LoDTensor holds {data.dtype}")
        if not 0 <= operator.index(offset) < data.size:
            raise ValueError(f"offset {offset} is out of bounds for a LoDTensor of size {data.size}")
        return data

    def _get_float_element(self, offset: SupportsIndex) -> float:
        return float(self._element_of("float32", offset).get_element(offset))

    def _set_float_element(self, offset: SupportsIndex, value: float) -> None:
        self._element_of("float32", offset).set_element(offset, value)

    def _get_double_element(self, offset: SupportsIndex) -> float:
        return float(self._element_of("float64", offset).get_element(offset))

    def _set_double_element(self, offset: SupportsIndex, value: float) -> None:
        self._element_of("float64", offset).set_element(offset, value)

    def __getitem__(self, key: Any) -> LoDTensor:
        """A copy on the same place, without LoD. An integer keeps its axis."""
        data = self._as_tensor()
        items = key if isinstance(key, tuple) else (key,)
        if len(items) > data.ndim:
            raise IndexError(f"too many indices for a LoDTensor of shape {self.shape()}: {key}")
        slices = []
        for item, length in zip(items, data.shape, strict=False):
            if not isinstance(item, slice):
                if isinstance(item, bool) or not isinstance(item, int | np.integer):
                    raise IndexError(f"a LoDTensor takes integers and slices as indices, got {item!r}")
                index = int(item)
                if not -length <= index < length:
                    raise IndexError(f"index {index} is out of bounds for an axis of size {length}")
                item = slice(index % length, index % length + 1)
            slices.append(item)
        return self._holding(data[(*slices, ...)].copy())

    def _slice(self, begin: SupportsIndex, end: SupportsIndex) -> LoDTensor:
        """Rows `begin` to `end`, sharing memory."""
        data = self._as_tensor()
        if not 0 <= operator.index(begin) <= operator.index(end) <= len(data):
            raise IndexError(f"rows {begin} to {end} are not within a LoDTensor of shape {self.shape()}")
        return self._holding(data[begin:end])

    # Storage

    def _set_dims(self, dims: ShapeLike) -> None:
        shape = _layout.as_shape(dims)
        if any(length < 0 for length in shape):
            raise ValueError(f"negative dimensions are not allowed, got {list(shape)}")
        self._dims = shape

    def _mutable_data(self, place: PlaceLike, dtype: DTypeLike) -> int:
        """Makes sure that there is writable memory for the dims, and returns its address."""
        place, dtype, data = as_place(place), _dtype.as_dtype(dtype), self._data
        _check_carried(dtype)
        if (
            data is None
            or (data.place, data.dtype) != (place, dtype)
            or data.size < math.prod(self._dims)
            or not (data.is_contiguous() and data.flags.writeable)
        ):
            data = self._data = _movement.empty(self._dims, dtype, place, True)
        return data.data_ptr()

    def _alloc_float(self, place: PlaceLike) -> None:
        self._mutable_data(place, "float32")

    def _alloc_double(self, place: PlaceLike) -> None:
        self._mutable_data(place, "float64")

    def _alloc_int(self, place: PlaceLike) -> None:
        self._mutable_data(place, "int32")

    def _clear(self) -> None:
        self._data = None

    def _share_data_with(self, other: LoDTensor) -> LoDTensor:
        if not isinstance(other, LoDTensor):
            raise TypeError(f"expected a LoDTensor, got {type(other).__name__}")
        self._data, self._dims = other._held(), other._dims
        return self

    def _copy(self, place: PlaceLike) -> LoDTensor:
        """A deep copy on `place`, with the LoD."""
        if self._data is None:
            result = LoDTensor()
        else:
            result = self._holding(_movement.copy(self._as_tensor(), None, as_place(place)))
        result._lod = self.lod()
        return result

    # Level of detail

    def _lod_problem(self, lod: list[list[int]]) -> str | None:
        rows = self._dims[0] if self._dims else 0
        for depth, level in enumerate(lod):
            if len(level) < 2 or level[0] != 0 or any(a > b for a, b in itertools.pairwise(level)):
                return f"level {depth} must hold a sequence, start at 0 and never decrease"
            if depth + 1 < len(lod):
                if level[-1] != len(lod[depth + 1]) - 1:
                    return f"level {depth} must end at the next level's count, {len(lod[depth + 1]) - 1}"
            elif level[-1] != rows and (rows or self._data is not None):
                return f"the last level must end at the number of rows, {rows}"
        return None

    def set_lod(self, lod: Iterable[Iterable[SupportsIndex]]) -> None:
        """Sets the offsets of each level."""
        levels = _read_levels(lod)
        if problem := self._lod_problem(levels):
            raise ValueError(f"invalid LoD {levels}: {problem}")
        self._lod = levels

    def lod(self) -> list[list[int]]:
        return [list(level) for level in self._lod]

    def set_recursive_sequence_lengths(
        self, recursive_sequence_lengths: Iterable[Iterable[SupportsIndex]]
    ) -> None:
        """Sets the levels from their sequences' lengths."""
        self.set_lod([0, *itertools.accumulate(level)] for level in _read_levels(recursive_sequence_lengths))

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return [[stop - start for start, stop in itertools.pairwise(level)] for level in self._lod]

    def has_valid_recursive_sequence_lengths(self) -> bool:
        """Whether the levels still fit the rows, which `set` and `_set_dims` can change."""
        return self._lod_problem(self._lod) is None


DenseTensor = LoDTensor

if TYPE_CHECKING:
    Tracer: Any
else:

    def __getattr__(name: str) -> Any:
        if name not in _public.lent_to_core:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _public.lent_to_core[name]()
