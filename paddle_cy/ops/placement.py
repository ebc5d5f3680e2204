"""The default place, Tensor's methods that change its place, and the CUDA array interface."""

from __future__ import annotations

from typing import Any

from paddle_cy._array._backend import backend_for
from paddle_cy._exchange import _convert, _export
from paddle_cy._place import CPU, CUDAPinnedPlace, CUDAPlace, Place, PlaceLike, as_place, expected_place
from paddle_cy._tensor import Tensor, attach, method
from paddle_cy._typing import DTypeLike
from paddle_cy.ops.movement import astype
from paddle_cy.tracer.scope import call_with


def set_device(device: PlaceLike) -> Place:
    """Sets and returns the place where this thread's or task's new tensors go by default."""
    place = as_place(device)
    backend_for(place)
    expected_place.set(place)
    return place


@method
def to(
    self: Tensor, place: PlaceLike | None = None, blocking: bool = True, *, dtype: DTypeLike = None
) -> Tensor:
    """The tensor on a place: itself if nothing has to change, and otherwise a C-ordered copy.

    With `blocking=False`, a copy to a device, or from one to pinned memory, is only queued. The result can be
    used at once, since whatever reads or writes either side through paddle_cy comes after the copy.
    """
    place, dtype = self.place if place is None else as_place(place), self.dtype if dtype is None else dtype
    if blocking not in (True, False):
        raise TypeError(f"`blocking` must be True or False, got {blocking!r}")
    if blocking or not (place.is_gpu_place() or self.place.is_gpu_place()):
        return astype(self, dtype, copy=False, device=place)
    backend_for(place)
    from paddle_cy.cuda._transfer import is_blocking

    return call_with(is_blocking, False, astype, self, dtype, copy=False, device=place)


@method
def cuda(self: Tensor, device_id: int | None = None, blocking: bool = True) -> Tensor:
    """The tensor on a device. With no number, that is its own, the expected place's, or else the first."""
    if device_id is not None:
        return to(self, CUDAPlace(device_id), blocking)
    devices = (place for place in (self.place, as_place(None)) if place.is_gpu_place())
    return to(self, next(devices, CUDAPlace(0)), blocking)


@method
def cpu(self: Tensor) -> Tensor:
    """The tensor in ordinary host memory."""
    return to(self, CPU)


@method
def pin_memory(self: Tensor, blocking: bool = True) -> Tensor:
    """The tensor in page-locked host memory."""
    return to(self, CUDAPinnedPlace(), blocking)


@method
def to_device(x: Tensor, device: PlaceLike, /, *, stream: Any = None) -> Tensor:
    """The tensor itself if it is on that place, and otherwise a copy there."""
    if stream is not None:
        raise ValueError(f"copies use the place's own stream, so `stream` must be None, got {stream!r}")
    return astype(x, x.dtype, copy=False, device=device)


def _cuda_array_interface(self: Tensor) -> dict[str, Any]:
    """Version 3 of the CUDA array interface. The consumer has to order its work after the named stream."""
    if not self.place.is_gpu_place():
        raise AttributeError(f"a tensor on {self.place!r} has no __cuda_array_interface__; use .cuda()")
    interface = {**_export.describe(self), "stream": backend_for(self.place).stream_handle()}
    return interface if self.size else {**interface, "data": (0, interface["data"][1])}


def _from_cuda_array(owner: Any) -> Tensor:
    from paddle_cy.cuda._exchange import from_interface

    return from_interface(owner)


attach("device", property(lambda x: x.place, doc="The Array API's name for `place`."))
attach("__cuda_array_interface__", property(_cuda_array_interface))
_convert.set_cuda_importer(_from_cuda_array)
