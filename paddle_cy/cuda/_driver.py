"""Starts PyCUDA, and holds the state of each device. Our work all goes on its legacy default stream."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import os
import sys
import threading
from typing import Any, NoReturn

import numpy as np

from paddle_cy._place import CUDAPinnedPlace, CUDAPlace, Place, PlaceUnavailableError
from paddle_cy.cuda import _compiler, _memory
from paddle_cy.cuda._collector import COLLECTORS, GarbageCollector
from paddle_cy.cuda._plans import Queue

DEVICES: dict[Place, Device] = {}
_CACHES: dict[Place, _memory.BlockCache] = {}
_PINNED_CACHE_LIMIT = 1 << 30
_OUT_OF_MEMORY = 2
_lock = threading.RLock()


@functools.cache
def _load_pycuda() -> Any:
    if sys.platform != "linux":  # NVIDIA's libraries are found by their names there
        raise PlaceUnavailableError(
            "CUDA is not available: paddle_cy's back end needs Linux, or WSL on Windows."
        )
    try:
        from pycuda import driver
    except ImportError as error:
        if "libcuda.so" in str(error):
            cause = f"found no NVIDIA driver ({error}). Install the driver."
        elif isinstance(error, ModuleNotFoundError):
            cause = (
                "is not installed. In the source tree, run "
                "`pip install '.[cuda]'` where there is a CUDA toolkit, or else `make install-cuda`."
            )
        else:
            cause = f"does not load ({error})."
            if "undefined symbol: cu" in str(error):
                cause += " It was built for a newer driver: `make install-cuda` builds it for this one."
        raise PlaceUnavailableError(f"CUDA is not available: PyCUDA {cause}") from error
    try:
        driver.init()
    except driver.Error as error:
        raise PlaceUnavailableError(
            f"CUDA is not available: the NVIDIA driver found no usable GPU ({error}). "
            "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        ) from error
    _memory.watch_process()
    return driver


def start() -> Any:
    """The `pycuda.driver` module, initialised. Raises PlaceUnavailableError with what is missing."""
    _memory.check_process()
    return _load_pycuda()


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _find(name: str) -> int:
    return ctypes.cast(getattr(_library(), name), ctypes.c_void_p).value or 0


def fail(name: str, error: int) -> NoReturn:
    """Raises for the status that one of the driver's functions has returned."""
    text = ctypes.c_char_p()
    _library().cuGetErrorString(error, ctypes.byref(text))
    kind = MemoryError if error == _OUT_OF_MEMORY else RuntimeError
    raise kind(f"CUDA: {name} failed: {text.value.decode() if text.value else error}")


def call(name: str, *arguments: Any) -> None:
    """Calls the driver itself, for the things that PyCUDA cannot do."""
    if error := getattr(_library(), name)(*arguments):
        fail(name, error)


def compiler_of(ordinal: int) -> tuple[_compiler.Compiler, str]:
    """A device's NVRTC and architecture. Raises PlaceUnavailableError if no kernel could run there."""
    driver = start()
    major, minor = driver.Device(ordinal).compute_capability()
    try:
        return _compiler.compiler_for(driver.get_driver_version(), 10 * major + minor)
    except PlaceUnavailableError as error:
        raise PlaceUnavailableError(f"{CUDAPlace(ordinal)!r} is not available: {error}") from None


def first_usable() -> CUDAPlace:
    """The first device that can run kernels. If none can, the error is that of device 0."""
    for ordinal in range(start().Device.count()):
        with contextlib.suppress(PlaceUnavailableError):
            compiler_of(ordinal)
            return CUDAPlace(ordinal)
    return device_of(CUDAPlace(0)).place


def _cache_limit(default: int) -> int:
    text = os.environ.get("PADDLE_CY_CUDA_CACHE_BYTES", "").strip()
    if text and not (text.isdecimal() and int(text) < 2**63):
        raise ValueError(f"PADDLE_CY_CUDA_CACHE_BYTES={text}: expected a number of bytes")
    return int(text) if text else default


class Device:
    """One GPU: its primary context, block cache, collector and loaded kernels."""

    def __init__(self, place: CUDAPlace) -> None:
        self.place, self.driver = place, start()
        count = self.driver.Device.count()
        if place.get_device_id() >= count:
            raise PlaceUnavailableError(f"{place!r} is not available: this machine has {count} CUDA devices")
        gpu = self.driver.Device(place.get_device_id())
        limit = _cache_limit(gpu.total_memory() // 4)
        self.compiler, self.architecture = compiler_of(place.get_device_id())
        # Several times what can be resident, to even out the tail; kernels loop over the rest.
        self.max_blocks: int = 32 * gpu.get_attribute(self.driver.device_attribute.MULTIPROCESSOR_COUNT)
        try:
            self.context = _memory.Context(self.driver, gpu.retain_primary_context())
        except self.driver.Error as error:
            raise PlaceUnavailableError(f"{place!r} is not available: {error}") from error
        self.cache = _CACHES[place] = _memory.BlockCache(place, self.context, self._obtain, reclaim, limit)
        self.collector = COLLECTORS[place] = GarbageCollector(place, self)
        self.queue = Queue(self.context.primary.handle, self.cache, self.collector, _find, fail)
        self.kernels: dict[object, int] = {}
        self.spare_events: list[Any] = []

    def _obtain(self, size: int) -> tuple[int, Any]:
        allocation = self.driver.mem_alloc(size)
        return int(allocation), allocation

    def record_event(self) -> Any:
        """An event after all the work so far. Give it back to `spare_events`."""
        with self.context:
            try:
                event = self.spare_events.pop()
            except IndexError:
                event = self.driver.Event(self.driver.event_flags.DISABLE_TIMING)
                self.context.keeps.append(event)
            return event.record()

    def synchronize(self) -> None:
        with self.context:
            self.context.primary.synchronize()
        self.collector.collect()


def device_of(place: Place) -> Device:
    """The device at a CUDAPlace, started on first use."""
    if place not in DEVICES:
        assert isinstance(place, CUDAPlace)
        start()
        with _lock:
            if place not in DEVICES:
                DEVICES[place] = Device(place)
    return DEVICES[place]


def pinned_cache() -> _memory.BlockCache:
    """The cache of page-locked blocks, which every device can use."""
    driver, place = start(), CUDAPinnedPlace()

    def obtain(size: int) -> tuple[int, Any]:
        array = driver.pagelocked_empty(size, np.uint8, mem_flags=driver.host_alloc_flags.PORTABLE)
        return array.ctypes.data, array.base

    with _lock:
        if place not in _CACHES:
            # A context costs hundreds of megabytes on its device, so one that exists is preferred.
            context = device_of(next(iter(DEVICES), None) or first_usable()).context
            limit = _cache_limit(_PINNED_CACHE_LIMIT)
            _CACHES[place] = _memory.BlockCache(place, context, obtain, reclaim, limit)
    return _CACHES[place]


def reclaim() -> None:
    """Gives back to the driver all memory that no tensor can reach."""
    gc.collect()
    for device in list(DEVICES.values()):
        device.synchronize()
    for cache in list(_CACHES.values()):
        cache.trim(0)
