"""The back ends of the device and pinned places."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

from paddle_cy._array._backend import Backend, MaskScan
from paddle_cy._cpu._backend import CpuBackend
from paddle_cy.cuda import _concat, _copy, _driver, _exchange, _index, _transfer
from paddle_cy.cuda._loops import address_of

if TYPE_CHECKING:
    from paddle_cy._array._storage import Storage
    from paddle_cy._place import Place


class PinnedBackend(CpuBackend):
    """Page-locked memory, served by the CPU's kernels."""

    def __init__(self) -> None:
        self.cache = _driver.pinned_cache()

    def allocate(self, nbytes: int, zeroed: bool) -> Storage:
        for device in list(_driver.DEVICES.values()):
            device.collector.collect()
        storage = self.cache.allocate(nbytes)
        if zeroed:
            ctypes.memset(address_of(storage), 0, nbytes)
        return storage


class DeviceBackend(Backend):
    """Serves the tensors of one device, and every copy to or from it."""

    def __init__(self, place: Place) -> None:
        self.device = _driver.device_of(place)
        self.cache = self.device.cache

    def allocate(self, nbytes: int, zeroed: bool) -> Storage:
        self.device.collector.collect()
        storage = self.cache.allocate(nbytes)
        if zeroed and nbytes:
            with self.device.context:
                self.device.driver.memset_d8_async(address_of(storage), 0, nbytes)
        return storage

    def copy(self, target: Any, source: Any) -> None:
        _transfer.copy(target, source)

    def concat(self, target: Any, pieces: tuple[Any, ...], axis: int) -> None:
        _concat.concat(target, pieces, axis)

    def gather(self, target: Any, source: Any, indices: tuple[Any, ...], axis: int) -> bool:
        offsets = _index.offsets_of(source, indices, axis)
        if offsets is not None:
            _index.transfer("gather", target, source, offsets, axis, len(indices))
        return offsets is not None

    def scatter(self, target: Any, source: Any, indices: tuple[Any, ...], axis: int, add: bool) -> bool:
        table = _copy.aligned(target) if add else target
        offsets = _index.offsets_of(table, indices, axis)
        if offsets is None:
            return False
        if add:
            _index.transfer("scatter_add", _copy.aligned(source), table, offsets, axis, len(indices))
        else:
            _index.drop_superseded(offsets)
            _index.transfer("scatter", source, table, offsets, axis, len(indices))
        if table is not target:
            _copy.copy(target, table)
        return True

    def scan_mask(self, mask: Any) -> MaskScan:
        return MaskScan(mask, *_index.scan(mask))

    def nonzero(self, target: Any, scan: Any) -> None:
        _index.nonzero(target, scan.mask, scan.state)

    def compress(self, target: Any, source: Any, scan: Any, axis: int) -> None:
        offsets = _index.mask_offsets(source, scan.mask, scan.count, scan.state, axis)
        _index.transfer("gather", target, source, offsets, axis, scan.mask.ndim)

    def expand(self, target: Any, source: Any, scan: Any, axis: int) -> None:
        offsets = _index.mask_offsets(target, scan.mask, scan.count, scan.state, axis)
        _index.transfer("scatter", source, target, offsets, axis, scan.mask.ndim)

    def stream_handle(self) -> int:
        return _exchange.OUR_STREAM

    def hand_over(self, stream: int | None) -> None:
        if stream is not None and stream != -1:
            _exchange.order_streams(self.device, _exchange.OUR_STREAM, _exchange.read_stream(stream))
