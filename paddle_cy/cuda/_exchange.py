"""Device memory of other libraries, and the ordering of their streams with ours.

PyCUDA can neither wrap a stream that it did not make nor ask about a pointer, so this calls the driver.
"""

from __future__ import annotations

import ctypes
import math
import operator
from typing import TYPE_CHECKING, Any

from paddle_cy._array._dtype import as_dtype
from paddle_cy._array._movement import empty
from paddle_cy._place import CUDAPlace
from paddle_cy.cuda._driver import Device, call, device_of, start
from paddle_cy.cuda._loops import borrowed_storage, view_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor

OUR_STREAM = 1  # the legacy default stream, as the driver, DLPack and the array interface all number it
_CONTEXT, _DEVICE_ORDINAL = 1, 9  # pointer attributes
_DISABLE_TIMING = 2


def read_stream(stream: Any) -> int:
    number = operator.index(stream)
    if not 0 < number < 2**63:
        raise ValueError(
            f"a CUDA stream is 1 (legacy default), 2 (per-thread default) or a handle, got {stream!r}"
        )
    return number


def order_streams(device: Device, first: int, then: int) -> None:
    """Makes one stream wait for what is queued on another, without stopping the host."""
    if first != then:
        event = ctypes.c_void_p()
        with device.context:
            call("cuEventCreate", ctypes.byref(event), _DISABLE_TIMING)
            try:
                call("cuEventRecord", event, ctypes.c_void_p(first))
                call("cuStreamWaitEvent", ctypes.c_void_p(then), event, 0)
            finally:
                call("cuEventDestroy_v2", event)


def _device_at(address: int) -> Device:
    start()
    ordinal, context = ctypes.c_int(), ctypes.c_void_p()
    try:
        call("cuPointerGetAttribute", ctypes.byref(ordinal), _DEVICE_ORDINAL, ctypes.c_uint64(address))
        call("cuPointerGetAttribute", ctypes.byref(context), _CONTEXT, ctypes.c_uint64(address))
    except RuntimeError:
        raise ValueError(f"the address {address:#x} is not in the memory of a CUDA device") from None
    device = device_of(CUDAPlace(ordinal.value))
    if context.value not in (None, device.context.primary.handle):
        raise ValueError(
            f"the memory at {address:#x} does not belong to its device's primary context; "
            "with PyCUDA, import pycuda.autoprimaryctx instead of pycuda.autoinit"
        )
    return device


def from_interface(owner: Any) -> Tensor:
    """A tensor over the memory that `owner.__cuda_array_interface__` describes."""
    interface = owner.__cuda_array_interface__
    if missing := {"shape", "typestr", "data"} - set(interface):
        raise ValueError(f"this __cuda_array_interface__ lacks {', '.join(sorted(missing))}")
    if interface.get("mask") is not None:
        raise TypeError("a tensor cannot hold the mask of a __cuda_array_interface__")
    typestr = interface["typestr"]
    dtype, shape = as_dtype(typestr), [*map(operator.index, interface["shape"])]
    if typestr.startswith(">") and dtype.itemsize > 1:
        raise ValueError(f"cannot share device memory of byte-swapped dtype {typestr}")
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) * dtype.itemsize >= 2**63:
        raise ValueError(f"this __cuda_array_interface__ has the impossible shape {tuple(shape)}")
    address, readonly = interface["data"]
    if 0 in shape and not address:
        return empty(shape, dtype, CUDAPlace(0))
    strides = interface.get("strides")
    if strides is None:
        strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    elif len(strides) != len(shape):
        raise ValueError(f"strides {tuple(strides)} do not go with shape {tuple(shape)}")
    device = _device_at(operator.index(address))
    if interface.get("stream") is not None:
        order_streams(device, read_stream(interface["stream"]), OUR_STREAM)
    return view_of(borrowed_storage(owner, device.place, bool(readonly)), address, shape, strides, dtype)
