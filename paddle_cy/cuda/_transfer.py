"""Copies between places. Only the elements cross, packed, and in the narrower of the two dtypes."""

from __future__ import annotations

import ctypes
import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING

from paddle_cy._array._backend import backend_for
from paddle_cy._array._movement import empty
from paddle_cy._place import CPU, CUDAPinnedPlace, Place
from paddle_cy.cuda import _copy
from paddle_cy.cuda._collector import Hold
from paddle_cy.cuda._driver import Device, call, device_of
from paddle_cy.cuda._launch import hold_borrowed
from paddle_cy.cuda._loops import address_of, before_write, bytes_of, view_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor
    from paddle_cy._typing import DType

_PINNED = CUDAPinnedPlace()
_fencing = threading.RLock()

# Whether a copy waits changes no value, so it is a mode of the caller and not an attribute of the op.
is_blocking: ContextVar[bool] = ContextVar("is_blocking", default=True)


def _copy_locally(target: Tensor, source: Tensor) -> None:
    if target.place.is_gpu_place():
        _copy.copy(target, source)
    else:
        backend_for(CPU).copy(target, source)


def _distinct(tensor: Tensor) -> Tensor:
    """The tensor without the repeats that broadcasting made."""
    shape = [length if stride else 1 for length, stride in zip(tensor.shape, tensor.strides, strict=True)]
    return view_of(tensor._storage, address_of(tensor), shape, tensor.strides, tensor.dtype)


def _copied(tensor: Tensor, dtype: DType, place: Place) -> Tensor:
    result = empty(tensor.shape, dtype, place)
    _copy_locally(result, tensor)
    return result


def _packed(tensor: Tensor, dtype: DType, place: Place) -> Tensor:
    """The tensor itself if it is contiguous and of that dtype, or else a copy on `place` that is."""
    return tensor if tensor.is_contiguous() and tensor.dtype == dtype else _copied(tensor, dtype, place)


def _landing(target: Tensor, sent: Tensor, place: Place) -> Tensor:
    """Where `sent` can arrive byte for byte: the target itself if possible."""
    direct = target.is_contiguous() and (target.shape, target.dtype) == (sent.shape, sent.dtype)
    return target if direct else empty(sent.shape, sent.dtype, place)


def _unpack(target: Tensor, landed: Tensor) -> None:
    if landed is not target:
        _copy_locally(target, _copy.spread(landed, target.shape))


def _narrower(target: Tensor, source: Tensor) -> DType:
    return target.dtype if target.itemsize < source.itemsize else source.dtype


def _order_after_fence(device: Device, host: Tensor) -> None:
    """Copies on this device's stream come first anyway; those on another's have to be waited for."""
    seal, fence = host._storage.seal, host._storage.fence
    if seal is not None:
        seal()
    if fence is not None and not (isinstance(fence, Hold) and fence.device is device):
        fence()


def _hold_in_flight(device: Device, pinned: Tensor, other: Tensor) -> None:
    """A storage has one fence, which has to cover what other threads have queued from it meanwhile."""
    with _fencing:
        _order_after_fence(device, pinned)
        hold = Hold(device, (pinned._storage, other._storage))
        hold.fence_off(pinned._storage)
    device.collector._add(hold)


def upload(target: Tensor, source: Tensor, blocking: bool) -> None:
    """From the host to a device. Without `blocking`, pageable memory goes by way of a pinned block."""
    device, source = device_of(target.place), _distinct(source)
    if source.size == 1 and (blocking or source.place is CPU):
        _copy.fill(target, _copied(source, target.dtype, CPU).tobytes())
        return
    dtype = _narrower(target, source)
    if blocking or source.place is _PINNED:
        sent = _packed(source, dtype, CPU if blocking else _PINNED)
    else:
        sent = _copied(source, dtype, _PINNED)
    landing = _landing(target, sent, target.place)
    _order_after_fence(device, sent)
    with device.context:
        if blocking:
            device.driver.memcpy_htod(address_of(landing), bytes_of(sent))
            hold_borrowed(device, [landing])  # the call may return when the bytes are only staged
        else:
            device.driver.memcpy_htod_async(address_of(landing), bytes_of(sent))
            _hold_in_flight(device, sent, landing)
    _unpack(target, landing)


def download(target: Tensor, source: Tensor, blocking: bool) -> None:
    """From a device to the host. Only a contiguous pinned target can be filled without `blocking`."""
    device = device_of(source.place)
    blocking = blocking or target.place is not _PINNED or not target.is_contiguous()
    if blocking:
        sent = _packed(_distinct(source), _narrower(target, source), source.place)
    else:
        sent = _packed(source, target.dtype, source.place)
    landing = _landing(target, sent, CPU)
    _order_after_fence(device, landing)
    with device.context:
        if blocking:
            device.driver.memcpy_dtoh(bytes_of(landing), address_of(sent))
        else:
            device.driver.memcpy_dtoh_async(bytes_of(landing), address_of(sent))
            _hold_in_flight(device, landing, sent)
    device.collector.collect()
    _unpack(target, landing)


def between_devices(target: Tensor, source: Tensor) -> None:
    """The driver orders a peer copy with the work of both devices, before it and after it."""
    receiver, sender = device_of(target.place), device_of(source.place)
    sent = _packed(_distinct(source), _narrower(target, source), source.place)
    landing = _landing(target, sent, target.place)
    # PyCUDA 2026.1's memcpy_peer ignores the contexts that it is given.
    ends = (
        address_of(landing),
        receiver.context.primary.handle,
        address_of(sent),
        sender.context.primary.handle,
    )
    with receiver.context:
        call("cuMemcpyPeer", *map(ctypes.c_uint64, (*ends, sent.nbytes)))
    hold_borrowed(receiver, [landing, sent])
    _unpack(target, landing)


def copy(target: Tensor, source: Tensor) -> None:
    """target[...] = source, casting, for tensors on two places."""
    if not target.size:
        return
    if target.place.is_gpu_place():
        before_write(target)
    if not source.place.is_gpu_place():
        upload(target, source, is_blocking.get())
    elif not target.place.is_gpu_place():
        download(target, source, is_blocking.get())
    else:
        between_devices(target, source)
