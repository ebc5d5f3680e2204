"""Places: where a tensor's memory is."""

from __future__ import annotations

import operator
from contextvars import ContextVar
from typing import Any, ClassVar, Self, TypeAlias


class PlaceUnavailableError(RuntimeError):
    """This machine lacks a place that was asked for. The message says what is missing."""


class Place:
    """Base of the places. Equal places are one object, so `is` compares them."""

    __slots__ = ("_index",)
    _index: int | None
    _kind: ClassVar[str]
    _instances: ClassVar[dict[tuple[type, int | None], Any]] = {}

    def __new__(cls) -> Self:
        if cls is Place:
            raise TypeError("make a CPUPlace, CUDAPinnedPlace or CUDAPlace instead of a Place")
        return cls._instance(None)

    @classmethod
    def _instance(cls, index: int | None) -> Self:
        fresh = object.__new__(cls)
        fresh._index = index
        place: Self = cls._instances.setdefault((cls, index), fresh)
        return place

    def __reduce__(self) -> tuple[type, tuple[int, ...]]:
        return type(self), () if self._index is None else (self._index,)

    def __str__(self) -> str:
        return self._kind if self._index is None else f"{self._kind}:{self._index}"

    def __repr__(self) -> str:
        return f"Place({self})"

    def is_cpu_place(self) -> bool:
        return isinstance(self, CPUPlace)

    def is_cuda_pinned_place(self) -> bool:
        return isinstance(self, CUDAPinnedPlace)

    def is_gpu_place(self) -> bool:
        return isinstance(self, CUDAPlace)


class _NumberedPlace(Place):
    __slots__ = ()
    _index: int

    def __new__(cls, device_id: int = 0) -> Self:
        index = operator.index(device_id)
        if index < 0:
            raise ValueError(f"a device number cannot be negative, got {index}")
        return cls._instance(index)

    def get_device_id(self) -> int:
        return self._index


class CPUPlace(Place):
    """Ordinary host memory."""

    __slots__ = ()
    _kind = "cpu"


class CUDAPinnedPlace(Place):
    """Page-locked host memory, which a GPU can copy from and to asynchronously."""

    __slots__ = ()
    _kind = "gpu_pinned"


class CUDAPlace(_NumberedPlace):
    """The memory of one CUDA device."""

    __slots__ = ()
    _kind = "gpu"


class XPUPlace(_NumberedPlace):
    """Paddle's name for Kunlun devices. It can be named, but never holds a tensor."""

    __slots__ = ()
    _kind = "xpu"


PlaceLike: TypeAlias = Place | str

CPU = CPUPlace()
expected_place: ContextVar[Place] = ContextVar("expected_place", default=CPU)

_NAMED: dict[str, Place] = {"cpu": CPU, "gpu_pinned": CUDAPinnedPlace()}
_NUMBERED: dict[str, type[_NumberedPlace]] = {"gpu": CUDAPlace, "cuda": CUDAPlace, "xpu": XPUPlace}


def as_place(place: PlaceLike | None) -> Place:
    """The place that `place` names. None is where new tensors go by default."""
    if place is None:
        return expected_place.get()
    if isinstance(place, Place):
        return place
    if not isinstance(place, str):
        raise TypeError(f"a place is a Place or a string such as 'cpu', got {place!r}")
    name = place.lower()
    if name in _NAMED:
        return _NAMED[name]
    kind, colon, number = name.partition(":")
    if kind in _NUMBERED and (not colon or number.isdecimal()):
        return _NUMBERED[kind](int(number or 0))
    raise ValueError(f"unknown place {place!r}; use 'cpu', 'gpu_pinned', 'gpu:N' or 'cuda:N'")


def either_place(place: PlaceLike | None, device: PlaceLike | None) -> Place | None:
    """Paddle's `place=` and the Array API's `device=` are one argument."""
    if place is not None and device is not None and as_place(place) is not as_place(device):
        raise ValueError(f"place={place!r} and device={device!r} disagree; give one of them")
    given = device if place is None else place
    return None if given is None else as_place(given)
