"""Launches kernels. Every kernel takes one struct of 64-bit words, so there is no padding to get wrong."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from paddle_cy.cuda import _compiler
from paddle_cy.cuda._driver import Device, device_of
from paddle_cy.cuda._loops import simplify

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor

THREADS = 256  # in every block
USUAL_RANK, MAX_RANK = 8, 64
# Below this many elements a launch costs more than its work, so one kernel that reads its dtypes from its
# arguments serves them all, and saves a compilation for each.
SPECIALIZE_FROM = 1 << 16
# Dividing in 64 bits is several times slower, so loops count in 32 where they can.
COUNT_WIDE_FROM = 1 << 31


class Loop(NamedTuple):
    """A visit of several operands of one shape: kernels/loop.cuh's struct of the same name."""

    shape: tuple[int, ...]
    strides: list[tuple[int, ...]]

    @classmethod
    def over(cls, shape: tuple[int, ...], *strides: Sequence[int], reorder: bool = True) -> Loop:
        return cls(*simplify(shape, strides, reorder))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def without(self, *axes: int) -> Loop:
        kept = [axis for axis in range(len(self.shape)) if axis not in axes]
        shape, *strides = (tuple(row[axis] for axis in kept) for row in (self.shape, *self.strides))
        return Loop(shape, strides)

    def in_packs(self, lanes: int) -> Loop:
        """The loop whose step is `lanes` elements of the last axis."""
        strides = [(*row[:-1], row[-1] * lanes) for row in self.strides]
        return Loop((*self.shape[:-1], self.shape[-1] // lanes), strides)

    def words(self, rank: int) -> list[int]:
        words, padding = [self.size, len(self.shape)], [0] * (rank - len(self.shape))
        for row in (self.shape, *self.strides):
            words += row[::-1]
            words += padding
        return words


def rank_for(loops: Iterable[Loop]) -> int:
    return USUAL_RANK if all(len(loop.shape) <= USUAL_RANK for loop in loops) else MAX_RANK


def is_large(size: int) -> bool:
    return size >= SPECIALIZE_FROM


def blocks_for(threads: int) -> int:
    return -(-threads // THREADS)


def launch(
    kernel: str,
    tensors: Sequence[Tensor],
    arguments: Sequence[int | Loop],
    blocks: int,
    size: int,
    **settings: object,
) -> None:
    """Queues "file.function" on the tensors' device. `size` bounds all that the kernel counts."""
    device = device_of(tensors[0].place)
    rank = settings.setdefault("RANK", rank_for(item for item in arguments if isinstance(item, Loop)))
    assert isinstance(rank, int)
    settings["COUNT"] = "unsigned" if size < COUNT_WIDE_FROM else "u64"
    words = array("q")
    for item in arguments:
        words.extend(item.words(rank) if isinstance(item, Loop) else (item,))
    key = (kernel, *settings.items())
    function = device.kernels.get(key) or _load(device, kernel, settings)
    with device.context:
        function._launch_kernel((min(blocks, device.max_blocks),), (THREADS,), words, 0, None)
    hold_borrowed(device, tensors)


def hold_borrowed(device: Device, tensors: Iterable[Tensor]) -> None:
    """Another library may reuse its memory on another stream as soon as we let go of it."""
    if borrowed := [tensor._storage for tensor in tensors if tensor._storage.owner is not None]:
        device.collector.hold(*borrowed)


def _load(device: Device, kernel: str, settings: dict[str, object]) -> Any:
    file, _, name = kernel.partition(".")
    compiler = _compiler.compiler_for(device.driver.get_driver_version())
    image = compiler.cached(_compiler.source_of(f"{file}.cu", settings.items()), device.architecture)
    with device.context:
        function = device.driver.module_from_buffer(image).get_function(name)
        device.context.keeps.append(function)
    device.kernels[(kernel, *settings.items())] = function
    return function
