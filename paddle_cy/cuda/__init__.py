"""CUDA devices and page-locked memory. PyCUDA is loaded when one of them is first used."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import TYPE_CHECKING, Any

from paddle_cy._array._backend import Backend, backend_for, register_loader
from paddle_cy._place import CUDAPinnedPlace, CUDAPlace, Place, PlaceLike, PlaceUnavailableError, as_place

if TYPE_CHECKING:
    from paddle_cy.cuda._driver import Device

__all__ = ["device_count", "empty_cache", "is_available", "memory_stats", "synchronize"]


def device_count() -> int:
    """The number of CUDA devices, or 0 if none can be used. Trying to use one then says why."""
    from paddle_cy.cuda import _driver

    try:
        _driver.first_usable()
        return int(_driver.start().Device.count())
    except PlaceUnavailableError:
        return 0


def is_available() -> bool:
    """Whether tensors can be put on a CUDA device."""
    return device_count() > 0


def _cuda_place(place: PlaceLike | int) -> Place:
    found = as_place(place) if isinstance(place, Place | str) else CUDAPlace(place)
    if not isinstance(found, CUDAPlace | CUDAPinnedPlace):
        raise ValueError(f"expected a CUDA device or the pinned place, got {found!r}")
    return found


def _devices_in_use() -> list[Device]:
    driver = sys.modules.get("paddle_cy.cuda._driver")
    return list(driver.DEVICES.values()) if driver else []


def synchronize(place: PlaceLike | int | None = None) -> None:
    """Waits for all the work on one device, or on every device in use."""
    if place is None or _cuda_place(place).is_cuda_pinned_place():
        devices = _devices_in_use()
    else:
        from paddle_cy.cuda._driver import device_of

        devices = [device_of(_cuda_place(place))]
    for device in devices:
        device.synchronize()


def memory_stats(place: PlaceLike | int = 0) -> dict[str, int]:
    """The counters of a device's allocator, or of the pinned one. The keys are `pc.memory_stats`'s."""
    from paddle_cy.cuda._backend import DeviceBackend, PinnedBackend

    backend = backend_for(_cuda_place(place))
    assert isinstance(backend, DeviceBackend | PinnedBackend)
    return backend.cache.stats()


def empty_cache() -> None:
    """Gives every cached block of device and pinned memory back to the driver."""
    if _devices_in_use():
        from paddle_cy.cuda._driver import reclaim

        reclaim()


@functools.cache
def _module(name: str) -> Any:
    """A part of the back end, for the ops: an `import` statement in each call would cost a microsecond."""
    return importlib.import_module(f"{__name__}._{name}")


def _load(place: Place) -> Backend:
    from paddle_cy.cuda._driver import start

    start()
    from paddle_cy.cuda._backend import DeviceBackend, PinnedBackend

    return DeviceBackend(place) if place.is_gpu_place() else PinnedBackend()


register_loader(CUDAPlace, _load)
register_loader(CUDAPinnedPlace, _load)
