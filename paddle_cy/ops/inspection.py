"""Questions about dtypes, and the Array API's ways to find the namespace and ask what it has."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from paddle_cy import cuda
from paddle_cy._array import _dtype
from paddle_cy._place import CPU, CUDAPinnedPlace, CUDAPlace, Place, PlaceLike, as_place
from paddle_cy._registry import register
from paddle_cy._tensor import Tensor, method
from paddle_cy._typing import ArrayLike, DType, DTypeLike
from paddle_cy.ops.operands import COMPLEX128, FLOAT64, INT64, NUMBERS, common_dtype, real_dtype

__all__ = ["can_cast", "finfo", "iinfo", "isdtype", "result_type"]

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
namespace: ModuleType  # the package, which puts itself here

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def _dtype_in(given: ArrayLike | DTypeLike) -> DType:
    """The dtype of a tensor or an array, or the one that is named."""
    has_one = not isinstance(given, type) and hasattr(given, "dtype")
    return _dtype.as_dtype(given.dtype if has_one else given)


@register
def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> DType:
    """The dtype that tensors, dtypes and Python numbers promote to.

    >>> pc.result_type(pc.bfloat16, pc.int8, 2.5)
    dtype(bfloat16)
    """
    return common_dtype(*(each if type(each) in NUMBERS else _dtype_in(each) for each in arrays_and_dtypes))


@register
def can_cast(from_: ArrayLike | DTypeLike, to: DTypeLike, /, casting: str = "safe") -> bool:
    """Whether the `casting` rule allows a tensor or a dtype to become another dtype."""
    return _dtype.can_cast(_dtype_in(from_), to, casting)


@register
def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether `dtype` is a given dtype, is of a kind such as "real floating", or matches one in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return _dtype.code_of(dtype) == _dtype.code_of(kind)
    if kind not in _KINDS:
        raise ValueError(f"unknown kind of dtype {kind!r}; the kinds are {', '.join(_KINDS)}")
    return _dtype.kind_of(dtype) in _KINDS[kind]


class FloatInfo(NamedTuple):
    """The limits of a floating dtype, as Python numbers. The fields are those of `numpy.finfo`."""

    dtype: DType
    bits: int
    nexp: int
    nmant: int
    minexp: int
    maxexp: int
    precision: int
    eps: float
    epsneg: float
    max: float
    min: float
    resolution: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float


@register
def finfo(type: ArrayLike | DTypeLike, /) -> FloatInfo:
    """The limits of a floating dtype, or of the parts of a complex one."""
    dtype = real_dtype(_dtype_in(type))
    if _dtype.kind_of(dtype) != "f":
        raise ValueError(f"finfo needs a floating dtype, got {dtype}")
    # Only ml_dtypes knows its dtypes, and whoever has one has imported it.
    limits = (sys.modules["ml_dtypes"] if dtype.name in _dtype.ADD_ON_NAMES else np).finfo(dtype)
    values: list[Any] = [getattr(limits, field) for field in FloatInfo._fields[1:]]
    return FloatInfo._make(
        [dtype, *(int(each) if isinstance(each, int | np.integer) else float(each) for each in values)]
    )


@register
def iinfo(type: ArrayLike | DTypeLike, /) -> np.iinfo[Any]:
    """The limits of an integer dtype."""
    dtype = _dtype_in(type)
    if dtype.kind not in "iu":
        raise ValueError(f"iinfo needs an integer dtype, got {dtype}")
    return np.iinfo(dtype)


class NamespaceInfo:
    """The Array API's inspection functions."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Place:
        return as_place(None)

    def default_dtypes(self, *, device: PlaceLike | None = None) -> dict[str, DType]:
        as_place(device)
        return {
            "real floating": FLOAT64,
            "complex floating": COMPLEX128,
            "integral": INT64,
            "indexing": INT64,
        }

    def devices(self) -> tuple[Place, ...]:
        gpus = [CUDAPlace(index) for index in range(cuda.device_count())]
        return (CPU, CUDAPinnedPlace(), *gpus) if gpus else (CPU,)

    def dtypes(
        self, *, device: PlaceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes by name. It leaves out extensions, which the narrow floats are."""
        as_place(device)
        names = [name for name in _dtype.NAMES if name != "float16" and name not in _dtype.ADD_ON_NAMES]
        return {name: _dtype.as_dtype(name) for name in names if kind is None or isdtype(name, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """An object that tells the namespace's capabilities, devices and dtypes."""
    return NamespaceInfo()


@method
def __array_namespace__(x: Tensor, /, *, api_version: str | None = None) -> ModuleType:
    """The `paddle_cy` module."""
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"version {api_version!r} of the Array API is not among {', '.join(API_VERSIONS)}")
    return namespace  # noqa: F821
