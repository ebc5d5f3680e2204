"""The back ends of the device and pinned places."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

from paddle_cy._array._backend import Backend, MaskScan
from paddle_cy._cpu._backend import CpuBackend
from paddle_cy.cuda import _concat, _copy, _driver, _exchange, _index, _reduce, _transfer
from paddle_cy.cuda._chain import Chain, Step, launch_map
from paddle_cy.cuda._loops import before_write, start_of
from paddle_cy.cuda._plans import bound

if TYPE_CHECKING:
    from paddle_cy._array._storage import Storage
    from paddle_cy._place import Place

# Of the 512 words of a kernel's arguments, those left for its operands, and those that a tensor takes.
_MAP_WORDS, _FOLD_WORDS = (470, 14), (420, 26)


@bound
def _run_pass(steps: tuple[Any, ...], axes: tuple[int, ...], *operands: Any) -> None:
    chain = Chain([Step(*step) for step in steps], operands, exact=True)
    if axes:
        _reduce.launch_fold(chain, axes)
    else:
        launch_map(chain)


class PinnedBackend(CpuBackend):
    """Page-locked memory, served by the CPU's kernels."""

    def __init__(self) -> None:
        self.cache = _driver.pinned_cache()

    def allocate(self, nbytes: int, zeroed: bool) -> Storage:
        for device in list(_driver.DEVICES.values()):
            device.collector.collect()
        storage = self.cache.allocate(nbytes)
        if zeroed:
            ctypes.memset(start_of(storage), 0, nbytes)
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
                self.device.driver.memset_d8_async(start_of(storage), 0, nbytes)
        return storage

    def copy(self, target: Any, source: Any) -> None:
        if target.place is source.place:
            before_write(target)
            _copy.copy(target, source)
        else:
            _transfer.copy(target, source)

    def concat(self, target: Any, pieces: tuple[Any, ...], axis: int) -> None:
        before_write(target)
        _concat.concat(target, pieces, axis)

    def gather(self, target: Any, source: Any, indices: tuple[Any, ...], axis: int) -> bool:
        offsets = _index.offsets_of(source, indices, axis)
        if offsets is not None:
            _index.transfer("gather", target, source, offsets, axis, len(indices))
        return offsets is not None

    def scatter(self, target: Any, source: Any, indices: tuple[Any, ...], axis: int, add: bool) -> bool:
        before_write(target)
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
        before_write(target)
        offsets = _index.mask_offsets(target, scan.mask, scan.count, scan.state, axis)
        _index.transfer("scatter", source, target, offsets, axis, scan.mask.ndim)

    def run_pass(self, steps: tuple[Any, ...], axes: tuple[int, ...], operands: list[Any]) -> bool:
        room, words = _FOLD_WORDS if axes else _MAP_WORDS
        if sum(1 if type(each) is bytes else words for each in operands) > room:
            return False
        _run_pass(steps, axes, *operands)
        return True

    def stream_handle(self) -> int:
        return _exchange.OUR_STREAM

    def made_current(self) -> Any:
        return self.device.context

    def hand_over(self, stream: int | None) -> None:
        if stream is not None and stream != -1:
            _exchange.order_streams(self.device, _exchange.OUR_STREAM, _exchange.read_stream(stream))
